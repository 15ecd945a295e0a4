"""A run's configuration, checked by the same code in the client and in CREATE_RUN."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from evalhouse_core.dataset_spec import Role, get_field, validate_dataset_spec
from evalhouse_core.errors import InvalidArgumentError, format_names
from evalhouse_core.names import check_identifier, check_name
from evalhouse_core.record_fields import PLANNED_COLUMNS
from evalhouse_core.statuses import Mode
from evalhouse_core.validation import to_refusal

MAX_DESCRIPTION_LENGTH = 10_000


class RunConfig(BaseModel):
    """What a run is called, where its rows come from and how they are judged.

    Attributes:
        run_name: Unique within the app.
        dataset_name: A label for a DataFrame or a file; for `source_type="TABLE"`, the table or view.
        dataset_spec: Attribute to column, such as `{"RECORD_ROOT.INPUT": "question"}`. Empty for a run of traces.
        source_type: `DATAFRAME` (also for files) or `TABLE`.
        mode: `APP_INVOCATION` calls the app for each row; `LOG_INGESTION` takes the rows as results.
        description: Free text.
        label: Groups comparable runs.
        llm_judge_name: The judge model. The installation's default is stored when it is left out.
        invocation_max_workers: Threads that call the app.
        metric_max_workers: Threads for Python metrics.
        trials: How often the app is called for each row.
    """

    model_config = ConfigDict(extra="forbid")

    run_name: str
    dataset_name: str
    dataset_spec: dict[str, str]
    source_type: Literal["DATAFRAME", "TABLE"] = "DATAFRAME"
    mode: Mode = Mode.APP_INVOCATION
    description: str | None = Field(default=None, max_length=MAX_DESCRIPTION_LENGTH)
    label: str | None = None
    llm_judge_name: str | None = None
    invocation_max_workers: int | None = Field(default=None, ge=1)
    metric_max_workers: int | None = Field(default=None, ge=1)
    trials: int = Field(default=1, ge=1, le=1000)

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise to_refusal(RunConfig, error) from None

    @field_validator("run_name", "label", "llm_judge_name")
    @classmethod
    def _check_name(cls, name: str | None, info: ValidationInfo) -> str | None:
        return None if name is None else check_name(name, str(info.field_name))

    @field_validator("source_type", "mode", mode="before")
    @classmethod
    def _to_upper_case(cls, value: object) -> object:
        return value.upper() if isinstance(value, str) else value

    @field_validator("dataset_spec")
    @classmethod
    def _check_spec(cls, spec: dict[str, str]) -> dict[str, str]:
        return validate_dataset_spec(spec)

    @model_validator(mode="after")
    def _check_table_name(self) -> Self:
        if self.source_type == "TABLE":
            check_identifier(self.dataset_name, "dataset_name")
        return self


def check_calls_app(config: RunConfig) -> None:
    """Refuse a run that has no input to give an app, or that brings its own results."""
    if config.mode is not Mode.APP_INVOCATION:
        raise InvalidArgumentError(f"Run {config.run_name!r} ingests logs, so it calls no app. Use START_RUN.")
    fields = {key: get_field(key) for key in config.dataset_spec}
    results = [
        key
        for key, field in fields.items()
        if field.role is not Role.METADATA and (field.role is Role.SCORE or field.target not in PLANNED_COLUMNS)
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
