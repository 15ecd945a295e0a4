"""What EVALUATE and SCORE_AND_GATE are asked to do, as the client and the procedures both read it."""

import secrets
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Self

from pydantic import StrictBool, model_validator

from evalhouse_core.compare_options import GateOptions
from evalhouse_core.errors import InvalidArgumentError, format_names, suggest_name
from evalhouse_core.inline_rows import InlineRows
from evalhouse_core.names import DEFAULT_APP_VERSION
from evalhouse_core.run_config import RunConfig
from evalhouse_core.validation import StrictModel

SCORING_KEYS = frozenset({"max_credits", "sample", "use_cache", "batch_size", "request_id"})
GATE_KEYS = frozenset(GateOptions.model_fields) - {"margins", "metrics"}
# The rest of a run's configuration follows from its source.
RUN_KEYS = frozenset(RunConfig.model_fields) - {"dataset_name", "dataset_spec", "source_type", "mode", "expected_from"}

WHY_STOPPED = {
    "capped": "Judging stopped before it could pass max_credits. Repeat the call on this run to go on.",
    "failed": "Judging stopped at a judge's error. Repeat the call on this run to go on.",
    "blocked": "Judging stopped, since more of it could not make the gate pass.",
}
"""What to say of a gate that is still open when the judging ends in one of these states."""


class Stage(StrEnum):
    """How far a call of EVALUATE got. It stops before the last stage only where the caller has to act."""

    CREATED = "created"  # The client is to call its app.
    ESTIMATED = "estimated"  # The judges' cost is known, or the client is to compute its metrics.
    FINISHED = "finished"


class EvaluationSource(StrictModel):
    """Where the answers to evaluate come from.

    Attributes:
        table: Logged results; or the cases, if `function` or `agent` is to answer them.
        dataset: The cases; or, with logged results, where their expected answers are.
        columns: Keys of a dataset spec for the table's columns whose names are not the usual ones.
        run: A run that has its answers already.
        dataset_spec: For the Python client, the spec of the rows that it sends, as `table` or as `rows`.
        client: For the Python client, whether it calls the app itself.
    """

    table: str | None = None
    dataset: str | None = None
    columns: dict[str, str | None] | None = None
    function: str | None = None
    agent: str | None = None
    agent_version: str | None = None
    run: str | None = None
    rows: InlineRows | None = None
    dataset_spec: dict[str, str] | None = None
    client: StrictBool = False

    @property
    def calls_app(self) -> bool:
        return self.client or self.function is not None or self.agent is not None

    @model_validator(mode="after")
    def _check_choice(self) -> Self:
        given = {name for name, value in self if value is not None and value is not False}
        has_rows = bool(given & {"table", "dataset_spec"})
        if "run" in given:
            is_valid = len(given) == 1
        elif self.calls_app:
            is_valid = len(given & {"function", "agent", "client"}) == 1 and has_rows != ("dataset" in given)
        else:
            is_valid = has_rows
        if not is_valid or ("columns" in given and "table" not in given):
            raise InvalidArgumentError(
                f"The source cannot be made of {format_names(sorted(given))}. Give a 'table' of logged results; or a "
                "'function' or an 'agent', with a 'dataset' or a 'table' of cases; or a 'run' alone."
            )
        if ("agent" in given) != ("agent_version" in given):
            raise InvalidArgumentError("Give 'agent' and 'agent_version' together, such as 'LIVE' or 'VERSION$2'.")
        return self


class EvaluationSteps(StrictModel):
    """The options that are EVALUATE's own."""

    app_version: str = DEFAULT_APP_VERSION
    stop_early: StrictBool = False
    stop_at_estimate: StrictBool = False
    promote: str | None = None


def split_options(options: Any, *groups: frozenset[str]) -> list[dict[str, Any]]:
    """The options of each group. One that is None is left out, and one that no group has is refused."""
    if not isinstance(options, dict):
        raise InvalidArgumentError(f"options cannot be {options!r:.200}: give an object.")
    known = sorted(frozenset().union(*groups))
    for name in options.keys() - known:
        raise InvalidArgumentError(
            f"There is no option {name!r}.{suggest_name(name, known)} There are {format_names(known, 50)}."
        )
    return [{name: it for name, it in options.items() if name in group and it is not None} for group in groups]


def make_run_name() -> str:
    """A name that no run has yet: the time in UTC, and a random ending."""
    return f"{datetime.now(UTC):%Y-%m-%dT%H%M%S}-{secrets.token_hex(3)}"
