"""One description for NumPy arrays, torch tensors, their wrappers and DLPack objects. It imports none of them."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard, cast

from flydsl.runtime import dlpack, selection
from flydsl.utils import env

if TYPE_CHECKING:
    import numpy as np
    import torch
    from numpy.typing import NDArray


@dataclass(slots=True)
class ArrayView:
    """Where an argument's elements are. The memory stays valid while this lives."""

    name: str
    address: int  # of the element at index (0, 0, ...)
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    gpu: int | None  # None for host memory
    read_only: bool
    nbytes_spanned: int  # from the lowest element to the end of the highest
    owner: object = field(default=None, repr=False, compare=False)
    # Another library's array on a GPU. It may still be writing, on a stream that only it knows.
    producer: dlpack.Producer | None = field(default=None, repr=False, compare=False)

    @property
    def lowest_address(self) -> int:
        """Where the span starts: below `address` if a stride is negative."""
        if not self.nbytes_spanned or all(stride >= 0 for stride in self.strides):
            return self.address
        below = sum((size - 1) * -stride for size, stride in zip(self.shape, self.strides, strict=True) if stride < 0)
        return self.address - below * self.nbytes_spanned // elements_spanned(self.shape, self.strides)


def elements_spanned(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """The number of elements from the lowest to the highest.

    >>> elements_spanned((2, 3), (10, 1)), elements_spanned((4,), (-2,)), elements_spanned((0, 3), (3, 1))
    (13, 7, 0)
    """
    return 0 if 0 in shape else 1 + sum((size - 1) * abs(stride) for size, stride in zip(shape, strides, strict=True))


def row_major_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Those of a contiguous array whose last axis varies fastest."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@functools.cache
def _dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _describe_numpy(array: NDArray[np.generic], name: str) -> ArrayView:
    dtype, shape, size = array.dtype, array.shape, array.itemsize
    if dtype.hasobject or dtype.kind in "SUT" or dtype.names is not None or size == 0:
        raise TypeError(f"argument `{name}` has dtype {dtype}, but a kernel needs numbers. Convert it with `astype`.")
    if not dtype.isnative:
        raise TypeError(f"argument `{name}` is big-endian ({dtype.str}). Pass `{name}.astype('{dtype.name}')`.")
    if array.size and any(stride % size and extent > 1 for extent, stride in zip(shape, array.strides, strict=True)):
        raise ValueError(
            f"argument `{name}` has strides of {array.strides} bytes, which are not whole elements of {size} bytes. "
            f"Pass `{name}.copy()`."
        )
    strides = tuple(stride // size for stride in array.strides)
    address, read_only = array.__array_interface__["data"]
    span = elements_spanned(shape, strides) * size
    return ArrayView(name, address, _dtype_name(dtype), shape, strides, None, read_only, span, array)


def _require_rocm(name: str) -> None:
    if sys.modules["torch"].version.hip is None:
        raise ValueError(
            f"argument `{name}` is on a GPU that is not AMD's: this PyTorch was not built for ROCm. "
            f"Install a ROCm build, or pass `{name}.cpu()` to use the emulator."
        )
    selection.require_torchs_copy()


def _torch_gpu(tensor: torch.Tensor, name: str) -> int:
    if not tensor.is_cuda:
        raise ValueError(f"argument `{name}` is on the device '{tensor.device}'. Move it to 'cuda' or 'cpu'.")
    _require_rocm(name)
    return tensor.get_device()


def _describe_torch(tensor: torch.Tensor, name: str) -> ArrayView:
    if type(tensor).__name__ == "FakeTensor":
        raise ValueError(
            f"argument `{name}` is a fake tensor, which has no memory. To only compile, set COMPILE_ONLY=1."
        )
    # DLPack would refuse a tensor that needs gradients or is not on the current device.
    gpu = None if tensor.is_cpu else _torch_gpu(tensor, name)
    if tensor.is_neg() or tensor.is_conj():
        raise ValueError(f"argument `{name}` is a lazily negated view. Pass `{name}.resolve_conj().resolve_neg()`.")
    try:
        address, shape, strides = tensor.data_ptr(), tuple(tensor.shape), tensor.stride()
        span = tensor.nbytes if tensor.is_contiguous() else elements_spanned(shape, strides) * tensor.element_size()
    except RuntimeError as error:
        raise ValueError(f"argument `{name}` is not a plain strided tensor ({error}). Pass a dense one.") from None
    if span and not address:
        raise ValueError(f"argument `{name}`, a {type(tensor).__name__}, has no memory. Pass the tensor that it wraps.")
    return ArrayView(name, address, _dtype_name(tensor.dtype), shape, strides, gpu, False, span, tensor)


class TensorLike(Protocol):
    """What has the accessors of a torch tensor."""

    dtype: torch.dtype
    shape: Sequence[int]

    def data_ptr(self) -> int:
        """The address of its first element."""
        ...

    def stride(self) -> Sequence[int]:
        """Its strides, in elements."""
        ...


_ACCESSORS = ("data_ptr", "dtype", "shape", "stride")


def _describe_tensor_like(tensor: TensorLike, name: str) -> ArrayView:
    """An object that is no torch tensor, but has the accessors of one."""
    place, gpu = str(getattr(tensor, "device", "")), None
    if place.partition(":")[0] not in ("cpu", "cuda") or not hasattr(tensor.dtype, "itemsize"):
        raise ValueError(
            f"argument `{name}`, a {type(tensor).__name__}, has the device {place!r} and the dtype {tensor.dtype!r}. "
            "Give it the `device` and `dtype` of a torch tensor on 'cuda' or 'cpu'."
        )
    if place.startswith("cuda") and not env.emulate.enabled:  # under which all memory is the host's
        _require_rocm(name)
        gpu = int(place.partition(":")[2] or sys.modules["torch"].cuda.current_device())
    address, shape, strides = tensor.data_ptr(), tuple(tensor.shape), tuple(tensor.stride())
    span = elements_spanned(shape, strides) * tensor.dtype.itemsize
    if span and not address:
        raise ValueError(f"argument `{name}`, a {type(tensor).__name__}, has no memory. Wrap a tensor that has.")
    return ArrayView(name, address, _dtype_name(tensor.dtype), shape, strides, gpu, False, span, tensor)


def _describe_dlpack(producer: dlpack.Producer, name: str) -> ArrayView:
    try:
        capsule = dlpack.request(producer)
        tensor, read_only = dlpack.contents(capsule)
    except BufferError as error:
        raise ValueError(f"argument `{name}` cannot be read through DLPack: {error}") from error
    if tensor.device_type not in (dlpack.CPU, dlpack.ROCM_HOST, dlpack.ROCM):
        raise ValueError(
            f"argument `{name}` is on a device of DLPack type {tensor.device_type}. "
            f"Move it to an AMD GPU (type {dlpack.ROCM}) or to the CPU."
        )
    code = (tensor.code, tensor.bits, tensor.lanes)
    if code not in dlpack.DTYPES:
        raise TypeError(f"argument `{name}` has the DLPack dtype {code}. Use one of: {', '.join(dlpack.CODES)}.")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else row_major_strides(shape)
    address = (tensor.data or 0) + tensor.byte_offset
    gpu = tensor.device_id if tensor.device_type == dlpack.ROCM else None
    span = elements_spanned(shape, strides) * tensor.bits * tensor.lanes // 8
    owners = (producer, capsule), None if gpu is None else producer
    return ArrayView(name, address, dlpack.DTYPES[code], shape, strides, gpu, read_only, span, *owners)


def wait_for_producer(view: ArrayView, stream: int) -> None:
    """Make `stream` wait for whatever work the library of a DLPack array has queued on it."""
    try:
        dlpack.request(cast("dlpack.Producer", view.producer), stream)
    except BufferError as error:
        raise ValueError(f"argument `{view.name}` cannot be used on the stream {stream:#x}: {error}") from error


Reader = Callable[[Any, str], ArrayView]
_READERS: dict[tuple[str, str], Reader] = {("numpy", "ndarray"): _describe_numpy, ("torch", "Tensor"): _describe_torch}


def decorate_torch_reader(decorator: Callable[[Reader], Reader]) -> None:
    """For `flydsl emulate`, under which a tensor does not tell where it really is."""
    _READERS["torch", "Tensor"] = decorator(_describe_torch)
    _reader.cache_clear()


@functools.lru_cache(maxsize=256)
def _reader(kind: type) -> Reader | None:
    for (module, base), read in _READERS.items():
        if issubclass(kind, getattr(sys.modules.get(module), base, ())):
            return read
    return getattr(kind, "_describe_array", _describe_dlpack) if hasattr(kind, "__dlpack__") else None


def is_array(obj: object) -> bool:
    """Whether `describe` takes objects of this kind."""
    kind: type = type(obj)
    return _reader(kind) is not None or is_tensor_like(obj)


def is_tensor_like(obj: object) -> TypeGuard[TensorLike]:
    """Whether it is known as an array only by having the accessors of a torch tensor."""
    kind: type = type(obj)
    return _reader(kind) is None and not isinstance(obj, type) and all(hasattr(obj, each) for each in _ACCESSORS)


def describe(obj: object, name: str) -> ArrayView:
    """Describe the argument `name` without copying it."""
    kind: type = type(obj)
    read: Reader | None = _reader(kind) or (_describe_tensor_like if is_tensor_like(obj) else None)
    if read is None:
        raise TypeError(
            f"argument `{name}` must be a NumPy array, a torch tensor or a DLPack object, not {kind.__name__}"
        )
    return read(obj, name)


def outline(obj: Any, name: str) -> ArrayView:
    """Describe an argument that is only compiled for. It may be a fake or a meta tensor, whose storage starts at 0."""
    is_tensor = isinstance(obj, getattr(sys.modules.get("torch"), "Tensor", ()))
    if is_tensor and (type(obj).__name__ == "FakeTensor" or obj.is_meta):
        address = int(obj.storage_offset()) * obj.dtype.itemsize
    elif is_tensor_like(obj) and hasattr(obj.dtype, "itemsize"):
        address = 0  # it may wrap one, and then has none to give
    else:
        return describe(obj, name)
    shape, strides = tuple(map(int, obj.shape)), tuple(map(int, obj.stride()))
    span = elements_spanned(shape, strides) * obj.dtype.itemsize
    return ArrayView(name, address, _dtype_name(obj.dtype), shape, strides, None, False, span, obj)


def allocation(view: ArrayView) -> tuple[int, int]:
    """The start and the size in bytes of the host memory that an array is a view of, as far as its library tells."""
    owner: Any = view.owner
    found = view.lowest_address, view.nbytes_spanned
    while owner is not None:
        if hasattr(owner, "untyped_storage"):
            storage = owner.untyped_storage()
            # `flydsl emulate` takes a call of the storage's own `data_ptr` as leave for all kernels to touch it.
            return sys.modules["torch"]._C.StorageBase.data_ptr(storage), storage.nbytes()
        if hasattr(owner, "flags") and hasattr(owner, "__array_interface__") and owner.flags.forc:
            found = owner.__array_interface__["data"][0], owner.nbytes
        owner = getattr(owner, "base", None)
    return found
