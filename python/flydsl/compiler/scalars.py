"""The type and the value with which a number arrives in a launcher or a kernel."""

from __future__ import annotations

from flydsl.expr.values.numeric import Boolean, Float32, Int64, Numeric, Uint64, common_type, literal_dtype
from flydsl.expr.values.semantics import bounds


def annotated_dtype(annotation: object) -> type[Numeric] | None:
    """The type that an annotation asks a number to have, if it names one."""
    if isinstance(annotation, type) and issubclass(annotation, Numeric) and annotation.width:
        return annotation
    return Float32 if annotation is float else None


def known_argument(name: str, value: float | Numeric, annotation: object) -> Numeric:
    """A number that is known at the call, in its annotated type or else in one that holds it."""
    own = type(value) if isinstance(value, Numeric) else literal_dtype(value) or Boolean
    number = value.value if isinstance(value, Numeric) else value
    dtype = annotated_dtype(annotation) or (Uint64 if own is Int64 and int(number) > bounds(Int64)[1] else own)
    if dtype.is_integer and dtype is not Boolean:
        low, high = dtype._abi.bounds
        exact = float(number) if own.is_float else int(number)
        if not low <= exact <= high or exact != int(exact):
            bits = "" if own.is_float else f" To pass its lowest {dtype.width} bits, write fx.{dtype}({number})."
            raise ValueError(
                f"argument `{name}` is {number}, which is no {dtype}. Annotate it with a type that holds it.{bits}"
            )
    return dtype(value)


def widened_type(given: type[Numeric], annotation: object) -> type[Numeric]:
    """The type of a kernel's parameter for an argument that has a type. An annotation never narrows it."""
    wanted = annotated_dtype(annotation) or given
    return wanted if common_type(given, wanted) is wanted or (given.is_integer and wanted.is_float) else given
