"""What the operations that reach beyond one thread become, and what can be learned about a compile."""

import io
import re
import shutil
import subprocess

import pytest

from flydsl import _mlir
from support.modules import PIPES, build, info, kernel, mnemonics, module, per_thread

LINES = """%t = rocdl.workitem.id.x : i32 loc("/home/someone/main.py":10:0)
    %u = arith.muli %t, %t : i32 loc(callsite("/home/someone/helper.py":99:0 at "/home/someone/main.py":11:0))
    llvm.store %u, %p : i32, !llvm.ptr<1> loc("store"("/home/someone/main.py":12:0))"""


def around(barrier):
    body = f"llvm.store %v, %p : i32, !llvm.ptr<1>\n{barrier}\n%r = llvm.load volatile %p : !llvm.ptr<1> -> i32"
    return mnemonics(build(module(kernel(body, args="%p: !llvm.ptr<1>, %v: i32")), "gfx1100"))


@pytest.mark.parametrize(
    ("barrier", "fences"),
    [
        ("gpu.barrier", True),
        ("gpu.barrier memfence [#gpu.address_space<workgroup>]", False),
        ("rocdl.s.barrier", False),
    ],
)
def test_which_barrier_fences_global_memory(barrier, fences):
    used = around(barrier)
    assert "s_barrier" in used
    assert ("buffer_gl0_inv" in used) == fences


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
@pytest.mark.parametrize(("kind", "words"), [("f16", 1), ("f64", 2), ("vector<4xf32>", 4)])
def test_a_shuffle_moves_each_word(arch, kind, words):
    body = f"%width = arith.constant 32 : i32\n%r, %valid = gpu.shuffle idx %a, %lane, %width : {kind}"
    used = mnemonics(build(module(per_thread(body, {"a": kind, "lane": "i32"}, {"r": kind})), arch))
    assert used.count("ds_bpermute_b32") == words


def test_printf_asks_for_the_hostcall_buffer():
    facts = info(build(module(kernel('gpu.printf "%d", %v : i32', args="%v: i32")), listings=False))
    assert "hidden_hostcall_buffer" in [argument.kind for argument in facts.args]


def test_the_mixed_fma_is_allowed_in_assembly_on_gfx9():
    line = '%r = llvm.inline_asm "v_fma_mix_f32 $0, $1, $1, $1", "=v,v" %a : (f32) -> f32'
    assert "v_fma_mix_f32" in mnemonics(build(module(per_thread(line, {"a": "f32"}, {"r": "f32"}))))


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
def test_the_functions_of_the_device_library_are_linked(name):
    kind, functions = f"vector<2x{name}>", ("sin", "exp", "log", "erf", "tanh", "sqrt", "roundeven")
    body = "\n".join(f"%{each} = math.{each} %a : {kind}" for each in functions)
    compiled = build(module(per_thread(body, {"a": kind}, dict.fromkeys(functions, kind))), "gfx1201")
    assert "__ocml" not in compiled.assembly
    assert sum(each.startswith("global_store") for each in mnemonics(compiled)) == len(functions)


GLOBAL = "memref<64xf32, 1>"
MASK = "%on = vector.create_mask %i : vector<4xi1>\n%other = arith.constant dense<0.0> : vector<4xf32>\n"

# Each makes %r, of the given type: the target, the lines, and an instruction that they must become.
LOWERINGS = {
    "cluster id": ("gfx1250", "%r = rocdl.cluster.workgroup.id.x : i32", "i32", "s_and_b32"),
    "bf16 in hardware": ("gfx950", "%r = arith.truncf %f : f32 to bf16", "bf16", "v_cvt_pk_bf16_f32"),
    "fp4 in hardware": (
        "gfx950",
        "%r = rocdl.cvt.scalef32.pk.f32.fp4 %n[0], %f : vector<2xf32>",
        "vector<2xf32>",
        "v_cvt_scalef32_pk_f32_fp4",
    ),
    "masked load": (
        "gfx942",
        f"{MASK}%r = vector.maskedload %m[%i], %on, %other : {GLOBAL}, vector<4xi1>, vector<4xf32> into vector<4xf32>",
        "vector<4xf32>",
        "s_cbranch",
    ),
    "transfer": (
        "gfx942",
        f"%r = vector.transfer_read %m[%i], %f : {GLOBAL}, vector<4xf32>",
        "vector<4xf32>",
        "s_cbranch",
    ),
    "atomic": ("gfx942", f"%r = memref.atomic_rmw addf %f, %m[%i] : (f32, {GLOBAL}) -> f32", "f32", "global_atomic"),
    "while": (
        "gfx1100",
        """%r = scf.while (%x = %f) : (f32) -> f32 {
          %next = math.sqrt %x : f32
          %goes = arith.cmpf one, %next, %x : f32
          scf.condition(%goes) %next : f32
        } do { ^bb0(%y: f32): scf.yield %y : f32 }""",
        "f32",
        "s_cbranch",
    ),
}


@pytest.mark.parametrize("case", LOWERINGS)
def test_an_operation_lowers(case):
    arch, lines, kind, instruction = LOWERINGS[case]
    body = f"%m = memref.get_global @table : {GLOBAL}\n{lines}\nllvm.store %r, %p : {kind}, !llvm.ptr<1>"
    table = f"memref.global @table : {GLOBAL} = uninitialized"
    used = mnemonics(build(module(table, kernel(body, args="%p: !llvm.ptr<1>, %f: f32, %n: i32, %i: index")), arch))
    assert any(name.startswith(instruction) for name in used), used


def test_exp2_is_one_instruction_where_denormals_are_flushed():
    flush = '"denormal-fp-math-f32" = "preserve-sign"'
    used = mnemonics(build(module(per_thread("%r = math.exp2 %a : f32", {"a": "f32"}, {"r": "f32"}, attributes=flush))))
    assert [name for name in used if name.endswith("f32")] == ["v_exp_f32"]


@pytest.mark.parametrize("marked", [False, True])
def test_assembly_is_convergent_only_when_marked(marked):
    properties = 'asm_string = "v_mov_b32 $0, $1", constraints = "=v,v"' + ", convergent" * marked
    line = f'%r = "llvm.inline_asm"(%a) <{{{properties}}}> : (f32) -> f32'
    assert (" convergent " in build(module(per_thread(line, {"a": "f32"}, {"r": "f32"}))).llvm_ir) == marked


def test_bytecode_compiles_as_text_does():
    text, buffer = (
        module(per_thread("%r = arith.maximumf %a, %a2 : f32", {"a": "f32", "a2": "f32"}, {"r": "f32"})),
        io.BytesIO(),
    )
    with _mlir.new_context():
        _mlir.ir.Module.parse(text).operation.write_bytecode(buffer)
    assert build(buffer.getvalue()) == build(text)


def test_listings_leave_the_object_as_it_is():
    text = module(kernel(LINES))
    plain, listed = build(text, listings=False), build(text)
    assert plain.code_object == listed.code_object
    assert (plain.assembly, plain.llvm_ir, plain.lines) == (None, None, ())
    assert "define amdgpu_kernel void @k" in listed.llvm_ir


def test_a_line_table_holds_no_path_and_changes_no_instruction():
    plain, numbered = build(module(kernel(LINES))), build(module(kernel(LINES)), line_table=True)
    assert mnemonics(numbered) == mnemonics(plain)
    assert b"someone" not in numbered.code_object
    moved = build(module(kernel(LINES.replace("/home/someone/", "C:/other/"))), line_table=True)
    assert moved.code_object == numbered.code_object


@pytest.mark.skipif(not shutil.which("llvm-objdump"), reason="llvm-objdump is not installed")
def test_llvm_reads_each_instructions_line_from_the_table(tmp_path):
    compiled, file = build(module(kernel(LINES)), line_table=True), tmp_path / "k.hsaco"
    file.write_bytes(compiled.code_object)
    listing = subprocess.run(["llvm-objdump", "-d", "-l", file], check=True, **PIPES).stdout

    def place(mnemonic):
        return compiled.lines[int(re.findall(r"lines:(\d+)", listing[: listing.index(mnemonic)])[-1])]

    assert place("v_mul_") == ("/home/someone/helper.py", 99)
    assert place("global_store") == ("/home/someone/main.py", 12)
