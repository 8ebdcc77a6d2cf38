"""Global memory: addresses of 64 bits, and masked access at offsets of 32 bits from them."""

from __future__ import annotations

import flydsl.expr as fx
from flydsl.kernels.blocks.lanes import Flag, Int
from flydsl.kernels.calling.operands import REACH


def strides_of(tensor: fx.Tensor) -> tuple[fx.Int64 | int, ...]:
    strides = tensor.stride.unpack()
    return strides if isinstance(strides, tuple) else (strides,)


def extent(tensor: fx.Tensor, mode: int) -> fx.Int32:
    shape = tensor.shape.unpack()
    return (shape if isinstance(shape, tuple) else (shape,))[mode]


def is_given(tensor: fx.Tensor) -> fx.Boolean:
    """An optional array that a call leaves out has no elements."""
    return extent(tensor, 0) > 0


def address(tensor: fx.Tensor, *coordinate: fx.IntLike) -> fx.Pointer:
    """A pointer to an element, worked out in 64 bits."""
    terms = (fx.Int64(fx.Uint32(at)) * stride for at, stride in zip(coordinate, strides_of(tensor), strict=True))
    return fx.get_iter(tensor) + sum(terms)


def own_batch(tensor: fx.Tensor) -> fx.Tensor:
    """This block's matrix. The grid's y, and before it z, run over the modes in front of the last two."""
    shape, strides = tensor.shape.unpack(), strides_of(tensor)
    start = address(tensor, *(fx.block_idx.z, fx.block_idx.y, 0, 0)[-len(shape) :])
    return fx.make_view(start, fx.make_layout(shape[-2:], strides[-2:]))


def steps_of(tensor: fx.Tensor) -> list[fx.Int32]:
    """The strides in bytes, for offsets within a tile. The host has checked that those fit in 32 bits."""
    return [fx.Int32(stride) * (tensor.dtype.width // 8) for stride in strides_of(tensor)]


def masked(offset: Int, valid: Flag) -> fx.Int32:
    """A byte offset into a `Window`. Where it is not valid, a load gives zeros and a store does nothing."""
    return fx.Boolean(valid).select(offset, REACH)


class Window:
    """Global memory from some address on, behind a buffer. The address has 64 bits, and offsets from it have 32.

    What lies past `size` bytes is masked too.
    """

    def __init__(self, start: fx.Pointer, size: Int = REACH, dtype: type[fx.Numeric] | None = None) -> None:
        self.dtype = dtype or start.dtype
        self.buffer = fx.rocdl.make_buffer_ptr(fx.recast_iter(fx.Uint8, start), size)

    def load(self, offset: Int, count: int) -> fx.Vector:
        return (self.buffer + offset).load(fx.Vector[self.dtype, count])

    def store(self, offset: Int, values: fx.Vector) -> None:
        (self.buffer + offset).store(values.to(self.dtype))
