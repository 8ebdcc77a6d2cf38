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
from flydsl.expr.numeric import Float64, Index, Int32, Int64, Numeric, Uint64, as_numeric
from flydsl.layout import Dynamic
from flydsl.trace.builder import create
from flydsl.trace.state import current_function

_PLACE = re.compile(r"\{(?::([^{}]*))?\}")
_SPEC = re.compile(r"([+ ]?#?\d*(?:\.\d+)?)([dxXoeEfgG])")


def _number(number: Numeric, operands: list[ir.Value], spec: str) -> str:
    dtype = type(number)
    parts = _SPEC.fullmatch(spec or (".2f" if dtype.is_float else "d"))
    if parts is None or (dtype.is_float and parts[2] in "dxXo"):
        raise ValueError(f"cannot print a {dtype} as {{:{spec}}}. Use a format such as {{:.6f}}, {{:e}} or {{:08x}}.")
    flags, code = parts.groups()
    if code in "eEfgG":
        operands.append(Float64(number).ir_value())
        return f"%{flags}{code}"
    if dtype.width > 64:
        raise TypeError(f"cannot print a {dtype}. Print its halves: fx.Uint64(x >> 64) and fx.Uint64(x).")
    operands.append((Int64 if dtype.width > 32 else Int32)(number).ir_value())
    is_unsigned = code == "d" and not is_signed(dtype) and dtype is not Index
    return f"%{flags}{'l' * (dtype.width > 32)}{'u' if is_unsigned else code}"


def _format(value: Any, operands: list[ir.Value], spec: str = "") -> str:
    """The C format that shows a value. Its run-time parts go to `operands`."""
    value = behind(value)
    if (vector := as_vector(value)) is not None:
        return f"[{', '.join(_format(lane, operands, spec) for lane in vector)}]"
    if isinstance(value, Tensor):
        return f"{_format(value.iter, operands)} o {_format(value.layout, operands)}"
    if isinstance(value, Pointer) and value.address_space is not BUFFER:
        operands.append(Uint64(ptrtoint(value)).ir_value())
        return "0x%lx"
    if isinstance(value, AlgebraValue):
        unknown = (entry_number(entry) for entry in value.__parts__()[1] if isinstance(entry, Dynamic))
        text = repr(value).partition("<")[2][:-1]
        return re.sub(r"\?(\{[^}]*\})?", lambda match: _format(next(unknown), operands), text)
    if isinstance(value, (Numeric, ir.Value)):
        return _number(as_numeric(value), operands, spec)
    if isinstance(value, (tuple, list)):
        return f"({', '.join(_format(each, operands, spec) for each in value)})"
    return format(value, spec).replace("%", "%%")


def printf(*args: Any, format_str: str = "") -> None:
    """Print a line when the code runs. Each `{}` or `{:.6f}` in a leading string shows a value; the rest follow it."""
    current_function("fx.printf")
    if args and isinstance(args[0], str) and not format_str:
        format_str, args = args[0], args[1:]
    text, *rest = _PLACE.split(format_str.replace("%", "%%"))
    specs, pieces = rest[::2], rest[1::2]
    if len(specs) > len(args):
        raise ValueError(f"the format {format_str!r} has {len(specs)} places, but there are {len(args)} values.")
    operands: list[ir.Value] = []
    for value, spec, piece in zip(args, specs, pieces, strict=False):
        text += _format(value, operands, spec or "") + piece
    line = " ".join(filter(None, (text, *(_format(each, operands) for each in args[len(specs) :]))))
    create("gpu.printf", operands, format=ir.StringAttr.get(line + "\n"))
