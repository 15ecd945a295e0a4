"""Each way in which a comparison can be refused has its own error."""

from types import SimpleNamespace

import pytest
from snowflake.connector import errors as connector

import evalhouse as eh
from evalhouse_core.statuses import JobKind
from evalhouse_procedures.storage.jobs import Job
from evalhouse_procedures.storage.runs import load_run
from evalhouse_procedures.storage.store import Store
from tests.comparison.support import diff_of, scored_run
from tests.support.runs import add_run


def test_runs_that_cannot_be_compared(house):
    a = scored_run(house, "a", [1, 0])
    with pytest.raises(eh.SameRunError):
        a.compare(a)
    with pytest.raises(eh.NotFinishedError, match="'empty' has no records"):
        a.compare(add_run(house, "empty", {"input": "input"}))
    with pytest.raises(ValueError, match="share no inputs"):
        a.compare(scored_run(house, "other inputs", [1, 0], "xy"))
    other_metric = scored_run(house, "other metric", {"n": [1, 0]})
    with pytest.raises(ValueError, match="share no metrics: 'a' has 'm', and 'other metric' has 'n'"):
        a.compare(other_metric)
    with pytest.raises(eh.IncomparableRunsError, match="'other metric' has no scores for 'm'"):
        a.compare(other_metric, metrics="m")


def test_a_run_that_is_busy_cancelled_or_deleted_is_refused_by_every_call(embedded):
    a, b = (scored_run(embedded, name, [1, 0]) for name in "ab")
    diff = a.compare(b)
    calls = [lambda: a.compare(b), diff.export, diff.config_identity_match, lambda: diff.gate({"m": 0.1})]
    store = Store(embedded.session, embedded.home)
    for change, error, message in [
        (lambda: Job.open(store, load_run(store, "app", "b"), JobKind.SCORING), eh.ConflictError, "IN_PROGRESS"),
        (b.cancel, eh.NotFinishedError, "was cancelled"),
        (b.delete, eh.NotFoundError, "has no run 'b'"),
    ]:
        change()
        for call in calls:
            with pytest.raises(error, match=message):
                call()


def test_bad_options(embedded):
    a, b = (scored_run(embedded, name, [1]) for name in "ab")
    for options in [
        {"tolerance": -1},
        {"tolerance": float("nan")},
        {"confidence": 95},
        {"match_on": "output"},
        {"metrics": []},
        {"metric_directions": {"m": "lower"}},
    ]:
        with pytest.raises(eh.InvalidArgumentError, match=next(iter(options))):
            a.compare(b, **options)


def test_a_misspelt_option_in_sql(embedded):
    with pytest.raises(eh.InvalidArgumentError, match="Did you mean 'cluster_by'"):
        embedded.query("CALL EVALHOUSE.CORE.COMPARE_RUNS('app', 'a', 'b', {'clusterby': 'chat'})")


def test_runs_of_two_installations_are_forbidden(embedded, tmp_path):
    with eh.connect(tmp_path / "other") as other, pytest.raises(eh.ForbiddenError, match="within one installation"):
        scored_run(embedded, "a", [1]).compare(scored_run(other, "b", [1]))


@pytest.fixture
def failing(embedded, monkeypatch):
    """A diff whose next statements raise the errors put in a list, and the pauses between the tries."""
    diff, errors, pauses = diff_of(embedded, [1, 0], [0, 1]), [], []
    cursor = embedded.session.connection.cursor

    def failing_cursor(*arguments):
        if errors:
            raise errors.pop()
        return cursor(*arguments)

    monkeypatch.setattr(embedded.session.connection, "cursor", failing_cursor)
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=pauses.append))  # Other threads sleep too.
    return diff, errors, pauses


@pytest.mark.parametrize(
    ("cause", "error"),
    [
        (connector.ProgrammingError("Insufficient privileges to operate on table", errno=3001), eh.ForbiddenError),
        (connector.ProgrammingError("Authentication token has expired.", errno=390114), eh.AuthError),
    ],
)
def test_a_refusal_by_snowflake_is_typed_and_not_retried(failing, cause, error):
    diff, errors, pauses = failing
    errors.append(cause)
    with pytest.raises(error):
        diff.export()
    assert pauses == []


def test_an_outage_is_retried_with_growing_pauses(failing):
    diff, errors, pauses = failing
    errors += [connector.ServiceUnavailableError()] * 4
    with pytest.raises(eh.UnavailableError):
        diff.config_identity_match()
    assert len(pauses) == 3
    assert pauses == sorted(pauses)
    errors += [connector.TooManyRequests()] * 2
    assert diff.export().count(b"matched") == 2
