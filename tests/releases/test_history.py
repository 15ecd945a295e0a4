"""The history of an alias, and ten releases under a moving baseline."""

import json

import pandas as pd
import pytest

import evalhouse as eh
from tests.comparison.support import declare, scored_run
from tests.support.runs import log_run


def test_releases_are_compared_on_the_cases_that_all_of_them_scored(embedded, cli):
    declare(embedded)
    app, nan = eh.App(app_name="app", connector=embedded), float("nan")
    scored_run(embedded, "v1", [1, 1, 1, 0]).promote()
    scored_run(embedded, "mistake", [0]).promote()
    app.undo_promotion()
    scored_run(embedded, "v2", [1, 0, nan, 0]).promote()
    declare(embedded, high=2)
    scored_run(embedded, "v3", [1, 1, 1, 1, 0]).promote()

    history = app.history()
    assert history["mean"].tolist() == pytest.approx([2 / 3, 1 / 3, 1])
    assert history["own_mean"].tolist() == pytest.approx([3 / 4, 1 / 3, 4 / 5])
    assert history[["run_name", "n_shared", "coverage", "dataset_changed", "metric_changed"]].to_numpy().tolist() == [
        ["v1", 3, 1, False, False],
        ["v2", 3, 0.75, False, False],
        ["v3", 3, 1, True, True],
    ]
    assert history["promoted_at"].tolist() == app.promotions().query("state != 'undone'")["promoted_at"].tolist()
    assert cli("history", "app").out.splitlines()[-1].rstrip().endswith("dataset, metric")
    last = json.loads(cli("history", "app", "--releases", 1, "-m", "m", "--format", "json").out)
    assert [(row["run_name"], row["n_shared"]) for row in last] == [("v3", 5)]
    with pytest.raises(eh.NotFoundError, match="Did you mean 'released'"):
        app.history("release")
    with pytest.raises(eh.NotFoundError, match="No release has a metric 'x'"):
        app.history(metrics="x")


@pytest.mark.slow
def test_a_relabelled_case_is_not_shared_and_a_release_may_lack_metrics(embedded):
    app = eh.App(app_name="app", connector=embedded)
    first = log_run(embedded, "v1", {"input": list("abc"), "output": list("ABC"), "truth": list("ABx")})
    first.promote()
    assert app.history().empty
    second = log_run(embedded, "v2", {"input": list("abc"), "output": list("ABC"), "truth": list("ABC")})
    second.promote()
    app.score_runs([first, second], ["exact_match"])
    assert app.history()[["mean", "n_shared", "dataset_changed"]].to_numpy().tolist() == [[1, 2, False], [1, 2, True]]


@pytest.mark.slow
def test_a_floor_stops_the_drift_that_each_margin_lets_through(embedded):
    """The dataset grows twice, and each of ten releases breaks 1.5% of it: 6 of 400, 9 of 600 or 12 of 800."""
    golden, app = embedded.dataset("golden"), eh.App(app_name="app", connector=embedded)
    spec = {"INPUT_ID": "id", "INPUT": "question", "GROUND_TRUTH_OUTPUT": "answer"}
    sizes, broken, gates = [400] * 4 + [600] * 4 + [800] * 3, [0], []
    floors = {"exact_match": 0.91}

    def answer(run_name, release):
        cases = range(sizes[release])
        logs = {"INPUT_ID": [f"c{case}" for case in cases], "input": [f"q{case}" for case in cases]}
        logs["output"] = ["wrong" if case < broken[release] else "right" for case in cases]
        run = log_run(embedded, run_name, logs, expected_from="golden")
        run.compute_metrics(["exact_match"])
        return run

    for release, size in enumerate(sizes):
        if release == 0 or size > sizes[release - 1]:
            cases = [{"id": f"c{case}", "question": f"q{case}", "answer": "right"} for case in range(size)]
            golden.put(pd.DataFrame(cases), spec)
        if release:
            broken.append(broken[-1] + size * 15 // 1000)
        run = answer(f"v{release}", release)
        if release:
            diff = app.get_run("released").compare(run)
            gates.append(diff.gate({"exact_match": 0.05}, floors=floors, new_cases="ignore", record=True))
        run.promote()  # This alias follows the margin alone, and the next the whole gate.
        if not gates or gates[-1]:
            run.promote("guarded")

    assert [gate.checks[0].verdict for gate in gates] == ["pass"] * 10
    assert [gate.passed for gate in gates] == [True] * 5 + [False] * 5
    assert [gate.floors[0].mean for gate in gates] == pytest.approx([1 - broken[at] / sizes[at] for at in range(1, 11)])
    assert app.get_run("guarded").run_name == "v5"
    history = app.history()
    assert history["mean"].tolist() == pytest.approx([1 - count / 400 for count in broken])
    assert history["ci_upper"].iloc[-1] < 0.85 < 0.98 < history["ci_lower"].iloc[0]
    assert history.query("dataset_changed")["run_name"].tolist() == ["v4", "v8"]
    assert app.verdicts()["dataset_version"].tolist() == [1] * 3 + [2] * 4 + [3] * 3
