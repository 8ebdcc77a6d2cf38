"""Viewing the same bits through elements of another width."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import Any

from . import integers
from .integers import Integer, LayoutError
from .inttuple import Basis, flatten, unflatten
from .values import ComposedLayout, L, Layout, Swizzle, memoised, require_layout


def _rebuild(layout: Layout, leaves: Sequence[tuple[Integer, Integer]]) -> Layout:
    return Layout(*(unflatten((leaf[side] for leaf in leaves), layout.shape) for side in (0, 1)))


def _narrow(layout: Layout, factor: int) -> Layout:
    """Split each element into `factor`. The contiguous mode grows, and the other strides do."""
    leaves = layout.leaves
    unit_strides = [i for i, (_, stride) in enumerate(leaves) if stride in (1, -1)]
    grown = min(unit_strides, key=lambda i: leaves[i][0] == 1, default=None)
    return _rebuild(
        layout,
        [
            (integers.mul(extent, factor), stride) if i == grown else (extent, integers.mul(stride, factor))
            for i, (extent, stride) in enumerate(leaves)
        ],
    )


def join_elements(layout: Layout, factor: int) -> Layout:
    """Join each `factor` neighbouring elements into one. Modes that move inside such a group shrink."""

    def join(extent: Integer, stride: Integer) -> tuple[Integer, Integer]:
        if integers.known_factor(stride) % factor == 0:
            return extent, integers.div(stride, factor)
        if isinstance(stride, int) and (extent == 1 or factor % stride == 0):
            return integers.div_up(extent, integers.div_up(factor, abs(stride))), 1 if stride > 0 else -1
        raise LayoutError(
            f"cannot join each {factor} elements of {layout} into one: the stride {stride} is not known to be "
            f"a multiple of {factor}, or to divide it. Pad the stride, or declare its divisibility."
        )

    return _rebuild(layout, [join(*leaf) for leaf in layout.leaves])


def _recast(part: Any, split: int, join: int) -> Any:
    if isinstance(part, ComposedLayout):
        if not integers.is_integer(part.offset) or integers.known_factor(part.offset) * split % join:
            raise LayoutError(
                f"cannot recast {part}: its offset is not known to be a whole number of the new elements. "
                "Recast the layout before slicing it."
            )
        offset = integers.div(integers.mul(part.offset, split), join)
        return ComposedLayout(_recast(part.inner, split, join), offset, _recast(part.outer, split, join))
    if isinstance(part, Swizzle):
        base = part.base + split.bit_length() - join.bit_length()
        if part.mask and (base < 0 or (split * join).bit_count() != 1):
            raise LayoutError(
                f"cannot recast {part} by {split}/{join}: it would move parts of the new elements. "
                "Use widths whose ratio is a power of two, and a swizzle with a larger base."
            )
        return Swizzle(part.mask, max(base, 0), part.shift)
    if any(isinstance(stride, Basis) for stride in flatten(require_layout(part, "recast_layout").stride)):
        raise LayoutError(f"cannot recast {part}: it yields coordinates, which have no width. Use integer strides.")
    return join_elements(_narrow(part, split), join)


@memoised
def recast_layout(layout: L, old_type_bits: int, new_type_bits: int) -> L:
    """Return the layout of the same memory, counted in elements of `new_type_bits`.

    >>> recast_layout(Layout((4, 8), (8, 1)), 16, 32), recast_layout(Layout((4, 8), (8, 1)), 16, 8)
    ((4,4):(4,1), (4,16):(16,1))
    """
    if not all(isinstance(bits, int) and bits > 0 for bits in (old_type_bits, new_type_bits)):
        raise LayoutError(f"cannot recast from {old_type_bits} to {new_type_bits} bits. Use known, positive widths.")
    common = gcd(old_type_bits, new_type_bits)
    return (
        layout if old_type_bits == new_type_bits else _recast(layout, old_type_bits // common, new_type_bits // common)
    )
