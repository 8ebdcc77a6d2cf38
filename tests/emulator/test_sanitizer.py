"""Each check finds a planted bug and names its line, and is quiet once the bug is gone."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl._mlir.dialects import llvm
from flydsl.runtime.sanitizer import KernelFault, sanitize
from support.emulator import clang, hip

THREADS = 128
on_each_generation = pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "gfx1201"])


def shared_floats():
    return fx.SharedAllocator().allocate(fx.Array[fx.Float32, THREADS]).peek().view(fx.make_layout(THREADS, 1))


@flyc.kernel
def shifted_copy(x: fx.Tensor, out: fx.Tensor, read_shift: fx.Int32, write_shift: fx.Int32):
    row, column = fx.block_idx.x, fx.thread_idx.x
    value = x[row, column + read_shift]  # the global read
    out[row, column + write_shift] = value  # the global write


@flyc.kernel
def reverse(x: fx.Tensor, out: fx.Tensor, writers: fx.Int32, waiters: fx.Int32):
    tile, row, i = shared_floats(), fx.block_idx.x, fx.thread_idx.x
    if i < writers:
        tile[i] = x[row, i]
    if i < waiters:
        fx.barrier()  # the barrier
        out[row, i] = tile[THREADS - 1 - i]  # the LDS read


@flyc.kernel
def rotate_twice(x: fx.Tensor, out: fx.Tensor, distance: fx.Int32, careful: fx.Int32):
    tile, row, i = shared_floats(), fx.block_idx.x, fx.thread_idx.x
    tile[i] = x[row, i]
    fx.barrier()
    value = tile[(i + 64) % THREADS]  # the racing read
    if careful != 0:
        fx.barrier()
    tile[i + distance] = value  # the racing write
    fx.barrier()
    out[row, i] = tile[(i + 64) % THREADS]


@flyc.kernel
def read_by_hand(x: fx.Tensor, out: fx.Tensor, first: fx.Int32, second: fx.Int32):
    tile, row, i = shared_floats(), fx.block_idx.x, fx.thread_idx.x
    tile[i] = x[row, i]
    fx.barrier()
    out[row, i] = tile[THREADS - 1 - i]  # LLVM would drop a tile that only the assembly reads
    read = [(4 * i).ir_value()], "ds_read_b32 $0, $1", "=v,v"
    value = llvm.inline_asm(fx.Float32.ir_type, *read, has_side_effects=True)  # the load
    x[row, i] = fx.Float32(value) + 1  # the early use


def launcher(kernel):
    @flyc.jit
    def launch(x: fx.Tensor, out: fx.Tensor, first: fx.Int32, second: fx.Int32):
        kernel(x, out, first, second).launch(grid=3, block=THREADS)

    return launch


LAUNCHERS = {kernel: launcher(kernel) for kernel in (shifted_copy, reverse, rotate_twice, read_by_hand)}
X = np.arange(3 * THREADS, dtype=np.float32).reshape(3, THREADS)


def call(kernel, arch, *numbers, checked=True):
    out = np.zeros_like(X)
    with sanitize(checked), runtime.emulate(arch):
        LAUNCHERS[kernel](X, out, *numbers)
    return out


def finding(*arguments, **options):
    with pytest.raises(KernelFault) as caught:
        call(*arguments, **options)
    return caught.value


def place(comment):
    lines = Path(__file__).read_text(encoding="utf-8").splitlines()
    return inspect.getsourcefile(place), next(i for i, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))


@on_each_generation
def test_correct_kernels_pass(arch):
    np.testing.assert_array_equal(call(shifted_copy, arch, 0, 0), X)
    np.testing.assert_array_equal(call(reverse, arch, THREADS, THREADS), X[:, ::-1])
    np.testing.assert_array_equal(call(rotate_twice, arch, 0, 1), X)


@on_each_generation
def test_a_global_read_past_the_end(arch):
    fault = finding(shifted_copy, arch, 2, 0)
    assert (fault.kind, fault.block, fault.thread) == ("global-out-of-bounds", (2, 0, 0), (126, 0, 0))
    assert (fault.tensor, fault.index, fault.place) == ("x", (3, 0), place("the global read"))
    assert f"test_sanitizer.py:{fault.place[1]}: in kernel `shifted_copy" in str(fault)
    assert "`x[3, 0]`, and the shape is (3, 128)" in str(fault)


def test_without_the_sanitizer_a_stray_read_is_poison_and_a_stray_write_raises():
    out = call(shifted_copy, "gfx942", 2, 0, checked=False).ravel()
    np.testing.assert_array_equal(out, [*X.ravel()[2:], np.nan, np.nan])
    fault = finding(shifted_copy, "gfx942", 0, -1, checked=False)
    assert (fault.kind, fault.tensor, fault.index, fault.place) == ("global-out-of-bounds", "out", (-1, 127), None)
    assert "FLYDSL_SANITIZE=1" in str(fault)


@on_each_generation
def test_lds_that_nothing_wrote(arch):
    fault = finding(reverse, arch, 100, THREADS)
    assert (fault.kind, fault.thread, fault.place) == ("uninitialized-lds", (0, 0, 0), place("the LDS read"))
    assert np.isnan(call(reverse, arch, 100, THREADS, checked=False)[:, :28]).all()


@on_each_generation
def test_a_barrier_that_a_wave_never_reaches(arch):
    fault = finding(reverse, arch, THREADS, 64)
    assert (fault.kind, fault.place) == ("barrier", place("the barrier"))
    assert "thread (64, 0, 0), ended without reaching" in str(fault)


@on_each_generation
def test_a_race_names_both_lines(arch):
    fault = finding(rotate_twice, arch, 0, 0)
    assert fault.kind == "lds-race"
    assert {fault.place, fault.other_place} == {place("the racing read"), place("the racing write")}
    assert f"test_sanitizer.py:{fault.other_place[1]}" in str(fault)


@on_each_generation
def test_lds_out_of_bounds(arch):
    fault = finding(rotate_twice, arch, 1, 1)
    assert (fault.kind, fault.thread, fault.place) == ("lds-out-of-bounds", (127, 0, 0), place("the racing write"))


@on_each_generation
def test_a_missing_wait_names_the_use_and_the_load(arch):
    fault = finding(read_by_hand, arch, 0, 0)
    assert (fault.kind, fault.place, fault.other_place) == ("missing-wait", place("the early use"), place("the load"))


def kind_found(image, arch, **sizes):
    try:
        with sanitize():
            hip.run(image, arch, np.zeros(256, np.uint32), **sizes)
    except hip.HipError as error:
        return error.finding["kind"]
    return None


@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ("tile[0] = THREAD / 64;", "lds-race"),
        ("tile[0] = 7;", None),
        ("((volatile u8*)tile)[THREAD / 64] = THREAD / 64 + 1;", None),
        ("__atomic_fetch_add((u32*)tile, THREAD, __ATOMIC_RELAXED);", None),
        ("__atomic_fetch_add((u32*)tile, THREAD, __ATOMIC_RELAXED); out[THREAD] = tile[0];", "lds-race"),
    ],
)
def test_what_counts_as_a_race(statement, kind):
    source = f"""SHARED volatile u32 tile[128];
        KERNEL k(GLOBAL u32* out) {{ tile[THREAD] = 0; BARRIER(); {statement} BARRIER(); out[THREAD] = tile[0]; }}"""
    assert kind_found(clang.compile_c(source, "gfx942"), "gfx942", block=128) == kind


POINTER = "s_load_dwordx2 s[2:3], s[0:1], 0\n s_waitcnt lgkmcnt(0)\n v_lshlrev_b32 v0, 2, v0\n"
TWO_LOADS = POINTER + "global_load_dword v1, v0, s[2:3]\n global_load_dword v2, v0, s[2:3]\n"
TWO_SCALAR_LOADS = "s_load_dword s2, s[0:1], 0\n s_load_dword s3, s[0:1], 4\n"  # which can finish in any order
LOAD_TO_LDS = POINTER + "s_mov_b32 m0, 0\n global_load_lds_dword v0, s[2:3]\n"
TWO_LDS_LOADS = POINTER + "ds_write_b32 v0, v0\n ds_read_b32 v1, v0\n ds_read_b32 v2, v0\n"


@pytest.mark.parametrize(
    ("arch", "code", "enough", "too_little"),
    [
        ("gfx942", TWO_LOADS + "s_waitcnt vmcnt({})\n v_mov_b32 v3, v1", 1, 2),
        ("gfx1100", TWO_LOADS + "s_waitcnt vmcnt({})\n v_mov_b32 v3, v2", 0, 1),
        ("gfx1201", TWO_LOADS + "s_wait_loadcnt {}\n global_store_b32 v0, v1, s[2:3]", 1, 2),
        ("gfx1030", TWO_LDS_LOADS + "s_waitcnt lgkmcnt({})\n v_mov_b32 v3, v1", 1, 2),
        ("gfx1201", TWO_LDS_LOADS + "s_wait_dscnt {}\n v_mov_b32 v3, v2", 0, 1),
        ("gfx942", TWO_SCALAR_LOADS + "s_waitcnt lgkmcnt({})\n s_mov_b32 s4, s2", 0, 1),
        ("gfx942", LOAD_TO_LDS + "s_waitcnt vmcnt({})\n ds_read_b32 v1, v0", 0, 1),
    ],
)
def test_a_use_before_the_wait(arch, code, enough, too_little):
    kinds = [kind_found(clang.assemble(code.format(count), arch, lds=256), arch) for count in (enough, too_little)]
    assert kinds == [None, "missing-wait"]
