"""A `Run` object means one run, and never a later one of the same name."""

import pandas as pd
import pytest

import evalhouse as eh
from tests.support.runs import log_run

ROWS = {"input": ["a", "b"], "output": ["1", "2"], "truth": ["1", "3"], "score.s": [1, 0]}


@pytest.mark.parametrize("purge", [False, True])
def test_a_run_that_was_deleted_and_made_again_is_not_found(embedded, purge):
    old, other = log_run(embedded, "r", ROWS), log_run(embedded, "other", ROWS)
    elsewhere = log_run(embedded, "r", ROWS, app_name="another app")
    diff = other.compare(old)
    old.delete(purge=purge)
    new = log_run(embedded, "r", ROWS)
    uses = [
        *(old.describe, old.get_status, old.cancel, old.delete, old.get_logs, old.get_judge_usage),
        *(old.get_records, old.get_record_details),
        lambda: old.delete(purge=True),
        lambda: old.update(label="x"),
        lambda: old.start(pd.DataFrame(ROWS)),
        lambda: old.compute_metrics(["exact_match"]),
        lambda: old.estimate_metrics(["exact_match"]),
        lambda: old.judge_agreement("s", "t"),
        lambda: old.get_spans("id"),
        *(lambda a=a, b=b: a.compare(b) for it in (other, new, elsewhere) for a, b in ((old, it), (it, old))),
        lambda: diff.gate({"s": 0.1}),
        lambda: diff.items_df("s"),
    ]
    for use in uses:
        with pytest.raises(eh.NotFoundError, match="This run 'r' of app 'app' was deleted"):
            use()
    assert str(old) == repr(old)
    assert (new.describe()["status"], new.describe()["label"]) == ("INVOCATION_COMPLETED", None)
    assert new.compare(elsewhere).gate({"s": 1}).baseline == "r"
    assert "r of app" in str(new)


@pytest.mark.parametrize("replaced", ["baseline", "candidate"])
def test_evaluate_does_not_take_a_later_run_for_the_one_that_it_was_given(embedded, replaced):
    def answer(name, output):
        return log_run(embedded, name, {"input": [f"q{row}" for row in range(100)], "output": output, "truth": "right"})

    runs = {"baseline": answer("baseline", "right"), "candidate": answer("candidate", "wrong")}
    runs[replaced].delete()
    answer(replaced, "wrong" if replaced == "baseline" else "right")
    with pytest.raises(eh.NotFoundError, match=replaced):
        eh.evaluate(runs["candidate"], against=runs["baseline"], margins={"exact_match": 0.1})
