"""The questions about the architecture that kernels ask, under upstream's names."""

from __future__ import annotations

from flydsl.runtime import devices, early_answers, selection
from flydsl.targets import TARGETS, Family
from flydsl.utils import env

SMEM_CAPACITY_MAP = {arch: target.family.lds_bytes for arch, target in TARGETS.items()}


def get_rocm_arch() -> str:
    """The architecture that is being compiled for, or else that of `devices.default_target`, known to us or not."""
    arch = devices.default_arch()
    if devices.is_default_a_gpus():
        early_answers.note(arch, get_warp_size(arch))
    return arch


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


def get_rocm_device_count() -> int:
    """The GPUs that HIP shows. `flydsl emulate` shows one, or as many as its `--gpus` says."""
    if devices.emulating():
        return env.emulate.gpus
    trial = None if selection.is_hip_started() else selection.preview()
    return trial.device_count if trial and not trial.error else len(devices.gpus())


def check_smem_capacity(allocated_bytes: int, arch: str | None = None) -> None:
    """Raise if so much LDS is more than a block may have. Without a known architecture, nothing is checked."""
    limit = SMEM_CAPACITY_MAP.get(arch or "")
    if limit is not None and allocated_bytes > limit:
        raise RuntimeError(f"{allocated_bytes} bytes of shared memory exceed the {limit} of {arch}. Use smaller tiles.")
