"""The divides, which cut a layout into tiles, and the products, which repeat one."""

from __future__ import annotations

from collections.abc import Callable

from . import integers
from .algebra import by_mode, complement, composition
from .construct import make_ordered_layout
from .coordinates import cosize
from .integers import LayoutError
from .inttuple import IntTupleLike, ceil_div, format_int_tuple, int_tuple_product_each, make_int_tuple, wrap
from .modes import append, rank, size
from .values import UNIT, L, Layout, Tiler, as_tiler, concat, memoised, normal_form, on_outermost, require_layout

_Split = Callable[[Layout, Layout], Layout]
_Arrangement = Callable[[Layout, Tiler], Layout]


def _divide(layout: Layout, tile: Layout) -> Layout:
    return composition(layout, concat((tile, complement(tile, size(layout)))))


def _repeat(layout: Layout, pattern: Layout) -> Layout:
    places = complement(layout, integers.mul(size(layout), cosize(pattern)))
    return concat((normal_form(layout), composition(places, pattern)))


def _split_modes(split: _Split, layout: Layout, tiler: Tiler) -> Layout:
    """Turn each mode that the tiler reaches into a pair of modes."""
    if tiler is None:
        return layout
    if isinstance(tiler, tuple):
        return concat(by_mode(layout, tiler, lambda mode, entry: _split_modes(split, mode, entry)))
    return split(layout, tiler if isinstance(tiler, Layout) else Layout(tiler, 1))


def _logical(pairs: Layout, tiler: Tiler) -> Layout:
    return pairs


def _zipped(pairs: Layout, tiler: Tiler) -> Layout:
    """Gather the first of each pair in one mode, and everything else in another."""
    if not isinstance(tiler, tuple):
        if rank(pairs) != 2:
            raise LayoutError(
                f"None leaves the mode {pairs} whole, but it has rank {rank(pairs)}, not the 2 of a tile and a rest. "
                "Put the mode's extent in place of None, or use logical_divide."
            )
        return pairs
    modes = by_mode(pairs, tiler, _zipped)
    firsts, seconds = ([mode.modes[side] for mode in modes[: len(tiler)]] for side in (0, 1))
    return concat((concat(firsts), concat(seconds + modes[len(tiler) :])))


def _tiled(pairs: Layout, tiler: Tiler) -> Layout:
    first, second = _zipped(pairs, tiler).modes
    return concat((first, *second.modes))


def _flat(pairs: Layout, tiler: Tiler) -> Layout:
    first, second = _zipped(pairs, tiler).modes
    return concat((*first.modes, *second.modes))


@memoised
def _apply(split: str, arrange: str, layout: L, tiler: Tiler) -> L:
    checked = as_tiler(tiler)
    return on_outermost(
        layout,
        f"{arrange}_{split}",
        lambda plain: _ARRANGEMENTS[arrange](_split_modes(_SPLITS[split], plain, checked), checked),
    )


_SPLITS: dict[str, _Split] = {"divide": _divide, "product": _repeat}
_ARRANGEMENTS: dict[str, _Arrangement] = {"logical": _logical, "zipped": _zipped, "tiled": _tiled, "flat": _flat}


def logical_divide(layout: L, divisor: Tiler) -> L:
    """Split a layout into (inside a tile, which tile). A tile or a tuple splits each mode by itself.

    The count of tiles is rounded up, so the last tile may reach beyond the layout.

    >>> logical_divide(Layout(10, 1), Layout(4, 1))
    (4,3):(1,4)
    >>> logical_divide(Layout((8, 6), (6, 1)), (4, 2))
    ((4,2),(2,3)):((6,24),(1,2))
    """
    return _apply("divide", "logical", layout, divisor)


def zipped_divide(layout: L, divisor: Tiler) -> L:
    """Divide, and arrange the result as ((tile modes), (other modes)).

    >>> zipped_divide(Layout((8, 6), (6, 1)), (4, 2))
    ((4,2),(2,3)):((6,1),(24,2))
    """
    return _apply("divide", "zipped", layout, divisor)


def tiled_divide(layout: L, divisor: Tiler) -> L:
    """Divide, and arrange the result as ((tile modes), other modes...).

    >>> tiled_divide(Layout((8, 6), (6, 1)), (4, 2))
    ((4,2),2,3):((6,1),24,2)
    """
    return _apply("divide", "tiled", layout, divisor)


def flat_divide(layout: L, divisor: Tiler) -> L:
    """Divide, and arrange the result as (tile modes..., other modes...).

    >>> flat_divide(Layout((8, 6), (6, 1)), (4, 2))
    (4,2,2,3):(6,1,24,2)
    """
    return _apply("divide", "flat", layout, divisor)


def logical_product(layout: L, tiler: Tiler) -> L:
    """Repeat a layout as `tiler` says, giving (inside a copy, which copy).

    >>> logical_product(Layout((2, 2), (1, 4)), Layout(4, 1))
    ((2,2),(2,2)):((1,4),(2,8))
    """
    return _apply("product", "logical", layout, tiler)


def zipped_product(layout: L, tiler: Tiler) -> L:
    """Repeat, and arrange the result as ((modes of the layout), (modes of the repetition)).

    >>> zipped_product(Layout((2, 2), (1, 2)), Layout((3, 4), (1, 3)))
    ((2,2),(3,4)):((1,2),(4,12))
    """
    return _apply("product", "zipped", layout, tiler)


def tiled_product(layout: L, tiler: Tiler) -> L:
    """Repeat, and arrange the result as ((modes of the layout), modes of the repetition...).

    >>> tiled_product(Layout((2, 2), (1, 2)), Layout((3, 4), (1, 3)))
    ((2,2),3,4):((1,2),4,12)
    """
    return _apply("product", "tiled", layout, tiler)


def flat_product(layout: L, tiler: Tiler) -> L:
    """Repeat, and arrange the result as (modes of the layout..., modes of the repetition...).

    >>> flat_product(Layout((2, 2), (1, 2)), Layout((3, 4), (1, 3)))
    (2,2,3,4):(1,2,4,12)
    """
    return _apply("product", "flat", layout, tiler)


@memoised
def _interleave(layout: L, tiler: Layout, operation: str) -> L:
    """Repeat a layout, and pair each of its modes with the same mode of the repetition."""

    def pair_up(block: Layout) -> Layout:
        count = max(rank(block), rank(require_layout(tiler, operation)))
        inside, across = _repeat(append(block, UNIT, n=count), append(tiler, UNIT, n=count)).modes
        pairs = zip(inside.modes, across.modes, strict=True) if count > 1 else [(inside, across)]
        modes = [concat(pair if operation == "blocked_product" else reversed(pair)) for pair in pairs]
        return concat(modes) if count > 1 else modes[0]

    return on_outermost(layout, operation, pair_up)


def blocked_product(layout: L, tiler: Layout) -> L:
    """Repeat a layout as whole blocks: each mode becomes (inside a block, which block).

    >>> blocked_product(Layout((2, 2), (1, 2)), Layout((3, 4), (1, 3)))
    ((2,3),(2,4)):((1,4),(2,12))
    """
    return _interleave(layout, tiler, "blocked_product")


def raked_product(layout: L, tiler: Layout) -> L:
    """Repeat a layout with the copies interleaved: each mode becomes (which copy, inside a copy).

    >>> raked_product(Layout((2, 2), (1, 2)), Layout((3, 4), (1, 3)))
    ((3,2),(4,2)):((4,1),(12,2))
    """
    return _interleave(layout, tiler, "raked_product")


@memoised
def tile_to_shape(block: L, trg_shape: IntTupleLike, ord_shape: IntTupleLike) -> L:
    """Repeat `block` until it covers `trg_shape`, laying the blocks out in the order `ord_shape`.

    >>> tile_to_shape(Layout((2, 4), (4, 1)), (6, 8), (1, 0))
    ((2,3),(4,2)):((4,16),(1,8))
    """
    target = int_tuple_product_each(wrap(make_int_tuple(trg_shape)))
    if rank(block) > len(target):
        raise LayoutError(
            f"the block {block} has rank {rank(block)}, but the shape {format_int_tuple(trg_shape)} has only "
            f"rank {len(target)}. Give an extent for each mode of the block."
        )
    padded = append(block, UNIT, n=len(target))
    counts = ceil_div(target, int_tuple_product_each(padded.shape))
    return blocked_product(padded, make_ordered_layout(counts, ord_shape))
