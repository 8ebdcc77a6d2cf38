"""The device function that says why an `assert` has failed, and traps.

Printing takes some 4 kB of code, and LLVM inlines every function whose address it knows. So the asserts of a module
share a function, which they call through an address that LLVM cannot see.
"""

from __future__ import annotations

from collections.abc import Sequence

from flydsl._mlir import ir
from flydsl.expr._printing import c_format
from flydsl.expr.gpu import block_idx, thread_idx
from flydsl.trace.builder import constant, create, emit, int_type
from flydsl.trace.state import current_trace

_WORDS_AT_ONCE = 7  # that the device library sends to the host
_MODULE = """
llvm.func @__ockl_fprintf_stderr_begin() -> i64
llvm.func @__ockl_fprintf_append_string_n(i64, !llvm.ptr, i64, i32) -> i64
llvm.func @__ockl_fprintf_append_args(i64, i32, i64, i64, i64, i64, i64, i64, i64, i32) -> i64
llvm.func @{name}(%format: !llvm.ptr, %bytes: i64, {parameters}) {{
  %more = llvm.mlir.constant(0 : i32) : i32
  %last = llvm.mlir.constant(1 : i32) : i32
  %unused = llvm.mlir.constant(0 : i64) : i64
  %index = gpu.lane_id
  %lane = arith.index_cast %index : index to i32
  %first = rocdl.readfirstlane %lane : i32
  %speaks = llvm.icmp "eq" %lane, %first : i32
  llvm.cond_br %speaks, ^report, ^end
^report:
  %begun = llvm.call @__ockl_fprintf_stderr_begin() : () -> i64
  %sent0 = llvm.call @__ockl_fprintf_append_string_n(%begun, %format, %bytes, %more)
    : (i64, !llvm.ptr, i64, i32) -> i64
  {sending}
  llvm.intr.trap
  llvm.br ^end
^end:
  llvm.return
}}
"""
_SENDING = """
  %count{start} = llvm.mlir.constant({count} : i32) : i32
  %sent{end} = llvm.call @__ockl_fprintf_append_args(%sent{start}, %count{start}, {words}, {ending})
    : (i64, i32, i64, i64, i64, i64, i64, i64, i64, i32) -> i64
"""


def _sending(start: int, total: int) -> str:
    end = min(start + _WORDS_AT_ONCE, total)
    words = ", ".join(f"%word{at}" if at < end else "%unused" for at in range(start, start + _WORDS_AT_ONCE))
    return _SENDING.format(
        start=start, end=end, count=end - start, words=words, ending="%more" if end < total else "%last"
    )


def _reporter(words: int) -> str:
    """The name of the module's function for a format that takes this many values."""
    trace, name = current_trace(), f"__flydsl_report_{words}"
    if name not in trace.symbols:
        parameters = ", ".join(f"%word{at}: i64" for at in range(words))
        sending = "".join(_sending(start, words) for start in range(0, words, _WORDS_AT_ONCE))
        module = ir.Module.parse(_MODULE.format(name=name, parameters=parameters, sending=sending))
        for function in list(module.body.operations):
            if (symbol := ir.StringAttr(function.attributes["sym_name"]).value) not in trace.symbols:
                trace.symbols.add(symbol)
                trace.gpu_module_body.append(function)
    return name


def _address(symbol: str) -> ir.Value:
    return emit("llvm.mlir.addressof", (), ir.Type.parse("!llvm.ptr"), global_name=ir.FlatSymbolRefAttr.get(symbol))


def _stored(text: bytes) -> ir.Value:
    """The address of a new constant."""
    trace = current_trace()
    name = trace.new_symbol("__flydsl_report_text")
    with ir.InsertionPoint(trace.gpu_module_body):
        create(
            "llvm.mlir.global", regions=1, sym_name=ir.StringAttr.get(name), value=ir.StringAttr.get(text),
            global_type=f"!llvm.array<{len(text)} x i8>", linkage="#llvm.linkage<internal>", constant="unit",
        )  # fmt: skip
    return _address(name)


def _word(value: ir.Value) -> ir.Value:
    """One of C's variadic arguments in 64 bits."""
    if value.type == int_type(64):
        return value
    return emit("arith.bitcast" if isinstance(value.type, ir.FloatType) else "arith.extui", (value,), int_type(64))


def report_and_trap(text: str, values: Sequence[object]) -> None:
    """Let one thread of the wave write a line to the host's `stderr`, and stop the launch.

    `text` is a format of printf. Six places for the block's and the thread's index come before those of `values`.
    """
    indices = [getattr(index, axis) for index in (block_idx, thread_idx) for axis in "xyz"]
    line, operands = c_format(text, [*indices, *values])
    data = f"{line}\n\0".encode(errors="backslashreplace")
    function = _address(_reporter(len(operands)))
    hidden = emit("llvm.inline_asm", (function,), function.type, asm_string='""', constraints='"=s,0"')
    arguments = [hidden, _stored(data), constant(len(data), int_type(64)), *map(_word, operands)]
    create("llvm.call", arguments, operandSegmentSizes=f"array<i32: {len(arguments)}, 0>", op_bundle_sizes="array<i32>")
