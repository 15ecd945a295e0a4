"""The statuses and kinds that the tables, the procedures and the client share."""

from enum import StrEnum


class RunStatus(StrEnum):
    """Where a run stands. It is derived from the run's rows, never stored."""

    UNKNOWN = "UNKNOWN"
    CREATED = "CREATED"
    INVOCATION_IN_PROGRESS = "INVOCATION_IN_PROGRESS"
    INVOCATION_COMPLETED = "INVOCATION_COMPLETED"
    INVOCATION_PARTIALLY_COMPLETED = "INVOCATION_PARTIALLY_COMPLETED"
    COMPUTATION_IN_PROGRESS = "COMPUTATION_IN_PROGRESS"
    COMPLETED = "COMPLETED"
    PARTIALLY_COMPLETED = "PARTIALLY_COMPLETED"
    CANCELLED = "CANCELLED"
    FAILED = "FAILED"


class Mode(StrEnum):
    """Whether a run calls the app, or takes results that were logged already."""

    APP_INVOCATION = "APP_INVOCATION"
    LOG_INGESTION = "LOG_INGESTION"


class ScoreStatus(StrEnum):
    """The outcome of one metric on one record. Only `scored` has a number."""

    SCORED = "scored"
    NOT_APPLICABLE = "not_applicable"
    FAILED = "failed"


class PartitionType(StrEnum):
    """What a metric scores. A trace is a record."""

    SPAN = "span"
    TRACE = "trace"
    SESSION = "session"


class JobKind(StrEnum):
    """The two kinds of work that keep a run busy."""

    INVOCATION = "invocation"
    SCORING = "scoring"


class JobState(StrEnum):
    """A job is `running` only while its lease lasts; after that its worker counts as dead."""

    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"
    CANCELLED = "cancelled"
