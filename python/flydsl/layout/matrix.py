"""Which lane holds which element of the operands of AMD's matrix instructions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from flydsl.targets.matrix import shapes_by_unit

from .integers import LayoutError
from .tiling import MmaAtomLayout
from .values import Layout


def _matrix_shapes() -> dict[str, dict[int, tuple[tuple[int, int, int], ...]]]:
    units = shapes_by_unit()
    units["wmma-gfx1250"][4].add((16, 16, 32))  # upstream lays it out, though no atom issues it
    return {
        unit: {
            bits: tuple(sorted(widths[bits], key=lambda mnk: (mnk[0] * mnk[2], mnk))) for bits in sorted(widths)[::-1]
        }
        for unit, widths in units.items()
    }


MATRIX_SHAPES = _matrix_shapes()
"""For each matrix unit and each width of an element of A and B, the (m, n, k) of its instructions.

A chip may have only some of its unit's. The MFMAs that compute several small products at once are left out.
"""

_SCALAR = Layout((1, 1), (1, 1))

UNIVERSAL_FMA = MmaAtomLayout(Layout(1, 1), (1, 1, 1), _SCALAR, _SCALAR, _SCALAR)
"""The atom in which one thread multiplies and adds one element."""


def _input(rows: int, groups: int, k: int, run: int) -> Layout:
    """Lay out A or B: a lane holds one row, and the groups of lanes take turns at `run` entries along K."""
    turns = k // (groups * run)
    if turns == 1:
        return Layout(((rows, groups), run), ((1, rows * run), rows))
    return Layout(((rows, groups), (run, turns)), ((1, rows * run), (rows, rows * run * groups)))


def _mfma_input(rows: int, k: int, bits: int) -> Layout:
    return _input(rows, 64 // rows, k, k * rows // 64)


def _mfma_accumulator(m: int, bits: int) -> Layout:
    # A lane holds one column, and the groups of lanes take turns at 4 rows.
    groups = 64 // m
    return Layout(((m, groups), (4, m // (4 * groups))), ((m, 4), (1, 4 * groups)))


def _gfx11_input(rows: int, k: int, bits: int) -> Layout:
    # Both halves of the wave hold all of it.
    return Layout(((rows, 2), k), ((1, 0), rows))


def _gfx11_accumulator(m: int, bits: int) -> Layout:
    # The halves of the wave hold the even and the odd rows.
    return Layout(((m, 2), m // 2), ((m, 1), 2))


def _gfx12_input(rows: int, k: int, bits: int) -> Layout:
    return _input(rows, 2, k, k // 2)


def _gfx12_accumulator(m: int, bits: int) -> Layout:
    return Layout(((m, 2), m // 2), ((m, m // 2), 1))


def _gfx1250_input(rows: int, k: int, bits: int) -> Layout:
    if rows == 32:  # the registers of the first 16 rows, then those of the next 16
        return Layout(((16, 2), (32, 2, 2)), ((1, 32 * rows), (rows, 64 * rows, 16)))
    return _input(rows, 2, k, 32 if bits < 8 and k == 128 else min(8, k // 2))


def _gfx1250_accumulator(m: int, bits: int) -> Layout:
    if m == 32:
        return Layout(((16, 2), (8, 2)), ((m, 8), (1, 16)))
    return _gfx12_accumulator(m, bits)


@dataclass(frozen=True)
class _Unit:
    lanes: int
    input: Callable[[int, int, int], Layout]
    accumulator: Callable[[int, int], Layout]
    narrow_accumulators: tuple[int, ...] = ()  # the widths of A for which C may also have 16 bits


_UNITS = {
    "mfma": _Unit(64, _mfma_input, _mfma_accumulator),
    "wmma-gfx11": _Unit(32, _gfx11_input, _gfx11_accumulator),
    "wmma-gfx12": _Unit(32, _gfx12_input, _gfx12_accumulator),
    "wmma-gfx1250": _Unit(32, _gfx1250_input, _gfx1250_accumulator, narrow_accumulators=(16, 8)),
}

# The scaled instructions, whose A and B may each have 8, 6 or 4 bits.
_MIXED_SHAPES = ((16, 16, 128), (32, 32, 64))


def _require_shape(unit: str, shape_mnk: tuple[int, int, int], bits: int) -> None:
    widths = MATRIX_SHAPES[unit]
    if shape_mnk not in widths.get(bits, ()):
        shapes = ", ".join("x".join(map(str, shape)) for shape in widths.get(bits, ()))
        cure = f"Use one of: {shapes}" if shapes else f"Use operands of {', '.join(map(str, widths))} bits"
        raise LayoutError(f"{unit} has no {'x'.join(map(str, shape_mnk))} atom for {bits}-bit operands. {cure}.")


@cache
def mma_atom_layout(
    unit: str,
    shape_mnk: tuple[int, int, int],
    operand_bits: int,
    *,
    b_bits: int | None = None,
    accumulator_bits: int = 32,
) -> MmaAtomLayout:
    """Describe the instruction of `unit` with this shape, and elements of `operand_bits` in A and B.

    The scaled instructions also take elements of another width, `b_bits`, in B.

    >>> mma_atom_layout("mfma", (16, 16, 16), 16).tv_layout_a
    ((16,4),4):((1,64),16)
    """
    if unit not in MATRIX_SHAPES:
        raise LayoutError(f"unknown matrix unit {unit!r}. Use one of: {', '.join(MATRIX_SHAPES)}.")
    a_bits, b_bits, rules = operand_bits, b_bits or operand_bits, _UNITS[unit]
    _require_shape(unit, shape_mnk, a_bits)
    _require_shape(unit, shape_mnk, b_bits)
    name = f"the {'x'.join(map(str, shape_mnk))} atom of {unit}"
    if a_bits != b_bits and shape_mnk not in _MIXED_SHAPES:
        raise LayoutError(f"{name} cannot mix operands of {a_bits} and {b_bits} bits. Give both the same width.")
    if accumulator_bits != 32 and not (accumulator_bits == 16 and a_bits == b_bits in rules.narrow_accumulators):
        raise LayoutError(f"{name} cannot accumulate in {accumulator_bits} bits. Use an accumulator of 32 bits.")
    m, n, k = shape_mnk
    operands = rules.input(m, k, a_bits), rules.input(n, k, b_bits), rules.accumulator(m, accumulator_bits)
    return MmaAtomLayout(Layout(rules.lanes, 1), shape_mnk, *operands)
