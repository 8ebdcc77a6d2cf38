"""Names for what a parameter may take. They serve annotations, and convert nothing."""

from typing import TypeAlias, TypeVar

from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.numeric import Numeric
from flydsl.expr.values.vector import Vector

IntLike: TypeAlias = int | Numeric | ArithValue
"""A Python or run-time integer. It names `Numeric` because a checker does not know the type of a tensor's element."""

BoolLike: TypeAlias = bool | Numeric | ArithValue
"""A Python or run-time condition."""

ScalarLike: TypeAlias = float | Numeric | ArithValue
"""Any one number, Python's or the language's."""

Operand: TypeAlias = ScalarLike | Vector
"""A number or a vector: what the operators and functions such as `fx.exp` take."""

DType: TypeAlias = type[Numeric]
"""A numeric type itself, such as `fx.Float32`."""

Value: TypeAlias = Numeric | ArithValue | Vector
"""A number or a vector of the language: what the operators give."""

ValueT = TypeVar("ValueT", bound=Value)
"""For a function that gives back the kind of number or vector that it is given."""

NumericT = TypeVar("NumericT", bound=Numeric)
