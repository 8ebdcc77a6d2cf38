"""However LLVM fails, the caller gets an exception that names the kernel and the target, and can go on compiling."""

import pytest

from flydsl import toolchain
from flydsl.targets import TARGETS
from flydsl.toolchain import ToolchainError
from flydsl.toolchain.errors import explain
from flydsl.toolchain.pool import Outcome
from support.modules import HERE, build, info, kernel, lds_kernel, module

ARGS = "%p: !llvm.ptr<1>, %i: i32, %c: i1, %f: f32, %h4: vector<4xf16>, %h16: vector<16xf16>"
ARGS += ", %f4: vector<4xf32>, %f8: vector<8xf32>"


def call(name, operands, types, result):
    return f'%r = llvm.call_intrinsic "llvm.amdgcn.{name}"({operands}) : ({types}) -> {result}', result


def asm(text, constraints):
    return f'%r = llvm.inline_asm has_side_effects "{text}", "{constraints}" %i : (i32) -> i32', "i32"


H4, H16, F4, F8 = "vector<4xf16>", "vector<16xf16>", "vector<4xf32>", "vector<8xf32>"
MFMA = call("mfma.f32.16x16x16f16", "%h4, %h4, %f4, %0, %0, %0", f"{H4}, {H4}, {F4}, i32, i32, i32", F4)
WMMA = call("wmma.f32.16x16x16.f16", "%h16, %h16, %f8", f"{H16}, {H16}, {F8}", F8)
SWAP = call("permlane16.swap", "%i, %i, %false, %false", "i32, i32, i1, i1", "!llvm.struct<(i32, i32)>")
NO_INSTRUCTION = "has no instruction for this operation"

# The target, the operation with the type of its result, and what the message must say.
CASES = {
    # The provider reports success, with a broken object.
    "WMMA on CDNA": ("gfx942", WMMA, NO_INSTRUCTION),
    "a later chip's swap": ("gfx942", SWAP, NO_INSTRUCTION),
    "unknown constraint": ("gfx942", asm("v_mov_b32 $0, $1", "=q,v"), "constraint 'q'"),
    # The provider's process ends.
    "MFMA on RDNA": ("gfx1100", MFMA, NO_INSTRUCTION),
    "fp8 on RDNA 3": ("gfx1100", call("cvt.f32.fp8", "%i, %0", "i32, i32", "f32"), NO_INSTRUCTION),
    "RDNA 3's WMMA on RDNA 4": ("gfx1201", WMMA, NO_INSTRUCTION),
    "narrow ballot": ("gfx942", ("%r = rocdl.ballot %c : i32", "i32"), NO_INSTRUCTION),
    "operand out of range": ("gfx942", asm("v_mov_b32 $0, $7", "=v,v"), r"\$7"),
    # The provider reports failure, and says why only on its standard error.
    "unknown mnemonic": ("gfx942", asm("v_nonsense $0, $1", "=v,v"), "invalid instruction"),
    "run-time immediate": ("gfx942", call("ds.swizzle", "%i, %i", "i32, i32", "i32"), "immarg"),
    # The provider gives a diagnostic.
    "unknown intrinsic": ("gfx942", call("nonsense", "%i", "i32", "i32"), "llvm.amdgcn.nonsense"),
    "wrong signature": ("gfx942", call("ds.bpermute", "%f", "f32", "i32"), "expects 2"),
    "invalid operation": ("gfx942", ('%r = "arith.addi"(%i, %f) : (i32, f32) -> i32', "i32"), "arith.addi"),
}


def failing(line, result):
    constants = "%0 = arith.constant 0 : i32\n%false = arith.constant false\n"
    return kernel(f"{constants}{line} {HERE}\nllvm.store %r, %p : {result}, !llvm.ptr<1>", args=ARGS, name="bad")


def failure(text, arch="gfx942", **options):
    with pytest.raises(ToolchainError) as caught:
        build(text, arch, listings=False, **options)
    return caught.value


@pytest.mark.parametrize("case", CASES)
def test_a_failure_names_the_kernel_and_the_target_and_the_next_compile_works(case):
    arch, operation, words = CASES[case]
    with pytest.raises(ToolchainError, match=f"(?s)^cannot compile kernel `bad` for {arch}:.*{words}") as caught:
        build(module(failing(*operation)), arch, listings=False)
    assert (caught.value.kernels, caught.value.arch) == (("bad",), arch)
    assert ("user.py", 7) in caught.value.locations
    assert "Stack dump" not in str(caught.value)
    after = build(module(kernel()), arch, listings=False)
    assert (info(after).name, after.log) == ("k", "")


@pytest.mark.parametrize(("arch", "operation"), [("gfx942", MFMA), ("gfx1100", WMMA), ("gfx950", SWAP)])
def test_the_same_operations_compile_where_they_exist(arch, operation):
    assert info(build(module(failing(*operation)), arch, listings=False), "bad").vgprs > 0


def test_a_broken_object_is_not_returned_although_the_worker_handed_it_over(monkeypatch):
    text = module(lds_kernel(65540))
    assert "65536 bytes of LDS" in str(failure(text))
    monkeypatch.setattr(toolchain, "reports_error", lambda log: False)
    assert build(text).code_object.startswith(b"\x7fELF")


def test_an_abort_says_how_the_process_ended():
    assert "The compiler's process ended" in str(failure(module(failing(*MFMA)), "gfx1100"))


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"], ids=["broken object", "abort"])
def test_only_the_guilty_kernel_is_named(arch):
    operation = WMMA if arch == "gfx942" else MFMA
    assert failure(module(kernel(name="good"), failing(*operation)), arch).kernels == ("bad",)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "one `gpu.module`, not 0"),
        ("this is not MLIR", "line 1 of the MLIR"),
        (b"ML\xefR\xff\xff", "bytecode"),
        ("gpu.module @a {}\ngpu.module @b {}", "one `gpu.module`, not 2"),
        (module(), "holds no kernel"),
        (module("llvm.func @lost()", kernel("llvm.call @lost() : () -> ()")), "lost"),
        (module(kernel("%m = gpu.dynamic_shared_memory : memref<?xi8>")), "gpu.dynamic_shared_memory"),
    ],
)
def test_a_module_that_makes_no_sense_is_refused(text, words):
    assert words in str(failure(text))


def test_arguments_of_the_wrong_type_are_refused():
    with pytest.raises(TypeError, match="get_target"):
        toolchain.compile_module(module(kernel()), "gfx942")
    with pytest.raises(TypeError, match="text or bytecode, not NoneType"):
        toolchain.compile_module(None, TARGETS["gfx942"])
    with pytest.raises(TypeError, match="llvm_options must be strings"):
        build(module(kernel()), llvm_options="--enable-post-misched=0")


def test_a_failure_without_a_word_names_the_likely_cause():
    """This is all that the provider gives when lld does not start."""
    outcome = Outcome({"kernels": ["k"], "diagnostics": []}, "", None)
    assert "the linker iree-lld cannot start" in str(explain(outcome, TARGETS["gfx942"]))
