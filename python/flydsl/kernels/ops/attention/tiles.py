"""The sizes that attention is compiled with."""

from __future__ import annotations

from typing import Any, NamedTuple


class Form(NamedTuple):
    kernel: str  # "forward", or the gradients that it gives: "dq" or "dkv"
    dim: int  # the largest head size
    is_full: bool  # whether it has the options that cost registers: masks, softcap, ALiBi, dropout, caches, splits


class Tile(NamedTuple):
    rows: int  # that a block owns, and its waves share
    step: int  # the rows of the other side that pass at a time
    waves: int
    width: int  # the columns of the result that a block sums up; other blocks take the rest, and repeat the scores
    reload: int = 0  # if own rows do not fit in registers: they are read again for each tile, so many columns at a time
    ahead: int = 0  # how many operands are read from LDS ahead of their product; with 0, LLVM chooses
    prefetch: bool = True  # without, the loads need no registers of their own, and other blocks fill the wait
    sweeps: int = 1  # with 2, the gradients of the values and of the keys are summed one after the other
    cu_mode: bool = True  # where a block has up to 4 waves


# On RDNA 3 both halves of a wave hold all of an operand, so two rows of 128 and the sums take 192 of 256 registers.
_CROWDED = Tile(64, 16, 4, 128, ahead=1, prefetch=False, cu_mode=False)
# The `dim` and `is_full` of the tiles in each list below. The largest has no gradients.
_KINDS = ((64, False), (128, False), (64, True), (128, True), (256, True), (512, True))
_TILES: dict[str, dict[str, list[tuple[Any, ...]]]] = {  # each is a `Tile`, or its first fields
    "cdna1": {
        "forward": [(256, 64, 8, 64), (128, 64, 4, 128),
                    (128, 32, 4, 64), (128, 32, 4, 128), (128, 32, 4, 128), (128, 32, 4, 128, 64)],
        "dq":      [(128, 32, 4, 64), (128, 32, 4, 128),
                    (128, 32, 4, 64), (128, 32, 4, 128, 64), (128, 32, 4, 128, 64)],
        "dkv":     [(128, 32, 4, 64), (128, 32, 4, 128, 64),
                    (128, 32, 4, 64), (128, 32, 4, 64, 64), (128, 32, 4, 64, 64)],
    },
    "cdna2 cdna3 cdna4": {
        "forward": [Tile(128, 64, 4, 64, ahead=2), Tile(256, 64, 8, 128, ahead=2),
                    (128, 32, 4, 64), (128, 32, 4, 128), (128, 32, 4, 128), (128, 32, 4, 128, 64)],
        "dkv":     [(128, 32, 4, 64), Tile(128, 32, 4, 128, ahead=2),
                    (128, 32, 4, 64), Tile(128, 32, 4, 128, ahead=2), (128, 32, 4, 64, 64)],
    },
    "cdna2 cdna3": {
        "dq":      [Tile(128, 64, 4, 64, ahead=2), (128, 32, 4, 128),
                    (128, 32, 4, 64), Tile(128, 32, 4, 128, ahead=2), (128, 32, 4, 128, 64)],
    },
    "cdna4": {  # in its 64 banks, the writes of a step of 64 would conflict
        "dq":      [Tile(128, 32, 4, 64, ahead=2), (128, 32, 4, 128),
                    (128, 32, 4, 64), Tile(128, 32, 4, 128, ahead=2), (128, 32, 4, 128, 64)],
    },
    "gcn5 gcn5.1": {
        "forward": [(128, 32, 4, 64), (128, 32, 4, 128, 32),
                    (128, 32, 4, 64), (128, 32, 4, 64, 32), (128, 32, 4, 128, 32), (128, 32, 4, 128, 32)],
        "dq":      [(128, 32, 4, 64, 32), (128, 32, 4, 128, 32),
                    (128, 32, 4, 64, 32), (128, 32, 4, 64, 32), (128, 32, 4, 64, 32)],
        "dkv":     [(128, 32, 4, 64, 32), (128, 32, 4, 64, 16),
                    (128, 32, 4, 64, 16), (128, 32, 4, 32, 16), (128, 32, 4, 32, 16)],
    },
    "rdna1 rdna1-dot rdna2": {
        "forward": [(64, 16, 4, 64), (64, 16, 4, 128),
                    (64, 16, 4, 64), (64, 16, 4, 128, 32), (64, 16, 4, 128, 32), (64, 16, 4, 128, 32)],
        "dq":      [(64, 16, 4, 64, 32), (64, 16, 4, 128, 32),
                    (64, 16, 4, 64, 32), (64, 16, 4, 128, 32), (64, 16, 4, 128, 32)],
        "dkv":     [(64, 16, 4, 64, 32), (64, 16, 4, 64, 32),
                    (64, 16, 4, 64, 32), (64, 16, 4, 64, 16), (128, 16, 8, 64, 16)],
    },
    "rdna3 rdna3.5": {
        "forward": [Tile(64, 32, 4, 64, ahead=2), Tile(64, 32, 4, 128, ahead=2),
                    (128, 32, 8, 64), (128, 32, 8, 128), (128, 16, 8, 256, 64), (128, 16, 8, 256, 64)],
        "dq":      [Tile(64, 32, 4, 64, ahead=2), _CROWDED,
                    (128, 32, 8, 64), (128, 32, 8, 128, 64), (128, 16, 8, 128, 64)],
        "dkv":     [Tile(64, 16, 4, 64, ahead=2), _CROWDED._replace(sweeps=2),
                    Tile(64, 16, 4, 64, ahead=2), Tile(128, 32, 8, 128, 64, ahead=1, sweeps=2),
                    Tile(128, 16, 8, 256, 32, ahead=1, sweeps=2)],
    },
    "rdna4m rdna4": {
        "forward": [Tile(64, 64, 4, 64, ahead=2), Tile(64, 32, 4, 128, ahead=3),
                    (128, 32, 8, 64), (128, 32, 8, 128), (128, 32, 8, 256, 64), (128, 16, 8, 256, 64)],
        "dq":      [(64, 32, 4, 64), Tile(64, 16, 4, 128, ahead=2),
                    (128, 32, 8, 64), Tile(64, 16, 4, 128, ahead=2), (128, 16, 8, 256, 64)],
    },
    "rdna4m": {  # with one sweep for heads of 128, it lacks a few registers
        "dkv":     [(64, 32, 4, 64), Tile(64, 16, 4, 128, ahead=2, sweeps=2),
                    (64, 16, 4, 64), Tile(64, 16, 4, 128, ahead=2, sweeps=2),
                    Tile(128, 16, 8, 256, 64, ahead=2, sweeps=2)],
    },
    "rdna4": {
        "dkv":     [(64, 32, 4, 64), Tile(64, 16, 4, 128, ahead=1),
                    (64, 16, 4, 64), Tile(64, 16, 4, 128, ahead=2, sweeps=2),
                    Tile(128, 16, 8, 256, 64, ahead=2, sweeps=2)],
    },
    "cdna5": {
        "forward": [(256, 64, 8, 64), (128, 64, 8, 128),
                    (128, 32, 8, 64), (128, 32, 8, 128), (128, 32, 8, 256), (128, 32, 8, 256, 64)],
        "dq":      [(128, 32, 8, 64), (128, 32, 8, 128),
                    (128, 32, 8, 64), (128, 32, 8, 128), (128, 32, 8, 256, 64)],
        "dkv":     [(128, 32, 8, 64), (128, 32, 8, 128),
                    (128, 32, 8, 64), (128, 32, 8, 128, 64), (128, 32, 8, 128, 64)],
    },
}  # fmt: skip
TILES = {
    family: {
        Form(kernel, *kind): Tile(*sizes)
        for families, rows in _TILES.items()
        if family in families.split()
        for kernel, row in rows.items()
        for kind, sizes in zip(_KINDS, row, strict=False)
    }
    for family in " ".join(_TILES).split()
}
FORMS = [*TILES["rdna4"]]

DECODING_ROWS = 64  # with up to this many queries for a head of the keys, the keys are split among blocks
BUSY_BLOCKS = 256  # splitting stops once there are this many
KEYS_OF_A_SPLIT = 256  # or each has this few keys
