"""The architectures, and the families that share an instruction set."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from flydsl.targets.features import (
    GFX9,
    GFX10,
    GFX11,
    GFX12,
    GFX90A,
    GFX906,
    GFX908,
    GFX940,
    GFX1011,
    GFX1030,
    GFX1250,
    Features,
)
from flydsl.targets.resources import (
    BANKED_CDNA,
    FIRST_RDNA,
    GCN,
    LARGE_RDNA,
    SMALL_RDNA,
    UNIFIED_CDNA,
    WIDE_CDNA,
    Resources,
)

MatrixUnit = Literal["mfma", "wmma-gfx11", "wmma-gfx12", "wmma-gfx1250"]
"""The kind of a family's matrix instructions, which decides their shapes and which lane holds which element."""


@dataclass(frozen=True)
class Family:
    """Chips that share an instruction set."""

    name: str
    title: str
    generation: int  # which table of opcodes it is in. For all else, ask `features`
    wave_size: int
    lds_bytes: int
    matrix: MatrixUnit | None
    fp8: Literal["fnuz", "ocp"] | None
    buffer_flags: int  # the last word of a buffer descriptor, with the byte-offset bounds check on
    features: Features
    radeon: bool = False  # whether it is RDNA; Vega was sold as Radeon too, but is built like CDNA
    emulated: bool = True


@dataclass(frozen=True)
class Target:
    """One architecture, as HIP and LLVM name it."""

    arch: str
    family: Family
    elf_machine: int  # EF_AMDGPU_MACH, the low byte of a code object's e_flags
    resources: Resources
    products: str


CDNA1 = Family("cdna1", "CDNA 1", 9, 64, 65536, "mfma", None, 0x27000, GFX908)
"""The first Instinct family with matrix instructions (MFMA)."""
CDNA2 = Family("cdna2", "CDNA 2", 9, 64, 65536, "mfma", None, 0x27000, GFX90A)
"""The Instinct MI200 series."""
CDNA3 = Family("cdna3", "CDNA 3", 9, 64, 65536, "mfma", "fnuz", 0x27000, GFX940)
"""The Instinct MI300 series, whose 8-bit floats are the FNUZ kind."""
CDNA4 = Family("cdna4", "CDNA 4", 9, 64, 163840, "mfma", "ocp", 0x27000, GFX940)
"""The Instinct MI350 series, with the OCP's 8-bit floats and a larger LDS."""
GCN5 = Family("gcn5", "GCN 5", 9, 64, 65536, None, None, 0x27000, GFX9)
"""Vega, which has waves of 64 lanes and no matrix instructions."""
GCN5_1 = Family("gcn5.1", "GCN 5.1", 9, 64, 65536, None, None, 0x27000, GFX906)
"""The later Vega, which adds dot products."""
RDNA1 = Family("rdna1", "RDNA 1", 10, 32, 65536, None, None, 0x31027000, GFX10, radeon=True)
"""The first family with waves of 32 lanes. It has no dot products."""
RDNA1_DOT = Family("rdna1-dot", "RDNA 1 dot", 10, 32, 65536, None, None, 0x31027000, GFX1011, radeon=True)
"""The chips of RDNA 1 that have dot products."""
RDNA2 = Family("rdna2", "RDNA 2", 10, 32, 65536, None, None, 0x31027000, GFX1030, radeon=True)
"""The Radeon RX 6000 series, which has no matrix instructions."""
RDNA3 = Family("rdna3", "RDNA 3", 11, 32, 65536, "wmma-gfx11", None, 0x31027000, GFX11, radeon=True)
"""The Radeon RX 7000 series, the first with matrix instructions (WMMA)."""
RDNA3_5 = Family("rdna3.5", "RDNA 3.5", 11, 32, 65536, "wmma-gfx11", None, 0x31027000, GFX11, radeon=True)
"""Integrated graphics with RDNA 3's matrix instructions."""
RDNA4M = Family("rdna4m", "RDNA 4m", 11, 32, 65536, "wmma-gfx12", "ocp", 0x31027000, GFX11, radeon=True)
"""Integrated graphics with RDNA 3's instruction set, but RDNA 4's matrix instructions."""
RDNA4 = Family("rdna4", "RDNA 4", 12, 32, 65536, "wmma-gfx12", "ocp", 0x31027000, GFX12, radeon=True)
"""The Radeon RX 9000 series, whose matrix instructions also take 8-bit floats."""
CDNA5 = Family("cdna5", "CDNA 5", 12, 32, 327680, "wmma-gfx1250", "ocp", 0, GFX1250)
"""The Instinct MI400 series, which has waves of 32 lanes and WMMA, as a Radeon does."""

TARGETS: dict[str, Target] = {
    target.arch: target
    for target in (
        Target("gfx908", CDNA1, 0x30, GCN, "Instinct MI100"),
        Target("gfx90a", CDNA2, 0x3F, UNIFIED_CDNA, "Instinct MI210, MI250, MI250X"),
        Target("gfx942", CDNA3, 0x4C, UNIFIED_CDNA, "Instinct MI300A, MI300X, MI325X"),
        Target("gfx950", CDNA4, 0x4F, WIDE_CDNA, "Instinct MI350X, MI355X"),
        Target("gfx900", GCN5, 0x2C, GCN, "Radeon RX Vega, Instinct MI25"),
        Target("gfx90c", GCN5, 0x32, GCN, "graphics of Ryzen 4000 and 5000"),
        Target("gfx906", GCN5_1, 0x2F, GCN, "Radeon VII, Instinct MI50, MI60"),
        Target("gfx1010", RDNA1, 0x33, FIRST_RDNA, "Radeon RX 5600, RX 5700"),
        Target("gfx1011", RDNA1_DOT, 0x34, FIRST_RDNA, "Radeon PRO V520"),
        Target("gfx1012", RDNA1_DOT, 0x35, FIRST_RDNA, "Radeon RX 5300, RX 5500"),
        Target("gfx1030", RDNA2, 0x36, SMALL_RDNA, "Radeon RX 6800, RX 6900"),
        Target("gfx1031", RDNA2, 0x37, SMALL_RDNA, "Radeon RX 6700"),
        Target("gfx1032", RDNA2, 0x38, SMALL_RDNA, "Radeon RX 6600"),
        Target("gfx1033", RDNA2, 0x39, SMALL_RDNA, "integrated graphics"),
        Target("gfx1034", RDNA2, 0x3E, SMALL_RDNA, "Radeon RX 6500"),
        Target("gfx1035", RDNA2, 0x3D, SMALL_RDNA, "integrated graphics"),
        Target("gfx1036", RDNA2, 0x45, SMALL_RDNA, "integrated graphics"),
        Target("gfx1100", RDNA3, 0x41, LARGE_RDNA, "Radeon RX 7900, PRO W7900"),
        Target("gfx1101", RDNA3, 0x46, LARGE_RDNA, "Radeon RX 7700, RX 7800"),
        Target("gfx1102", RDNA3, 0x47, SMALL_RDNA, "Radeon RX 7600"),
        Target("gfx1103", RDNA3, 0x44, SMALL_RDNA, "Radeon 780M"),
        Target("gfx1150", RDNA3_5, 0x43, SMALL_RDNA, "Strix Point"),
        Target("gfx1151", RDNA3_5, 0x4A, LARGE_RDNA, "Strix Halo"),
        Target("gfx1152", RDNA3_5, 0x55, SMALL_RDNA, "Krackan"),
        Target("gfx1153", RDNA3_5, 0x58, SMALL_RDNA, "Radeon 820M"),
        Target("gfx1170", RDNA4M, 0x5D, SMALL_RDNA, "integrated graphics"),
        Target("gfx1200", RDNA4, 0x48, LARGE_RDNA, "Radeon RX 9060"),
        Target("gfx1201", RDNA4, 0x4E, LARGE_RDNA, "Radeon RX 9070, AI PRO R9700"),
        Target("gfx1250", CDNA5, 0x49, BANKED_CDNA, "Instinct MI450, MI455X"),
    )
}
"""Every architecture that we compile for, by its name."""

DEFAULT_ARCH = "gfx942"
"""The architecture that is used when there is no GPU, and no setting names another."""


class UnknownTargetError(ValueError):
    """An architecture that is not in the table."""


def get_target(name: str) -> Target:
    """Look up an architecture. The feature suffixes of a HIP target id are ignored.

    >>> get_target("gfx942:sramecc+:xnack-").family.wave_size
    64
    """
    target = TARGETS.get(name.partition(":")[0].strip().lower())
    if target is None:
        raise UnknownTargetError(f"unknown GPU target {name!r}. Use one of: {', '.join(TARGETS)}.")
    return target
