"""Rows of LABELS, the views over them, and the scale that each name of a label has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError, InvalidDataError
from evalhouse_core.metric_names import check_distinct_names, check_metric_names
from evalhouse_core.names import check_name
from evalhouse_procedures.storage import known_columns
from evalhouse_procedures.storage.expressions import TEXT, is_in, project
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store, now
from evalhouse_udfs.metrics.definitions import Definition, Imported

FEEDBACK = "feedback"
UNNAMED = "unnamed"

_VIEW_COLUMNS = {
    "RECORD_ANSWERS": "APP_NAME APP_VERSION RUN_NAME RUN_ID RECORD_ID CONTENT_HASH CONTENT_KEY ANSWER_KEY",
    "RUN_LABELS": "APP_NAME APP_VERSION RUN_NAME RECORD_ID LABEL_NAME LABELLER SCORE COMMENT LABELLED_AT RUN_ID",
}


@dataclass(frozen=True)
class LabelScale:
    """The range of a label, which is 0 to 1 unless declared, and its direction, which is None unless declared."""

    name: str
    lowest: float
    highest: float
    higher_is_better: bool | None

    @property
    def span(self) -> float:
        return self.highest - self.lowest

    @property
    def how_to_declare(self) -> str:
        fields = "'kind': 'imported', 'min_score': 1, 'max_score': 5, 'higher_is_better': True"
        return f"Declare the labels' range and direction, as in register_metric({self.name!r}, {{{fields}}})."

    def check_seen(self, least: float, most: float) -> None:
        """Refuse stored labels that lie outside the range, as they can once it has been declared anew."""
        if least < self.lowest or most > self.highest:
            raise InvalidDataError(
                f"The labels {self.name!r} run from {least:g} to {most:g}, outside their range of {self.lowest:g} to "
                f"{self.highest:g}. {self.how_to_declare}"
            )


def check_labeller(labeller: str | None) -> str:
    """A procedure's `labeller` argument as it is stored."""
    return UNNAMED if labeller is None else check_name(labeller, "labeller").strip()


def find_scale(registered: Mapping[str, Definition], name: str) -> LabelScale:
    """The scale of a label, from the imported metric that is registered under its name."""
    check_metric_names([check_name(name, "A label's name")])
    check_distinct_names([*registered, name])
    declared = registered.get(name, Imported(higher_is_better=True if name == FEEDBACK else None))
    if not isinstance(declared, Imported):
        raise ConflictError(f"{name!r} is a registered metric. Give the labels a name of their own, such as 'human'.")
    low, high = declared.min_score, declared.max_score
    scale = LabelScale(name, 0.0 if low is None else low, 1.0 if high is None else high, declared.higher_is_better)
    if (low is None) != (high is None):
        raise InvalidDataError(f"Only one end of the range of {name!r} is registered. {scale.how_to_declare}")
    return scale


def _select_view(store: Store, name: str, run_ids: Sequence[str]) -> DataFrame:
    view = store.table(name)
    known_columns.seed(view, _VIEW_COLUMNS[name].split())
    return view.filter(is_in("RUN_ID", run_ids))


def select_answers(store: Store, run_ids: Sequence[str]) -> DataFrame:
    """The runs' rows of RECORD_ANSWERS."""
    return _select_view(store, "RECORD_ANSWERS", run_ids)


def select_labels(store: Store, run_ids: Sequence[str], name: str | None) -> DataFrame:
    """The runs' rows of RUN_LABELS, for one name or for all."""
    labels = _select_view(store, "RUN_LABELS", run_ids)
    return labels if name is None else labels.filter(F.col("LABEL_NAME") == name)


def save_labels(store: Store, run: StoredRun, name: str, rows: DataFrame) -> int:
    """Store labels in place of their labellers' earlier ones, and return how many those were. Call it under the lock.

    `rows` has RECORD_ID, LABELLER, SCORE, COMMENT, CONTENT_KEY and ANSWER_KEY, and is read twice.
    """
    kept = ["RECORD_ID", "LABELLER", "SCORE", "COMMENT", "CONTENT_KEY", "ANSWER_KEY"]
    rows = project(rows, kept, {"RUN_ID": F.lit(run.run_id), "LABEL_NAME": F.lit(name), "LABELLED_AT": F.lit(now())})
    new = project(rows, [], {"NEW_KEY": _build_key()})
    earlier = (F.col("LABEL_NAME") == name) & (_build_key() == F.col("NEW_KEY"))
    replaced = store.table("LABELS").delete(earlier, new).rows_deleted
    store.append("LABELS", rows)
    return int(replaced)


def save_feedback(store: Store, run: StoredRun, name: str, rows: DataFrame) -> int:
    """`save_labels` for labels that stay with their record, which need not be stored yet. `rows` needs no keys."""
    keys = {key: F.lit(None).cast(TEXT) for key in ("CONTENT_KEY", "ANSWER_KEY")}
    return save_labels(store, run, name, project(rows, ["RECORD_ID", "LABELLER", "SCORE", "COMMENT"], keys))


def _build_key() -> Column:
    return F.concat(F.coalesce(F.col("ANSWER_KEY"), F.md5(F.concat("RUN_ID", "RECORD_ID"))), F.col("LABELLER"))
