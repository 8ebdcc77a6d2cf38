# mypy takes `scan = BlockScan[fx.Int32, 256]` for the alias of a type if it knows `BlockScan` as a class. So each class
# is a variable here. In an annotation, write `fx.coop.block.BlockScan`.

from flydsl.extension.coop import block as block
from flydsl.extension.coop import universal as universal
from flydsl.extension.coop import warp as warp
from flydsl.extension.coop.block import BlockExchangeAlgorithm as BlockExchangeAlgorithm
from flydsl.extension.coop.block import BlockHistogramAlgorithm as BlockHistogramAlgorithm
from flydsl.extension.coop.block import BlockLoadAlgorithm as BlockLoadAlgorithm
from flydsl.extension.coop.block import BlockMergeSortAlgorithm as BlockMergeSortAlgorithm
from flydsl.extension.coop.block import BlockRadixRankAlgorithm as BlockRadixRankAlgorithm
from flydsl.extension.coop.block import BlockRadixSortAlgorithm as BlockRadixSortAlgorithm
from flydsl.extension.coop.block import BlockReduceAlgorithm as BlockReduceAlgorithm
from flydsl.extension.coop.block import BlockRunLengthDecodeAlgorithm as BlockRunLengthDecodeAlgorithm
from flydsl.extension.coop.block import BlockScanAlgorithm as BlockScanAlgorithm
from flydsl.extension.coop.block import BlockShuffleAlgorithm as BlockShuffleAlgorithm
from flydsl.extension.coop.block import BlockStoreAlgorithm as BlockStoreAlgorithm
from flydsl.extension.coop.block import BlockTopKAlgorithm as BlockTopKAlgorithm
from flydsl.extension.coop.warp import WarpExchangeAlgorithm as WarpExchangeAlgorithm
from flydsl.extension.coop.warp import WarpLoadAlgorithm as WarpLoadAlgorithm
from flydsl.extension.coop.warp import WarpStoreAlgorithm as WarpStoreAlgorithm
from flydsl.extension.coop.warp import warp_bitonic_sort as warp_bitonic_sort
from flydsl.extension.coop.warp import warp_broadcast as warp_broadcast
from flydsl.extension.coop.warp import warp_exclusive_scan as warp_exclusive_scan
from flydsl.extension.coop.warp import warp_exclusive_sum as warp_exclusive_sum
from flydsl.extension.coop.warp import warp_head_segmented_reduce as warp_head_segmented_reduce
from flydsl.extension.coop.warp import warp_head_segmented_sum as warp_head_segmented_sum
from flydsl.extension.coop.warp import warp_inclusive_scan as warp_inclusive_scan
from flydsl.extension.coop.warp import warp_inclusive_sum as warp_inclusive_sum
from flydsl.extension.coop.warp import warp_max as warp_max
from flydsl.extension.coop.warp import warp_merge_sort as warp_merge_sort
from flydsl.extension.coop.warp import warp_min as warp_min
from flydsl.extension.coop.warp import warp_reduce as warp_reduce
from flydsl.extension.coop.warp import warp_reduce_batched as warp_reduce_batched
from flydsl.extension.coop.warp import warp_reduce_batched_to_blocked as warp_reduce_batched_to_blocked
from flydsl.extension.coop.warp import warp_reduce_batched_to_striped as warp_reduce_batched_to_striped
from flydsl.extension.coop.warp import warp_scan as warp_scan
from flydsl.extension.coop.warp import warp_scan_with_aggregate as warp_scan_with_aggregate
from flydsl.extension.coop.warp import warp_sum as warp_sum
from flydsl.extension.coop.warp import warp_sum_batched as warp_sum_batched
from flydsl.extension.coop.warp import warp_sum_batched_to_blocked as warp_sum_batched_to_blocked
from flydsl.extension.coop.warp import warp_sum_batched_to_striped as warp_sum_batched_to_striped
from flydsl.extension.coop.warp import warp_tail_segmented_reduce as warp_tail_segmented_reduce
from flydsl.extension.coop.warp import warp_tail_segmented_sum as warp_tail_segmented_sum

BlockAdjacentDifference: type[block.BlockAdjacentDifference]
BlockDiscontinuity: type[block.BlockDiscontinuity]
BlockExchange: type[block.BlockExchange]
BlockHistogram: type[block.BlockHistogram]
BlockLoad: type[block.BlockLoad]
BlockMergeSort: type[block.BlockMergeSort]
BlockRadixRank: type[block.BlockRadixRank]
BlockRadixSort: type[block.BlockRadixSort]
BlockReduce: type[block.BlockReduce]
BlockRunLengthDecode: type[block.BlockRunLengthDecode]
BlockScan: type[block.BlockScan]
BlockShuffle: type[block.BlockShuffle]
BlockStore: type[block.BlockStore]
BlockTopK: type[block.BlockTopK]
WarpBitonicSort: type[warp.WarpBitonicSort]
WarpExchange: type[warp.WarpExchange]
WarpLoad: type[warp.WarpLoad]
WarpMergeSort: type[warp.WarpMergeSort]
WarpReduce: type[warp.WarpReduce]
WarpReduceBatched: type[warp.WarpReduceBatched]
WarpScan: type[warp.WarpScan]
WarpStore: type[warp.WarpStore]
