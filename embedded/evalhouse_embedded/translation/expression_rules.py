"""Rules for names, casts, constants and operators."""

import re

from sqlglot import Expr, exp

from evalhouse_embedded.dialect.casts import Value, fill_template, to_sql_type
from evalhouse_embedded.dialect.identifiers import encode_case, literal
from evalhouse_embedded.dialect.sql_errors import compilation_error, unsupported_error
from evalhouse_embedded.translation.kind_inference import kind_of_node, list_branches
from evalhouse_embedded.translation.translator import Translation, rule, stored_name

_TAKE_TEXT = (
    *(exp.Upper, exp.Lower, exp.Trim, exp.DPipe, exp.Like, exp.ILike),
    *(exp.Left, exp.Right, exp.Replace, exp.StartsWith, exp.EndsWith, exp.Contains, exp.SplitPart),
    *(exp.RegexpLike, exp.RegexpReplace, exp.RegexpCount, exp.SHA2, exp.MD5, exp.Pad),
)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Between)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg, exp.Sum, exp.Avg, exp.Abs, exp.Round)
# A key that needs no escape, and that the cache of plans cannot take for an id and swap.
_WORD = re.compile(r"(?![a-f]{16})[!A-Za-z_]{1,31}")


@rule(exp.Identifier)
def _identifier(_: Translation, node: exp.Identifier) -> Expr:
    node.args["this"], node.args["quoted"] = encode_case(stored_name(node)), True
    return node


@rule(exp.Literal, exp.Var, exp.Null, exp.Boolean)
def _leaf(_: Translation, node: Expr) -> Expr:
    return node


@rule(exp.Column)
def _column(translation: Translation, node: exp.Column) -> Expr | Value:
    if translation.parameters and not node.table and (value := translation.parameters.get(stored_name(node.this))):
        return value
    if node.args.get("db"):
        node.set("db", None)
        node.set("catalog", None)
    translation.descend(node)
    node.args["kind"] = translation.visible.kind(node)
    return node


@rule(exp.Parameter)
def _position(_: Translation, node: exp.Parameter) -> Expr:
    if not node.name.isdigit():
        raise unsupported_error("session variables")
    return exp.Var(this=f"#{node.name}")


@rule(exp.Cast)
def _cast(translation: Translation, node: exp.Cast) -> Value:
    return translation.value(node.this).cast(to_sql_type(node.to))


@rule(exp.TryCast)
def _try_cast(translation: Translation, node: exp.TryCast) -> Value:
    to = to_sql_type(node.to)
    text = translation.value(node.this).require("text", "TRY_CAST")
    return Value(f"TRY_CAST({text} AS {to.stored_as})", to.kind)


@rule(exp.ToNumber)
def _to_number(translation: Translation, node: exp.ToNumber) -> Expr:
    if node.args.get("format"):
        raise unsupported_error("TO_NUMBER with a format")
    to = exp.DataType(this=exp.DataType.Type.DECIMAL, expressions=[node.args["precision"], node.args["scale"]])
    return translation.visit((exp.TryCast if node.args.get("safe") else exp.Cast)(this=node.this, to=to))


@rule(exp.DateAdd, exp.DateDiff)
def _date_arithmetic(translation: Translation, node: Expr) -> Expr:
    """A text constant in the place of a date counts as a timestamp, whatever the unit."""
    for key in ("this", "expression") if isinstance(node, exp.DateDiff) else ("this",):
        if node.args[key].is_string:
            node.set(key, exp.Cast(this=node.args[key], to=exp.DataType(this=exp.DataType.Type.TIMESTAMP)))
    return translation.descend(node)


def construct_object(translation: Translation, keys_and_values: list[Expr], *, keep_null: bool = False) -> Value:
    """OBJECT_CONSTRUCT, which leaves out a pair with a SQL NULL but keeps one with a JSON null."""
    if len(keys_and_values) % 2:
        raise unsupported_error("OBJECT_CONSTRUCT with * or an odd number of arguments")
    keys, values = keys_and_values[::2], list(map(translation.value, keys_and_values[1::2]))
    words = [key.name for key in keys if key.is_string and _WORD.fullmatch(key.name)]
    texts = [f"CAST({value.as_variant()} AS VARCHAR)" for value in values]
    texts = [f"coalesce({text}, 'null')" for text in texts] if keep_null else texts
    can_sort_here = len(set(words)) == len(keys)
    if can_sort_here:
        pairs = [f"'\"{word}\":' || {text}" for word, text in sorted(zip(words, texts, strict=True))]
    else:
        names = [translation.value(key).as_text() for key in keys]
        pairs = [f"to_json({name}) || ':' || {text}" for name, text in zip(names, texts, strict=True)]
    text = f"('{{' || concat_ws(',', {', '.join(pairs) or 'NULL'}) || '}}')"
    if not can_sort_here or any(value.kind not in ("text", "whole", "null") for value in values):
        text = f"CAST(json_normalize({text}) AS VARCHAR)"
    return Value(f"CAST({text} AS JSON)", "variant", text)


@rule(exp.Struct)
def _object_constant(translation: Translation, node: exp.Struct) -> Value:
    if not all(isinstance(pair, exp.PropertyEQ) for pair in node.expressions):
        raise compilation_error("An object constant needs a key for each value.")
    flat = [each for pair in node.expressions for each in (exp.Literal.string(pair.this.name), pair.expression)]
    return construct_object(translation, flat)


@rule(exp.Array)
def construct_array(translation: Translation, node: Expr) -> Value:
    return Value(f"json_array({', '.join(map(translation.sql, node.expressions))})", "variant")


@rule(*_TAKE_TEXT)
def _text_function(translation: Translation, node: Expr) -> Expr:
    """Convert the arguments to text, as Snowflake does. That takes the quotes off a VARIANT string."""
    translation.descend(node)
    right = node.args.get("expression") if isinstance(node, exp.Binary) else None
    for argument in [node.this, *node.expressions, right]:
        if isinstance(argument, exp.Column | exp.Var | exp.Literal) and kind_of_node(argument) != "text":
            translation.cast_in_place(argument, "VARCHAR")
    return node


@rule(exp.Length)
def _length(translation: Translation, node: exp.Length) -> Expr | Value:
    """sqlglot would test each value for being binary."""
    if kind_of_node(_text_function(translation, node).this) != "text":
        return node
    return Value(f"length({translation.write(node.this)})", "whole")


@rule(exp.Substring)
def _substring(translation: Translation, node: exp.Substring) -> Expr | Value:
    """sqlglot would guard against a start of 0 and a negative length, even where they are constants."""
    bounds = [node.args.get(key) for key in ("start", "length")]
    numbers = [each.name for each in bounds if isinstance(each, exp.Literal) and each.is_int and int(each.name) > 0]
    _text_function(translation, node)
    if len(numbers) < len(bounds):
        return node
    return Value(f"substring({translation.write(node.this)}, {', '.join(numbers)})", "text")


@rule(exp.RegexpExtract)
def _regexp_substr(translation: Translation, node: exp.RegexpExtract) -> Value:
    """REGEXP_SUBSTR returns NULL if nothing matches, whereas DuckDB's function returns an empty string."""
    text, pattern = (translation.value(each).as_text() for each in (node.this, node.expression))
    position, occurrence = (translation.sql(node.args.get(key) or exp.convert(1)) for key in ("position", "occurrence"))
    flags = node.args["parameters"].name if node.args.get("parameters") else ""
    group = int(node.args["group"].name) or int("e" in flags)
    matches = f"regexp_extract_all(substr({text}, {position}), {pattern}, {group}, {literal(flags.replace('e', ''))})"
    return Value(f"{matches}[{occurrence}]", "text")


@rule(exp.Concat, exp.ConcatWs)
def _concat(translation: Translation, node: exp.Concat) -> Value:
    """Any NULL makes the result NULL, as with ||. DuckDB's faster concat skips NULLs, so it serves only without."""
    never_null = all(map(_is_never_null, node.expressions))
    texts = [translation.value(each).as_text() for each in node.expressions]
    if never_null:
        return Value(f"{'concat_ws' if type(node) is exp.ConcatWs else 'concat'}({', '.join(texts)})", "text")
    places = [f"({{{place}}})" for place in range(len(texts))]
    template = " || {0} || ".join(places[1:]) if type(node) is exp.ConcatWs else " || ".join(places)
    return Value(fill_template(f"({template})", texts), "text")


def _is_never_null(node: Expr) -> bool:
    last = node.expressions[-1] if isinstance(node, exp.Coalesce) and node.expressions else node
    return isinstance(last, exp.Literal)


@rule(exp.Greatest, exp.Least)
def _greatest_or_least(translation: Translation, node: exp.Greatest | exp.Least) -> Value:
    """GREATEST and LEAST return NULL if any argument is NULL."""
    values = [translation.value(each) for each in (node.this, *node.expressions)]
    places = [f"({{{place}}})" for place in range(len(values))]
    template = f"{node.key}({', '.join(places)})"
    if not node.args.get("ignore_nulls"):
        template = f"CASE WHEN {' IS NOT NULL AND '.join(places)} IS NOT NULL THEN {template} END"
    kinds = {value.kind for value in values}
    return Value(
        fill_template(template, [value.sql for value in values]), kinds.pop() if len(kinds) == 1 else "unknown"
    )


@rule(exp.Nullif)
def _nullif(translation: Translation, node: exp.Nullif) -> Value:
    value, other = translation.value(node.this), translation.value(node.expression)
    sql = fill_template("CASE WHEN ({0}) = ({1}) THEN NULL ELSE {0} END", [value.sql, other.sql])
    return Value(sql, value.kind)


@rule(*_COMPARISONS)
def _comparison(translation: Translation, node: Expr) -> Expr:
    """Cast a VARIANT to text or to a number, if that is what it is compared with."""
    operands = list(translation.descend(node).iter_expressions())
    kinds = [kind_of_node(operand) for operand in operands]
    for operand, kind in zip(operands, kinds, strict=True):
        if kind == "variant" and "text" in kinds:
            translation.cast_in_place(operand, "VARCHAR")
        elif kind == "variant" and {"whole", "float", "plain"} & set(kinds):
            translation.cast_in_place(operand, "FLOAT")
    return node


@rule(*_ARITHMETIC)
def _arithmetic(translation: Translation, node: Expr) -> Expr | Value:
    """A VARIANT or text counts as a float. A quotient or a mean of whole numbers keeps six decimals."""
    for operand in list(translation.descend(node).iter_expressions()):
        if kind_of_node(operand) in ("variant", "text") and not isinstance(operand, exp.Literal):
            translation.cast_in_place(operand, "FLOAT")
    whole = all(kind_of_node(operand) == "whole" for operand in node.iter_expressions())
    if whole and isinstance(node, exp.Div | exp.Avg) and not isinstance(node.parent, exp.Window):
        return Value(f"CAST({translation.write(node)} AS DECIMAL(38, 6))", "plain")
    return node


@rule(exp.Coalesce, exp.Case)
def _coalesce_or_case(translation: Translation, node: exp.Coalesce | exp.Case) -> Expr:
    """If branches mix VARIANT and text, make them all text. DuckDB would parse the text as JSON."""
    translation.descend(node)
    if {"variant", "text"} <= {kind_of_node(branch) for branch in list_branches(node)}:
        for branch in list_branches(node):
            translation.cast_in_place(branch, "VARCHAR")
    return node
