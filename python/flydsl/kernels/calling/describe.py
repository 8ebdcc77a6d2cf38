"""What a call would run, without running it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from flydsl.codeobject import KernelInfo
from flydsl.kernels.calling import lookup
from flydsl.kernels.calling.operation import VARIANTS
from flydsl.kernels.calling.run import Call, Described, Request, compute_units
from flydsl.runtime import devices
from flydsl.targets import Target

if TYPE_CHECKING:
    from flydsl.compiler.artifact import Artifact


@dataclass(frozen=True)
class Facts:
    """What a call runs on one target."""

    variant: str
    """The name of the compiled launcher that does the main work, such as `attention_f16_64`."""
    target: Target = field(repr=False)
    """The architecture that it was compiled for."""
    kernel: KernelInfo
    """Its kernel's registers, LDS and scratch."""
    grid: tuple[int, ...]
    """The blocks of its first launch."""
    block: tuple[int, ...]
    """The threads of a block."""
    launches: int
    """How many launches the call makes in all."""
    pack: Path | None
    """The kernel pack that has its code, or None if it was compiled here."""

    @functools.cached_property
    def artifact(self) -> Artifact:
        """The compiled launcher, with `assembly`, `llvm_ir` and `source_ir`. This needs the compiler."""
        return VARIANTS[self.variant].specialised().build(self.target)


def _call_of(function: Callable[..., object], /, *args: object, stream: object = None, **kwargs: object) -> Call:
    try:
        if getattr(function, "__module__", "").startswith("flydsl.kernels.ops."):
            function(*args, **kwargs, stream=Request(stream))
    except Described as described:
        return described.call
    raise TypeError(f"describe takes a function of flydsl.kernels and then its arguments, not {function!r}.")


def describe(operation: Callable[..., object], /, *args: object, arch: str | None = None, **kwargs: object) -> Facts:
    """What `operation(*args, **kwargs)` would run on `arch`, by default that of its device. Nothing is launched."""
    call = _call_of(operation, *args, **kwargs)
    device = devices.choose(call.views, kwargs.get("stream")) if arch is None else devices.emulator(arch)
    target = device.target
    templates = call.templates(target.arch, compute_units(device))
    if not templates:
        raise ValueError("the result is empty, so this call launches nothing.")
    template = min(templates, key=lambda each: each.variant.is_auxiliary)
    function, pack = lookup.find(template.variant, target.arch)
    (launch,) = function.executable(target.arch).plan(template.filled(call.views, 0))
    kernel = function.kernels(target.arch)[launch.kernel]
    return Facts(template.variant.name, target, kernel, launch.grid, launch.block, len(templates), pack)
