"""What a dataset may supply to a run that calls an app."""

from evalhouse_core.dataset_spec import Role, get_field
from evalhouse_core.errors import InvalidArgumentError, format_names
from evalhouse_core.run_config import RunConfig
from evalhouse_core.statuses import Mode

# The dataset decides these, whatever the app's spans say.
FROM_DATASET = (
    "ROW_INDEX",
    "BATCH_ID",
    "INPUT_ID",
    "INPUT",
    "GROUND_TRUTH_OUTPUT",
    "GROUND_TRUTH_CONTEXTS",
    "METADATA",
    "SESSION_ID",
)
# The dataset supplies these only where the app does not.
_FALLBACKS = ("QUERY_TEXT", "RETRIEVED_CONTEXTS")
DATASET_COLUMNS = (*FROM_DATASET, *_FALLBACKS)


def check_calls_app(config: RunConfig) -> None:
    """Refuse a run that has no input to give an app, or that brings its own results."""
    if config.mode is not Mode.APP_INVOCATION:
        raise InvalidArgumentError(f"Run {config.run_name!r} ingests logs, so it calls no app. Use START_RUN.")
    fields = {key: get_field(key) for key in config.dataset_spec}
    results = [
        key
        for key, field in fields.items()
        if field.role is not Role.METADATA and (field.role is Role.SCORE or field.target not in DATASET_COLUMNS)
    ]
    if results:
        raise InvalidArgumentError(
            f"Run {config.run_name!r} calls the app, yet its dataset_spec maps results: {format_names(results)}. "
            "For results that were logged already, make a run with mode 'LOG_INGESTION'."
        )
    if "record_root.input" not in fields:
        raise InvalidArgumentError(
            f"Run {config.run_name!r} calls the app, so its dataset_spec needs RECORD_ROOT.INPUT."
        )
