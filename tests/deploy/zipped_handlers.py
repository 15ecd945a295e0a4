"""Plays Snowflake's sandbox: calls the handlers that standard input lists, and prints their results."""

import importlib
import inspect
import json
import sys
import types

import pandas as pd


def call_function(handler, call):
    kinds = {"varchar": "string", "float": "float64"}
    batch = pd.DataFrame(
        {place: pd.Series([value], dtype=kinds[kind]) for place, (kind, value) in enumerate(call["arguments"].values())}
    )
    assert handler._sf_vectorized_input is pd.DataFrame
    (result,) = handler(batch)
    return result


def call_procedure(handler, call, session):
    assert list(inspect.signature(handler).parameters) == ["session", *call["arguments"]], call["handler"]
    null = types.SimpleNamespace(is_sql_null=True)
    result = handler(
        session, *(null if (kind, value) == ("variant", None) else value for kind, value in call["arguments"].values())
    )
    return [list(map(str, row)) for row in result.collect()] if hasattr(result, "collect") else result


def main():
    request, results = json.load(sys.stdin), {}
    if request["connection"]:
        from snowflake.snowpark import Session

        session = Session.builder.configs(request["connection"]).create()
    for name, call in request["calls"].items():
        path, _, function = call["handler"].rpartition(".")
        module = importlib.import_module(path)
        assert ".zip" in module.__file__
        handler = getattr(module, function)
        results[name] = (
            call_procedure(handler, call, session) if request["connection"] else call_function(handler, call)
        )
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
