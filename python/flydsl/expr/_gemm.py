"""Matrix products of fragments, unrolled into instructions."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

from flydsl import layout as algebra
from flydsl._mlir import ir
from flydsl.expr._layouts import GivenLayout, lower
from flydsl.expr._matrix_atoms import MmaAtom, TiledMma, mma_atom_of
from flydsl.expr._tensor import Span, Tensor
from flydsl.expr.enum import GemmTraversalOrder
from flydsl.expr.values.aliases import ScalarLike
from flydsl.expr.values.handles import expect
from flydsl.expr.values.numeric import Numeric
from flydsl.expr.values.vector import Vector, reinterpret, width_of
from flydsl.layout.values import outermost

Place = tuple[int, int, int]
MaybeScaled: TypeAlias = "Tensor | Sequence[Tensor]"  # a fragment, or a fragment and its scales


def operand_lanes(atom: MmaAtom, operand: str) -> tuple[int, type[Numeric]]:
    """How many elements of an operand a thread holds for one instruction, and their type."""
    index = "ABC".index(operand)
    layout = (atom.plan.tv_layout_a, atom.plan.tv_layout_b, atom.plan.tv_layout_c)[index]
    count = cast("int", algebra.size(layout.modes[1]))
    return count, atom.op.dtypes[index]


def as_operand(atom: MmaAtom, operand: str, value: ir.Value) -> Vector:
    """Operands may come packed in integers, so only their size counts, unless they are floats of another format."""
    count, dtype = operand_lanes(atom, operand)
    given = getattr(value, "dtype", dtype)
    if width_of(value.type) != count * dtype.width or (given.is_float and given.width >= 16 and given is not dtype):
        raise TypeError(f"operand {operand} of {atom} is {count} {dtype} values in each thread, not {value.type}.")
    return Vector(reinterpret(value, Vector.make_type(count, dtype)), dtype=dtype)


class _Fragment:
    """A tensor, cut into the operands of single instructions."""

    def __init__(self, atom: MmaAtom, operand: str, tensor: Tensor) -> None:
        self.atom, self.operand = atom, operand
        self.tensor = expect(tensor, Tensor, f"operand {operand} of a matrix product")
        count, dtype = operand_lanes(atom, operand)
        size = self.tensor.size("a matrix product")
        self.count, rest = divmod(size * self.tensor.dtype.width, count * dtype.width)
        if rest or not self.count or size % self.count:
            raise ValueError(
                f"{atom} takes {count} {dtype} values of {operand} from each thread, but the fragment is "
                f"{self.tensor}. Make it with make_fragment_{operand}."
            )
        self.step = size // self.count
        self.loaded: dict[int, Vector] = {}

    def span(self, index: int) -> Span:
        return Span(self.tensor, index * self.step, self.step)

    def __getitem__(self, index: int) -> Vector:
        if index not in self.loaded:
            self.loaded[index] = as_operand(self.atom, self.operand, self.span(index).read())
        return self.loaded[index]


def _extents(a: _Fragment, b: _Fragment, c: _Fragment, d: _Fragment) -> Place:
    shape = outermost(c.tensor._plain, "gemm").shape
    m = cast("int", algebra.size(shape[1])) if c.count > 1 and isinstance(shape, tuple) and len(shape) > 1 else 1
    n, k = c.count // m, a.count // m
    if (a.count, b.count, c.count, d.count) != (m * k, n * k, m * n, m * n):
        shapes = ", ".join(f"{name} is {each.tensor.shape}" for name, each in zip("abcd", (a, b, c, d), strict=True))
        raise ValueError(f"gemm needs a as (V, M, K), b as (V, N, K), and c and d as (V, M, N), but {shapes}.")
    return m, n, k


def _order_name(order: GemmTraversalOrder | str) -> str:
    for member in GemmTraversalOrder:
        if order == member or str(order).lower() == str(member):
            return member.name
    raise ValueError(f"{order!r} is no traversal order. Use one of: {', '.join(map(str, GemmTraversalOrder))}.")


def _traverse(extents: Place, order: GemmTraversalOrder | str | None, layout: GivenLayout | None) -> list[Place]:
    m, n, k = extents
    if layout is not None:
        indices = [algebra.crd2idx(step, lower(layout)) for step in range(m * n * k)]
        if order is not None or sorted(indices) != list(range(m * n * k)):
            raise ValueError(f"a traversal_layout comes without a traversal_order, and visits each of {extents} once.")
        return [(index % m, index // m % n, index // (m * n)) for index in indices]
    name = _order_name("NMK" if order is None else order)
    axes = ["MNK".index(letter) for letter in name[:3]]
    fast, middle, slow = (extents[axis] for axis in axes)
    places = []
    for z, y, x in itertools.product(range(slow), range(middle), range(fast)):
        turns = name.endswith("Serpentine")
        at = (fast - 1 - x if turns and (z * middle + y) % 2 else x, middle - 1 - y if turns and z % 2 else y, z)
        places.append((at[axes.index(0)], at[axes.index(1)], at[axes.index(2)]))
    return places


def _with_scale(operand: Any) -> tuple[Tensor, Tensor | None]:
    parts = operand if isinstance(operand, (list, tuple)) else [operand]
    if len(parts) not in (1, 2):
        raise ValueError(f"an operand of gemm is a fragment, or [fragment, scales], not {len(parts)} tensors.")
    return parts[0], parts[1] if len(parts) == 2 else None


def gemm(
    mma_atom: MmaAtom | TiledMma,
    d: Tensor,
    a: MaybeScaled,
    b: MaybeScaled,
    c: Tensor,
    *,
    traversal_order: GemmTraversalOrder | str | None = None,
    traversal_layout: GivenLayout | None = None,
    atom_callback: Callable[[MmaAtom, Place], MmaAtom] | None = None,
    **kwargs: ScalarLike,
) -> None:
    """`d = a @ b.T + c`, on fragments of the shapes (V, M, K), (V, N, K) and (V, M, N). K may be left out.

    V counts the values that a thread holds for one instruction, and M, N and K count instructions. Those are issued
    in `traversal_order`, or as `traversal_layout` numbers them. `d` may be `c`.

    A scaled atom takes `[a, scales]` for `a` and `b`, with one scale for each instruction's operand. `atom_callback`
    chooses the atom of each instruction, from its (m, n, k). Keywords set fields of the atom.
    """
    atom = mma_atom_of(mma_atom)
    atom = atom.set_value(kwargs) if kwargs else atom
    (a, scales_a), (b, scales_b) = _with_scale(a), _with_scale(b)
    left, right, addend, result = (_Fragment(atom, *each) for each in zip("ABCC", (a, b, c, d), strict=True))
    rows, columns, _ = extents = _extents(left, right, addend, result)
    sums: dict[int, Vector] = {}
    for m, n, k in _traverse(extents, traversal_order, traversal_layout):
        at_a, at_b, at_c = m + rows * k, n + columns * k, m + rows * n
        each = atom if atom_callback is None else mma_atom_of(atom_callback(atom, (m, n, k)))
        for field, scales, index in (("scale_a", scales_a, at_a), ("scale_b", scales_b, at_b)):
            each = each if scales is None else each.set_value(field, scales[index])
        sums[at_c] = each.op.issue(each, left[at_a], right[at_b], sums[at_c] if at_c in sums else addend[at_c])
    for index, total in sums.items():
        result.span(index).write(reinterpret(total, Vector.make_type(result.step, result.tensor.dtype)))


def mma_atom_call(
    mma_atom: MmaAtom | TiledMma, d: Tensor, a: MaybeScaled, b: MaybeScaled, c: Tensor, **kwargs: Any
) -> None:
    """Like `gemm`, for the fragments of one instruction."""
    gemm(mma_atom, d, a, b, c, **kwargs)
