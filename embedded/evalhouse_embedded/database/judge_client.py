"""Calls the OpenAI-compatible server that stands in for Cortex. Its settings are read at each call."""

import atexit
import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any

import httpx
import tenacity

from evalhouse_embedded.dialect.sql_errors import sql_error

_ATTEMPTS = 3
_LONGEST_WAIT = 60.0
_JUDGE_ERROR = 100351
_NO_JUDGE = (
    "No judge is set. On the embedded warehouse AI_COMPLETE calls an OpenAI-compatible server: set EVALHOUSE_JUDGE_URL "
    "(for Ollama, http://localhost:11434/v1), EVALHOUSE_JUDGE_MODEL and, if the server needs one, "
    "EVALHOUSE_JUDGE_API_KEY."
)


def ask_all(request: dict[str, Any], prompts: list[str], interrupted: Callable[[], bool]) -> list[dict[str, Any] | str]:
    """Return each prompt's completion, or why it failed. Raise for a fault that all share, such as a wrong key."""
    if not (url := os.environ.get("EVALHOUSE_JUDGE_URL", "").strip().rstrip("/")):
        raise sql_error(_NO_JUDGE, _JUDGE_ERROR)
    workers = math.ceil(_read_positive("EVALHOUSE_JUDGE_CONCURRENCY", 8))
    batch = _RequestBatch(url.removesuffix("/chat/completions") + "/chat/completions", request, _slots(workers))
    pool = ThreadPoolExecutor(workers, "judge")
    try:
        answers = [pool.submit(batch.ask, prompt) for prompt in prompts]
        while not interrupted():
            done, waiting = wait(answers, timeout=0.2, return_when=FIRST_EXCEPTION)
            if failure := next(filter(None, (answer.exception() for answer in done)), None):
                raise failure
            if not waiting:
                return [answer.result() for answer in answers]
        raise KeyboardInterrupt
    finally:
        batch.stopped.set()
        pool.shutdown(wait=False, cancel_futures=True)


class _RequestBatch:
    """Sends the requests for one batch of rows. A request that waits to retry still counts as in flight."""

    def __init__(self, url: str, request: dict[str, Any], slots: threading.Semaphore) -> None:
        key = os.environ.get("EVALHOUSE_JUDGE_API_KEY", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise sql_error("EVALHOUSE_JUDGE_API_KEY holds characters that no key has.", _JUDGE_ERROR)
        self.stopped = threading.Event()
        self._url, self._request, self._slots, self._key = url, request, slots, key
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._timeout = _read_positive("EVALHOUSE_JUDGE_TIMEOUT", 300)

    def ask(self, prompt: str) -> dict[str, Any] | str:
        body = self._request | {"messages": [{"role": "user", "content": prompt}]}
        try:
            with self._slots:
                response = self._post(body)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
            raise sql_error(f"EVALHOUSE_JUDGE_URL is not a valid address: {error}", _JUDGE_ERROR) from None
        except httpx.TimeoutException:
            return f"the request to the judge timed out after {self._timeout:g} seconds"
        except httpx.HTTPError as error:
            return f"the connection to the judge at EVALHOUSE_JUDGE_URL failed: {error}"
        return self._read(response)

    def _post(self, body: dict[str, Any]) -> httpx.Response:
        """Send a request. Retry it if the server is busy and asks for a pause of a minute at most."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda response: _retry_after(response) <= _LONGEST_WAIT),
            wait=lambda state: _retry_after(_last_response(state)),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            sleep=self._pause,
            retry_error_callback=_last_response,
        )
        return retrying(_client().post, self._url, json=body, headers=self._headers, timeout=self._timeout)

    def _pause(self, seconds: float) -> None:
        if self.stopped.wait(seconds):
            raise CancelledError

    def _read(self, response: httpx.Response) -> dict[str, Any] | str:
        status, model = response.status_code, self._request["model"]
        if response.is_success:
            try:
                return dict(response.json())
            except (ValueError, TypeError):
                pass
        text = (response.text.replace(self._key, "***") if self._key else response.text)[:2000]
        if status in (401, 403):
            raise sql_error(f"The judge server refused EVALHOUSE_JUDGE_API_KEY (HTTP {status}): {text}", _JUDGE_ERROR)
        if status == 404:
            raise sql_error(f'unknown model "{model}", or a wrong EVALHOUSE_JUDGE_URL (HTTP 404): {text}', _JUDGE_ERROR)
        return f"the judge server answered HTTP {status} {response.reason_phrase}: {text}"


def _last_response(state: tenacity.RetryCallState) -> Any:
    return state.outcome and state.outcome.result()


def _retry_after(response: httpx.Response) -> float:
    """The seconds in a busy server's Retry-After header, a number or a date. Infinite if it asks for no retry."""
    if response.status_code not in (429, 503) or not (header := response.headers.get("Retry-After")):
        return math.inf
    try:
        is_date = header[:1].isalpha()
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time() if is_date else float(header))
    except ValueError:
        return math.inf


def _read_positive(variable: str, default: float) -> float:
    text = os.environ.get(variable) or str(default)
    if not text.replace(".", "", 1).isdecimal() or float(text) <= 0:
        raise sql_error(f"{variable} must be a positive number, not {text!r}.", _JUDGE_ERROR)
    return float(text)


@lru_cache(maxsize=1)
def _slots(count: int) -> threading.Semaphore:
    """Bounds the requests in flight across all statements."""
    return threading.Semaphore(count)


@lru_cache(maxsize=1)
def _client() -> httpx.Client:
    client = httpx.Client(limits=httpx.Limits(max_connections=None))
    atexit.register(client.close)
    return client
