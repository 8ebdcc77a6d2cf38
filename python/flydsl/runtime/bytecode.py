"""Writes and reads host programs, in the format that docs/contributing/runtime.md defines."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntFlag
from typing import NamedTuple

MAGIC = b"FLYH"
VERSION = 1
CLUSTER_VERSION = 2  # adds the opcode `Cluster`. Only a program that has one says so

# A type is an integer's width, from 1 to 64, or one of these.
FLOAT_TYPES = {"f16": 65, "bf16": 66, "f32": 67, "f64": 68}

# Both lists are in the order of their tables in src/runtime/program.h.
OPCODES = """
    ZeroExtend SignExtend Add Subtract Multiply MultiplyHighSigned MultiplyHighUnsigned And Or Xor
    ShiftLeft ShiftRightSigned ShiftRightUnsigned MinSigned MinUnsigned MaxSigned MaxUnsigned
    DivideSigned DivideUnsigned FloorDivideSigned CeilDivideSigned CeilDivideUnsigned RemainderSigned RemainderUnsigned
    Require CompareSigned CompareUnsigned
    FloatAdd FloatSubtract FloatMultiply FloatDivide FloatRemainder
    FloatMinimum FloatMaximum FloatMinimumNumber FloatMaximumNumber FloatFlushDenormal FloatCompare
    SignedToFloat UnsignedToFloat FloatToSigned FloatToUnsigned FloatToFloat
    Select Jump JumpUnless Launch
    CountLeadingZeros CountTrailingZeros CountOnes FloatFunction FloatMultiplyAdd
    Cluster
""".split()  # noqa: SIM905
FLOAT_FUNCTIONS = """
    floor ceil trunc round roundeven sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan tanh erf powf atan2
""".split()  # noqa: SIM905

_INSTRUCTION = struct.Struct("<BBBIIII")

Operand = tuple[int, int]  # a width and a register
Argument = tuple[int, Sequence[int]]  # a width and the register of each lane


class Relation(IntFlag):
    """A comparison holds if it has the bit of the way in which its operands relate."""

    LESS = 1
    EQUAL = 2
    GREATER = 4
    UNORDERED = 8


def _u32(value: int) -> bytes:
    return value.to_bytes(4, "little")


def _counted(items: Iterable[bytes]) -> bytes:
    listed = list(items)
    return _u32(len(listed)) + b"".join(listed)


class Assembler:
    """Collects one program. Its arguments are the first registers."""

    def __init__(self, argument_count: int) -> None:
        self._argument_count = argument_count
        self._version = VERSION
        self._registers = [0] * max(argument_count, 1)  # an unused operand names register 0
        self._constants: dict[int, int] = {}
        self._strings: dict[str, int] = {}
        self._sites: list[bytes] = []
        self._instructions: list[list[int]] = []

    def register(self, first_value: int = 0) -> int:
        """A new register, which holds `first_value` as the program starts."""
        self._registers.append(first_value % 2**64)
        return len(self._registers) - 1

    def constant(self, value: int) -> int:
        """A register that always holds `value`."""
        if value not in self._constants:
            self._constants[value] = self.register(value)
        return self._constants[value]

    def string(self, text: str) -> int:
        """A text's number in the program."""
        return self._strings.setdefault(text, len(self._strings))

    def _append(
        self, opcode: str, kind: int = 0, detail: int = 0, result: int = 0, a: int = 0, b: int = 0, c: int = 0
    ) -> None:
        self._instructions.append([OPCODES.index(opcode), kind, detail, result, a, b, c])

    def compute(self, opcode: str, kind: int, a: int, b: int = 0, c: int = 0, *, detail: int = 0) -> int:
        """Append an instruction, and return the new register that receives its result."""
        result = self.register()
        self._append(opcode, kind, detail, result, a, b, c)
        return result

    def assign(self, destinations: Sequence[int], sources: Sequence[int]) -> None:
        """Copy registers all at once, so that a source may also be a destination."""
        saved = [self.compute("ZeroExtend", 64, source) if source in destinations else source for source in sources]
        for destination, source in zip(destinations, saved, strict=True):
            self._append("ZeroExtend", 64, result=destination, a=source)

    def here(self) -> int:
        """The number of the next instruction."""
        return len(self._instructions)

    def jump(self, destination: int) -> None:
        """Go on at the instruction `destination`."""
        self._append("Jump", c=destination)

    @contextmanager
    def only_if(self, condition: int) -> Iterator[None]:
        """Skip what is appended in the block unless bit 0 of `condition` is set."""
        self._append("JumpUnless", a=condition)
        skip = self._instructions[-1]
        yield
        skip[-1] = self.here()

    def cluster(self, x: int, y: int, z: int) -> None:
        """Group the blocks of the next launch into clusters, whose sizes are in these registers of 64 bits."""
        self._append("Cluster", a=x, b=y, c=z)
        self._version = CLUSTER_VERSION

    def launch(self, kernel: str, settings: Sequence[Operand], arguments: Sequence[Argument]) -> None:
        """Append a launch. `settings` are the grid, the block, the bytes of dynamic LDS and the stream: 8 in all."""
        site = _u32(self.string(kernel)) + b"".join(bytes([width]) + _u32(source) for width, source in settings)
        site += _counted(bytes([width]) + _counted(map(_u32, lanes)) for width, lanes in arguments)
        self._append("Launch", c=len(self._sites))
        self._sites.append(site)

    def to_bytes(self) -> bytes:
        """The finished program."""
        texts = (text.encode(errors="backslashreplace") for text in self._strings)
        sections = (
            (value.to_bytes(8, "little") for value in self._registers),
            (_u32(len(text)) + text for text in texts),
            self._sites,
            (_INSTRUCTION.pack(*fields) for fields in self._instructions),
        )
        return MAGIC + _u32(self._version) + _u32(self._argument_count) + b"".join(map(_counted, sections))


class Instruction(NamedTuple):
    """One step of a host program."""

    opcode: str
    kind: int
    detail: int
    result: int
    a: int
    b: int
    c: int


class Site(NamedTuple):
    """One launch in a host program, with the registers that hold its sizes and arguments."""

    kernel: str
    settings: list[Operand]
    arguments: list[Argument]


class Program(NamedTuple):
    """A host program, taken apart."""

    registers: list[int]  # their first values
    strings: list[str]
    sites: list[Site]
    instructions: list[Instruction]


def read(data: bytes) -> Program:
    """Take apart what an `Assembler` wrote. Only the runtime checks a program that may be damaged."""
    take = io.BytesIO(data[len(MAGIC) + 8 :]).read

    def number(size: int = 4) -> int:
        return int.from_bytes(take(size), "little")

    def site() -> Site:
        kernel, settings = strings[number()], [(number(1), number()) for _ in range(8)]
        return Site(kernel, settings, [(number(1), [number() for _ in range(number())]) for _ in range(number())])

    registers = [number(8) for _ in range(number())]
    strings = [take(number()).decode() for _ in range(number())]
    sites = [site() for _ in range(number())]
    rows = _INSTRUCTION.iter_unpack(take(number() * _INSTRUCTION.size))
    return Program(registers, strings, sites, [Instruction(OPCODES[opcode], *rest) for opcode, *rest in rows])
