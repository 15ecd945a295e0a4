"""COPY INTO a stage, as one CSV file."""

from sqlglot import exp

from evalhouse_embedded.database.result_sets import Result, find_columns, run_and_count
from evalhouse_embedded.dialect.identifiers import literal
from evalhouse_embedded.dialect.sql_errors import sql_error, unsupported_error
from evalhouse_embedded.dialect.syntax import Statement, parse
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.statements.stage_sql import locate
from evalhouse_embedded.translation.translator import Translation

_DEFAULTS = {
    "TYPE": "CSV",
    "COMPRESSION": "GZIP",
    "FIELD_DELIMITER": ",",
    "FIELD_OPTIONALLY_ENCLOSED_BY": "NONE",
    "NULL_IF": "\\N",
    "HEADER": "FALSE",
    "SINGLE": "FALSE",
    "OVERWRITE": "FALSE",
    "MAX_FILE_SIZE": "",
    "FILE_FORMAT": "",
}


def copy_into_stage(engine: Engine, statement: Statement) -> Result:
    if not (location := statement.take().text).startswith("@"):
        raise unsupported_error("COPY INTO a table")
    engine.require_writable("COPY INTO")
    folder, path = locate(engine, location)
    statement.expect("FROM")
    translation = Translation(engine, bound=statement.bound)
    query = translation.sql(parse(Statement("SELECT * FROM").tokens + statement.take_until(*_DEFAULTS, "PARTITION")))
    options = _read_options(statement)
    if not path or path.endswith("/"):
        path += "data"
    if options["SINGLE"] != "TRUE":
        path += "_0_0_0.csv" if options["COMPRESSION"] == "NONE" else "_0_0_0.csv.gz"
    file = folder / path
    if file.exists() and options["OVERWRITE"] != "TRUE":
        raise sql_error(f"Files already existing at the unload destination: {location}. Use OVERWRITE = TRUE.", 1030)
    file.parent.mkdir(parents=True, exist_ok=True)
    with engine.connect("read", translation.sources()) as duck:
        names = [column.name for column in find_columns(duck, query)]
        rows = run_and_count(duck, _write_copy(query, names, str(file), options))
    return Result.of(["rows_unloaded", "input_bytes", "output_bytes"], [[rows, *[file.stat().st_size] * 2]])


def _read_options(statement: Statement) -> dict[str, str]:
    given = statement.take_options()
    options = _DEFAULTS | given
    csv = options["TYPE"].upper() == "CSV" and options["COMPRESSION"].upper() in ("AUTO", "GZIP", "NONE")
    if not csv or options["FILE_FORMAT"] or given.keys() - _DEFAULTS.keys():
        raise unsupported_error(f"COPY INTO a stage with options other than these, for CSV: {', '.join(_DEFAULTS)}")
    return options | {name: options[name].upper() for name in ("COMPRESSION", "HEADER", "SINGLE", "OVERWRITE")}


def _write_copy(query: str, names: list[str], file: str, options: dict[str, str]) -> str:
    # With no enclosing character Snowflake escapes a delimiter within a value. DuckDB cannot, and quotes the value.
    quote = options["FIELD_OPTIONALLY_ENCLOSED_BY"].upper().replace("NONE", '"')
    listed = ", ".join(f"#{place} AS {exp.to_identifier(name, quoted=True)}" for place, name in enumerate(names, 1))
    return (
        f"COPY (SELECT {listed} FROM ({query})) TO {literal(file)} (FORMAT csv, HEADER {options['HEADER'] == 'TRUE'},"
        f" DELIMITER {literal(options['FIELD_DELIMITER'])}, QUOTE {literal(quote)}, ESCAPE {literal(quote)},"
        f" NULLSTR {literal(options['NULL_IF'].partition(',')[0])},"
        f" COMPRESSION {'none' if options['COMPRESSION'] == 'NONE' else 'gzip'})"
    )
