import pytest

from evalhouse_deploy.embedded import EmbeddedSession


@pytest.fixture
def session(tmp_path):
    """A Session on a warehouse with nothing installed, in the schema DB.PUBLIC."""
    with EmbeddedSession(tmp_path / "bare") as session:
        session.sql("CREATE DATABASE DB").collect()
        yield session


@pytest.fixture
def other(session, tmp_path):
    """A second Session on the same warehouse."""
    with EmbeddedSession(tmp_path / "bare", "DB", "PUBLIC") as other:
        yield other
