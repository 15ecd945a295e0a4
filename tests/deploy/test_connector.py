"""The client over the real connector: nothing may depend on sharing a process, or a schema, with the procedures."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from snowflake import connector
from snowflake.snowpark import Session

import evalhouse as eh
from evalhouse_core import errors
from tests.deploy.support import install
from tests.support.runs import log_run
from tests.support.traced_apps import calling_run

pytestmark = pytest.mark.slow

HOME = "TEAM.EVALS"
QUESTIONS = [f"100% of R&D's $cost {number}? 🙂\n" for number in range(100)]


def words(text):
    return len(text.split())


def main_job(house):
    """Ingest one run and invoke another, score both in three ways, and read everything back."""
    truths = [f"answer {number}" for number in range(len(QUESTIONS))]
    logs = {"input": QUESTIONS, "output": truths, "truth": truths, "METADATA.half": [0, 1] * 50}
    baseline = log_run(house, "baseline", logs)
    answers = dict(zip(QUESTIONS, ["I forget it", *truths[1:-30], *["no"] * 30], strict=True))
    candidate = calling_run(house, lambda question: answers[question], {"INPUT": "q", "GROUND_TRUTH_OUTPUT": "truth"})
    candidate.start(pd.DataFrame({"q": QUESTIONS, "truth": truths}))
    own = eh.Metric(name="words", implementation=words, selectors={"text": eh.Selector.select_record_output()})
    for run in (baseline, candidate):
        run.compute_metrics(["exact_match", "coherence", own])
    diff = baseline.compare(candidate, metric_directions={"words": False})
    details = baseline.get_record_details().drop(columns="record_id")
    items = diff.items_df("exact_match")
    return diff.gate({"exact_match": 0.02}).verdict, [
        diff.summary(),
        diff.slices("half"),
        details,
        items[["input", "delta"]],
    ]


@pytest.mark.parametrize("calls_in_json", [False, True])
def test_the_main_job_gives_what_it_gives_in_process(account, session, embedded, judge, calls_in_json):
    install(account, HOME)
    account.calls_in_json = calls_in_json
    with eh.connect(session, home=HOME) as house:
        verdict, frames = main_job(house)

    assert verdict == "fail"
    assert frames[0].set_index("metric").loc["exact_match", "mean_delta"] == pytest.approx(-0.31)
    assert (frames[0]["n_items"] * 2).tolist() == [200] * 3  # It came as int8.
    for remote, local in zip(frames, main_job(embedded)[1], strict=True):
        assert_frame_equal(*(frame.astype(object).where(frame.notna(), None) for frame in (remote, local)))
    assert not any(sql.upper().startswith("USE") for sql in account.received)


def test_a_connection_that_binds_on_the_client_works_too(account):
    install(account, HOME)
    with connector.connect(**account.parameters) as connection:
        house = eh.connect(Session.builder.configs({"connection": connection}).create(), home=HOME)
        assert connection.is_pyformat
        run = log_run(house, "100% it's", {"input": QUESTIONS[:2]})
        assert run.get_records()["input"].tolist() == QUESTIONS[:2]
        with pytest.raises(errors.NotFoundError, match=r"Did you mean \"100% it's\"\? .*\.$"):
            run.app.get_run("100% its")


def test_an_account_without_evalhouse_is_told_to_deploy(session):
    house = eh.connect(session)
    with pytest.raises(errors.StoreVersionError, match="evalhouse deploy"):
        house.list_metrics()
    ((name, status, _, fix),) = house.doctor().itertuples(index=False)
    assert (name, status) == ("version", "failed")
    assert "evalhouse deploy" in fix


def test_doctor_passes_over_the_wire(account, session, judge):
    install(account, HOME)
    findings = eh.connect(session, home=HOME).doctor()
    assert findings.loc[findings["status"] != "ok", "name"].tolist() == ["redaction", "wrappers"]
