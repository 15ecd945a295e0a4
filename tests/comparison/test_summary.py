"""Pairing and the summary, from small inputs whose right result is known."""

import json

import numpy as np
import pandas as pd
import pytest

import evalhouse as eh
from tests.comparison.support import declare, diff_of, scored_run
from tests.support.runs import log_run

SPEC_COLUMNS = ["metric", "higher_is_better", "mean_delta", "ci_lower", "ci_upper", "p_value", "n_regressed", "n_items"]


def test_summary_and_items(house):
    diff = diff_of(house, [0.5, 1, 0.25, 0], [1, 0.5, 0.25, 1])

    assert list(diff.summary())[:8] == SPEC_COLUMNS
    assert (diff.run_a, diff.run_b, diff.run_a_name, diff.run_b_name) == ("a", "b", "a", "b")
    m = diff.metrics["m"]
    assert (m.mean_a, m.mean_b, m.mean_delta, m.p_value) == (0.4375, 0.6875, 0.25, 0.75)
    assert (m.n_items, m.n_pairs, m.n_inputs, m.n_regressed, m.n_improved) == (4, 4, 4, 1, 2)
    assert diff.items_df("m").to_dict("list") == {
        "input": ["q0", "q1", "q2", "q3"],
        "score_a": [0.5, 1, 0.25, 0],
        "score_b": [1, 0.5, 0.25, 1],
        "delta": [0.5, -0.5, 0, 1],
        "regressed": [False, True, False, False],
    }
    assert m.items[1] == eh.ItemDiff("q1", 1.0, 0.5, -0.5, True)
    with pytest.raises(KeyError, match="no metric 'x'"):
        diff.items_df("x")


def test_rounding_does_not_break_ties(house):
    a, b = np.array([[1, 3, 2, 1, 0, 3, 1, 2, 2, 1, 1, 3], [3, 3, 0, 1, 0, 3, 2, 0, 3, 3, 1, 2]])
    diff = diff_of(house, {"thirds": a / 3, "whole": a}, {"thirds": b / 3, "whole": b})
    assert diff.summary()["p_value"].tolist() == [1, 1]


def test_a_fall_of_exactly_the_tolerance_is_no_regression(embedded):
    diff = diff_of(embedded, [0.8, 0.3, 0.5], [0.7, 0.2, 0.399], tolerance=0.1)
    assert diff.metrics["m"].n_regressed == 1
    assert diff.items_df("m")["regressed"].tolist() == [False, False, True]


def test_three_items_prove_nothing(embedded):
    m = diff_of(embedded, [0, 0, 0], [1, 1, 1]).metrics["m"]
    assert (m.verdict, m.p_value, m.min_detectable) == ("unclear", 0.25, None)
    assert m.ci_lower < 0 < m.ci_upper


def test_one_input_has_no_interval_and_none_has_no_mean(embedded):
    diff = diff_of(embedded, {"one": [0, None], "none": [1, None]}, {"one": [1, 1], "none": [None, 1]})
    one, none = diff.metrics["one"], diff.metrics["none"]
    assert (one.mean_delta, one.ci_lower, one.p_value, one.verdict) == (1, None, 1, "unclear")
    assert (none.mean_delta, none.mean_a, none.p_value, none.p_adjusted, none.n_inputs) == (None, None, None, None, 0)
    assert "no case has a score in both runs" in str(diff)


def test_directions_are_stored_overridden_or_assumed_with_a_warning(embedded, caplog):
    declare(embedded, "errors", -1, 1, higher_is_better=False)
    low, high = [-1] * 12, [1] * 12
    names = ["errors", "given", "unsaid"]
    diff = diff_of(embedded, dict.fromkeys(names, low), dict.fromkeys(names, high), metric_directions={"given": False})

    summary = diff.summary()
    assert summary["verdict"].tolist() == ["worse", "worse", "better"]
    assert summary["n_regressed"].tolist() == [12, 12, 0]
    assert summary["mean_a"].tolist() == [-1, -1, -1]
    assert summary["p_adjusted"].tolist() == pytest.approx([3 * 2**-11] * 3)
    assert summary["warning"].notna().tolist() == [False, False, True]
    assert "which way 'unsaid' points" in caplog.text


def test_inputs_match_once_normalised_and_those_with_none_are_counted(house):
    a = scored_run(house, "a", [0] * 5, ['{"b":2,"a":1}', " hi ", "\u00e9", None, "only a"])
    b = scored_run(house, "b", [1] * 6, ["only b", None, "e\u0301", "hi", '{"a": 1, "b": 2}', "also only b"])
    m = a.compare(b).metrics["m"]
    assert (m.n_matched, m.n_new, m.n_missing, m.n_without_input, m.n_inputs) == (3, 3, 2, 2, 3)


def test_repeats_pair_by_position_and_count_as_one_input(house):
    a = scored_run(house, "a", [1, 0, 0, 1], "xyxx")
    b = scored_run(house, "b", [0, 1, 1, 0], "xyyx")
    diff = a.compare(b)
    m = diff.metrics["m"]
    assert m.mean_delta == pytest.approx(((0 - 2 / 3) + (1 - 0)) / 2)
    assert (m.n_inputs, m.n_pairs, m.n_new, m.n_missing, m.lost_coverage) == (2, 3, 1, 1, 0)
    assert diff.items_df("m")[["input", "delta"]].to_numpy().tolist() == [["x", -1], ["y", 1], ["x", 0]]


def test_match_on_input_id(embedded):
    a = scored_run(embedded, "a", [0, 1], ["old x", "old y"], columns={"input_id": ["1", "2"]})
    b = scored_run(embedded, "b", [0, 1], ["new y", "new x"], columns={"input_id": ["2", "1"]})
    with pytest.raises(ValueError, match=r"share no inputs.*match_on='input_id'"):
        a.compare(b)
    assert a.compare(b, match_on="input_id").items_df("m")["delta"].tolist() == [1, -1]


def test_cluster_by_resamples_whole_clusters(house):
    columns = {"METADATA.chat": ["one"] * 8 + ["two"] * 3 + [None]}
    a, b = (scored_run(house, name, [score] * 12, columns=columns) for name, score in (("a", 0), ("b", 1)))
    alone, together = a.compare(b).metrics["m"], a.compare(b, cluster_by="chat").metrics["m"]
    assert (alone.verdict, alone.n_clusters) == ("better", 12)
    assert (together.verdict, together.n_clusters, together.n_inputs, together.p_value) == ("unclear", 3, 12, 0.25)
    with pytest.raises(eh.InvalidArgumentError, match="Did you mean 'chat'"):
        a.compare(b, cluster_by="chats")


def test_losing_the_hard_inputs_is_lost_coverage_and_not_a_better_mean(embedded):
    declare(embedded)
    diff = diff_of(embedded, [0.5] * 20 + [0.1] * 10, [0.9] * 20 + [None] * 10)
    m = diff.metrics["m"]
    assert (m.mean_a, m.mean_b, m.n_unscored_b, m.verdict) == (0.5, 0.9, 10, "unclear")
    assert m.lost_coverage == pytest.approx(1 / 3)
    assert "lost coverage" in m.warning
    assert diff.items_df("m", only="lost")["input"].tolist() == [f"q{row}" for row in range(20, 30)]


def test_choice_of_metrics_and_confidence(embedded):
    scores = np.random.default_rng(0).random((2, 50))
    a = scored_run(embedded, "a", {"Context's Relevance": scores[0], "m": scores[0], "gone": scores[0]})
    b = scored_run(embedded, "b", {"Context's Relevance": scores[1], "m": scores[1]})
    whole, chosen = a.compare(b), a.compare(b, metrics=["m"], confidence=0.8)
    assert list(whole.metrics) == ["Context's Relevance", "m"]
    assert "Not compared: Run 'b' has no scores for 'gone'." in whole.warnings
    assert list(chosen.metrics) == ["m"]
    assert whole.metrics["m"].ci_lower < chosen.metrics["m"].ci_lower
    assert len(whole.items_df("Context's Relevance")) == 50


def test_pages_of_the_worst_items_hold_both_answers(house):
    declare(house, high=10, higher_is_better=False)
    a = scored_run(house, "a", [1, 1, 1, 1, 1], "vwxxz", columns={"output": list("ABCDE")})
    b = scored_run(house, "b", [2, 0, 1, 9, 4], "vwxxz", columns={"output": list("abcde")})
    diff = a.compare(b)
    first = diff.items_df("m", sort="worst", limit=1, details=True)
    second = diff.items_df("m", only="regressed", sort="worst", limit=5, offset=1, details=True)
    assert first[["input", "output_a", "output_b", "status_b"]].to_numpy().tolist() == [["x", "D", "d", "scored"]]
    assert first["record_id_b"][0] == b.get_records()["record_id"][3]
    assert second["delta"].tolist() == [3, 1]
    assert diff.items_df("m", limit=5, offset=5).empty


def test_runs_of_two_apps_compare(embedded):
    a, b = (scored_run(embedded, "main", [score] * 2, app_name=app) for app, score in (("old", 0), ("new", 1)))
    assert eh.compare_runs(a, b).items_df("m")["delta"].tolist() == [1, 1]


def test_slices(house):
    topics = ["law"] * 12 + ["tax"] * 12 + [None] * 2
    a = scored_run(house, "a", [1] * 26, columns={"METADATA.topic": topics})
    b = scored_run(house, "b", [0] * 12 + [1] * 14)
    slices = a.compare(b).slices("topic").fillna({"slice": "none"}).set_index("slice")
    assert slices["verdict"].to_dict() == {"law": "worse", "tax": "unclear", "none": "unclear"}
    assert slices["n_inputs"].to_dict() == {"law": 12, "tax": 12, "none": 2}
    assert slices["p_adjusted"]["law"] == pytest.approx(3 * slices["p_value"]["law"])


def test_repeats_that_differ_in_the_sliced_column_stay_in_their_own_slices(embedded):
    a = scored_run(embedded, "a", [0.1, 0.2], "xx", columns={"METADATA.language": ["en", "fr"]})
    b = scored_run(embedded, "b", [0.9, 0.1], "xx", columns={"METADATA.language": ["fr", "en"]})
    assert a.compare(b).slices("language")[["slice", "mean_delta"]].to_numpy().tolist() == [["en", 0], ["fr", 0.7]]


def test_slices_are_refused_past_the_limit_or_for_an_unknown_column(embedded):
    scores = dict.fromkeys("abcdefghij", np.zeros(201))
    diff = diff_of(embedded, scores, scores, columns={"METADATA.id": range(201), "METADATA.half": np.arange(201) // 2})
    with pytest.raises(eh.LimitExceededError, match="gives 1,010 rows"):
        diff.slices("half")
    with pytest.raises(eh.LimitExceededError, match="more than 200 values"):
        diff.slices("id")
    with pytest.raises(eh.InvalidArgumentError, match="METADATA columns: 'half', 'id'"):
        diff.slices("it's")


def test_gpqa_gives_the_published_result_in_python_sql_and_the_command(folder, shared_data, cli):
    scores = pd.read_csv(shared_data / "gpqa" / "gpqa_diamond_scores.csv")
    spec = {"input": "item_id", "SCORE.accuracy": "score"}
    with eh.connect(folder) as house:
        mini, nano = (
            log_run(house, name, scores[scores["model_id"].str.contains(name)], spec) for name in ("mini", "nano")
        )
        found = mini.compare(nano).metrics["accuracy"]
    assert found.mean_delta == pytest.approx(0.0586, abs=5e-5)
    assert (found.ci_lower, found.ci_upper) == pytest.approx((0.004, 0.113), abs=0.006)
    assert found.p_value == pytest.approx(0.036, abs=0.01)
    assert (found.n_inputs, found.n_pairs) == (198, 990)
    for command in (["compare", "app", "mini", "nano"], ["sql", "CALL COMPARE_RUNS('app', 'mini', 'nano')"]):
        (row,) = json.loads(cli(*command, "--format", "json").out)
        row = {name.lower(): value for name, value in row.items()}
        assert all(row[name] == getattr(found, name) for name in SPEC_COLUMNS[1:])


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_repeats_gaps_and_strays_agrees_with_pandas(embedded, seed):
    random = np.random.default_rng(seed)
    sides = [
        pd.DataFrame({"input": random.integers(0, 40, 90).astype(str), "m": random.choice([0, 0.5, 1, np.nan], 90)})
        for _ in "ab"
    ]
    a, b = (scored_run(embedded, name, side["m"], side["input"]) for name, side in zip("ab", sides, strict=True))
    found = a.compare(b).metrics["m"]

    means = pd.concat([side.groupby("input")["m"].mean() for side in sides], axis=1).dropna().to_numpy()
    first, second = (side.assign(place=side.groupby("input").cumcount()) for side in sides)
    deltas = first.merge(second, on=["input", "place"]).eval("m_y - m_x")
    assert (found.mean_a, found.mean_b) == pytest.approx(means.mean(axis=0))
    assert found.mean_delta == pytest.approx(np.diff(means).mean())
    assert (found.n_inputs, found.n_items, found.n_pairs) == (len(means), len(deltas), deltas.count())
    assert (found.n_regressed, found.n_improved) == (sum(deltas < 0), sum(deltas > 0))
    assert [found.n_unscored_a, found.n_unscored_b] == [side["m"].isna().sum() for side in sides]
    assert sum(item.regressed for item in found.items) == found.n_regressed
