"""Makes CPU tensors pass for "cuda" tensors.

Such a tensor is an ordinary one whose storage bears a mark. A torch function mode turns requests for the GPU into
requests for the CPU, hands the mark on from operands to results, and answers the questions about a tensor's device.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext, _device_constructors

from flydsl.emulate import profiling
from flydsl.runtime import arrays
from flydsl.runtime.sharing import SharedRange

Tensor = torch.Tensor
GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
unpretended = torch._C.DisableTorchFunction  # in this block, tensors are seen as what they are

_MARK, _SHARED = "_flydsl_on_gpu", "_flydsl_shared"  # attributes of a storage, so they live as long as its memory
_ANSWERS = {
    Tensor.device.__get__: GPU,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: 0,
}
_tensor_address, _storage_address = Tensor.data_ptr, torch.UntypedStorage.data_ptr
_NAMING_DEVICES = (torch.device, torch._C._nn._parse_to)
_PRODUCTS = {torch.matmul, torch.mm, torch.bmm, Tensor.matmul, Tensor.mm, Tensor.bmm, Tensor.__matmul__}
_NARROW = (torch.float16, torch.bfloat16)
_WRAPPING = (torch.as_tensor, torch.asarray)  # their result may be their argument's memory


class _Call(threading.local):
    on_gpu = False  # whether the torch function that is running on this thread would run on the GPU
    describing = False  # whether the runtime is reading an array argument


call = _Call()


def is_gpu(device: Any) -> bool:
    """Whether a `device` argument names the GPU. There is only one."""
    with unpretended():
        device = torch.device("cuda", device) if type(device) is int else torch.device(device)
    if device.type == "cuda" and device.index:
        raise RuntimeError(f"invalid device ordinal: `flydsl emulate` shows one GPU, so there is no {device}")
    return bool(device.type == "cuda")


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (tuple, list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            if not isinstance(item, (int, float)):
                yield from tensors_in(item)


def _storages(value: Any) -> list[Any]:
    with unpretended():
        return [tensor.untyped_storage() for tensor in tensors_in(value) if torch._C._has_storage(tensor)]


def on_gpu(value: Any) -> bool:
    return any(hasattr(storage, _MARK) for storage in _storages(value))


def _placed(value: Any, but: Any = ()) -> Any:
    """Mark the tensors in `value`, except those with a storage in `but`."""
    for storage in _storages(value):
        if all(storage is not other for other in but):
            setattr(storage, _MARK, True)
        if hasattr(storage, _SHARED):
            _share(storage)  # it may have been resized
    return value


def _share(storage: Any) -> None:
    extent = (_storage_address(storage), storage.nbytes())
    if extent[0] and extent != getattr(getattr(storage, _SHARED, None), "extent", None):
        setattr(storage, _SHARED, SharedRange(*extent, "tensor.data_ptr()"))


def _move(tensor: Any, device: Any, dtype: Any = None, copy: bool = False, memory_format: Any = None) -> Any:
    was_on_gpu = on_gpu(tensor)
    to_gpu = was_on_gpu if device is None else is_gpu(device)
    options = {"copy": copy or to_gpu != was_on_gpu, "memory_format": memory_format or torch.preserve_format}
    moved = tensor.to(CPU if to_gpu else device, dtype, **options)
    return _placed(moved) if to_gpu else moved


def _to(tensor: Any, /, *args: Any, copy: bool = False, **kwargs: Any) -> Any:
    args = (kwargs.pop("tensor"), *args) if "tensor" in kwargs else args
    if [type(each) for each in args[-2:]] == [bool, bool]:  # non_blocking and copy
        args, copy = args[:-1], args[-1]
    if args and isinstance(args[0], Tensor):
        args = (GPU if on_gpu(args[0]) else args[0].device, args[0].dtype, *args[1:])
    elif args and type(args[0]) is int:
        args = (f"cuda:{args[0]}", *args[1:])
    elif type(kwargs.get("device")) is int:
        kwargs["device"] = f"cuda:{kwargs['device']}"
    device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    return _move(tensor, device, dtype, copy, memory_format)


def _cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    return _move(tensor, GPU if device is None else device, **options)


def _host_only(method: Callable[..., Any], tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if not on_gpu(tensor):
        return method(tensor, *args, **kwargs)
    if not kwargs.get("force"):
        raise TypeError("a cuda:0 tensor cannot become a NumPy array. Copy it to the host first, with `.cpu()`.")
    return method(tensor.clone(), *args, **kwargs)


_SPECIAL: dict[Any, Callable[..., Any]] = {
    Tensor.to: _to,
    Tensor.type_as: _to,
    Tensor.cuda: _cuda,
    Tensor.cpu: lambda tensor, **options: _move(tensor, CPU, **options),
    Tensor.pin_memory: lambda tensor: tensor.clone(),
    Tensor.record_stream: lambda tensor, stream: None,
    **{method: functools.partial(_host_only, method) for method in (Tensor.numpy, Tensor.__array__)},
}


def _has_narrow_factors(function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """A GPU sums a product of 16-bit matrices in f32. Asked for that outright, the CPU is many times as fast."""
    if function not in _PRODUCTS or kwargs or len(args) != 2 or torch.is_autocast_enabled("cpu"):
        return False
    return all(isinstance(each, Tensor) for each in args) and args[0].dtype == args[1].dtype in _NARROW


def _run(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    if function in _NAMING_DEVICES:
        return function(*((f"cuda:{args[0]}", *args[1:]) if args and type(args[0]) is int else args), **kwargs)
    operands = _storages((args, kwargs))
    from_gpu = to_gpu = any(hasattr(storage, _MARK) for storage in operands)
    if from_gpu and function in _ANSWERS:
        return _ANSWERS[function]
    special = _SPECIAL.get(function)
    if special is None and kwargs.get("device") is not None and (to_gpu := is_gpu(kwargs["device"])):
        kwargs = {**kwargs, "device": CPU}
    if kwargs.get("pin_memory"):
        kwargs = {**kwargs, "pin_memory": False}

    outer, call.on_gpu = call.on_gpu, call.on_gpu or from_gpu or to_gpu
    try:
        if special is not None:
            return special(*args, **kwargs)
        with profiling.operation(function, to_gpu):
            if to_gpu and _has_narrow_factors(function, args, kwargs):
                result = function(args[0].float(), args[1].float()).to(args[0].dtype)
            else:
                result = function(*args, **kwargs)
        if function in _WRAPPING and from_gpu != to_gpu:
            result = result.clone()
    finally:
        call.on_gpu = outer
    return _placed(result, but=operands) if to_gpu else result


class _Pretence(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _run(function, args, kwargs or {})


def _default_device(self: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """torch may apply a default device beneath `_Pretence`, which would be too late."""
    kwargs = kwargs or {}
    if function in _device_constructors() and kwargs.get("device") is None:
        return _run(function, args, {**kwargs, "device": self.device})
    return function(*args, **kwargs)


def _reading_truly(read: arrays.Reader) -> arrays.Reader:
    def describe(tensor: Any, name: str) -> arrays.ArrayView:
        call.describing = True  # an array argument opens only its own elements to the kernel
        try:
            with unpretended():
                return read(tensor, name)
        finally:
            call.describing = False

    return describe


def _share_on_request() -> None:
    """Whoever asks for an address may hand it to a kernel, so the emulator must learn of that memory."""

    def data_ptr(owner: Any) -> int:
        is_tensor = isinstance(owner, Tensor)
        with unpretended():
            address: int = _tensor_address(owner) if is_tensor else _storage_address(owner)
        if not call.describing:
            _share(_storages(owner)[0] if is_tensor else owner)
        return address

    Tensor.data_ptr = torch.UntypedStorage.data_ptr = data_ptr


def _pretend_in_callbacks() -> None:
    """A mode covers one thread, and is off while a call that it has seen is running, such as `backward`."""
    start, apply = threading.Thread.start, torch.autograd.function.BackwardCFunction.apply

    def pretending(function: Callable[..., Any], *args: Any) -> Any:
        with _Pretence():
            return function(*args)

    def start_thread(thread: Any) -> None:
        thread.run = functools.partial(pretending, thread.run)
        start(thread)

    def backward(node: Any, *gradients: Any) -> Any:
        return pretending(apply, node, *(_placed(gradients) if call.on_gpu else gradients))

    threading.Thread.start = start_thread  # type: ignore[method-assign,assignment]
    torch.autograd.function.BackwardCFunction.apply = backward


def _restore(storage: Any, location: str) -> Any:
    if not location.startswith("cuda"):
        return None
    setattr(storage, _MARK, True)
    return storage


def install() -> None:
    DeviceContext.__torch_function__ = _default_device
    arrays.decorate_torch_reader(_reading_truly)
    torch.serialization.register_package(0, lambda storage: "cuda:0" if hasattr(storage, _MARK) else None, _restore)
    _share_on_request()
    _pretend_in_callbacks()
    _Pretence().__enter__()
