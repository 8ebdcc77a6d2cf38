"""Integers that write down what is done with them, so that src/runtime/cases.h can repeat it for other values.

A `Traced` passes for an `int` in plain Python. Arithmetic adds an instruction to its tape. A comparison is answered for
the value at hand, and narrows the bounds within which the tape holds. Any other use narrows them to that one value.

>>> tape = Tape([300])
>>> (length,) = tape.inputs
>>> blocks = -(-length // 128) if length > 64 else 1
>>> example(blocks), length.low
(3, 65)
"""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, TypeAlias

Number: TypeAlias = "Traced | int"
Binary = Callable[[int, int], int]
LIMIT = 2**62 - 1  # of a register's magnitude, as in cases.h
Op = IntEnum("Op", "CHECK ADD SUBTRACT MULTIPLY DIVIDE REMAINDER DISTANCE", start=0)  # as in cases.h
_INSTRUCTION = struct.Struct("@4i2q")
_MEANINGS: dict[Op, Binary] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: operator.floordiv,
    Op.REMAINDER: operator.mod,
    Op.DISTANCE: lambda a, b: abs(a - b),
}
_NEUTRAL = {Op.ADD: 0, Op.SUBTRACT: 0, Op.MULTIPLY: 1, Op.DIVIDE: 1}  # on the right


def example(number: Number) -> int:
    """Its value in the call at hand. Asking narrows nothing."""
    return number.value if isinstance(number, Traced) else number


def _settled(number: Number) -> Number:
    return number.value if isinstance(number, Traced) and number.low == number.high else number


def _fixed(number: Number) -> int:
    return operator.index(number) if isinstance(number, Traced) else number


def _compute(op: Op, left: Number, right: Number) -> Number:
    if op in (Op.DIVIDE, Op.REMAINDER) and not right:  # which narrows it, even if the result goes unused
        raise ZeroDivisionError
    left, right = _settled(left), _settled(right)
    if op in (Op.ADD, Op.MULTIPLY) and isinstance(left, int):
        left, right = right, left
    traced = left if isinstance(left, Traced) else right
    if isinstance(traced, Traced) and all(isinstance(each, (int, Traced)) for each in (left, right)):
        if isinstance(right, int) and right == _NEUTRAL.get(op):
            return left
        if isinstance(right, int) and right == 0 and op is Op.MULTIPLY:
            return 0
        value = _MEANINGS[op](example(left), example(right))
        if max(abs(value), abs(example(left)), abs(example(right))) <= LIMIT:
            return traced.tape.append(op, left, right, value)
    return _MEANINGS[op](_fixed(left), _fixed(right))


def _is_less(left: Number, right: Number) -> bool:
    left, right = _settled(left), _settled(right)
    if isinstance(left, Traced) and isinstance(right, Traced):
        return _is_less(_compute(Op.SUBTRACT, left, right), 0)
    if isinstance(left, Traced) and isinstance(right, int):
        return left.is_below(right)
    if isinstance(left, int) and isinstance(right, Traced):
        return not right.is_below(left + 1)
    return _fixed(left) < _fixed(right)


def _is_equal(left: Traced, right: object) -> bool:
    if not isinstance(right, (int, Traced)):
        return right is not None and _fixed(left) == right
    if isinstance(other := _settled(right), int) and (left.value == other or not left.low < other < left.high):
        return not left.is_below(other) and left.is_below(other + 1)
    return left is right or _is_less(_compute(Op.DISTANCE, left, right), 1)


def _arithmetic(op: Op) -> tuple[Callable[[Traced, Number], Number], Callable[[Traced, Number], Number]]:
    return lambda self, other: _compute(op, self, other), lambda self, other: _compute(op, other, self)


def _fixing(function: Callable[..., object]) -> tuple[Callable[..., object], Callable[[Traced, Number], object]]:
    return (
        lambda self, *others: function(_fixed(self), *map(_fixed, others)),
        lambda self, other: function(_fixed(other), _fixed(self)),
    )


class Traced:
    """The contents of one register. The tape holds for the calls in which it is from `low` to `high`."""

    __slots__ = ("high", "low", "op", "operands", "register", "tape", "value")

    def __init__(self, tape: Tape, register: int, value: int, op: Op, operands: tuple[int, int]) -> None:
        self.tape, self.register, self.value, self.op, self.operands = tape, register, value, op, operands
        self.low, self.high = -LIMIT, LIMIT

    def is_below(self, bound: int) -> bool:
        """Compare, and narrow its bounds so that the answer holds for every call of the case."""
        if self.value < bound:
            self.high = min(self.high, bound - 1)
        else:
            self.low = max(self.low, bound)
        return self.value < bound

    def __index__(self) -> int:
        self.low = self.high = self.value
        return self.value

    def __lt__(self, other: Number) -> bool:
        return _is_less(self, other)

    def __gt__(self, other: Number) -> bool:
        return _is_less(other, self)

    def __le__(self, other: Number) -> bool:
        return not _is_less(other, self)

    def __ge__(self, other: Number) -> bool:
        return not _is_less(self, other)

    def __eq__(self, other: object) -> bool:
        return _is_equal(self, other)

    def __hash__(self) -> int:
        return hash(_fixed(self))

    def __repr__(self) -> str:
        return repr(_fixed(self))

    def __bool__(self) -> bool:
        return not _is_equal(self, 0)

    def __neg__(self) -> Number:
        return _compute(Op.SUBTRACT, 0, self)

    def __pos__(self) -> Number:
        return self

    def __abs__(self) -> Number:
        return self if self.low >= 0 else _compute(Op.DISTANCE, self, 0)

    def __and__(self, mask: Number) -> Number:
        keeps_all = isinstance(mask, int) and mask & (mask + 1) == 0 and self >= 0 and self <= mask
        return self if keeps_all else _fixed(self) & _fixed(mask)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:  # such as `bit_length`
            return getattr(_fixed(self), name)

    __add__, __radd__ = _arithmetic(Op.ADD)
    __sub__, __rsub__ = _arithmetic(Op.SUBTRACT)
    __mul__, __rmul__ = _arithmetic(Op.MULTIPLY)
    __floordiv__, __rfloordiv__ = _arithmetic(Op.DIVIDE)
    __mod__, __rmod__ = _arithmetic(Op.REMAINDER)
    __truediv__, __rtruediv__ = _fixing(operator.truediv)
    __divmod__, __rdivmod__ = _fixing(divmod)
    __pow__, __rpow__ = _fixing(pow)
    __lshift__, __rlshift__ = _fixing(operator.lshift)
    __rshift__, __rrshift__ = _fixing(operator.rshift)
    __or__, __ror__ = _fixing(operator.or_)
    __xor__, __rxor__ = _fixing(operator.xor)
    __rand__, __invert__ = _fixing(operator.and_)[1], _fixing(operator.invert)[0]
    __round__, __format__ = _fixing(round)[0], _fixing(format)[0]  # type: ignore[assignment]


class Tape:
    """Registers, and the instructions that compute some of them. The first are the `inputs`."""

    def __init__(self, inputs: Sequence[int], lows: Sequence[int] = ()) -> None:
        """The inputs are known to be at least `lows`, so the tape does not check that."""
        self.contents = list(inputs)  # of every register, in the call at hand
        self.inputs = [Traced(self, at, value, Op.CHECK, (at, at)) for at, value in enumerate(inputs)]
        self._lows = [*lows, *[-LIMIT] * (len(inputs) - len(lows))]
        for each, low in zip(self.inputs, self._lows, strict=True):
            each.low = low
        self._results: dict[tuple[Op, int, int], Traced] = {}
        self._constant = functools.cache(self.new_register)

    def new_register(self, contents: int = 0) -> int:
        """A register that starts with `contents`."""
        self.contents.append(contents)
        return len(self.contents) - 1

    def register_of(self, number: Number) -> int:
        """The register that holds a traced or a constant number."""
        number = _settled(number)
        return number.register if isinstance(number, Traced) else self._constant(int(number))

    def append(self, op: Op, left: Number, right: Number, value: int) -> Traced:
        """The result of an operation, which is `value` in this call. The same one is recorded only once."""
        key = (op, self.register_of(left), self.register_of(right))
        if key not in self._results:
            self._results[key] = Traced(self, self.new_register(value), value, op, key[1:])
        return self._results[key]

    def finish(self, wanted: Iterable[int]) -> list[bytes]:
        """The instructions that check all bounds and compute the registers in `wanted`.

        The numbers are then constants, since a cache may have kept one.
        """
        needed, kept = set(wanted), []
        for each in reversed(self._results.values()):
            if each.register in needed or (each.low, each.high) != (-LIMIT, LIMIT):
                needed.update(each.operands)
                kept.append(each)
        checks = [
            each for each, low in zip(self.inputs, self._lows, strict=True) if (each.low, each.high) != (low, LIMIT)
        ]
        instructions = [
            _INSTRUCTION.pack(each.op, each.register, *each.operands, each.low, each.high)
            for each in (*checks, *reversed(kept))
        ]
        for each in (*self.inputs, *self._results.values()):
            _fixed(each)
        return instructions
