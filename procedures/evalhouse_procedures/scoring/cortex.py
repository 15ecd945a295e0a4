"""The call to AI_COMPLETE, and the trial of a model before a job relies on it."""

import json
import operator
from collections.abc import Callable, Mapping

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F
from snowflake.snowpark.exceptions import SnowparkSQLException
from tenacity import Retrying, retry_if_result, stop_after_attempt, wait_chain, wait_fixed

from evalhouse_core.errors import JudgeUnavailableError
from evalhouse_core.names import quote_literal
from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.scoring.judge_requests import max_extra_tokens
from evalhouse_procedures.storage.expressions import COUNT, TEXT, make_schema, project, union
from evalhouse_procedures.storage.judge_replies import PROBE_KEY, is_transient
from evalhouse_procedures.storage.sql_errors import read_failure
from evalhouse_procedures.storage.store import Store, now
from evalhouse_udfs.metrics.definitions import Judge
from evalhouse_udfs.metrics.probe_requests import build_probe, read_probe
from evalhouse_udfs.metrics.prompts import model_parameters
from evalhouse_udfs.metrics.reply_parsing import is_invalid_output

RETRY_DELAYS = (0.5, 2.0, 8.0)
_PROBE_TRIES = 3
_CALLS = make_schema({"metric": TEXT, "max_prompt_tokens max_completion_tokens": COUNT, "reply": TEXT})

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


def probe(store: Store, judges: Mapping[str, Judge], payer: Mapping[str, str] | None = None) -> None:
    """Refuse a model that cannot be called, or that twice gives one of these judges no readable verdict.

    The judges share one model. `payer` is the RUN_ID and REQUEST_ID under which the calls go on the bill.
    """
    model = str(next(iter(judges.values())).model)
    waiting = dict.fromkeys(judges, False)  # True once a reply was unreadable.
    calls: list[list[object]] = []
    error = ""

    def attempt() -> bool:
        nonlocal error
        try:
            replies = union([_ask(store, name, judges[name], again) for name, again in waiting.items()]).collect()
        except SnowparkSQLException as failure:
            raise _unavailable_error(model, read_failure(failure)) from None
        calls.extend([name, *bound_probe_tokens(judges[name]), reply] for name, reply in replies)
        for name, reply in replies:
            outcome = read_probe(judges[name], waiting[name], reply)
            if outcome.status is not ScoreStatus.FAILED:
                del waiting[name]
                continue
            call_error = json.loads(reply).get("error") if reply else "no reply"
            error = str(call_error or outcome.explanation)
            if call_error and not is_invalid_output(error):
                if not _is_transient(store, reply):
                    raise _unavailable_error(model, error)
            elif waiting[name]:
                raise _unreadable_error(name, judges[name], error)
            else:
                waiting[name] = True
        return not waiting

    try:
        if not retry(attempt, _PROBE_TRIES):
            raise _unavailable_error(model, error)
    finally:
        if payer and calls:
            values = {**payer, "REPLY_KEY": PROBE_KEY, "MODEL": model, "CALLED_AT": now(), "REJECTED": False}
            constants = {column: F.lit(value) for column, value in values.items()}
            store.append("JUDGE_REPLIES", project(store.literal_rows(calls, _CALLS), _CALLS.names, constants))


def bound_probe_tokens(judge: Judge) -> tuple[int, int]:
    """The most prompt tokens and completion tokens that one trial call can take."""
    extra, completion = max_extra_tokens(judge)
    return len(json.dumps(build_probe(judge, again=True))) + extra, completion


def _ask(store: Store, name: str, judge: Judge, again: bool) -> DataFrame:
    prompt, schema = build_probe(judge, again)
    row = store.literal_rows([[name, prompt]], make_schema({"metric prompt": TEXT}))
    return row.select("METRIC", ai_complete(str(judge.model), model_parameters(judge), schema).alias("REPLY"))


def _is_transient(store: Store, reply: str | None) -> bool:
    said = store.literal_rows([[reply or "{}"]], make_schema({"reply": TEXT}))
    return bool(said.select(is_transient().alias("TRANSIENT")).collect()[0][0])


def _unreadable_error(name: str, judge: Judge, text: str) -> JudgeUnavailableError:
    return JudgeUnavailableError(
        f"The judge model {judge.model!r} gave no readable verdict for {name!r} in two trial calls, so no record was "
        f"sent: {text.strip().rstrip('.'):.600}. If it reasons at length, raise the metric's max_tokens from "
        f"{model_parameters(judge)['max_tokens']:,}. Otherwise use a model and a server that follow a JSON schema."
    )


def _unavailable_error(model: str, text: str) -> JudgeUnavailableError:
    cause = next((cause for cause, signs in _CAUSES.items() if any(sign in text.lower() for sign in signs)), None)
    return JudgeUnavailableError(
        f"The judge model {model!r} {cause or 'cannot be called'}: {text.strip().rstrip('.'):.600}. "
        "On Snowflake, SHOW CORTEX BASE MODELS IN SCHEMA SNOWFLAKE.MODELS lists the models that your role may use. "
        "To change a run's judge, call run.update(llm_judge_name=...) or UPDATE_RUN."
    )
