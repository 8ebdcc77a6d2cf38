"""The threads that share a row.

An operation is written once, for either kind of row: one that its threads keep in registers, so that it is read only
once, or one of any length and stride, which they go over again for each step. It reads and computes `Elements`.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.extension.coop._lanes import DataParallelLanes
from flydsl.kernels.blocks import lanes
from flydsl.kernels.blocks.lanes import Floats, Int, joined, larger
from flydsl.kernels.blocks.window import Window, address, is_given, masked, own_batch, steps_of
from flydsl.kernels.calling.operands import REACH
from flydsl.kernels.ops.rows.tiles import FEWEST_THREADS, ROW_BLOCK, Sizes
from flydsl.runtime.devices import default_target

Values = fx.Numeric | fx.Vector
Elements = Callable[[Int], Floats]  # the values at one of a thread's places, which only the `Row` can make sense of


class Combine(Protocol):
    def __call__(self, a: Floats, b: Floats, /) -> Floats: ...


def lanes_of(values: fx.Vector, combine: Combine) -> fx.Numeric:
    """Combine the lanes of a vector."""
    if combine is larger or values.numel <= 2:
        return functools.reduce(combine, values)
    return lanes_of(combine(values[: values.numel // 2], values[values.numel // 2 :]), combine)


class Row(Generic[Floats]):
    """The 2 ** `shift` neighbouring threads that share a row. If they are more than a wave, they are the block.

    `like`, and every other matrix, has the modes (batch, row, element).
    """

    def __init__(self, like: fx.Tensor, shift: fx.Int32, sizes: Sizes) -> None:
        lanes.promise_below_32(shift)
        self.threads, self.most_threads, self.lds = 1 << shift, sizes.most_threads, fx.SharedAllocator()
        self.first, self.own = fx.block_idx.x * fx.max(ROW_BLOCK >> shift, 1), fx.thread_idx.x >> shift
        self.lane = fx.thread_idx.x & (self.threads - 1)
        _, rows, self.size = like.shape.unpack()
        self.length = (self.own < rows - self.first).select(self.size, 0)  # a row past the last is empty

    def read(self, matrix: fx.Tensor) -> Elements[Floats]:
        raise NotImplementedError

    def read_vector(self, vector: fx.Tensor) -> Elements[Floats]:
        """One that all rows share. If the call has left it out, it gives zeros."""
        raise NotImplementedError

    def write(self, matrix: fx.Tensor, result: Elements[Floats]) -> None:
        raise NotImplementedError

    def own_part(self, terms: Sequence[Elements[Floats]], combine: Combine, neutral: float | None) -> list[fx.Numeric]:
        raise NotImplementedError

    def in_wave(self, values: list[fx.Numeric], combine: Combine) -> list[fx.Numeric]:
        """Unlike `fx.coop.warp_reduce`, this takes its width at run time."""
        wave = DataParallelLanes(None)
        for distance in wave.distances():
            if distance < FEWEST_THREADS or distance < self.threads:
                values = [combine(each, wave.other_half(each, distance, fx.Float32(0.0))) for each in values]
        return values

    def reduce(self, terms: Sequence[Elements[Floats]], combine: Combine, neutral: float | None) -> list[fx.Numeric]:
        """Combine each term over the row, and give all its threads the results.

        With no `neutral`, the terms do no harm where all that was read is zero.
        """
        wave, thread = fx.num_warp_threads(), fx.thread_idx.x
        values = self.in_wave(self.own_part(terms, combine, neutral), combine)
        partials = [self.lds.allocate(fx.Array[fx.Float32, self.most_threads // wave]).peek() for _ in terms]
        if self.threads > wave:
            if thread % wave == 0:
                for each, value in zip(partials, values, strict=True):
                    each[thread // wave] = value
            lanes.lds_barrier()
            values = [combine(each[0], each[1]) for each in partials]
            for other in range(2, self.threads // wave):
                values = [combine(value, each[other]) for each, value in zip(partials, values, strict=True)]
        return values

    def means(self, *terms: Elements[Floats], keeps_zero: bool = False) -> list[fx.Numeric]:
        totals = self.reduce(terms, operator.add, None if keeps_zero else 0.0)
        return [total * lanes.intrinsic("rcp", fx.Float32, fx.Float32(self.size)) for total in totals]


class HeldRow(Row[fx.Vector]):
    """Each thread has `share` elements in registers, from 128-bit loads. A place is the number of such a load."""

    def __init__(self, like: fx.Tensor, shift: fx.Int32, sizes: Sizes, share: int) -> None:
        super().__init__(like, shift, sizes)
        self.width = 128 // like.dtype.width
        self.starts = [16 * (self.lane + turn * self.threads) for turn in range(share // self.width)]
        self.inside = [start < self.length * (16 // self.width) for start in self.starts]

    def offsets(self, scale: int = 1) -> list[fx.Int32]:
        return [masked(scale * start, inside) for start, inside in zip(self.starts, self.inside, strict=True)]

    def locate(self, matrix: fx.Tensor) -> tuple[Window, list[fx.Int32]]:
        """From the block's first row on. This one is near it, so a masked offset stays out of reach."""
        matrix = own_batch(matrix)
        near = (self.length > 0).select(self.own * steps_of(matrix)[0], 0)
        return Window(address(matrix, self.first, 0)), [offset + near for offset in self.offsets()]

    def read(self, matrix: fx.Tensor) -> Elements[fx.Vector]:
        window, offsets = self.locate(matrix)
        values = [window.load(offset, self.width).to(fx.Float32) for offset in offsets]
        return lambda turn: values[turn]

    def read_vector(self, vector: fx.Tensor) -> Elements[fx.Vector]:
        window, count = Window(fx.get_iter(vector), is_given(vector).select(REACH, 0)), 128 // vector.dtype.width
        loads = self.width // count  # 2 for a vector of f32 that goes with rows of 16 bits
        values = [
            joined([window.load(offset + 16 * at, count) for at in range(loads)]).to(fx.Float32)
            for offset in self.offsets(loads)
        ]
        return lambda turn: values[turn]

    def write(self, matrix: fx.Tensor, result: Elements[fx.Vector]) -> None:
        window, offsets = self.locate(matrix)
        for turn, offset in enumerate(offsets):
            window.store(offset, result(turn))

    def own_part(
        self, terms: Sequence[Elements[fx.Vector]], combine: Combine, neutral: float | None
    ) -> list[fx.Numeric]:
        def part(term: Elements[fx.Vector]) -> fx.Numeric:
            values = [term(turn) for turn in range(len(self.inside))]
            if neutral is None:
                return lanes_of(functools.reduce(combine, values), combine)
            pairs = zip(self.inside, values, strict=True)
            return functools.reduce(combine, [flag.select(lanes_of(each, combine), neutral) for flag, each in pairs])

        return [part(term) for term in terms]


class StreamedRow(Row[fx.Numeric]):
    """Each step reads the row again, one element at a time. A place is the number of an element."""

    def read(self, matrix: fx.Tensor) -> Elements[fx.Numeric]:
        own = own_batch(matrix)
        return lambda at: fx.Float32(address(own, self.first + self.own, at).load())

    def read_vector(self, vector: fx.Tensor) -> Elements[fx.Numeric]:
        return lambda at: fx.Float32(address(vector, at).load()) if is_given(vector) else fx.Float32(0.0)

    def write(self, matrix: fx.Tensor, result: Elements[fx.Numeric]) -> None:
        own = own_batch(matrix)
        for at in range(self.lane, self.length, self.threads):
            address(own, self.first + self.own, at).store(own.dtype(result(at)))

    def own_part(
        self, terms: Sequence[Elements[fx.Numeric]], combine: Combine, neutral: float | None
    ) -> list[fx.Numeric]:
        values: list[fx.Numeric] = [fx.Float32(neutral or 0.0) for _ in terms]
        for at in range(self.lane, self.length, self.threads):
            values = [combine(value, term(at)) for value, term in zip(values, terms, strict=True)]
        return values


def own_row(like: fx.Tensor, shift: fx.Int32, sizes: Sizes, share: int) -> Row[Any]:
    """Its elements are vectors if it has a `share`, and else numbers."""
    sizes = sizes.on(default_target().family.name)
    return HeldRow(like, shift, sizes, share) if share else StreamedRow(like, shift, sizes)


def launch_by_rows(
    function: Callable[..., None], name: str, rows: fx.Tensor, others: Sequence[object], sizes: Sizes,
    aligned: fx.Int32, stream: fx.Stream,
) -> None:  # fmt: skip
    """Launch `function(rows, *others, shift, share)` as the kernel that suits the rows.

    With `aligned`, 128-bit loads can read every operand.
    """
    (batches, count, size), sizes = rows.shape.unpack(), sizes.on(default_target().family.name)

    def launch(share: int, per_thread: int) -> None:
        shift = lanes.log2_threads(fx.ceildiv(size, per_thread), FEWEST_THREADS, sizes.most_threads)
        grid, block = (fx.ceildiv(count, fx.max(ROW_BLOCK >> shift, 1)), batches), fx.max(1 << shift, ROW_BLOCK)
        kernel = flyc.kernel(function, name=f"{name}_{f'held_{share}' if share else 'streamed'}")
        limit = {"rocdl.flat_work_group_size": f"{ROW_BLOCK},{sizes.most_threads}"}
        kernel(rows, *others, shift, share, value_attrs=limit).launch(grid=grid, block=block, stream=stream)

    short, long = sizes.shares[0], sizes.shares[-1]
    if aligned == 0 or size > long * sizes.most_threads:
        launch(0, 8)
    elif long != short and size > short * ROW_BLOCK:
        launch(long, long)
    else:
        launch(short, short)
