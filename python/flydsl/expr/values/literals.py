"""Integers that are known at compile time: which type holds them, and what an operator may do with them."""

from __future__ import annotations

from flydsl.expr.values.semantics import Kind, Operator, bounds


def holds(kind: Kind, number: int) -> bool:
    low, high = bounds(kind)
    return low <= number <= high


def has_bits_of(kind: Kind, number: int) -> bool:
    """Whether the number fits if it is read as signed or as unsigned, as a mask or a hash may be."""
    return -(1 << kind.width - 1) <= number < 1 << kind.width


def reads_sign(op: Operator, is_right: bool) -> bool:
    """Whether wrapping this operand around can change more than the bits that the result loses anyway."""
    return op.symbol in ("<", "<=", ">", ">=", "/", "//", "%", ">>") or (is_right and op.symbol in ("**", "<<"))


def require_held(what: str, kind: Kind, number: int) -> None:
    """A number of 64 signed bits converts as any operand does. A larger one has no type of its own to come from."""
    if not (-(2**63) <= number < 2**63 or holds(kind, number)):
        raise OverflowError(
            f"{what} works in {kind} here, which does not hold {number}. Convert the other operand to a type that "
            "does, such as fx.Uint64 or fx.Int128."
        )


def screen(op: Operator, kind: Kind, number: int, is_right: bool) -> int:
    """The number to use for a known operand of an integer operator. Raise if there is no right result."""
    if is_right and op.symbol in ("<<", ">>"):
        if number < 0:
            raise ValueError(f"`{op.symbol}` has the negative count {number}. Shift the other way, by {-number}.")
        return min(number, kind.width)
    if reads_sign(op, is_right) or (op.compares and not has_bits_of(kind, number)):
        require_held(f"`{op.symbol}`", kind, number)
    if is_right and number == 0 and op.symbol in ("/", "//", "%"):
        raise ZeroDivisionError(f"integer `{op.symbol}` by zero")
    return number
