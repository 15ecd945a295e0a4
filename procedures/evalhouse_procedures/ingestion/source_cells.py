"""Read the cells of a table or view as a record's fields, and find those that cannot be read."""

from dataclasses import dataclass

from snowflake.snowpark import Column, DataFrame, Table
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T
from snowflake.snowpark.exceptions import SnowparkClientException

from evalhouse_core.dataset_spec import UPLOAD_ROW_INDEX, Role, get_field, upload_columns
from evalhouse_core.errors import NotFoundError
from evalhouse_core.inline_rows import InlineRows
from evalhouse_core.names import quote_identifier, unquote_identifier
from evalhouse_core.text import MAX_TEXT_LENGTH
from evalhouse_procedures.ingestion.inline_source import find_function, name_result, open_inline
from evalhouse_procedures.ingestion.path_columns import JSON_TYPES, add_path_columns
from evalhouse_procedures.storage.cases import split_input_keys
from evalhouse_procedures.storage.expressions import COUNT, NUMBER, TEXT, build_object
from evalhouse_procedures.storage.known_columns import seed
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.cell_paths import CellSources, match_sources

_NO_NUMBER = ["", "na", "n/a", "#n/a", "nan", "null", "none"]
_NO_ERROR = [*_NO_NUMBER, "false", "0", "0.0", "no", "-", "[]", "{}"]
_ONE = ["true", "pass", "passed", "yes"]
_ZERO = ["false", "fail", "failed", "no"]
_LARGEST = {Role.COUNT: 1e15, Role.NUMBER: 1e100, Role.SCORE: 1e100}
_FLOATS = (T.DoubleType, T.FloatType)
_NUMBERS = (*_FLOATS, T.LongType, T.IntegerType, T.ShortType, T.ByteType, T.DecimalType)
Range = tuple[float | None, float | None]


def column_types(table: Table, name: str) -> dict[str, T.DataType]:
    """The type of each column of a user's table, or a refusal if it cannot be read. This is its only describe."""
    try:
        seed(table, table.schema.names)
        return {unquote_identifier(field.name): field.datatype for field in table.schema.fields}
    except SnowparkClientException as error:
        if "does not exist" not in str(error):
            raise
        raise NotFoundError(
            f"Table or view {name} does not exist, or your role may not read it. "
            "A name with no schema is looked up in your current one."
        ) from None


def read_cells(
    store: Store, spec: dict[str, str], origin: str | InlineRows, scores: dict[str, str], ranges: dict[str, Range]
) -> tuple[DataFrame, dict[str, Column]]:
    """A table, and expressions over it for the spec's fields, for PROBLEM and, if its rows are in order, ROW_INDEX."""
    if isinstance(origin, InlineRows):
        table, types = open_inline(store, spec, origin)
    else:
        table = store.session.table(origin)
        types = column_types(table, origin)
    uploaded = UPLOAD_ROW_INDEX in types
    sources: CellSources = {**upload_columns(spec)} if uploaded else match_sources(spec, list(types), str(origin))
    table, nested, problems = add_path_columns(store, table, sources, types)
    columns = {key: name for key, name in sources.items() if isinstance(name, str)}
    cells = {key: _Cell(F.col(quote_identifier(name)), types[name], spec[key]) for key, name in columns.items()}
    cells |= {key: _Cell(value, T.VariantType(), spec[key]) for key, value in nested.items()}

    values: dict[str, Column] = {}
    metadata: dict[str, Column] = {}
    for key in sorted(spec):
        field, cell = get_field(key), cells[key]
        function = find_function(field)
        if isinstance(origin, InlineRows) and function:
            result = F.col(name_result(function, columns[key]))
            values |= split_input_keys(result) if function == "INPUT_KEYS" else {}
        elif function:
            result = store.function(function, cell.text())
        if field.role in _LARGEST:
            value, problem = cell.number(field.role, ranges.get(field.target) if field.role is Role.SCORE else None)
        elif function == "TOOL_CALL_LIST":
            value, problem = cell.tool_calls(result)
        elif function == "CONTEXT_LIST":
            value, problem = F.to_array(F.parse_json(result)), cell.too_long()
        else:
            value, problem = cell.value(field.role, field.target), cell.too_long()
        problems.append(problem)
        if field.role is Role.METADATA:
            metadata[field.target] = value
        else:
            values[scores[field.target] if field.role is Role.SCORE else field.target] = value
    if metadata:
        values["METADATA"] = build_object(metadata)
    values["PROBLEM"] = F.coalesce(*problems, F.lit(None).cast(TEXT))
    if uploaded:
        values["ROW_INDEX"] = F.col(UPLOAD_ROW_INDEX)
        values["PROBLEM"] = F.concat(
            F.lit("Row "), (values["ROW_INDEX"] + 1).cast(TEXT), F.lit(": "), values["PROBLEM"]
        )
    return table, values


def _spell_number(word: Column, role: Role) -> Column:
    """A score of 85% as 85e-2, which is exact, and an amount of $2 as 2."""
    if role is Role.SCORE:
        return F.when(F.contains(word, F.lit("%")), F.concat(F.trim(word, F.lit("% ")), F.lit("e-2"))).otherwise(word)
    return F.trim(word, F.lit("$ "))


@dataclass(frozen=True)
class _Cell:
    """A source column, and the expressions that read it. A problem is a sentence, or NULL for a good cell."""

    column: Column
    kind: T.DataType
    name: str

    def present(self) -> Column:
        if isinstance(self.kind, JSON_TYPES):
            return F.to_variant(self.column)  # A structured type, as Iceberg tables have, casts to no text itself.
        return F.when(~F.equal_nan(self.column), self.column) if isinstance(self.kind, _FLOATS) else self.column

    def text(self) -> Column:
        return self.column if isinstance(self.kind, T.StringType) else self.present().cast(TEXT)

    def value(self, role: Role, target: str) -> Column:
        if role is Role.METADATA and isinstance(self.kind, (*_NUMBERS, *JSON_TYPES, T.BooleanType)):
            return self.present()
        if role is not Role.METADATA and target == "ERROR":
            return F.when(~F.lower(F.trim(self.text())).isin(_NO_ERROR), self.text())
        if role is Role.METADATA or target in ("INPUT_ID", "SESSION_ID"):
            return F.when(F.trim(self.text()) != "", self.text())
        return self.text()

    def tool_calls(self, calls: Column) -> tuple[Column, Column]:
        """The cell's list of calls, and its problem, from what TOOL_CALL_LIST gives for it."""
        wanted = 'a list of tool calls such as [{"name": "refund", "arguments": {"order": 7}}]'
        unread = calls.is_null() & ~F.lower(F.trim(self.text())).isin(_NO_NUMBER)
        return F.to_array(F.parse_json(calls)), F.coalesce(
            self.too_long(), F.when(unread, self._describe_problem(wanted))
        )

    def too_long(self) -> Column:
        message = f"column {self.name!r} holds a text past the limit of {MAX_TEXT_LENGTH:,} characters."
        return F.when(F.length(self.text()) > MAX_TEXT_LENGTH, F.lit(message))

    def number(self, role: Role, declared: Range | None) -> tuple[Column, Column]:
        """The cell's number, and its problem."""
        if isinstance(self.kind, _NUMBERS):
            value = self.present().cast(NUMBER)
            filled = value.is_not_null()
        else:
            word = F.lower(F.trim(self.text()))
            filled = word.is_not_null() & ~word.isin(_NO_NUMBER)
            digits = word if role is Role.COUNT else _spell_number(word, role)
            value = F.when(word.isin(_ONE), 1.0).when(word.isin(_ZERO), 0.0)
            value = value.when(filled, digits.try_cast(NUMBER)).cast(NUMBER)

        low, high = declared or (None, None)
        least = low if low is not None else -_LARGEST[role] if role is Role.SCORE else 0.0
        good = value.is_not_null() & (value >= least) & (value <= (_LARGEST[role] if high is None else high))
        wanted = "a finite number" if role is Role.SCORE else "a number of 0 or more"
        if role is Role.COUNT:
            good, wanted = good & (value == F.floor(value)), "a whole number of 0 or more"
        elif (low, high) != (None, None):
            wanted = f"a number in the metric's declared range, {low} to {high}"
        problem = F.when(filled & ~good, self._describe_problem(wanted))
        return F.when(good, value).cast(COUNT) if role is Role.COUNT else value, problem

    def _describe_problem(self, wanted: str) -> Column:
        shown = F.substring(self.text(), 1, 80)
        return F.concat(F.lit(f"column {self.name!r} holds '"), shown, F.lit(f"', which is not {wanted}."))
