"""Every refusal, each with a stable code that survives the trip through a SQL error."""

import difflib
import re
from collections.abc import Iterable
from typing import ClassVar


class EvalhouseError(Exception):
    """A refusal. The message names the bad value and the way out."""

    code: ClassVar[str] = "EH_ERROR"
    _by_code: ClassVar[dict[str, type["EvalhouseError"]]] = {}

    def __init_subclass__(cls) -> None:
        EvalhouseError._by_code.setdefault(cls.code, cls)

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message

    def __str__(self) -> str:
        return f"[{self.code}] {self.message}"


class InvalidArgumentError(EvalhouseError, ValueError):
    """An argument, a setting or a definition is not valid."""

    code = "EH_INVALID_ARGUMENT"


class InvalidDataError(EvalhouseError, ValueError):
    """A table, a DataFrame or a file cannot be read as asked."""

    code = "EH_INVALID_DATA"


class LimitExceededError(EvalhouseError, ValueError):
    """The input is past a stated limit."""

    code = "EH_LIMIT_EXCEEDED"


class NotFoundError(EvalhouseError, LookupError):
    """A run, a metric, a table or a file does not exist."""

    code = "EH_NOT_FOUND"


class ConflictError(EvalhouseError):
    """The call contradicts what is already stored."""

    code = "EH_CONFLICT"


class NotFinishedError(ConflictError):
    """A run has no results yet, or is still being worked on."""

    code = "EH_NOT_FINISHED"


class SameRunError(EvalhouseError, ValueError):
    """A run was compared with itself."""

    code = "EH_SAME_RUN"


class IncomparableRunsError(EvalhouseError, ValueError):
    """Two runs have nothing that can be paired."""

    code = "EH_INCOMPARABLE"


class InvalidFilterError(EvalhouseError, ValueError):
    """An export's filter or sort is not valid."""

    code = "EH_INVALID_FILTER"


class GateError(EvalhouseError):
    """A gate that was asked to raise did not pass."""

    code = "EH_GATE_NOT_PASSED"


class JudgeUnavailableError(EvalhouseError):
    """The judge model is not set, or cannot be called."""

    code = "EH_JUDGE_UNAVAILABLE"


class ForbiddenError(EvalhouseError):
    """The role lacks a privilege."""

    code = "EH_FORBIDDEN"


class AuthError(EvalhouseError):
    """There are no credentials, or they have expired."""

    code = "EH_NOT_AUTHENTICATED"


class UnavailableError(EvalhouseError):
    """The warehouse cannot be reached or opened."""

    code = "EH_UNAVAILABLE"


class StoreVersionError(EvalhouseError):
    """The store was written by a newer release, or Evalhouse is not installed in it."""

    code = "EH_STORE_VERSION"


class WarehouseError(EvalhouseError):
    """The warehouse failed a statement for a reason that has no code of its own."""

    code = "EH_WAREHOUSE"


# Snowflake reports a handler's exception as its traceback, then " in function F with handler H".
_RAISED = re.compile(
    r"^evalhouse_core\.errors\.\w+: \[(EH_[A-Z_]+)\] (.*?)(?:\s+in function \S+ with handler \S+)?\s*\Z",
    re.MULTILINE | re.DOTALL,
)


def from_sql_error(text: str) -> EvalhouseError | None:
    """Rebuild the refusal that a procedure raised from the text of the SQL error, if it holds one."""
    found = _RAISED.search(text)
    return EvalhouseError._by_code.get(found[1], EvalhouseError)(found[2]) if found else None


def format_names(names: Iterable[object], most: int = 20) -> str:
    """Quote names for a message, cut to a readable length."""
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more if quoted else "none"


def suggest_name(name: str, choices: Iterable[str]) -> str:
    """Suggest the closest choice in a sentence with a leading space. Returns an empty text if none is close."""
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""
