"""The statements that each step with a dataset sends are pinned, and must not follow its size."""

import pytest

from benchmarks.datasets import measure

STATEMENTS = {
    "Put all cases": 19,
    "Put ten corrected answers": 20,
    "Put them again": 17,
    "Remove ten": 8,
    "Diff": 4,
    "Versions": 3,
    "List": 2,
    "Cases": 3,
    "Make a run of logs with expected_from": 19,
    "Make a run on a dataset, and plan its calls": 28,
    "Update the run of logs": 15,
    "Update the run on the dataset": 19,
    "Add ten records": 10,
    "Purge": 10,
}


@pytest.mark.parametrize("cases", [100, pytest.param(3000, marks=pytest.mark.slow)])
def test_each_step_sends_a_fixed_number_of_statements(embedded, cases):
    found = measure(embedded, cases)
    assert {step: cost.statements for step, cost in found.items()} == STATEMENTS
    assert max(cost.rows_fetched for cost in found.values()) <= 40
    assert found["Put ten corrected answers"].rows_stored == 10
