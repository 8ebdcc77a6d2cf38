"""The back end, by name. Others than `rocm` can be registered and asked about, but compile nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

from flydsl.expr._pointer import LLVM_SPACES
from flydsl.expr.enum import Space, address_space_from_attr
from flydsl.runtime import early_answers
from flydsl.targets import get_target
from flydsl.utils import env


@dataclass(frozen=True)
class GPUTarget:
    """What a back end compiles for."""

    backend: str
    """The back end's name, such as `rocm`."""
    arch: str
    """The architecture, such as `gfx942`."""
    warp_size: int
    """The lanes of a wave."""


class BaseBackend:
    """A back end, for one target. A class that is given to `register_backend` derives from this."""

    def __init__(self, target: GPUTarget) -> None:
        if not self.supports_target(target):
            raise ValueError(f"{type(self).__name__} does not support {target}.")
        self.target = target
        """What it compiles for."""

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        """Whether a target belongs to this back end."""
        raise NotImplementedError

    @classmethod
    def detect_target(cls) -> GPUTarget:
        """The target that is being compiled for, or that would be."""
        raise NotImplementedError

    @classmethod
    def make_target(cls, arch: str) -> GPUTarget:
        """The target for the name of an architecture."""
        raise NotImplementedError

    def hash(self) -> str:
        """A text that differs for each target."""
        return str(self.target)

    def toolkit_fingerprint(self) -> str:
        """Empty, since code is generated from no file outside the pinned toolchain."""
        return ""

    def llvm_address_space(self, address_space: Space) -> int:
        """LLVM's number for an address space."""
        return LLVM_SPACES[address_space_from_attr(address_space)]

    def _hook(self, *args: object, **kwargs: object) -> NoReturn:
        """A hook into upstream's pipeline or its JIT. This compiler has neither, so a call raises."""
        raise NotImplementedError(
            "the hooks into upstream's pass pipeline and its JIT are not supported, as this compiler has neither. "
            "Use compile hints, or flydsl.toolchain for MLIR of your own."
        )

    pipeline_fragments = external_binary_pipeline_fragments = lower_compile_hints = gpu_module_targets = _hook
    jit_runtime_lib_basenames = aot_object_index = aot_runtime_config = ktrace_backend = _hook


class RocmBackend(BaseBackend):
    """The back end for AMD's GPUs."""

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        """Whether it is a target of `rocm`."""
        return target.backend == "rocm"

    @classmethod
    def detect_target(cls) -> GPUTarget:
        """The target whose architecture `get_rocm_arch` names."""
        return cls.make_target(early_answers.default_arch())

    @classmethod
    def make_target(cls, arch: str) -> GPUTarget:
        """The target for an architecture that we can compile for."""
        return GPUTarget("rocm", arch, get_target(arch).family.wave_size)

    def pipeline_fragments(self, *, compile_hints: Mapping[str, object] | None = None) -> list[str]:  # type: ignore[override]
        """The one step of upstream's pipeline that libraries ask about: the chip, and the ABI that bitcode may have."""
        return [f"rocdl-attach-target{{chip={self.target.arch} abi=600}}"]


_BACKENDS: dict[str, type[BaseBackend]] = {"rocm": RocmBackend}


def register_backend(name: str, backend_cls: type[BaseBackend], *, force: bool = False) -> None:
    """Make a back end known to `get_backend`. It can be asked about, but only `rocm` compiles."""
    if name.lower() in _BACKENDS and not force:
        raise ValueError(f"the backend {name!r} is already registered. Pass force=True to replace it.")
    _BACKENDS[name.lower()] = backend_cls


def current_target() -> GPUTarget:
    """The target that is being compiled for, or that would be."""
    return RocmBackend.detect_target()


def compile_backend_name() -> str:
    """The back end that `FLYDSL_COMPILE_BACKEND` names, by default `rocm`."""
    return env.compile.backend.lower()


def get_backend(name: str | None = None, *, arch: str = "") -> BaseBackend:
    """A back end, by default that of `compile_backend_name`, for `arch` or else for the target that it detects."""
    kind = _BACKENDS.get((name or compile_backend_name()).lower())
    if kind is None:
        raise ValueError(f"unknown backend {name or compile_backend_name()!r}. Known: {', '.join(_BACKENDS)}.")
    return kind(kind.make_target(arch) if arch else kind.detect_target())
