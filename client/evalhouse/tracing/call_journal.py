"""Keep an app's answers in the spool until they are stored, so that a run that is killed need not ask again."""

import queue
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

from evalhouse.run_ref import RunRef
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.span_upload import send_spans
from evalhouse.tracing.spool import ANSWERS, LiveRunTarget, Spool, decode_records, encode_record, read_file
from evalhouse_udfs.spans.attributes import SpanAttributes

# A record's spans; a file whose records all came before; a reason to stop everything; or None once a row is done.
Report = list[FinishedSpan] | Path | BaseException | None


class CallJournal:
    """Passes on a job's records through `reports`, each after writing it to a file."""

    def __init__(self, run: RunRef, job_id: str) -> None:
        self.reports: queue.SimpleQueue[Report] = queue.SimpleQueue()
        self._spool = spool = Spool(run.house.address, run.house.folder)
        self._target = LiveRunTarget(run.app_name, run.app_version, run.run_name, None, None)
        self._paths = (spool.folder / f"{run.run_id}-{job_id}-{number}{ANSWERS}" for number in count())
        self._path: Path | None = None
        self._is_closed = False
        self._turn = threading.Lock()

    def put(self, spans: list[FinishedSpan]) -> None:
        """Keep a record and report it. A call that Ctrl-C ended is no record."""
        if str(spans[-1].attributes.get(SpanAttributes.RECORD_ROOT.ERROR)).startswith(KeyboardInterrupt.__name__):
            return
        line = encode_record(self._target, spans)
        with self._turn:
            if not self._is_closed:
                self._path = self._path or next(self._paths)
                with suppress(OSError):  # With no spool, the answer is in memory alone.
                    self._spool.append_to(self._path, line)
                self.reports.put(spans)

    def end_file(self, *, is_last: bool = False) -> None:
        """Report the current file. Whoever has stored the records before it may delete it."""
        with self._turn:
            if self._path:
                self.reports.put(self._path)
            self._path, self._is_closed = None, is_last


def list_journals(run: RunRef) -> list[Path]:
    """The files that earlier jobs of the run have left."""
    files = Spool(run.house.address, run.house.folder).list_files(ANSWERS)
    return [path for path in files if path.name.startswith(run.run_id)]


def store_left_answers(run: RunRef) -> None:
    """Store the answers that a killed job left, unless the run was cancelled, started or changed since."""
    for path in list_journals(run):
        job_id = path.name.split("-")[1]
        spans = [span for record in decode_records(read_file(path) or b"") for span in record.spans]
        if spans and run.call("REPORT_INVOCATION", job_id=job_id)["go_on"]:
            send_spans(run.house, run.pinned_app, run.run_name, spans)
        path.unlink(missing_ok=True)
