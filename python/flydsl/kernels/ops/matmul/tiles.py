"""The sizes that the product is compiled with."""

from __future__ import annotations

from typing import NamedTuple

from flydsl.kernels.calling.operation import by_family


class Tile(NamedTuple):
    """A block computes m x n of the product, k at a time, with its waves in a grid."""

    m: int
    n: int
    k: int
    waves_m: int
    waves_n: int
    cu_mode: bool = False
    ahead: int = 0  # how many operands are read from LDS ahead of their product; with 0, LLVM chooses


# "wide" is for most products, "small" for those whose wide tiles would leave much of the card idle, "thin" for those of
# few rows, and "any" for operands that 128-bit loads cannot read. One form of a kind may have a tile of its own: an
# operand that lies along k uses whole cache lines only from a depth of 64. benchmarks/estimates.py judges them.
TILES = by_family({
    "cdna1 cdna2 cdna3 cdna4": {
        "wide": Tile(256, 128, 64, 4, 2, ahead=2), "small": Tile(64, 64, 64, 2, 2, ahead=4),
        "thin": Tile(32, 128, 128, 1, 4), "any": Tile(64, 64, 32, 2, 2),
    },
    "gcn5 gcn5.1": {
        "wide": Tile(128, 64, 32, 4, 1), "small": Tile(64, 64, 32, 2, 1),
        "thin": Tile(32, 64, 32, 1, 2), "any": Tile(64, 64, 32, 2, 2),
    },
    "rdna1 rdna1-dot rdna2": {
        "wide": Tile(64, 64, 32, 4, 1, cu_mode=True), "small": Tile(64, 64, 32, 4, 1, cu_mode=True),
        "thin": Tile(16, 32, 32, 1, 2), "any": Tile(32, 32, 32, 2, 2),
    },
    "rdna3": {
        "wide": Tile(128, 128, 32, 2, 2, cu_mode=True, ahead=1), "small": Tile(64, 64, 64, 2, 2, cu_mode=True, ahead=2),
        "wide_tn": Tile(128, 128, 32, 2, 2, cu_mode=True), "small_tn": Tile(64, 64, 32, 2, 1, cu_mode=True, ahead=2),
        "thin": Tile(16, 128, 128, 1, 4), "any": Tile(64, 64, 32, 2, 4),
    },
    "rdna3.5": {
        "wide": Tile(128, 128, 64, 4, 2, ahead=2), "small": Tile(64, 64, 64, 2, 2, cu_mode=True, ahead=2),
        "wide_tn": Tile(128, 128, 32, 2, 2, cu_mode=True, ahead=2),
        "small_tn": Tile(64, 64, 32, 2, 1, cu_mode=True, ahead=2),
        "thin": Tile(16, 128, 128, 1, 4), "any": Tile(64, 64, 32, 2, 4),
    },
    "rdna4m rdna4 cdna5": {
        "wide": Tile(256, 128, 32, 4, 2), "small": Tile(128, 64, 64, 2, 2, cu_mode=True, ahead=4),
        "wide_nt": Tile(128, 128, 64, 2, 2, ahead=4),
        "thin": Tile(16, 128, 128, 1, 4), "any": Tile(64, 64, 32, 2, 4),
    },
})  # fmt: skip
THIN_ROWS = 64  # up to this many, a product is thin
# A compute unit's speed with small tiles, as a share of that with wide ones.
SMALL_SPEED = by_family({
    "cdna1 cdna2 cdna3 cdna4 cdna5 gcn5 gcn5.1": 0.6, "rdna1 rdna1-dot rdna2 rdna4m rdna4": 0.8, "rdna3 rdna3.5": 0.88,
})  # fmt: skip
BAND = 8  # so many rows of tiles are worked through together
# The kinds of tile whose k may be shared out among blocks, and into how many shares at least. Adding those up takes
# another launch, and a quarter of a card's compute units can already use all its bandwidth.
FEWEST_SHARES = {"thin": 4, "small": 2}
SHORTEST_SPLIT, SHORTEST_SHARE = 2048, 256  # along k


def tile_of(family: str, form: str) -> Tile:
    """That of a form such as "wide_nt", or else that of its kind."""
    return TILES[family].get(form) or TILES[family][form.split("_")[0]]
