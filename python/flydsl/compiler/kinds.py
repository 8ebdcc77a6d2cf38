"""What the guards know about Python's kinds of objects: where each keeps its state, and which have none."""

from __future__ import annotations

import functools
import re
import struct
import sys
import types
import typing
from enum import Enum

from flydsl.compiler import contents, extern_link
from flydsl.compiler.trusted import is_foreign_class

_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType)
ATOMS = contents.SCALARS | {re.Pattern, struct.Struct, *_DESCRIPTORS, *_METHODS}
ATOMS |= {type(vars(typing.NamedTuple("Pair", [("first", int)]))["first"])}
# The attributes that hold all of the state, by type. They are set once.
PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__",),
    types.GenericAlias: ("__origin__", "__args__"),
    types.UnionType: ("__args__",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
    # The file has a guard of its own, and the hook does not run while tracing.
    **dict.fromkeys((extern_link.LinkedExternFunction, extern_link.BoundExternFunction), ("extern",)),
}
TYPING_PARTS = (
    "__origin__", "__args__", "__metadata__", "__bound__", "__constraints__", "__supertype__", "__value__"
)  # fmt: skip
TRANSPARENT = (object, int, float, str, bytes, types.SimpleNamespace, typing.Generic, *contents.CONTAINERS)

# With one of these attributes, code can read others without naming them.
REFLECTIVE = frozenset(
    {"__dict__", "__getattribute__", "__getstate__", "__reduce__", "__reduce_ex__", "format", "format_map"}
)
# With one of these, it gets from any object to the rest of the process.
WAYS_OUT = frozenset(
    {"__builtins__", "__globals__", "__subclasses__", "f_back", "f_builtins", "f_globals", "from_address", "in_dll"}
)
# What Python notes of a class or a module. It is followed only if code names it.
RECORDS = frozenset(
    {"__annotations__", "__annotate_func__", "__annotations_cache__", "__dataclass_fields__", "__dataclass_params__"}
    | {"__doc__", "__firstlineno__", "__module__", "__orig_bases__", "__parameters__", "__slotnames__", "__slots__"}
    | {"__static_attributes__", "__type_params__", "__weakref__", "__abstractmethods__", "_abc_impl", "__dict__"}
    | {"__builtins__", "__cached__", "__loader__", "__spec__", "__warningregistry__", "__protocol_attrs__"}
)
LAZY_RECORDS = ("__annotations__", "__annotations_cache__", "__slotnames__")  # reading or copying adds them to a class
FIELDS: dict[type, frozenset[str]] = {
    kind: frozenset(name for name, each in vars(kind).items() if type(each) in _DESCRIPTORS) - {"__dict__"}
    for kind in (type, types.FunctionType)
}


@functools.lru_cache(maxsize=1024)
def is_native(kind: type) -> bool:
    """Whether it has methods or fields that are not written in Python."""
    return any(
        (type(each) is types.BuiltinFunctionType and name == "__new__")
        or (type(each) in (*_METHODS, types.GetSetDescriptorType) and each.__objclass__ is kind)
        for name, each in vars(kind).items()
        if name not in ("__dict__", "__weakref__")
    )


def is_open(kind: type) -> bool:
    """Whether code that is not followed, that of a base class, may read any of its attributes."""
    return any(is_foreign_class(base) and base.__module__ not in ("builtins", "abc", "typing") for base in kind.__mro__)


def is_steady(value: object) -> bool:
    """Whether it is a foreign object that cannot change, and leads to nothing that can."""
    kind, numpy = type(value), sys.modules.get("numpy")
    if not is_foreign_class(kind):
        return False
    module = kind.__module__
    if module == "nanobind":  # a function of any extension
        module = str(getattr(value, "__module__", ""))
    if f"{module}.".startswith(("flydsl.layout.", "flydsl.targets.", "iree.", "ml_dtypes.")):
        return True
    if issubclass(kind, Enum) or f"{module}.{kind.__name__}" in ("torch.dtype", "torch.Size", "__future__._Feature"):
        return True
    if numpy is None or not module.startswith("numpy"):
        return False
    if kind is numpy.ufunc:  # `frompyfunc` makes one of any function
        return vars(numpy).get(getattr(value, "__name__", "")) is value
    if isinstance(value, numpy.dtype):
        return not value.fields and value.metadata is None
    return isinstance(value, (numpy.number, numpy.bool_))


def classes_in(value: object) -> list[type]:
    """The classes in a value, also within tuples."""
    if isinstance(value, tuple):
        return [kind for each in value for kind in classes_in(each)]
    return [value] if isinstance(value, type) else []
