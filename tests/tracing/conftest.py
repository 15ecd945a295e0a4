import pytest


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    """Keeps live runs' batches in the test's folder, and lists them."""
    monkeypatch.setenv("EVALHOUSE_SPOOL_DIR", str(tmp_path / "spool"))
    return lambda pattern="*": [path for path in tmp_path.glob(f"spool/*/{pattern}") if path.suffix != ".lock"]
