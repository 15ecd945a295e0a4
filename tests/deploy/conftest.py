import pytest
from snowflake.snowpark import Session

from tests.support.loopback import Account


@pytest.fixture
def account(tmp_path):
    """An empty account on loopback."""
    with Account(tmp_path) as account:
        yield account


@pytest.fixture
def session(account):
    """A Session over the real connector, with no current schema."""
    with Session.builder.configs(account.parameters).create() as session:
        yield session
