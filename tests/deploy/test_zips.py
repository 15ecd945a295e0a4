"""Every handler is called from the zips that the Snowflake CLI builds, beside only the declared packages."""

import ast
import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import evalhouse as eh
from evalhouse.tracing.span_upload import to_event_rows
from evalhouse_deploy import manifest
from evalhouse_deploy.snow import build_project
from evalhouse_udfs.metrics.specs import parse_metric, stamp_version
from tests.deploy.support import ROOT, install, snow_folder
from tests.support.cortex_agents import add_evaluation, add_version, reply
from tests.support.local_testing import read_default
from tests.support.loopback import CONNECTION, Account
from tests.support.runs import add_run, log_run
from tests.support.traces import AGENT, add_events, rag, trace_run

HOME = manifest.DEFAULT_HOME
SPAN = {"trace": {"trace_id": "t", "span_id": "s"}, "start": 0, "end": 1, "record": {"name": "ask"}}
SPAN["attributes"] = {"ai.observability.span_type": "record_root", "ai.observability.record_root.input": "Why?"}

# A value for each required argument, by its name; then those that one routine needs otherwise.
VALUES = {
    "app_name": "app",
    "app_version": "v1",
    "run_name": "a",
    "baseline": "a",
    "candidate": "b",
    "candidates": ["b"],
    "job_id": "none",
    "dataset_name": "golden",
    "source_table": f"{HOME}.QUESTIONS",
    "dataset_spec": {"INPUT": "q"},
    "case_ids": [],
    "record_ids": [],
    "version_a": 1,
    "config": {"run_name": "new", "dataset_name": "d", "dataset_spec": {}},
    "model": "scripted",
    "state": "running",
    "metrics": ["token_f1", "coherence"],
    "metric": "s",
    "labels": "t",
    "margins": {"s": 0.5},
    "slice_by": "topic",
    "name": "polite",
    "definition": {"criteria": "Is it polite?"},
    "stage_file": f"@{HOME}.CODE/diff.csv",
    "spans_table": f"{HOME}.EVENTS",
    "agent": AGENT,
    "source_run": "traced",
    "monitor_name": "watch",
    "input": "Why?",
    "cell": "a context",
    "selected": '{"output": "a", "expected": "a", "answer": "a"}',
    "reply": None,
    "spans": json.dumps([SPAN]),
    "span": json.dumps(SPAN),
    "lowest": 0.0,
    "record_id": "r1",
    "agent_version": "LIVE",
    "app_function": "UPPER",
    "run_names": ["a", "b"],
    "positive": True,
    "score": 1.0,
    "session_ids": [],
    "version": None,
    "ground_truth": "Because.",
    "writer": "a",
    "criteria": "Which is kinder?",
    "alias": "trial",
}
CODE, JUDGE = (
    stamp_version(parse_metric({"name": name}, "builtin").definition) for name in ("exact_match", "coherence")
)
OTHERWISE = {
    "START_RUN": {"run_name": "empty", "source_table": f"{HOME}.QUESTIONS"},
    "PLAN_INVOCATION": {"run_name": "calling", "source_table": f"{HOME}.QUESTIONS", "code": {"fingerprint": "a"}},
    **dict.fromkeys(["CANCEL_RUN", "DELETE_RUN"], {"run_name": "new"}),  # noqa: RUF024
    **dict.fromkeys(["GET_RECORD_SPANS", "DESCRIBE_RECORD", "INGEST_SPANS"], {"run_name": "traced"}),  # noqa: RUF024
    "APPEND_SPANS": {"run_name": "traced", "spans_table": f"{HOME}.EVENTS"},
    "IMPORT_EVENTS": {"run_name": "imported"},
    "IMPORT_EVALUATION": {"run_name": "native", "source_run": "monday"},
    **dict.fromkeys(["RESTART_RUN", "RESUME_RUN"], {"run_name": "sql", "source_table": f"{HOME}.QUESTIONS"}),  # noqa: RUF024
    "RESTORE_METRIC": {"run_name": "rescored", "metric": "exact_match", "version": CODE.version},
    "JUDGE_PAIRS": {"name": "kinder"},
    **{name: {"baseline": "a", "candidate": "b", "margins": {"s": 0.5}} for name in ("CHECK_GATE", "RECORD_GATE")},
    "UNDO_PROMOTION": {"alias": "canary"},
    "SCORE_RUNS": {"metrics": ["rouge_l"]},
    "ADD_LABEL": {"run_name": "traced", "name": "human"},
    "ADD_FEEDBACK": {"run_name": "traced"},
    "ADD_LABELS": {"name": "human", "source_table": f"{HOME}.RATINGS"},
    "REMOVE_LABELS": {"name": "human"},
    "DRAW_FOR_REVIEW": {"labels": "human", "cases": 20},
    "RUN_AGENT": {"run_name": "asking", "source_table": f"{HOME}.QUESTIONS"},
    "UPDATE_RUN_DATASET": {"run_name": "on golden"},
    "TOOL_CALL_LIST": {"cell": "[]"},
    "READ_PATHS": {"row_json": '{"A": 1}', "paths_json": '{"score.a": "A"}'},
    "EVALUATE": {"source": {"run": "b"}, "against": "a", "margins": {"s": 0.5}},
    "SCORE_AND_GATE": {"baseline": "a", "candidate": "b", "margins": {"s": 0.5}},
    "COPY_TRACES": {"run_name": "copy"},
    "CREATE_MONITOR": {"metrics": ["latency"]},
    "JUDGE_PROMPT": {"definition": JUDGE.as_json()},
    **dict.fromkeys(["METRIC_CALLS", "METRIC_OUTCOME"], {"definition": CODE.as_json()}),  # noqa: RUF024
}


@pytest.fixture(scope="module")
def zips(tmp_path_factory):
    snow_folder()
    with Account(tmp_path_factory.mktemp("zips")) as account, pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", account.environment())
        with build_project(CONNECTION, HOME) as project:
            patch.undo()
            yield project.folder


def link_packages(folder, requirements):
    """Link in the installed distributions that meet the requirements, and those that they need."""
    for requirement in map(Requirement, requirements):
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        distribution = metadata.distribution(requirement.name)
        assert requirement.specifier.contains(distribution.version, prereleases=True), (
            f"We do not test on {requirement}."
        )
        tops = {
            Path(*file.parts[: 2 if file.parts[0] in ("snowflake", "google") else 1]) for file in distribution.files
        }
        new = [top for top in tops if top.parts[0] != ".." and not (folder / top).exists()]
        for top in new:
            (folder / top).parent.mkdir(parents=True, exist_ok=True)
            (folder / top).symlink_to(distribution.locate_file(top))
        if any(top.suffix == ".dist-info" for top in new):
            link_packages(folder, distribution.requires or [])


def call_all(kind, zips, folder, connection=None):
    routines = sorted(
        (each for each in manifest.load_routines() if each.kind == kind), key=lambda it: "DROP" in it.name
    )
    ((packages, artifacts),) = {(routine.packages, routine.artifacts) for routine in routines}
    link_packages(folder, packages)
    calls = {}
    for routine in routines:
        defaults = {each.name: read_default(each) for each in routine.signature if each.default}
        given = VALUES | defaults | OTHERWISE.get(routine.name, {})
        arguments = {each.name: [each.type, given[each.name]] for each in routine.signature}
        calls[routine.name] = {"handler": routine.handler, "arguments": arguments}
    path = os.pathsep.join([*(str(zips / f"{name.rstrip('/')}.zip") for name in artifacts), str(folder)])
    done = subprocess.run(
        [sys.executable, "-S", "-P", str(Path(__file__).with_name("zipped_handlers.py"))],
        input=json.dumps({"calls": calls, "connection": connection}),
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=600,  # The connector retries for ever what the server does not answer.
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


@pytest.mark.slow
def test_every_function_runs_with_no_snowpark(zips, tmp_path):
    results = call_all("function", zips, tmp_path)
    assert all(isinstance(result, str) for result in results.values()), results
    assert json.loads(results["METRIC_OUTCOME"])[:2] == ["scored", 1.0]
    assert json.loads(results["RECORD_FIELDS"])["input"] == "Why?"
    assert not (tmp_path / "snowflake").exists()


@pytest.mark.slow
def test_every_procedure_runs_and_takes_its_declared_arguments(zips, account, session, judge):
    install(account)
    house = eh.connect(session)
    logs = {"input": ["p", "q"], "output": ["a", "b"], "truth": ["a", "c"], "METADATA.topic": ["x", "x"]}
    for name in "ab":
        log_run(house, name, logs | {"SCORE.s": [0.0, 1.0], "SCORE.t": [0.0, 1.0]})
    for alias in ("released", "trial", "canary"):
        house.call("PROMOTE_RUN", app_name="app", run_name="b", alias=alias)
    add_run(house, "empty", {"INPUT": "q"})
    add_run(house, "calling", {"INPUT": "q"}, mode="APP_INVOCATION")
    for name in ("asking", "sql"):
        add_run(house, name, {"INPUT": "q"}, mode="APP_INVOCATION")
    rescored = log_run(house, "rescored", logs)
    for replace in (False, True):
        rescored.compute_metrics(["exact_match"], replace=replace)
    add_version(house, "LIVE", lambda said: reply("Because."))
    add_evaluation(house, "monday", [1])
    trace_run(house, "traced", rag("r1"))
    add_events(house, rag("r2"))
    house.query(f"CREATE TABLE {HOME}.QUESTIONS AS SELECT 'Why?' AS Q")
    house.query(f"CREATE TABLE {HOME}.RATINGS AS SELECT 'p' AS INPUT, 1 AS SCORE")
    eh.Dataset(house, "golden").put(table=f"{HOME}.QUESTIONS", spec={"INPUT": "q"})
    add_run(house, "on golden", {"INPUT": "q"}, expected_from="golden")
    with house.upload(to_event_rows(rag("r3"))) as table:
        house.query(f"CREATE TABLE {HOME}.EVENTS AS SELECT * FROM {table}")

    results = call_all("procedure", zips, account.folder / "site", account.parameters)

    assert (results["RUN_AGENT"]["records"], results["RUN_AGENT"]["errors"]) == (1, 0)
    assert results["EXPORT_DIFF"]["rows"] == 2
    assert [metric["scored"] for metric in results["COMPUTE_METRICS"]["metrics"]] == [2, 2]
    assert results["COMPUTE_METRICS"]["warnings"] == []  # A built-in's source can be read from inside a zip.
    assert {status for _, status, *_ in results["DOCTOR"]} == {"ok", "skipped"}, results["DOCTOR"]


@pytest.mark.parametrize(
    ("folder", "own"),
    [
        ("core", {"pyarrow"}),
        ("udfs", {"evalhouse_udfs"}),
        ("procedures", {"evalhouse_udfs", "evalhouse_procedures", "snowflake"}),
    ],
)
def test_no_line_of_the_servers_code_imports_an_undeclared_package(folder, own):
    nodes = [node for file in (ROOT / folder).rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    declared = {Requirement(package).name for routine in manifest.load_routines() for package in routine.packages}
    allowed = declared | own | {"evalhouse_core", "pydantic_core"} | sys.stdlib_module_names
    assert {name.partition(".")[0] for name in modules} - allowed == set()
