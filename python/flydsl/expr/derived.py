"""What is built from the primitives: tiled copies for an MMA, gathers and scatters."""

from flydsl.expr._algebra import make_layout_tv
from flydsl.expr._copy import gather, scatter
from flydsl.expr._copy_atoms import (
    ThrCopy,
    make_tiled_copy,
    make_tiled_copy_A,
    make_tiled_copy_B,
    make_tiled_copy_C,
    make_tiled_copy_tv,
)
from flydsl.expr._matrix_atoms import ThrMma
from flydsl.expr._tensor import make_rmem_tensor

__all__ = [
    "ThrCopy", "ThrMma", "gather", "make_layout_tv", "make_rmem_tensor", "make_tiled_copy", "make_tiled_copy_A",
    "make_tiled_copy_B", "make_tiled_copy_C", "make_tiled_copy_tv", "scatter",
]  # fmt: skip
