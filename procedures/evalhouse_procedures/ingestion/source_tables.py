"""Copy a run's source, check it, and find the rows that the run lacks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from snowflake.snowpark import Column, DataFrame, Row, Window
from snowflake.snowpark import functions as F

from evalhouse_core.dataset_spec import Role, get_field
from evalhouse_core.errors import ConflictError, InvalidArgumentError, InvalidDataError
from evalhouse_core.inline_rows import InlineRows
from evalhouse_core.names import check_identifier
from evalhouse_core.phrases import format_count
from evalhouse_procedures.ingestion.dataset_rows import select_dataset_rows
from evalhouse_procedures.ingestion.source_cells import Range, read_cells
from evalhouse_procedures.storage.dataset_versions import load_run_dataset
from evalhouse_procedures.storage.expressions import TEXT, digest, hash_to_number, project, union
from evalhouse_procedures.storage.records import add_blanks, build_records
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store

_ALWAYS_READ = ("INPUT_ID", "INPUT", "INPUT_KEY", "ERROR", "SESSION_ID", "ROW_INDEX")


@dataclass(frozen=True)
class Source:
    """A checked copy of a source.

    Attributes:
        rows: Columns of RECORDS, and one for each imported score. The same source gives the same RECORD_IDs.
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


def _name_score_columns(run: StoredRun) -> dict[str, str]:
    """The column of a source's rows for each imported score."""
    return {name: f"SCORE_{place}" for place, name in enumerate(score_names(run))}


@contextmanager
def read_source(store: Store, run: StoredRun, table_name: str | None) -> Iterator[Source]:
    """Copy the source once, and refuse it if any cell cannot be read. `table_name` defaults to the run's table."""
    if run.config.source_type == "DATASET":
        yield _read_dataset(store, run, table_name)
        return
    with copy_source(store, run, table_name, {}) as rows:
        yield check_source(run, add_blanks(rows), select_totals(rows).collect()[0])


@contextmanager
def copy_source(
    store: Store, run: StoredRun, origin: str | InlineRows | None, ranges: dict[str, Range]
) -> Iterator[DataFrame]:
    """The source's rows, unchecked, in a form that cannot change and that calls no UDF.

    Of the columns of RECORDS that it leaves blank, it has only those in `_ALWAYS_READ`.
    `ranges` holds the declared range of imported scores.
    """
    scores = _name_score_columns(run)
    table, values = read_cells(store, run.config.dataset_spec, _choose_origin(run, origin), scores, ranges)
    records = build_records(store, run, values, table, blanks=_ALWAYS_READ)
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
        rows, int(totals["N"]), f"{int(totals['FINGERPRINT']):x}", _name_score_columns(run), totals["PLACED"] > 0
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
                f"Run {run.run_name!r} holds {format_count(lacking, 'record')} that this source lacks, "
                "or has in another "
                "place: new "
                "rows go after the old ones. To add all its rows beside them, pass append; to evaluate changed "
                "results, make a new run."
            )
    kept = [name for name in source.rows.columns if name not in (*changes, "PROBLEM")]
    return project(rows, kept, changes), held, added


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
    return hash_to_number(F.col("RECORD_ID"))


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


def _add_record_ids(rows: DataFrame, scores: list[str], has_turns: bool, ordered: bool) -> DataFrame:
    """Hash each row's content and position into RECORD_ID. The position tells identical rows (trials) apart."""
    content = ["CONTENT_HASH", "INPUT_ID", "SESSION_ID", *scores, *(["TURN"] if has_turns else [])]
    place = (
        F.col("ROW_INDEX") if ordered else F.row_number().over(Window.partition_by(content).order_by("CONTENT_HASH"))
    )
    record_id = digest([F.col("RUN_ID"), *map(F.col, content), place])
    return project(rows, ["*"], {"RECORD_ID": record_id})
