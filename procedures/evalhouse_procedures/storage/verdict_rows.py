"""Rows of VERDICTS: the verdicts that gates were asked to keep."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import GateOptions
from evalhouse_core.errors import IncomparableRunsError, InvalidDataError
from evalhouse_core.phrases import format_count
from evalhouse_core.text import json_text
from evalhouse_core.verdicts import GateVerdict
from evalhouse_procedures.storage.expressions import COUNT, TEXT, project
from evalhouse_procedures.storage.run_counts import count_runs
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store, new_id, now


def record_verdict(
    store: Store,
    baseline: StoredRun | None,
    candidate: StoredRun,
    asked: GateOptions,
    result: Mapping[str, Any],
    request_id: str | None = None,
) -> str:
    """Store a gate's result, in one statement and without the write lock, and return its `verdict_id`.

    `result` needs a `verdict` and a `reason`. The same result under the same `request_id` is stored once. Call this
    before raising for a verdict.
    """
    options = asked.model_dump(mode="json", exclude={"relative_margins", "candidate_app"}, exclude_none=True)
    texts = {"OPTIONS": json_text(options | {"margins": asked.written_margins}), "RESULT": json_text(result)}
    verdict_id = hashlib.sha256(json_text([request_id or new_id(), candidate.run_id, texts]).encode()).hexdigest()[:32]
    named = {
        "VERDICT_ID": verdict_id,
        "BASELINE_RUN_ID": baseline and baseline.run_id,
        "BASELINE_ALIASES": baseline and json_text(baseline.aliases),
        "DATASET_ID": candidate.dataset_id,
        "VERDICT": str(result["verdict"]),
        "REASON": result["reason"],
    }
    versions = {
        "DATASET_VERSION": candidate.dataset_version,
        "BASELINE_DATASET_VERSION": baseline and baseline.dataset_version,
    }
    columns = {name: F.lit(value).cast(TEXT) for name, value in (named | texts).items()}
    columns |= {name: F.lit(value).cast(COUNT) for name, value in versions.items()}
    columns |= {"ASKED_AT": F.lit(now()), "ASKED_BY": F.current_user(), "ASKED_ROLE": F.current_role()}
    stored = store.table("VERDICTS").filter(F.col("VERDICT_ID") == verdict_id).select("RUN_ID")
    run = store.table("RUNS").filter(candidate.rows).select("RUN_ID").join(stored, "RUN_ID", "anti")
    store.append("VERDICTS", project(run, ["RUN_ID"], columns))
    return verdict_id


@contextmanager
def record_refusal(
    store: Store, baseline: StoredRun | None, candidate: StoredRun, asked: GateOptions | None, request_id: str | None
) -> Iterator[None]:
    """Store an inconclusive verdict if the block finds that the answers cannot be scored or paired, and raise again.

    With no `asked`, nothing is stored.
    """
    try:
        yield
    except (IncomparableRunsError, InvalidDataError) as error:
        if asked is not None:
            result = {"verdict": GateVerdict.INCONCLUSIVE.value, "reason": _describe_refusal(store, candidate, error)}
            record_verdict(store, baseline, candidate, asked, result, request_id)
        raise


def _describe_refusal(store: Store, candidate: StoredRun, error: IncomparableRunsError | InvalidDataError) -> str:
    if isinstance(error, IncomparableRunsError):
        return error.message
    (counts,) = count_runs(store, [candidate])  # The error may quote a record, and a verdict holds no record's text.
    return (
        f"The answers could not be scored ({error.code}). "
        f"The app failed on {counts.errors:,} of the {format_count(counts.records(), 'record')} "
        f"of run {candidate.run_name!r}."
    )
