"""The arrays of a call: checking them, making the result, and folding their leading axes into a grid."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from flydsl.aot.signature import DTYPES, item_size
from flydsl.kernels.tiles import REACH
from flydsl.runtime import arrays, devices
from flydsl.runtime.arrays import ArrayView
from flydsl.runtime.memory import DeviceArray

Shape = tuple[int, ...]
GRID_LIMIT = 65535  # of the y and z axes
LONGEST_AXIS = 2**31 - 2**16  # an index, plus a tile, stays within 32 bits
_SHORT = {name: short for short, name in DTYPES.items()}
_SIZES = {name: item_size(short) for name, short in _SHORT.items()}


class Operand(NamedTuple):
    """An array, or another view of it. An axis of extent 1 has the stride 0."""

    view: ArrayView
    address: int
    shape: Shape
    strides: Shape

    @property
    def name(self) -> str:
        return self.view.name

    @property
    def dtype(self) -> str:
        return _SHORT[self.view.dtype]

    @property
    def size(self) -> int:
        """The bytes of an element."""
        return _SIZES[self.view.dtype]

    def reshaped(self, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Operand:
        return Operand(self.view, self.address + offset * self.size, tuple(shape), tuple(strides))

    def transposed(self) -> Operand:
        shape, strides = ((*each[:-2], each[-1], each[-2]) for each in (self.shape, self.strides))
        return self.reshaped(shape, strides)

    def with_axis(self, axis: int) -> Operand:
        """With a new axis of extent 1."""
        shape, strides = self.shape, self.strides
        return self.reshaped((*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 0, *strides[axis:]))

    def broadcast(self, shape: Shape) -> Operand:
        return self.reshaped(shape, (0,) * (len(shape) - len(self.shape)) + self.strides)

    def is_aligned(self, axis: int = -1) -> bool:
        """Whether it consists of runs of 16 bytes along an axis, each at a multiple of 16."""
        others = list(self.strides)
        step = others.pop(axis)
        return step == 1 and math.gcd(self.shape[axis], *others) * self.size % 16 == 0 and self.address % 16 == 0

    def reaches(self, *tile: int) -> bool:
        """Whether 32-bit offsets from its first element reach all of a tile of the last axes."""
        axes = list(zip(tile, self.shape[-len(tile) :], self.strides[-len(tile) :], strict=True))
        span = 1 + sum((min(most, extent) - 1) * stride for most, extent, stride in axes)
        return 0 in self.shape or (span * self.size <= REACH and all(stride >= 0 for *_, stride in axes))

    def refuse(self, need: str) -> ValueError:
        return ValueError(
            f"argument `{self.name}` has the shape {self.view.shape} and the strides {self.view.strides}, and "
            f"starts at {self.view.address:#x}, but {need}. Pass a contiguous copy."
        )


def take(name: str, value: Any, dtypes: Sequence[str], like: Operand | None = None) -> Operand:
    """Describe an argument, which has one of `dtypes`, and is in the same place as `like`."""
    view = arrays.describe(value, name)
    if _SHORT.get(view.dtype) not in dtypes:
        reason = f", to go with `{like.name}`" if like else ""
        wanted = " or ".join(DTYPES[each] for each in dict.fromkeys(dtypes))
        raise TypeError(f"argument `{name}` has the dtype {view.dtype}, but must be {wanted}{reason}.")
    if like is not None and like.view.gpu != view.gpu:
        devices.choose([like.view, view])  # it raises, and names both
    if view.address % _SIZES[view.dtype] and view.nbytes_spanned:
        raise ValueError(f"argument `{name}` is at {view.address:#x}, in the middle of an element. Pass a copy.")
    if max(view.shape, default=0) > LONGEST_AXIS:
        raise ValueError(f"argument `{name}` has the shape {view.shape}, but an axis has {LONGEST_AXIS} at most.")
    strides = tuple(stride if extent > 1 else 0 for extent, stride in zip(view.shape, view.strides, strict=True))
    return Operand(view, view.address, view.shape, strides)


def require_shape(operand: Operand, wanted: Shape, reason: str) -> None:
    if operand.shape != wanted:
        raise ValueError(f"argument `{operand.name}` has the shape {operand.shape}, but must be {wanted}, {reason}.")


def broadcast_shape(first: Shape, second: Shape) -> Shape | None:
    pairs = list(itertools.zip_longest(reversed(first), reversed(second), fillvalue=1))
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        return None
    return tuple(b if a == 1 else a for a, b in reversed(pairs))


def is_torch(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _empty(example: Any, like: Operand, shape: Shape) -> Any:
    if is_torch(example):
        return example.new_empty(shape)
    import numpy as np

    if isinstance(example, DeviceArray):
        return DeviceArray(shape, example.dtype, example.device)
    if isinstance(example, np.ndarray):
        return np.empty(shape, example.dtype)
    if like.dtype == "bf16":
        try:
            import ml_dtypes  # noqa: F401 (it gives NumPy the dtype)
        except ImportError:
            raise TypeError(
                f"a bfloat16 result like `{like.name}` needs ml_dtypes. Install it, or pass `out`."
            ) from None
    return DeviceArray(shape, like.view.dtype, devices.choose([like.view]))


def same_kind(result: Any, example: Any) -> Any:
    """A DLPack object gets a result of its own kind if its library takes DLPack, and else a `DeviceArray`."""
    if not isinstance(result, DeviceArray) or isinstance(example, DeviceArray):
        return result
    home = sys.modules.get(type(example).__module__.partition(".")[0])
    library = example.__array_namespace__() if hasattr(example, "__array_namespace__") else home
    return getattr(library, "from_dlpack", lambda array: array)(result)


def _overlaps_itself(operand: Operand) -> bool:
    span = 1
    for stride, extent in sorted(zip(map(abs, operand.strides), operand.shape, strict=True)):
        if extent > 1 and stride < span:
            return True
        span += (extent - 1) * stride
    return False


def take_out(
    out: Any, shape: Shape, example: Any, inputs: Sequence[Operand], in_place: bool = False
) -> tuple[Any, Operand]:
    """The array for the result. With `in_place`, it may be the first of the `inputs`."""
    first = inputs[0]
    result = _empty(example, first, shape) if out is None else out
    operand = take("out", result, [first.dtype], first)
    if out is None:
        return result, operand
    require_shape(operand, shape, "that of the result")
    if operand.view.read_only:
        raise ValueError("argument `out` is read-only. Pass a writable array.")
    start, size = operand.view.lowest_address, operand.view.nbytes_spanned
    if size and _overlaps_itself(operand):
        raise operand.refuse("its elements must not overlap")
    for each in inputs[1:] if in_place and first[1:] == operand[1:] else inputs:
        if size and each.view.nbytes_spanned and -each.view.nbytes_spanned < each.view.lowest_address - start < size:
            allowed = f", unless it is `{first.name}` itself" if in_place else ""
            raise ValueError(f"argument `out` lies in the memory that `{each.name}` spans. It must be apart{allowed}.")
    return result, operand


def batches(operands: Sequence[Operand], core: int, limits: Sequence[int]) -> Iterator[list[Operand]]:
    """Views with one leading axis for each of `limits`, that cover the operands. Mostly one set of them does.

    All but the last `core` axes are leading, and have the same extents in each operand. The last operand is the result.
    """
    if 0 in operands[-1].shape:
        return
    leading = operands[-1].shape[:-core]
    found = [(extent, [each.strides[axis] for each in operands]) for axis, extent in enumerate(leading) if extent > 1]
    axes: list[tuple[int, list[int]]] = []
    for extent, strides in sorted(found, key=lambda axis: -abs(axis[1][-1])):
        is_joined = axes and axes[-1][1] == [extent * stride for stride in strides]
        axes.append((extent * axes.pop()[0] if is_joined else extent, strides))
    axes = [(1, [0] * len(operands))] * (len(limits) - len(axes)) + axes
    # The longest axes go into the grid, and the host loops over the rest.
    kept = sorted(sorted(range(len(axes)), key=lambda at: axes[at][0])[-len(limits) :])
    steps = [limits[kept.index(at)] if at in kept else 1 for at in range(len(axes))]
    for starts in itertools.product(*(range(0, extent, step) for (extent, _), step in zip(axes, steps, strict=True))):
        extents = [min(steps[at], axes[at][0] - starts[at]) for at in kept]
        yield [
            each.reshaped(
                (*extents, *each.shape[-core:]),
                (*(axes[at][1][index] for at in kept), *each.strides[-core:]),
                sum(start * strides[index] for start, (_, strides) in zip(starts, axes, strict=True)),
            )
            for index, each in enumerate(operands)
        ]
