"""Typed pointers, and the instructions that read and write through them."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, cast, overload

from flydsl._mlir import ir
from flydsl.compat.keywords import DECLARED
from flydsl.expr._layouts import Entry, GivenLayout, SwizzleType, lower, type_of
from flydsl.expr.enum import AddressSpace, Space, TargetAddressSpace, address_space_from_attr
from flydsl.expr.values.aliases import DType, ScalarLike, ValueT
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.entries import as_entry, dynamic, entry_value
from flydsl.expr.values.handles import Described, Handled, described, expect
from flydsl.expr.values.numeric import (
    Boolean,
    Index,
    Int32,
    Int64,
    Integer,
    Numeric,
    NumericMeta,
    Uint8,
    Uint32,
    as_dtype,
)
from flydsl.expr.values.vector import Vector, as_vector, bits_type, concatenate, reinterpret, take_lanes, width_of
from flydsl.layout import Dynamic, Swizzle, integers
from flydsl.trace.builder import create, element_of, emit, i32, int_type, intrinsic, pure, vector_type, with_element
from flydsl.trace.state import current_kernel, current_trace

if TYPE_CHECKING:
    from flydsl.expr._tensor import Tensor  # which is made of a pointer

# An address space, or its number.
SpaceLike: TypeAlias = "Space | int"

BUFFER = TargetAddressSpace.BufferDesc
LLVM_SPACES: dict[Space, int] = {
    AddressSpace.Generic: 0, AddressSpace.Global: 1, AddressSpace.Shared: 3, AddressSpace.Register: 5, BUFFER: 8,
}  # fmt: skip
WIDEST_ACCESS = 128  # bits
_INLINE_INDEX = 2**28  # MLIR keeps a smaller index in the operation itself
NO_SWIZZLE = Swizzle(0, 0, 0)


def llvm_pointer_type(space: Space) -> ir.Type:
    """MLIR's type for an address in this space."""
    return ir.Type.parse(f"!llvm.ptr<{LLVM_SPACES[space]}>")


def storage_bits(dtype: type[Numeric]) -> int:
    """The bits that an element takes in memory, where a Boolean is a byte."""
    return 8 if dtype is Boolean else dtype.width


def natural_alignment(dtype: type[Numeric]) -> int:
    """The bytes that an element's address is a multiple of, unless more is promised."""
    return max(storage_bits(dtype) // 8, 1)


def type_text(dtype: type[Numeric]) -> str:
    """An element type, as a pointer's type prints it."""
    return f"u{dtype.mlir_name}" if dtype.signed is False and dtype is not Index else dtype.mlir_name


class PointerType(Described):
    """An element type, an address space, and the bytes that the address is a multiple of."""

    dtype: type[Numeric]
    address_space: Space = DECLARED
    alignment: int = DECLARED
    _swizzle = NO_SWIZZLE

    def __init__(self, cast_from_type: Described) -> None:
        self.__dict__ = dict(described(cast_from_type, PointerType).__dict__)

    @staticmethod
    def get(
        elem_ty: DType,
        address_space: SpaceLike | None = None,
        alignment: int | None = None,
        *,
        context: ir.Context | None = None,
    ) -> PointerType:
        """The type of a pointer to `elem_ty`: by default in global memory, and aligned for one element."""
        kind = object.__new__(PointerType)
        kind.dtype = as_dtype(elem_ty)
        kind.address_space = AddressSpace.Global if address_space is None else address_space_from_attr(address_space)
        kind.alignment = natural_alignment(kind.dtype) if alignment is None else int(alignment)
        if kind.alignment < 1:
            raise ValueError(f"an alignment is a positive number of bytes, not {alignment}.")
        return kind

    @property
    def element_type(self) -> ir.Type:
        """MLIR's type of an element. `dtype` is the language's."""
        return self.dtype.ir_type

    @property
    def swizzle(self) -> SwizzleType:
        """The swizzle of each access's byte address. Its mask is 0 if there is none."""
        return type_of(self._swizzle)

    def text(self, *middle: object) -> str:
        """What stands between the angle brackets when the type is printed, with `middle` after the space."""
        unusual = [f"align<{self.alignment}>"] if self.alignment != natural_alignment(self.dtype) else []
        swizzle = [self._swizzle] if self._swizzle.mask else []
        return ", ".join(map(str, (type_text(self.dtype), self.address_space, *middle, *unusual, *swizzle)))

    def __str__(self) -> str:
        return f"!fly.ptr<{self.text()}>"


@dataclass(frozen=True)
class _Alignment:
    """Where two paths meet, the weaker promise holds."""

    bytes: int

    def __meet__(self, other: _Alignment) -> _Alignment:
        return self if other.bytes % self.bytes == 0 else _Alignment(math.gcd(self.bytes, other.bytes))


@dataclass(frozen=True)
class Access:
    """How a load or a store is issued."""

    aligned: bool = False  # the user vouches that the address is a multiple of the access's size
    scalar_offset: int | Dynamic = 0  # bytes, for a buffer instruction's scalar operand
    cache_modifier: int = 0


PLAIN, ALIGNED = Access(), Access(aligned=True)


def _unit(dtype: type[Numeric]) -> int:
    """The bits in which a pointer's offset is counted: bytes, unless elements end inside a byte."""
    return math.gcd(storage_bits(dtype), 8)


def _divide(offset: int | Dynamic, by: int) -> int | Dynamic:
    unknown, known = integers.split(offset)
    if known % by:
        raise ValueError("this access starts in the middle of a byte. Move the pointer by whole bytes.")
    return integers.add(integers.div(unknown, by), known // by)


def _displace(base: ir.Value, offset: int | Dynamic) -> ir.Value:
    if isinstance(offset, int) and abs(offset) < _INLINE_INDEX:
        return pure(
            "llvm.getelementptr", (base,), base.type, rawConstantIndices=f"array<i32: {offset}>", elem_type="i8"
        )
    width = offset.width if isinstance(offset, Dynamic) else 32 if abs(offset) < 2**31 else 64
    operands = (base, entry_value(offset, width))
    return pure("llvm.getelementptr", operands, base.type, rawConstantIndices="array<i32: -2147483648>", elem_type="i8")


if TYPE_CHECKING:

    class _Subscriptable(type):
        """mypy looks for `Pointer[...]` on a metaclass, and not in `__class_getitem__`."""

        def __getitem__(cls, params: tuple[DType, SpaceLike] | tuple[DType, SpaceLike, int]) -> type[Pointer]: ...

else:
    _Subscriptable = type


class Pointer(Handled, metaclass=_Subscriptable):
    """An address in global, shared or register memory, or an offset into a buffer.

    `p + n` is `n` elements further on, and `p[n]` reads or writes the element there. `Pointer[dtype, space]`, with an
    alignment as an optional third, is the class of such pointers, for a parameter or a field of a struct.

    The known part of the offset is kept apart from the base, so that it can become an instruction's immediate.
    A swizzle waits too: it applies to the byte address of each access, after every offset has been added.
    """

    _wanted: ClassVar[PointerType | None] = None  # set on `Pointer[dtype, space]`
    dtype: builtins.type[Numeric] = DECLARED
    """The type of an element."""
    address_space: Space = DECLARED
    """The memory that it points into."""
    alignment: int = DECLARED
    """The bytes that the address is known to be a multiple of."""
    _base: ir.Value
    _offset: int | Dynamic
    _swizzle = NO_SWIZZLE

    def __init__(self, value: Pointer) -> None:
        self.__dict__ = dict(expect(value, Pointer, "the argument").__dict__)

    @staticmethod
    def at(
        base: ir.Value, dtype: builtins.type[Numeric], space: Space, alignment: int, offset: int | Dynamic = 0
    ) -> Pointer:
        """The pointer `offset` bytes past one of MLIR's addresses. For sub-byte elements it counts smaller units."""
        if isinstance(offset, Dynamic) and space is not BUFFER and _unit(dtype) == 8:
            unknown, offset = integers.split(offset)
            base = _displace(base, unknown)
        self = object.__new__(Pointer)
        self.dtype, self.address_space, self.alignment, self._base, self._offset = dtype, space, alignment, base, offset
        return self

    def __class_getitem__(cls, params: object) -> builtins.type[Pointer]:
        if not isinstance(params, tuple) or len(params) not in (2, 3):
            raise TypeError("write Pointer[dtype, space] or Pointer[dtype, space, alignment].")
        return _pointer_class(PointerType.get(*params))

    @property
    def type(self) -> PointerType:
        """The element type, the address space, the alignment and the swizzle."""
        kind = PointerType.get(self.dtype, self.address_space, self.alignment)
        kind._swizzle = self._swizzle
        return kind

    @property
    def element_type(self) -> builtins.type[Numeric]:
        """Another name for `dtype`."""
        return self.dtype

    value_type = element_type

    @property
    def memspace(self) -> Space:
        """Another name for `address_space`."""
        return self.address_space

    def __repr__(self) -> str:
        return f"Pointer<{self.type.text()}>"

    def __parts__(self) -> tuple[object, Sequence[object]]:
        return (self.dtype, self.address_space, self._swizzle), (_Alignment(self.alignment), self._base, self._offset)

    def __assemble__(self, parts: Sequence[Any]) -> Pointer:
        return self._like(parts[1], self.dtype, parts[0].bytes, as_entry(parts[2]))

    def _like(self, base: ir.Value, dtype: builtins.type[Numeric], alignment: int, offset: int | Dynamic) -> Pointer:
        return Pointer.at(base, dtype, self.address_space, alignment, offset).with_swizzle(self._swizzle)

    def with_swizzle(self, swizzle: Swizzle) -> Pointer:
        """The same address with this swizzle, in place of any that it had."""
        if swizzle is self._swizzle:
            return self
        if swizzle.mask and self.address_space is AddressSpace.Register:
            raise ValueError("registers have no address to swizzle. Swizzle the layout: fx.make_composed_layout.")
        swizzled = Pointer(self)
        swizzled._swizzle = swizzle if swizzle.mask else NO_SWIZZLE
        return swizzled

    def accessed(self) -> Pointer:
        """The plain pointer to the byte at which an access through this one starts."""
        swizzle, space = self._swizzle, self.address_space
        if not swizzle.mask:
            return self
        alignment = math.gcd(self.alignment, 1 << swizzle.base)
        if space is BUFFER:  # where the offset stands for the address
            return Pointer.at(self._base, Uint8, space, alignment, swizzle(self._byte_offset())).recast(self.dtype)
        address = swizzle(dynamic(ptrtoint(self).value))
        return inttoptr(PointerType.get(self.dtype, space, alignment), entry_value(address, _address_type(space).width))

    def unbroken_bits(self, access: Access) -> int:
        """How many bits from here on the swizzle leaves side by side. 0 stands for any number."""
        if not self._swizzle.mask:
            return 0
        return 8 * math.gcd(1 << self._swizzle.base, 0 if access.aligned else self.alignment)

    def moved(self, elements: int | Dynamic) -> Pointer:
        """`self + elements`, for an integer of the layout algebra."""
        if elements == 0:
            return self
        bits, unit = storage_bits(self.dtype), _unit(self.dtype)
        alignment = math.gcd(self.alignment, max(integers.known_factor(elements) * bits // 8, 1))
        unknown, known = integers.split(elements)
        if isinstance(unknown, Dynamic) and self.address_space is not BUFFER and unit == 8:
            # Scaling inside the address computation keeps 2^31 elements within reach of a 32-bit index.
            step = {"rawConstantIndices": "array<i32: -2147483648>", "elem_type": f"i{bits}"}
            base = pure("llvm.getelementptr", (self._base, unknown.value), self._base.type, **step)
            return self._like(base, self.dtype, alignment, self._offset + known * bits // 8)
        offset = integers.add(self._offset, integers.mul(elements, bits // unit))
        return self._like(self._base, self.dtype, alignment, offset)

    def __add__(self, offset: Entry | Sequence[Entry]) -> Pointer:
        if isinstance(offset, Uint32) and self.address_space in (AddressSpace.Global, AddressSpace.Generic):
            offset = Int64(offset)
        entry = lower(offset)
        return self.moved(as_entry(entry[0] if isinstance(entry, tuple) and len(entry) == 1 else entry))

    __radd__ = __add__

    def __sub__(self, offset: Entry) -> Pointer:
        return self.moved(integers.sub(0, as_entry(offset)))

    def recast(self, dtype: builtins.type[Numeric], alignment: int | None = None) -> Pointer:
        """The same address with another element type, which is taken to be aligned for it."""
        old, new = _unit(self.dtype), _unit(dtype)
        offset = integers.mul(self._offset, old // new) if old >= new else _divide(self._offset, new // old)
        alignment = alignment or max(self.alignment, natural_alignment(dtype))
        return self._like(self._base, dtype, alignment, offset)

    _make_view: ClassVar[Callable[[Pointer, GivenLayout], Tensor]]  # set by the module of tensors

    def view(self, layout: GivenLayout) -> Tensor:
        """The tensor that starts here, with this layout."""
        return self._make_view(layout)

    def _byte_offset(self) -> int | Dynamic:
        return self._offset if _unit(self.dtype) == 8 else _divide(self._offset, 8 // _unit(self.dtype))

    @property
    def llvm_ptr(self) -> ir.Value:
        """The address, for MLIR's `llvm` operations. It is not swizzled."""
        if self.address_space is BUFFER:
            raise ValueError(
                "a buffer pointer has no plain address. Use fx.rocdl.get_buffer_rsrc, or the tensor's own."
            )
        offset = self._byte_offset()
        return self._base if offset == 0 else _displace(self._base, offset)

    def buffer_operands(self, access: Access) -> list[ir.Value]:
        """The descriptor, the offset of each lane and the offset that all share."""
        current_kernel("reading or writing a buffer")
        return [self._base, entry_value(self._byte_offset(), 32), entry_value(access.scalar_offset, 32)]

    @overload
    def load(self, dtype: None = None) -> Numeric: ...
    @overload
    def load(self, dtype: builtins.type[ValueT]) -> ValueT: ...
    def load(self, dtype: Any = None) -> Numeric | ArithValue | Vector:
        """Read one element, or a value of another scalar or vector type, such as `fx.Float32x4`."""
        if dtype is None or isinstance(dtype, NumericMeta):
            scalar = cast("type[Numeric]", dtype or self.dtype)
            return scalar._holding(read(self, scalar.ir_type))
        if isinstance(dtype, type) and issubclass(dtype, Vector):
            return dtype(read(self, dtype.ir_type, ALIGNED))
        dtype = getattr(dtype, "ir_type", dtype)
        lanes = self.dtype if element_of(dtype) == self.dtype.ir_type else as_dtype(element_of(dtype))
        value = read(self, dtype, ALIGNED)
        return Vector(value, dtype=lanes) if isinstance(dtype, ir.VectorType) else lanes._holding(value)

    def store(self, value: ScalarLike | Vector) -> None:
        """Write a scalar or a vector as it is. A Python number becomes an element first."""
        if as_vector(value) is not None:
            write(self, value, ALIGNED)
        else:
            scalar = cast("ScalarLike", value)
            write(self, (scalar if isinstance(scalar, (Numeric, ir.Value)) else self.dtype(scalar)).ir_value())

    def __getitem__(self, offset: Entry) -> Numeric:
        return (self + offset).load()

    def __setitem__(self, offset: Entry, value: ScalarLike | Vector) -> None:
        (self + offset).store(value if as_vector(value) is not None else self.dtype(cast("ScalarLike", value)))

    __iter__ = None


@cache
def _pointer_class(kind: PointerType) -> type[Pointer]:
    space = kind.address_space
    width = 8 if space in (AddressSpace.Global, AddressSpace.Generic) else 4
    members = {
        "_wanted": kind,
        "__dsl_size_of__": classmethod(lambda cls: width),
        "__dsl_align_of__": classmethod(lambda cls: width),
        "__peek_from_ptr__": classmethod(lambda cls, ptr: inttoptr(kind, ptr.recast(_address_type(space)).load())),
        "__poke_into_ptr__": classmethod(lambda cls, ptr, to: ptr.recast(_address_type(space)).store(ptrtoint(to))),
        "__coerce__": classmethod(lambda cls, value: recast_iter(kind, value)),
    }
    return type(f"Pointer[{kind.dtype}, {space}]", (Pointer,), members)


def _address_type(space: Space) -> type[Integer]:
    return Int32 if space in (AddressSpace.Shared, AddressSpace.Register) else Int64


def ptrtoint(ptr: Pointer) -> Integer:
    """The address in bytes: an `Int32` in LDS and registers, else an `Int64`. A buffer pointer has none."""
    ptr = expect(ptr, Pointer, "the argument of ptrtoint")
    kind = _address_type(ptr.address_space)
    return kind._holding(emit("llvm.ptrtoint", (ptr.llvm_ptr,), kind.ir_type))


def inttoptr(result_type: PointerType | type[Numeric], src: Entry) -> Pointer:
    """The pointer to the byte address `src`. A numeric type stands for a pointer to it in global memory."""
    kind = PointerType.get(result_type) if isinstance(result_type, NumericMeta) else PointerType(result_type)
    if kind.address_space in (BUFFER, AddressSpace.Register):
        raise ValueError(f"no integer is an address in the space {kind.address_space}. Use a global or shared pointer.")
    address = _address_type(kind.address_space)(src).ir_value()
    base = emit("llvm.inttoptr", (address,), llvm_pointer_type(kind.address_space))
    return Pointer.at(base, kind.dtype, kind.address_space, kind.alignment).with_swizzle(kind._swizzle)


def recast_iter(result_type: PointerType | type[Numeric], src: Pointer) -> Pointer:
    """The same address as another pointer type, or with another element type. Only the type can give it a swizzle."""
    src = expect(src, Pointer, "the source of recast_iter")
    if isinstance(result_type, NumericMeta):
        return src.recast(as_dtype(result_type)).with_swizzle(NO_SWIZZLE)
    kind = PointerType(result_type)
    if kind.address_space is not src.address_space:
        raise ValueError(f"cannot recast {src} into the space {kind.address_space}. Keep `address_space=src.memspace`.")
    return src.recast(kind.dtype, kind.alignment).with_swizzle(kind._swizzle)


# Loads and stores.


def _carrier(kind: ir.Type) -> ir.Type:
    """The type in which a value lies in memory."""
    dtype = as_dtype(element_of(kind))
    if dtype in (Boolean, Index):
        return with_element(kind, int_type(storage_bits(dtype)))
    if dtype.width >= 16 or (dtype.is_integer and dtype.width == 8):
        return kind
    bits = width_of(kind)
    if bits % 8:
        raise ValueError(f"{kind} is no whole number of bytes. Move more elements at once.")
    return int_type(8) if bits == 8 else vector_type(bits // 8, int_type(8))


def _recast_value(value: ir.Value, kind: ir.Type) -> ir.Value:
    old, new = element_of(value.type), element_of(kind)
    if value.type == kind:
        return value
    if isinstance(old, ir.IndexType) or isinstance(new, ir.IndexType):
        return emit("arith.index_cast", (value,), kind)
    if int_type(1) in (old, new):
        return emit("arith.trunci" if new == int_type(1) else "arith.extui", (value,), kind)
    return reinterpret(value, kind)


def _pieces(ptr: Pointer, kind: ir.Type, access: Access) -> Iterator[tuple[Pointer, range]]:
    """Cut a vector access into those that the memory takes.

    Registers are cut too: LLVM then sees the same pieces however a fragment is used, and keeps each in registers.
    """
    count, bits = kind.shape[0], width_of(kind.element_type)
    is_cut = ptr.address_space in (BUFFER, AddressSpace.Register)
    widest = current_trace().piece_bits.get(ptr._base, WIDEST_ACCESS) if is_cut else 0
    unbroken = ptr.unbroken_bits(access)
    start = 0
    while start < count:
        left = count - start
        lanes = left if not is_cut or left * bits == 96 else min(1 << (left.bit_length() - 1), widest // bits)
        lanes = min(1 << (lanes.bit_length() - 1), max(unbroken // bits, 1)) if unbroken else lanes
        yield (ptr.recast(Uint8).moved(start * bits // 8) if start else ptr), range(start, start + lanes)
        start += lanes


def _alignment(ptr: Pointer, kind: ir.Type, access: Access) -> str:
    # Only LDS instructions depend on the promise. In global memory a false one would turn into a wrong scalar load.
    size = width_of(kind) // 8
    vouched = math.gcd(size, 16) if access.aligned and ptr.address_space is AddressSpace.Shared else 1
    return f"{max(ptr.alignment & -ptr.alignment, vouched)} : i64"


def _read_whole(ptr: Pointer, kind: ir.Type, access: Access) -> ir.Value:
    ptr = ptr.accessed()
    if ptr.address_space is not BUFFER:
        return emit("llvm.load", (ptr.llvm_ptr,), kind, alignment=_alignment(ptr, kind, access))
    operands = [*ptr.buffer_operands(access), i32(access.cache_modifier)]
    return reinterpret(intrinsic("llvm.amdgcn.raw.ptr.buffer.load", operands, bits_type(width_of(kind))), kind)


def _write_whole(ptr: Pointer, value: ir.Value, access: Access) -> None:
    ptr = ptr.accessed()
    if ptr.address_space is not BUFFER:
        create("llvm.store", (value, ptr.llvm_ptr), alignment=_alignment(ptr, value.type, access))
        return
    bits = reinterpret(value, bits_type(width_of(value.type)))
    intrinsic("llvm.amdgcn.raw.ptr.buffer.store", [bits, *ptr.buffer_operands(access), i32(access.cache_modifier)])


def _nibble(ptr: Pointer) -> tuple[Pointer, Uint8]:
    """The byte that holds a 4-bit element, and the element's shift within it."""
    entry = ptr._offset
    offset = Int32(entry) if isinstance(entry, int) else (Int64 if entry.width == 64 else Int32)(entry.value)
    return ptr._like(ptr._base, Uint8, 1, as_entry(offset >> 1)), Uint8((offset & 1) * 4)


def read(ptr: Pointer, kind: ir.Type, access: Access = PLAIN) -> ir.Value:
    """Load an MLIR scalar or flat vector."""
    if width_of(kind) == 4 == ptr.dtype.width:
        byte, shift = _nibble(ptr)
        return reinterpret(emit("arith.trunci", ((byte.load() >> shift).value,), int_type(4)), kind)
    carrier = _carrier(kind)
    if not isinstance(carrier, ir.VectorType):
        return _recast_value(_read_whole(ptr, carrier, access), kind)
    lane = carrier.element_type
    parts = [_read_whole(at, vector_type(len(lanes), lane), access) for at, lanes in _pieces(ptr, carrier, access)]
    return _recast_value(concatenate(parts), kind)


def write(ptr: Pointer, value: ir.Value, access: Access = PLAIN) -> None:
    """Store an MLIR scalar or flat vector."""
    if width_of(value.type) == 4 == ptr.dtype.width and ptr.address_space is AddressSpace.Register:
        byte, shift = _nibble(ptr)
        bits = Uint8(emit("arith.extui", (reinterpret(value, int_type(4)),), int_type(8)))
        byte.store(byte.load() & ~(Uint8(15) << shift) | bits << shift)
        return
    value = _recast_value(value, _carrier(value.type))
    if not isinstance(value.type, ir.VectorType):
        _write_whole(ptr, value, access)
        return
    for at, lanes in _pieces(ptr, value.type, access):
        _write_whole(at, take_lanes(value, lanes), access)
