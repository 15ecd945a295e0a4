"""The time and the statements of each way to score a run, on the embedded warehouse.

    python -m benchmarks.scoring [--records 100 2000 10000] [--judged 2000]

Judges answer from a script on loopback, in this process, and only runs of up to `--judged` records are judged.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator

import evalhouse as eh
from benchmarks.judge_cost import STANDARD
from benchmarks.workload import SPEC, logs, peak_megabytes, print_table, word_count
from evalhouse_deploy.embedded import observe
from tests.support.judge_server import JudgeServer
from tests.support.runs import log_run

CODE = ["exact_match", "token_f1", "rouge_l", "contains", "json_valid"]


def steps(run: eh.Run, judged: bool) -> dict[str, Callable[[], object]]:
    free: dict[str, Callable[[], object]] = {
        "One Python callable": lambda: run.compute_metrics([eh.Metric(word_count)]),
        "Five built-ins": lambda: run.compute_metrics(CODE),
        "The same again, with nothing to do": lambda: run.compute_metrics(CODE),
        "Agreement of two metrics": lambda: run.judge_agreement("token_f1", "rouge_l"),
    }
    paid: dict[str, Callable[[], object]] = {
        "Estimate for five judges": lambda: run.estimate_metrics(STANDARD),
        "Five judges": lambda: run.compute_metrics(STANDARD),
        "Five judges from the cache": lambda: run.compute_metrics(STANDARD, replace=True),
    }
    return free | paid if judged else free


def measured(house: eh.House, count: int, judged: bool) -> Iterator[list[object]]:
    for name, step in steps(log_run(house, f"{count} records", logs(count, seed=count), SPEC), judged).items():
        with observe(house.session) as sent:
            wall, cpu = time.perf_counter(), time.process_time()
            step()
            seconds = [f"{time.perf_counter() - wall:.2f}", f"{time.process_time() - cpu:.2f}"]
        describes = sum(statement.is_describe for statement in sent)
        yield [name, f"{count:,}", *seconds, len(sent) - describes, describes, f"{peak_megabytes():,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[100, 2000, 10_000])
    parser.add_argument("--judged", type=int, default=2000)
    options = parser.parse_args()
    with JudgeServer() as judge, tempfile.TemporaryDirectory() as folder, eh.connect(folder) as house:
        os.environ["EVALHOUSE_JUDGE_URL"] = judge.url
        list(measured(house, 2, judged=True))  # Warms the imports and caches.
        rows = [row for count in options.records for row in measured(house, count, count <= options.judged)]
    print_table(["Step", "Records", "Seconds", "CPU seconds", "Statements", "Describes", "Peak MB"], rows)


if __name__ == "__main__":
    main()
