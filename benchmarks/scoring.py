"""The time and the statements of each way to score a run, on the embedded warehouse.

    python -m benchmarks.scoring [--records 100 10000] [--judged 2000]

Judges answer from a script on loopback, in this process, and only runs of up to `--judged` records are judged.
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable

import pandas as pd

import evalhouse as eh
from evalhouse_deploy.embedded import observe
from tests.support.judge_server import JudgeServer
from tests.support.runs import log_run

CODE = ["exact_match", "token_f1", "rouge_l", "contains", "latency"]
JUDGES = ["coherence", "answer_relevance", "context_relevance", "groundedness", "correctness"]


def rows(count: int) -> pd.DataFrame:
    numbers = pd.Series(range(count)).astype(str)
    return pd.DataFrame(
        {
            "input": "What does clause " + numbers + " say?",
            "output": "Clause " + numbers + " covers sudden water damage. It does not cover slow leaks.",
            "truth": "Clause " + numbers + " covers sudden damage only.",
            "contexts": '["The text of clause ' + numbers + '.", "The exclusions of the policy."]',
            "RECORD_ROOT.LATENCY": pd.Series(range(count)) % 97 / 50,
        }
    )


def steps(run: eh.Run, judged: bool) -> dict[str, Callable[[], object]]:
    words = eh.Metric(lambda text: len(text.split()), name="words")
    free: dict[str, Callable[[], object]] = {
        "One Python callable": lambda: run.compute_metrics([words]),
        "One built-in": lambda: run.compute_metrics(["json_valid"]),
        "Five built-ins": lambda: run.compute_metrics(CODE),
        "The same again, with nothing to do": lambda: run.compute_metrics(CODE),
        "Agreement of two metrics": lambda: run.judge_agreement("token_f1", "latency"),
    }
    paid: dict[str, Callable[[], object]] = {
        "Estimate for five judges": lambda: run.estimate_metrics(JUDGES),
        "Five judges": lambda: run.compute_metrics(JUDGES),
        "Five judges from the cache": lambda: run.compute_metrics(JUDGES, replace=True),
    }
    return free | paid if judged else free


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[100, 10_000])
    parser.add_argument("--judged", type=int, default=2000)
    options = parser.parse_args()
    print("| Step | Records | Seconds | CPU seconds | Statements | Describes | Peak MB |\n|---|" + "---:|" * 6)
    with JudgeServer() as judge, tempfile.TemporaryDirectory() as folder, eh.connect(folder) as house:
        os.environ["EVALHOUSE_JUDGE_URL"] = judge.url
        for step in steps(log_run(house, "warm", rows(2)), judged=True).values():
            step()
        for count in options.records:
            for name, step in steps(log_run(house, str(count), rows(count)), count <= options.judged).items():
                with observe(house.session) as sent:
                    wall, cpu = time.perf_counter(), time.process_time()
                    step()
                    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
                describes = sum(statement.is_describe for statement in sent)
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
                statements = len(sent) - describes
                print(
                    f"| {name} | {count:,} | {wall:.2f} | {cpu:.2f} | {statements} | {describes} | {peak:,.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
