"""Rules for calls: Snowflake's functions, AI_COMPLETE, and the functions and procedures that users create."""

from typing import Any

from snowflake.connector.errors import ProgrammingError
from sqlglot import Expr, exp

from evalhouse_embedded.database.ai_complete import AI_COMPLETE_ARGUMENTS, DUCKDB_FUNCTION
from evalhouse_embedded.database.object_catalogue import DECIMALS_AS_TEXT, Entry
from evalhouse_embedded.database.python_handlers import from_sql
from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.dialect.casts import SEMI_STRUCTURED, Value, call_builtin, parse_type
from evalhouse_embedded.dialect.function_templates import CONSTRUCTORS, CONTEXT_FUNCTIONS, OWN_FUNCTIONS
from evalhouse_embedded.dialect.identifiers import identifier, literal
from evalhouse_embedded.dialect.sql_errors import compilation_error, unsupported_error
from evalhouse_embedded.dialect.syntax import SNOWFLAKE
from evalhouse_embedded.execution.cortex_agents import name_agent_function
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.execution.introspection import read_context_value
from evalhouse_embedded.execution.procedure_runner import get_declared_columns, run_procedure
from evalhouse_embedded.translation.expression_rules import construct_array, construct_object
from evalhouse_embedded.translation.macros import ensure_macro
from evalhouse_embedded.translation.path_rules import get_element
from evalhouse_embedded.translation.translator import Translation, rule, stored_name


def split_call(node: Expr) -> tuple[list[str], list[Expr]] | None:
    """The name and the arguments of a call such as `db.schema.f(x)`; None for any other node."""
    *path, call = node.flatten() if isinstance(node, exp.Dot) else [node]
    if not isinstance(call, exp.Anonymous):
        return None
    return [stored_name(part) for part in (*path, call.this)], call.expressions


def choose_overload(overloads: list[Entry], given: list[Expr]) -> tuple[Entry, list[Expr]]:
    """Pick the overload that accepts these arguments, and return it with its bound arguments."""
    for entry in overloads[:-1]:
        try:
            return entry, entry.bind(given)
        except ProgrammingError:
            continue
    return overloads[-1], overloads[-1].bind(given)


def cast_arguments(translation: Translation, routine: Entry, bound: list[Expr]) -> list[str]:
    """Cast a call's arguments to the declared types. Like Snowflake, refuse text for a VARIANT."""
    cast = []
    for argument, node in zip(routine.arguments, bound, strict=True):
        value, to = translation.value(node), parse_type(argument.type)
        if to.name in SEMI_STRUCTURED and value.kind == "text":
            problem = f"{argument.name} is {to.name}, and text was given. Use PARSE_JSON or a cast."
            raise compilation_error(f"Invalid argument types for function '{routine.name.name}': {problem}", 1044)
        cast.append(value.cast(to).sql)
    return cast


@rule(exp.Anonymous, exp.Dot)
def _call(translation: Translation, node: Expr) -> Expr | Value:
    if (call := split_call(node)) is None:
        return get_element(translation, node.this, [exp.Literal.string(node.expression.name)])
    parts, given = call
    if parts == ["SNOWFLAKE", "CORTEX", "DATA_AGENT_RUN"]:
        if len(given) != 2 or not all(each.is_string for each in given):
            raise compilation_error("DATA_AGENT_RUN takes an agent and a request, and each needs to be constant", 1015)
        translation.reusable = False
        parts, given = name_agent_function(given[0].name), given[1:]
    if parts[:-1] in ([], ["SNOWFLAKE", "CORTEX"]) and parts[-1] in OWN_FUNCTIONS:
        return _call_own_function(translation, parts[-1], given)
    if not (overloads := translation.engine.catalogue.find("FUNCTION", translation.qualify(parts))):
        raise compilation_error(f"Unknown function {'.'.join(parts)}, or one that the embedded warehouse lacks.", 2140)
    function, bound = choose_overload(overloads, given)
    if function.returns == "TABLE":
        raise compilation_error(f"{function.name} returns a table: call it in FROM TABLE(...).")
    returns = parse_type(function.returns)
    if function.language == "SQL":
        ensure_macro(translation, function)
    filler = ["true"] if function.language == "PYTHON" else []
    sql = f"{identifier(function.key)}({', '.join(cast_arguments(translation, function, bound) + filler)})"
    return Value(f"CAST({sql} AS {returns.stored_as})", returns.kind)


def _call_own_function(translation: Translation, name: str, given: list[Expr]) -> Expr | Value:
    """Translate a call of one of the Snowflake functions that we do not leave to sqlglot."""
    if name in CONSTRUCTORS:
        if name.startswith("OBJECT"):
            return construct_object(translation, given, keep_null=name.endswith("KEEP_NULL"))
        array = construct_array(translation, exp.Array(expressions=given))
        return call_builtin("ARRAY_COMPACT", [array]) if name.endswith("COMPACT") else array
    if name in CONTEXT_FUNCTIONS:
        translation.reusable = False
        found = read_context_value(translation.engine, name, [each.to_py() for each in given])
        return exp.Literal.string(found) if found is not None else Value("CAST(NULL AS VARCHAR)", "text")
    if name == "PARSE_JSON" and len(given) == 1 and given[0].is_string and given[0].name.strip():
        # The text may be long, so it is written once.
        return Value(f"CAST(json_normalize({literal(given[0].name)}) AS JSON)", "variant")
    if name == "TO_JSON" and len(given) == 1 and (inner := split_call(given[0])) and inner[0] == ["OBJECT_CONSTRUCT"]:
        return Value(translation.value(given[0]).as_text(), "text")  # It need not be parsed in between.
    if name == "GET" and len(given) == 2:
        return get_element(translation, given[0], given[1:])
    if name == "AI_COMPLETE":
        return _ai_complete(translation, given)
    has_format = name in ("TO_CHAR", "TO_VARCHAR") and len(given) == 2 and given[1].is_string
    if has_format and not {"9", "0"} & set(given[1].name):  # With those digits it is a format for numbers.
        formatted = exp.TimeToStr(this=given[0], format=SNOWFLAKE.format_time(given[1]))
        return Value(translation.sql(formatted), "text")
    if name == "HASH":
        sql = f"hash({', '.join(map(translation.sql, given))})"
        return Value(f"CAST(CAST({sql} AS HUGEINT) - 9223372036854775808 AS BIGINT)", "plain")
    return call_builtin(name, [translation.value(each) for each in given])


def _ai_complete(translation: Translation, given: list[Expr]) -> Value:
    positional = [each for each in given if not isinstance(each, exp.Kwarg)]
    if len(positional) > 5:
        raise unsupported_error("AI_COMPLETE's return_error_details by position; name it")
    named = dict(zip(AI_COMPLETE_ARGUMENTS, positional, strict=False))
    named |= {each.this.name.lower(): each.expression for each in given if isinstance(each, exp.Kwarg)}
    if not {"model", "prompt"} <= named.keys() <= set(AI_COMPLETE_ARGUMENTS):
        raise compilation_error(f"named arguments [{', '.join(named)}] do not match any signature for AI_COMPLETE")
    prompt = translation.value(named.pop("prompt")).as_text()
    for name, node in named.items():
        if any(stored_name(column.this) not in translation.parameters for column in node.find_all(exp.Column)):
            raise compilation_error(f"argument '{name}' to function AI_COMPLETE needs to be constant", 1015, "22023")
    options = ", ".join(f"{literal(name)}, {translation.sql(node)}" for name, node in named.items())
    if translation.defers_judge:
        translation.deferred_calls += 1
        return Value(f"json_array(json_object({options}), {prompt}, {translation.deferred_calls})", "variant")
    return Value(f"CAST({DUCKDB_FUNCTION}(CAST(json_object({options}) AS VARCHAR), {prompt}) AS JSON)", "variant")


def select_from_procedure(translation: Translation, procedure: Entry, bound: list[Expr]) -> Result:
    """Run `FROM TABLE(procedure(...))`. As on Snowflake, the procedure must declare its columns and not write."""
    if not procedure.columns:
        raise compilation_error(f"{procedure.name} can be called in a FROM clause only if it declares its columns.")
    if translation.bound or translation.inside:
        raise compilation_error("A procedure in a FROM clause cannot be used with bind variables, or in a view.")
    if translation.describing:
        return Result(get_declared_columns(procedure))
    arguments = evaluate_arguments(translation.engine, procedure, bound)
    return run_procedure(translation.engine, procedure, arguments, reads_only=True)


def evaluate_arguments(engine: Engine, procedure: Entry, bound: list[Expr]) -> list[Any]:
    """Compute the arguments of a call of a procedure, as the Python values that its handler gets."""
    translation = Translation(engine)
    selected = ", ".join([*cast_arguments(translation, procedure, bound), "1"])
    with engine.connect("read", translation.sources()) as duck:
        [row] = duck.execute(f"SELECT {selected}").fetchall()
    return [
        from_sql(value, parse_type(each.type), decimals_as_text=DECIMALS_AS_TEXT in procedure.options)
        for value, each in zip(row, procedure.arguments, strict=False)
    ]
