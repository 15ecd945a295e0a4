"""What may name an app, a run or a Snowflake object, and how names and texts are quoted in SQL."""

import re
import unicodedata

from evalhouse_core.errors import ConflictError, InvalidArgumentError

DEFAULT_ALIAS = "released"
DEFAULT_APP_VERSION = "base"
DEFAULT_FOLDER = ".evalhouse"
DEFAULT_HOME = "EVALHOUSE.CORE"
MAX_NAME_LENGTH = 255
VIEWER_WRITES_FILE = "writes_allowed.txt"  # In the viewer's folder in Snowsight, if its installer allowed them.

_PART = r'(?:[A-Za-z_][A-Za-z0-9_$]{0,254}|"(?:[^"\x00]|""){1,255}")'
_QUALIFIED = re.compile(rf"{_PART}(?:\.{_PART}){{0,2}}")
_PINNED = re.compile(r"[^\t]+(?:\t[0-9a-f]{32})+")


def check_name(name: object, what: str) -> str:
    """Accept any printable text as the name of an app, a version or a run."""
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise InvalidArgumentError(f"{what} cannot be {name!r:.300}: give 1 to {MAX_NAME_LENGTH} characters of text.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InvalidArgumentError(f"{what} cannot be {name!r}: take out the control characters.")
    return name


def pin_runs(app_name: str, *run_ids: str) -> str:
    """Add run ids to an `app_name` argument, so that the call refuses a later run that has taken one's name.

    The ids follow tabs, which no name holds.
    """
    return "\t".join([app_name, *run_ids])


def split_pinned_runs(app_name: str) -> tuple[str, list[str]]:
    """The app's name in an `app_name` argument, and the run ids that `pin_runs` added."""
    name, *run_ids = app_name.split("\t") if _PINNED.fullmatch(str(app_name)) else [app_name]
    return check_name(name, "app_name"), run_ids


def alias_write_error(app_name: str, alias: str, run_name: str) -> ConflictError:
    """The error for a call that would make, fill or delete a run under a name that is an alias."""
    return ConflictError(
        f"{alias!r} is an alias of app {app_name!r}, and points at run {run_name!r}. A run is not made, filled or "
        f"deleted through an alias. Choose another name for a new run, or write {run_name!r} if you mean that one."
    )


def check_identifier(name: object, what: str) -> str:
    """Accept a Snowflake object name of up to three parts. Only such a name is ever put into SQL text."""
    if not isinstance(name, str) or not _QUALIFIED.fullmatch(name):
        raise InvalidArgumentError(
            f"{what} cannot be {name!r:.300}: write a Snowflake name such as DB.SCHEMA.NAME, "
            "with double quotes around a part that holds other characters than letters, digits, _ and $."
        )
    return name


def split_identifier(name: object, what: str) -> list[str]:
    """The one to three identifiers in an object's name."""
    return re.findall(_PART, check_identifier(name, what))


def split_home(home: str) -> tuple[str, str]:
    """The database and the schema of a home, as identifiers."""
    parts = split_identifier(home, "home")
    if len(parts) != 2:
        raise InvalidArgumentError(f"home cannot be {home!r}: write DATABASE.SCHEMA.")
    return parts[0], parts[1]


def quote_identifier(name: str) -> str:
    """Put a name in double quotes, so that Snowflake takes it exactly as written."""
    return '"' + name.replace('"', '""') + '"'


def unquote_identifier(identifier: str) -> str:
    """The name that Snowflake stores for a one-part identifier: unquoted, or else in upper case."""
    return identifier[1:-1].replace('""', '"') if identifier.startswith('"') else identifier.upper()


def quote_literal(text: str) -> str:
    """A string literal, for the statements that take no bound values."""
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
