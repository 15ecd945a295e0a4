"""Internal stages, each a folder inside the warehouse's: CREATE, DROP, PUT, GET, LIST and REMOVE."""

import glob
import gzip
import hashlib
import re
import shutil
from pathlib import Path
from typing import IO
from urllib.parse import quote

from evalhouse_embedded.database.object_catalogue import Entry
from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.dialect.identifiers import Name
from evalhouse_embedded.dialect.sql_errors import compilation_error, missing_error, sql_error, unsupported_error
from evalhouse_embedded.dialect.syntax import Statement
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.statements.ddl_head import DdlHead

_LOCATION = re.compile(r'@((?:"[^"]*"|[^/"])+)/?(.*)', re.DOTALL)
_PUT = "source target source_size target_size source_compression target_compression status message"


def create(engine: Engine, head: DdlHead, statement: Statement) -> Result:
    stage = Entry("STAGE", engine.qualify_new(head.parts), options=statement.take_options(), temporary=head.temporary)
    if "URL" in stage.options:
        raise unsupported_error("external stages")
    if head.keeps(engine, stage):
        return head.report_existing()
    remove_files(engine, stage)
    engine.catalogue.change(put=[stage])
    return Result.status(f"Stage area {stage.name.name} successfully created.")


def remove_files(engine: Engine, entry: Entry) -> None:
    if entry.kind == "STAGE":
        shutil.rmtree(_get_folder(engine, entry), ignore_errors=True)


def _get_folder(engine: Engine, stage: Entry) -> Path:
    within = engine.warehouse.storage.spill_folder if stage.temporary else engine.warehouse.folder / "stages"
    return within / quote(str(stage.name), safe="")


def locate(engine: Engine, location: str) -> tuple[Path, str]:
    """Split `@stage/path` into the stage's folder on disk and the path within it."""
    if (found := _LOCATION.fullmatch(location)) is None:
        raise compilation_error(f"'{location}' is not a stage location such as @stage/path.")
    if found[1] == "~":
        stages = [Entry("STAGE", Name("USER", "STAGE", "~"))]
    elif not (stages := engine.catalogue.find("STAGE", engine.qualify(Statement(found[1]).take_name()))):
        raise missing_error("Stage", found[1])
    folder = _get_folder(engine, stages[0])
    if not (folder / found[2]).resolve().is_relative_to(folder):
        raise unsupported_error("a path that leads out of its stage")
    return folder, found[2]


def _list_files(engine: Engine, statement: Statement, location: str) -> dict[str, Path]:
    """The files at a location that match the statement's PATTERN, by their paths in the stage."""
    folder, prefix = locate(engine, location)
    pattern = re.compile(statement.take_options().get("PATTERN", ".*"))
    files = {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*")) if file.is_file()}
    return {path: file for path, file in files.items() if path.startswith(prefix) and pattern.fullmatch(path)}


def put(engine: Engine, statement: Statement, stream: IO[bytes] | None) -> Result:
    source = statement.take().text.removeprefix("file://")
    folder, prefix = locate(engine, statement.take().text)
    options = {name: value.upper() for name, value in statement.take_options().items()}
    if stream:
        stream.seek(0)
        return Result.of(_PUT, [_store(Path(source).name, stream, folder / prefix, options)])
    if not (paths := [source] if Path(source).is_file() else sorted(glob.glob(source))):
        raise sql_error(f"File doesn't exist: {source}", 253006)
    rows = []
    for path in map(Path, paths):
        with path.open("rb") as file:
            rows.append(_store(path.name, file, folder / prefix, options))
    return Result.of(_PUT, rows)


def _store(name: str, source: IO[bytes], folder: Path, options: dict[str, str]) -> list[str | int]:
    compress = options.get("AUTO_COMPRESS") != "FALSE" and not name.endswith((".gz", ".parquet"))
    target = folder / (f"{name}.gz" if compress else name)
    skip = target.exists() and options.get("OVERWRITE") != "TRUE"
    if not skip:
        folder.mkdir(parents=True, exist_ok=True)
        with gzip.open(target, "wb") if compress else target.open("wb") as file:
            shutil.copyfileobj(source, file)
    sizes = [source.tell(), target.stat().st_size]
    return [name, target.name, *sizes, "NONE", "GZIP" if compress else "NONE", "SKIPPED" if skip else "UPLOADED", ""]


def get(engine: Engine, statement: Statement) -> Result:
    location, folder = statement.take().text, Path(statement.take().text.removeprefix("file://"))
    if not (files := _list_files(engine, statement, location).values()):
        raise sql_error(f"While getting file(s) there was an error: the file does not exist: {location}", 253006)
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, folder / file.name)
    rows = [[file.name, file.stat().st_size, "DOWNLOADED", ""] for file in files]
    return Result.of(["file", "size", "status", "message"], rows)


def list_or_remove(verb: str, engine: Engine, statement: Statement) -> Result:
    location = statement.take().text
    stage = locate(engine, location)[0].name.rpartition(".")[2].lower()
    files = {f"{stage}/{path}": file for path, file in _list_files(engine, statement, location).items()}
    if verb in ("LIST", "LS"):
        rows = [[name, file.stat().st_size, _md5(file), file.stat().st_mtime] for name, file in files.items()]
        return Result.of(["name", "size", "md5", "last_modified"], rows)
    for file in files.values():
        file.unlink()
    return Result.of(["name", "result"], [[name, "removed"] for name in files])


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()
