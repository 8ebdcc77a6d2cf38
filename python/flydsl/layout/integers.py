"""Integers that are either known or computed at run time, and arithmetic that folds whatever is known."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import gcd
from typing import Any, Protocol, TypeAlias, TypeGuard, cast


class LayoutError(ValueError):
    """A mistake in the operands of a layout operation."""


class Arithmetic(Protocol):
    """Computes run-time integers. A compiler emits instructions here; a test computes on plain ints.

    Every op takes two signed operands:

    - "add", "sub", "mul", "min", "and", "xor", "shl", and "shr", which shifts the sign in;
    - "div" and "mod", which round towards zero;
    - "lt" and "eq", which give 0 or 1 in `width` bits.

    At least one operand is a `Dynamic`. An operand may be narrower than `width`, and is then sign-extended.
    """

    def apply(self, op: str, width: int, *operands: int | Dynamic) -> object:
        """Return the payload of the `width`-bit result."""


@dataclass(frozen=True, eq=False)
class Dynamic:
    """A run-time integer: an opaque `value` of `width` bits that is a multiple of `divisor`.

    It equals only itself, since its value is unknown.
    """

    value: Any
    width: int
    divisor: int
    arithmetic: Arithmetic
    # Set on a sum: its run-time term and its known term, so that later sums can add the known terms last.
    _terms: tuple[Dynamic, int] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.width not in (32, 64) or self.divisor < 1:
            raise LayoutError(
                f"a run-time integer cannot have width {self.width} and divisor {self.divisor}. "
                "Use a width of 32 or 64, and a divisor of at least 1."
            )

    def __repr__(self) -> str:
        facts = ["i64"] * (self.width == 64) + [f"div={self.divisor}"] * (self.divisor > 1)
        return "?{" + " ".join(facts) + "}" if facts else "?"

    def __bool__(self) -> bool:
        raise LayoutError(f"{self} is known only at run time, so Python cannot branch on it. Use a run-time `if`.")

    def __add__(self, other: Integer) -> Integer:
        return add(self, other) if is_integer(other) else NotImplemented

    def __mul__(self, other: Integer) -> Integer:
        return mul(self, other) if is_integer(other) else NotImplemented

    def __sub__(self, other: Integer) -> Integer:
        return sub(self, other) if is_integer(other) else NotImplemented

    def __rsub__(self, other: Integer) -> Integer:
        return sub(other, self) if is_integer(other) else NotImplemented

    __radd__ = __add__
    __rmul__ = __mul__


Integer: TypeAlias = "int | Dynamic"


def is_integer(value: object) -> TypeGuard[Integer]:
    """Tell whether `value` is a known or a run-time integer."""
    return isinstance(value, (int, Dynamic))


def known_factor(x: Integer) -> int:
    """Return the largest number known to divide `x`. Every number divides 0, which is written as 0."""
    return abs(x) if isinstance(x, int) else x.divisor


def _width(x: Integer) -> int:
    return x.width if isinstance(x, Dynamic) else 32 if -(2**31) <= x < 2**31 else 64


def emit(op: str, divisor: int, a: Integer, b: Integer) -> Dynamic:
    """Compute `op` at run time, as wide as its widest operand."""
    arithmetic = a.arithmetic if isinstance(a, Dynamic) else cast(Dynamic, b).arithmetic
    width = max(_width(a), _width(b))
    return Dynamic(arithmetic.apply(op, width, a, b), width, divisor, arithmetic)


def split(x: Integer) -> tuple[Integer, int]:
    """Return the run-time term and the known term of `x`. A term that is absent is 0."""
    return (0, x) if isinstance(x, int) else x._terms or (x, 0)


def add(*terms: Integer) -> Integer:
    """Sum the run-time terms in order, then add all that is known in one last step.

    The known term can then become an instruction's immediate offset, and sums that differ only in it share the rest.
    """
    nonzero = [term for term in terms if term != 0]
    if len(nonzero) == 1:
        return nonzero[0]
    unknown: Dynamic | None = None
    known = 0
    for term in nonzero:
        part, constant = split(term)
        known += constant
        if isinstance(part, Dynamic):
            unknown = part if unknown is None else emit("add", gcd(unknown.divisor, part.divisor), unknown, part)
    if unknown is None:
        return known
    if known == 0:
        return unknown
    total = emit("add", gcd(unknown.divisor, known), unknown, known)
    object.__setattr__(total, "_terms", (unknown, known))
    return total


def sub(a: Integer, b: Integer) -> Integer:
    """Return `a - b`."""
    if isinstance(b, int):
        return add(a, -b)
    return emit("sub", gcd(known_factor(a), b.divisor), a, b)


def mul(a: Integer, b: Integer) -> Integer:
    """Return `a * b`. A known factor is multiplied into each term of a sum."""
    if isinstance(a, int):
        if isinstance(b, int):
            return a * b
        a, b = b, a
    if isinstance(b, int):
        if b in (0, 1):
            return a if b else 0
        part, constant = split(a)
        if constant:
            return add(mul(part, b), constant * b)
    return emit("mul", known_factor(a) * known_factor(b), a, b)


def _require_nonzero(a: Integer, b: Integer) -> None:
    if b == 0:
        raise LayoutError(f"cannot divide {a} by 0. Use a divisor, or a shape, with no zero in it.")


def div(a: Integer, b: Integer) -> Integer:
    """Return `a / b` rounded towards zero, as the GPU does.

    >>> div(7, 2), div(-7, 2)
    (3, -3)
    """
    _require_nonzero(a, b)
    if isinstance(a, int) and isinstance(b, int):
        return a // b if (a < 0) == (b < 0) else -(-a // b)
    return a if a == 0 or b == 1 else emit("div", 1, a, b)


def mod(a: Integer, b: Integer) -> Integer:
    """Return the remainder of `div(a, b)`."""
    _require_nonzero(a, b)
    if isinstance(a, int) and isinstance(b, int):
        return a - b * div(a, b)
    if a == 0 or (isinstance(b, int) and known_factor(a) % b == 0):
        return 0
    return emit("mod", gcd(known_factor(a), known_factor(b)), a, b)


def div_up(a: Integer, b: Integer) -> Integer:
    """Return `a / b` rounded up, for `b > 0`. No step overflows, as `a + b - 1` would.

    >>> div_up(7, 2), div_up(-7, 2)
    (4, -3)
    """
    _require_nonzero(a, b)
    if a in (0, 1):
        return a
    if isinstance(b, int) and known_factor(a) % b == 0:
        return div(a, b)
    if isinstance(a, int) and isinstance(b, int):
        return -(-a // b)
    if isinstance(b, int) and b.bit_count() == 1 and 0 < b < 2**31:
        return add(emit("shr", 1, a, b.bit_length() - 1), minimum(emit("and", 1, a, b - 1), 1))
    # Division towards zero already rounds up what is not positive.
    is_positive = less(0, a)
    return add(div(sub(a, is_positive), b), is_positive)


def minimum(a: Integer, b: Integer) -> Integer:
    """Return the smaller of `a` and `b`."""
    if isinstance(a, int) and isinstance(b, int):
        return min(a, b)
    return emit("min", gcd(known_factor(a), known_factor(b)), a, b)


def less(a: Integer, b: Integer) -> Integer:
    """Return 1 if `a < b`, else 0."""
    return int(a < b) if isinstance(a, int) and isinstance(b, int) else emit("lt", 1, a, b)


def same(a: Integer, b: Integer) -> Integer:
    """Return 1 if `a == b`, else 0."""
    return int(a == b) if isinstance(a, int) and isinstance(b, int) else emit("eq", 1, a, b)


def both(a: Integer, b: Integer) -> Integer:
    """Return 1 if `a` and `b`, which are 0 or 1, are both 1."""
    return mul(a, b) if isinstance(a, int) or isinstance(b, int) else emit("and", 1, a, b)


def xor_field(target: Integer, source: Integer, bits: int, source_bit: int, target_bit: int) -> Integer:
    """XOR `bits` bits of `source`, from `source_bit` up, into `target`, from `target_bit` up.

    >>> bin(xor_field(0b0001, 0b1100, bits=2, source_bit=2, target_bit=0))
    '0b10'
    """
    mask = ((1 << bits) - 1) << source_bit
    moved: Integer
    if known_factor(source) % (1 << (source_bit + bits)) == 0 or bits == 0:
        moved = 0
    elif isinstance(source, int):
        moved = (source & mask) >> source_bit << target_bit
    else:
        moved = emit("and", 1 << source_bit, source, mask)
        if source_bit != target_bit:
            moved = emit(
                "shr" if source_bit > target_bit else "shl", 1 << target_bit, moved, abs(source_bit - target_bit)
            )
    if isinstance(target, int) and isinstance(moved, int):
        return target ^ moved
    if target == 0 or moved == 0:
        return add(target, moved)
    return emit("xor", gcd(known_factor(target), 1 << target_bit), target, moved)
