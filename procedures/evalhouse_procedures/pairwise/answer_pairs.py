"""Which answers the judge sees side by side."""

from snowflake.snowpark import Column, DataFrame, Window
from snowflake.snowpark import functions as F

from evalhouse_core.scoring_options import ScoringOptions
from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.scoring.unscored import find_share_end
from evalhouse_procedures.storage.cases import IS_RECORD, sample_key
from evalhouse_procedures.storage.expressions import build_object, digest, project
from evalhouse_procedures.storage.histories import select_histories
from evalhouse_procedures.storage.pair_results import of_pair
from evalhouse_procedures.storage.records import SCORE_KEY, withheld_mark
from evalhouse_udfs.metrics.arguments import ERROR, WITHHELD
from evalhouse_udfs.metrics.definitions import NamedMetric

_RECORD = [*SCORE_KEY, "JUDGED_HISTORY"]
_COMPARED = ("CASE_MARK", "RUN_ID", "TRIAL", "TRIALS", "IDENTITY", "ORDER_KEY", "SHOWN")


def select_answer_pairs(runs: PairedRuns) -> DataFrame:
    """A row for each record and each answer that it meets: so two for a pair, and one for a record with no partner.

    It has SCORE_KEY, JUDGED_HISTORY, PAIR_ID, ORDER_KEY and SELECTED, in which the row's own record comes first.
    Trials meet in order. If one run has fewer, its trials go round again, so that every answer is judged.
    """
    first = _select_answers(runs)
    second = project(_select_answers(runs), [], {f"OTHER_{name}": F.col(name) for name in _COMPARED})
    own, other = F.col("TRIAL"), F.col("OTHER_TRIAL")
    meet = (own == other % F.col("TRIALS")) | (other == own % F.col("OTHER_TRIALS"))
    same_case = (F.col("CASE_MARK") == F.col("OTHER_CASE_MARK")) & (F.col("RUN_ID") != F.col("OTHER_RUN_ID"))
    shown = {"first": F.col("SHOWN"), "second": F.col("OTHER_SHOWN"), ERROR: F.col("CRASH")}
    shown[WITHHELD] = F.col("IS_WITHHELD")
    columns = {
        "PAIR_ID": digest([F.least(*_get_both("IDENTITY")), F.greatest(*_get_both("IDENTITY"))]),
        "PAIR_ORDER": F.least(*_get_both("ORDER_KEY")),
        "SELECTED": F.to_json(build_object(shown)),
    }
    pairs = project(first.join(second, same_case & meet, "left"), _RECORD, columns)
    return project(pairs, [*_RECORD, "PAIR_ID", "SELECTED"], {"ORDER_KEY": F.col("PAIR_ORDER")})


def _select_answers(runs: PairedRuns) -> DataFrame:
    """Both runs' records with `_COMPARED`. One that crashed or is withheld has no CASE_MARK, and so meets none."""
    sides = runs.sides
    # A dataset's case that was reworded is another question in each run.
    wording = sides.wording if sides.share_dataset and sides.options.match_on == "input" else F.lit("")
    shown = {"question": F.col("ASKED"), "answer": F.col("ANSWERED")}
    columns = {"ASKED": F.col("INPUT"), "ANSWERED": F.col("OUTPUT"), "CRASH": F.col("ERROR"), "WORDING": wording}
    columns |= {"ORDER_KEY": sample_key(), "JUDGED_HISTORY": F.coalesce("HISTORY_KEY", F.lit(""))}
    records = sides.number_trials(columns | {"IS_WITHHELD": withheld_mark()}, runs.repeats, IS_RECORD)
    if runs.total("grouped"):
        records = records.join(select_histories(sides.store, sides.run_ids), ["RUN_ID", "RECORD_ID"], "left")
        shown["history"] = F.col("HISTORY")
    has_answer = F.col("CRASH").is_null() & F.col("IS_WITHHELD").is_null()
    mark = F.when(has_answer, digest([F.col("PAIR_KEY"), F.col("WORDING")]))
    kept = [*_RECORD, "ORDER_KEY", "CRASH", "IS_WITHHELD"]
    records = project(records, [*kept, "PLACE"], {"CASE_MARK": mark, "SHOWN": build_object(shown)})
    trials = Window.partition_by("RUN_ID", "CASE_MARK")
    numbers = {
        "TRIAL": F.row_number().over(trials.order_by("PLACE")) - 1,
        "TRIALS": F.count("RECORD_ID").over(trials),
        "IDENTITY": digest([F.col(name) for name in _RECORD]),
    }
    return project(records, [*kept, "CASE_MARK", "SHOWN"], numbers)


def _get_both(name: str) -> tuple[Column, Column]:
    return F.col(name), F.coalesce(f"OTHER_{name}", name)


def select_unjudged(runs: PairedRuns, pairs: DataFrame, metric: NamedMetric, options: ScoringOptions) -> DataFrame:
    """The rows of `select_answer_pairs` whose result is missing or failed, as `select_unscored` gives a run's.

    The judging code knows a row by its RECORD_ID, which is `make_order_id` here.
    """
    sides = runs.sides
    if options.sample < 1:
        pairs = pairs.filter(F.col("ORDER_KEY") < find_share_end(options.sample))
    if not options.replace:
        theirs = of_pair(sides.run_ids) & (F.col("METRIC") == metric.name)
        done = sides.store.table("PAIR_SCORES").filter(theirs & (F.col("STATUS") != ScoreStatus.FAILED.value))
        pairs = pairs.join(done.select("RUN_ID", "PAIR_ID"), ["RUN_ID", "PAIR_ID"], "anti")
    fixed = {"METRIC": metric.name, "VERSION": metric.definition.version, "DEFINITION": metric.definition.as_json()}
    kept = ["CONTENT_HASH", "JUDGED_HISTORY", "SELECTED", "ORDER_KEY"]
    rows = project(pairs, kept, {"ORDER_ID": make_order_id()})
    columns = {"RECORD_ID": F.col("ORDER_ID")} | {name: F.lit(value) for name, value in fixed.items()}
    return project(rows, kept, columns)


def make_order_id() -> Column:
    """Names one pair in one order."""
    return F.concat(F.col("PAIR_ID"), F.col("RUN_ID"))
