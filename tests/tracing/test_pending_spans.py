"""Live spans are appended without the write lock. Their records are right however the writers interleave."""

import json
from datetime import UTC, datetime, timedelta

import pytest

import evalhouse as eh
from evalhouse.tracing import sender, span_upload
from evalhouse.tracing.span_upload import append_spans, send_spans
from evalhouse_procedures.ingestion.spans import batches, live_spans
from evalhouse_procedures.runs import deletion
from evalhouse_procedures.storage import levels
from evalhouse_procedures.storage.store import Store, now
from tests.support.traces import hex_id, judged, rag, span, trace_run

pytestmark = pytest.mark.slow

PURGE = "CALL EVALHOUSE.CORE.DELETE_RUN('app', 'live', TRUE)"
COMPARED = "RECORD_ID, INPUT, OUTPUT, ERROR, TOTAL_TOKENS, CONTENT_HASH, CONVERSATION_KEY, TURN_KEY"


@pytest.fixture
def live(embedded):
    """A house whose run 'live' has the record 'first'."""
    append(embedded, rag("first"))
    return embedded


@pytest.fixture
def other(live, folder):
    with eh.connect(folder) as house:
        yield house


def append(house, spans, writer="a", version="v1", run="live"):
    return append_spans(
        house, spans, must_upload=False, app_name="app", app_version=version, run_name=run, writer=writer
    )


def derive(house, **arguments):
    return house.call("DERIVE_RECORDS", **arguments)


def count(house, table):
    return house.session.table(table).count()


def rows(house, run="live", table="RECORDS", columns=COMPARED):
    run_id = house.call("GET_RUN", app_name="app", run_name=run)["run_id"]
    return house.session.sql(f"SELECT {columns} FROM {table} WHERE RUN_ID = '{run_id}' ORDER BY 1, 2").collect()


def assert_as_if_sent_at_once(house, spans):
    send_spans(house, "app", "at once", [*rag("first"), *spans], "v1")
    assert rows(house) == rows(house, "at once")
    of_spans = {"table": "SPANS", "columns": "TRACE_ID, SPAN_ID, RECORD_ID"}
    assert rows(house, **of_spans) == rows(house, "at once", **of_spans)
    assert count(house, "PENDING_SPANS") == 0


def before_next(monkeypatch, owner, name, action):
    """Run an action just before the next call of a function."""
    original = getattr(owner, name)

    def interrupted(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)


@pytest.mark.parametrize("most_bytes", [10**6, 0], ids=["in the call", "uploaded"])
def test_spans_sent_twice_and_by_two_writers_count_once(live, monkeypatch, most_bytes):
    monkeypatch.setattr(span_upload, "_MOST_BYTES_IN_CALL", most_bytes)
    spans = rag("r", "$price %s ? 'a' \"b\" \\ \n \x00 / 🙂", start=0.000123)
    for writer in "aab":
        append(live, spans + rag("first"), writer)
    assert (count(live, "RUN_SPANS"), count(live, "RUN_RECORDS")) == (3, 1)

    assert derive(live) == {"spans": 3, "records": 1}

    assert_as_if_sent_at_once(live, spans)
    times = {"table": "SPANS", "columns": "START_TIMESTAMP, TIMESTAMP"}
    assert rows(live, **times) == rows(live, "at once", **times)


def test_appending_and_deriving_work_with_autocommit_off(live):
    live.query("ALTER SESSION SET AUTOCOMMIT = FALSE")
    append(live, rag("r"))
    live.query("ROLLBACK")
    derive(live)
    live.query("ROLLBACK")

    assert_as_if_sent_at_once(live, rag("r"))


def test_a_writer_with_stale_spans_derives_again(live, other, monkeypatch):
    root, search, write = rag("r")
    append(live, [search])
    before_next(monkeypatch, Store, "locked", lambda: send_spans(other, "app", "live", [root, write]))

    assert derive(live)["spans"] == 1

    assert (rows(live)[1]["OUTPUT"], rows(live)[1]["TOTAL_TOKENS"]) == ("answer r", 25)
    assert_as_if_sent_at_once(live, rag("r"))


def test_two_writers_that_derive_at_once_store_each_span_once(live, other, monkeypatch):
    append(live, rag("r"))
    before_next(monkeypatch, Store, "locked", lambda: (append(other, rag("s")), derive(other)))

    assert derive(live)["spans"] == 0

    assert_as_if_sent_at_once(live, rag("r") + rag("s"))


def test_spans_appended_during_a_derivation_stay_for_the_next(live, other, monkeypatch):
    append(live, rag("r"))
    before_next(monkeypatch, Store, "locked", lambda: append(other, rag("s")))

    assert [derive(live)["records"], derive(live)["records"]] == [1, 1]


def test_late_spans_complete_their_record_and_its_conversation(live, other, monkeypatch):
    turns = [rag(f"turn {place}", session="chat", start=10 * place) for place in range(3)]
    library = span("turn 0", "http", {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7}, "ask")
    for batch in ([library, *turns[2]], turns[0][1:]):
        append(live, batch)
        derive(live)
    append(live, turns[0][:1])
    before_next(monkeypatch, Store, "locked", lambda: send_spans(other, "app", "live", turns[1]))

    derive(live)

    assert [row["TURN_KEY"][-2:] for row in rows(live)[1:]] == [":1", ":2", ":3"]
    assert hex_id("turn 0", 32) not in [row["RECORD_ID"] for row in rows(live)]
    assert_as_if_sent_at_once(live, [library, *turns[0], *turns[1], *turns[2]])


def test_a_writer_that_dies_before_deleting_what_it_stored_doubles_nothing(live, monkeypatch):
    append(live, rag("r"))
    before_next(monkeypatch, batches, "refresh_levels", lambda: 1 / 0)
    with pytest.raises(eh.EvalhouseError):
        derive(live)

    derive(live)

    assert_as_if_sent_at_once(live, rag("r"))


def test_a_purge_during_a_derivation_leaves_no_text(live, other, monkeypatch):
    append(live, rag("r"))
    before_next(monkeypatch, Store, "locked", lambda: other.query(PURGE))

    assert derive(live)["records"] == 0

    assert [count(live, table) for table in ("RUNS", "RECORDS", "SPANS", "PENDING_SPANS")] == [0] * 4


def test_a_batch_that_lands_just_after_a_purge_is_taken_back_by_its_writer(live, other, monkeypatch):
    def purge_unseen():
        other.query("CREATE TABLE KEPT AS SELECT * FROM PENDING_SPANS")
        other.query(PURGE)
        other.query("INSERT INTO PENDING_SPANS SELECT * FROM KEPT")

    before_next(monkeypatch, live_spans, "_select_pending", purge_unseen)

    assert append(live, rag("r")) == {"run_id": None, "derive_in": None}

    assert [count(live, table) for table in ("KEPT", "RUNS", "PENDING_SPANS")] == [3, 0, 0]


def test_a_batch_that_lands_before_a_purge_commits_is_deleted_by_the_purge(live, other, monkeypatch):
    append(live, rag("r"))
    live.query("CREATE TABLE KEPT AS SELECT * FROM PENDING_SPANS")
    unseen = "INSERT INTO PENDING_SPANS SELECT * FROM KEPT"
    before_next(monkeypatch, deletion, "drop_orphaned_spans", lambda: other.query(unseen))

    live.session.sql(PURGE).collect()

    assert count(live, "PENDING_SPANS") == 0


def test_a_purge_wins_over_a_batch_that_is_making_the_run(embedded, folder, monkeypatch):
    with eh.connect(folder) as other:
        before_next(monkeypatch, Store, "locked", lambda: (append(other, rag("s")), other.query(PURGE)))
        append(embedded, rag("r"))

    assert [count(embedded, table) for table in ("RUNS", "RECORDS", "SPANS")] == [0] * 3


def test_a_run_made_after_a_purge_takes_only_later_traces(live):
    live.query(PURGE)
    later = datetime.now(UTC) + timedelta(seconds=5)
    append(live, rag("new", at=later))

    append(live, rag("old") + rag("newer", at=later))

    assert count(live, "PENDING_SPANS") == 3
    derive(live)
    assert [row["RECORD_ID"] for row in rows(live)] == ["new", "newer"]


def test_what_can_be_refused_is_refused_to_its_sender_and_never_left_pending(live):
    live.register_metric("tone", {"kind": "imported", "min_score": 0, "max_score": 1})
    with pytest.raises(eh.ConflictError, match="belongs to version 'v1'"):
        append(live, rag("r"), version="v2")
    with pytest.raises(eh.InvalidDataError, match="1 of 4 spans came without"):
        append(live, [*rag("r"), rag("s")[0]._replace(span_id="")])
    with pytest.raises(eh.InvalidDataError, match="outside its range"):
        append(live, [*rag("r"), judged("r", "tone", 7)])
    with pytest.raises(eh.InvalidDataError, match="cannot be read"):
        live.query("CALL APPEND_SPANS('app', 'v1', 'live', 'a', '[{oops')")

    assert_as_if_sent_at_once(live, [])


def test_the_oldest_batchs_writer_derives_after_a_minute_and_any_other_if_it_has_died(live, monkeypatch):
    def derived_after(seconds, writer):
        monkeypatch.setattr(live_spans, "now", lambda: now() + timedelta(seconds=seconds))
        return derive(live, writer=writer)["records"]

    first, second = (append(live, rag(writer), writer)["derive_in"] for writer in "ab")

    assert 30 < first <= 60 < second <= 180
    assert [derived_after(0, "a"), derived_after(60, "b"), derived_after(60, "a")] == [0, 0, 2]
    append(live, rag("c"), "dead")
    assert derived_after(240, "a stranger") == 1


def test_a_reader_anywhere_gets_the_records_of_a_writer_that_died(live, other):
    append(live, rag("r"))

    assert len(eh.App(app_name="app", connector=other).get_run("live").get_records()) == 2


def test_a_reader_of_the_same_spool_gets_them_in_sql_too(live, cli, spool, monkeypatch):
    monkeypatch.setattr(sender, "INTERVAL_SECONDS", 3600)
    handle = eh.trace_with_run(eh.App(app_name="app", app_version="v1", connector=live), "live")(str.upper)
    for question in "ab":
        handle(question)
        live.live_delivery.send()
    assert (count(live, "RUN_RECORDS"), [path.suffix for path in spool()]) == (1, [".appended"])

    assert json.loads(cli("sql", "SELECT COUNT(*) AS N FROM RUN_RECORDS", "--format", "json").out) == [{"N": 3}]
    assert spool() == []


def test_a_rollback_by_the_app_loses_no_span(live, monkeypatch):
    monkeypatch.setattr(sender, "INTERVAL_SECONDS", 3600)
    eh.trace_with_run(eh.App(app_name="app", app_version="v1", connector=live), "live")(str.upper)("a")

    live.session.sql("BEGIN").collect()
    live.live_delivery.send()
    live.session.sql("ROLLBACK").collect()

    assert live.query("SELECT OUTPUT FROM RUN_RECORDS ORDER BY 1")["OUTPUT"].tolist() == ["A", "answer first"]


def test_a_conversations_row_is_not_overwritten_by_a_writer_with_older_turns(embedded, folder, monkeypatch):
    run = trace_run(embedded, "live", rag("0", session="chat"))
    run.compute_metrics([eh.Metric(lambda output: len(output), name="length", partition_type="session", version="1")])
    with eh.connect(folder) as other:
        later = rag("2", session="chat", start=20)
        before_next(monkeypatch, levels, "lock_run", lambda: send_spans(other, "app", "live", later))
        send_spans(embedded, "app", "live", rag("1", session="chat", start=10))

    assert rows(embedded)[-1]["TOTAL_TOKENS"] == 75
