"""Params, the leaderboard's marks, and slices of one run."""

import json

import numpy as np
import pytest
from scipy import stats

import evalhouse as eh
from tests.comparison.support import declare, scored_run
from tests.support.runs import add_run


def read_marks(house, *columns):
    board = house.leaderboard("app").set_index("run_name")[list(columns)]
    return {name: tuple(row) for name, row in board.astype(object).where(board.notna(), None).iterrows()}


def test_ties_are_found_by_a_paired_test_and_the_frontier_on_all_three_figures(house):
    declare(house)
    best = [1] * 20 + [0] * 20
    runs = {
        "best": (best, 3, [1] * 40),
        "close": ([0, *best[1:]], 1, [1] * 40),
        "worse": ([0] * 9 + best[9:], 2, [1] * 40),  # Its own interval overlaps the best's.
        "quick": ([0] * 40, 9, [0.5] * 38 + [99] * 2),
        "spiky": ([0] * 40, 9, [0.1] * 37 + [2] * 3),
    }
    for name, (scores, cost, latency) in runs.items():
        scored_run(house, name, scores, columns={"cost": cost, "latency": latency}, params={"model": name})
    scored_run(house, "elsewhere", [1, 1], "xy")
    assert read_marks(house, "tied_with_best", "on_frontier", "p95_latency", "params") == {
        "best": (True, True, 1, '{"model":"best"}'),
        "close": (True, True, 1, '{"model":"close"}'),
        "worse": (False, False, 1, '{"model":"worse"}'),
        "quick": (False, True, 0.5, '{"model":"quick"}'),
        "spiky": (False, False, 2, '{"model":"spiky"}'),
        "elsewhere": (None, None, None, None),
    }
    assert read_marks(house, "p_against_best")["worse"][0] == pytest.approx(2 * stats.binomtest(0, 9).pvalue)


@pytest.mark.slow
def test_a_run_beats_none_by_crashing_or_by_lacking_a_figure(embedded):
    declare(embedded, higher_is_better=False)
    scored_run(embedded, "sound", [0.5] * 10, columns={"cost": 2})
    scored_run(embedded, "crashing", [0.4] * 10, columns={"cost": 1, "RECORD_ROOT.ERROR": [None] * 8 + ["boom"] * 2})
    scored_run(embedded, "unpriced", [0.1] * 10)
    scored_run(embedded, "dear", [0.6] * 10, columns={"cost": 2})
    assert read_marks(embedded, "on_frontier") == {
        "sound": (True,),
        "crashing": (True,),
        "unpriced": (True,),
        "dear": (False,),
    }


@pytest.mark.slow
def test_trials_do_not_sharpen_the_test_against_the_best(embedded):
    declare(embedded)
    for name, scores in {"best": [1, 1, 1, 1], "other": [0, 0, 1, 1]}.items():
        scored_run(embedded, name, scores * 20, "wxyz" * 20)
    assert read_marks(embedded, "tied_with_best", "p_against_best")["other"] == (True, 0.5)


def test_a_comparison_lists_the_params_that_differ(embedded):
    prompt = "You are a careful assistant. " * 10
    a = scored_run(embedded, "a", [0, 1], params={"model": "big", "top_k": 3, "prompt": prompt})
    b = scored_run(
        embedded, "b", [1, 1], params={"model": "small", "top_k": 3, "prompt": prompt + "Be brief.", "seed": 1}
    )
    diff = a.compare(b)
    before, after = diff.changed_params.pop("prompt")
    assert (before != after, len(before) <= 60) == (True, True)
    assert diff.changed_params == {"model": ("big", "small"), "seed": (None, 1)}
    assert "model: big -> small" in diff.to_text(worst=0)
    assert a.app.get_run("a").config.params["prompt"] == prompt
    b.update(params=a.config.params)
    assert a.compare(b).changed_params == {}


@pytest.mark.parametrize("params", [{"t": float("nan")}, {"": 1}, {"f": print}, {"p": "x" * 200_000}, ["model"]])
def test_bad_params_are_refused(params):
    with pytest.raises(eh.InvalidArgumentError, match="param"):
        eh.RunConfig(run_name="a", dataset_name="d", dataset_spec={}, params=params)


@pytest.mark.slow
def test_a_name_is_not_taken_for_a_run_with_other_params(embedded):
    first, again = (add_run(embedded, "a", {"INPUT": "q"}, params={"k": 1, "none": None}) for _ in range(2))
    assert first.run_id == again.run_id
    with pytest.raises(eh.ConflictError, match="another 'params'"):
        add_run(embedded, "a", {"INPUT": "q"}, params={"k": 2})


def test_a_slice_of_one_run_has_the_figures_of_a_run_of_its_records(embedded):
    declare(embedded)
    scores = np.random.default_rng(0).random(30)
    columns = {"METADATA.topic": ["law"] * 20 + ["tax"] * 4 + [None] * 6}
    columns["RECORD_ROOT.ERROR"] = [None] * 20 + ["boom"] * 4 + [None] * 6
    inputs = [f"q{row // 2}" for row in range(30)]
    run = scored_run(embedded, "whole", scores, inputs, columns=columns)
    slices = run.slices("topic")
    scored_run(embedded, "law", scores[:20], inputs[:20], app_name="part")
    figures = ["mean", "ci_lower", "ci_upper", "n_inputs"]
    assert (
        slices.set_index("slice").loc["law", figures].tolist() == embedded.leaderboard("part")[figures].iloc[0].tolist()
    )
    assert slices.fillna({"slice": "-"}).set_index("slice")[["coverage", "n_errors"]].T.to_dict("list") == {
        "law": [1, 0],
        "tax": [0, 4],
        "-": [1, 0],
    }
    with pytest.raises(eh.InvalidArgumentError, match="Did you mean 'topic'"):
        run.slices("topics")


@pytest.mark.slow
def test_the_commands_set_and_show_params_and_slice_a_run(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("q,m,topic\nx,1,law\ny,0,tax\n")
    spec = ["-m", "input=q", "-m", "score.m=m", "-m", "metadata.topic=topic"]
    for name in "ab":
        made = cli(
            "ingest",
            "app",
            name,
            tmp_path / "rows.csv",
            *spec,
            "--param",
            f"model={name}",
            "--param",
            "k=3",
            "--param",
            "v=1.10",
            "--format",
            "json",
        )
        assert json.loads(made.out)["params"] == {"model": name, "k": 3, "v": "1.10"}
    assert "k=3, model=b, v=1.10" in cli("leaderboard", "app").out
    assert [row["mean"] for row in json.loads(cli("slice", "app", "a", "topic", "--format", "json").out)] == [1, 0]
