"""Scalars: one class per type, each holding either a Python number or a run-time value."""

from __future__ import annotations

import ctypes
import numbers
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, SupportsFloat, TypeVar, overload

from flydsl._mlir import ir
from flydsl.compat.keywords import DECLARED
from flydsl.expr import values
from flydsl.expr.values import literals, semantics
from flydsl.expr.values.rounding import round_float, round_integer
from flydsl.expr.values.semantics import OPERATORS, Operator
from flydsl.runtime import abi
from flydsl.trace.builder import constant, emit
from flydsl.trace.hashing import refuse_hashing
from flydsl.trace.placeholders import placeholder
from flydsl.trace.protocol import Slot
from flydsl.trace.state import TRACE

if TYPE_CHECKING:
    import numpy as np
    from typing_extensions import Self

    from flydsl.expr.values.aliases import IntLike, NumericT, Operand, ScalarLike
    from flydsl.expr.values.arith_value import ArithValue
    from flydsl.expr.values.signatures import Convertible, FastMath, NumericOperators, RoundingMode
    from flydsl.expr.values.vector import Vector

    _T = TypeVar("_T")
    _Python = TypeVar("_Python", bound=float)
else:
    NumericOperators = object

_BY_MLIR_NAME: dict[str, type[Numeric]] = {}
BY_MLIR_CLASS: dict[ir.Type, type[Numeric]] = {}
_SLOT_TYPES = {
    (8, True): ctypes.c_int8, (16, True): ctypes.c_int16, (32, True): ctypes.c_int32, (64, True): ctypes.c_int64,
    (8, False): ctypes.c_uint8, (16, False): ctypes.c_uint16, (32, False): ctypes.c_uint32,
    (64, False): ctypes.c_uint64, (1, True): ctypes.c_bool,
}  # fmt: skip


class NumericMeta(type):
    """The class of the numeric types. Its members are read from a type, as in `fx.Float32.is_float`."""

    width: int
    log_width: int
    signed: bool | None
    mlir_name: str
    array_name: str | None  # what NumPy, torch and DLPack call it
    _abi: abi.DType
    _make_type: Callable[[], ir.Type]

    def __new__(mcs, name: str, bases: tuple[type, ...], attrs: dict[str, object], **facts: object) -> NumericMeta:
        return super().__new__(mcs, name, bases, attrs)

    def __init__(
        cls,
        name: str,
        bases: tuple[type, ...],
        attrs: dict[str, object],
        *,
        width: int = 0,
        mlir: str = "",
        mlir_class: str = "",
        signed: bool | None = None,
    ) -> None:
        super().__init__(name, bases, attrs)
        if not width:
            return
        if cls.__module__ == __name__:
            cls.__module__ = "flydsl.expr.numeric"  # its public home, which reprs and pickles name
        cls.width, cls.log_width, cls.signed = width, (width - 1).bit_length(), signed
        cls.mlir_name = mlir or f"i{width}"
        cls._abi = abi.dtype_of(cls.mlir_name, width, signed)
        cls.array_name = cls._abi.name or None
        make = getattr(ir, mlir_class).get if mlir_class else lambda: ir.IntegerType.get_signless(width)
        cls._make_type = staticmethod(make)
        first = _BY_MLIR_NAME.setdefault(cls.mlir_name, cls)  # type: ignore[arg-type]
        if mlir_class:
            BY_MLIR_CLASS[getattr(ir, mlir_class)] = first

    def __str__(cls) -> str:
        return cls.__name__

    @property
    def ir_type(cls) -> ir.Type:
        """MLIR's type for it. This exists only while a function is traced."""
        known = {} if (trace := TRACE.get()) is None else trace.numeric_types
        found = known.get(cls)
        if found is None:
            if ir.Context.current is None:
                raise RuntimeError(f"{cls}.ir_type exists only inside @flyc.jit and @flyc.kernel functions.")
            found = known[cls] = cls._make_type()
        return found

    @property
    def is_integer(cls) -> bool:
        """Whether this is an integer type. `Boolean` and `Index` are."""
        return issubclass(cls, Integer)

    @property
    def is_float(cls) -> bool:
        """Whether this is a floating-point type."""
        return issubclass(cls, Float)

    @property
    def zero(cls) -> float:
        """Python's `0` for an integer type, and `0.0` for a float."""
        return 0.0 if cls.is_float else 0

    @property
    def numpy_dtype(cls) -> type[np.generic] | None:
        """NumPy's scalar type for it, or None if NumPy has none."""
        import numpy as np

        return np.sctypeDict.get(cls.array_name) if cls.array_name and "float8" not in cls.array_name else None


class Numeric(NumericOperators, metaclass=NumericMeta):
    """One number of any type: either known now, while tracing, or a run-time value.

    Calling a type converts to it, as a cast does in C. Operators convert both operands to the wider type, where a
    Python number counts as `Int32` or `Float32`. Comparisons give a `Boolean`. Known numbers give known results.

    >>> Int32(7) // 2, Int32(7) / 2, Int32(7) > 2
    (Int32(3), Float32(3.5), Boolean(True))
    >>> Int32(Float32(-2.75)), Uint8(200) + Uint8(100)
    (Int32(-2), Uint8(44))
    """

    width: ClassVar[int] = DECLARED
    """The number of bits."""
    log_width: ClassVar[int] = DECLARED
    """The logarithm of `width` to the base 2, rounded up."""
    signed: ClassVar[bool | None] = DECLARED
    """Whether an integer type has a sign. None for a float."""
    value: Any
    """The Python number if it is known now, else the MLIR value."""

    def __new__(cls, x: Any = None) -> Self:
        # Existing kernels convert a vector by calling an element type, and go on to use it as a vector.
        is_vector = hasattr(x, "_dtype") and isinstance(x, ir.Value)
        return x.to(cls) if is_vector and cls.width else object.__new__(cls)

    def __init__(self, x: Convertible) -> None:
        cls = type(self)
        if not cls.width:
            raise TypeError(f"{cls} is abstract. Use a concrete type such as fx.Int32 or fx.Float32.")
        if isinstance(x, ir.Value):
            if isinstance(x.type, ir.VectorType):
                raise TypeError(f"{cls} holds one number, not a {x.type}. Use x.to(fx.{cls}), or take a lane: x[0].")
            self.value = semantics.emit_cast(x, dtype_of_value(x, reader=cls), cls)
        elif isinstance(x, Numeric):
            if x.is_static():
                self.value = cls._normalize(x.value % (1 << 64) if type(x) is Index else x.value)
            else:
                self.value = semantics.emit_cast(x.ir_value(), type(x), cls)
        elif isinstance(x, (int, float, numbers.Real)):
            self.value = cls._normalize(x)
        elif type(x).__name__ in ("bool", "bool_"):  # NumPy's
            self.value = cls._normalize(bool(x))
        elif hasattr(x, "__scalar__"):
            self.value = cls(x.__scalar__()).value
        else:
            raise TypeError(f"cannot make {cls} from {type(x).__name__} {x!r}. Pass a number.")

    @classmethod
    def _normalize(cls, number: SupportsFloat) -> float:
        raise NotImplementedError

    @classmethod
    def _holding(cls, value: ir.Value) -> Self:
        """Wrap a value that already has this type."""
        self = object.__new__(cls)
        self.value = value
        return self

    @staticmethod
    def from_python_value(value: Convertible) -> Numeric:
        """The same as `fx.as_numeric(value)`."""
        return as_numeric(value)

    @staticmethod
    def from_ir_type(ir_type: ir.Type) -> type[Numeric]:
        """The numeric type for one of MLIR's. An integer type with no sign gives the signed one."""
        kind = type(ir_type)  # printing a type is slow, so the common ones are told by their class
        if kind in BY_MLIR_CLASS:
            return BY_MLIR_CLASS[kind]
        name = f"i{ir_type.width}" if kind is ir.IntegerType and ir_type.is_signless else str(ir_type)
        found = _UNSIGNED.get(name[1:]) if name.startswith("ui") else _BY_MLIR_NAME.get(name.removeprefix("s"))
        if found is None:
            raise TypeError(f"the MLIR type {ir_type} is not a number of the language.")
        return found

    @property
    def dtype(self) -> type[Self]:
        """The type of this number, such as `fx.Float32`."""
        return type(self)

    def is_static(self) -> bool:
        """Whether the number is known now, so that `int(x)`, `float(x)` and `x.value` give it."""
        return not isinstance(self.value, ir.Value)

    def ir_value(self) -> ArithValue:
        """The number as a value that MLIR's own builders take. A known number becomes a constant."""
        return self._operand().with_signedness(self.signed)

    def _operand(self) -> ir.Value:
        """For an operation, which needs no sign on its operands."""
        return self.value if isinstance(self.value, ir.Value) else constant(self.value, type(self).ir_type)

    @overload
    def to(self, dtype: type[NumericT], *, rounding_mode: RoundingMode | None = None) -> NumericT: ...
    @overload
    def to(self, dtype: type[_Python]) -> _Python: ...
    def to(self, dtype: type, *, rounding_mode: RoundingMode | None = None) -> object:
        """The number converted to another type. `int`, `float` and `bool` give Python's form of a known number.

        A run-time float that becomes a narrower one rounds to nearest even, unless `rounding_mode` says otherwise.

        >>> Float32(0.1).to(Float16), Int32(3).to(float)
        (Float16(0.0999755859375), 3.0)
        """
        if dtype is ir.Value:
            return self.ir_value()
        if dtype in (int, float, bool):
            return dtype(self)
        target: type[Numeric] = as_dtype(dtype)
        if target is type(self):
            return self
        if rounding_mode is None:
            return target(self)
        if self.is_static() and target.is_float and type(self).is_float:
            raise ValueError(f"rounding_mode needs a run-time value, but {self!r} is known now. Round it in Python.")
        return target._holding(semantics.emit_cast(self.ir_value(), type(self), target, rounding_mode))

    def bitcast(self, dtype: type[NumericT]) -> NumericT:
        """The same bits, read as another type of the same width.

        >>> Int32(-1).bitcast(Uint32)
        Uint32(4294967295)
        """
        dtype = as_dtype(dtype)
        if dtype.width != self.width:
            raise TypeError(f"cannot bitcast {type(self)} ({self.width} bits) to {dtype} ({dtype.width} bits).")
        if type(self).is_integer and dtype.is_integer:
            return dtype(self)
        return dtype._holding(emit("arith.bitcast", (self.ir_value(),), dtype.ir_type))

    @overload
    def select(self, true_value: Vector, false_value: Operand) -> Vector: ...
    @overload
    def select(self, true_value: ScalarLike, false_value: Vector) -> Vector: ...
    @overload
    def select(self, true_value: bool | Boolean, false_value: bool | Boolean) -> Boolean: ...  # type: ignore[overload-overlap]
    @overload
    def select(self, true_value: int | Int32, false_value: int | Int32) -> Int32: ...  # type: ignore[overload-overlap]
    @overload
    def select(self, true_value: float | Float32 | Int32, false_value: float | Float32 | Int32) -> Float32: ...
    @overload
    def select(self, true_value: NumericT, false_value: ScalarLike) -> NumericT: ...
    @overload
    def select(self, true_value: ScalarLike, false_value: NumericT) -> NumericT: ...
    @overload
    def select(self, true_value: ScalarLike, false_value: ScalarLike) -> Numeric: ...
    @overload
    def select(self, true_value: _T, false_value: _T) -> _T: ...
    def select(self, true_value: object, false_value: object) -> object:
        """`true_value` if this is not zero, else `false_value`. Both are evaluated, so there is no branch.

        Numbers and vectors are promoted as an operator's operands are. Pointers, tensors and structs must be alike.

        >>> (Int32(3) > 2).select(1, 0.5)
        Float32(1.0)
        """
        return values.select(self, true_value, false_value)

    def maximumf(self, other: ScalarLike) -> Self:
        """The greater of this float and `other`, or NaN if either is."""
        return type(self)(self.ir_value().maximumf(other))

    def minimumf(self, other: ScalarLike) -> Self:
        """The lesser of this float and `other`, or NaN if either is."""
        return type(self)(self.ir_value().minimumf(other))

    def addf(self, other: ScalarLike, *, fastmath: FastMath = None) -> Self:
        """The sum of this float and `other`, in this type, with flags of its own."""
        return type(self)(self.ir_value().addf(other, fastmath=fastmath))

    def exp2(self, *, fastmath: FastMath = None) -> Self:
        """2 to the power of this float."""
        return type(self)(self.ir_value().exp2(fastmath=fastmath))

    def shrui(self, amount: IntLike) -> Self:
        """This integer shifted right, with zeros coming in at the top whatever its sign."""
        return type(self)(self.ir_value().shrui(amount))

    def shuffle_xor(self, offset: IntLike, width: IntLike) -> Self:
        """The number that the lane `lane_id ^ offset` holds, as `fx.shuffle_xor` gives it."""
        return type(self)(self.ir_value().shuffle_xor(offset, width))

    def _unary(self, symbol: str, fold: Callable[[int], int]) -> Self:
        cls = type(self)
        semantics.check_unary(symbol, cls)
        if self.is_static():
            return cls(not self.value if cls is Boolean else fold(self.bits() if cls is Index else self.value))
        return cls._holding(semantics.emit_unary(symbol, cls, self.value))

    def __neg__(self) -> Self:
        return self._unary("-", lambda number: -number)

    def __abs__(self) -> Self:
        return self._unary("abs", abs)

    def __invert__(self) -> Self:
        return self._unary("~", lambda number: ~number)

    def __pos__(self) -> Self:
        return self

    def __bool__(self) -> bool:
        if not self.is_static():
            raise RuntimeError(NO_TRUTH_VALUE)
        return bool(self.value)

    def _known(self) -> float:
        if not self.is_static():
            raise RuntimeError(
                f"this {type(self)} is known only at run time, but Python needs a number here. Use fx.range_constexpr "
                "for a loop whose variable must be known, or declare the argument as fx.Constexpr. To convert the "
                "value, write fx.Int32(x) or fx.Float32(x). For a function of `math`, use its like, such as fx.exp; "
                'to print the value, fx.printf("x = {}", x).'
            )
        return self.value

    def __int__(self) -> int:
        return int(self._known())

    def __float__(self) -> float:
        return float(self._known())

    if not TYPE_CHECKING:  # so that a checker reports `round(x)` too

        def __round__(self, digits: int | None = None) -> NoReturn:
            raise TypeError(f"Python's `round` does not take an fx.{type(self)}. Write fx.roundeven instead.")

    def __hash__(self) -> int:
        if self.is_static():
            return hash((type(self), self.value))
        refuse_hashing(self.value)
        return hash((type(self), hash(self.value)))

    def __str__(self) -> str:
        return str(self.value) if self.is_static() else placeholder(self)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if self.is_static() else placeholder(self, spec=spec)

    def __repr__(self) -> str:
        return f"{type(self)}({self})"

    def __extract_to_ir_values__(self) -> list[ir.Value]:
        return [self.ir_value()]

    @classmethod
    def __construct_from_ir_values__(cls, values: list[ir.Value]) -> Self:
        return cls(values[0])

    def __get_ir_types__(self) -> list[ir.Type]:
        return [type(self).ir_type]

    def __cache_signature__(self) -> object:
        return (type(self),)

    @classmethod
    def __coerce__(cls, value: Convertible) -> Self:
        """Outside a trace, a struct is on its way to a launcher, and its numbers must arrive as themselves."""
        if type(value) is cls:
            return value
        number = cls(value)
        is_whole = cls.is_integer and cls not in (Boolean, Index)
        if is_whole and ir.Context.current is None and number.value != getattr(value, "value", value):
            raise ValueError(f"{value} is no {cls}. To keep only what fits, write fx.{cls}({value}).")
        return number

    def bits(self) -> int:
        """The bit pattern of a number that is known now.

        >>> hex(Float32(1).bits())
        '0x3f800000'
        """
        cls = type(self)
        if cls.is_integer:
            return int(self._known()) % (1 << cls.width)
        if cls.width < 16:
            raise TypeError(f"{cls} cannot be passed from the host. Pass a Float32 and convert it in the kernel.")
        return abi.float_bits(self._known(), cls.mlir_name)

    def __c_abi_spec__(self) -> list[Slot]:
        cls = type(self)
        native = {32: ctypes.c_float, 64: ctypes.c_double}.get(cls.width) if cls.is_float else None
        slot = native or _SLOT_TYPES.get((cls.width, bool(cls.signed) and cls.is_integer))
        if slot is None:
            raise TypeError(f"{cls} has no C-ABI form. Pass a type of 8 to 64 bits.")

        def fill(argument: Convertible, storage: Any) -> None:
            number = cls(argument)
            storage.value = number.value if native or cls.is_integer else number.bits()

        return [(slot, fill)]

    @classmethod
    def __dsl_size_of__(cls) -> int:
        if cls.width % 8:
            raise TypeError(f"{cls} is a sub-byte type, so it is not Storable. Put it in an fx.Array.")
        return cls.width // 8

    @classmethod
    def __dsl_align_of__(cls) -> int:
        return cls.__dsl_size_of__()

    @classmethod
    def __peek_from_ptr__(cls, ptr: Any) -> Any:
        return ptr.recast(cls).load()

    @classmethod
    def __poke_into_ptr__(cls, ptr: Any, value: Any) -> None:
        ptr.recast(cls).store(cls(value))


NO_TRUTH_VALUE = (
    "this value is known only at run time, but Python needs its truth here. Use fx.min and fx.max for min and max, "
    "and `|` and `&` for any and all. `if`, `while`, `and`, `or` and `not` take run-time values in kernels, "
    "launchers and the functions that they call, if Python has their source. Decorate any other function (a "
    "property, an operator, a callback) with @flyc.jit, and keep the conditions of comprehensions and "
    "fx.const_expr known at compile time."
)


class Integer(Numeric):
    """The base of the integer types. They wrap around. `//` rounds down, and `%` has the sign of its left side.

    >>> Int32(-7) // 2, Int32(-7) % 2, Int8(200)
    (Int32(-4), Int32(-1), Int8(-56))
    """

    @classmethod
    def _normalize(cls, number: SupportsFloat) -> int:
        if not isinstance(number, (int, numbers.Integral)):
            number = semantics.truncate_float(float(number), cls)
        span = 1 << cls.width
        wrapped = int(number) % span
        # An Index compares and divides as unsigned, but Python sees the offset -1 as -1.
        return wrapped - span if (cls.signed or cls is Index) and wrapped >= span // 2 else wrapped

    def __index__(self) -> int:
        return int(self._known())


class Float(Numeric):
    """The base of the floating-point types. Those of 8 bits or fewer only store numbers: convert them to compute."""

    @classmethod
    def _normalize(cls, number: SupportsFloat) -> float:
        if not isinstance(number, float) and isinstance(number, (int, numbers.Integral)):
            return round_integer(int(number), cls.mlir_name)
        return round_float(float(number), cls.mlir_name)

    if TYPE_CHECKING:  # `Numeric` has these, since it may be an integer
        __index__: None  # type: ignore[assignment]
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = None


class Boolean(Integer, width=1, signed=True):
    """True or false: what a comparison gives. `&`, `|`, `^` and `~` are logical, and arithmetic counts it as 0 or 1.

    >>> ~Boolean(True), Boolean(True) + Boolean(True)
    (Boolean(False), Int32(2))
    """

    @classmethod
    def _normalize(cls, number: SupportsFloat) -> int:
        return bool(number)


class Int4(Integer, width=4, signed=True):
    """A signed integer of 4 bits. Two share a byte of memory."""


class Int8(Integer, width=8, signed=True):
    """A signed integer of 8 bits."""


class Int16(Integer, width=16, signed=True):
    """A signed integer of 16 bits."""


class Int32(Integer, width=32, signed=True):
    """A signed integer of 32 bits. A Python integer that fits counts as one."""


class Int64(Integer, width=64, signed=True):
    """A signed integer of 64 bits."""


class Int128(Integer, width=128, signed=True):
    """A signed integer of 128 bits."""


class Uint8(Integer, width=8, signed=False):
    """An unsigned integer of 8 bits."""


class Uint16(Integer, width=16, signed=False):
    """An unsigned integer of 16 bits."""


class Uint32(Integer, width=32, signed=False):
    """An unsigned integer of 32 bits."""


class Uint64(Integer, width=64, signed=False):
    """An unsigned integer of 64 bits."""


class Uint128(Integer, width=128, signed=False):
    """An unsigned integer of 128 bits."""


class Index(Integer, width=64, signed=False, mlir="index", mlir_class="IndexType"):
    """MLIR's `index`: 64 bits that compare and divide as unsigned. Its `/` is `//`."""


class Float16(Float, width=16, mlir="f16", mlir_class="F16Type"):
    """IEEE half precision: 5 bits of exponent and 10 of fraction."""


class BFloat16(Float, width=16, mlir="bf16", mlir_class="BF16Type"):
    """The upper half of a `Float32`: 8 bits of exponent and 7 of fraction."""


class Float32(Float, width=32, mlir="f32", mlir_class="F32Type"):
    """IEEE single precision. A Python float counts as one."""


class Float64(Float, width=64, mlir="f64", mlir_class="F64Type"):
    """IEEE double precision."""


class Float8E5M2(Float, width=8, mlir="f8E5M2", mlir_class="Float8E5M2Type"):
    """A storage float of 8 bits, with 5 of exponent, infinities and NaNs: OCP's BF8."""


class Float8E5M2FNUZ(Float, width=8, mlir="f8E5M2FNUZ", mlir_class="Float8E5M2FNUZType"):
    """A storage float of 8 bits, with 5 of exponent, one NaN, no infinity and no -0: CDNA 3's BF8."""


class Float8E4M3(Float, width=8, mlir="f8E4M3", mlir_class="Float8E4M3Type"):
    """A storage float of 8 bits, with 4 of exponent, infinities and NaNs."""


class Float8E4M3FN(Float, width=8, mlir="f8E4M3FN", mlir_class="Float8E4M3FNType"):
    """A storage float of 8 bits, with 4 of exponent and no infinity: OCP's FP8, up to 448."""


class Float8E4M3FNUZ(Float, width=8, mlir="f8E4M3FNUZ", mlir_class="Float8E4M3FNUZType"):
    """A storage float of 8 bits, with 4 of exponent, one NaN, no infinity and no -0: CDNA 3's FP8, up to 240."""


class Float8E4M3B11FNUZ(Float, width=8, mlir="f8E4M3B11FNUZ", mlir_class="Float8E4M3B11FNUZType"):
    """As `Float8E4M3FNUZ`, but its exponent has the bias 11."""


class Float8E8M0FNU(Float, width=8, mlir="f8E8M0FNU", mlir_class="Float8E8M0FNUType"):
    """A power of two in 8 bits, with no sign and no zero: the scale of a block of narrow floats."""


class Float6E2M3FN(Float, width=6, mlir="f6E2M3FN", mlir_class="Float6E2M3FNType"):
    """A storage float of 6 bits, with 2 of exponent, no infinity and no NaN: OCP's FP6."""


class Float6E3M2FN(Float, width=6, mlir="f6E3M2FN", mlir_class="Float6E3M2FNType"):
    """A storage float of 6 bits, with 3 of exponent, no infinity and no NaN: OCP's BF6."""


class Float4E2M1FN(Float, width=4, mlir="f4E2M1FN", mlir_class="Float4E2M1FNType"):
    """A storage float of 4 bits, with 2 of exponent, no infinity and no NaN: OCP's FP4, up to 6."""


DTYPES: tuple[type[Numeric], ...] = (*Integer.__subclasses__(), *Float.__subclasses__())
_UNSIGNED = {kind.mlir_name: kind for kind in DTYPES if kind.signed is False}
_UNSIGNED_READERS = {*_UNSIGNED.values()} - {Index}


@overload
def as_dtype(kind: type[NumericT]) -> type[NumericT]: ...
@overload
def as_dtype(kind: object) -> type[Numeric]: ...
def as_dtype(kind: object) -> type[Numeric]:
    """A numeric type, given as itself or as its MLIR type."""
    if isinstance(kind, NumericMeta):
        return kind  # type: ignore[return-value]
    if isinstance(kind, ir.Type):
        return Numeric.from_ir_type(kind)
    raise TypeError(f"expected a numeric type such as fx.Float32, got {kind!r}.")


def dtype_of_value(value: ir.Value, reader: type[Numeric] | None = None) -> type[Numeric]:
    """The element type of an MLIR value. Its integers have no sign, so its history or `reader` must say unsigned."""
    kind = value.type
    dtype = Numeric.from_ir_type(kind.element_type if isinstance(kind, ir.VectorType) else kind)
    is_unsigned = getattr(value, "signed", None) is False or reader in _UNSIGNED_READERS
    return _UNSIGNED.get(dtype.mlir_name, dtype) if is_unsigned else dtype


@lru_cache(maxsize=256)
def _literal_class(kind: type) -> type[Numeric] | None:
    if kind is bool:
        return Boolean
    if issubclass(kind, numbers.Integral):
        return Int32
    return Float32 if issubclass(kind, numbers.Real) else None


def literal_dtype(number: Any) -> type[Numeric] | None:
    """The type that a Python or NumPy number takes when it meets a value of the language."""
    kind: type = type(number)
    dtype = _literal_class(kind)
    return Int64 if dtype is Int32 and not -(2**31) <= int(number) < 2**31 else dtype


def holding_dtype(number: float) -> type[Numeric] | None:
    """The type of a Python or NumPy number that stands alone."""
    dtype = literal_dtype(number)
    if dtype is not Int64 or literals.holds(Int64, int(number)):
        return dtype
    if not literals.holds(Uint64, int(number)):
        raise OverflowError(f"{number} does not fit in 64 bits. Give it a type, such as fx.Int128 or fx.Float64.")
    return Uint64


def known_integer(operand: object) -> int | None:
    """The value of an integer that is known now, whether it is Python's, NumPy's or the language's."""
    number = operand.value if isinstance(operand, Numeric) else operand
    return int(number) if not isinstance(number, ir.Value) and isinstance(number, (int, numbers.Integral)) else None


def scalar_dtype(value: object) -> type[Numeric] | None:
    """The type of anything that can serve as a scalar operand, else None."""
    if isinstance(value, Numeric):
        return type(value)
    if isinstance(value, ir.Value):
        return dtype_of_value(value) if str(value.type) in _BY_MLIR_NAME else None
    return literal_dtype(value)


@overload
def as_numeric(obj: NumericT) -> NumericT: ...
@overload
def as_numeric(obj: object) -> Numeric: ...
def as_numeric(obj: Any) -> Numeric:
    """Any scalar as a `Numeric`. A Python number takes the first of the usual types that holds it.

    >>> as_numeric(True), as_numeric(1), as_numeric(2**40), as_numeric(0.5)
    (Boolean(True), Int32(1), Int64(1099511627776), Float32(0.5))
    """
    if isinstance(obj, Numeric):
        return obj
    if hasattr(obj, "__scalar__"):
        return as_numeric(obj.__scalar__())
    dtype = scalar_dtype(obj) if isinstance(obj, ir.Value) else holding_dtype(obj)
    if dtype is None:
        raise TypeError(f"expected a number, got {type(obj).__name__} {obj!r}.")
    return dtype(obj)


def converted(operand: Any, dtype: type[NumericT]) -> NumericT:
    """A scalar operand as a `dtype`. Unlike `dtype(operand)`, this extends a raw integer by its own sign."""
    if type(operand) is dtype:
        return operand
    if type(operand) is int:
        return dtype._holding(dtype._normalize(operand))
    return dtype(as_numeric(operand) if isinstance(operand, ir.Value) else operand)


def common_type(a: type[Numeric], b: type[Numeric]) -> type[Numeric]:
    """The type that two operands are converted to."""
    if a is b:
        return a
    if a.is_integer and b.is_integer:
        if Index in (a, b) and max(a.width, b.width) == Index.width:
            return Index
        return max(a, b, key=lambda kind: (kind.width, not kind.signed))
    if a.is_float and b.is_float:
        return Float32 if a.width == b.width else max(a, b, key=lambda kind: kind.width)
    real, whole = (a, b) if a.is_float else (b, a)
    if whole.width <= real.width:
        return real
    return Float16 if whole.width <= 16 else Float32 if whole.width <= 32 else Float64


def operand_type(op: Operator, a: type[Numeric], b: type[Numeric]) -> type[Numeric]:
    """The type in which an operator does its work. An Index has no fractions: its `/` is `//`."""
    if Boolean in (a, b) and not (op.compares or op.is_bitwise):
        a, b = (Int32 if kind is Boolean else kind for kind in (a, b))
    kind = common_type(a, b)
    if op.is_bitwise and kind.is_float:
        raise TypeError(f"`{op.symbol}` needs integers, not {a} and {b}. Reinterpret a float's bits with .bitcast().")
    if op is OPERATORS["truediv"] and kind.is_integer and kind is not Index:
        return Float32 if kind.width <= 32 else Float64
    return kind


def screened(op: Operator, kind: type[Numeric], operand: _T, is_right: bool) -> tuple[type[Numeric], _T | int]:
    """An operand that may be known, fit for an operator; and the type to work in, which was to be `kind`."""
    if op.wraps or kind.is_float or (number := known_integer(operand)) is None:
        return kind, operand
    if op.symbol == ">>" and not is_right and not literals.holds(kind, number) and number > 0:
        kind = _UNSIGNED.get(kind.mlir_name, kind)  # a table of bits, whose highest is no sign
    usable = literals.screen(op, kind, number, is_right)
    return kind, operand if usable == number else usable


def _apply(self: Numeric, op: Operator, other: object, reflected: bool) -> Numeric:
    other_type = scalar_dtype(other)
    if other_type is None:
        return NotImplemented
    kind = operand_type(op, type(self), other_type)
    own: object = self
    if not (op.wraps or kind.is_float):
        kind, other = screened(op, kind, other, not reflected)
        own = screened(op, kind, self, reflected)[1]
    mine, yours = converted(own, kind), converted(other, kind)
    lhs, rhs = (yours, mine) if reflected else (mine, yours)
    result = Boolean if op.compares else kind
    if not (lhs.is_static() and rhs.is_static()):
        return result._holding(semantics.emit_binary(op, kind, lhs._operand(), rhs._operand()))
    if kind.is_float:
        rounded = result((op.fold_real or op.fold)(lhs.value, rhs.value))
        return result(semantics.float_floor(rounded.value)) if op.symbol == "//" else rounded
    return result(op.fold(lhs.bits(), rhs.bits()) if kind is Index else op.fold(lhs.value, rhs.value))


semantics.define_operators(Numeric, _apply)
