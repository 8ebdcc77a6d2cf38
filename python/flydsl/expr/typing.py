"""The language's types."""

from typing import TYPE_CHECKING

from flydsl.expr._annotations import Stream
from flydsl.expr._copy_atoms import CopyAtom, TiledCopy
from flydsl.expr._layouts import (
    AnyLayout,
    Basis,
    ComposedLayout,
    Coord,
    CoordSwizzle,
    E,
    IntTuple,
    IntTupleLike,
    Layout,
    Swizzle,
    Tile,
    Tiler,
)
from flydsl.expr._matrix_atoms import MmaAtom, TiledMma
from flydsl.expr._pointer import Pointer
from flydsl.expr._tensor import LayoutLike, Tensor
from flydsl.expr.enum import is_generic_address_space, is_target_address_space
from flydsl.expr.gpu import Tuple3D
from flydsl.expr.numeric import *  # noqa: F403
from flydsl.expr.primitive import *  # noqa: F403
from flydsl.expr.values import vector_aliases as _vector_aliases
from flydsl.expr.values.aliases import BoolLike, DType, IntLike, Operand, ScalarLike, ValueT
from flydsl.expr.values.arith_value import ArithValue as ArithValue
from flydsl.expr.values.conversion import T, Types, as_dsl_value, as_ir_value
from flydsl.expr.values.vector import (
    ReductionOp,
    Vector,
    VectorAlias,
    empty_like,
    full,
    full_like,
    ones_like,
    zeros_like,
)
from flydsl.expr.values.vector_aliases import *  # noqa: F403

if TYPE_CHECKING:
    from typing import Annotated, TypeAlias, TypeVar

    _T = TypeVar("_T")
    Constexpr: TypeAlias = Annotated[_T, "known at compile time"]
    """Marks a parameter or a field whose value is known at compile time. `Constexpr[int]` is an `int`."""
else:
    from flydsl.expr._annotations import Constexpr

__all__ = [
    "AnyLayout",
    "Basis",
    "BoolLike",
    "ComposedLayout",
    "Constexpr",
    "Coord",
    "CoordSwizzle",
    "CopyAtom",
    "DType",
    "E",
    "IntLike",
    "IntTuple",
    "IntTupleLike",
    "Layout",
    "LayoutLike",
    "MmaAtom",
    "Operand",
    "Pointer",
    "ReductionOp",
    "ScalarLike",
    "Stream",
    "Swizzle",
    "T",
    "Tensor",
    "Tile",
    "TiledCopy",
    "TiledMma",
    "Tiler",
    "Tuple3D",
    "Types",
    "ValueT",
    "Vector",
    "VectorAlias",
    "as_dsl_value",
    "as_ir_value",
    "empty_like",
    "full",
    "full_like",
    "is_generic_address_space",
    "is_target_address_space",
    "ones_like",
    "zeros_like",
]  # fmt: skip

__all__ += _vector_aliases.__all__
