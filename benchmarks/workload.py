"""The generated data that the benchmarks share, and how they time and report. It imports neither product."""

import hashlib
import resource
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import numpy as np
import pandas as pd

SPEC = {
    "RECORD_ROOT.INPUT": "question",
    "RECORD_ROOT.OUTPUT": "answer",
    "RECORD_ROOT.GROUND_TRUTH_OUTPUT": "expected",
    "RETRIEVAL.QUERY_TEXT": "question",
    "RETRIEVAL.RETRIEVED_CONTEXTS": "contexts",
}
PASS_OR_FAIL = {"kind": "imported", "higher_is_better": True, "min_score": 0, "max_score": 1}


def logs(count: int, seed: int, first: int = 0, context_words: int = 30) -> pd.DataFrame:
    """A RAG app's logs with two contexts a row. Seeds share the questions and the references, not the answers."""
    rng = np.random.default_rng([seed, first])
    words = np.array([f"word{number}" for number in range(500)], dtype=object)

    def texts(lengths: Iterable[int], rng: np.random.Generator = rng) -> list[str]:
        return [" ".join(words[rng.integers(0, len(words), length)]) for length in lengths]

    return pd.DataFrame(
        {
            "question": [f"What does the policy say about case {number}?" for number in range(first, first + count)],
            "answer": texts(rng.integers(5, 30, count)),
            "expected": texts([12] * count, np.random.default_rng(first)),
            "contexts": list(
                map(list, zip(texts([context_words] * count), texts([context_words] * count), strict=True))
            ),
            "topic": [f"topic {number % 20}" for number in range(first, first + count)],
            "passed": rng.random(count) < 0.7,
            "grade": rng.integers(0, 4, count),
            "similarity": rng.random(count),
        }
    )


def word_count(text: str) -> float:
    return float(len(text.split()))


def hash_records(records: pd.DataFrame) -> str:
    """A digest of a run's inputs, outputs and scores, by which two products are seen to agree."""
    text = records.sort_values("input")[["input", "output", "words"]].to_csv(index=False)
    return hashlib.sha256(text.encode()).hexdigest()


class Stopwatch(defaultdict[str, float]):
    """Seconds by step. A step that is timed twice adds up."""

    def __init__(self) -> None:
        super().__init__(float)

    @contextmanager
    def __call__(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[step] += time.perf_counter() - start


def peak_megabytes() -> float:
    """This process's largest resident size so far (Linux)."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
