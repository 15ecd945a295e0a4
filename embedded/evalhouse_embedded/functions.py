"""Rules for calls of functions: Snowflake's, the session's context, AI_COMPLETE and users' own."""

from snowflake.connector.errors import ProgrammingError
from sqlglot import Expr, exp

from evalhouse_embedded import cortex, listings, macros
from evalhouse_embedded.builtins import CONSTRUCTORS, CONTEXT_FUNCTIONS, OWN_FUNCTIONS
from evalhouse_embedded.catalogue import Entry
from evalhouse_embedded.expressions import construct_array, construct_object
from evalhouse_embedded.failures import compilation_error, not_covered
from evalhouse_embedded.names import identifier, literal
from evalhouse_embedded.paths import element
from evalhouse_embedded.syntax import SNOWFLAKE
from evalhouse_embedded.translation import Translation, rule, stored_name, written
from evalhouse_embedded.values import SEMI_STRUCTURED, Value, builtin, kind_of, named_type


def dotted_call(node: Expr) -> tuple[list[str], list[Expr]] | None:
    """The name and the arguments of a call such as `db.schema.f(x)`; None for any other node."""
    *path, call = node.flatten() if isinstance(node, exp.Dot) else [node]
    if not isinstance(call, exp.Anonymous):
        return None
    return [stored_name(part) for part in (*path, call.this)], call.expressions


def choose(overloads: list[Entry], given: list[Expr]) -> tuple[Entry, list[Expr]]:
    """The overload that takes these arguments, and an expression for each of its own."""
    for entry in overloads[:-1]:
        try:
            return entry, entry.bind(given)
        except ProgrammingError:
            continue
    return overloads[-1], overloads[-1].bind(given)


def cast_arguments(translation: Translation, routine: Entry, bound: list[Expr]) -> list[str]:
    """A call's arguments in the routine's declared types. Snowflake does not take text for a VARIANT."""
    cast = []
    for argument, node in zip(routine.arguments, bound, strict=True):
        value, to = translation.value(node), named_type(argument.type)
        if to.name in SEMI_STRUCTURED and value.kind == "text":
            problem = f"{argument.name} is {to.name}, and text was given. Use PARSE_JSON or a cast."
            raise compilation_error(f"Invalid argument types for function '{routine.name.name}': {problem}", 1044)
        cast.append(value.cast(to).sql)
    return cast


@rule(exp.Anonymous, exp.Dot)
def _call(translation: Translation, node: Expr) -> Expr:
    if (call := dotted_call(node)) is None:
        return element(translation, node.this, [exp.Literal.string(node.expression.name)])
    parts, given = call
    if parts[:-1] in ([], ["SNOWFLAKE", "CORTEX"]) and parts[-1] in OWN_FUNCTIONS:
        return _own(translation, parts[-1], given)
    if not (overloads := translation.engine.catalogue.find("FUNCTION", translation.qualify(parts))):
        raise compilation_error(f"Unknown function {'.'.join(parts)}, or one that the embedded warehouse lacks.", 2140)
    function, bound = choose(overloads, given)
    if function.returns == "TABLE":
        raise compilation_error(f"{function.name} returns a table: call it in FROM TABLE(...).")
    returns = named_type(function.returns)
    if function.language == "SQL":
        macros.ensure(translation, function)
    filler = ["true"] if function.language == "PYTHON" else []
    sql = f"{identifier(function.key)}({', '.join(cast_arguments(translation, function, bound) + filler)})"
    return written(Value(f"CAST({sql} AS {returns.stored_as})", kind_of(returns)))


def _own(translation: Translation, name: str, given: list[Expr]) -> Expr:
    if name in CONSTRUCTORS:
        if name.startswith("OBJECT"):
            return construct_object(translation, given, keep_null=name.endswith("KEEP_NULL"))
        array = construct_array(translation, exp.Array(expressions=given))
        return written(builtin("ARRAY_COMPACT", [translation.value_of(array)])) if name.endswith("COMPACT") else array
    if name in CONTEXT_FUNCTIONS:
        translation.reusable = False
        found = listings.context_value(translation.engine, name, [each.to_py() for each in given])
        return exp.Literal.string(found) if found is not None else written(Value("CAST(NULL AS VARCHAR)", "text"))
    if name == "GET" and len(given) == 2:
        return element(translation, given[0], given[1:])
    if name == "AI_COMPLETE":
        return _ai_complete(translation, given)
    if (
        name in ("TO_CHAR", "TO_VARCHAR")
        and len(given) == 2
        and given[1].is_string
        and not {"9", "0"} & set(given[1].name)
    ):
        formatted = exp.TimeToStr(this=given[0], format=SNOWFLAKE.format_time(given[1]))
        return written(Value(translation.sql(formatted), "text"))
    if name == "HASH":
        sql = f"hash({', '.join(map(translation.sql, given))})"
        return written(Value(f"CAST(CAST({sql} AS HUGEINT) - 9223372036854775808 AS BIGINT)", "plain"))
    return written(builtin(name, [translation.value(each) for each in given]))


def _ai_complete(translation: Translation, given: list[Expr]) -> Expr:
    positional = [each for each in given if not isinstance(each, exp.Kwarg)]
    if len(positional) > 5:
        raise not_covered("AI_COMPLETE's return_error_details by position; name it")
    named = dict(zip(cortex.ARGUMENTS, positional, strict=False))
    named |= {each.this.name.lower(): each.expression for each in given if isinstance(each, exp.Kwarg)}
    if not {"model", "prompt"} <= named.keys() <= set(cortex.ARGUMENTS):
        raise compilation_error(f"named arguments [{', '.join(named)}] do not match any signature for AI_COMPLETE")
    prompt = translation.value(named.pop("prompt")).as_text()
    for name, node in named.items():
        if any(stored_name(column.this) not in translation.parameters for column in node.find_all(exp.Column)):
            raise compilation_error(f"argument '{name}' to function AI_COMPLETE needs to be constant", 1015, "22023")
    options = ", ".join(f"{literal(name)}, {translation.sql(node)}" for name, node in named.items())
    return written(
        Value(f"CAST({cortex.FUNCTION}(CAST(json_object({options}) AS VARCHAR), {prompt}) AS JSON)", "variant")
    )
