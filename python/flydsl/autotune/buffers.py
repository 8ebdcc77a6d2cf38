"""Saves, restores and clears the arrays that a candidate changes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from flydsl.runtime import DeviceArray


def unwrapped(value: Any) -> Any:
    """The array behind what `flyc.from_dlpack` returns."""
    return value.tensor if hasattr(value, "mark_layout_dynamic") else value


def _writable(value: object) -> Any:
    array = unwrapped(value)
    return array.detach() if hasattr(array, "detach") else array


def _refuse(name: str, array: object) -> NoReturn:
    raise TypeError(
        f"the autotuner cannot write to `{name}`, a {type(array).__name__}. Pass a NumPy array, a torch tensor or a "
        "DeviceArray, or use pre_hook."
    )


def restorer(name: str, value: object) -> Callable[[], object]:
    """A function that gives an array the contents that it has now."""
    array = _writable(value)
    if isinstance(array, DeviceArray):
        return functools.partial(array.copy_from, array.numpy())
    if hasattr(array, "copy_"):
        return functools.partial(array.copy_, array.clone())
    return functools.partial(array.__setitem__, ..., array.copy()) if hasattr(array, "fill") else _refuse(name, array)


def clearer(name: str, value: object) -> Callable[[], object]:
    """A function that fills an array with zeros."""
    array = _writable(value)
    if isinstance(array, DeviceArray):
        import numpy as np

        return functools.partial(array.copy_from, np.zeros(array.shape, array.dtype))
    if hasattr(array, "zero_"):
        return array.zero_
    return functools.partial(array.fill, 0) if hasattr(array, "fill") else _refuse(name, array)
