"""Runs to look at: a traced app that got worse, runs in every odd state, and an app whose every text is markup."""

import json
import re
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import evalhouse as eh
from evalhouse import SpanAttributes as A
from evalhouse.demo.help_desk import HelpDesk
from tests.support.runs import add_run, log_run
from tests.support.traces import AGENT, add_events, rag, trace_run, traced
from tests.support.verdicts import fair_reply

INVENTED = "Refunds also come with a free holiday."
UNSUPPORTED = "No source says this."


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
