"""The layout algebra as the language offers it: on its own values, and on tensors where a layout would do."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from functools import wraps
from typing import Any

from flydsl import layout as algebra
from flydsl.expr._layouts import leaf_value, lift, lower
from flydsl.expr._pointer import Pointer, recast_iter
from flydsl.expr._tensor import Tensor
from flydsl.expr.values.entries import dynamic, entry_number
from flydsl.expr.values.handles import behind, expect
from flydsl.expr.values.numeric import Boolean, Index, as_dtype
from flydsl.trace.builder import is_building


def _offered(function: Callable[..., Any], present: Callable[[Any], Any] = lift) -> Callable[..., Any]:
    @wraps(function)
    def offered(*args: Any, **kwargs: Any) -> Any:
        return present(function(*map(lower, args), **{name: lower(value) for name, value in kwargs.items()}))

    offered.__doc__ = (function.__doc__ or "").partition("\n")[0]
    return offered


def _viewing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Offer a function that, given a tensor first, returns another view of it."""
    plain = _offered(function)
    first = next(iter(getattr(function, "__wrapped__", function).__code__.co_varnames))

    @wraps(plain)
    def viewing(*args: Any, **kwargs: Any) -> Any:
        subject, result = behind(args[0] if args else kwargs.get(first)), plain(*args, **kwargs)
        return subject.with_layout(result._plain) if isinstance(subject, Tensor) else result

    return viewing


def _unchanged(result: Any) -> Any:
    return result


def _truth(result: Any) -> Boolean:
    return Boolean(entry_number(result))


make_int_tuple = _offered(algebra.make_int_tuple)
make_shape = _offered(algebra.make_shape)
make_stride = _offered(algebra.make_stride)
make_coord = _offered(algebra.make_coord)
make_layout = _offered(algebra.make_layout)
make_layout_like = _offered(algebra.make_layout_like)
make_ordered_layout = _offered(algebra.make_ordered_layout)
make_identity_layout = _offered(algebra.make_identity_layout)
make_composed_layout = _offered(algebra.make_composed_layout)
make_fragment_layout_like = _offered(algebra.make_fragment_layout_like)
make_tile = _offered(algebra.make_tile)

get_shape = _offered(algebra.get_shape)
get_stride = _offered(algebra.get_stride)
composed_get_inner = _offered(algebra.composed_get_inner)
composed_get_offset = _offered(algebra.composed_get_offset)
composed_get_outer = _offered(algebra.composed_get_outer)
get_leaves = _offered(algebra.get_leaves, lambda leaves: tuple(map(leaf_value, leaves)))
rank = _offered(algebra.rank, _unchanged)
depth = _offered(algebra.depth, _unchanged)
has_none = _offered(algebra.has_none, _unchanged)
size = _offered(algebra.size)
cosize = _offered(algebra.cosize)
coshape = _offered(algebra.coshape)
coprofile = _offered(algebra.coprofile)

int_tuple_add = _offered(algebra.int_tuple_add)
int_tuple_sub = _offered(algebra.int_tuple_sub)
int_tuple_mul = _offered(algebra.int_tuple_mul)
int_tuple_div = _offered(algebra.int_tuple_div)
int_tuple_mod = _offered(algebra.int_tuple_mod)
int_tuple_product = _offered(algebra.int_tuple_product)
int_tuple_product_each = _offered(algebra.int_tuple_product_each)
int_tuple_product_like = _offered(algebra.int_tuple_product_like)
shape_div = _offered(algebra.shape_div)
ceil_div = _offered(algebra.ceil_div)
elem_less = _offered(algebra.elem_less, _truth)
equal = _offered(algebra.equal, _truth)

crd2idx = _offered(algebra.crd2idx)
idx2crd = _offered(algebra.idx2crd)
get_flat_coord = _offered(algebra.get_flat_coord)
get_1d_coord = _offered(algebra.get_1d_coord)
complement = _offered(algebra.complement)
right_inverse = _offered(algebra.right_inverse)
left_inverse = _offered(algebra.left_inverse)

get_ = _viewing(algebra.get)
select = _viewing(algebra.select)
take = _viewing(algebra.take)
group = _viewing(algebra.group)
append = _viewing(algebra.append)
prepend = _viewing(algebra.prepend)
dice = _viewing(algebra.dice)
coalesce = _viewing(algebra.coalesce)
composition = _viewing(algebra.composition)
logical_divide = _viewing(algebra.logical_divide)
zipped_divide = _viewing(algebra.zipped_divide)
tiled_divide = _viewing(algebra.tiled_divide)
flat_divide = _viewing(algebra.flat_divide)
logical_product = _viewing(algebra.logical_product)
zipped_product = _viewing(algebra.zipped_product)
tiled_product = _viewing(algebra.tiled_product)
flat_product = _viewing(algebra.flat_product)
blocked_product = _viewing(algebra.blocked_product)
raked_product = _viewing(algebra.raked_product)
tile_to_shape = _viewing(algebra.tile_to_shape)


def get(int_tuple: Any, mode: Any) -> Any:
    """One entry as a number: an index value, or outside a trace a Python int."""
    number = get_scalar(get_(int_tuple, mode))
    return Index(number).ir_value().with_signedness(None) if is_building() else number


def get_scalar(int_tuple: Any) -> Any:
    """The one integer or `Basis` that an int tuple holds."""
    plain = lower(int_tuple)
    return leaf_value(plain if isinstance(plain, algebra.Basis) else algebra.get_scalar(plain))


def slice(src: Any, coord: Any) -> Any:
    """Keep the modes where `coord` holds None. A tensor also moves to where the other entries point."""
    src = behind(src)
    if isinstance(src, Tensor):
        return src._sliced(coord)
    return lift(algebra.slice(lower(src), lower(coord)))


def recast_layout(layout: Any, old_type_bits: Any, new_type_bits: Any) -> Any:
    """The layout of the same memory in elements of another width, given in bits or as a type."""
    old, new = (
        bits if isinstance(bits, builtins.int) else as_dtype(bits).width for bits in (old_type_bits, new_type_bits)
    )
    return lift(algebra.recast_layout(lower(layout), old, new))


def apply_swizzle(ptr: Any, swizzle: Any) -> Any:
    """Swizzle an index, a coordinate, or the byte address of each access through a pointer."""
    ptr = behind(ptr)
    if isinstance(ptr, Pointer):
        if not isinstance(plain := lower(swizzle), algebra.Swizzle):
            raise TypeError(f"a pointer takes a swizzle such as fx.SwizzleType.get(3, 4, 3), not {swizzle!r}.")
        return ptr.with_swizzle(plain)
    return lift(algebra.apply_swizzle(lower(ptr), lower(swizzle)))


def make_layout_tv(thr_layout: Any, val_layout: Any) -> tuple[Any, Any]:
    """The tile, and its thread-value layout, in which each thread of `thr_layout` holds a block of `val_layout`."""
    shape, layout_tv = algebra.make_layout_tv(lower(thr_layout), lower(val_layout))
    return lift(shape), lift(layout_tv)


def get_layout(memref: Any) -> Any:
    return expect(memref, Tensor, "the argument of get_layout").layout


def get_iter(memref: Any) -> Any:
    return expect(memref, Tensor, "the argument of get_iter").iter


def assume(result_type: Any, dst: Any, src: Any) -> Any:
    """`src`, with the divisors and the alignment that `result_type` promises."""
    if isinstance(behind(src), Pointer):
        return recast_iter(result_type, src)
    promised, given = lift(lower(result_type)), lift(lower(src))
    (outline, promises), (given_outline, entries) = promised.__parts__(), given.__parts__()
    if outline != given_outline:
        raise ValueError(f"cannot assume that {given} is a {result_type}: they are nested differently.")
    return given.__assemble__(
        [
            dynamic(entry.value, promise.divisor) if not isinstance(entry, int) and not isinstance(promise, int) else
            promise if isinstance(promise, int) else entry
            for promise, entry in zip(promises, entries, strict=True)
        ]
    )  # fmt: skip
