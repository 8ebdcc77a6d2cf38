"""The host's part of the operations along the last axis."""

from __future__ import annotations

import functools
from typing import Any

from flydsl.kernels import _calls
from flydsl.kernels._operands import (
    GRID_LIMIT,
    Operand,
    Shape,
    batches,
    broadcast_shape,
    require_dtype,
    require_one_dtype,
    require_shape,
)
from flydsl.kernels.tiles import ROW_BLOCK, ROW_THREADS
from flydsl.kernels.variants import FLOATS
from flydsl.targets import Target

_MOST_ROWS = 2**22  # in one launch, which has under 2^32 threads along x


def softmax(x: Any, *, out: Any = None, stream: Any = None) -> Any:
    """`exp(x) / sum(exp(x))` over the last axis."""
    return _calls.call("softmax", (x,), (), out, stream)


def rms_norm(x: Any, weight: Any, eps: float = 1e-6, *, out: Any = None, stream: Any = None) -> Any:
    """`x / sqrt(mean(x * x) + eps) * weight` over the last axis."""
    return _calls.call("rms_norm", (x, weight), (eps,), out, stream)


def layer_norm(x: Any, weight: Any, bias: Any, eps: float = 1e-5, *, out: Any = None, stream: Any = None) -> Any:
    """`(x - mean(x)) / sqrt(variance(x) + eps) * weight + bias` over the last axis."""
    return _calls.call("layer_norm", (x, weight, bias), (eps,), out, stream)


def rope(x: Any, cos: Any, sin: Any, interleaved: bool = False, *, out: Any = None, stream: Any = None) -> Any:
    """Rotary position embedding: each pair (a, b) of the last axis becomes (a * cos - b * sin, b * cos + a * sin).

    Element i pairs with i + dim / 2, or with `interleaved` 2i pairs with 2i + 1. `cos` and `sin` have one entry for
    each pair, and broadcast against the other axes: for (batch, heads, length, dim) they are (length, dim / 2).
    """
    return _calls.call("rope", (x, cos, sin), (interleaved,), out, stream)


def _check_rows(x: Operand, eps: float | None = 0.0, **vectors: Operand) -> Shape:
    require_one_dtype(FLOATS, x, *vectors.values())
    if not x.shape:
        raise ValueError("argument `x` has no axis, but needs at least one.")
    for each in vectors.values():
        require_shape(each, x.shape[-1:], "like the last axis of `x`")
    if eps is None or not eps >= 0:
        raise ValueError(f"argument `eps` must be a number of 0 or more, not {eps!r}.")
    return x.shape


def _choose_rows(
    name: str, target: Target, x: Operand, out: Operand, eps: float = 0.0, **vectors: Operand
) -> _calls.Launches:
    is_aligned, unused = all(each.is_aligned() for each in (x, out, *vectors.values())), out.reshaped((0,), (0,))
    launches = []
    for part in batches([x, out], 1, (GRID_LIMIT, _MOST_ROWS)):
        is_near = all(each.reaches(ROW_BLOCK // ROW_THREADS[0], each.shape[-1]) for each in part)
        scalars = {"eps": eps, "aligned": int(is_aligned and is_near)}
        launches.append({"x": part[0], "out": part[1], "weight": unused, "bias": unused, **vectors, **scalars})
    return f"{name}_{x.dtype}", launches


def _pairs(x: Operand) -> Shape:
    return (*x.shape[:-1], x.shape[-1] // 2)


def _check_rope(x: Operand, cos: Operand, sin: Operand, interleaved: bool) -> Shape:
    if _check_rows(x)[-1] % 2:
        raise ValueError(f"argument `x` has the shape {x.shape}, but its last axis must be even, to make pairs.")
    require_dtype(cos, [x.dtype, "f32"], x)
    require_dtype(sin, [cos.dtype], cos)
    pairs = _pairs(x)
    if cos.shape[-1:] != pairs[-1:] or broadcast_shape(cos.shape, pairs) != pairs:
        raise ValueError(
            f"argument `cos` has the shape {cos.shape}, but must end in {pairs[-1]} and broadcast to {pairs}."
        )
    require_shape(sin, cos.shape, "like `cos`")
    return x.shape


def _choose_rope(
    target: Target, x: Operand, cos: Operand, sin: Operand, out: Operand, interleaved: bool
) -> _calls.Launches:
    operands = [x, cos.broadcast(_pairs(x)), sin.broadcast(_pairs(x)), out]
    is_aligned = all(each.is_aligned() for each in operands) and cos.shape[-1] * x.size % 16 == 0
    scalars = {"interleaved": int(bool(interleaved)), "aligned": int(is_aligned)}
    parts = batches(operands, 1, (GRID_LIMIT, GRID_LIMIT, _MOST_ROWS))
    return f"rope_{x.dtype}_{cos.dtype}", [{each.name: each for each in part} | scalars for part in parts]


for _function in (softmax, rms_norm, layer_norm):
    _calls.register(_function, _check_rows, functools.partial(_choose_rows, _function.__name__), in_place=True)
_calls.register(rope, _check_rope, _choose_rope, in_place=True)
