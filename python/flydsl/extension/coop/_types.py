"""The types of what a thread gives a collective, and of what it gets back.

A result often has the form of an argument: one item for one item, and a run for a run. A type variable says so, and
its default stands for the vector that a list of numbers becomes.
"""

import typing
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias

from flydsl.expr._composite import Composite, Storage
from flydsl.expr.values.aliases import BoolLike, ScalarLike
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.numeric import Numeric
from flydsl.expr.values.vector import ReductionOp, Vector

if TYPE_CHECKING:
    from typing_extensions import TypeVar
else:

    def TypeVar(name, *constraints, default, **options):
        """Python's own takes a default only from 3.13 on."""
        return typing.TypeVar(name, *constraints, **options)


class Declared(Protocol):
    """A checker takes a class under `@fx.struct` for a dataclass, and does not see that it becomes a `Composite`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]


Record: TypeAlias = Composite | Declared
Item: TypeAlias = Numeric | Vector | Record
Given: TypeAlias = Item | ScalarLike  # an item, or a Python number that stands for one
Value: TypeAlias = Given | Sequence[Given]  # one item or a run
Shared: TypeAlias = Composite | Storage[Composite]  # an allocated `SharedStorage`
Element: TypeAlias = Any  # an item of a run, which may be a struct of the user's, where no annotation can name its type

ItemT = TypeVar("ItemT", default=Numeric)  # the type in a collective's brackets
RunT = TypeVar("RunT", default=Vector)  # a run of those
Single = TypeVar("Single", bound=Numeric | ArithValue | Record, default=Numeric)
Held = TypeVar("Held", bound=Given | Sequence[Vector | Record], default=Vector)
Cargo = TypeVar("Cargo", bound=Given | Sequence[Vector | Record], default=Vector)  # the values that go with keys
Marks = TypeVar("Marks", Numeric, Vector, default=Vector)  # a number for each item

Singles: TypeAlias = Single | Sequence[Single | float] | Vector | float
Holding: TypeAlias = Held | Sequence[ScalarLike]
Marked: TypeAlias = Marks | Record | Sequence[Given]

Op: TypeAlias = ReductionOp | Callable[[ItemT, ItemT], Given]
Compare: TypeAlias = Callable[[Element, Element], BoolLike]
