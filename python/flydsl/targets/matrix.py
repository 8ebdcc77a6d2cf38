"""The matrix instructions of each family. Atoms, their layouts, the kernel library and `flydsl targets` ask here."""

from __future__ import annotations

import re
from typing import NamedTuple

from flydsl.targets.families import CDNA1, CDNA2, CDNA3, CDNA4, CDNA5, RDNA3, RDNA3_5, RDNA4, RDNA4M, Family

Shape = tuple[int, int, int]


class Row(NamedTuple):
    """Instructions that differ only in shape."""

    families: tuple[Family, ...]
    inputs: tuple[str, ...]  # the types that A and B may each have
    accumulator: str
    shapes: tuple[Shape, ...]
    name: str  # LLVM's, with places for the shape and for the flavours of 8-bit floats
    carrier: str = ""  # the lanes in which LLVM wants A and B, if not their own


FNUZ, OCP = ("f8E4M3FNUZ", "f8E5M2FNUZ"), ("f8E4M3FN", "f8E5M2")
# In the order of the numbers by which a scaled instruction knows them.
SCALED_FORMATS = (*OCP, "f6E2M3FN", "f6E3M2FN", "f4E2M1FN")
_CDNA, _GFX11, _GFX12 = (CDNA1, CDNA2, CDNA3, CDNA4), (RDNA3, RDNA3_5), (RDNA4M, RDNA4)
_CUBE = ((16, 16, 16),)


def _pair(k: int) -> tuple[Shape, ...]:
    return (16, 16, k), (32, 32, k // 2)


_MFMA = (
    Row(_CDNA, ("f32",), "f32", _pair(4), "f32.{}f32"),
    Row((CDNA3,), ("f32",), "f32", _pair(8), "f32.{}.xf32"),
    Row(_CDNA, ("f16",), "f32", _pair(16), "f32.{}f16"),
    Row((CDNA4,), ("f16",), "f32", _pair(32), "f32.{}.f16"),
    Row((CDNA1, CDNA2), ("bf16",), "f32", _pair(8), "f32.{}bf16", "i16"),
    Row(_CDNA[1:], ("bf16",), "f32", _pair(16), "f32.{}bf16.1k", "i16"),
    Row((CDNA4,), ("bf16",), "f32", _pair(32), "f32.{}.bf16"),
    Row((CDNA1, CDNA2), ("i8",), "i32", _pair(16), "i32.{}i8", "i32"),
    Row((CDNA3, CDNA4), ("i8",), "i32", _pair(32), "i32.{}.i8", "i64"),
    Row((CDNA4,), ("i8",), "i32", _pair(64), "i32.{}.i8", "i32"),
    Row((CDNA3,), FNUZ, "f32", _pair(32), "f32.{}.{a}.{b}", "i64"),
    Row((CDNA4,), OCP, "f32", _pair(32), "f32.{}.{a}.{b}", "i64"),
)
_MFMA_SCALE = (Row((CDNA4,), SCALED_FORMATS, "f32", _pair(128), "scale.f32.{}.f8f6f4", "i32"),)
_WMMA = (
    Row(_GFX11 + _GFX12, ("f16",), "f32", _CUBE, "f32.{}.f16"),
    Row(_GFX11 + _GFX12, ("bf16",), "f32", _CUBE, "f32.{}.bf16", "i16"),
    Row(_GFX11 + _GFX12, ("i8",), "i32", _CUBE, "i32.{}.iu8", "i32"),
    Row(_GFX11 + _GFX12, ("i4",), "i32", _CUBE, "i32.{}.iu4", "i32"),
    Row(_GFX12, ("i4",), "i32", ((16, 16, 32),), "i32.{}.iu4", "i32"),
    Row(_GFX12, OCP, "f32", _CUBE, "f32.{}.{a}_{b}", "i32"),
    Row((CDNA5,), ("f32",), "f32", ((16, 16, 4),), "f32.{}.f32"),
    Row((CDNA5,), ("f16",), "f32", ((16, 16, 32),), "f32.{}.f16"),
    Row((CDNA5,), ("f16",), "f16", ((16, 16, 32),), "f16.{}.f16"),
    Row((CDNA5,), ("bf16",), "f32", ((16, 16, 32),), "f32.{}.bf16"),
    Row((CDNA5,), ("bf16",), "bf16", ((16, 16, 32),), "bf16.{}.bf16"),
    Row((CDNA5,), ("i8",), "i32", ((16, 16, 64),), "i32.{}.iu8", "i32"),
    Row((CDNA5,), OCP, "f32", ((16, 16, 64), (16, 16, 128)), "f32.{}.{a}_{b}", "i32"),
    Row((CDNA5,), OCP, "f16", ((16, 16, 64), (16, 16, 128)), "f16.{}.{a}_{b}", "i32"),
)
_WMMA_SCALE = (
    Row((CDNA5,), SCALED_FORMATS, "f32", ((16, 16, 128),), "f32.{}.f8f6f4", "i32"),
    Row((CDNA5,), ("f4E2M1FN",), "f32", ((32, 16, 128),), "f32.{}.f4", "i32"),
)
TABLES = {"MFMA": _MFMA, "cdna4.MFMA_Scale": _MFMA_SCALE, "WMMA": _WMMA, "WMMAScale": _WMMA_SCALE}
"""The instructions that the language has atoms for, by the atom's name in `fx.rocdl`."""
_WITHOUT_ATOM = (Row(_CDNA[1:], ("f64",), "f64", ((16, 16, 4),), "f64.{}f64"),)
_ROWS = tuple(row for table in TABLES.values() for row in table)
_TYPES = ("f64", "f32", "xf32", "f16", "bf16", "fp8", "fp6", "fp4", "i8", "i4")


def _bits(name: str) -> int:
    return int(re.findall(r"\d+", name)[0])


def operand_types(family: Family) -> list[str]:
    """What a family's instructions multiply, with the formats of one width under one name.

    >>> operand_types(RDNA4)
    ['f16', 'bf16', 'fp8', 'i8', 'i4']
    """
    found = {
        "xf32" if "xf32" in row.name else f"fp{_bits(name)}" if name in FNUZ + SCALED_FORMATS else name
        for row in _ROWS + _WITHOUT_ATOM
        if family in row.families
        for name in row.inputs
    }
    return sorted(found, key=_TYPES.index)


def deepest(family: Family, size: int, operand: str) -> int | None:
    """The greatest K of an instruction for `size` rows and columns of this type, if the family has one."""
    shapes = (shape for row in _ROWS if family in row.families and operand in row.inputs for shape in row.shapes)
    return max((k for m, n, k in shapes if m == n == size), default=None)


def shapes_by_unit() -> dict[str, dict[int, set[Shape]]]:
    """For each matrix unit and each width of an element of A and B, the shapes that some chip has an atom for."""
    found: dict[str, dict[int, set[Shape]]] = {}
    for row in _ROWS:
        for family in row.families:
            for name in row.inputs:
                found.setdefault(str(family.matrix), {}).setdefault(_bits(name), set()).update(row.shapes)
    return found
