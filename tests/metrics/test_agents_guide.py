"""The guide to agents shows what it prints, and each of its faults fails the gate on the metric that it names."""

import json
from pathlib import Path

import pytest

import evalhouse as eh
from tests.support.doc_examples import check_shown_output

PAGE = Path(__file__).parents[2] / "docs" / "agents.md"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The code of metric")
def test_the_guide_finds_a_needless_call_and_a_broken_second_turn(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder.parent)
    folder.rename(".evalhouse")
    check_shown_output(PAGE, capsys)

    margins, options = {"resolved": 0.1, "tool_match": 0.1}, {"trust_unknown": True}  # `exec` keeps no source.
    with eh.connect() as house:
        for candidate, verdicts in (("v2", ["pass", "fail"]), ("v3", ["fail", "fail"])):
            gate = house.query(f"CALL CHECK_GATE('shop', 'v1', '{candidate}', {margins}, {options})")
            assert [check["verdict"] for check in json.loads(gate.iat[0, 0])["checks"]] == verdicts
