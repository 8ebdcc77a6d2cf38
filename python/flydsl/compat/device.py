"""`flydsl.runtime.device`: the questions about the architecture that kernels ask, under upstream's names."""

from __future__ import annotations

import warnings

from flydsl.runtime import devices, early_answers
from flydsl.targets import TARGETS, UnknownTargetError, get_target

SMEM_CAPACITY_MAP = {arch: target.family.lds_bytes for arch, target in TARGETS.items()}

# No wrapper: the guards take every function that `compat` defines to be pure, and this one asks the machine.
get_rocm_device_count = devices.gpu_count


def get_rocm_arch() -> str:
    """The architecture that is being compiled for, or else that of `devices.default_target`, known to us or not."""
    return early_answers.default_arch()


def is_rdna_arch(arch: str | None = None) -> bool:
    """Whether an architecture is one of the RDNA chips that we can compile for.

    >>> is_rdna_arch("gfx1201"), is_rdna_arch("gfx1250")
    (True, False)
    """
    try:
        return get_target(get_rocm_arch() if arch is None else arch).family.radeon
    except UnknownTargetError:
        return False


def get_warp_size(arch: str | None = None) -> int:
    """The lanes of a wave. An architecture that we cannot compile for raises `UnknownTargetError`.

    If none is named and the machine's GPU is such a one, this warns, and answers for the emulator, which can still run.

    >>> get_warp_size("gfx942"), get_warp_size("gfx1100")
    (64, 32)
    """
    name = arch or get_rocm_arch()
    if not arch and name not in TARGETS and devices.is_default_a_gpus():
        emulator = devices.emulator()
        warnings.warn(
            f"the current GPU is a {name}, which is not supported, so this is the wave size of {emulator}. Select "
            "another GPU with HIP_VISIBLE_DEVICES, or set FLYDSL_GPU_ARCH to one that `flydsl targets` lists.",
            RuntimeWarning,
            stacklevel=2,
        )
        return emulator.target.family.wave_size
    return get_target(name).family.wave_size


def check_smem_capacity(allocated_bytes: int, arch: str | None = None) -> None:
    """Raise if so much LDS is more than a block may have. Without a known architecture, nothing is checked."""
    limit = SMEM_CAPACITY_MAP.get(arch or "")
    if limit is not None and allocated_bytes > limit:
        raise RuntimeError(f"{allocated_bytes} bytes of shared memory exceed the {limit} of {arch}. Use smaller tiles.")
