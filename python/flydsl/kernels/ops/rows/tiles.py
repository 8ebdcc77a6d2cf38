"""The sizes that the operations on rows are compiled with."""

from __future__ import annotations

from typing import NamedTuple


class Sizes(NamedTuple):
    shares: tuple[int, ...]  # the elements that one thread keeps in registers: of a short row, and of a long one
    most_threads: int  # for one row

    def on(self, family: str) -> Sizes:
        return self._replace(most_threads=self.most_threads // 2) if family in FEW_REGISTERS else self


FEW_REGISTERS = ("gcn5", "gcn5.1")  # a compute unit has half of the others' registers, so its blocks are half as large
FORWARD = Sizes((16, 64), 512)
BACKWARD = Sizes((16,), 1024)  # it holds two rows, and a weight
FEWEST_THREADS = 8  # for one row
ROW_BLOCK = 64  # a block takes as many rows as it needs to have this many threads

# The gradients of a weight and a bias are sums down the columns. The rows are dealt out to groups, which are summed
# apart and then together.
COLUMN_BLOCK = 256  # threads
GROUP_ROWS = 32  # a group has about so many, until there are the most groups
MOST_GROUPS = 1024
TOTAL_COLUMNS = 16  # that a block takes when it sums the groups
