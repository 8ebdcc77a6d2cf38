"""Parameters and attributes under the names, and in the places, that programs written for upstream expect."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., object])

# The value, in its class, of an attribute that each instance or subclass sets. A library can then see that it exists.
DECLARED: Any = None


def renamed(name: str, keywords: Mapping[str, object], aliases: Mapping[str, str]) -> dict[str, object]:
    """The keywords of a call to `name`, with each alias replaced by the parameter that it stands for."""
    for alias in keywords.keys() & aliases.keys():
        if aliases[alias] in keywords:
            raise TypeError(f"{name}() got both `{alias}` and `{aliases[alias]}`, which are one parameter. Give one.")
    return {aliases.get(key, key): value for key, value in keywords.items()}


def also_taking(**aliases: str) -> Callable[[_F], _F]:
    """`@also_taking(lhs="a")` lets a function's parameter `a` be given as `lhs` too."""

    def decorate(function: _F) -> _F:
        @functools.wraps(function)
        def taking(*args: object, **keywords: object) -> object:
            return function(*args, **renamed(function.__name__, keywords, aliases))

        vars(taking)["aliases"] = aliases
        return cast("_F", taking)

    return decorate
