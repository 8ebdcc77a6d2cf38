"""The same collectives, built from shuffles alone."""

from flydsl.extension.coop import _deferred, block
from flydsl.extension.coop._wave import public_names
from flydsl.extension.coop.block import BlockReduceAlgorithm, BlockScanAlgorithm


class BlockReduce(block.BlockReduce):
    _only_shuffles = True


class BlockScan(block.BlockScan):
    _only_shuffles = True


_NAMES = public_names(only_shuffles=True)
globals().update(_NAMES)
__all__ = ["BlockReduce", "BlockReduceAlgorithm", "BlockScan", "BlockScanAlgorithm"]
__all__.extend(_NAMES)
__getattr__ = _deferred.missing
