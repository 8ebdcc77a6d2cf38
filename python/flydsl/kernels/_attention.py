"""The host's part of `attention`."""

from __future__ import annotations

import math
from typing import Any

from flydsl.kernels import _calls
from flydsl.kernels._operands import GRID_LIMIT, Operand, Shape, batches, require_one_dtype, require_shape
from flydsl.kernels.tiles import ATTENTION, HEAD_SIZES
from flydsl.kernels.variants import HALVES
from flydsl.targets import Target


def attention(
    q: Any, k: Any, v: Any, causal: bool = False, scale: float | None = None, *, out: Any = None, stream: Any = None
) -> Any:
    """`softmax(q @ k.T * scale) @ v` on (batch, heads, length, dim), as torch's `scaled_dot_product_attention`.

    `k` and `v` may have fewer heads than `q`, and another length. With `causal`, query i sees the keys 0 to i.
    """
    return _calls.call("attention", (q, k, v), (causal, scale), out, stream)


def _check(q: Operand, k: Operand, v: Operand, causal: bool, scale: float | None) -> Shape:
    require_one_dtype(HALVES, q, k, v)
    for each in (q, k, v):
        if len(each.shape) != 4:
            raise ValueError(f"argument `{each.name}` has the shape {each.shape}, not (batch, heads, length, dim).")
        if each.shape[3] % 8 or not 0 < each.shape[3] <= HEAD_SIZES[-1]:
            raise ValueError(
                f"argument `{each.name}` has the head size {each.shape[3]}, but only multiples of 8 up to "
                f"{HEAD_SIZES[-1]} are supported."
            )
    require_shape(k, (q.shape[0], *k.shape[1:3], q.shape[3]), "to have the batch and the head size of `q`")
    require_shape(v, (*k.shape[:3], v.shape[3]), "to have the batch, the heads and the length of `k`")
    if q.shape[1] % k.shape[1] if k.shape[1] else q.shape[1]:
        raise ValueError(f"argument `k` has {k.shape[1]} heads, which does not divide the {q.shape[1]} of `q`.")
    if causal not in (False, True):
        raise ValueError(f"argument `causal` must be True or False, not {causal!r}.")
    if scale is not None and not abs(scale) < 1e38:
        raise ValueError(f"argument `scale` must be a finite number or None, not {scale!r}.")
    return (*q.shape[:3], v.shape[3])


def _grouped(operand: Operand, groups: int, members: int) -> Operand:
    """With the heads as two axes. All members of a group have the same keys and values."""
    batch, heads, *rest = operand.strides
    strides = (heads, 0) if operand.shape[1] == groups else (heads * members, heads)
    return operand.reshaped((operand.shape[0], groups, members, *operand.shape[2:]), (batch, *strides, *rest))


def _choose(
    target: Target, q: Operand, k: Operand, v: Operand, out: Operand, causal: bool, scale: float | None
) -> _calls.Launches:
    dim = next(size for size in HEAD_SIZES if size >= max(q.shape[3], v.shape[3]))
    tile, groups = ATTENTION[target.family.name][dim], max(k.shape[1], 1)
    for each, rows in ((q, tile.queries), (k, tile.keys), (v, tile.keys), (out, tile.queries)):
        if 0 not in each.shape and not each.is_aligned():
            raise each.refuse("each row must be contiguous, and start at a multiple of 16 bytes")
        if not each.reaches(rows, dim):
            raise each.refuse(f"its rows must not run backwards, and {rows} of them must span under 2 GiB")
    parts = batches([_grouped(each, groups, q.shape[1] // groups) for each in (q, k, v, out)], 2, (GRID_LIMIT,) * 2)
    scalars = {"scale": 1 / math.sqrt(q.shape[3]) if scale is None else scale, "causal": int(causal)}
    return f"attention_{q.dtype}_{dim}", [{each.name: each for each in part} | scalars for part in parts]


_calls.register(attention, _check, _choose, in_place=False)
