"""Tell a statement that failed from one that was stopped."""

from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_procedures.storage.transactions import LOCK_WAIT_ABORTED

TIMED_OUT = 630
_CANCELLED = 604
_INTERRUPTED = (_CANCELLED, TIMED_OUT, LOCK_WAIT_ABORTED)


def read_failure(error: SnowparkSQLException) -> str:
    """Why a statement failed. If it was stopped from outside, what it called is not at fault: the error is raised."""
    if error.sql_error_code in _INTERRUPTED:
        raise error
    return error.raw_message or error.message
