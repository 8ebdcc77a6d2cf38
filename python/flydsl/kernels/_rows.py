"""The host's part of the operations along the last axis."""

from __future__ import annotations

import numbers
from typing import Any

from flydsl.kernels import _calls
from flydsl.kernels._operands import GRID_LIMIT, Operand, batches, broadcast_shape, require_shape, take, take_out
from flydsl.kernels.tiles import ROW_BLOCK, ROW_THREADS
from flydsl.kernels.variants import FLOATS

_MOST_ROWS = 2**22  # in one launch, which has under 2^32 threads along x


def softmax(x: Any, *, out: Any = None, stream: Any = None) -> Any:
    """`exp(x) / sum(exp(x))` over the last axis."""
    if _calls.wants_operator(x):
        return _calls.as_operator("softmax", out, stream, x)
    return _calls.run(_plan_softmax(x, out=out), x, out, stream)


def rms_norm(x: Any, weight: Any, eps: float = 1e-6, *, out: Any = None, stream: Any = None) -> Any:
    """`x / sqrt(mean(x * x) + eps) * weight` over the last axis."""
    if _calls.wants_operator(x, weight):
        return _calls.as_operator("rms_norm", out, stream, x, weight, eps)
    return _calls.run(_plan_rms_norm(x, weight, eps, out=out), x, out, stream)


def layer_norm(x: Any, weight: Any, bias: Any, eps: float = 1e-5, *, out: Any = None, stream: Any = None) -> Any:
    """`(x - mean(x)) / sqrt(variance(x) + eps) * weight + bias` over the last axis."""
    if _calls.wants_operator(x, weight, bias):
        return _calls.as_operator("layer_norm", out, stream, x, weight, bias, eps)
    return _calls.run(_plan_layer_norm(x, weight, bias, eps, out=out), x, out, stream)


def rope(x: Any, cos: Any, sin: Any, interleaved: bool = False, *, out: Any = None, stream: Any = None) -> Any:
    """Rotary position embedding: each pair (a, b) of the last axis becomes (a * cos - b * sin, b * cos + a * sin).

    Element i pairs with i + dim / 2, or with `interleaved` 2i pairs with 2i + 1. `cos` and `sin` have one entry for
    each pair, and broadcast against the other axes: for (batch, heads, length, dim) they are (length, dim / 2).
    """
    if _calls.wants_operator(x, cos, sin):
        return _calls.as_operator("rope", out, stream, x, cos, sin, interleaved)
    return _calls.run(_plan_rope(x, cos, sin, interleaved, out=out), x, out, stream)


def _take_rows(x: Any) -> Operand:
    rows = take("x", x, FLOATS)
    if not rows.shape:
        raise ValueError("argument `x` has no axis, but needs at least one.")
    return rows


def _plan_reduction(operation: str, x: Any, given: dict[str, Any], eps: float, out: Any) -> _calls.Call:
    rows = _take_rows(x)
    vectors = {name: take(name, value, [rows.dtype], rows) for name, value in given.items()}
    for each in vectors.values():
        require_shape(each, rows.shape[-1:], "like the last axis of `x`")
    if not isinstance(eps, numbers.Real) or not eps >= 0:
        raise ValueError(f"argument `eps` must be a number of 0 or more, not {eps!r}.")
    result, output = take_out(out, rows.shape, x, [rows, *vectors.values()], in_place=True)
    operands, unused = [rows, *vectors.values(), output], output.reshaped((0,), (0,))
    is_aligned = all(each.is_aligned() for each in operands)
    launches = []
    for part in batches([rows, output], 1, (GRID_LIMIT, _MOST_ROWS)):
        is_near = all(each.reaches(ROW_BLOCK // ROW_THREADS[0], each.shape[-1]) for each in part)
        scalars = {"eps": eps, "aligned": int(is_aligned and is_near)}
        launches.append({"x": part[0], "out": part[1], "weight": unused, "bias": unused, **vectors, **scalars})
    return _calls.Call(result, operands, lambda target: (f"{operation}_{rows.dtype}", launches))


def _plan_softmax(x: Any, *, out: Any = None) -> _calls.Call:
    return _plan_reduction("softmax", x, {}, 0.0, out)


def _plan_rms_norm(x: Any, weight: Any, eps: float = 1e-6, *, out: Any = None) -> _calls.Call:
    return _plan_reduction("rms_norm", x, {"weight": weight}, eps, out)


def _plan_layer_norm(x: Any, weight: Any, bias: Any, eps: float = 1e-5, *, out: Any = None) -> _calls.Call:
    return _plan_reduction("layer_norm", x, {"weight": weight, "bias": bias}, eps, out)


def _plan_rope(x: Any, cos: Any, sin: Any, interleaved: bool = False, *, out: Any = None) -> _calls.Call:
    rows = _take_rows(x)
    if rows.shape[-1] % 2:
        raise ValueError(f"argument `x` has the shape {rows.shape}, but its last axis must be even, to make pairs.")
    cosines = take("cos", cos, [rows.dtype, "f32"], rows)
    sines, pairs = take("sin", sin, [cosines.dtype], cosines), (*rows.shape[:-1], rows.shape[-1] // 2)
    if cosines.shape[-1:] != pairs[-1:] or broadcast_shape(cosines.shape, pairs) != pairs:
        raise ValueError(
            f"argument `cos` has the shape {cosines.shape}, but must end in {pairs[-1]} and broadcast to {pairs}."
        )
    require_shape(sines, cosines.shape, "like `cos`")
    result, output = take_out(out, rows.shape, x, [rows, cosines, sines], in_place=True)
    operands = [rows, cosines.broadcast(pairs), sines.broadcast(pairs), output]
    is_aligned = all(each.is_aligned() for each in operands) and pairs[-1] * rows.size % 16 == 0
    scalars = {"interleaved": int(bool(interleaved)), "aligned": int(is_aligned)}
    parts = batches(operands, 1, (GRID_LIMIT, GRID_LIMIT, _MOST_ROWS))
    launches = [{each.name: each for each in part} | scalars for part in parts]
    return _calls.Call(result, operands, lambda target: (f"rope_{rows.dtype}_{cosines.dtype}", launches))


_calls.PLANNERS |= {softmax: _plan_softmax, rms_norm: _plan_rms_norm, layer_norm: _plan_layer_norm, rope: _plan_rope}
