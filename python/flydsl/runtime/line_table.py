"""Finds the line number of an instruction in a code object's DWARF line table."""

from __future__ import annotations

import bisect
import struct
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

_EXTENDED, _COPY, _ADVANCE_ADDRESS, _ADVANCE_LINE, _CONSTANT_ADVANCE, _FIXED_ADVANCE = 0, 1, 2, 3, 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2


def _section(elf: bytes, name: bytes) -> bytes:
    table, count, names = struct.unpack_from("<40xQ12xHH", elf)
    sections = [struct.unpack_from("<I20xQQ", elf, table + 64 * index) for index in range(count)]
    for name_at, start, size in sections:
        if elf.startswith(name + b"\0", sections[names][1] + name_at):
            return elf[start : start + size]
    return b""


def _number(stream: Iterator[int], *, signed: bool = False) -> int:
    """Read a LEB128 number.

    >>> _number(iter(b"\\xe5\\x8e\\x26")), _number(iter(b"\\x7f"), signed=True)
    (624485, -1)
    """
    value = bits = 0
    for byte in stream:
        value, bits = value | (byte & 0x7F) << bits, bits + 7
        if byte < 0x80:
            return value - (1 << bits) if signed and byte & 0x40 else value
    return value


def _take(stream: Iterator[int], count: int) -> int:
    return int.from_bytes(bytes(next(stream) for _ in range(count)), "little")


def _rows(unit: bytes) -> Iterator[tuple[int, int]]:
    """Run one unit's line program, which starts at its version. Yield (address, line)."""
    at = 4 if unit[0] >= 5 else 2
    header_size, step, line_base, line_range, first_special = struct.unpack_from("<IB2xbBB", unit, at)
    operand_counts = unit[at + 9 : at + 9 + first_special]
    stream, address, line = iter(unit[at + 4 + header_size :]), 0, 1
    for opcode in stream:
        if opcode >= first_special:
            addresses, lines = divmod(opcode - first_special, line_range)
            address, line = address + step * addresses, line + line_base + lines
        elif opcode == _EXTENDED:
            size, kind = _number(stream), next(stream)
            operand = _take(stream, size - 1)
            if kind == _SET_ADDRESS:
                address = operand
            elif kind == _END_SEQUENCE:
                line = 1
        elif opcode == _ADVANCE_ADDRESS:
            address += step * _number(stream)
        elif opcode == _ADVANCE_LINE:
            line += _number(stream, signed=True)
        elif opcode == _CONSTANT_ADVANCE:
            address += step * ((255 - first_special) // line_range)
        elif opcode == _FIXED_ADVANCE:
            address += _take(stream, 2)
        else:
            for _ in range(operand_counts[opcode]):
                _number(stream)
        if opcode >= first_special or opcode == _COPY:
            yield address, line


def has_same_code(one: bytes, other: bytes) -> bool:
    """Whether two code objects have the same instructions."""
    return _section(one, b".text") == _section(other, b".text")


def places(code_object: bytes, lines: Sequence[tuple[str, int]]) -> Callable[[int], tuple[str, int] | None]:
    """A function that gives the entry of `lines` for an address, or for the nearest before it that has one."""
    table, rows = _section(code_object, b".debug_line") if lines else b"", [(-1, 0)]
    while table:
        end = 4 + int.from_bytes(table[:4], "little")
        rows += (row for row in _rows(table[4:end]) if row[1])
        table = table[end:]
    rows.sort(key=itemgetter(0))

    def place_of(address: int) -> tuple[str, int] | None:
        _, number = rows[bisect.bisect(rows, address, key=itemgetter(0)) - 1]
        return lines[number] if 0 < number < len(lines) else None

    return place_of
