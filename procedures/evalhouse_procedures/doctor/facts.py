"""Probes of what Evalhouse assumes of Snowflake's SQL, where the documentation is silent or a setting can differ."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from snowflake.snowpark import functions as F
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.health_checks import expect
from evalhouse_procedures.comparison.result_table import MOST_SPELT_OUT, build_result_table
from evalhouse_procedures.scoring import cortex
from evalhouse_procedures.storage.expressions import COUNT, NUMBER, TEXT, TRUTH, make_schema, union
from evalhouse_procedures.storage.settings import default_judge
from evalhouse_procedures.storage.sql_errors import TIMED_OUT
from evalhouse_procedures.storage.store import Store, new_id, now

_SPLIT = float(2**27 + 1)
_DOES_NOT_EXIST = 2003


def check_quoted_names(store: Store) -> str:
    """Check that quoted names keep their case, since metric names become column names."""
    expect("A quoted name", list(store.sql('SELECT 1 AS "a"').collect()[0].as_dict()), ["a"])
    return "Quoted names keep their case."


def check_floats(store: Store) -> str:
    """Check that float arithmetic is not reordered. Repeatable means depend on that."""
    value = 0.1 + 0.2
    x, spread = F.col("X"), F.col("X") * _SPLIT
    (row,) = store.session.create_dataframe([[value]], ["X"]).select(x, (spread - (spread - x)).alias("HIGH")).collect()
    expect("A float and its upper half", tuple(row), (value, value * _SPLIT - (value * _SPLIT - value)))
    return "Floats keep all their digits, and arithmetic is done as written."


def check_expressions(store: Store) -> str:
    """Check the behaviour of VARIANT keys, JSON text, filters, clocks and error codes."""
    query = "SELECT TO_VARIANT('text')['key'] IS NULL, TO_JSON(OBJECT_CONSTRUCT('b', 1, 'a', 2)), SYSDATE()"
    no_key, keys, clock = store.sql(query).collect()[0]
    expect("Whether a key of a text is NULL", no_key, True)
    expect("An object's JSON", keys, '{"a":2,"b":1}')
    expect("The minutes between the procedure's clock and SQL's", round((now() - clock).total_seconds() / 60), 0)
    expect("A query with a FALSE filter", store.sql("SELECT 1 / COLUMN1 FROM (VALUES (0)) WHERE FALSE").collect(), [])
    missing = f"SELECT 1 FROM {store.name('NO_SUCH_TABLE')}"
    expect("The code of a SQL error", _find_error_code(store, missing), _DOES_NOT_EXIST)
    return "VARIANT keys, JSON text, filters, clocks and error codes behave as assumed."


def check_timeouts(store: Store) -> str:
    """Check that a statement that runs out of time can be told from one that a metric made fail."""
    code = _find_error_code(store, "SELECT SYSTEM$WAIT(10)", {"STATEMENT_TIMEOUT_IN_SECONDS": "1"})
    expect("The code of a timeout", code, TIMED_OUT)
    return "A timeout is told from a metric's error."


def _find_error_code(store: Store, query: str, parameters: dict[str, str] | None = None) -> int | None:
    try:
        store.sql(query).collect(statement_params=parameters)
    except SnowparkSQLException as error:
        return error.sql_error_code
    return None


def check_known_columns(store: Store) -> str:
    """Check what lets queries go without a describe, and long results travel as JSON."""
    schema = make_schema({"place": COUNT, "words": TEXT, "share": NUMBER, "even": TRUTH})
    rows = [(place, "a" * place or None, place / 8, place % 2 == 0) for place in range(MOST_SPELT_OUT + 1)]
    table = build_result_table(store, rows, schema)
    places = store.literal_rows([[0]], make_schema({"place": COUNT}))
    joined = table.join(places, "PLACE", "left").select("*", F.array_construct(F.col("SHARE")).alias("LIST"))
    flat = joined.join_table_function("flatten", input=F.col("LIST"))
    expect("The columns of a join", sorted(flat.columns), sorted(flat.schema.names))
    with store.scratch(joined) as stored:
        types = [type(field.datatype) for field in stored.select(schema.names).schema.fields]
        expect("A temporary table's types", types, [type(field.datatype) for field in schema.fields])
        expect("Its rows", sorted(map(tuple, stored.select(schema.names).collect())), rows)
    return "Queries have the columns and types that Snowpark is told."


def check_transactions(store: Store) -> str:
    """Check that a failure rolls back a write made under the lock."""
    run_id = new_id()
    with suppress(InterruptedError), store.locked():
        store.insert("LOGS", RUN_ID=run_id, LOGGED_AT=now(), SEVERITY="INFO", MESSAGE="To be rolled back.")
        (row,) = store.sql("SELECT CURRENT_TRANSACTION() IS NOT NULL").collect()
        expect("Whether an open transaction shows", row[0], True)
        raise InterruptedError
    expect("The rows left after a rollback", store.table("LOGS").delete(F.col("RUN_ID") == run_id).rows_deleted, 0)
    return "A failed write leaves nothing behind."


def check_shared_judge_statement(store: Store, model: str | None) -> str:
    """Check that each branch of a UNION ALL can call a judge, for its own rows alone. Here they have none."""
    prompts = store.literal_rows([["Unused."]], make_schema({"prompt": TEXT}))
    reply = cortex.ai_complete(model or default_judge(store), {"max_tokens": 1}, None).alias("REPLY")
    branches = [prompts.filter(F.col("PROMPT") == name).select(reply) for name in ("first", "second")]
    expect("The replies to no prompts", union(branches).collect(), [])
    return "Several judges can share a statement."


def check_threads(store: Store) -> str:
    """Check that a procedure's threads can share its session."""

    def echo(number: int) -> object:
        return store.literal_rows([[number]], make_schema({"whole": COUNT})).collect()[0][0]

    with ThreadPoolExecutor(2) as pool:
        expect("The threads' results", list(pool.map(echo, range(2))), [0, 1])
    return "Threads can share the session."
