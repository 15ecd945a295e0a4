"""Deleting and purging datasets, and the runs that their cases came from."""

import pytest

import evalhouse as eh
from evalhouse_core.tables import TABLES
from tests.datasets.support import dataset_run, listed, put, start, sums
from tests.support.runs import log_run


def tables_with(house, text):
    return [name for name in TABLES if text in house.query(f"SELECT * FROM {name}").to_csv()]


def test_purging_a_run_erases_its_cases_in_every_version(embedded):
    golden = sums(embedded, 2)
    before = dataset_run(embedded, "before")
    production = log_run(embedded, "production", {"input": ["secret 1", "secret 2"], "metadata.user": ["secret"] * 2})
    golden.add_records(production, production.get_records()["record_id"])
    put(golden, input=["secret 1", "secret 2"], truth=["secret 1", "secret 2"])
    copy = dataset_run(embedded, "copy")
    golden.remove(golden.cases()["case_id"][3])

    with pytest.warns(UserWarning, match="erased in every version|until they are purged: 'app/copy'.$") as caught:
        production.delete(purge=True)
    assert len(caught) == 2
    assert [len(golden.cases(version)) for version in range(1, 6)] == [2] * 5
    assert listed(golden.versions(), "cases", "removed")[-1] == (2, 1)
    assert before.update_dataset()["pending"] == 0
    assert copy.compare(before).summary()["n_retired"].tolist() == [2]
    copy.delete(purge=True)
    assert tables_with(embedded, "secret") == []


@pytest.mark.slow
def test_a_deleted_dataset_frees_its_name_and_a_purged_one_leaves_nothing(embedded):
    golden = embedded.dataset("golden")
    put(golden, input=["secret"])
    run = dataset_run(embedded, "r", metrics=())
    golden.delete()
    assert embedded.list_datasets().empty
    assert put(golden, input=["another secret"]) == 1
    assert start(run) == []
    with pytest.raises(eh.NotFoundError, match="dataset 'golden' of run 'r' was deleted"):
        run.update_dataset()
    with pytest.warns(UserWarning, match="'app/r'"):
        golden.delete(purge=True)
    for use in (golden.delete, golden.cases, run.start):
        with pytest.raises(eh.NotFoundError):
            use()
    run.delete(purge=True)
    assert tables_with(embedded, "secret") == tables_with(embedded, "golden") == []


@pytest.mark.parametrize("purge", [False, True])
@pytest.mark.slow
def test_a_deletion_whose_answer_was_lost_gives_the_first_outcome(embedded, monkeypatch, purge):
    run, golden = log_run(embedded, "r", {"input": ["a"]}), sums(embedded, 1)
    send, sent = embedded._send_statement, []

    def lose_every_first_answer(*arguments):
        answer = send(*arguments)
        sent.append(arguments)
        if len(sent) % 2:
            raise eh.UnavailableError("The answer was lost.")
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(embedded, "_send_statement", lose_every_first_answer)
        run.delete(purge=purge)
        golden.delete(purge=purge)
    assert len(sent) == 4
    assert (run.app.list_runs(), len(embedded.list_datasets())) == ([], 0)


def test_a_repeated_request_leaves_a_later_run_of_the_name_alone(embedded):
    request = {"app_name": "app", "run_name": "r", "purge": True, "request_id": "once"}
    log_run(embedded, "r", {"input": ["a"]})
    first = embedded.call("DELETE_RUN", **request)
    later = log_run(embedded, "r", {"input": ["b"]})
    assert embedded.call("DELETE_RUN", **request) == first
    assert len(later.get_records()) == 1
