"""Messages between a parent and its worker. Both run one interpreter and one copy of this package."""

from __future__ import annotations

import marshal
import os
from typing import Any, NamedTuple

Message = dict[str, Any]

# All that LLVM says of a load from a buffer into LDS that is too wide for the target.
UNEXPANDED = "how to expand this operator's operand"

# What it says on gfx1250 when a uniform address with a scaled index has ended up in vector registers.
MISSCALED = "does not support offset scaling"

_HEADER_BYTES = 8


class Chip(NamedTuple):
    """What a worker knows of the target. Importing the table of targets would add a quarter to its start."""

    arch: str
    wave_size: int
    fp8: str | None
    half_registers: bool = False


class Request(NamedTuple):
    """One module to compile, with the target and the options."""

    source: bytes
    arch: str
    wave_size: int
    fp8: str | None
    listings: bool = False
    line_table: bool = False
    llvm_options: tuple[str, ...] = ()
    complaint: str = ""  # what LLVM printed about this source before: find the operations that it means
    bitcode: tuple[tuple[str, bytes], ...] = ()  # to link in: each module's name and contents
    hides_addresses: bool = False  # from the choice of instructions, as the cure for `MISSCALED`
    half_registers: bool = False  # as in the table of features


def send(descriptor: int, message: Message) -> None:
    """Write a message to a pipe, after its length."""
    body = marshal.dumps(message)
    rest = memoryview(len(body).to_bytes(_HEADER_BYTES, "little") + body)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _read(descriptor: int, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        piece = os.read(descriptor, size - len(data))
        if not piece:
            raise EOFError
        data += piece
    return data


def receive(descriptor: int) -> Message:
    """Wait for a message. Raises `EOFError` when the other side has gone."""
    return marshal.loads(_read(descriptor, int.from_bytes(_read(descriptor, _HEADER_BYTES), "little")))
