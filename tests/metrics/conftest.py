import pytest

from evalhouse_procedures.scoring import cortex
from tests.support.patches import metrics as patches


@pytest.fixture(autouse=True)
def _judge_calls(request, monkeypatch):
    """Retry at once, and give local testing mode a judge."""
    monkeypatch.setattr(cortex, "RETRY_DELAYS", (0, 0, 0))
    if getattr(request.node, "callspec", None) and request.node.callspec.params.get("house") == "local_testing":
        monkeypatch.setattr(cortex, "ai_complete", patches.ai_complete)
