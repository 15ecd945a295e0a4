"""Read the paths of a spec, and outputs that are not text, from the columns of a user's table."""

from collections.abc import Mapping
from dataclasses import asdict

from snowflake.snowpark import Column, DataFrame, Window
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T

from evalhouse_core.names import quote_identifier
from evalhouse_core.text import json_text
from evalhouse_procedures.storage.expressions import build_object, get_value
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.cell_paths import (
    EXPECTED_KEY,
    MAY_FIND_NOTHING,
    OUTPUT_KEY,
    CellPath,
    CellSources,
    describe_empty_path,
    is_projection,
    list_columns,
)

JSON_TYPES = (T.VariantType, T.ArrayType, T.MapType, T.StructType)
_FOUND = "EH_FOUND_BY_PATHS"


def add_path_columns(
    store: Store, table: DataFrame, sources: CellSources, types: Mapping[str, T.DataType]
) -> tuple[DataFrame, dict[str, Column], list[Column]]:
    """The table, a VARIANT over it for each key that READ_PATHS reads, and a problem for each path that no row has."""
    paths = {key: source for key, source in sources.items() if isinstance(source, CellPath)}
    read: CellSources = dict(paths)
    if isinstance(output := sources.get(OUTPUT_KEY), str) and isinstance(types[output], JSON_TYPES):
        read[OUTPUT_KEY] = output
    if not read:
        return table, {}, []

    sent = read | {key: sources[key] for key in [EXPECTED_KEY] if key in sources and OUTPUT_KEY in read}
    cells = {name: F.to_variant(quote_identifier(name)) for name in list_columns(sent)}
    described = {key: source if isinstance(source, str) else asdict(source) for key, source in sent.items()}
    found = store.function("READ_PATHS", F.to_json(build_object(cells)), F.lit(json_text(described)))
    values = {key: get_value(F.col(_FOUND), key) for key in read}
    problems: list[Column] = [
        F.when(
            F.count(_drop_empty_list(values[key], path)).over(Window.partition_by()) == 0,
            F.lit(f"{describe_empty_path(key, path.text)} Keys match in their own letter case."),
        )
        for key, path in paths.items()
        if key != MAY_FIND_NOTHING
    ]
    return table.select("*", F.parse_json(found).alias(_FOUND)), values, problems


def _drop_empty_list(found: Column, path: CellPath) -> Column:
    return F.when(F.to_json(found) != "[]", found) if is_projection(path.text) else found
