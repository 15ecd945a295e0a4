import csv
import io

import pytest

from tests.embedded.support import refused, run


@pytest.fixture(autouse=True)
def _stage(session):
    run(session, "CREATE STAGE IF NOT EXISTS S ENCRYPTION = (TYPE = 'SNOWFLAKE_SSE')")


def test_files_go_up_gzipped_unless_told_not_to_and_come_back(session, tmp_path):
    path = tmp_path / "a file.txt"
    path.write_bytes(b"one")
    assert session.file.put(str(path), "@S/dir")[0].target == "a file.txt.gz"
    assert session.file.get_stream("@S/dir/a file.txt.gz", decompress=True).read() == b"one"
    session.file.put_stream(io.BytesIO(b"two"), "@DB.PUBLIC.S/b.txt", auto_compress=False)
    assert session.file.put_stream(io.BytesIO(b"three"), "@S/b.txt", auto_compress=False).status == "SKIPPED"
    assert session.file.get_stream("@S/b.txt").read() == b"two"
    assert [row[0] for row in run(session, "LIST @S")] == ["s/b.txt", "s/dir/a file.txt.gz"]
    assert [row[0] for row in run(session, "REMOVE @S/dir", "LIST @S")] == ["s/b.txt"]
    assert run(session, "DROP STAGE S", "CREATE STAGE S", "LIST @S") == []


def test_a_location_must_be_inside_a_stage_that_exists(session):
    refused(session, "LIST @NOPE", "does not exist")
    refused(session, "LIST @S/../..", "leads out of its stage")


def test_copy_into_a_stage_writes_csv(session):
    rows = 'SELECT $1 AS A, $2 AS "b" FROM VALUES (1, \'x, "y"\\n\'), (2, NULL)'
    options = (
        "FILE_FORMAT = (TYPE = CSV COMPRESSION = NONE FIELD_OPTIONALLY_ENCLOSED_BY = '\"' NULL_IF = ()) HEADER = TRUE"
    )
    copy = f"COPY INTO @S/out.csv FROM ({rows}) {options} SINGLE = TRUE"
    assert run(session, copy)[0][0] == 2
    text = session.file.get_stream("@S/out.csv").read().decode()
    assert list(csv.reader(io.StringIO(text))) == [["A", "b"], ["1", 'x, "y"\n'], ["2", ""]]
    refused(session, copy, "Files already existing")


def test_copy_into_has_snowflakes_defaults(session):
    session.create_dataframe([(1, None)], "A int, B string").write.copy_into_location("@S/out/")
    assert session.file.get_stream("@S/out/data_0_0_0.csv.gz", decompress=True).read() == b"1,\\N\n"
