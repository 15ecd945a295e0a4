"""DRAW_FOR_REVIEW: random cases for people to label in both runs."""

from typing import Any

from snowflake.snowpark import DataFrame, Session, Window
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.statistics.correction import MIN_LABELLED, correct_change, plan_labels
from evalhouse_procedures.comparison.corrections import correct_slice, fetch_metric_reviews, load_scales
from evalhouse_procedures.comparison.evidence import gather_evidence
from evalhouse_procedures.comparison.pairing import PairedRuns, pair_runs, parse_options
from evalhouse_procedures.comparison.review_cases import (
    MAX_DRAWN,
    REVIEW_CASE,
    Review,
    fetch_reviews,
    select_answered,
    select_review_cases,
)
from evalhouse_procedures.comparison.sides import NO_VALUE
from evalhouse_procedures.storage.cases import turn_place
from evalhouse_procedures.storage.expressions import COUNT, aggregate, project
from evalhouse_procedures.storage.label_rows import LabelScale, find_scale, select_answers, select_labels
from evalhouse_procedures.storage.records import SCORE_KEY, select_records
from evalhouse_procedures.storage.run_metrics import load_registered

_RECORD = ["RUN_ID", "RECORD_ID"]
_ANSWER = ["CONTENT_KEY", "ANSWER_KEY"]
_SHOWN = ["INPUT", "OUTPUT", "GROUND_TRUTH_OUTPUT", "RETRIEVED_CONTEXTS", "TOOL_CALLS"]


def draw_for_review(
    session: Session,
    app_name: str,
    baseline: str,
    candidate: str,
    labels: str,
    cases: int | None,
    margin: float | None,
    options: Any,
    home: str,
) -> DataFrame:
    """Return both runs' records of `cases` random cases, for people to label under the name `labels`.

    The order is fixed, so a larger draw starts with the smaller one. Conversations come whole, and a draw has at least
    20 independent cases. NEEDS_LABEL is false for an answer that has a label, or that repeats an earlier row. With a
    `margin`, in the labels' units, CASES_NEEDED is about how many let an equal candidate pass four times in five, and
    `cases` defaults to that. `options` are those of the comparison that is to be corrected.
    """
    if (cases is None and margin is None) or (cases is not None and not 1 <= cases <= MAX_DRAWN):
        raise InvalidArgumentError(f"cases cannot be {cases}: give 1 to {MAX_DRAWN:,}, or a margin.")
    runs = pair_runs(session, home, app_name, baseline, candidate, parse_options(options))
    scale = find_scale(load_registered(runs.sides.store), labels)
    needed = None if margin is None else _count_needed_cases(runs, scale, margin)
    drawn = _select_drawn(runs, cases or min(needed or 0, MAX_DRAWN))
    return _describe_records(runs, labels, drawn, needed)


def _count_needed_cases(runs: PairedRuns, scale: LabelScale, margin: float) -> int:
    """The cases that a margin needs: from the labels so far, with the judge's help if `corrected_by` names one."""
    if not 0 < margin < scale.span:
        raise InvalidArgumentError(
            f"margin cannot be {margin:g}: give it in the units of the labels {scale.name!r}, which run from "
            f"{scale.lowest:g} to {scale.highest:g}."
        )
    scales, so_far = load_scales(runs), None
    judges = [runs.metrics[name] for name, own in scales.items() if own.name == scale.name]
    if judges and judges[0].shared:
        (found,) = gather_evidence(runs, judges[:1])
        review = fetch_metric_reviews(runs, found, scale).get(NO_VALUE, Review([]))
        so_far = correct_slice(runs, found, scales[found.metric.name], review).change
    else:
        review = fetch_reviews(select_review_cases(runs, scale.name, None), scale).get(NO_VALUE, Review([]))
        if len(review.drawn) >= MIN_LABELLED:
            so_far = correct_change(review.to_draw(1), review.to_judged(1, 1), scale.span)
    return plan_labels(margin, scale.span, runs.sides.options.confidence, so_far)


def _select_drawn(runs: PairedRuns, count: int) -> DataFrame:
    """The records of the first clusters that hold `count` cases, with each cluster's PLACE."""
    paired = (
        select_review_cases(runs, None, None).filter(F.col("PAIRED") == 1).select(*REVIEW_CASE, "ORDER_KEY", "WEIGHT")
    )
    order = Window.order_by("ORDER_KEY")
    sums = {
        "PLACE": F.dense_rank().over(order),
        "THROUGH": F.sum("WEIGHT").over(order),
        "OWN": F.sum("WEIGHT").over(Window.partition_by("ORDER_KEY")),
    }
    is_drawn = (F.col("THROUGH") - F.col("OWN") < count) | (F.col("PLACE") <= MIN_LABELLED)
    drawn = project(paired, REVIEW_CASE, sums).filter(is_drawn).select(*REVIEW_CASE, "PLACE")
    records: DataFrame = select_answered(runs).join(drawn, REVIEW_CASE)
    return records.select(*_RECORD, "PLACE")


def _describe_records(runs: PairedRuns, labels: str, drawn: DataFrame, needed: int | None) -> DataFrame:
    sides, store = runs.sides, runs.sides.store
    # The runs' order within a case is random, so that a labeller cannot tell them apart by it.
    hidden = {"TURN_PLACE": turn_place(), "THREAD": F.md5(F.concat("RUN_ID", F.coalesce("SESSION_ID", "RECORD_ID")))}
    texts = project(select_records(store, sides.run_ids), [*SCORE_KEY, *_SHOWN], hidden)
    # With the same columns that the labels' view reads, a warehouse can hash the answers once for both.
    answers = select_answers(store, sides.run_ids).select(*SCORE_KEY, "RUN_NAME", *_ANSWER)
    given = aggregate(select_labels(store, sides.run_ids, labels), _RECORD, {"LABELS": (F.count, F.col("SCORE"))})
    rows = drawn.join(texts, _RECORD).join(answers, SCORE_KEY).join(given, _RECORD, "left")

    order = [F.col(name) for name in ("PLACE", "THREAD", "TURN_PLACE", "RECORD_ID")]
    repeat = F.row_number().over(Window.partition_by(*_ANSWER).order_by(F.col("LABELS").desc_nulls_first(), *order))
    shown = [
        *map(F.col, ("RUN_NAME", "RECORD_ID", *_SHOWN, "PLACE")),
        F.col("TURN_PLACE").alias("TURN"),
        (F.col("LABELS").is_null() & (F.col("COPY") == 1)).alias("NEEDS_LABEL"),
        F.lit(needed).cast(COUNT).alias("CASES_NEEDED"),
    ]
    return store.select_sorted(project(rows, ["*"], {"COPY": repeat}), shown, order)
