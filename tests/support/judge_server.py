"""A scripted OpenAI-compatible server on loopback, which stands in for a judge model."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from evalhouse_udfs.metrics.probe_requests import PROBE_TEXT
from tests.support.verdicts import fair_reply


@dataclass
class Request:
    """One request that the server received."""

    body: dict
    headers: dict

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def model(self):
        return self.body["model"]

    @property
    def is_probe(self):
        """Whether it is a job's trial call."""
        return PROBE_TEXT in self.prompt

    @property
    def schema(self):
        """The JSON schema that a record's verdict must follow. None for a trial call, which is no record's."""
        return None if self.is_probe else self.sent_schema

    @property
    def sent_schema(self):
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")


@dataclass
class Fault:
    """An HTTP error in place of a reply, such as `Fault(429, headers={"Retry-After": "0"})`."""

    status: int
    message: str = "scripted fault"
    headers: dict = field(default_factory=dict)


@dataclass
class Body:
    """The whole body of an HTTP 200, to be sent as JSON."""

    payload: object


TRICKLE = object()  # White space, a little at a time, until the server stops.
HANG = object()  # No answer until the server stops. Set EVALHOUSE_JUDGE_TIMEOUT.
DISCONNECT = object()


class JudgeServer:
    """Set `reply` to a function from a Request to text, a dict (sent as JSON text), or a fault from above.

    A trial call gets a fair verdict in place of what `reply` gives, unless that is a fault or `scripts_probes` is set.
    """

    def __init__(self):
        self.requests = []
        self.reply = lambda request: fair_reply(request.prompt, request.schema)
        self.scripts_probes = False
        self.stopping = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.judge = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # The caller timed out, or was killed.

    def do_POST(self):
        judge, size = self.server.judge, int(self.headers["Content-Length"])
        body = self.rfile.read(size)
        if judge.stopping.is_set() or len(body) < size:
            raise ConnectionAbortedError
        request = Request(json.loads(body), {name.lower(): value for name, value in self.headers.items()})
        judge.requests.append(request)
        reply = judge.reply(request)
        if request.is_probe and request.sent_schema and isinstance(reply, str | dict) and not judge.scripts_probes:
            reply = fair_reply(request.prompt, request.sent_schema)
        if reply is TRICKLE:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
            while not judge.stopping.wait(0.02):
                self.wfile.write(b" ")
            raise ConnectionAbortedError
        if isinstance(reply, Body):
            self._send(200, reply.payload, {})
            return
        if reply is HANG:
            judge.stopping.wait()
        if reply is HANG or reply is DISCONNECT:
            raise ConnectionAbortedError
        if isinstance(reply, Fault):
            self._send(reply.status, {"error": {"message": reply.message}}, reply.headers)
            return
        text = reply if isinstance(reply, str) else json.dumps(reply)
        sent, received = len(request.prompt) // 4, len(text) // 4
        usage = {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received}
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        self._send(200, {"model": request.model, "choices": [choice], "usage": usage}, {})

    def _send(self, status, payload, headers):
        body = json.dumps(payload).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
