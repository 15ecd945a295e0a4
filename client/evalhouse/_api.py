"""The names that `import evalhouse` offers."""

from evalhouse.app import App
from evalhouse.house import House, connect
from evalhouse.run import Run
from evalhouse_udfs.dataset_spec import validate_dataset_spec
from evalhouse_udfs.errors import (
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
from evalhouse_udfs.run_config import RunConfig
from evalhouse_udfs.statuses import Mode, RunStatus

__all__ = [
    "App",
    "AuthError",
    "ConflictError",
    "EvalhouseError",
    "ForbiddenError",
    "GateError",
    "House",
    "IncomparableRunsError",
    "InvalidArgumentError",
    "InvalidDataError",
    "InvalidFilterError",
    "JudgeUnavailableError",
    "LimitExceededError",
    "Mode",
    "NotFinishedError",
    "NotFoundError",
    "Run",
    "RunConfig",
    "RunStatus",
    "SameRunError",
    "StoreVersionError",
    "UnavailableError",
    "WarehouseError",
    "connect",
    "validate_dataset_spec",
]
