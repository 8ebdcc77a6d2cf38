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
"""A value of a struct."""
Item: TypeAlias = Numeric | Vector | Record
"""A number, a vector or a struct."""
Given: TypeAlias = Item | ScalarLike
"""An item, or a Python number that stands for one."""
Value: TypeAlias = Given | Sequence[Given]
"""One item, or a thread's run of items as a vector or a list."""
Shared: TypeAlias = Composite | Storage[Composite]
"""A collective's `SharedStorage`, allocated in LDS."""
Element: TypeAlias = Any
"""An item whose type no annotation can name here. It may be any struct of the user's."""

ItemT = TypeVar("ItemT", default=Numeric)
"""The type in a collective's brackets."""
RunT = TypeVar("RunT", default=Vector)
"""A run of the type in the brackets: a vector of numbers, or a tuple of anything else."""
Single = TypeVar("Single", bound=Numeric | ArithValue | Record, default=Numeric)
"""The type of one of the items that were given."""
Held = TypeVar("Held", bound=Given | Sequence[Vector | Record], default=Vector)
"""The form that was given: one item or a run. A list of numbers becomes a vector."""
Cargo = TypeVar("Cargo", bound=Given | Sequence[Vector | Record], default=Vector)
"""The same as `Held`, for the values that go with keys."""
Marks = TypeVar("Marks", Numeric, Vector, default=Vector)
"""A number for each item: one for one item, and a vector for a run."""

Singles: TypeAlias = Single | Sequence[Single | float] | Vector | float
"""One item or a run, of which the result is one item."""
Holding: TypeAlias = Held | Sequence[ScalarLike]
"""One item or a run, whose form the result keeps."""
Marked: TypeAlias = Marks | Record | Sequence[Given]
"""One item or a run, for which the result has a number each."""

Op: TypeAlias = ReductionOp | Callable[[ItemT, ItemT], Given]
"""A member of `fx.ReductionOp`, or an associative function of two items."""
Compare: TypeAlias = Callable[[Element, Element], BoolLike]
"""Tells whether the first of two items goes before the second."""
