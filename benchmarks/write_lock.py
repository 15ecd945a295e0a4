"""How much of an hour the write lock is held by 50 traced processes and a scoring job, at 0.3 s a statement.

    python -m benchmarks.write_lock

The statements are recorded on the embedded warehouse, cold, and replayed on a simulated clock with the product's own
rule for who derives when. The lock counts as held from the start of the UPDATE that takes it to the end of the COMMIT.
Every process has a batch at each interval, and every record is a conversation's turn. The scoring job runs five
judges on 50 records again and again, and a statement that calls a judge takes 10 s.
"""

import heapq
import os
import random
import tempfile
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import evalhouse as eh
from benchmarks.judge_cost import STANDARD
from benchmarks.statements import observe_cold
from benchmarks.workload import SPEC, logs, print_table
from evalhouse.tracing.sender import INTERVAL_SECONDS
from evalhouse.tracing.span_upload import append_spans
from evalhouse_embedded.connector.cursor import Sent
from evalhouse_procedures.ingestion.spans.live_spans import compute_wait
from tests.support.judge_server import JudgeServer
from tests.support.runs import log_run
from tests.support.traces import rag

STATEMENT_SECONDS, JUDGE_SECONDS, HOUR = 0.3, 10.0, 3600.0


class Stretch(NamedTuple):
    """Statements in a row that are all under the lock, or all outside it."""

    is_locked: bool
    statements: list[Sent]

    @property
    def seconds(self) -> float:
        return sum(
            JUDGE_SECONDS if "ai_complete(" in each.sql.lower() else STATEMENT_SECONDS for each in self.statements
        )


Script = list[Stretch]
Process = Generator[Stretch | float, None, None]  # A float is a pause.


class Scripts(NamedTuple):
    """What each step sends."""

    first_batch: Script
    batch: Script
    derivation: Script
    scoring: Script


def record(house: eh.House, action: Callable[[], object]) -> Script:
    """Do something, and return its statements and describes."""
    with observe_cold(house) as sent:
        action()
    marked, is_locked = [], False
    for each in sent:
        is_locked |= "WRITE_LOCK" in each.sql
        marked.append((is_locked, each))
        is_locked &= each.sql not in ("COMMIT", "ROLLBACK")
    return [Stretch(held, [each for _, each in group]) for held, group in groupby(marked, lambda pair: pair[0])]


def measure(house: eh.House) -> Scripts:
    """Record each step. A judge must be set."""

    def append(turn: int) -> None:
        spans = rag(str(turn), session="chat", start=turn)
        append_spans(house, spans, must_upload=False, app_name="app", app_version="v1", run_name="live", writer="a")

    run = log_run(house, "logs", logs(50, seed=1), SPEC)
    return Scripts(
        record(house, lambda: append(1)),
        record(house, lambda: append(2)),
        record(house, lambda: house.call("DERIVE_RECORDS", app_name="app", run_name="live")),
        record(house, lambda: run.compute_metrics(STANDARD)),
    )


@dataclass
class Simulation:
    """An hour of the processes. They start within its first minute, and none of their runs exists before then."""

    scripts: Scripts
    clock: float = 0.0
    held: float = 0.0
    longest_wait: float = 0.0
    longest_delay: float = 0.0  # From appending a batch to storing its records.
    made: set[int] = field(default_factory=set)
    pending: dict[int, list[tuple[float, str]]] = field(default_factory=dict)

    def run(self, processes: int, runs: int, with_scoring: bool = True) -> "Simulation":
        draw = random.Random(0)
        actors = [self._trace(f"{draw.getrandbits(128):032x}", number % runs) for number in range(processes)]
        actors += [self._score()] if with_scoring else []
        queue = sorted((draw.uniform(0, 60), number) for number in range(len(actors)))
        free_at = 0.0
        while queue[0][0] < HOUR:
            self.clock, number = heapq.heappop(queue)
            step = next(actors[number])
            ends = self.clock + (step.seconds if isinstance(step, Stretch) else step)
            if isinstance(step, Stretch) and step.is_locked:
                self.longest_wait = max(self.longest_wait, free_at - self.clock)
                ends = free_at = max(free_at, self.clock) + step.seconds
                self.held += step.seconds
            heapq.heappush(queue, (ends, number))
        return self

    def _score(self) -> Process:
        while True:
            yield from self.scripts.scoring

    def _trace(self, writer: str, run: int) -> Process:
        if run not in self.made:
            yield from self.scripts.first_batch
            if run in self.made:  # Another process was quicker, so this one derives its batch again.
                yield from self.scripts.derivation
            self.made.add(run)
        while True:
            yield INTERVAL_SECONDS
            yield from self.scripts.batch
            self.pending.setdefault(run, []).append((self.clock, writer))
            for due in self._find_due(writer):
                taken = set(self.pending.get(due, []))
                yield from self.scripts.derivation
                self.longest_delay = max(self.longest_delay, self.clock - min(taken, default=(self.clock,))[0])
                if left := [batch for batch in self.pending.pop(due, []) if batch not in taken]:
                    self.pending[due] = left

    def _find_due(self, writer: str) -> list[int]:
        return [
            run
            for run, ((appended, oldest_writer), *_) in self.pending.items()
            if compute_wait(writer, oldest_writer, self.clock - appended, len(self.pending)) <= 0
        ]


def count_trips(script: Script) -> tuple[int, int]:
    """All the round trips, and those that hold the lock."""
    return sum(len(each.statements) for each in script), sum(len(each.statements) for each in script if each.is_locked)


def main() -> None:
    with JudgeServer() as judge, tempfile.TemporaryDirectory() as folder, eh.connect(folder) as house:
        os.environ["EVALHOUSE_JUDGE_URL"] = judge.url
        scripts = measure(house)
    counts = [(name, *count_trips(script)) for name, script in scripts._asdict().items()]
    print_table(["Step", "Round trips", "Holding the lock"], counts)
    rows = []
    for runs in (1, 5, 50):
        alone, both = (Simulation(scripts).run(50, runs, with_scoring) for with_scoring in (False, True))
        shares = [f"{each.held / HOUR:.1%}" for each in (alone, both)]
        rows.append([runs, *shares, f"{both.longest_wait:.0f} s", f"{both.longest_delay:.0f} s"])
    print_table(["Runs of the 50 processes", "Lock held", "With scoring", "Longest wait", "Oldest pending span"], rows)


if __name__ == "__main__":
    main()
