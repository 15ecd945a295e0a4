"""Credentials stay out of stored traces, and other text stays as it was."""

import json
import re
from dataclasses import dataclass

import pytest

import evalhouse as eh
from evalhouse.tracing.masking import SecretMasker
from tests.support.traced_apps import answered, app_of, span_named, stored_spans

KEY, LONG_KEY = "hunter2", "Zq81hunter2Lm04xT"


@dataclass
class Settings:
    endpoint: str


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("auth", ["user", KEY], "[masked]"),
        ("clientSecret", KEY, "[masked]"),
        ("headers", [["Accept", "*/*"], ["Authorization", KEY]], [["Accept", "*/*"], ["Authorization", "[masked]"]]),
        ("header", ["X-Api-Key", KEY], ["X-Api-Key", "[masked]"]),
        ("headers", [f"Authorization: Bearer {KEY}"], ["Authorization: Bearer [masked]"]),
        ("headers", [{"name": "Cookie", "value": KEY}], [{"name": "Cookie", "value": "[masked]"}]),
        ("options", {"params": {"q": "a", "key": KEY}}, {"params": {"q": "a", "key": "[masked]"}}),
        ("url", f"https://h.test/v1?q=a&key={KEY}&n=2", "https://h.test/v1?q=a&key=[masked]&n=2"),
        ("url", f"https://h.test/#access_token={KEY}", "https://h.test/#access_token=[masked]"),
        ("dsn", f"postgres://ann:p@{KEY}@db.test/x", "postgres://ann:[masked]@db.test/x"),
        ("dsn", f"Server=db;Pwd={KEY};User=ann", "Server=db;Pwd=[masked];User=ann"),
        ("url", f"https://{LONG_KEY}@git.test/x", "https://[masked]@git.test/x"),
        ("body", f'{{"q": "a", "password": "my {KEY}"}}', '{"q": "a", "password": "[masked]"}'),
        ("command", f"curl 'https://h.test/?key={LONG_KEY}' -v", "curl 'https://h.test/?key=[masked]' -v"),
        ("k", f"sk-proj-{LONG_KEY}", "[masked]"),
    ],
)
def test_a_credential_is_masked_and_what_is_around_it_stays(name, value, expected):
    assert SecretMasker().mask_value(name, value) == expected


@pytest.mark.parametrize(
    "value",
    [
        "I forgot my password: what now? My token = expired.",
        "Call https://h.test/?key=YOUR_API_KEY, or connect to postgres://user:password@host/db.",
        "Write to ann@h.test at 10:30, or see https://h.test/@ann?monkey=1&page=2",
        "ssh://git@h.test/repo",
        "https://h.test:8080/a@b",
        "sk-learn-is-not-the-package-name",
        '{"max_tokens": 5, "token": null, "key": "C major"}',
        ["password", "reset"],
        [["token", 0.3]],
        {"key": "C major", "author": "Ann", "max_tokens": 5},
    ],
)
def test_ordinary_values_are_unchanged(value):
    assert SecretMasker().mask_value("question", value) == value


@pytest.mark.parametrize("message", ["Invalid token: expired", "KeyError: 'token'", "bad sort(key=len) at 10:30"])
def test_ordinary_errors_are_unchanged(message):
    assert SecretMasker().mask_error(message) == message


def test_no_credential_reaches_the_spool_or_the_warehouse(embedded, spool):
    tracer = eh.tracer_provider().get_tracer("library")

    @eh.instrument(attributes={"http.url": "url"})
    def fetch(url, headers, settings, plain):
        with tracer.start_as_current_span(
            "GET", attributes={"url.full": url, "http.request.header.cookie": ["hunter5"]}
        ):
            raise OSError(f"401 for url: {url}. The key {plain} is wrong. Sent {{'x-api-key': 'hunter{6}'}}")

    @eh.trace_with_run(app_of(embedded, None), "live")
    def handle(question, auth):
        settings = {"all": [Settings("amqp://ann:hunter3@h.test")]}
        return fetch("https://h.test/?key=hunter" + "4", [(b"Authorization", b"hunter7")], settings, auth[1])

    with pytest.raises(OSError, match="hunter4"):
        handle("Is my password safe?", auth=("ann", KEY))

    waiting = "".join(path.read_text() for path in spool())
    assert "[masked]" in waiting
    assert re.findall(r"hunter\d", waiting + json.dumps(stored_spans(embedded))) == []
    root = span_named(embedded, "handle")
    assert root["record_root.input"] == "Is my password safe?"
    assert root["record_root.error"] == (
        "OSError: 401 for url: https://h.test/?key=[masked]. The key [masked] is wrong. Sent {'x-api-key': '[masked]'}"
    )


def test_a_datasets_question_and_the_answer_are_scored_as_they_are(embedded):
    """Masking an answer would hide a leak from the metric that looks for it."""
    url = f"https://h.test/?key={LONG_KEY}"

    (record,) = answered(embedded, lambda question: f"Use {question}", url).itertuples()

    assert (record.input, record.output) == (url, f"Use {url}")
