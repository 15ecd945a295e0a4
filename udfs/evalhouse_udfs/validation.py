"""Turn pydantic's findings into one refusal."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from evalhouse_udfs.errors import EvalhouseError, InvalidArgumentError, nearest

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], value: object) -> Model:
    """Build the model from a dict, or refuse with each bad field and its value."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise refusal(model, error) from None


def refusal(model: type[BaseModel], error: ValidationError) -> InvalidArgumentError:
    """The refusal for a failed validation."""
    return InvalidArgumentError(" ".join(_sentence(model, dict(problem)) for problem in error.errors()))


def _sentence(model: type[BaseModel], problem: dict[str, Any]) -> str:
    field = ".".join(str(part) for part in problem["loc"])
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, EvalhouseError):
        return cause.message
    if problem["type"] == "missing":
        return f"{model.__name__} needs {field!r}."
    if problem["type"] == "extra_forbidden":
        return f"{model.__name__} has no field {field!r}.{nearest(field, model.model_fields)}"
    return f"{field or model.__name__} cannot be {problem['input']!r:.200}: {problem['msg']}."
