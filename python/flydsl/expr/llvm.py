"""Atomics, fences, and loads and stores with an ordering."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, cast, overload

from flydsl._mlir import ir
from flydsl.expr._pointer import Pointer
from flydsl.expr.enum import AtomicOrdering
from flydsl.expr.values.aliases import DType, Operand, ScalarLike
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.handles import behind
from flydsl.expr.values.numeric import Boolean, Numeric, as_dtype, as_numeric
from flydsl.expr.values.semantics import is_signed
from flydsl.expr.values.vector import Vector, as_vector, reinterpret, width_of
from flydsl.trace.builder import create, emit, int_type

__all__ = [
    "atomic_add", "atomic_and", "atomic_cas", "atomic_fmax", "atomic_fmin", "atomic_max", "atomic_min", "atomic_or",
    "atomic_sub", "atomic_xchg", "atomic_xor", "generic_load", "generic_store", "memory_fence",
]  # fmt: skip

# LLVM's numbers.
_ORDERINGS = {"not_atomic": 0, "unordered": 1, "monotonic": 2, "acquire": 4, "release": 5, "acq_rel": 6, "seq_cst": 7}
# The operation of `llvm.atomicrmw` for signed, unsigned and float values.
_OPERATIONS = {
    "xchg": (0, 0, 0), "add": (1, 1, 11), "sub": (2, 2, 12), "and": (3, 3, None), "or": (5, 5, None),
    "xor": (6, 6, None), "max": (7, 9, 13), "min": (8, 10, 14), "inc": (15, 15, None), "dec": (16, 16, None),
}  # fmt: skip
_RELAXED = AtomicOrdering.Monotonic

Ordering: TypeAlias = "AtomicOrdering | str"  # a member, or its value
_Typed: TypeAlias = "Numeric | Vector"
if TYPE_CHECKING:
    import typing_extensions
    from typing_extensions import Unpack

    # The type of an atomic's value and result. For a Python number, it is the pointer's, which a checker cannot tell.
    ScalarOrVector = typing_extensions.TypeVar("ScalarOrVector", bound="Numeric | Vector", default=Numeric)

    class _LoadOptions(TypedDict, total=False):
        memory_order: Ordering
        syncscope: str | None
        nontemporal: bool
        volatile: bool


def _ordering(ordering: Ordering, what: str, *refused: str) -> str:
    name = ordering.value if isinstance(ordering, AtomicOrdering) else str(ordering)
    if name not in _ORDERINGS or name in refused:
        allowed = [each.name for each in AtomicOrdering if each.value not in refused]
        raise ValueError(
            f"{what} cannot have the ordering {ordering}. Use one of fx.AtomicOrdering's {', '.join(allowed)}."
        )
    return f"{_ORDERINGS[name]} : i64"


def _scope(syncscope: str | None) -> ir.Attribute | None:
    return ir.StringAttr.get(str(getattr(syncscope, "value", syncscope))) if syncscope else None


def _address(ptr: object) -> ir.Value:
    ptr = behind(ptr)
    if isinstance(ptr, Pointer):
        return ptr.accessed().llvm_ptr
    if not isinstance(ptr, ir.Value) or not str(ptr.type).startswith("!llvm.ptr"):
        raise TypeError(f"expected a pointer, got {ptr!r}. For an element of a tensor, use fx.get_iter(t) + offset.")
    return ptr


def _typed(ptr: Pointer, value: Operand) -> _Typed:
    """A Python number takes the pointer's element type."""
    vector, ptr = as_vector(value), behind(ptr)
    if vector is not None:
        return vector
    return ptr.dtype(value) if isinstance(value, (int, float)) and isinstance(ptr, Pointer) else as_numeric(value)


def _operand(ptr: Pointer, value: Operand) -> _Typed:
    """The value of an atomic, which must be of the type that is in memory."""
    value, ptr = _typed(ptr, value), behind(ptr)
    if isinstance(ptr, Pointer) and value.dtype.mlir_name != ptr.dtype.mlir_name:
        raise TypeError(
            f"this atomic has a {value.dtype} value, but its pointer is to {ptr.dtype}. Convert the value with .to(), "
            "or the pointer with fx.recast_iter."
        )
    return value


def _like(example: _Typed, value: ir.Value) -> _Typed:
    return Vector(value, example.shape, example.dtype) if isinstance(example, Vector) else example.dtype._holding(value)


def read_modify_write(
    name: str, ptr: Pointer, value: Operand, syncscope: str | None = None, ordering: Ordering = _RELAXED
) -> _Typed:
    """Issue the atomic of this name, and return what was in memory."""
    value = _typed(ptr, value)
    dtype, raw = value.dtype, value.ir_value()
    operation = _OPERATIONS[name][2 if dtype.is_float else 0 if is_signed(dtype) else 1]
    if operation is None or dtype.width < (16 if dtype.is_float else 8) or width_of(raw.type) > 64:
        raise TypeError(f"there is no atomic {name} on {raw.type}. Use an integer or a float of up to 64 bits.")
    facts = {"ordering": _ordering(ordering, "an atomic", "not_atomic", "unordered"), "syncscope": _scope(syncscope)}
    return _like(value, emit("llvm.atomicrmw", (_address(ptr), raw), raw.type, bin_op=f"{operation} : i64", **facts))


def _float_extremum(
    name: str, ptr: Pointer, value: _Typed, is_positive: bool | None, syncscope: str | None, ordering: Ordering
) -> _Typed:
    if not value.dtype.is_float:
        raise TypeError(f"atomic_f{name} takes a float, not {value.dtype}. Use fx.atomic_{name}.")
    if is_positive is None or isinstance(value, Vector):
        return read_modify_write(name, ptr, value, syncscope, ordering)
    bits = as_numeric(reinterpret(value.ir_value(), int_type(value.width)).with_signedness(is_positive))
    opposite = "min" if name == "max" else "max"
    return read_modify_write(name if is_positive else opposite, ptr, bits, syncscope, ordering).bitcast(value.dtype)


def atomic_add(
    ptr: Pointer,
    value: ScalarOrVector | float | ArithValue,
    *,
    syncscope: str | None = None,
    ordering: Ordering = _RELAXED,
) -> ScalarOrVector:
    """Add `value` to what is in memory, as one step, and return what was there.

    The value must have the pointer's type, which a Python number takes. `syncscope` names the threads that see it as
    one step: by default, all. `ordering` says how it orders this thread's other accesses. The other atomics are alike.
    """
    return cast("ScalarOrVector", read_modify_write("add", ptr, _operand(ptr, value), syncscope, ordering))


def atomic_sub(
    ptr: Pointer,
    value: ScalarOrVector | float | ArithValue,
    *,
    syncscope: str | None = None,
    ordering: Ordering = _RELAXED,
) -> ScalarOrVector:
    """Subtract `value` from what is in memory, as one step, and return what was there."""
    return cast("ScalarOrVector", read_modify_write("sub", ptr, _operand(ptr, value), syncscope, ordering))


def atomic_max(
    ptr: Pointer,
    value: ScalarOrVector | float | ArithValue,
    *,
    syncscope: str | None = None,
    ordering: Ordering = _RELAXED,
) -> ScalarOrVector:
    """Keep the larger of `value` and what is in memory, as one step, and return what was there."""
    return cast("ScalarOrVector", read_modify_write("max", ptr, _operand(ptr, value), syncscope, ordering))


def atomic_min(
    ptr: Pointer,
    value: ScalarOrVector | float | ArithValue,
    *,
    syncscope: str | None = None,
    ordering: Ordering = _RELAXED,
) -> ScalarOrVector:
    """Keep the smaller of `value` and what is in memory, as one step, and return what was there."""
    return cast("ScalarOrVector", read_modify_write("min", ptr, _operand(ptr, value), syncscope, ordering))


def atomic_and(
    ptr: Pointer,
    value: ScalarOrVector | float | ArithValue,
    *,
    syncscope: str | None = None,
    ordering: Ordering = _RELAXED,
) -> ScalarOrVector:
    """AND an integer into memory, as one step, and return what was there."""
    return cast("ScalarOrVector", read_modify_write("and", ptr, _operand(ptr, value), syncscope, ordering))


def atomic_or(
    ptr: Pointer,
    value: ScalarOrVector | float | ArithValue,
    *,
    syncscope: str | None = None,
    ordering: Ordering = _RELAXED,
) -> ScalarOrVector:
    """OR an integer into memory, as one step, and return what was there."""
    return cast("ScalarOrVector", read_modify_write("or", ptr, _operand(ptr, value), syncscope, ordering))


def atomic_xor(
    ptr: Pointer,
    value: ScalarOrVector | float | ArithValue,
    *,
    syncscope: str | None = None,
    ordering: Ordering = _RELAXED,
) -> ScalarOrVector:
    """XOR an integer into memory, as one step, and return what was there."""
    return cast("ScalarOrVector", read_modify_write("xor", ptr, _operand(ptr, value), syncscope, ordering))


def atomic_xchg(
    ptr: Pointer,
    value: ScalarOrVector | float | ArithValue,
    *,
    syncscope: str | None = None,
    ordering: Ordering = _RELAXED,
) -> ScalarOrVector:
    """Write `value`, and return what was in memory, as one step."""
    return cast("ScalarOrVector", read_modify_write("xchg", ptr, _operand(ptr, value), syncscope, ordering))


def atomic_fmax(
    ptr: Pointer,
    value: ScalarOrVector | float | ArithValue,
    *,
    is_positive: bool | None = None,
    syncscope: str | None = None,
    ordering: Ordering = _RELAXED,
) -> ScalarOrVector:
    """`atomic_max` for floats.

    With `is_positive` given, the sign of `value` is taken on trust, and an integer instruction does the work.
    """
    return cast("ScalarOrVector", _float_extremum("max", ptr, _operand(ptr, value), is_positive, syncscope, ordering))


def atomic_fmin(
    ptr: Pointer,
    value: ScalarOrVector | float | ArithValue,
    *,
    is_positive: bool | None = None,
    syncscope: str | None = None,
    ordering: Ordering = _RELAXED,
) -> ScalarOrVector:
    """`atomic_min` for floats.

    With `is_positive` given, the sign of `value` is taken on trust, and an integer instruction does the work.
    """
    return cast("ScalarOrVector", _float_extremum("min", ptr, _operand(ptr, value), is_positive, syncscope, ordering))


def atomic_cas(
    ptr: Pointer,
    cmp: ScalarLike,
    val: ScalarLike,
    *,
    syncscope: str | None = None,
    success_ordering: Ordering = _RELAXED,
    failure_ordering: Ordering = _RELAXED,
    weak: bool = False,
) -> tuple[Numeric, Boolean]:
    """Store `val` if memory holds the bits of `cmp`, as one step. Return what was there, and whether it was replaced.

    With `weak`, it may fail even though the bits match.
    """
    new = cast("Numeric", _operand(ptr, val))
    bits = int_type(new.width)
    operands = (_address(ptr), *(reinterpret(new.dtype(each).ir_value(), bits) for each in (cmp, new)))
    weakest = ("not_atomic", "unordered")
    pair = emit(
        "llvm.cmpxchg",
        operands,
        ir.Type.parse(f"!llvm.struct<({bits}, i1)>"),
        success_ordering=_ordering(success_ordering, "a compare-and-swap", *weakest),
        failure_ordering=_ordering(failure_ordering, "a failed compare-and-swap", *weakest, "release", "acq_rel"),
        syncscope=_scope(syncscope),
        weak="unit" if weak else None,
    )
    old = emit("llvm.extractvalue", (pair,), bits, position="array<i64: 0>")
    done = emit("llvm.extractvalue", (pair,), int_type(1), position="array<i64: 1>")
    return cast("Numeric", _like(new, reinterpret(old, new.dtype.ir_type))), Boolean(done)


def memory_fence(*, syncscope: str | None = None, ordering: Ordering = AtomicOrdering.SeqCst) -> None:
    """Order this thread's accesses before and after it, as the threads in `syncscope` see them. It waits for nobody."""
    order = _ordering(ordering, "a fence", "not_atomic", "unordered", "monotonic")
    create("llvm.fence", ordering=order, syncscope=_scope(syncscope))


def _access(
    ptr: Pointer, kind: ir.Type, order: str, syncscope: str | None, nontemporal: bool, volatile: bool
) -> dict[str, Any]:
    is_atomic = not order.startswith("0")
    if syncscope and not is_atomic:
        raise ValueError("a syncscope needs an atomic access. Pass memory_order as well.")
    if is_atomic and isinstance(kind, ir.VectorType):
        raise ValueError(f"an atomic access moves one scalar, not a {kind}. Use a wider integer.")
    alignment = width_of(kind) // 8 if is_atomic else getattr(behind(ptr), "alignment", None)
    return {
        "ordering": order,
        "syncscope": _scope(syncscope),
        "alignment": alignment and f"{alignment & -alignment} : i64",
        "nontemporal": "unit" if nontemporal else None,
        "volatile_": "unit" if volatile else None,
    }


@overload
def generic_load(  # type: ignore[overload-overlap]
    ptr: Pointer, *, dtype: None = None, count: Literal[1] | None = None, **options: Unpack[_LoadOptions]
) -> Numeric: ...
@overload
def generic_load(  # type: ignore[overload-overlap]
    ptr: Pointer, *, dtype: type[ScalarOrVector], count: Literal[1] | None = None, **options: Unpack[_LoadOptions]
) -> ScalarOrVector: ...
@overload
def generic_load(
    ptr: Pointer, *, dtype: DType | None = None, count: int, **options: Unpack[_LoadOptions]
) -> Vector: ...
def generic_load(
    ptr: Pointer,
    *,
    dtype: Any = None,
    count: int | None = None,
    memory_order: Ordering = AtomicOrdering.NotAtomic,
    syncscope: str | None = None,
    nontemporal: bool = False,
    volatile: bool = False,
) -> _Typed:
    """Read a scalar, or `count` elements as a vector, with a say in how it is done.

    A `memory_order` makes the load atomic. `nontemporal` hints that the data will not be needed again, and a
    `volatile` load is never dropped or merged with another.
    """
    address = _address(ptr)
    if count is not None and count < 1:
        raise ValueError(f"`count` is a positive number of elements, not {count}.")
    if dtype is None and not isinstance(behind(ptr), Pointer):
        raise TypeError("a raw pointer has no element type. Pass dtype=.")
    dtype = behind(ptr).dtype if dtype is None else dtype
    if isinstance(dtype, type) and issubclass(dtype, Vector):
        dtype, count, is_vector = dtype._alias[0], width_of(dtype.ir_type) // dtype._alias[0].width, True  # type: ignore[index]
    else:
        dtype, is_vector = as_dtype(dtype), count not in (None, 1)
    kind = Vector.make_type(count or 1, dtype) if is_vector else dtype.ir_type
    order = _ordering(memory_order, "a load", "release", "acq_rel")
    value = emit("llvm.load", (address,), kind, **_access(ptr, kind, order, syncscope, nontemporal, volatile))
    return Vector(value, dtype=dtype) if is_vector else dtype._holding(value)


def generic_store(
    ptr: Pointer,
    value: Operand,
    *,
    memory_order: Ordering = AtomicOrdering.NotAtomic,
    syncscope: str | None = None,
    nontemporal: bool = False,
    volatile: bool = False,
) -> None:
    """Write a scalar or a vector. The options are those of `generic_load`."""
    raw, order = _typed(ptr, value).ir_value(), _ordering(memory_order, "a store", "acquire", "acq_rel")
    create("llvm.store", (raw, _address(ptr)), **_access(ptr, raw.type, order, syncscope, nontemporal, volatile))
