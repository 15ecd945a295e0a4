"""Each built-in metric's results on fixed examples, kept under the metric's version in builtin_results.json.

After adding a metric, a version or an example, run `python -m tests.released.builtin_results`. It only adds: a result
that is recorded for a version is never changed.
"""

import json
import os
import tempfile
from pathlib import Path

import pandas as pd

import evalhouse as eh
from tests.released import history
from tests.support.judge_server import JudgeServer
from tests.support.runs import log_run

FILE = Path(__file__).with_suffix(".json")
# An output and the expected one.
TEXTS = {
    "equal": ("Five days", "Five days"),
    "case and spacing": ("  FIVE\t days\n", "five days"),
    "full stop": ("Five days.", "Five days"),
    "ellipsis": ("Five days...", "Five days"),
    "other punctuation": ("Five days!", "five, days"),
    "exclamation mark": ("Five days!", "Five days"),
    "question mark": ("Five days?", "Five days"),
    "quotation marks": ('"Five days"', "Five days"),
    "bold": ("**Five days**", "Five days"),
    "number in words": ("5 days", "Five days"),
    "negation": ("Not five days", "Five days"),
    "articles": ("The cat", "a cat"),
    "repeated words": ("no no no yes", "no yes yes"),
    "word order": ("dog bites man today", "man bites dog"),
    "inside a word": ("concatenate", "cat"),
    "apostrophes": ("It’s Ann's", "it's ann’s"),
    "hyphens": ("e-mail follow_up", "email follow up"),
    "sign": ("-5", "5"),
    "unicode minus": ("−5", "-5"),
    "inside a number": ("It is 150", "15"),
    "decimals": ("3.0", "3"),
    "moved point": ("31.4", "3.14"),
    "thousands": ("1,000", "1000"),
    "units": ("$5 or 5%", "€5"),
    "symbols": ("C++", "C"),
    "wide digits": ("１２３", "123"),
    "accents": ("cafe\u0301", "café"),
    "no accents": ("cafe", "café"),
    "sharp s": ("STRASSE", "straße"),
    "dotted i": ("İstanbul", "istanbul"),
    "cyrillic": ("Пять дней", "пять рабочих дней"),
    "chinese": ("退款需要五天。", "退款需要五天"),
    "japanese": ("返金は5日です", "5日で返金"),
    "thai": ("ห้าวัน", "ห้าวันทำการ"),
    "hindi": ("पाँच दिन।", "पाँच दिन"),
    "arabic": ("خمسة أيام؟", "خمسة أيام"),
    "emoji": ("ok👍", "ok 👎"),
    "zero-width space": ("five\u200bdays", "five days"),
    "only punctuation": ("?!", "?!"),
    "only a stop": (".", "..."),
    "json": ('{"a": 1, "b": [true, null]}', '{"b":[true,null],"a":1}'),
    "json in a fence": ('```json\n{"a": 1}\n```', '{"a": 1}'),
    "json and more": ('{"a": 1} {"a": 2}', '{"a": 1}'),
    "json with a last comma": ("[1, 2,]", "[1, 2]"),
    "python literal": ("{'a': True}", '{"a": true}'),
    "not a number": ("NaN", "nan"),
    "long number": ("9" * 5000, "9"),
    "accepted answers": ("Oslo", '["Oslo", "Christiania"]'),
    "one item of an array": ("1", "[1, 2]"),
    "reasoning": ("<think>Five days? No.</think>Six weeks", "Five days"),
    "unclosed reasoning": ("<thinking>Five days", "Five days"),
    "version": ("1.2.10", "1.2.1"),
    "date": ("2024-01-05", "2024-05-01"),
    "korean": ("서울입니다", "서울"),
    "empty output": ("", "Five days"),
    "blank output": (" \n", "Five days"),
    "no output": (None, "Five days"),
    "both empty": ("", ""),
    "nothing expected": ("Five days", None),
}
# The retrieved contexts and the relevant ones.
RANKINGS = {
    "first": (["a", "b", "c"], ["a"]),
    "last": (["b", "c", "a"], ["a"]),
    "some of several": (["x", "a", "y", "b"], ["a", "b", "c"]),
    "fewer than k": (["a"], ["a", "b"]),
    "retrieved twice": (["a", "a", "b"], ["a", "b"]),
    "relevant twice": (["a", "x"], ["a", "A"]),
    "case and spacing": (["Café  Menu"], ["cafe\u0301 menu"]),
    "part of a context": (["a b"], ["a"]),
    "numbers": ([1, 2], ["2"]),
    "blank contexts": (["", "a"], ["a", " "]),
    "none found": (["x"], ["a"]),
    "empty retrieval": ([], ["a"]),
    "no retrieval": (None, ["a"]),
    "none relevant": (["a"], []),
}
# Latency, tokens, cost and error.
EXPENSES = {
    "usual": (1.25, 300, 0.002, None),
    "zero": (0.0, 0, 0.0, None),
    "extreme": (1e-6, 10**12, 1e6, None),
    "unknown": (None, None, None, None),
    "crashed": (0.1, 5, 0.001, "Timeout"),
}
_FIND, _PAY = {"name": "find", "arguments": {"order": 7}}, {"name": "pay", "arguments": {"order": 7, "sum": 2.0}}
# The calls that were made and the expected ones.
TOOL_CALLS = {
    "equal": ([_FIND, _PAY], [_FIND, _PAY]),
    "other order": ([_PAY, _FIND], [_FIND, _PAY]),
    "one more": ([_FIND, _FIND], [_FIND]),
    "one fewer": ([_FIND], [_FIND, _PAY]),
    "other arguments": ([_FIND | {"arguments": {"order": "7"}}], [_FIND]),
    "equal as json": ([_PAY | {"arguments": '{"sum": 2, "order": 7, "note": null}'}], [_PAY]),
    "any arguments": ([_FIND], [{"name": "find"}]),
    "failed": ([_FIND | {"error": "Timeout"}, _FIND], [_FIND]),
    "no tool": (None, []),
    "needless": ([_PAY], []),
    "nothing expected": ([_PAY], None),
}
_RANKED = ["precision_at_k", "recall_at_k", "mrr", "ndcg"]
_CODE = [
    (
        TEXTS,
        ["output", "truth"],
        [
            *("exact_match", "contains", "json_valid", "token_f1", "rouge_l"),
            eh.Metric("contains", name="contains 5", parameters={"text": "5"}),
            eh.Metric("regex_match", parameters={"pattern": r"^\d+$|[Ff]ive\b"}),
        ],
    ),
    (
        RANKINGS,
        ["contexts", "GROUND_TRUTH_CONTEXTS"],
        [*_RANKED, *(eh.Metric(name, name=f"{name} 2", parameters={"k": 2}) for name in _RANKED)],
    ),
    (
        TOOL_CALLS,
        ["TOOL_CALLS", "GROUND_TRUTH_TOOL_CALLS"],
        [
            *("tool_match", "tool_selection_accuracy", "tool_error_rate", "step_count"),
            *(eh.Metric("tool_match", name=it, parameters={"mode": it}) for it in ("unordered", "subset", "superset")),
            eh.Metric("tool_match", name="tool names", parameters={"arguments": "ignore"}),
        ],
    ),
    (EXPENSES, ["LATENCY", "NUM_TOKENS", "COST", "ERROR"], ["latency", "tokens", "cost"]),
]


def compute(house, folder):
    """Each metric's version and its results by example. The judge must answer with `history.scripted_reply`."""
    house.call("SET_DEFAULT_JUDGE", model=history.JUDGE)
    found = {}
    for number, (examples, columns, metrics) in enumerate(_CODE):
        frame = pd.DataFrame(examples.values(), columns=columns).assign(input=list(examples))
        found |= _results(log_run(house, f"examples {number}", frame), metrics, "input")
    app = eh.App(app_name="chat", connector=house)
    traces = app.import_traces(history.write_conversations(folder / "otlp.json"), run_name="traces")
    return found | _results(traces, [*history.ANSWER_JUDGES, *history.AGENT_JUDGES], "record_id")


def _results(run, metrics, key):
    report = run.compute_metrics(metrics)
    scores = run.house.query(
        "SELECT S.METRIC, S.STATUS, S.SCORE, R.INPUT, R.RECORD_ID FROM SCORES S "
        f"JOIN RECORDS R ON R.RUN_ID = S.RUN_ID AND R.RECORD_ID = S.RECORD_ID WHERE S.RUN_ID = '{run.run_id}'"
    ).rename(columns=str.lower)
    found = {name: (metric["version"], {}) for name, metric in report.metrics.items()}
    for row in scores.sort_values(key).itertuples():
        found[row.metric][1][getattr(row, key)] = round(row.score, 9) if row.status == "scored" else row.status
    return found


def record():
    recorded = json.loads(FILE.read_text())
    with tempfile.TemporaryDirectory() as name, JudgeServer() as judge, eh.connect(name) as house:
        judge.reply = history.scripted_reply
        os.environ["EVALHOUSE_JUDGE_URL"] = judge.url
        for metric, (version, results) in compute(house, Path(name)).items():
            versions = recorded.setdefault(metric, {})
            versions[version] = results | versions.get(version, {})
    FILE.write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    record()
