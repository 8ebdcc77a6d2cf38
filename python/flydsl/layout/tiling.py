"""Tiled copies and tiled MMAs: which thread holds which element of a tensor.

A thread-value (TV) layout maps (thread, value) to the position of an element in a tile, counted column by column.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

from .algebra import coalesce, composition, right_inverse
from .construct import make_fragment_layout_like, make_ordered_layout
from .coordinates import get_flat_coord, slice_and_offset
from .division import logical_divide, logical_product, raked_product, tiled_product, zipped_divide
from .integers import Integer, LayoutError
from .inttuple import IntTuple, IntTupleLike, flatten, int_tuple_product_each, make_int_tuple, map_leaves, wrap
from .modes import append, rank, size, take
from .recast import join_elements
from .values import (
    UNIT,
    AnyLayout,
    L,
    Layout,
    Tile,
    Tiler,
    concat,
    is_static,
    memoised,
    on_outermost,
    outermost,
    require_layout,
)

_T = TypeVar("_T")
Operand = Literal["A", "B", "C"]

# The two of the axes M, N and K that each operand spans.
_AXES = {"A": (0, 2), "B": (1, 2), "C": (0, 1)}

_UNPERMUTED = Tile((None, None, None))


@dataclass(frozen=True)
class CopyAtomLayout:
    """The elements that one copy instruction moves.

    `tv_layout_ref` is the one of the source and the destination in whose terms a tiled copy is described.
    """

    thr_layout: Layout
    tv_layout_src: Layout
    tv_layout_dst: Layout
    tv_layout_ref: Layout
    bits: int  # that one thread moves
    val_bits: int  # of one element


def copy_atom_layout(bits: int, val_bits: int) -> CopyAtomLayout:
    """Describe a copy in which one thread moves `bits` contiguous bits.

    >>> copy_atom_layout(128, 16).tv_layout_src
    (1,8):(1,1)
    """
    if bits < 1 or val_bits < 1 or (bits % val_bits and val_bits % bits):
        raise LayoutError(
            f"a copy of {bits} bits does not move whole elements of {val_bits} bits. Use a multiple of {val_bits}."
        )
    values = Layout((1, max(bits // val_bits, 1)), (1, 1))
    return CopyAtomLayout(Layout(1, 1), values, values, values, bits, val_bits)


def transposing_copy_atom_layout(granularity: int, bits: int, val_bits: int) -> CopyAtomLayout:
    """Describe a read in which 16 threads each load `bits` bits, and then transpose them in units of `granularity`.

    >>> atom = transposing_copy_atom_layout(16, 64, 16)
    >>> atom.tv_layout_src, atom.tv_layout_dst
    ((16,4):(4,1), (16,(1,4)):(1,(1,16)))
    """
    if min(granularity, bits, val_bits) < 1 or bits % granularity or bits % val_bits:
        raise LayoutError(
            f"a read of {bits} bits does not hold whole units of {granularity} bits and whole elements of "
            f"{val_bits} bits. Use elements of {granularity} bits."
        )
    loaded = Layout((16, bits), (bits, 1))
    received = Layout((16, (granularity, bits // granularity)), (granularity, (1, 16 * granularity)))
    src, dst = (join_elements(side, val_bits) for side in (loaded, received))
    return CopyAtomLayout(Layout(16, 1), src, dst, dst, bits, val_bits)


@dataclass(frozen=True)
class MmaAtomLayout:
    """The operands of one matrix instruction: TV layouts of A as (M, K), B as (N, K), and C as (M, N)."""

    thr_layout: Layout
    shape_mnk: tuple[int, int, int]
    tv_layout_a: Layout
    tv_layout_b: Layout
    tv_layout_c: Layout

    def tv_layout(self, operand: Operand) -> Layout:
        """Return the TV layout of the operand "A", "B" or "C"."""
        return {"A": self.tv_layout_a, "B": self.tv_layout_b, "C": self.tv_layout_c}[operand]


def _require_known(value: object, role: str) -> None:
    if not is_static(value):
        raise LayoutError(f"the {role} {value} has run-time entries. Build it from known integers.")


def _require_modes(layout: AnyLayout, count: int, role: str) -> None:
    if rank(outermost(layout, role)) < count:
        raise LayoutError(
            f"{role} needs a tensor of rank {count} or more, but {layout} has rank {rank(layout)}. "
            "Give the tensor a mode for each mode of the tile."
        )


def _extents(tiler: tuple[Tiler, ...]) -> tuple[Any, ...]:
    return tuple(size(map_leaves(size, mode)) for mode in tiler)


@memoised
def make_layout_tv(thr_layout: Layout, val_layout: Layout) -> tuple[IntTuple, Layout]:
    """Give each thread of `thr_layout` a block of `val_layout`, and return the tile's shape and its TV layout.

    >>> make_layout_tv(Layout((4, 8), (8, 1)), Layout((1, 8), (8, 1)))
    ((4, 64), ((8,4),8):((32,1),4))
    """
    for layout, role in ((thr_layout, "thread layout"), (val_layout, "value layout")):
        _require_known(require_layout(layout, "make_layout_tv"), role)
        if size(right_inverse(layout)) != size(layout):
            raise LayoutError(
                f"the {role} {layout} does not count from 0 to {size(layout) - 1}. Use a compact layout, "
                "such as make_ordered_layout gives."
            )
    owners = raked_product(thr_layout, val_layout)
    thread_and_value = make_ordered_layout((size(thr_layout), size(val_layout)), 0)
    return int_tuple_product_each(owners.shape), composition(right_inverse(owners), thread_and_value)


@dataclass(frozen=True)
class TiledCopyLayout:
    """A copy atom repeated over threads and values, as `layout_tv` says, to cover the tile `tile_mn`.

    >>> copy = make_tiled_copy_tv(copy_atom_layout(64, 16), Layout((4, 8), (8, 1)), Layout((1, 8), (8, 1)))
    >>> copy.partition_src(Layout((8, 128), (128, 1)), 9)
    (((4,2),2,2):((1,4),512,64), 136)
    """

    atom: CopyAtomLayout
    layout_tv: Layout
    tile_mn: Tile

    is_static = True

    def __post_init__(self) -> None:
        if not isinstance(self.tile_mn, Tile):
            object.__setattr__(self, "tile_mn", Tile(self.tile_mn))
        _require_known(require_layout(self.layout_tv, "a tiled copy"), "thread-value layout")
        _require_known(self.tile_mn, "tile")
        if rank(self.layout_tv) != 2:
            raise LayoutError(
                f"the thread-value layout {self.layout_tv} has rank {rank(self.layout_tv)}, but needs rank 2. "
                "Group its modes as (threads, values)."
            )
        if None in flatten(self.tile_mn.modes):
            raise LayoutError(f"the tile {self.tile_mn} of a tiled copy holds None. Give an extent for each mode.")
        have, need = (int_tuple_product_each(tv.shape) for tv in (self.layout_tv, self.atom.tv_layout_ref))
        for what, given, needed in zip(("threads", "values for each thread"), have, need, strict=True):
            if given % needed:
                raise LayoutError(
                    f"the thread-value layout {self.layout_tv} has {given} {what}, but one {self.atom.bits}-bit copy "
                    f"takes {needed}. Use a multiple of {needed}, or a narrower copy atom."
                )

    @cached_property
    def tiled_tv_layout_src(self) -> Layout:
        """(thread, (value in an atom, atom)) to the position in the tile that is read."""
        return self._tiled_tv_layout(self.atom.tv_layout_src)

    @cached_property
    def tiled_tv_layout_dst(self) -> Layout:
        """(thread, (value in an atom, atom)) to the position in the tile that is written."""
        return self._tiled_tv_layout(self.atom.tv_layout_dst)

    def _tiled_tv_layout(self, side: Layout) -> Layout:
        tile = make_ordered_layout(_extents(self.tile_mn.modes), 0)
        return concat(_spread_copy(self, side, tile).modes[:2])

    def partition_src(self, layout: L, thread: Integer) -> tuple[L, IntTuple]:
        """Return the layout, ((value in an atom, atom), tiles...), and the offset of what `thread` reads."""
        return self._partition(self.atom.tv_layout_src, layout, thread)

    def partition_dst(self, layout: L, thread: Integer) -> tuple[L, IntTuple]:
        """Return the layout, ((value in an atom, atom), tiles...), and the offset of what `thread` writes."""
        return self._partition(self.atom.tv_layout_dst, layout, thread)

    def _partition(self, side: Layout, layout: L, thread: Integer) -> tuple[L, IntTuple]:
        _require_modes(layout, rank(self.tile_mn), "a tiled copy")
        spread = on_outermost(layout, "a tiled copy", lambda plain: _spread_copy(self, side, plain))
        return slice_and_offset(spread, (thread, None, (None,) * rank(layout)))

    def retile(self, layout: L) -> L:
        """Regroup a fragment, (values, repeats...), that was partitioned in another way, as this copy partitions."""
        _require_modes(layout, 1 + rank(self.tile_mn), "retile")
        return on_outermost(layout, "retile", lambda plain: _retile(self, plain))


@memoised
def _spread_copy(copy: TiledCopyLayout, side: Layout, layout: Layout) -> Layout:
    """Arrange a tensor as (thread, (value in an atom, atom), (tiles...)), for one side of the copy."""
    ref = copy.atom.tv_layout_ref
    one_atom, atoms = zipped_divide(copy.layout_tv, int_tuple_product_each(ref.shape)).modes
    one_atom = composition(one_atom, composition(right_inverse(ref), side))
    threads, values = (concat(pair) for pair in zip(one_atom.modes, atoms.modes, strict=True))
    tile, tiles = zipped_divide(layout, copy.tile_mn).modes
    return concat((*composition(tile, coalesce(concat((threads, values)), (1, (1, 1)))).modes, tiles))


@memoised
def _retile(copy: TiledCopyLayout, fragment: Layout) -> Layout:
    threads = size(copy.layout_tv.modes[0])
    run = size(fragment.modes[0])
    if not isinstance(threads, int) or not isinstance(run, int):
        raise LayoutError(f"retile needs a fragment whose first mode is known, but got {fragment}.")
    # The first mode of the fragment is a run of a thread's values. Find which run lies at each place of the tile.
    owners = composition(right_inverse(copy.layout_tv), make_ordered_layout(_extents(copy.tile_mn.modes), 0))
    runs = join_elements(owners, threads * run)
    values = zipped_divide(logical_product(Layout(run, 1), right_inverse(runs)), size(copy.atom.tv_layout_ref.modes[1]))
    tile, tiles = zipped_divide(fragment, (run, *wrap(int_tuple_product_each(runs.shape)))).modes
    return concat((composition(tile, values), *tiles.modes[1:]))


def make_tiled_copy_tv(atom: CopyAtomLayout, thr_layout: Layout, val_layout: Layout) -> TiledCopyLayout:
    """Return the tiled copy in which each thread of `thr_layout` moves a block of `val_layout`."""
    shape, layout_tv = make_layout_tv(thr_layout, val_layout)
    return TiledCopyLayout(atom, layout_tv, Tile(shape))


@dataclass(frozen=True)
class TiledMmaLayout:
    """A matrix instruction repeated over groups of threads along M, N and K, as `atom_layout` numbers them.

    `permutation` has a tiler for each of M, N and K, which enlarges the tile or reorders it. `None` does neither.

    >>> one = Layout((1, 1), (1, 1))
    >>> mma = TiledMmaLayout(MmaAtomLayout(Layout(1, 1), (1, 1, 1), one, one, one), Layout((2, 4, 1), (4, 1, 0)))
    >>> mma.partition("C", Layout((6, 8), (8, 1)), 5)
    ((1,3,2):(0,16,4), 9)
    """

    atom: MmaAtomLayout
    atom_layout: Layout
    permutation: Tile = _UNPERMUTED

    is_static = True

    def __post_init__(self) -> None:
        given: Any = self.permutation
        object.__setattr__(self, "permutation", _UNPERMUTED if given is None else Tile(given))
        for value, role in (
            (require_layout(self.atom_layout, "a tiled MMA"), "atom layout"),
            (self.permutation, "permutation"),
        ):
            _require_known(value, role)
            if rank(value) != 3:
                raise LayoutError(
                    f"the {role} {value} has rank {rank(value)}, but needs rank 3. Give a mode for each of M, N and K."
                )

    @cached_property
    def thr_layout_vmnk(self) -> Layout:
        """(thread in an atom, atom along M, along N, along K) to the thread's index."""
        return tiled_product(self.atom.thr_layout, self.atom_layout)

    @cached_property
    def _tilers(self) -> tuple[Tiler, ...]:
        axes = zip(self.permutation.modes, self.atom.shape_mnk, self.atom_layout.modes, strict=True)
        return tuple(extent * size(atoms) if tiler is None else tiler for tiler, extent, atoms in axes)

    @cached_property
    def tile_size_mnk(self) -> tuple[int, ...]:
        """The extents of the tile."""
        return _extents(self._tilers)

    def tile_shape(self, operand: Operand) -> tuple[int, ...]:
        """Return the extents of one operand's tile."""
        return _pick(self.tile_size_mnk, operand)

    def tiled_tv_layout(self, operand: Operand) -> Layout:
        """Return the TV layout of one operand's tile."""
        return _tiled_mma_tv_layout(self, operand)

    def partition(self, operand: Operand, layout: L, thread: Integer) -> tuple[L, IntTuple]:
        """Return the layout, (value in an atom, repeats of each mode...), and the offset of what `thread` holds."""
        role = f"operand {operand} of a tiled MMA"
        _require_modes(layout, 2, role)
        lane, *atoms = get_flat_coord(thread, self.thr_layout_vmnk)
        spread = on_outermost(layout, role, lambda plain: _spread_mma(self, operand, plain))
        return slice_and_offset(spread, ((lane, _pick(atoms, operand)), (None, (None,) * rank(layout))))

    def partition_shape(self, operand: Operand, shape: IntTupleLike) -> IntTuple:
        """Return the shape that `partition` gives a tensor of `shape`."""
        return self.partition(operand, make_ordered_layout(make_int_tuple(shape), 0), 0)[0].shape

    def fragment_layout(self, operand: Operand, layout: AnyLayout, stages: int | None = None) -> Layout:
        """Return the layout of the registers for a thread's part of a whole tensor.

        `stages` becomes a last mode, in place of any that the tensor has beyond its first two.
        """
        part = self.partition(operand, layout, 0)[0]
        if stages is None:
            return make_fragment_layout_like(part)
        if not isinstance(stages, int) or stages < 1:
            raise LayoutError(f"a fragment cannot have {stages} stages. Use a known integer of at least 1.")
        fragment = make_fragment_layout_like(take(part, 0, 3))
        return append(fragment, Layout(stages, size(fragment)) if stages > 1 else UNIT)


def _pick(mnk: Sequence[_T], operand: Operand) -> tuple[_T, ...]:
    if operand not in _AXES:
        raise LayoutError(f"{operand!r} is not an operand of an MMA. Use 'A', 'B' or 'C'.")
    return tuple(mnk[axis] for axis in _AXES[operand])


@memoised
def _spread_mma(mma: TiledMmaLayout, operand: Operand, layout: Layout) -> Layout:
    """Arrange a tensor as ((thread in an atom, (atoms along its two axes)), (value in an atom, (repeats...)))."""
    permuted = logical_divide(layout, _pick(mma._tilers, operand))
    one_atom, atoms = zipped_divide(permuted, _pick(mma.atom.shape_mnk, operand)).modes
    lanes, values = composition(one_atom, mma.atom.tv_layout(operand)).modes
    groups, repeats = zipped_divide(atoms, _pick(int_tuple_product_each(mma.atom_layout.shape), operand)).modes
    return concat((concat((lanes, groups)), concat((values, repeats))))


@memoised
def _tiled_mma_tv_layout(mma: TiledMmaLayout, operand: Operand) -> Layout:
    threads, values = _spread_mma(mma, operand, make_ordered_layout(mma.tile_shape(operand), 0)).modes
    lanes, groups = threads.modes
    # The groups along the axis that the operand lacks all hold the same elements.
    along = dict(zip(_AXES[operand], groups.modes, strict=True))
    vmnk = concat((lanes, *(along.get(axis, Layout(size(mode), 0)) for axis, mode in enumerate(mma.atom_layout.modes))))
    return concat((composition(vmnk, right_inverse(mma.thr_layout_vmnk)), values))


def make_tiled_copy_for(operand: Operand, atom: CopyAtomLayout, mma: TiledMmaLayout) -> TiledCopyLayout:
    """Return the tiled copy that gives each thread the elements of `operand` that `mma` needs it to hold."""
    tile = Tile(tuple(Layout(extent, 1) for extent in mma.tile_shape(operand)))
    return TiledCopyLayout(atom, mma.tiled_tv_layout(operand), tile)
