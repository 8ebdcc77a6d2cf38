"""Copy atoms and tiled copies: which instruction moves the data, and which thread moves which elements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias, cast

from flydsl import layout as algebra
from flydsl._mlir import ir
from flydsl.compat.keywords import DECLARED
from flydsl.expr._atoms import Atom, Operation, Tiled, TypeOf, atom_of
from flydsl.expr._layouts import Entry, GivenLayout, Layout, LayoutType, Tile, Tiler, TileType, lift, lower
from flydsl.expr._matrix_atoms import TiledMma
from flydsl.expr._pointer import ALIGNED
from flydsl.expr._tensor import AnyTensor, Span, Tensor
from flydsl.expr.enum import AtomicOp
from flydsl.expr.llvm import read_modify_write
from flydsl.expr.values.entries import as_entry
from flydsl.expr.values.handles import expect
from flydsl.expr.values.numeric import Numeric, as_dtype, as_numeric
from flydsl.expr.values.vector import Vector, extract_lane, reinterpret, width_of
from flydsl.layout import tiling
from flydsl.trace.builder import vector_type

# The type of what one atomic changes: a number, or a short vector such as `fx.Float16x2`.
ValueType: TypeAlias = "type[Numeric] | type[Vector]"


class CopyOperation(Operation):
    """A copy instruction, from which `fx.make_copy_atom` makes an atom. By default it is a load, then a store."""

    bit_size: int
    """How many bits one thread moves."""

    def plan(self, val_bits: int) -> tiling.CopyAtomLayout:
        """Which thread moves which elements, if they have `val_bits` bits."""
        return tiling.copy_atom_layout(self.bit_size, val_bits)

    def load(self, atom: CopyAtom, src: Span) -> ir.Value:
        """Issue the half of the copy that reads."""
        return src.read(ALIGNED)

    def store(self, atom: CopyAtom, vector: ir.Value, dst: Span) -> None:
        """Issue the half of the copy that writes."""
        dst.write(vector, ALIGNED)

    def issue(self, atom: CopyAtom, src: Span, dst: Span) -> None:
        """Issue one copy."""
        self.store(atom, as_lanes(self.load(atom, src), dst), dst)


class TileOperation(CopyOperation):
    """A copy that takes a whole tile at once, and that no thread has a part of."""

    def plan(self, val_bits: int) -> tiling.CopyAtomLayout:
        """The plan of a single element, which stands in since no thread has a part."""
        return tiling.copy_atom_layout(val_bits, val_bits)

    @property
    def bit_size(self) -> int:  # type: ignore[override]
        """Raises `TypeError`, since the tile decides how much is moved."""
        raise TypeError(f"{self} copies whole tiles, so it has no width. Use it with fx.copy.")

    def copy_tile(self, atom: CopyAtom, src: Tensor, dst: Tensor) -> None:
        """Issue the copy."""
        raise NotImplementedError


def as_lanes(value: ir.Value, span: Span) -> ir.Value:
    """The same bits, as the elements of a span."""
    return reinterpret(value, vector_type(span.count, span.tensor.dtype.ir_type))


@dataclass(frozen=True, eq=False, repr=False)
class CopyOpUniversalCopyType(CopyOperation):
    """The operation that `UniversalCopy` gives."""

    bit_size: int

    @staticmethod
    def get(bit_size: int, *, context: ir.Context | None = None) -> CopyOpUniversalCopyType:
        """The same as `UniversalCopy`."""
        return CopyOpUniversalCopyType(int(bit_size))

    def __str__(self) -> str:
        return f"!fly.universal_copy<{self.bit_size}>"


@dataclass(frozen=True, eq=False, repr=False)
class CopyOpUniversalAtomicType(CopyOperation):
    """The operation that `UniversalAtomic` gives."""

    atomic_op: AtomicOp
    dtype: type[Numeric]
    lanes: int
    syncscope: str

    @staticmethod
    def get(
        atomic_op: AtomicOp | int, val_type: ValueType, syncscope: str = "", *, context: ir.Context | None = None
    ) -> CopyOpUniversalAtomicType:
        """The same as `UniversalAtomic`."""
        return CopyOpUniversalAtomicType(AtomicOp(int(atomic_op)), *lanes_of(val_type), syncscope)

    @property
    def bit_size(self) -> int:  # type: ignore[override]
        """How many bits one thread changes."""
        return self.dtype.width * self.lanes

    def store(self, atom: CopyAtom, vector: ir.Value, dst: Span) -> None:
        """Issue the atomic."""
        value = Vector(reinterpret(vector, Vector.make_type(self.lanes, self.dtype)), dtype=self.dtype)
        operand = value if self.lanes > 1 else self.dtype._holding(extract_lane(value, 0))
        read_modify_write(str(self.atomic_op), dst.pointer, operand, self.syncscope)

    def __str__(self) -> str:
        kind = self.dtype.mlir_name if self.lanes == 1 else f"vector<{self.lanes}x{self.dtype.mlir_name}>"
        return f"!fly.universal_atomic<{self.atomic_op}, {kind}{f', {self.syncscope}' if self.syncscope else ''}>"


def lanes_of(val_type: ValueType) -> tuple[type[Numeric], int]:
    """The element type of a scalar or vector type, and the number of elements."""
    kind: ir.Type = val_type.ir_type if isinstance(val_type, type) and issubclass(val_type, Vector) else val_type
    if not hasattr(kind, "element_type"):
        return as_dtype(kind), 1
    dtype = as_dtype(kind.element_type)
    return dtype, width_of(kind) // dtype.width


def UniversalCopy(bit_size: int) -> CopyOpUniversalCopyType:
    """A plain load and store of that many bits, between any two address spaces."""
    return CopyOpUniversalCopyType.get(bit_size)


def UniversalAtomic(atomic_op: AtomicOp | int, val_type: ValueType, syncscope: str = "") -> CopyOpUniversalAtomicType:
    """A copy that combines each value with its destination, atomically. `syncscope` says who must see it."""
    return CopyOpUniversalAtomicType.get(atomic_op, val_type, syncscope)


def UniversalCopy8b() -> CopyOpUniversalCopyType:
    """A plain load and store of 8 bits."""
    return UniversalCopy(8)


def UniversalCopy16b() -> CopyOpUniversalCopyType:
    """A plain load and store of 16 bits."""
    return UniversalCopy(16)


def UniversalCopy32b() -> CopyOpUniversalCopyType:
    """A plain load and store of 32 bits."""
    return UniversalCopy(32)


def UniversalCopy64b() -> CopyOpUniversalCopyType:
    """A plain load and store of 64 bits."""
    return UniversalCopy(64)


def UniversalCopy128b() -> CopyOpUniversalCopyType:
    """A plain load and store of 128 bits."""
    return UniversalCopy(128)


def UniversalAtomicAdd(val_type: ValueType, syncscope: str = "") -> CopyOpUniversalAtomicType:
    """A copy that atomically adds each value to its destination."""
    return UniversalAtomic(AtomicOp.Add, val_type, syncscope)


def UniversalAtomicMax(val_type: ValueType, syncscope: str = "") -> CopyOpUniversalAtomicType:
    """A copy that atomically keeps the larger of each value and its destination."""
    return UniversalAtomic(AtomicOp.Max, val_type, syncscope)


def UniversalAtomicMin(val_type: ValueType, syncscope: str = "") -> CopyOpUniversalAtomicType:
    """A copy that atomically keeps the smaller of each value and its destination."""
    return UniversalAtomic(AtomicOp.Min, val_type, syncscope)


def UniversalAtomicAnd(val_type: ValueType, syncscope: str = "") -> CopyOpUniversalAtomicType:
    """A copy that atomically ANDs each integer into its destination."""
    return UniversalAtomic(AtomicOp.And, val_type, syncscope)


def UniversalAtomicOr(val_type: ValueType, syncscope: str = "") -> CopyOpUniversalAtomicType:
    """A copy that atomically ORs each integer into its destination."""
    return UniversalAtomic(AtomicOp.Or, val_type, syncscope)


def UniversalAtomicInc(val_type: ValueType, syncscope: str = "") -> CopyOpUniversalAtomicType:
    """A copy that atomically adds 1 to its destination, or writes 0 if that has reached the value."""
    return UniversalAtomic(AtomicOp.Inc, val_type, syncscope)


def UniversalAtomicDec(val_type: ValueType, syncscope: str = "") -> CopyOpUniversalAtomicType:
    """A copy that atomically takes 1 from its destination, or writes the value if that is 0 or above it."""
    return UniversalAtomic(AtomicOp.Dec, val_type, syncscope)


class CopyAtomType(TypeOf["CopyAtom"]):
    """The type of a `CopyAtom`."""

    @property
    def copy_op(self) -> CopyOperation:
        """The instruction."""
        return self._value.op

    @property
    def val_bits(self) -> int:
        """The bits of one element."""
        return self._value.val_bits

    @property
    def thr_layout(self) -> LayoutType:
        """The type of `CopyAtom.thr_layout`."""
        return self._value.thr_layout.type

    @property
    def tv_layout_src(self) -> LayoutType:
        """The type of `CopyAtom.layout_src_tv`."""
        return self._value.layout_src_tv.type

    @property
    def tv_layout_dst(self) -> LayoutType:
        """The type of `CopyAtom.layout_dst_tv`."""
        return self._value.layout_dst_tv.type

    @property
    def tv_layout_ref(self) -> LayoutType:
        """The type of `CopyAtom.layout_ref_tv`."""
        return self._value.layout_ref_tv.type

    @staticmethod
    def get(copy_op: CopyOperation, val_bits: int, *, context: ir.Context | None = None) -> CopyAtomType:
        """The type of the atom that `make_copy_atom` makes from these."""
        return make_copy_atom(copy_op, val_bits).type

    def __str__(self) -> str:
        return f"!fly.copy_atom<{self.copy_op}, {self.val_bits}>"


class CopyAtom(Atom):
    """One copy instruction, on elements of `val_bits` bits."""

    op: CopyOperation
    plan: tiling.CopyAtomLayout
    """Which thread moves which element, in the terms of `flydsl.layout`."""

    def __init__(self, value: CopyAtom) -> None:
        self.__dict__ = dict(expect(value, CopyAtom, "the argument").__dict__)

    @property
    def type(self) -> CopyAtomType:
        """The instruction and the width of an element, without the fields' values."""
        return CopyAtomType.of(self)

    @property
    def val_bits(self) -> int:
        """The bits of one element."""
        return self.plan.val_bits

    @property
    def thr_layout(self) -> Layout:
        """The threads that take part in one instruction. Most copies have just one."""
        return lift(self.plan.thr_layout)

    thr_id = thr_layout

    @property
    def layout_src_tv(self) -> Layout:
        """From (thread, value) to the element that is read."""
        return lift(self.plan.tv_layout_src)

    @property
    def layout_dst_tv(self) -> Layout:
        """From (thread, value) to the element that is written."""
        return lift(self.plan.tv_layout_dst)

    @property
    def layout_ref_tv(self) -> Layout:
        """Of the source's and the destination's layouts, the one in whose terms a tiled copy is described."""
        return lift(self.plan.tv_layout_ref)


def make_copy_atom(copy_op_type: CopyOperation, elem_type: ValueType | int) -> CopyAtom:
    """The atom that copies elements with one instruction. `elem_type` is a numeric type, or its width in bits.

    >>> import flydsl.expr as fx
    >>> fx.make_copy_atom(fx.UniversalCopy128b(), fx.Float16).layout_src_tv
    Layout<(1,8):(1,1)>
    """
    if not isinstance(copy_op_type, CopyOperation):
        raise TypeError(
            f"expected a copy operation such as fx.UniversalCopy128b(), with the parentheses; got {copy_op_type!r}."
        )
    copy_op_type.require()
    atom = object.__new__(CopyAtom)
    atom.op, atom.values = copy_op_type, {name: as_numeric(value) for name, value in copy_op_type.fields.items()}
    atom.plan = copy_op_type.plan(elem_type if isinstance(elem_type, int) else lanes_of(elem_type)[0].width)
    return atom


def copy_atom_of(value: object) -> CopyAtom:
    """The copy atom that a value is, or that it tiles."""
    return atom_of(value, CopyAtom, "the atom of a copy", "fx.make_copy_atom")


class TiledCopyType(TypeOf["TiledCopy"]):
    """The type of a `TiledCopy`."""

    @property
    def copy_atom(self) -> CopyAtomType:
        """The type of the atom."""
        return self._value.atom.type

    @property
    def layout_thr_val(self) -> LayoutType:
        """The type of `TiledCopy.layout_tv_tiled`."""
        return self._value.layout_tv_tiled.type

    @property
    def tile_mn(self) -> TileType:
        """The type of the tile."""
        return self._value.tile_mn.type

    @property
    def tiled_tv_layout_src(self) -> LayoutType:
        """The type of `TiledCopy.layout_src_tv_tiled`."""
        return self._value.layout_src_tv_tiled.type

    @property
    def tiled_tv_layout_dst(self) -> LayoutType:
        """The type of `TiledCopy.layout_dst_tv_tiled`."""
        return self._value.layout_dst_tv_tiled.type

    def __str__(self) -> str:
        return f"!fly.tiled_copy<{self.copy_atom}, {self.layout_thr_val}, {self.tile_mn}>"


class TiledCopy(Tiled):
    """A copy atom spread over the threads of a block, so that together they move one tile.

    A thread takes its part with `get_slice`, partitions both tensors with that, and passes the parts to `fx.copy`.
    """

    atom: CopyAtom
    plan: tiling.TiledCopyLayout

    def __init__(self, value: TiledCopy) -> None:
        self.__dict__ = dict(expect(value, TiledCopy, "the argument").__dict__)

    @property
    def type(self) -> TiledCopyType:
        """The atom's type, the thread-value layout and the tile."""
        return TiledCopyType.of(self)

    @property
    def tile_mn(self) -> Tile:
        """The tile that the threads cover together."""
        return lift(self.plan.tile_mn)

    @property
    def layout_tv_tiled(self) -> Layout:
        """From (thread, value) to a position in the tile, counted column by column."""
        return lift(self.plan.layout_tv)

    @property
    def layout_src_tv_tiled(self) -> Layout:
        """From (thread, (value in an atom, atom)) to the position in the tile that is read."""
        return lift(self.plan.tiled_tv_layout_src)

    @property
    def layout_dst_tv_tiled(self) -> Layout:
        """From (thread, (value in an atom, atom)) to the position in the tile that is written."""
        return lift(self.plan.tiled_tv_layout_dst)

    def get_slice(self, thr_idx: Entry) -> ThrCopy:
        """The part of the thread with this number, which is usually `fx.thread_idx.x`."""
        return ThrCopy(self, thr_idx)

    thr_slice = get_slice

    def _repr_svg_(self) -> str:
        from flydsl.layout.drawing import draw_tv

        return draw_tv(self.plan.layout_tv, algebra.map_leaves(algebra.size, self.plan.tile_mn.modes))


class ThrCopy(TiledCopy):
    """One thread's part in a tiled copy."""

    thr_idx: Entry = DECLARED
    """The thread's number."""

    def __init__(self, tiled_copy: TiledCopy, thr_idx: Entry) -> None:
        super().__init__(tiled_copy)
        self.thr_idx = thr_idx

    @property
    def tiled_copy(self) -> TiledCopy:
        """The whole that this is a part of."""
        return TiledCopy(self)

    def partition_S(self, src: AnyTensor) -> AnyTensor:
        """What this thread reads of a tensor, as (values, repeats of each mode...)."""
        return tiled_copy_partition_src(self, src, self.thr_idx)

    def partition_D(self, dst: AnyTensor) -> AnyTensor:
        """What this thread writes of a tensor, as (values, repeats of each mode...)."""
        return tiled_copy_partition_dst(self, dst, self.thr_idx)

    def retile(self, t: AnyTensor) -> AnyTensor:
        """A fragment that was partitioned in another way, in the shape that this copy gives."""
        return tiled_copy_retile(self, t)


def _tiled(atom: CopyAtom, plan: tiling.TiledCopyLayout) -> TiledCopy:
    tiled = object.__new__(TiledCopy)
    tiled.atom, tiled.plan = atom, plan
    return tiled


def make_tiled_copy(copy_atom: CopyAtom | TiledCopy, layout_thr_val: GivenLayout, tile_mn: Tiler) -> TiledCopy:
    """The tiled copy whose layout maps (thread, value) to a position in `tile_mn`, counted column by column."""
    atom = copy_atom_of(copy_atom)
    return _tiled(atom, tiling.TiledCopyLayout(atom.plan, lower(layout_thr_val), lower(tile_mn)))


def make_tiled_copy_tv(atom: CopyAtom | TiledCopy, thr_layout: GivenLayout, val_layout: GivenLayout) -> TiledCopy:
    """The tiled copy in which each thread of `thr_layout` moves a block of `val_layout`.

    Here 32 threads, in 4 rows of 8, each move 8 neighbours of a row:

    >>> import flydsl.expr as fx
    >>> atom = fx.make_copy_atom(fx.UniversalCopy128b(), fx.Float16)
    >>> fx.make_tiled_copy_tv(atom, fx.make_layout((4, 8), (8, 1)), fx.make_layout((1, 8), (8, 1))).tile_mn
    Tile<[4|64]>
    """
    atom = copy_atom_of(atom)
    return _tiled(atom, tiling.make_tiled_copy_tv(atom.plan, lower(thr_layout), lower(val_layout)))


def _for_operand(operand: tiling.Operand, copy_atom: CopyAtom | TiledCopy, tiled_mma: TiledMma) -> TiledCopy:
    atom, mma = copy_atom_of(copy_atom), expect(tiled_mma, TiledMma, "the second argument")
    return _tiled(atom, tiling.make_tiled_copy_for(operand, atom.plan, mma.plan))


def make_tiled_copy_A(copy_atom: CopyAtom | TiledCopy, tiled_mma: TiledMma) -> TiledCopy:
    """The tiled copy that gives each thread the elements of A that it holds in the tiled MMA."""
    return _for_operand("A", copy_atom, tiled_mma)


def make_tiled_copy_B(copy_atom: CopyAtom | TiledCopy, tiled_mma: TiledMma) -> TiledCopy:
    """The tiled copy that gives each thread the elements of B that it holds in the tiled MMA."""
    return _for_operand("B", copy_atom, tiled_mma)


def make_tiled_copy_C(copy_atom: CopyAtom | TiledCopy, tiled_mma: TiledMma) -> TiledCopy:
    """The tiled copy that gives each thread the elements of C that it holds in the tiled MMA."""
    return _for_operand("C", copy_atom, tiled_mma)


def _plan_and_tensor(tiled_copy: TiledCopy, tensor: AnyTensor) -> tuple[tiling.TiledCopyLayout, AnyTensor]:
    plan = expect(tiled_copy, TiledCopy, "the tiled copy").plan
    return plan, cast("AnyTensor", expect(tensor, Tensor, "what a tiled copy partitions"))


def tiled_copy_partition_src(tiled_copy: TiledCopy, src: AnyTensor, thr_int_tuple: Entry) -> AnyTensor:
    """`tiled_copy.get_slice(thr_int_tuple).partition_S(src)`, as a function."""
    plan, tensor = _plan_and_tensor(tiled_copy, src)
    return tensor.with_layout(*plan.partition_src(tensor._plain, as_entry(thr_int_tuple)))


def tiled_copy_partition_dst(tiled_copy: TiledCopy, dst: AnyTensor, thr_int_tuple: Entry) -> AnyTensor:
    """`tiled_copy.get_slice(thr_int_tuple).partition_D(dst)`, as a function."""
    plan, tensor = _plan_and_tensor(tiled_copy, dst)
    return tensor.with_layout(*plan.partition_dst(tensor._plain, as_entry(thr_int_tuple)))


def tiled_copy_retile(tiled_copy: TiledCopy, t: AnyTensor) -> AnyTensor:
    """`ThrCopy.retile`, as a function. The result is the same for every thread."""
    plan, tensor = _plan_and_tensor(tiled_copy, t)
    return tensor.with_layout(plan.retile(tensor._plain))
