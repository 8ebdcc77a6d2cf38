"""Printing from a kernel."""

from __future__ import annotations

import re
from collections.abc import Sequence

from flydsl._mlir import ir
from flydsl.expr._layouts import AlgebraValue
from flydsl.expr._pointer import BUFFER, Pointer, ptrtoint
from flydsl.expr._tensor import Tensor
from flydsl.expr.numeric import Float64, Index, Int32, Int64, Numeric, Uint64, as_numeric
from flydsl.expr.values.entries import entry_number
from flydsl.expr.values.handles import behind
from flydsl.expr.values.numeric import scalar_dtype
from flydsl.expr.values.semantics import is_signed
from flydsl.expr.values.vector import as_vector
from flydsl.layout import Dynamic
from flydsl.trace.builder import create
from flydsl.trace.placeholders import warn_of_placeholders
from flydsl.trace.state import current_function

# A doubled brace, or a place: the value's number, what else `str.format` would take, and the format.
_PLACE = re.compile(r"\{\{|\}\}|\{(?P<number>[0-9]*)(?P<other>[!.\[][^{}:]*)?(?::(?P<spec>[^{}]*))?\}")
_SPEC = re.compile(r"([+ ]?#?\d*(?:\.\d+)?)([dxXoeEfgG])")


def _read_spec(dtype: type[Numeric], spec: str) -> re.Match[str] | None:
    parts = _SPEC.fullmatch(spec or (".2f" if dtype.is_float else "d"))
    return None if parts is None or (dtype.is_float and parts[2] in "dxXo") else parts


def takes_spec(value: object, spec: str) -> bool:
    """Whether printf can show this run-time number or vector in this format."""
    dtype = scalar_dtype(value) if (vector := as_vector(value)) is None else vector.dtype
    return dtype is not None and _read_spec(dtype, spec) is not None


def _number(number: Numeric, operands: list[ir.Value], spec: str) -> str:
    dtype = type(number)
    if (parts := _read_spec(dtype, spec)) is None:
        raise ValueError(f"cannot print a {dtype} as {{:{spec}}}. Use a format such as {{:.6f}}, {{:e}} or {{:08x}}.")
    flags, code = parts.groups()
    if code in "eEfgG":
        operands.append(Float64(number).ir_value())
        return f"%{flags}{code}"
    if dtype.width > 64:
        raise TypeError(f"cannot print a {dtype}. Print its halves: fx.Uint64(x >> 64) and fx.Uint64(x).")
    operands.append((Int64 if dtype.width > 32 else Int32)(number).ir_value())
    is_unsigned = code == "d" and not is_signed(dtype) and dtype is not Index
    return f"%{flags}{'ll' * (dtype.width > 32)}{'u' if is_unsigned else code}"


def _format(value: object, operands: list[ir.Value], spec: str = "") -> str:
    """The C format that shows a value. Its run-time parts go to `operands`."""
    value = behind(value)
    if (vector := as_vector(value)) is not None:
        return f"[{', '.join(_format(lane, operands, spec) for lane in vector)}]"
    if isinstance(value, Tensor):
        return f"{_format(value.iter, operands)} o {_format(value.layout, operands)}"
    if isinstance(value, Pointer) and value.address_space is not BUFFER:
        operands.append(Uint64(ptrtoint(value)).ir_value())
        return "0x%llx"
    if isinstance(value, AlgebraValue):
        unknown = (entry_number(entry) for entry in value.__parts__()[1] if isinstance(entry, Dynamic))
        text = repr(value).partition("<")[2][:-1]
        return re.sub(r"\?(\{[^}]*\})?", lambda match: _format(next(unknown), operands), text)
    if isinstance(value, (Numeric, ir.Value)):
        return _number(as_numeric(value), operands, spec)
    if isinstance(value, (tuple, list)):
        return f"({', '.join(_format(each, operands, spec) for each in value)})"
    return format(value, spec).replace("%", "%%")


def _positions(text: str, places: list[re.Match[str]], count: int) -> list[int]:
    """Which value each place shows."""
    if unknown := next((place[0] for place in places if place["other"]), None):
        raise ValueError(f"printf has no places like {unknown}. Use {{}}, {{0}} or {{:.6f}}, or double the braces.")
    numbers = [int(place["number"]) for place in places if place["number"]]
    if 0 < len(numbers) < len(places):
        raise ValueError(f"the format {text!r} numbers only some of its places. Number all of them, or none.")
    positions = numbers or list(range(len(places)))
    if (wanted := max(positions, default=-1) + 1) > count:
        raise ValueError(f"the format {text!r} has {wanted} places, but there are {count} values.")
    return positions


def c_format(format_str: str, args: Sequence[object]) -> tuple[str, list[ir.Value]]:
    """The format and the operands with which C's `printf` shows what `fx.printf` is given."""
    marks = list(_PLACE.finditer(format_str))
    positions = _positions(format_str, [mark for mark in marks if mark["number"] is not None], len(args))
    operands: list[ir.Value] = []
    shown, text, end = iter(positions), "", 0
    for mark in marks:
        text += format_str[end : mark.start()].replace("%", "%%")
        text += mark[0][0] if mark["number"] is None else _format(args[next(shown)], operands, mark["spec"] or "")
        end = mark.end()
    text += format_str[end:].replace("%", "%%")
    line = " ".join(filter(None, (text, *(_format(each, operands) for each in args[max(positions, default=-1) + 1 :]))))
    if "\0" in line:
        raise ValueError(f"printf cannot print a NUL, which would end the line {line!r}. Leave it out.")
    return line, operands


def printf(*args: object, format_str: str = "") -> None:
    """Print a line when the code runs. A leading string shows values as `str.format` does; the rest follow it."""
    current_function("fx.printf")
    if args and isinstance(args[0], str) and not format_str:
        format_str, args = args[0], args[1:]
    warn_of_placeholders((format_str, *args))
    line, operands = c_format(format_str, args)
    create("gpu.printf", operands, format=ir.StringAttr.get(line + "\n"))
