"""A call's arguments, as the runtime takes them: which parameter an array has, and whether it fits a given one.

`Recogniser` tells the native call path the same, so a change to one rule here is a change to both.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Protocol

from flydsl.runtime import abi, arrays
from flydsl.runtime.abi import Open
from flydsl.runtime.arrays import ArrayView
from flydsl.runtime.bytecode import FLOAT_TYPES
from flydsl.runtime.handles import stream_handle
from flydsl.runtime.patterns import UNUSED, Slot, Value

_I32, _I64 = abi.DTYPES["i32"], abi.DTYPES["i64"]
_MOST_32, _ANY = _I32.bounds[1], _I64.bounds[1]
_BUFFER_BYTES = 2**32  # that a buffer descriptor reaches


class Marks(Protocol):
    """What a program has promised of an array. Only the axes that are marked dynamic are left open."""

    assumed_align: int | None
    use_32bit_stride: bool
    dynamic_shape: dict[int, int]  # the divisor of each open axis
    dynamic_strides: dict[int, int]


def unit_axis(strides: tuple[int, ...]) -> int | None:
    """The axis along which elements are neighbours."""
    return strides.index(1) if 1 in strides else None


def _size_classes(view: ArrayView, dtype: abi.DType) -> tuple[bool, bool, bool]:
    """Whether an array needs 64-bit extents, needs 64-bit strides, and spans more than a buffer."""
    span = arrays.elements_spanned(view.shape, view.strides)
    return max(math.prod(view.shape), *view.shape, 0) > _MOST_32, span > _MOST_32, span * dtype.size >= _BUFFER_BYTES


def _require_alignment(name: str, address: int, alignment: int, cure: str = "") -> None:
    if address % alignment:
        raise ValueError(f"argument `{name}` is at {address:#x}, which is no multiple of {alignment}.{cure}")


def elements_of(view: ArrayView, marks: Marks | None) -> tuple[abi.DType, int]:
    """The dtype that a launcher sees in an array, and the alignment that it may count on."""
    if (dtype := abi.ELEMENTS.get(view.dtype)) is None:
        raise TypeError(
            f"argument `{view.name}` has the unsupported dtype {view.dtype}. Use one of: {', '.join(abi.ELEMENTS)}."
        )
    alignment = (marks and marks.assumed_align) or dtype.size
    if view.nbytes_spanned:
        _require_alignment(view.name, view.address, alignment, " Pass a copy.")
    return dtype, alignment


def _marked(view: ArrayView, part: str, divisors: Mapping[int, int], dtype: abi.DType) -> abi.Entries:
    values = getattr(view, part)
    for axis, divisor in sorted(divisors.items()):
        if values[axis] % divisor and (part == "shape" or view.shape[axis] > 1):
            raise ValueError(
                f"argument `{view.name}` has the {part} {values}, but axis {axis} was marked divisible by {divisor}."
            )
    return tuple(Open(dtype, divisors[axis]) if axis in divisors else each for axis, each in enumerate(values))


def array_parameter(view: ArrayView, marks: Marks | None) -> abi.Array:
    """What to compile for. Of an array with no marks, only the first stride of 1 is compiled in."""
    dtype, alignment = elements_of(view, marks)
    is_long, is_wide, is_huge = _size_classes(view, dtype)
    extent = _I64 if is_long else _I32
    if marks is None:
        unit, step = unit_axis(view.strides), Open(_I64)
        shape: abi.Entries = (Open(extent),) * len(view.shape)
        strides: abi.Entries = tuple(1 if axis == unit else step for axis in range(len(view.shape)))
    elif marks.use_32bit_stride and is_wide:
        raise ValueError(f"argument `{view.name}` spans 2^31 elements or more. Pass use_32bit_stride=False.")
    else:
        shape = _marked(view, "shape", marks.dynamic_shape, extent)
        strides = _marked(view, "strides", marks.dynamic_strides, _I32 if marks.use_32bit_stride else _I64)
    is_reversed = any(stride < 0 and size > 1 for size, stride in zip(view.shape, view.strides, strict=True))
    return abi.Array(dtype, alignment, shape, strides, is_huge, view.read_only, is_reversed)


def _fits(wanted: int | Open, given: int) -> bool:
    return given % wanted.divisor == 0 if isinstance(wanted, Open) else given == wanted


def _require_layout(parameter: abi.Array, view: ArrayView, subject: str) -> None:
    if len(view.shape) != len(parameter.shape) or not all(map(_fits, parameter.shape, view.shape)):
        raise ValueError(f"{subject} has the shape {view.shape}.")
    used = [axis for axis, extent in enumerate(view.shape) if extent > 1 and view.nbytes_spanned]
    if not all(_fits(parameter.strides[axis], view.strides[axis]) for axis in used):
        raise ValueError(f"{subject} has the strides {view.strides}. Pass a copy, or compile for these strides.")
    is_long, _, is_huge = _size_classes(view, parameter.dtype)
    if (is_long or is_huge) and not parameter.is_huge:
        raise ValueError(f"{subject} has 2^31 elements, or spans 4 GiB. Write its extents as `??` to allow that.")


class Call:
    """The slots of one call, with the arrays and the stream that choose its device."""

    def __init__(self) -> None:
        self.slots: list[int] = []
        self.arrays: list[ArrayView] = []
        self.stream: object = None

    def add_stream(self, stream: object) -> None:
        """Fill the slot of a `Queue`."""
        self.stream = stream
        self.slots.append(stream_handle(stream))

    def add_array(self, parameter: abi.Array | abi.Address, view: ArrayView) -> None:
        """Fill the slots of a parameter that the array is known to fit."""
        self.arrays.append(view)
        self.slots += parameter.fill(view.address, view.shape, view.strides)

    def add_checked(self, parameter: abi.Parameter, value: object, name: str, text: str) -> None:
        """Fill the slots of code that is compiled already, or raise. `text` is the parameter in its signature."""
        if isinstance(parameter, abi.Queue):
            self.add_stream(value)
        elif isinstance(parameter, abi.Scalar):
            self.slots.append(parameter.dtype.encode(value, name))
        elif isinstance(parameter, abi.Address) and type(value) is int:
            _require_alignment(name, value, parameter.alignment)
            self.slots.append(value)
        else:
            assert isinstance(parameter, (abi.Address, abi.Array)), "no other parameter has a signature"
            view, subject = arrays.describe(value, name), f"argument `{name}` was compiled as {text}, but"
            if view.dtype != parameter.dtype.name:
                raise TypeError(f"{subject} has the dtype {view.dtype}.")
            if view.nbytes_spanned:
                _require_alignment(name, view.address, parameter.alignment)
            if isinstance(parameter, abi.Array):
                _require_layout(parameter, view, subject)
            self.add_array(parameter, view)


class NoShortcut(Exception):
    """Calls like this one must take the long way."""


class Recogniser:
    """Adds to a pattern which arguments have the parameters of a call that has run. Take them in the call's order."""

    def __init__(self, call: Call) -> None:
        self._indices, self._views = itertools.count(), iter(call.arrays)

    def stream(self, value: Value) -> None:
        """It is what `stream_handle` takes."""
        value.stream(next(self._indices))

    def address(self, value: Value) -> None:
        """It is an integer, or it stays None."""
        index = next(self._indices)
        value.same_object() if value.example is None else value.integer(Slot(index))

    def scalar(self, value: Value, dtype: abi.DType, is_typed: bool) -> None:
        """It is a Python or NumPy number. Unless it `is_typed`, its own size has chosen the dtype."""
        index, kind = next(self._indices), type(value.same_type().example)
        if dtype.short in FLOAT_TYPES and (kind in (int, float) or kind.__name__.startswith("float")):
            value.real(index, dtype.short)
        elif dtype.kind == "bool" and kind is bool:
            value.integer(Slot(index, *dtype.bounds))
        elif dtype.kind not in ("int", "uint") or "int" not in kind.__name__:
            raise NoShortcut
        elif is_typed or dtype is _I32:
            value.integer(Slot(index, *dtype.bounds))
        elif dtype is _I64:
            value.integer(Slot(index, low=_MOST_32 + 1) if value.example > 0 else Slot(index, high=-_MOST_32 - 2))
        else:
            raise NoShortcut

    def array(self, value: Value, parameter: abi.Array | abi.Address, is_marked: bool) -> None:
        """It is an array, for which `array_parameter` or `elements_of` gives the same."""
        view, address = next(self._views), Slot(next(self._indices), multiple_of=parameter.alignment)
        if isinstance(parameter, abi.Address):
            anything: Sequence[Slot] = [Slot(UNUSED)] * len(view.shape)
            value.array(address, anything, anything)
            return
        if not parameter.is_reversed and min(view.strides, default=0) < 0:
            raise NoShortcut  # it would be, if that axis grew
        is_long, is_wide, is_huge = _size_classes(view, parameter.dtype)
        longest, unit = _ANY if is_long else _MOST_32, 0 if is_marked else unit_axis(view.strides)

        def use(slot: abi.Slot) -> Slot:
            if slot.role == "shape":
                number, low, high = view.shape[slot.axis], 0, longest
            else:  # before the stride that is compiled in, none may become 1
                number, is_free = view.strides[slot.axis], unit is not None and slot.axis >= unit
                low, high = (0, _ANY) if is_free else (2, _ANY) if number else (0, 0)
            low = number if is_long or is_wide or is_huge else low  # a large array must stay large
            return Slot(next(self._indices), *((low, high) if 0 <= low <= number else (number, number)), slot.divisor)

        span = min(_ANY if is_wide else _MOST_32, _ANY if is_huge else (_BUFFER_BYTES - 1) // parameter.dtype.size)
        value.array(address, *parameter.gather(map(use, parameter.slots[1:])), max_elements=longest, max_span=span)
