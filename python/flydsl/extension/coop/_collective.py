"""The base classes, which read what stands in the brackets of `WarpScan[...]` or `BlockScan[...]`."""

from __future__ import annotations

import enum
import functools
import math
from contextvars import ContextVar
from typing import ClassVar, TypeVar, cast

from flydsl.expr._storage import Empty
from flydsl.expr.gpu import known_block_size, num_warp_threads, thread_idx
from flydsl.expr.numeric import Uint32
from flydsl.extension.coop._items import Item, Items, Value
from flydsl.extension.coop._lanes import DataParallelLanes, Lanes, checked_width
from flydsl.extension.coop._operators import Op, Operator
from flydsl.trace.state import current_kernel

Kind = TypeVar("Kind", bound="Collective")

ONLY_SHUFFLES: ContextVar[bool] = ContextVar("only_shuffles", default=False)  # inside a function of `universal`


class Collective:
    """Brackets give a subclass, whose attributes say what it works on."""

    dtype: ClassVar[type | None] = None
    items_per_thread: ClassVar[int | None] = None
    warp_threads: ClassVar[int | None] = None
    algorithm: ClassVar[enum.Enum | None] = None
    SharedStorage: ClassVar[type] = Empty

    _parameters: ClassVar[tuple[str, ...]]  # those before the algorithm: the type, the threads, and perhaps a count
    _only_shuffles: ClassVar[bool] = False

    def __class_getitem__(cls: type[Kind], params: object) -> type[Kind]:
        given = params if isinstance(params, tuple) else (params,)
        named = len(cls._parameters)
        fewest = 1 if cls._parameters[-1] == "width" else named
        if not fewest <= len(given) <= named + (cls.algorithm is not None):
            raise TypeError(f"write {cls._usage()}{', or add an algorithm' * (cls.algorithm is not None)}.")
        dtype, threads, *counts, algorithm = (*given, None, None)[: named + 1]
        if algorithm is not None and type(algorithm) is not type(cls.algorithm):
            raise TypeError(f"the algorithm is a member of fx.coop.{type(cls.algorithm).__name__}, not {algorithm!r}.")
        facts = {"dtype": dtype, **cls._about_threads(threads), "algorithm": algorithm or cls.algorithm}
        return _specialised(cls, **facts, items_per_thread=counts[0] if counts else None)

    @classmethod
    def _usage(cls) -> str:
        return f"{cls.__name__}[{', '.join(cls._parameters)}]"

    @classmethod
    def _about_threads(cls, threads: object) -> dict[str, object]:
        raise NotImplementedError

    @classmethod
    def _storage_type(cls) -> type:
        return Empty

    @classmethod
    def _lanes(cls, value: Item, op: Operator) -> Lanes:
        is_fast = not (cls._only_shuffles or ONLY_SHUFFLES.get()) and DataParallelLanes.suits(value, op)
        return DataParallelLanes(cls.warp_threads) if is_fast else Lanes(cls.warp_threads)


@functools.cache
def _specialised(generic: type[Kind], **facts: object) -> type[Kind]:
    shown = (facts["dtype"], facts.get("block_threads", facts["warp_threads"]), facts.get("items_per_thread"))
    words = [getattr(each, "__name__", str(each)) for each in shown if each is not None]
    words += [algorithm.name] if isinstance(algorithm := facts.get("algorithm"), enum.Enum) else []
    made = cast(type[Kind], type(f"{generic.__name__}[{', '.join(words)}]", (generic,), facts))
    made.SharedStorage = made._storage_type()
    return made


class WarpCollective(Collective):
    """It works on each group of `width` neighbouring lanes."""

    _parameters: ClassVar[tuple[str, ...]] = ("dtype", "width")

    @classmethod
    def _about_threads(cls, threads: object) -> dict[str, object]:
        return {"warp_threads": checked_width(threads)}

    @classmethod
    def _of_width(cls: type[Kind], width: int | None) -> type[Kind]:
        """For the `warp_` functions, whose items have the type and the number that they come with."""
        return _specialised(cls, dtype=None, warp_threads=checked_width(width))

    @classmethod
    def _items(cls, value: Value) -> Items:
        if cls.warp_threads is None:
            raise TypeError(f"give the item type and the width first: {cls._usage()}.")
        items = Items(value, cls.dtype)
        if cls.items_per_thread not in (None, len(items.values)):
            raise ValueError(
                f"{cls.__name__} takes {cls.items_per_thread} items from each lane, not {len(items.values)}."
            )
        return items

    @classmethod
    def _start(cls, value: Value, op: Op) -> tuple[Items, Operator, Lanes]:
        items = cls._items(value)
        operator = Operator.of(op, items.first)
        return items, operator, cls._lanes(items.first, operator)


class BlockCollective(Collective):
    """It works on a whole block, which is a number of waves, or a power of two under one wave."""

    block_size: ClassVar[tuple[int, int, int]]
    block_threads: ClassVar[int]
    warp_threads: ClassVar[int]
    num_warps: ClassVar[int]

    _parameters: ClassVar[tuple[str, ...]] = ("dtype", "block_size")

    @classmethod
    def _about_threads(cls, threads: object) -> dict[str, object]:
        size = tuple(threads) if isinstance(threads, (tuple, list)) else (threads, 1, 1)
        if len(size) != 3 or not all(isinstance(each, int) and each > 0 for each in size):
            raise TypeError(f"`block_size` is a positive int or three of them, known at compile time, not {threads}.")
        count, wave = math.prod(size), num_warp_threads()
        if count % wave and wave % count:
            raise ValueError(f"{cls.__name__} needs whole waves of {wave} threads, or a power of two, not {count}.")
        width = min(count, wave)
        return {"block_size": size, "block_threads": count, "warp_threads": width, "num_warps": count // width}

    @classmethod
    def _thread(cls) -> Uint32:
        """This thread's number in the block."""
        if cls.dtype is None:
            raise TypeError(f"give the item type and the block size first: {cls._usage()}.")
        kernel = current_kernel(cls.__name__)
        if (kernel.block_size or kernel.block_size_may_come) and math.prod(known_block_size()) != cls.block_threads:
            raise ValueError(
                f"{cls.__name__} is used in a block of {kernel.block_size}. Give it fx.known_block_size()."
            )
        x, y, z = (Uint32(at if size > 1 else 0) for at, size in zip(thread_idx, cls.block_size, strict=True))
        return x + (y + z * cls.block_size[1]) * cls.block_size[0]
