"""The calls whose round trips are counted. Each function makes them in turn, and yields a name after each step."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

import evalhouse as eh
from benchmarks.scripted import AGENT, add_agent, add_native_evaluation
from benchmarks.workload import PASS_OR_FAIL, SPEC, logs, word_count
from evalhouse_deploy.embedded import wait_for_tasks

FULL_SPEC = SPEC | {"SCORE.passed": "passed", "METADATA.topic": "topic"}
_AGENT = {"database.name": "DB", "schema.name": "APPS", "object.name": "SUPPORT", "object.type": "External Agent"}
_CASE_SPEC = {"INPUT_ID": "id", "INPUT": "question"}
_ROOT = {"ai.observability.span_type": "record_root", "ai.observability.record_root.input": "Ping?"}


def log_run(house: eh.House, name: str, count: int, seed: int) -> eh.Run:
    config = eh.RunConfig(run_name=name, dataset_name="logs", dataset_spec=FULL_SPEC, mode="LOG_INGESTION")
    run = eh.App(app_name="app", connector=house).add_run(config)
    run.start(logs(count, seed))
    return run


def steps(house: eh.House, count: int) -> Iterator[str]:
    """Do each step, then yield its name."""
    house.register_metric("passed", PASS_OR_FAIL)
    yield "REGISTER_METRIC"
    baseline = log_run(house, "a", count, 1)
    yield "CREATE_RUN, upload and START_RUN"
    baseline.compute_metrics(["exact_match", "token_f1"])
    yield "COMPUTE_METRICS, two built-ins"
    candidate = log_run(house, "b", count, 2)
    candidate.compute_metrics(["exact_match", "token_f1"])
    yield ""
    selectors = {"text": eh.Selector.select_record_output()}
    baseline.compute_metrics([eh.Metric(name="words", implementation=word_count, selectors=selectors)])
    yield "A Python metric"

    run: dict[str, Any] = {"run_name": "a"}
    pair: dict[str, Any] = {"baseline": "a", "candidate": "b"}
    calls: dict[str, dict[str, Any]] = {
        "GET_RUN": run,
        "DESCRIBE_RUN": run,
        "LIST_RUNS": {},
        "GET_RECORDS": run | {"row_limit": 50},
        "GET_RECORD_DETAILS": run | {"row_limit": 50},
        "COMPARE_RUNS": pair,
        "COMPARE_ITEMS": pair | {"metric": "passed"},
        "COMPARE_SLICES": pair | {"slice_by": "topic"},
        "COMPARE_CONFIGS": pair,
        "CHECK_GATE": pair | {"margins": {"passed": 0.02}},
        "DIFF_ROWS": pair,
        "COMPARE_CANDIDATES": {"baseline": "a", "candidates": ["b"], "margins": {"passed": 0.02}},
        "LEADERBOARD": {},
        "SLICE_RUN": run | {"slice_by": "topic"},
        "COPY_TRACES": {"source_run": "a", "run_name": "c"},
        "UPDATE_RUN": run | {"label": "old"},
        "CANCEL_RUN": run,
        "DELETE_RUN": run | {"purge": True},
        "GET_LAST_PURGE": run,
    }
    for procedure, arguments in calls.items():
        house.frame(procedure, app_name="app", **arguments)
        yield procedure


def other_steps(house: eh.House, count: int) -> Iterator[str]:
    """The procedures that `steps` leaves out. To add one, add a line to `calls`."""
    house.register_metric("passed", PASS_OR_FAIL)
    for seed, name in enumerate("ab"):
        scored = log_run(house, name, count, seed)
        scored.compute_metrics(["exact_match"])
    record_id = scored.get_record_details(limit=1)["record_id"][0]
    house.query("CREATE TEMPORARY STAGE DIFFS")
    attributes = {f"snow.ai.observability.{key}": value for key, value in _AGENT.items()} | _ROOT
    objects = ({"trace_id": "1" * 32, "span_id": "1" * 16}, {"name": "ask"}, attributes)
    house.query(
        "INSERT INTO SNOWFLAKE.LOCAL.AI_OBSERVABILITY_EVENTS "
        "(START_TIMESTAMP, TIMESTAMP, RECORD_TYPE, TRACE, RECORD, RECORD_ATTRIBUTES) "
        "SELECT SYSDATE(), SYSDATE(), 'SPAN'" + "".join(f", PARSE_JSON('{json.dumps(each)}')" for each in objects)
    )
    house.query("CREATE TEMPORARY TABLE SENT_SPANS AS SELECT * FROM SNOWFLAKE.LOCAL.AI_OBSERVABILITY_EVENTS")
    late = {"TIMESTAMP": "2026-01-01", "TRACE": {"trace_id": "2" * 32, "span_id": "2" * 16}, "RECORD_ATTRIBUTES": _ROOT}
    live = json.dumps([late])
    golden = {"dataset_name": "golden"}
    for table, case in (("CASES", "one"), ("MORE_CASES", "two")):
        house.query(f"CREATE TEMPORARY TABLE {table} AS SELECT '{case}' AS ID, '{case}?' AS QUESTION")
    house.call("PUT_DATASET_CASES", **golden, source_table="CASES", dataset_spec=_CASE_SPEC)
    app = eh.App(app_name="app", connector=house, main_method=str.upper)
    app.add_run(eh.RunConfig(run_name="golden", **golden, source_type="DATASET")).start()
    called, *_ = (
        app.add_run(eh.RunConfig(run_name=name, dataset_name="logs", dataset_spec={"INPUT": "question"}))
        for name in ("called", "sql", "agent")
    )
    house.query("CREATE FUNCTION SHOUT(QUESTION VARCHAR) RETURNS VARCHAR AS 'UPPER(QUESTION)'")
    add_native_evaluation(house, "run", 1)
    agent = {"run_name": "agent", "agent": add_agent(house), "agent_version": "LIVE", "source_table": "CASES"}
    sql_app = {"app_name": "app", "run_name": "sql", "app_function": "SHOUT", "source_table": "CASES"}
    yield ""
    called.start(logs(1, 1))
    yield "Calling a Python app"
    scored.compute_metrics(["token_f1"], wait=False)
    wait_for_tasks(house.session)
    yield "COMPUTE_METRICS without waiting"

    app_name: dict[str, Any] = {"app_name": "app"}
    run: dict[str, Any] = app_name | {"run_name": "b"}
    monitor = app_name | {"monitor_name": "watch"}
    version = house.frame("GET_METRIC_VERSIONS", **run).set_index("metric")["version"]["exact_match"]
    house.call("COMPUTE_METRICS", **run, metrics=["exact_match"], options={"replace": True})
    for alias in ("released", "trial"):
        house.call("PROMOTE_RUN", **app_name, run_name="a", alias=alias)
    yield ""
    calls: dict[str, dict[str, Any]] = {
        "GET_RUNS": app_name,
        "GET_RUN_STATUS": run,
        "GET_RUN_LOGS": run,
        "LIST_APPS": {},
        "LIST_METADATA": run,
        "LIST_METRICS": {},
        "DESCRIBE_RECORD": run | {"record_id": record_id},
        "GET_SCORE_DISTRIBUTION": run,
        "FIND_RECORDS": run | {"selection": {"search": "the policy", "failed": "any", "sort": "exact_match_asc"}},
        "GET_CONVERSATIONS": run | {"session_ids": ["one"]},
        "GET_LAST_GATE": run,
        "GET_ACTIVITY": {"run_ids": [scored.run_id]},
        "ADD_LABEL": run | {"name": "human", "record_id": record_id, "score": 1.0},
        "GET_JUDGE_USAGE": run,
        "GET_METRIC_VERSIONS": run,
        "RESTORE_METRIC": run | {"metric": "exact_match", "version": version},
        "ESTIMATE_METRICS": run | {"metrics": ["correctness"]},
        "JUDGE_AGREEMENT": run | {"metric": "exact_match", "labels": "passed"},
        "SCORE_RUNS": app_name | {"run_names": ["a", "b"], "metrics": ["token_f1"]},
        "RUN_SCORING_JOB": {"job_id": "0" * 32},
        "EXPORT_DIFF": app_name | {"baseline": "a", "candidate": "b", "stage_file": "@DIFFS/diff.csv"},
        "INGEST_SPANS": app_name | {"run_name": "spans", "spans_table": "SENT_SPANS", "app_version": "v1"},
        "APPEND_SPANS": app_name | {"app_version": "v1", "run_name": "spans", "writer": "a", "spans": live},
        "DERIVE_RECORDS": {},
        "GET_RECORD_SPANS": app_name | {"run_name": "spans", "record_id": "1" * 32},
        "IMPORT_EVENTS": app_name | {"run_name": "events", "agent": AGENT},
        "GET_METRICS_OVER_TIME": app_name | {"run_name": "events"},
        "CREATE_MONITOR": monitor | {"agent": AGENT, "metrics": ["latency"]},
        "RUN_MONITOR": monitor,
        "LIST_MONITORS": {},
        "SUSPEND_MONITOR": monitor,
        "RESUME_MONITOR": monitor,
        "DROP_MONITOR": monitor,
        "PUT_DATASET_CASES": golden | {"source_table": "MORE_CASES", "dataset_spec": _CASE_SPEC},
        "ADD_DATASET_RECORDS": golden | run | {"record_ids": [record_id]},
        "REMOVE_DATASET_CASES": golden | {"case_ids": ["one"]},
        "LIST_DATASETS": {},
        "GET_DATASET_VERSIONS": golden,
        "GET_DATASET_CASES": golden,
        "DIFF_DATASET": golden | {"version_a": 1},
        "UPDATE_RUN_DATASET": app_name | {"run_name": "golden"},
        "DELETE_DATASET": golden | {"purge": True},
        "RUN_AGENT": app_name | agent,
        "IMPORT_EVALUATION": app_name | {"run_name": "native", "agent": AGENT, "source_run": "run"},
        "RESUME_RUN": sql_app,
        "RESTART_RUN": sql_app,
        "RECORD_GATE": app_name | {"baseline": "released", "candidate": "b", "margins": {"passed": 0.02}},
        "GET_VERDICTS": app_name,
        "PROMOTE_RUN": run,
        "GET_HISTORY": app_name,
        "GET_PROMOTIONS": app_name,
        "UNDO_PROMOTION": app_name,
        "DROP_ALIAS": app_name | {"alias": "trial"},
        "SET_DEFAULT_JUDGE": {"model": "llama3.1-8b"},
        "ASSIGN_CASES": {},
    }
    for procedure, arguments in calls.items():
        house.frame(procedure, **arguments)
        yield procedure


def label_steps(house: eh.House, count: int) -> Iterator[str]:
    """From a draw to a corrected gate, with scripted labels."""
    for name in ("passed", "human"):
        house.register_metric(name, PASS_OR_FAIL)
    baseline, candidate = (log_run(house, name, count, 1) for name in "ab")
    diff = baseline.compare(candidate)
    yield ""
    sheet = diff.draw_for_review("human", 30).assign(score=1)
    yield "DRAW_FOR_REVIEW"
    diff.draw_for_review("human", margin=0.5)
    yield "A draw for a margin"
    with house.upload(sheet[["run_name", "record_id", "score"]].rename(columns=str.upper)) as table:
        yield ""
        baseline.add_labels("human", table=table)
        yield "ADD_LABELS"
    candidate.add_labels("human", sheet)
    yield ""
    diff = baseline.compare(candidate, corrected_by={"passed": "human"})
    yield "A corrected comparison"
    diff.gate({"passed": 0.5})
    yield "A corrected gate"
    baseline.judge_agreement("passed", "human")
    yield "Agreement with labels"
    baseline.get_labels()
    yield "GET_LABELS"
    baseline.remove_labels("human")
    yield "REMOVE_LABELS"
    baseline.app.add_feedback("a", sheet["record_id"][0], True)
    yield "ADD_FEEDBACK"


def pair_steps(house: eh.House, count: int) -> Iterator[str]:
    """Pairwise judging in one batch, and the gate on it. The judge is whichever the embedded warehouse is set to."""
    app = eh.App(app_name="pairs", connector=house)
    spec = {"INPUT": "q", "RECORD_ROOT.OUTPUT": "a"}
    runs = [
        app.add_run(eh.RunConfig(run_name=it, dataset_name="d", dataset_spec=spec, mode="LOG_INGESTION")) for it in "ab"
    ]
    for run in runs:
        run.start(pd.DataFrame({"q": [f"Question {row}?" for row in range(count)], "a": run.run_name}))
    yield ""
    runs[0].estimate_pairs(runs[1], criteria="Which is kinder?")
    yield "ESTIMATE_PAIRS"
    runs[0].judge_pairs(runs[1], criteria="Which is kinder?", batch_size=2 * count)
    yield "JUDGE_PAIRS"
    diff = runs[0].compare(runs[1])
    yield "A pairwise comparison"
    diff.gate({"preference": 0.5})
    yield "A pairwise gate"


def evaluation_steps(house: eh.House, count: int) -> Iterator[str]:
    """EVALUATE on logged rows with one code metric, and a judged gate. The judge is the embedded warehouse's."""

    def make_logs(wrong_from: int) -> pd.DataFrame:
        return pd.DataFrame([{"INPUT": n, "OUTPUT": 2 * n % wrong_from, "EXPECTED": 2 * n} for n in range(count)])

    shared: dict[str, Any] = {"app_name": "sums", "metrics": ["exact_match"]}
    gate: dict[str, Any] = {"against": "released", "margins": {"exact_match": 0.1}}
    baseline = eh.evaluate(make_logs(2 * count), **shared, connector=house).run
    baseline.promote("released")
    for step, wrong_from in (("EVALUATE", 2 * count), ("EVALUATE, with the worst regressions", count)):
        with house.upload(make_logs(wrong_from)) as table:
            yield ""
            house.call("EVALUATE", source={"table": table}, **shared, **gate)
            yield step
    yield ""
    # No answer is the baseline's, since a cache hit that is shuffled to the front takes a step of its own.
    candidate = eh.evaluate(make_logs(count).assign(OUTPUT=-1), **shared, **gate, connector=house).run
    yield "The same from Python"
    baseline.score_and_gate(candidate, {"coherence": 0.5})
    yield "SCORE_AND_GATE"


def readme_steps(house: eh.House, count: int) -> Iterator[str]:
    """The README's example, and then a gate where the candidate has new cases."""
    spec = {"INPUT": "question", "OUTPUT": "answer", "GROUND_TRUTH_OUTPUT": "expected"}

    def evaluate(name: str, size: int, wrong_from: int) -> eh.Run:
        rows = [{"question": f"{n} + {n}?", "answer": 2 * n % wrong_from, "expected": 2 * n} for n in range(size)]
        app = eh.App(app_name="sums", app_version=name, connector=house)
        run = app.add_run(eh.RunConfig(run_name=name, dataset_name="golden", mode="LOG_INGESTION", dataset_spec=spec))
        run.start(input_df=pd.DataFrame(rows))
        run.compute_metrics(["exact_match"])
        return run

    baseline, candidate = evaluate("v1", count, 2 * count), evaluate("v2", count, count)
    yield "Two runs made, ingested and scored"
    diff = baseline.compare(candidate)
    yield "Their comparison"
    diff.to_text()
    yield "Its text"
    diff.gate({"exact_match": 0.02})
    yield "Its gate"
    longer = evaluate("v3", count + 5, 4 * count)
    yield ""
    diff = baseline.compare(longer)
    yield "A comparison with new cases"
    diff.gate({"exact_match": 0.02})
    yield "A gate with new cases"


def judge_steps(house: eh.House, count: int) -> Iterator[str]:
    """The five standard judges, on records that are new to them, and then on a copy. It needs a judge."""
    spec = {"INPUT": "q", "OUTPUT": "a", "GROUND_TRUTH_OUTPUT": "a", "RETRIEVAL.RETRIEVED_CONTEXTS": "q"}
    config = eh.RunConfig(run_name="a", dataset_name="logs", dataset_spec=spec, mode="LOG_INGESTION")
    run = eh.App(app_name="app", connector=house).add_run(config)
    run.start(pd.DataFrame([{"q": f"Question {n}?", "a": f"Answer {n}."} for n in range(count)]))
    judges = ["coherence", "answer_relevance", "context_relevance", "groundedness", "correctness"]
    copy = run.app.copy_traces("a", "b")
    yield ""
    run.compute_metrics(judges)
    yield "Five judges"
    copy.compute_metrics(judges)
    yield "Five judges, from the cache"


def growth_steps(house: eh.House, count: int) -> Iterator[str]:
    """The calls that can follow something else than rows: candidates, releases, looks and questions.

    It needs a judge. The margin of 0 keeps its gate unsettled, so that every look is taken.
    """
    house.register_metric("passed", PASS_OR_FAIL)
    names = [f"v{number}" for number in range(6)]
    for seed, name in enumerate(names):
        log_run(house, name, count, seed).promote()
    app, agent = eh.App(app_name="app", connector=house), add_agent(house)
    yield ""
    for size in (2, 5):
        sweep = {"app_name": "app", "baseline": "v0", "candidates": names[1 : size + 1]}
        house.call("COMPARE_CANDIDATES", **sweep)
        yield f"A sweep of {size}"
        house.call("COMPARE_CANDIDATES", **sweep, margins={"passed": 0.1})
        yield f"A sweep of {size}, with a gate"
        app.history(releases=size)
        yield f"A history of {size}"
        house.dataset(f"{size}").put(logs(size, 0), {"INPUT": "question"})
        run = app.add_run(eh.RunConfig(run_name=f"asked {size}", dataset_name=f"{size}", source_type="DATASET"))
        yield ""
        run.start_agent(agent, "LIVE")
        yield f"An agent on {size} questions"
    for looks, cases in ((1, 48), (2, 60), (5, 300)):
        baseline, candidate = (log_run(house, f"{name}{looks}", cases, 10 * looks + ord(name)) for name in "ab")
        yield ""
        baseline.score_and_gate(candidate, {"coherence": 0})
        yield f"SCORE_AND_GATE to look {looks}"
