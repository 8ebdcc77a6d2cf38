"""Structs, unions and their storage. (`fx.struct` is the decorator; import this module by its full name.)"""

from __future__ import annotations

from typing import TYPE_CHECKING

from flydsl.expr._composite import (
    Storage,
    Struct,
    Union,
    is_composite_type,
    is_specializable_struct_type,
    is_struct_type,
    struct,
    union,
)
from flydsl.expr._storage import Arena, Empty

# A field is annotated as `fx.Array[fx.Float16, 2 * N]`, but no annotation may hold a value. pyright leaves the
# subscript of a class with a `__class_getitem__` alone. mypy does so only for a name that it cannot resolve.
MYPY = False
if MYPY:
    from flydsl.expr._unchecked import Array
else:
    from flydsl.expr._storage import Array

if TYPE_CHECKING:
    from typing import Annotated as Align
else:
    from flydsl.expr._storage import Align

__all__ = [
    "Align", "Arena", "Array", "Empty", "Storage", "Struct", "Union", "is_composite_type",
    "is_specializable_struct_type", "is_struct_type", "struct", "union",
]  # fmt: skip
