"""Calls to device functions that are written in another language. docs/external-code.md is the manual."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from flydsl._mlir import ir
from flydsl.expr._pointer import Pointer
from flydsl.expr.values.aliases import ScalarLike
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.conversion import as_ir_value
from flydsl.expr.values.numeric import (
    Float32,
    Float64,
    Int32,
    Int64,
    Numeric,
    Uint32,
    Uint64,
    as_numeric,
    literal_dtype,
)
from flydsl.trace.builder import create
from flydsl.trace.state import current_kernel, current_trace

__all__ = ["ExternFunction", "ffi"]

TYPES: dict[str, type[Numeric]] = {
    "int32": Int32,
    "uint32": Uint32,
    "int64": Int64,
    "uint64": Uint64,
    "float32": Float32,
    "float64": Float64,
}
VOID = "void"


@dataclass(frozen=True, init=False)
class ExternFunction:
    """The prototype of a device function: its symbol, and the names of its types. A kernel calls it like a function.

    `is_pure` is only kept, since LLVM sees the function's body and judges for itself.
    """

    symbol: str
    arg_types: tuple[str, ...]
    ret_type: str
    is_pure: bool

    def __init__(self, symbol: str, arg_types: Iterable[str], ret_type: str, is_pure: bool = False) -> None:
        if not isinstance(symbol, str) or not symbol:
            raise TypeError(f"the symbol of an external function is its name as a string, not {symbol!r}.")
        if isinstance(arg_types, str):
            raise TypeError(f"`{symbol}` needs a list of its arguments' types, such as [{arg_types!r}].")
        vars(self).update(symbol=symbol, arg_types=tuple(arg_types), ret_type=ret_type, is_pure=is_pure)
        for name in (*self.arg_types, *[ret_type] * (ret_type != VOID)):
            if not isinstance(name, str) or name not in TYPES:
                raise ValueError(
                    f"`{symbol}` has the unknown type {name!r}. Use one of {', '.join(map(repr, TYPES))}, or "
                    f"{VOID!r} for no result. An address is a 'uint64'."
                )

    def _operand(self, position: int, value: Any) -> ir.Value:
        name = self.arg_types[position]
        wanted = TYPES[name]
        is_vector = isinstance(value, ir.Value) and isinstance(value.type, ir.VectorType)
        is_number = literal_dtype(value) or (isinstance(value, (Numeric, ir.Value)) and not is_vector)
        if is_number and literal_dtype(value) and (wanted.is_float or not isinstance(value, float)):
            return as_ir_value(wanted(value))
        if not is_number or type(number := as_numeric(value)).is_float != wanted.is_float:
            cure = "fx.ptrtoint" if isinstance(value, Pointer) else f"fx.{wanted.__name__}"
            raise TypeError(
                f"argument {position + 1} of `{self.symbol}` is a {name}, not {value!r}. Convert it with {cure}."
            )
        if wanted.is_float or number.is_static() or number.width >= wanted.width or number.width == 1:
            return as_ir_value(wanted(number))
        widening = "arith.extsi" if wanted.signed else "arith.extui"  # the prototype decides, as upstream's does
        return create(widening, [as_ir_value(number)], [wanted.ir_type]).result

    def _declare(self) -> None:
        trace = current_trace()
        result = VOID if self.ret_type == VOID else TYPES[self.ret_type].ir_type
        signature = f"!llvm.func<{result} ({', '.join(str(TYPES[name].ir_type) for name in self.arg_types)})>"
        if self.symbol not in trace.externals:
            if trace.new_symbol(self.symbol) != self.symbol:
                raise ValueError(f"`{self.symbol}` is already the name of a kernel or a global. Rename that one.")
            with ir.InsertionPoint(trace.gpu_module_body):
                create("llvm.func", regions=1, sym_name=ir.StringAttr.get(self.symbol), function_type=signature)
        if (earlier := trace.externals.setdefault(self.symbol, signature)) != signature:
            raise TypeError(f"`{self.symbol}` is called as {signature} here, but as {earlier} before. Declare it once.")

    def __call__(self, *args: ScalarLike) -> ArithValue | Any:  # None for "void", which a checker cannot tell
        """Call it. The result is a raw value, which a type such as `fx.Int32` wraps."""
        current_kernel(f"a call of `{self.symbol}`")
        if len(args) != len(self.arg_types):
            raise TypeError(f"`{self.symbol}` takes {len(self.arg_types)} arguments {self.arg_types}, not {len(args)}.")
        self._declare()
        operands = [self._operand(position, value) for position, value in enumerate(args)]
        call = create(
            "llvm.call",
            operands,
            [] if self.ret_type == VOID else [TYPES[self.ret_type].ir_type],
            callee=ir.FlatSymbolRefAttr.get(self.symbol),
            operandSegmentSizes=f"array<i32: {len(operands)}, 0>",
            op_bundle_sizes="array<i32>",
        )
        return None if self.ret_type == VOID else call.result


ffi = ExternFunction
