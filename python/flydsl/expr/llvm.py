"""Atomics, fences, and loads and stores with an ordering."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from flydsl._mlir import ir
from flydsl.expr._pointer import Pointer
from flydsl.expr.enum import AtomicOrdering
from flydsl.expr.values.handles import behind
from flydsl.expr.values.numeric import Boolean, as_dtype, as_numeric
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


def _ordering(ordering: Any, what: str, *refused: str) -> str:
    name = ordering.value if isinstance(ordering, AtomicOrdering) else str(ordering)
    if name not in _ORDERINGS or name in refused:
        allowed = [each.name for each in AtomicOrdering if each.value not in refused]
        raise ValueError(
            f"{what} cannot have the ordering {ordering}. Use one of fx.AtomicOrdering's {', '.join(allowed)}."
        )
    return f"{_ORDERINGS[name]} : i64"


def _scope(syncscope: Any) -> Any:
    return ir.StringAttr.get(str(getattr(syncscope, "value", syncscope))) if syncscope else None


def _address(ptr: Any) -> Any:
    ptr = behind(ptr)
    if isinstance(ptr, Pointer):
        return ptr.accessed().llvm_ptr
    if not isinstance(ptr, ir.Value) or not str(ptr.type).startswith("!llvm.ptr"):
        raise TypeError(f"expected a pointer, got {ptr!r}. For an element of a tensor, use fx.get_iter(t) + offset.")
    return ptr


def _typed(ptr: Any, value: Any) -> Any:
    """A Python number takes the pointer's element type."""
    vector, ptr = as_vector(value), behind(ptr)
    if vector is not None:
        return vector
    return ptr.dtype(value) if isinstance(value, (int, float)) and isinstance(ptr, Pointer) else as_numeric(value)


def _operand(ptr: Any, value: Any) -> Any:
    """The value of an atomic, which must be of the type that is in memory."""
    value, ptr = _typed(ptr, value), behind(ptr)
    if isinstance(ptr, Pointer) and value.dtype.mlir_name != ptr.dtype.mlir_name:
        raise TypeError(
            f"this atomic has a {value.dtype} value, but its pointer is to {ptr.dtype}. Convert the value with .to(), "
            "or the pointer with fx.recast_iter."
        )
    return value


def _like(example: Any, value: Any) -> Any:
    return Vector(value, example.shape, example.dtype) if isinstance(example, Vector) else example.dtype._holding(value)


def read_modify_write(name: str, ptr: Any, value: Any, syncscope: Any = None, ordering: Any = _RELAXED) -> Any:
    value = _typed(ptr, value)
    dtype, raw = value.dtype, value.ir_value()
    operation = _OPERATIONS[name][2 if dtype.is_float else 0 if is_signed(dtype) else 1]
    if operation is None or dtype.width < (16 if dtype.is_float else 8) or width_of(raw.type) > 64:
        raise TypeError(f"there is no atomic {name} on {raw.type}. Use an integer or a float of up to 64 bits.")
    facts = {"ordering": _ordering(ordering, "an atomic", "not_atomic", "unordered"), "syncscope": _scope(syncscope)}
    return _like(value, emit("llvm.atomicrmw", (_address(ptr), raw), raw.type, bin_op=f"{operation} : i64", **facts))


def _atomic(name: str) -> Callable[..., Any]:
    def atomic(ptr: Any, value: Any, *, syncscope: Any = None, ordering: Any = _RELAXED) -> Any:
        """Combine `value` with what is in memory, as one step, and return what was there."""
        return read_modify_write(name, ptr, _operand(ptr, value), syncscope, ordering)

    atomic.__name__ = atomic.__qualname__ = f"atomic_{name}"
    return atomic


atomic_add, atomic_sub, atomic_max, atomic_min = map(_atomic, ("add", "sub", "max", "min"))
atomic_and, atomic_or, atomic_xor, atomic_xchg = map(_atomic, ("and", "or", "xor", "xchg"))


def _float_extremum(name: str, opposite: str) -> Callable[..., Any]:
    def atomic(
        ptr: Any, value: Any, *, is_positive: bool | None = None, syncscope: Any = None, ordering: Any = _RELAXED
    ) -> Any:
        """With `is_positive` given, the sign of `value` is taken on trust, and an integer instruction does the work."""
        value = _operand(ptr, value)
        if not value.dtype.is_float:
            raise TypeError(f"atomic_f{name} takes a float, not {value.dtype}. Use fx.atomic_{name}.")
        if is_positive is None or isinstance(value, Vector):
            return read_modify_write(name, ptr, value, syncscope, ordering)
        bits = as_numeric(reinterpret(value.ir_value(), int_type(value.width)).with_signedness(is_positive))
        return read_modify_write(name if is_positive else opposite, ptr, bits, syncscope, ordering).bitcast(value.dtype)

    atomic.__name__ = atomic.__qualname__ = f"atomic_f{name}"
    return atomic


atomic_fmax, atomic_fmin = _float_extremum("max", "min"), _float_extremum("min", "max")


def atomic_cas(
    ptr: Any,
    cmp: Any,
    val: Any,
    *,
    syncscope: Any = None,
    success_ordering: Any = _RELAXED,
    failure_ordering: Any = _RELAXED,
    weak: bool = False,
) -> tuple[Any, Boolean]:
    """Store `val` if memory holds the bits of `cmp`. Return what was there, and whether it was replaced."""
    new = _operand(ptr, val)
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
    return _like(new, reinterpret(old, new.dtype.ir_type)), Boolean(done)


def memory_fence(*, syncscope: Any = None, ordering: Any = AtomicOrdering.SeqCst) -> None:
    order = _ordering(ordering, "a fence", "not_atomic", "unordered", "monotonic")
    create("llvm.fence", ordering=order, syncscope=_scope(syncscope))


def _access(ptr: Any, kind: ir.Type, order: str, syncscope: Any, nontemporal: Any, volatile: Any) -> dict[str, Any]:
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


def generic_load(
    ptr: Any,
    *,
    dtype: Any = None,
    count: int | None = None,
    memory_order: Any = AtomicOrdering.NotAtomic,
    syncscope: Any = None,
    nontemporal: bool = False,
    volatile: bool = False,
) -> Any:
    """Read a scalar, or `count` elements as a vector."""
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
    kind = Vector.make_type(count, dtype) if is_vector else dtype.ir_type
    order = _ordering(memory_order, "a load", "release", "acq_rel")
    value = emit("llvm.load", (address,), kind, **_access(ptr, kind, order, syncscope, nontemporal, volatile))
    return Vector(value, dtype=dtype) if is_vector else dtype._holding(value)


def generic_store(
    ptr: Any,
    value: Any,
    *,
    memory_order: Any = AtomicOrdering.NotAtomic,
    syncscope: Any = None,
    nontemporal: bool = False,
    volatile: bool = False,
) -> None:
    raw, order = _typed(ptr, value).ir_value(), _ordering(memory_order, "a store", "acquire", "acq_rel")
    create("llvm.store", (raw, _address(ptr)), **_access(ptr, raw.type, order, syncscope, nontemporal, volatile))
