"""The call to AI_COMPLETE, and the trial of a model before a job relies on it."""

import json
import operator
from collections.abc import Callable, Mapping

from snowflake.snowpark import Column
from snowflake.snowpark import functions as F
from snowflake.snowpark.exceptions import SnowparkSQLException
from tenacity import Retrying, retry_if_result, stop_after_attempt, wait_chain, wait_fixed

from evalhouse_core.errors import JudgeUnavailableError
from evalhouse_procedures.storage.expressions import TEXT, make_schema
from evalhouse_procedures.storage.function_catalog import read_failure
from evalhouse_procedures.storage.judge_replies import error_text, is_transient
from evalhouse_procedures.storage.store import Store
from evalhouse_procedures.storage.tasks import quote_literal

RETRY_DELAYS = (0.5, 2.0, 8.0)
PROBE_PROMPT = "Reply with OK."
PROBE_TOKENS = 32
_PROBE_TRIES = 3

_CAUSES = {
    "needs AI_SQL_ERROR_HANDLING_USE_FAIL_ON_ERROR to be FALSE": ("return_error_details",),
    "is legacy, and closed to accounts that were not using it": ("legacy", "deprecat", "end of life"),
    "is not served in this region (see the account parameter CORTEX_ENABLED_CROSS_REGION)": ("region",),
    "is forbidden to this role or key": ("not authorized", "not allowed", "forbidden", "privilege", "unauthorized"),
}


def ai_complete(model: str, parameters: Mapping[str, object], response_format: Mapping[str, object] | None) -> Column:
    """The reply to the PROMPT column as JSON text: `value`, with its usage, or `error`.

    It is SQL text because Snowpark 1.53 cannot ask for error details. Cortex wants constants for all but the prompt.
    """
    options = {"model_parameters": parameters} | ({"response_format": response_format} if response_format else {})
    constants = "".join(f"{name} => {_write_constant(value)}, " for name, value in options.items())
    return F.sql_expr(
        f'TO_JSON(AI_COMPLETE(model => {quote_literal(model)}, prompt => "PROMPT", {constants}'
        "show_details => TRUE, return_error_details => TRUE))"
    )


def _write_constant(value: object) -> str:
    """A JSON value as a SQL constant. Its texts can be a user's, such as the names of categories."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{quote_literal(key)}: {_write_constant(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_write_constant, value))}]"
    return quote_literal(value) if isinstance(value, str) else json.dumps(value)


def retry(attempt: Callable[[], bool], tries: int | None = None) -> bool:
    """Call `attempt` until it returns True, waiting longer each time. Returns False if it never does."""
    return Retrying(
        retry=retry_if_result(operator.not_),
        wait=wait_chain(*map(wait_fixed, RETRY_DELAYS)),
        stop=stop_after_attempt(tries or len(RETRY_DELAYS) + 1),
        retry_error_callback=lambda _: False,
    )(attempt)


def probe(store: Store, model: str) -> None:
    """Refuse a model that cannot be called, with the cause and the way to find one that can."""
    prompt = store.literal_rows([[PROBE_PROMPT]], make_schema({"prompt": TEXT}))
    reply = ai_complete(model, {"max_tokens": PROBE_TOKENS}, None).alias("REPLY")
    text = ""

    def attempt() -> bool:
        nonlocal text
        try:
            answer = prompt.select(reply).collect()[0]["REPLY"]
        except SnowparkSQLException as error:
            raise _unavailable_error(model, read_failure(error)) from None
        if answer and not json.loads(answer).get("error"):
            return True
        said = store.session.create_dataframe([[answer or '{"error": "no reply"}']], ["REPLY"])
        text, transient = said.select(error_text().alias("ERROR"), is_transient().alias("TRANSIENT")).collect()[0]
        if not transient:
            raise _unavailable_error(model, text)
        return False

    if not retry(attempt, _PROBE_TRIES):
        raise _unavailable_error(model, text)


def _unavailable_error(model: str, text: str) -> JudgeUnavailableError:
    cause = next((cause for cause, signs in _CAUSES.items() if any(sign in text.lower() for sign in signs)), None)
    return JudgeUnavailableError(
        f"The judge model {model!r} {cause or 'cannot be called'}: {text.strip().rstrip('.'):.600}. "
        "On Snowflake, SHOW CORTEX BASE MODELS IN SCHEMA SNOWFLAKE.MODELS lists the models that your role may use. "
        "To change a run's judge, call run.update(llm_judge_name=...) or UPDATE_RUN."
    )
