import pytest

import evalhouse as eh
from tests.support.runs import log_run


@pytest.fixture
def run(house):
    rows = {"input": list("edcba"), "output": ["Yes", "no", "yes!", None, "no"], "error": [None] * 3 + ["boom", None]}
    return log_run(house, "r", rows | {'score.Context\'s "Fit"': [0.3, 0.1, 0.5, None, 0.2]})


def test_pages_follow_the_sources_order(run):
    def inputs(**page):
        assert run.get_records(**page)["record_id"].tolist() == run.get_record_details(**page)["record_id"].tolist()
        return "".join(run.get_records(**page)["input"])

    assert [inputs(limit=2), inputs(offset=2, limit=2), inputs(offset=4), inputs(limit=0)] == ["ed", "cb", "a", ""]
    ids = run.get_records()["record_id"]
    assert [inputs(record_ids=[ids[3], ids[1], "unknown"]), inputs(record_ids=[])] == ["db", ""]


def test_sort_search_and_failures(run):
    def inputs(**arguments):
        return "".join(run.frame("GET_RECORDS", **arguments)["input"])

    assert inputs(sort='Context\'s "Fit"_desc') == "ceadb"
    assert inputs(sort="input_asc", row_limit=2) == "ab"
    assert inputs(search="YES") == "ec"
    assert inputs(failed_only=True) == "b"


@pytest.mark.parametrize("arguments", [{"row_offset": -1}, {"sort": "nothing_asc"}, {"record_ids": [1]}])
def test_bad_arguments_are_refused(run, arguments):
    with pytest.raises(eh.InvalidArgumentError):
        run.frame("GET_RECORDS", **arguments)
