"""The list of checks, and the procedure that runs it."""

from collections.abc import Iterator
from functools import partial

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import functions as F

from evalhouse_core.health_checks import REPORT_IT, Check, Finding, Health, run_checks
from evalhouse_procedures.doctor import agent_checks, facts, installation, write_facts
from evalhouse_procedures.doctor.trial_evaluation import APP, TrialEvaluation
from evalhouse_procedures.ingestion.event_sources import CORTEX_AGENT
from evalhouse_procedures.storage.expressions import COUNT, TEXT, make_schema
from evalhouse_procedures.storage.store import Store

_COLUMNS = [name.upper() for name in Finding._fields]
_NUMBERED = make_schema({"place": COUNT, **dict.fromkeys(_COLUMNS, TEXT)})
_READ, _WRITE = ("read",), ("write",)

_VERSION_FIX = "Install the newest release, and run `evalhouse deploy` with it."
_QUOTES_FIX = "ALTER USER SET QUOTED_IDENTIFIERS_IGNORE_CASE = FALSE;"
_JUDGE_FIX = (
    "Choose a model that answers with SET_DEFAULT_JUDGE. If none does: "
    "GRANT DATABASE ROLE SNOWFLAKE.CORTEX_USER TO ROLE <role>;"
)
_REDACTION_FIX = (
    "Your role needs SNOWFLAKE.CORTEX_USER, USAGE on an External Agent or MONITOR on a Cortex Agent, and: "
    "GRANT READ UNREDACTED AI OBSERVABILITY EVENTS TABLE ON ACCOUNT TO ROLE <role>;"
)
_WRAPPERS_FIX = "Only the schema's owner can call them. IMPORT_EVENTS and the RUN_ views give the same columns."
_AGENT_FIX = f"Only RUN_AGENT needs this. Your role needs USAGE on the agent and its tools. If it has: {REPORT_IT}"
_THREADS_FIX = "Only RUN_AGENT needs threads. Set invocation_max_workers to 1."
_TIMEOUTS_FIX = f"A timeout may be reported as a metric's error. Repeating the call scores what is left. {REPORT_IT}"
_TASKS_FIX = "Only wait=False and monitors need tasks: GRANT EXECUTE TASK ON ACCOUNT TO ROLE <role>;"


def doctor(
    session: Session,
    judge: str | None,
    agent: str | None,
    agent_type: str | None,
    client_version: str | None,
    home: str,
) -> DataFrame:
    """Check the installation for your role, and return one row a check, with the fix for each that did not pass.

    It runs a tiny evaluation, which makes about a dozen judge calls, and removes it again. `judge` is the model to
    try in place of the default. With `agent` and `agent_type`, as for IMPORT_EVENTS, it checks that the agent's events
    can be read unredacted; a Cortex Agent is also asked one question, and its latest evaluation is read.
    `client_version` is compared with the installed release.
    """
    store = Store(session, home)
    checks = _list_checks(store, judge, agent, agent_type, client_version)
    rows = store.literal_rows([[place, *found] for place, found in enumerate(run_checks(checks))], _NUMBERED)
    return store.select_sorted(rows, [F.col(name) for name in _COLUMNS], [F.col("PLACE")])


def _list_checks(
    store: Store, judge: str | None, agent: str | None, agent_type: str | None, client_version: str | None
) -> Iterator[Check]:
    reader, user = (f"GRANT DATABASE ROLE {store.home}_{role} TO ROLE <role>;" for role in ("READER", "USER"))
    yield Check("read", partial(installation.check_read, store), f"{reader} If you have it, run `evalhouse deploy`.")
    yield Check("version", partial(installation.check_version, store, client_version), _VERSION_FIX, _READ)
    yield Check("write", partial(installation.check_write, store), f"To make runs: {user}", _READ, Health.WARNING)
    yield Check("judge", partial(installation.check_judge, store, judge), _JUDGE_FIX, _READ)
    shared = partial(facts.check_shared_judge_statement, store, judge)
    yield Check("several judges", shared, f"Each judge then takes a statement. {REPORT_IT}", ("judge",), Health.WARNING)
    yield Check("redaction", partial(installation.check_redaction, store, agent, agent_type), _REDACTION_FIX, _READ)
    wrappers = partial(installation.check_wrappers, store, agent, agent_type)
    yield Check("wrappers", wrappers, _WRAPPERS_FIX, ("redaction",), Health.WARNING)
    if agent and (agent_type or "").upper().replace("_", " ") == CORTEX_AGENT:
        yield Check("agent", partial(agent_checks.check_reply, store, agent), _AGENT_FIX, _READ, Health.WARNING)
        yield Check("threads", partial(facts.check_threads, store), _THREADS_FIX, _READ, Health.WARNING)
        yield Check("evaluations", partial(agent_checks.check_evaluation, store, agent), needs=_READ)
    yield Check("quoted names", partial(facts.check_quoted_names, store), _QUOTES_FIX)
    yield Check("floats", partial(facts.check_floats, store), severity=Health.WARNING)
    yield Check("expressions", partial(facts.check_expressions, store))
    yield Check("timeouts", partial(facts.check_timeouts, store), _TIMEOUTS_FIX, severity=Health.WARNING)
    yield Check("columns", partial(facts.check_known_columns, store), needs=_WRITE)
    yield Check("small rows", partial(write_facts.check_small_rows, store), needs=_READ)
    yield Check("transactions", partial(facts.check_transactions, store), needs=_WRITE)
    yield Check("commits", partial(write_facts.check_commits, store), f"Turn AUTOCOMMIT on. {REPORT_IT}", _WRITE)

    trial = TrialEvaluation(store, judge)
    yield Check("ingestion", trial.check_ingestion, needs=_WRITE)
    yield Check("scoring", trial.check_scoring, needs=("ingestion",))
    yield Check("comparison", trial.check_comparison, needs=("scoring",))
    yield Check("pages", trial.check_pages, needs=("scoring",))
    yield Check("export", trial.check_export, needs=("scoring",))
    yield Check("refusals", trial.check_refusals, needs=_READ)
    yield Check("traces", trial.check_traces, needs=_WRITE)
    yield Check(
        "verdicts", trial.check_verdicts, f"Try another judge. If all fail: {REPORT_IT}", ("ingestion", "judge")
    )
    yield Check("tasks", trial.check_tasks, _TASKS_FIX, ("ingestion",), Health.WARNING)
    yield Check("clean-up", trial.clean_up, f"Call DELETE_RUN with purge on the runs of {APP!r}.", _WRITE)
