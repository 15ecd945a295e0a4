"""`evalhouse score`."""

import json

import pytest

import evalhouse as eh
from tests.metrics.support import rag_rows
from tests.support.runs import log_run


@pytest.fixture(autouse=True)
def _run(folder, judge):
    with eh.connect(folder) as house:
        log_run(house, "r", rag_rows(3), llm_judge_name="llama3.3-70b")


def test_names_definitions_and_functions_from_a_file(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def same(output, ground_truth):\n    return output == ground_truth\n")
    rubric = json.dumps({"name": "kind", "criteria": "It is kind."})
    done = cli("score", "app", "r", "exact_match", rubric, f"{tmp_path}/mine.py:same", "--format", "json")
    assert (done.code, done.err) == (0, "")
    assert {name: it["scored"] for name, it in json.loads(done.out)["metrics"].items()} == dict.fromkeys(
        ["exact_match", "kind", "same"], 3
    )


def test_an_estimate_spends_nothing_and_a_capped_job_exits_with_1(cli, judge):
    assert json.loads(cli("score", "app", "r", "coherence", "--estimate", "--format", "json").out)[0]["calls"] == 3
    capped = cli("score", "app", "r", "coherence", "--max-credits", "0")
    assert (capped.code, "3 missing" in capped.out, "max_credits" in capped.err) == (1, True, True)
    assert judge.requests == []
    assert cli("score", "app", "r", "coherance").code == 2


def test_the_command_finishes_a_background_job_before_it_ends(cli):
    assert "submitted" in cli("score", "app", "r", "coherence", "--no-wait").out
    assert json.loads(cli("runs", "--format", "json").out)[0]["status"] == "COMPLETED"
