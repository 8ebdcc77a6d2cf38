"""The type in which some scalars can share a vector, with none of them losing its value."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from functools import reduce

from flydsl._mlir import ir
from flydsl.expr.values.literals import holds
from flydsl.expr.values.numeric import Boolean, Index, Numeric, as_numeric, common_type, known_integer, literal_dtype
from flydsl.expr.values.rounding import largest_float
from flydsl.expr.values.semantics import is_signed


def _promoted(a: type[Numeric], b: type[Numeric]) -> type[Numeric]:
    return b if a is Boolean else a if b is Boolean else common_type(a, b)


def _adapts(element: object, dtype: type[Numeric]) -> bool:
    """Whether an element can take a type that is not its own. A Python number may be rounded on the way."""
    if isinstance(element, ir.Value):  # MLIR's integers have no sign
        return getattr(element, "signed", None) is None and element.type == dtype.ir_type
    if dtype.is_integer:
        return (number := known_integer(element)) is not None and (dtype is Index or holds(dtype, number))
    if isinstance(element, numbers.Real):
        return not largest_float(dtype.mlir_name) < abs(float(element)) < math.inf
    return isinstance(element, Numeric) and element.is_static() and dtype(element).value == element.value


def lane_type(elements: Sequence[object]) -> type[Numeric]:
    """The type of the first element that has one, promoted as far as the others need."""
    own: list[type[Numeric]] = [type(as_numeric(each)) for each in elements]
    if len(set(own)) == 1:
        return own[0]
    pairs = list(zip(elements, own, strict=True))
    for first in dict.fromkeys([kind for each, kind in pairs if not literal_dtype(each)] or own):
        needed = [first, *(kind for each, kind in pairs if kind is not first and not _adapts(each, first))]
        dtype = reduce(_promoted, sorted(needed, key=lambda kind: (kind.is_integer, -kind.width)))
        signed = next((kind for kind in needed if is_signed(kind)), None)
        if dtype.signed is not False or dtype is Index or signed is None:
            return dtype
    raise TypeError(
        f"a vector's lanes have one type, and neither {signed} nor {dtype} holds every number of the other. "
        "Convert them to one type, or give the vector its `dtype`."
    )
