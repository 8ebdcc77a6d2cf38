"""Small kernels from our own toolchain, for the tests that must also run where there is no clang."""

import functools

from flydsl.targets import get_target
from flydsl.toolchain import compile_module

MODULE = """
module { gpu.module @kernels {
  gpu.func @fill(%out: !llvm.ptr<1>, %value: i32) kernel {
    %thread = rocdl.workitem.id.x : i32
    %place = llvm.getelementptr %out[%thread] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
    llvm.store %value, %place : i32, !llvm.ptr<1>
    gpu.return
  }
  // Counts itself in, then waits until the count has reached the goal.
  gpu.func @meet(%count: !llvm.ptr<1>, %goal: i32) kernel {
    %one = arith.constant 1 : i32
    %old = llvm.atomicrmw add %count, %one monotonic : !llvm.ptr<1>, i32
    scf.while : () -> () {
      %now = llvm.load volatile %count : !llvm.ptr<1> -> i32
      %early = arith.cmpi ult, %now, %goal : i32
      scf.condition(%early)
    } do { scf.yield }
    gpu.return
  }
  gpu.func @greet(%number: i32, %wide: i64, %real: f64) kernel {
    %thread = rocdl.workitem.id.x : i32
    gpu.printf "thread %d: %5d|%-4x|%lld|%.3f|100%%, in a line that is longer than one packet of the protocol\\n",
      %thread, %number, %thread, %wide, %real : i32, i32, i32, i64, f64
    gpu.return
  }
} }
"""


@functools.cache
def image(arch):
    return compile_module(MODULE, get_target(arch)).code_object
