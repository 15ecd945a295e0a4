"""Rows of DELETIONS: each deletion's request id and outcome, so that a call which is sent again deletes nothing."""

import json
from collections.abc import Callable
from typing import Any

from snowflake.snowpark import functions as F

from evalhouse_core.names import check_name
from evalhouse_procedures.storage.store import Store, now


def delete_once(store: Store, request_id: str | None, delete: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Call `delete` under the write lock and return its outcome, or that of an earlier call with this request id."""
    with store.locked():
        if request_id is None:
            return delete()
        earlier = store.table("DELETIONS").filter(F.col("REQUEST_ID") == check_name(request_id, "request_id"))
        if found := earlier.collect():
            return dict(json.loads(found[0]["OUTCOME"]))
        outcome = delete()
        store.insert("DELETIONS", REQUEST_ID=request_id, DELETED_AT=now(), OUTCOME=json.dumps(outcome))
        return outcome
