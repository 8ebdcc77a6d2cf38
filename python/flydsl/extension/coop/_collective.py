"""The base classes, which read what stands in the brackets of `WarpScan[...]` or `BlockScan[...]`."""

from __future__ import annotations

import enum
import functools
import math
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar, cast

from flydsl.expr._checks import check_group
from flydsl.expr._composite import Composite
from flydsl.expr._storage import Array, Empty, Storage
from flydsl.expr.gpu import known_block_size, lane_id, num_warp_threads, thread_idx
from flydsl.expr.numeric import Int32, Uint32
from flydsl.extension.coop._brackets import Brackets
from flydsl.extension.coop._group import Group
from flydsl.extension.coop._items import Items, known_int, type_of
from flydsl.extension.coop._lanes import DataParallelLanes, Lanes, checked_width
from flydsl.extension.coop._operators import Operator
from flydsl.extension.coop._types import Element, Item, Op, Shared, Value
from flydsl.trace.state import current_kernel

Kind = TypeVar("Kind", bound="Collective")

ONLY_SHUFFLES: ContextVar[bool] = ContextVar("only_shuffles", default=False)  # inside a function of `universal`
_OPEN: Any = None  # a fact that the brackets have not given


class Collective(metaclass=Brackets):
    """Brackets give a subclass, whose attributes say what it works on."""

    dtype: ClassVar[type] = _OPEN
    """The type of an item, or of a key."""
    key_dtype: ClassVar[type] = _OPEN
    """The same as `dtype`."""
    value_dtype: ClassVar[type | None] = None
    """The second of a pair of types."""
    items_per_thread: ClassVar[int] = _OPEN
    """How many items each thread has, if the brackets hold a count."""
    warp_threads: ClassVar[int] = _OPEN
    """The lanes that work together."""
    algorithm: ClassVar[enum.Enum] = _OPEN
    """The member of the class's `...Algorithm` that it uses, if it has one."""
    SharedStorage: ClassVar[type[Composite]] = cast("type[Composite]", Empty)
    """The type to allocate in LDS, and to pass as `storage`."""

    _parameters: ClassVar[tuple[str, ...]]  # those before the algorithm: the type, the threads, and perhaps a count
    _takes_pair: ClassVar[bool] = False
    _converts: ClassVar[bool] = True  # items of another type, which are otherwise refused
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
        facts = {**cls._about_types(dtype), **cls._about_threads(threads), "algorithm": algorithm or cls.algorithm}
        for name, count in zip(cls._parameters[2:], counts, strict=True):
            facts[name] = facts["items_per_thread"] = known_int(count, name, 1)
        return _specialised(cls, **facts)

    @classmethod
    def _about_types(cls, dtype: object) -> dict[str, object]:
        kinds = dtype if cls._takes_pair and isinstance(dtype, tuple) and len(dtype) == 2 else (dtype,)
        if not all(isinstance(each, type) for each in kinds):
            pair = ", or a pair of types" * cls._takes_pair
            raise TypeError(f"the `dtype` of {cls.__name__} is a type such as fx.Float32{pair}, not {dtype!r}.")
        return {"dtype": kinds[0], "key_dtype": kinds[0], "value_dtype": kinds[1] if len(kinds) == 2 else None}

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
    def _check_brackets(cls) -> None:
        if cls.warp_threads is None:
            threads = cls._parameters[1].replace("_", " ")
            raise TypeError(f"give the item type and the {threads} first: {cls._usage()}.")

    @classmethod
    def _storage(cls, storage: Shared | None) -> dict[str, Array]:
        """The fields of what a user allocated. Those of a larger collective of the same kind will do."""
        cls._check_brackets()
        found = storage.peek() if isinstance(storage, Storage) else storage
        fields = vars(found) if isinstance(found, Composite) else {}
        for name, kind in cls.SharedStorage._stored_fields():
            given = fields.get(name)
            is_short = issubclass(kind, Array) and not (
                isinstance(given, Array) and given.dtype is kind.dtype and given.size >= kind.size
            )
            if given is None or is_short:
                raise TypeError(
                    f"`storage` must be the allocated SharedStorage of {cls.__name__}, not {storage!r}. Write "
                    "storage=fx.SharedAllocator().allocate(collective.SharedStorage).peek()."
                )
        return fields

    @classmethod
    def _items(cls, value: Value) -> Items:
        cls._check_brackets()
        items = Items(value, cls.dtype, converts=cls._converts)
        if cls.items_per_thread not in (None, len(items.values)):
            raise ValueError(
                f"{cls.__name__} takes {cls.items_per_thread} items from each thread, not {len(items.values)}."
            )
        return items

    @classmethod
    def _columns(cls, keys: Value, values: Value | None) -> list[Items]:
        """The keys of a sort, and the values if it has any."""
        columns = [cls._items(keys)]
        if values is not None:
            if cls.dtype is not None and cls.value_dtype is None:
                raise TypeError(f"{cls.__name__} takes keys alone. For values, name both types: [(key, value), ...].")
            columns.append(Items(values, cls.value_dtype, converts=cls._converts))
            if len(columns[1].values) != len(columns[0].values):
                raise ValueError(f"a thread has {len(columns[0].values)} keys, but {len(columns[1].values)} values.")
        for column in columns:
            if len(kinds := {type_of(item).__name__ for item in column.values}) > 1:
                raise TypeError(
                    f"a thread's items must have one type, not {' and '.join(sorted(kinds))}. Convert them."
                )
        return columns

    @classmethod
    def _lanes(cls, *, suits_dpp: bool = True) -> Lanes:
        is_fast = suits_dpp and not (cls._only_shuffles or ONLY_SHUFFLES.get())
        return DataParallelLanes(cls.warp_threads) if is_fast else Lanes(cls.warp_threads)

    @classmethod
    def _lanes_for(cls, value: Item, op: Operator) -> Lanes:
        return cls._lanes(suits_dpp=DataParallelLanes.suits(value, op))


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
    def _group(cls) -> Group:
        cls._check_brackets()
        width = checked_width(cls.warp_threads)
        return Group(lane_id() & (width - 1), width, width)

    @classmethod
    def _start(cls, value: Value, op: Op[Element]) -> tuple[Items, Operator, Lanes]:
        items = cls._items(value)
        operator = Operator.of(op, items.first)
        return items, operator, cls._lanes_for(items.first, operator)


class BlockCollective(Collective):
    """It works on a whole block, which is a number of waves, or a power of two under one wave."""

    block_size: ClassVar[tuple[int, int, int]]
    """The block's threads along x, y and z."""
    block_threads: ClassVar[int]
    """How many those are in all."""
    num_warps: ClassVar[int]
    """The waves of the block."""

    _parameters: ClassVar[tuple[str, ...]] = ("dtype", "block_size")

    @classmethod
    def _about_threads(cls, threads: object) -> dict[str, object]:
        size: tuple[Any, ...] = tuple(threads) if isinstance(threads, (tuple, list)) else (threads, 1, 1)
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
        cls._check_brackets()
        kernel = current_kernel(cls.__name__)
        shape = known_block_size() if kernel.block_size or kernel.block_size_may_come else cls.block_size
        if math.prod(shape) != cls.block_threads:
            raise ValueError(
                f"{cls.__name__} is used in a block of {kernel.block_size}. Give it fx.known_block_size()."
            )
        x, y, z = (Uint32(at if size > 1 else 0) for at, size in zip(thread_idx, shape, strict=True))
        return x + (y + z * shape[1]) * shape[0]

    @classmethod
    def _group(cls) -> Group:
        return Group(Int32(cls._thread()), cls.block_threads, cls.warp_threads)


class WarpTile(WarpCollective):
    """Each lane holds `items_per_thread` items of its group's tile."""

    _parameters = ("dtype", "width", "items_per_thread")

    @classmethod
    def _all_lanes(cls) -> Lanes:
        """For moving items between lanes, of which the sanitizer checks that each has a thread."""
        check_group(cls.warp_threads, is_full=True)
        return cls._lanes()


class BlockTile(BlockCollective):
    """Each thread holds `items_per_thread` items of the block's tile."""

    _parameters = ("dtype", "block_size", "items_per_thread")
    _converts = False

    @classmethod
    def _tile(cls) -> int:
        return cls.block_threads * cls.items_per_thread
