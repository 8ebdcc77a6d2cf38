"""What a chip has room for. The emulator's table is generated from this."""

from __future__ import annotations

from typing import NamedTuple


class Resources(NamedTuple):
    """What limits the waves that a compute unit holds at once."""

    wave_slots: int  # of a SIMD
    vector_registers: int  # of a SIMD, counted for waves of the chip's default size
    register_granule: int
    scalar_registers: int  # of a SIMD, or 0 where every wave has its own
    simds: int  # of a compute unit. On RDNA two units form a workgroup processor
    lds_banks: int


GCN = Resources(10, 256, 4, 800, 4, 32)
UNIFIED_CDNA = Resources(8, 512, 8, 800, 4, 32)
WIDE_CDNA = UNIFIED_CDNA._replace(lds_banks=64)
BANKED_CDNA = Resources(16, 1024, 16, 0, 4, 64)
FIRST_RDNA = Resources(20, 1024, 8, 0, 2, 32)
SMALL_RDNA = Resources(16, 1024, 16, 0, 2, 32)
LARGE_RDNA = Resources(16, 1536, 24, 0, 2, 32)
