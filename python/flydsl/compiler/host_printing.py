"""`fx.printf` in a launcher. The host program cannot print, so each becomes a kernel of one thread."""

from __future__ import annotations

from flydsl._mlir import ir
from flydsl.compiler.host_program import emit_launch
from flydsl.trace.builder import create, emit, int_type, new_kernel
from flydsl.trace.state import Trace


def move_prints_to_kernels(launcher: ir.Operation, trace: Trace) -> None:
    """Replace each print in a launcher by the launch of a kernel that makes it."""
    prints = []

    def collect(operation: ir.Operation) -> ir.WalkResult:
        if operation.name == "gpu.printf":
            prints.append(operation)
        return ir.WalkResult.ADVANCE

    launcher.walk(collect)
    for operation in prints:
        name, values = trace.new_symbol("print"), list(operation.operands)
        _, body = new_kernel(trace, name, [value.type for value in values])
        with ir.InsertionPoint(body):
            create("gpu.printf", list(body.arguments), format=operation.attributes["format"])
            create("gpu.return")
        with ir.InsertionPoint(operation):
            zero, one = (emit("arith.constant", (), int_type(32), value=f"{number} : i32") for number in (0, 1))
            emit_launch(name, [one] * 3, [one] * 3, zero, None, values, operation.location)
        operation.erase()
