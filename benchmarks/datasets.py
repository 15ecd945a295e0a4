"""What each step with a dataset of a million cases sends, stores and takes. `--cases` gives another size."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

import evalhouse as eh
from benchmarks.workload import print_table
from evalhouse_deploy.embedded import observe

SPEC = {"INPUT_ID": "id", "INPUT": "question", "GROUND_TRUTH_OUTPUT": "answer"}


class StepCost(NamedTuple):
    statements: int
    rows_fetched: int
    rows_stored: int
    cpu_seconds: float


def make_cases(count: int, answer: str = "Answer") -> pd.DataFrame:
    numbers = pd.Series(range(count)).astype(str)
    return pd.DataFrame({"id": numbers, "question": "Question " + numbers, "answer": f"{answer} " + numbers})


def take_steps(house: eh.House, count: int) -> Iterator[str]:
    """Do each step, then yield its name. The runs have a hundredth of the cases, or a hundred."""
    golden, small, app = house.dataset("golden"), house.dataset("small"), eh.App(app_name="app", connector=house)
    golden.put(make_cases(count), SPEC)
    yield "Put all cases"
    golden.put(make_cases(10, "Corrected"), SPEC)
    yield "Put ten corrected answers"
    golden.put(make_cases(10, "Corrected"), SPEC)
    yield "Put them again"
    golden.remove(range(10, 20))
    yield "Remove ten"
    golden.diff(1)
    yield "Diff"
    golden.versions()
    yield "Versions"
    house.list_datasets()
    yield "List"

    rows = make_cases(max(100, count // 100))
    small.put(rows, SPEC)
    spec = {"INPUT": "question", "OUTPUT": "answer"}
    config = eh.RunConfig(
        run_name="logs", dataset_name="", dataset_spec=spec, mode="LOG_INGESTION", expected_from="small"
    )
    yield ""
    small.cases()
    yield "Cases"
    logs = app.add_run(config)
    logs.start(rows)
    yield "Make a run of logs with expected_from"
    run = app.add_run(eh.RunConfig(run_name="calls", dataset_name="small", source_type="DATASET"))
    run.call("PLAN_INVOCATION", code={"fingerprint": "none"})
    yield "Make a run on a dataset, and plan its calls"
    run.cancel()
    logs.compute_metrics(["exact_match"])
    small.put(make_cases(10, "Corrected"), SPEC)
    record_ids = logs.get_records(offset=10, limit=10)["record_id"]
    yield ""
    logs.update_dataset()
    yield "Update the run of logs"
    run.update_dataset()
    yield "Update the run on the dataset"
    golden.add_records(logs, record_ids)
    yield "Add ten records"
    golden.delete(purge=True)
    yield "Purge"


def measure(house: eh.House, count: int) -> dict[str, StepCost]:
    """Rows stored are those that DATASET_CASES gains. Rows fetched are those that procedures read into Python."""
    found, held = {}, 0
    with observe(house.session) as sent:
        began = time.process_time()
        for name in take_steps(house, count):
            seconds, statements = time.process_time() - began, sum(not each.is_describe for each in sent)
            fetched = sum(each.rows_fetched for each in sent if each.procedure)
            stored = house.session.table(f"{house.home}.DATASET_CASES").count() - held
            found[name], held = StepCost(statements, fetched, stored, round(seconds, 2)), held + stored
            sent.clear()
            began = time.process_time()
    return {name: cost for name, cost in found.items() if name}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder, eh.connect(folder) as opened:
        costs = measure(opened, parser.parse_args().cases)
    header = ["Step", "Statements", "Rows fetched", "Rows stored", "CPU seconds"]
    print_table(header, [(name, *cost) for name, cost in costs.items()])
