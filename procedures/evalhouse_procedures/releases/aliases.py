"""Procedures that point an alias at a run, take that back, and list the promotions."""

from typing import Any

from snowflake.snowpark import Column, DataFrame, Row, Session
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError, NotFinishedError, NotFoundError, format_names, suggest_name
from evalhouse_core.names import DEFAULT_ALIAS, check_name, split_pinned_runs
from evalhouse_core.statuses import RunStatus
from evalhouse_procedures.storage.expressions import TEXT, project
from evalhouse_procedures.storage.promotions import IS_CURRENT, IS_RELEASE, PromotionState, match_alias
from evalhouse_procedures.storage.run_counts import count_runs, require_finished
from evalhouse_procedures.storage.runs import load_run, match_names, select_live_runs
from evalhouse_procedures.storage.store import Store, fetch_together, now


def promote_run(
    session: Session, app_name: str, run_name: str, alias: str | None, note: str | None, home: str
) -> dict[str, Any]:
    """Point an alias ('released' by default) at a run. The alias then stands for the run's name.

    Returns the `alias`, the `run_name`, and the `previous` run's name, which is null for a new alias. Promoting the run
    that the alias points at changes nothing. A run that has no answers, or is being worked on, is refused.
    """
    store, alias = Store(session, home), check_alias(alias)
    run = load_run(store, app_name, run_name)
    status = count_runs(store, [run])[0].status
    if status in (RunStatus.CANCELLED, RunStatus.INVOCATION_IN_PROGRESS, RunStatus.COMPUTATION_IN_PROGRESS):
        require_finished(store, [run])
    if status in (RunStatus.CREATED, RunStatus.FAILED):
        raise NotFinishedError(f"Run {run.run_name!r} has no answers, so nothing could be compared with it. Start it.")
    mine, live = match_alias(run.app_name, alias), select_live_runs(store)
    with store.locked():
        promotions, namesakes, itself = fetch_together(
            _select_promotions(store, run.app_name, alias),
            live.filter(match_names(run.app_name, [alias])).select("RUN_ID"),
            live.filter(run.rows).select("RUN_ID"),
        )
        if namesakes:
            raise alias_taken_error(run.app_name, alias)
        if not itself:
            raise NotFoundError(f"Run {run.run_name!r} of app {run.app_name!r} was deleted meanwhile.")
        releases = _list_releases(promotions)
        if not releases or releases[-1]["RUN_ID"] != run.run_id:
            store.table("PROMOTIONS").update({"STATE": F.lit(PromotionState.SUPERSEDED.value)}, mine & IS_CURRENT)
            columns = {
                "APP_NAME": F.lit(run.app_name),
                "ALIAS": F.lit(alias),
                "PROMOTION": F.lit(1 + max((row["PROMOTION"] for row in promotions), default=0)),
                "STATE": F.lit(PromotionState.CURRENT.value),
                "NOTE": F.lit(note).cast(TEXT),
                "PROMOTED_AT": F.lit(now()),
                "PROMOTED_BY": F.current_user(),
            }
            store.append("PROMOTIONS", project(live.filter(run.rows), ["RUN_ID"], columns))
        else:
            releases.pop()
    return {"alias": alias, "run_name": run.run_name, "previous": releases[-1]["RUN_NAME"] if releases else None}


def undo_promotion(
    session: Session, app_name: str, alias: str | None, request_id: str | None, home: str
) -> dict[str, Any]:
    """Point an alias back at the run before. Undoing its first promotion removes the alias.

    Returns the `alias`, the name of the run that was `undone`, and the `run_name` that the alias has now, or null.
    A call that repeats an earlier one's `request_id` undoes nothing more.
    """
    store, app_name, alias = Store(session, home), split_pinned_runs(app_name)[0], check_alias(alias)
    with store.locked():
        promotions = _select_promotions(store, app_name, alias).collect()
        releases = _list_releases(promotions)
        undone = next((row for row in promotions if request_id and row["REQUEST_ID"] == request_id), None)
        if undone is None:
            if not releases:
                raise alias_not_found_error(store, app_name, alias)
            undone, mine = releases.pop(), match_alias(app_name, alias)
            store.table("PROMOTIONS").update(_withdraw(PromotionState.UNDONE, request_id), mine & IS_CURRENT)
            if releases:
                before = mine & (F.col("PROMOTION") == releases[-1]["PROMOTION"])
                store.table("PROMOTIONS").update({"STATE": F.lit(PromotionState.CURRENT.value)}, before)
    return {"alias": alias, "undone": undone["RUN_NAME"], "run_name": releases[-1]["RUN_NAME"] if releases else None}


def drop_alias(session: Session, app_name: str, alias: str, request_id: str | None, home: str) -> dict[str, Any]:
    """Remove an alias and end its history. Its runs stay, and can be deleted. `request_id` is as for UNDO_PROMOTION."""
    store, app_name, alias = Store(session, home), split_pinned_runs(app_name)[0], check_name(alias, "alias")
    with store.locked():
        promotions = _select_promotions(store, app_name, alias).collect()
        if not any(request_id and row["REQUEST_ID"] == request_id for row in promotions):
            if not _list_releases(promotions):
                raise alias_not_found_error(store, app_name, alias)
            theirs = match_alias(app_name, alias) & IS_RELEASE
            store.table("PROMOTIONS").update(_withdraw(PromotionState.DROPPED, request_id), theirs)
    return {"alias": alias}


def get_promotions(session: Session, app_name: str, alias: str | None, home: str) -> DataFrame:
    """List the promotions of an app, or of one of its aliases, oldest first, from the view RUN_PROMOTIONS."""
    store, app_name = Store(session, home), split_pinned_runs(app_name)[0]
    wanted = F.col("APP_NAME") == app_name if alias is None else match_alias(app_name, alias)
    names = "ALIAS PROMOTION RUN_NAME APP_VERSION STATE NOTE PROMOTED_AT PROMOTED_BY WITHDRAWN_AT WITHDRAWN_BY"
    return store.table("RUN_PROMOTIONS").filter(wanted).select(names.split()).sort("ALIAS", "PROMOTION")


def check_alias(alias: str | None) -> str:
    """A procedure's `alias` argument, or the default."""
    return DEFAULT_ALIAS if alias is None else check_name(alias, "alias")


def alias_taken_error(app_name: str, alias: str) -> ConflictError:
    """The error for an alias that is a run's name."""
    return ConflictError(f"App {app_name!r} has a run named {alias!r}. Choose another alias.")


def alias_not_found_error(store: Store, app_name: str, alias: str) -> NotFoundError:
    """The error for a missing alias. It lists those that exist."""
    current = store.table("PROMOTIONS").filter(IS_CURRENT & (F.col("APP_NAME") == app_name))
    known = sorted(row["ALIAS"] for row in current.select("ALIAS").collect())
    return NotFoundError(
        f"App {app_name!r} has no alias {alias!r}.{suggest_name(alias, known)} Its aliases: {format_names(known)}. "
        "Promoting a run makes one."
    )


def _select_promotions(store: Store, app_name: str, alias: str) -> DataFrame:
    """An alias's promotions. RUN_NAME is NULL if the run was deleted."""
    rows = store.table("PROMOTIONS").filter(match_alias(app_name, alias))
    named = rows.join(select_live_runs(store).select("RUN_ID", "RUN_NAME"), "RUN_ID", "left")
    return project(named, ["PROMOTION", "RUN_ID", "RUN_NAME", "REQUEST_ID"], {"IS_RELEASE": IS_RELEASE})


def _list_releases(promotions: list[Row]) -> list[Row]:
    """Those of the alias's history, oldest first. The last is the current one."""
    return sorted((row for row in promotions if row["IS_RELEASE"] and row["RUN_NAME"]), key=lambda it: it["PROMOTION"])


def _withdraw(state: PromotionState, request_id: str | None) -> dict[str, Column]:
    return {
        "STATE": F.lit(state.value),
        "WITHDRAWN_AT": F.lit(now()),
        "WITHDRAWN_BY": F.current_user(),
        "REQUEST_ID": F.lit(request_id and check_name(request_id, "request_id")).cast(TEXT),
    }
