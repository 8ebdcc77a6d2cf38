"""The layouts of a call's arrays: checking them, and folding their leading axes into a grid. No address is in here."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flydsl.runtime.abi import ARRAY_DTYPES, DTYPES

Shape = tuple[int, ...]
GRID_LIMIT = 65535  # of the y and z axes
MOST_ROWS = 2**22  # that get a block each in one launch, which has under 2^32 threads along x
# The bytes that a buffer reaches. A kernel makes one for each tile, so this limits strides, and not arrays.
REACH = 2**31 - 2**20
LONGEST_AXIS = 2**31 - 2**16  # an index, plus a tile, stays within 32 bits
_SHORT = {dtype.name: short for short, dtype in DTYPES.items()}


def bytes_of(dtype: str) -> int:
    """Of an element, for a dtype as NumPy and torch call it."""
    return ARRAY_DTYPES[dtype].size


class Layout(NamedTuple):
    """All that the choice of a kernel depends on, for one argument."""

    name: str
    dtype: str
    shape: Shape
    strides: Shape
    skew: int  # its address, modulo 16


class Operand(NamedTuple):
    """An argument, or another view of it. An axis of extent 1 has the stride 0."""

    given: Layout
    offset: int  # from the argument's address, in bytes
    shape: Shape
    strides: Shape

    @property
    def name(self) -> str:
        return self.given.name

    @property
    def dtype(self) -> str:
        return _SHORT[self.given.dtype]

    @property
    def size(self) -> int:
        """The bytes of an element."""
        return bytes_of(self.given.dtype)

    def reshaped(self, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Operand:
        return Operand(self.given, self.offset + offset * self.size, tuple(shape), tuple(strides))

    def permuted(self, *axes: int) -> Operand:
        return self.reshaped([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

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
        return (
            step == 1
            and all(each % (16 // self.size) == 0 for each in (self.shape[axis], *others))
            and (self.given.skew + self.offset) % 16 == 0
        )

    def reaches(self, *tile: int) -> bool:
        """Whether 32-bit offsets from its first element reach all of a tile of the last axes."""
        axes = list(zip(tile, self.shape[-len(tile) :], self.strides[-len(tile) :], strict=True))
        span = 1 + sum((min(most, extent) - 1) * stride for most, extent, stride in axes)
        return 0 in self.shape or (span * self.size <= REACH and all(stride >= 0 for *_, stride in axes))

    def overlaps_itself(self) -> bool:
        span = 1
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride < span:
                return 0 not in self.shape
            span += (extent - 1) * stride
        return False

    def refuse(self, need: str) -> ValueError:
        skew = f", and starts {self.given.skew} bytes past a multiple of 16" if self.given.skew else ""
        return ValueError(
            f"argument `{self.name}` has the shape {self.given.shape} and the strides {self.given.strides}{skew}, "
            f"but {need}. Pass a contiguous copy."
        )


def take(given: Layout) -> Operand:
    if any(extent > LONGEST_AXIS for extent in given.shape):
        raise ValueError(
            f"argument `{given.name}` has the shape {given.shape}, but an axis has {LONGEST_AXIS} at most."
        )
    strides = tuple(stride if extent > 1 else 0 for extent, stride in zip(given.shape, given.strides, strict=True))
    return Operand(given, 0, given.shape, strides)


def require_dtype(operand: Operand, dtypes: Sequence[str], like: Operand | None = None) -> None:
    if _SHORT.get(operand.given.dtype) not in dtypes:
        wanted = " or ".join(DTYPES[each].name for each in dict.fromkeys(dtypes))
        reason = f", to go with `{like.name}`" if like else ""
        raise TypeError(f"argument `{operand.name}` has the dtype {operand.given.dtype}, but must be {wanted}{reason}.")
    if operand.given.skew % operand.size and 0 not in operand.shape:
        raise operand.refuse(f"its elements must lie at multiples of {operand.size} bytes")


def require_one_dtype(dtypes: Sequence[str], first: Operand, *others: Operand) -> None:
    require_dtype(first, dtypes)
    for each in others:
        require_dtype(each, [first.dtype], first)


def require_an_axis(operand: Operand) -> None:
    if not operand.shape:
        raise ValueError(f"argument `{operand.name}` has no axis, but needs at least one.")


def require_shape(operand: Operand, wanted: Shape, reason: str) -> None:
    if operand.shape != wanted:
        raise ValueError(f"argument `{operand.name}` has the shape {operand.shape}, but must be {wanted}, {reason}.")


def broadcast_shape(first: Shape, second: Shape) -> Shape | None:
    pairs = list(itertools.zip_longest(reversed(first), reversed(second), fillvalue=1))
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        return None
    return tuple(b if a == 1 else a for a, b in reversed(pairs))


def parts(extent: int, most: int) -> Sequence[int]:
    """Where each starts. Unlike `range`, this leaves a traced extent open if one part holds it."""
    return [0] if 0 < extent <= most else range(0, extent, most)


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
    for starts in itertools.product(*(parts(extent, step) for (extent, _), step in zip(axes, steps, strict=True))):
        extents = {at: min(steps[at], axes[at][0] - starts[at]) for at in kept}
        yield [
            each.reshaped(
                (*extents.values(), *each.shape[-core:]),
                (*(axes[at][1][index] if extents[at] > 1 else 0 for at in kept), *each.strides[-core:]),
                sum(start * strides[index] for start, (_, strides) in zip(starts, axes, strict=True)),
            )
            for index, each in enumerate(operands)
        ]
