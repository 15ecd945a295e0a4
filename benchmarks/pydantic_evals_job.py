"""The job of `whole_job` on pydantic_evals, which keeps its reports in memory and computes no statistics.

It has no ingestion, so a task replays the logged answers. The task is a coroutine, which spares it a thread, and there
is no progress bar. Its table of differences from the baseline is built but not printed.
"""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, EvaluatorContext

from benchmarks.workload import Stopwatch, hash_records, logs, word_count


@dataclass
class Words(Evaluator):
    def evaluate(self, ctx: EvaluatorContext) -> float:
        return word_count(ctx.output)


def run_job(name: str, count: int, max_concurrency: int | None) -> dict[str, Any]:
    """`max_concurrency` is None by default. With 1 it is faster here, since nothing waits."""
    watch, reports, content = Stopwatch(), [], []
    answers: dict[str, str] = {}

    async def replay(question: str) -> str:
        return answers[question]

    for seed in (1, 2):
        frame = logs(count, seed)
        with watch("ingest"):
            answers.update(zip(frame["question"], frame["answer"], strict=True))
            cases = [
                Case(name=row.question, inputs=row.question, expected_output=row.expected, metadata=row.contexts)
                for row in frame.itertuples()
            ]
            dataset = Dataset(name=name, cases=cases, evaluators=[Words()])
        with watch("score"):
            reports.append(dataset.evaluate_sync(replay, progress=False, max_concurrency=max_concurrency))
        with watch("records"):
            rows = [(case.inputs, case.output, case.scores["Words"].value) for case in reports[-1].cases]
            records = pd.DataFrame(rows, columns=["input", "output", "words"])
        content.append(hash_records(records))
    with watch("compare"):
        table = reports[1].console_table(baseline=reports[0])
    before, after = (report.averages().scores["Words"] for report in reports)
    return {
        **watch,
        "delta": after - before,
        "items": table.row_count - 1,
        "content": content,
    }  # One row has the means.
