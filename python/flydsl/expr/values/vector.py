"""Vectors: a fixed number of lanes of one numeric type, with a logical shape over a flat MLIR vector."""

from __future__ import annotations

import enum
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, TypeAlias, overload

from flydsl._mlir import ir
from flydsl.expr import values
from flydsl.expr.values import semantics
from flydsl.expr.values.arith_value import ArithValue, RawValue, apply_raw, compare_identity
from flydsl.expr.values.lanes import lane_type
from flydsl.expr.values.numeric import (
    Boolean,
    Index,
    Int32,
    Numeric,
    as_dtype,
    as_numeric,
    converted,
    dtype_of_value,
    known_integer,
    literal_dtype,
    operand_type,
    scalar_dtype,
    screened,
)
from flydsl.expr.values.semantics import Operator
from flydsl.trace.builder import create, emit, fastmath_attribute, int_type, is_building, pure, vector_type
from flydsl.trace.placeholders import placeholder
from flydsl.trace.state import MODULES, TRACE

if TYPE_CHECKING:
    from flydsl.expr.values.aliases import DType, IntLike, Operand, ScalarLike
    from flydsl.expr.values.signatures import Convertible, FastMath, RoundingMode, VectorMeta

    class _Unpackable(Protocol):
        def unpack(self) -> object: ...

    ShapeLike: TypeAlias = "IntLike | Sequence[ShapeLike] | _Unpackable"
    _Coordinate: TypeAlias = "IntLike | tuple[_Coordinate, ...]"
    _Selection: TypeAlias = "IntLike | tuple[_Selection, ...] | None"

    class _Base(RawValue, metaclass=VectorMeta):
        """A checker does not take a vector for an `ArithValue`, so that it can refuse one in place of a number."""

else:
    _Base = ArithValue

Shape = tuple[Any, ...]  # each mode is an integer or a shape


class ReductionOp(enum.Enum):
    """How `Vector.reduce` combines lanes. Of floats, `MAX` ignores a NaN, and `MIN` gives it."""

    ADD = "add"
    MUL = "mul"
    MAX = "max"
    MIN = "min"


# The kinds of vector.reduction for signed, unsigned and float lanes.
_REDUCTION_KINDS = {
    "add": ("add", "add", "add"),
    "mul": ("mul", "mul", "mul"),
    "max": ("maxsi", "maxui", "maxnumf"),
    "min": ("minsi", "minui", "minimumf"),
}


class _Flat(tuple[int]):
    """The shape `(n,)` of a vector that had another.

    It counts as that former shape wherever `(n,)` would not simply pair its lanes with those of what it meets.
    """

    former: Shape


def flattened(shape: Shape) -> Shape:
    """What is left of a shape by `Vector(v)`, `bitcast`, and the operations that a vector shares with raw values."""
    if len(shape) == 1 and isinstance(shape[0], int):
        return shape
    flat = _Flat((count_lanes(shape),))
    flat.former = shape
    return flat


def _on_meeting(own: Shape, other: Shape) -> Shape:
    if not isinstance(own, _Flat) or count_lanes(other) == 1 or _leaves(other)[-1] == count_lanes(other) == own[0]:
        return own
    return own.former


def _as_shape(shape: Any) -> Shape:
    if isinstance(shape, _Flat):
        return shape
    if hasattr(shape, "unpack"):
        shape = shape.unpack()
    if not isinstance(shape, (tuple, list)):
        return (operator.index(shape),)
    return tuple(_as_shape(mode) if isinstance(mode, (tuple, list)) else operator.index(mode) for mode in shape)


def _leaves(nested: Any) -> list[Any]:
    return [leaf for mode in nested for leaf in _leaves(mode)] if isinstance(nested, tuple) else [nested]


def count_lanes(shape: Any) -> int:
    is_flat = type(shape) is tuple and tuple not in map(type, shape)
    return math.prod(shape if is_flat else _leaves(shape))


def _row_major(extents: Sequence[int]) -> list[int]:
    return [math.prod(extents[axis + 1 :]) for axis in range(len(extents))]


def _lanes(extents: Sequence[int], strides: Sequence[int], start: int = 0) -> list[int]:
    return [start + sum(map(operator.mul, at, strides)) for at in itertools.product(*map(range, extents))]


def broadcast_shapes(a: Shape, b: Shape) -> Shape:
    """NumPy's rule, applied to the flattened shapes."""
    if a == b:
        return a
    a, b = _on_meeting(a, b), _on_meeting(b, a)
    pairs = list(itertools.zip_longest(reversed(_leaves(a)), reversed(_leaves(b)), fillvalue=1))
    if any(x != y and 1 not in (x, y) for x, y in pairs):
        raise ValueError(f"cannot broadcast vectors of shapes {a} and {b}. Give them the same shape with .reshape().")
    flat = tuple(max(pair) for pair in reversed(pairs))
    return next((shape for shape in (a, b) if tuple(_leaves(shape)) == flat), flat)


def shuffle_lanes(first: ir.Value, second: ir.Value, mask: Sequence[int]) -> Vector:
    kind = vector_type(len(mask), first.type.element_type)
    return emit("vector.shuffle", (first, second), kind, mask=ir.DenseI64ArrayAttr.get(list(mask)))


def take_lanes(vector: ir.Value, lanes: Sequence[int]) -> Vector:
    return vector if list(lanes) == list(range(vector.type.shape[0])) else shuffle_lanes(vector, vector, lanes)


def concatenate(pieces: Sequence[ir.Value]) -> Vector:
    """Join flat vectors, pairwise, so that the two sides of a shuffle mostly have one type."""
    if len(pieces) == 1:
        return pieces[0]
    half = len(pieces) // 2
    first, second = concatenate(pieces[:half]), concatenate(pieces[half:])
    return shuffle_lanes(first, second, range(first.type.shape[0] + second.type.shape[0]))


def extract_lane(vector: ir.Value, lane: int) -> ArithValue:
    return emit("vector.extract", (vector,), vector.type.element_type, static_position=f"array<i64: {lane}>")


def width_of(kind: ir.Type) -> int:
    """The bits in a scalar or vector type."""
    known = {} if (trace := TRACE.get()) is None else trace.widths
    width = known.get(kind)
    if width is None:
        lanes = math.prod(kind.shape) if isinstance(kind, ir.VectorType) else 1
        width = known[kind] = lanes * as_dtype(kind.element_type if isinstance(kind, ir.VectorType) else kind).width
    return width


def reinterpret(value: ir.Value, kind: ir.Type) -> ir.Value:
    """The same bits as another scalar or flat vector type."""
    if value.type == kind:
        return value
    if width_of(value.type) != width_of(kind):
        raise ValueError(f"cannot reinterpret the {width_of(value.type)} bits of {value.type} as {kind}.")
    to_vector = isinstance(kind, ir.VectorType)
    if not isinstance(value.type, ir.VectorType):
        if not to_vector:
            return emit("arith.bitcast", (value,), kind)
        value = emit("vector.broadcast", (value,), vector_type(1, value.type))
    wanted = kind if to_vector else vector_type(1, kind)
    if value.type != wanted:
        value = pure("vector.bitcast", (value,), wanted)
    return value if to_vector else extract_lane(value, 0)


def bits_type(width: int) -> ir.Type:
    """The integer type in which that many bits move: one integer up to a word, else a vector of words."""
    return int_type(width) if width <= 32 else vector_type(width // 32, int_type(32))


class _AliasType:
    """`Float32x4.ir_type`: a property of the class."""

    def __get__(self, instance: object, owner: type[Vector]) -> ir.Type:
        if owner._alias is None:
            raise AttributeError("Vector has no one MLIR type. Use an alias such as fx.Float32x4, or v.type.")
        return Vector.make_type(owner._alias[1], owner._alias[0])


class Vector(_Base):
    """A fixed number of numbers of one type, its lanes, which one thread holds in its registers.

    Operators work lane by lane, and a scalar operand goes to every lane. Two shapes broadcast as in NumPy. A comparison
    gives a vector of `Boolean`. A vector never changes: each operation gives a new one.

    `Vector(value, shape, dtype)` takes another vector, a list of elements, or one number to fill `shape` with.
    `Vector[dtype, shape]` is the class of the vectors with that type and shape, like `fx.Float32x4`.
    """

    _alias: ClassVar[tuple[type[Numeric], Shape] | None] = None
    ir_type = _AliasType()
    """MLIR's type for an alias such as `fx.Float32x4`. A vector's own is `v.type`."""

    def __init__(
        self, value: Operand | Sequence[Convertible], shape: ShapeLike | None = None, dtype: DType | None = None
    ) -> None:
        dtype = None if dtype is None else as_dtype(dtype)
        shape = None if shape is None else _as_shape(shape)
        if self._alias is not None:
            if dtype not in (None, self._alias[0]) or (
                shape is not None and count_lanes(shape) != count_lanes(self._alias[1])
            ):
                raise ValueError(f"{type(self).__name__} has a fixed dtype and shape. Use fx.Vector for others.")
            dtype, shape = self._alias
        if isinstance(value, (list, tuple)):
            value = Vector.from_elements(value, dtype)
        elif not (isinstance(value, ir.Value) and isinstance(value.type, ir.VectorType)):
            if shape is None or isinstance(value, (Sequence, Vector)) or scalar_dtype(value) is None:
                raise TypeError(f"cannot make a Vector from {value!r}. Use Vector.filled or Vector.from_elements.")
            value = Vector.filled(shape, value, dtype or lane_type([value]))
        kind = value.type
        if dtype is None:
            dtype = value._dtype if isinstance(value, Vector) else dtype_of_value(value)
        elif dtype.ir_type != kind.element_type:
            raise ValueError(f"dtype {dtype} does not match the lanes of {kind}. Convert with .to() or .bitcast().")
        if shape is None:
            shape = flattened(value._shape) if isinstance(value, Vector) else tuple(kind.shape)
        elif count_lanes(shape) != math.prod(kind.shape):
            raise ValueError(f"shape {shape} has {count_lanes(shape)} lanes, but the value is a {kind}.")
        ir.Value.__init__(self, value)
        self._modules = MODULES.get()
        self._dtype: type[Numeric] = dtype
        self._shape: Shape = shape
        self.signed = bool(dtype.signed)

    def __class_getitem__(cls, parameters: tuple[DType, ShapeLike]) -> type[Vector]:
        return VectorAlias(*parameters)

    @property
    def dtype(self) -> DType:
        """The type of each lane."""
        return self._dtype

    @property
    def element_type(self) -> DType:
        """The same as `dtype`."""
        return self._dtype

    @property
    def shape(self) -> Shape:
        """The extents over which the lanes are laid out, row by row, as Python integers."""
        return self._shape

    @property
    def numel(self) -> int:
        """The number of lanes."""
        return count_lanes(self._shape)

    @staticmethod
    def make_type(shape: ShapeLike, dtype: DType) -> ir.Type:
        """MLIR's type for such a vector, which is flat whatever the shape."""
        return vector_type(count_lanes(_as_shape(shape)), as_dtype(dtype).ir_type)

    @classmethod
    def from_elements(cls, elements: Iterable[Convertible], dtype: DType | None = None) -> Vector:
        """The vector with these lanes. Without a `dtype`, the lanes get a type that holds every element."""
        elements = list(elements)
        if not elements:
            raise ValueError("a Vector needs at least one element.")
        if dtype is None and cls._alias is None:
            dtype = lane_type(elements)
            elements = [converted(element, dtype) for element in elements]
        dtype = as_dtype(cls._alias[0] if dtype is None and cls._alias else dtype)
        lanes = [dtype(element).ir_value() for element in elements]
        return cls(emit("vector.from_elements", lanes, cls.make_type(len(lanes), dtype)), dtype=dtype)

    @classmethod
    def filled(cls, shape: ShapeLike, fill_value: Convertible, dtype: DType) -> Vector:
        """The vector with `fill_value` in every lane."""
        dtype = as_dtype(dtype)
        lane = dtype(fill_value).ir_value()
        return cls(emit("vector.broadcast", (lane,), cls.make_type(shape, dtype)), shape, dtype)

    @classmethod
    def filled_like(cls, template: Vector, fill_value: Convertible, dtype: DType | None = None) -> Vector:
        """A vector of `fill_value` with the shape of `template`, and with its type unless `dtype` is given."""
        return cls.filled(template.shape, fill_value, dtype or template.dtype)

    @classmethod
    def zeros_like(cls, template: Vector, dtype: DType | None = None) -> Vector:
        """A vector of zeros with the shape of `template`, and with its type unless `dtype` is given."""
        return cls.filled_like(template, 0, dtype)

    @classmethod
    def load(cls, result_type: ir.Type, memref: ir.Value, indices: Sequence[IntLike]) -> Vector:
        """Read from one of MLIR's own memrefs, or some elements past a pointer."""
        if not isinstance(memref, ir.Value):
            return cls((memref + indices).load(result_type))
        return cls(emit("vector.load", (memref, *(Index(at).ir_value() for at in indices)), result_type))

    def store(self, memref: ir.Value, indices: Sequence[IntLike], *, alignment: int | None = None) -> None:
        """Write to one of MLIR's own memrefs, or some elements past a pointer."""
        if not isinstance(memref, ir.Value):
            (memref + indices).store(self)
            return
        operands = (self, memref, *(Index(at).ir_value() for at in indices))
        create("vector.store", operands, alignment=None if alignment is None else f"{alignment} : i64")

    def with_signedness(self, signed: bool | None) -> Vector:
        """The same integer lanes, read as signed or as unsigned from here on."""
        if signed is None or not self._dtype.is_integer:
            return self
        return _WithSign(self, flattened(self._shape), dtype_of_value(ArithValue(self, signed)))

    def _same_kind(self, value: ir.Value) -> Vector:
        return Vector(value, flattened(self._shape), self._dtype)

    def _unary(self, symbol: str) -> Vector:
        return super()._unary(symbol).reshape(self._shape)

    def shuffle_xor(self, offset: IntLike, width: IntLike) -> Vector:
        """The vector that the thread `lane_id ^ offset` holds, as `fx.shuffle_xor` gives it."""
        return Vector(super().shuffle_xor(offset, width))

    def to(self, dtype: DType, *, rounding_mode: RoundingMode | None = None) -> Vector:
        """Each lane converted to another type, as `Numeric.to` does it."""
        if dtype is ir.Value or (dtype := as_dtype(dtype)) is self._dtype:
            return self
        return Vector(semantics.emit_cast(self, self._dtype, dtype, rounding_mode), self._shape, dtype)

    def bitcast(self, dtype: DType) -> Vector:
        """The same bits as lanes of another type. Four `Float32` lanes give eight of `Float16`, the low half first."""
        dtype = as_dtype(dtype.element_type if isinstance(dtype, ir.VectorType) else dtype)
        count, rest = divmod(self.numel * self._dtype.width, dtype.width)
        if rest or not count:
            raise ValueError(f"the bits of {self.numel} {self._dtype} lanes are no whole number of {dtype} lanes.")
        shape = flattened(self._shape) if count == self.numel else (count,)
        return Vector(reinterpret(self, Vector.make_type(count, dtype)), shape, dtype)

    def reshape(self, shape: ShapeLike) -> Vector:
        """The same lanes in the same order, with another shape. This costs nothing."""
        return Vector(self, shape, self._dtype)

    def broadcast_to(self, target_shape: ShapeLike) -> Vector:
        """The vector repeated along its axes of extent 1, and along new first axes, as NumPy does it."""
        target = _as_shape(target_shape)
        if target == self._shape:
            return self
        own, wanted = _leaves(_on_meeting(self._shape, target)), _leaves(target)
        if _leaves(broadcast_shapes(target, self._shape)) != wanted:
            raise ValueError(f"cannot broadcast a vector of shape {self._shape} to {target}.")
        strides = [0 if extent == 1 else stride for extent, stride in zip(own, _row_major(own), strict=True)]
        lanes = _lanes(wanted, [0] * (len(wanted) - len(own)) + strides)
        return Vector(take_lanes(self, lanes), target, self._dtype)

    def shuffle(self, other: Vector, mask: Iterable[int]) -> Vector:
        """The lanes that `mask` names, of this vector followed by `other`. A -1 leaves its lane unspecified.

        `a.shuffle(b, range(2 * len(a)))` joins two vectors, and `a.shuffle(a, [1, 0])` is the first two lanes, swapped.
        """
        other, lanes = Vector(other), [operator.index(lane) for lane in mask]
        if other.type.element_type != self.type.element_type:
            raise TypeError(f"cannot shuffle {self._dtype} lanes with {other.dtype} lanes. Convert one with .to().")
        if not all(-1 <= lane < self.numel + other.numel for lane in lanes):
            raise IndexError(f"the mask {lanes} reaches past the {self.numel + other.numel} lanes of both vectors.")
        return Vector(shuffle_lanes(self, other, lanes), dtype=self._dtype)

    def select(self, true_value: Operand, false_value: Operand) -> Vector:
        """For each lane, that of `true_value` where this mask is not zero, else that of `false_value`."""
        return values.select(self, true_value, false_value)

    def reduce(
        self,
        op: ReductionOp | Literal["add", "mul", "max", "min"],
        init_val: ScalarLike | None = None,
        reduction_profile: _Selection = None,
        *,
        fastmath: FastMath = None,
    ) -> Numeric:
        """All lanes, and `init_val` if it is given, combined into one number: `v.reduce("add")` is their sum.

        A sum of Booleans counts them, and `init_val` may widen the type. A `reduction_profile` that keeps an axis is
        refused.
        """
        if reduction_profile is not None and None in _leaves(reduction_profile):
            raise NotImplementedError("reducing only some modes is not supported. Slice the vector and reduce each.")
        is_sum = str(op.value if isinstance(op, ReductionOp) else op).lower() == "add"
        lanes = self.to(Int32) if is_sum and self._dtype is Boolean else self
        if init_val is not None and scalar_dtype(init_val) is not lanes.dtype:
            lanes = lanes.to(lane_type([lanes[0], init_val]))
        dtype = lanes.dtype
        if type(op).__name__ == "CombiningKind":
            kind = str(op)
        elif not isinstance(op, (str, ReductionOp)):
            raise TypeError(f"expected fx.ReductionOp or its name, got {op!r}.")
        elif (kinds := _REDUCTION_KINDS.get(op.lower() if isinstance(op, str) else op.value)) is None:
            raise ValueError(f"unknown reduction {op!r}. Use one of: {', '.join(_REDUCTION_KINDS)}.")
        else:
            kind = kinds[2 if dtype.is_float else 0 if semantics.is_signed(dtype) else 1]
        operands = [lanes] if init_val is None else [lanes, converted(init_val, dtype).ir_value()]
        flags = fastmath_attribute(fastmath) if dtype.is_float else None
        return dtype._holding(
            emit("vector.reduction", operands, dtype.ir_type, kind=f"#vector.kind<{kind}>", fastmath=flags)
        )

    def __len__(self) -> int:
        return self.numel

    def __iter__(self) -> Iterator[Numeric]:
        return (self[lane] for lane in range(self.numel))

    @overload
    def __getitem__(self, index: _Coordinate) -> Numeric: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, index: slice | tuple[_Selection, ...] | None) -> Vector: ...
    def __getitem__(self, index: slice | _Selection) -> Numeric | Vector:
        """One lane, by its number or its row-major coordinate; None or a slice keeps an axis."""
        if index is None:
            return self
        if isinstance(index, slice):
            return Vector(take_lanes(self, range(self.numel)[index]), dtype=self._dtype)
        if isinstance(index, tuple):
            return self._at_coordinate(index)
        kind = scalar_dtype(index)
        if kind is None or not kind.is_integer:
            raise TypeError(f"a Vector is indexed by integers, not by {index!r}.")
        lane = as_numeric(index)
        if not lane.is_static():
            position = f"array<i64: {ir.ShapedType.get_dynamic_size()}>"
            operands = (self, Index(self._from_start(lane)).ir_value())
            return self._dtype._holding(emit("vector.extract", operands, self._dtype.ir_type, static_position=position))
        if not -self.numel <= lane.value < self.numel:
            raise IndexError(f"lane {lane} is out of range for a vector of {self.numel} lanes.")
        return self._dtype._holding(extract_lane(self, lane.value % self.numel))

    def _from_start(self, lane: Numeric) -> Numeric:
        """The number of a lane, which may be counted from the end."""
        if self.numel.bit_count() == 1:
            return lane & self.numel - 1
        return (lane < 0).select(lane + self.numel, lane) if semantics.is_signed(type(lane)) else lane

    def _at_coordinate(self, coordinate: tuple[_Selection, ...]) -> Numeric | Vector:
        is_flat = len(coordinate) == 1 and not isinstance(coordinate[0], tuple)
        axes = _pair_up(coordinate, self._shape if is_flat else getattr(self._shape, "former", self._shape))
        strides = _row_major([count_lanes(extent) for _, extent in axes])
        start: IntLike = 0
        kept = []
        for (at, extent), stride in zip(axes, strides, strict=True):
            if at is None:
                kept.append((extent, stride))
            elif not 0 <= (known_integer(at) or 0) < count_lanes(extent):
                raise IndexError(f"the coordinate {coordinate} is out of range for shape {self._shape}.")
            else:
                start = start + at * stride
        if not kept:
            return self[start]
        lanes = _lanes([count_lanes(extent) for extent, _ in kept], [stride for _, stride in kept], int(start))
        return Vector(take_lanes(self, lanes), tuple(extent for extent, _ in kept), self._dtype)

    def apply_op(self, op: Callable[..., Vector], other: Operand, flip: bool = False) -> Vector:
        """`op(self, other)`, or with `flip`, `op(other, self)`."""
        return op(other, self) if flip else op(self, other)

    def __hash__(self) -> int:
        return ir.Value.__hash__(self)

    def __repr__(self) -> str:
        return placeholder(self, f"Vector({self.type} o {self._shape}, {self._dtype})")

    def __str__(self) -> str:
        return repr(self)

    @classmethod
    def __construct_from_ir_values__(cls, values: list[ir.Value], example: object = None) -> Vector:
        return cls(values[0], example.shape, example.dtype) if isinstance(example, Vector) else cls(values[0])

    @classmethod
    def __coerce__(cls, value: Operand | Sequence[Convertible]) -> Vector:
        return value if isinstance(value, cls) else cls(value)


def _pair_up(coordinate: Any, shape: Any) -> list[tuple[Any, Any]]:
    if not isinstance(coordinate, tuple):
        return [(coordinate, shape)]
    if not isinstance(shape, tuple) or len(shape) != len(coordinate):
        raise ValueError(f"the coordinate {coordinate} does not have the rank of the vector's shape {shape}.")
    return [pair for at, extent in zip(coordinate, shape, strict=True) for pair in _pair_up(at, extent)]


def VectorAlias(alias_dtype: DType, lanes: ShapeLike) -> type[Vector]:
    """The class of the vectors with one type and shape, such as `fx.Float32x4`. It can be a field of a struct.

    >>> VectorAlias(Int32, 4).__name__
    'Int32x4'
    """
    return _alias_class(as_dtype(alias_dtype), _as_shape(lanes))


@cache
def _alias_class(dtype: type[Numeric], shape: Shape) -> type[Vector]:
    if min(_leaves(shape), default=0) < 1:
        raise ValueError(f"a vector's shape must be positive, got {shape}.")
    size = (count_lanes(shape) * dtype.width + 7) // 8
    members = {
        "__doc__": f"The vectors of {dtype} with the shape {shape}.",
        "_alias": (dtype, shape),
        "__dsl_size_of__": classmethod(lambda cls: size),
        "__dsl_align_of__": classmethod(lambda cls: (dtype.width + 7) // 8),
        "__peek_from_ptr__": classmethod(lambda cls, ptr: ptr.recast(dtype).load(cls)),
        "__poke_into_ptr__": classmethod(lambda cls, ptr, value: ptr.recast(dtype).store(cls(value))),
    }
    is_flat = len(shape) == 1 and isinstance(shape[0], int)
    return type(f"{dtype}x{shape[0]}" if is_flat else f"Vector[{dtype}, {shape}]", (Vector,), members)


def as_vector(value: object) -> Vector | None:
    """The value as a `Vector` if it is any kind of vector, else None."""
    if isinstance(value, Vector):
        return value
    return Vector(value) if isinstance(value, ir.Value) and isinstance(value.type, ir.VectorType) else None


def _apply(self: Vector, op: Operator, other: object, reflected: bool) -> Vector | bool:
    if op.symbol in ("==", "!=") and not is_building():
        return compare_identity(self, op, other)
    vector = as_vector(other)
    theirs = scalar_dtype(other) if vector is None else vector.dtype
    if theirs is None:
        return NotImplemented
    if vector is not None and vector is not other and vector.numel == self.numel:
        vector = vector.reshape(self.shape)  # a raw value has no shape of its own
    kind, other = screened(op, operand_type(op, self.dtype, theirs), other, not reflected)
    shape = self.shape if vector is None else broadcast_shapes(self.shape, vector.shape)
    mine = self.to(kind).broadcast_to(shape)
    yours = mine.like(other, kind) if vector is None else vector.to(kind).broadcast_to(shape)
    lhs, rhs = (yours, mine) if reflected else (mine, yours)
    return Vector(semantics.emit_binary(op, kind, lhs, rhs), shape, Boolean if op.compares else kind)


class _WithSign(Vector):
    """What `with_signedness` gives. Upstream's is a raw value, so this too lends its type to a literal."""


def _apply_with_sign(self: _WithSign, op: Operator, other: object, reflected: bool) -> object:
    if not literal_dtype(other):
        return _apply(self, op, other, reflected)
    return apply_raw(ArithValue(self, self.signed), op, other, reflected).reshape(self.shape)


semantics.define_operators(Vector, _apply)
semantics.define_operators(_WithSign, _apply_with_sign)


@ir.register_value_caster(ir.VectorType.static_typeid, replace=True)
def _wrap_vector(value: ir.Value) -> ir.Value:
    """`Vector(value)` without its checks: every vector that an operation gives comes through here."""
    kind = value.type
    try:
        dtype = Numeric.from_ir_type(kind.element_type)
    except TypeError:  # lanes that are no numbers of the language, such as pointers
        return value
    vector = Vector.__new__(Vector)
    ir.Value.__init__(vector, value)
    vector._dtype, vector._shape, vector.signed = dtype, tuple(kind.shape), bool(dtype.signed)
    return vector


def full(shape: ShapeLike, fill_value: Convertible, dtype: DType) -> Vector:
    """The vector with `fill_value` in every lane: `fx.full(4, 0.0, fx.Float32)`."""
    return Vector.filled(shape, fill_value, dtype)


def full_like(a: Vector, fill_value: Convertible, dtype: DType | None = None) -> Vector:
    """A vector of `fill_value` with the shape of `a`, and with its type unless `dtype` is given."""
    return Vector.filled_like(a, fill_value, dtype)


def zeros_like(a: Vector, dtype: DType | None = None) -> Vector:
    """A vector of zeros with the shape of `a`, and with its type unless `dtype` is given."""
    return Vector.filled_like(a, 0, dtype)


def ones_like(a: Vector, dtype: DType | None = None) -> Vector:
    """A vector of ones with the shape of `a`, and with its type unless `dtype` is given."""
    return Vector.filled_like(a, 1, dtype)


def empty_like(a: Vector, dtype: DType | None = None) -> Vector:
    """A vector with the shape of `a`, and with its type unless `dtype` is given, whose lanes are not promised."""
    return zeros_like(a, dtype)
