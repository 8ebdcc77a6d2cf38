"""A sort of a group's striped tile."""

from __future__ import annotations

from typing import overload

from flydsl.expr.values.aliases import IntLike
from flydsl.extension.coop._types import Cargo, Compare, Held, Holding, Value
from flydsl.extension.coop.warp._sort import WarpSort


class WarpBitonicSort(WarpSort):
    """`WarpBitonicSort[dtype, width, items_per_thread].sort(keys, values)`. It needs no `storage`.

    Items are dealt out to the lanes in turn. Equal keys may change places.
    """

    _is_striped = True


@overload
def warp_bitonic_sort(
    keys: Holding[Held], values: None = ..., *, width: int | None = ..., compare_op: Compare | None = ...,
    valid_items: IntLike | None = ...,
) -> Held: ...  # fmt: skip
@overload
def warp_bitonic_sort(
    keys: Holding[Held], values: Holding[Cargo], *, width: int | None = ..., compare_op: Compare | None = ...,
    valid_items: IntLike | None = ...,
) -> tuple[Held, Cargo]: ...  # fmt: skip
def warp_bitonic_sort(
    keys: Value, values: Value | None = None, *, width: int | None = None, compare_op: Compare | None = None,
    valid_items: IntLike | None = None,
) -> Value | tuple[Value, Value]:  # fmt: skip
    """Sort a group's keys, or its first `valid_items`, and move their values along.

    Items are dealt out to the lanes in turn. Equal keys may change places.
    """
    return WarpBitonicSort._of_width(width).sort(keys, values, compare_op=compare_op, valid_items=valid_items)
