"""The arrays that a call writes: new ones of the inputs' kind, or the caller's."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeGuard

from flydsl.runtime import devices
from flydsl.runtime.arrays import ArrayView
from flydsl.runtime.memory import DeviceArray

if TYPE_CHECKING:
    import torch


def is_torch(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def empty(example: object, like: ArrayView, shape: tuple[int, ...], dtype: str) -> object:
    if is_torch(example):
        return example.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
    import numpy as np

    if dtype == "bfloat16":
        try:
            import ml_dtypes  # noqa: F401 (it gives NumPy the dtype)
        except ImportError:
            raise TypeError(
                f"a bfloat16 result like `{like.name}` needs ml_dtypes. Install it, or pass `out`."
            ) from None
    if isinstance(example, np.ndarray):
        return np.empty(shape, dtype)
    return DeviceArray(shape, dtype, example.device if isinstance(example, DeviceArray) else devices.choose([like]))


def allocator(example: object, dtype: str) -> tuple[Callable[..., object], Callable[[object], int]]:
    """For a tensor or a `DeviceArray`: `empty` as a function of an example and a shape, and what reads the address."""
    if not is_torch(example):
        return lambda like, shape: DeviceArray(shape, dtype, like.device), operator.attrgetter("address")
    torch = sys.modules["torch"]
    new_empty, wanted = torch.Tensor.new_empty, getattr(torch, dtype)
    return new_empty if wanted is example.dtype else functools.partial(new_empty, dtype=wanted), torch.Tensor.data_ptr


def same_kind(result: object, example: object) -> object:
    """A DLPack object gets a result of its own kind if its library takes DLPack, and else a `DeviceArray`."""
    if not isinstance(result, DeviceArray) or isinstance(example, DeviceArray):
        return result
    home = sys.modules.get(type(example).__module__.partition(".")[0])
    library = getattr(example, "__array_namespace__", lambda: home)()
    return getattr(library, "from_dlpack", lambda array: array)(result)


def marker() -> Callable[[Sequence[object]], object]:
    """What to call on the tensors that were written, so that autograd notices if it has saved one."""
    return sys.modules["torch"]._C._increment_version


def require_writable(view: ArrayView) -> None:
    if view.read_only:
        raise ValueError(f"argument `{view.name}` is read-only. Pass a writable array.")


def _steps(view: ArrayView) -> list[int]:
    return [stride for extent, stride in zip(view.shape, view.strides, strict=True) if extent > 1]


def check_out(out: ArrayView, inputs: Sequence[ArrayView], in_place: bool) -> None:
    """With `in_place`, `out` may be the first of the `inputs`, whose shape it has."""
    require_writable(out)
    first, start, size = inputs[0], out.lowest_address, out.nbytes_spanned
    is_first = in_place and first.address == out.address and _steps(first) == _steps(out)
    for each in inputs[is_first:]:
        # As one comparison, by the spans' middles, so that a case holds whichever comes first.
        other = each.nbytes_spanned
        if size and other and abs(2 * each.lowest_address + other - (2 * start + size)) < other + size:
            allowed = f", unless it is `{first.name}` itself" if in_place else ""
            raise ValueError(f"argument `out` lies in the memory that `{each.name}` spans. It must be apart{allowed}.")
