"""What torch's modes ask of a call with tensors: autocast, being seen as an operator, and the allocator's stream."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple

from flydsl.kernels.calling.operation import Operation
from flydsl.kernels.calling.results import is_torch
from flydsl.runtime.handles import LAST_SPECIAL_STREAM, stream_handle

if TYPE_CHECKING:
    from torch import Tensor


class Question(NamedTuple):
    """A quick way to learn something of torch's state."""

    function: Callable[..., object]
    arguments: tuple[object, ...] = ()

    def ask(self) -> object:
        return self.function(*self.arguments)


def autocast(operation: Operation, first: Tensor, arguments: Mapping[str, object]) -> Mapping[str, object]:
    """The arguments, with the dtypes that autocast wants. Like torch, it leaves f64 alone.

    The first array goes to autocast's dtype ("lower"), to f32 ("float32"), or stays ("widest"). The others follow it.
    Where they would lose by that, in `tables` and under "widest", they become f32 instead.
    """
    torch, device = sys.modules["torch"], first.device.type
    if operation.autocast is None or device not in ("cuda", "cpu") or not torch.is_autocast_enabled(device):
        return arguments
    dtype = {"lower": torch.get_autocast_dtype(device), "float32": torch.float32, "widest": first.dtype}[
        operation.autocast
    ]

    def cast(name: str, value: object) -> object:
        if not is_torch(value) or not value.is_floating_point() or value.dtype in (dtype, torch.float64):
            return value
        return value.to(torch.float32 if name in operation.tables or operation.autocast == "widest" else dtype)

    return {name: cast(name, value) for name, value in arguments.items()}


def wants_operator(arguments: Mapping[str, object]) -> bool:
    """Whether torch has to see the call: to compile it, to trace it, or to differentiate it."""
    torch = sys.modules["torch"]
    if torch.compiler.is_compiling():
        return True
    tensors = {name: each for name, each in arguments.items() if isinstance(each, torch.Tensor)}
    if torch.autograd.forward_ad._current_level >= 0:
        for name, each in tensors.items():
            if torch.autograd.forward_ad.unpack_dual(each).tangent is not None:
                raise NotImplementedError(
                    f"argument `{name}` has a tangent, but forward-mode differentiation is not supported. Use backward."
                )
    if torch.is_grad_enabled() and any(each.requires_grad for each in tensors.values()):
        return True
    is_faked = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
    is_wrapped = any(type(each).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for each in tensors.values())
    return is_faked or is_wrapped or torch._C._is_tracing() or torch._C._are_functorch_transforms_active()


def questions(operation: Operation, first: Tensor, has_out: bool) -> list[Question] | None:
    """While their answers stay, so do those of `autocast` and `wants_operator` for tensors of the same kinds.

    That is not so, and this gives None, under a mode or a transform.
    """
    torch, device = sys.modules["torch"], (first.device.type,)
    level = Question(getattr, (torch.autograd.forward_ad, "_current_level"))
    modes = (torch._C._len_torch_dispatch_stack, torch._C._is_tracing, torch._C._are_functorch_transforms_active)
    if level.ask() != -1 or any(mode() for mode in modes):
        return None
    found = [level, *map(Question, modes), Question(torch.is_grad_enabled)]
    if operation.autocast and not has_out:
        found.append(Question(torch.is_autocast_enabled, device))
        found += [Question(torch.get_autocast_dtype, device)] if found[-1].ask() else []
    return found


def current_stream(like: Tensor) -> Question:
    """Its handle, on that tensor's GPU."""
    return Question(sys.modules["torch"]._C._cuda_getCurrentRawStream, (like.get_device(),))


def allocating_handle(handle: int) -> int:
    """torch has no name for HIP's legacy and per-thread streams. Both keep in order with the null stream."""
    return handle if handle > LAST_SPECIAL_STREAM else 0


def allocating_on(stream: object, like: Tensor) -> AbstractContextManager[object]:
    """torch hands freed memory out again at once, which is safe only on the stream that it was allocated for."""
    cuda, handle = sys.modules["torch"].cuda, allocating_handle(stream_handle(stream))
    return cuda.stream(cuda.ExternalStream(handle, like.device) if handle else cuda.default_stream(like.device))
