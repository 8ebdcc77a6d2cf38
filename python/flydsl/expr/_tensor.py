"""Tensors: a layout over a pointer, or over a coordinate."""

from __future__ import annotations

import builtins
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast, overload

from flydsl import layout as algebra
from flydsl._mlir import ir
from flydsl.compat.keywords import DECLARED
from flydsl.expr._checks import check_coordinate
from flydsl.expr._layouts import (
    AnyLayout,
    Basis,
    ComposedLayoutType,
    Entry,
    GivenLayout,
    IntTuple,
    IntTupleLike,
    IntTupleType,
    LayoutType,
    SwizzleType,
    lift,
    lower,
    type_of,
)
from flydsl.expr._pointer import (
    ALIGNED,
    PLAIN,
    Access,
    Pointer,
    PointerType,
    SpaceLike,
    llvm_pointer_type,
    read,
    storage_bits,
    write,
)
from flydsl.expr.enum import AddressSpace, Space
from flydsl.expr.values.aliases import DType, ScalarLike
from flydsl.expr.values.entries import dynamic, entry_number, entry_value
from flydsl.expr.values.handles import Described, Handled, behind, described, expect
from flydsl.expr.values.numeric import Int64, Numeric, Uint32, as_dtype
from flydsl.expr.values.vector import Vector, as_vector, concatenate, extract_lane, take_lanes
from flydsl.layout import integers, inttuple
from flydsl.layout.inttuple import ListOf
from flydsl.layout.values import outermost
from flydsl.trace.builder import emit, int_type, prologue, vector_type
from flydsl.trace.state import current_function

if TYPE_CHECKING:
    from typing_extensions import Self


# A coordinate in which None, or `:`, keeps a mode.
Subscript: TypeAlias = "Entry | Basis | slice | tuple[Subscript, ...] | ListOf[Subscript] | None"
_Plain: TypeAlias = "algebra.Layout | algebra.ComposedLayout"


class MemRefType(Described):
    """The type of a tensor in memory."""

    pointer: PointerType
    """The type of the pointer to the first element."""
    _plain: _Plain

    def __init__(self, cast_from_type: Described) -> None:
        self.__dict__ = dict(described(cast_from_type, MemRefType).__dict__)

    @staticmethod
    def get(
        elem_ty: DType,
        layout: GivenLayout | LayoutType | ComposedLayoutType,
        address_space: SpaceLike | None = None,
        alignment: int | None = None,
        *,
        context: ir.Context | None = None,
    ) -> MemRefType:
        """The type of a tensor of `elem_ty`: by default in registers, and aligned for one element."""
        kind = object.__new__(MemRefType)
        space = AddressSpace.Register if address_space is None else address_space
        kind.pointer, kind._plain = PointerType.get(elem_ty, space, alignment), lower(layout)
        return kind

    @property
    def element_type(self) -> ir.Type:
        """MLIR's type of an element."""
        return self.pointer.element_type

    @property
    def address_space(self) -> Space:
        """The memory that holds the elements."""
        return self.pointer.address_space

    @property
    def alignment(self) -> int:
        """The bytes that the first element's address is known to be a multiple of."""
        return self.pointer.alignment

    @property
    def swizzle(self) -> SwizzleType:
        """The swizzle of the pointer. One that is composed with the layout is part of `layout`."""
        return self.pointer.swizzle

    @property
    def layout(self) -> LayoutType | ComposedLayoutType:
        """The type of the layout."""
        return type_of(self._plain)

    @property
    def leading_dim(self) -> int | tuple[int, ...] | None:
        """The mode whose stride is 1: its number, or its path if it is nested."""

        def paths(shape: algebra.IntTuple, stride: algebra.IntTuple) -> Iterator[tuple[int, ...]]:
            if isinstance(shape, tuple):
                yield from (
                    (n, *rest) for n, pair in enumerate(zip(shape, stride, strict=True)) for rest in paths(*pair)
                )
            elif stride == 1 and shape != 1:
                yield ()

        plain = outermost(self._plain, "leading_dim")
        path = next(paths(plain.shape, plain.stride), None)
        return path if path is None or len(path) > 1 else sum(path)

    def __str__(self) -> str:
        return f"!fly.memref<{self.pointer.text(self._plain)}>"


class CoordTensorType(Described):
    """The type of a tensor whose elements are coordinates."""

    _base: algebra.IntTuple
    _plain: _Plain

    def __init__(self, cast_from_type: Described) -> None:
        self.__dict__ = dict(described(cast_from_type, CoordTensorType).__dict__)

    @staticmethod
    def get(
        base: IntTupleLike | IntTupleType,
        layout: GivenLayout | LayoutType | ComposedLayoutType,
        *,
        context: ir.Context | None = None,
    ) -> CoordTensorType:
        """The type of the tensor whose element at a coordinate is `base + layout(coordinate)`."""
        kind = object.__new__(CoordTensorType)
        kind._base, kind._plain = lower(base), lower(layout)
        return kind

    @property
    def base(self) -> IntTupleType:
        """The type of the coordinate that the tensor starts at."""
        return type_of(self._base)

    @property
    def layout(self) -> LayoutType | ComposedLayoutType:
        """The type of the layout."""
        return type_of(self._plain)

    @property
    def rank(self) -> int:
        """The number of the layout's top-level modes."""
        return self.layout.rank

    @property
    def depth(self) -> int:
        """The number of levels of nesting in the layout."""
        return self.layout.depth

    @property
    def is_leaf(self) -> bool:
        """Whether the layout is a single mode, with no parentheses around it."""
        return self.layout.is_leaf

    @property
    def is_static(self) -> bool:
        """Whether the start and the layout are known at compile time."""
        return self.base.is_static and self.layout.is_static

    def __str__(self) -> str:
        return f"!fly.coord_tensor<{algebra.format_int_tuple(self._base)}, {self._plain}>"


class Tensor(Handled):
    """A view of memory: a pointer, and a layout that says where each element lies.

    `t[i, j]` reads or writes one element. With None or `:` in the coordinate, the result is a view of the modes that
    those keep, so `t[i, None]` is a row. One integer may stand for a nested mode, or for all modes, first fastest.

    A tensor may also start at a coordinate in place of a pointer. It then has no memory, and its elements are
    coordinates. Cut up like a tensor of data, it tells where each piece came from.

    >>> import flydsl.expr as fx
    >>> where = fx.make_view((0, 0), fx.make_identity_layout((8, 8)))
    >>> fx.flat_divide(where, (4, 4))[None, None, 1, 0][2, 3]
    IntTuple<(6,3)>
    """

    iter: Pointer = DECLARED
    """The pointer to the first element. A tensor of coordinates has the `IntTuple` that it starts at."""
    _plain: _Plain

    def __init__(self, value: Tensor) -> None:
        self.__dict__ = dict(expect(value, Tensor, "the argument").__dict__)

    def with_layout(self, plain: _Plain, offset: algebra.IntTuple = 0) -> Self:
        """Another view of the same elements, by a layout and an offset of `flydsl.layout`."""
        return cast("Self", _tensor(add_offset(self.iter, offset), plain))

    @property
    def pointer(self) -> Pointer:
        """The pointer to the first element. For a tensor of coordinates, this raises `TypeError`."""
        if not isinstance(self.iter, Pointer):
            raise TypeError(f"{self} holds coordinates, and has no memory. Index it, or .load() it.")
        return self.iter

    @property
    def type(self) -> MemRefType:
        """What is known about the pointer and the layout at compile time."""
        if isinstance(self.iter, Pointer):
            kind = object.__new__(MemRefType)
            kind.pointer, kind._plain = self.iter.type, self._plain
            return kind
        return CoordTensorType.get(self.iter, self._plain)

    @property
    def dtype(self) -> builtins.type[Numeric]:
        """The type of an element, such as `fx.Float32`."""
        return self.pointer.dtype

    @property
    def address_space(self) -> Space:
        """The memory that holds the elements."""
        return self.pointer.address_space

    element_type = value_type = dtype
    memspace = address_space

    @property
    def alignment(self) -> int:
        """The bytes that the first element's address is known to be a multiple of."""
        return self.pointer.alignment

    @property
    def leading_dim(self) -> int | tuple[int, ...] | None:
        """The mode whose stride is 1: its number, its path if it is nested, or None if there is no such mode."""
        return self.type.leading_dim

    @property
    def layout(self) -> AnyLayout:
        """The function from a coordinate to the distance of its element from the start."""
        return lift(self._plain)

    @property
    def shape(self) -> IntTuple:
        """The extent of each mode. `shape.unpack()` gives them as numbers."""
        return lift(self._plain.shape)

    @property
    def stride(self) -> IntTuple:
        """How many elements one step along each mode moves. A composed layout has no strides."""
        return self.layout.stride

    def __repr__(self) -> str:
        return "Tensor<" + str(self.type).partition("<")[2]

    def __parts__(self) -> tuple[None, Sequence[object]]:
        return None, (self.iter, self.layout)

    def __assemble__(self, parts: Sequence[Any]) -> Tensor:
        return make_view(*parts)

    def _lowered(self, coord: object) -> algebra.IntTupleLike:
        """A coordinate as the algebra takes it, whose integers are signed: in 64 bits where 32 could wrap."""
        if isinstance(coord, slice) and coord == slice(None):
            return None
        if isinstance(coord, (tuple, list)):
            return tuple(map(self._lowered, coord))
        if type(coord) is int or not self._needs_64_bits(isinstance(coord, Uint32)):
            return lower(coord)
        return lower(Int64(coord)) if isinstance(coord, Uint32) else _widened(lower(coord))

    def _needs_64_bits(self, is_unsigned: bool) -> bool:
        if getattr(self.iter, "address_space", None) not in (AddressSpace.Global, AddressSpace.Generic):
            return False
        plain = outermost(self._plain, "indexing")
        is_long = is_unsigned and any(getattr(extent, "width", 32) == 64 for extent, _ in plain.leaves)
        return is_long or plain.known_reach >= 2**31

    def _sliced(self, coord: object) -> Self:
        """The view of the modes where the coordinate holds None."""
        return self.with_layout(*algebra.slice_and_offset(self._plain, self._lowered(coord)))

    @overload
    def __getitem__(self, coord: IntTupleLike) -> Numeric: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, coord: Subscript) -> Tensor: ...
    def __getitem__(self, coord: Subscript) -> Numeric | IntTuple | Tensor:
        plain = self._lowered(coord)
        if algebra.has_none(plain):
            return self.with_layout(*algebra.slice_and_offset(self._plain, plain))
        element = self._element(plain)
        return element.load() if isinstance(element, Pointer) else element

    def __setitem__(self, coord: Subscript, value: ScalarLike | Vector | Tensor) -> None:
        plain = self._lowered(coord)
        if algebra.has_none(plain):
            self.with_layout(*algebra.slice_and_offset(self._plain, plain)).store(value)
        elif (vector := as_vector(value)) is not None:  # it fills the memory from that element on
            if self.address_space is AddressSpace.Register:
                _check_room(self, plain, vector)
            write(self._element(plain), vector)
        else:
            self._element(plain).store(self.dtype(cast("ScalarLike", value)))

    def _element(self, coord: algebra.IntTupleLike) -> Pointer:
        offset = algebra.crd2idx(coord, self._plain)
        if isinstance(self.iter, Pointer) and self.address_space is AddressSpace.Register and isinstance(offset, int):
            for entry, shape in inttuple.match(coord, self._plain.shape, "coordinate", self._plain):
                if not 0 <= entry < algebra.size(shape):
                    raise IndexError(f"the coordinate {coord} lies outside the registers {self}.")
        element = add_offset(self.iter, offset)
        if isinstance(element, Pointer):
            check_coordinate(coord, self._plain, element)
        return element

    __iter__ = None

    def size(self, role: str) -> int:
        """The number of elements, which must be known at compile time. An error says that `role` needed it.

        `fx.size` also counts at run time.
        """
        count = algebra.size(self._plain)
        if not isinstance(count, int):
            raise ValueError(f"{role} needs a tensor whose size is known at compile time, not {self}. Tile it first.")
        return count

    def load(self) -> Vector:
        """Read all elements into a vector, first mode fastest. Their number must be known at compile time."""
        count, shape = self.size("load"), self._plain.shape
        if isinstance(self.iter, Pointer):
            return Vector(Span(self, 0, count).read(), shape, self.dtype)
        entries = [entry_number(algebra.get_scalar(lower(self[index]))) for index in range(count)]
        return Vector.from_elements(entries).reshape(shape)

    def store(self, vector: Vector | Tensor | ScalarLike) -> None:
        """Write all elements, first mode fastest. Lanes of another type but the same total size are reinterpreted."""
        count = self.size("store")
        given = vector.load() if isinstance(vector, Tensor) else as_vector(vector)
        if given is None:
            given = Vector.filled(count, cast("ScalarLike", vector), self.dtype)
        elif given.numel * given.dtype.width == count * self.dtype.width:
            given = given.bitcast(self.dtype)
        elif given.numel == count:
            raise TypeError(f"cannot store {given.dtype} lanes in {self}. Convert them with .to(fx.{self.dtype}).")
        else:
            raise ValueError(f"cannot store {given.numel} {given.dtype} lanes in {self}, of {count} elements.")
        Span(self, 0, count).write(given)

    def fill(self, value: ScalarLike) -> None:
        """Write one number to every element."""
        self.store(Vector.filled(self.size("fill"), value, self.dtype))


if TYPE_CHECKING:

    class CoordTensor(Tensor):
        """How a type checker sees a tensor of coordinates. When the program runs, it is a plain `Tensor`."""

        iter: IntTuple  # type: ignore[assignment]

        @property
        def type(self) -> CoordTensorType: ...  # type: ignore[override]
        @overload  # type: ignore[override]
        def __getitem__(self, coord: IntTupleLike) -> IntTuple: ...  # type: ignore[overload-overlap]
        @overload
        def __getitem__(self, coord: Subscript) -> CoordTensor: ...
        def __getitem__(self, coord: Subscript) -> IntTuple | CoordTensor: ...  # pyright: ignore[reportIncompatibleMethodOverride]


LayoutLike: TypeAlias = GivenLayout | Tensor
"""What stands where a layout is only read. A tensor gives its own."""

AnyTensor = TypeVar("AnyTensor", bound=Tensor)


def _check_room(tensor: Tensor, coord: algebra.IntTupleLike, vector: Vector) -> None:
    """A vector that is stored at one element of registers must end within them."""
    offset, bits = algebra.crd2idx(coord, tensor._plain), storage_bits(tensor.dtype)
    room = (algebra.cosize(tensor._plain) - offset) * bits if isinstance(offset, int) else None
    if isinstance(room, int) and vector.numel * storage_bits(vector.dtype) > room:
        raise IndexError(f"{vector}, stored at {coord}, reaches past the registers {tensor}.")


def _widened(coord: algebra.IntTupleLike) -> algebra.IntTupleLike:
    if isinstance(coord, tuple):
        return tuple(map(_widened, coord))
    return dynamic(entry_value(coord, 64), coord.divisor) if isinstance(coord, algebra.Dynamic) else coord


def _tensor(iterator: Any, plain: _Plain) -> Tensor:
    tensor = object.__new__(Tensor)
    tensor.iter, tensor._plain = iterator, plain
    return tensor


@overload
def add_offset(ptr: Pointer, offset: Entry | Sequence[Entry]) -> Pointer: ...
@overload
def add_offset(ptr: IntTupleLike, offset: IntTupleLike) -> IntTuple: ...
def add_offset(ptr: Pointer | IntTupleLike, offset: Any) -> Pointer | IntTuple:
    """Move a pointer by a number of elements, or a coordinate by another."""
    ptr = behind(ptr)
    return ptr + offset if isinstance(ptr, Pointer) else lift(inttuple.total((lower(ptr), lower(offset))))


@overload
def make_view(iter: Pointer, layout: GivenLayout) -> Tensor: ...
@overload
def make_view(iter: IntTupleLike, layout: GivenLayout) -> CoordTensor: ...
def make_view(iter: Pointer | IntTupleLike, layout: GivenLayout) -> Tensor:
    """The tensor whose element at a coordinate is at `iter + layout(coordinate)`.

    With a coordinate in place of the pointer, that sum is itself the element.
    """
    start, plain = behind(iter), lower(layout)
    if not isinstance(plain, (algebra.Layout, algebra.ComposedLayout)):
        raise TypeError(f"make_view needs a layout, not {layout!r}. Use fx.make_layout(shape, stride).")
    if isinstance(start, Tensor):
        raise TypeError(f"make_view needs a pointer, not {start}. Use fx.get_iter(tensor).")
    return _tensor(
        start if isinstance(start, (Pointer, IntTuple)) else lift(algebra.make_int_tuple(lower(start))), plain
    )


Pointer._make_view = make_view


def allocate_registers(dtype: type[Numeric], plain: _Plain) -> Tensor:
    """A new tensor in registers, by a layout of the algebra."""
    count = algebra.cosize(plain)
    if not isinstance(count, int):
        raise ValueError(f"registers need a layout that is known at compile time, not {plain}.")
    # Anywhere but in the entry block, LLVM would make this scratch memory.
    with prologue(function := current_function("a register tensor")):
        one = emit("arith.constant", (), int_type(32), value="1 : i32")
        kind = f"!llvm.array<{-(-count * storage_bits(dtype) // 8)} x i8>"
        base = emit(
            "llvm.alloca", (one,), llvm_pointer_type(AddressSpace.Register), elem_type=kind, alignment="16 : i64"
        )
    function.registers.append(base)
    alignment = PointerType.get(dtype).alignment
    return _tensor(Pointer.at(base, dtype, AddressSpace.Register, alignment), plain)


def make_rmem_tensor(shape_or_layout: IntTupleLike | GivenLayout, dtype: DType) -> Tensor:
    """A new tensor in this thread's registers. A shape gets the compact layout, first mode fastest.

    Its layout must be known at compile time, and it holds nothing until it is written.
    """
    plain = lower(shape_or_layout)
    is_layout = isinstance(plain, (algebra.Layout, algebra.ComposedLayout))
    return allocate_registers(as_dtype(dtype), plain if is_layout else algebra.make_ordered_layout(plain, 0))


def make_fragment_like(tensor: LayoutLike, dtype: DType | None = None) -> Tensor:
    """New registers for the elements of a tensor, in which those of the first mode are neighbours.

    They have the tensor's type unless `dtype` gives another. A layout in place of the tensor needs a `dtype`.
    """
    if dtype is None:
        dtype = expect(tensor, Tensor, "without a dtype, the argument of make_fragment_like").dtype
    return allocate_registers(as_dtype(dtype), algebra.make_fragment_layout_like(lower(tensor)))


def memref_alloca(memref_type: MemRefType, layout: GivenLayout) -> Tensor:
    """Like `make_rmem_tensor`, with the element type of a `MemRefType` in registers."""
    kind = MemRefType(memref_type)
    if kind.address_space is not AddressSpace.Register:
        raise ValueError(f"memref_alloca makes registers, not {kind.address_space} memory. Use fx.SharedAllocator.")
    return allocate_registers(kind.pointer.dtype, lower(layout))


def _neighbours(plain: _Plain, aligned: bool) -> int:
    """How many elements, from a multiple of that number on, lie side by side. 0 stands for any number."""
    if isinstance(plain, algebra.ComposedLayout):
        if not isinstance(plain.inner, algebra.Swizzle):
            return 0 if aligned else 1
        run = math.gcd(_neighbours(plain.outer, aligned), 1 << plain.inner.base if plain.inner.mask else 0)
        if aligned or run == 1:
            return run
        steps = [stride for extent, stride in outermost(plain, "load").leaves if extent != 1]
        factors = map(integers.known_factor, (plain.offset, *steps))
        return math.gcd(
            run, *(factor for factor, step in zip(factors, (0, *steps), strict=True) if step not in range(1, run))
        )
    run = 1
    for extent, stride in plain.leaves:
        if extent != 1:
            if stride != run:
                break
            if not isinstance(extent, int):
                return run * extent.divisor
            run *= extent
    return run


@dataclass(frozen=True)
class Span:
    """Some consecutive elements of a tensor, counted first mode fastest. `start` is a multiple of `count`."""

    tensor: Tensor
    start: int
    count: int

    @property
    def pointer(self) -> Pointer:
        """Where one instruction that moves the whole span starts."""
        return self._at(0, ALIGNED)

    def _at(self, index: int, access: Access) -> Pointer:
        """A copy atom is one access, whatever the pointer's swizzle would part."""
        pointer = self.tensor.pointer.moved(algebra.crd2idx(self.start + index, self.tensor._plain))
        return pointer.accessed() if access.aligned else pointer

    def run(self, access: Access = PLAIN) -> int:
        """The length of the stretches of this span that are contiguous in memory."""
        return math.gcd(self.count, _neighbours(self.tensor._plain, access.aligned))

    def read(self, access: Access = PLAIN) -> ir.Value:
        """The elements, as a flat MLIR vector."""
        run, lane = self.run(access), self.tensor.dtype.ir_type
        if run == 1:
            lanes = [read(self._at(index, access), lane, access) for index in range(self.count)]
            return emit("vector.from_elements", lanes, vector_type(self.count, lane))
        kind = vector_type(run, lane)
        return concatenate([read(self._at(index, access), kind, access) for index in range(0, self.count, run)])

    def write(self, vector: ir.Value, access: Access = PLAIN) -> None:
        """Store a flat MLIR vector in the elements."""
        run = self.run(access)
        for index in range(0, self.count, run):
            piece = extract_lane(vector, index) if run == 1 else take_lanes(vector, range(index, index + run))
            write(self._at(index, access), piece, access)
