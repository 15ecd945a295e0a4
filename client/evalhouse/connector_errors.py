"""Turn the connector's and Snowpark's exceptions into Evalhouse's."""

from collections.abc import Iterator
from contextlib import contextmanager

from snowflake.connector import errors as connector
from snowflake.snowpark.exceptions import SnowparkClientException

from evalhouse_core import errors
from evalhouse_core.names import split_home, unquote_identifier

_TRANSIENT = (
    connector.OperationalError,
    connector.InternalServerError,
    connector.ServiceUnavailableError,
    connector.GatewayTimeoutError,
    connector.BadGatewayError,
    connector.RequestTimeoutError,
    connector.TooManyRequests,
    connector.OtherHTTPRetryableError,
)
_LOGIN_ERRNOS = range(390_000, 395_000)
_LOGIN_SQLSTATE = "08001"
_UNKNOWN_ROUTINE_ERRNOS = (2140, 2141)


@contextmanager
def translate_errors(home: str) -> Iterator[None]:
    """Raise an EvalhouseError in place of any error from a procedure, the warehouse or the network."""
    try:
        yield
    except (connector.Error, SnowparkClientException) as error:
        cause = getattr(error, "conn_error", None) or error
        refusal = errors.from_sql_error(getattr(cause, "raw_msg", None) or str(cause))
        if refusal is not None:
            raise refusal from None
        raise _classify(cause, home) from error


def _classify(error: Exception, home: str) -> errors.EvalhouseError:
    text = str(error)
    errno, sqlstate = getattr(error, "errno", None), getattr(error, "sqlstate", None)
    if isinstance(error, _TRANSIENT) or "number of waiters for this lock" in text:
        return errors.UnavailableError(f"The warehouse did not answer. Try again later. {text}")
    if errno in _LOGIN_ERRNOS or sqlstate == _LOGIN_SQLSTATE:
        return errors.AuthError(f"Snowflake did not accept the login. Check the connection, or sign in again. {text}")
    if isinstance(error, connector.ForbiddenError) or "Insufficient privileges" in text:
        return errors.ForbiddenError(f"Your role lacks a privilege; `evalhouse doctor` names the grant. {text}")
    if errno in _UNKNOWN_ROUTINE_ERRNOS or _is_home_missing(text, home):
        return errors.StoreVersionError(
            f"This release of Evalhouse is not installed in {home}, or your role may not use it. "
            f"Run `evalhouse deploy`, or name another home. {text}"
        )
    if "not enough arguments" in text:
        return errors.InvalidArgumentError(f"An argument that is needed is None, or was left out. {text}")
    return errors.WarehouseError(text)


def _is_home_missing(text: str, home: str) -> bool:
    database, schema = map(unquote_identifier, split_home(home))
    return any(f"{what} does not exist" in text for what in (f"Database '{database}'", f"Schema '{database}.{schema}'"))
