"""Functions of numbers and vectors that no single instruction or operation of MLIR computes."""

# An integer is also a `Numeric`, and an `int` a `float`, so these overloads overlap by design. The first counts.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from typing import TYPE_CHECKING, overload

from flydsl.expr.math import absf, exp, floats
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.elementwise import Common, common, select
from flydsl.expr.values.numeric import Boolean, Float32, Int32, Numeric, common_type, converted
from flydsl.expr.values.vector import Vector, as_vector
from flydsl.trace.builder import fastmath_text
from flydsl.trace.state import FASTMATH, setting

if TYPE_CHECKING:
    from flydsl.expr.values.aliases import BoolLike, NumericT, Operand, ScalarLike, Value
    from flydsl.expr.values.numeric import Integer
    from flydsl.expr.values.signatures import FastMath, OrRawT

__all__ = ["sigmoid", "where"]


@overload
def where(condition: Vector, x: Operand, y: Operand) -> Vector: ...
@overload
def where(condition: BoolLike, x: Vector, y: Operand) -> Vector: ...
@overload
def where(condition: BoolLike, x: ScalarLike, y: Vector) -> Vector: ...
@overload
def where(condition: BoolLike, x: int | Int32, y: int | Int32) -> Int32: ...
@overload
def where(condition: BoolLike, x: float | Float32 | Int32, y: float | Float32 | Int32) -> Float32: ...
@overload
def where(condition: BoolLike, x: NumericT, y: ScalarLike) -> NumericT: ...
@overload
def where(condition: BoolLike, x: ScalarLike, y: NumericT) -> NumericT: ...
@overload
def where(condition: BoolLike, x: ScalarLike, y: ScalarLike) -> Numeric: ...
def where(condition: BoolLike | Vector, x: Operand, y: Operand) -> Numeric | Vector:
    """`x` where `condition` is not zero, and `y` elsewhere, as `numpy.where` has it.

    Each of the three may be a number, a vector or a literal, and vectors broadcast. The result has the type of `x + y`,
    except that two Booleans give a Boolean. Both sides are computed, so guard a load or a division with `if` instead.

    >>> where(True, 1, 2.5)
    Float32(1.0)
    """
    is_raw = any(isinstance(each, ArithValue) and not isinstance(each, Vector) for each in (x, y))
    dtype = common((x, y), "fx.where", literals_adapt=is_raw, broadcasts=True).dtype
    shape = common((condition, x, y), "fx.where", broadcasts=True).shape
    sides = [converted(each, dtype) if shape is None else Common(dtype, shape).convert(each) for each in (x, y)]
    mask = as_vector(condition)
    return select(converted(condition, Boolean) if mask is None else mask, *sides)


@overload
def sigmoid(x: Integer, *, fastmath: FastMath = None) -> Float32: ...
@overload
def sigmoid(x: OrRawT | float, *, fastmath: FastMath = None) -> OrRawT: ...
def sigmoid(x: Operand, *, fastmath: FastMath = None) -> Value:
    """The logistic function, `1 / (1 + exp(-x))`, of a number or of each lane of a vector.

    The result has the type of `x`, and an integer counts as a float. Nothing overflows on the way: the infinities give
    0 and 1, and results near 0 keep their precision. Floats of 16 bits are computed in `Float32`.
    """
    both, (value,) = floats("sigmoid", x)
    wide = Common(common_type(both.dtype, Float32), both.shape)
    number = wide.wrap(wide.convert(both.wrap(value)))
    with setting(FASTMATH, FASTMATH.get() if fastmath is None else fastmath_text(fastmath)):
        small = exp(-absf(number))
        result = select(number < 0, small, 1) / (1 + small)
    return both.wrap(both.convert(result))
