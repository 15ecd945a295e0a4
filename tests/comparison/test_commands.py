"""`compare`, `gate`, `export` and `leaderboard`, as a user runs them."""

import json
from xml.etree import ElementTree

import pytest

import evalhouse as eh
from tests.comparison.support import declare, scored_run


@pytest.fixture(autouse=True)
def _runs(folder):
    with eh.connect(folder) as house:
        declare(house, "accuracy")
        topics = {"METADATA.topic": ["law"] * 12 + ["tax"] * 28}
        scored_run(house, "old", {"accuracy": [1] * 40}, columns={"output": "Right.", **topics})
        scored_run(house, "new", {"accuracy": [0] * 12 + [1] * 28}, columns={"output": "\x1b[2JWrong.\nVery."})


def test_compare_says_what_happened(cli):
    assert cli("compare", "app", "old", "new", "--worst", "1", "--slice-by", "topic").out == EXPECTED


EXPECTED = ""


def test_compare_takes_a_direction(cli):
    printed = cli("compare", "app", "old", "new", "--direction", "accuracy=lower", "--format", "json")
    assert json.loads(printed.out)[0]["verdict"] == "better"


@pytest.mark.parametrize(
    ("margin", "code", "verdict"), [("0.5", 0, "pass"), ("0.1", 1, "fail"), ("0.3", 3, "inconclusive")]
)
def test_gate_exit_codes_and_reports(cli, tmp_path, margin, code, verdict):
    reports = ["--markdown", tmp_path / "gate.md", "--junit", tmp_path / "gate.xml"]
    result = cli("gate", "app", "old", "new", "--margin", f"accuracy={margin}", *reports)
    assert (result.code, result.out.split()[1]) == (code, verdict.upper())
    assert (tmp_path / "gate.md").read_text().startswith(f"### Evalhouse gate: {verdict}\n")
    assert ElementTree.parse(tmp_path / "gate.xml").getroot().get("failures") == str(min(code, 1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["new", "--margin", "accuracy=2%"], "write a number"),
        (["new", "--margin", "acuracy=0.1"], "Did you mean 'accuracy'"),
        (["newer", "--margin", "accuracy=0.1"], "has no run 'newer'"),
        (["new"], "--margin"),
    ],
)
def test_gate_errors_exit_with_2(cli, arguments, message):
    result = cli("gate", "app", "old", *arguments)
    assert result.code == 2
    assert message in result.err


def test_export_to_a_file_or_to_standard_output(cli, tmp_path):
    command = ["export", "app", "old", "new", "--regressions-only"]
    assert "Wrote 12 rows" in cli(*command, tmp_path / "diff.csv").out
    assert cli(*command).out == (tmp_path / "diff.csv").read_text()


def test_leaderboard(cli):
    rows = [line.split() for line in cli("leaderboard", "app").out.splitlines()[2:]]
    assert [row[:4] for row in rows] == [["accuracy", "app", "old", "1"], ["accuracy", "app", "new", "0.7"]]
