"""The sizes that the kernels are compiled with. Tuning starts here."""

from __future__ import annotations

from typing import Any, NamedTuple


class MatmulTile(NamedTuple):
    """A block computes m x n of the product, k at a time, with its waves in a grid."""

    m: int
    n: int
    k: int
    waves_m: int
    waves_n: int


class AttentionTile(NamedTuple):
    """A block's waves share its queries, and it takes so many keys at a time."""

    queries: int
    keys: int
    waves: int


CDNA, RDNA_2, RDNA_3, RDNA_4 = "cdna1 cdna2 cdna3 cdna4", "rdna2", "rdna3 rdna3.5", "rdna4 cdna5"

# "wide" is for most products, "thin" for those of few rows, and "any" for operands that 128-bit loads cannot read.
_MATMUL = {
    CDNA:   {"wide": (256, 128, 64, 4, 2), "thin": (32, 128, 128, 1, 4), "any": (64, 64, 32, 2, 2)},
    RDNA_2: {"wide": (64, 64, 32, 1, 4),   "thin": (16, 32, 32, 1, 2),  "any": (32, 32, 32, 2, 2)},
    RDNA_3: {"wide": (256, 128, 32, 4, 2), "thin": (16, 128, 128, 1, 4), "any": (64, 64, 32, 2, 4)},
    RDNA_4: {"wide": (256, 128, 32, 4, 2), "thin": (16, 128, 128, 1, 4), "any": (64, 64, 32, 2, 4)},
}  # fmt: skip
THIN_ROWS = 64  # up to this many, a product is thin

# By the head size, rounded up.
_ATTENTION = {
    CDNA:   {64: (256, 64, 8), 128: (128, 64, 4)},
    RDNA_2: {64: (64, 16, 4),  128: (64, 16, 4)},
    RDNA_3: {64: (256, 32, 8), 128: (128, 32, 8)},
    RDNA_4: {64: (256, 64, 8), 128: (128, 64, 8)},
}  # fmt: skip


def _by_family(rows: dict[str, Any], kind: Any) -> dict[str, dict[Any, Any]]:
    return {
        family: {key: kind(*sizes) for key, sizes in row.items()}
        for families, row in rows.items()
        for family in families.split()
    }


MATMUL: dict[str, dict[str, MatmulTile]] = _by_family(_MATMUL, MatmulTile)
ATTENTION: dict[str, dict[int, AttentionTile]] = _by_family(_ATTENTION, AttentionTile)
HEAD_SIZES = (64, 128)

ROW_SHARES = (16, 64)  # the elements of a short and of a long row that one thread keeps in registers
ROW_THREADS = (8, 512)  # the fewest and the most threads for one row
ROW_BLOCK = 64  # a block takes as many rows as it needs to have this many threads

# The bytes that a buffer reaches. A kernel makes one for each tile, so this limits strides, and not arrays.
REACH = 2**31 - 2**20
