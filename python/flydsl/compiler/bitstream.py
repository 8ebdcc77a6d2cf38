"""Reads which names a file of LLVM bitcode defines, and their types. It skips the functions' bodies."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

# The numbers of LLVM's format: what an entry is, the blocks, how an operand is encoded, and the records of a module.
_END, _BLOCK, _ABBREVIATION, _RECORD = range(4)
_MODULE, _TYPES, _STRINGS = 8, 17, 23
_LITERAL, _FIXED, _VARIABLE, _ARRAY, _CHARACTER, _BLOB = range(6)
_GLOBAL, _FUNCTION = 7, 8
# The records of the table of types.
_NO_TYPES, _INTEGER, _FUNCTION_TYPE, _POINTER = (1, 19), 7, 21, 25
_SIMPLE_TYPES = {2: "void", 3: "f32", 4: "f64", 10: "f16", 23: "bf16"}
_NARROW_ADDRESSES = (2, 3, 5, 6)  # the address spaces, such as LDS, whose pointers have 32 bits
_WRAPPER = b"\xde\xc0\x17\x0b"


class Signature(NamedTuple):
    """A function's types, as MLIR names them. A pointer counts as an integer; an aggregate or a vector is `?`."""

    arguments: tuple[str, ...]
    result: str


class _Record(NamedTuple):
    block: int
    code: int
    operands: list[int]
    blob: bytes


class _Reader:
    def __init__(self, data: bytes) -> None:
        start = int.from_bytes(data[8:12], "little") if data.startswith(_WRAPPER) else 0
        self.data, self.at = data[start:], 32

    def fixed(self, width: int) -> int:
        start, skipped = divmod(self.at, 8)
        self.at += width
        if self.at > 8 * len(self.data) or width > 64:
            raise ValueError("the bitcode is damaged")
        return int.from_bytes(self.data[start : start + 9], "little") >> skipped & (1 << width) - 1

    def variable(self, width: int) -> int:
        value, shift, flag = 0, 0, 1 << width - 1
        while (chunk := self.fixed(width)) & flag:
            value, shift = value | (chunk ^ flag) << shift, shift + width - 1
        return value | chunk << shift

    def align(self) -> None:
        self.at += -self.at % 32

    def length(self) -> int:
        """Of a list, whose items would take a bit each at the least."""
        if (count := self.variable(6)) > 8 * len(self.data):
            raise ValueError("the bitcode is damaged")
        return count

    def abbreviation(self) -> list[tuple[int, int]]:
        """How each operand of a record is encoded, with its value or its width."""
        encodings = []
        for _ in range(self.variable(5)):
            kind = _LITERAL if self.fixed(1) else self.fixed(3)
            number = self.variable(8) if kind == _LITERAL else self.variable(5) if kind in (_FIXED, _VARIABLE) else 6
            encodings.append((kind, number))
        return encodings

    def operand(self, kind: int, number: int) -> int:
        if kind == _LITERAL or number == 0:
            return number
        return self.variable(number) if kind == _VARIABLE else self.fixed(number)

    def abbreviated(self, encodings: list[tuple[int, int]]) -> tuple[list[int], bytes]:
        operands: list[int] = []
        for kind, number in encodings:
            if kind == _ARRAY:  # its element's encoding comes last
                return operands + [self.operand(*encodings[-1]) for _ in range(self.length())], b""
            if kind == _BLOB:
                size = self.length()
                self.align()
                start, self.at = self.at // 8, self.at + 8 * size
                self.align()
                return operands, self.data[start : start + size]
            operands.append(self.operand(kind, number))
        return operands, b""

    def block(self) -> Iterator[_Record]:
        """The records of the block that starts here, and of those in it, as far as they tell of names and types."""
        block, width = self.variable(8), self.variable(4)
        self.align()
        words = self.fixed(32)
        end, abbreviations = self.at + 32 * words, []
        while block in (_MODULE, _TYPES, _STRINGS) and (entry := self.fixed(width)) != _END:
            if entry == _BLOCK:
                yield from self.block()
            elif entry == _ABBREVIATION:
                abbreviations.append(self.abbreviation())
            elif entry == _RECORD:
                yield _Record(block, self.variable(6), [self.variable(6) for _ in range(self.length())], b"")
            else:
                (code, *operands), blob = self.abbreviated(abbreviations[entry - _RECORD - 1])
                yield _Record(block, code, operands, blob)
        self.at = end

    def records(self) -> Iterator[_Record]:
        while self.at + 64 <= 8 * len(self.data) and self.fixed(2) == _BLOCK:
            yield from self.block()


def _type_name(record: _Record) -> str:
    if record.code == _POINTER:
        return "i32" if record.operands[0] in _NARROW_ADDRESSES else "i64"
    return f"i{record.operands[0]}" if record.code == _INTEGER else _SIMPLE_TYPES.get(record.code, "?")


def _definitions(records: list[_Record]) -> Iterator[tuple[str, Signature | None]]:
    types = [each for each in records if each.block == _TYPES and each.code not in _NO_TYPES]
    strings = b"".join(each.blob for each in records if each.block == _STRINGS)
    for record in (each for each in records if each.block == _MODULE and each.code in (_GLOBAL, _FUNCTION)):
        start, size, kind, _, fact, *_ = record.operands  # whether a variable has a value, or a function has no body
        name = strings[start : start + size].decode(errors="replace")
        if record.code == _GLOBAL and fact:
            yield name, None
        elif record.code == _FUNCTION and not fact and types[kind].code == _FUNCTION_TYPE:
            result, *arguments = (_type_name(types[each]) for each in types[kind].operands[1:])
            yield name, Signature(tuple(arguments), result)


@functools.lru_cache(maxsize=32)
def definitions(data: bytes) -> dict[str, Signature | None]:
    """Each function's signature, and None for each variable. A damaged file gives nothing: LLVM says what it lacks."""
    try:
        return dict(_definitions(list(_Reader(data).records())))
    except (ValueError, IndexError):
        return {}
