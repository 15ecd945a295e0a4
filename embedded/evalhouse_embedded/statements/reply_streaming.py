"""Runs an INSERT of the judge's replies so that each row is committed when its reply arrives.

Snowflake would store all the rows or none. Here a statement can be stopped by Ctrl-C or a kill, and replies are paid
for. The policy's `reply_columns` say where this applies.
"""

import json
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import pyarrow as pa

from evalhouse_embedded.database.ai_complete import complete_each, identify_server
from evalhouse_embedded.database.python_handlers import as_json
from evalhouse_embedded.database.result_sets import Result, run_and_count
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.translation.dml_planner import ARRIVED_ROWS, DuckPlan


def insert_replies(engine: Engine, plan: DuckPlan, sources: Mapping[str, Any] | None) -> Result:
    """Select the rows with their requests, then ask the judge. The file is free for others but for the commits."""
    with engine.connect("read", sources) as duck:
        rows = Result.fetch(duck, plan.sql, engine.warehouse.storage.spill_folder).reader().read_all()
    engine.warehouse.file.let_go()
    requests = [json.loads(request) for request in rows.column(plan.reply_place).to_pylist()]
    name, server, inserted = rows.column_names[plan.reply_place], identify_server(), 0
    rows = rows.set_column(plan.reply_place, name, pa.nulls(len(rows)))
    by_call: dict[int, list[int]] = {}  # Each branch of a UNION ALL can have a call of its own.
    for place, (_, _, call) in enumerate(requests):
        by_call.setdefault(call, []).append(place)
    for places in by_call.values():
        with closing(complete_each(requests[places[0]][0], [requests[place][1] for place in places])) as groups:
            for group in groups:
                texts = [None if reply is None else as_json(reply | {"server": server}) for reply in group.values()]
                arrived = rows.take([places[at] for at in group])
                arrived = arrived.set_column(plan.reply_place, name, pa.array(texts, pa.string()))
                with engine.connect("append", {ARRIVED_ROWS: arrived}) as duck:
                    inserted += run_and_count(duck, plan.reply_insert)
    return Result.counts(inserted=inserted)
