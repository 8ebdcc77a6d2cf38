"""Loads and stores of a thread's share of a tile."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from flydsl.compiler.control.convert import callee
from flydsl.expr._pointer import BUFFER, Pointer, read, write
from flydsl.expr._tensor import Tensor
from flydsl.expr.enum import AddressSpace
from flydsl.expr.numeric import Int32, Integer
from flydsl.expr.values.aliases import BoolLike, IntLike
from flydsl.expr.values.vector import Vector
from flydsl.extension.coop._branches import either, when
from flydsl.extension.coop._items import integer
from flydsl.extension.coop._leaves import converted, filled
from flydsl.extension.coop._types import Element, Given, Item
from flydsl.layout import Layout


class Memory(Protocol):
    """A tensor, a pointer, an `fx.Array`, or anything else that an integer indexes."""

    def __getitem__(self, index: Integer, /) -> Item: ...
    def __setitem__(self, index: Integer, item: Element, /) -> None: ...


def _run_of(memory: Memory) -> Pointer | None:
    """Where global memory starts, if its elements are known to follow each other."""
    start: object = memory
    if isinstance(memory, Tensor) and isinstance(memory._plain, Layout):
        start = memory.iter if [stride for _, stride in memory._plain.leaves] == [1] else None
    is_global = isinstance(start, Pointer) and start.address_space in (AddressSpace.Global, BUFFER)
    return start if isinstance(start, Pointer) and is_global and start.dtype.width >= 8 else None


class Access:
    """The `places` of a tile at `offset`, in rising order. With `is_packed` they are consecutive."""

    def __init__(
        self, memory: Memory, places: Sequence[Int32], offset: IntLike, valid_items: IntLike | None, is_packed: bool
    ) -> None:
        if not hasattr(memory, "__getitem__") or isinstance(memory, (Vector, list, tuple)):
            raise TypeError(f"a tile lies in a tensor, a pointer or an fx.Array, not in {memory!r}.")
        offset = integer(offset, "offset")
        self.memory, self.indices = memory, [offset + place for place in places]
        self.run = _run_of(memory) if is_packed else None
        count = None if valid_items is None else integer(valid_items, "valid_items")
        self.flags = None if count is None else [place < count for place in places]

    def load(self, dtype: type, default: Given) -> list[Item]:
        def one(index: Integer) -> Item:
            return converted(callee(self.memory.__getitem__)(index), dtype)

        def whole() -> list[Item]:
            if self.run is None:
                return [one(index) for index in self.indices]
            lanes = read(self.run + self.indices[0], Vector.make_type(len(self.indices), self.run.dtype))
            return [converted(lane, dtype) for lane in Vector(lanes, dtype=self.run.dtype)]

        if self.flags is None:
            return whole()
        fill, guarded = filled(default, dtype), list(zip(self.flags, self.indices, strict=True))

        def part() -> list[Item]:
            return [*(either(flag, lambda: one(index), lambda: fill) for flag, index in guarded[:-1]), fill]

        return either(self.flags[-1], whole, part)

    def store(self, items: Sequence[Element]) -> None:
        if isinstance(dtype := getattr(self.memory, "dtype", None), type):
            items = [converted(item, dtype) for item in items]

        def one(at: int) -> None:
            callee(self.memory.__setitem__)(self.indices[at], items[at])

        def whole() -> None:
            if self.run is not None:
                write(self.run + self.indices[0], Vector.from_elements(items))
                return
            for at in range(len(items)):
                one(at)

        def part() -> None:
            for at, flag in enumerate(flags[:-1]):
                when(flag, lambda: one(at))

        flags: Sequence[BoolLike] = self.flags or [True]
        either(flags[-1], whole, part)
