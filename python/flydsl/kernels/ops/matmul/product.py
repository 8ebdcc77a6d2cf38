"""A batched matrix product of 16-bit floats, summed in f32."""

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.kernels.blocks.fragments import MatrixUnit, ReadAhead, matrix_unit
from flydsl.kernels.blocks.lanes import on_one_unit, uniform
from flydsl.kernels.blocks.pipeline import Loads, count_down
from flydsl.kernels.blocks.staging import Tile
from flydsl.kernels.blocks.window import Window, address, extent, is_given, masked, own_batch, steps_of
from flydsl.kernels.ops.matmul.tiles import BAND, tile_of
from flydsl.kernels.ops.matmul.tiles import Tile as Sizes
from flydsl.runtime.devices import default_target

Place = tuple[fx.Int32, fx.Int32]
Along = tuple[str | None, str | None]  # for `a` and `b`, the mode in which elements are neighbours
Sums = list[list[fx.Vector]]  # a lane's accumulators, by rows and then by columns


def own_bias(bias: fx.Tensor, corner: fx.Int32, columns: list[fx.Int32], width: int) -> list[fx.Numeric]:
    """That of `width` columns from each of `columns` on, or zeros if the bias is empty."""
    window, (step,), left = Window(address(bias, corner)), steps_of(bias), extent(bias, 0) - corner
    return [each for at in columns for each in window.load(masked(at * step, at < left), width).to(fx.Float32)]


def store(out: fx.Tensor, unit: MatrixUnit, corner: Place, own: list[Place], sums: Sums, width: int) -> None:
    """`own` has the lane's first row and column within the tile, for each run of `width` columns."""
    window, (step_m, step_n) = Window(address(out, *corner)), steps_of(out)
    rows, columns = (extent(out, mode) - corner[mode] for mode in (0, 1))
    for run, (top, column) in enumerate(own):
        start = masked(top * step_m + column * step_n, column < columns)
        for number, totals in enumerate(sums):
            for index, values in enumerate(zip(*totals[run * width :][:width], strict=True)):
                row = number * unit.size + index // 8 * 16 + index % 8
                window.store(masked(start + row * step_m, row < rows - top), fx.Vector.from_elements(values))


def own_place(rows: fx.Uint32, columns: fx.Uint32) -> Place:
    """This block's tile. Blocks go through `BAND` rows of tiles at a time, column by column.

    Those that run together then cover a square of the result, and find each other's operands in the caches. A
    quotient comes out in a vector register, where it would turn each load into a loop over the lanes.
    """
    number = fx.Uint32(fx.block_idx.x)
    first = number // columns // BAND * BAND
    column, row = divmod(number - first * columns, fx.min(rows - first, BAND))
    return uniform(fx.Int32(first + row)), uniform(fx.Int32(column))


def add_products(unit: MatrixUnit, tile: Sizes, a: Tile, b: Tile, columns: range, sums: Sums) -> Sums:
    """Those of the tiles in LDS. `columns` are the rows of `b` that the first lane reads."""
    steps, rows = range(0, tile.k, unit.depth), range(0, len(sums) * unit.size, unit.size)
    each_step = [*((b, at) for at in columns), *((a, at) for at in rows)]
    reads = ReadAhead(unit, [(*each, k) for k in steps for each in each_step], tile.ahead)
    for k in steps:
        parts, before, sums = [reads.take() if tile.ahead else unit.read(b, at, k) for at in columns], sums, []
        for at, totals in zip(rows, before, strict=True):
            if tile.ahead:
                sums.append(unit.product(reads.take(), parts, totals))
                fx.rocdl.sched_barrier(0)
            else:
                sums.append(unit.multiply(a, at, k, parts, totals))
    return sums


@flyc.kernel
def matmul_kernel(
    a: fx.Tensor,
    b: fx.Tensor,
    bias: fx.Tensor,
    out: fx.Tensor,
    partial: fx.Tensor | None,
    tile: fx.Constexpr[Sizes],
    along: fx.Constexpr[Along],
) -> None:
    """If `partial` is given, the grid's z runs over its shares of k, and their sums go there in place of `out`."""
    is_split = partial is not None and is_given(partial)
    a, b, out = (own_batch(each) for each in (a, b, out))
    (m, n), k = out.shape.unpack(), extent(a, 1)
    down, across = own_place(fx.ceildiv(fx.Uint32(m), tile.m), fx.ceildiv(fx.Uint32(n), tile.n))
    top, left, start = down * tile.m, across * tile.n, fx.Int32(0)
    if partial is not None and is_split:
        share = uniform(fx.Int32(fx.ceildiv(fx.ceildiv(fx.Uint32(k), tile.k), fx.Uint32(extent(partial, 0))))) * tile.k
        start = fx.min(fx.block_idx.z * share, k)
        k = fx.min(k - start, share)

    unit, lds = matrix_unit(a.dtype), fx.SharedAllocator()
    wave = fx.thread_idx.x // fx.num_warp_threads()
    own_m, own_n = tile.m // tile.waves_m, tile.n // tile.waves_n
    wave_m, wave_n = wave // tile.waves_n * own_m, wave % tile.waves_n * own_n
    # A lane has neighbouring columns where it can store them at once, so that a store fills whole cache lines.
    width = own_n // unit.size if along[0] else 1
    columns = range(width) if along[0] else range(0, own_n, unit.size)
    own = [(wave_m + unit.first_row, wave_n + unit.column * width + at) for at in columns[::width]]
    tile_a = Tile(lds, unit, a, (tile.m, tile.k), along[0], as_rows=True, first=wave_m)
    tile_b = Tile(lds, unit, b, (tile.n, tile.k), along[1], as_rows=False, first=wave_n, apart=width)

    def fetch(at: fx.Int32, offsets: list[list[fx.Int32]]) -> Loads:
        corners = address(a, top, start + at), address(b, left, start + at)
        return [tile_a.fetch(corners[0], offsets[0]), tile_b.fetch(corners[1], offsets[1])]

    def accumulate(_: fx.Int32, sums: Sums) -> Sums:
        return add_products(unit, tile, tile_a, tile_b, columns, sums)

    # Going backwards, only the first tile can stick out along k, and the loop needs no mask for that.
    last = fx.max(k - 1, 0) & -tile.k
    loads = fetch(last, [tile_a.offsets(m - top, k - last), tile_b.offsets(n - left, k - last)])
    offsets = [tile_a.offsets(m - top), tile_b.offsets(n - left)]
    biases = own_bias(bias, (start == 0).select(left, n), [column for _, column in own], width)
    sums = [[fx.Vector.filled(unit.size // 2, each, fx.Float32) for each in biases]] * (own_m // unit.size)
    sums = count_down([tile_a, tile_b], loads, last, tile.k, lambda at: fetch(at, offsets), accumulate, sums)
    if partial is not None and is_split:
        store(own_batch(partial), unit, (top, left), own, sums, width)
    else:
        store(out, unit, (top, left), own, sums, width)


@flyc.jit
def matmul(
    a: fx.Tensor,
    b: fx.Tensor,
    bias: fx.Tensor,
    out: fx.Tensor,
    partial: fx.Tensor,
    form: fx.Constexpr[str],
    along: fx.Constexpr[Along],
    stream: fx.Stream,
) -> None:
    """`out = a @ b.T + bias`, behind two batch modes. `along` tells for `a` and `b` where elements are neighbours."""
    family = default_target().family
    tile = tile_of(family.name, form)
    outer, inner, m, n = out.shape.unpack()
    grid = (fx.Int64(fx.ceildiv(m, tile.m)) * fx.ceildiv(n, tile.n), inner, outer)
    threads = tile.waves_m * tile.waves_n * family.wave_size
    kernel = matmul_kernel(a, b, bias, out, partial, tile, along, value_attrs=on_one_unit(tile.cu_mode))
    kernel.launch(grid=grid, block=threads, stream=stream)
