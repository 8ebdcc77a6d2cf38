"""Threads, blocks and waves."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from flydsl._mlir import ir
from flydsl.expr._shared_memory import SharedAllocator
from flydsl.expr.numeric import Int32, Numeric
from flydsl.expr.values.shuffling import shuffle
from flydsl.trace.builder import attribute, create, pure
from flydsl.trace.state import FUNCTION, BlockSizeNeeded, current_kernel, current_target

__all__ = [
    "SharedAllocator", "barrier", "block_dim", "block_idx", "grid_dim", "known_block_size", "lane_id",
    "num_warp_threads", "shuffle_down", "shuffle_idx", "shuffle_up", "shuffle_xor", "thread_idx",
]  # fmt: skip


class Tuple3D:
    """Three numbers, `.x`, `.y` and `.z`, each made when it is read."""

    def __init__(self, factory: Callable[[str], Any], dtype: type[Numeric] = Int32) -> None:
        self.factory, self.dtype = factory, dtype

    x = property(lambda self: self.dtype(self.factory("x")))
    y = property(lambda self: self.dtype(self.factory("y")))
    z = property(lambda self: self.dtype(self.factory("z")))

    def __iter__(self) -> Iterator[Any]:
        return iter((self.x, self.y, self.z))


def _query(operation: str, public_name: str) -> Callable[[Any], Any]:
    def query(dimension: Any) -> Any:
        current_kernel(public_name)
        if str(dimension) not in ("x", "y", "z"):
            raise ValueError(f"an axis is 'x', 'y' or 'z', not {dimension!r}.")
        return pure(operation, (), ir.IndexType.get(), dimension=f"#gpu.dim<{dimension}>")

    return query


thread_id = _query("gpu.thread_id", "fx.thread_idx")
block_id = _query("gpu.block_id", "fx.block_idx")
thread_idx = Tuple3D(thread_id)
block_idx = Tuple3D(block_id)
block_dim = Tuple3D(_query("gpu.block_dim", "fx.block_dim"))
grid_dim = Tuple3D(_query("gpu.grid_dim", "fx.grid_dim"))


def barrier(*, address_spaces: Any = None) -> None:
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
    current_kernel("fx.lane_id")
    return Int32(pure("gpu.lane_id", (), ir.IndexType.get()))


def shuffle_xor(value: Any, offset: Any, width: Any) -> Any:
    return shuffle(value, offset, width, "xor")


def shuffle_up(value: Any, offset: Any, width: Any) -> Any:
    return shuffle(value, offset, width, "up")


def shuffle_down(value: Any, offset: Any, width: Any) -> Any:
    return shuffle(value, offset, width, "down")


def shuffle_idx(value: Any, lane: Any, width: Any) -> Any:
    return shuffle(value, lane, width, "idx")


def smem_space(int: bool = False) -> Any:
    """The address space of LDS, for MLIR's own memrefs."""
    return 3 if int else attribute("#gpu.address_space<workgroup>")


lds_space = smem_space
