"""Executables from launchers that are written in MLIR, for testing the runtime without the language."""

import functools

from flydsl._mlir import ir
from flydsl.compiler import host_program
from flydsl.runtime import Executable
from support import modules

ONES = "%one, %one, %one"
# Adds `%amount` to the `%count` 32-bit integers at `%p`.
ADD = modules.kernel(
    """
    %thread = rocdl.workitem.id.x : i32
    %block = rocdl.workgroup.id.x : i32
    %size = arith.constant 64 : i32
    %first = arith.muli %block, %size : i32
    %i = arith.addi %first, %thread : i32
    %inside = arith.cmpi slt, %i, %count : i32
    scf.if %inside {
      %at = llvm.getelementptr %p[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
      %old = llvm.load %at : !llvm.ptr<1> -> i32
      %new = arith.addi %old, %amount : i32
      llvm.store %new, %at : i32, !llvm.ptr<1>
    }
    """,
    args="%p: !llvm.ptr<1>, %count: i32, %amount: i32",
    name="add",
)


def launch(*operands, kernel="k", grid=ONES, block=ONES, smem="%zero", stream="%zero"):
    """The text of a launch. Each operand is "%name: type"; the settings are i64."""
    names, kinds = zip(*(operand.split(": ") for operand in operands), strict=True) if operands else ((), ())
    values, types = ", ".join([grid, block, smem, stream, *names]), ", ".join(["i64"] * 8 + list(kinds))
    return f'"flydsl.launch"({values}) {{kernel = "{kernel}"}} : ({types}) -> ()\n'


def translate(arguments, body):
    """The host program of a launcher, in which %zero and %one are i64 constants."""
    constants = "%zero = arith.constant 0 : i64\n%one = arith.constant 1 : i64"
    with ir.Context() as context:
        context.allow_unregistered_dialects = True
        module = ir.Module.parse(f"func.func @launcher({arguments}) {{\n{constants}\n{body}\nreturn\n}}")
        return host_program.translate(module.body.operations[0])


@functools.cache
def code_object(*kernels, arch="gfx1100"):
    return modules.build(modules.module(*kernels), arch, listings=False).code_object


def taking(*kinds, **options):
    """An empty kernel `k` with such parameters."""
    return modules.kernel(args=", ".join(f"%a{index}: {kind}" for index, kind in enumerate(kinds)), **options)


def executable(arguments, body, *kernels, arch="gfx1100"):
    return Executable(code_object(*kernels, arch=arch), translate(arguments, body), arch)


def adder(arch):
    """Its slots are an address, a count, an amount and a stream."""
    body = """
        %size = arith.constant 64 : i64
        %wide = arith.extsi %count : i32 to i64
        %blocks = arith.ceildivsi %wide, %size : i64
    """
    sizes = {"grid": "%blocks, %one, %one", "block": "%size, %one, %one"}
    body += launch("%p: !llvm.ptr<1>", "%count: i32", "%amount: i32", kernel="add", stream="%stream", **sizes)
    return executable("%p: !llvm.ptr<1>, %count: i32, %amount: i32, %stream: i64", body, ADD, arch=arch)
