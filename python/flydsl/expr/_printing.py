"""Printing from a kernel."""

from __future__ import annotations

import re
from typing import Any

from flydsl._mlir import ir
from flydsl.expr._entries import entry_number
from flydsl.expr._handles import behind
from flydsl.expr._layouts import AlgebraValue
from flydsl.expr._pointer import BUFFER, Pointer, ptrtoint
from flydsl.expr._semantics import is_signed
from flydsl.expr._tensor import Tensor
from flydsl.expr._vector import as_vector
from flydsl.expr.numeric import Float64, Int32, Int64, Numeric, Uint32, Uint64, as_numeric
from flydsl.layout import Dynamic
from flydsl.trace.builder import create
from flydsl.trace.state import current_function


def _format(value: Any, operands: list[ir.Value]) -> str:
    """The C format that shows a value. Its run-time parts go to `operands`."""
    value = behind(value)
    if (vector := as_vector(value)) is not None:
        return f"[{', '.join(_format(lane, operands) for lane in vector)}]"
    if isinstance(value, Tensor):
        return f"{_format(value.iter, operands)} o {_format(value.layout, operands)}"
    if isinstance(value, Pointer) and value.address_space is not BUFFER:
        operands.append(Uint64(ptrtoint(value)).ir_value())
        return "0x%lx"
    if isinstance(value, AlgebraValue):
        unknown = (entry_number(entry) for entry in value.__parts__()[1] if isinstance(entry, Dynamic))
        text = repr(value).partition("<")[2][:-1]
        return re.sub(r"\?(\{[^}]*\})?", lambda match: _format(next(unknown), operands), text)
    if not isinstance(value, (Numeric, ir.Value)) or as_numeric(value).is_static():
        return str(value).replace("%", "%%")
    dtype = type(as_numeric(value))
    if dtype.is_float:
        wide, code = Float64, "%f"
    elif dtype.width > 32:
        wide, code = (Int64, "%ld") if is_signed(dtype) else (Uint64, "%lu")
    else:
        wide, code = (Int32, "%d") if is_signed(dtype) else (Uint32, "%u")
    operands.append(wide(as_numeric(value)).ir_value())
    return code


def printf(*args: Any, format_str: str = "") -> None:
    """Print a line when the code runs. Each `{}` in a leading string shows the next value; the rest follow it."""
    current_function("fx.printf")
    if args and isinstance(args[0], str) and not format_str:
        format_str, args = args[0], args[1:]
    pieces = format_str.replace("%", "%%").split("{}")
    if len(pieces) - 1 > len(args):
        raise ValueError(f"the format {format_str!r} has {len(pieces) - 1} places, but there are {len(args)} values.")
    operands: list[ir.Value] = []
    shown = [_format(each, operands) for each in args]
    line = pieces[0] + "".join(value + piece for value, piece in zip(shown, pieces[1:], strict=False))
    line = " ".join(filter(None, (line, *shown[len(pieces) - 1 :])))
    create("gpu.printf", operands, format=ir.StringAttr.get(line.removesuffix("\n") + "\n"))
