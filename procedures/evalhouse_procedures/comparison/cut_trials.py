"""Find the trials of conversations that the candidate cut short.

A conversation is known by all its user turns, so one that lacks its last turns looks like another case, and the whole
trials hide its loss. Runs may have different numbers of trials, so counting those shows nothing either. Instead, of the
trials that open with the same turns, the share that ends there is compared between the runs.
"""

from dataclasses import replace

from snowflake.snowpark import DataFrame, Window
from snowflake.snowpark import functions as F

from evalhouse_procedures.comparison.sides import Sides
from evalhouse_procedures.storage.cases import given_id, hash_turn, number_turns
from evalhouse_procedures.storage.expressions import NUMBER, Measures, aggregate, flag, project
from evalhouse_procedures.storage.records import select_records

_CONVERSATION = ["RUN_ID", "SESSION_ID"]


def find_cut_trials(sides: Sides) -> tuple[Sides, int]:
    """The sides with their `cut`, and how many trials were cut short. It takes one statement."""
    turns, share = _select_turns(sides), F.col("SHARE")
    ((count,),) = turns.agg(F.sum(sides.of("B", share * F.col("REACHED")))).collect()
    if not count:
        return sides, 0
    going_on = turns.filter(sides.baseline.rows & (F.col("WENT_ON") > 0) & (share > 0))
    shares = aggregate(going_on, ["SESSION_ID", "CUT_KEY"], {"TOTAL": (F.sum, share)})
    cut = aggregate(shares, ["CUT_KEY"], {"CUT_SHARE": (F.max, F.least(F.col("TOTAL"), F.lit(1.0)))})
    return replace(sides, cut=cut), max(round(count), 1)


def _select_turns(sides: Sides) -> DataFrame:
    """A row for each turn of a conversation, with counts of its trials.

    They ENDED there, or WENT_ON to a turn that the baseline has, and both together REACHED it. SHARE is how much more
    often the candidate's trials end after this opening than the baseline's.
    """
    asked = F.coalesce(given_id(), F.col("TEXT_KEY")) if sides.options.match_on == "input_id" else F.col("TEXT_KEY")
    records = select_records(sides.store, sides.run_ids).filter(asked.is_not_null())
    measures: Measures = {
        "TRIALS": (F.count, F.col("ASKED")),
        "TURN_HASH": (F.min, hash_turn()),
        "CUT_KEY": (F.min, F.col("WHOLE_KEY")),
    }
    numbered = number_turns(records, {"ASKED": asked, "WHOLE_KEY": F.col("CONVERSATION_KEY")})
    turns = aggregate(numbered, [*_CONVERSATION, "PLACE"], measures)

    in_order, same_opening = Window.partition_by(*_CONVERSATION).order_by("PLACE"), Window.partition_by("OPENING")
    turns = project(turns, ["*"], {"OPENING": F.sum("TURN_HASH").over(in_order)})
    trials = F.col("TRIALS")
    turns = project(turns, ["*"], {"KNOWN": trials * F.max(flag(sides.baseline.rows)).over(same_opening)})
    following, known = (F.coalesce(F.lead(name).over(in_order), F.lit(0)) for name in ("TRIALS", "KNOWN"))
    turns = project(turns, ["*"], {"ENDED": F.greatest(trials - following, F.lit(0)), "WENT_ON": known})
    turns = project(turns, ["*"], {"REACHED": F.col("ENDED") + F.least(F.col("WENT_ON"), trials)})

    totals = {
        f"{name}_{side}": F.sum(sides.of(side, F.col(name))).over(same_opening)
        for name in ("ENDED", "REACHED")
        for side in "AB"
    }
    a, b = (F.col(f"ENDED_{side}").cast(NUMBER) / F.greatest(F.col(f"REACHED_{side}"), F.lit(1)) for side in "AB")
    return project(project(turns, ["*"], totals), ["*"], {"SHARE": F.when(b > a, b - a).otherwise(F.lit(0.0))})
