"""The host's part of `matmul`."""

from __future__ import annotations

from typing import Any

from flydsl.kernels import _calls
from flydsl.kernels._operands import (
    GRID_LIMIT,
    LONGEST_AXIS,
    Operand,
    batches,
    broadcast_shape,
    require_shape,
    take,
    take_out,
)
from flydsl.kernels.tiles import MATMUL, THIN_ROWS, MatmulTile
from flydsl.kernels.variants import HALVES, MATMUL_FORMS
from flydsl.targets import Target


def matmul(a: Any, b: Any, bias: Any = None, *, out: Any = None, stream: Any = None) -> Any:
    """`a @ b + bias` in float16 or bfloat16, summed in float32. To transpose an operand, pass its transposed view."""
    if _calls.wants_operator(a, b, bias):
        return _calls.as_operator("matmul", out, stream, a, b, bias)
    return _calls.run(_plan(a, b, bias, out=out), a, out, stream)


def result_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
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


def _plan(a: Any, b: Any, bias: Any = None, *, out: Any = None) -> _calls.Call:
    left = take("a", a, HALVES)
    right = take("b", b, [left.dtype], left)
    shape, inputs = result_shape(left.shape, right.shape), [left, right]
    if bias is not None:
        inputs.append(take("bias", bias, [left.dtype], left))
        require_shape(inputs[2], right.shape[-1:] if len(right.shape) > 1 else (1,), "one for each column of `b`")
    result, product = take_out(out, shape, a, inputs)
    added = product.reshaped((0,), (0,)) if bias is None else inputs[2]
    operands = [*inputs, product]

    right, product = (
        (right.transposed(), product) if right.shape[1:] else (right.with_axis(0), product.with_axis(len(shape)))
    )
    if len(left.shape) == 1:
        left, product = left.with_axis(0), product.with_axis(len(product.shape) - 1)
    left, right = (each.broadcast(product.shape[:-2] + each.shape[-2:]) for each in (left, right))
    matrices = _stacked(left, right, product)

    def choose(target: Target) -> tuple[str, list[dict[str, Any]]]:
        form = _form(target, matrices[0], matrices[1], added, matrices[2])
        parts = batches(matrices, 2, (GRID_LIMIT, GRID_LIMIT))
        return f"matmul_{left.dtype}_{form}", [{"a": a, "b": b, "bias": added, "out": out} for a, b, out in parts]

    return _calls.Call(result, operands, choose)


_calls.PLANNERS[matmul] = _plan
