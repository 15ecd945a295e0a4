"""`compare`, `gate`, `export` and `leaderboard`, as a user runs them."""

import inspect
import json
from dataclasses import asdict
from xml.etree import ElementTree

import pytest

import evalhouse as eh
from evalhouse.cli.compare_commands import ExportFlags
from evalhouse.cli.compare_flags import CompareFlags
from evalhouse_core.compare_options import CompareOptions, ExportFilters
from tests.comparison.support import declare, scored_run


@pytest.fixture(autouse=True)
def _runs(folder):
    with eh.connect(folder) as house:
        declare(house, "acc")
        topics = {"METADATA.topic": ["law"] * 12 + ["tax"] * 28}
        scored_run(house, "old", {"acc": [1] * 40}, columns={"output": "Right.", **topics})
        scored_run(house, "new", {"acc": [0] * 12 + [1] * 28}, columns={"output": "\x1b[2JWrong.\nVery."})


def test_compare_says_what_happened(cli):
    assert cli("compare", "app", "old", "new", "--worst", "1", "--slice-by", "topic").out.splitlines() == [
        "new against old: 40 records matched, 0 new, 0 missing",
        "",
        "metric  verdict  baseline  candidate  change      95% interval  p (adj.)  cases  regressed  improved",
        "acc     worse        1.00      0.700  -0.300  -0.457 to -0.133    <0.001     40         12         0",
        "",
        "acc is worse: it fell by 0.300 on average over 40 cases. No case was left out.",
        "",
        "Worst regressions in acc (1 of 12)",
        "  1 -> 0  q0",
        "      baseline:  Right.",
        "      candidate: \ufffd[2JWrong. Very.",
        "",
        "By topic",
        "metric  slice  verdict  baseline  candidate  change      95% interval  p (adj.)  cases  regressed  improved",
        "acc     law    worse        1.00          0   -1.00   -1.00 to -0.381    <0.001     12         12         0",
        "acc     tax    unclear      1.00       1.00       0  -0.111 to +0.110     1.000     28          0         0",
    ]


def test_compare_takes_a_direction(cli):
    printed = cli("compare", "app", "old", "new", "--direction", "acc=lower", "--format", "json")
    assert json.loads(printed.out)[0]["verdict"] == "better"


@pytest.mark.parametrize(
    ("margin", "code", "verdict"), [("0.5", 0, "pass"), ("0.1", 1, "fail"), ("0.3", 3, "inconclusive")]
)
def test_gate_exit_codes_and_reports(cli, tmp_path, margin, code, verdict):
    reports = ["--markdown", tmp_path / "gate.md", "--junit", tmp_path / "gate.xml"]
    result = cli("gate", "app", "old", "new", "--margin", f"acc={margin}", *reports)
    assert (result.code, result.out.split()[1]) == (code, verdict.upper())
    assert (tmp_path / "gate.md").read_text().startswith(f"### Evalhouse gate: {verdict}\n")
    assert ElementTree.parse(tmp_path / "gate.xml").getroot().get("failures") == str(min(code, 1))


def test_gate_errors_exit_with_2(cli):
    for arguments, message in [
        (["new", "--margin", "acc=2%"], "write a number"),
        (["new", "--margin", "ac=0.1"], "Did you mean 'acc'"),
        (["newer", "--margin", "acc=0.1"], "has no run 'newer'"),
        (["new"], "--margin"),
    ]:
        result = cli("gate", "app", "old", *arguments)
        assert result.code == 2
        assert message in result.err


def test_export_to_a_file_or_to_standard_output(cli, tmp_path):
    command = ["export", "app", "old", "new", "--regressions-only"]
    assert "Wrote 12 rows" in cli(*command, tmp_path / "diff.csv").out
    assert cli(*command).out == (tmp_path / "diff.csv").read_text()


def test_leaderboard(cli):
    rows = [line.split() for line in cli("leaderboard", "app").out.splitlines()[2:]]
    assert [row[:4] for row in rows] == [["acc", "app", "old", "1"], ["acc", "app", "new", "0.7"]]


def test_every_option_has_a_flag_and_an_argument_with_the_same_default():
    defaults = CompareOptions().model_dump(exclude={"candidate_app"}) | {"metric_directions": None}
    _, _, *parameters = inspect.signature(eh.Run.compare).parameters.values()
    assert asdict(CompareFlags()) == {each.name: each.default for each in parameters} == defaults
    assert asdict(ExportFlags()) == ExportFilters().model_dump()


@pytest.mark.parametrize(
    ("command", "flag"), [("gate", "--metric"), ("gate", "--tolerance"), ("export", "--confidence")]
)
def test_a_command_refuses_a_shared_flag_that_would_have_no_effect(cli, command, flag):
    result = cli(command, "app", "old", "new", flag, "0.9")
    assert (result.code, "No such option" in result.err) == (2, True)
