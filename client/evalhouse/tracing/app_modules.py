"""Digests of the files that an app is made of. Nothing is imported to find them."""

import ast
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalhouse.source_code import is_evalhouse_module, is_library_file
from evalhouse_core.text import digest_text


def digest_modules(names: Iterable[str]) -> dict[str, str]:
    """A digest, less comments and layout, of these modules and of all the user's modules that they import."""
    digests, waiting = {}, list(names)
    seen = set(waiting)
    while waiting:
        name = waiting.pop()
        if (path := _find_file(name)) is None or is_library_file(str(path)) or is_evalhouse_module(name):
            continue
        try:
            tree = ast.parse(path.read_bytes())
        except SyntaxError:
            tree = ast.Module([], [])
        digests[f"module {name}"] = digest_text(ast.unparse(tree))
        imported = set(find_imports(tree, name if path.stem == "__init__" else name.rpartition(".")[0])) - seen
        seen |= imported
        waiting += imported
    return digests


def digest_package(module_name: str) -> dict[str, str]:
    """A digest of all the source of the installed package that a module is in."""
    package = module_name.partition(".")[0]
    if (path := _find_file(package)) is None:
        return {}
    files = sorted(path.parent.rglob("*.py")) if path.stem == "__init__" else [path]
    return {f"package {package}": digest_text("".join(file.read_text(errors="replace") for file in files))}


def _find_file(name: str) -> Path | None:
    """The source of a module, whether or not it has been imported yet."""
    package, *inner = name.split(".")
    if not package or package in sys.stdlib_module_names or package == "__main__":
        return None
    spec = (
        getattr(sys.modules[package], "__spec__", None) if package in sys.modules else importlib.util.find_spec(package)
    )
    places = [Path(folder, *inner) for folder in (spec and spec.submodule_search_locations) or ()]
    files = [file for place in places for file in (place / "__init__.py", place.with_suffix(".py"))]
    if not inner:
        files = [Path(spec.origin)] if spec and spec.origin else []
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


def find_imports(tree: ast.AST, package: str) -> Iterator[str]:
    """The names of the modules that the code may import, inside its functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            module = ".".join([*above, *filter(None, [node.module])])
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
