"""A digest of what a Python callable does: its source, and the functions and values that it refers to.

Comments, docstrings and layout are left out. Only the digest is ever stored. It is complete only if everything that
the callable can reach is the user's own source, plain data, or a part of Python that only computes.
"""

import ast
import dataclasses
import datetime
import functools
import hashlib
import inspect
import logging
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Iterator, Mapping
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from evalhouse.source_code import (
    find_attribute_paths,
    find_globals,
    find_names,
    is_own_module,
    list_instructions,
    parse_function,
)
from evalhouse_core.self_contained import IMPURE_BUILTINS, is_pure_module, is_pure_python
from evalhouse_core.text import digest_text

_SELF_DESCRIBING = (
    type(None), bool, int, float, complex, str, bytes, range, Decimal, Fraction, Enum, PurePath, np.generic,
    datetime.date, datetime.time, datetime.timedelta,
)  # fmt: skip
_WITHOUT_EFFECT = (logging.Logger, type(threading.Lock()), type(threading.RLock()), threading.Semaphore)
_MUTATORS = frozenset({"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"})
_GENERATED = ("__", "_abc_", "model_")  # What Python, abc and pydantic add to a class.
_PYTHON_FOLDERS = (sysconfig.get_path("stdlib"), os.path.join(sys.base_exec_prefix, "DLLs"))
_TRANSPARENT_WRAPPERS = (staticmethod, classmethod, type(functools.cache(len)))


class Fingerprint(NamedTuple):
    """`complete` is false when some part could not be read, so that the same digest may hide a change."""

    digest: str
    complete: bool
    libraries: frozenset[str]


def fingerprint(function: object, *settings: object) -> Fingerprint:
    """Digest a callable, with any other values that decide its results."""
    describer = _Describer()
    try:
        text = describer.describe([function, *settings])
    except RecursionError:
        text, describer.complete = "", False
    return Fingerprint(digest_text(text), describer.complete, frozenset(describer.libraries))


class _Describer:
    """Describes values in text that is the same in every process."""

    def __init__(self) -> None:
        self.complete = True
        self.libraries: set[str] = set()
        self._in_progress: set[int] = set()
        self._functions: dict[object, str] = {}
        self._mutated: set[str] = set()

    def describe(self, value: Any) -> str:
        if isinstance(value, _SELF_DESCRIBING):
            self.complete &= _is_plain_data(value)
            return repr(value)
        if isinstance(value, _WITHOUT_EFFECT) or id(value) in self._in_progress:
            return "..."
        self._in_progress.add(id(value))
        try:
            data = self._describe_data(value)
            self.complete &= data is None or _is_plain_data(value)
            return data or self._describe_code(value)
        finally:
            self._in_progress.discard(id(value))

    def _describe_data(self, value: Any) -> str | None:
        if isinstance(value, list | tuple):
            return f"[{','.join(map(self.describe, value))}]"
        if isinstance(value, set | frozenset):
            return f"{{{','.join(sorted(map(self.describe, value)))}}}"
        if hasattr(type(value), "__missing__") and is_own_module(type(value).__module__):
            return self._describe_class(type(value))  # It fills itself on lookup, so its items do not define it.
        if isinstance(value, Mapping) and value is not os.environ:
            return self.describe(list(value.items()))
        if isinstance(value, re.Pattern):
            return repr((value.pattern, value.flags))
        if isinstance(value, np.ndarray):
            return self.describe(value.tolist())
        return None

    def _describe_code(self, value: Any) -> str:
        if isinstance(value, _ModuleName):
            return value.text
        if isinstance(value, functools.partial):
            return self.describe([value.func, value.args, value.keywords])
        if isinstance(value, MethodType):
            return self.describe([value.__func__, value.__self__])
        if isinstance(value, property | functools.cached_property):
            return self.describe(value.fget if isinstance(value, property) else value.func)
        if isinstance(value, FunctionType) and is_own_module(value.__globals__.get("__name__")):
            if value not in self._functions:
                text = self._describe_function(value)
                self._functions[value] = hashlib.sha256(text.encode(errors="replace")).hexdigest()
            return self._functions[value]
        if isinstance(value, ModuleType):
            return self._describe_library(value.__name__, "")
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):
            self.complete &= type(value) in _TRANSPARENT_WRAPPERS
            return self.describe(value.__wrapped__ if wrapped else None)
        if isinstance(value, type):
            return self._describe_class(value)
        if inspect.isroutine(value) or isinstance(value, np.ufunc):
            owner = getattr(value, "__self__", None)
            module, name = getattr(value, "__module__", None), getattr(value, "__name__", "")
            # A method of a type that is written in C names no module.
            home = (
                module or getattr(value, "__objclass__", owner if isinstance(owner, type) else type(owner)).__module__
            )
            self.complete &= not (module == "builtins" and name in IMPURE_BUILTINS)
            name = self._describe_library(module, name, home)
            return name if isinstance(owner, ModuleType) else name + self.describe(owner)
        return self._describe_instance(value)

    def _describe_function(self, function: FunctionType) -> str:
        node = parse_function(function)
        mutated = set(_find_mutated_names(node)) if node else set()
        self._mutated |= mutated
        self.complete &= node is not None and is_pure_python(node) and set(vars(function)) <= {"__wrapped__"}
        names = find_names(function.__code__)
        variables = find_globals(function, node) | dict(inspect.getclosurevars(function).nonlocals)
        for name, module in list(variables.items()):
            if isinstance(module, ModuleType) and is_own_module(module.__name__):
                variables |= {f"{name}.{used}": vars(module)[used] for used in names & set(vars(module))}
            if node and isinstance(module, ModuleType):
                variables |= self._follow_module(node, name, module)
        variables = {
            name: self._name_module(it) if isinstance(it, ModuleType) else it for name, it in variables.items()
        }
        # With no source, the bytecode still tells two functions apart, though only on one version of Python.
        body = ast.unparse(node) if node else list_instructions(function.__code__)
        constant = self._drop_mutated(variables, mutated)
        return self.describe([body, function.__defaults__, function.__kwdefaults__, constant])

    def _follow_module(self, node: ast.AST, name: str, module: ModuleType) -> dict[str, Any]:
        """What the code takes from a package of the user's, such as `pkg.helpers.clean`, by its dotted name."""
        found = {}
        for path in find_attribute_paths(node, name):
            value: Any = module
            taken = [name]
            while path and isinstance(value, ModuleType) and is_own_module(value.__name__) and path[0] in vars(value):
                taken.append(path.pop(0))
                value = vars(value)[taken[-1]]
            if len(taken) > 2:
                found[".".join(taken)] = value
            if isinstance(value, ModuleType):
                member = ".".join([value.__name__, *path])
                self.complete &= member == "evalhouse.NotApplicable" or _is_pure(value.__name__, *path[:1])
        return found

    def _name_module(self, module: ModuleType) -> "_ModuleName":
        """A module counts by name here, since `_follow_module` has judged each use of it."""
        return _ModuleName(self._describe_library(module.__name__, "", "builtins"))

    def _drop_mutated(self, variables: Mapping[str, Any], changed: set[str]) -> list[tuple[str, Any]]:
        """Leave out variables that the code mutates, such as a cache or a counter, and mark the digest incomplete."""
        self.complete &= changed.isdisjoint(variables)
        return [(name, variables[name]) for name in sorted(variables) if name not in changed]

    def _describe_class(self, cls: type) -> str:
        if not is_own_module(cls.__module__):
            return self._describe_library(cls.__module__, cls.__qualname__)
        written = ("__call__", "__post_init__" if dataclasses.is_dataclass(cls) else "__init__")
        members = {
            name: member
            for name, member in vars(cls).items()
            if name in written or not (name.startswith(_GENERATED) or inspect.ismemberdescriptor(member))
        }
        # Of the members that were left out, only generated ones can be trusted not to matter.
        others = {name: member for name, member in vars(cls).items() if name not in members}
        members |= {name: member for name, member in others.items() if _is_handwritten(member)}
        fields = getattr(cls, "__dataclass_fields__", {}).values()
        self.complete &= (
            _is_pure(type(cls).__module__)
            and not any(name.startswith("model_") or name == "__slots__" for name in others)
            and not any(
                callable(it) and name not in members and not inspect.isfunction(it) for name, it in others.items()
            )
            and all(field.default_factory in (dataclasses.MISSING, list, dict, set) for field in fields)
        )
        return self.describe([cls.__bases__, sorted(members.items())])

    def _describe_instance(self, value: Any) -> str:
        cls = self._describe_class(type(value))
        attributes = getattr(value, "__dict__", None)
        if attributes is not None and is_own_module(type(value).__module__):
            changed = {name.removeprefix("self.") for name in self._mutated if name.startswith("self.")}
            return cls + self.describe(self._drop_mutated(attributes, changed))
        # A library's object, such as an API client, cannot be read. The model that it names is what most often changes.
        self.complete = False
        models = {name: item for name, item in (attributes or {}).items() if "model" in name and isinstance(item, str)}
        return cls + self.describe(sorted(models.items()))

    def _describe_library(self, module: str | None, name: str, home: str | None = None) -> str:
        """A library counts by name, which says nothing of its version or of what it reads."""
        self.complete &= _is_pure(home or module or "")
        package = (module or "").partition(".")[0]
        self.libraries.add(package)
        return f"{package}.{name}"


@dataclasses.dataclass
class _ModuleName:
    text: str


def _is_pure(module_name: str, *members: str) -> bool:
    """Whether a module, or a member of it, is a part of Python that only computes, and not a namesake of the user's."""
    path = getattr(sys.modules.get(module_name), "__file__", None)
    return is_pure_module(".".join([module_name, *members])) and (path is None or path.startswith(_PYTHON_FOLDERS))


def _is_plain_data(value: object) -> bool:
    """False for a value that does more than its contents show, such as a path or a subclass with methods."""
    module = type(value).__module__
    known = _is_pure(module) or module in ("datetime", "numpy")
    factory = getattr(value, "default_factory", None)
    return known and factory in (None, int, float, list, set, dict)


def _is_handwritten(member: object) -> bool:
    """True for a method in the user's source, and false for one that `dataclass` generated."""
    function = inspect.unwrap(member) if callable(member) else getattr(member, "__func__", None)
    return (
        isinstance(function, FunctionType)
        and function.__code__.co_filename != "<string>"
        and is_own_module(function.__globals__.get("__name__"))
    )


def _find_mutated_names(node: ast.AST) -> Iterator[str]:
    """The outer variables, and the attributes of self, that a function assigns to or changes in place."""
    for found in ast.walk(node):
        match found:
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                yield from names
            case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _MUTATORS:
                yield ast.unparse(target)
            case ast.Subscript(value=target, ctx=ast.Store()):
                yield ast.unparse(target)
            case ast.AugAssign(target=ast.Attribute() as target):
                yield ast.unparse(target)
