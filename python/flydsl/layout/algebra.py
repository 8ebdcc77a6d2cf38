"""The primitives from which the other operations are derived: coalesce, composition, complement and the inverses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

from . import integers
from .construct import column_major_strides
from .coordinates import cosize
from .integers import Integer, LayoutError
from .inttuple import Basis, IntTupleLike, format_int_tuple, int_tuple_product, make_int_tuple, scale
from .modes import get, size
from .values import (
    UNIT,
    ComposedLayout,
    L,
    Layout,
    Swizzle,
    Tiler,
    as_tiler,
    concat,
    from_leaves,
    is_static,
    memoised,
    normal_form,
    on_outermost,
    require_layout,
)

Leaves = list[tuple[Any, Any]]
_T = TypeVar("_T")


def by_mode(layout: Layout, guide: tuple[_T, ...], function: Callable[[Layout, _T], Layout]) -> list[Layout]:
    """Return `function(mode, entry)` for each entry of `guide`, then the modes that it does not reach."""
    modes = layout.modes
    if len(guide) > len(modes):
        raise LayoutError(
            f"{format_int_tuple(guide)} has rank {len(guide)}, but the layout {layout} has only rank {len(modes)}. "
            "Give at most one entry for each mode."
        )
    return [*map(function, modes, guide), *modes[len(guide) :]]


def _merge(leaves: Leaves) -> Leaves:
    """Join each known leaf to the one before it, where it carries on from there."""
    merged: Leaves = []
    for extent, stride in leaves:
        if merged and is_static((merged[-1], extent, stride)) and scale(merged[-1][1], merged[-1][0]) == stride:
            merged[-1] = (merged[-1][0] * extent, merged[-1][1])
        else:
            merged.append((extent, stride))
    return merged


def _simplify(leaves: Leaves) -> Leaves:
    return _merge([leaf for leaf in leaves if leaf[0] != 1])


@memoised
def coalesce(layout: L, pattern: IntTupleLike = None) -> L:
    """Return the same function of one index with the fewest modes. With a `pattern`, do so inside each of its leaves.

    A lone leaf keeps its parentheses.

    >>> layout = Layout(((2, 4), (1, 3)), ((1, 2), (7, 8)))
    >>> coalesce(layout), coalesce(layout, (1, 1))
    (24:1, (8,3):(1,8))
    """

    def within(part: Layout, guide: IntTupleLike) -> Layout:
        if isinstance(guide, tuple):
            return concat(by_mode(part, guide, within))
        leaves = part.leaves
        return part if len(leaves) == 1 and leaves[0][0] != 1 else from_leaves(_simplify(leaves))

    return on_outermost(layout, "coalesce", lambda plain: within(plain, make_int_tuple(pattern)))


class _Composer:
    """Composes one layout with the leaves of a tiler, and checks that the sum of the results is the composition.

    The layout reads an index as the digits of a mixed-radix number, whose last digit has no bound. Each leaf of the
    tiler counts through a run of those digits. The results add up as long as no digit overflows into the next.
    """

    def __init__(self, layout: Layout, tiler: Layout) -> None:
        self.layout, self.tiler = layout, tiler
        leaves = layout.leaves or UNIT.leaves
        # The last leaf stays even if its extent is 1, because its stride says how the layout goes on beyond its size.
        *self.digits, (last_extent, self.last_stride) = _merge([*_simplify(leaves[:-1]), leaves[-1]])
        # An overflow into such a leaf leaves the layout, so it makes no result inside the layout wrong.
        self.bounded = len(self.digits) - (last_extent == 1)
        self.highest = [0] * len(self.digits)
        self.axes: dict[int, _Composer] = {}

    def compose(self, part: Layout) -> Layout:
        if not isinstance(part.shape, tuple):
            return self.compose_leaf(part.shape, part.stride)
        modes = [self.compose(mode) for mode in part.modes]
        return modes[0] if len(modes) == 1 else concat(modes)

    def compose_leaf(self, count: Integer, step: Integer | Basis) -> Layout:
        if count == 1 or step == 0:
            return Layout(count, 0)
        if isinstance(step, Basis):
            axis, *deeper = step.modes
            if axis not in self.axes:
                self.axes[axis] = _Composer(get(self.layout, axis), self.tiler)
            return self.axes[axis].compose_leaf(count, Basis(step.value, tuple(deeper)) if deeper else step.value)
        if isinstance(step, int) and step < 0 and self.digits:
            raise self.refuse(f"the stride {step} leads out of the layout")
        leaves: Leaves = []
        for position, (radix, stride) in enumerate(self.digits):
            if count == 1:
                break
            available = integers.div_up(radix, step)
            if available != 1:
                used = integers.minimum(available, count)
                self.check_run(position, count, step, used)
                leaves.append((used, scale(stride, step)))
                count = integers.div(count, used)
            elif isinstance(step, int) and isinstance(radix, int) and step % radix:
                raise self.refuse(f"the stride {step} is no multiple of the extent {radix}")
            step = integers.div_up(step, radix)
        if count != 1:
            leaves.append((count, scale(self.last_stride, step)))
        return from_leaves(leaves)

    def check_run(self, position: int, count: Integer, step: Integer, used: Integer) -> None:
        radix = self.digits[position][0]
        if not (isinstance(count, int) and isinstance(step, int) and isinstance(used, int)) or count == 0:
            return
        if count % used or (count > used and radix % step and position < self.bounded):
            raise self.refuse(f"{count} steps of {step} do not divide evenly over the extent {radix}")
        self.highest[position] += (used - 1) * step
        if self.highest[position] >= radix and position < self.bounded:
            raise self.refuse(f"the modes of the second together overflow the extent {radix}")

    def refuse(self, reason: str) -> LayoutError:
        return LayoutError(
            f"cannot compose {self.layout} with {self.tiler}: {reason}. "
            "Use extents and strides that divide the layout's extents, or tile each mode by itself with a tuple."
        )


def _compose(layout: Layout, tiler: Tiler) -> Layout:
    if tiler is None:
        return layout
    if isinstance(tiler, tuple):
        return normal_form(concat(by_mode(layout, tiler, _compose)))
    tiler = tiler if isinstance(tiler, Layout) else Layout(tiler, 1)
    return _Composer(layout, tiler).compose(tiler)


@memoised
def composition(layout: L, tiler: Tiler) -> L:
    """Return the layout `R` with the shape of `tiler` for which `R(c) == layout(tiler(c))`.

    A tile, or a tuple, is composed mode by mode.

    >>> composition(Layout((4, 8), (8, 1)), Layout((2, 4), (1, 2)))
    (2,(2,2)):(8,(16,1))
    >>> composition(Layout((4, 8), (8, 1)), (2, Layout(4, 2)))
    (2,4):(8,2)
    """
    return on_outermost(layout, "composition", lambda plain: _compose(plain, as_tiler(tiler)))


def _by_stride(leaves: Leaves, layout: Layout, operation: str) -> Leaves:
    """Sort leaves by their strides, which must be known unless there is just one."""
    strides = [leaf[1] for leaf in leaves]
    if any(isinstance(stride, Basis) or (isinstance(stride, int) and stride < 0) for stride in strides):
        raise LayoutError(f"{layout} has no {operation}. Use a layout whose strides are integers of at least 0.")
    if len(leaves) > 1 and not is_static(tuple(strides)):
        raise LayoutError(
            f"the {operation} of {layout} depends on the order of its strides, which is known only at run time. "
            "Use known strides, or treat each mode by itself."
        )
    return sorted(leaves, key=lambda leaf: leaf[1])


@memoised
def complement(layout: L, codomain_size: IntTupleLike = None) -> L:
    """Return the offsets, in increasing order, at which copies of `layout` fill `codomain_size` without overlap.

    By default only the gaps inside the layout are filled.

    >>> complement(Layout(4, 2), 24), complement(Layout(4, 2))
    ((2,3):(1,8), 2:1)
    """

    def fill(plain: Layout) -> Layout:
        leaves = _simplify([leaf for leaf in plain.leaves if leaf[1] != 0])
        gaps: Leaves = []
        covered: Integer = 1
        for extent, stride in _by_stride(leaves, plain, "complement"):
            gaps.append((integers.div(stride, covered), covered))
            if gaps[-1][0] == 0:
                raise LayoutError(
                    f"{plain} has no complement: its mode of stride {stride} starts inside the mode before it, "
                    f"which spans {covered}. Use a layout whose modes do not overlap or interleave."
                )
            covered = integers.mul(stride, extent)
        bound = cosize(plain) if codomain_size is None else int_tuple_product(make_int_tuple(codomain_size))
        rest = (integers.div_up(bound, covered), covered)
        return from_leaves(_simplify([*gaps, rest])) if gaps else Layout(*rest)

    return on_outermost(layout, "complement", fill)


def _with_positions(layout: Layout) -> list[Any]:
    """Return the extent, the stride and the step of the 1-D coordinate for each coalesced leaf."""
    flat = from_leaves(_simplify(layout.leaves))
    return [(*leaf, position) for leaf, position in zip(flat.leaves, column_major_strides(flat.shape), strict=True)]


def _invert_swizzled(layout: ComposedLayout, invert: Callable[[Layout], Layout], operation: str) -> ComposedLayout:
    """Undo the swizzle, which is its own inverse, and then the outer layout."""
    swizzle, outer = layout.inner, layout.outer
    if isinstance(swizzle, Swizzle) and abs(swizzle.shift) >= swizzle.mask and layout.offset == 0:
        inverse = invert(require_layout(outer, operation))
        count = size(inverse)
        changed = 1 << (swizzle.base + swizzle.mask - min(swizzle.shift, 0)) if swizzle.mask else 1
        if integers.known_factor(count) % changed == 0:
            return ComposedLayout(inverse, 0, ComposedLayout(swizzle, 0, Layout(count, 1)))
    raise LayoutError(
        f"{operation} cannot invert {layout}. Of composed layouts it takes only a swizzle that is its own inverse, "
        "at offset 0, over a layout that holds all the indices that the swizzle exchanges."
    )


@memoised
def right_inverse(layout: L) -> L:
    """Return a layout `R` for which `layout(R(i)) == i`, as large as the known modes allow.

    >>> right_inverse(Layout((4, 8), (8, 1)))
    (8,4):(4,1)
    """
    if isinstance(layout, ComposedLayout):
        return cast("L", _invert_swizzled(layout, right_inverse, "right_inverse"))
    known = [leaf for leaf in _with_positions(require_layout(layout, "right_inverse")) if is_static(leaf[:2])]
    if any(isinstance(leaf[1], Basis) for leaf in known):
        raise LayoutError(f"{layout} has no right inverse. Use a layout whose strides are integers.")
    leaves: Leaves = []
    reached = 1
    for extent, stride, position in sorted(known, key=lambda leaf: leaf[1]):
        if stride == reached:
            leaves.append((extent, position))
            reached *= extent
    return cast("L", from_leaves(_simplify(leaves)))


@memoised
def left_inverse(layout: L) -> L:
    """Return a layout `R` for which `R(layout(i)) == i`. Modes of stride 0 come back as 0.

    >>> left_inverse(Layout((4, 2), (2, 16)))
    (2,8,2):(0,1,4)
    """
    if isinstance(layout, ComposedLayout):
        return cast("L", _invert_swizzled(layout, left_inverse, "left_inverse"))
    moving = [leaf for leaf in _with_positions(require_layout(layout, "left_inverse")) if leaf[1] != 0]
    leaves: Leaves = []
    below: tuple[Any, ...] = (1, 1, 0)
    for leaf in _by_stride(moving, layout, "left inverse"):
        span = integers.div(leaf[1], below[1])
        if isinstance(span, int) and (leaf[1] % below[1] or (isinstance(below[0], int) and span < below[0])):
            raise LayoutError(
                f"{layout} has no left inverse: the stride {leaf[1]} does not step over whole copies of the mode "
                f"{below[0]}:{below[1]}. Use modes that do not overlap, each stride a multiple of the next smaller."
            )
        leaves.append((span, below[2]))
        below = leaf
    return cast("L", from_leaves(_simplify([*leaves, (below[0], below[2])])))
