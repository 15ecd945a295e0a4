"""Validate pydantic models, and turn their errors into one InvalidArgumentError."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from evalhouse_core.errors import EvalhouseError, InvalidArgumentError, suggest_name

Model = TypeVar("Model", bound=BaseModel)


class StrictModel(BaseModel):
    """A frozen model that refuses unknown fields, and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def validate_model(model: type[Model], value: object) -> Model:
    """Build the model from a dict, or refuse with each bad field and its value."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise to_refusal(model, error) from None


def validate_arguments(model: type[Model], **arguments: object) -> Model:
    """Build the model from a procedure's arguments. Those that are None keep the model's defaults."""
    return validate_model(model, {name: value for name, value in arguments.items() if value is not None})


def to_refusal(model: type[BaseModel], error: ValidationError) -> InvalidArgumentError:
    """The refusal for a failed validation."""
    return InvalidArgumentError(" ".join(_describe_problem(model, dict(problem)) for problem in error.errors()))


def _describe_problem(model: type[BaseModel], problem: dict[str, Any]) -> str:
    field = ".".join(str(part) for part in problem["loc"])
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, EvalhouseError):
        return cause.message
    if problem["type"] == "missing":
        return f"{model.__name__} needs {field!r}."
    if problem["type"] == "extra_forbidden":
        return f"{model.__name__} has no field {field!r}.{suggest_name(field, model.model_fields)}"
    return f"{field or model.__name__} cannot be {problem['input']!r:.200}: {problem['msg']}."
