"""Structs, unions and their storage. (`fx.struct` is the decorator; import this module by its full name.)"""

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
from flydsl.expr._storage import Align, Arena, Array, Empty

__all__ = [
    "Align", "Arena", "Array", "Empty", "Storage", "Struct", "Union", "is_composite_type",
    "is_specializable_struct_type", "is_struct_type", "struct", "union",
]  # fmt: skip
