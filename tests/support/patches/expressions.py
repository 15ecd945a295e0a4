"""Mend local testing mode's expressions: SQL's NULL logic, exact aggregates, and rows that stay aligned.

Local testing mode still plans and runs every query. `scalar` and `aggregate` add a function that it lacks.
"""

import json
import math
import operator
from decimal import Decimal

import numpy as np
import pandas as pd
from snowflake.snowpark import types as T
from snowflake.snowpark._internal.analyzer import binary_expression as binary
from snowflake.snowpark._internal.analyzer import expression, unary_expression
from snowflake.snowpark._internal.analyzer.expression import derive_dependent_columns
from snowflake.snowpark._internal.analyzer.select_statement import initiate_column_states
from snowflake.snowpark.mock import ColumnEmulator, ColumnType, TableEmulator, _connection, _plan
from snowflake.snowpark.mock._select_statement import MockSelectStatement

SCALARS, AGGREGATES = {}, {}
JSON_TYPES = (T.VariantType, T.ArrayType, T.MapType)
_FLOATS, _INTEGERS = (T.DoubleType, T.FloatType), (T.LongType, T.IntegerType)
_calculate, _call, _execute = _plan.calculate_expression, _plan.handle_function_expression, _plan.execute_mock_plan


def scalar(name, returns=None, *, strict=True):
    """Add a function of one row's values. It has its first argument's type by default; if strict, NULL gives NULL."""
    return lambda function: SCALARS.setdefault(name.lower(), (function, returns, strict))[0]


def aggregate(name, returns=None, *, empty=None):
    """Add a function of a group's values that are not NULL."""
    return lambda function: AGGREGATES.setdefault(name, (function, returns, empty))[0]


def _plain(value):
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return None if value is pd.NA or value is pd.NaT or (isinstance(value, float) and math.isnan(value)) else value


def _cells(values, kind):
    cells = np.empty(len(values), dtype=object)
    for place, value in enumerate(map(_plain, values)):
        cells[place] = int(value) if isinstance(value, float) and isinstance(kind, _INTEGERS) else value
    return cells


def _column(values, kind, index=None):
    dtype = bool if isinstance(kind, T.BooleanType) and not values else object  # An empty mask must still be a mask.
    return ColumnEmulator(data=_cells(values, kind), index=index, dtype=dtype, sf_type=ColumnType(kind, True))


def _kind(*columns):
    kinds = [column.sf_type.datatype for column in columns if column.sf_type]
    kinds = [kind for kind in kinds if not isinstance(kind, T.NullType)] or [T.NullType()]
    kind = next((kind for kind in kinds if isinstance(kind, _FLOATS)), kinds[0])
    return T.StringType() if isinstance(kind, T.StringType) else kind


def _rowwise(function, columns, kind, index, strict=True):
    rows = zip(*([_plain(value) for value in column] for column in columns), strict=True)
    return _column([None if strict and any(v is None for v in row) else function(*row) for row in rows], kind, index)


def json_of(value):
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"), default=str)


def _cast(value, to, lenient):
    if isinstance(to, T.StringType):
        text = json_of(value) if isinstance(value, list | dict | bool) else str(value)
        return text.removesuffix(".0") if isinstance(value, float) else text
    try:
        number = float(value) if isinstance(to, _FLOATS) else Decimal(str(int(value) if value in (0, 1) else value))
    except (ValueError, ArithmeticError):
        if lenient:
            return None
        raise
    return number if isinstance(to, _FLOATS) else int(number.to_integral_value("ROUND_HALF_UP"))


def _logic(deciding):
    def combine(*values):
        truths = [None if value is None else bool(value) for value in values]
        return deciding if deciding in truths else None if None in truths else not deciding

    return combine


_BOOLEAN = T.BooleanType()
_OPERATORS = {
    binary.EqualTo: (operator.eq, _BOOLEAN, True),
    binary.NotEqualTo: (operator.ne, _BOOLEAN, True),
    binary.GreaterThan: (operator.gt, _BOOLEAN, True),
    binary.GreaterThanOrEqual: (operator.ge, _BOOLEAN, True),
    binary.LessThan: (operator.lt, _BOOLEAN, True),
    binary.LessThanOrEqual: (operator.le, _BOOLEAN, True),
    binary.EqualNullSafe: (operator.eq, _BOOLEAN, False),
    binary.And: (_logic(False), _BOOLEAN, False),
    binary.Or: (_logic(True), _BOOLEAN, False),
    binary.Add: (operator.add, None, True),
    binary.Subtract: (operator.sub, None, True),
    binary.Multiply: (operator.mul, None, True),
    binary.Divide: (operator.truediv, T.DoubleType(), True),
    unary_expression.Not: (operator.not_, _BOOLEAN, True),
    unary_expression.UnaryMinus: (operator.neg, None, True),
    unary_expression.IsNull: (lambda value: value is None, _BOOLEAN, False),
    unary_expression.IsNotNull: (lambda value: value is not None, _BOOLEAN, False),
    unary_expression.IsNaN: (math.isnan, _BOOLEAN, True),
}


def _case(exp, rows, evaluate):
    """Each branch sees only its own rows, as a guard before a division needs."""
    values, parts, left = [None] * len(rows), [], list(range(len(rows)))
    for condition, branch in [*exp.branches, *([(None, exp.else_value)] if exp.else_value else [])]:
        truths = evaluate(condition, rows.iloc[left]) if condition else [True] * len(left)
        taken = [place for place, truth in zip(left, truths, strict=True) if _plain(truth)]
        parts.append(evaluate(branch, rows.iloc[taken]))
        for place, value in zip(taken, parts[-1], strict=True):
            values[place] = value
        left = sorted(set(left) - set(taken))
    return _column(values, _kind(*parts), rows.index)


def calculate_expression(exp, rows, analyzer, aliases, *, keep_literal=False):
    def evaluate(child, part=rows):
        return calculate_expression(child, part, analyzer, aliases)

    def apply(function, kind, strict, children):
        columns = [evaluate(child) for child in children]
        return _rowwise(function, columns, kind or _kind(*columns), columns[0].index, strict)

    if type(exp) in _OPERATORS:
        return apply(*_OPERATORS[type(exp)], [exp.left, exp.right] if hasattr(exp, "left") else [exp.child])
    if isinstance(exp, expression.CaseWhen):
        return _case(exp, rows, evaluate)
    if isinstance(exp, expression.InExpression) and all(isinstance(v, expression.Literal) for v in exp.values):
        return apply(lambda value: value in [v.value for v in exp.values], _BOOLEAN, True, [exp.columns])
    if isinstance(exp, unary_expression.Cast) and isinstance(exp.to, (T.StringType, *_FLOATS, *_INTEGERS)):
        return apply(lambda value: _cast(value, exp.to, exp.try_), exp.to, True, [exp.child])
    if isinstance(exp, unary_expression.Cast) and isinstance(exp.to, JSON_TYPES):
        return apply(lambda value: value, exp.to, True, [exp.child])
    if isinstance(exp, expression.SubfieldString | expression.SubfieldInt):
        return apply(lambda value: SCALARS["get"][0](value, exp.field), T.VariantType(), True, [exp.child])
    return _calculate(exp, rows, analyzer, aliases, keep_literal=keep_literal)


def handle_function_expression(exp, rows, analyzer, aliases, current_row=None):
    name = exp.name.lower()
    if name not in SCALARS and name not in AGGREGATES:
        return _call(exp, rows, analyzer, aliases, current_row)
    children = [expression.Literal(1) if isinstance(child, expression.Star) else child for child in exp.children]
    columns = [calculate_expression(child, rows, analyzer, aliases) for child in children]
    if name in SCALARS:
        function, kind, strict = SCALARS[name]
        return _rowwise(function, columns, kind or _kind(*columns), columns[0].index, strict)
    function, kind, empty = AGGREGATES[name]
    values = [value for value in map(_plain, columns[0]) if value is not None]
    values = list(dict.fromkeys(values)) if exp.is_distinct else values
    return _column([function(values) if values else empty], kind or _kind(*columns))


def execute_mock_plan(plan, expr_to_alias=None):
    """Run a query step once for each state of the tables: it is otherwise run again for each later one."""
    step = getattr(plan, "source_plan", plan)
    if not isinstance(step, MockSelectStatement):
        return _tidied(_execute(plan, expr_to_alias))
    tables = list(step.analyzer.session._conn.entity_registry.table_registry.values())
    aliases = plan.expr_to_alias if expr_to_alias is None else expr_to_alias
    seen, table, added = vars(step).get("last_run", ((), None, None))
    if table is None or list(map(id, seen)) != list(map(id, tables)):
        table = _tidied(_execute(plan, aliases))
        step.last_run = tables, table, (added := dict(aliases))
    aliases.update(added)
    return table.copy()


def _tidied(table):
    """Number a step's rows afresh, and keep its values as Python's own, with None for NULL."""
    if not isinstance(table, TableEmulator) or table.columns.has_duplicates:
        return table
    cells, types = table.to_numpy(dtype=object, copy=True), {}
    for place, name in enumerate(table.columns):
        sf_type = table.sf_types.get(name) or table.sf_types_by_col_index.get(place)
        types[name] = ColumnType(sf_type.datatype if sf_type else T.NullType(), True)
        cells[:, place] = _cells(cells[:, place], types[name].datatype)
    return TableEmulator(cells, columns=table.columns, sf_types=types, dtype=object)


def select(self, columns):
    """Never merge a projection into the step before it, and let a bare * stand for that step's columns."""
    stars = [getattr(column, "child", column) for column in columns]
    projection = [
        star if isinstance(star, expression.Star) and not star.expressions else column
        for star, column in zip(stars, columns, strict=True)
    ]
    step = MockSelectStatement(projection=projection, from_=self, analyzer=self.analyzer)
    step._column_states = initiate_column_states(step.attributes, self.analyzer, {})
    return step


def sort(self, keys):
    """Let ORDER BY use columns that the projection leaves out, as SQL does."""
    if self.has_clause or derive_dependent_columns(*keys) <= {attribute.name for attribute in self.attributes}:
        return MockSelectStatement(from_=self, order_by=keys, analyzer=self.analyzer)
    return select(MockSelectStatement(from_=self.from_, order_by=keys, analyzer=self.analyzer), self.projection)


MockSelectStatement.sort = sort
MockSelectStatement.select = select
MockSelectStatement.flatten_disabled = property(lambda _: True, lambda *_: None)
_plan.calculate_expression = calculate_expression
_plan.handle_function_expression = handle_function_expression
_plan.execute_mock_plan = _connection.execute_mock_plan = execute_mock_plan
