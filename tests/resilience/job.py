"""A job in phases, for a process that is about to be killed. It reports each phase that it has finished."""

from pathlib import Path

import pandas as pd

import evalhouse as eh
import evalhouse_deploy.embedded  # noqa: F401  Loaded once by the fork server, not in each process.
from tests.support.runs import add_run

PHASES = ("migrate", "ingest", "score", "score in the client", "import")
RECORDS = 1500
TRACES = Path(__file__).parents[1] / "traces" / "data" / "trulens.jsonl"


def length(text):
    return len(text)


def work(folder, report):
    report("started")
    with eh.connect(folder) as house:
        report("migrate")
        run = add_run(house, "logs", {"input": "q", "output": "a", "ground_truth_output": "a", "score.s": "s"})
        run.start(pd.DataFrame({"q": [f"q{number % 700}" for number in range(RECORDS)], "a": "an answer", "s": 1.0}))
        report("ingest")
        run.compute_metrics(["token_f1"], batch_size=500)
        report("score")
        selectors = {"text": eh.Selector.select_record_output()}
        run.compute_metrics([eh.Metric(name="length", implementation=length, selectors=selectors)], batch_size=500)
        report("score in the client")
        run.app.import_traces(TRACES, run_name="traces")
        report("import")


def work_and_send(folder, pipe):
    work(folder, pipe.send)
