"""Patterns for calls that compute their launches from the sizes, allocate memory and return it. See cases.h."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence

from flydsl.runtime.devices import Device
from flydsl.runtime.executable import Executable
from flydsl.runtime.patterns import Kind, Pattern, Slot, Steps, Value
from flydsl.runtime.tape import LIMIT, Number, Tape

_HEADER = struct.Struct("@5q")
_LAUNCH = struct.Struct("@Pq")


class Fork(Pattern):
    """A pattern that launches nothing itself. It reads integers, on which its cases are then tried in turn."""

    def __init__(self, device: Device, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        super().__init__(None, device, [], args, kwargs)
        self.lows: list[int] = []
        self.cases: list[tuple[bytes, object]] = []

    def input(self, example: int, low: int) -> Slot:
        """Where to read the cases' next input to."""
        self.slots.append(example % 2**64)
        self.lows.append(low)
        return Slot(len(self.slots) - 1, low, LIMIT)

    def result_of(self, function: Callable[..., object], arguments: tuple[object, ...]) -> Value:
        """What `function` gives for constant `arguments`, in each call."""
        return self.watch(arguments).unpack_into(function)

    def finish(self) -> tuple[object, ...]:
        """A pattern's parts, and the list of cases, which may still grow."""
        return *super().finish(), self.cases


class Case(Steps):
    """What the calls do that match a `Fork` and keep within the bounds of `tape`. Finish the fork first.

    An object is named by its number. The call's arguments come first, in the order in which they were passed.
    """

    def __init__(self, fork: Fork, inputs: Sequence[int]) -> None:
        super().__init__(fork.value_count)
        self.tape, self._fork = Tape(inputs, fork.lows), fork
        self._wanted: list[int] = []
        self._launches: list[bytes] = []

    def _register(self, number: Number) -> int:
        self._wanted.append(self.tape.register_of(number))
        return self._wanted[-1]

    def tuple_of(self, objects: Sequence[int]) -> int:
        """A tuple of these objects."""
        return self.read(Kind.TUPLE, operand=struct.pack(f"@{len(objects)}i", *objects), low=len(objects))

    def integers(self, numbers: Sequence[Number]) -> int:
        """A tuple of these."""
        return self.tuple_of([self.read(Kind.NUMBER, slot=self._register(each)) for each in numbers])

    def call(self, function: Callable[..., object], *objects: int) -> int:
        """What a function returns for these objects."""
        return self.read(Kind.CALL, self.tuple_of(objects), function)

    def address(self, array: int, getter: Callable[[object], int], alignment: int) -> int:
        """The register that gets `getter(array)`."""
        register = self.tape.new_register()
        self.add(Kind.INTEGER, self.read(Kind.APPLY, array, getter), slot=register, bounds=(0, LIMIT, alignment))
        return register

    def launch(self, executable: Executable, slots: Sequence[Number], bases: Mapping[int, int]) -> None:
        """`bases` gives, for some slots, a register to add."""
        zero = self._register(0)
        pairs = [each for at, slot in enumerate(slots) for each in (self._register(slot), bases.get(at, zero))]
        self._launches.append(_LAUNCH.pack(executable.handle, len(slots)) + struct.pack(f"@{len(pairs)}i", *pairs))
        self.operands.append(executable)

    def finish(self, result: int) -> None:
        """Have it tried first from now on. The call returns the object `result`."""
        instructions = self.tape.finish(self._wanted)
        own = [each % 2**64 for each in self.tape.contents[len(self.tape.inputs) :]]
        header = _HEADER.pack(len(own), len(instructions), len(self.steps), len(self._launches), result)
        data = b"".join([header, struct.pack(f"@{len(own)}Q", *own), *instructions, *self.steps, *self._launches])
        self._fork.cases.insert(0, (data, tuple(self.operands)))
