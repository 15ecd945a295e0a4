"""Whether two runs used the same definition of a metric."""

import re

import evalhouse as eh
from tests.comparison.support import declare, scored_run
from tests.support.runs import log_run


def test_identities_and_their_differences(embedded, monkeypatch):
    runs = []
    for name, k in (("a", 1), ("b", 3)):
        rows = {"input": ["q"], "output": ["x"], "truth": ["x"], "SCORE.made_elsewhere": [1]}
        runs.append(log_run(embedded, name, rows | {"contexts": [["c"]], "ground_truth_contexts": [["c"]]}))
        runs[-1].compute_metrics(["exact_match", eh.Metric("precision_at_k", name="top", parameters={"k": k})])
    runs[1].compute_metrics(["token_f1"])
    diff = runs[0].compare(runs[1])
    assert diff.summary().set_index("metric")["config_match"].to_dict() == {
        "exact_match": "same",
        "made_elsewhere": "unknown",
        "top": "different",
    }

    calls, call = [], embedded.call
    monkeypatch.setattr(embedded, "call", lambda *given, **named: calls.append(given) or call(*given, **named))
    assert diff.config_identity_match_supported
    matches = diff.config_identity_match()
    assert all(re.fullmatch(rf"{entry.metric}@[0-9a-f]+@\w+", identity) for identity, entry in matches.items())
    assert sorted((entry.metric, entry.match, entry.param_diff) for entry in matches.values()) == [
        ("exact_match", True, None),
        ("token_f1", True, None),
        ("top", False, None),
        ("top", False, None),
    ]

    top = next(entry.identity_a for entry in matches.values() if entry.metric == "top")
    diff.config_identity_match(include_params=True)[top].param_diff["parameters"][0].clear()
    matches.clear()
    assert diff.config_identity_match(include_params=True)[top].param_diff == {"parameters": ({"k": 1}, {"k": 3})}
    assert len(calls) == 1


def test_another_judge_model_is_another_definition(embedded, judge):
    runs = [log_run(embedded, name, {"input": ["p", "q"], "output": "x"}, llm_judge_name=name) for name in ("a", "b")]
    for run in runs:
        run.compute_metrics(["coherence"])
    diff = runs[0].compare(runs[1])
    assert [entry.param_diff for entry in diff.config_identity_match(include_params=True).values()] == [
        {"model": ("a", "b")}
    ] * 2
    assert "different definitions of 'coherence' ('model')" in diff.gate({"coherence": 0.9}).reason


def test_imports_declared_on_different_scales_differ(embedded):
    declare(embedded, high=1)
    a = scored_run(embedded, "a", [1] * 30)
    declare(embedded, high=10)
    diff = a.compare(scored_run(embedded, "b", [5] * 30))
    assert diff.metrics["m"].config_match == "different"
    assert not diff.gate({"m": 0.1})
