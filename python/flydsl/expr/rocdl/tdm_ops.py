"""gfx1250's tensor data mover, by descriptors that a kernel builds, moves along and issues itself."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

from flydsl._mlir import ir
from flydsl.expr.enum import AddressSpace
from flydsl.expr.gpu import thread_idx
from flydsl.expr.numeric import Int32, Int64, Uint32, Uint64
from flydsl.expr.rocdl import _data_mover
from flydsl.expr.rocdl._builders import known
from flydsl.expr.rocdl._data_mover import (
    UNBOUNDED,
    Move,
    Place,
    address_of,
    as_extent,
    compute_padding_encoding,
    compute_warp_distribution,
    require_data_mover,
)
from flydsl.expr.rocdl._waits import unfinished
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.conversion import as_ir_value
from flydsl.expr.values.vector import Vector
from flydsl.trace.builder import create, emit, i32, intrinsic

__all__ = [
    "TDMDescriptor2D", "TDMGatherDescriptor", "add_addr_with_carry", "compute_padding_encoding",
    "compute_warp_distribution", "l2_prefetch_tile", "make_tensor_descriptor_2d", "make_tensor_gather_descriptor",
    "make_tensor_gather_dgroup0", "tensor_load_2d", "tensor_load_gather", "tensor_store_2d", "tensor_store_gather",
    "tensor_wait", "update_tensor_descriptor_2d_addr64", "update_tensor_descriptor_2d_addr_lo",
    "update_tensor_descriptor_2d_addr_lo_hi", "update_tensor_descriptor_2d_lds_addr",
    "update_tensor_gather_descriptor_addr64", "update_tensor_gather_descriptor_addr_lo",
    "update_tensor_gather_descriptor_addr_lo_hi",
]  # fmt: skip

PREFETCH_SCOPE_SE, PREFETCH_SCOPE_DEVICE = 8, 16
_LDS_WORD, _LOW_WORD, _HIGH_WORD = 1, 2, 3  # of the first group


@dataclass
class TDMDescriptor2D:
    """A tile's transfer: four words that hold the addresses, and eight that hold the shape."""

    dgroup0: ir.Value
    dgroup1: ir.Value


@dataclass
class TDMGatherDescriptor:
    """A transfer of listed rows. The last two groups hold their numbers."""

    dgroup0: ir.Value
    dgroup1: ir.Value
    dgroup2: ir.Value
    dgroup3: ir.Value


_Descriptor = TypeVar("_Descriptor", TDMDescriptor2D, TDMGatherDescriptor)


def _lds_address(lds_memref: Place, lds_byte_offset: IntLike | None) -> Int32:
    return Int32(address_of(lds_memref, AddressSpace.Shared)) + Int32(0 if lds_byte_offset is None else lds_byte_offset)


def _corner(tensor: Place, offsets: Sequence[IntLike], strides: Sequence[IntLike], element_bytes: int) -> Int64:
    elements = sum(Int64(offset) * Int64(stride) for offset, stride in zip(offsets, strides, strict=True))
    return address_of(tensor, AddressSpace.Global) + elements * element_bytes


def make_tensor_descriptor_2d(
    global_ptr: Place,
    lds_memref: Place,
    global_offset: Sequence[IntLike],
    tensor_shape: Sequence[IntLike],
    strides: Sequence[IntLike],
    tile_shape: Sequence[int],
    elem_bytes: int = 2,
    pad_interval: int = 0,
    pad_amount: int = 0,
    num_warps: int = 1,
    cache_policy: int = 0,
    pred: IntLike = 1,
    workgroup_mask: IntLike = 0,
    lds_byte_offset: IntLike | None = None,
    for_store: bool = False,
    atomic_barrier_enable: bool = False,
    early_timeout: bool = False,
    oob_outer_bound: IntLike | None = None,
    oob_inner_bound: IntLike | None = None,
) -> TDMDescriptor2D:
    """Describe this wave's part of the tile that starts at row and column `global_offset`.

    Only `oob_outer_bound`, a number of rows of the tensor, and `oob_inner_bound`, a number of columns of the tile,
    limit what is touched. `tensor_shape` does not, and the cache policy is the one that the transfer is issued with.
    """
    if known(strides[1], "the stride along a row") != 1:
        raise ValueError(f"the tensor data mover needs neighbouring elements in a row, but `strides` is {strides}.")
    rows = UNBOUNDED if oob_outer_bound is None else as_extent(oob_outer_bound, global_offset[0])
    move = Move(
        _corner(global_ptr, global_offset, strides, elem_bytes),
        _lds_address(lds_memref, lds_byte_offset),
        elem_bytes,
        tile_shape,
        extents=(rows, UNBOUNDED if oob_inner_bound is None else oob_inner_bound),
        strides=strides[:1],
        pad_interval=pad_interval,
        pad_amount=pad_amount,
        workgroup_mask=workgroup_mask,
        is_enabled=pred,
        atomic_barrier=atomic_barrier_enable,
        early_timeout=early_timeout,
    ).share_of_wave(num_warps)
    bounds = zip((oob_outer_bound, oob_inner_bound), move.tile, move.extents, strict=True)
    move = replace(move, extents=[size if bound is None else extent for bound, size, extent in bounds])
    return TDMDescriptor2D(*(move.for_store() if for_store else move).groups()[:2])


def make_tensor_gather_dgroup0(
    global_ptr: Place,
    lds_memref: Place,
    *,
    index_size: int = 32,
    lds_byte_offset: IntLike | None = None,
    global_byte_offset: IntLike | None = None,
) -> ir.Value:
    """The group of a `TDMGatherDescriptor` that holds the addresses."""
    if index_size not in (16, 32):
        raise ValueError(f"`index_size` is 16 or 32 bits, not {index_size}.")
    require_data_mover()
    lists_rows = Uint32(1 << 31 | (index_size == 32) << 30 | 1)
    skipped = Int64(0 if global_byte_offset is None else global_byte_offset)
    address = address_of(global_ptr, AddressSpace.Global) + skipped
    return _data_mover.address_group(lists_rows, _lds_address(lds_memref, lds_byte_offset), address)


def make_tensor_gather_descriptor(
    global_ptr: Place,
    lds_memref: Place,
    row_indices: Sequence[IntLike],
    row_width: int,
    tensor_dim0: IntLike,
    tensor_dim1: IntLike,
    stride: IntLike,
    elem_bytes: int = 1,
    pad_interval: int = 0,
    pad_amount: int = 0,
    index_size: int = 32,
    gather_tile_dim1: IntLike | None = None,
    lds_byte_offset: IntLike | None = None,
    global_byte_offset: IntLike | None = None,
    workgroup_mask: IntLike = 0,
) -> TDMGatherDescriptor:
    """Describe `row_width` elements of each listed row, or of the first `gather_tile_dim1` of them.

    The tensor has `tensor_dim1` rows of `tensor_dim0` elements. In LDS the rows follow each other.
    """
    places = {"lds_byte_offset": lds_byte_offset, "global_byte_offset": global_byte_offset}
    addresses = make_tensor_gather_dgroup0(global_ptr, lds_memref, index_size=index_size, **places)
    if not 1 <= len(row_indices) <= 256 // index_size:
        raise ValueError(
            f"a descriptor lists 1 to {256 // index_size} rows of {index_size}-bit numbers, not {len(row_indices)}."
        )
    count = len(row_indices) if gather_tile_dim1 is None else gather_tile_dim1
    if isinstance(count, int) and not 0 <= count <= len(row_indices):
        raise ValueError(f"`gather_tile_dim1` is {count}, but {len(row_indices)} rows are listed.")
    shape = (count, row_width), (as_extent(tensor_dim1), as_extent(tensor_dim0)), (stride,)
    move = Move(Int64(0), Int32(0), elem_bytes, *shape, pad_interval, pad_amount, workgroup_mask)
    return TDMGatherDescriptor(addresses, move.groups()[1], *_data_mover.index_groups(row_indices, index_size))


def tensor_load_2d(desc: TDMDescriptor2D, cache_policy: int = 0) -> None:
    """Start to copy a tile into LDS."""
    _data_mover.start((desc.dgroup0, desc.dgroup1), cache_policy, stores=False)


def tensor_store_2d(desc: TDMDescriptor2D, cache_policy: int = 0) -> None:
    """Start to copy a tile out of LDS."""
    _data_mover.start((desc.dgroup0, desc.dgroup1), cache_policy, stores=True)


def tensor_load_gather(desc: TDMGatherDescriptor, cache_policy: int = 0) -> None:
    """Start to copy the listed rows into LDS."""
    _data_mover.start((desc.dgroup0, desc.dgroup1, desc.dgroup2, desc.dgroup3), cache_policy, stores=False)


def tensor_store_gather(desc: TDMGatherDescriptor, cache_policy: int = 0) -> None:
    """Start to copy rows of LDS to the listed rows."""
    _data_mover.start((desc.dgroup0, desc.dgroup1, desc.dgroup2, desc.dgroup3), cache_policy, stores=True)


def tensor_wait(count: IntLike = 0) -> None:
    """Wait for all of this wave's transfers but the last `count`."""
    require_data_mover()
    create("rocdl.s.wait.tensorcnt", count=unfinished(count, "tensor_wait"))


def _with_words(desc: _Descriptor, words: dict[int, IntLike]) -> _Descriptor:
    old = Vector(as_ir_value(desc.dgroup0))
    new = [Int32(words[index] if index in words else old[index]) for index in range(4)]
    return replace(desc, dgroup0=as_ir_value(Vector.from_elements(new, Int32)))


def update_tensor_descriptor_2d_lds_addr(desc: _Descriptor, new_lds_addr: IntLike) -> _Descriptor:
    """The same transfer, at another address of LDS."""
    return _with_words(desc, {_LDS_WORD: new_lds_addr})


def update_tensor_descriptor_2d_addr_lo(desc: _Descriptor, new_addr_lo: IntLike) -> _Descriptor:
    """Replace the lower word of the global address. That is wrong where a tensor crosses a multiple of 4 GiB."""
    return _with_words(desc, {_LOW_WORD: new_addr_lo})


def update_tensor_descriptor_2d_addr_lo_hi(
    desc: _Descriptor, new_addr_lo: IntLike, new_addr_hi: IntLike
) -> _Descriptor:
    """Replace both words of the global address, as `add_addr_with_carry` gives them."""
    return _with_words(desc, {_LOW_WORD: new_addr_lo, _HIGH_WORD: new_addr_hi})


def add_addr_with_carry(
    base_addr_lo: IntLike, base_addr_hi: IntLike, delta_i32: IntLike
) -> tuple[ArithValue, ArithValue]:
    """Move the two words of a descriptor's global address on by an unsigned number of bytes."""
    low, high, step = (Uint64(Uint32(each)) for each in (base_addr_lo, base_addr_hi, delta_i32))
    address = (high << 32 | low) + step  # no address is so high that it would carry into the flags
    return Int32(address).ir_value(), Int32(address >> 32).ir_value()


def update_tensor_descriptor_2d_addr64(
    desc: _Descriptor, base_addr_lo: IntLike, base_addr_hi: IntLike, delta_i32: IntLike
) -> _Descriptor:
    """The same transfer, `delta_i32` bytes after the global address in two words of a descriptor."""
    return update_tensor_descriptor_2d_addr_lo_hi(desc, *add_addr_with_carry(base_addr_lo, base_addr_hi, delta_i32))


update_tensor_gather_descriptor_addr_lo = update_tensor_descriptor_2d_addr_lo
update_tensor_gather_descriptor_addr_lo_hi = update_tensor_descriptor_2d_addr_lo_hi
update_tensor_gather_descriptor_addr64 = update_tensor_descriptor_2d_addr64


def l2_prefetch_tile(
    global_ptr: Place,
    global_offset: Sequence[IntLike],
    tile_shape: Sequence[int],
    strides: Sequence[IntLike],
    elem_bytes: int = 2,
    num_warps: int = 1,
    wave_id: IntLike | None = None,
    thread_id: IntLike | None = None,
    block_threads: int = 256,
    scope: int = PREFETCH_SCOPE_SE,
) -> None:
    """Ask the cache for the start of a tile's rows, one row for each thread. Only the thread's number matters."""
    require_data_mover()
    row = Int64(Uint32(thread_idx.x if thread_id is None else thread_id) % tile_shape[0])
    address = _corner(global_ptr, (Int64(global_offset[0]) + row, global_offset[1]), strides, elem_bytes)
    pointer = emit("llvm.inttoptr", (address.ir_value(),), ir.Type.parse("!llvm.ptr<1>"))
    intrinsic("llvm.amdgcn.global.prefetch", [pointer, i32(scope)])


if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        # aiter saves and replaces this one, to make upstream take what this module takes anyway.
        if name != "memref_dialect":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module("flydsl._mlir.dialects.memref")
