"""Find an app's working state, such as its caches and counters, which is no part of its identity."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import FunctionType

from evalhouse.source_code import find_names

_MUTATORS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "move_to_end", "pop", "popitem", "remove"}
    | {"setdefault", "sort", "update"}
)
_VOLATILE = frozenset(
    {"time", "time_ns", "monotonic", "perf_counter", "now", "utcnow", "today", "uuid1", "uuid4", "getpid", "mkdtemp"}
    | {"token_hex", "token_urlsafe", "gethostname"}
)
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")


@dataclass
class AppState:
    """Names of variables, and of attributes with a leading dot.

    Attributes:
        assigned: Those that the app assigns to while it answers.
        changed: Those whose contents it changes.
        volatile: Those that are set from a clock or the like, each with the source of its assignments.
    """

    assigned: set[str] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)
    volatile: dict[str, set[str]] = field(default_factory=dict)

    def holds(self, name: str, value: object) -> bool:
        """Whether a value is state. An object that is changed in place is not: its own methods say what in it is."""
        return name in self.assigned or (name in self.changed and issubclass(type(value), list | set | dict))

    def find_origin(self, names: Iterable[str]) -> str:
        """The source that stands for a volatile value, or an empty text for any other."""
        return "\n".join(sorted(source for name in names for source in self.volatile.get(name, ())))


def find_state(functions: Mapping[FunctionType, ast.AST | None], files: Iterable[ast.Module], main: str) -> AppState:
    """The state of an app, from its functions with their syntax trees, their files, and its main method's name."""
    state = AppState()
    for function in _find_answering(functions, main):
        code, node = function.__code__, functions[function]
        outer = {*code.co_freevars, *find_names(code)}
        outer -= {*code.co_varnames, *code.co_cellvars}
        aliases = dict(_find_aliases(node)) if node else {}
        for found in ast.walk(node) if node else ():
            match found:
                case ast.Global(names=names) | ast.Nonlocal(names=names):
                    state.assigned |= set(names) & outer
                case ast.Attribute(attr=name, ctx=ast.Store() | ast.Del()):
                    state.assigned.add(f".{name}")
                case ast.Subscript(value=target, ctx=ast.Store() | ast.Del()):
                    state.changed |= set(_name_target(target, outer, aliases))
                case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _MUTATORS:
                    state.changed |= set(_name_target(target, outer, aliases))
    for tree in set(files):
        for name, source in _find_volatile(tree):
            state.volatile.setdefault(name, set()).add(source)
    return state


def _find_answering(functions: Iterable[FunctionType], main: str) -> set[FunctionType]:
    """The functions that a call of the app may run. A constructor, or a setter that none of them names, is left out."""
    waiting, found, named = set(functions), set[FunctionType](), {main}
    while more := {function for function in waiting if _may_run(function, named)}:
        found, waiting = found | more, waiting - more
        named |= {name for function in more for name in find_names(function.__code__)}
    return found


def _may_run(function: FunctionType, named: set[str]) -> bool:
    owner, _, name = function.__code__.co_qualname.rpartition(".")
    is_method = owner and not owner.endswith("<locals>")
    return name not in _CONSTRUCTORS and (not is_method or name in named or name.startswith(("__", "on_")))


def _find_aliases(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Local names for something that is held elsewhere, as in `seen = self.cache`."""
    for found in ast.walk(node):
        match found:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Attribute() | ast.Subscript() | ast.Name() as value):
                yield name, value


def _name_target(target: ast.expr, outer: set[str], aliases: Mapping[str, ast.expr]) -> Iterator[str]:
    match target:
        case ast.Subscript(value=holder):
            yield from _name_target(holder, outer, aliases)
        case ast.Attribute(attr=name):
            yield f".{name}"
        case ast.Name(id=name) if name in outer:
            yield name
        case ast.Name(id=name) if name in aliases:
            yield from _name_target(aliases[name], outer, {})


def _find_volatile(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Globals and attributes that are set from a clock, a random id or the like, each with the assignment's source."""
    prefixes = dict.fromkeys(tree.body, "")
    prefixes |= {member: "." for found in ast.walk(tree) if isinstance(found, ast.ClassDef) for member in found.body}
    for found in ast.walk(tree):
        if isinstance(found, ast.Assign | ast.AnnAssign) and found.value and _is_volatile(found.value):
            for target in found.targets if isinstance(found, ast.Assign) else [found.target]:
                if isinstance(target, ast.Attribute):
                    yield f".{target.attr}", ast.unparse(found)
                elif isinstance(target, ast.Name) and found in prefixes:
                    yield prefixes[found] + target.id, ast.unparse(found)


def _is_volatile(value: ast.expr) -> bool:
    called = [found.func for found in ast.walk(value) if isinstance(found, ast.Call)]
    called += [it.value for it in ast.walk(value) if isinstance(it, ast.keyword) and it.arg == "default_factory"]
    return any(ast.unparse(function).rpartition(".")[2] in _VOLATILE for function in called)
