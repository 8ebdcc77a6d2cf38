"""What only CDNA 5 (gfx1250) has."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn, cast

from flydsl._mlir import ir
from flydsl.compat import deferred
from flydsl.expr._copy_atoms import CopyAtom, TileOperation, make_copy_atom
from flydsl.expr._tensor import Tensor
from flydsl.expr.enum import AddressSpace
from flydsl.expr.numeric import Boolean, Int32, Int64, Numeric
from flydsl.expr.rocdl import _data_mover
from flydsl.expr.rocdl._builders import builder
from flydsl.expr.rocdl._data_mover import MOST_AXES, UNBOUNDED, Move, Place, address_of, as_extent
from flydsl.expr.rocdl._matrix import WMMAScale
from flydsl.expr.rocdl._targets import require, warn
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.conversion import as_ir_value
from flydsl.expr.values.entries import entry_number
from flydsl.expr.values.handles import expect
from flydsl.expr.values.vector import Vector
from flydsl.layout import Layout
from flydsl.targets import CDNA5
from flydsl.trace.builder import emit

__all__ = ["TDM", "WMMAScale", "make_tdm_atom"]

_OWN_STRIDE = -(2**31)  # stands for the stride in the layout of the global tile


@dataclass(frozen=True, eq=False, repr=False)
class CopyOpGFX1250TDMType(TileOperation):
    """Copies the tile that the global side's layout gives. In LDS it is row-major, from the other side's start."""

    rank: int
    num_warps: int
    pad_interval: int = 0
    pad_amount: int = 0
    cache_modifier: int = 0
    atomic_barrier: bool = False
    early_timeout: bool = False

    @property
    def fields(self) -> Mapping[str, Numeric]:  # type: ignore[override]
        """`imm_offset` counts bytes of global memory. The extents and strides count elements, outermost first."""
        return {
            "workgroup_mask": Int32(0),
            "imm_offset": Int64(0),
            **{f"extent_{axis}": Int32(UNBOUNDED) for axis in range(self.rank)},
            **{f"stride_{axis}": Int64(_OWN_STRIDE) for axis in range(self.rank - 1)},
        }

    def require(self) -> None:
        """Raise unless the target has a tensor data mover."""
        _data_mover.require_data_mover()

    def _axes(self, tile: Tensor) -> list[tuple[int, Numeric]]:
        """The size and the stride of each."""
        leaves = tile._plain.leaves if isinstance(tile._plain, Layout) else []
        if len(leaves) != self.rank or not all(isinstance(size, int) for size, _ in leaves):
            raise ValueError(
                f"{self} copies a tile of {self.rank} axes whose sizes are known at compile time, not {tile}."
            )
        size, stride = leaves[-1]
        contiguous = [extent != 1 and isinstance(step, int) and step == 1 for extent, step in leaves]
        if size != 1 and not contiguous[-1]:
            need = "the tensor data mover needs neighbouring elements along the last axis"
            cure = "Pass a tensor whose rows are contiguous, or make a view whose last stride is the constant 1."
            if isinstance(stride, int) or any(contiguous):
                raise ValueError(f"{need}, unlike {tile}. {cure}")
            warn(f"{need}, and copies the wrong ones unless the last stride of {tile} is 1. {cure}")
        return [(cast("int", size), Int64(entry_number(stride))) for size, stride in leaves]

    def _contradicts(self, near: Tensor, sizes: Sequence[int], width: int) -> bool:
        """Whether a view of LDS puts the tile's elements elsewhere. Kernels often use a dense one for a padded tile."""
        layout = near._plain
        if near.pointer._swizzle.mask or not isinstance(layout, Layout):
            return True
        if not layout.is_static or near.dtype.width != width or [size for size, _ in layout.leaves] != [*sizes]:
            return False
        axes = [axis for axis, size in enumerate(sizes) if size > 1]
        dense = [math.prod(sizes[axis + 1 :]) for axis in axes]
        padded = [step + step // self.pad_interval * self.pad_amount for step in dense] if self.pad_interval else dense
        return [layout.leaves[axis][1] for axis in axes] not in (dense, padded)

    def _check_lds(self, near: Tensor, sizes: Sequence[int], width: int) -> None:
        if not self._contradicts(near, sizes, width):
            return
        gap = self.pad_amount if self.pad_interval else 0
        gaps = f"a gap of {gap} after every {self.pad_interval} elements" if gap else "no gaps"
        warn(
            f"the tensor data mover keeps this tile in LDS row-major, with {gaps}, and not as {near} says. Give the "
            "atom the view's padding as `pad_interval` and `pad_amount`, or change the view."
        )

    def copy_tile(self, atom: CopyAtom, src: Tensor, dst: Tensor) -> None:
        """Start this wave's share of the transfer. It is a store if the source is in LDS."""
        stores, values = src.address_space is AddressSpace.Shared, atom.values
        far, near = (dst, src) if stores else (src, dst)
        address = address_of(far, AddressSpace.Global) + Int64(values["imm_offset"])
        sizes, own_strides = zip(*self._axes(far), strict=True)
        self._check_lds(near, sizes, far.dtype.width)
        given = [Int64(values[f"stride_{axis}"]) for axis in range(self.rank - 1)]
        unset = Int64(_OWN_STRIDE)
        move = Move(
            address,
            Int32(address_of(near, AddressSpace.Shared)),
            far.dtype.width // 8,
            sizes,
            extents=[values[f"extent_{axis}"] for axis in range(self.rank)],
            strides=[Boolean(each == unset).select(own, each) for each, own in zip(given, own_strides, strict=False)],
            pad_interval=self.pad_interval,
            pad_amount=self.pad_amount,
            workgroup_mask=0 if stores else values["workgroup_mask"],
            atomic_barrier=self.atomic_barrier,
            early_timeout=self.early_timeout,
        ).share_of_wave(self.num_warps)
        _data_mover.start((move.for_store() if stores else move).groups(), self.cache_modifier, stores=stores)

    def __str__(self) -> str:
        flags = f"barrier = {self.atomic_barrier}, timeout = {self.early_timeout}".lower()
        return (
            f"!fly_rocdl.gfx1250.tdm<rank = {self.rank}, warps = {self.num_warps}, "
            f"pad = {self.pad_interval}, {self.pad_amount}, cache = {self.cache_modifier}, {flags}>"
        )


def TDM(
    rank: int,
    num_warps: int,
    pad_interval: int = 0,
    pad_amount: int = 0,
    cache_modifier: int = 0,
    atomic_barrier: bool = False,
    early_timeout: bool = False,
) -> CopyOpGFX1250TDMType:
    """A copy of a whole tile between global memory and LDS, which `num_warps` waves start together.

    In LDS, `pad_amount` elements are skipped after every `pad_interval`. `tdm_ops.tensor_wait` waits for the copy.
    """
    if not 1 <= rank <= MOST_AXES or num_warps < 1:
        raise ValueError(f"`rank` is from 1 to {MOST_AXES} and `num_warps` is positive, not {rank} and {num_warps}.")
    flags = bool(atomic_barrier), bool(early_timeout)
    return CopyOpGFX1250TDMType(rank, num_warps, pad_interval, pad_amount, cache_modifier, *flags)


def make_tdm_atom(
    tensor: Tensor,
    tensor_extents: Sequence[IntLike | None],
    strides: Sequence[IntLike | None] | None = None,
    *,
    num_warps: int,
    pad_interval: int = 0,
    pad_amount: int = 0,
    cache_modifier: int = 0,
    atomic_barrier: bool = False,
    early_timeout: bool = False,
) -> CopyAtom:
    """A `TDM` atom for tiles like `tensor`.

    Beyond `tensor_extents`, which count from the tile's start, a load gives zeros and a store writes nothing. None is
    no limit there, and among the `strides` it is the tile's own.
    """
    extents = list(tensor_extents)
    if strides is not None and len(strides) != len(extents):
        raise ValueError(f"there are {len(extents)} extents but {len(strides)} strides. Give one of each for an axis.")
    if strides and isinstance(strides[-1], int) and strides[-1] != 1:
        raise ValueError(f"the tensor data mover needs neighbouring elements in a row, but `strides` is {strides}.")
    operation = TDM(len(extents), num_warps, pad_interval, pad_amount, cache_modifier, atomic_barrier, early_timeout)
    fields: dict[str, Numeric] = {
        f"extent_{axis}": as_extent(each) for axis, each in enumerate(extents) if each is not None
    }
    fields |= {f"stride_{axis}": Int64(each) for axis, each in enumerate((strides or ())[:-1]) if each is not None}
    return make_copy_atom(operation, expect(tensor, Tensor, "the tile of make_tdm_atom").dtype).set_value(fields)


def lds_transpose_load(result_type: ir.Type, lds_memref: Place, elem_offset: IntLike, elem_bytes: int) -> Vector:
    """Each lane reads eight elements of 16 bits from LDS, and each group of eight lanes transposes what it read."""
    require("transposing read of 128 bits", (CDNA5,), "Transpose while writing to LDS.")
    address = Int32(address_of(lds_memref, AddressSpace.Shared)) + Int32(elem_offset) * elem_bytes
    pointer = emit("llvm.inttoptr", (address.ir_value(),), ir.Type.parse("!llvm.ptr<3>"))
    return as_ir_value(builder("ds_load_tr16_b128")(result_type, pointer))


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., NoReturn]:
        return deferred.__getattr__(name)
