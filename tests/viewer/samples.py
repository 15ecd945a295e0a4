"""Runs to look at: a traced app that got worse, runs in every odd state, and an app whose every text is markup."""

import json
import re
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd

import evalhouse as eh
from evalhouse import SpanAttributes as A
from evalhouse.demo.help_desk import HelpDesk
from tests.support.runs import add_run, log_run
from tests.support.traces import AGENT, add_events, rag, trace_run, traced
from tests.support.verdicts import fair_reply

SCRIPT = Path(eh.__file__).parent / "viewer" / "entry" / "streamlit_app.py"
GATED = {"app": "gated", "view": "compare", "baseline": "base"}
INVENTED = "Refunds also come with a free holiday."
UNSUPPORTED = "No source says this."
UNIT_SCORE = {"kind": "imported", "min_score": 0, "max_score": 1, "higher_is_better": True}
WIDE_METRICS = [f"answer_faithfulness_{number:02}" for number in range(12)]
PROMPT = "Answer kindly, and cite the policy. " * 60
LONG_NAMES = [f"nightly-evaluation-of-the-support-assistant-2027-01-0{day}" for day in (1, 2)]


def reply(request):
    """A judge that finds every statement supported but the invented one."""
    answer = fair_reply(request.prompt, request.schema)
    items = re.findall(r"^Item \d+\. (.*)", request.prompt, re.MULTILINE)
    for verdict, item in zip(answer.get("verdicts", []), items, strict=False):
        verdict |= {"score": 0, "reason": UNSUPPORTED} if INVENTED in item else {"reason": "The sources bear it out."}
    return answer


def support(house):
    """`before` and `after` answer 40 questions; `after` invents a claim in every third answer."""
    for name in ("before", "after"):
        spans = []
        for number, row in enumerate(HelpDesk(titles_only=False).answer_all().itertuples()):
            answer = f"{row.ANSWER} {INVENTED}" if name == "after" and number % 3 == 0 else row.ANSWER
            root, search, write = rag(f"{name}-{number}", row.QUESTION, answer, start=number * 9000.0)
            root.attributes[A.RECORD_ROOT.GROUND_TRUTH_OUTPUT] = row.EXPECTED
            root.attributes["metadata"] = json.dumps({"topic": row.TOPIC})
            search.attributes[A.RETRIEVAL.RETRIEVED_CONTEXTS] = row.CONTEXTS[:3]
            spans += [root, search, write]
        trace_run(house, name, spans, "support").compute_metrics(["groundedness", "context_relevance", "token_f1"])


def stepwise(house):
    """Two runs over the same traces, with a metric of spans and one of sessions."""
    first = trace_run(house, "first", [*rag("a", session="s"), *rag("b", session="s", start=5)], "steps")
    for run, worth in ((first, 1), (first.app.copy_traces("first", "second"), 0)):
        options = {"implementation": lambda input, worth=worth: worth, "higher_is_better": True}
        run.compute_metrics(
            [
                eh.Metric(name="step", partition_type="span", span_type="retrieval", **options),
                eh.Metric(name="talk", partition_type="session", **options),
            ]
        )


def odd(house):
    """An empty run, one whose app always failed, one with no metrics, and a half-scored one with a whole twin."""
    questions = [f"question {number}" for number in range(8)]

    def length(output):
        if output == "bad":
            raise ValueError("cannot measure this")
        return len(output)

    metric = eh.Metric(length, higher_is_better=True)
    add_run(house, "empty", {"RECORD_ROOT.INPUT": "q"}, app_name="odd")
    log_run(house, "failed", {"input": questions, "output": [None] * 8, "error": ["Timeout"] * 8}, app_name="odd")
    log_run(house, "unscored", {"input": questions, "output": ["fine"] * 8}, app_name="odd")
    for name, outputs in (("whole", ["fine"] * 8), ("half", ["fine", "bad"] * 4)):
        log_run(house, name, {"input": questions, "output": outputs}, app_name="odd").compute_metrics([metric])


def monitored(house):
    """A monitor that has seen three days of traffic."""
    now = datetime.now(UTC)
    spans = [span for hours in range(1, 72, 5) for span in rag(f"r{hours}", at=now - timedelta(hours=hours))]
    add_events(house, [span._replace(end_ns=span.end_ns + place * 10**7) for place, span in enumerate(spans)])
    names = {"app_name": "watched", "monitor_name": "watch"}
    since = (now - timedelta(days=4)).isoformat()
    house.call("CREATE_MONITOR", agent=AGENT, metrics=["latency"], since=since, **names)
    house.call("RUN_MONITOR", **names)


def gated(house):
    """A baseline of 100 cases, and candidates that are equal, worse in one slice, or better only by hiding cases."""
    house.register_metric("right", UNIT_SCORE)
    cases = range(100)
    rows = {"input": [f"case {n}" for n in cases], "metadata.topic": ["tax" if n < 30 else "other" for n in cases]}
    rows |= {"metadata.critical": [n == 3 for n in cases], "truth": [f"It is {n}." for n in cases]}

    def add(name, scores, **more):
        answers = [f"It is {n if score else 'unknown'}." for n, score in zip(cases, scores, strict=True)]
        frame = pd.DataFrame(rows | {"output": answers, "score.right": scores} | more)
        return frame if name is None else log_run(house, name, frame, app_name="gated")

    usual = [float(n % 10 < 7) for n in cases]
    add("base", usual)
    add("equal", usual)
    add("crashed", [float(n % 10 < 9) for n in cases], error=["Timeout" if n % 5 == 0 else None for n in cases])
    log_run(house, "half", add(None, [1.0] * 100)[:50], app_name="gated")
    add("taxed", [0.0] * 30 + usual[30:], **{"metadata.route": ["fast", "slow"] * 50})
    later = add(None, [0.0] * 100, error=["Timeout" if n < 10 else None for n in cases])
    log_run(house, "trials", pd.concat([add(None, usual), later, later], ignore_index=True), app_name="gated")


def wide(house):
    """Twelve metrics by 100 slices, long answers, tiny costs, and names and rubrics that differ only at their ends."""
    cases = range(200)
    for name in WIDE_METRICS:
        house.register_metric(name, UNIT_SCORE)
    for worse, name in enumerate(LONG_NAMES):
        rows = {"input": [f"question {n}" for n in cases], "metadata.part": [f"part {n % 100}" for n in cases]}
        rows |= {"output": ["A long answer goes on. " * 60 + ("It ends well.", "It ends badly.")[worse]] * 200}
        rows |= {"cost.cost": [5.45e-05] * 200, "cost.cost_currency": ["USD"] * 200}
        rows |= {f"score.{metric}": [float(not worse or n % 4 > 0) for n in cases] for metric in WIDE_METRICS}
        log_run(house, name, rows, app_name="wide")
    for name, ending in (("lenient", "Forgive typos."), ("strict", "Punish typos.")):
        run = log_run(house, name, {"input": list("abcd"), "output": list("ABCD")}, app_name="rubric")
        run.compute_metrics([eh.Metric(name="style", criteria="Judge the style with care. " * 70 + ending)])


def chatting(house):
    """Two conversations of an agent, whose candidate calls the wrong tool in the last turn; and a very long trace."""

    def call(name, **more):
        return [{"name": name, "arguments": {"order": 7}, **more}]

    def own(output):
        return 1, {"reason": "Both raters agreed.", "verdicts": [{"rater": "first"}, {"rater": "second"}]}

    turns = {
        "input": ["Hi", "Where is order 7?", "Hi", "Thanks"],
        "conversation_id": list("aabb"),
        "turn": [1, 2, 1, 2],
    }
    turns |= {"ground_truth_tool_calls": [[], call("track"), [], []], "truth": [None, "In Leeds.", None, None]}
    for name, answer, context, calls in (
        ("old", "It is in Leeds.", "Order 7 left Leeds.", call("track")),
        ("new", "It is cancelled.", "How to cancel.", call("cancel", error="Not allowed")),
    ):
        rows = {"output": ["Hello!", answer, "Hello again!", "Bye."], "tool_calls": [[], calls, [], []]}
        rows["contexts"] = [[], ["Orders take a week.", context], [], []]
        whole = eh.Metric(lambda output: float("cancelled" not in output), name="resolved", partition_type="session")
        log_run(house, name, turns | rows, app_name="agent").compute_metrics(["tool_match", eh.Metric(own), whole])

    root, *_ = rag("long")
    steps = [traced("long", f"step {n}", "tool", {}, start=n / 200, seconds=0.001) for n in range(348)]
    steps.append(traced("long", "slowest", "tool", {}, start=1.8, seconds=1))
    steps.append(traced("long", "broken", "tool", {A.CALL.ERROR: "Disk full"}, start=2.9, seconds=0.001))
    trace_run(house, "traced", [root, *steps], "long").compute_metrics(
        [eh.Metric(lambda output: 1, name="each", partition_type="span")]
    )


def released(house):
    """Three releases of a sweep's runs, each cheaper than the last; the second is as good as the first."""
    house.register_metric("right", UNIT_SCORE)
    for model, wrong, cost, size in (("large", 5, 0.004, 100), ("medium", 5, 0.001, 100), ("small", 40, 0.0002, 120)):
        rows = {"input": [f"case {n}" for n in range(size)], "score.right": [float(n >= wrong) for n in range(size)]}
        rows |= {"cost.cost": [cost] * size, "cost.cost_currency": ["USD"] * size}
        params = {
            "model": model,
            "prompt": PROMPT + ("Always guess." if model == "small" else "Never guess."),
            "top_k": 3,
        }
        log_run(house, model, rows, app_name="swept", params=params).promote("released")


def versioned(house):
    """A dataset whose second version corrects one answer and adds a case."""
    golden, spec = house.dataset("golden"), {"INPUT_ID": "id", "INPUT": "q", "GROUND_TRUTH_OUTPUT": "a"}
    golden.put(pd.DataFrame({"id": range(25), "q": [f"ask {n}" for n in range(25)], "a": "It costs five."}), spec)
    golden.put(pd.DataFrame({"id": [0, 25], "q": ["ask 0", "ask anew"], "a": "It costs six."}), spec)


def markup(url, place):
    """Text that would load `url`, or link to it, if it were read as HTML or as Markdown."""
    return f'{place} <img src="{url}/a"> ![b]({url}/b) [c]({url}/c) </div><script src="{url}/d"></script>'


def marked_up(house, url):
    """Two runs with markup in every name and text."""
    app_name, *names = marked_up_names(url)
    for worth, name in zip((1.0, 0.0), names, strict=True):
        spans = []
        for number in range(12):
            record_id = f"{worth}-{number}"
            root, search, _ = rag(record_id, markup(url, f"input{number}"), markup(url, "answer"))
            root.attributes["metadata"] = json.dumps({markup(url, "key"): markup(url, f"value{number % 2}")})
            search.attributes[A.RETRIEVAL.RETRIEVED_CONTEXTS] = [markup(url, "context")]
            spans += [root, search, traced(record_id, markup(url, "span"), "tool", {markup(url, "attribute"): 1})]
            if number == 11 and not worth:
                root.attributes[A.RECORD_ROOT.ERROR] = markup(url, "error")
        run = trace_run(house, name, spans, app_name)
        run.update(markup(url, "description"), markup(url, "label"))

        def rate(input, worth=worth):
            if input.startswith("input10") and not worth:
                raise ValueError(markup(url, "failure"))
            return worth, {"reason": markup(url, "explanation")}

        criteria, metric = markup(url, f"criteria{worth}"), f'metric <img src="{url}/e"> ![f]({url}/f) [g]({url}/g)'
        judged = eh.Metric(name="judged", criteria=criteria)
        run.compute_metrics([eh.Metric(rate, name=metric, higher_is_better=True), judged])


def marked_up_names(url):
    """The app's name, the baseline's and the candidate's."""
    return [markup(url, place) for place in ("app", "baseline", "candidate")]


def diff_of(house, app_name, baseline, candidate):
    app = eh.App(app_name=app_name, connector=house)
    return app.get_run(baseline).compare(app.get_run(candidate))


class Page(HTMLParser):
    """What a parser makes of some HTML: its text, and each element's tag and attributes."""

    def __init__(self, html):
        super().__init__()
        self.elements, self._pieces = [], []
        self.feed(re.sub(r"<style>.*?</style>", "", html, flags=re.DOTALL))
        self.text = " ".join(" ".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, **dict(attributes)})

    def handle_data(self, data):
        self._pieces.append(data)

    def styles(self, kind):
        """The percentages in the style of each element of a class."""
        found = [element["style"] for element in self.elements if element.get("class") == kind]
        return [[float(number) for number in re.findall(r"([\d.]+)%", style)] for style in found]
