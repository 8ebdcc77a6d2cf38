"""Collectives against NumPy's reductions and running totals."""

import functools
import itertools
import re

import numpy as np
import pytest

import flydsl.expr as fx
from support.lanewise import DTYPES, assert_same, evaluate, traced

WAVES = {"gfx942": 64, "gfx1030": 32, "gfx1201": 32}
THREADS = 128
ADD, MUL, MAX, MIN = fx.ReductionOp
UFUNCS = {ADD: np.add, MUL: np.multiply, MAX: np.maximum, MIN: np.minimum}


def numbers(dtype, *shape):
    """Integers that overflow when combined, or floats whose sums and products are exact in any order."""
    rng = np.random.default_rng(1)
    if np.dtype(dtype).kind == "f":
        return rng.choice([-2, -1, -0.5, 0.5, 1, 2], shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype) | 1


def scans(values, op, width, init=None):
    """The inclusive scan, the exclusive scan and the total of each `width` values."""
    groups, dtype = values.reshape(-1, width), values.dtype
    limits = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    start = {ADD: 0, MUL: 1, MAX: limits[0], MIN: limits[1]}[op] if init is None else init
    running = UFUNCS[op].accumulate(np.insert(groups, 0, start, axis=1), axis=1, dtype=dtype)
    total = UFUNCS[op].reduce(groups, axis=1, dtype=dtype).repeat(width)
    return [each.reshape(values.shape) for each in (running[:, 1:], running[:, :-1], total)]


@pytest.mark.parametrize(
    ("arch", "dtype"),
    [*itertools.product(WAVES, ["i4", "f4"]), ("gfx942", "u4"), ("gfx942", "u1"), ("gfx1201", "i8"), ("gfx942", "f8")],
)
def test_waves_of_every_width(run, arch, dtype):
    values = numbers(dtype, THREADS)
    widths = [2**bits for bits in range(WAVES[arch].bit_length())]
    cases = [*((ADD, width) for width in widths), (MUL, 8), (MAX, 32), (MIN, WAVES[arch])]

    def body(x):
        return {
            (op, width): [
                *fx.coop.warp_scan_with_aggregate(x, op, width=width),
                fx.coop.warp_reduce(x, op, width=width),
            ]
            for op, width in cases
        } | {"whole": [fx.coop.warp_sum(x), fx.coop.universal.warp_sum(x)]}

    expected = {case: np.stack(scans(values, *case), axis=1)[:, [0, 1, 2, 2]] for case in cases}
    expected["whole"] = scans(values, ADD, WAVES[arch])[2][:, None]
    assert_same(evaluate(run, body, values, arch=arch), expected)


@pytest.mark.parametrize("arch", WAVES)
def test_a_wave_of_words_stays_out_of_the_lds_unit(arch):
    def listing(coop):
        def body(array):
            x = array[fx.thread_idx.x]
            array[fx.thread_idx.x] = coop.warp_max(x) + coop.warp_exclusive_sum(x)

        return traced(body, arch).assembly

    assert not re.search(r"\bds_", listing(fx.coop))
    assert re.search(r"\bds_", listing(fx.coop.universal))


@fx.struct
class Line:
    """`x -> slope * x + offset`. Composing these is associative, but their order matters."""

    slope: fx.Int32
    offset: fx.Int32


def then(first, second):
    return Line(first.slope * second.slope, first.offset * second.slope + second.offset)


def composed(slopes, offsets, width):
    """The offsets of the running compositions."""
    running = offsets.reshape(-1, width).copy()
    for at in range(1, width):
        running[:, at] += running[:, at - 1] * slopes.reshape(-1, width)[:, at]
    return running


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
def test_a_users_operator_sees_the_threads_in_order(run, arch):
    slopes, offsets = numbers("i4", 2, THREADS)

    def body(slope, offset):
        line, same, allocator = Line(slope, offset), Line(1, 0), fx.SharedAllocator()
        reduce, scan = fx.coop.BlockReduce[Line, THREADS], fx.coop.BlockScan[Line, THREADS]

        def storage():
            return allocator.allocate(scan.SharedStorage).peek()

        found = {
            "wave": fx.coop.warp_reduce(line, then, width=16),
            "partial wave": fx.coop.warp_reduce(line, then, width=16, valid_items=5),
            "wave scan": fx.coop.warp_inclusive_scan(line, then, width=16),
            "block": reduce(line, then, storage=storage()),
            "partial block": reduce(line, then, storage=storage(), valid_items=fx.block_dim.x - 91),
            "inclusive": scan.inclusive(line, then, storage=storage()),
            "exclusive": scan.exclusive(line, then, storage=storage(), identity=same),
            "seeded": scan.exclusive(line, then, storage=storage(), init=same),
        }
        return {name: each.offset for name, each in found.items()}

    wave, (block,) = composed(slopes, offsets, 16), composed(slopes, offsets, THREADS)
    expected = {"wave": wave[:, -1].repeat(16), "partial wave": wave[:, 4].repeat(16), "wave scan": wave.ravel()}
    expected |= {"block": block[-1], "partial block": block[36], "inclusive": block}
    expected["exclusive"] = expected["seeded"] = np.insert(block[:-1], 0, 0)
    assert_same(evaluate(run, body, slopes, offsets, arch=arch), expected)


def test_the_other_forms_for_waves(run):
    items = numbers("i4", THREADS, 6)
    heads = np.random.default_rng(2).random(THREADS) < 0.2
    heads[::16] = True

    def larger(a, b):
        if a > b:
            return a
        return b

    larger.identity = lambda dtype: dtype(-(2**31))

    def body(head, tail, *row):
        coop, x, vector = fx.coop, row[0], fx.Vector.from_elements(row)
        return {
            "runs": coop.warp_exclusive_scan(vector, ADD, width=4, init=9),
            "list": coop.warp_min(list(row), width=4),
            "vectors": coop.WarpReduce[fx.Vector[fx.Int32, 6], 4].sum(vector),
            "class": coop.WarpScan[fx.Int64, 8].inclusive_sum(x),
            "branching": coop.warp_reduce(x, larger, width=8),
            "partial": [
                coop.warp_sum(x, width=8, valid_items=3),
                coop.warp_scan_with_aggregate(x, ADD, width=8, valid_items=3)[2],
            ],
            "partial scan": coop.warp_exclusive_scan(x, larger, width=8, valid_items=3),
            "any": coop.warp_reduce(x > 2**30, ADD, width=4),
            "broadcast": coop.warp_broadcast(x, 2, width=8),
            "segments": [
                coop.warp_head_segmented_sum(x, head, width=16),
                coop.warp_tail_segmented_sum(x, tail, width=16),
            ],
            "batched": coop.warp_sum_batched(row[:4], width=4),
            "blocked": coop.WarpReduceBatched[fx.Int32, 2, 6].sum_to_blocked(vector),
            "striped": coop.warp_sum_batched_to_striped(vector, width=2),
        }

    def totals(width):
        return items.reshape(-1, width, 6).sum(axis=1, dtype=np.int32)

    x, ends = items[:, 0], np.flatnonzero(np.roll(heads, -1))
    to_the_end = [x[at : ends[ends >= at][0] + 1].sum(dtype=np.int32) for at in range(THREADS)]
    expected = {
        "runs": scans(items, ADD, 24, init=9)[1],
        "list": scans(items, MIN, 24)[2][:, 0],
        "vectors": totals(4).repeat(4, axis=0),
        "class": scans(x.astype(np.int64), ADD, 8)[0],
        "branching": scans(x, MAX, 8)[2],
        "partial": scans(x, ADD, 8)[0][2::8].repeat(8)[:, None],
        "partial scan": np.where(np.arange(THREADS) % 8 < 3, scans(x, MAX, 8)[1], x),
        "any": scans(x, MAX, 4)[2] > 2**30,
        "broadcast": x[2::8].repeat(8),
        "segments": np.array(to_the_end)[:, None],
        "batched": totals(4)[:, :4].ravel(),
        "blocked": totals(2).reshape(THREADS, 3),
        "striped": totals(2).reshape(-1, 3, 2).transpose(0, 2, 1).reshape(THREADS, 3),
    }
    flags = [each.astype(np.int32) for each in (heads, np.roll(heads, -1))]
    assert_same(evaluate(run, body, *flags, *np.ascontiguousarray(items.T)), expected)


@pytest.mark.parametrize(
    ("arch", "block", "dtype"),
    [
        ("gfx942", (1, 1, 1), "i4"),
        ("gfx942", (16, 1, 1), "f4"),
        ("gfx942", (192, 1, 1), "u1"),
        ("gfx942", (32, 4, 8), "i4"),
        ("gfx1030", (32, 1, 1), "i4"),
        ("gfx1201", (8, 6, 2), "f4"),
        ("gfx1201", (256, 1, 1), "i8"),
    ],
)
def test_blocks(run, arch, block, dtype):
    threads = int(np.prod(block))
    items, valid = numbers(dtype, threads, 3), threads * 2 // 3
    x = items[:, 0]

    def body(*row):
        params, allocator = (DTYPES[np.dtype(dtype)], fx.known_block_size()), fx.SharedAllocator()
        reduce, scan = fx.coop.BlockReduce[params], fx.coop.BlockScan[params]
        raking = fx.coop.universal.BlockReduce[(*params, fx.coop.BlockReduceAlgorithm.RAKING)]
        storage = allocator.allocate(scan.SharedStorage).peek()
        calls = {
            "sum": functools.partial(reduce.sum, row),
            "min": functools.partial(raking, row[0], MIN),
            "partial": functools.partial(reduce, row[0], ADD, valid_items=valid),
            "inclusive": functools.partial(scan.inclusive_sum, fx.Vector.from_elements(row), init=3),
            "exclusive": functools.partial(scan.exclusive_with_aggregate, row[0], MAX),
            "carried": functools.partial(scan.exclusive_sum, row, prefix_callback=lambda total: total + total),
            "partial scan": functools.partial(scan.inclusive_sum_with_aggregate, row[0], valid_items=valid),
        }
        found = {}
        for name, call in calls.items():
            found[name] = call(storage=storage)
            fx.barrier()
        return found

    total = items.sum(dtype=dtype)
    expected = {
        "sum": total,
        "min": x.min(),
        "partial": x[:valid].sum(dtype=dtype),
        "inclusive": scans(items, ADD, items.size, init=3)[0],
        "exclusive": np.stack(scans(x, MAX, threads)[1:], axis=1),
        "carried": scans(items, ADD, items.size, init=np.add(total, total))[1],
        "partial scan": np.stack(scans(x * (np.arange(threads) < valid), ADD, threads)[::2], axis=1),
    }
    assert_same(evaluate(run, body, *np.ascontiguousarray(items.T), arch=arch, block=block), expected)


def test_a_callback_can_keep_a_running_total(run):
    class Running:
        def __init__(self):
            self.total = fx.Int32(0)

        def __call__(self, tile_total):
            before = self.total
            self.total += tile_total
            return before

    def body(*tiles):
        scan, running, found = fx.coop.BlockScan[fx.Int32, THREADS], Running(), []
        storage = fx.SharedAllocator().allocate(scan.SharedStorage).peek()
        for tile in tiles:
            found.append(scan.inclusive_sum(tile, storage=storage, prefix_callback=running))
            fx.barrier()
        return {"scan": found}

    tiles = numbers("i4", 3, THREADS)
    assert_same(evaluate(run, body, *tiles), {"scan": scans(tiles, ADD, tiles.size)[0].T})


@pytest.mark.parametrize(
    ("mistake", "error", "text"),
    [
        (lambda x: fx.coop.warp_sum(x, width=24), ValueError, "power of two"),
        (lambda x: fx.coop.warp_reduce(x, "add"), TypeError, "fx.ReductionOp"),
        (lambda x: fx.coop.warp_sum(x, valid_items=65), ValueError, "from 0 to 64"),
        (lambda x: fx.coop.BlockScan[fx.Int32, 96], ValueError, "whole waves"),
        (lambda x: fx.coop.BlockReduce[fx.Int32, 128].sum(x, storage=None), ValueError, "known_block_size"),
        (lambda x: fx.coop.BlockReduce.sum(x, storage=None), TypeError, "block size first"),
    ],
)
def test_mistakes(mistake, error, text):
    with pytest.raises(error, match=text):
        traced(lambda array: mistake(array[0]))
