"""A launcher's parameters, and how its arguments become the 64-bit slots that its host program starts from.

The compiler traces for these parameters, a signature spells them, and a call from Python, the native call path, a pack,
the kernel library and the C export all fill the slots by them. This module needs no compiler, and no other of ours.
"""

from __future__ import annotations

import math
import numbers
import struct
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, SupportsFloat, TypeAlias, TypeVar, cast

_T = TypeVar("_T")
_ALL_BITS = (1 << 64) - 1


class DType(NamedTuple):
    """The type of a number, or of an array's elements."""

    short: str  # in a signature; empty if the language lacks it
    name: str  # what NumPy, torch and DLPack call it; empty if they lack it
    kind: Literal["bool", "int", "uint", "float", "complex", "pointer"]
    bits: int
    dlpack: tuple[int, int, int] | None = None  # its code, bits and lanes

    @property
    def size(self) -> int:
        """In bytes."""
        return -(-self.bits // 8)

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest integer that arrive as themselves. An index serves with a sign and without."""
        low = -(1 << self.bits - 1) if self.kind == "int" else 0
        return low, _ALL_BITS if self is INDEX else low + (1 << self.bits) - 1

    def encode(self, value: object, name: str) -> int:
        """The slot for the argument `name`. An integer must fit, and a float is rounded to the nearest.

        >>> DTYPES["i8"].encode(-1, "n"), hex(DTYPES["bf16"].encode(1.0, "x"))
        (255, '0x3f80')
        """
        if not isinstance(value, (int, float, numbers.Real)) and type(value).__name__ not in ("bool", "bool_"):
            raise TypeError(f"argument `{name}` must be a number ({self.short}), not {type(value).__name__}.")
        if self.kind == "bool":
            return int(bool(value))
        if self.kind == "float":
            return float_bits(float(cast("SupportsFloat", value)), self.short)
        low, high = self.bounds
        exact = int(value) if isinstance(value, (int, numbers.Integral)) else float(cast("SupportsFloat", value))
        if not low <= exact <= high or exact != int(exact):
            raise ValueError(
                f"argument `{name}` is {value}, which is no {self.short}. Pass an integer from {low} to {high}."
            )
        return int(exact) % (1 << self.bits)


def float_bits(number: float, short: str) -> int:
    """The bit pattern of the nearest f16, bf16, f32 or f64."""
    if short == "bf16" and math.isfinite(number) and abs(number) < 2.0**128:
        quantum = max(math.frexp(number)[1], -125) - 8
        number = math.copysign(math.ldexp(round(math.ldexp(number, -quantum)), quantum), number)
    code = {"f16": "<e", "f64": "<d"}.get(short, "<f")
    try:
        packed = struct.pack(code, number)
    except OverflowError:
        packed = struct.pack(code, math.copysign(math.inf, number))
    return int.from_bytes(packed[2:] if short == "bf16" else packed, "little")


ARRAY_DTYPES = {
    each.name: each
    for each in (
        DType("bool", "bool", "bool", 1, (6, 8, 1)),
        *(DType(f"i{bits}", f"int{bits}", "int", bits, (0, bits, 1)) for bits in (8, 16, 32, 64)),
        *(DType(f"u{bits}", f"uint{bits}", "uint", bits, (1, bits, 1)) for bits in (8, 16, 32, 64)),
        *(DType(f"f{bits}", f"float{bits}", "float", bits, (2, bits, 1)) for bits in (16, 32, 64)),
        DType("bf16", "bfloat16", "float", 16, (4, 16, 1)),
        DType("f8e4m3fn", "float8_e4m3fn", "float", 8, (10, 8, 1)),
        DType("f8e4m3fnuz", "float8_e4m3fnuz", "float", 8, (11, 8, 1)),
        DType("f8e5m2", "float8_e5m2", "float", 8, (12, 8, 1)),
        DType("f8e5m2fnuz", "float8_e5m2fnuz", "float", 8, (13, 8, 1)),
        DType("f8e8m0fnu", "float8_e8m0fnu", "float", 8, (14, 8, 1)),
        DType("", "float8_e3m4", "float", 8, (7, 8, 1)),
        DType("", "float8_e4m3", "float", 8, (8, 8, 1)),
        DType("", "float8_e4m3b11fnuz", "float", 8, (9, 8, 1)),
        DType("", "float4_e2m1fn_x2", "float", 8, (17, 4, 2)),
        *(DType("", f"complex{bits}", "complex", bits, (5, bits, 1)) for bits in (32, 64, 128)),
    )
}
"""All that an array may hold, by the name that NumPy and torch give it."""
DTYPES = {each.short: each for each in ARRAY_DTYPES.values() if each.short}
"""Those that the language has, by their names in a signature."""
ELEMENTS = {each.name: each for each in DTYPES.values()} | {"float4_e2m1fn_x2": DTYPES["u8"]}
"""What a launcher sees in each kind of array that it takes."""
INDEX, POINTER = DType("index", "", "int", 64), DType("", "", "pointer", 64)


def dtype_of(mlir_name: str, bits: int, signed: bool | None) -> DType:
    """For a type of the language. `signed` is None for a float. One that no array has gets a row of its own."""
    if mlir_name == INDEX.short:
        return INDEX
    short = "bool" if bits == 1 else f"u{bits}" if signed is False else mlir_name.lower()
    return DTYPES.get(short) or DType(short, "", "float" if signed is None else "int" if signed else "uint", bits)


class Slot(NamedTuple):
    """One 64-bit word of a call. Its lowest bits hold a `dtype`."""

    role: Literal["scalar", "stream", "pointer", "tensor_data", "shape", "stride"]
    dtype: DType
    axis: int = 0  # of an extent or a stride
    divisor: int = 1  # which that is promised to be a multiple of


@dataclass(frozen=True)
class Static:
    """A Python value that is compiled in."""

    signature: tuple[object, ...]
    value: object = field(compare=False)
    slots = ()


@dataclass(frozen=True)
class Scalar:
    """A number."""

    dtype: DType
    received: type | None = None  # the language's class for it, where a call has chosen one

    @property
    def slots(self) -> tuple[Slot, ...]:
        """Its bits."""
        return (Slot("scalar", self.dtype),)


@dataclass(frozen=True)
class Queue:
    """A stream."""

    slots = (Slot("stream", POINTER),)


@dataclass(frozen=True)
class Address:
    """Memory with no layout."""

    dtype: DType
    alignment: int  # in bytes
    received: Hashable = None  # the language's type for it, where a call has chosen one
    slots = (Slot("pointer", POINTER),)

    def fill(self, address: int, shape: Sequence[int] = (), strides: Sequence[int] = ()) -> list[int]:
        """Its slots' contents, for an address or an array."""
        return [address]


class Open(NamedTuple):
    """An extent or a stride that each call gives."""

    dtype: DType
    divisor: int = 1


Entries: TypeAlias = tuple[int | Open, ...]


@dataclass(frozen=True)
class Array:
    """Memory with a layout. Its slots are the address, then the open extents, then the open strides."""

    dtype: DType
    alignment: int  # in bytes
    shape: Entries
    strides: Entries  # in elements
    is_huge: bool  # it may span more than a buffer descriptor can
    read_only: bool = False
    is_reversed: bool = False  # some elements lie before its first

    def fill(self, address: int, shape: Sequence[int], strides: Sequence[int]) -> list[int]:
        """Its slots' contents, for an array that is known to fit."""
        extents = [shape[axis] for axis, each in enumerate(self.shape) if type(each) is Open]
        steps = [strides[axis] & _ALL_BITS for axis, each in enumerate(self.strides) if type(each) is Open]
        return [address, *extents, *steps]

    @property
    def slots(self) -> tuple[Slot, ...]:
        """What `fill` gives.

        >>> rows, pitch = Open(DTYPES["i32"]), Open(DTYPES["i64"])
        >>> [(each.role, each.axis) for each in Array(DTYPES["f16"], 2, (rows, 64), (pitch, 1), False).slots]
        [('tensor_data', 0), ('shape', 0), ('stride', 0)]
        """
        shape, strides = ([(at, each) for at, each in enumerate(part) if type(each) is Open] for part in self.layout)
        extents = [Slot("shape", each.dtype, axis, each.divisor) for axis, each in shape]
        steps = [Slot("stride", each.dtype, axis, each.divisor) for axis, each in strides]
        return Slot("tensor_data", POINTER), *extents, *steps

    @property
    def layout(self) -> tuple[Entries, Entries]:
        """The shape and the strides."""
        return self.shape, self.strides

    def gather(self, rest: Iterable[_T]) -> tuple[list[int | _T], list[int | _T]]:
        """The reverse of `fill`: the shape and the strides, from something for each slot after the address."""
        given = iter(rest)
        shape, strides = ([next(given) if isinstance(each, Open) else each for each in part] for part in self.layout)
        return shape, strides


@dataclass(frozen=True)
class Group:
    """A tuple, a list or a struct of arguments."""

    kind: type
    members: tuple[Parameter, ...]
    assemble: Callable[[list[object]], object] = field(compare=False)

    @property
    def slots(self) -> tuple[Slot, ...]:
        """Those of its members, in turn."""
        return tuple(slot for member in self.members for slot in member.slots)


@dataclass(frozen=True)
class Custom:
    """An object with the `JitArgument` protocol, which fills its slots itself."""

    dsl_type: type
    signature: Hashable
    example: object = field(compare=False)
    slots: tuple[Slot, ...] = field(compare=False)


Parameter: TypeAlias = Static | Scalar | Queue | Address | Array | Group | Custom
"""All that the code may depend on, for one argument. Calls with equal parameters run the same code."""
