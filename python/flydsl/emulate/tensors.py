"""Makes CPU tensors pass for "cuda" tensors.

Such a tensor is an ordinary one whose storage bears a GPU's number. A torch function mode turns requests for a GPU into
requests for the CPU, hands that mark on from operands to results, and answers the questions about a tensor's device.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._device import DeviceContext, _device_constructors

from flydsl.emulate import profiling
from flydsl.runtime import arrays
from flydsl.runtime.devices import gpu_count
from flydsl.runtime.sharing import SharedRange

_T = TypeVar("_T")
DeviceLike: TypeAlias = torch.device | str | int
"""What a `device` argument may be."""

CPU = torch.device("cpu")
GPUS = [torch.device("cuda", index) for index in range(gpu_count())]
unpretended = torch._C.DisableTorchFunction  # in this block, tensors are seen as what they are

_MARK, _SHARED = "_flydsl_on_gpu", "_flydsl_shared"  # attributes of a storage, so they live as long as its memory
_ANSWERS: dict[object, Callable[[torch.device], object]] = {
    Tensor.device.__get__: lambda gpu: gpu,
    Tensor.is_cuda.__get__: lambda gpu: True,
    Tensor.is_cpu.__get__: lambda gpu: False,
    Tensor.get_device: lambda gpu: gpu.index,
}
_tensor_address, _storage_address = Tensor.data_ptr, torch.UntypedStorage.data_ptr
_NAMING_DEVICES = (torch.device, torch._C._nn._parse_to)
_WRAPPING = (torch.as_tensor, torch.asarray)  # their result may be their argument's memory
_HOST_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)
_NOTHING = contextlib.nullcontext()


class _Call(threading.local):
    current_gpu = GPUS[0]  # what "cuda" means on this thread
    gpu: torch.device | None = None  # where the torch function that is running on this thread would run, if on a GPU
    operands: Sequence[torch.UntypedStorage] = ()  # of that function
    describing = False  # whether the runtime is reading an array argument


call = _Call()


def named_gpu(device: DeviceLike) -> torch.device | None:
    """The GPU that a `device` argument names, or None."""
    with unpretended():
        device = torch.device("cuda", device) if type(device) is int else torch.device(device)
    if device.type != "cuda":
        return None
    if device.index is not None and device.index >= len(GPUS):
        raise RuntimeError(
            f"invalid device ordinal: there is no {device}. `flydsl emulate --gpus {device.index + 1}` would show it."
        )
    return call.current_gpu if device.index is None else GPUS[device.index]


def tensors_in(value: object) -> Iterator[Tensor]:
    """The tensors in a value, also within tuples, lists and dicts."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (tuple, list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            if not isinstance(item, (int, float)):
                yield from tensors_in(item)


def _storage(tensor: Tensor) -> torch.UntypedStorage | None:
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # by torch.func's transforms
        return _storage(torch._C._functorch.get_unwrapped(tensor))
    if isinstance(tensor, FunctionalTensor):  # by torch's tracing of both passes
        return _storage(torch._from_functional_tensor(tensor.elem))
    return tensor.untyped_storage() if torch._C._has_storage(tensor) else None


def _storages(value: object) -> list[torch.UntypedStorage]:
    with unpretended():
        return [storage for storage in map(_storage, tensors_in(value)) if storage is not None]


def _first_mark(storages: list[torch.UntypedStorage]) -> torch.device | None:
    return next((GPUS[getattr(storage, _MARK)] for storage in storages if hasattr(storage, _MARK)), None)


def gpu_of(value: object) -> torch.device | None:
    """The GPU of the first tensor in `value` that is on one, or None."""
    return _first_mark(_storages(value))


def placed(value: _T, gpu: torch.device, but: Sequence[torch.UntypedStorage] = ()) -> _T:
    """Mark the tensors in `value`, except those with a storage in `but`."""
    for storage in _storages(value):
        if all(storage is not other for other in but):
            setattr(storage, _MARK, gpu.index)
        if hasattr(storage, _SHARED):
            _share(storage)  # it may have been resized
    return value


def adopt(value: object, gpu: torch.device) -> None:
    """Mark the tensors in `value` that torch has made during the running call, where no mode saw them."""
    for storage in _storages(value):
        if not hasattr(storage, _MARK) and all(storage is not operand for operand in call.operands):
            setattr(storage, _MARK, gpu.index)


def _share(storage: torch.UntypedStorage) -> None:
    extent = (_storage_address(storage), storage.nbytes())
    if extent[0] and extent != getattr(getattr(storage, _SHARED, None), "extent", None):
        setattr(storage, _SHARED, SharedRange(*extent, "tensor.data_ptr()"))


def _move(
    tensor: Tensor,
    device: DeviceLike | None,
    dtype: torch.dtype | None = None,
    copy: bool = False,
    memory_format: torch.memory_format | None = None,
) -> Tensor:
    from_gpu = gpu_of(tensor)
    to_gpu = from_gpu if device is None else named_gpu(device)
    options = {"copy": copy or to_gpu is not from_gpu, "memory_format": memory_format or torch.preserve_format}
    moved = tensor.to(CPU if to_gpu else device, dtype, **options)
    if to_gpu is not from_gpu and moved.grad_fn is not None:
        moved.grad_fn.register_hook(functools.partial(_moved_back, from_gpu))
    return placed(moved, to_gpu) if to_gpu else moved


def _moved_back(gpu: torch.device | None, gradients: Sequence[Tensor | None], _: object) -> tuple[Tensor] | None:
    """A gradient crosses between devices as a copy too, so that the two sides do not share a mark."""
    if gradients[0] is None:
        return None
    with unpretended():
        copy = gradients[0].clone()
    return (placed(copy, gpu) if gpu else copy,)


def _to(tensor: Tensor, /, *args: Any, copy: bool = False, **kwargs: Any) -> Tensor:
    args = (kwargs.pop("tensor"), *args) if "tensor" in kwargs else args
    if [type(each) for each in args[-2:]] == [bool, bool]:  # non_blocking and copy
        args, copy = args[:-1], args[-1]
    if args and isinstance(args[0], Tensor):
        args = (gpu_of(args[0]) or args[0].device, args[0].dtype, *args[1:])
    elif args and type(args[0]) is int:
        args = (f"cuda:{args[0]}", *args[1:])
    elif type(kwargs.get("device")) is int:
        kwargs["device"] = f"cuda:{kwargs['device']}"
    device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    return _move(tensor, device, dtype, copy, memory_format)


def _cuda(
    tensor: Tensor,
    device: DeviceLike | None = None,
    non_blocking: bool = False,
    memory_format: torch.memory_format | None = None,
) -> Tensor:
    return _move(tensor, "cuda" if device is None else device, memory_format=memory_format)


def _host_only(method: Callable[..., object], tensor: Tensor, *args: object, **kwargs: object) -> object:
    if not (gpu := gpu_of(tensor)):
        return method(tensor, *args, **kwargs)
    if not kwargs.get("force"):
        raise TypeError(f"a {gpu} tensor cannot become a NumPy array. Copy it to the host first, with `.cpu()`.")
    return method(tensor.clone(), *args, **kwargs)


_SPECIAL: dict[object, Callable[..., object]] = {
    Tensor.to: _to,
    Tensor.type_as: _to,
    Tensor.cuda: _cuda,
    Tensor.cpu: lambda tensor, **options: _move(tensor, CPU, **options),
    Tensor.pin_memory: lambda tensor, device=None: tensor.clone(),
    Tensor.record_stream: lambda tensor, stream: None,
    **{method: functools.partial(_host_only, method) for method in (Tensor.numpy, Tensor.__array__)},
}


def _is_custom_operator(function: object) -> bool:
    """Its kernel may be Python code, which must see the device that it was given."""
    is_operator = isinstance(function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket))
    return is_operator and not str(function).startswith(("aten.", "prims."))


def run(function: Callable[..., Any], args: Sequence[object], kwargs: dict[str, Any]) -> object:
    """Call a torch function on the CPU, and mark its results with the GPU that would hold them."""
    if function in _NAMING_DEVICES:
        return function(*((f"cuda:{args[0]}", *args[1:]) if args and type(args[0]) is int else args), **kwargs)
    operands = _storages((args, kwargs))
    from_gpu = to_gpu = _first_mark(operands)
    if from_gpu and function in _ANSWERS:
        return _ANSWERS[function](from_gpu)
    special = _SPECIAL.get(function)
    names_device = special is None and kwargs.get("device") is not None and not _is_custom_operator(function)
    if names_device and (to_gpu := named_gpu(kwargs["device"])):
        kwargs = {**kwargs, "device": CPU}
    if kwargs.get("pin_memory"):
        kwargs = {**kwargs, "pin_memory": False}

    outer = call.gpu, call.operands
    call.gpu, call.operands = to_gpu or from_gpu or call.gpu, operands
    try:
        if special is not None:
            return special(*args, **kwargs)
        shielded = to_gpu and torch.is_autocast_enabled("cpu")
        with (
            profiling.operation(function, to_gpu is not None),
            torch._C._ExcludeDispatchKeyGuard(_HOST_AUTOCAST) if shielded else _NOTHING,
        ):
            result = function(*args, **kwargs)
        if function in _WRAPPING and from_gpu is not to_gpu:
            result = result.clone()
    finally:
        call.gpu, call.operands = outer
    return placed(result, to_gpu, but=operands) if to_gpu else result


class _Pretence(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., object],
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        return run(function, args, kwargs or {})


def _has_mode() -> bool:
    return any(isinstance(mode, _Pretence) for mode in _get_current_function_mode_stack())


def is_pretending() -> bool:
    """Whether a marked tensor would now say that it is on a GPU."""
    return torch._C._is_torch_function_mode_enabled() and _has_mode()


def pretence() -> contextlib.AbstractContextManager[object]:
    """A mode covers one thread, and is off while a call that it has seen is running. This turns it on, once."""
    return _NOTHING if _has_mode() else _Pretence()


@contextlib.contextmanager
def as_the_program() -> Iterator[None]:
    """For the program's own code, when torch calls it in the middle of a function."""
    outer = call.gpu, call.operands
    call.gpu, call.operands = None, ()
    try:
        with torch._C._EnableTorchFunction(), pretence():
            yield
    finally:
        call.gpu, call.operands = outer


def _default_device(
    self: DeviceContext,
    function: Callable[..., object],
    types: Sequence[type],
    args: Sequence[object] = (),
    kwargs: dict[str, object] | None = None,
) -> object:
    """torch may apply a default device beneath `_Pretence`, which would be too late."""
    kwargs = kwargs or {}
    if function in _device_constructors() and kwargs.get("device") is None:
        return run(function, args, {**kwargs, "device": self.device})
    return function(*args, **kwargs)


def _reading_truly(read: arrays.Reader) -> arrays.Reader:
    def describe(tensor: Tensor, name: str) -> arrays.ArrayView:
        call.describing = True  # an array argument opens only its own elements to the kernel
        try:
            with unpretended():
                return read(tensor, name)
        finally:
            call.describing = False

    return describe


def _share_on_request() -> None:
    """Whoever asks for an address may hand it to a kernel, so the emulator must learn of that memory."""

    def data_ptr(owner: Tensor | torch.UntypedStorage) -> int:
        is_tensor = isinstance(owner, Tensor)
        with unpretended():
            address: int = _tensor_address(owner) if is_tensor else _storage_address(owner)
        if not call.describing:
            _share(_storages(owner)[0] if is_tensor else owner)
        return address

    Tensor.data_ptr = torch.UntypedStorage.data_ptr = data_ptr


def _location(storage: torch.UntypedStorage) -> str | None:
    return f"cuda:{getattr(storage, _MARK)}" if hasattr(storage, _MARK) else None


def _restore(storage: torch.UntypedStorage, location: str) -> torch.UntypedStorage | None:
    if not location.startswith("cuda"):
        return None
    setattr(storage, _MARK, (named_gpu(location) or call.current_gpu).index)
    return storage


def install() -> None:
    """Make this thread, and the runtime, see marked tensors as those of a GPU."""
    DeviceContext.__torch_function__ = _default_device
    arrays.decorate_torch_reader(_reading_truly)
    torch.serialization.register_package(0, _location, _restore)
    _share_on_request()
    _Pretence().__enter__()
