"""Find and parse the source of the user's own functions."""

import ast
import copy
import functools
import inspect
import os
import site
import sys
import sysconfig
import time
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_LOADED_AT = time.time()


def is_own_module(module_name: str | None) -> bool:
    """Whether a module is the user's code or ours, rather than an installed library or part of Python."""
    package = (module_name or "").partition(".")[0]
    if package in ("__main__", "evalhouse_core", "evalhouse_udfs"):
        return True
    path = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
    return package not in sys.stdlib_module_names and not is_library_file(path)


def is_evalhouse_module(module_name: str | None) -> bool:
    """Whether a module is in one of the packages that an app or a metric can import from Evalhouse."""
    return (module_name or "").partition(".")[0] in ("evalhouse", "evalhouse_core", "evalhouse_udfs")


def is_library_file(path: str) -> bool:
    """Whether a file belongs to Python or to an installed package."""
    return path.startswith(_LIBRARY_FOLDERS)


def parse_file(function: FunctionType) -> ast.Module | None:
    """The syntax tree of the file or cell that defines a function; None if it is gone, or was edited after loading."""
    code = function.__code__
    try:
        source = "".join(inspect.findsource(code if os.path.isfile(code.co_filename) else function)[0])
        tree = _parse_module(source)
    except (OSError, SyntaxError):
        return None
    edited = os.path.isfile(code.co_filename) and os.path.getmtime(code.co_filename) > _LOADED_AT
    return (
        None
        if edited and code not in _walk_code(compile(source, code.co_filename, "exec", dont_inherit=True))
        else tree
    )


def parse_function(function: FunctionType) -> ast.AST | None:
    """The function's syntax tree, without its name, docstring and annotations; None if it cannot be read."""
    code, tree = function.__code__, parse_file(function)
    if tree is None:
        return None
    found = [node for node in ast.walk(tree) if _defines(node, code)]
    if not found:
        return None
    node = copy.deepcopy(found[-1])
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        node.name, node.returns = "f", None
        node.body = node.body[1:] if ast.get_docstring(node) is not None else node.body
    for argument in ast.walk(node):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return node


@functools.lru_cache(maxsize=16)
def _parse_module(source: str) -> ast.Module:
    return ast.parse(source)


def _defines(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        first = node.decorator_list[0] if node.decorator_list else node
        return node.name == code.co_name and first.lineno == code.co_firstlineno
    if not isinstance(node, ast.Lambda) or code.co_name != "<lambda>" or node.lineno != code.co_firstlineno:
        return False
    # Several lambdas can share a line: this one's body must hold every instruction.
    start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno or 0, node.body.end_col_offset or 0)
    spans = [((a or 0, c or 0), (b or 0, d or 0)) for a, b, c, d in code.co_positions() if d]
    return all(start <= first and last <= end for first, last in spans)


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of every function inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def find_names(code: CodeType) -> set[str]:
    """The names of the globals and the attributes that the code, or a function inside it, uses."""
    return {name for each in _walk_code(code) for name in each.co_names}


def find_globals(function: FunctionType, node: ast.AST | None) -> dict[str, Any]:
    """The global variables that a function uses, by name. Its syntax tree tells them from attributes."""
    names = find_names(function.__code__) & function.__globals__.keys()
    if node:
        names &= {found.id for found in ast.walk(node) if isinstance(found, ast.Name)}
    return {name: function.__globals__[name] for name in sorted(names)}


def list_instructions(code: CodeType) -> list[object]:
    """What stands in for code that has no source. It holds only for one version of Python."""
    return [
        (each.co_code, each.co_names, [it for it in each.co_consts if not isinstance(it, CodeType)])
        for each in _walk_code(code)
    ]


def find_attribute_paths(node: ast.AST, name: str) -> Iterator[list[str]]:
    """For each use of a variable, the attributes that follow it: `["b", "c"]` for `a.b.c`."""
    owners = {found.value: found for found in ast.walk(node) if isinstance(found, ast.Attribute)}
    for found in ast.walk(node):
        if isinstance(found, ast.Name) and found.id == name:
            path, owner = [], owners.get(found)
            while owner:
                path.append(owner.attr)
                owner = owners.get(owner)
            yield path
