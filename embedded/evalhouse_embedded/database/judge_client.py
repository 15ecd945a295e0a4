"""Calls the OpenAI-compatible server that stands in for Cortex. Its settings are read at each call."""

import atexit
import json
import math
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import CancelledError
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any, NamedTuple

import httpx
import tenacity

from evalhouse_embedded.database.judge_options import build_body, find_refused_options
from evalhouse_embedded.dialect.sql_errors import sql_error

_ATTEMPTS = 3
_LONGEST_WAIT = 60.0
_MOST_REPLY_BYTES = 16 << 20
_MOST_REFUSALS = 8  # This many in a row are no single record's fault.
_SHORTEST_SECRET = 12  # A shorter key, such as "none", could be an ordinary word of a verdict.
_JUDGE_ERROR = 100351
_NO_JUDGE = (
    "No judge is set. On the embedded warehouse AI_COMPLETE calls an OpenAI-compatible server: set EVALHOUSE_JUDGE_URL "
    "(for Ollama, http://localhost:11434/v1), EVALHOUSE_JUDGE_MODEL and, if the server needs one, "
    "EVALHOUSE_JUDGE_API_KEY."
)


Answer = dict[str, Any] | str  # A completion, or why there is none.


class _Refusal(str):
    """An answer that may well be every request's, such as a wrong key."""


class _Response(NamedTuple):
    status_code: int
    reason: str
    headers: httpx.Headers
    body: bytes


def ask_each(
    request: dict[str, Any], prompts: Mapping[int, str], interrupted: Callable[[], bool]
) -> Generator[dict[int, Answer], None, None]:
    """Yield the answers, by their prompts' keys, as they arrive. Raise for a fault that all share.

    A request counts as in flight until the caller has dealt with its answer, so no more than those can be lost.
    """
    if not (url := os.environ.get("EVALHOUSE_JUDGE_URL", "").strip().rstrip("/")):
        raise sql_error(_NO_JUDGE, _JUDGE_ERROR)
    slots = _get_slots(math.ceil(_read_positive("EVALHOUSE_JUDGE_CONCURRENCY", 8)))
    batch = _RequestBatch(url.removesuffix("/chat/completions") + "/chat/completions", request)
    waiting, taken = deque(prompts.items()), 0
    refusals: dict[int, Answer] = {}  # The latest in a row. They are held back until it is clear whose fault they are.
    try:
        while waiting or taken:
            while waiting and slots.acquire(timeout=0 if taken else 0.1):
                taken += 1
                batch.start(*waiting.popleft())
            if interrupted():
                raise KeyboardInterrupt
            if not (taken and (answers := batch.collect())):
                continue
            if all(isinstance(answer, _Refusal) for answer in answers.values()):
                refusals |= answers
                if len(refusals) >= min(_MOST_REFUSALS, len(prompts)):
                    raise sql_error(str(next(iter(answers.values()))), _JUDGE_ERROR)
            else:
                yield refusals | answers
                refusals = {}
            taken -= len(answers)
            slots.release(len(answers))
        if refusals:
            yield refusals
    finally:
        batch.stopped.set()
        if taken:
            slots.release(taken)


class _RequestBatch:
    """Sends each request on a thread that nothing waits for, so a judge that hangs holds up neither us nor the exit."""

    def __init__(self, url: str, request: dict[str, Any]) -> None:
        key = os.environ.get("EVALHOUSE_JUDGE_API_KEY", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise sql_error("EVALHOUSE_JUDGE_API_KEY holds characters that no key has.", _JUDGE_ERROR)
        self.stopped = threading.Event()
        self._url, self._request, self._key, self._client = url, request, key, _client()
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._timeout = _read_positive("EVALHOUSE_JUDGE_TIMEOUT", 300)
        self._timed_out = f"the request to the judge timed out after {self._timeout:g} seconds"
        self._arrived: queue.SimpleQueue[tuple[int, Answer]] = queue.SimpleQueue()
        self._deadlines: dict[int, float] = {}
        self._open: set[int] = set()
        self._refused: set[str] = set()

    def start(self, number: int, prompt: str) -> None:
        self._open.add(number)
        ask = threading.Thread(target=lambda: self._arrived.put((number, self._ask(number, prompt))), daemon=True)
        ask.start()

    def collect(self) -> dict[int, Answer]:
        """Wait a moment for answers, and return those that have come or are overdue."""
        try:
            arrived = [self._arrived.get(timeout=0.1)]
        except queue.Empty:
            arrived = []
        arrived += [self._arrived.get() for _ in range(self._arrived.qsize())]
        answers: dict[int, Answer] = {
            number: self._timed_out for number in self._open if self._deadlines.get(number, math.inf) < time.monotonic()
        }
        answers |= {number: answer for number, answer in arrived if number in self._open}
        self._open -= answers.keys()
        return answers

    def _ask(self, number: int, prompt: str) -> Answer:
        """Send a request. Retry it if the server is busy and asks for a pause of a minute at most."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda response: _retry_after(response) <= _LONGEST_WAIT),
            wait=lambda state: _retry_after(_last_response(state)),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            sleep=self._pause,
            retry_error_callback=_last_response,
        )
        try:
            while True:
                left_out = set(self._refused)
                response = retrying(self._post, number, build_body(self._request, prompt, left_out))
                if not (refused := find_refused_options(response.status_code, response.body) - left_out):
                    return self._read(response)
                self._refused |= refused
        except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
            return _Refusal(f"EVALHOUSE_JUDGE_URL is not a valid address: {error}")
        except (httpx.TimeoutException, TimeoutError):
            return self._timed_out
        except httpx.HTTPError as error:
            return f"the connection to the judge at EVALHOUSE_JUDGE_URL failed: {self._mask(str(error))}"
        except Exception as error:  # Whatever a server sends, it fails this row alone.
            return f"the judge server's answer cannot be read: {self._mask(repr(error)):.2000}"

    def _post(self, number: int, body: dict[str, Any]) -> _Response:
        deadline = self._deadlines[number] = time.monotonic() + self._timeout
        content = bytearray()
        with self._client.stream("POST", self._url, json=body, headers=self._headers, timeout=self._timeout) as reply:
            for chunk in reply.iter_bytes():
                content += chunk
                if self.stopped.is_set() or time.monotonic() > deadline:
                    raise TimeoutError
                if len(content) > _MOST_REPLY_BYTES:
                    raise ValueError(f"it is over {_MOST_REPLY_BYTES:,} bytes")
        del self._deadlines[number]
        return _Response(reply.status_code, reply.reason_phrase, reply.headers, bytes(content))

    def _pause(self, seconds: float) -> None:
        if self.stopped.wait(seconds):
            raise CancelledError

    def _read(self, response: _Response) -> Answer:
        status, model = response.status_code, self._request["model"]
        try:
            parsed = json.loads(response.body)
            text = json.dumps(parsed, ensure_ascii=False)  # Undoes any escapes that would hide the key.
        except ValueError:
            parsed, text = None, response.body.decode(errors="replace")
        if status < 300 and (content := _find_content(parsed)) is not None:
            is_secret = len(self._key) >= _SHORTEST_SECRET
            return {"content": self._mask(content) if is_secret else content, "usage": parsed.get("usage")}
        text = self._mask(text)[:2000]
        if status < 300:
            return f"the judge server's answer is not a chat completion: {text}"
        if status == 401:
            return _Refusal(f"The judge server refused EVALHOUSE_JUDGE_API_KEY (HTTP {status}): {text}")
        if status == 404:
            return _Refusal(f'unknown model "{model}", or a wrong EVALHOUSE_JUDGE_URL (HTTP 404): {text}')
        return f"the judge server answered HTTP {status} {self._mask(response.reason)}: {text}"

    def _mask(self, text: str) -> str:
        return text.replace(self._key, "***").replace(json.dumps(self._key)[1:-1], "***") if self._key else text


def _find_content(completion: Any) -> str | None:
    """A completion's text, or None if it is not a completion. Of a list of parts, those of other types are left out."""
    match completion:
        case {"choices": [{"message": {"content": str() | None as content}}, *_]}:
            return content or ""
        case {"choices": [{"message": {"content": list(parts)}}, *_]}:
            texts = [each.get("text") for each in parts if isinstance(each, dict) and each.get("type") == "text"]
            return "".join(text for text in texts if isinstance(text, str))
    return None


def _last_response(state: tenacity.RetryCallState) -> Any:
    return state.outcome and state.outcome.result()


def _retry_after(response: _Response) -> float:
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
def _get_slots(count: int) -> threading.Semaphore:
    """Bounds the requests in flight across all statements."""
    return threading.Semaphore(count)


@lru_cache(maxsize=1)
def _client() -> httpx.Client:
    client = httpx.Client(limits=httpx.Limits(max_connections=None))
    atexit.register(client.close)
    return client


if hasattr(os, "register_at_fork"):  # A child must not share its parent's sockets, or count its requests.
    os.register_at_fork(after_in_child=_client.cache_clear)
    os.register_at_fork(after_in_child=_get_slots.cache_clear)
