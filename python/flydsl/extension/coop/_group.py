"""The threads that share a tile of items, and the orders in which they may hold it."""

from __future__ import annotations

from dataclasses import dataclass

from flydsl.expr.enum import AtomicOrdering
from flydsl.expr.gpu import barrier
from flydsl.expr.llvm import memory_fence
from flydsl.expr.numeric import Int32
from flydsl.trace.builder import intrinsic


def sync_wave() -> None:
    """Order the accesses of a wave's lanes. They run in step, so this only holds the compiler back."""
    memory_fence(syncscope="wavefront", ordering=AtomicOrdering.Release)
    intrinsic("llvm.amdgcn.wave.barrier", [])
    memory_fence(syncscope="wavefront", ordering=AtomicOrdering.Acquire)


@dataclass(frozen=True)
class Group:
    """`size` threads in waves of `width`, of which this is number `index`. A place is an index into their tile."""

    index: Int32
    size: int
    width: int

    @property
    def lane(self) -> Int32:
        return self.index & (self.width - 1)

    @property
    def wave(self) -> Int32:
        return self.index >> (self.width.bit_length() - 1)

    def sync(self) -> None:
        if self.size > self.width:
            barrier()
        else:
            sync_wave()

    def blocked(self, count: int) -> list[Int32]:
        """The places of a thread's items if it holds consecutive ones."""
        first = self.index * count
        return [first + at for at in range(count)]

    def striped(self, count: int) -> list[Int32]:
        """Their places if consecutive items are dealt out to the threads in turn."""
        return [self.index + at * self.size for at in range(count)]

    def wave_striped(self, count: int) -> list[Int32]:
        """Their places if each wave has consecutive items, and deals them out to its lanes."""
        first = self.wave * (count * self.width) + self.lane
        return [first + at * self.width for at in range(count)]
