"""A fingerprint of an app: the source and the settings that its main method can reach, less its working state.

It covers each function of the user's that the app refers to, the values that those read, and the whole of their
modules and of the user's modules that those import. A script counts by function only, since it also drives the run.
"""

import ast
import dataclasses
import functools
import inspect
import os
import re
import subprocess
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from itertools import accumulate
from pathlib import Path, PurePath
from types import BuiltinMethodType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from pydantic import BaseModel

from evalhouse.source_code import (
    find_attribute_paths,
    find_globals,
    find_names,
    is_evalhouse_module,
    is_own_module,
    list_instructions,
    parse_file,
    parse_function,
)
from evalhouse.tracing.app_modules import digest_modules, digest_package, find_imports
from evalhouse.tracing.app_state import AppState, find_state
from evalhouse.tracing.masking import is_secret_name
from evalhouse_core.app_code import AppCode
from evalhouse_core.text import digest_text

_MAX_DEPTH = 100
_SCALARS = (type(None), bool, int, float, complex, bytes, Decimal, Enum)
# What is read of a library's object, such as a client or a chain. The rest of it may be working state.
_SETTING = re.compile(
    r"model(_name|_id|_engine)?|temperature|top_[kp]|max_\w*tokens|system|\w*(prompt|template|instructions?)|"
    r"(model|search)_kwargs|nodes|bound|a?func|tools"
)


def read_app_code(main: Callable[..., Any]) -> AppCode:
    """The code of the app whose main method this is. Only digests leave the process."""
    survey = _AppReader(AppState())
    survey.read(main)
    entry = inspect.unwrap(getattr(main, "__func__", main))
    files = [tree for function in survey.functions if (tree := parse_file(function))]
    reader = _AppReader(find_state(survey.functions, files, getattr(entry, "__name__", "__call__")))
    whole = reader.read(main)
    parts = {name: digest_text(repr(sorted(texts))) for name, texts in reader.parts.items()}
    parts |= digest_modules(reader.modules)
    home = getattr(entry, "__module__", None)
    if not is_own_module(home):
        parts |= digest_package(home or "")
    own_files = (Path(function.__code__.co_filename) for function in reader.functions)
    folder = next((path.parent for path in own_files if os.path.isfile(path)), Path())
    return AppCode(
        fingerprint=digest_text(repr([whole, sorted(parts.items())])), parts=parts, git_commit=_find_commit(folder)
    )


def _find_commit(folder: Path) -> str | None:
    try:
        found = subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):  # There is no git, or no repository.
        return None
    return found.stdout.strip()


class _AppReader:
    """Describes values in text that is the same in every process, and notes the code that it meets."""

    def __init__(self, state: AppState) -> None:
        self.parts: defaultdict[str, set[str]] = defaultdict(set)
        self.functions: dict[FunctionType, ast.AST | None] = {}
        self.modules: set[str] = set()
        self._state = state
        self._seen: dict[int, tuple[object, str]] = {}
        self._depth = 0

    def read(self, value: Any) -> str:
        kind = type(value)  # A proxy's __class__ can raise, so isinstance comes only after this has ruled those out.
        if issubclass(kind, str | PurePath):
            text = str(value)
            return repr(os.path.basename(text) if os.path.isabs(text) and os.path.exists(text) else text)
        if issubclass(kind, _SCALARS):
            return repr(value)
        if id(value) not in self._seen and self._depth < _MAX_DEPTH:
            self._seen[id(value)] = value, "..."
            self._depth += 1
            text = self._read_container(value, kind) or self._read_code(value, kind) or self._read_object(value, kind)
            self._depth -= 1
            self._seen[id(value)] = value, digest_text(text)
        return self._seen.get(id(value), (None, "..."))[1]

    def _read_container(self, value: Any, kind: type) -> str | None:
        if issubclass(kind, list | tuple):
            return repr([self.read(item) for item in list(value)])
        if issubclass(kind, set | frozenset):
            return repr(sorted(self.read(item) for item in list(value)))
        if issubclass(kind, dict | MappingProxyType) and not hasattr(kind, "__missing__"):
            items = [(key, item) for key, item in list(value.items()) if not (type(key) is str and is_secret_name(key))]
            return repr([(self.read(key), self.read(item)) for key, item in items])
        return repr(value.pattern) if kind is re.Pattern else None

    def _read_code(self, value: Any, kind: type) -> str | None:
        if kind is MethodType:
            return self.read(value.__func__) + self.read(value.__self__)
        if kind is BuiltinMethodType:
            return f"{value.__name__} {value.__self__ if type(value.__self__) is str else ''}"
        if kind is functools.partial:
            return self.read([value.func, value.args, value.keywords])
        if kind in (property, functools.cached_property):
            return self.read(value.fget if kind is property else value.func)
        if kind is FunctionType and self._note_module(value.__globals__.get("__name__")):
            return self._read_function(value)
        if issubclass(kind, ModuleType):
            self._note_module(value.__name__)
            return str(value.__name__)
        if issubclass(kind, type):
            return self._read_class(value)
        if inspect.getattr_static(value, "__wrapped__", None) is not None and not _is_app_module(kind.__module__):
            return self.read(value.__wrapped__)
        return str(value.__qualname__) if kind is FunctionType else None

    def _read_function(self, function: FunctionType) -> str:
        code = function.__code__
        node = self.functions[function] = parse_function(function)
        source = self.read([ast.unparse(node) if node else list_instructions(code), function.__doc__])
        self.parts[function.__qualname__].add(source)
        self.modules |= set(find_imports(node, function.__globals__.get("__package__") or "")) if node else set()
        names, variables = find_names(code), find_globals(function, node)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                variables[name] = cell.cell_contents
        texts = [source, self.read([function.__defaults__, function.__kwdefaults__]), self._read_named(variables, "")]
        for alias, module in variables.items():
            if issubclass(type(module), ModuleType) and _is_app_module(module.__name__):
                for path in find_attribute_paths(node, alias) if node else ():
                    self.modules |= set(accumulate([module.__name__, *path], "{}.{}".format))
                members = {
                    name: it for name, it in vars(module).items() if name in names and type(it) is not ModuleType
                }
                texts.append(self._read_named(members, f"{module.__name__}.", ("", ".")))
        return repr(texts)

    def _read_class(self, cls: type) -> str:
        if not self._note_module(cls.__module__):
            return cls.__qualname__
        members = {name: member for name, member in vars(cls).items() if _is_in_source(name, member)}
        return self.read(cls.__bases__) + self._read_named(members, f"{cls.__name__}.", (".",))

    def _read_object(self, value: Any, kind: type) -> str:
        attributes = _list_attributes(value)
        if _is_app_module(kind.__module__) or kind in (SimpleNamespace, Namespace):
            return self.read(kind) + self._read_named(attributes, f"{kind.__name__}.", (".",))
        declared = _is_declared(kind)
        settings = {
            name: item
            for name, item in attributes.items()
            if _SETTING.fullmatch(name) or (declared and not name.startswith("_") and _holds_settings(item))
        }
        return kind.__qualname__ + self._read_named(settings, f"{kind.__name__}.", (".",))

    def _read_named(self, values: Mapping[str, Any], label: str, prefixes: Iterable[str] = ("",)) -> str:
        """Read variables, or with the prefix "." attributes. Secrets and working state are left out."""
        texts = []
        for name, value in sorted(values.items()):
            keys = [prefix + name for prefix in prefixes]
            is_code = issubclass(type(value), FunctionType | type | ModuleType)
            if any(self._state.holds(key, value) for key in keys) or (is_secret_name(name) and not is_code):
                continue
            texts.append((name, self._state.find_origin(keys) or self.read(value)))
            if not is_code:
                self.parts[label + name].add(texts[-1][1])
        return repr(texts)

    def _note_module(self, name: str | None) -> bool:
        """Whether the module is the user's. If so, and it was imported, its whole source will count."""
        if (own := _is_app_module(name)) and name != "__main__" and name in sys.modules:
            self.modules.add(str(name))
        return own


def _is_app_module(module_name: str | None) -> bool:
    return is_own_module(module_name) and not is_evalhouse_module(module_name)


def _is_in_source(name: str, member: object) -> bool:
    """False for what Python, `abc`, `dataclass` and pydantic add to a class."""
    if not name.startswith(("__", "_abc_")):
        return True
    return type(member) is FunctionType and inspect.unwrap(member).__code__.co_filename != "<string>"


def _is_declared(kind: type) -> bool:
    """A pydantic model or a dataclass declares its parts, so those that hold more settings are safe to enter."""
    return issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind)


def _holds_settings(value: Any) -> bool:
    items = value if type(value) in (list, tuple) else value.values() if type(value) is dict else [value]
    return any(_is_declared(type(item)) or any(map(_SETTING.fullmatch, _list_attributes(item))) for item in items)


def _list_attributes(value: object) -> dict[str, Any]:
    """An object's attributes, with its slots, less the cached properties. None of its own code is run."""
    attributes: dict[str, Any] = {}
    with suppress(AttributeError):
        attributes |= object.__getattribute__(value, "__dict__")
    for name, member in ((name, it) for cls in type(value).__mro__ for name, it in vars(cls).items()):
        if type(member) is functools.cached_property:
            attributes.pop(name, None)
        elif inspect.ismemberdescriptor(member) and not name.startswith("__"):
            with suppress(AttributeError):
                attributes[name] = member.__get__(value)
    return attributes
