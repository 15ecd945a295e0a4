"""`evalhouse dataset`."""

import json
import sys

import pytest


@pytest.mark.slow
def test_a_datasets_life_on_the_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "cases.csv").write_text("id,q,a\n1,hi,HI\n2,yes,no\n")
    (tmp_path / "fix.csv").write_text("id,a\n2,YES\n")
    (tmp_path / "logs.csv").write_text("q,a\nhi,HI\nodd,?\n")
    (tmp_path / "shouting_app.py").write_text("def ask(question):\n    return question.upper()\n")

    def read(*arguments):
        return json.loads(cli(*arguments, "--format", "json").out)

    answers = ("-m", "input_id=id", "-m", "ground_truth_output=a")
    made = cli("dataset", "put", "golden", "cases.csv", *answers, "-m", "input=q")
    assert made.out == "Dataset 'golden' is at version 1, with 2 cases.\n"
    assert read("dataset", "run", "golden", "app", "a", "--call", "shouting_app:ask")["records"] == 2
    cli("sql", "CREATE FUNCTION SHOUT(Q VARCHAR) RETURNS VARCHAR AS $$ UPPER(Q) $$")
    assert read("dataset", "run", "golden", "app", "b", "--function", "SHOUT", "--trials", 2)["records"] == 4

    logged = cli("ingest", "app", "logs", "logs.csv", "-m", "input=q", "-m", "output=a", "--expected-from", "golden")
    assert (logged.code, logged.err[:33]) == (0, "Warning: 1 record matched no case")
    (odd,) = read("sql", "SELECT record_id FROM RUN_RECORDS WHERE input = 'odd'")
    assert read("dataset", "add-records", "golden", "app", "logs", odd["RECORD_ID"])["cases"] == 3
    cli("dataset", "put", "golden", "fix.csv", *answers)
    cli("dataset", "remove", "golden", "1")
    assert [row["change"] for row in read("dataset", "diff", "golden", 1)] == ["removed", "relabelled", "added"]
    assert cli("dataset", "cases", "golden", 1).out.split()[:3] == ["case_id", "input", "ground_truth_output"]
    assert [row["cases"] for row in read("dataset", "versions", "golden")] == [2, 3, 3, 2]
    assert "Records relabelled: 1; retired: 1; pending: 1." in cli("dataset", "update-run", "app", "a").out

    assert cli("dataset", "run", "golden", "app", "c", "--call", "nowhere:ask").code == 2
    assert cli("dataset", "delete", "golden", "--purge").code == 0
    assert read("dataset", "list") == []
