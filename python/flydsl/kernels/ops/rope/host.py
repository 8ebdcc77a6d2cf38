"""The host's part of `rope`."""

from __future__ import annotations

from typing import NamedTuple

from flydsl.kernels.calling.operands import (
    GRID_LIMIT,
    MOST_ROWS,
    Operand,
    Shape,
    batches,
    broadcast_shape,
    require_an_axis,
    require_dtype,
    require_shape,
)
from flydsl.kernels.calling.operation import FLOATS, AnyArray, Array, Operation, Result, Variant
from flydsl.kernels.calling.plan import Plan
from flydsl.kernels.calling.run import call
from flydsl.kernels.calling.shortcuts import with_shortcuts


@with_shortcuts()
def rope(
    x: Array,
    cos: AnyArray,
    sin: AnyArray,
    interleaved: bool = False,
    *,
    out: Array | None = None,
    stream: object = None,
) -> Array:
    """Rotary position embedding: each pair (a, b) of the last axis becomes (a * cos - b * sin, b * cos + a * sin).

    Element i pairs with i + dim / 2, or with `interleaved` 2i pairs with 2i + 1. `cos` and `sin` have one entry for
    each pair, and broadcast against the other axes: for (batch, heads, length, dim) they are (length, dim / 2).
    """
    return call(ROPE, x, {"x": x, "cos": cos, "sin": sin, "interleaved": interleaved}, out, stream)[0]


class Arguments(NamedTuple):
    x: Operand
    cos: Operand
    sin: Operand
    interleaved: bool = False


def _variant(dtype: str, table: str) -> Variant:
    own, angles = (f"{each}[?,?,?,?]:[?,?,?,?]" for each in (dtype, table))
    return Variant(f"rope_{dtype}_{table}", "rope.rotate:rope", {"x": own, "cos": angles, "sin": angles, "out": own})


_VARIANTS = {(dtype, table): _variant(dtype, table) for dtype in FLOATS for table in (dtype, "f32")}


def _pairs(x: Operand) -> Shape:
    return (*x.shape[:-1], x.shape[-1] // 2)


def _check(given: Arguments) -> None:
    x, cos, sin = given.x, given.cos, given.sin
    require_dtype(x, FLOATS)
    require_an_axis(x)
    if x.shape[-1] % 2:
        raise ValueError(f"argument `x` has the shape {x.shape}, but its last axis must be even, to make pairs.")
    require_dtype(cos, [x.dtype, "f32"], x)
    require_dtype(sin, [cos.dtype], cos)
    pairs = _pairs(x)
    if cos.shape[-1:] != pairs[-1:] or broadcast_shape(cos.shape, pairs) != pairs:
        raise ValueError(
            f"argument `cos` has the shape {cos.shape}, but must end in {pairs[-1]} and broadcast to {pairs}."
        )
    require_shape(sin, cos.shape, "like `cos`")


def _plan(plan: Plan, given: Arguments, result: Operand) -> None:
    operands = [given.x, given.cos.broadcast(_pairs(result)), given.sin.broadcast(_pairs(result)), result]
    is_aligned = all(each.is_aligned() for each in operands) and given.cos.shape[-1] * result.size % 16 == 0
    for x, cos, sin, out in batches(operands, 1, (GRID_LIMIT, GRID_LIMIT, MOST_ROWS)):
        variant = _VARIANTS[x.dtype, cos.dtype]
        plan.launch(variant, x=x, cos=cos, sin=sin, out=out, interleaved=given.interleaved, aligned=is_aligned)


ROPE = Operation(
    "rope",
    Arguments,
    _check,
    lambda given: [Result.like(given.x)],
    _plan,
    [*_VARIANTS.values()],
    in_place=True,
    autocast="widest",
)
