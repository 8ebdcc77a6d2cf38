"""The host's part of `matmul`."""

from __future__ import annotations

from typing import Any

from flydsl.kernels import _calls
from flydsl.kernels._operands import (
    GRID_LIMIT,
    LONGEST_AXIS,
    Operand,
    Shape,
    batches,
    broadcast_shape,
    require_one_dtype,
    require_shape,
)
from flydsl.kernels.tiles import MATMUL, THIN_ROWS, MatmulTile
from flydsl.kernels.variants import HALVES, MATMUL_FORMS
from flydsl.targets import Target


def matmul(a: Any, b: Any, bias: Any = None, *, out: Any = None, stream: Any = None) -> Any:
    """`a @ b + bias` in float16 or bfloat16, summed in float32. To transpose an operand, pass its transposed view."""
    return _calls.call("matmul", (a, b) if bias is None else (a, b, bias), (), out, stream)


def result_shape(a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise ValueError(f"argument `{'b' if a else 'a'}` has no axis, but must be a vector or matrices.")
    batch = broadcast_shape(a[:-2], b[:-2])
    if batch is None or a[-1] != b[-min(2, len(b))]:
        problem = "their leading axes do not broadcast" if batch is None else f"`b` must have {a[-1]} rows"
        raise ValueError(f"argument `a` has the shape {a} and `b` has {b}, but {problem}.")
    return batch + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


def _stacked(a: Operand, b: Operand, out: Operand) -> list[Operand]:
    """Matrices of `a` that follow each other, and share one `b`, are one taller matrix."""
    while len(out.shape) > 2 and not b.strides[-3] and out.shape[-3] * out.shape[-2] <= LONGEST_AXIS:
        count, rows = out.shape[-3:-1]
        if 1 not in (count, rows) and any(each.strides[-3] != rows * each.strides[-2] for each in (a, out)):
            break
        a, out = (
            each.reshaped(
                (*each.shape[:-3], count * rows, each.shape[-1]),
                (*each.strides[:-3], each.strides[-3 if rows == 1 else -2], each.strides[-1]),
            )
            for each in (a, out)
        )
        b = b.reshaped(b.shape[:-3] + b.shape[-2:], b.strides[:-3] + b.strides[-2:])
    return [a, b, out]


def _out_of_reach(tile: MatmulTile, a: Operand, b: Operand, bias: Operand, out: Operand) -> Operand | None:
    tiles = ((a, tile.m, tile.k), (b, tile.n, tile.k), (bias, tile.n), (out, tile.m, tile.n))
    return next((operand for operand, *sizes in tiles if not operand.reaches(*sizes)), None)


def _form(target: Target, a: Operand, b: Operand, bias: Operand, out: Operand) -> str:
    """The first of `MATMUL_FORMS` that can take these operands, thin ones first if there are few rows."""
    tiles = MATMUL[target.family.name]
    if out.is_aligned() and (not bias.shape[0] or bias.is_aligned()):
        along = tuple("k" if each.is_aligned() else "row" if each.is_aligned(-2) else "" for each in (a, b))
        for kind in ("thin", "wide") if out.shape[-2] <= THIN_ROWS else ("wide",):
            for form, facts in MATMUL_FORMS.items():
                if facts == (kind, along) and not _out_of_reach(tiles[kind], a, b, bias, out):
                    return form
    if operand := _out_of_reach(tiles["any"], a, b, bias, out):
        raise operand.refuse(
            "a matrix must have no negative stride, and 64 rows and columns of it must span under 2 GiB"
        )
    return "any"


def _check(a: Operand, b: Operand, bias: Operand | None = None) -> Shape:
    require_one_dtype(HALVES, a, b, *filter(None, [bias]))
    shape = result_shape(a.shape, b.shape)
    if bias:
        require_shape(bias, b.shape[-1:] if len(b.shape) > 1 else (1,), "one for each column of `b`")
    return shape


def _choose(target: Target, a: Operand, b: Operand, out: Operand, bias: Operand | None = None) -> _calls.Launches:
    bias = bias or out.reshaped((0,), (0,))
    b, out = (b.transposed(), out) if len(b.shape) > 1 else (b.with_axis(0), out.with_axis(len(out.shape)))
    if len(a.shape) == 1:
        a, out = a.with_axis(0), out.with_axis(len(out.shape) - 1)
    a, b = (each.broadcast(out.shape[:-2] + each.shape[-2:]) for each in (a, b))
    a, b, out = _stacked(a, b, out)
    parts = batches([a, b, out], 2, (GRID_LIMIT, GRID_LIMIT))
    launches = [{each.name: each for each in part} | {"bias": bias} for part in parts]
    return f"matmul_{a.dtype}_{_form(target, a, b, bias, out)}", launches


_calls.register(matmul, _check, _choose, in_place=False)
