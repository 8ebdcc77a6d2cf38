"""Finds a module's public names, and the public members of its classes, by asking the module."""

import ast
import enum
import functools
import inspect
import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from types import ModuleType

from manual.signatures import declared, signatures, value_text
from manual.source import Assignment, home_of, package_of, source_of

# Special methods that are worth an entry, if they have a docstring.
SPECIAL = ("__call__", "__getitem__", "__setitem__", "__class_getitem__", "__iter__", "__enter__")
_MEMBER_KINDS = ("attribute", "property", "method")  # in the order in which they are shown


@dataclass
class Entry:
    name: str
    kind: str  # a directive of Sphinx's Python domain
    doc: str
    home: str  # the module that defines it
    signatures: list[str] = field(default_factory=lambda: [""])
    options: dict[str, str] = field(default_factory=dict)  # the directive's
    bases: list[type] = field(default_factory=list)  # the nearest that have entries of their own
    members: list["Entry"] = field(default_factory=list)

    def undocumented(self) -> Iterator[tuple[str, str]]:
        """Names and their homes. Fields and members of enumerations need no docstring: their class explains them."""
        if not self.doc and self.kind != "attribute":
            yield self.name, self.home
        for member in self.members:
            yield from ((f"{self.name}.{name}", home) for name, home in member.undocumented())


def _is_definition(value: object) -> bool:
    return (inspect.isclass(value) and not hasattr(value, "__origin__")) or inspect.isroutine(value)


def public_names(module: ModuleType) -> dict[str, object]:
    """Those in `__all__`. Without that, what a module defines, and what a package gathers from our own modules."""

    def is_offered(name: str, value: object) -> bool:
        if name in source_of(module.__name__).assignments:
            return True
        if not hasattr(module, "__path__"):
            return _is_definition(value) and value.__module__ == module.__name__
        home = getattr(value, "__module__", "")
        return package_of(home) == package_of(module.__name__) or name in exported

    inner = [each for name, each in list(sys.modules.items()) if name.startswith(f"{module.__name__}.")]
    exported = {name for each in inner for name in vars(each).get("__all__", source_of(each.__name__).assignments)}
    offered = (name for name, value in vars(module).items() if name[0] != "_" and is_offered(name, value))
    values = {name: getattr(module, name) for name in list(vars(module).get("__all__", offered))}
    return {name: value for name, value in values.items() if not inspect.ismodule(value)}


def _own_doc(value: object) -> str:
    """Python makes up a docstring for dataclasses, named tuples and enumerations, and lends an object its class's."""
    doc = value.__doc__ if inspect.isroutine(value) else getattr(value, "__dict__", {}).get("__doc__")
    if not isinstance(doc, str) or doc == "An enumeration.":
        return ""
    return "" if inspect.isclass(value) and doc.startswith(f"{value.__name__}(") else inspect.cleandoc(doc)


def _assignment(name: str, value: object, package: str) -> tuple[str, Assignment] | None:
    """The module that gives a value this name, and its statement."""
    for home in sorted(each for each in sys.modules if each.startswith(package)):
        if vars(sys.modules[home]).get(name, ...) is value and (assignment := source_of(home).assignments.get(name)):
            return home, assignment
    return None


def _our_classes(cls: type) -> list[type]:
    return [each for each in cls.__mro__ if package_of(each.__module__) == package_of(cls.__module__)]


def _member(cls: type, owner: type, name: str) -> Entry:
    value, home = vars(owner).get(name), home_of(owner)
    assignment = source_of(home).assignments.get(f"{owner.__qualname__}.{name}", Assignment())
    function = value.__func__ if isinstance(value, staticmethod | classmethod) else value
    if isinstance(value, property | functools.cached_property):
        getter = value.fget if isinstance(value, property) else value.func
        result = signatures(getter)[-1].partition(" -> ")[2] if getter and inspect.isfunction(getter) else ""
        entry = Entry(name, "property", "", home, options={"type": result})
    elif callable(function) and inspect.isfunction(inspect.unwrap(function)):
        entry = Entry(name, "method", "", home, signatures(function, is_method=not isinstance(value, staticmethod)))
        if function is not value:
            entry.options[type(value).__name__] = ""
    else:
        entry = Entry(name, "attribute", assignment.docstring or assignment.comment, home)
        if assignment.annotation:
            entry.options["type"] = re.sub(r"^ClassVar\[(.*)\]$", r"\1", assignment.annotation)
        elif isinstance(value, int | float | str) and not issubclass(cls, enum.Enum):
            entry.options["value"] = value_text(value)
        return entry
    # An override means what it overrides.
    versions = (vars(each)[name] for each in _our_classes(cls) if name in vars(each))
    docs = (getattr(each, "__func__", each).__doc__ for each in versions if hasattr(each, "__get__"))
    entry.doc = assignment.docstring or inspect.cleandoc(next(filter(None, docs), ""))
    return entry


def _describe_class(entry: Entry, cls: type, public: Collection[type]) -> None:
    """Members that come from a public base are left to that base's entry, and those from a private one are shown."""
    named = [each for each in cls.__mro__[1:] if each in public or issubclass(each, BaseException)]
    entry.bases = [each for each in named if not any(each in other.__mro__[1:] for other in named)]
    owners = [each for each in _our_classes(cls) if not any(each in base.__mro__ for base in entry.bases)]
    members: dict[str, Entry] = {}
    for owner in owners:
        for name in [*inspect.get_annotations(owner), *getattr(owner, "__members__", ()), *vars(owner)]:
            if name not in members and (name[0] != "_" or name in SPECIAL):
                members[name] = _member(cls, owner, name)
    shown = (each for each in members.values() if each.doc or each.name not in SPECIAL)
    own = {*vars(cls), *inspect.get_annotations(cls)}
    entry.members = sorted(shown, key=lambda each: (each.name not in own, _MEMBER_KINDS.index(each.kind)))

    constructors = (getattr(each, name) for each in owners for name in ("__init__", "__new__") if name in vars(each))
    constructor = next(
        (each for each in constructors if inspect.isfunction(each) and each.__module__ != "typing"), None
    )
    if constructor and not issubclass(cls, enum.Enum):
        entry.signatures = [each.removesuffix(" -> None") for each in signatures(constructor, is_method=True)]
        if entry.doc and constructor.__doc__ and package_of(constructor.__module__) == package_of(cls.__module__):
            entry.doc += "\n\n" + inspect.cleandoc(constructor.__doc__)


def describe(name: str, value: object, module: ModuleType, public: Collection[type]) -> Entry:
    """The entry for a public name of a module. `public` has the classes that get entries."""
    package = package_of(module.__name__)
    home, assignment = _assignment(name, value, package) or (getattr(value, "__module__", module.__name__), None)
    doc = assignment.docstring if assignment else ""
    is_ours = package_of(getattr(value, "__module__", "")) == package
    if inspect.isclass(value) and _is_definition(value) and (is_ours or not assignment):
        entry = Entry(name, "exception" if issubclass(value, Exception) else "class", doc or _own_doc(value), home)
        entry.home = home if assignment else home_of(value)
        _describe_class(entry, value, public)
        if not is_ours:
            entry.doc, entry.home = f"MLIR's own `{value.__name__}`.", module.__name__
            entry.members = [each for each in entry.members if each.kind == "attribute"]
        return entry
    if callable(value) and inspect.isroutine(inspect.unwrap(value)):
        return Entry(name, "function", doc or _own_doc(value), home, signatures(value))
    if callable(value) and (stub := source_of(home).functions.get(name)):  # checkers are told that it is a function
        return Entry(name, "function", ast.get_docstring(stub) or doc, home, [declared(stub, inspect.signature(value))])
    if callable(value) and is_ours and name.islower():  # an object that is used as one
        return Entry(name, "function", doc, home, signatures(type(value).__call__, is_method=True))
    if assignment and (assignment.annotation == "TypeAlias" or type(value).__module__ in ("typing", "types")):
        return Entry(name, "type", doc, home, options={"canonical": assignment.value})
    if isinstance(value, int | float | str):
        options = {"value": value_text(value)}
    else:
        options = {"type": assignment.annotation if assignment and assignment.annotation else type(value).__name__}
    options = {key: text for key, text in options.items() if text[0] != "_"}
    return Entry(name, "data", doc or (_own_doc(value) if is_ours else ""), home, options=options)
