"""The descriptors of gfx1250's tensor data mover, which copies a tile between global memory and LDS by itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from flydsl._mlir import ir
from flydsl.expr._pointer import Pointer, ptrtoint
from flydsl.expr._tensor import Tensor
from flydsl.expr.enum import AddressSpace
from flydsl.expr.numeric import Int32, Int64, Uint32, Uint64, as_numeric
from flydsl.expr.rocdl._builders import known
from flydsl.expr.rocdl._instructions import wave_id
from flydsl.expr.rocdl._targets import require
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.conversion import as_ir_value
from flydsl.expr.values.handles import behind
from flydsl.expr.values.vector import Vector
from flydsl.targets import CDNA5
from flydsl.trace.builder import emit, i32, intrinsic
from flydsl.trace.state import current_kernel

Place: TypeAlias = "Tensor | Pointer"  # or one of MLIR's memrefs or addresses

MOST_AXES = 5
UNBOUNDED = 2**31 - 1  # an extent that no tile reaches
_LARGEST_TILE = 2**16 - 1  # along one axis
_ADDRESS_KIND = 2 << 30  # in the upper word of the global address
_GENERIC_AS_GLOBAL = (AddressSpace.Generic, AddressSpace.Global)

# The fields of each axis, innermost first, as (first bit, bits) in the 16 words that follow the addresses.
_EXTENTS = ((48, 32), (80, 32), (256, 32), (288, 32), (432, 32))
_TILE = ((112, 16), (128, 16), (144, 16), (368, 16), (464, 16))
_STRIDES = ((160, 48), (208, 48), (320, 48), (384, 48))  # from the second axis on


def require_data_mover() -> None:
    """Raise unless the target has one."""
    require("tensor data mover", (CDNA5,), "Copy with fx.copy and a buffer or universal atom.")


def address_of(place: Place, space: AddressSpace) -> Int64:
    """Where a tensor, a pointer or one of MLIR's memrefs starts."""
    found = behind(place)
    if isinstance(found, (Tensor, Pointer)):
        pointer = found.pointer if isinstance(found, Tensor) else found
        if pointer.address_space is not space and (pointer.address_space, space) != _GENERIC_AS_GLOBAL:
            raise TypeError(
                f"the tensor data mover needs {space} memory here, not {found}. It takes no buffer and no registers."
            )
        return Int64(ptrtoint(pointer))
    value = as_ir_value(found)
    if isinstance(value.type, ir.MemRefType):
        return Int64(emit("memref.extract_aligned_pointer_as_index", (value,), ir.IndexType.get()))
    if not str(value.type).startswith("!llvm.ptr"):
        raise TypeError(f"the tensor data mover needs a tensor or a pointer in {space} memory, not a {value.type}.")
    return Int64(emit("llvm.ptrtoint", (value,), Int64.ir_type))


def compute_padding_encoding(pad_interval_elems: int, pad_amount_elems: int, elem_bits: int = 16) -> tuple[int, int]:
    """A descriptor's two fields for a gap of `pad_amount_elems` in LDS after every `pad_interval_elems` elements.

    >>> compute_padding_encoding(64, 8, 16)
    (4, 3)
    """
    if not (pad_interval_elems and pad_amount_elems):
        return 0, 0
    interval, amount = pad_interval_elems * elem_bits / 32, pad_amount_elems * elem_bits / 32
    if interval not in [2 << n for n in range(8)] or amount not in range(1, 129):
        raise ValueError(
            f"a gap of {4 * amount:g} bytes after every {4 * interval:g} cannot be described. `pad_interval` must come "
            "to a power of two from 8 to 1024 bytes, and `pad_amount` to a multiple of 4 bytes, up to 512."
        )
    return int(interval).bit_length() - 2, int(amount) - 1


def compute_warp_distribution(block_shape: Sequence[int], num_warps: int) -> tuple[list[int], list[int]]:
    """How many waves share each axis of a tile, and the shape of one's share. The outer axes are cut first.

    >>> compute_warp_distribution((4, 64), 8)
    ([4, 2], [1, 32])
    """
    if num_warps < 1 or min(block_shape) < 1:
        raise ValueError(f"`num_warps` is {num_warps} and the tile is {tuple(block_shape)}, but all must be positive.")
    left, waves = 1 << num_warps.bit_length() - 1, []
    for size in block_shape[:-1]:
        waves.append(min(left, 1 << size.bit_length() - 1))
        left //= waves[-1]
    waves.append(left)
    return waves, [-(-size // count) for size, count in zip(block_shape, waves, strict=True)]


def _smaller(a: Int32, b: int) -> Int32:
    return Int32((a < b).select(a, Int32(b)))


def as_extent(extent: IntLike, start: IntLike = 0) -> Int32:
    """How much of an extent is left after `start`, held to what a descriptor can say."""
    if as_numeric(extent).width <= 32 and not (isinstance(extent, int) and extent > UNBOUNDED):
        rest = Int32(extent) - Int32(start)
        return Int32((rest > 0).select(rest, Int32(0)))
    wide = Int64(extent) - Int64(start)
    return Int32((wide > 0).select((wide < UNBOUNDED).select(wide, Int64(UNBOUNDED)), Int64(0)))


def _vector(words: Sequence[IntLike]) -> ir.Value:
    return as_ir_value(Vector.from_elements([Int32(word) for word in words], Int32))


def address_group(first_word: IntLike, lds_address: IntLike, address: IntLike) -> ir.Value:
    """A descriptor's first group."""
    return _vector([first_word, lds_address, address, Uint32(Int64(address) >> 32) | _ADDRESS_KIND])


@dataclass(frozen=True)
class Move:
    """One tile's way between two addresses. The axes are listed outermost first, and count elements."""

    address: Int64
    lds_address: Int32
    element_bytes: int
    tile: Sequence[IntLike]
    extents: Sequence[IntLike]  # from the tile's start. Beyond them a load gives zeros, and a store writes nothing
    strides: Sequence[IntLike]  # of all axes but the innermost
    pad_interval: int = 0
    pad_amount: int = 0
    workgroup_mask: IntLike = 0
    is_enabled: IntLike = 1
    atomic_barrier: bool = False
    early_timeout: bool = False

    def __post_init__(self) -> None:
        require_data_mover()
        if self.element_bytes not in (1, 2, 4, 8):
            raise ValueError(
                f"the tensor data mover moves elements of 1, 2, 4 or 8 bytes, not {self.element_bytes}. "
                "Recast the tensors to one of those."
            )
        for stride in map(Int64, self.strides):
            if stride.is_static() and int(stride) < 0:
                raise ValueError(f"the tensor data mover cannot run backwards, but a stride is {stride}.")

    @property
    def _is_padded(self) -> bool:
        return bool(self.pad_interval and self.pad_amount)

    def share_of_wave(self, waves: int) -> Move:
        """This wave's part, if each run of `waves` waves moves the tile together."""
        tile = [known(size, "the shape of a tile") for size in self.tile]
        counts, share = compute_warp_distribution(tile, waves)
        if waves == 1:
            return replace(self, extents=[as_extent(extent) for extent in self.extents])
        self._check_share(tile, share, waves)
        kernel = current_kernel("the tensor data mover")
        kernel.fewest_waves = max(kernel.fewest_waves, math.prod(counts))
        index = rest = Uint32(wave_id()) % waves
        enabled = Int32(self.is_enabled) & Int32(index < math.prod(counts)) if waves & waves - 1 else self.is_enabled
        sizes, extents, step, position = list[IntLike](), list[IntLike](), Int64(0), Int32(0)
        for size, count, part, extent, stride in zip(
            tile, counts, share, self.extents, (*self.strides, 1), strict=True
        ):
            start, rest = (Int32(rest % count * part), rest // count) if count > 1 else (Int32(0), rest)
            sizes.append(part if count * part == size else _smaller(as_extent(size, start), part))
            if count * part != size:  # a size of 0 would mean one axis fewer
                enabled = Int32(enabled) & Int32(start < size)
            extents.append(as_extent(extent, start))
            step, position = step + Int64(start) * Int64(stride), position * size + start
        if self._is_padded:
            position += Int32(Uint32(position) // self.pad_interval) * self.pad_amount
        return replace(
            self,
            address=self.address + step * self.element_bytes,
            lds_address=self.lds_address + position * self.element_bytes,
            tile=sizes,
            extents=extents,
            is_enabled=enabled,
        )

    def _check_share(self, tile: Sequence[int], share: Sequence[int], waves: int) -> None:
        """One instruction fills one run of LDS, and counts for the padding from its own start."""
        innermost_cut = max((axis for axis, size in enumerate(tile) if share[axis] != size), default=0)
        elements, whole = math.prod(share), math.prod(tile[innermost_cut:])
        is_aligned = not self._is_padded or any(
            elements % unit == 0 and (innermost_cut == 0 or whole % unit == 0) and self.pad_interval % unit == 0
            for unit in (self.pad_interval, elements)
        )
        if math.prod(share[:innermost_cut]) > 1 or not is_aligned:
            raise ValueError(
                f"{waves} waves cannot share a tile of {tuple(tile)}: a part of {tuple(share)} is not one run of LDS"
                f"{' between the gaps' * self._is_padded}. Use fewer waves, or a power of two as the number of rows."
            )

    def for_store(self) -> Move:
        """A store does not skip gaps. So each row grows by its gap, which then lies beyond the extent."""
        if not self._is_padded:
            return self
        row = Int32(self.tile[-1])
        if not row.is_static() or int(row) != self.pad_interval:
            raise ValueError(
                f"a store can skip only a gap after each whole row, but `pad_interval` is {self.pad_interval} and a "
                f"wave's rows have {row} elements. Make them equal."
            )
        return replace(
            self,
            tile=[*self.tile[:-1], int(row) + self.pad_amount],
            extents=[*self.extents[:-1], _smaller(Int32(self.extents[-1]), int(row))],
            pad_interval=0,
            pad_amount=0,
        )

    def groups(self) -> list[ir.Value]:
        """The four groups of the descriptor."""
        for size in map(Int32, self.tile):
            if size.is_static() and not 0 <= int(size) <= _LARGEST_TILE:
                raise ValueError(f"a wave moves at most {_LARGEST_TILE} elements along an axis, not {size}.")
        interval, amount = compute_padding_encoding(self.pad_interval, self.pad_amount, 8 * self.element_bytes)
        flags = self.atomic_barrier << 18 | self._is_padded << 20 | self.early_timeout << 21
        settings = self.element_bytes.bit_length() - 1 << 16 | flags | interval << 22 | amount << 25
        words = [Uint32(settings) | Uint32(self.workgroup_mask) & 0xFFFF, *[Uint32(0)] * 15]
        for fields, values in ((_EXTENTS, self.extents), (_TILE, self.tile), (_STRIDES, self.strides)):
            for (first, count), value in zip(fields, reversed(values), strict=False):
                bits = (Uint64(Int64(value)) & (1 << count) - 1) << first % 32
                words[first // 32] |= Uint32(bits)
                if first % 32 + count > 32:
                    words[first // 32 + 1] |= Uint32(bits >> 32)
        addresses = address_group(self.is_enabled, self.lds_address, self.address)
        return [addresses, _vector(words[:8]), _vector(words[8:12]), _vector(words[12:])]


def index_groups(indices: Sequence[IntLike], bits: int) -> list[ir.Value]:
    """The last two groups of a descriptor that lists its rows."""
    words = [Uint32(0)] * 8
    for place, index in enumerate(indices):
        if isinstance(index, int) and index >= 1 << bits:
            raise ValueError(f"row {index} cannot be listed with an `index_size` of {bits} bits.")
        words[place * bits // 32] |= (Uint32(index) & (1 << bits) - 1) << place * bits % 32
    return [_vector(words[:4]), _vector(words[4:])]


def start(groups: Sequence[ir.Value], cache_policy: IntLike, *, stores: bool) -> None:
    """Issue one transfer. The groups that are left out are zeros."""
    require_data_mover()
    current_kernel("the tensor data mover")
    unused = [_vector([0] * count) for count in (4, 8, 4, 4, 8)[len(groups) :]]
    operands = [*map(as_ir_value, groups), *unused, i32(known(cache_policy, "the cache policy"))]
    intrinsic("llvm.amdgcn.tensor.store.from.lds" if stores else "llvm.amdgcn.tensor.load.to.lds", operands)
