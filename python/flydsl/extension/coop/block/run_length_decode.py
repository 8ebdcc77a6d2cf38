"""Expanding a block's runs, each a value and a length, one window of the result at a time."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeAlias

from flydsl.expr._composite import Struct
from flydsl.expr.numeric import Int32, Integer
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.elementwise import select
from flydsl.expr.values.vector import Vector
from flydsl.extension.coop._group import Group
from flydsl.extension.coop._items import integer, integers, known_int, pack, type_of
from flydsl.extension.coop._leaves import filled
from flydsl.extension.coop._slots import Slots, bisect
from flydsl.extension.coop._types import Element, Given, RunT, Shared, Value
from flydsl.extension.coop.block._scanning import Scanning, tile_bytes

Decoded: TypeAlias = tuple[RunT, Vector, Integer]


class BlockRunLengthDecodeAlgorithm(enum.Enum):
    """The one way: a sum of the lengths gives the runs' starts, and each result searches those in LDS."""

    SCAN = "scan"
    Scan = SCAN


@dataclass(frozen=True, eq=False)
class RunDecoder(Generic[RunT]):
    """A block's runs, ready to be expanded. They stay in registers, so that the storage is free between two calls."""

    _group: Group
    _slots: Slots
    _runs: tuple[Element, ...]  # structs of a `start` and a `value`
    total: Integer
    """The length of all runs together."""

    def decode(self, *, decoded_items_per_thread: int = 1, offset: IntLike = 0, default: Given = 0) -> Decoded[RunT]:
        """A blocked window of the expanded items from `offset` on, their offsets in their runs, and the total length.

        Outside the runs, an item is `default` and its offset is -1.
        """
        group, slots, kind = self._group, self._slots, self._runs[0].start.dtype
        count = known_int(decoded_items_per_thread, "decoded_items_per_thread", 1)
        places = [kind(integer(offset, "offset")) + kind(at) for at in group.blocked(count)]
        found = [(filled(default, type_of(self._runs[0].value)), kind(-1))] * count
        for window in slots.windows(group):
            slots.put(window, group.blocked(len(self._runs)), self._runs)
            group.sync()
            for at, place in enumerate(places):
                # The last run that has started by now is not an empty one.
                run = slots[bisect(lambda index: slots[index].start <= place, 1, len(window) - 1) - 1]
                is_inside = (run.start <= place) & (place < self.total)
                found[at] = select(is_inside, (run.value, place - run.start), found[at])
        group.sync()
        return pack([value for value, _ in found]), pack([self.total.dtype(at) for _, at in found]), self.total

    run_length_decode = decode
    """The same as `decode`."""


class BlockRunLengthDecode(Scanning, Generic[RunT]):
    """`BlockRunLengthDecode[dtype, block_size, runs_per_thread](values, lengths, storage=...)` expands blocked runs.

    Lengths and offsets are Int32, or of the second type of a pair. No barrier is needed between two calls.
    """

    runs_per_thread: ClassVar[int]
    """How many runs each thread has."""
    algorithm = BlockRunLengthDecodeAlgorithm.SCAN

    _parameters = ("dtype", "block_size", "runs_per_thread")
    _takes_pair = True

    @classmethod
    def _offset_type(cls) -> type[Integer]:
        kind = cls.value_dtype or Int32
        if not issubclass(kind, Integer) or kind.width < 8:
            raise TypeError(f"the offsets of runs are integers of 8 bits or more, not {kind.__name__}.")
        return kind

    @classmethod
    def _summed_type(cls) -> type[Integer]:
        return cls._offset_type() if cls._offset_type().width >= 32 else Int32

    @classmethod
    def _run_type(cls) -> type:
        return Struct["start" : cls._summed_type(), "value" : cls.dtype]

    @classmethod
    def _slot_bytes(cls) -> int:
        return tile_bytes(cls._tile(), cls._run_type())

    @classmethod
    def _offsets(cls, value: Value, name: str) -> list[Integer]:
        cls._check_brackets()
        return [cls._summed_type()(each) for each in integers(value, name, cls.runs_per_thread)]

    def __new__(  # type: ignore[misc]
        cls, values: Value, lengths: Value, *, storage: Shared, decoded_items_per_thread: int = 1, offset: IntLike = 0,
        default: Given = 0,
    ) -> Decoded[RunT]:  # fmt: skip
        """Expand one window: `init_with_run_lengths`, and then its `decode`."""
        decoder = cls.init_with_run_lengths(values, lengths, storage=storage)
        return decoder.decode(decoded_items_per_thread=decoded_items_per_thread, offset=offset, default=default)

    @classmethod
    def init_with_run_lengths(cls, values: Value, lengths: Value, *, storage: Shared) -> RunDecoder[RunT]:
        """A decoder of runs that have these lengths, from 0 up."""
        starts, total = cls._sums(cls._offsets(lengths, "lengths"), storage)
        cls._group().sync()
        return cls.init_with_run_offsets(values, starts, storage=storage, total=total)

    @classmethod
    def init_with_run_offsets(
        cls, values: Value, offsets: Value, *, storage: Shared, total: IntLike | None = None
    ) -> RunDecoder[RunT]:
        """A decoder of runs that start at these offsets, which never fall. The last ends at `total`, or never."""
        starts, run, kind = cls._offsets(offsets, "offsets"), cls._run_type(), cls._offset_type()
        end = kind((1 << kind.width - bool(kind.signed)) - 1 if total is None else integer(total, "total"))
        runs = tuple(map(run, starts, cls._items(values).values))
        return RunDecoder(cls._group(), Slots(cls._storage(storage)["slots"], run, cls._tile()), runs, end)
