"""What a kernel's attributes, arguments and memory become in the code object."""

import re

import pytest

from flydsl.toolchain import ToolchainError
from support.modules import (
    HERE,
    build,
    info,
    kernel,
    lds_global,
    lds_kernel,
    mnemonics,
    module,
    per_thread,
    touch,
)

BLOCK = "known_block_size = array<i32: 128, 4, 1>"
STORE_SIZE = """%n = gpu.{} x
    %i = arith.index_cast %n : index to i32
    llvm.store %i, %p : i32, !llvm.ptr<1>"""


def directive(compiled, name):
    return int(re.search(rf"\.amdhsa_{name} (\d+)", compiled.assembly)[1])


def stored(compiled):
    """Return the constants that the kernel stores to global memory."""
    return re.findall(r"store (?:volatile )?i32 (\d+), ptr addrspace\(1\)", compiled.llvm_ir)


def test_each_kernel_is_charged_for_its_own_lds():
    compiled = build(module(lds_kernel(1000, "a"), lds_kernel(64000, "b"), kernel(name="c")))
    assert [info(compiled, name).lds_bytes for name in "abc"] == [1000, 64000, 0]


@pytest.mark.parametrize(("alignment", "start"), [(1, 112), (1024, 1024)])
def test_dynamic_lds_starts_aligned_after_the_static(alignment, start):
    symbols = lds_global("fixed", 100), lds_global("rest", 0, alignment)
    assert info(build(module(*symbols, kernel(touch("fixed") + touch("rest"))))).lds_bytes == start


def test_the_gpu_dialects_dynamic_lds_does_not_crash():
    memory = "memref<?xi8, #gpu.address_space<workgroup>>"
    body = f"%m = gpu.dynamic_shared_memory : {memory}\nmemref.store %v, %m[%i] : {memory}"
    compiled = build(module(kernel(body, args="%v: i8, %i: index")))
    assert "ds_write_b8" in mnemonics(compiled)
    assert info(compiled).lds_bytes == 0


@pytest.mark.parametrize(
    ("attributes", "most", "required"),
    [
        ("", 256, ()),
        (BLOCK, 512, (128, 4, 1)),
        ("rocdl.reqd_work_group_size = array<i32: 1024, 1, 1>", 1024, (1024, 1, 1)),
        ('rocdl.flat_work_group_size = "1,1024"', 1024, ()),
        ("rocdl.max_flat_work_group_size = 512", 512, ()),
        ('passthrough = [["amdgpu-flat-work-group-size", "64,768"]]', 768, ()),
        (f'{BLOCK}, rocdl.flat_work_group_size = "1,1024"', 1024, ()),
    ],
)
def test_the_limit_of_a_block(attributes, most, required):
    facts = info(build(module(kernel(attributes=attributes)), listings=False))
    assert (facts.max_block_size, facts.required_block) == (most, required)


@pytest.mark.parametrize("attributes", [BLOCK, "rocdl.reqd_work_group_size = array<i32: 128, 4, 1>"])
def test_a_known_block_is_a_constant(attributes):
    compiled = build(module(kernel(STORE_SIZE.format("block_dim"), attributes=attributes)))
    assert (stored(compiled), info(compiled).kernarg_bytes) == (["128"], 8)


@pytest.mark.parametrize(("name", "kind"), [("block_dim", "hidden_group_size"), ("grid_dim", "hidden_block_count")])
@pytest.mark.parametrize("axis", "xyz")
def test_a_run_time_size_is_read_from_its_hidden_argument(name, kind, axis):
    compiled = build(module(kernel(STORE_SIZE.format(name).replace(" x\n", f" {axis}\n"))))
    offsets = {argument.kind: argument.offset for argument in info(compiled).args}
    step = re.search(r"getelementptr .*i8, ptr addrspace\(4\) %\w+, i64 (\d+)", compiled.llvm_ir)
    assert offsets["hidden_block_count_x"] + int(step[1] if step else 0) == offsets[f"{kind}_{axis}"]


@pytest.mark.parametrize(("arch", "waves"), [("gfx942", "8"), ("gfx1100", "16")])
def test_the_count_of_waves(arch, waves):
    body = STORE_SIZE.replace("{} x", "num_subgroups : index")
    assert stored(build(module(kernel(body, attributes=BLOCK)), arch)) == [waves]


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ("known_block_size = array<i32: 1024, 2, 1>", "2048 threads; the limit is 1024"),
        ('rocdl.flat_work_group_size = "1,2048"', "'MIN,MAX' within 1 to 1024"),
        (f'{BLOCK}, rocdl.flat_work_group_size = "1,256"', "outside the kernel's flat work group size"),
        (f"{BLOCK}, rocdl.reqd_work_group_size = array<i32: 64, 1, 1>", r"the block is \[128, 4, 1\]"),
        ('passthrough = [["target-features", "+wavefrontsize64"]]', "waves of 32"),
        ('passthrough = "x"', "must be a list"),
        ('"denormal-fp-math" = "never"', "takes one or two of"),
    ],
)
def test_attributes_that_cannot_hold_are_refused(attributes, words):
    with pytest.raises(ToolchainError, match=f"(?s)kernel `k` for gfx1100.*{words}"):
        build(module(kernel(attributes=attributes)), "gfx1100")


def test_arguments_have_their_natural_alignment():
    kinds = ["i1", "vector<4xf32>", "i8", "!llvm.struct<packed (i8, i32)>", "f8E4M3FN", "index", "bf16", "!llvm.ptr<1>"]
    facts = info(build(module(kernel(args=", ".join(f"%a{number}: {kind}" for number, kind in enumerate(kinds))))))
    places = [(0, 1), (16, 16), (32, 1), (33, 5), (38, 1), (40, 8), (48, 2), (56, 8)]
    assert [(argument.offset, argument.size) for argument in facts.args] == places


def test_an_argument_in_registers_is_preloaded():
    assert (
        directive(build(module(kernel(args="%p: !llvm.ptr<1> {llvm.inreg}"))), "user_sgpr_kernarg_preload_length") == 2
    )


@pytest.mark.parametrize(
    ("attributes", "arch", "expected"),
    [
        ("rocdl.waves_per_eu = 2 : i32", "gfx942", '"amdgpu-waves-per-eu"="2'),
        ('"amdgpu-sched-strategy" = "max-ilp"', "gfx942", '"amdgpu-sched-strategy"="max-ilp"'),
        ('passthrough = [["amdgpu-expert-scheduling-mode", "true"]]', "gfx1201", 'scheduling-mode"="true"'),
        ('rocdl.cluster_dims = "2,1,1"', "gfx1250", '"amdgpu-cluster-dims"="2,1,1"'),
    ],
)
def test_an_attribute_reaches_llvm(attributes, arch, expected):
    assert expected in build(module(kernel(attributes=attributes)), arch).llvm_ir


@pytest.mark.parametrize(
    ("attributes", "modes"),
    [
        ("", (3, 3)),
        ('passthrough = [["denormal-fp-math-f32", "preserve-sign,preserve-sign"]]', (0, 3)),
        ('"denormal-fp-math" = "preserve-sign"', (0, 0)),
    ],
)
def test_flushing_denormals_reaches_the_descriptor(attributes, modes):
    compiled = build(module(kernel(attributes=attributes)))
    assert (directive(compiled, "float_denorm_mode_32"), directive(compiled, "float_denorm_mode_16_64")) == modes


@pytest.mark.parametrize("arch", ["gfx90a", "gfx1100"])
@pytest.mark.parametrize("attributes", ["", "rocdl.unsafe_fp_atomics = true", '"amdgpu-unsafe-fp-atomics" = "true"'])
def test_unsafe_float_atomics_are_native(arch, attributes):
    body = '%r = llvm.atomicrmw fadd %p, %v syncscope("agent") monotonic : !llvm.ptr<1>, f32'
    used = mnemonics(build(module(kernel(body, args="%p: !llvm.ptr<1>, %v: f32", attributes=attributes)), arch))
    assert ("global_atomic_add_f32" in used) == bool(attributes)
    assert any("cmpswap" in name for name in used) != bool(attributes)


@pytest.mark.parametrize(
    ("function", "call"),
    [
        ("llvm.func @f(%a: f32) -> f32 attributes {no_inline} {\n$ llvm.return %r : f32 }", "llvm.call"),
        ("func.func @f(%a: f32) -> f32 {\n$ return %r : f32 }", "func.call"),
    ],
)
def test_a_function_is_inlined(function, call):
    caller = per_thread(f"%r = {call} @f(%a) : (f32) -> f32", {"a": "f32"}, {"r": "f32"})
    compiled = build(module(function.replace("$", "%r = llvm.fmul %a, %a : f32\n"), caller))
    assert "v_mul_f32" in mnemonics(compiled)
    assert compiled.llvm_ir.count("\ndefine ") == 1


ON_STACK = """%s = llvm.alloca %n x i32 : (i32) -> PTR
    %k = arith.index_cast %i : index to i32
    %at = llvm.getelementptr %s[%k] : (PTR, i32) -> PTR, i32
    llvm.store volatile %n, %at : i32, PTR"""
STACKS = {
    "private": ON_STACK.replace("PTR", "!llvm.ptr<5>"),
    "generic": ON_STACK.replace("PTR", "!llvm.ptr"),
    "memref": """%s = memref.alloca() : memref<500xi32>
        memref.store %n, %s[%i] : memref<500xi32>
        %v = memref.load %s[%j] : memref<500xi32>
        llvm.store %v, %p : i32, !llvm.ptr<1>""",
}


@pytest.mark.parametrize("case", STACKS)
def test_the_stack_is_scratch_memory(case):
    body = f"%n = arith.constant 500 : i32\n{STACKS[case]}"
    facts = info(build(module(kernel(body, args="%p: !llvm.ptr<1>, %i: index, %j: index")), listings=False))
    assert facts.scratch_bytes >= 2000
    assert not facts.dynamic_stack


def test_a_stack_of_run_time_size_is_reported():
    assert info(build(module(kernel(STACKS["private"], args="%n: i32, %i: index")), listings=False)).dynamic_stack


def test_fp8_is_addressed_loaded_and_stored_as_bytes():
    body = """%q = llvm.getelementptr %p[5] : (!llvm.ptr<1>) -> !llvm.ptr<1>, KIND
        %v = llvm.load %q : !llvm.ptr<1> -> vector<4xKIND>
        llvm.store %v, %p : vector<4xKIND>, !llvm.ptr<1>"""
    assert build(module(kernel(body.replace("KIND", "f8E4M3FN")))) == build(module(kernel(body.replace("KIND", "i8"))))


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("%s = llvm.alloca %n x i32 : (i32) -> !llvm.ptr<3>", "gives private memory"),
        ("%s = memref.alloca() : memref<4xf32, 3>", "For LDS, use a global"),
        ("%q = llvm.getelementptr %p[%n] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f4E2M1FN", "have no address"),
        ("%m = memref.alloca() : memref<8xi4>\n%v = memref.load %m[%i] : memref<8xi4>", "have no address"),
    ],
)
def test_memory_that_would_be_addressed_wrongly_is_refused(lines, words):
    with pytest.raises(ToolchainError, match=f"user.py:7: .*{words}"):
        build(module(kernel(f"{lines} {HERE}", args="%p: !llvm.ptr<1>, %n: i32, %i: index")))


def test_a_subview_adds_its_offset():
    whole, part = "memref<8x16xf32, 3>", "memref<16xf32, strided<[1], offset: 48>, 3>"
    body = f"""%m = memref.get_global @shared : {whole}
        %row = memref.subview %m[3, 0] [1, 16] [1, 1] : {whole} to {part}
        memref.store %v, %row[%i] : {part}
        %back = memref.load %m[%i, %i] : {whole}
        llvm.store %back, %p : f32, !llvm.ptr<1>"""
    compiled = build(
        module(f'memref.global "private" @shared : {whole}', kernel(body, args="%p: !llvm.ptr<1>, %v: f32, %i: index"))
    )
    assert re.search(r"ds_write_b32 .*offset:192", compiled.assembly)
