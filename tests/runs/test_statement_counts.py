"""On Snowflake each statement is a round trip, so their number is pinned, and must not follow the rows."""

import pytest

from benchmarks.statements import costs

STATEMENTS = {
    "REGISTER_METRIC": 8,
    "CREATE_RUN, upload and START_RUN": 24,
    "COMPUTE_METRICS, two built-ins": 20,
    "A Python metric": 25,
    "GET_RUN": 2,
    "DESCRIBE_RUN": 3,
    "LIST_RUNS": 4,
    "GET_RECORDS": 4,
    "GET_RECORD_DETAILS": 4,
    "COMPARE_RUNS": 7,
    "COMPARE_ITEMS": 6,
    "COMPARE_SLICES": 7,
    "COMPARE_CONFIGS": 4,
    "CHECK_GATE": 7,
    "DIFF_ROWS": 6,
    "LEADERBOARD": 7,
    "COPY_TRACES": 13,
    "UPDATE_RUN": 6,
    "CANCEL_RUN": 7,
    "DELETE_RUN": 18,
}
MOST_ROWS_FETCHED = 2000


@pytest.mark.parametrize("records", [100, 3000])
def test_each_step_sends_a_fixed_number_of_statements(embedded, records):
    found = costs(embedded, records)
    assert {step: cost.statements for step, cost in found.items()} == STATEMENTS
    assert max(cost.rows for cost in found.values()) <= MOST_ROWS_FETCHED
