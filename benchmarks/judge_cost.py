"""The judge calls and characters for five metrics on a record, and for one verdict, beside TruLens's judges.

    python -m benchmarks.judge_cost [--trulens PYTHON]

PYTHON is the interpreter of an environment that has trulens-feedback. Both sides answer from a script, so no model is
called. A record has four contexts of 1,200 characters and an answer of five sentences. The verdict is that of
benchmarks/early_stopping.py, on groundedness: neither run is scored yet, and no answer is the same in both.
"""

import argparse
import json
import os
import subprocess
import tempfile
from typing import Any
from unittest import mock

from benchmarks.workload import print_table

RECORDS = 100
STANDARD = ["coherence", "answer_relevance", "context_relevance", "groundedness", "correctness"]


def record(n: int, edition: str = "first") -> dict[str, Any]:
    sentences = [f"Point {k} of the {edition} answer to question {n} is that the policy covers it." for k in range(5)]
    passage = "The policy covers sudden damage from burst pipes, but not damage from a slow leak. " * 15
    return {
        "question": f"What does clause {n} of the policy say about water damage?",
        "answer": " ".join(sentences),
        "truth": f"Clause {n} covers sudden water damage only.",
        "contexts": [f"Clause {n}.{k}: {passage}"[:1200] for k in range(4)],
    }


def evalhouse_side(metrics: list[str]) -> list[tuple[int, int]]:
    """Calls and characters, schemas included, for a run and for a second one with 10% of the answers changed."""
    import pandas as pd

    import evalhouse as eh
    from tests.support.judge_server import JudgeServer
    from tests.support.runs import log_run

    spec = {"input": "question", "output": "answer", "RECORD_ROOT.GROUND_TRUTH_OUTPUT": "truth"}
    spec["RETRIEVAL.RETRIEVED_CONTEXTS"] = "contexts"
    runs = {
        "first": [record(n) for n in range(RECORDS)],
        "second": [record(n, "first" if n % 10 else "second") for n in range(RECORDS)],
    }
    sent = []
    with JudgeServer() as judge, tempfile.TemporaryDirectory() as folder, eh.connect(folder) as house:
        os.environ["EVALHOUSE_JUDGE_URL"] = judge.url
        for name, rows in runs.items():
            judge.requests.clear()
            assert log_run(house, name, pd.DataFrame(rows), spec).compute_metrics(metrics).complete
            requests = [request for request in judge.requests if request.schema]
            sent.append((len(requests), sum(len(it.prompt) + len(json.dumps(it.schema)) for it in requests)))
    return sent


def trulens_side() -> tuple[int, int, int]:
    """Calls and characters, schemas left out, for one record; and groundedness's share of the characters.

    TruLens keeps no replies, so every record costs this.
    """
    from trulens.core.feedback.endpoint import Endpoint
    from trulens.feedback import llm_provider

    row, sizes = record(1), []
    sentences = [sentence + "." for sentence in row["answer"].removesuffix(".").split(". ")]

    class Counting(llm_provider.LLMProvider):
        def _create_chat_completion(self, prompt: Any = None, messages: Any = None, **_: Any) -> str:
            text = prompt or "".join(message["content"] for message in messages)
            sizes.append(len(text))
            verdict = {"criteria": "c", "supporting_evidence": "e", "score": 3}
            return json.dumps(sentences if repr(sentences) in text else verdict)

    provider = Counting(model_engine="scripted", endpoint=Endpoint(name="scripted", rpm=10**9))
    provider.coherence_with_cot_reasons(row["answer"])
    provider.relevance_with_cot_reasons(row["question"], row["answer"])
    provider.correctness_with_cot_reasons(row["answer"])
    for context in row["contexts"]:
        provider.context_relevance_with_cot_reasons(row["question"], context)
    before = sum(sizes)
    # Its sentence splitter would download a model.
    with mock.patch("nltk.download"), mock.patch.object(llm_provider, "sent_tokenize", return_value=sentences):
        provider.groundedness_measure_with_cot_reasons(row["contexts"], row["answer"])
    return len(sizes), sum(sizes), sum(sizes) - before


def print_verdicts(theirs: int | None) -> None:
    """The characters for both runs of a gate. `theirs` is what TruLens sends for one record."""
    from benchmarks.early_stopping import CASES, measure_saving

    ours = evalhouse_side(["groundedness"])[0][1] / RECORDS
    sizes = {"TruLens 2.16, all cases": theirs} if theirs else {}
    sizes["Evalhouse, all cases"] = ours
    for loss in (0.0, 0.1):
        sizes[f"Evalhouse, stopping early, with a true loss of {loss:g}"] = ours * measure_saving([loss], 1000)[0]
    most = max(sizes.values())
    rows = [(name, f"{2 * CASES * size / 1e6:,.1f}", f"{size / most:.1%}") for name, size in sizes.items()]
    print_table([f"Groundedness on two runs of {CASES:,} cases", "Million characters", "Share"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trulens")
    parser.add_argument("--trulens-side", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.trulens_side:
        print(json.dumps(trulens_side()))
        return
    first, second = ((calls / RECORDS, size / RECORDS) for calls, size in evalhouse_side(STANDARD))
    rows = {"Evalhouse": first, "Evalhouse, a second run with 10% of the answers changed": second}
    if options.trulens:
        printed = subprocess.check_output([options.trulens, "-m", "benchmarks.judge_cost", "--trulens-side"], text=True)
        *totals, theirs = json.loads(printed.splitlines()[-1])
        rows = {"TruLens 2.16": totals} | rows
    cells = [(name, f"{calls:g}", f"{size:,.0f}") for name, (calls, size) in rows.items()]
    print_table(["For a record", "Calls", "Characters sent"], cells)
    print_verdicts(theirs if options.trulens else None)


if __name__ == "__main__":
    main()
