"""The back end, by name. Others than `rocm` can be registered and asked about, but compile nothing."""

from __future__ import annotations

from dataclasses import dataclass

from flydsl.runtime.devices import default_target
from flydsl.targets import get_target
from flydsl.utils import env


@dataclass(frozen=True)
class GPUTarget:
    backend: str
    arch: str
    warp_size: int


class BaseBackend:
    def __init__(self, target: GPUTarget) -> None:
        if not self.supports_target(target):
            raise ValueError(f"{type(self).__name__} does not support {target}.")
        self.target = target

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        raise NotImplementedError

    @classmethod
    def detect_target(cls) -> GPUTarget:
        raise NotImplementedError

    @classmethod
    def make_target(cls, arch: str) -> GPUTarget:
        raise NotImplementedError

    def hash(self) -> str:
        return str(self.target)


class RocmBackend(BaseBackend):
    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend == "rocm"

    @classmethod
    def detect_target(cls) -> GPUTarget:
        return cls.make_target(default_target().arch)

    @classmethod
    def make_target(cls, arch: str) -> GPUTarget:
        return GPUTarget("rocm", arch, get_target(arch).family.wave_size)


_BACKENDS: dict[str, type[BaseBackend]] = {"rocm": RocmBackend}


def register_backend(name: str, backend_cls: type[BaseBackend], *, force: bool = False) -> None:
    if name.lower() in _BACKENDS and not force:
        raise ValueError(f"the backend {name!r} is already registered. Pass force=True to replace it.")
    _BACKENDS[name.lower()] = backend_cls


def current_target() -> GPUTarget:
    """The target that is being compiled for, or that would be."""
    return RocmBackend.detect_target()


def compile_backend_name() -> str:
    return env.compile.backend.lower()


def get_backend(name: str | None = None, *, arch: str = "") -> BaseBackend:
    kind = _BACKENDS.get((name or compile_backend_name()).lower())
    if kind is None:
        raise ValueError(f"unknown backend {name or compile_backend_name()!r}. Known: {', '.join(_BACKENDS)}.")
    return kind(kind.make_target(arch) if arch else kind.detect_target())
