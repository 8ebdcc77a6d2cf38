"""The collectives that move, sort and count items, against NumPy. tests/fuzz_collectives.py tries many more forms."""

import functools
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl.extension.coop.block import _scanning
from flydsl.runtime.sanitizer import KernelFault, sanitize
from support import collectives as c
from support.collectives import Case
from support.lanewise import assert_same, evaluate, traced

WAVES = {"gfx942": 64, "gfx1201": 32}
CASES = [
    Case(c.transfer, "TRANSPOSE", width=16, valid=41, kind="i2"),
    Case(c.transfer, "STRIPED", width=4, count=3, valid=0),
    Case(c.transfer, "VECTORIZE", count=3, valid=500, kind="i1"),
    Case(c.transfer, "TRANSPOSE", threads=192, count=3, valid=100),
    Case(c.transfer, "WARP_TRANSPOSE_TIMESLICED", threads=128, kind="i8"),
    Case(c.exchange, "blocked_to_striped", "SHUFFLE", width=8, count=2, kind="f8"),
    Case(c.exchange, "scatter_to_striped", "SHARED", width=16, count=3),
    Case(c.exchange, "blocked_to_striped", "SHARED", width=1, threads=2, count=3, kind="u1"),
    Case(c.exchange, "blocked_to_warp_striped", count=3),
    Case(c.exchange, "scatter_to_striped_flagged", "WARP_TIME_SLICING", threads=128, kind="f2"),
    Case(c.warp_sort, "bitonic", count=3, kind="f4", threads=64),
    Case(c.warp_sort, "bitonic", width=4, count=2, pairs=True, valid=5, universal=True),
    Case(c.warp_sort, "merge", width=8, count=3, kind="f4", pairs=True),
    Case(c.warp_sort, "merge", width=4, count=2, kind="i8", pairs=True, custom=True, valid=7),
    Case(c.merge_sort, threads=192, count=2, kind="u4", descending=True, valid=300),
    Case(c.merge_sort, threads=128, count=1, pairs=True, custom=True, valid=99, fill=-1),
    Case(c.merge_sort, threads=128, count=2, kind="f8", pairs=True),
    Case(c.radix_sort, threads=128, count=2, kind="f2", pairs=True, descending=True, striped=True),
    Case(c.radix_sort, threads=8, count=3, bits=(13, 25), fields=True, pairs=True),
    Case(c.radix_rank, "BASIC", (3, 14), threads=192, count=2),
    Case(c.radix_rank, "MATCH", (0, 9), threads=192, count=2, prefix=True, descending=True, capacity=9),
    Case(c.radix_rank, "MEMOIZE", (0, 2), threads=64, count=1, kind="f4", extract=True, prefix=True),
    Case(c.top_k, "MERGE", 20, threads=64, count=1, pairs=True, largest=False, valid=50),
    Case(c.top_k, "AIR", 0, threads=64, count=2, kind="i1", valid=0),
    Case(c.top_k, "AIR", 70, threads=64, count=1, kind="i1"),
    Case(c.top_k, "MERGE", 9, threads=8, count=2, valid=5),
    Case(c.top_k, "AIR", 333, kind="f2", pairs=True, valid=901),
    Case(c.histogram, "SORT", 301, "u1"),
    Case(c.run_length, 3, 100, "u4", threads=128, count=2),
    Case(c.run_length, 2, 40, "i2", threads=32, count=1, from_starts=True),
    Case(c.shuffle, "up", given=3),
    Case(c.shuffle, "down"),
    Case(c.shuffle, "offset", 70),
    Case(c.shuffle, "rotate", -200, threads=192),
    Case(c.difference, "left", valid=77, kind="i1", widen=True),
    Case(c.difference, "right", given=3, valid=77),
    Case(c.discontinuity, "heads_and_tails", indexed=True),
    Case(c.discontinuity, "tails", given=1, count=1),
]


@pytest.mark.parametrize("arch", WAVES)
@pytest.mark.parametrize("case", CASES, ids=repr)
def test_against_numpy(run, case, arch):
    with sanitize():
        case.check(WAVES[arch], functools.partial(run, arch=arch))


@pytest.mark.parametrize("kind", ["i4", "f4"])
def test_sign_bits_do_not_crash_llvm(run, kind):
    """It did where a pair of words had their top bits changed and then met in selects. Marks would part the pair."""
    Case(c.top_k, "AIR", 300, kind=kind, valid=901).check(64, functools.partial(run, arch="gfx942"))


@pytest.mark.parametrize(
    "case",
    [
        Case(c.merge_sort, threads=320, count=1, pairs=True, kind="u8", valid=300),
        Case(c.radix_sort, threads=64, count=7, pairs=True, bits=(0, 3), kind="i8"),
        Case(c.run_length, 2, 150, threads=64, count=5, kind="f2"),
    ],
    ids=repr,
)
def test_a_tile_that_is_larger_than_its_storage(run, monkeypatch, case):
    monkeypatch.setattr(_scanning, "MOST_BYTES", 800)
    with sanitize():
        case.check(64, functools.partial(run, arch="gfx942"))


@fx.struct
class Record:
    is_odd: fx.Boolean
    weight: fx.Float64
    pair: fx.Vector[fx.Int16, 2]


def record(x):
    return Record((x & 1) != 0, fx.Float64(x) / 4, [fx.Int16(x), fx.Int16(-x)])


def numbers_of(records):
    """The number that each record was made of, if all its fields agree."""
    xs = [fx.Int32(each.weight * 4) for each in records]
    checks = [
        (r.is_odd == ((x & 1) != 0)) & (r.pair[0] == x) & (r.pair[1] == -x) for r, x in zip(records, xs, strict=True)
    ]
    return [is_right.select(x, -1) for is_right, x in zip(checks, xs, strict=True)]


class Records:
    """Memory of a user's own kind."""

    def __init__(self, numbers):
        self.numbers = numbers

    def __getitem__(self, index):
        return record(self.numbers[index])

    def __setitem__(self, index, item):
        (self.numbers[index],) = numbers_of([item])


def test_structs_of_any_fields(run):
    keys = np.random.default_rng(0).integers(1, 30, (64, 2), np.int32)

    def lighter(a, b):
        if a.weight < b.weight:  # noqa: SIM103 (a function that branches)
            return True
        return False

    def body(*row):
        coop, allocator, records = fx.coop, fx.SharedAllocator(), [record(x) for x in row]

        def call(kind, method, *arguments, **options):
            storage = allocator.allocate(kind.SharedStorage).peek()
            return (getattr(kind, method) if method else kind)(*arguments, storage=storage, **options)

        array = Records(allocator.allocate(fx.Array[fx.Int32, 128]).peek())
        coop.BlockStore[Record, 64, 2](array, records)
        fx.barrier()
        loaded = coop.BlockLoad[Record, 64, 2, coop.BlockLoadAlgorithm.Striped](array, valid_items=100)
        radix = coop.BlockRadixSort[Record, 64, 2]
        return {
            "loaded": numbers_of(loaded),
            "merged": numbers_of(coop.warp_merge_sort(records, width=2, compare_op=lighter)),
            "by parity": numbers_of(call(radix, None, records, decomposer=lambda each: (each.is_odd,))),
            "values": numbers_of(
                call(
                    coop.BlockTopK[(fx.Int32, Record), 64, 2, coop.BlockTopKAlgorithm.Air],
                    "max_pairs",
                    row,
                    records,
                    128,
                )[1]
            ),
            "heads": call(coop.BlockDiscontinuity[Record, 64], "flag_heads", records),
            "vector": call(coop.BlockShuffle[fx.Vector[fx.Int16, 2], 64], "offset", records[0].pair, fill=7),
        }

    flat = keys.ravel()
    expected = {
        "loaded": np.where(np.arange(128) < 100, flat, np.int32(0)).reshape(2, 64).T,
        "merged": np.sort(keys.reshape(-1, 4)).reshape(64, 2),
        "by parity": flat[np.argsort(flat & 1, kind="stable")].reshape(64, 2),
        "values": keys,
        "heads": (np.diff(flat, prepend=0) != 0).astype(np.int32).reshape(64, 2),
        "vector": np.vstack([np.outer(keys[1:, 0], [1, -1]), [7, 7]]).astype(np.int16),
    }
    with sanitize():
        assert_same(evaluate(run, body, *np.ascontiguousarray(keys.T), arch="gfx1201"), expected)


def test_narrow_wide_and_nan_keys(run):
    x = np.random.default_rng(0).integers(-8, 8, 16, np.int32)

    def body(x):
        def ordered(key):
            return fx.coop.warp_merge_sort([key], [x], width=16)[1]

        radix = fx.coop.BlockRadixSort[(fx.Int128, fx.Int32), (4, 2, 2), 1]
        storage = fx.SharedAllocator().allocate(radix.SharedStorage).peek()
        return {
            "flags": ordered(x > 0),
            "nibbles": ordered(fx.Int4(x)),
            "bfloat": ordered(fx.BFloat16(x)),
            "float8": ordered(fx.Float32(x).to(fx.Float8E4M3FNUZ)),
            "nan": ordered((x == 0).select(fx.Float32(np.nan), fx.Float32(x))),
            "wide": [radix(fx.Int128(x) << 124, x, storage=storage, begin_bit=120)[1]],
        }

    expected = dict.fromkeys(("nibbles", "bfloat", "float8", "wide"), np.sort(x)[:, None])
    expected["flags"] = x[np.argsort(x > 0, kind="stable"), None]
    expected["nan"] = x[np.argsort(np.where(x == 0, np.nan, x), kind="stable"), None]
    with sanitize():
        assert_same(evaluate(run, body, x, block=(4, 2, 2)), expected)


def test_a_users_function_never_sees_an_invalid_item(run):
    @flyc.kernel
    def kernel(seen: fx.Tensor, valid: fx.Int32):
        def watched(a, b):
            seen[a] = seen[b] = 1
            return a < b

        allocator, key = fx.SharedAllocator(), 127 - fx.thread_idx.x
        sort, difference = fx.coop.BlockMergeSort[fx.Int32, 128, 1], fx.coop.BlockAdjacentDifference[fx.Int32, 128]
        sort(key, storage=allocator.allocate(sort.SharedStorage), compare_op=watched, valid_items=valid)
        difference.subtract_right(key, watched, storage=allocator.allocate(difference.SharedStorage), valid_items=valid)

    @flyc.jit
    def launch(seen: fx.Tensor, valid: fx.Int32):
        kernel(seen, valid).launch(grid=1, block=(128, 1, 1))

    seen = np.zeros(128, np.int32)
    run(launch, seen, 70)
    assert seen.tolist() == [0] * 58 + [1] * 70


def test_a_decoder_serves_a_loop_in_a_block_of_any_shape(run):
    @flyc.kernel
    def kernel(lengths: fx.Tensor, out: fx.Tensor):
        kind = fx.coop.BlockRunLengthDecode[fx.Int32, 128, 1]
        storage = fx.SharedAllocator().allocate(kind.SharedStorage).peek()
        thread = fx.thread_idx.x + 32 * fx.thread_idx.y
        decoder = kind.init_with_run_lengths(thread, lengths[thread], storage=storage)
        for start in range(0, decoder.total, 256):
            items, _, total = decoder.run_length_decode(decoded_items_per_thread=2, offset=start)
            fx.coop.BlockStore[fx.Int32, 128, 2](fx.get_iter(out), items, offset=start, valid_items=total - start)

    @flyc.jit
    def launch(lengths: fx.Tensor, out: fx.Tensor):
        kernel(lengths, out).launch(grid=1, block=(32, 4, 1))

    lengths = np.random.default_rng(0).integers(0, 12, 128, np.int32)
    out = np.full(lengths.sum(), -1, np.int32)
    with sanitize():
        run(launch, lengths, out)
    assert (out == np.arange(128).repeat(lengths)).all()


def test_the_sanitizer_refuses_a_sort_of_a_short_group():
    def emulated(launcher, *arguments, arch):
        launcher(*arguments)

    with runtime.emulate("gfx942"), sanitize(), pytest.raises(KernelFault) as found:
        evaluate(emulated, lambda x: {"x": fx.coop.warp_bitonic_sort([x], width=16)}, np.arange(24, dtype=np.int32))
    assert found.value.kind == "divergent-collective"


def test_every_name_is_a_definition_with_a_docstring():
    assert sorted(fx.coop.universal.__all__) == sorted(fx.coop.__all__)
    for name in fx.coop.__all__:
        subject = getattr(fx.coop, name)
        assert subject.__name__ == getattr(fx.coop.universal, name).__name__ == name
        methods = inspect.getmembers(subject, inspect.ismethod)
        assert subject.__doc__ and all(method.__doc__ for key, method in methods if not key.startswith("_")), name


def test_the_stub_has_every_name():
    stub = Path(fx.coop.__file__).with_suffix(".pyi").read_text(encoding="utf-8")
    assert set(re.findall(r"\b(?:Block|Warp|warp_)\w+", stub)) == set(fx.coop.__all__)


def stored(kind, *arguments, method=None, **options):
    storage = fx.SharedAllocator().allocate(kind.SharedStorage).peek()
    return (getattr(kind, method) if method else kind)(*arguments, storage=storage, **options)


co, I32 = fx.coop, fx.Int32
ONE = (I32, 64, 1)


@pytest.mark.parametrize(
    ("mistake", "error", "text"),
    [
        (lambda x: co.BlockRadixSort[I32, 64], TypeError, r"BlockRadixSort\[dtype, block_size, items_per_thread\]"),
        (lambda x: co.BlockLoad[I32, 64, 0], ValueError, "`items_per_thread` is from 1 up, not 0"),
        (lambda x: co.BlockHistogram[I32, 64, x], TypeError, "`bins` must be an int that is known"),
        (lambda x: co.BlockLoad[(*ONE, co.BlockStoreAlgorithm.DIRECT)], TypeError, "fx.coop.BlockLoadAlgorithm"),
        (lambda x: co.BlockExchange[(I32, I32), 64, 1], TypeError, "a type such as fx.Float32, not"),
        (lambda x: co.BlockExchange[float, 64, 1], TypeError, "items of float cannot be moved"),
        (lambda x: co.BlockHistogram[(I32, fx.Boolean), 64, 4], TypeError, "cannot count in Boolean"),
        (lambda x: co.BlockRunLengthDecode[(I32, fx.Float32), 64, 1], TypeError, "offsets of runs are integers"),
        (lambda x: co.WarpExchange[I32, 8, 3, co.WarpExchangeAlgorithm.SHUFFLE], ValueError, "power of two of items"),
        (lambda x: co.BlockMergeSort(x, storage=None), TypeError, "block size first"),
        (co.WarpLoad.load, TypeError, "width first"),
        (lambda x: stored(co.BlockTopK[I32, 128, 1], x, 1), ValueError, "known_block_size"),
        (lambda x: stored(co.BlockMergeSort[I32, 64, 2], [x] * 3), ValueError, "2 items from each thread, not 3"),
        (lambda x: stored(co.BlockRadixSort[ONE], fx.Float32(x)), TypeError, "must be of Int32, but one is Float32"),
        (lambda x: stored(co.BlockRadixSort[ONE], x, x), TypeError, "takes keys alone"),
        (lambda x: co.WarpMergeSort[(I32, I32), 8, 1].sort([x]), TypeError, "needs `values`"),
        (lambda x: co.warp_merge_sort([x, x], [x]), ValueError, "2 keys, but 1 values"),
        (lambda x: co.warp_bitonic_sort([x, fx.Float32(x)]), TypeError, "one type, not Float32 and Int32"),
        (lambda x: co.warp_merge_sort([record(x)]), TypeError, "compare_op"),
        (lambda x: co.warp_merge_sort([x], valid_items=65), ValueError, "from 0 to 64"),
        (lambda x: co.BlockMergeSort[ONE](x, storage=None), TypeError, "allocated SharedStorage of BlockMergeSort"),
        (lambda x: co.WarpExchange[I32, 8, 2].blocked_to_striped([x, x]), TypeError, "allocated SharedStorage"),
        (
            lambda x: co.BlockStore[(*ONE, co.BlockStoreAlgorithm.TRANSPOSE)](x, x),
            TypeError,
            "SharedStorage of BlockStore",
        ),
        (
            lambda x: co.BlockShuffle[I32, 64].up(x, storage=co.BlockShuffle[I32, 64].SharedStorage),
            TypeError,
            "allocated",
        ),
        (lambda x: co.BlockLoad[ONE]([x]), TypeError, "a tile lies in a tensor"),
        (
            lambda x: stored(co.BlockMergeSort[ONE], x, descending=x > 0),
            TypeError,
            "`descending` must be True or False",
        ),
        (lambda x: stored(co.BlockRadixSort[ONE], x, end_bit=33), ValueError, "`end_bit` is from 0 to 32"),
        (lambda x: stored(co.BlockRadixSort[Record, 64, 1], record(x)), TypeError, "decomposer"),
        (lambda x: stored(co.BlockRadixRank[fx.Float32, 64, 1], fx.Float32(x)), TypeError, "digit_extractor"),
        (lambda x: stored(co.BlockRadixRank[ONE], x, with_prefix=True), ValueError, "needs one pass"),
        (lambda x: stored(co.BlockRadixRank[ONE], x, end_bit=4, count_callback=print), ValueError, "MATCH"),
        (lambda x: stored(co.BlockTopK[ONE], x, 9, num_valid=8), ValueError, "`k` is from 0 to 8"),
        (lambda x: stored(co.BlockExchange[ONE], x, 0.5, method="scatter_to_blocked"), TypeError, "`ranks` must be an"),
        (lambda x: stored(co.BlockShuffle[I32, 64], [x, x], method="rotate"), TypeError, "one item from each thread"),
        (lambda x: stored(co.BlockDiscontinuity[I32, 64], x, abs, method="flag_tails"), TypeError, r"\(left, right\)"),
    ],
)
def test_mistakes(mistake, error, text):
    with pytest.raises(error, match=text):
        traced(lambda array: mistake(array[0]))


def test_the_storage_of_a_smaller_tile_is_refused():
    def body(array):
        storage = fx.SharedAllocator().allocate(co.BlockExchange[I32, 64, 2].SharedStorage).peek()
        co.BlockExchange[I32, 64, 3].blocked_to_striped([array[0]] * 3, storage=storage)

    with pytest.raises(TypeError, match="allocated SharedStorage"):
        traced(body)
