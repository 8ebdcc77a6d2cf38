"""A kernel that spills what LLVM has moved out of its loop is compiled again."""

from flydsl import toolchain
from flydsl.toolchain import pool
from support.modules import build, info, kernel, module

SUMS, HALVES, LDS = "vector<4xf32>", "vector<8xbf16>", "!llvm.ptr<3>"
STEPS = 6
WITHOUT = [f"{toolchain.SINKING}=0"]


def step(n, filling):
    """Add a product to the sums, or else fill four places of LDS."""
    stores = "".join(
        f"""%value{at} = arith.constant dense<{filling(at)}.0> : {HALVES}
        %place{at} = llvm.getelementptr %own[{8 * at}] : ({LDS}) -> {LDS}, {HALVES}
        llvm.store %value{at}, %place{at} : {HALVES}, {LDS}
        """
        for at in range(4 * n, 4 * n + 4)
    )
    return f"""%sums{n + 1} = scf.if %early -> {SUMS} {{
        %a = llvm.load %own : {LDS} -> {HALVES}
        %more = llvm.call_intrinsic "llvm.amdgcn.mfma.f32.16x16x32.bf16"(%a, %a, %sums{n}, %c0, %c0, %c0)
            : ({HALVES}, {HALVES}, {SUMS}, i32, i32, i32) -> {SUMS}
        scf.yield %more : {SUMS}
    }} else {{ {stores} scf.yield %sums{n} : {SUMS} }}
    gpu.barrier
    """


def looping(filling):
    body = f"""%c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %zeros = arith.constant dense<0.0> : {SUMS}
    %thread = rocdl.workitem.id.x : i32
    %lds = llvm.mlir.addressof @lds : {LDS}
    %own = llvm.getelementptr %lds[%thread] : ({LDS}, i32) -> {LDS}, {HALVES}
    %total = scf.for %i = %c0 to %n step %c1 iter_args(%sums0 = %zeros) -> {SUMS} : i32 {{
        %early = arith.cmpi slt, %i, %m : i32
        {"".join(step(n, filling) for n in range(STEPS))}
        scf.yield %sums{STEPS} : {SUMS}
    }}
    llvm.store %total, %p : {SUMS}, !llvm.ptr<1>"""
    lds = "llvm.mlir.global internal @lds() {addr_space = 3 : i32, alignment = 16 : i64} : !llvm.array<16384 x i8>"
    return module(
        lds, kernel(body, args="%p: !llvm.ptr<1>, %n: i32, %m: i32", attributes="rocdl.waves_per_eu = 8 : i32")
    )


def test_copies_of_zero_are_not_spilled():
    source = looping(lambda _: 0)
    assert info(build(source, "gfx950", llvm_options=WITHOUT)).spills > 0
    compiled = build(source, "gfx950")
    assert (info(compiled).spills, info(compiled).scratch_bytes) == (0, 0)
    assert "scratch_" not in compiled.assembly.partition("s_endpgm")[0]
    assert build(source, "gfx950", listings=False).code_object == compiled.code_object


def test_a_second_try_that_is_no_better_is_dropped():
    source = looping(lambda at: 3 * at)
    first = build(source, "gfx950", llvm_options=WITHOUT)
    assert info(first).spills > 0
    assert build(source, "gfx950").code_object == first.code_object


def test_a_kernel_that_does_not_spill_is_compiled_once(monkeypatch):
    requests, run = [], pool.Pool.run
    monkeypatch.setattr(pool.Pool, "run", lambda *each: requests.append(each) or run(*each))
    build(module(kernel()))
    assert len(requests) == 1
