"""The main job on the example app, in Python and as the SQL that does the same."""

from contextlib import suppress

from evalhouse.app import App
from evalhouse.demo.help_desk import HelpDesk
from evalhouse.house import House
from evalhouse.run import Run
from evalhouse.run_diff import RunDiff
from evalhouse_core.errors import NotFoundError
from evalhouse_core.run_config import RunConfig
from evalhouse_core.text import json_text

APP_NAME = "help-desk-demo"
PLAIN_METRICS = ["exact_match", "token_f1"]
JUDGES = ["coherence", "answer_relevance", "context_relevance", "groundedness", "correctness"]

_VERSIONS = {"baseline": ("v1", HelpDesk(titles_only=False)), "candidate": ("v2", HelpDesk(titles_only=True))}
_SPEC = {
    "INPUT": "question",
    "OUTPUT": "answer",
    "RETRIEVED_CONTEXTS": "contexts",
    "GROUND_TRUTH_OUTPUT": "expected",
    "METADATA.topic": "topic",
}


def _name_table(house: House, run_name: str) -> str:
    return f"{house.home}.DEMO_{run_name.upper()}_LOGS"


def _build_config(house: House, run_name: str) -> dict[str, object]:
    source = {"source_type": "TABLE", "dataset_name": _name_table(house, run_name), "dataset_spec": _SPEC}
    return {"run_name": run_name, "mode": "LOG_INGESTION", **source}


def evaluate(house: House, metrics: list[str]) -> RunDiff:
    """Log both versions' answers to tables, ingest and score them, and compare. An earlier demo is replaced."""
    baseline, candidate = (_make_scored_run(house, name, metrics) for name in _VERSIONS)
    return baseline.compare(candidate)


def _make_scored_run(house: House, run_name: str, metrics: list[str]) -> Run:
    version, help_desk = _VERSIONS[run_name]
    logs = help_desk.answer_all()
    with house.upload(logs.assign(CONTEXTS=logs["CONTEXTS"].map(json_text))) as uploaded:
        house.query(f"CREATE OR REPLACE TABLE {_name_table(house, run_name)} AS SELECT * FROM {uploaded}")

    app = App(app_name=APP_NAME, app_version=version, connector=house)
    with suppress(NotFoundError):
        app.get_run(run_name).delete(purge=True)
    run = app.add_run(RunConfig(**_build_config(house, run_name)))
    run.start()
    run.compute_metrics(metrics)
    return run


def write_sql(house: House, metrics: list[str]) -> str:
    """The statements that do what `evaluate` does, once the logs are in their tables."""
    statements = []
    for name, (version, _) in _VERSIONS.items():
        config = ",\n  ".join(f"{key!r}: {value!r}" for key, value in _build_config(house, name).items())
        statements += [
            f"CALL CREATE_RUN('{APP_NAME}', '{version}', {{\n  {config}}});",
            f"CALL START_RUN('{APP_NAME}', '{name}');",
            f"CALL COMPUTE_METRICS('{APP_NAME}', '{name}', {metrics!r});",
        ]
    return "\n".join([*statements, f"CALL COMPARE_RUNS('{APP_NAME}', 'baseline', 'candidate');"])
