"""gfx1250's tensor data mover, from the language, against NumPy and under the sanitizer."""

import re

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.expr.rocdl import make_tdm_atom, tdm_ops
from flydsl.runtime.sanitizer import sanitize
from support.blocks import build_block, run_block, shared, view
from support.findings import call, finding, place

ARCH = "gfx1250"


@pytest.fixture(autouse=True)
def _sanitized():
    with sanitize():
        yield


def numbers(*shape, dtype=np.int16):
    return np.random.default_rng(0).integers(1, 100, shape).astype(dtype)


def row_major(pointer, shape):
    return fx.make_view(pointer, fx.make_ordered_layout(shape, tuple(reversed(range(len(shape))))))


@pytest.mark.parametrize(
    ("tile", "waves", "padding"),
    [
        ((16, 32), 1, (0, 0)),
        ((16, 32), 4, (32, 8)),
        ((5, 16), 4, (16, 2)),
        ((2, 64), 6, (64, 4)),
        ((8, 16), 2, (32, 4)),
    ],
)
def test_a_load_pads_lds_and_gives_zeros_beyond_the_extents(run, tile, waves, padding):
    x, (interval, amount) = numbers(20, 80), padding
    extents, count = (tile[0] - 1, tile[1] - 6), tile[0] * tile[1]
    out = np.zeros(count, np.int16)

    def body(thread, x, out):
        far, lds = view(x, fx.Int16, tile, (80, 1)), shared(fx.Int16, 2 * count)
        atom = make_tdm_atom(far, extents, num_warps=waves, pad_interval=interval, pad_amount=amount)
        fx.copy(atom, far, row_major(lds, tile), imm_offset=2 * 83)
        tdm_ops.tensor_wait(0)
        fx.barrier()
        for i in range(thread, count, 32 * waves):
            out[i] = lds[i + i // (interval or count) * amount]

    run_block(run, body, x, out, arch=ARCH, threads=32 * waves)
    np.testing.assert_array_equal(out.reshape(tile), np.pad(x[1:, 3:][: extents[0], : extents[1]], ((0, 1), (0, 6))))


@pytest.mark.parametrize(("shape", "dtype"), [((48,), fx.Int64), ((4, 3, 8), fx.Int8), ((2, 4, 3, 2, 4), fx.Int32)])
def test_a_tile_of_any_rank_goes_there_and_back(run, shape, dtype):
    x = numbers(*(size + 1 for size in shape), dtype=f"int{dtype.width}")
    out, steps = np.zeros_like(x), [step // x.itemsize for step in x.strides]
    extents = [*shape[:-1], shape[-1] - 1]

    def body(thread, x, out):
        near = row_major(shared(dtype, int(np.prod(shape))), shape)
        source, goal = row_major(fx.get_iter(x), shape), view(out, dtype, shape, tuple(steps))
        fx.copy(make_tdm_atom(source, [None] * len(shape), steps, num_warps=4), source, near)
        tdm_ops.tensor_wait(0)
        fx.barrier()
        fx.copy(make_tdm_atom(goal, extents, num_warps=2), near, goal, pred=thread < 64)

    run_block(run, body, x, out, arch=ARCH, threads=128)
    expected, inside = np.zeros_like(x), tuple(map(slice, extents))
    expected[inside] = x[inside]
    np.testing.assert_array_equal(out, expected)


def test_descriptors_move_along_and_a_store_skips_the_gaps(run):
    x, out = numbers(14, 96), np.zeros((16, 96), np.int16)

    def body(thread, x, out):
        lds = shared(fx.Int16, 8 * 40)
        shape = {"tensor_shape": (16, 96), "strides": (96, 1), "tile_shape": (8, 32), "num_warps": 2}
        shape |= {"pad_interval": 32, "pad_amount": 8, "global_offset": (8, 0)}
        first = tdm_ops.make_tensor_descriptor_2d(x, lds, **shape, oob_outer_bound=14)
        store = tdm_ops.make_tensor_descriptor_2d(out, lds, **shape, for_store=True)
        load_words, store_words = fx.Vector(first.dgroup0), fx.Vector(store.dgroup0)
        for step in range(3):
            tdm_ops.l2_prefetch_tile(x, (8, 32 * step), (6, 32), (96, 1))
            load = tdm_ops.update_tensor_descriptor_2d_addr64(first, load_words[2], load_words[3], 64 * step)
            tdm_ops.tensor_load_2d(load)
            tdm_ops.tensor_wait(0)
            moved = tdm_ops.add_addr_with_carry(store_words[2], store_words[3], 64 * (2 - step))
            tdm_ops.tensor_store_2d(tdm_ops.update_tensor_descriptor_2d_addr_lo_hi(store, *moved))
            tdm_ops.tensor_wait(0)

    run_block(run, body, x, out, arch=ARCH, threads=64)
    np.testing.assert_array_equal(out, np.pad(x[8:].reshape(6, 3, 32)[:, ::-1].reshape(6, 96), ((8, 2), (0, 0))))


def test_an_address_carries_into_its_upper_word(run):
    def body(thread, out):
        out[0], out[1] = map(fx.Int32, tdm_ops.add_addr_with_carry(out[0], out[1], out[2]))

    words = np.uint32([0xFFFFFFF0, 0x80000007, 0x80000020])
    assert run_block(run, body, words.view(np.int32), arch=ARCH, threads=1).view(np.uint32).tolist()[:2] == [
        0x80000010,
        0x80000008,
    ]


@pytest.mark.parametrize(("bits", "count"), [(32, 7), (16, 13)])
def test_listed_rows_are_gathered_and_scattered(run, bits, count):
    x, out = numbers(15, 24), np.zeros((16, 24), np.int16)
    rows = np.int32([15, 3, 3, 0, 9, 14, 1, 2, 8, 7, 4, 6, 5][:count])

    def body(thread, x, rows, out):
        lds, sizes = shared(fx.Int16, 16 * 16), {"elem_bytes": 2, "index_size": bits}
        listed = [rows[i] for i in fx.range_constexpr(count)]
        gather = tdm_ops.make_tensor_gather_descriptor(x, lds, listed, 16, 24, 15, 24, global_byte_offset=8, **sizes)
        tdm_ops.tensor_load_gather(gather)
        tdm_ops.tensor_wait(0)
        backwards = [15 - i for i in fx.range_constexpr(count)]
        tdm_ops.tensor_store_gather(tdm_ops.make_tensor_gather_descriptor(out, lds, backwards, 16, 24, 16, 24, **sizes))

    run_block(run, body, x, rows, out, arch=ARCH)
    np.testing.assert_array_equal(out[::-1], np.pad(np.pad(x, (0, 1))[rows, 4:20], ((0, 16 - count), (0, 8))))


def test_lds_transposes_groups_of_eight_lanes(run):
    x, out = numbers(32, 8, dtype=np.float16), np.zeros((32, 8), np.float16)

    def body(thread, x, out):
        near = row_major(shared(fx.Float16, 256), (32, 8))
        near[thread, None].store(row_major(fx.get_iter(x), (32, 8))[thread, None].load())
        out = row_major(fx.get_iter(out), (32, 8))
        out[thread, None].store(fx.rocdl.lds_transpose_load(fx.T.vec(8, fx.T.f16), near, 8 * thread, 2))

    run_block(run, body, x, out, arch=ARCH)
    np.testing.assert_array_equal(out.reshape(4, 8, 8), x.reshape(4, 8, 8).transpose(0, 2, 1))


def staging(*steps):
    """A kernel of two waves. The second moves tiles, and each step says what all do next."""

    @flyc.kernel
    def kernel(x, out, n):
        thread, near = fx.thread_idx.x, row_major(shared(fx.Int32, 128), (2, 64))
        atom, is_mover = fx.make_copy_atom(fx.rocdl.TDM(1, 1), fx.Int32), fx.thread_idx.x >= 32
        for step in steps:
            if step in ("load", "load other"):
                fx.copy(atom, row_major(fx.get_iter(x), (64,)), near[int(step != "load"), None], pred=is_mover)  # load
            elif step == "copy":
                fx.rocdl.global_load_async_to_lds_b32(fx.get_iter(x) + thread, fx.get_iter(near) + thread, 0)
            elif step == "store":
                fx.copy(atom, near[0, None], row_major(fx.get_iter(out), (64,)), pred=is_mover)
            elif step == "copy out":
                fx.rocdl.global_store_async_from_lds_b32(fx.get_iter(out) + thread, fx.get_iter(near) + thread, 0)
            elif step == "copy other out":
                fx.rocdl.global_store_async_from_lds_b32(fx.get_iter(out) + thread, fx.get_iter(near) + 64 + thread, 0)
            elif step == "read own":
                out[64 + thread] = near[0, thread]
            elif step == "read result":
                out[64 + thread] = out[63 - thread]
            elif step == "write source":
                x[thread] = -1
            elif step == "wait for all copies but one":
                fx.rocdl.s_wait_asynccnt(1)
            elif step == "write other":
                near[1, thread] = n + thread
            elif step == "read":
                out[thread] = near[0, 63 - thread]  # read
            elif step == "write":
                near[0, thread] = n + thread
            elif step == "barrier":
                fx.barrier()
            elif step == "wait for copies":
                fx.rocdl.s_wait_asynccnt(0)
            else:
                tdm_ops.tensor_wait(step)

    return kernel


X = np.arange(256, dtype=np.int32)


@pytest.mark.parametrize(
    "steps", [("load", "load other", 1, "barrier", "read", 0), ("copy", "wait for copies", "barrier", "read")]
)
def test_a_wait_and_then_a_barrier_are_enough(steps):
    np.testing.assert_array_equal(call(staging(*steps), X, arch=ARCH)[:64], X[63::-1])


@pytest.mark.parametrize(
    "steps",
    [
        ("load", 0, "store", 0, "barrier", "write source", "read result"),
        ("copy", "wait for copies", "write source", "copy out", "wait for copies", "barrier", "read result"),
    ],
)
def test_after_the_wait_the_global_side_is_free(steps):
    np.testing.assert_array_equal(call(staging(*steps), X, arch=ARCH)[64:128], X[63::-1])


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (("load", "barrier", 0, "read"), "read before a barrier that follows wave 1's wait for the `tensor_load_to"),
        (("load other", "load", 1, "barrier", "read"), "`tensor_load_to_lds` that fills it"),
        (("copy", 0, "barrier", "read"), "`global_load_async_to_lds_b32` that fills it"),
        (("write", "barrier", "store", "barrier", "write"), "written before .* `tensor_store_from_lds` that reads it"),
        (("load", 0, "store", "barrier", "read result"), "of `out` is read before .* `tensor_store_from_lds`"),
        (("write", "copy out", "barrier", "read result"), "of `out` is read before .* `global_store_async"),
        (("load", "barrier", "write source"), "of `x` is written before .* `tensor_load_to_lds` that reads it"),
        (("load", "store"), "LDS is read before the wait for the `tensor_load_to_lds`"),
        (("copy", "copy out"), "LDS is read before the wait for the `global_load_async"),
        (("write other", "copy", "copy other out", "wait for all copies but one", "read own"), "`global_load_async"),
    ],
    ids=["barrier first", "count", "counter", "store", "result", "copied result", "source", "relay", "copied relay",
         "overtaken"],
)  # fmt: skip
def test_a_missing_wait_is_found(steps, words):
    found = finding(staging(*steps), X, arch=ARCH)
    assert found.kind == "missing-wait"
    assert re.search(words, str(found))
    if steps[0] == "load" and steps[-1] == "read":
        assert all(f"{file}:{line}" in str(found) for file, line in (place("read"), place("load")))


def test_a_tile_beyond_its_array_is_found():
    assert finding(staging("load", 0), X[:63], arch=ARCH).kind == "global-out-of-bounds"


@pytest.mark.parametrize(
    ("arch", "tile", "options", "words"),
    [
        ("gfx950", (4, 16), {}, "gfx950 has no tensor data mover"),
        (ARCH, (3, 16), {"num_warps": 4}, r"4 waves cannot share a tile of \(3, 16\)"),
        (ARCH, (4, 24), {"pad_interval": 24, "pad_amount": 8}, "power of two from 8 to 1024 bytes"),
        (ARCH, (2, 2, 16), {}, "a tile of 2 axes"),
        (ARCH, (1, 2**16), {}, "at most 65535 elements"),
    ],
)
def test_what_the_mover_cannot_do_is_refused(arch, tile, options, words):
    def body(thread, x):
        far = row_major(fx.get_iter(x), tile)
        fx.copy(
            make_tdm_atom(far, [None, None], **{"num_warps": 1, **options}), far, row_major(shared(fx.Int16, 8), tile)
        )

    with pytest.raises(ValueError, match=words):
        build_block(body, numbers(4), arch=arch)


def copy_in(far, near, extents=(None, None), **options):
    fx.copy(make_tdm_atom(far, extents, **{"num_warps": 1, **options}), far, near)
    tdm_ops.tensor_wait(0)
    return near


def tile(strides=(8, 1)):
    return fx.make_view(shared(fx.Int16, 64), fx.make_layout((4, 8), strides))


def corner(x):
    return fx.flat_divide(x, (4, 8))[None, None, 0, 0]


def gather(x, lds, rows, columns=8, **options):
    tdm_ops.tensor_load_gather(tdm_ops.make_tensor_gather_descriptor(x, lds, rows, 8, columns, 8, 8, 2, **options))
    tdm_ops.tensor_wait(0)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: copy_in(corner(x), tile()), "needs neighbouring elements along the last axis"),
        (lambda x: copy_in(row_major(fx.get_iter(x), (4, 8)), tile(), strides=[8, 2]), r"`strides` is \[8, 2\]"),
        (lambda x: copy_in(view(x, fx.Int16, (4, 8), (-8, 1)), tile()), "cannot run backwards"),
        (
            lambda x: copy_in(row_major(fx.get_iter(x), (4, 8)), tile(), num_warps=2),
            "among 2 waves, but a block of .* has 1",
        ),
        (lambda x: gather(x, tile(), [2**16], index_size=16), "row 65536 cannot be listed"),
        (lambda x: gather(x, tile(), [0, 1], gather_tile_dim1=3), "is 3, but 2 rows are listed"),
        (lambda x: tdm_ops.tensor_wait(-1), "count of tensor_wait .* not -1"),
        (lambda x: fx.rocdl.s_wait_asynccnt(-1), "count of s_wait_asynccnt .* not -1"),
        (lambda x: fx.rocdl.wait_asyncmark(2**16), "count of wait_asyncmark .* not 65536"),
    ],
)
def test_what_would_move_the_wrong_bytes_is_refused(mistake, words):
    def body(thread, x):
        mistake(x)

    with pytest.raises(ValueError, match=words):
        build_block(body, numbers(8, 8).T, arch=ARCH)


@pytest.mark.parametrize(
    ("step", "strides", "options", "words"),
    [
        (2, (8, 1), {}, "copies the wrong ones unless the last stride"),
        (1, (1, 4), {}, "row-major, with no gaps"),
        (1, (10, 1), {"pad_amount": 2}, "row-major, with no gaps"),
        (1, (12, 1), {"pad_interval": 8, "pad_amount": 2}, "a gap of 2 after every 8 elements"),
    ],
)
def test_a_layout_that_the_mover_does_not_follow_warns(step, strides, options, words):
    def body(thread, x):
        copy_in(corner(x), tile(strides), **options)

    with pytest.warns(RuntimeWarning, match=words):
        build_block(body, numbers(8, 16)[:, ::step], arch=ARCH)


@pytest.mark.parametrize(("columns", "inside"), [(2**31, 8), (2**32 + 3, 8), (5, 5), (-2, 0), (3 - 2**32, 0)])
def test_an_extent_does_not_wrap(run, columns, inside):
    x, out = numbers(4, 8), np.zeros((2, 4, 8), np.int16)

    def body(thread, x, extent, out):
        lds, row, column = shared(fx.Int16, 64), thread // 8, thread % 8
        out[0, row, column] = copy_in(corner(x), row_major(lds, (4, 8)), [2**31, extent[0]])[row, column]
        gather(x, lds + 32, [0, 1, 2, 3], extent[0])
        out[1, row, column] = lds[32 + thread]

    run_block(run, body, x, np.int64([columns]), out, arch=ARCH)
    np.testing.assert_array_equal(out, [x * (np.arange(8) < inside)] * 2)
