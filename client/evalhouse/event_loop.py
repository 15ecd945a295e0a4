"""The background event loop on which the user's async code runs.

There is one for the whole process: a notebook's own loop is busy, and an async client stays tied to its first loop.
"""

import asyncio
import threading
from collections.abc import Awaitable
from contextlib import suppress
from functools import cache
from typing import Any

_starting = threading.Lock()


def run_async(awaitable: Awaitable[Any]) -> Any:
    """Await on the background loop, with the caller's context variables, and return the result."""

    async def wait() -> Any:
        return await awaitable

    with _starting:
        loop = _start_loop()
    return asyncio.run_coroutine_threadsafe(wait(), loop).result()


@cache
def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def keep_running() -> None:
        # A task that raises one of these stops the loop. anyio's portal would then cancel every other call too.
        while True:
            with suppress(KeyboardInterrupt, SystemExit):
                loop.run_forever()

    threading.Thread(target=keep_running, name="evalhouse-loop", daemon=True).start()
    return loop
