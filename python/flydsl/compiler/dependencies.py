"""Finds all that a trace could read, and guards it.

It follows each function's globals, variables and imports. Of an object, a class or a module it follows the attributes
whose names some code that it has met reads. So it finds more than a trace does read, and never less.
"""

from __future__ import annotations

import functools
import gc
import importlib.util
import os
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from flydsl.compiler.decorated import Decorated
from flydsl.compiler.guards import Guards
from flydsl.compiler.reads import Path, reads_of
from flydsl.expr.numeric import Numeric

MOST_FACTS = 4000  # checking more would cost as much as a small trace
MOST_ELEMENTS = 4096

_MISSING = object()
_HEAP_TYPE = 1 << 9
_ATOMS = frozenset(
    {type(None), bool, int, float, complex, str, bytes, range, object, type(...), type(NotImplemented), types.CodeType}
    | {types.MemberDescriptorType, types.GetSetDescriptorType, types.WrapperDescriptorType, types.MethodDescriptorType}
    | {types.ClassMethodDescriptorType, types.GenericAlias, types.UnionType}
)
# The attributes that hold all of the state, by type.
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}
_MEMOISED = type(functools.cache(len))
_CONTAINERS = (tuple, frozenset, list, set, deque)
_CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})
_ADDING = ("append", "add", "extend")  # these tell their caller nothing about the list or set

# Of these packages, what is immutable is also the same in each call, and so are the results of their functions.
_PURE = frozenset(
    "__future__ abc bisect builtins cmath collections contextlib copy ctypes dataclasses decimal enum fractions "  # noqa: SIM905
    "functools hashlib heapq inspect itertools json logging math ml_dtypes numbers numpy operator re reprlib "
    "statistics string struct textwrap types typing typing_extensions warnings".split()
) | {"iree", "nanobind"}
_OPAQUE = ("torch", "numpy")  # following their Python would only lead to their C
_PURE_NAMES = frozenset(f"torch.{name}" for name in ("dtype", "Size", "Tensor", "finfo", "iinfo", "is_tensor"))
_IMPURE_NAMES = (
    *(f"builtins.{name}" for name in ("open", "input", "eval", "exec", "globals", "__import__")),
    *(f"numpy.{name}" for name in ("random", "load", "fromfile", "genfromtxt", "memmap")),
    *("ctypes.CDLL", "ctypes.PyDLL", "inspect.stack", "inspect.currentframe"),
)
# Instances of these packages' classes cannot be changed, or not in a way that code depends on.
_STEADY: tuple[str, ...] = ("flydsl.layout", "flydsl.targets", "iree.", "nanobind.")
_STEADY += ("typing.", "re.", "fractions.", "decimal.")
_STEADY += ("dataclasses.", "logging.", "numpy.dtypes.", "numpy.ufunc", "numpy._ArrayFunctionDispatcher", "torch.dtype")
_STEADY += (
    "_struct.",
    "collections._tuplegetter",
    "_collections._tuplegetter",
    "enum.",
    "typing_extensions.",
    "numpy.bool",
)
# With one of these, code can read an attribute without naming it.
_REFLECTIVE = frozenset(
    {"builtins.getattr", "builtins.hasattr", "builtins.vars", "builtins.dir", "operator.attrgetter"}
    | {"operator.methodcaller", "dataclasses.asdict", "dataclasses.astuple", "inspect.getmembers"}
)
_REFLECTIVE_ATTRIBUTES = frozenset({"__dict__", "__getattribute__", "format", "format_map"})
_ENVIRONMENT_READERS = (os.getenv, os.environ)


class Unguardable(Exception):
    """The trace may read something that changes unseen, or that costs too much to watch."""


def _is_ours(module: str) -> bool:
    """The language is covered by its version. The kernels that ship with it are code like any user's."""
    return (module + ".").startswith("flydsl.") and not (module + ".").startswith("flydsl.kernels.")


def _is_pure(module: str, name: str) -> bool:
    full = f"{module}.{name}"
    package = module.partition(".")[0]
    package = package.lstrip("_").removesuffix("_abc") if _is_standard(module) else package
    return (package in _PURE or full in _PURE_NAMES) and not full.startswith(_IMPURE_NAMES)


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def _is_native(kind: type) -> bool:
    """Whether it has methods that are not written in Python."""
    native = (types.WrapperDescriptorType, types.MethodDescriptorType)
    return any(type(each) in native and each.__objclass__ is kind for each in vars(kind).values())


def _is_users(kind: type) -> bool:
    module = str(kind.__module__)
    if module in ("abc", "builtins", "types") and kind.__flags__ & _HEAP_TYPE:  # the module that made it for the user
        return getattr(sys.modules[module], kind.__name__, None) is not kind
    return not (_is_ours(module) or _is_pure(module, kind.__name__))


def _is_transparent(base: type) -> bool:
    """Whether all that this base class adds to an instance is in its attributes."""
    return base in (object, int, float, str, bytes, types.SimpleNamespace) or not _is_native(base)


def _is_special(name: Any) -> bool:
    return isinstance(name, str) and name.startswith("__") and name.endswith("__")


def _is_internal(name: Any) -> bool:
    return name == "_abc_impl" or (_is_special(name) and name not in _CONSTRUCTORS)


def _is_unset(descriptor: Any, subject: Any) -> bool:
    try:
        descriptor.__get__(subject)
    except AttributeError:
        return True
    return False


def _is_empty(cell: types.CellType) -> bool:
    return cell == types.CellType()


def _same_array(array: Any, before: tuple[Any, ...]) -> bool:
    return (array.dtype, array.shape, array.tobytes()) == before


class _Walk:
    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.seen: dict[int, Any] = {}
        self.waiting: deque[tuple[Any, str]] = deque()
        self.attributes: set[str] = set()
        self.texts: set[str] = set()
        self.is_reflective = False
        self.constructed: set[type] = set()
        self.classes: set[type] = set()
        self.closed: set[int] = set()  # the namespaces that may gain no name
        # Each goes over one object's attributes, again whenever more names are known.
        self.rounds: list[Callable[[], None]] = []

    def run(self) -> None:
        progress = None
        while progress != (progress := (len(self.seen), len(self.attributes), len(self.guards), self.is_reflective)):
            while self.waiting:
                self.visit(*self.waiting.popleft())
                if len(self.guards) > MOST_FACTS:
                    raise Unguardable(f"it can reach more than {MOST_FACTS} values")
            for again in self.rounds:
                again()

    def reach(self, value: Any, where: str) -> None:
        if type(value) not in _ATOMS and id(value) not in self.seen:
            self.seen[id(value)] = value
            self.waiting.append((value, where))

    def reach_all(self, values: Iterable[Any], where: str) -> None:
        for value in values:
            self.reach(value, where)

    def visit(self, value: Any, where: str) -> None:
        kind = type(value)
        if any(value is reader for reader in _ENVIRONMENT_READERS) or kind.__module__ == "flydsl.utils.env":
            self.guards.environment()
        elif kind is types.FunctionType:
            self.function(value, where)
        elif kind is types.BuiltinFunctionType:
            self.builtin(value, where)
        elif kind in _PARTS:
            self.reach_all((getattr(value, name) for name in _PARTS[kind]), where)
            if kind is classmethod:
                self.attributes |= _CONSTRUCTORS
        elif kind is _MEMOISED:
            self.reach(value.__wrapped__, where)
            self.memoised(value, where)
        elif issubclass(kind, Decorated):
            self.function(self.guards.attribute(value, "func"), where, is_kernel=True)
            self.rounds.append(lambda: self.named(vars(value), vars(value).keys() & self.attributes - {"func"}, where))
        elif issubclass(kind, types.ModuleType):
            self.module(value)
        elif issubclass(kind, type):
            self.kind(value, where, is_called=True)
        else:
            self.instance(value, where)

    def trust(self, module: str, name: str, where: str) -> None:
        """Take a function or a class whose code is not followed."""
        if not (_is_ours(module) or _is_pure(module, name)):
            raise Unguardable(f"{where} is {module}.{name}, whose results may change")
        self.is_reflective |= f"{module.lstrip('_')}.{name}" in _REFLECTIVE
        if (module, name) in (("builtins", "type"), ("dataclasses", "replace")):
            self.attributes |= _CONSTRUCTORS

    def builtin(self, function: Any, where: str) -> None:
        owner = function.__self__
        if owner is None or isinstance(owner, types.ModuleType):
            self.trust(str(function.__module__), function.__name__, where)
        else:
            self.reach(owner, where)

    def memoised(self, function: Any, where: str) -> None:
        """Its results may be mutable. Only the garbage collector can list them."""
        own = vars(function)

        def results() -> list[Any]:
            parts = (each for each in gc.get_referents(function) if each is not own)
            found = (item for each in parts for item in (each.values() if type(each) is dict else (each,)))
            return sorted((each for each in found if type(each) not in _ATOMS), key=id)

        kept = [each for each in self.guards.members(results) if type(each).__name__ != "_lru_list_elem"]
        self.reach_all((each for each in kept if not isinstance(each, type) or _is_users(each)), where)

    def function(self, function: Any, where: str, *, is_kernel: bool = False, uses_defaults: bool = True) -> None:
        module = str(function.__globals__.get("__name__"))
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if not is_kernel and (_is_ours(module) or _is_standard(module) or _is_pure(module, function.__name__)):
            self.trust(module, function.__name__, where)
            wrapped = (cell.cell_contents for cell in cells.values() if not _is_empty(cell))
            self.reach_all((each for each in wrapped if callable(each) or not _is_ours(module)), where)
            return
        if module.partition(".")[0] in _OPAQUE:
            raise Unguardable(f"{where} is {module}.{function.__name__}, whose results may change")
        guards, name = self.guards, function.__qualname__
        reads = reads_of(guards.attribute(function, "__code__"))
        self.attributes |= reads.attributes
        self.texts |= reads.texts
        self.is_reflective |= not reads.attributes.isdisjoint(_REFLECTIVE_ATTRIBUTES)
        if "__class__" in reads.attributes:
            self.attributes |= _CONSTRUCTORS
        for defaults in ("__defaults__", "__kwdefaults__"):
            if getattr(function, defaults):
                values = guards.attribute(function, defaults)
                self.reach(values if uses_defaults else None, f"a default of {name}")
        for path in reads.globals:
            value = guards.item(function.__globals__, path[0], _MISSING)
            self.follow(guards.item(function.__builtins__, path[0]) if value is _MISSING else value, path, name)
        for path in reads.variables:
            if _is_empty(cell := cells[path[0]]):
                guards.test(_is_empty, cell)
            else:
                self.follow(guards.attribute(cell, "cell_contents"), path, name)
        for written, taken in reads.imports:
            self.imported(function, written, taken)
        self.rounds.append(
            lambda: self.namespace(vars(function), name) if vars(function) or self.is_reflective else None
        )

    def imported(self, function: Any, written: str, taken: Path) -> None:
        try:
            name = importlib.util.resolve_name(written, function.__globals__.get("__package__"))
        except ImportError:
            return
        module = self.guards.item(sys.modules, name)
        for each in taken:
            self.follow(module, (name, each), function.__qualname__)
        if not taken:
            self.reach_all((module, self.guards.item(sys.modules, name.partition(".")[0])), name)

    def follow(self, value: Any, path: Path, reader: str) -> None:
        depth = 1
        while depth < len(path) and isinstance(value, types.ModuleType):
            if _is_ours(value.__name__):
                getattr(value, path[depth], None)  # some load when they are first used
            if path[depth] not in vars(value):
                break
            value, depth = self.guards.item(vars(value), path[depth]), depth + 1
        if not (type(value) in (list, set) and depth < len(path) and path[depth] in _ADDING):
            self.reach(value, f"`{'.'.join(path[:depth])}` in {reader}")

    def module(self, module: types.ModuleType) -> None:
        name = module.__name__
        if name == "flydsl.utils.env":
            self.guards.environment()
        elif _is_standard(name) or _is_pure(name, ""):  # all of one would always hold something that is not pure
            self.rounds.append(lambda: self.named(vars(module), vars(module).keys() & self.mentioned(), name))
        elif not _is_ours(name):
            self.reach(self.guards.item(vars(module), "__getattr__"), f"{name}.__getattr__")
            self.rounds.append(lambda: self.namespace(vars(module), name))

    def mentioned(self) -> set[str]:
        return self.attributes | self.texts if self.is_reflective else self.attributes

    def named(self, space: Mapping[str, Any], names: Iterable[str], owner: str) -> None:
        for name in names:
            self.reach(self.guards.item(space, name), f"`{owner}.{name}`")

    def namespace(self, space: Mapping[str, Any], owner: str, *, whole: bool = False) -> None:
        if whole or self.is_reflective:
            names = set(space)
            if id(space) not in self.closed:
                self.closed.add(id(space))
                self.guards.test(frozenset(space).issuperset, space)
        else:
            names = space.keys() & self.attributes
            self.guards.missing(space, self.attributes - names)
        self.named(space, (name for name in names if not _is_internal(name)), owner)

    def kind(self, kind: type, where: str, *, is_called: bool) -> None:
        if not _is_users(kind):
            self.trust(str(kind.__module__), kind.__name__, where)
            return
        if is_called:
            self.constructed.add(kind)
        if kind in self.classes:
            return
        self.classes.add(kind)
        bases = [base for base in self.guards.attribute(kind, "__mro__") if _is_users(base)]
        for base in bases:
            module = str(base.__module__)
            if _is_standard(module) or _is_native(base) or module.partition(".")[0] in _OPAQUE:
                raise Unguardable(f"{where} is a {module}.{base.__name__}, whose contents cannot be watched")
        if _is_users(type(kind)):
            self.kind(type(kind), where, is_called=False)
        spaces = [(vars(base), base.__name__) for base in bases]
        special = {
            name
            for space, _ in spaces
            for name, member in space.items()
            if _is_special(name) and (hasattr(type(member), "__get__") or name.startswith("__dsl"))
        }

        def again() -> None:
            for space, name in spaces:
                self.named(space, special if kind in self.constructed else special - _CONSTRUCTORS, name)
                self.namespace(space, name, whole=self.is_open(kind))

        self.rounds.append(again)

    @staticmethod
    def is_open(kind: type) -> bool:
        """Whether code that is not followed, that of a base class, may read its attributes."""
        return any(
            not _is_users(base) and base.__module__ not in ("builtins", "abc", "typing") for base in kind.__mro__
        )

    def instance(self, value: Any, where: str) -> None:
        kind, guards = type(value), self.guards
        name = f"{kind.__module__}.{kind.__name__}"
        numpy = sys.modules.get("numpy")
        if name.startswith(_STEADY) or issubclass(kind, (Numeric, getattr(numpy, "number", Numeric))):
            return
        if kind is getattr(numpy, "ndarray", None) and value.size <= MOST_ELEMENTS and not value.dtype.hasobject:
            guards.test(functools.partial(_same_array, value), (value.dtype, value.shape, value.tobytes()))
            return
        self.kind(kind, where, is_called=False)
        if issubclass(kind, (*_CONTAINERS, dict, types.MappingProxyType)):
            self.container(value, where)
        elif not all(map(_is_transparent, kind.__mro__)):
            raise Unguardable(f"{where} is a {name}, whose contents cannot be watched")
        if _is_users(kind):
            guards.attribute(value, "__class__")
        slots = [each for base in kind.__mro__ if "__slots__" in vars(base) for each in vars(base).values()]
        slots = [each for each in slots if type(each) is types.MemberDescriptorType]
        for slot in slots:
            if _is_unset(slot, value):
                guards.test(functools.partial(_is_unset, slot), value)
            else:
                self.reach(guards.attribute(value, slot.__name__), f"`{kind.__name__}.{slot.__name__}`")
        if kind.__dictoffset__:
            space = guards.attribute(value, "__dict__")
            self.rounds.append(lambda: self.namespace(space, kind.__name__, whole=self.is_open(kind)))

    def container(self, value: Any, where: str) -> None:
        if len(value) > MOST_ELEMENTS:
            raise Unguardable(f"{where} has more than {MOST_ELEMENTS} items")
        if isinstance(value, (tuple, frozenset)):
            self.reach_all(value, where)
            return
        self.reach_all(self.guards.members(value.__iter__), where)
        if isinstance(value, Mapping):
            self.reach_all(self.guards.members(value.values), where)
            self.reach(getattr(value, "default_factory", None), where)


def guard(launcher: Decorated, compiled_in: Iterable[tuple[str, Any]], guards: Guards) -> None:
    """Add to `guards` all that tracing `launcher` with these named values could read, or raise `Unguardable`."""
    walk = _Walk(guards)
    try:
        walk.function(launcher.func, "", is_kernel=True, uses_defaults=False)  # its defaults are among the arguments
        for name, value in compiled_in:
            walk.reach(value, f"argument `{name}`")
        walk.run()
    except Unguardable:
        raise
    except Exception as error:  # a proxy may raise anything, though the trace itself may never touch it
        raise Unguardable(f"looking at what it can reach raised {error!r}") from error
