"""Metrics that are a SQL or Python UDF of the user's own."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from snowflake.snowpark import Column, DataFrame, Window
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.errors import InvalidArgumentError, NotFoundError, format_names
from evalhouse_core.names import quote_identifier
from evalhouse_core.phrases import format_count
from evalhouse_core.self_contained import is_pure_python, is_pure_sql
from evalhouse_procedures.storage.expressions import COUNT, NUMBER, TEXT, TRUTH, digest, make_schema
from evalhouse_procedures.storage.function_catalog import digest_function, find_functions, qualify_function
from evalhouse_procedures.storage.jobs import Job
from evalhouse_procedures.storage.sql_errors import read_failure
from evalhouse_procedures.storage.store import Store, new_id
from evalhouse_udfs.metrics.definitions import Function

_ARGUMENT_TYPE = re.compile(r'(?:"[^"]*"|[\w$]+) +(\w+)(?:\([^)]*\))?[^,]*')
_CASTS = {"VARCHAR": TEXT, "FLOAT": NUMBER, "BOOLEAN": TRUTH, "ARRAY": T.ArrayType(), "OBJECT": T.MapType()}
_MAX_TRIES = 200
_MAX_FAILURES_IN_A_ROW = 20
_FAILURES = make_schema({"place": COUNT, "error": TEXT})


def inspect_function(store: Store, definition: Function) -> Function:
    """The definition with the function's full name, its argument types and a digest of its body."""
    database, schema, name = qualify_function(store, definition.function)
    overloads = find_functions(store, database, [(schema, name)])
    full_name = ".".join(map(quote_identifier, (database, schema, name)))
    if not overloads:
        raise NotFoundError(f"There is no function {full_name}, or this role lacks USAGE on it.")
    count = len(definition.selectors)
    fitting = [row for row in overloads if len(_ARGUMENT_TYPE.findall(row["ARGUMENT_SIGNATURE"])) == count]
    if len(fitting) != 1:
        raise InvalidArgumentError(
            f"The metric has {format_count(count, 'argument')}, and exactly one signature of {full_name} must take "
            "that many. "
            f"It has {format_names(row['ARGUMENT_SIGNATURE'] for row in overloads)}."
        )
    (found,) = fitting
    return definition.replace(
        function=full_name,
        argument_types=[kind.upper() for kind in _ARGUMENT_TYPE.findall(found["ARGUMENT_SIGNATURE"])],
        source=digest_function(found),
        identified=_is_self_contained(found),
    )


def _is_self_contained(function: dict[str, Any]) -> bool:
    """Whether the body is all of the function. A secure function's is hidden, and staged code is not in the catalog."""
    body, language = function["FUNCTION_DEFINITION"], function["FUNCTION_LANGUAGE"].upper()
    if not body or function.get("IMPORTS") not in (None, "", "[]"):
        return False
    if language == "SQL":
        return is_pure_sql(body)
    try:
        return language == "PYTHON" and "." not in function["HANDLER"] and is_pure_python(ast.parse(body))
    except SyntaxError:  # It is written for another version of Python.
        return False


def call_user_function(store: Store, definition: Function, unscored: DataFrame) -> DataFrame:
    """Add REPLY to unscored rows: what the function returns for each call that the record needs."""
    joined: DataFrame = unscored.join(_select_replies(store, definition, unscored), "RECORD_ID", "left")
    return joined


@dataclass
class FailureSearch:
    """Finds the records on which a function raises. One of them fails a whole statement, so the rows are halved.

    Attributes:
        stopped: Why the search gave up, if it did. The records that it had not reached get no result.
    """

    job: Job
    definition: Function
    stopped: str | None = None
    _failures: dict[int, str] = field(default_factory=dict)

    @contextmanager
    def call(self, unscored: DataFrame) -> Iterator[DataFrame]:
        """Like `call_user_function`, but the REPLY of a record on which the function raised holds the error."""
        store = self.job.store
        # A new order each time lets a repeated call get past the records that stopped this one.
        place = F.row_number().over(Window.order_by(digest([F.col("RECORD_ID"), F.lit(new_id())]))) - 1
        with (
            store.scratch(unscored.select("*", place.alias("PLACE"))) as rows,
            # This raises if the function cannot be called at all, which is no record's fault.
            store.scratch(_select_replies(store, self.definition, rows.filter(F.lit(False)))) as replies,
        ):
            reached = self._search(rows, replies.table_name.rpartition(".")[2])
            errors = store.literal_rows([*self._failures.items(), (-1, "")], _FAILURES)
            answered = rows.filter(F.col("PLACE") < reached).join(replies, "RECORD_ID", "left")
            failure = F.to_json(F.object_construct(F.lit("error"), F.col("ERROR")))
            reply = F.when(F.col("ERROR").is_null(), F.col("REPLY")).otherwise(failure)
            yield answered.join(errors, "PLACE", "left").select(*unscored.columns, reply.alias("REPLY"))

    def _search(self, rows: DataFrame, replies: str) -> int:
        """Add the replies to the table of that name, and return how many rows have a reply or a failure."""
        store, count = self.job.store, rows.count()
        ranges, in_a_row, failure = [(0, count)], 0, ""
        for _ in range(_MAX_TRIES):
            if not ranges or in_a_row >= _MAX_FAILURES_IN_A_ROW or not self.job.renew():
                break
            start, stop = ranges.pop()
            part = rows.filter((F.col("PLACE") >= start) & (F.col("PLACE") < stop))
            try:
                store.append(replies, _select_replies(store, self.definition, part))
                in_a_row = 0
            except SnowparkSQLException as error:
                failure = read_failure(error)
                if stop - start > 1:
                    ranges += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
                else:
                    self._failures[start] = failure[-2000:]
                    in_a_row += 1
        if not ranges:
            return count
        reached = ranges[-1][0]
        self.stopped = (
            f"the function raised on {len(self._failures):,} of the first {reached:,} records, so the other "
            f"{count - reached:,} were left. Repeat the call to go on. The last error: {failure}"
        )
        return reached


def _select_replies(store: Store, definition: Function, unscored: DataFrame) -> DataFrame:
    """RECORD_ID and REPLY of the records that need a call."""
    calls = F.parse_json(store.function("METRIC_CALLS", F.col("DEFINITION"), F.col("SELECTED")))
    each_call = unscored.select("RECORD_ID", calls.alias("CALLS")).join_table_function("flatten", input=F.col("CALLS"))
    kinds = zip(sorted(definition.selectors), definition.argument_types, strict=True)
    result = F.call_function(definition.function, *(_cast_argument(F.col("VALUE")[name], kind) for name, kind in kinds))
    # ARRAY_AGG would drop a bare NULL, and with it the sign that a call gave nothing.
    results = each_call.select("RECORD_ID", "INDEX", F.object_construct(F.lit("result"), result).alias("RESULT"))
    replies: DataFrame = results.group_by("RECORD_ID").agg(
        F.to_json(F.array_agg("RESULT").within_group("INDEX")).alias("REPLY")
    )
    return replies


def _cast_argument(value: Column, kind: str) -> Column:
    """A VARIANT as the type that the function declares. Snowflake coerces the types that are not listed."""
    return value.cast(_CASTS[kind]) if kind in _CASTS else value
