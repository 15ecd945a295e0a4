"""What is read from the store, by the released code when it is made and by today's in the tests."""

import json
from dataclasses import asdict

import evalhouse as eh

RUNS = {
    "support": ["baseline", "better", "worse", "crashing", "cancelled"],
    "agent": ["first", "second"],
    "chat": ["traces", "events", "production"],
}
# Runs of single turns only: the app, the baseline, the candidate, and the gate's margins.
PAIRS = [
    ("support", "baseline", "better", {"token_f1": 0.2, "human": 1.0}),
    ("support", "baseline", "worse", {"token_f1": 0.02, "correctness": 0.02, "word_count": 5}),
    ("support", "baseline", "crashing", {"token_f1": 0.2}),
    ("agent", "first", "second", {"exact_match": 0.02}),
]
_WORDING = ["reason", "warning"]


def rows(frame):
    """A frame's rows as plain JSON values, without the sentences that explain a verdict."""
    frame = frame.drop(columns=_WORDING, errors="ignore")
    return json.loads(frame.to_json(orient="records", date_format="iso", date_unit="us", double_precision=15))


def table(house, name, columns):
    """Some columns of all of a table's rows, in a fixed order."""
    found = house.session.sql(f"SELECT {', '.join(columns)} FROM {house.home}.{name}").collect()
    cells = ([_parsed(cell) for cell in row] for row in found)
    return sorted(json.dumps(row, sort_keys=True, default=str) for row in cells)


def _parsed(cell):
    """JSON is compared by value, since a warehouse may lay it out as it likes."""
    try:
        return json.loads(cell) if isinstance(cell, str) and cell.startswith(("{", "[")) else cell
    except ValueError:
        return cell


def get_run(house, app_name, run_name):
    return eh.App(app_name=app_name, connector=house).get_run(run_name)


def read_run(house, app_name, run_name):
    run = get_run(house, app_name, run_name)
    details = run.get_record_details()
    return {
        "description": run.describe(),
        "records": rows(details),
        "spans": [] if app_name == "support" else rows(run.get_spans(details["record_id"][0])),
        "judge usage": rows(run.get_judge_usage()),
    }


def read_comparison(house, app_name, baseline, candidate, margins):
    diff = get_run(house, app_name, baseline).compare(get_run(house, app_name, candidate))
    gate = asdict(diff.gate(margins))
    for part in (gate, *gate["checks"]):
        del part["reason"]
    return {
        "summary": rows(diff.summary()),
        "items": rows(diff.items_df("token_f1")),
        "slices": rows(diff.slices("topic")) if app_name == "support" else [],
        "gate": gate,
    }


def read_overview(house):
    metrics = house.list_metrics()
    return {
        "runs": {app: [run.run_name for run in eh.App(app_name=app, connector=house).list_runs()] for app in RUNS},
        "leaderboards": {app: rows(house.leaderboard(app)) for app in ("support", "agent")},
        "registered": rows(metrics[metrics["scope"] == "registered"]),
        "monitors": rows(house.frame("LIST_MONITORS")),
        "over time": rows(house.frame("GET_METRICS_OVER_TIME", app_name="chat", run_name="production")),
    }
