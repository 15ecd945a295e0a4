"""The names that `import evalhouse` offers."""

from evalhouse.app import App
from evalhouse.comparison import (
    ConfigIdentityMatch,
    GateCheck,
    GateResult,
    ItemDiff,
    MetricDiff,
    RunDiff,
    compare_runs,
)
from evalhouse.house import House, connect
from evalhouse.live_runs import trace_with_run
from evalhouse.run import Run
from evalhouse.scoring.computing import ScoringReport, ScoringWarning
from evalhouse.scoring.metric import Metric
from evalhouse.scoring.provider import Cortex
from evalhouse.scoring.selector import Selector
from evalhouse.tracing.instrument import instrument
from evalhouse.tracing.otel_capture import tracer_provider
from evalhouse_core.dataset_spec import validate_dataset_spec
from evalhouse_core.errors import (
    AuthError,
    ConflictError,
    EvalhouseError,
    ForbiddenError,
    GateError,
    IncomparableRunsError,
    InvalidArgumentError,
    InvalidDataError,
    InvalidFilterError,
    JudgeUnavailableError,
    LimitExceededError,
    NotFinishedError,
    NotFoundError,
    SameRunError,
    StoreVersionError,
    UnavailableError,
    WarehouseError,
)
from evalhouse_core.run_config import RunConfig
from evalhouse_core.statuses import Mode, RunStatus
from evalhouse_udfs.metrics.outcomes import NotApplicable
from evalhouse_udfs.spans.attributes import SpanAttributes

__all__ = [
    "App",
    "AuthError",
    "ConfigIdentityMatch",
    "ConflictError",
    "Cortex",
    "EvalhouseError",
    "ForbiddenError",
    "GateCheck",
    "GateError",
    "GateResult",
    "House",
    "IncomparableRunsError",
    "InvalidArgumentError",
    "InvalidDataError",
    "InvalidFilterError",
    "ItemDiff",
    "JudgeUnavailableError",
    "LimitExceededError",
    "Metric",
    "MetricDiff",
    "Mode",
    "NotApplicable",
    "NotFinishedError",
    "NotFoundError",
    "Run",
    "RunConfig",
    "RunDiff",
    "RunStatus",
    "SameRunError",
    "ScoringReport",
    "ScoringWarning",
    "Selector",
    "SpanAttributes",
    "StoreVersionError",
    "UnavailableError",
    "WarehouseError",
    "compare_runs",
    "connect",
    "instrument",
    "trace_with_run",
    "tracer_provider",
    "validate_dataset_spec",
]
