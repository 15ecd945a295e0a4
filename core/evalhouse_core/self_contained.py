"""Tell whether a metric's code depends on nothing but its own text and its arguments. In doubt, it does not."""

import ast
import re
from collections.abc import Iterator

# Parts of Python that only compute: they read no file, clock, environment or network.
_PURE_MODULE = re.compile(
    r"_?(abc|array|ast|base64|binascii|bisect|builtins|cmath|collections|contextlib|copy|dataclasses|decimal|difflib|"
    r"enum|fractions|functools|hashlib|heapq|html|itertools|json|logging|math|numbers|operator|re|statistics|string|"
    r"textwrap|typing|unicodedata|urllib\.parse|warnings|_future__)(\.\w+)*"
)
IMPURE_BUILTINS = frozenset(
    {"__builtins__", "__import__", "compile", "eval", "exec", "getattr", "globals", "open", "setattr", "vars"}
)
_PLAIN_DUNDERS = ("__init__", "__name__", "__call__")

_PURE_SQL = re.compile(
    r"AND|OR|NOT|IN|CASE|WHEN|THEN|ELSE|BETWEEN|I?LIKE|RLIKE|REGEXP(_\w+)?|ANY|ALL|SELECT|"
    r"(TRY_)?(CAST|PARSE_JSON|TO_(ARRAY|BOOLEAN|CHAR|DECIMAL|DOUBLE|JSON|NUMBER|NUMERIC|OBJECT|VARCHAR|VARIANT))|"
    r"VARCHAR|STRING|NUMBER|NUMERIC|DECIMAL|IFF|IFNULL|NULLIF|NULLIFZERO|ZEROIFNULL|NVL2?|COALESCE|DECODE|EQUAL_NULL|"
    r"ABS|CEIL|FLOOR|ROUND|TRUNC|SIGN|MOD|EXP|LN|LOG|POW|POWER|SQRT|DIV0|DIV0NULL|GREATEST|LEAST|"
    r"LEN|LENGTH|OCTET_LENGTH|LOWER|UPPER|INITCAP|[LR]?TRIM|[LR]PAD|LEFT|RIGHT|SUBSTR|SUBSTRING|CONCAT|CONCAT_WS|"
    r"CONTAINS|STARTSWITH|ENDSWITH|POSITION|CHARINDEX|REPLACE|TRANSLATE|REVERSE|REPEAT|SPLIT|SPLIT_PART|STRTOK|"
    r"STRTOK_TO_ARRAY|EDITDISTANCE|JAROWINKLER_SIMILARITY|SOUNDEX|CHECK_JSON|GET|GET_PATH|TYPEOF|"
    r"ARRAY_(CAT|COMPACT|CONSTRUCT|CONTAINS|DISTINCT|EXCEPT|INTERSECTION|POSITION|SIZE|SLICE|SORT|TO_STRING)|"
    r"ARRAYS_OVERLAP|OBJECT_(CONSTRUCT|CONSTRUCT_KEEP_NULL|KEYS)|IS_(ARRAY|BOOLEAN|NULL_VALUE|OBJECT|VARCHAR)"
)
_SQL_NAME = r'(?:"(?:[^"]|"")*"|[\w$]+)'
_SQL_TOKEN = re.compile(
    rf"'(?:[^'\\]|\\.)*'|\$\$.*?\$\$|(?P<comment>(?:--|//)[^\n]*|/\*.*?\*/)|{_SQL_NAME}|\S",
    re.DOTALL,
)
_SQL_STATE = re.compile(r"FROM|NEXTVAL|CURRENT_\w+|LOCALTIME\w*|\$\w+")


def is_pure_module(name: str) -> bool:
    """True for a module of the standard library that only computes."""
    return _PURE_MODULE.fullmatch(name) is not None


def is_pure_python(tree: ast.AST) -> bool:
    """False if the code imports anything but pure modules, opens a file, or finds code or values by a computed name."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names) if not all(is_pure_module(alias.name) for alias in names):
                return False
            case ast.ImportFrom(module=module, level=level) if level or not is_pure_module(module or ""):
                return False
            case ast.Name(id=name) if name in IMPURE_BUILTINS:
                return False
            case ast.Attribute(attr=name) if name == "open" or (name.startswith("__") and name not in _PLAIN_DUNDERS):
                return False
    return True


def is_pure_sql(body: str) -> bool:
    """False if a SQL function's body reads a table or the session, or calls anything but a known pure built-in."""
    tokens = [token.upper() for token in _split_sql(body)]
    reads = any(
        _SQL_STATE.fullmatch(token)
        and tokens[max(place - 2, 0) : place] not in (["IS", "DISTINCT"], ["NOT", "DISTINCT"])
        for place, token in enumerate(tokens)
    )
    return not reads and not any(find_sql_calls(body))


def find_sql_calls(body: str) -> Iterator[list[str]]:
    """The parts of each name that the SQL calls, apart from the known pure built-ins."""
    tokens = _split_sql(body)
    for end, token in enumerate(tokens[:-1]):
        if tokens[end + 1] == "(" and re.fullmatch(_SQL_NAME, token):
            start = end
            while start >= 2 and tokens[start - 1] == ".":
                start -= 2
            if start < end or not _PURE_SQL.fullmatch(token.upper()):
                yield tokens[start : end + 1 : 2]


def _split_sql(body: str) -> list[str]:
    return [found[0] for found in _SQL_TOKEN.finditer(body) if not found["comment"]]
