"""RUN_AGENT: a version of a Cortex Agent as the app. Each question is a statement, and several run at once."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import Any

from snowflake.snowpark import Row, Session
from snowflake.snowpark import functions as F

from evalhouse_core.app_code import StartMode
from evalhouse_core.errors import InvalidArgumentError, WarehouseError
from evalhouse_core.phrases import format_count
from evalhouse_core.run_config import check_calls_app
from evalhouse_core.text import json_text
from evalhouse_procedures.ingestion.invocations.agent_replies import Answer, ask_agent
from evalhouse_procedures.ingestion.invocations.agent_versions import find_agent_version
from evalhouse_procedures.ingestion.invocations.answers import MAX_FAILURES_IN_A_ROW, run_calls, store_answers
from evalhouse_procedures.ingestion.invocations.code_guard import plan_for_code
from evalhouse_procedures.ingestion.invocations.planned_calls import CALL_ORDER, select_planned
from evalhouse_procedures.ingestion.source_tables import read_source
from evalhouse_procedures.storage.expressions import TEXT, make_schema
from evalhouse_procedures.storage.jobs import Job, log
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.runs import StoredRun, load_run_to_fill
from evalhouse_procedures.storage.span_rows import record_columns
from evalhouse_procedures.storage.store import Store, now

SAVE_EVERY_SECONDS = 30.0
_WORKERS = 4
_BYTES_IN_A_STATEMENT = 500_000
_ANSWERS = make_schema({"record_id answer": TEXT})
_FIELDS = (
    "OUTPUT", "ERROR", "TOOL_CALLS", "QUERY_TEXT", "RETRIEVED_CONTEXTS", "MODEL", "PROMPT_TOKENS", "COMPLETION_TOKENS",
    "LATENCY", "STARTED_AT",
)  # fmt: skip
_EARLIER_TURN_FAILED = "An earlier turn of the conversation failed, so the agent was not asked."


def run_agent(
    session: Session,
    app_name: str,
    run_name: str,
    agent: str,
    agent_version: str,
    source_table: str | None,
    restart: bool | None,
    resume: bool | None,
    home: str,
) -> dict[str, Any]:
    """Ask a version of a Cortex Agent each of a run's questions that has no answer yet, and return the counts.

    `agent` is DATABASE.SCHEMA.NAME. `agent_version` is VERSION$2, an alias, LIVE, FIRST, LAST or DEFAULT. The rows come
    from the run's dataset or table, or from `source_table`. A run that has answers from another version is refused,
    unless `restart` drops them or `resume` keeps them. A conversation's turns are sent with the earlier ones.
    """
    if restart and resume:
        raise InvalidArgumentError("Give either restart or resume, not both.")
    mode: StartMode = "restart" if restart else "resume" if resume else "start"
    store = Store(session, home)
    run = load_run_to_fill(store, app_name, run_name)
    check_calls_app(run.config)
    version = find_agent_version(store, agent, agent_version)
    with read_source(store, run, source_table) as source:
        plan = plan_for_code(store, run, source, version.code, mode, None, False)
    caller = _AgentCaller(store, run, plan.job, version.target)
    counts = run_calls(store, run, plan, version.target, caller.call_remaining)
    warnings = [
        f"The agent warned in {format_count(n, 'answer')}: {text}" for text, n in caller.warnings.most_common(5)
    ]
    if warnings:
        log(store, run, "WARN", "\n".join(warnings))
    return counts | {"agent": version.code.definition, "failed": caller.failed, "warnings": warnings}


def _fetch_conversations(store: Store, run: StoredRun) -> list[list[Row]]:
    """The planned rows of each conversation that lacks an answer. Those that were never tried come first."""
    answer = F.when(F.col("ERROR").is_null(), F.coalesce("OUTPUT", F.lit(""))).alias("ANSWER")
    made = select_records(store, [run.run_id]).select("RECORD_ID", F.lit(True).alias("TRIED"), answer)
    calls = select_planned(store, run).join(made, "RECORD_ID", "left")
    needed = calls.filter(F.col("ANSWER").is_null() | F.col("SESSION_ID").is_not_null())
    columns = [F.col(name) for name in ("RECORD_ID", "SESSION_ID", "TURN", "INPUT", "ANSWER", "TRIED")]
    conversations: dict[tuple[bool, str], list[Row]] = {}
    for row in store.select_sorted(needed, columns, CALL_ORDER).collect():
        conversations.setdefault((row["SESSION_ID"] is None, row["SESSION_ID"] or row["RECORD_ID"]), []).append(row)
    unfinished = [turns for turns in conversations.values() if any(turn["ANSWER"] is None for turn in turns)]
    return sorted(unfinished, key=lambda turns: all(turn["TRIED"] for turn in turns))


class _AgentCaller:
    """Workers ask the agent, and the calling thread stores their answers and holds the job's lease."""

    def __init__(self, store: Store, run: StoredRun, job: Job, target: str) -> None:
        self._store, self._run, self._job, self._target = store, run, job, target
        self._finished: SimpleQueue[tuple[str, Answer]] = SimpleQueue()
        self._stopping = threading.Event()
        self._counting = threading.Lock()
        self._writing = threading.Lock()
        self._failures_in_a_row = 0
        self._stored = 0
        self.failed = 0
        self.warnings: Counter[str] = Counter()

    def call_remaining(self) -> int:
        """Return how many records were stored. Answers that were paid for are stored however this ends."""
        conversations = _fetch_conversations(self._store, self._run)
        pool = ThreadPoolExecutor(self._run.config.invocation_max_workers or _WORKERS)
        try:
            pending = {pool.submit(self._converse, turns) for turns in conversations}
            while pending:
                done, pending = wait(pending, SAVE_EVERY_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                if pending:
                    with self._writing:
                        self._save()
                        if not self._job.renew():
                            break
        finally:
            self._stopping.set()
            pool.shutdown(cancel_futures=True)
            self._save()
        return self._stored

    def _converse(self, turns: Sequence[Row]) -> None:
        """Rows with the same TURN are trials of it, and later turns follow the first of them."""
        history: dict[object, tuple[str, str] | None] = {}
        for row in turns:
            if self._stopping.is_set():
                return
            turn, output = row["RECORD_ID"] if row["TURN"] is None else row["TURN"], row["ANSWER"]
            if output is None:
                output = self._ask(row, [exchange for key, exchange in history.items() if key != turn])
            history.setdefault(turn, None if output is None else (row["INPUT"], output))

    def _ask(self, row: Row, earlier: Sequence[tuple[str, str] | None]) -> str | None:
        """Queue the row's record, and return its answer, or None if it failed."""
        if None in earlier or row["INPUT"] is None:
            error = _EARLIER_TURN_FAILED if None in earlier else "The row has no input."
            self._finished.put((row["RECORD_ID"], {"error": error, "started_at": now().isoformat()}))
            return None
        with self._writing:  # Threads share a session's transaction, and no slow call may join one that has the lock.
            started_at, began = now(), time.monotonic()
        answer = ask_agent(self._store, self._target, list(filter(None, earlier)), row["INPUT"])
        timing = {"started_at": started_at.isoformat(), "latency": time.monotonic() - began}
        self._finished.put((row["RECORD_ID"], answer | timing))
        with self._counting:
            self._failures_in_a_row = self._failures_in_a_row + 1 if "error" in answer else 0
            if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
                self._stopping.set()
                raise WarehouseError(
                    f"{self._target} failed on {MAX_FAILURES_IN_A_ROW} cases in a row, so the run was stopped. "
                    f"RUN_AGENT goes on from here. The last error: {answer['error']}"
                )
        return None if "error" in answer else str(answer["output"])

    def _save(self) -> None:
        batch: list[tuple[str, str]] = []
        size = 0
        for _ in range(self._finished.qsize()):
            record_id, answer = self._finished.get()
            self.warnings.update(answer.pop("warnings", ()))
            self.failed += "error" in answer
            row = record_id, json_text(answer)
            row_bytes = len(json_text(row).encode())
            if batch and size + row_bytes > _BYTES_IN_A_STATEMENT:
                self._store_batch(batch)
                batch, size = [], 0
            batch.append(row)
            size += row_bytes
        if batch:
            self._store_batch(batch)

    def _store_batch(self, batch: Sequence[tuple[str, str]]) -> None:
        store, run = self._store, self._run
        answers = store.packed_rows(batch, _ANSWERS).select("RECORD_ID", F.parse_json("ANSWER").alias("FIELDS"))
        outcome = record_columns(F.col("FIELDS"), _FIELDS)
        outcome |= {name: F.coalesce(outcome[name], F.col(name)) for name in ("QUERY_TEXT", "RETRIEVED_CONTEXTS")}
        with store.scratch(select_planned(store, run).join(answers, "RECORD_ID")) as rows:
            store_answers(store, run, rows, outcome)
        self._stored += len(batch)
