"""Scores with one version are compared as like with like, so a built-in's results may change only with its version."""

import json

from tests.released import builtin_results


def test_no_built_in_changes_its_results_and_keeps_its_version(embedded, judge, tmp_path):
    recorded = json.loads(builtin_results.FILE.read_text())

    found = builtin_results.compute(embedded, tmp_path)

    assert set(embedded.list_metrics()["metric"]) <= set(found), "Give the new metric examples in builtin_results.py."
    assert set(recorded) <= set(found)
    changed, unrecorded = {}, set()
    for metric, (version, results) in found.items():
        kept = recorded.get(metric, {}).get(version, {})
        changed |= {(metric, name): (kept[name], results.get(name)) for name in kept if results.get(name) != kept[name]}
        unrecorded |= {metric for name in results if name not in kept}
    assert changed == {}, "These results changed, so the metric needs a new version."
    assert unrecorded == set(), "Run `python -m tests.released.builtin_results` to record what is new."
