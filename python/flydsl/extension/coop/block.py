"""Reductions and scans over a block. Each wave works on its own, and the waves' totals meet in LDS."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

from flydsl.compiler.jit_function import jit
from flydsl.expr import arith
from flydsl.expr._composite import Struct
from flydsl.expr._elementwise import select
from flydsl.expr._storage import Array, Storage
from flydsl.expr._vector import ReductionOp
from flydsl.expr.gpu import barrier, known_block_size, num_warp_threads, thread_idx
from flydsl.expr.numeric import Int32, Uint32
from flydsl.extension.coop._operands import Items, Operator, Prefix, like, valid_count
from flydsl.extension.coop._wave import Wave
from flydsl.trace.state import current_kernel

__all__ = ["BlockReduce", "BlockReduceAlgorithm", "BlockScan", "BlockScanAlgorithm"]


class BlockReduceAlgorithm(enum.Enum):
    """Upstream's choices. All give the code of WARP_REDUCTIONS here."""

    RAKING = "raking"
    RAKING_COMMUTATIVE_ONLY = "raking_commutative_only"
    WARP_REDUCTIONS = "warp_reductions"
    WARP_REDUCTIONS_NONDETERMINISTIC = "warp_reductions_nondeterministic"


class BlockScanAlgorithm(enum.Enum):
    """Upstream's choices. All give the code of WARP_SCANS here."""

    RAKING = "raking"
    RAKING_MEMOIZE = "raking_memoize"
    WARP_SCANS = "warp_scans"


@jit
def _store_if(condition: Any, slots: Any, index: Any, value: Any) -> None:
    if condition:
        slots[index] = value


@jit
def _store_answer(thread: Any, threads: int, slots: Any, callback: Callable[[Any], Any], total: Any) -> None:
    if thread < threads:
        _store_if(thread == 0, slots, 0, like(total, callback(total)))


class _BlockCollective:
    dtype: ClassVar[Any] = None
    algorithm: ClassVar[enum.Enum]
    block_size: ClassVar[tuple[int, int, int]]
    block_threads: ClassVar[int]
    warp_threads: ClassVar[int]
    num_warps: ClassVar[int]
    SharedStorage: ClassVar[Any]
    _only_shuffles: ClassVar[bool] = False

    def __class_getitem__(cls: Any, params: Any) -> Any:
        if not isinstance(params, tuple) or len(params) not in (2, 3):
            raise TypeError(f"write {cls.__name__}[dtype, block_size] or {cls.__name__}[dtype, block_size, algorithm].")
        dtype, size, algorithm = (*params, None)[:3]
        size = tuple(size) if isinstance(size, (tuple, list)) else (size, 1, 1)
        if len(size) != 3 or not all(isinstance(each, int) and each > 0 for each in size):
            raise TypeError(f"`block_size` is a positive int or three of them, known at compile time, not {params[1]}.")
        if algorithm is not None and type(algorithm) is not type(cls.algorithm):
            raise TypeError(f"the algorithm is a member of fx.coop.{type(cls.algorithm).__name__}, not {algorithm!r}.")
        threads, wave = math.prod(size), num_warp_threads()
        if threads % wave and wave % threads:
            raise ValueError(f"{cls.__name__} needs whole waves of {wave} threads, or a power of two, not {threads}.")
        return _specialised(cls, dtype, size, algorithm or cls.algorithm, min(threads, wave))

    @classmethod
    def _start(cls, value: Any, op: Any, identity: Any, valid_items: Any) -> tuple[Items, Operator, Any, Any]:
        """The items, the operator, the thread's number, and how many threads count."""
        if cls.dtype is None:
            raise TypeError(f"give the item type and the block size first: {cls.__name__}[fx.Float32, 256].")
        kernel = current_kernel(cls.__name__)
        if (kernel.block_size or kernel.block_size_may_come) and math.prod(known_block_size()) != cls.block_threads:
            raise ValueError(
                f"{cls.__name__} is used in a block of {kernel.block_size}. Give it fx.known_block_size()."
            )
        items = Items(value, cls.dtype)
        if items.is_run and valid_items is not None:
            raise TypeError("`valid_items` needs one item from each thread. Replace the others with the identity.")
        x, y, z = (Uint32(at if size > 1 else 0) for at, size in zip(thread_idx, cls.block_size, strict=True))
        thread = x + (y + z * cls.block_size[1]) * cls.block_size[0]
        return items, Operator.of(op, items.first, identity), thread, valid_count(valid_items, cls.block_threads)

    @classmethod
    def _slots(cls, storage: Any) -> Any:
        storage = storage.peek() if isinstance(storage, Storage) else storage
        if getattr(getattr(storage, "slots", None), "size", 0) < cls.num_warps:
            raise TypeError(f"`storage` must be the allocated {cls.__name__}.SharedStorage, not {storage!r}.")
        return storage.slots

    @classmethod
    def _exchange(cls, total: Any, thread: Any, storage: Any) -> list[Any]:
        """Every wave's total, given this wave's in its last lane."""
        slots, width = cls._slots(storage), cls.warp_threads
        _store_if(thread % width == width - 1, slots, thread // width, total)
        barrier()
        return [slots[wave] for wave in range(cls.num_warps)]


@functools.cache
def _specialised(generic: Any, dtype: Any, size: tuple[int, ...], algorithm: enum.Enum, width: int) -> type:
    threads = math.prod(size)
    facts = {"dtype": dtype, "algorithm": algorithm, "block_size": size, "block_threads": threads}
    facts |= {"warp_threads": width, "num_warps": threads // width}
    facts["SharedStorage"] = Struct["slots" : Array[dtype, threads // width]]  # type: ignore[misc]
    return type(f"{generic.__name__}[{dtype.__name__}, {threads}, {algorithm.name}]", (generic,), facts)


class BlockReduce(_BlockCollective):
    """`BlockReduce[dtype, block_size](value, op, storage=...)` gives every thread the combination of all items."""

    algorithm = BlockReduceAlgorithm.WARP_REDUCTIONS

    def __new__(cls, value: Any, op: Any, *, storage: Any, valid_items: Any = None, identity: Any = None) -> Any:
        items, op, thread, count = cls._start(value, op, identity, valid_items)
        width = cls.warp_threads
        in_wave = None if count is None else arith.min(arith.max(count - Int32(thread & -width), 0), width)
        total = Wave(cls._only_shuffles, cls.dtype).reduce(items.values, op, width=width, valid_items=in_wave)
        total, *others = [total] if cls.num_warps == 1 else cls._exchange(total, thread, storage)
        for wave, each in enumerate(others, 1):
            total = op(total, each) if count is None else select(count > wave * width, op(total, each), total)
        return total

    @classmethod
    def sum(cls, value: Any, *, storage: Any, valid_items: Any = None, identity: Any = None) -> Any:
        return cls(value, ReductionOp.ADD, storage=storage, valid_items=valid_items, identity=identity)


def _scan_method(is_inclusive: bool, *, is_sum: bool, with_aggregate: bool) -> Any:
    def scan(cls: type[BlockScan], value: Any, op: Any, **options: Any) -> Any:
        inclusive, exclusive, total = cls._scan(value, op, **options)
        result = inclusive if is_inclusive else exclusive
        return (result, total) if with_aggregate else result

    return classmethod(functools.partial(scan, op=ReductionOp.ADD) if is_sum else scan)


class BlockScan(_BlockCollective):
    """`BlockScan[dtype, block_size].inclusive(value, op, storage=...)`: a running combination, in thread order."""

    algorithm = BlockScanAlgorithm.WARP_SCANS

    inclusive = _scan_method(True, is_sum=False, with_aggregate=False)
    exclusive = _scan_method(False, is_sum=False, with_aggregate=False)
    inclusive_sum = _scan_method(True, is_sum=True, with_aggregate=False)
    exclusive_sum = _scan_method(False, is_sum=True, with_aggregate=False)
    inclusive_with_aggregate = _scan_method(True, is_sum=False, with_aggregate=True)
    exclusive_with_aggregate = _scan_method(False, is_sum=False, with_aggregate=True)
    inclusive_sum_with_aggregate = _scan_method(True, is_sum=True, with_aggregate=True)
    exclusive_sum_with_aggregate = _scan_method(False, is_sum=True, with_aggregate=True)

    @classmethod
    def _scan(
        cls,
        value: Any,
        op: Any,
        *,
        storage: Any,
        init: Any = None,
        identity: Any = None,
        valid_items: Any = None,
        prefix_callback: Callable[[Any], Any] | None = None,
    ) -> tuple[Any, Any, Any]:
        if init is not None and prefix_callback is not None:
            raise ValueError("`init` and `prefix_callback` both give the scan's start. Pass one of them.")
        items, op, thread, count = cls._start(value, op, identity, valid_items)
        if count is not None:
            if op.identity is None:
                raise TypeError("`valid_items` replaces the other items with the operator's identity. Pass `identity`.")
            items = Items(select(Int32(thread) < count, items.first, op.identity), cls.dtype)
        lanes = Wave(cls._only_shuffles).lanes(items.first, op, cls.warp_threads)
        running = lanes.scan(op.fold(items.values), op)
        totals = [lanes.last(running)] if cls.num_warps == 1 else cls._exchange(running, thread, storage)
        total = op.fold(totals)
        if prefix_callback is not None:
            init = cls._ask(prefix_callback, total, thread, storage)
        before_wave = op.join(Prefix.given(init, items.first), cls._earlier_waves(totals, op, thread))
        inclusive, exclusive = items.scanned(op, op.join(before_wave, lanes.before(running)))
        inclusive[-1] = op.after(before_wave, running)
        return items.packed(inclusive), items.packed(exclusive), total

    @classmethod
    def _earlier_waves(cls, totals: list[Any], op: Operator, thread: Any) -> Prefix:
        if len(totals) == 1:
            return Prefix(exists=False)
        running = prefix = totals[0]
        for wave in range(2, len(totals)):
            running = op(running, totals[wave - 1])
            prefix = select(thread >= wave * cls.warp_threads, running, prefix)
        return Prefix(prefix, thread >= cls.warp_threads)

    @classmethod
    def _ask(cls, callback: Callable[[Any], Any], total: Any, thread: Any, storage: Any) -> Any:
        """The first wave calls back with the block's total. The answer of its first lane goes to every thread."""
        slots = cls._slots(storage)
        barrier()
        _store_answer(thread, cls.warp_threads, slots, callback, total)
        barrier()
        return slots[0]
