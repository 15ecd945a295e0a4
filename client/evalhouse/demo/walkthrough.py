"""A release of the example app, in Python and as the SQL that does the same: a dataset, a promotion and a gate."""

from contextlib import suppress
from typing import Any

from evalhouse.app import App
from evalhouse.demo.help_desk import HelpDesk
from evalhouse.evaluation import Evaluation, evaluate
from evalhouse.house import House
from evalhouse_core.errors import NotFoundError
from evalhouse_core.names import DEFAULT_ALIAS
from evalhouse_core.text import json_text

APP_NAME = DATASET_NAME = "help-desk-demo"
PLAIN_METRICS = ["exact_match", "token_f1"]
JUDGES = ["coherence", "answer_relevance", "context_relevance", "groundedness", "correctness"]
MARGINS = {"token_f1": 0.05}

_VERSIONS = {"baseline": ("v1", HelpDesk(titles_only=False)), "candidate": ("v2", HelpDesk(titles_only=True))}
_CASE_SPEC = {"INPUT": "question", "GROUND_TRUTH_OUTPUT": "expected", "METADATA.topic": "topic"}


def _name_table(house: House, name: str) -> str:
    return f"{house.home}.DEMO_{name.upper()}"


def _build_source(house: House, run_name: str) -> dict[str, str]:
    return {"table": _name_table(house, f"{run_name}_logs"), "dataset": DATASET_NAME}


def _build_options(run_name: str) -> dict[str, Any]:
    return {"run_name": run_name, "app_version": _VERSIONS[run_name][0]}


def try_release(house: House, metrics: list[str]) -> Evaluation:
    """Put the cases in a dataset, promote the first version, and gate the second. An earlier demo is replaced."""
    _clear_runs(App(app_name=APP_NAME, connector=house))
    _write_tables(house)
    house.dataset(DATASET_NAME).put(table=_name_table(house, "cases"), spec=_CASE_SPEC)
    shared: dict[str, Any] = {"metrics": metrics, "app_name": APP_NAME, "connector": house}
    evaluate(_build_source(house, "baseline"), **shared, **_build_options("baseline")).run.promote(DEFAULT_ALIAS)
    gate: dict[str, Any] = {"against": DEFAULT_ALIAS, "margins": MARGINS}
    return evaluate(_build_source(house, "candidate"), **shared, **gate, **_build_options("candidate"))


def _clear_runs(app: App) -> None:
    with suppress(NotFoundError):
        app.drop_alias(DEFAULT_ALIAS)
    for run_name in _VERSIONS:
        with suppress(NotFoundError):
            app.get_run(run_name).delete(purge=True)


def _write_tables(house: House) -> None:
    logs = {name: help_desk.answer_all() for name, (_, help_desk) in _VERSIONS.items()}
    tables = {"cases": logs["baseline"][["QUESTION", "EXPECTED", "TOPIC"]]}
    for name, rows in logs.items():
        tables[f"{name}_logs"] = rows[["QUESTION", "ANSWER"]].assign(CONTEXTS=rows["CONTEXTS"].map(json_text))
    for name, rows in tables.items():
        with house.upload(rows) as uploaded:
            house.query(f"CREATE OR REPLACE TABLE {_name_table(house, name)} AS SELECT * FROM {uploaded}")


def write_sql(house: House, metrics: list[str]) -> str:
    """The statements that do what `try_release` does, once the cases and the logs are in their tables."""

    def write_evaluate(run_name: str, gate: str) -> str:
        return (
            f"CALL EVALUATE(\n  app_name => '{APP_NAME}',\n  source => {_build_source(house, run_name)!r},\n"
            f"  metrics => {metrics!r},{gate}\n  options => {_build_options(run_name)!r});"
        )

    return "\n".join(
        [
            f"CALL PUT_DATASET_CASES('{DATASET_NAME}', '{_name_table(house, 'cases')}',\n  {_CASE_SPEC!r});",
            write_evaluate("baseline", ""),
            f"CALL PROMOTE_RUN('{APP_NAME}', 'baseline', '{DEFAULT_ALIAS}');",
            write_evaluate("candidate", f" against => '{DEFAULT_ALIAS}', margins => {MARGINS!r},"),
        ]
    )
