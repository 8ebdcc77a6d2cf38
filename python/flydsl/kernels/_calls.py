"""A call that has been checked: running it, handing it to torch, or telling what it would run."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from flydsl import aot
from flydsl.aot.signature import scalar_bits
from flydsl.codeobject import KernelInfo
from flydsl.kernels import variants
from flydsl.kernels._operands import Operand, is_torch, same_kind
from flydsl.runtime import devices
from flydsl.runtime.arrays import ArrayView
from flydsl.runtime.handles import stream_handle
from flydsl.targets import Target, get_target

if TYPE_CHECKING:
    from flydsl.compiler.artifact import Artifact


class Call(NamedTuple):
    result: Any
    operands: list[Operand]  # as they were passed
    # For a target: the variant, and the arguments of each run of its launcher, without the stream.
    choose: Callable[[Target], tuple[str, list[dict[str, Any]]]]

    @property
    def views(self) -> list[ArrayView]:
        return [each.view for each in self.operands]


# For each public function, the one that takes the same arguments, but for `stream`, and checks them.
PLANNERS: dict[Callable[..., Any], Callable[..., Call]] = {}


def _slots(function: aot.Function, arguments: dict[str, Any], stream: int) -> list[int]:
    slots = []
    for name, kind in function.types.items():
        if kind.kind == "array":
            operand = arguments[name]
            slots += [operand.address, *kind.layout_slots(operand.shape, operand.strides)]
        else:
            slots.append(stream if kind.kind == "stream" else scalar_bits(kind.dtype, arguments[name], name))
    return slots


def run(call: Call, example: Any, out: Any, stream: Any) -> Any:
    views = call.views
    if stream is None and views[0].gpu is not None and is_torch(example):
        stream = sys.modules["torch"].cuda.current_stream(views[0].gpu)
    device, handle = devices.choose(views, stream), stream_handle(stream)
    variant, launches = call.choose(device.target)
    for arguments in launches:
        function, _ = variants.find(variant, device.arch)
        function.executable(device.arch).run(device, _slots(function, arguments, handle), views)
    if out is None:
        return same_kind(call.result, example)
    if is_torch(out) and not out.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(out)
    return out


def wants_operator(*operands: Any) -> bool:
    """Whether torch has to see the call: to compile it, or to refuse a gradient instead of silently dropping it."""
    if not is_torch(operands[0]):
        return False
    torch = sys.modules["torch"]
    needs_gradient = torch.is_grad_enabled() and any(is_torch(each) and each.requires_grad for each in operands)
    return torch.compiler.is_compiling() or needs_gradient


def as_operator(name: str, out: Any, stream: Any, *arguments: Any) -> Any:
    from flydsl.kernels import torch_ops

    if stream is not None:
        raise ValueError(
            "argument `stream` cannot be given under torch.compile, or with tensors that require gradients. "
            "Use `with torch.cuda.stream(stream):`."
        )
    result = getattr(torch_ops.OPERATORS, name)(*arguments)
    return result if out is None else torch_ops.deliver(result, out)


@dataclass(frozen=True)
class Facts:
    """What a call runs on one target."""

    variant: str
    target: Target = field(repr=False)
    kernel: KernelInfo  # its registers, LDS and scratch
    grid: tuple[int, ...]
    block: tuple[int, ...]
    launches: int  # more than 1 if the host loops over batch axes; `grid` is that of the first
    pack: Path | None  # None if it was compiled here

    @functools.cached_property
    def artifact(self) -> Artifact:
        """The compiled launcher, with `assembly`, `llvm_ir` and `source_ir`. This needs the compiler."""
        return variants.VARIANTS[self.variant].specialised().build(self.target)


def describe(operation: Callable[..., Any], /, *args: Any, arch: str | None = None, **kwargs: Any) -> Facts:
    """What `operation(*args, **kwargs)` would run on `arch`, by default that of its device. Nothing is launched."""
    if operation not in PLANNERS:
        raise TypeError(f"describe takes a function of flydsl.kernels and then its arguments, not {operation!r}.")
    stream = kwargs.pop("stream", None)
    call = PLANNERS[operation](*args, **kwargs)
    target = devices.choose(call.views, stream).target if arch is None else get_target(arch)
    variant, launches = call.choose(target)
    if not launches:
        raise ValueError("the result is empty, so this call launches nothing.")
    function, pack = variants.find(variant, target.arch)
    (launch,) = function.executable(target.arch).plan(_slots(function, launches[0], 0))
    kernel = function.kernels(target.arch)[launch.kernel]
    return Facts(variant, target, kernel, launch.grid, launch.block, len(launches), pack)
