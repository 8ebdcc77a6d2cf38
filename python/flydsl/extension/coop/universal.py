"""The same names as `fx.coop`. Lanes exchange values by shuffles here, and never by DPP."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from flydsl.extension.coop import block, warp
from flydsl.extension.coop._collective import ONLY_SHUFFLES
from flydsl.extension.coop.block import (
    BlockAdjacentDifference,
    BlockDiscontinuity,
    BlockExchange,
    BlockExchangeAlgorithm,
    BlockHistogram,
    BlockHistogramAlgorithm,
    BlockLoad,
    BlockLoadAlgorithm,
    BlockMergeSortAlgorithm,
    BlockRadixRankAlgorithm,
    BlockRadixSortAlgorithm,
    BlockReduceAlgorithm,
    BlockRunLengthDecodeAlgorithm,
    BlockScanAlgorithm,
    BlockShuffle,
    BlockShuffleAlgorithm,
    BlockStore,
    BlockStoreAlgorithm,
    BlockTopKAlgorithm,
)
from flydsl.extension.coop.warp import WarpExchangeAlgorithm, WarpLoadAlgorithm, WarpStoreAlgorithm
from flydsl.trace.state import setting

__all__ = [
    "BlockAdjacentDifference", "BlockDiscontinuity", "BlockExchange", "BlockExchangeAlgorithm", "BlockHistogram",
    "BlockHistogramAlgorithm", "BlockLoad", "BlockLoadAlgorithm", "BlockMergeSort", "BlockMergeSortAlgorithm",
    "BlockRadixRank", "BlockRadixRankAlgorithm", "BlockRadixSort", "BlockRadixSortAlgorithm", "BlockReduce",
    "BlockReduceAlgorithm", "BlockRunLengthDecode", "BlockRunLengthDecodeAlgorithm", "BlockScan", "BlockScanAlgorithm",
    "BlockShuffle", "BlockShuffleAlgorithm", "BlockStore", "BlockStoreAlgorithm", "BlockTopK", "BlockTopKAlgorithm",
    "WarpBitonicSort", "WarpExchange", "WarpExchangeAlgorithm", "WarpLoad", "WarpLoadAlgorithm", "WarpMergeSort",
    "WarpReduce", "WarpReduceBatched", "WarpScan", "WarpStore", "WarpStoreAlgorithm", "warp_bitonic_sort",
    "warp_broadcast", "warp_exclusive_scan", "warp_exclusive_sum", "warp_head_segmented_reduce",
    "warp_head_segmented_sum", "warp_inclusive_scan", "warp_inclusive_sum", "warp_max", "warp_merge_sort", "warp_min",
    "warp_reduce", "warp_reduce_batched", "warp_reduce_batched_to_blocked", "warp_reduce_batched_to_striped",
    "warp_scan", "warp_scan_with_aggregate", "warp_sum", "warp_sum_batched", "warp_sum_batched_to_blocked",
    "warp_sum_batched_to_striped", "warp_tail_segmented_reduce", "warp_tail_segmented_sum",
]  # fmt: skip

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def _by_shuffles(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    @functools.wraps(function)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        with setting(ONLY_SHUFFLES, True):
            return function(*args, **kwargs)

    return call


warp_bitonic_sort = _by_shuffles(warp.warp_bitonic_sort)
warp_broadcast = _by_shuffles(warp.warp_broadcast)
warp_exclusive_scan = _by_shuffles(warp.warp_exclusive_scan)
warp_exclusive_sum = _by_shuffles(warp.warp_exclusive_sum)
warp_head_segmented_reduce = _by_shuffles(warp.warp_head_segmented_reduce)
warp_head_segmented_sum = _by_shuffles(warp.warp_head_segmented_sum)
warp_inclusive_scan = _by_shuffles(warp.warp_inclusive_scan)
warp_inclusive_sum = _by_shuffles(warp.warp_inclusive_sum)
warp_max = _by_shuffles(warp.warp_max)
warp_merge_sort = _by_shuffles(warp.warp_merge_sort)
warp_min = _by_shuffles(warp.warp_min)
warp_reduce = _by_shuffles(warp.warp_reduce)
warp_reduce_batched = _by_shuffles(warp.warp_reduce_batched)
warp_reduce_batched_to_blocked = _by_shuffles(warp.warp_reduce_batched_to_blocked)
warp_reduce_batched_to_striped = _by_shuffles(warp.warp_reduce_batched_to_striped)
warp_scan = _by_shuffles(warp.warp_scan)
warp_scan_with_aggregate = _by_shuffles(warp.warp_scan_with_aggregate)
warp_sum = _by_shuffles(warp.warp_sum)
warp_sum_batched = _by_shuffles(warp.warp_sum_batched)
warp_sum_batched_to_blocked = _by_shuffles(warp.warp_sum_batched_to_blocked)
warp_sum_batched_to_striped = _by_shuffles(warp.warp_sum_batched_to_striped)
warp_tail_segmented_reduce = _by_shuffles(warp.warp_tail_segmented_reduce)
warp_tail_segmented_sum = _by_shuffles(warp.warp_tail_segmented_sum)


class WarpExchange(warp.WarpExchange):
    """`fx.coop.WarpExchange` without DPP."""

    _only_shuffles = True


class WarpLoad(warp.WarpLoad):
    """`fx.coop.WarpLoad` without DPP."""

    _only_shuffles = True


class WarpStore(warp.WarpStore):
    """`fx.coop.WarpStore` without DPP."""

    _only_shuffles = True


class WarpReduce(warp.WarpReduce):
    """`fx.coop.WarpReduce` without DPP."""

    _only_shuffles = True


class WarpScan(warp.WarpScan):
    """`fx.coop.WarpScan` without DPP."""

    _only_shuffles = True


class WarpReduceBatched(warp.WarpReduceBatched):
    """`fx.coop.WarpReduceBatched` without DPP."""

    _only_shuffles = True


class WarpBitonicSort(warp.WarpBitonicSort):
    """`fx.coop.WarpBitonicSort` without DPP."""

    _only_shuffles = True


class WarpMergeSort(warp.WarpMergeSort):
    """`fx.coop.WarpMergeSort` without DPP."""

    _only_shuffles = True


class BlockReduce(block.BlockReduce):
    """`fx.coop.BlockReduce` without DPP."""

    _only_shuffles = True


class BlockScan(block.BlockScan):
    """`fx.coop.BlockScan` without DPP."""

    _only_shuffles = True


class BlockMergeSort(block.BlockMergeSort):
    """`fx.coop.BlockMergeSort` without DPP."""

    _only_shuffles = True


class BlockRadixRank(block.BlockRadixRank):
    """`fx.coop.BlockRadixRank` without DPP."""

    _only_shuffles = True


class BlockRadixSort(block.BlockRadixSort):
    """`fx.coop.BlockRadixSort` without DPP."""

    _only_shuffles = True


class BlockRunLengthDecode(block.BlockRunLengthDecode):
    """`fx.coop.BlockRunLengthDecode` without DPP."""

    _only_shuffles = True


class BlockTopK(block.BlockTopK):
    """`fx.coop.BlockTopK` without DPP."""

    _only_shuffles = True
