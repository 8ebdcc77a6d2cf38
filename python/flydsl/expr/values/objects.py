"""Whose class an object has, and where it keeps its state."""

from __future__ import annotations

import sys
from collections import UserDict
from collections.abc import Callable, Iterator, MutableMapping
from enum import Enum
from functools import cache
from types import BuiltinFunctionType, MemberDescriptorType, SimpleNamespace

from flydsl._mlir import ir
from flydsl.errors import is_user_file

_HEAP_TYPE, _NO_INSTANCES = 1 << 9, 1 << 7  # bits of `type.__flags__`


def _is_user_class(kind: type) -> bool:
    """Whether the attributes of its instances are part of a kernel's state."""
    if kind in (SimpleNamespace, UserDict) or (kind.__module__, kind.__name__) == ("argparse", "Namespace"):
        return True
    if issubclass(kind, (type, ir.Value, BaseException)) or kind.__module__ == "builtins":
        return False
    if kind.__module__ == "__main__":  # its file may be that of a notebook's or a test's runner
        return True
    if kind.__module__ == ir.Value.__module__:  # which has no file
        return False
    filename = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return is_kernel_file(filename, kind.__module__) if filename else kind.__module__ not in sys.builtin_module_names


def is_kernel_file(filename: str, module: str | None) -> bool:
    """Whether a file may hold kernel code: the user's own, or an installed module that builds on this package."""
    if not is_user_file(filename):
        return False
    if "site-packages" not in filename and "dist-packages" not in filename:
        return True
    names = getattr(sys.modules.get(module or ""), "__dict__", {}).values()
    origins = (each.__name__ if isinstance(each, type(sys)) else type(each).__module__ for each in list(names))
    return any(str(origin).startswith("flydsl") for origin in origins)


def _is_native(kind: type) -> bool:
    is_python = kind.__flags__ & (_HEAP_TYPE | _NO_INSTANCES) == _HEAP_TYPE
    return not is_python or isinstance(vars(kind).get("__new__"), BuiltinFunctionType)


def _is_record(kind: type) -> bool:
    """Whether the attributes of its instances are all that they hold."""
    natives = {base for base in kind.__mro__ if _is_native(base) and base.__module__ != "typing"}
    return is_user_class(kind) and not issubclass(kind, Enum) and natives <= {object, SimpleNamespace}


def _members_of(kind: type) -> dict[str, MemberDescriptorType]:
    """The `__slots__` of a class and its bases."""
    found = (each for base in reversed(kind.__mro__) if "__slots__" in vars(base) for each in vars(base).values())
    return {each.__name__: each for each in found if type(each) is MemberDescriptorType}


is_user_class: Callable[[type], bool] = cache(_is_user_class)
is_record: Callable[[type], bool] = cache(_is_record)
members_of: Callable[[type], dict[str, MemberDescriptorType]] = cache(_members_of)


class Attributes(MutableMapping[str, object]):
    """What an object or a class itself holds, past any property or `__setattr__`."""

    def __init__(self, owner: object) -> None:
        self.owner, self._members = owner, members_of(type(owner))

    def copy(self) -> dict[str, object]:
        if isinstance(self.owner, type):  # Python keeps caches of its own among the special names
            return {name: each for name, each in vars(self.owner).items() if callable(each) or name[-2:] != "__"}
        found = dict(getattr(self.owner, "__dict__", ()) if type(self.owner).__dictoffset__ else ())
        for name in self._members:
            if name in self:
                found[name] = self[name]
        return found

    def __getitem__(self, name: str) -> object:
        try:
            return self._members[name].__get__(self.owner) if name in self._members else vars(self.owner)[name]
        except (AttributeError, TypeError):
            raise KeyError(name) from None

    def __setitem__(self, name: str, value: object) -> None:
        if name in self._members:
            self._members[name].__set__(self.owner, value)
        elif isinstance(self.owner, type):
            type.__setattr__(self.owner, name, value)
        else:
            vars(self.owner)[name] = value

    def __delitem__(self, name: str) -> None:
        if name in self._members:
            self._members[name].__delete__(self.owner)
        elif isinstance(self.owner, type):
            type.__delattr__(self.owner, name)
        else:
            del vars(self.owner)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def __len__(self) -> int:
        return len(self.copy())

    def inherited(self) -> dict[str, object]:
        """What a read finds where the owner itself holds nothing."""
        bases = self.owner.__mro__[1:] if isinstance(self.owner, type) else type(self.owner).__mro__
        return {name: value for base in reversed(bases) for name, value in vars(base).items()}
