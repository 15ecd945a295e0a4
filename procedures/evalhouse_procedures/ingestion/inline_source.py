"""Rows that came in the CALL, as a source. They need no copy, since what our UDFs give for them is computed here."""

from collections.abc import Mapping

import pandas as pd
from snowflake.snowpark import DataFrame
from snowflake.snowpark.types import DataType

from evalhouse_core.dataset_spec import UPLOAD_ROW_INDEX, Field, Role, get_field, upload_columns
from evalhouse_core.errors import InvalidArgumentError, format_names
from evalhouse_core.inline_rows import InlineRows
from evalhouse_procedures.storage.expressions import TEXT, make_schema
from evalhouse_procedures.storage.store import INLINE_TYPES, Store
from evalhouse_udfs.context_cells import context_lists
from evalhouse_udfs.keys import joined_keys
from evalhouse_udfs.tool_call_cells import tool_call_lists

_HANDLERS = {"INPUT_KEYS": joined_keys, "CONTEXT_LIST": context_lists, "TOOL_CALL_LIST": tool_call_lists}


def find_function(field: Field) -> str | None:
    """The UDF that is applied to a field's cells, if any."""
    if field.role is Role.CONTEXTS:
        return "TOOL_CALL_LIST" if field.target.endswith("TOOL_CALLS") else "CONTEXT_LIST"
    return "INPUT_KEYS" if field.role is Role.TEXT and field.target == "INPUT" else None


def name_result(function: str, column: str) -> str:
    """The column that holds a UDF's results for another column."""
    return f"{function}_OF_{column}"


def open_inline(store: Store, spec: Mapping[str, str], sent: InlineRows) -> tuple[DataFrame, dict[str, DataType]]:
    """The rows as an uploaded table with a column for each UDF's results, and the columns' types."""
    columns = upload_columns(spec)
    types: dict[str, DataType] = {name: INLINE_TYPES[kind] for name, kind in sent.columns}
    if [name for name, _ in sent.columns] != (wanted := [*columns.values(), UPLOAD_ROW_INDEX]):
        raise InvalidArgumentError(
            f"source_rows needs the columns {format_names(wanted)}. From SQL, give source_table."
        )
    rows = [list(row) for row in sent.rows]
    for place, (key, name) in enumerate(columns.items()):
        if function := find_function(get_field(key)):
            if types[name] != TEXT or not all(isinstance(row[place], str | None) for row in sent.rows):
                raise InvalidArgumentError(f"Column {name} of source_rows must hold text.")
            types[name_result(function, name)] = TEXT
            results = _HANDLERS[function](pd.DataFrame([[row[place]] for row in rows], columns=[0]))
            for row, result in zip(rows, results.tolist(), strict=True):
                row.append(result)
                if function == "CONTEXT_LIST":  # Only the result is read, and contexts are most of a statement's size.
                    row[place] = None
    return store.packed_rows(rows, make_schema(types)), types
