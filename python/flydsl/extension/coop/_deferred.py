"""The collectives of upstream that are not here yet."""

from typing import NoReturn

_CLASSES = (
    "BlockAdjacentDifference", "BlockDiscontinuity", "BlockExchange", "BlockHistogram", "BlockLoad", "BlockMergeSort",
    "BlockRadixRank", "BlockRadixSort", "BlockRunLengthDecode", "BlockShuffle", "BlockStore", "BlockTopK",
    "WarpBitonicSort", "WarpExchange", "WarpLoad", "WarpMergeSort", "WarpStore",
)  # fmt: skip


def missing(name: str) -> NoReturn:
    if name.removesuffix("Algorithm") in _CLASSES or name in ("warp_bitonic_sort", "warp_merge_sort"):
        raise NotImplementedError(f"fx.coop.{name} is not supported yet. fx.coop has reductions and scans.")
    raise AttributeError(f"fx.coop has no attribute {name!r}")
