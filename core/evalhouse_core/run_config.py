"""A run's configuration, checked by the same code in the client and in CREATE_RUN."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from evalhouse_core.dataset_spec import find_result_keys, validate_dataset_spec
from evalhouse_core.errors import InvalidArgumentError, format_names
from evalhouse_core.names import check_identifier, check_name
from evalhouse_core.run_params import Params, check_params
from evalhouse_core.statuses import Mode
from evalhouse_core.validation import StrictModel, to_refusal

MAX_DESCRIPTION_LENGTH = 10_000


class ScoreScale(StrictModel):
    """The direction and the range of a score that comes with a run's logs."""

    higher_is_better: bool | None = None
    min_score: float | None = None
    max_score: float | None = None


class RunConfig(BaseModel):
    """What a run is called, where its rows come from and how they are judged.

    Attributes:
        run_name: Unique within the app.
        dataset_name: A label for a DataFrame or a file; for `source_type="TABLE"`, the table or view; for
            `"DATASET"`, the dataset.
        dataset_spec: Attribute to column, such as `{"RECORD_ROOT.INPUT": "question"}`. Empty for a run of traces.
            A run on a dataset needs none, and stores the dataset's.
        source_type: `DATAFRAME` (also for files), `TABLE` or `DATASET`.
        mode: `APP_INVOCATION` calls the app for each row; `LOG_INGESTION` takes the rows as results.
        description: Free text.
        label: Groups comparable runs.
        params: What the run tries, such as `{"model": "small"}`. The leaderboard shows them, and a comparison lists
            those that differ. They are not passed to the app.
        llm_judge_name: The judge model. The installation's default is stored when it is left out.
        invocation_max_workers: Threads that call the app.
        metric_max_workers: Threads for Python metrics.
        trials: How often the app is called for each row.
        expected_from: The dataset from which a run of logs takes its expected answers and tags.
        score_scales: By a score's name, its `higher_is_better`, `min_score` and `max_score` in this run. A registered
            declaration of the name comes first.
        dataset_version: The version of the run's dataset. The newest is stored when it is left out.
        app_parameters: The main method's parameters, which `App.add_run` fills in. A dataset's metadata of such a
            name is part of what the app is given, so a change to it is a rewording.
    """

    model_config = ConfigDict(extra="forbid")

    run_name: str
    dataset_name: str
    dataset_spec: dict[str, str]
    source_type: Literal["DATAFRAME", "TABLE", "DATASET"] = "DATAFRAME"
    mode: Mode = Mode.APP_INVOCATION
    description: str | None = Field(default=None, max_length=MAX_DESCRIPTION_LENGTH)
    label: str | None = None
    llm_judge_name: str | None = None
    invocation_max_workers: int | None = Field(default=None, ge=1)
    metric_max_workers: int | None = Field(default=None, ge=1)
    trials: int = Field(default=1, ge=1, le=1000)
    expected_from: str | None = None
    score_scales: dict[str, ScoreScale] | None = None
    dataset_version: int | None = Field(default=None, ge=1)
    app_parameters: list[str] | None = None
    params: Annotated[Params | None, AfterValidator(check_params)] = None

    def __init__(self, **fields: Any) -> None:
        if str(fields.get("source_type")).upper() == "DATASET":
            fields.setdefault("dataset_spec", {})
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise to_refusal(RunConfig, error) from None

    @field_validator("run_name", "label", "llm_judge_name", "expected_from")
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

    @model_validator(mode="after")
    def _check_score_scales(self) -> Self:
        if unknown := [name for name in self.score_scales or () if f"score.{name}" not in self.dataset_spec]:
            raise InvalidArgumentError(
                f"score_scales has {format_names(unknown)}, but dataset_spec maps no such score."
            )
        return self

    @model_validator(mode="after")
    def _check_dataset(self) -> Self:
        logs = self.mode is Mode.LOG_INGESTION
        if self.source_type == "DATASET" and logs:
            raise InvalidArgumentError("A dataset holds no results to ingest. To score logs by it, use expected_from.")
        if self.expected_from is not None and not (logs and self.dataset_spec):
            raise InvalidArgumentError(
                "expected_from needs mode 'LOG_INGESTION' and a dataset_spec. To call an app on a dataset, "
                "give its name as dataset_name, with source_type 'DATASET'."
            )
        if self.dataset_version is not None and self.dataset is None:
            raise InvalidArgumentError("dataset_version needs source_type 'DATASET', or expected_from.")
        return self

    @property
    def dataset(self) -> str | None:
        """The dataset from which the run has its cases or its expected answers."""
        return self.dataset_name if self.source_type == "DATASET" else self.expected_from

    def with_dataset(self, version: int, spec: dict[str, str]) -> Self:
        """This configuration on a version of its dataset, which has this spec."""
        own_spec = spec if self.source_type == "DATASET" else self.dataset_spec
        return self.model_copy(update={"dataset_version": version, "dataset_spec": own_spec})


def check_calls_app(config: RunConfig) -> None:
    """Refuse a run that has no input to give an app, or that brings its own results."""
    if config.mode is not Mode.APP_INVOCATION:
        raise InvalidArgumentError(f"Run {config.run_name!r} ingests logs, so it calls no app. Use START_RUN.")
    if results := find_result_keys(config.dataset_spec):
        raise InvalidArgumentError(
            f"Run {config.run_name!r} calls the app, yet its dataset_spec maps results: {format_names(results)}. "
            "For results that were logged already, make a run with mode 'LOG_INGESTION'."
        )
    if "record_root.input" not in config.dataset_spec:
        raise InvalidArgumentError(
            f"Run {config.run_name!r} calls the app, so its dataset_spec needs RECORD_ROOT.INPUT."
        )
