"""A cached plan gives what a fresh one would, whatever texts and tables the later statement has."""

import pandas as pd
import pytest

import evalhouse as eh
from tests.embedded.support import run
from tests.support.runs import add_run

NAMES = ["a", "RUNS", "x AS ", 'say "A" = ', "it's", "back\\slash", "a -- b", "$$", "?", "é)", "0" * 32, "/* c */"]


def test_names_and_labels_that_look_like_sql_stay_text(embedded):
    for name in NAMES:
        app = eh.App(app_name=name, app_version=name, connector=embedded)
        config = eh.RunConfig(
            run_name=name, dataset_name="d", label=name, mode="LOG_INGESTION", dataset_spec={"input": "q"}
        )
        app.add_run(config).start(pd.DataFrame({"q": [name]}))

    for name in NAMES:
        (found,) = eh.App(app_name=name, connector=embedded).list_runs()
        assert (found.run_name, found.app_version, found.config.label) == (name, name, name)
        assert found.get_records()["input"].tolist() == [name]


def test_a_copy_follows_its_changed_source(session):
    run(session, "CREATE TABLE T AS SELECT 1 AS A")
    copy = ("CREATE TEMPORARY TABLE C AS SELECT * FROM T", "SELECT * FROM C")
    assert run(session, *copy) == [(1,)]

    run(session, "DROP TABLE C", "CREATE OR REPLACE TABLE T AS SELECT 'x' AS A, 2.5 :: FLOAT AS B")

    assert run(session, *copy) == [("x", 2.5)]


@pytest.mark.parametrize("rows", [5000, 21_000])
def test_rows_that_several_cores_read_are_all_stored_in_their_order(embedded, rows):
    questions = [f"Question {number}" for number in range(rows)]
    made = add_run(embedded, "r", {"input": "q"})

    made.start(pd.DataFrame({"q": questions}))

    assert made.get_records()["input"].tolist() == questions


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
@pytest.mark.parametrize("column", ["Q", "ROWID"])
def test_a_temporary_source_of_the_users_is_ingested(embedded, kind, column):
    embedded.query(f"CREATE TEMPORARY {kind} ASKED AS SELECT 'Why?' AS {column}")
    config = eh.RunConfig(
        run_name="r", dataset_name="ASKED", source_type="TABLE", mode="LOG_INGESTION", dataset_spec={"input": column}
    )
    made = eh.App(app_name="app", connector=embedded).add_run(config)

    made.start()

    assert made.get_records()["input"].tolist() == ["Why?"]
