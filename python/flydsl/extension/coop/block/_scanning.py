"""The base of the collectives that sum over the block, and pass their items through LDS."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from flydsl.expr._composite import Struct
from flydsl.expr.numeric import Int32, Integer, Numeric
from flydsl.extension.coop._collective import ONLY_SHUFFLES, BlockTile
from flydsl.extension.coop._slots import MOST_BYTES, bytes_type, size_of
from flydsl.extension.coop._types import Shared
from flydsl.extension.coop.block.scan import BlockScan
from flydsl.trace.state import setting


class Scanning(BlockTile):
    """Its storage is `slots`, which serve one purpose after another, and `scan`."""

    @classmethod
    def _slot_bytes(cls) -> int:
        raise NotImplementedError

    @classmethod
    def _summed_type(cls) -> type[Integer]:
        return Int32

    @classmethod
    def _scan(cls) -> type[BlockScan]:
        return BlockScan.__class_getitem__((cls._summed_type(), cls.block_size))

    @classmethod
    def _storage_type(cls) -> type:
        return Struct["slots" : bytes_type(cls._slot_bytes()), "scan" : cls._scan().SharedStorage]

    @classmethod
    def _sums(cls, numbers: Sequence[Numeric], storage: Shared) -> tuple[list[Integer], Integer]:
        """The sum of the numbers before each, and the total. The block must synchronise between two calls."""
        scan_storage = cast(Shared, cls._storage(storage)["scan"])
        with setting(ONLY_SHUFFLES, cls._only_shuffles):
            before, total = cls._scan().exclusive_sum_with_aggregate(numbers, storage=scan_storage)
        return cast(tuple[list[Integer], Integer], (list(before), total))


def tile_bytes(tile: int, *dtypes: type | None) -> int:
    """The LDS through which words, or items of any of these types, are exchanged."""
    largest = max(size_of(dtype) for dtype in (Int32, *dtypes) if dtype is not None)
    return min(tile * largest, max(MOST_BYTES, largest))
