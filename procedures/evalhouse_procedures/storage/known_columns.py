"""Tell Snowpark the column names that we know, so that it does not spend a round trip to describe each query.

This is the one module that sets Snowpark's private attributes, and snowflake.yml pins the versions that it was
tested on. `seed` marks a DataFrame as ours. For frames built from a marked one, the hooks below derive the names that
Snowpark would ask for. Any other frame, such as the caller's, takes Snowpark's own path, as does local testing mode.

Types are never guessed: reading `schema` still describes the query.
"""

import copy
import itertools
import secrets
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

from snowflake.snowpark import Column, DataFrame, Session
from snowflake.snowpark._internal.analyzer import binary_plan_node as binary
from snowflake.snowpark._internal.analyzer import expression, snowflake_plan
from snowflake.snowpark._internal.analyzer import select_statement as selects
from snowflake.snowpark._internal.analyzer import unary_plan_node as unary
from snowflake.snowpark._internal.analyzer.analyzer_utils import schema_value_statement
from snowflake.snowpark._internal.analyzer.expression import Attribute, UnresolvedAttribute
from snowflake.snowpark._internal.analyzer.metadata_utils import PlanMetadata
from snowflake.snowpark._internal.analyzer.snowflake_plan import SnowflakePlan, SnowflakePlanBuilder
from snowflake.snowpark._internal.analyzer.snowflake_plan_node import SnowflakeValues
from snowflake.snowpark._internal.analyzer.table_function import TableFunctionJoin
from snowflake.snowpark._internal.analyzer.unary_expression import Alias, UnresolvedAlias
from snowflake.snowpark._internal.utils import quote_name
from snowflake.snowpark.types import DataType, StringType, StructField, StructType

_SEED = "_evalhouse_columns"
_FLATTEN_COLUMNS = ['"SEQ"', '"KEY"', '"PATH"', '"INDEX"', '"VALUE"', '"THIS"']
_is_creating_literals = ContextVar("is_creating_literals", default=False)


def seed(table: DataFrame, names: Sequence[str]) -> None:
    """Mark a table as ours, and give it the names of its columns, in their order. With none it stays unmarked.

    For a query, give the names of what it selects from.
    """
    if isinstance(table._select_statement, selects.SelectStatement):
        setattr(table._select_statement.from_, _SEED, [quote_name(name) for name in names])


def create_literal_rows(session: Session, rows: list[list[object]], schema: StructType) -> DataFrame:
    """`create_dataframe`, with the result marked as ours."""
    token = _is_creating_literals.set(True)
    try:
        frame: DataFrame = session.create_dataframe(rows, schema)
        get_names(frame)  # Leaves the mark.
        return frame
    finally:
        _is_creating_literals.reset(token)


def get_names(rows: DataFrame) -> list[str] | None:
    """The quoted names of a frame's columns; None if it is not ours, or only the warehouse can tell."""
    return _derive_names(rows._plan)


def prepare_insert(rows: DataFrame, columns: Sequence[str]) -> DataFrame:
    """The frame for one INSERT of these columns, or of all. It reads the names in its schema and not the types."""
    if (names := get_names(rows)) is None:
        return rows.select(columns) if columns else rows
    names = list(map(quote_name, columns)) or names
    rows = rows.select(names)  # Engines differ on the order of the columns after a join with USING.
    rows._plan._metadata = PlanMetadata([Attribute(name, StringType()) for name in names], None)
    return rows


def save_temporary(rows: DataFrame, name: str) -> None:
    """Store rows in a new temporary table. Snowpark would describe them first, only to spell out the types."""
    if get_names(rows) is None or len(rows._plan.queries) > 1:
        rows.write.save_as_table(name, table_type="temporary")
    else:
        (query,) = rows._plan.queries
        rows.session.sql(f"CREATE TEMPORARY TABLE {name} AS {query.sql}", query.params or None).collect()


def _derive_names(node: Any) -> list[str] | None:
    if seeded := getattr(node, _SEED, None):
        return list(seeded)
    match node:
        case SnowflakeValues() if _is_creating_literals.get():
            setattr(node, _SEED, [column.name for column in node.output])
            return _derive_names(node)
        case SnowflakePlan():
            return _derive_names(node.source_plan)
        case selects.SelectSnowflakePlan() | selects.SelectTableFunction():
            return _derive_names(node.snowflake_plan)
        case selects.SetStatement():
            return _derive_names(node.set_operands[0].selectable)
        case unary.Filter() | unary.Sort():
            return _derive_names(node.child)
        case unary.Aggregate():
            return _derive_names(node.child) and _name_expressions(node.aggregate_expressions)
        case selects.SelectStatement():
            return _name_select(node)
        case binary.Join():
            return _name_join(node)
        case TableFunctionJoin() if node.table_function.func_name.lower() == "flatten":
            left = _derive_names(node.children[0])
            return left + _FLATTEN_COLUMNS if left and node.left_cols == node.right_cols == ["*"] else None
    return None


def _name_select(select: Any) -> list[str] | None:
    below = _derive_names(select.from_)
    if below is None or not select.has_projection:
        return below
    if select._column_states is not None:
        return _name_expressions(select._column_states.projection)
    return _name_expressions(select.projection or [None])


def _name_expressions(expressions: Sequence[Any]) -> list[str] | None:
    """None if any has no name of its own, since the warehouse makes one up."""
    named: list[Any] = [each.child if isinstance(each, UnresolvedAlias) else each for each in expressions]
    for each in named:
        if not isinstance(each, Alias | Attribute | UnresolvedAttribute) or getattr(each, "is_sql_text", False):
            return None
    return [quote_name(each.name) for each in named]


def _name_join(join: Any) -> list[str] | None:
    left, right = _derive_names(join.left), _derive_names(join.right)
    if (left is None and right is None) or isinstance(join.join_type, binary.NaturalJoin):
        return None
    left = left or join.left.quoted_identifiers
    if isinstance(join.join_type, binary.LeftSemi | binary.LeftAnti):
        return left
    keys = [quote_name(name) for name in getattr(join.join_type, "using_columns", ())]
    return keys + [name for name in (*left, *(right or join.right.quoted_identifiers)) if name not in keys]


def _get_schema_query(plan: SnowflakePlan) -> str:
    """A query with the plan's columns: its own, if it is ours. Snowpark would describe it to write a shorter one."""
    return str(plan.schema_query) if _derive_names(plan) else schema_value_statement(plan.attributes)


_snowparks_column_states: Any = vars(selects.Selectable)["column_states"]
_snowparks_union_schema: Any = vars(selects.SetStatement)["schema_query"]
_snowparks_build_binary = SnowflakePlanBuilder.build_binary
_snowparks_columns: Any = vars(DataFrame)["columns"]
_snowparks_distinct = DataFrame.distinct
_snowparks_in = Column.in_
_snowparks_node_id: Any = vars(snowflake_plan)["encode_node_id_with_query"]


def _get_columns(rows: DataFrame) -> list[str]:
    names = get_names(rows)
    return [StructField(name, DataType()).name for name in names] if names else list(_snowparks_columns.fget(rows))


@wraps(_snowparks_distinct)
def _distinct(rows: DataFrame, *arguments: Any, **options: Any) -> Any:
    names = get_names(rows)
    return rows.group_by(*names).agg() if names else _snowparks_distinct(rows, *arguments, **options)


@wraps(_snowparks_in)
def _in(column: Column, *values: Any, **options: Any) -> Any:
    """Snowpark reads a subquery's schema only to count its columns, so it gets a copy that has the names."""
    if len(values) == 1 and isinstance(values[0], DataFrame) and (names := get_names(values[0])):
        values = (copy.copy(values[0]),)
        vars(values[0])["schema"] = StructType([StructField(name, DataType()) for name in names])
    return _snowparks_in(column, *values, **options)


def _get_column_states(node: Any) -> Any:
    if node._column_states is None and (names := _derive_names(node)):
        columns = [Attribute(name, DataType()) for name in names]
        aliases = node.df_aliased_col_name_to_real_col_name
        node._column_states = selects.initiate_column_states(columns, node.analyzer, aliases)
    return _snowparks_column_states.fget(node)


def _get_union_schema(union: Any) -> str:
    if not _derive_names(union):
        return str(_snowparks_union_schema.fget(union))
    queries = [f"({_get_schema_query(each.selectable.snowflake_plan)})" for each in union.set_operands]
    rest = zip(union.set_operands[1:], queries[1:], strict=True)
    return queries[0] + "".join(f"{each.operator}{query}" for each, query in rest)


def _build_binary(builder: Any, write: Callable[[str, str], str], left: Any, right: Any, source_plan: Any) -> Any:
    if builder._skip_schema_query or not (_derive_names(left) or _derive_names(right)):
        return _snowparks_build_binary(builder, write, left, right, source_plan)
    builder = copy.copy(builder)  # Other threads share the Session's.
    builder._skip_schema_query = True
    plan = _snowparks_build_binary(builder, write, left, right, source_plan)
    plan.schema_query = write(_get_schema_query(left), _get_schema_query(right))
    return plan


def _identify_plan(plan: Any) -> str:
    """Snowpark hashes each plan's text and bound values, but only its search for repeated subqueries needs that."""
    return str(_snowparks_node_id(plan) if plan.session.cte_optimization_enabled else id(plan))


for _owner, _name, _hook in (
    (Column, "in_", _in),
    (Column, "isin", _in),
    (DataFrame, "columns", _snowparks_columns.getter(_get_columns)),
    (DataFrame, "distinct", _distinct),
    (selects.Selectable, "column_states", _snowparks_column_states.getter(_get_column_states)),
    (selects.SetStatement, "schema_query", _snowparks_union_schema.getter(_get_union_schema)),
    (SnowflakePlanBuilder, "build_binary", _build_binary),
    (snowflake_plan, "encode_node_id_with_query", _identify_plan),
    # Snowpark seeds ten generators to name each query that it builds, which takes a quarter of its time.
    (snowflake_plan, "generate_random_alphanumeric", partial(secrets.token_hex, 8)),
    # It also draws a UUID for each mention of a column, where any number that is unique in the process will do.
    (expression, "uuid", SimpleNamespace(uuid4=itertools.count(1).__next__)),
):
    setattr(_owner, _name, _hook)
