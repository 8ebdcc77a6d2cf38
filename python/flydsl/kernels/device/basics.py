"""Single instructions and masked memory access, which all the kernels use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flydsl.expr as fx
from flydsl._mlir.dialects import llvm
from flydsl.kernels.tiles import REACH

LOG2_E = 1.4426950408889634
LOWEST = -3.0e38  # as good as minus infinity, but it can be subtracted from itself


def intrinsic(name: str, result: Any, *operands: Any) -> Any:
    values = [each.ir_value() for each in operands]
    return result(llvm.call_intrinsic(result.ir_type, f"llvm.amdgcn.{name}", values, [], []))


def exp2(x: Any) -> Any:
    """One instruction for each lane. Results under 2^-126 are 0."""
    if isinstance(x, fx.Vector):
        return fx.Vector.from_elements([exp2(lane) for lane in x])
    return intrinsic("exp2", fx.Float32, x)


def larger(a: Any, b: Any) -> Any:
    """A NaN is ignored, without the instruction that would first make it quiet."""
    return fx.maxnumf(a, b, fastmath="nnan")


def uniform(x: Any) -> Any:
    """Move a number that all lanes share into a scalar register, so that a branch on it is a plain jump."""
    return intrinsic("readfirstlane", fx.Int32, x)


def other_half(x: Any) -> Any:
    """The 32 bits that the lane half a wave away holds."""
    if fx.num_warp_threads() == 64:
        return fx.shuffle_xor(x, 32, 64)
    word, same_place = x.bitcast(fx.Int32), (fx.Int32(0x76543210), fx.Int32(0xFEDCBA98))
    moved = intrinsic("permlanex16", fx.Int32, word, word, *same_place, fx.Boolean(True), fx.Boolean(True))
    return moved.bitcast(type(x))


def log2_threads(work: Any, fewest: int, most: int) -> Any:
    """For a launcher: the power of two of the threads that gives each one piece of work, within limits."""
    return 32 - fx.ctlz(fx.min(fx.max(work, fewest), most) - 1)


def lds_barrier() -> None:
    """A barrier that does not wait for global memory, so that loads stay in flight across it."""
    fx.barrier(address_spaces=[fx.gpu.smem_space()])


def joined(parts: Sequence[Any]) -> Any:
    """Vectors of one size, a power of two of them, end to end."""
    if len(parts) == 1:
        return parts[0]
    first, second = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
    return first.shuffle(second, range(2 * first.numel))


def _strides(tensor: Any) -> tuple[Any, ...]:
    strides = tensor.stride.unpack()
    return strides if isinstance(strides, tuple) else (strides,)


def address(tensor: Any, *coordinate: Any) -> Any:
    """A pointer to an element, worked out in 64 bits."""
    terms = (fx.Int64(fx.Uint32(at)) * stride for at, stride in zip(coordinate, _strides(tensor), strict=True))
    return fx.get_iter(tensor) + sum(terms)


def own_batch(tensor: Any) -> Any:
    """This block's matrix. The grid's y, and before it z, run over the modes in front of the last two."""
    shape, strides = tensor.shape.unpack(), _strides(tensor)
    start = address(tensor, *(fx.block_idx.z, fx.block_idx.y, 0, 0)[-len(shape) :])
    return fx.make_view(start, fx.make_layout(shape[-2:], strides[-2:]))


def steps_of(tensor: Any) -> list[Any]:
    """The strides in bytes, for offsets within a tile. The host has checked that those fit in 32 bits."""
    return [fx.Int32(stride) * (tensor.dtype.width // 8) for stride in _strides(tensor)]


def masked(offset: Any, valid: Any) -> Any:
    """A byte offset into a `Window`. Where it is not valid, a load gives zeros and a store does nothing."""
    return fx.Boolean(valid).select(offset, REACH)


class Window:
    """Global memory from some address on, behind a buffer. The address has 64 bits, and offsets from it have 32."""

    def __init__(self, start: Any) -> None:
        self.dtype = start.dtype
        self.buffer = fx.rocdl.make_buffer_ptr(fx.recast_iter(fx.Uint8, start), REACH)

    def load(self, offset: Any, count: int) -> Any:
        return (self.buffer + offset).load(fx.Vector[self.dtype, count])

    def store(self, offset: Any, values: Any) -> None:
        (self.buffer + offset).store(values.to(self.dtype))
