"""What stands in for a judge, a Cortex Agent and Snowflake's own evaluations. Each answers at once."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import evalhouse as eh
from tests.support.judge_server import JudgeServer, Request
from tests.support.verdicts import fair_reply

AGENT = "DB.APPS.SUPPORT"
_REPLY = json.dumps({"content": [{"type": "text", "text": "Pong."}]})


def _reply_by_hash(request: Request) -> object:
    """The top score, or for a third of the prompts one point less."""
    return fair_reply(request.prompt, request.schema, 3 if zlib.crc32(request.prompt.encode()) % 3 else 2)


@contextmanager
def serve_judge() -> Iterator[None]:
    """Give the embedded warehouse a judge on loopback, in this process and in those that it starts."""
    with JudgeServer() as judge:
        judge.reply = _reply_by_hash
        with mock.patch.dict(os.environ, EVALHOUSE_JUDGE_URL=judge.url, EVALHOUSE_JUDGE_MODEL="scripted"):
            yield


def add_agent(house: eh.House) -> str:
    """Make an agent with the version LIVE, and return its name."""
    house.query(f"""CREATE FUNCTION "HELPER!LIVE"(REQUEST VARCHAR) RETURNS VARCHAR AS $$'{_REPLY}'$$""")
    return f"{house.home}.HELPER"


def add_native_evaluation(house: eh.House, run_name: str, records: int) -> None:
    """Store an evaluation of AGENT with one system metric, as Snowflake would."""
    house.session.range(records).create_or_replace_temp_view("NUMBERS")
    house.query(
        "INSERT INTO SNOWFLAKE.LOCAL.AI_EVALUATION_DATA "
        "(AGENT, OBJECT_TYPE, RUN, RECORD_ID, INPUT, OUTPUT, METRIC_NAME, METRIC_TYPE, EVAL_AGG_SCORE) "
        f"SELECT '{AGENT}', 'Cortex Agent', '{run_name}', 'r' || ID, 'Ping ' || ID, 'Pong.', 'answer_correctness', "
        "'system', 1 - ID % 3 / 2 FROM NUMBERS"
    )
