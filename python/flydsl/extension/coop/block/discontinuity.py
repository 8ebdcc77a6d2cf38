"""Finding where the runs of equal items in a block's tile start and end."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias, overload

from flydsl.compiler.control.convert import callee
from flydsl.expr.numeric import Boolean, Int32
from flydsl.expr.values.aliases import BoolLike
from flydsl.extension.coop._branches import either
from flydsl.extension.coop._items import known_flag
from flydsl.extension.coop._leaves import leaves
from flydsl.extension.coop._types import Compare, Element, Given, Item, Marked, Marks, Shared, Value
from flydsl.extension.coop.block.shuffle import BlockShuffle, Neighbours

FlagOp: TypeAlias = Compare | Callable[[Element, Element, Int32], BoolLike]


def differ(left: Item, right: Item) -> BoolLike:
    """Whether two items differ in any lane or field."""
    return functools.reduce(operator.or_, (a != b for a, b in zip(leaves(left), leaves(right), strict=True)))


def _arity(flag_op: FlagOp) -> int:
    signature = inspect.signature(flag_op) if callable(flag_op) else inspect.Signature()
    for count in (3, 2):
        try:
            signature.bind(*range(count))
        except TypeError:
            continue
        return count
    raise TypeError(f"`flag_op` is a function of (left, right) or of (left, right, index), not {flag_op!r}.")


def _flags(flag_op: FlagOp, rows: Iterator[tuple[Item, Item, Int32, BoolLike]]) -> list[Int32]:
    """A row is two items, the place of the second, and whether both exist. If not, its flag is 1."""
    function, arity = callee(flag_op), _arity(flag_op)
    return [
        Int32(either(exists, lambda: Boolean(function(*arguments[:arity])), lambda: Boolean(True)))
        for *arguments, exists in rows
    ]


def _heads(shared: Neighbours, flag_op: FlagOp, predecessor: Given | None) -> tuple[list[Int32], list[Item]]:
    before, count = shared.left(predecessor), len(shared.items)
    exist = [predecessor is not None or ~shared.is_first, *[True] * (count - 1)]
    return _flags(flag_op, zip(before, shared.items, shared.group.blocked(count), exist, strict=True)), before


def _tails(shared: Neighbours, flag_op: FlagOp, successor: Given | None) -> list[Int32]:
    count = len(shared.items)
    places = [place + 1 for place in shared.group.blocked(count)]
    exist = [*[True] * (count - 1), successor is not None or ~shared.is_last]
    return _flags(flag_op, zip(shared.items, shared.right(successor), places, exist, strict=True))


class BlockDiscontinuity(BlockShuffle):
    """`BlockDiscontinuity[dtype, block_size]` gives an Int32 flag for each item of a blocked tile.

    `flag_op(left, right)` tells whether a run ends between two items, and may take the place of `right` as well. The
    tile's ends are flagged, unless a `predecessor` or a `successor` gives them a neighbour.
    """

    @overload
    @classmethod
    def flag_heads(
        cls, value: Marked[Marks], flag_op: FlagOp = ..., *, storage: Shared, predecessor: Given | None = ...,
        return_predecessors: Literal[False] = ...,
    ) -> Marks: ...  # fmt: skip
    @overload
    @classmethod
    def flag_heads(
        cls, value: Marked[Marks], flag_op: FlagOp = ..., *, storage: Shared, predecessor: Given | None = ...,
        return_predecessors: Literal[True],
    ) -> tuple[Marks, Element]: ...  # fmt: skip
    @overload
    @classmethod
    def flag_heads(
        cls, value: Value, flag_op: FlagOp = ..., *, storage: Shared, predecessor: Given | None = ...,
        return_predecessors: bool,
    ) -> Value | tuple[Value, Value]: ...  # fmt: skip
    @classmethod
    def flag_heads(
        cls, value: Value, flag_op: FlagOp = differ, *, storage: Shared, predecessor: Given | None = None,
        return_predecessors: bool = False,
    ) -> Value | tuple[Value, Value]:  # fmt: skip
        """Flag each item that starts a run. The item before each can be returned too, round the tile's ends."""
        items = cls._items(value)
        found = _heads(cls._neighbours(items, storage, left=True), flag_op, predecessor)
        heads, before = items.packed(found[0]), items.packed(found[1])
        return (heads, before) if known_flag(return_predecessors, "return_predecessors") else heads

    @classmethod
    def flag_tails(
        cls, value: Marked[Marks], flag_op: FlagOp = differ, *, storage: Shared, successor: Given | None = None
    ) -> Marks:
        """Flag each item that ends a run."""
        items = cls._items(value)
        return items.packed(_tails(cls._neighbours(items, storage, right=True), flag_op, successor))

    @overload
    @classmethod
    def flag_heads_and_tails(
        cls, value: Marked[Marks], flag_op: FlagOp = ..., *, storage: Shared, predecessor: Given | None = ...,
        successor: Given | None = ..., return_predecessors: Literal[False] = ...,
    ) -> tuple[Marks, Marks]: ...  # fmt: skip
    @overload
    @classmethod
    def flag_heads_and_tails(
        cls, value: Marked[Marks], flag_op: FlagOp = ..., *, storage: Shared, predecessor: Given | None = ...,
        successor: Given | None = ..., return_predecessors: Literal[True],
    ) -> tuple[Marks, Marks, Element]: ...  # fmt: skip
    @overload
    @classmethod
    def flag_heads_and_tails(
        cls, value: Value, flag_op: FlagOp = ..., *, storage: Shared, predecessor: Given | None = ...,
        successor: Given | None = ..., return_predecessors: bool,
    ) -> tuple[Value, ...]: ...  # fmt: skip
    @classmethod
    def flag_heads_and_tails(
        cls, value: Value, flag_op: FlagOp = differ, *, storage: Shared, predecessor: Given | None = None,
        successor: Given | None = None, return_predecessors: bool = False,
    ) -> tuple[Value, ...]:  # fmt: skip
        """Both kinds of flag, with one barrier; and after them, if asked for, the item before each."""
        items = cls._items(value)
        shared = cls._neighbours(items, storage, left=True, right=True)
        heads, before = _heads(shared, flag_op, predecessor)
        results = (heads, _tails(shared, flag_op, successor), before)
        return tuple(map(items.packed, results[: 2 + known_flag(return_predecessors, "return_predecessors")]))
