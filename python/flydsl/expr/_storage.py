"""Types with a place in memory, and the allocator that lays them out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, overload

from flydsl._mlir import ir
from flydsl.compat.keywords import DECLARED
from flydsl.expr._composite import Storage, round_up, storage_at, unaligned
from flydsl.expr._layouts import GivenLayout, IntTuple
from flydsl.expr._pointer import Pointer, natural_alignment, storage_bits
from flydsl.expr._tensor import Tensor
from flydsl.expr.numeric import Numeric, Uint8
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.handles import expect
from flydsl.expr.values.numeric import Integer
from flydsl.trace.protocol import Storable, dsl_align_of, dsl_size_of, peek_from_ptr, poke_into_ptr

_T = TypeVar("_T")

if TYPE_CHECKING:

    class _Subscriptable(type):
        """Type checkers look for the value `Array[...]` on a metaclass, and not in `__class_getitem__`."""

        def __getitem__(cls, params: tuple[type, int] | tuple[type, int, int]) -> type[Array]: ...

else:
    _Subscriptable = type


class Array(metaclass=_Subscriptable):
    """`Array[dtype, size]` or `Array[dtype, size, alignment]`: so many numbers, structs or other storable values.

    It is a type to allocate, or to give a field of a struct. Its value stays in memory: a subscript reads or writes
    one element, and `view` makes a tensor.

    >>> import flydsl.expr as fx
    >>> tile = fx.Array[fx.Float16, 64 * 32, 16]
    >>> tile.dtype.width, tile.size, tile.align
    (16, 2048, 16)
    """

    dtype: ClassVar[Any]
    """The type of an element."""
    size: ClassVar[int]
    """The number of elements."""
    align: ClassVar[int]
    """The bytes that the address is a multiple of."""

    def __class_getitem__(cls, params: object) -> type[Array]:
        if not isinstance(params, tuple) or len(params) not in (2, 3):
            raise TypeError("write fx.Array[dtype, size] or fx.Array[dtype, size, alignment].")
        dtype, size, *align = params
        if not (isinstance(dtype, type) and issubclass(dtype, Storable)):
            raise TypeError(f"the dtype of an Array must be a Numeric subclass or another Storable, not {dtype!r}.")
        for role, number in zip(("size", "align"), (size, *align), strict=False):
            if not isinstance(number, int) or number < 1:
                raise TypeError(
                    f"the {role} of an Array must be a positive integer known at compile time, not {number!r}."
                )
        natural = natural_alignment(dtype) if issubclass(dtype, Numeric) else dsl_align_of(dtype)
        return _array_class(dtype, size, align[0] if align else natural)

    @classmethod
    def _holds_numbers(cls) -> bool:
        return issubclass(cls.dtype, Numeric)

    @classmethod
    def _stride(cls) -> int:
        return round_up(dsl_size_of(cls.dtype), dsl_align_of(cls.dtype))

    def __init__(self, ptr: Pointer) -> None:
        self.ptr = expect(ptr, Pointer, "the address of an Array")
        """The pointer to the first element."""

    def view(self, layout: GivenLayout) -> Tensor:
        """The tensor of these numbers that has this layout."""
        if not self._holds_numbers():
            raise TypeError(f"a tensor holds numbers, so {type(self).__name__} has no view. Index it instead.")
        return self.ptr.view(layout)

    def _at(self, index: IntLike | IntTuple) -> Pointer:
        if isinstance(index, int) and not 0 <= index < self.size:
            raise IndexError(f"the index {index} is out of range for an Array of {self.size} elements.")
        return self.ptr + index if self._holds_numbers() else _at_byte(self.ptr, index * self._stride(), self.dtype)

    def __getitem__(self, index: IntLike | IntTuple) -> Any:  # a number, a struct or an array, as `dtype` says
        return self._at(index)[0] if self._holds_numbers() else storage_at(self.dtype, self._at(index))._value()

    def __setitem__(self, index: IntLike | IntTuple, value: Any) -> None:
        if self._holds_numbers():
            self._at(index)[0] = value
        else:
            poke_into_ptr(self.dtype, self._at(index), value)

    __iter__ = None

    def __parts__(self) -> tuple[type[Array], Sequence[Pointer]]:
        return type(self), (self.ptr,)

    def __assemble__(self, parts: Sequence[Pointer]) -> Array:
        return type(self)(*parts)

    def __extract_to_ir_values__(self) -> list[ir.Value]:
        return self.ptr.__extract_to_ir_values__()

    @classmethod
    def __construct_from_ir_values__(cls, values: list[ir.Value]) -> Array:
        return cls(values[0])

    @classmethod
    def __dsl_size_of__(cls) -> int:
        return -(-cls.size * storage_bits(cls.dtype) // 8) if cls._holds_numbers() else cls.size * cls._stride()

    @classmethod
    def __dsl_align_of__(cls) -> int:
        return cls.align

    @classmethod
    def __peek_from_ptr__(cls, ptr: Pointer) -> Array:
        return cls(ptr.recast(cls.dtype if cls._holds_numbers() else Uint8, cls.align))

    @classmethod
    def __poke_into_ptr__(cls, ptr: Pointer, value: object) -> None:
        raise NotImplementedError("an Array is not written whole. Use .peek(), then its elements or its .view().")


def _at_byte(ptr: Pointer, offset: IntLike, kind: type) -> Pointer:
    moved = ptr + offset
    return moved.recast(Uint8, max(moved.alignment, math.gcd(ptr.alignment, dsl_align_of(kind))))


@cache
def _array_class(dtype: type, size: int, align: int) -> type[Array]:
    return type(f"Array[{dtype.__name__}, {size}, {align}]", (Array,), {"dtype": dtype, "size": size, "align": align})


class Align:
    """`Align[T, bytes]`: a `T` whose address is a multiple of that many bytes. A type checker takes it for `T`."""

    dtype: ClassVar[type] = DECLARED
    """The type that is aligned."""
    align: ClassVar[int] = DECLARED
    """The bytes that the address is a multiple of."""

    def __class_getitem__(cls, params: object) -> type[Align]:
        if not isinstance(params, tuple) or len(params) != 2:
            raise TypeError("write fx.Align[Type, N], where N is a number of bytes.")
        kind, align = params
        if type(align) is not int:
            raise TypeError(f"an alignment must be an int, not {align!r}.")
        if align < 1 or align & (align - 1):
            raise ValueError(f"an alignment must be a positive power of two, not {align}.")
        if align < dsl_align_of(kind):
            raise ValueError(f"the alignment {align} is smaller than natural alignment {dsl_align_of(kind)} of {kind}.")
        return _align_class(kind, align)

    @classmethod
    def __dsl_size_of__(cls) -> int:
        return dsl_size_of(cls.dtype)

    @classmethod
    def __dsl_align_of__(cls) -> int:
        return cls.align

    @classmethod
    def __peek_from_ptr__(cls, ptr: Pointer) -> object:
        return peek_from_ptr(cls.dtype, ptr)

    @classmethod
    def __poke_into_ptr__(cls, ptr: Pointer, value: object) -> None:
        poke_into_ptr(cls.dtype, ptr, value)


@cache
def _align_class(kind: type, align: int) -> type[Align]:
    inner = unaligned(kind)
    return type(f"Align[{kind.__name__}, {align}]", (Align,), {"dtype": kind, "align": align, "_aligned": inner})


@dataclass(frozen=True)
class Empty:
    """A type that takes no memory, for a field that one configuration does not need."""

    __dsl_size_of__ = _count_values = staticmethod(lambda: 0)
    __dsl_align_of__ = staticmethod(lambda: 1)
    __peek_from_ptr__ = classmethod(lambda cls, ptr: cls())
    __poke_into_ptr__ = staticmethod(lambda ptr, value: None)
    __construct_from_ir_values__ = classmethod(lambda cls, values: cls())
    __extract_to_ir_values__ = __get_ir_types__ = __c_abi_spec__ = staticmethod(list[object])

    def __cache_signature__(self) -> object:
        return (Empty,)


class Arena:
    """Hands out consecutive, aligned pieces of the memory at `base_ptr`, which a subclass supplies."""

    DEFAULT_BASE_ALIGNMENT = 16

    def __init__(self, base_alignment: int = DEFAULT_BASE_ALIGNMENT) -> None:
        self._base_alignment = base_alignment
        self._offset = 0

    @property
    def base_ptr(self) -> Pointer:
        """The start of the memory."""
        raise NotImplementedError("an Arena owns no memory. Use fx.SharedAllocator, or define base_ptr in a subclass.")

    @property
    def allocated_bytes(self) -> int:
        """How many bytes have been handed out, with the gaps that their alignment needed."""
        return self._offset

    @overload
    def allocate(self, storable_or_int: type[_T], alignment: int | None = None) -> Storage[_T]: ...
    @overload
    def allocate(self, storable_or_int: int | Integer, alignment: int | None = None) -> Storage[Array]: ...
    def allocate(self, storable_or_int: Any, alignment: int | None = None) -> Storage[Any]:
        """The `Storage` of a new value of a type, or of that many bytes. Its `peek` gives the value."""
        kind = storable_or_int
        if isinstance(kind, (int, Numeric)):
            if int(kind) < 1:
                raise ValueError(f"the number of bytes to allocate must be > 0, not {kind}.")
            kind = _array_class(Uint8, int(kind), 1)
        alignment = max(alignment or 1, dsl_align_of(kind))
        start = round_up(self._offset, alignment)
        self._offset = start + dsl_size_of(kind)
        return self._place(kind, start, alignment)

    def _place(self, kind: type, offset: int, alignment: int) -> Storage[Any]:
        return storage_at(kind, self.base_ptr.recast(Uint8) + offset)
