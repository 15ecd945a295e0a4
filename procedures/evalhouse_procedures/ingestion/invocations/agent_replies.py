"""Ask a Cortex Agent through DATA_AGENT_RUN, and read its reply into a record's fields."""

import json
from collections.abc import Sequence
from typing import Any

from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.names import quote_literal
from evalhouse_core.text import MAX_TEXT_LENGTH, json_text
from evalhouse_procedures.storage.sql_errors import read_failure
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.spans.attribute_values import as_list, drop_none, get_fields, read_contexts, to_count, to_text

Answer = dict[str, Any]  # Columns of RECORDS by their names in lower case, and the reply's `warnings`.

_TOOL_NOT_ACCESSIBLE = "399569"
_LONGEST_TOOL_RESULT = 20_000  # A query's result can be far larger than any judge reads.


def ask_agent(store: Store, target: str, history: Sequence[tuple[str, str]], question: str) -> Answer:
    """Ask one question after the earlier questions and answers. `target` is the agent's name with its version."""
    said = [pair for asked, answered in history for pair in (("user", asked), ("assistant", answered))]
    messages = [
        {"role": role, "content": [{"type": "text", "text": text}]} for role, text in (*said, ("user", question))
    ]
    # Snowflake takes only constants here, so a statement cannot apply the agent to a column.
    arguments = ", ".join(map(quote_literal, (target, json.dumps({"messages": messages}))))
    try:
        return read_agent_reply(
            store.sql(f"SELECT SNOWFLAKE.CORTEX.DATA_AGENT_RUN({arguments}) AS REPLY").collect()[0][0]
        )
    except SnowparkSQLException as error:
        return {"error": read_failure(error)}


def read_agent_reply(text: str | None) -> Answer:
    """The answer, tool calls, contexts and tokens in a reply, or its error: Snowflake returns most errors."""
    try:
        reply = get_fields(json.loads(text or "null"))  # Unlike `parse_json`, it takes half of a cut emoji.
    except ValueError:
        reply = {}
    if not isinstance(reply.get("content"), list):
        return {"error": _describe(reply) if reply.get("message") else f"The agent gave no answer: {text!r:.300}"}
    blocks = [get_fields(block) for block in reply["content"]]
    output = "\n\n".join(filter(None, map(_read_shown, blocks)))
    answer = {"output": output[:MAX_TEXT_LENGTH], "error": _find_error(reply), "tool_calls": _read_tool_calls(blocks)}
    warnings = [_describe(get_fields(warning)) for warning in as_list(reply.get("warnings"))]
    return drop_none(answer | _read_retrieval(blocks) | _read_usage(reply) | {"warnings": warnings})


def _describe(problem: Any) -> str:
    return f"{problem.get('message')} ({problem['code']})" if problem.get("code") else str(problem.get("message"))


def _find_error(reply: Any) -> str | None:
    """An answer given without one of the agent's tools is not that version's answer, so it counts as an error."""
    if error := reply.get("error"):
        return _describe(error) if isinstance(error, dict) else to_text(error)
    for warning in map(get_fields, as_list(reply.get("warnings"))):
        if str(warning.get("code")) == _TOOL_NOT_ACCESSIBLE:
            return _describe(warning)
    status = reply.get("status") or "completed"
    return None if status == "completed" else f"The agent's run ended as {status!r}."


def _read_shown(block: Any) -> str | None:
    """What the user reads of a block: its text, or a table's rows."""
    if block.get("type") != "table":
        return to_text(block.get("text")) if block.get("type") == "text" else None
    result = get_fields(get_fields(block.get("table")).get("result_set"))
    names = [get_fields(it).get("name") for it in as_list(get_fields(result.get("resultSetMetaData")).get("rowType"))]
    return "\n".join(map(json_text, [names, *as_list(result.get("data"))]))


def _select_blocks(blocks: Sequence[Any], kind: str) -> list[Any]:
    return [get_fields(block.get(kind)) for block in blocks if block.get("type") == kind]


def _read_values(result: Any) -> list[Any]:
    return [part.get("json", part.get("text")) for part in map(get_fields, as_list(result.get("content")))]


def _read_tool_calls(blocks: Sequence[Any]) -> list[dict[str, Any]]:
    results = {result.get("tool_use_id"): result for result in _select_blocks(blocks, "tool_result")}
    calls = []
    for use in _select_blocks(blocks, "tool_use"):
        result = results.get(use.get("tool_use_id"), {})
        shown = "\n".join(to_text(value) or "" for value in _read_values(result))[:_LONGEST_TOOL_RESULT] or None
        outcome = {"error": shown or "The tool failed."} if result.get("status") == "error" else {"result": shown}
        calls.append(drop_none({"name": use.get("name"), "arguments": to_text(use.get("input")), **outcome}))
    return calls


def _read_retrieval(blocks: Sequence[Any]) -> Answer:
    """The first search's query, and all that was found. If no results are shown, the citations stand for them."""
    values = [get_fields(value) for result in _select_blocks(blocks, "tool_result") for value in _read_values(result)]
    found = [value["search_results"] for value in values if isinstance(value.get("search_results"), list)]
    cited = [
        note for block in blocks for note in map(get_fields, as_list(block.get("annotations"))) if note.get("text")
    ]
    searches = [use for use in _select_blocks(blocks, "tool_use") if use.get("type") == "cortex_search"]
    contexts = [text for part in found for text in read_contexts(part)] or list(dict.fromkeys(read_contexts(cited)))
    return {
        "query_text": to_text(get_fields(searches[0].get("input")).get("query")) if searches else None,
        "retrieved_contexts": contexts if found or cited else None,
    }


def _read_usage(reply: Any) -> Answer:
    usage = get_fields(get_fields(reply.get("metadata")).get("usage"))
    models = [get_fields(model) for model in as_list(usage.get("tokens_consumed"))]
    if not models:
        return {}
    main = next((model for model in models if model.get("model_role") == "orchestration"), models[0])
    return {"model": to_text(main.get("model_name"))} | {
        name: sum(to_count(get_fields(model.get(key)).get("total")) or 0 for model in models)
        for name, key in (("prompt_tokens", "input_tokens"), ("completion_tokens", "output_tokens"))
    }
