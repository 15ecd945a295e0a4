"""The embedded warehouse behind Snowflake's wire protocol, for the real connector and the real `snow`.

A test tool only: it takes any password and runs any handler, so it listens on loopback alone.
"""

import base64
import gzip
import json
import os
import re
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from fakesnow.arrow import to_ipc, to_sf
from fakesnow.converter import from_binding
from fakesnow.rowtype import describe_as_rowtype
from snowflake.connector.errors import ProgrammingError

from evalhouse_deploy.embedded import EmbeddedSession
from evalhouse_deploy.embedded.folder_setup import create_event_table
from evalhouse_embedded.connector.cursor import narrow_integers
from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.dialect.syntax import Statement
from evalhouse_embedded.statements import stage_sql

CONNECTION = "loopback"
_PARAMETERS = {"AUTOCOMMIT": True, "CLIENT_TELEMETRY_ENABLED": False, "CLIENT_STAGE_ARRAY_BINDING_THRESHOLD": 0}
_STATEMENT_TYPES = {"SELECT": 0x1000, "INSERT": 0x3100, "UPDATE": 0x3200, "DELETE": 0x3300, "MERGE": 0x3400}
_INFERRED = {"i": "NUMBER(38, 0)", "f": "REAL", "b": "BOOLEAN", "M": "TIMESTAMP_NTZ"}


class Account:
    """An empty account in a folder.

    Attributes:
        received: Every statement that came over the wire.
        answers: Patterns of statements that are not run, each with a function that gives its Result or raises.
        calls_in_json: Whether a CALL is answered in JSON, which Snowflake may do, or in Arrow.
    """

    def __init__(self, folder):
        self.folder = folder
        self.received, self.answers, self.calls_in_json = [], {}, False
        self.session = EmbeddedSession(folder / "account")
        create_event_table(self.session)
        self._sessions = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.account = self
        self.parameters = {
            "host": "127.0.0.1",
            "port": self._server.server_port,
            "protocol": "http",
            "account": "loopback",
            "user": "tester",
            "password": "unchecked",
            "warehouse": "SMALL",
            "platform_detection_timeout_seconds": 0.0,
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        for session in [*self._sessions.values(), self.session]:
            session.close()

    def environment(self, **changes):
        """The variables of a process whose only connection leads here, and whose CLI looks for no newer release."""
        home = self.folder / f"config-{uuid.uuid4().hex}"
        home.mkdir()
        settings = [
            f"{name} = {json.dumps(value)}" for name, value in (self.parameters | changes).items() if value is not None
        ]
        lines = [
            "[cli]",
            "air_gapped = true",
            "[cli.logs]",
            "save_logs = false",
            f"[connections.{CONNECTION}]",
            *settings,
        ]
        (home / "config.toml").touch(0o600)
        (home / "config.toml").write_text("\n".join(lines))
        others = {name: value for name, value in os.environ.items() if not name.startswith("SNOWFLAKE_")}
        return others | {"SNOWFLAKE_HOME": str(home), "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true", "COLUMNS": "200"}

    def rows(self, statement):
        """Look at the account from inside."""
        return [tuple(row) for row in self.session.sql(statement).collect()]

    def log_in(self, query):
        token = uuid.uuid4().hex
        database, schema, warehouse = (
            query.get(name, [None])[0] for name in ("databaseName", "schemaName", "warehouse")
        )
        session = self._sessions[token] = EmbeddedSession(self.folder / "account", database, schema)
        session.engine.parameters["WAREHOUSE"] = warehouse
        return {
            "token": token,
            "masterToken": token,
            "sessionId": session.engine.id,
            "parameters": [{"name": name, "value": value} for name, value in _PARAMETERS.items()],
            "sessionInfo": {"databaseName": database, "schemaName": schema, "warehouseName": warehouse},
        }

    def log_out(self, token):
        if session := self._sessions.pop(token, None):
            session.close()

    def expire_sessions(self):
        """End every session, as four idle hours do. Their temporary tables go with them."""
        while self._sessions:
            self._sessions.popitem()[1].close()

    def query(self, token, request):
        if token not in self._sessions:
            message = "Authentication token has expired.  The user must authenticate again."
            raise ProgrammingError(msg=message, errno=390114, sqlstate="08001", send_telemetry=False)
        session, sql = self._sessions[token], request["sqlText"]
        binds = [
            _bound(binding) for _, binding in sorted((request.get("bindings") or {}).items(), key=lambda it: int(it[0]))
        ]
        self.received.append(sql)
        verb = "".join(re.findall(r"^[\s(]*(\w+)", sql)).upper()
        if verb == "PUT":
            return _upload(session, Statement(sql, binds))
        cursor = session.connection.cursor()
        if (result := self._scripted(sql) or _load_parquet(session, sql, binds)) is None:
            if request.get("describeOnly"):
                cursor.describe(sql, binds)
            elif binds and isinstance(binds[0], list):
                cursor.executemany(sql, list(zip(*binds, strict=True)))
            else:
                cursor.execute(sql, binds, _statement_params=request.get("parameters"))
            result = cursor.result
        in_arrow = verb in ("SELECT", "WITH") or (verb == "CALL" and not self.calls_in_json)
        return _encoded(result, in_arrow) | {
            "queryId": cursor.sfqid or str(uuid.uuid4()),
            "statementTypeId": _STATEMENT_TYPES.get(verb, 0),
            "parameters": [{"name": "TIMEZONE", "value": "America/Los_Angeles"}],
            "finalDatabaseName": session.engine.database,
            "finalSchemaName": session.engine.schema,
        }

    def _scripted(self, sql):
        return next((answer() for pattern, answer in self.answers.items() if re.search(pattern, sql)), None)


def _bound(binding):
    if isinstance(value := binding["value"], list):
        return [_bound(binding | {"value": each}) for each in value]
    return None if value is None else float(value) if binding["type"] == "REAL" else from_binding(binding)


def _upload(session, statement):
    """Snowflake answers a PUT with where to write, and the connector does the writing."""
    statement.expect("PUT")
    source = statement.take().text.removeprefix("file://")
    folder, prefix = stage_sql.locate(session.engine, statement.take().text)
    (folder / prefix).mkdir(parents=True, exist_ok=True)
    return {
        "command": "UPLOAD",
        "src_locations": [source],
        "overwrite": True,
        "sourceCompression": "auto_detect",
        "autoCompress": statement.take_options().get("AUTO_COMPRESS") != "FALSE",
        "stageInfo": {"locationType": "LOCAL_FS", "location": str(folder / prefix), "creds": {}},
    }


def _load_parquet(session, sql, binds):
    """The three statements of the connector's write_pandas that the embedded warehouse has no need of."""

    def staged(location):
        return pd.read_parquet(stage_sql.locate(session.engine, location)[0], dtype_backend="pyarrow")

    if re.match(r"CREATE (SCOPED )?TEMP\w* FILE FORMAT", sql):
        return Result.status()
    if "table(infer_schema(" in sql:
        types = staged(binds[0]).dtypes.items()
        return Result.of(["COLUMN_NAME", "TYPE"], [[name, _INFERRED.get(kind.kind, "TEXT")] for name, kind in types])
    if copy := re.match(r"COPY INTO identifier\(\?\).* FROM '(@.*?)'", sql, re.DOTALL):
        frame = staged(copy[1])
        database, schema, table = session.engine.qualify(Statement(binds[0]).take_name())
        session.write_pandas(frame, table, database=database, schema=schema)
        return Result.of(
            ["file", "status", "rows_parsed", "rows_loaded"], [["file0", "LOADED", len(frame), len(frame)]]
        )
    return None


def _encoded(result, in_arrow):
    rowtype = describe_as_rowtype([(*column, None, None, None, None) for column in result.columns])
    columns = list(map(_as_sent, result.columns, result.reader().read_all().columns))
    data = {"rowtype": rowtype, "total": result.rows, "queryResultFormat": "arrow" if in_arrow else "json"}
    if not in_arrow:
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        return data | {"rowset": [list(map(_as_text, row)) for row in rows]}
    if not result.rows:
        return data | {"rowsetBase64": ""}
    table = to_sf(pa.table(columns, names=[column.name for column in result.columns]), rowtype)
    # fakesnow turns a NULL timestamp into 1970.
    kept = [
        pc.if_else(old.is_valid(), new, pa.scalar(None, new.type))
        for old, new in zip(columns, table.columns, strict=True)
    ]
    return data | {"rowsetBase64": base64.b64encode(to_ipc(pa.table(kept, schema=table.schema))).decode()}


def _as_sent(column, values):
    """As Snowflake does, spread JSON over lines, and send whole numbers in the narrowest type."""
    if column.type != "JSON":
        return narrow_integers(values)
    texts = [text and json.dumps(json.loads(text), indent=2, ensure_ascii=False) for text in values.to_pylist()]
    return pa.chunked_array([texts], pa.string())


def _as_text(value):
    if isinstance(value, datetime):
        zone = " 1440" if value.tzinfo else ""
        return f"{value.replace(tzinfo=value.tzinfo or UTC).timestamp():.6f}000{zone}"
    return None if value is None else str(int(value) if isinstance(value, bool) else value)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            reply = {"success": True, "data": self._data(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)}
        except ProgrammingError as error:
            reply = {
                "success": False,
                "code": f"{error.errno:06}",
                "message": error.raw_msg,
                "data": {"sqlState": error.sqlstate},
            }
        except Exception as error:  # The connector would go on retrying an HTTP error.
            reply = {"success": False, "code": "000603", "message": f"The test server failed: {error!r}", "data": {}}
        text = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST

    def _data(self, body):
        account, url = self.server.account, urlsplit(self.path)
        token = "".join(re.findall(r'Token="(\w+)"', self.headers.get("Authorization", "")))
        if url.path == "/session/v1/login-request":
            return account.log_in(parse_qs(url.query))
        if url.path == "/queries/v1/query-request":
            return account.query(token, json.loads(body))
        if url.path.startswith("/monitoring/queries/"):
            return {"queries": [{"status": "SUCCESS"}]}  # No query outlives its request here.
        if url.path == "/session":
            account.log_out(token)
        return {}

    def log_message(self, *_):
        pass
