"""Upstream's hints to the register allocator. They need AMD's own build of LLVM, so each raises."""

from flydsl.compat.deferred import sched_agpr, sched_bank, sched_sgpr, sched_vgpr

__all__ = ["sched_agpr", "sched_bank", "sched_sgpr", "sched_vgpr"]
