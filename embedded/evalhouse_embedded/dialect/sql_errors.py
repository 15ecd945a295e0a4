"""Builds errors as the Snowflake connector raises them, and converts DuckDB's errors to those."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
from snowflake.connector.errors import ProgrammingError

from evalhouse_core.errors import WarehouseError
from evalhouse_embedded.dialect.identifiers import decode_case, literal

# DuckDB keeps only the text of an error raised inside a query, so our code and message are put between ⟦ and ⟧.
_CARRIED = re.compile(r"⟦(\d+) (.*?)⟧", re.DOTALL)
_MISSING_OBJECT = re.compile(r'(?:Table|View|Schema) with name "?(.+?)"? does not exist')
_MISSING_COLUMN = re.compile(r'(?:Referenced column|Referenced update column|column named|column with name) "(.+?)"')
OUT_OF_MEMORY = "The embedded warehouse ran out of memory"
_STORAGE_FAULTS = {
    "No space left on device|File too large|Disk quota exceeded": (
        "The disk is full. Free some space, and repeat the call. What was stored before is intact."
    ),
    "Could not read (all|enough) bytes|Corrupt database file|not a valid DuckDB database file": (
        "The database file is damaged or cut short. Restore the folder from a copy, or use a new one."
    ),
    "is attached in read-only mode": "The folder is read-only. To change it, copy it to where you can write.",
    "Unique file handle conflict": (
        "This process was forked in the midst of a statement or a transaction. Fork between them, or use 'spawn'."
    ),
}


def sql_error(message: str, errno: int, sqlstate: str = "42601") -> ProgrammingError:
    """The error for a failed statement."""
    return ProgrammingError(msg=message, errno=errno, sqlstate=sqlstate, send_telemetry=False)


def compilation_error(message: str, errno: int = 1003, sqlstate: str = "42000") -> ProgrammingError:
    """The error for a statement that is refused before it runs."""
    return sql_error(f"SQL compilation error:\n{message}", errno, sqlstate)


def missing_error(kind: str, name: object) -> ProgrammingError:
    """The error for an object that is not there."""
    return compilation_error(f"{kind} '{name}' does not exist or not authorized.", 2003, "42S02")


def unknown_column_error(name: str) -> ProgrammingError:
    """The error for a column that is not there."""
    return compilation_error(f"invalid identifier '{name}'", 904)


def exists_error(name: object) -> ProgrammingError:
    """The error for an object that is already there."""
    return compilation_error(f"Object '{name}' already exists.", 2002, "42710")


def unsupported_error(what: str) -> ProgrammingError:
    """The error for valid Snowflake SQL that the embedded warehouse cannot run."""
    return sql_error(f"The embedded warehouse does not support {what}.", 2, "0A000")


def lock_timeout_error(seconds: float) -> ProgrammingError:
    """The error for a statement that waited for longer than LOCK_TIMEOUT."""
    return sql_error(f"The statement was aborted after waiting {seconds:g} seconds for a lock.", 625, "57014")


def explain_error(error: Exception) -> str:
    """An error's first line. If the fault is in the folder or its disk, what to do about it comes first."""
    text = str(error).partition("\n")[0]
    return next((f"{advice} ({text})" for signs, advice in _STORAGE_FAULTS.items() if re.search(signs, text)), text)


def handler_error(error: Exception, function: str, handler: str) -> ProgrammingError:
    """A Python handler's exception, as Snowflake reports it."""
    trace = "".join(traceback.format_exception(error, chain=False))
    message = f"Python Interpreter Error:\n{trace} in function {function} with handler {handler}"
    return sql_error(message, 100357, "P0000")


def wrap_for_duckdb(error: ProgrammingError) -> Exception:
    """Wrap an error so that it keeps its code and message when raised inside a DuckDB query."""
    return RuntimeError(f"⟦{error.errno} {(error.raw_msg or '').replace('⟧', ']')}⟧")


def fail_in_sql(message: str, errno: int = 1044) -> str:
    """A DuckDB expression that fails the statement if it is reached. error() would stop DuckDB optimizing."""
    return f"CAST({literal(f'⟦{errno} {message}⟧')} AS INTEGER)"


@contextmanager
def as_snowflake_errors() -> Iterator[None]:
    """Raise DuckDB's errors as Snowflake's, and its interruptions as KeyboardInterrupt."""
    try:
        yield
    except (duckdb.Error, OSError) as error:  # Arrow's reader reports a failed query as an OSError.
        raise _convert_error(error) from None
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


def _convert_error(error: Exception) -> BaseException:
    text = decode_case(str(error)).partition("\n\nLINE ")[0]
    if "executing the UDF: KeyboardInterrupt" in text:
        return KeyboardInterrupt()
    if found := _CARRIED.search(text):
        return sql_error(found[2], int(found[1]), "P0000")
    if not isinstance(error, duckdb.DataError) and any(re.search(signs, text) for signs in _STORAGE_FAULTS):
        return WarehouseError(explain_error(error))  # Not a SQL error, which a procedure might put down to a row.
    detail = text.partition("Error: ")[2] or text
    if text.startswith("Out of Memory"):
        return sql_error(f"{OUT_OF_MEMORY}: {detail.splitlines()[0]}", 606, "53200")
    if isinstance(error, duckdb.CatalogException) and (found := _MISSING_OBJECT.search(text)):
        return missing_error("Object", found[1].replace('"', ""))
    if isinstance(error, duckdb.CatalogException) and "already exists" in text:
        return compilation_error(detail, 2002, "42710")
    if isinstance(error, duckdb.BinderException) and (found := _MISSING_COLUMN.search(text)):
        return unknown_column_error(found[1])
    if isinstance(error, duckdb.ProgrammingError) and not isinstance(error, duckdb.InvalidInputException):
        return compilation_error(detail)
    if "Division by zero" in text:
        return sql_error("Division by zero", 100051, "22012")
    return sql_error(detail, 100038, "22000")
