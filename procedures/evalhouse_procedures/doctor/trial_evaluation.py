"""A tiny evaluation, made by CALLs of the installed procedures as a user would write them."""

import json
import time
from datetime import timedelta
from typing import Any

from snowflake.snowpark import Row
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.errors import EvalhouseError, NotFoundError, from_sql_error
from evalhouse_core.health_checks import expect
from evalhouse_core.names import quote_literal
from evalhouse_procedures.runs.deletion import remove_run
from evalhouse_procedures.storage.jobs import select_live_jobs
from evalhouse_procedures.storage.run_counts import count_runs
from evalhouse_procedures.storage.runs import list_stored_runs, load_run
from evalhouse_procedures.storage.store import Store, new_id, now
from evalhouse_udfs.spans.attributes import SpanAttributes

APP = "evalhouse doctor"
TASK_SECONDS = 120
_ABANDONED_AFTER = timedelta(hours=1)

_CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Kenya": "Nairobi", "Peru": "Lima"}
_CANDIDATE_ANSWERS = ("Paris", "Kyoto", "Nairobi", "Cusco")
_SPEC = {
    "RECORD_ROOT.INPUT": "QUESTION",
    "RECORD_ROOT.GROUND_TRUTH_OUTPUT": "TRUTH",
    "RETRIEVAL.RETRIEVED_CONTEXTS": "CONTEXT",
}


class TrialEvaluation:
    """Two runs of four records, of which the candidate gets two wrong, and one traced run. Each method is a check."""

    def __init__(self, store: Store, judge: str | None) -> None:
        self.store, self.judge, self.judged = store, judge, False
        self.id = new_id()
        self.baseline, self.candidate, self.traced = (f"{it} {self.id}" for it in ("baseline", "candidate", "traced"))
        self.both = f"'{APP}', '{self.baseline}', '{self.candidate}'"

    def _rows(self, procedure: str, arguments: str) -> list[Row]:
        return self.store.sql(f"CALL {self.store.name(procedure)}({arguments})").collect()

    def _call(self, procedure: str, arguments: str) -> Any:
        return json.loads(self._rows(procedure, arguments)[0][0])

    def check_ingestion(self) -> str:
        rows = [
            [f"What is the capital of {country}?", city, f"The capital of {country} is {city}.", answer]
            for (country, city), answer in zip(_CAPITALS.items(), _CANDIDATE_ANSWERS, strict=True)
        ]
        source = self.store.session.create_dataframe(rows, [*_SPEC.values(), "ANSWER"])
        with self.store.scratch(source) as table:
            for name, output in ((self.baseline, "TRUTH"), (self.candidate, "ANSWER")):
                config = {"run_name": name, "mode": "LOG_INGESTION", "llm_judge_name": self.judge}
                fields = {"source_type": "TABLE", "dataset_name": table.table_name}
                text = json.dumps(config | fields | {"dataset_spec": _SPEC | {"RECORD_ROOT.OUTPUT": output}})
                self._call("CREATE_RUN", f"'{APP}', 'v1', PARSE_JSON({quote_literal(text)})")
                expect("The records stored", self._call("START_RUN", f"'{APP}', '{name}'")["records"], len(rows))
        return "Two runs were read from a table."

    def check_scoring(self) -> str:
        for name in (self.baseline, self.candidate):
            (metric,) = self._call("COMPUTE_METRICS", f"'{APP}', '{name}', ['exact_match']")["metrics"]
            expect("The records scored, and the error", (metric["scored"], metric["error"]), (len(_CAPITALS), None))
        return "The Python functions score records."

    def check_comparison(self) -> str:
        query = (
            f"SELECT MEAN_DELTA, N_REGRESSED, CONFIG_MATCH FROM TABLE({self.store.name('COMPARE_RUNS')}({self.both}))"
        )
        expect("The comparison", [tuple(row) for row in self.store.sql(query).collect()], [(-0.5, 2, "same")])
        (check,) = self._call("CHECK_GATE", f"{self.both}, {{'exact_match': 0.25}}")["checks"]
        expect("The gate's margin", check["margin"], 0.25)
        return "COMPARE_RUNS works in a FROM clause, and the gate reads its margins."

    def check_pages(self) -> str:
        arguments = f"app_name => '{APP}', run_name => (SELECT '{self.candidate}'), sort => 'output_desc'"
        outputs = [row["OUTPUT"] for row in self._rows("GET_RECORDS", arguments)]
        expect("A sorted page", outputs, sorted(_CANDIDATE_ANSWERS, reverse=True))
        return "A returned table keeps its order, and an argument can be a subquery."

    def check_export(self) -> str:
        stage = self.store.name(f"DOCTOR_{self.id.upper()}")
        self.store.sql(f"CREATE TEMPORARY STAGE {stage}").collect()
        try:
            written = self._call("EXPORT_DIFF", f"{self.both}, '@{stage}/diff.csv'")
            files = self.store.sql(f"LIST @{stage}").collect()
        finally:
            self.store.sql(f"DROP STAGE {stage}").collect()
        expect("The rows and files exported", (written["rows"], len(files)), (len(_CAPITALS), 1))
        return "A procedure can fetch through pandas and write to a stage."

    def check_refusals(self) -> str:
        said = "no error"
        try:
            self._rows("GET_RUN", f"'{APP}', 'absent'")
        except SnowparkSQLException as error:
            said = error.message
        expect(f"The code in {said!r}", getattr(from_sql_error(said), "code", None), NotFoundError.code)
        return "A refusal reaches the caller with its code."

    def check_traces(self) -> str:
        root = SpanAttributes.RECORD_ROOT
        attributes = {SpanAttributes.SPAN_TYPE: "record_root", root.INPUT: "Ping?", root.OUTPUT: "Pong."}
        objects = ({"trace_id": self.id, "span_id": self.id[:16]}, {"name": "ask"}, attributes)
        began = now()
        span = [began, began + timedelta(seconds=2), *map(json.dumps, objects)]
        columns = ["START_TIMESTAMP", "TIMESTAMP", "TRACE", "RECORD", "RECORD_ATTRIBUTES"]
        with self.store.scratch(self.store.session.create_dataframe([span], columns)) as table:
            self._call("INGEST_SPANS", f"'{APP}', '{self.traced}', '{table.table_name}', 'v1'")
        wanted = [("Pong.", began, 2.0)]
        spans = self._rows("GET_RECORD_SPANS", f"'{APP}', '{self.traced}', '{self.id}'")
        expect("A span", [(row["OUTPUT"], row["STARTED_AT"], row["LATENCY"]) for row in spans], wanted)
        for view in map(self.store.name, ("RUN_RECORDS", "RUN_SPANS")):
            query = f"SELECT OUTPUT, STARTED_AT, LATENCY FROM {view} WHERE RUN_NAME = '{self.traced}'"
            expect(f"The row in {view}", [tuple(row) for row in self.store.sql(query).collect()], wanted)
        self._append_late_span(dict(zip(columns, span, strict=True)))
        return "A span becomes a record, shows in the views, and is joined by a live one."

    def _append_late_span(self, root: dict[str, Any]) -> None:
        """The late span names the record, so the stored span moves and the record is replaced: two MERGEs."""
        late = root | {
            "TRACE": {"trace_id": self.id, "span_id": self.id[16:]},
            "RECORD": {"name": "step", "parent_span_id": self.id[:16]},
            "RECORD_ATTRIBUTES": {SpanAttributes.RECORD_ID: "it's \\ é"},
        }
        call = f"CALL {self.store.name('APPEND_SPANS')}('{APP}', 'v1', '{self.traced}', 'doctor', ?)"
        self.store.sql(call, [json.dumps([late], default=str)]).collect()
        expect("The live spans derived", self._call("DERIVE_RECORDS", f"'{APP}', '{self.traced}'")["spans"], 1)
        query = f"SELECT RECORD_ID, OUTPUT FROM {self.store.name('RUN_RECORDS')} WHERE RUN_NAME = '{self.traced}'"
        expect("The record", [tuple(row) for row in self.store.sql(query).collect()], [("it's \\ é", "Pong.")])

    def check_verdicts(self) -> str:
        """Check both reply schemas: a verdict for each claim, and one for the whole answer."""
        arguments = f"'{APP}', '{self.baseline}', ['groundedness', 'coherence'], {{'use_cache': FALSE}}"
        for metric in self._call("COMPUTE_METRICS", arguments)["metrics"]:
            if metric["error"] or metric["failed"]:
                raise EvalhouseError(f"{metric['metric']} failed: {metric['error'] or self._failure()}")
        usage = self._rows("GET_JUDGE_USAGE", f"'{APP}', '{self.baseline}'")
        expect("Whether the judge reported its tokens", all(row["PROMPT_TOKENS"] for row in usage), True)
        self.judged = True
        return f"{sum(row['CALLS'] for row in usage)} judge calls gave structured verdicts and their token counts."

    def _failure(self) -> str:
        scores = self.store.table("SCORES").filter(load_run(self.store, APP, self.baseline).rows).collect()
        return next(f"{row['EXPLANATION']} {row['DETAILS']}" for row in scores if row["STATUS"] == "failed")

    def check_tasks(self) -> str:
        metric = "coherence" if self.judged else "token_f1"
        self._call("COMPUTE_METRICS", f"'{APP}', '{self.candidate}', ['{metric}'], {{'wait': FALSE}}")
        run, deadline = load_run(self.store, APP, self.candidate), time.monotonic() + TASK_SECONDS
        while select_live_jobs(self.store).filter(run.rows).count():
            if time.monotonic() > deadline:
                raise EvalhouseError(f"A task had not finished after {TASK_SECONDS} s. TASK_HISTORY says why.")
            time.sleep(0.5)
        counts = count_runs(self.store, [run])[0].metrics().get(metric, {})
        logged = [row["MESSAGE"] for row in self.store.table("LOGS").filter(run.rows).collect()]
        expect("What a task scored and logged", (counts.get("scored"), logged), (len(_CAPITALS), []))
        return f"A task scored {metric} in the background."

    def clean_up(self) -> str:
        """Purge this evaluation's runs, and those that an interrupted DOCTOR left more than an hour ago."""
        for run in list_stored_runs(self.store, APP):
            if run.run_name.endswith(self.id) or run.created_at < now() - _ABANDONED_AFTER:
                with self.store.locked():
                    remove_run(self.store, APP, run.run_name, purge=True)
        return "The runs made here are gone."
