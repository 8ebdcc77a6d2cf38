"""Scalars: one class per type, each holding either a Python number or a run-time value."""

from __future__ import annotations

import ctypes
import numbers
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from flydsl._mlir import ir
from flydsl.compat.keywords import DECLARED
from flydsl.expr import values
from flydsl.expr.values import literals, semantics
from flydsl.expr.values.rounding import float_bits, round_float, round_integer
from flydsl.expr.values.semantics import OPERATORS, Operator
from flydsl.trace.builder import constant, emit
from flydsl.trace.hashing import refuse_hashing
from flydsl.trace.placeholders import placeholder
from flydsl.trace.protocol import Slot

_BY_MLIR_NAME: dict[str, type[Numeric]] = {}
BY_MLIR_CLASS: dict[Any, type[Numeric]] = {}
_SLOT_TYPES = {
    (8, True): ctypes.c_int8, (16, True): ctypes.c_int16, (32, True): ctypes.c_int32, (64, True): ctypes.c_int64,
    (8, False): ctypes.c_uint8, (16, False): ctypes.c_uint16, (32, False): ctypes.c_uint32,
    (64, False): ctypes.c_uint64, (1, True): ctypes.c_bool,
}  # fmt: skip


class NumericMeta(type):
    """The facts about a numeric type, given as keywords of its class statement."""

    width: int
    log_width: int
    signed: bool | None
    mlir_name: str
    array_name: str | None  # what NumPy, torch and DLPack call it
    _make_type: Callable[[], ir.Type]

    def __new__(mcs, name: str, bases: tuple[type, ...], attrs: dict[str, Any], **facts: Any) -> NumericMeta:
        return super().__new__(mcs, name, bases, attrs)

    def __init__(
        cls,
        name: str,
        bases: tuple[type, ...],
        attrs: dict[str, Any],
        *,
        width: int = 0,
        mlir: str = "",
        mlir_class: str = "",
        signed: bool | None = None,
        array: str | None = None,
    ) -> None:
        super().__init__(name, bases, attrs)
        if not width:
            return
        if cls.__module__ == __name__:
            cls.__module__ = "flydsl.expr.numeric"  # its public home, which reprs and pickles name
        cls.width, cls.log_width, cls.signed = width, (width - 1).bit_length(), signed
        cls.mlir_name, cls.array_name = mlir or f"i{width}", array
        make = getattr(ir, mlir_class).get if mlir_class else lambda: ir.IntegerType.get_signless(width)
        cls._make_type = staticmethod(make)
        first = _BY_MLIR_NAME.setdefault(cls.mlir_name, cls)  # type: ignore[arg-type]
        if mlir_class:
            BY_MLIR_CLASS[getattr(ir, mlir_class)] = first

    def __str__(cls) -> str:
        return cls.__name__

    @property
    def ir_type(cls) -> ir.Type:
        if ir.Context.current is None:
            raise RuntimeError(f"{cls}.ir_type exists only inside @flyc.jit and @flyc.kernel functions.")
        return cls._make_type()

    @property
    def is_integer(cls) -> bool:
        return issubclass(cls, Integer)

    @property
    def is_float(cls) -> bool:
        return issubclass(cls, Float)

    @property
    def zero(cls) -> float:
        return 0.0 if cls.is_float else 0

    @property
    def numpy_dtype(cls) -> Any:
        import numpy as np

        return np.sctypeDict.get(cls.array_name) if cls.array_name and "float8" not in cls.array_name else None


class Numeric(metaclass=NumericMeta):
    """A scalar. Calling a type converts to it: `Float32(x)`."""

    width: ClassVar[int] = DECLARED
    log_width: ClassVar[int] = DECLARED
    signed: ClassVar[bool | None] = DECLARED
    value: Any

    def __new__(cls, x: Any = None) -> Any:
        # Existing kernels convert a vector by calling an element type, and go on to use it as a vector.
        is_vector = hasattr(x, "_dtype") and isinstance(x, ir.Value)
        return x.to(cls) if is_vector and cls.width else object.__new__(cls)

    def __init__(self, x: Any) -> None:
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
        elif isinstance(x, (int, float, numbers.Real)) or type(x).__name__ in ("bool", "bool_"):
            self.value = cls._normalize(x)
        elif hasattr(x, "__scalar__"):
            self.value = cls(x.__scalar__()).value
        else:
            raise TypeError(f"cannot make {cls} from {type(x).__name__} {x!r}. Pass a number.")

    @classmethod
    def _normalize(cls, number: Any) -> Any:
        raise NotImplementedError

    @classmethod
    def _holding(cls, value: ir.Value | float) -> Any:
        """Wrap a value that already has this type."""
        self = object.__new__(cls)
        self.value = value
        return self

    @staticmethod
    def from_python_value(value: Any) -> Numeric:
        return as_numeric(value)

    @staticmethod
    def from_ir_type(ir_type: ir.Type) -> type[Numeric]:
        kind = type(ir_type)  # printing a type is slow, so the common ones are told by their class
        if kind in BY_MLIR_CLASS:
            return BY_MLIR_CLASS[kind]
        name = f"i{ir_type.width}" if kind is ir.IntegerType and ir_type.is_signless else str(ir_type)
        found = _UNSIGNED.get(name[1:]) if name.startswith("ui") else _BY_MLIR_NAME.get(name.removeprefix("s"))
        if found is None:
            raise TypeError(f"the MLIR type {ir_type} is not a number of the language.")
        return found

    @property
    def dtype(self) -> type[Numeric]:
        return type(self)

    def is_static(self) -> bool:
        return not isinstance(self.value, ir.Value)

    def ir_value(self) -> Any:
        return self._operand().with_signedness(self.signed)

    def _operand(self) -> Any:
        """For an operation, which needs no sign on its operands."""
        return self.value if isinstance(self.value, ir.Value) else constant(self.value, type(self).ir_type)

    def to(self, dtype: Any, *, rounding_mode: Any = None) -> Any:
        if dtype is ir.Value:
            return self.ir_value()
        if dtype in (int, float, bool):
            return dtype(self)
        dtype = as_dtype(dtype)
        if dtype is type(self):
            return self
        if rounding_mode is None:
            return dtype(self)
        if self.is_static() and dtype.is_float and type(self).is_float:
            raise ValueError(f"rounding_mode needs a run-time value, but {self!r} is known now. Round it in Python.")
        return dtype._holding(semantics.emit_cast(self.ir_value(), type(self), dtype, rounding_mode))

    def bitcast(self, dtype: Any) -> Any:
        dtype = as_dtype(dtype)
        if dtype.width != self.width:
            raise TypeError(f"cannot bitcast {type(self)} ({self.width} bits) to {dtype} ({dtype.width} bits).")
        if type(self).is_integer and dtype.is_integer:
            return dtype(self)
        return dtype._holding(emit("arith.bitcast", (self.ir_value(),), dtype.ir_type))

    def select(self, true_value: Any, false_value: Any) -> Any:
        """`true_value` where this is not zero, else `false_value`. Both are evaluated."""
        return values.select(self, true_value, false_value)

    def maximumf(self, other: Any) -> Any:
        return as_numeric(self.ir_value().maximumf(other))

    def minimumf(self, other: Any) -> Any:
        return as_numeric(self.ir_value().minimumf(other))

    def addf(self, other: Any, *, fastmath: Any = None) -> Any:
        return as_numeric(self.ir_value().addf(other, fastmath=fastmath))

    def exp2(self, *, fastmath: Any = None) -> Any:
        return type(self)(self.ir_value().exp2(fastmath=fastmath))

    def shrui(self, amount: Any) -> Any:
        return type(self)(self.ir_value().shrui(amount))

    def shuffle_xor(self, offset: Any, width: Any) -> Any:
        return type(self)(self.ir_value().shuffle_xor(offset, width))

    def _unary(self, symbol: str, fold: Callable[[Any], Any]) -> Any:
        cls = type(self)
        semantics.check_unary(symbol, cls)
        if self.is_static():
            return cls(not self.value if cls is Boolean else fold(self.bits() if cls is Index else self.value))
        return cls._holding(semantics.emit_unary(symbol, cls, self.value))

    def __neg__(self) -> Any:
        return self._unary("-", lambda number: -number)

    def __abs__(self) -> Any:
        return self._unary("abs", abs)

    def __invert__(self) -> Any:
        return self._unary("~", lambda number: ~number)

    def __pos__(self) -> Any:
        return self

    def __bool__(self) -> bool:
        if not self.is_static():
            raise RuntimeError(NO_TRUTH_VALUE)
        return bool(self.value)

    def _known(self) -> Any:
        if not self.is_static():
            raise RuntimeError(
                f"this {type(self)} is known only at run time, but Python needs a number here. Use fx.range_constexpr "
                "for a loop whose variable must be known, or declare the argument as fx.Constexpr. For a function of "
                '`math`, use its like, such as fx.exp; to print the value, fx.printf("x = {}", x).'
            )
        return self.value

    def __int__(self) -> int:
        return int(self._known())

    def __float__(self) -> float:
        return float(self._known())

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
    def __construct_from_ir_values__(cls, values: list[ir.Value]) -> Any:
        return cls(values[0])

    def __get_ir_types__(self) -> list[ir.Type]:
        return [type(self).ir_type]

    def __cache_signature__(self) -> object:
        return (type(self),)

    @classmethod
    def __coerce__(cls, value: Any) -> Any:
        """Outside a trace, a struct is on its way to a launcher, and its numbers must arrive as themselves."""
        if type(value) is cls:
            return value
        number = cls(value)
        is_whole = cls.is_integer and cls not in (Boolean, Index)
        if is_whole and ir.Context.current is None and number.value != getattr(value, "value", value):
            raise ValueError(f"{value} is no {cls}. To keep only what fits, write fx.{cls}({value}).")
        return number

    def bits(self) -> int:
        """The bit pattern of a number that is known now."""
        cls = type(self)
        if cls.is_integer:
            return int(self._known()) % (1 << cls.width)
        if cls.width < 16:
            raise TypeError(f"{cls} cannot be passed from the host. Pass a Float32 and convert it in the kernel.")
        return float_bits(self._known(), cls.mlir_name)

    def __c_abi_spec__(self) -> list[Slot]:
        cls = type(self)
        native: Any = {32: ctypes.c_float, 64: ctypes.c_double}.get(cls.width) if cls.is_float else None
        slot = native or _SLOT_TYPES.get((cls.width, bool(cls.signed) and cls.is_integer))
        if slot is None:
            raise TypeError(f"{cls} has no C-ABI form. Pass a type of 8 to 64 bits.")

        def fill(argument: Any, storage: Any) -> None:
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

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def _operator(self, other: Any) -> Any: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _operator
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _operator
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __lt__ = __le__ = __gt__ = __ge__ = _operator
        __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _operator


NO_TRUTH_VALUE = (
    "this value is known only at run time, but Python needs its truth here. `if`, `while`, `and`, `or` and `not` take "
    "run-time values in kernels, launchers and the functions that they call, if Python has their source. "
    "Decorate any other function (a property, an operator, a callback) with @flyc.jit; use fx.min and fx.max for "
    "min and max; and keep the conditions of comprehensions and fx.const_expr known at compile time."
)


class Integer(Numeric):
    @classmethod
    def _normalize(cls, number: Any) -> int:
        if not isinstance(number, (int, numbers.Integral)):
            number = semantics.truncate_float(float(number), cls)
        span = 1 << cls.width
        wrapped = int(number) % span
        # An Index compares and divides as unsigned, but Python sees the offset -1 as -1.
        return wrapped - span if (cls.signed or cls is Index) and wrapped >= span // 2 else wrapped

    def __index__(self) -> int:
        return int(self._known())


class Float(Numeric):
    @classmethod
    def _normalize(cls, number: Any) -> float:
        if not isinstance(number, float) and isinstance(number, (int, numbers.Integral)):
            return round_integer(int(number), cls.mlir_name)
        return round_float(float(number), cls.mlir_name)


class Boolean(Integer, width=1, signed=True, array="bool"):
    @classmethod
    def _normalize(cls, number: Any) -> int:
        return bool(number)


# fmt: off
class Int4(Integer, width=4, signed=True): ...
class Int8(Integer, width=8, signed=True, array="int8"): ...
class Int16(Integer, width=16, signed=True, array="int16"): ...
class Int32(Integer, width=32, signed=True, array="int32"): ...
class Int64(Integer, width=64, signed=True, array="int64"): ...
class Int128(Integer, width=128, signed=True): ...
class Uint8(Integer, width=8, signed=False, array="uint8"): ...
class Uint16(Integer, width=16, signed=False, array="uint16"): ...
class Uint32(Integer, width=32, signed=False, array="uint32"): ...
class Uint64(Integer, width=64, signed=False, array="uint64"): ...
class Uint128(Integer, width=128, signed=False): ...
class Index(Integer, width=64, signed=False, mlir="index", mlir_class="IndexType"): ...
class Float16(Float, width=16, mlir="f16", mlir_class="F16Type", array="float16"): ...
class BFloat16(Float, width=16, mlir="bf16", mlir_class="BF16Type", array="bfloat16"): ...
class Float32(Float, width=32, mlir="f32", mlir_class="F32Type", array="float32"): ...
class Float64(Float, width=64, mlir="f64", mlir_class="F64Type", array="float64"): ...
class Float8E5M2(Float, width=8, mlir="f8E5M2", mlir_class="Float8E5M2Type", array="float8_e5m2"): ...
class Float8E5M2FNUZ(Float, width=8, mlir="f8E5M2FNUZ", mlir_class="Float8E5M2FNUZType", array="float8_e5m2fnuz"): ...
class Float8E4M3(Float, width=8, mlir="f8E4M3", mlir_class="Float8E4M3Type"): ...
class Float8E4M3FN(Float, width=8, mlir="f8E4M3FN", mlir_class="Float8E4M3FNType", array="float8_e4m3fn"): ...
class Float8E4M3FNUZ(Float, width=8, mlir="f8E4M3FNUZ", mlir_class="Float8E4M3FNUZType", array="float8_e4m3fnuz"): ...
class Float8E4M3B11FNUZ(Float, width=8, mlir="f8E4M3B11FNUZ", mlir_class="Float8E4M3B11FNUZType"): ...
class Float8E8M0FNU(Float, width=8, mlir="f8E8M0FNU", mlir_class="Float8E8M0FNUType", array="float8_e8m0fnu"): ...
class Float6E2M3FN(Float, width=6, mlir="f6E2M3FN", mlir_class="Float6E2M3FNType"): ...
class Float6E3M2FN(Float, width=6, mlir="f6E3M2FN", mlir_class="Float6E3M2FNType"): ...
class Float4E2M1FN(Float, width=4, mlir="f4E2M1FN", mlir_class="Float4E2M1FNType"): ...
# fmt: on

DTYPES: tuple[type[Numeric], ...] = (*Integer.__subclasses__(), *Float.__subclasses__())
_UNSIGNED = {kind.mlir_name: kind for kind in DTYPES if kind.signed is False}
_UNSIGNED_READERS = {*_UNSIGNED.values()} - {Index}


def as_dtype(kind: Any) -> type[Numeric]:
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


def scalar_dtype(value: Any) -> type[Numeric] | None:
    """The type of anything that can serve as a scalar operand, else None."""
    if isinstance(value, Numeric):
        return type(value)
    if isinstance(value, ir.Value):
        return dtype_of_value(value) if str(value.type) in _BY_MLIR_NAME else None
    return literal_dtype(value)


def as_numeric(obj: Any) -> Any:
    if isinstance(obj, Numeric):
        return obj
    if hasattr(obj, "__scalar__"):
        return as_numeric(obj.__scalar__())
    dtype = scalar_dtype(obj) if isinstance(obj, ir.Value) else holding_dtype(obj)
    if dtype is None:
        raise TypeError(f"expected a number, got {type(obj).__name__} {obj!r}.")
    return dtype(obj)


def converted(operand: Any, dtype: type[Numeric]) -> Any:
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


def screened(op: Operator, kind: type[Numeric], operand: object, is_right: bool) -> tuple[type[Numeric], object]:
    """An operand that may be known, fit for an operator; and the type to work in, which was to be `kind`."""
    if op.wraps or kind.is_float or (number := known_integer(operand)) is None:
        return kind, operand
    if op.symbol == ">>" and not is_right and not literals.holds(kind, number) and number > 0:
        kind = _UNSIGNED.get(kind.mlir_name, kind)  # a table of bits, whose highest is no sign
    usable = literals.screen(op, kind, number, is_right)
    return kind, operand if usable == number else usable


def _apply(self: Numeric, op: Operator, other: Any, reflected: bool) -> Any:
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
