"""The counter of a run-time `range`: how wide it is, and how it stops before it would wrap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from flydsl._mlir import ir
from flydsl.compiler.control.intervals import Interval, interval
from flydsl.compiler.control.paths import current_paths
from flydsl.expr._layouts import IntTuple
from flydsl.expr.numeric import Boolean, Index, Int32, Int64, Int128, Numeric, Uint32, Uint64, as_numeric
from flydsl.expr.values.handles import Handled
from flydsl.expr.values.skeleton import summary


def bound_of(value: object) -> Numeric:
    if isinstance(value, Handled) and not isinstance(value, IntTuple):
        raise TypeError(f"range() takes integers, not {value!r}.")
    if type(value) is int and not -(2**63) <= value < 2**63:
        return (Uint64 if 0 <= value < 2**64 else Int128)(value)
    number = as_numeric(value)
    if not type(number).is_integer:
        raise TypeError(f"range() takes integers, not {summary(number)}. Convert with fx.Int32(x).")
    return number


def is_known(value: object) -> bool:
    is_number = isinstance(value, (Numeric, IntTuple))
    return not isinstance(value, ir.Value) and (not is_number or bound_of(value).is_static())


def _interval(number: Numeric) -> Interval:
    if number.is_static():
        return number.value, number.value
    low, high = interval(number.value)
    return (low, high) if number.signed or type(number) is Index or low >= 0 else (0, 2**number.width - 1)


def _is_small(bound: Numeric) -> bool:
    """An `Index` is what older programs count everything in, so its type says nothing about its size."""
    if not bound.is_static() and type(bound) is not Index:
        return bound.width < 32 or (bound.width == 32 and bool(bound.signed))
    low, high = _interval(bound)
    return low >= -(2**31) and high < 2**31


def _counter_type(start: Numeric, end: Numeric, step: Numeric) -> type[Numeric]:
    """32 bits, unless a bound may need more."""
    if all(map(_is_small, (start, end, step))):
        return Int32
    if any(each.width > 64 for each in (start, end, step)):
        raise TypeError("a run-time range() counts in 64 bits at most. Write this as a `while` loop.")
    if not any(type(each) is Uint64 and (not each.is_static() or each.value >= 2**63) for each in (start, end)):
        return Int64
    if all(each.value >= 0 if each.is_static() else not each.signed for each in (start, end)):
        return Uint64
    current_paths().warn(
        "this range() has a signed bound and a Uint64, which is read as an Int64. Convert one to the other's type."
    )
    return Int64


@dataclass(frozen=True)
class Steps:
    start: Numeric
    end: Numeric
    step: Numeric

    @classmethod
    def of(cls, given: Sequence[object]) -> Steps:
        if not 1 <= len(given) <= 3:
            raise TypeError(f"range() takes 1 to 3 bounds, not {len(given)}.")
        start, end, step = map(bound_of, (0, given[0], 1) if len(given) == 1 else (*given, 1)[:3])
        if step.is_static() and step.value == 0:
            raise ValueError("the step of range() must not be zero.")
        kind = _counter_type(start, end, step)
        return cls(kind(start), kind(end), Int64(step) if kind is Uint64 and step.signed else kind(step))

    @property
    def kind(self) -> type[Numeric]:
        return type(self.start)

    @property
    def _ends(self) -> Interval:
        """Of the counter's type."""
        half = 2 ** (self.kind.width - 1)
        return (-half, half - 1) if self.kind.signed else (0, 2 * half - 1)

    @cached_property
    def cannot_wrap(self) -> bool:
        """Whether the value after the last one fits too."""
        (lowest, highest), (least, most), (down, up) = self._ends, _interval(self.end), _interval(self.step)
        return most - 1 + max(up, 0) <= highest and least + 1 + min(down, 0) >= lowest

    @property
    def stays_positive(self) -> bool:
        """Whether the value after the last one fits as an unsigned number."""
        return bool(self.kind.signed) and _interval(self.start)[0] >= 0 and _interval(self.step)[0] >= 0

    def for_bounds(self) -> tuple[list[ir.Value], bool] | None:
        """The bounds of an `scf.for` that counts like this, if there is one, and whether they are unsigned."""
        if not (self.step.is_static() and self.step.value > 0 and (self.cannot_wrap or self.stays_positive)):
            return None
        end = self.end if self.cannot_wrap else (self.end > 0).select(self.end, 0)
        return [each.ir_value() for each in (self.start, end, self.step)], not (self.cannot_wrap and self.kind.signed)

    def tests(self) -> tuple[Boolean, Callable[[Numeric, Numeric], Boolean]]:
        """Whether there is a first pass, and whether another follows, given the counter and its next value."""
        kind, step = self.kind, self.step
        # Inverting all bits reverses the order, so one comparison serves both directions.
        flip = kind(step >> step.width - 1 if step.signed else 0)
        end = self.end ^ flip
        first = ((self.start ^ flip) < end) & Boolean(step)
        if self.cannot_wrap:
            return first, lambda now, then: (then ^ flip) < end
        if self.stays_positive:
            unsigned = Uint32 if kind is Int32 else Uint64
            return first, lambda now, then: unsigned(then) < unsigned(self.end)
        size = (kind(step) ^ flip) - flip
        floor = kind(self._ends[0]) + size
        limit = (end > floor).select(end, floor) - size
        return first, lambda now, then: (now ^ flip) < limit
