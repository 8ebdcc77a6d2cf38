"""Which lane holds which element of the operands of AMD's matrix instructions."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from .integers import LayoutError
from .tiling import MmaAtomLayout
from .values import Layout

# For each matrix unit and each width of an element of A and B, the (m, n, k) of its instructions.
# A chip may have only some of its unit's. The MFMAs that compute several small products at once are left out.
MATRIX_SHAPES: dict[str, dict[int, tuple[tuple[int, int, int], ...]]] = {
    "mfma": {
        32: ((16, 16, 4), (32, 32, 2), (16, 16, 8), (32, 32, 4)),
        16: ((16, 16, 8), (32, 32, 4), (16, 16, 16), (32, 32, 8), (16, 16, 32), (32, 32, 16)),
        8: (
            (16, 16, 16),
            (32, 32, 8),
            (16, 16, 32),
            (32, 32, 16),
            (16, 16, 64),
            (32, 32, 32),
            (16, 16, 128),
            (32, 32, 64),
        ),
        6: ((16, 16, 128), (32, 32, 64)),
        4: ((16, 16, 128), (32, 32, 64)),
    },
    "wmma-gfx11": {16: ((16, 16, 16),), 8: ((16, 16, 16),), 4: ((16, 16, 16),)},
    "wmma-gfx12": {16: ((16, 16, 16),), 8: ((16, 16, 16),), 4: ((16, 16, 16), (16, 16, 32))},
    "wmma-gfx1250": {
        32: ((16, 16, 4),),
        16: ((16, 16, 32),),
        8: ((16, 16, 64), (16, 16, 128)),
        4: ((16, 16, 32), (16, 16, 128)),
    },
}

_SCALAR = Layout((1, 1), (1, 1))

# One thread multiplies and adds one element.
UNIVERSAL_FMA = MmaAtomLayout(Layout(1, 1), (1, 1, 1), _SCALAR, _SCALAR, _SCALAR)


def _input(rows: int, groups: int, k: int, run: int) -> Layout:
    """Lay out A or B: a lane holds one row, and the groups of lanes take turns at `run` entries along K."""
    turns = k // (groups * run)
    if turns == 1:
        return Layout(((rows, groups), run), ((1, rows * run), rows))
    return Layout(((rows, groups), (run, turns)), ((1, rows * run), (rows, rows * run * groups)))


def _mfma(m: int, k: int, bits: int) -> tuple[Layout, Layout]:
    groups = 64 // m
    # A lane holds one column of C, and the groups of lanes take turns at 4 rows.
    accumulator = Layout(((m, groups), (4, m // (4 * groups))), ((m, 4), (1, 4 * groups)))
    return _input(m, groups, k, k // groups), accumulator


def _wmma_gfx11(m: int, k: int, bits: int) -> tuple[Layout, Layout]:
    # Both halves of the wave hold all of A and B. They hold the even and the odd rows of C.
    return Layout(((m, 2), k), ((1, 0), m)), Layout(((m, 2), m // 2), ((m, 1), 2))


def _wmma_gfx12(m: int, k: int, bits: int) -> tuple[Layout, Layout]:
    return _input(m, 2, k, k // 2), Layout(((m, 2), m // 2), ((m, m // 2), 1))


def _wmma_gfx1250(m: int, k: int, bits: int) -> tuple[Layout, Layout]:
    run = 32 if (bits, k) == (4, 128) else min(8, k // 2)
    return _input(m, 2, k, run), _wmma_gfx12(m, k, bits)[1]


_UNITS: dict[str, tuple[int, Callable[[int, int, int], tuple[Layout, Layout]]]] = {
    "mfma": (64, _mfma),
    "wmma-gfx11": (32, _wmma_gfx11),
    "wmma-gfx12": (32, _wmma_gfx12),
    "wmma-gfx1250": (32, _wmma_gfx1250),
}


@cache
def mma_atom_layout(unit: str, shape_mnk: tuple[int, int, int], operand_bits: int) -> MmaAtomLayout:
    """Describe the instruction of `unit` with this shape, elements of `operand_bits` in A and B, and 32 bits in C.

    >>> mma_atom_layout("mfma", (16, 16, 16), 16).tv_layout_a
    ((16,4),4):((1,64),16)
    """
    if unit not in MATRIX_SHAPES:
        raise LayoutError(f"unknown matrix unit {unit!r}. Use one of: {', '.join(MATRIX_SHAPES)}.")
    widths = MATRIX_SHAPES[unit]
    if shape_mnk not in widths.get(operand_bits, ()):
        shapes = ", ".join("x".join(map(str, shape)) for shape in widths.get(operand_bits, ()))
        cure = f"Use one of: {shapes}" if shapes else f"Use operands of {', '.join(map(str, widths))} bits"
        raise LayoutError(
            f"{unit} has no {'x'.join(map(str, shape_mnk))} atom for {operand_bits}-bit operands. {cure}."
        )
    lanes, layouts = _UNITS[unit]
    inputs, accumulator = layouts(shape_mnk[0], shape_mnk[2], operand_bits)
    return MmaAtomLayout(Layout(lanes, 1), shape_mnk, inputs, inputs, accumulator)
