"""Datasets, labels, judged gates, agents, imports and releases: from Python, by SQL and from the command line.

    python -m benchmarks.workflows [GROUP...] [--cases 100 50000] [--cpu]

The judge is a script on loopback that answers at once. A feature whose name gives a share takes that share of the
cases, and at least 100.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import evalhouse as eh
from benchmarks.interfaces import (
    INTERFACES,
    Feature,
    Features,
    Seconds,
    add_log_run,
    compare,
    count_cpu_seconds,
    get_run,
    make_table,
    map_flags,
    open_app,
    print_seconds,
    time_features,
)
from benchmarks.scripted import AGENT, add_agent, add_native_evaluation, serve_judge
from benchmarks.workload import PASS_OR_FAIL, logs

CASE_SPEC = {"INPUT_ID": "id", "INPUT": "question", "GROUND_TRUTH_OUTPUT": "expected", "METADATA.topic": "topic"}
ANSWER_SPEC = {"INPUT": "question", "OUTPUT": "answer"}
SCORED_SPEC = ANSWER_SPEC | {"SCORE.passed": "passed", "METADATA.topic": "topic"}
PAIR, BOTH = ["app", "a", "b"], "'app', 'a', 'b'"
SMALLEST, RELEASES, CANDIDATES = 100, 20, 10


def take_share(cases: int, divisor: int) -> int:
    return max(SMALLEST, cases // divisor)


def make_logs(cases: int, seed: int) -> pd.DataFrame:
    return logs(cases, seed, context_words=1).drop(columns="contexts")


def save(house: eh.House, name: str, frame: pd.DataFrame) -> None:
    """Keep the rows as a table and as a Parquet file of that name."""
    frame.to_parquet(f"{name}.parquet")
    make_table(house, name.upper(), frame)


def ingest(name: str, spec: dict[str, str], suffix: str = "parquet", *flags: str) -> Feature:
    """Fill a run that exists from the file, or the table, of its name."""
    return Feature(
        lambda house: get_run(house, name).start(f"{name}.{suffix}"),
        f"CALL START_RUN('app', '{name}', '{name.upper()}')",
        ["ingest", "app", name, f"{name}.{suffix}", *map_flags(spec), *flags],
    )


def score(name: str, metrics: list[str]) -> Feature:
    return Feature(
        lambda house: get_run(house, name).compute_metrics(metrics),
        f"CALL COMPUTE_METRICS('app', '{name}', {metrics})",
        ["score", "app", name, *metrics],
    )


def compare_runs(baseline: str, candidate: str) -> Feature:
    return Feature(
        lambda house: compare(house, baseline, candidate).summary(),
        f"CALL COMPARE_RUNS('app', '{baseline}', '{candidate}')",
        ["compare", "app", baseline, candidate],
    )


def prepare_datasets(cases: int, house: eh.House) -> Features:
    rows = make_logs(cases, 0).assign(id=[f"case {n}" for n in range(cases)])
    save(house, "cases", rows[list(CASE_SPEC.values())])
    save(house, "fixes", rows[list(CASE_SPEC.values())][::10].assign(expected="Corrected"))
    save(house, "b", rows[["question", "answer"]])
    house.dataset("golden").put(rows, CASE_SPEC)
    add_log_run(house, "b", ANSWER_SPEC, expected_from="golden")
    (run := add_log_run(house, "a", ANSWER_SPEC, expected_from="golden")).start(rows)
    run.compute_metrics(["exact_match"])
    (production := add_log_run(house, "production", ANSWER_SPEC)).start(logs(take_share(cases, 100), 0, cases))
    ids = list(production.get_records()["record_id"])

    def put(dataset: str, source: str) -> Feature:
        return Feature(
            lambda house: house.dataset(dataset).put(f"{source}.parquet", CASE_SPEC),
            f"CALL PUT_DATASET_CASES('{dataset}', '{source.upper()}', {CASE_SPEC})",
            ["dataset", "put", dataset, f"{source}.parquet", *map_flags(CASE_SPEC)],
        )

    return {
        "Put a new dataset": put("new", "cases"),
        "Ingest with `expected_from`": ingest("b", ANSWER_SPEC, "parquet", "--expected-from=golden"),
        "Correct one case in ten": put("golden", "fixes"),
        "Diff the two versions": Feature(
            lambda house: house.dataset("golden").diff(1),
            "CALL DIFF_DATASET('golden', 1)",
            ["dataset", "diff", "golden", "1"],
        ),
        "Update a scored run": Feature(
            lambda house: get_run(house, "a").update_dataset(),
            "CALL UPDATE_RUN_DATASET('app', 'a')",
            ["dataset", "update-run", "app", "a"],
        ),
        "Add records, 1%": Feature(
            lambda house: house.dataset("golden").add_records(get_run(house, "production"), ids),
            f"CALL ADD_DATASET_RECORDS('golden', 'app', 'production', {ids})",
            ["dataset", "add-records", "golden", "app", "production", *ids],
        ),
    }


def prepare_labels(cases: int, house: eh.House) -> Features:
    for name in ("passed", "human"):
        house.register_metric(name, PASS_OR_FAIL)
    for seed, name in enumerate("ab"):
        add_log_run(house, name, SCORED_SPEC).start(make_logs(cases, seed))
    drawn = take_share(cases, 10)
    sheet = compare(house).draw_for_review("human", drawn)[["run_name", "record_id"]]
    save(house, "sheet", sheet.assign(score=np.random.default_rng(0).random(len(sheet)) < 0.7))
    get_run(house, "a").add_labels("human", "sheet.parquet")
    corrected = {"corrected_by": {"passed": "human"}}
    return {
        "Draw for review, 10%": Feature(
            lambda house: compare(house).draw_for_review("human", drawn),
            f"CALL DRAW_FOR_REVIEW({BOTH}, 'human', {drawn})",
            ["labels", "draw", *PAIR, "human", "drawn.csv", f"--cases={drawn}"],
        ),
        "Add their labels": Feature(
            lambda house: get_run(house, "b").add_labels("human", "sheet.parquet"),
            "CALL ADD_LABELS('app', 'b', 'human', 'SHEET')",
            ["labels", "add", "app", "b", "human", "sheet.parquet"],
        ),
        "A judge's agreement with them": Feature(
            lambda house: get_run(house, "b").judge_agreement("passed", "human"),
            "CALL JUDGE_AGREEMENT('app', 'b', 'passed', 'human')",
            ["labels", "agreement", "app", "b", "passed", "human"],
        ),
        "A corrected comparison": Feature(
            lambda house: compare(house, **corrected).summary(),
            f"CALL COMPARE_RUNS({BOTH}, {corrected})",
            ["compare", *PAIR, "--corrected-by=passed=human"],
        ),
    }


def prepare_judges(cases: int, house: eh.House) -> Features:
    for seed, name in enumerate("ab"):
        rows = make_logs(cases, seed)
        add_log_run(house, name, ANSWER_SPEC).start(rows)
        add_log_run(house, f"few {name}", ANSWER_SPEC).start(rows[: take_share(cases, 50)])
    criteria, margins = "Which is kinder?", {"answer_relevance": 0.03}
    return {
        "Judge pairs, 2%": Feature(
            lambda house: get_run(house, "few a").judge_pairs(get_run(house, "few b"), criteria=criteria),
            f"CALL JUDGE_PAIRS('app', 'few a', 'few b', 'preference', '{criteria}')",
            ["judge-pairs", "app", "few a", "few b", f"--criteria={criteria}"],
        ),
        "Score and gate, stopping early": Feature(
            lambda house: get_run(house, "a").score_and_gate(get_run(house, "b"), margins),
            f"CALL SCORE_AND_GATE({BOTH}, {margins})",
            ["gate", *PAIR, "--margin=answer_relevance=0.03", "--score"],
        ),
    }


def make_turns(cases: int, seed: int, turns: int) -> pd.DataFrame:
    rows = make_logs(cases, seed)
    made, expected = (
        [json.dumps([{"name": "find", "arguments": {"order": n}}, {"name": last}]) for n, last in enumerate(lasts)]
        for lasts in (np.where(rows["passed"], "refund", "cancel"), ["refund"] * cases)
    )
    chat, turn = divmod(rows.index, turns)
    return rows[["question", "answer"]].assign(chat=chat.astype(str), turn=turn + 1, made=made, wanted=expected)


def prepare_conversations(cases: int, house: eh.House, turns: int = 5) -> Features:
    spec = ANSWER_SPEC | {"CONVERSATION_ID": "chat", "TURN": "turn"}
    spec |= {"TOOL_CALLS": "made", "GROUND_TRUTH_TOOL_CALLS": "wanted"}
    metrics = ["tool_match", "tool_selection_accuracy"]
    (baseline := add_log_run(house, "a", spec)).start(make_turns(cases, 0, turns))
    baseline.compute_metrics(metrics)
    add_log_run(house, "b", spec)
    save(house, "b", make_turns(cases, 1, turns))
    return {
        "Ingest five-turn conversations with tool calls": ingest("b", spec),
        "Two tool metrics": score("b", metrics),
        "Compare conversations": compare_runs("a", "b"),
    }


def prepare_imports(cases: int, house: eh.House) -> Features:
    results = [
        {"provider": {"id": "small"}, "vars": {"question": question}, "response": {"output": answer}, "success": passed}
        | {"score": float(passed), "marks": [{"name": "tone", "value": grade}]}
        for question, answer, passed, grade in make_logs(cases, 0)[["question", "answer", "passed", "grade"]].values
    ]
    Path("promptfoo.json").write_text(json.dumps({"results": {"version": 3, "results": results}}))
    Path("nested.jsonl").write_text("\n".join(lines := list(map(json.dumps, results))))
    make_table(house, "LINES", pd.DataFrame({"line": lines}))
    columns = ", ".join(f"PARSE_JSON(LINE):{name} AS {name}" for name in ("vars", "response", "marks"))
    house.query(f"CREATE TABLE NESTED AS SELECT {columns} FROM LINES")
    paths = {"INPUT": "vars.question", "OUTPUT": "response.output", "SCORE.tone": "marks[?name == 'tone'].value | [0]"}
    add_log_run(house, "nested", paths)

    add_native_evaluation(house, "monday", cases)
    agent = add_agent(house)
    house.dataset("questions").put(make_logs(take_share(cases, 100), 0), {"INPUT": "question"})
    open_app(house).add_run(eh.RunConfig(run_name="asked", dataset_name="questions", source_type="DATASET"))
    return {
        "Ingest by three paths": ingest("nested", paths, "jsonl"),
        "Import promptfoo's results": Feature(
            lambda house: open_app(house).import_results("promptfoo.json", "promptfoo"),
            None,
            ["ingest", "app", "promptfoo", "promptfoo.json"],
        ),
        "Import Snowflake's evaluation": Feature(
            lambda house: open_app(house).import_evaluation(AGENT, "monday"),
            f"CALL IMPORT_EVALUATION('app', 'monday', '{AGENT}', 'monday')",
            ["agent", "import", "app", "monday", AGENT, "monday"],
        ),
        "Ask a scripted agent, 1%": Feature(
            lambda house: get_run(house, "asked").start_agent(agent, "LIVE"),
            f"CALL RUN_AGENT('app', 'asked', '{agent}', 'LIVE')",
            ["agent", "run", "app", "asked", agent, "LIVE", "--dataset=questions"],
        ),
    }


def make_results(cases: int, seed: int) -> pd.DataFrame:
    """Logs under the names that `evaluate` knows. The first ten cases are critical, and right."""
    rows = make_logs(cases, seed)
    answers = rows["answer"].mask(rows["passed"] | (rows.index < 10), rows["expected"])
    return rows[["question", "expected", "topic"]].assign(
        answer=answers, latency=1 + rows["similarity"], critical=rows.index < 10
    )


def prepare_gates(cases: int, house: eh.House) -> Features:
    metrics, margins = ["exact_match", "latency"], {"exact_match": 0.3}
    eh.evaluate(make_results(cases, 0), metrics=metrics, app_name="app", connector=house, run_name="a").run.promote()
    save(house, "b", make_results(cases, 1))
    asked = {"app_name": "app", "metrics": metrics, "against": "released", "margins": margins, "run_name": "b"}
    Path("evalhouse.yml").write_text(json.dumps(asked | {"logs": "b.parquet"}))

    def gate(margins: dict[str, object], options: dict[str, object], *flags: str) -> Feature:
        return Feature(
            lambda house: compare(house).gate(margins, record=True, **options),
            f"CALL RECORD_GATE({BOTH}, {margins}, {options})",
            ["gate", *PAIR, "--record", *(f"--margin={name}={it}" for name, it in margins.items()), *flags],
        )

    limits = {"floors": {"exact_match": 0.4}, "must_pass": "critical"}
    return {
        "Evaluate logs on two metrics": Feature(
            lambda house: eh.evaluate("b.parquet", **asked, connector=house),
            f"CALL EVALUATE('app', {{'table': 'B'}}, {metrics}, 'released', {margins}, {{'run_name': 'b'}})",
            ["evaluate"],
        ),
        "Record a gate with a floor and must-pass cases": gate(
            dict(margins), limits, "--floor=exact_match=0.4", "--must-pass=critical"
        ),
        "Record a gate with a relative margin": gate({"latency": "30%"}, {}),
        "List the verdicts": Feature(
            lambda house: open_app(house).verdicts(), "CALL GET_VERDICTS('app')", ["verdicts", "app"]
        ),
        "Promote": Feature(
            lambda house: get_run(house, "b").promote(), "CALL PROMOTE_RUN('app', 'b')", ["promote", "app", "b"]
        ),
        "Slice one run by 20 topics": Feature(
            lambda house: get_run(house, "b").slices("topic"),
            "CALL SLICE_RUN('app', 'b', 'topic')",
            ["slice", "app", "b", "topic"],
        ),
    }


def prepare_many_runs(cases: int, house: eh.House, runs: int = RELEASES, candidates: int = CANDIDATES) -> Features:
    spec = ANSWER_SPEC | {"SCORE.passed": "passed", "SCORE.similarity": "similarity", "LATENCY": "grade"}
    for name in ("passed", "similarity"):
        house.register_metric(name, PASS_OR_FAIL)
    names = [f"v{number}" for number in range(runs)]
    for seed, name in enumerate(names):
        (run := add_log_run(house, name, spec, params={"seed": seed})).start(make_logs(take_share(cases, 5), seed))
        run.promote()
    tried, margins = names[1 : candidates + 1], {"passed": 0.3}
    return {
        f"History of {RELEASES} releases, 20% each": Feature(
            lambda house: open_app(house).history(), "CALL GET_HISTORY('app')", ["history", "app"]
        ),
        "Their leaderboard, with its marks": Feature(
            lambda house: house.leaderboard("app"), "CALL LEADERBOARD('app')", ["leaderboard", "app"]
        ),
        f"Gate a sweep of {CANDIDATES} of them": Feature(
            lambda house: get_run(house, "v0").compare_candidates(tried, margins),
            f"CALL COMPARE_CANDIDATES('app', 'v0', {tried}, {margins})",
            ["sweep", "app", "v0", *tried, "--margin=passed=0.3"],
        ),
    }


GROUPS: dict[str, Callable[[int, eh.House], Features]] = {
    "datasets": prepare_datasets,
    "labels": prepare_labels,
    "judges": prepare_judges,
    "conversations": prepare_conversations,
    "imports": prepare_imports,
    "gates": prepare_gates,
    "runs": prepare_many_runs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", default=list(GROUPS), help=", ".join(GROUPS))
    parser.add_argument("--cases", nargs="+", type=int, default=[SMALLEST, 50_000])
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, as on a busy machine")
    options = parser.parse_args()
    clock = count_cpu_seconds if options.cpu else time.perf_counter
    by_size: dict[str, Seconds] = {f"{cases:,} cases": {} for cases in options.cases}
    with serve_judge():
        for group in options.groups:
            time_features(partial(GROUPS[group], SMALLEST), interfaces=["Python"])  # Loads the modules.
            for cases, seconds in zip(options.cases, by_size.values(), strict=True):
                seconds |= time_features(partial(GROUPS[group], cases), clock, options.interfaces)
    print_seconds(by_size)


if __name__ == "__main__":
    main()
