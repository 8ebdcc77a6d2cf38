"""What operators and casts mean, for scalars and vectors alike: the types, the MLIR, and the folded result."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

from flydsl._mlir import ir
from flydsl.trace.builder import constant, emit, fastmath_attribute, int_type, pure, with_element

_Self = TypeVar("_Self")


class Kind(Protocol):
    """What this module needs to know of a numeric type."""

    width: int
    signed: bool | None

    @property
    def is_float(self) -> bool: ...

    @property
    def ir_type(self) -> ir.Type: ...


def _truncated_remainder(a: int, b: int) -> int:
    return abs(a) % abs(b) * (-1 if a < 0 else 1)


def _float_divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def float_floor(a: float) -> float:
    return math.copysign(math.floor(a), a) if math.isfinite(a) else a


def _float_remainder(a: float, b: float) -> float:
    return math.fmod(a, b) if b and not math.isinf(a) else math.nan


def _float_power(a: float, b: float) -> float:
    sign = math.copysign(1.0, a) if b % 2 == 1 else 1.0
    try:
        return math.pow(a, b)
    except OverflowError:
        return sign * math.inf
    except ValueError:
        return sign * math.inf if a == 0 else math.nan


def _integer_power(a: int, b: int) -> int:
    if b >= 0:
        return pow(a, b, 1 << 128)
    return a ** (b % 2) if abs(a) == 1 else 0


@dataclass(frozen=True)
class Operator:
    """One binary operator: its MLIR operation (or comparison predicate) for each kind of type, and its folds."""

    symbol: str
    signed: str | int | None
    unsigned: str | int | None
    real: str | int | None
    fold: Callable[[Any, Any], Any]
    fold_real: Callable[[float, float], float] | None = None

    @cached_property
    def compares(self) -> bool:
        return isinstance(self.signed, int)

    @cached_property
    def wraps(self) -> bool:
        """Whether the low bits of the result depend only on the low bits of the operands."""
        return self.symbol in ("+", "-", "*", "&", "|", "^")

    @cached_property
    def is_bitwise(self) -> bool:
        return self.real is None


# The keys name the special methods. The numbers are the predicates of arith.cmpi and arith.cmpf.
OPERATORS = {
    "add": Operator("+", "arith.addi", "arith.addi", "arith.addf", operator.add),
    "sub": Operator("-", "arith.subi", "arith.subi", "arith.subf", operator.sub),
    "mul": Operator("*", "arith.muli", "arith.muli", "arith.mulf", operator.mul),
    "truediv": Operator("/", None, "arith.divui", "arith.divf", operator.floordiv, _float_divide),
    "floordiv": Operator("//", "arith.floordivsi", "arith.divui", "arith.divf", operator.floordiv, _float_divide),
    "mod": Operator("%", "arith.remsi", "arith.remui", "arith.remf", _truncated_remainder, _float_remainder),
    "pow": Operator("**", "math.ipowi", "math.ipowi", "math.powf", _integer_power, _float_power),
    "and": Operator("&", "arith.andi", "arith.andi", None, operator.and_),
    "or": Operator("|", "arith.ori", "arith.ori", None, operator.or_),
    "xor": Operator("^", "arith.xori", "arith.xori", None, operator.xor),
    "lshift": Operator("<<", "arith.shli", "arith.shli", None, lambda a, b: a << min(b, 128)),
    "rshift": Operator(">>", "arith.shrsi", "arith.shrui", None, operator.rshift),
    "eq": Operator("==", 0, 0, 1, operator.eq),
    "ne": Operator("!=", 1, 1, 13, operator.ne),
    "lt": Operator("<", 2, 6, 4, operator.lt),
    "le": Operator("<=", 3, 7, 5, operator.le),
    "gt": Operator(">", 4, 8, 2, operator.gt),
    "ge": Operator(">=", 5, 9, 3, operator.ge),
}


def _divmod(a: Any, b: Any) -> tuple[object, object]:
    """Unlike `%`, this gives the remainder that goes with the quotient."""
    quotient = a // b
    if not getattr(getattr(quotient, "dtype", None), "is_float", False):
        return quotient, a - quotient * b
    rest = a % b
    return quotient, ((rest != 0) & ((rest < 0) != (b < 0))).select(rest + b, rest)


def define_operators(cls: Any, apply: Callable[[_Self, Operator, object, bool], object]) -> None:
    """Give a class every binary operator, as `apply(self, operator, other, reflected)`."""

    def method(op: Operator, reflected: bool) -> Callable[[_Self, object], object]:
        return lambda self, other: apply(self, op, other, reflected)

    for name, op in OPERATORS.items():
        setattr(cls, f"__{name}__", method(op, reflected=False))
        if not op.compares:
            setattr(cls, f"__r{name}__", method(op, reflected=True))
    cls.__divmod__ = _divmod
    cls.__rdivmod__ = lambda self, other: _divmod(other, self)
    cls.__array_ufunc__ = None  # NumPy scalars then defer to our reflected operators


def bounds(kind: Kind) -> tuple[int, int]:
    """The least and the greatest number of an integer type."""
    low = -(1 << kind.width - 1) if is_signed(kind) else 0
    return low, low + (1 << kind.width) - 1


def truncate_float(number: float, kind: Kind) -> int:
    """A known float as an integer. Only the conversions to 32 bits define a result for one that does not fit."""
    low, high = bounds(kind)
    if low - 1 < number < high + 1:
        return int(number)
    if kind.width != 32:
        raise ValueError(f"{number} has no {kind} value. Clamp it, or convert it to fx.Int32 first, which saturates.")
    return 0 if math.isnan(number) else high if number > 0 else low


def is_signed(kind: Kind) -> bool:
    """Whether the top bit is a sign. A Boolean calls itself signed, but counts as 0 or 1."""
    return bool(kind.signed) and kind.width > 1


def _compare_floats(op: Operator, lhs: ir.Value, rhs: ir.Value, fastmath: object = None) -> ir.Value:
    truth = with_element(lhs.type, int_type(1))
    return emit("arith.cmpf", (lhs, rhs), truth, predicate=f"{op.real} : i64", fastmath=fastmath_attribute(fastmath))


def emit_binary(op: Operator, kind: Kind, lhs: ir.Value, rhs: ir.Value, fastmath: object = None) -> ir.Value:
    """Apply an operator to two values that both have the element type `kind`."""
    if kind.is_float:
        if kind.width < 16:
            raise TypeError(f"{kind} only stores numbers, and has no `{op.symbol}`. Convert first: x.to(fx.Float32).")
        if op.compares:
            return _compare_floats(op, lhs, rhs, fastmath)
        flags = fastmath_attribute(fastmath)
        result = emit(str(op.real), (lhs, rhs), lhs.type, fastmath=flags)
        return emit("math.floor", (result,), lhs.type, fastmath=flags) if op.symbol == "//" else result
    name = op.signed if is_signed(kind) else op.unsigned
    if op.compares:
        return pure("arith.cmpi", (lhs, rhs), with_element(lhs.type, int_type(1)), predicate=f"{name} : i64")
    if op.symbol in ("<<", ">>"):
        return emit_shift(str(name), kind.width, lhs, rhs)
    if op.symbol == "**":
        return _emit_power(kind, lhs, rhs)
    return pure(str(name), (lhs, rhs), lhs.type)


def _is_known_below(value: ir.Value, limit: int) -> bool:
    owner = value.owner
    if isinstance(owner, ir.Block) or owner.operation.name != "arith.constant":
        return False
    known = owner.attributes["value"]
    if isinstance(known, ir.DenseElementsAttr) and known.is_splat:
        known = known.get_splat_value()
    return isinstance(known, ir.IntegerAttr) and 0 <= known.value < limit


def emit_shift(name: str, width: int, value: ir.Value, count: ir.Value, **attributes: str) -> ir.Value:
    """Shift as Python does: a count of `width` or more moves every bit out. MLIR's shift would give poison.

    LLVM drops the guard wherever it can tell that the count is smaller.
    """
    kind = value.type
    if width == 1 and name == "arith.shli":
        return value  # 1 and 2 are both true
    if _is_known_below(count, width):
        return pure(name, (value, count), kind, **attributes)
    if name == "arith.shrsi":
        return pure(name, (value, pure("arith.minui", (count, constant(width - 1, kind)), kind)), kind)
    below = f"{OPERATORS['lt'].unsigned} : i64"
    keeps_bits = pure("arith.cmpi", (count, constant(width, kind)), with_element(kind, int_type(1)), predicate=below)
    return pure("arith.select", (keeps_bits, pure(name, (value, count), kind, **attributes), constant(0, kind)), kind)


def _emit_power(kind: Kind, base: ir.Value, exponent: ir.Value) -> ir.Value:
    """MLIR reads the exponent as signed, and takes no index."""
    words = with_element(base.type, int_type(kind.width))
    if words != base.type:
        power = _emit_power(kind, *(pure("arith.index_cast", (each,), words) for each in (base, exponent)))
        return pure("arith.index_cast", (power,), base.type)
    if not is_signed(kind):
        # The powers of an odd number repeat with this period, and those of an even number are 0 by then.
        period = 1 << kind.width - 2
        phase = pure("arith.andi", (exponent, constant(period - 1, words)), words)
        exponent = pure("arith.minui", (exponent, pure("arith.ori", (phase, constant(period, words)), words)), words)
    return pure("math.ipowi", (base, exponent), words)


def emit_unary(symbol: str, kind: Kind, value: ir.Value) -> ir.Value:
    """`-x`, `abs(x)` or `~x`."""
    if kind.is_float:
        name = "arith.negf" if symbol == "-" else "math.absf"
        return emit(name, (value,), value.type, fastmath=fastmath_attribute())
    if symbol == "-":
        return emit("arith.subi", (constant(0, value.type), value), value.type)
    if symbol == "~":
        return emit("arith.xori", (value, constant(-1, value.type)), value.type)
    return emit("math.absi", (value,), value.type) if kind.signed else value


def check_unary(symbol: str, kind: Kind) -> None:
    if symbol == "~" and kind.is_float:
        raise TypeError(f"`~` needs an integer, not {kind}. Reinterpret the bits first with .bitcast().")
    if symbol != "~" and kind.width == 1:
        raise TypeError(f"`{symbol}` needs a number, not a Boolean. Use `not`, or convert with fx.Int32(x).")


def emit_cast(value: ir.Value, source: Kind, target: Kind, rounding_mode: int | None = None) -> ir.Value:
    """Convert a scalar or vector by value, as a C cast does."""
    if rounding_mode is not None and not (source.is_float and target.is_float):
        raise TypeError(f"rounding_mode applies only to float-to-float casts, not from {source} to {target}.")
    old, new = source.ir_type, target.ir_type
    if old == new:
        return value
    result = with_element(value.type, new)
    if target.width == 1:
        if source.is_float and source.width < 16:
            value = emit("arith.extf", (value,), with_element(value.type, ir.F32Type.get()))
            return _compare_floats(OPERATORS["ne"], value, constant(0, value.type))
        return emit_binary(OPERATORS["ne"], source, value, constant(0, value.type))
    if source.is_float and target.is_float:
        if source.width < target.width and source.width >= 16:
            return emit("arith.extf", (value,), result)
        if source.width < 32 and (source.width < 16 or source.width == target.width):
            value = emit("arith.extf", (value,), with_element(value.type, ir.F32Type.get()))  # exact
            if target.width >= 32:
                return value if target.width == 32 else emit("arith.extf", (value,), result)
        mode = None if rounding_mode is None else f"{int(rounding_mode)} : i32"
        return emit("arith.truncf", (value,), result, roundingmode=mode)
    if source.is_float or target.is_float:
        return _emit_mixed_cast(value, source, target)
    if isinstance(old, ir.IndexType) or isinstance(new, ir.IndexType):
        extends_with_zeros = target.width > 64 if isinstance(old, ir.IndexType) else not is_signed(source)
        return pure("arith.index_castui" if extends_with_zeros else "arith.index_cast", (value,), result)
    if source.width > target.width:
        return pure("arith.trunci", (value,), result)
    return pure("arith.extsi" if is_signed(source) else "arith.extui", (value,), result)


def _emit_mixed_cast(value: ir.Value, source: Kind, target: Kind) -> ir.Value:
    """Between an integer and a float. An index goes through i64, and a narrow float through f32."""

    def step(name: str, element: ir.Type) -> ir.Value:
        return emit(name, (value,), with_element(value.type, element))

    if source.is_float:
        if source.width < 16:
            value = step("arith.extf", ir.F32Type.get())
        value = step("arith.fptosi" if target.signed else "arith.fptoui", int_type(target.width))
        return step("arith.index_cast", target.ir_type) if isinstance(target.ir_type, ir.IndexType) else value
    if isinstance(source.ir_type, ir.IndexType):
        value = step("arith.index_cast", int_type(64))
    name = "arith.sitofp" if is_signed(source) else "arith.uitofp"
    # The GPU rounds twice on the way to bf16. LLVM, if it knows the number, and a launcher must do so too.
    if target.width >= 16 and not (isinstance(target.ir_type, ir.BF16Type) and source.width > 16):
        return step(name, target.ir_type)
    value = step(name, ir.F32Type.get())
    return step("arith.truncf", target.ir_type)
