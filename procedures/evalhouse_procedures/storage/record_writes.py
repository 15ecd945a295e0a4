"""Store records and update their scores, in one statement on RECORDS and at most one on SCORES."""

from collections.abc import Iterable, Mapping, Sequence

from snowflake.snowpark import Column, DataFrame, Row
from snowflake.snowpark import functions as F
from snowflake.snowpark.types import DataType

from evalhouse_procedures.storage.cases import TURN_KEYS, select_turn_keys
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, project, semi_join
from evalhouse_procedures.storage.histories import select_outdated
from evalhouse_procedures.storage.records import COLUMNS, add_blanks, select_records
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store

_RESULT_KEY = ["RECORD_ID", "METRIC"]
_RESULT = dict.fromkeys(("RUN_ID", "VERSION", "CONTENT_HASH", "STATUS", "EXPLANATION"), TEXT) | {"SCORE": NUMBER}


def join_conversations(store: Store, run: StoredRun, records: DataFrame, *, with_stored: bool) -> DataFrame:
    """New rows of RECORDS with their TURN_KEYS. `with_stored` adds their conversations' other turns, keyed anew."""
    rows = add_blanks(records).select(list(COLUMNS))
    if with_stored:
        # Joins, since Snowpark drops the bound values of a subquery after IN, and `records` may be such values.
        stored = select_records(store, [run.run_id]).join(records.select("SESSION_ID"), "SESSION_ID", "semi")
        rows = rows.union_all(stored.join(records.select("RECORD_ID"), "RECORD_ID", "anti").select(list(COLUMNS)))
    keyed = rows.join(select_turn_keys(rows).drop("KEYED_RUN"), F.col("RECORD_ID") == F.col("KEYED_RECORD"), "left")
    return project(keyed, [], {name: F.col(f"NEW_{name}" if name in TURN_KEYS else name) for name in COLUMNS})


def save_records(
    store: Store, run: StoredRun, records: DataFrame, *, replaces: bool, removed: DataFrame | None = None
) -> None:
    """Insert records, or with `replaces` merge them in and delete the `removed` RECORD_IDs. Call it under the lock."""
    if replaces:
        if removed is not None:
            removed = semi_join(select_records(store, [run.run_id]), "RECORD_ID", removed)
        _merge(store, run, "RECORDS", ["RECORD_ID"], add_blanks(records), removed, COLUMNS)
    else:
        store.append("RECORDS", records, [name for name in records.columns if name in COLUMNS])


def save_results(
    store: Store,
    run: StoredRun,
    imported: DataFrame | None,
    turns: DataFrame | None,
    bound: Iterable[Row],
    *,
    replaces: bool = False,
) -> None:
    """Store imported scores, and delete the judges' results that new turns outdate. Call it under the lock.

    `turns` is what `join_conversations` gave, which must not be saved yet. `bound` is the run's rows of RUN_METRICS.
    `replaces` says that some of the records may have these scores already.
    """
    has_judges = any(metric["KIND"] == "judge" for metric in bound)
    outdated = select_outdated(store, run, turns) if turns is not None and has_judges else None
    if imported is not None and (replaces or outdated is not None):
        _merge(store, run, "SCORES", _RESULT_KEY, imported, outdated, _RESULT)
    elif imported is not None:
        store.append("SCORES", imported)
    elif outdated is not None:
        source, new = rename_source(outdated)
        store.table("SCORES").delete(match_source(run, new, _RESULT_KEY), source)


def _merge(
    store: Store,
    run: StoredRun,
    table: str,
    key: Sequence[str],
    rows: DataFrame,
    removed: DataFrame | None,
    types: Mapping[str, DataType],
) -> None:
    """Insert or replace `rows`, and delete the stored rows `removed`. `types` has the other columns."""
    others = [name for name in types if name not in key]
    changes = project(rows, [*key, *others], {"STAYS": F.lit(True)})
    if removed is not None:
        blanks = {name: F.lit(None).cast(types[name]) for name in others}
        changes = changes.union_all(project(removed, key, blanks | {"STAYS": F.lit(False)}))
    source, new = rename_source(changes)
    stays = new.pop("STAYS")
    store.table(table).merge(
        source,
        match_source(run, new, key),
        [F.when_not_matched().insert(new), F.when_matched(stays).update(new), F.when_matched().delete()],
    )


def rename_source(rows: DataFrame, names: Sequence[str] = ()) -> tuple[DataFrame, dict[str, Column]]:
    """A MERGE's source under names that its target lacks, and its columns, or those named, by their old names."""
    names = names or rows.columns
    source = project(rows, [], {f"NEW_{name}": F.col(name) for name in names})
    return source, {name: F.col(f"NEW_{name}") for name in names}


def match_source(run: StoredRun, new: Mapping[str, Column], key: Sequence[str]) -> Column:
    """Selects the run's rows that have the key of a row of `rename_source`."""
    same = run.rows
    for name in key:
        same &= F.col(name) == new[name]
    return same
