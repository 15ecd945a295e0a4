"""Give stored records other expected answers and metadata, and keep the scores that read none of what changed."""

from collections.abc import Iterable, Mapping

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.record_fields import ANSWER_COLUMNS, CONTENT_COLUMNS, EXPECTED_COLUMNS
from evalhouse_procedures.storage.cases import build_expected_key
from evalhouse_procedures.storage.expressions import any_of, digest, flag, get_value, project
from evalhouse_procedures.storage.records import COLUMNS, hash_content
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.definitions import Definition, Imported, NamedMetric

RELABELLED_COLUMNS = ("CASE_ID", "INPUT_ID", *ANSWER_COLUMNS)
_WRITTEN = (*RELABELLED_COLUMNS, "CONTENT_HASH", "EXPECTED_KEY")
_HAS_OLD_HASH = (F.col("RECORD_ID") == F.col("CHANGED_ID")) & (F.col("CONTENT_HASH") == F.col("OLD_HASH"))


def has_changed(names: Iterable[str] = ANSWER_COLUMNS) -> Column:
    """Whether any of these columns differs from the one with NEW_ before its name."""
    pairs = [(F.col(name), F.col(f"NEW_{name}")) for name in names]
    return digest([old for old, _ in pairs]) != digest([new for _, new in pairs])


def relabel_records(
    store: Store, run: StoredRun, metrics: Mapping[str, NamedMetric], rows: DataFrame
) -> dict[str, int]:
    """Store new values, and return how many results of each metric they outdate. Call it under the write lock.

    `rows` are rows of RECORDS that also have each of RELABELLED_COLUMNS with NEW_ before its name.
    """
    changes = add_new_hashes(rows.filter(has_changed(RELABELLED_COLUMNS)))
    outdated = carry_scores(store, run, metrics, changes)
    store.table("RECORDS").update(
        {name: F.col(f"NEW_{name}") for name in _WRITTEN},
        run.rows & (F.col("RECORD_ID") == F.col("CHANGED_ID")),
        project(changes, [f"NEW_{name}" for name in _WRITTEN], {"CHANGED_ID": F.col("RECORD_ID")}),
    )
    return outdated


def add_new_hashes(rows: DataFrame) -> DataFrame:
    """Add NEW_CONTENT_HASH and NEW_EXPECTED_KEY to the rows of `relabel_records`."""
    new = {name: F.col(f"NEW_{name}") for name in RELABELLED_COLUMNS}
    content = hash_content({name: new.get(name, F.col(name)) for name in CONTENT_COLUMNS})
    derived = {
        "NEW_CONTENT_HASH": F.when(has_changed(), content).otherwise(F.col("CONTENT_HASH")),
        "NEW_EXPECTED_KEY": build_expected_key(new),
    }
    return project(rows, ["*"], derived)


def select_relabelled(changes: DataFrame) -> DataFrame:
    """The rows of `add_new_hashes` as rows of RECORDS, with their new values."""
    return changes.select([F.col(f"NEW_{name}").alias(name) if name in _WRITTEN else name for name in COLUMNS])


def select_imported_hashes(changes: DataFrame) -> DataFrame:
    """RECORD_ID, and the CONTENT_HASH for a new imported score: the old one if the change outdates the score."""
    kept = F.when(_is_outdated(Imported()), F.col("CONTENT_HASH")).otherwise(F.col("NEW_CONTENT_HASH"))
    return project(changes, ["RECORD_ID"], {"CONTENT_HASH": kept})


def carry_scores(
    store: Store, run: StoredRun, metrics: Mapping[str, NamedMetric], changes: DataFrame
) -> dict[str, int]:
    """Move results that still hold to their rows' new hashes, and count the others by metric.

    `changes` has RECORD_ID; and CONTENT_HASH and ANSWER_COLUMNS, each also with NEW_ before its name.
    """
    if not metrics:
        return {}
    move_scores(store, run, metrics, changes)
    return count_outdated(store, run, changes)


def move_scores(store: Store, run: StoredRun, metrics: Mapping[str, NamedMetric], changes: DataFrame) -> None:
    """Give results that read no changed value their rows' new hashes. There must be at least one metric."""
    flags = {name: f"OUTDATES_{place}" for place, name in enumerate(metrics)}
    source = _select_moves(changes, {flags[name]: flag(_is_outdated(it.definition)) for name, it in metrics.items()})
    holds = any_of((F.col("METRIC") == name) & (F.col(column) == 0) for name, column in flags.items())
    store.table("SCORES").update({"CONTENT_HASH": F.col("NEW_CONTENT_HASH")}, run.rows & _HAS_OLD_HASH & holds, source)


def count_outdated(store: Store, run: StoredRun, changes: DataFrame) -> dict[str, int]:
    """How many results of each metric still have a changed row's old hash."""
    left = store.table("SCORES").filter(run.rows).join(_select_moves(changes, {}), _HAS_OLD_HASH)
    return dict(sorted((name, int(count)) for name, count in left.group_by("METRIC").count().collect()))


def _select_moves(changes: DataFrame, columns: Mapping[str, Column]) -> DataFrame:
    moved = changes.filter(F.col("CONTENT_HASH") != F.col("NEW_CONTENT_HASH"))
    keys = {"CHANGED_ID": F.col("RECORD_ID"), "OLD_HASH": F.col("CONTENT_HASH")}
    return project(moved, ["NEW_CONTENT_HASH"], {**keys, **columns})


def _is_outdated(definition: Definition) -> Column:
    """Whether the metric read a value that changes. An imported score may have read any expected value."""
    if isinstance(definition, Imported):
        tests = [
            build_expected_key({name: F.col(name)}) != build_expected_key({name: F.col(f"NEW_{name}")})
            for name in EXPECTED_COLUMNS
        ]
        return any_of(tests)
    read = [it for it in definition.selectors.values() if (it.field or "").upper() in ANSWER_COLUMNS]

    def hash_values(prefix: str) -> Column:
        columns = [(F.col(f"{prefix}{it.field}".upper()), it.key) for it in read]
        return digest([column if key is None else get_value(column, key) for column, key in columns])

    return hash_values("") != hash_values("NEW_")


def warn_of_outdated(metrics: Mapping[str, NamedMetric], outdated: Mapping[str, int]) -> list[str]:
    """A warning for each imported metric with outdated scores, since no scoring call can compute those again."""
    return [
        f"{count:,} imported scores of {name!r} no longer count: they were given for another expected answer."
        for name, count in outdated.items()
        if isinstance(metrics[name].definition, Imported)
    ]
