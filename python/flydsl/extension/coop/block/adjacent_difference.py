"""Differences between neighbouring items of a block's tile."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from flydsl.expr.values.aliases import BoolLike, IntLike
from flydsl.expr.values.elementwise import select
from flydsl.extension.coop._branches import either
from flydsl.extension.coop._items import Items, valid_count
from flydsl.extension.coop._leaves import converted, filled
from flydsl.extension.coop._operators import Operator
from flydsl.extension.coop._types import Element, Given, Held, Holding, Item, Op, Shared
from flydsl.extension.coop.block.shuffle import BlockShuffle


class BlockAdjacentDifference(BlockShuffle):
    """`BlockAdjacentDifference[dtype, block_size]` gives `op(item, neighbour)` for each item of a blocked tile.

    An item with no neighbour, or from `valid_items` on, is left as it is, and `op` does not run for it. All results are
    converted to `output_dtype`, which is `dtype` by default.
    """

    @classmethod
    def _differences(
        cls, items: Items, neighbours: Sequence[Item], flags: Sequence[BoolLike], op: Op[Element], dtype: type | None
    ) -> Element:
        function, kind = Operator.of(op, items.first).function, dtype or cls.dtype
        results: list[Item] = [
            either(flag, lambda: converted(function(item, other), kind), lambda: converted(item, kind))
            for item, other, flag in zip(items.values, neighbours, flags, strict=True)
        ]
        return items.packed(results)

    @classmethod
    def subtract_left(
        cls, value: Holding[Held], op: Op[Element] = operator.sub, *, storage: Shared, predecessor: Given | None = None,
        valid_items: IntLike | None = None, output_dtype: type | None = None,
    ) -> Held:  # fmt: skip
        """Each item minus the one before it. The first has `predecessor` before it, if that is given."""
        items = cls._items(value)
        shared, count = cls._neighbours(items, storage, left=True), len(items.values)
        valid = valid_count(valid_items, cls.block_threads * count)
        flags = [valid is None or place < valid for place in shared.group.blocked(count)]
        if predecessor is None:
            flags[0] = ~shared.is_first & flags[0]
        return cls._differences(items, shared.left(predecessor), flags, op, output_dtype)

    @classmethod
    def subtract_right(
        cls, value: Holding[Held], op: Op[Element] = operator.sub, *, storage: Shared, successor: Given | None = None,
        valid_items: IntLike | None = None, output_dtype: type | None = None,
    ) -> Held:  # fmt: skip
        """Each item minus the one after it. The last valid one has `successor` after it, if that is given."""
        items = cls._items(value)
        shared, count = cls._neighbours(items, storage, right=True), len(items.values)
        valid, places = valid_count(valid_items, cls.block_threads * count), shared.group.blocked(count)
        if valid is None:
            neighbours, flags = (
                shared.right(successor),
                [*[True] * (count - 1), successor is not None or ~shared.is_last],
            )
        elif successor is None:
            neighbours, flags = shared.right(None), [place < valid - 1 for place in places]
        else:
            after, flags = filled(successor, cls.dtype), [place < valid for place in places]
            neighbours = [
                select(at == valid - 1, after, item) for at, item in zip(places, shared.right(None), strict=True)
            ]
        return cls._differences(items, neighbours, flags, op, output_dtype)

    @classmethod
    def subtract_left_partial_tile(
        cls, value: Holding[Held], valid_items: IntLike, op: Op[Element] = operator.sub, *, storage: Shared,
        predecessor: Given | None = None, output_dtype: type | None = None,
    ) -> Held:  # fmt: skip
        """`subtract_left` of the first `valid_items` items."""
        return cls.subtract_left(
            value, op, storage=storage, predecessor=predecessor, valid_items=valid_items, output_dtype=output_dtype
        )

    @classmethod
    def subtract_right_partial_tile(
        cls, value: Holding[Held], valid_items: IntLike, op: Op[Element] = operator.sub, *, storage: Shared,
        successor: Given | None = None, output_dtype: type | None = None,
    ) -> Held:  # fmt: skip
        """`subtract_right` of the first `valid_items` items."""
        return cls.subtract_right(
            value, op, storage=storage, successor=successor, valid_items=valid_items, output_dtype=output_dtype
        )
