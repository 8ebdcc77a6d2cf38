"""Collectives over all the threads of a block."""

from flydsl.extension.coop.block.adjacent_difference import BlockAdjacentDifference
from flydsl.extension.coop.block.discontinuity import BlockDiscontinuity
from flydsl.extension.coop.block.exchange import BlockExchange, BlockExchangeAlgorithm
from flydsl.extension.coop.block.histogram import BlockHistogram, BlockHistogramAlgorithm
from flydsl.extension.coop.block.load import BlockLoad, BlockLoadAlgorithm
from flydsl.extension.coop.block.merge_sort import BlockMergeSort, BlockMergeSortAlgorithm
from flydsl.extension.coop.block.radix_rank import BlockRadixRank, BlockRadixRankAlgorithm
from flydsl.extension.coop.block.radix_sort import BlockRadixSort, BlockRadixSortAlgorithm
from flydsl.extension.coop.block.reduce import BlockReduce, BlockReduceAlgorithm
from flydsl.extension.coop.block.run_length_decode import BlockRunLengthDecode, BlockRunLengthDecodeAlgorithm
from flydsl.extension.coop.block.scan import BlockScan, BlockScanAlgorithm
from flydsl.extension.coop.block.shuffle import BlockShuffle, BlockShuffleAlgorithm
from flydsl.extension.coop.block.store import BlockStore, BlockStoreAlgorithm
from flydsl.extension.coop.block.topk import BlockTopK, BlockTopKAlgorithm

__all__ = [
    "BlockAdjacentDifference", "BlockDiscontinuity", "BlockExchange", "BlockExchangeAlgorithm", "BlockHistogram",
    "BlockHistogramAlgorithm", "BlockLoad", "BlockLoadAlgorithm", "BlockMergeSort", "BlockMergeSortAlgorithm",
    "BlockRadixRank", "BlockRadixRankAlgorithm", "BlockRadixSort", "BlockRadixSortAlgorithm", "BlockReduce",
    "BlockReduceAlgorithm", "BlockRunLengthDecode", "BlockRunLengthDecodeAlgorithm", "BlockScan", "BlockScanAlgorithm",
    "BlockShuffle", "BlockShuffleAlgorithm", "BlockStore", "BlockStoreAlgorithm", "BlockTopK", "BlockTopKAlgorithm",
]  # fmt: skip
