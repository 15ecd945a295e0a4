"""Run Python metrics in this process, on the values that the warehouse selects."""

import functools
import inspect
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from statistics import fmean
from typing import Any

import pandas as pd
import pyarrow as pa
from pydantic_core import from_json

from evalhouse.event_loop import run_async
from evalhouse.progress import progress_bar
from evalhouse.run_ref import RunRef
from evalhouse.scoring.metric import Metric
from evalhouse_core.errors import EvalhouseError
from evalhouse_core.scoring_options import Ending
from evalhouse_core.text import MAX_TEXT_LENGTH, replace_surrogates
from evalhouse_udfs.metrics.arguments import build_arguments
from evalhouse_udfs.metrics.outcomes import Outcome, combine_parts, from_exception, from_value
from evalhouse_udfs.metrics.specs import parse_metric

COMMIT_SECONDS = 5.0
_COMMIT_ROWS = 200_000
_ASYNC_WORKERS = 8
_COLUMNS = ["METRIC", "VERSION", "RECORD_ID", "CONTENT_HASH", "STATUS", "SCORE", "EXPLANATION", "DETAILS"]

Row = tuple[Any, ...]
MetricsWithSpecs = Sequence[tuple[Metric, dict[str, Any]]]


def score_locally(
    run: RunRef, job: Mapping[str, str | None], metrics: MetricsWithSpecs, part: Mapping[str, Any]
) -> dict[str, Any]:
    """Compute the callables' missing results, saving them every few seconds, and close the job however this ends.

    `job` holds the arguments by which SAVE_SCORES knows the job.
    """
    cells: list[Any] = []  # Row after row. A tuple kept for each would keep the garbage collector busy.
    ending: dict[str, str] = {}
    try:
        with closing(_score_missing(run, metrics, part)) as scored:
            due = time.monotonic() + COMMIT_SECONDS
            for result in scored:
                cells += result
                if time.monotonic() > due or len(cells) >= _COMMIT_ROWS * len(_COLUMNS):
                    if not _commit(run, job, cells)["go_on"]:
                        ending = {"state": Ending.CANCELLED.value}
                        break
                    due = time.monotonic() + COMMIT_SECONDS
    finally:
        summary = _commit(run, job, cells, finished=[spec for _, spec in metrics])
    return summary | ending


def abandon_job(run: RunRef, job: Mapping[str, str | None], metrics: MetricsWithSpecs) -> None:
    """Close a job that was not begun, so that its run does not look busy."""
    with suppress(EvalhouseError):  # The error that stopped the work matters more.
        _commit(run, job, [], finished=[spec for _, spec in metrics])


def _score_missing(run: RunRef, metrics: MetricsWithSpecs, part: Mapping[str, Any]) -> Generator[Row]:
    """Yield a row of `_COLUMNS` for each result that the run lacks. `part` has the options that choose records."""
    scorers = {spec["name"]: _make_scorer(metric, spec) for metric, spec in metrics}
    all_async = all(inspect.iscoroutinefunction(metric.implementation) for metric, _ in metrics)
    workers = run.config.metric_max_workers or (_ASYNC_WORKERS if all_async else 1)

    def score(row: Row) -> Row:
        metric_name, *_, selected = row
        return row[:-1] + scorers[metric_name](selected)

    done = total = 0
    wanted: dict[str, Any] = {"metrics": [spec for _, spec in metrics], "options": dict(part)}
    with progress_bar(f"Scoring {', '.join(scorers)}") as show:
        for frame in run.batches("GET_UNSCORED", **wanted):
            rows = zip(*(frame[column].tolist() for column in frame), strict=True)
            total += len(frame)
            for result in map(score, rows) if workers == 1 else _score_in_threads(score, rows, workers):
                done += 1
                show(done, total)
                yield result


def _score_in_threads(score: Callable[[Row], Row], rows: Iterable[Row], workers: int) -> Generator[Row]:
    """Yield results as they finish. Closing the generator cancels the rows that have not started."""
    pool = ThreadPoolExecutor(workers, "evalhouse-metric")
    try:
        for future in as_completed([pool.submit(score, row) for row in rows]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _make_scorer(metric: Metric, spec: dict[str, Any]) -> Callable[[str], Outcome]:
    assert callable(metric.implementation)
    definition = parse_metric(spec, "client").definition
    function = functools.partial(metric.implementation, **metric.rubric)

    def score_part(arguments: dict[str, Any]) -> Outcome:
        try:
            value = function(**arguments)
            return from_value(definition, run_async(value) if hasattr(value, "__await__") else value)
        except Exception as error:
            return from_exception(error)

    def score_record(selected: str) -> Outcome:
        try:
            calls = build_arguments(definition, from_json(selected)).calls()
            return combine_parts(definition, [score_part(arguments) for arguments in calls], metric.agg or fmean)
        except Exception as error:
            return from_exception(error)

    return score_record


def _commit(run: RunRef, job: Mapping[str, str | None], cells: list[Any], finished: object = None) -> dict[str, Any]:
    """Store the results' cells and empty the list. Passing the specs as `finished` also closes the job."""
    if not cells:
        return dict(run.call("SAVE_SCORES", **job, finished=finished))
    columns = {name: cells[place :: len(_COLUMNS)] for place, name in enumerate(_COLUMNS)}
    scores = pd.Series(columns.pop("SCORE"), dtype="float64")
    columns["EXPLANATION"] = [it and replace_surrogates(it[:MAX_TEXT_LENGTH]) for it in columns["EXPLANATION"]]
    texts = pa.table({name: pa.array(values, pa.string()) for name, values in columns.items()})
    with run.house.attach([texts.to_pandas(types_mapper=pd.ArrowDtype).assign(SCORE=scores)], "results") as sent:
        answer = run.call("SAVE_SCORES", **job, **sent, finished=finished)
    cells.clear()
    return dict(answer)
