"""Transactions that end before the procedure does, whether or not the caller's session has AUTOCOMMIT on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from snowflake.snowpark import Session
from snowflake.snowpark.exceptions import SnowparkSQLException
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

LOCK_WAIT_ABORTED = 625
LOCK_TRIES = 8
LOCK_RETRY_SECONDS = 0.5

Result = TypeVar("Result")


def has_autocommit(session: Session) -> bool:
    """Whether the server has told the connection that AUTOCOMMIT is on. Asking would take a round trip."""
    parameters = getattr(cast(Any, session).connection, "_session_parameters", None) or {}
    return parameters.get("AUTOCOMMIT") is True


def _had_too_many_waiters(error: BaseException) -> bool:
    """A wait that passed the user's LOCK_TIMEOUT has the same code, and is not tried again."""
    is_aborted = isinstance(error, SnowparkSQLException) and error.sql_error_code == LOCK_WAIT_ABORTED
    return is_aborted and "number of waiters" in str(error)


def _retry_aborted_wait(action: Callable[[], Result]) -> Result:
    return Retrying(
        retry=retry_if_exception(_had_too_many_waiters),
        wait=wait_random_exponential(LOCK_RETRY_SECONDS, max=15),
        stop=stop_after_attempt(LOCK_TRIES),
        reraise=True,
    )(action)


class Transactions:
    """The writes of one call of a procedure. Snowflake aborts the 21st wait for a lock, so that is tried again."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._is_open = False

    def write(self, statement: Callable[[], Result]) -> Result:
        """Run one statement of DML. Outside `open`, it is committed when this returns."""
        if self._is_open or has_autocommit(self._session):
            return _retry_aborted_wait(statement)
        with self.open():
            return _retry_aborted_wait(statement)

    @contextmanager
    def open(self) -> Iterator[None]:
        """A transaction, which rolls back on any error."""
        self._session.sql("BEGIN").collect()
        self._is_open = True
        try:
            yield
        except BaseException:
            self._session.sql("ROLLBACK").collect()
            raise
        finally:
            self._is_open = False
        self._session.sql("COMMIT").collect()
