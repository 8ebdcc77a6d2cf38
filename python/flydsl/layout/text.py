"""Reading the text that `str` gives for the values of the algebra."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

from .integers import Dynamic, LayoutError
from .inttuple import Basis, IntTuple
from .values import ComposedLayout, CoordSwizzle, Layout, Swizzle, Tile

_TOKEN = re.compile(r"-?\d+|\?(?:\{[^}]*\})?|CS<|S<|\S")
_DYNAMIC = re.compile(r"\?(?:\{\s*(?:i(32|64))?\s*(?:div\s*=\s*(\d+))?\s*\})?")

_T = TypeVar("_T")
MakeDynamic = Callable[[int, int], Dynamic]


class _Reader:
    def __init__(self, text: str, dynamic: MakeDynamic | None) -> None:
        self.text, self.dynamic = text, dynamic
        self.tokens = ["", *reversed(_TOKEN.findall(text))]

    def fail(self, expected: str) -> LayoutError:
        found = repr(self.tokens[-1]) if self.tokens[-1] else "the end"
        return LayoutError(f"cannot read {self.text!r}: expected {expected}, but found {found}.")

    def accept(self, token: str) -> bool:
        found = self.tokens[-1] == token
        if found:
            self.tokens.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.fail(repr(token) if token else "the end")

    def items(self, item: Callable[[], _T], separator: str, closer: str) -> tuple[_T, ...]:
        found: list[_T] = []
        while not self.accept(closer):
            if found:
                self.expect(separator)
            found.append(item())
        return tuple(found)

    def number(self) -> int:
        if not re.fullmatch(r"-?\d+", self.tokens[-1]):
            raise self.fail("a known integer")
        return int(self.tokens.pop())

    def int_tuple(self) -> IntTuple:
        if self.accept("("):
            return self.items(self.int_tuple, ",", ")")
        if self.accept("*"):
            return None
        value: int | Dynamic
        if self.dynamic and (facts := _DYNAMIC.fullmatch(self.tokens[-1])):
            self.tokens.pop()
            value = self.dynamic(int(facts[1] or 32), int(facts[2] or 1))
        else:
            value = self.number()
        modes = []
        while self.accept("E"):
            modes.append(self.number())
        return Basis(value, tuple(modes)) if modes else value

    def number_or_list(self) -> Any:
        return self.items(self.number, ",", "]") if self.accept("[") else self.number()

    def term(self) -> Any:
        for opener, kind, count in (("S<", Swizzle, 3), ("CS<", CoordSwizzle, 5)):
            if self.accept(opener):
                fields = self.items(self.number_or_list, ",", ">")
                if len(fields) != count:
                    raise LayoutError(f"cannot read {self.text!r}: {opener}...> takes {count} fields.")
                return kind(*fields)
        if self.accept("["):
            modes = self.items(self.value, "|", "]")
            return modes[0] if len(modes) == 1 and isinstance(modes[0], ComposedLayout) else Tile(modes)
        shape = self.int_tuple()
        return Layout(shape, self.int_tuple()) if self.accept(":") else shape

    def value(self) -> Any:
        result = self.term()
        while self.accept("o"):
            offset = self.int_tuple()
            self.expect("o")
            result = ComposedLayout(result, offset, self.term())
        return result


def parse(text: str, dynamic: MakeDynamic | None = None) -> Any:
    """Read an int tuple, a layout, a swizzle, a composed layout or a tile.

    Each `?` becomes `dynamic(width, divisor)`, and is an error if that is not given.

    >>> parse("(4, (2, 3))"), parse("S<3,3,3> o 0 o (8,64):(64,1)").outer, parse("[4|*|2:8]").modes
    ((4, (2, 3)), (8,64):(64,1), (4, None, 2:8))
    """
    reader = _Reader(text, dynamic)
    result = reader.value()
    reader.expect("")
    return result
