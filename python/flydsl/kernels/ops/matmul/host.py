"""The host's part of `matmul`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from flydsl.kernels.calling.operands import (
    GRID_LIMIT,
    LONGEST_AXIS,
    Operand,
    Shape,
    batches,
    broadcast_shape,
    require_one_dtype,
    require_shape,
)
from flydsl.kernels.calling.operation import HALVES, AnyArray, Array, Operation, Result, Variant
from flydsl.kernels.calling.plan import Plan
from flydsl.kernels.calling.run import call
from flydsl.kernels.calling.shortcuts import with_shortcuts
from flydsl.kernels.ops.matmul.tiles import (
    FEWEST_SHARES,
    SHORTEST_SHARE,
    SHORTEST_SPLIT,
    SMALL_SPEED,
    THIN_ROWS,
    Tile,
    tile_of,
)


@with_shortcuts()
def matmul(
    a: Array, b: AnyArray, bias: AnyArray | None = None, *, out: Array | None = None, stream: object = None
) -> Array:
    """`a @ b + bias` in float16 or bfloat16, summed in float32, with NumPy's rules for batches and vectors.

    `bias` has one entry for each column of `b`. To transpose an operand, pass its transposed view.
    """
    return call(MATMUL, a, {"a": a, "b": b, "bias": bias}, out, stream)[0]


class Arguments(NamedTuple):
    a: Operand
    b: Operand
    bias: Operand | None = None


_STRIDES = {"k": "[?,?,?,1]@16", "row": "[?,?,1,?]@16", None: "[?,?,?,?]"}
_PARTIAL = "f32[?,?,?,?]:[?,?,?,1]@16"
# The kind of tile, and where the elements of `a` and of `b.T` are neighbours. "nt" reads as in BLAS.
FORMS = {
    "wide_nn": ("wide", ("k", "row")),
    "wide_nt": ("wide", ("k", "k")),
    "wide_tn": ("wide", ("row", "row")),
    "wide_tt": ("wide", ("row", "k")),
    "small_nn": ("small", ("k", "row")),
    "small_nt": ("small", ("k", "k")),
    "small_tn": ("small", ("row", "row")),
    "small_tt": ("small", ("row", "k")),
    "thin_nn": ("thin", ("k", "row")),
    "thin_nt": ("thin", ("k", "k")),
    "any": ("any", (None, None)),
}


def _variant(dtype: str, form: str) -> Variant:
    kind, along = FORMS[form]
    typed = {along: f"{dtype}[?,?,?,?]:{strides}" for along, strides in _STRIDES.items()}
    operands = {"a": typed[along[0]], "b": typed[along[1]], "out": typed[along[0] and "k"]}
    bias = f"{dtype}[?]@16" if along[0] else f"{dtype}[?]:[?]"
    partial = _PARTIAL if kind in FEWEST_SHARES else None
    signature = {**operands, "bias": bias, "partial": partial, "form": form, "along": along}
    return Variant(f"matmul_{dtype}_{form}", "matmul.product:matmul", signature)


_VARIANTS = {(dtype, form): _variant(dtype, form) for dtype in HALVES for form in FORMS}
_SUMS = {
    dtype: Variant(
        f"matmul_{dtype}_sum",
        "matmul.shares:sum_shares",
        {"partial": _PARTIAL, "out": f"{dtype}[?,?,?,?]:{_STRIDES['k']}"},
        is_auxiliary=True,
    )
    for dtype in HALVES
}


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


def _out_of_reach(tile: Tile, a: Operand, b: Operand, bias: Operand, out: Operand) -> Operand | None:
    tiles = ((a, tile.m, tile.k), (b, tile.n, tile.k), (bias, tile.n), (out, tile.m, tile.n))
    return next((operand for operand, *sizes in tiles if not operand.reaches(*sizes)), None)


def _blocks(tile: Tile, out: Operand) -> int:
    return math.prod(out.shape[:-2]) * -(-out.shape[-2] // tile.m) * -(-out.shape[-1] // tile.n)


def _busiest_unit(plan: Plan, form: str, out: Operand) -> int:
    """How many elements its tiles have."""
    tile = tile_of(plan.target.family.name, form)
    return -(-_blocks(tile, out) // plan.compute_units) * tile.m * tile.n


def _shares(plan: Plan, form: str, a: Operand, out: Operand) -> int:
    """Among how many blocks k is shared out, where whole tiles would leave most of the card idle."""
    kind, depth = FORMS[form][0], a.shape[-1]
    if kind not in FEWEST_SHARES or out.shape[0] > 1 or depth < SHORTEST_SPLIT:
        return 1
    room = plan.compute_units // _blocks(tile_of(plan.target.family.name, form), out)
    return min(room, depth // SHORTEST_SHARE) if room >= FEWEST_SHARES[kind] else 1


def _best_first(plan: Plan, forms: dict[str, str], out: Operand) -> Iterator[str]:
    """`forms` has those that read the operands as they lie, by their kind."""
    family = plan.target.family.name
    if "thin" in forms and out.shape[-2] <= THIN_ROWS:
        yield forms["thin"]
    if forms:
        small, wide = (_busiest_unit(plan, forms[kind], out) for kind in ("small", "wide"))
        is_idle = _blocks(tile_of(family, forms["wide"]), out) * FEWEST_SHARES["small"] <= plan.compute_units
        yield forms["small" if is_idle or small < SMALL_SPEED[family] * wide else "wide"]  # only "small" can split k


def _form(plan: Plan, a: Operand, b: Operand, bias: Operand, out: Operand) -> str:
    """The best of `FORMS` that can take these operands."""
    family = plan.target.family.name
    if out.is_aligned() and (not bias.shape[0] or bias.is_aligned()):
        along = tuple("k" if each.is_aligned() else "row" if each.is_aligned(-2) else "" for each in (a, b))
        forms = {kind: form for form, (kind, its_along) in FORMS.items() if its_along == along}
        for form in _best_first(plan, forms, out):
            if not _out_of_reach(tile_of(family, form), a, b, bias, out):
                return form
    if operand := _out_of_reach(tile_of(family, "any"), a, b, bias, out):
        raise operand.refuse(
            "a matrix must have no negative stride, and 64 rows and columns of it must span under 2 GiB"
        )
    return "any"


def _check(given: Arguments) -> None:
    a, b, bias = given
    require_one_dtype(HALVES, a, b, *filter(None, [bias]))
    result_shape(a.shape, b.shape)
    if bias:
        require_shape(bias, b.shape[-1:] if len(b.shape) > 1 else (1,), "one for each column of `b`")


def _results(given: Arguments) -> list[Result]:
    return [Result.like(given.a, result_shape(given.a.shape, given.b.shape))]


def _launch(plan: Plan, form: str, bias: Operand, a: Operand, b: Operand, out: Operand) -> None:
    variant, shares = _VARIANTS[a.dtype, form], _shares(plan, form, a, out)
    if shares == 1:
        plan.launch(variant, a=a, b=b, bias=bias, out=out, partial=None)
        return
    partial = plan.workspace("the sums over each share of k", "f32", (shares, *out.shape[1:]))
    a, b, repeated = (each.broadcast((shares, *each.shape[1:])) for each in (a, b, out))
    plan.launch(variant, a=a, b=b, bias=bias, out=repeated, partial=partial)
    plan.launch(_SUMS[a.dtype], partial=partial, out=out)


def _plan(plan: Plan, given: Arguments, out: Operand) -> None:
    a, b, bias = given.a, given.b, given.bias or out.reshaped((0,), (0,))
    b, out = (b.transposed(), out) if len(b.shape) > 1 else (b.with_axis(0), out.with_axis(len(out.shape)))
    if len(a.shape) == 1:
        a, out = a.with_axis(0), out.with_axis(len(out.shape) - 1)
    a, b = (each.broadcast(out.shape[:-2] + each.shape[-2:]) for each in (a, b))
    a, b, out = _stacked(a, b, out)
    form = _form(plan, a, b, bias, out)
    for part in batches([a, b, out], 2, (GRID_LIMIT, GRID_LIMIT)):
        _launch(plan, form, bias, *part)


MATMUL = Operation(
    "matmul", Arguments, _check, _results, _plan, [*_VARIANTS.values(), *_SUMS.values()], autocast="lower"
)
