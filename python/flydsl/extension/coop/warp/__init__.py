"""Collectives over a wave, or over each group of `width` lanes in it."""

from flydsl.extension.coop.warp.bitonic_sort import WarpBitonicSort, warp_bitonic_sort
from flydsl.extension.coop.warp.exchange import WarpExchange, WarpExchangeAlgorithm
from flydsl.extension.coop.warp.load import WarpLoad, WarpLoadAlgorithm
from flydsl.extension.coop.warp.merge_sort import WarpMergeSort, warp_merge_sort
from flydsl.extension.coop.warp.reduce import (
    WarpReduce,
    warp_head_segmented_reduce,
    warp_head_segmented_sum,
    warp_max,
    warp_min,
    warp_reduce,
    warp_sum,
    warp_tail_segmented_reduce,
    warp_tail_segmented_sum,
)
from flydsl.extension.coop.warp.reduce_batched import (
    WarpReduceBatched,
    warp_reduce_batched,
    warp_reduce_batched_to_blocked,
    warp_reduce_batched_to_striped,
    warp_sum_batched,
    warp_sum_batched_to_blocked,
    warp_sum_batched_to_striped,
)
from flydsl.extension.coop.warp.scan import (
    WarpScan,
    warp_broadcast,
    warp_exclusive_scan,
    warp_exclusive_sum,
    warp_inclusive_scan,
    warp_inclusive_sum,
    warp_scan,
    warp_scan_with_aggregate,
)
from flydsl.extension.coop.warp.store import WarpStore, WarpStoreAlgorithm

__all__ = [
    "WarpBitonicSort", "WarpExchange", "WarpExchangeAlgorithm", "WarpLoad", "WarpLoadAlgorithm", "WarpMergeSort",
    "WarpReduce", "WarpReduceBatched", "WarpScan", "WarpStore", "WarpStoreAlgorithm", "warp_bitonic_sort",
    "warp_broadcast", "warp_exclusive_scan", "warp_exclusive_sum", "warp_head_segmented_reduce",
    "warp_head_segmented_sum", "warp_inclusive_scan", "warp_inclusive_sum", "warp_max", "warp_merge_sort", "warp_min",
    "warp_reduce", "warp_reduce_batched", "warp_reduce_batched_to_blocked", "warp_reduce_batched_to_striped",
    "warp_scan", "warp_scan_with_aggregate", "warp_sum", "warp_sum_batched", "warp_sum_batched_to_blocked",
    "warp_sum_batched_to_striped", "warp_tail_segmented_reduce", "warp_tail_segmented_sum",
]  # fmt: skip
