"""Describes the calls that may reuse an executable, as steps that src/runtime/dispatch.cpp takes on the arguments."""

from __future__ import annotations

import operator
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from flydsl.runtime import arrays, bytecode, devices
from flydsl.runtime.devices import Device
from flydsl.runtime.executable import Executable
from flydsl.runtime.handles import stream_handle
from flydsl.runtime.memory import DeviceArray

# As in dispatch.cpp.
Kind = IntEnum(
    "Kind",
    "OBJECT ATTRIBUTE METHOD ITEM TUPLE_ITEM NUMBER TUPLE CALL APPLY HAS_TYPE IS EQUALS HAS_LENGTH INTEGER FLOAT FITS",
    start=0,
)
_HEADER = struct.Struct("@3P4q")
_STEP = struct.Struct("@3iP3q")
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
UNUSED = -1  # as a slot's index: the integer is only checked


@dataclass(frozen=True)
class Slot:
    """An integer that goes to the launcher's slot `index`, and the values that the compiled code is right for."""

    index: int
    low: int = _LOWEST
    high: int = _HIGHEST
    multiple_of: int = 1


class Steps:
    """Steps, with the objects that they point to. Each looks at a value, which has a number, and some give another."""

    def __init__(self, value_count: int) -> None:
        self.value_count = value_count
        self.steps: list[bytes] = []
        self.operands: list[object] = []

    def add(
        self, kind: Kind, value: int, operand: object = None, slot: int = -1, bounds: Sequence[int] = (0, 0, 1)
    ) -> None:
        """Add a step that looks at the value with the number `value`."""
        self.operands.append(operand)
        self.steps.append(_STEP.pack(kind, value, slot, id(operand), *bounds))

    def read(self, kind: Kind, value: int = -1, operand: object = None, slot: int = -1, low: int = 0) -> int:
        """Add a step that gives a value, and return its number."""
        self.add(kind, value, operand, slot, (low, 0, 1))
        self.value_count += 1
        return self.value_count - 1


class Value:
    """An argument of the calls, or something that is read from one. `example` is what it is in the first call."""

    def __init__(self, pattern: Pattern, number: int, example: Any) -> None:
        self._pattern, self._number, self.example = pattern, number, example

    def _step(self, kind: Kind, operand: object = None, slot: int = -1, bounds: Sequence[int] = (0, 0, 1)) -> None:
        self._pattern._unchecked.discard(self._number)
        self._pattern.add(kind, self._number, operand, slot, bounds)

    def _read(self, kind: Kind, operand: object, example: object, position: int = 0) -> Value:
        self._pattern._unchecked.discard(self._number)
        return Value(self._pattern, self._pattern.read(kind, self._number, operand, low=position), example)

    # Reading. If that raises in a later call, the call does not match.

    def attribute(self, name: str) -> Value:
        """One of its attributes."""
        return self._read(Kind.ATTRIBUTE, sys.intern(name), getattr(self.example, name))

    def method(self, name: str) -> Value:
        """The result of calling a method with no arguments."""
        return self._read(Kind.METHOD, sys.intern(name), getattr(self.example, name)())

    def item(self, key: object) -> Value:
        """`self[key]`."""
        return self._read(Kind.ITEM, key, self.example[key])

    def apply(self, function: Callable[[Any], object]) -> Value:
        """`function(self)`."""
        return self._read(Kind.APPLY, function, function(self.example))

    def unpack_into(self, function: Callable[..., object]) -> Value:
        """`function(*self)`, for a tuple."""
        return self._read(Kind.CALL, function, function(*self.example))

    def items(self) -> list[Value]:
        """The items of a tuple or a list, which must keep its length."""
        self.has_length(len(self.example))
        if isinstance(self.example, tuple):
            return [self._read(Kind.TUPLE_ITEM, None, item, index) for index, item in enumerate(self.example)]
        return [self.item(index) for index in range(len(self.example))]

    # Requiring.

    def has_length(self, length: int) -> None:
        """It must have this length."""
        self._step(Kind.HAS_LENGTH, bounds=(length, 0, 1))

    def has_type(self, kind: type) -> None:
        """It must be of just this class."""
        self._step(Kind.HAS_TYPE, kind)

    def same_type(self) -> Value:
        """It must be of the example's class. Return it."""
        self.has_type(type(self.example))
        return self

    def same_object(self) -> None:
        """It must be the example itself."""
        self._step(Kind.IS, self.example)

    def equal(self) -> None:
        """It must stay `==`. The example must be immutable."""
        self._step(Kind.EQUALS, self.example)

    def constant(self) -> None:
        """It must keep its type and value, so 1, 1.0 and True differ. An object of another kind must be the same."""
        kind = type(self.example)
        if kind in (tuple, list):
            for item in self.same_type().items():
                item.constant()
        elif kind is float:
            (self.same_type() if self.example else self.same_type().apply(float.hex)).equal()  # 0.0 == -0.0
        elif kind in (int, str, bytes):
            self.same_type().equal()
        else:
            self.same_object()

    # Passing.

    def integer(self, use: Slot | int) -> None:
        """It goes to a slot, or it must be this number. Anything with `__index__` is read as an integer."""
        number = operator.index(self.example)
        slot = use if isinstance(use, Slot) else Slot(UNUSED, use, use)
        if slot.multiple_of < 1 or not slot.low <= number <= slot.high or number % slot.multiple_of:
            raise ValueError(f"the example {number} does not fit {use}")
        if slot.index != UNUSED and self._pattern._slot(slot.index) not in [number % 2**n for n in (1, 8, 16, 32, 64)]:
            raise ValueError(f"slot {slot.index} holds {self._pattern._slot(slot.index)}, but the example is {number}")
        bounds = (max(slot.low, _LOWEST), min(slot.high, _HIGHEST), slot.multiple_of)
        self._step(Kind.INTEGER, slot=slot.index, bounds=bounds if bounds[0] <= bounds[1] else (1, 0, 1))

    def real(self, index: int, kind: str) -> None:
        """It goes to a slot as "f16", "bf16", "f32" or "f64", rounded to nearest."""
        self._pattern._slot(index)
        self._step(Kind.FLOAT, slot=index, bounds=(bytecode.FLOAT_TYPES[kind], 0, 1))

    def stream(self, index: int, high: int = _HIGHEST) -> None:
        """It is what `stream_handle` takes, on the same device as the example, and goes to a slot."""
        self._pattern._streams.append(self.same_type())
        if hasattr(self.example, "device_index"):
            self.attribute("device_index").equal()
        if self.example is not None:
            handle = self.attribute("cuda_stream") if hasattr(self.example, "cuda_stream") else self
            (handle if type(handle.example) is int else self.apply(stream_handle)).integer(Slot(index, 0, high))

    def array(
        self,
        address: Slot,
        shape: Sequence[Slot | int],
        strides: Sequence[Slot | int],
        *,
        max_elements: int = _HIGHEST,
        max_span: int = _HIGHEST,
    ) -> None:
        """It is an array with the example's type, dtype, device and rank. Strides and the span count elements."""
        self._pattern._has_array = True
        self.same_type()
        if (torch := sys.modules.get("torch")) and torch.is_tensor(self.example):
            self.attribute("dtype").same_object()
            self.method("get_device").equal()
            if self.example.dtype.is_floating_point:
                self.method("is_neg").same_object()
            elif self.example.dtype.is_complex:
                self.method("is_conj").same_object()
            parts = self.method("data_ptr"), self.attribute("shape"), self.method("stride")
        elif arrays.is_tensor_like(self.example):
            self.attribute("dtype").same_object()
            self.attribute("device").equal()
            parts = self.method("data_ptr"), self.attribute("shape"), self.method("stride")
        else:
            self._pattern.has_producer |= arrays.describe(self.example, "").producer is not None
            layout = self.attribute("_layout") if isinstance(self.example, DeviceArray) else self.apply(_layout)
            start, dtype, sizes, steps, *place = layout.items()
            for fixed in (dtype, *place):
                fixed.equal()
            parts = start, sizes, steps
        parts[0].integer(replace(address, low=1) if parts[0].example else replace(address, low=0, high=0))
        for numbers, uses in zip(parts[1:], (shape, strides), strict=True):
            for number, use in zip(numbers.items(), uses, strict=True):
                number.integer(use)
        if min(max_elements, max_span) < _HIGHEST:
            parts[1]._step(Kind.FITS, slot=parts[2]._number, bounds=(max_elements, max_span, 1))


def _layout(array: object) -> tuple[object, ...]:
    view = arrays.describe(array, "")
    return view.address, view.dtype, view.shape, view.strides, view.gpu, view.read_only


class Pattern(Steps):
    """The calls that are like one which has run `executable` on `device` with `slots`.

    `pattern[0]` and `pattern["name"]` are the arguments, as they were passed. Each must be read or required to be
    something. A slot that no value goes to keeps its contents.
    """

    def __init__(
        self,
        executable: Executable | None,
        device: Device,
        slots: Sequence[int],
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> None:
        self.executable, self.device = executable, device
        self.slots, self._keywords, self._positional_count = list(slots), tuple(kwargs), len(args)
        keys: list[int | str] = [*range(len(args)), *kwargs]
        examples = [*args, *kwargs.values()]
        self._arguments = {key: Value(self, number, examples[number]) for number, key in enumerate(keys)}
        super().__init__(len(keys))
        self._unchecked = set(range(len(keys)))
        self._streams: list[Value] = []
        self._has_array = False
        self.has_producer = False  # whether an array must be told the stream of each call

    def __getitem__(self, key: int | str) -> Value:
        return self._arguments[key]

    def watch(self, holder: object) -> Value:
        """An object that is no argument, such as a module's globals, to read from and require things of."""
        return Value(self, -1, None)._read(Kind.OBJECT, holder, holder)

    def _slot(self, index: int) -> int:
        if not 0 <= index < len(self.slots):
            raise IndexError(f"there is no slot {index}: the launcher takes {len(self.slots)}")
        return self.slots[index]

    def finish(self) -> tuple[object, ...]:
        """The bytes that dispatch.cpp reads, and the objects that they point to. No example array is kept alive."""
        if unchecked := [key for number, key in enumerate(self._arguments) if number in self._unchecked]:
            raise ValueError(f"the pattern says nothing about the arguments {unchecked}")
        if not self._has_array:  # so the stream, or this thread's state, chooses the device
            (self._streams[0] if self._streams else self.watch(None)).apply(_device_for).same_object()
        executable = self.executable
        places = (
            executable.handle if executable else 0,
            self.device.handle,
            id(self._keywords) if self._keywords else 0,
        )
        counts = (self._positional_count, len(self._keywords), len(self.slots), len(self.steps))
        slots = executable.pack(self.slots) if executable else bytes(8 * len(self.slots))
        data = _HEADER.pack(*places, *counts) + slots + b"".join(self.steps)
        self._arguments, self._streams = {}, []  # they refer back to us, and would hold the examples until a collection
        return data, (self.executable, self._keywords, tuple(self.operands))


def _device_for(stream: object) -> Device:
    return devices.choose((), stream)
