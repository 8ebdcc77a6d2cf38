"""The questions about the architecture that kernels ask, under upstream's names."""

from __future__ import annotations

from flydsl.runtime import devices
from flydsl.targets import TARGETS, Family


def get_rocm_arch() -> str:
    """The architecture that is being compiled for, or else that of `devices.default_target`. Never raises."""
    return devices.default_arch()


def _family(arch: str | None) -> Family | None:
    target = TARGETS.get((get_rocm_arch() if arch is None else arch).partition(":")[0].strip().lower())
    return None if target is None else target.family


def is_rdna_arch(arch: str | None = None) -> bool:
    """Whether an architecture is a Radeon's. One that we cannot compile for is not.

    >>> is_rdna_arch("gfx1201"), is_rdna_arch("gfx1250")
    (True, False)
    """
    family = _family(arch)
    return family is not None and family.radeon


def get_warp_size(arch: str | None = None) -> int:
    """The lanes of a wave. An architecture that we cannot compile for gives 64.

    >>> get_warp_size("gfx942"), get_warp_size("gfx1100")
    (64, 32)
    """
    family = _family(arch)
    return 64 if family is None else family.wave_size
