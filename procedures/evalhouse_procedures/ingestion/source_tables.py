"""Read a table or view as records, and find the cells that cannot be read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from snowflake.snowpark import Column, DataFrame, Row, Table, Window
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T
from snowflake.snowpark.exceptions import SnowparkClientException

from evalhouse_core.dataset_spec import UPLOAD_ROW_INDEX, Role, get_field, upload_columns
from evalhouse_core.errors import ConflictError, InvalidArgumentError, InvalidDataError, NotFoundError
from evalhouse_core.inline_rows import InlineRows
from evalhouse_core.names import check_identifier, quote_identifier, unquote_identifier
from evalhouse_core.text import MAX_TEXT_LENGTH
from evalhouse_procedures.ingestion.dataset_rows import select_dataset_rows
from evalhouse_procedures.ingestion.inline_source import KEY_FUNCTIONS, list_functions, name_result, open_inline
from evalhouse_procedures.ingestion.path_columns import JSON_TYPES, add_path_columns
from evalhouse_procedures.storage.dataset_versions import load_run_dataset
from evalhouse_procedures.storage.expressions import TEXT, digest, project, union
from evalhouse_procedures.storage.known_columns import seed
from evalhouse_procedures.storage.records import COLUMNS, build_records
from evalhouse_procedures.storage.runs import StoredRun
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


@dataclass(frozen=True)
class Source:
    """A checked copy of a source.

    Attributes:
        rows: The columns of RECORDS, and one for each imported score. The same source gives the same RECORD_IDs.
        count: How many rows there are.
        batch_id: A digest of all the rows.
        scores: The column of `rows` for each imported score.
        is_ordered: Whether the rows have a ROW_INDEX, as a file's do and a table's do not.
    """

    rows: DataFrame
    count: int
    batch_id: str
    scores: dict[str, str]
    is_ordered: bool = False


def score_names(run: StoredRun) -> list[str]:
    """The scores that come with the run's source."""
    return sorted(field.target for field in map(get_field, run.config.dataset_spec) if field.role is Role.SCORE)


def name_score_columns(run: StoredRun) -> dict[str, str]:
    """The column of a source's rows for each imported score."""
    return {name: f"SCORE_{place}" for place, name in enumerate(score_names(run))}


@contextmanager
def read_source(store: Store, run: StoredRun, table_name: str | None) -> Iterator[Source]:
    """Copy the source once, and refuse it if any cell cannot be read. `table_name` defaults to the run's table."""
    if run.config.source_type == "DATASET":
        yield _read_dataset(store, run, table_name)
        return
    with copy_source(store, run, table_name, {}) as rows:
        yield check_source(run, rows, select_totals(rows).collect()[0])


@contextmanager
def copy_source(
    store: Store, run: StoredRun, origin: str | InlineRows | None, ranges: dict[str, Range]
) -> Iterator[DataFrame]:
    """The source's rows, unchecked, in a form that cannot change and that calls no UDF.

    `ranges` holds the declared range of imported scores.
    """
    scores = name_score_columns(run)
    table, values = read_cells(store, run.config.dataset_spec, _choose_origin(run, origin), scores, ranges)
    records = build_records(store, run, values, table)
    rows = _add_record_ids(records, list(scores.values()), "TURN" in values, "ROW_INDEX" in values)
    with nullcontext(rows) if isinstance(origin, InlineRows) else store.scratch(rows) as copy:
        yield copy


def select_totals(rows: DataFrame, *more: Column) -> DataFrame:
    """The one row that `check_source` reads."""
    totals = _count_problems(rows, F.sum(_hash_record_id()).alias("TOTAL"), F.count("ROW_INDEX").alias("PLACED"), *more)
    return totals.select("*", F.col("TOTAL").cast(TEXT).alias("FINGERPRINT")).drop("TOTAL")  # Too long for JSON.


def check_source(run: StoredRun, rows: DataFrame, totals: Row) -> Source:
    """Refuse a source that has no rows, or a cell that cannot be read."""
    _refuse_problems(totals, f"run {run.run_name!r}")
    return Source(
        rows, int(totals["N"]), f"{int(totals['FINGERPRINT']):x}", name_score_columns(run), totals["PLACED"] > 0
    )


def _read_dataset(store: Store, run: StoredRun, table_name: str | None) -> Source:
    """A dataset's version needs no copy and no check. Its rows have only the columns that a plan needs."""
    if table_name is not None:
        raise InvalidArgumentError(f"Run {run.run_name!r} takes its cases from a dataset: leave out source_table.")
    dataset = load_run_dataset(store, run)
    if not dataset.cases:
        raise InvalidDataError(f"Version {dataset.version} of dataset {dataset.name!r} has no cases.")
    return Source(select_dataset_rows(store, run, dataset), dataset.cases, dataset.dataset_id, {})


def check_rows(rows: DataFrame, owner: str, *totals: Column) -> Row:
    """Refuse rows if there are none, or if one has a PROBLEM. Returns their count as N, and the other totals."""
    (found,) = _count_problems(rows, *totals).collect()
    _refuse_problems(found, owner)
    return found


def _count_problems(rows: DataFrame, *more: Column) -> DataFrame:
    counts = F.count(F.lit(1)).alias("N"), F.count("PROBLEM").alias("BAD"), F.min("PROBLEM").alias("FIRST_PROBLEM")
    return rows.agg(*counts, *more)


def _refuse_problems(found: Row, owner: str) -> None:
    count, bad, problem = found["N"], found["BAD"], found["FIRST_PROBLEM"]
    if not count:
        raise InvalidDataError(f"The source of {owner} has no rows.")
    if bad:
        raise InvalidDataError(f"{problem} Rows with such a cell: {bad} of {count}. Nothing was stored.")


def select_batches(stored: DataFrame) -> DataFrame:
    """How many of the stored rows each source gave."""
    return stored.group_by("BATCH_ID").agg(F.count("RECORD_ID").alias("N"), F.max("ROW_INDEX").alias("LAST"))


def find_new_rows(
    stored: DataFrame,
    run: StoredRun,
    source: Source,
    append: bool,
    batches: Sequence[Row] | None = None,
    shared: int | None = None,
) -> tuple[DataFrame, int, int]:
    """Return the source's rows that `stored` lacks, the count of `stored`, and theirs. Call it under the lock.

    `batches` (the rows of `select_batches`) and `shared` (how many rows both have) are read unless they are given.
    """
    if batches is None:
        batches = select_batches(stored).collect()
    held = sum(int(batch["N"]) for batch in batches)
    changes = {"BATCH_ID": F.lit(source.batch_id)}
    rows, added = source.rows, source.count
    if any(batch["BATCH_ID"] == source.batch_id for batch in batches):
        added = 0
    elif held and append and shared != held:
        known = 0
        if not source.is_ordered:
            rows = _drop_known_rows(rows, stored)
            added = rows.count()
        elif known := _count_known_rows(rows, batches):
            rows, added = rows.filter(F.col("ROW_INDEX") >= known), added - known
        changes["RECORD_ID"] = digest([F.col("RECORD_ID"), F.lit(source.batch_id)])
        changes["ROW_INDEX"] = F.col("ROW_INDEX") + (1 - known + max(int(batch["LAST"] or 0) for batch in batches))
    elif held:
        rows = rows.join(stored.select("RECORD_ID"), "RECORD_ID", "anti")
        added = rows.count() if shared is None else source.count - shared
        if (lacking := held - (source.count - added)) > 0:
            raise ConflictError(
                f"Run {run.run_name!r} holds {lacking} records that this source lacks, or has in another place: new "
                "rows go after the old ones. To add all its rows beside them, pass append; to evaluate changed "
                "results, make a new run."
            )
    columns = [changes.get(name, F.col(name)).alias(name) for name in (*COLUMNS, *source.scores.values())]
    return rows.select(columns), held, added


def _count_known_rows(rows: DataFrame, batches: Sequence[Row]) -> int:
    """How many rows at the start of a file make up an earlier source, whose BATCH_ID is the sum of their hashes."""
    so_far = Window.order_by("ROW_INDEX").rows_between(Window.UNBOUNDED_PRECEDING, Window.CURRENT_ROW)
    sums = rows.select("ROW_INDEX", F.sum(_hash_record_id()).over(so_far).alias("TOTAL"))
    earlier = [str(int(batch["BATCH_ID"], 16)) for batch in batches if batch["BATCH_ID"]]
    ends = sums.filter(F.col("TOTAL").cast(TEXT).isin(earlier)).collect()
    return max((int(end["ROW_INDEX"]) + 1 for end in ends), default=0)


def _drop_known_rows(rows: DataFrame, stored: DataFrame) -> DataFrame:
    """A table's rows, less those of each earlier source that it holds whole. It has no order to find them by.

    A row was stored under its own RECORD_ID or, if it was appended, under a digest of that and its source's BATCH_ID.
    """
    asked = {"ASKED": digest([F.col("INPUT")])}
    sources = project(stored, ["BATCH_ID"], asked).distinct()
    tries = project(rows, ["RECORD_ID"], asked).join(sources, "ASKED")
    ids = (F.col("RECORD_ID"), digest([F.col("RECORD_ID"), F.col("BATCH_ID")]))
    tries = union([project(tries, ["RECORD_ID", "BATCH_ID"], {"STORED_ID": it}) for it in ids])
    count = F.count("RECORD_ID").over(Window.partition_by("BATCH_ID"))
    held = project(stored, ["BATCH_ID"], {"STORED_ID": F.col("RECORD_ID"), "HELD": count})
    found = project(tries.join(held, ["BATCH_ID", "STORED_ID"]), ["RECORD_ID", "HELD"], {"FOUND": count})
    new: DataFrame = rows.join(found.filter(F.col("FOUND") == F.col("HELD")).select("RECORD_ID"), "RECORD_ID", "anti")
    return new


def _hash_record_id() -> Column:
    return F.call_function("md5_number_lower64", F.col("RECORD_ID"))


def _choose_origin(run: StoredRun, origin: str | InlineRows | None) -> str | InlineRows:
    if not run.config.dataset_spec:
        raise InvalidArgumentError(f"Run {run.run_name!r} has an empty dataset_spec, so it takes traces and no rows.")
    if origin is not None:
        return origin if isinstance(origin, InlineRows) else check_identifier(origin, "source_table")
    if run.config.source_type != "TABLE":
        raise InvalidArgumentError(
            f"Run {run.run_name!r} has source_type 'DATAFRAME', so it needs its rows: "
            "pass input_df in Python, or source_table in SQL."
        )
    return run.config.dataset_name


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
    metadata: list[Column] = []
    for key in sorted(spec):
        field, cell = get_field(key), cells[key]
        results = {
            function: F.col(name_result(function, columns[key]))
            if isinstance(origin, InlineRows)
            else store.function(function, cell.text())
            for function in list_functions(field)
        }
        if isinstance(origin, InlineRows):
            values |= {function: results[function] for function in KEY_FUNCTIONS if function in results}
        if field.role in _LARGEST:
            value, problem = cell.number(field.role, ranges.get(field.target) if field.role is Role.SCORE else None)
        elif "TOOL_CALL_LIST" in results:
            value, problem = cell.tool_calls(results["TOOL_CALL_LIST"])
        elif "CONTEXT_LIST" in results:
            value, problem = F.to_array(F.parse_json(results["CONTEXT_LIST"])), cell.too_long()
        else:
            value, problem = cell.value(field.role, field.target), cell.too_long()
        problems.append(problem)
        if field.role is Role.METADATA:
            metadata += [F.lit(field.target), value]
        else:
            values[scores[field.target] if field.role is Role.SCORE else field.target] = value
    if metadata:
        values["METADATA"] = F.object_construct(*metadata)
    values["PROBLEM"] = F.coalesce(*problems, F.lit(None).cast(TEXT))
    if uploaded:
        values["ROW_INDEX"] = F.col(UPLOAD_ROW_INDEX)
        values["PROBLEM"] = F.concat(
            F.lit("Row "), (values["ROW_INDEX"] + 1).cast(TEXT), F.lit(": "), values["PROBLEM"]
        )
    return table, values


def _add_record_ids(rows: DataFrame, scores: list[str], has_turns: bool, ordered: bool) -> DataFrame:
    """Hash each row's content and position into RECORD_ID. The position tells identical rows (trials) apart."""
    content = ["CONTENT_HASH", "INPUT_ID", "SESSION_ID", *scores, *(["TURN"] if has_turns else [])]
    place = (
        F.col("ROW_INDEX") if ordered else F.row_number().over(Window.partition_by(content).order_by("CONTENT_HASH"))
    )
    record_id = digest([F.col("RUN_ID"), *map(F.col, content), place])
    others = [name for name in (*COLUMNS, *scores, "PROBLEM") if name != "RECORD_ID"]
    return rows.select(record_id.alias("RECORD_ID"), *others)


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
        shown = F.substring(self.text(), 1, 80)
        wanted = 'a list of tool calls such as [{"name": "refund", "arguments": {"order": 7}}]'
        problem = F.concat(F.lit(f"column {self.name!r} holds '"), shown, F.lit(f"', which is not {wanted}."))
        unread = calls.is_null() & ~F.lower(F.trim(self.text())).isin(_NO_NUMBER)
        return F.to_array(F.parse_json(calls)), F.coalesce(self.too_long(), F.when(unread, problem))

    def too_long(self) -> Column:
        message = f"column {self.name!r} holds a text past the limit of {MAX_TEXT_LENGTH:,} characters."
        return F.when(F.length(self.text()) > MAX_TEXT_LENGTH, F.lit(message))

    def number(self, role: Role, declared: Range | None) -> tuple[Column, Column]:
        """The cell's number, and its problem."""
        if isinstance(self.kind, _NUMBERS):
            value = self.present().cast(T.DoubleType())
            filled = value.is_not_null()
        else:
            word = F.lower(F.trim(self.text()))
            filled = word.is_not_null() & ~word.isin(_NO_NUMBER)
            digits = word if role is Role.COUNT else _spell_number(word, role)
            value = F.when(word.isin(_ONE), 1.0).when(word.isin(_ZERO), 0.0)
            value = value.when(filled, digits.try_cast(T.DoubleType())).cast(T.DoubleType())

        low, high = declared or (None, None)
        least = low if low is not None else -_LARGEST[role] if role is Role.SCORE else 0.0
        good = value.is_not_null() & (value >= least) & (value <= (_LARGEST[role] if high is None else high))
        wanted = "a finite number" if role is Role.SCORE else "a number of 0 or more"
        if role is Role.COUNT:
            good, wanted = good & (value == F.floor(value)), "a whole number of 0 or more"
        elif (low, high) != (None, None):
            wanted = f"a number in the metric's declared range, {low} to {high}"
        shown = F.substring(self.text(), 1, 80)
        problem = F.concat(F.lit(f"column {self.name!r} holds '"), shown, F.lit(f"', which is not {wanted}."))
        return F.when(good, value).cast(T.LongType()) if role is Role.COUNT else value, F.when(filled & ~good, problem)
