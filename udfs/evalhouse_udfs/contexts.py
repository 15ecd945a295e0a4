"""Read a cell of retrieved contexts, however it was saved."""

import ast
import io
import json
import re
import tokenize
import warnings

from evalhouse_core.text import json_text

_SIDE_BY_SIDE = re.compile(r"""['"\d.]\s+['"\d]""")  # Without it there is no need to tokenize, which is slow.
# Texts with no escape, which is how pandas saves most lists. They need no parsing.
_PLAIN_TEXTS = re.compile(r"\['[^'\\\n\r\0]*+'(?:, '[^'\\\n\r\0]*+')*+\]")
_LAYOUT = {tokenize.NL, tokenize.NEWLINE, tokenize.ENDMARKER}


def context_list(cell: str) -> list[str]:
    """A JSON list, or a list as Python or NumPy prints it, is several contexts. Any other text is one.

    An item that is not text becomes its JSON, and a null item is dropped.
    """
    stripped = cell.strip()
    items = parse_list(stripped) if stripped[:1] + stripped[-1:] in ("[]", "()") else None
    if items is None:
        return [cell] if stripped else []
    return [item if isinstance(item, str) else json_text(item) for item in items if item is not None]


def parse_list(text: str) -> list[object] | None:
    """The items of a list in JSON, or as Python or NumPy prints it. None if the bracketed text is no list."""
    if _PLAIN_TEXTS.fullmatch(text):
        return [*text[2:-2].split("', '")]
    try:
        return list(json.loads(text))
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of escapes such as \d.
            value = (_SIDE_BY_SIDE.search(text) and _numpy_items(text)) or _literal(text)
        return list(json.loads(json_text(value))) if isinstance(value, list | tuple) else None
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, tokenize.TokenError):
        return None


def _literal(text: str) -> object:
    return ast.literal_eval(_Unwrapping().visit(ast.parse(text, mode="eval")) if "np." in text else text)


class _Unwrapping(ast.NodeTransformer):
    """NumPy 2 prints an item of a list as np.str_('a')."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node.args[0] if len(node.args) == 1 and ast.unparse(node.func).startswith("np.") else node


def _numpy_items(text: str) -> list[object] | None:
    """NumPy prints [1 2], and ['a' 'b'], which Python would read as the one string 'ab'."""
    tokens = [token for token in tokenize.generate_tokens(io.StringIO(text).readline) if token.type not in _LAYOUT]
    if text[0] == "[" and all(token.type in (tokenize.STRING, tokenize.NUMBER) for token in tokens[1:-1]):
        return [ast.literal_eval(token.string) for token in tokens[1:-1]]
    return None
