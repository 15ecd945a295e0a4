"""The options of a scoring job, and the ways in which it can end."""

from enum import StrEnum
from typing import Literal

from pydantic import Field, NaiveDatetime

from evalhouse_core.validation import StrictModel

MAX_METRICS = 200
MAX_BATCH_SIZE = 4096


class ScoringOptions(StrictModel):
    """The options of COMPUTE_METRICS. None of them is part of a metric's version."""

    replace: bool = False  # Set the run's results for these metrics aside first.
    use_cache: bool = True  # Reuse the judge's earlier replies to the same request.
    max_credits: float | None = Field(default=None, ge=0)
    sample: float = Field(
        default=1.0, gt=0, le=1
    )  # The share to score: a prefix of one random order, the same in every run.
    sample_by: Literal["case", "record"] = "case"  # A monitor samples records, so that no input is always left out.
    must_pass: str | None = Field(
        default=None, min_length=1
    )  # Metadata that marks cases to score first, in any sample.
    since: NaiveDatetime | None = None  # Score only the records that started at this time (UTC) or later.
    batch_size: int | None = Field(default=None, ge=1, le=MAX_BATCH_SIZE)  # Judge calls a batch; by default it adapts.
    wait: bool = True
    request_id: str | None = Field(default=None, max_length=64)  # Calls with the same one share one cap, and one task.
    require_attributes: bool = True  # Refuse a metric that needs something which no record has.


class Ending(StrEnum):
    """How a call to COMPUTE_METRICS ended. Repeating the call resumes a job that was capped or cancelled."""

    FINISHED = "finished"
    CAPPED = "capped"
    CANCELLED = "cancelled"
    SUBMITTED = "submitted"
