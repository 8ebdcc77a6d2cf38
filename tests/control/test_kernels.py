"""Calling and launching a kernel: its arguments, its name, its attributes and its limits."""

import re

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl._mlir import ir
from flydsl._mlir.dialects import llvm, scf
from flydsl.compiler.kernel_function import CompilationContext
from flydsl.runtime import LaunchError, synchronize


@flyc.kernel
def mark(out):
    out[fx.thread_idx.x] = 1


def launching(kernel=mark, **settings):
    return flyc.jit(lambda out: kernel(out).launch(**{"grid": 1, "block": 1, **settings}))


def ints(count=4):
    return np.zeros(count, np.int32)


def test_every_kind_of_value_reaches_a_kernel(run):
    @fx.struct
    class Both:
        tensor: fx.Tensor
        scale: fx.Constexpr[int]

    @flyc.kernel
    def kernel(both, layout, flag, wide: fx.Int64, half, index, pair, lanes, text, pointer):
        values = (
            layout(1, 1).unpack(),
            flag,
            wide >> 33,
            half,
            index,
            pair[0] + pair[1],
            lanes[1],
            len(text),
            pointer[0],
        )
        for at, value in enumerate(values):
            both.tensor[at] = fx.Float32(value) * both.scale

    @flyc.jit
    def launcher(out, n):
        layout, lanes = fx.make_layout((2, n), (1, n)), fx.Vector.from_elements([n, n + 1])
        scalars = (n > 2, 1 << 35, fx.Float16(n) / 2, fx.Index(n))
        kernel(Both(out, 2), layout, *scalars, (n, 4), lanes, "abc", fx.get_iter(out) + 9).launch(grid=1, block=1)

    out = np.full(10, 11, np.float32)
    run(launcher, out, 5)
    assert out[:9].tolist() == [2 * value for value in (6, 1, 4, 2.5, 5, 9, 6, 3, 11)]


def test_attributes_that_are_set_before_the_launch_reach_the_code_object():
    @flyc.jit
    def launcher(out):
        call = mark(out, value_attrs={"rocdl.waves_per_eu": 2, "unused": None})
        for op in CompilationContext.get_current().gpu_module_body.operations:
            if op.OPERATION_NAME == "gpu.func":
                op.attributes["rocdl.flat_work_group_size"] = ir.StringAttr.get("64,512")
        call.launch(grid=1, block=64)

    artifact = launcher.build(ints())
    assert artifact.kernels["mark_0"].max_block_size == 512
    assert '"amdgpu-waves-per-eu"="2"' in artifact.llvm_ir


def test_each_block_size_gets_its_own_kernel(run):
    @flyc.kernel
    def size(out):
        out[fx.known_block_size()[0] // 64] = fx.block_dim.x

    @flyc.jit
    def launcher(out):
        call = size(out)
        for block in (64, 64, 192):
            call.launch(grid=1, block=block)

    out = ints()
    run(launcher, out)
    assert out.tolist() == [0, 64, 0, 192]
    assert len(launcher.build(out).kernels) == 2


@pytest.mark.parametrize("name", ["größe <1>", 'a"b', "9 lives", "s0"])
def test_any_name_gives_a_kernel_that_loads(run, name):
    out = ints()
    run(launching(flyc.kernel(name=name)(mark.func)), out)
    assert out[0] == 1


def test_a_value_that_was_shared_in_a_region_of_the_user_is_not_used_outside_it(run):
    @flyc.kernel
    def kernel(out):
        branch = scf.IfOp((fx.block_idx.x > 0).ir_value())
        with ir.InsertionPoint(branch.then_block):
            out[fx.thread_idx.x] = 5
            scf.YieldOp([])
        out[fx.thread_idx.x] = 7

    out = ints()
    run(launching(kernel, block=4), out)
    assert out.tolist() == [7] * 4


def test_registers_that_are_made_in_a_loop_take_no_scratch():
    @flyc.kernel
    def kernel(out):
        for step in range(out[0]):
            registers = fx.make_rmem_tensor(4, fx.Int32)
            registers.fill(step)
            out[step] = registers[3]

    assert launching(kernel).build(ints()).kernels["kernel_0"].scratch_bytes == 0


@pytest.mark.parametrize(
    ("settings", "kind", "message"),
    [
        ({"block": (64, 32)}, ValueError, r"`block` is \(64, 32, 1\): 2048 threads.* 1024"),
        ({"block": 0}, ValueError, "`block`"),
        ({"grid": (1, 1, 1, 1)}, ValueError, "`grid` has 1 to 3 sizes"),
        ({"grid": 2.5}, TypeError, "`grid` takes integers"),
        ({"grid": (1, 1 << 33)}, LaunchError, "grid"),
        ({"smem": 1 << 20}, LaunchError, "LDS|shared"),
        ({"cluster": (2, 1, 1)}, NotImplementedError, "has no clusters"),
        ({"kernel": flyc.kernel(known_block_size=[8, 1, 1])(mark.func)}, ValueError, "differs from known_block_size"),
    ],
)
def test_a_launch_beyond_the_limits_names_them_and_runs_nothing(run, settings, kind, message):
    out = ints()
    with pytest.raises(kind, match=message) as caught:
        run(launching(**settings), out)
    assert re.search(r"(test_kernels|gpu)\.py:\d+", str(caught.value))  # the launch, or else the call
    assert not out.any()


def test_a_read_only_output_is_refused_by_name(run):
    out = ints()
    out.flags.writeable = False
    with pytest.raises(ValueError, match="argument `out` is read-only"):
        run(launching(), out)


def test_an_unknown_target_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"(?s)gfx9999.*gfx942.*gfx1201"):
        launching().build(ints(), arch="gfx9999")


def test_a_kernel_needs_a_launcher_and_a_launch():
    with pytest.raises(RuntimeError, match=r"inside a @flyc\.jit"):
        mark(ints())
    with pytest.warns(UserWarning, match="mark is called but never launched"):
        assert flyc.jit(lambda out: mark(out)).build(ints()).kernels == {}  # noqa: PLW0108


def test_a_kernel_returns_nothing():
    with pytest.raises(TypeError, match="Store it in a tensor"):
        launching(flyc.kernel(lambda out: 1)).build(ints())


def test_a_launcher_prints_each_calls_values(run, capfd):
    @flyc.jit
    def launcher(count, scale):
        for step in range(count):
            fx.printf("step {} of {}", step * scale, count)

    run(launcher, 2, 1.5)
    synchronize()
    assert capfd.readouterr().out.splitlines() == ["step 0.00 of 2", "step 1.50 of 2"]


BARRIERS = {
    "none": lambda: None,
    "ours": fx.barrier,
    "operation": fx.rocdl.s_barrier,
    "assembly": lambda: llvm.inline_asm(None, [], "s_waitcnt 0\ns_barrier", "", has_side_effects=True),
}


@pytest.mark.parametrize("spelling", BARRIERS)
def test_a_loop_of_unknown_length_is_unrolled_only_without_a_barrier(spelling):
    @flyc.kernel
    def kernel(x: fx.Tensor, count: fx.Int32):
        total = fx.Float32(0)
        for i in range(count):
            total = total + x[i]
            BARRIERS[spelling]()
        x[fx.thread_idx.x] = total

    @flyc.jit
    def launcher(x: fx.Tensor, count: fx.Int32):
        kernel(x, count).launch(grid=1, block=256)

    additions = launcher.build(np.zeros(256, np.float32), 3, arch="gfx942").llvm_ir.count("fadd")
    assert (additions == 1) == (spelling != "none")
