"""A stable sort of a group's blocked tile."""

from __future__ import annotations

from typing import overload

from flydsl.expr.values.aliases import IntLike
from flydsl.extension.coop._types import Cargo, Compare, Held, Holding, Value
from flydsl.extension.coop.warp._sort import WarpSort


class WarpMergeSort(WarpSort):
    """`WarpMergeSort[dtype, width, items_per_thread].sort(keys, values)`. It needs no `storage`.

    Each lane has consecutive items, and equal keys keep their order.
    """

    _is_striped = False


@overload
def warp_merge_sort(
    keys: Holding[Held], values: None = ..., *, width: int | None = ..., compare_op: Compare | None = ...,
    valid_items: IntLike | None = ...,
) -> Held: ...  # fmt: skip
@overload
def warp_merge_sort(
    keys: Holding[Held], values: Holding[Cargo], *, width: int | None = ..., compare_op: Compare | None = ...,
    valid_items: IntLike | None = ...,
) -> tuple[Held, Cargo]: ...  # fmt: skip
def warp_merge_sort(
    keys: Value, values: Value | None = None, *, width: int | None = None, compare_op: Compare | None = None,
    valid_items: IntLike | None = None,
) -> Value | tuple[Value, Value]:  # fmt: skip
    """Sort a group's keys, or its first `valid_items`, and move their values along.

    Each lane has consecutive items, and equal keys keep their order.
    """
    return WarpMergeSort._of_width(width).sort(keys, values, compare_op=compare_op, valid_items=valid_items)
