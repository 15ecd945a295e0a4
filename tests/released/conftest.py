import pytest

from tests.released.history import scripted_reply


@pytest.fixture
def judge(judge, monkeypatch):
    """The scripted judge as it answered the released code, under the name that the store's settings give."""
    monkeypatch.delenv("EVALHOUSE_JUDGE_MODEL")
    judge.reply = scripted_reply
    return judge
