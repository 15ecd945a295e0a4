"""Rules that keep a procedure's queries small in memory when their rows hold long texts.

DuckDB works on 2,048 rows at a time however wide they are, and each step of an expression keeps its own copy of them.
With 50 KB in a row, one statement would hold twenty copies of 100 MB. So rows are dealt into slices before a query
parses or builds text from them. Narrow rows all fall in the first slice, and keep their order.
"""

from sqlglot import Expr, exp

from evalhouse_embedded.dialect.identifiers import Name
from evalhouse_embedded.dialect.syntax import SNOWFLAKE
from evalhouse_embedded.translation import relation_rules  # Its rule for SELECT is wrapped here.
from evalhouse_embedded.translation.call_rules import split_call
from evalhouse_embedded.translation.path_rules import parse_ahead
from evalhouse_embedded.translation.translator import Translation, rule

SLICE_ROW_BYTES = 4096  # A row goes to one of as many slices as it has these, so a slice holds about 8 MB.
# A join cuts a batch in this many, and a second cuts those again. One join of 64 would cost more comparisons, and
# would pass on a batch of fewer than 64 rows one row at a time.
_CUTS = 8
_SHORT_ENDINGS = ("_ID", "_KEY", "_HASH")  # A column so named is taken to be short, and not worth slicing for.
_COPYING = (exp.Anonymous, exp.Bracket, exp.JSONExtract, exp.Concat, exp.ConcatWs)
# Each oddity steers DuckDB. The inner filter passes every row, and gathers small batches into full ones. The join
# does not gather its slices again, because one of its columns is a list. With = for xor it would be a hash join, which
# returns all slices together. The unnest counts as one row, so the wide side is never the one that is stored.
_SLICED = f"""SELECT * EXCLUDE (__slice, __turn, __cut) FROM (FROM (
SELECT *, CAST(floor(random() * least({_CUTS**2}, 1 + ({{size}}) // {{step}})) AS BIGINT) AS __slice FROM {{source}}
) WHERE __slice + random() >= 0)
JOIN (SELECT [unnest(range({_CUTS}))] AS __turn) ON xor(__slice // {_CUTS}, __turn[1]) = 0
JOIN (SELECT [unnest(range({_CUTS}))] AS __cut) ON xor(__slice % {_CUTS}, __cut[1]) = 0"""
_UNNESTED = """SELECT * EXCLUDE (__items, __index, __value), CAST(NULL AS BIGINT) AS "SEQ",
CAST(NULL AS VARCHAR) AS "KEY", '[' || __index || ']' AS "PATH", __index AS "INDEX", __value AS "VALUE",
{array} AS "THIS" FROM (SELECT *, unnest(range(len(__items))) AS __index, unnest(__items) AS __value
FROM (SELECT *, json_extract({array}, '$[*]') AS __items FROM {source}))"""

_translate_select = Translation.rules[exp.Select]


@rule(exp.Select)
def _select(translation: Translation, node: exp.Select) -> Expr:
    if array := _find_flattened_array(node):
        return _unnest(translation, node, array)
    if translation.describing or not translation.engine.in_imported_procedure or not _has_one_source(node):
        translated = _translate_select(translation, node)
        assert isinstance(translated, Expr)
        return translated
    copied = [column for each in node.expressions for column in _find_copied_columns(each)]
    tables = _list_large_sources(translation, node) if copied else []
    if _is_plain_projection(node):
        node.meta["ahead"] = {}
    _translate_select(translation, node)
    _keep_narrow(translation, node, copied if tables else [], tables)
    parse_ahead(translation, node)
    return node


def _is_plain_projection(node: exp.Select) -> bool:
    """Whether a query only computes columns, and would not notice if its source had more of them or another name."""
    if {name for name, part in node.args.items() if part} != {"expressions", "from_"}:
        return False
    parts = (part for each in node.expressions for part in each.find_all(exp.Star, exp.Column))
    return not any(isinstance(part, exp.Star) or part.table for part in parts)


def _keep_narrow(translation: Translation, node: exp.Select, copied: list[exp.Column], tables: list[Name]) -> None:
    """Slice a translated query's source by the columns that it copies, unless that was done or is needless."""
    source = node.args["from_"].this
    stays_sliced = isinstance(source, exp.Subquery) and not node.args.get("where")  # A filter gathers small slices.
    done = source.this.meta.get("sliced", set()) if stays_sliced else set()
    wide = {column.name for column in copied if _may_be_long(column, node)}
    if wide - done:
        if all(name in translation.engine.temporary and translation.measure(name).is_small for name in tables):
            return
        # Slicing first gathers the earlier slices, so what was wide then must be measured again.
        kinds = source.this.meta.get("kinds", {}) if done else {}
        texts = {name for name in done if kinds.get(name) in ("text", "variant") and not name.endswith(_SHORT_ENDINGS)}
        _slice(translation, source, wide | texts)
    if (wide or done) and not node.args.get("group") and not node.find(exp.Window):
        node.meta["sliced"] = _list_sliced_columns(node, wide | done)


def _list_large_sources(translation: Translation, node: exp.Select) -> list[Name]:
    """What a query reads that may hold many long texts. All but a table with its full name have a blank name."""
    parts = node.walk(bfs=False, prune=lambda part: part is not node and _has_one_row(part))
    sources = (it for it in parts if isinstance(it, exp.Table | exp.TableFromRows | exp.Lateral))
    names = (_name_source(source) for source in sources if not _flattens_literal(source))
    return [name for name in names if name not in translation.engine.warehouse.policy.narrow_tables]


def _name_source(source: Expr) -> Name:
    parts = relation_rules.table_parts(source) if isinstance(source, exp.Table) else []
    return Name(*parts) if len(parts) == 3 else Name("", "", "")


def _has_one_source(node: exp.Select) -> bool:
    source = node.args["from_"].this if node.args.get("from_") else None
    while isinstance(source, exp.Subquery) and not source.args.get("joins"):
        source = source.this
    single = isinstance(source, exp.Table | exp.TableFromRows) and not source.args.get("joins")
    return not node.args.get("joins") and (single or isinstance(source, exp.Select | exp.Union))


def _has_one_row(query: Expr) -> bool:
    """Whether a query selects plain aggregates of all its rows."""
    if not isinstance(query, exp.Select) or query.args.get("group"):
        return False
    return any(isinstance(each.unalias(), exp.Count | exp.Sum | exp.Min | exp.Max) for each in query.expressions)


def _flattens_literal(source: Expr) -> bool:
    """Whether a source is literal rows, which a statement's size keeps small."""
    call = split_call(source.this) if isinstance(source, exp.TableFromRows) else None
    return call is not None and call[0] == ["FLATTEN"] and not source.find(exp.Column)


def _find_copied_columns(selected: Expr) -> list[exp.Column]:
    """The columns that an expression passes to a function that parses or copies them."""
    calls = (each for each in selected.walk(prune=lambda it: isinstance(it, (*_COPYING, exp.Query))))
    return [column for call in calls if isinstance(call, _COPYING) for column in call.find_all(exp.Column)]


def _may_be_long(column: exp.Column, query: exp.Select) -> bool:
    """Whether a translated column may hold text. One of unknown kind may be an alias, and not the source's."""
    if column.name.endswith(_SHORT_ENDINGS):
        return False
    kind = column.args.get("kind")
    return kind in ("text", "variant") or (kind == "unknown" and all(it.alias != column.name for it in query.selects))


def _slice(translation: Translation, source: Expr, names: set[str]) -> None:
    """Replace a translated source with one that yields its rows in slices, by the size of the named columns."""
    columns = (translation.write(exp.to_identifier(name, quoted=True)) for name in sorted(names))
    size = " + ".join(f"coalesce(strlen(CAST({column} AS VARCHAR)), 0)" for column in columns)
    sql = _SLICED.format(size=size, step=SLICE_ROW_BYTES, source=translation.write(source))
    source.replace(exp.Subquery(this=exp.Var(this=sql), alias=source.args.get("alias")))


def _list_sliced_columns(query: exp.Select, measured: set[str]) -> set[str]:
    """A sliced query's columns that need no slicing again: the measured ones, and those that it computes."""
    names = set()
    for each in query.selects:
        if each.is_star:
            names |= measured
        elif not isinstance(each.unalias(), exp.Column) or each.unalias().name in measured:
            names.add(each.alias_or_name)
    return names


def _find_flattened_array(node: exp.Select) -> exp.Column | None:
    """The column, if the query is all that Snowpark writes to join rows with FLATTEN(column, mode => 'ARRAY')."""
    clauses = {name for name, part in node.args.items() if part}
    if clauses != {"expressions", "from_", "joins"} or len(node.args["joins"]) > 1:
        return None
    join = node.args["joins"][0]
    if not isinstance(join.this, exp.TableFromRows) or (call := split_call(join.this.this)) is None:
        return None
    given = {each.this.name.upper(): each.expression for each in call[1] if isinstance(each, exp.Kwarg)}
    stars = [SNOWFLAKE.generate(each) for each in node.expressions] == ["T_LEFT.*", "T_RIGHT.*"]
    arrays = call[0] == ["FLATTEN"] and given.keys() == {"INPUT", "MODE"} and given["MODE"].name.upper() == "ARRAY"
    return given["INPUT"] if stars and arrays and isinstance(given["INPUT"], exp.Column) else None


def _unnest(translation: Translation, node: exp.Select, array: exp.Column) -> Expr:
    """Flatten without a lateral join, in which DuckDB would copy the whole array for each of its items."""
    source = node.args["from_"].this
    rows = exp.select(array).from_(source, copy=False)
    _translate_select(translation, rows)
    sql = translation.value_of(rows.selects[0]).require("variant", "FLATTEN")
    return exp.Var(this=_UNNESTED.format(array=sql, source=translation.write(rows.args["from_"].this)))
