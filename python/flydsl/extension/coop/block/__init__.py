"""Collectives over all the threads of a block."""

from flydsl.extension.coop.block.reduce import BlockReduce, BlockReduceAlgorithm
from flydsl.extension.coop.block.scan import BlockScan, BlockScanAlgorithm

__all__ = [
    "BlockReduce", "BlockReduceAlgorithm", "BlockScan", "BlockScanAlgorithm",
]  # fmt: skip
