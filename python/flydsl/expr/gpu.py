"""Threads, blocks and waves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, cast

from flydsl._mlir import ir
from flydsl.expr._shared_memory import SharedAllocator
from flydsl.expr.numeric import Int32, Numeric
from flydsl.expr.values.aliases import IntLike, ScalarLike
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.shuffling import shuffle as shuffle
from flydsl.expr.values.vector import Vector
from flydsl.trace.builder import attribute, create, pure
from flydsl.trace.state import FUNCTION, BlockSizeNeeded, current_kernel, current_target

if TYPE_CHECKING:
    import typing_extensions

    # A shuffle gives the kind of value that it is given, and a `Numeric` for a Python number.
    Shuffled = typing_extensions.TypeVar("Shuffled", bound="Numeric | ArithValue | Vector", default=Numeric)


__all__ = [
    "SharedAllocator", "barrier", "block_dim", "block_idx", "grid_dim", "known_block_size", "lane_id",
    "num_warp_threads", "shuffle_down", "shuffle_idx", "shuffle_up", "shuffle_xor", "thread_idx",
]  # fmt: skip


class Tuple3D:
    """Three numbers, `.x`, `.y` and `.z`, each made when it is read. It also unpacks into the three."""

    def __init__(self, factory: Callable[[str], ScalarLike], dtype: type[Numeric] = Int32) -> None:
        self.factory, self.dtype = factory, dtype

    def _along(self, axis: str) -> Int32:
        return cast("Int32", self.dtype(self.factory(axis)))

    @property
    def x(self) -> Int32:
        """The number along x, the axis that varies fastest."""
        return self._along("x")

    @property
    def y(self) -> Int32:
        """The number along y."""
        return self._along("y")

    @property
    def z(self) -> Int32:
        """The number along z."""
        return self._along("z")

    def __iter__(self) -> Iterator[Int32]:
        return iter((self.x, self.y, self.z))


def _query(operation: str, public_name: str, dimension: str) -> ArithValue:
    current_kernel(public_name)
    if str(dimension) not in ("x", "y", "z"):
        raise ValueError(f"an axis is 'x', 'y' or 'z', not {dimension!r}.")
    return pure(operation, (), ir.IndexType.get(), dimension=f"#gpu.dim<{dimension}>")


def thread_id(dimension: str) -> ArithValue:
    """This thread's place in its block along "x", "y" or "z", as a raw index. `thread_idx` gives an `Int32`."""
    return _query("gpu.thread_id", "fx.thread_idx", dimension)


def block_id(dimension: str) -> ArithValue:
    """This block's place in the grid along "x", "y" or "z", as a raw index. `block_idx` gives an `Int32`."""
    return _query("gpu.block_id", "fx.block_idx", dimension)


thread_idx = Tuple3D(thread_id)
"""This thread's place in its block."""
block_idx = Tuple3D(block_id)
"""This block's place in the grid."""
block_dim = Tuple3D(partial(_query, "gpu.block_dim", "fx.block_dim"))
"""How many threads a block has along each axis."""
grid_dim = Tuple3D(partial(_query, "gpu.grid_dim", "fx.grid_dim"))
"""How many blocks the grid has along each axis."""


def barrier(*, address_spaces: Iterable[ir.Attribute] | None = None) -> None:
    """Wait for every thread of the block. What they wrote before is then visible."""
    current_kernel("fx.barrier")
    create("gpu.barrier", address_spaces=None if address_spaces is None else ir.ArrayAttr.get(list(address_spaces)))


def known_block_size() -> tuple[int, ...]:
    """The kernel's block size, as Python numbers."""
    function = FUNCTION.get()
    if function is not None and function.block_size is not None:
        return function.block_size
    if function is not None and function.block_size_may_come:
        raise BlockSizeNeeded
    raise RuntimeError(
        "there is no compile-time block size here. In a kernel, launch with a constant block, or use fx.block_dim."
    )


def num_warp_threads() -> int:
    """The lanes in a wave of the target: 32 or 64."""
    return current_target().family.wave_size


def lane_id() -> Int32:
    """This thread's place in its wave, from 0 to `num_warp_threads() - 1`."""
    current_kernel("fx.lane_id")
    return Int32(pure("gpu.lane_id", (), ir.IndexType.get()))


def shuffle_xor(value: Shuffled | float, offset: IntLike, width: IntLike) -> Shuffled:
    """The `value` of the lane whose number is this lane's XOR `offset`. Both lanes must make the call.

    The wave is cut into groups of `width` lanes. A lane whose partner is past the end of its group keeps its own value.
    """
    return cast("Shuffled", shuffle(value, offset, width, "xor"))


def shuffle_up(value: Shuffled | float, offset: IntLike, width: IntLike) -> Shuffled:
    """The `value` of the lane `offset` below this one. Nothing stops it at the start of a group of `width` lanes."""
    return cast("Shuffled", shuffle(value, offset, width, "up"))


def shuffle_down(value: Shuffled | float, offset: IntLike, width: IntLike) -> Shuffled:
    """The `value` of the lane `offset` above this one, or this lane's own if that is past its group of `width`."""
    return cast("Shuffled", shuffle(value, offset, width, "down"))


def shuffle_idx(value: Shuffled | float, lane: IntLike, width: IntLike) -> Shuffled:
    """The `value` of a lane, counted from the start of the wave; or this lane's own if that is past its group."""
    return cast("Shuffled", shuffle(value, lane, width, "idx"))


def smem_space(int: bool = False) -> ir.Attribute:
    """The address space of LDS, for MLIR's own memrefs: an attribute, or with `int` its number."""
    return 3 if int else attribute("#gpu.address_space<workgroup>")


lds_space = smem_space
