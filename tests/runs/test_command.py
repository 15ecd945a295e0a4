import json
import subprocess
import sys

import pytest

from evalhouse.cli.main import main

MAPS = ("--map", "input=question", "-m", "SCORE.ok=ok")


@pytest.fixture
def logs(tmp_path):
    path = tmp_path / "logs.csv"
    path.write_text("question,ok\n[bold]a\x1b[2J,1\nb,0\n")
    return path


def test_ingest_list_and_query(cli, logs):
    for _ in range(2):
        assert "holds 2 records" in cli("ingest", "app", "r", logs, *MAPS, "--app-version", "v3", "--label", "l").out
    (listed,) = json.loads(cli("runs", "app", "--format", "json").out)
    assert listed.items() >= {"run_name": "r", "app_version": "v3", "label": "l", "records": 2}.items()
    assert "[bold]a\ufffd[2J" in cli("sql", "CALL GET_RECORDS('app', 'r')").out
    assert json.loads(cli("sql", "CALL DESCRIBE_RUN('app', 'r');").out)["records"] == 2


def test_sql_prints_a_calls_json_in_lines_and_selected_text_as_it_is(cli, logs):
    cli("ingest", "app", "r\u00e9", logs, *MAPS)
    assert '  "run_name": "r\u00e9",' in cli("sql", "CALL DESCRIBE_RUN('app', 'r\u00e9')").out.splitlines()
    assert cli("sql", """SELECT '{"a":  1.10}'""").out == '{"a":  1.10}\n'


def test_ingest_a_table(cli):
    cli("sql", "CREATE TABLE answers AS SELECT 'a' AS question, 1 AS ok")
    assert "holds 1 record (" in cli("ingest", "app", "r", "--table", "answers", *MAPS).out


def test_a_refused_file_leaves_no_run(cli, logs):
    refused = cli("ingest", "app", "r", logs, "--map", "input=prompt")
    assert (refused.code, refused.out) == (2, "")
    assert refused.err.startswith("Error: [EH_INVALID_DATA] logs.csv has no column 'prompt'")
    assert cli("runs", "--format", "json").out.strip() == "[]"


def test_a_procedures_refusal_is_one_sentence(cli):
    refused = cli("sql", "CALL START_RUN('app', 'nothing')")
    assert refused.code == 2
    assert refused.err.startswith("Error: [EH_NOT_FOUND]")
    assert refused.err.count("\n") == 1


def test_reading_makes_no_folder(tmp_path):
    with pytest.raises(SystemExit, match="2"):
        main(["runs", "--local", str(tmp_path / "typo")])
    assert not (tmp_path / "typo").exists()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-c", "from evalhouse.cli.main import main; main(['--help'])"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "compare" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"snowflake.snowpark", "pandas", "numpy", "duckdb", "pydantic"}


def test_the_demo_finds_the_regression_and_its_sql_does_the_same(cli):
    shown = cli("demo").out
    assert "token_f1 is worse" in shown
    assert "Worst regressions" in shown
    assert "Gate: FAIL for candidate against baseline" in shown
    expected = json.loads(cli("compare", "help-desk-demo", "baseline", "candidate", "--format", "json").out)

    statements = shown[shown.index("CALL PUT_DATASET_CASES") : shown.rindex(";") + 1].replace(
        "help-desk-demo", "by-sql"
    )
    assert cli("sql", statements).code == 0
    by_sql = json.loads(cli("compare", "by-sql", "released", "candidate", "--format", "json").out)
    assert by_sql == expected


@pytest.mark.slow
def test_the_demo_uses_the_judges_when_one_is_set(cli, judge):
    summary = json.loads(cli("demo", "--format", "json").out)
    assert {"groundedness", "correctness", "token_f1"} <= {row["metric"] for row in summary}
    assert judge.requests
