"""Copy atoms and tiled copies: which instruction moves the data, and which thread moves which elements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from flydsl import layout as algebra
from flydsl.compat.keywords import DECLARED
from flydsl.expr._atoms import Atom, Operation, Tiled, TypeOf, atom_of, planned, planned_type
from flydsl.expr._layouts import lower
from flydsl.expr._matrix_atoms import TiledMma
from flydsl.expr._pointer import ALIGNED
from flydsl.expr._tensor import Span, Tensor
from flydsl.expr.enum import AtomicOp
from flydsl.expr.llvm import read_modify_write
from flydsl.expr.values.entries import as_entry
from flydsl.expr.values.handles import expect
from flydsl.expr.values.numeric import Numeric, as_dtype, as_numeric
from flydsl.expr.values.vector import Vector, extract_lane, reinterpret, width_of
from flydsl.layout import tiling
from flydsl.trace.builder import vector_type


class CopyOperation(Operation):
    """By default a copy is a load into registers, then a store."""

    bit_size: int

    def plan(self, val_bits: int) -> tiling.CopyAtomLayout:
        return tiling.copy_atom_layout(self.bit_size, val_bits)

    def load(self, atom: CopyAtom, src: Span) -> Any:
        return src.read(ALIGNED)

    def store(self, atom: CopyAtom, vector: Any, dst: Span) -> None:
        dst.write(vector, ALIGNED)

    def issue(self, atom: CopyAtom, src: Span, dst: Span) -> None:
        self.store(atom, as_lanes(self.load(atom, src), dst), dst)


class TileOperation(CopyOperation):
    """A copy that takes a whole tile at once, and that no thread has a part of."""

    def plan(self, val_bits: int) -> tiling.CopyAtomLayout:
        return tiling.copy_atom_layout(val_bits, val_bits)

    @property
    def bit_size(self) -> int:  # type: ignore[override]
        raise TypeError(f"{self} copies whole tiles, so it has no width. Use it with fx.copy.")

    def copy_tile(self, atom: CopyAtom, src: Tensor, dst: Tensor) -> None:
        """Issue the copy."""
        raise NotImplementedError


def as_lanes(value: Any, span: Span) -> Any:
    """The same bits, as the elements of a span."""
    return reinterpret(value, vector_type(span.count, span.tensor.dtype.ir_type))


@dataclass(frozen=True, eq=False, repr=False)
class CopyOpUniversalCopyType(CopyOperation):
    bit_size: int

    @staticmethod
    def get(bit_size: int, *, context: Any = None) -> CopyOpUniversalCopyType:
        return CopyOpUniversalCopyType(int(bit_size))

    def __str__(self) -> str:
        return f"!fly.universal_copy<{self.bit_size}>"


@dataclass(frozen=True, eq=False, repr=False)
class CopyOpUniversalAtomicType(CopyOperation):
    atomic_op: AtomicOp
    dtype: type[Numeric]
    lanes: int
    syncscope: str

    @staticmethod
    def get(atomic_op: Any, val_type: Any, syncscope: str = "", *, context: Any = None) -> CopyOpUniversalAtomicType:
        return CopyOpUniversalAtomicType(AtomicOp(int(atomic_op)), *lanes_of(val_type), syncscope)

    @property
    def bit_size(self) -> int:  # type: ignore[override]
        return self.dtype.width * self.lanes

    def store(self, atom: CopyAtom, vector: Any, dst: Span) -> None:
        value = Vector(reinterpret(vector, Vector.make_type(self.lanes, self.dtype)), dtype=self.dtype)
        operand = value if self.lanes > 1 else self.dtype._holding(extract_lane(value, 0))
        read_modify_write(str(self.atomic_op), dst.pointer, operand, self.syncscope)

    def __str__(self) -> str:
        kind = self.dtype.mlir_name if self.lanes == 1 else f"vector<{self.lanes}x{self.dtype.mlir_name}>"
        return f"!fly.universal_atomic<{self.atomic_op}, {kind}{f', {self.syncscope}' if self.syncscope else ''}>"


def lanes_of(val_type: Any) -> tuple[type[Numeric], int]:
    kind = val_type.ir_type if isinstance(val_type, type) and issubclass(val_type, Vector) else val_type
    if not hasattr(kind, "element_type"):
        return as_dtype(kind), 1
    dtype = as_dtype(kind.element_type)
    return dtype, width_of(kind) // dtype.width


def UniversalCopy(bit_size: int) -> CopyOpUniversalCopyType:
    """A plain load and store of that many bits, between any two address spaces."""
    return CopyOpUniversalCopyType.get(bit_size)


def UniversalAtomic(atomic_op: Any, val_type: Any, syncscope: str = "") -> CopyOpUniversalAtomicType:
    """A copy that combines each value with its destination, atomically."""
    return CopyOpUniversalAtomicType.get(atomic_op, val_type, syncscope)


def _copy_of(bits: int) -> Any:
    return lambda: UniversalCopy(bits)


def _atomic_of(op: AtomicOp) -> Any:
    return lambda val_type, syncscope="": UniversalAtomic(op, val_type, syncscope)


UniversalCopy8b, UniversalCopy16b, UniversalCopy32b, UniversalCopy64b, UniversalCopy128b = map(
    _copy_of, (8, 16, 32, 64, 128)
)
UniversalAtomicAdd, UniversalAtomicMax, UniversalAtomicMin = map(_atomic_of, (AtomicOp.Add, AtomicOp.Max, AtomicOp.Min))
UniversalAtomicAnd, UniversalAtomicOr = map(_atomic_of, (AtomicOp.And, AtomicOp.Or))
UniversalAtomicInc, UniversalAtomicDec = map(_atomic_of, (AtomicOp.Inc, AtomicOp.Dec))


class CopyAtomType(TypeOf):
    copy_op = property(lambda self: self._value.op)
    val_bits = property(lambda self: self._value.val_bits)
    thr_layout, tv_layout_ref = planned_type("thr_layout"), planned_type("tv_layout_ref")
    tv_layout_src, tv_layout_dst = planned_type("tv_layout_src"), planned_type("tv_layout_dst")

    @staticmethod
    def get(copy_op: Any, val_bits: int, *, context: Any = None) -> CopyAtomType:
        return make_copy_atom(copy_op, val_bits).type

    def __str__(self) -> str:
        return f"!fly.copy_atom<{self.copy_op}, {self.val_bits}>"


class CopyAtom(Atom):
    """One copy instruction, on elements of `val_bits` bits."""

    plan: tiling.CopyAtomLayout

    def __init__(self, value: Any) -> None:
        self.__dict__ = dict(expect(value, CopyAtom, "the argument").__dict__)

    type = property(CopyAtomType.of)
    val_bits = property(lambda self: self.plan.val_bits)
    thr_layout = thr_id = planned("thr_layout")
    layout_src_tv, layout_dst_tv = planned("tv_layout_src"), planned("tv_layout_dst")
    layout_ref_tv = planned("tv_layout_ref")


def make_copy_atom(copy_op_type: Any, elem_type: Any) -> CopyAtom:
    """`elem_type` is a numeric type, or its width in bits."""
    if not isinstance(copy_op_type, CopyOperation):
        raise TypeError(
            f"expected a copy operation such as fx.UniversalCopy128b(), with the parentheses; got {copy_op_type!r}."
        )
    copy_op_type.require()
    atom = object.__new__(CopyAtom)
    atom.op, atom.values = copy_op_type, {name: as_numeric(value) for name, value in copy_op_type.fields.items()}
    atom.plan = copy_op_type.plan(elem_type if isinstance(elem_type, int) else lanes_of(elem_type)[0].width)
    return atom


def copy_atom_of(value: Any) -> CopyAtom:
    return atom_of(value, CopyAtom, "the atom of a copy", "fx.make_copy_atom")


class TiledCopyType(TypeOf):
    copy_atom = property(lambda self: self._value.atom.type)
    layout_thr_val, tile_mn = planned_type("layout_tv"), planned_type("tile_mn")
    tiled_tv_layout_src, tiled_tv_layout_dst = planned_type("tiled_tv_layout_src"), planned_type("tiled_tv_layout_dst")

    def __str__(self) -> str:
        return f"!fly.tiled_copy<{self.copy_atom}, {self.layout_thr_val}, {self.tile_mn}>"


class TiledCopy(Tiled):
    """A copy atom spread over the threads of a block."""

    plan: tiling.TiledCopyLayout

    def __init__(self, value: Any) -> None:
        self.__dict__ = dict(expect(value, TiledCopy, "the argument").__dict__)

    type = property(TiledCopyType.of)
    tile_mn, layout_tv_tiled = planned("tile_mn"), planned("layout_tv")
    layout_src_tv_tiled, layout_dst_tv_tiled = planned("tiled_tv_layout_src"), planned("tiled_tv_layout_dst")

    def get_slice(self, thr_idx: Any) -> ThrCopy:
        return ThrCopy(self, thr_idx)

    thr_slice = get_slice

    def _repr_svg_(self) -> str:
        from flydsl.layout.drawing import draw_tv

        return draw_tv(self.plan.layout_tv, algebra.map_leaves(algebra.size, self.plan.tile_mn.modes))


class ThrCopy(TiledCopy):
    """One thread's part in a tiled copy."""

    thr_idx: object = DECLARED

    def __init__(self, tiled_copy: Any, thr_idx: Any) -> None:
        super().__init__(tiled_copy)
        self.thr_idx = thr_idx

    tiled_copy = property(TiledCopy)

    def partition_S(self, src: Any) -> Tensor:
        """What this thread reads, as (values, repeats of each mode...)."""
        return tiled_copy_partition_src(self, src, self.thr_idx)

    def partition_D(self, dst: Any) -> Tensor:
        return tiled_copy_partition_dst(self, dst, self.thr_idx)

    def retile(self, t: Any) -> Tensor:
        """A fragment that was partitioned in another way, in the shape that this copy gives."""
        return tiled_copy_retile(self, t)


def _tiled(atom: CopyAtom, plan: tiling.TiledCopyLayout) -> TiledCopy:
    tiled = object.__new__(TiledCopy)
    tiled.atom, tiled.plan = atom, plan
    return tiled


def make_tiled_copy(copy_atom: Any, layout_thr_val: Any, tile_mn: Any) -> TiledCopy:
    atom = copy_atom_of(copy_atom)
    return _tiled(atom, tiling.TiledCopyLayout(atom.plan, lower(layout_thr_val), lower(tile_mn)))


def make_tiled_copy_tv(atom: Any, thr_layout: Any, val_layout: Any) -> TiledCopy:
    """The tiled copy in which each thread of `thr_layout` moves a block of `val_layout`."""
    atom = copy_atom_of(atom)
    return _tiled(atom, tiling.make_tiled_copy_tv(atom.plan, lower(thr_layout), lower(val_layout)))


def _for_operand(operand: tiling.Operand) -> Any:
    def make(copy_atom: Any, tiled_mma: Any) -> TiledCopy:
        """The tiled copy that gives each thread the elements of this operand that the tiled MMA needs it to hold."""
        atom, mma = copy_atom_of(copy_atom), expect(tiled_mma, TiledMma, "the second argument")
        return _tiled(atom, tiling.make_tiled_copy_for(operand, atom.plan, mma.plan))

    make.__name__ = make.__qualname__ = f"make_tiled_copy_{operand}"
    return make


make_tiled_copy_A, make_tiled_copy_B, make_tiled_copy_C = _for_operand("A"), _for_operand("B"), _for_operand("C")


def _plan_and_tensor(tiled_copy: Any, tensor: Any) -> tuple[tiling.TiledCopyLayout, Tensor]:
    return expect(tiled_copy, TiledCopy, "the tiled copy").plan, expect(tensor, Tensor, "what a tiled copy partitions")


def tiled_copy_partition_src(tiled_copy: Any, src: Any, thr_int_tuple: Any) -> Tensor:
    plan, tensor = _plan_and_tensor(tiled_copy, src)
    return tensor.with_layout(*plan.partition_src(tensor._plain, as_entry(thr_int_tuple)))


def tiled_copy_partition_dst(tiled_copy: Any, dst: Any, thr_int_tuple: Any) -> Tensor:
    plan, tensor = _plan_and_tensor(tiled_copy, dst)
    return tensor.with_layout(*plan.partition_dst(tensor._plain, as_entry(thr_int_tuple)))


def tiled_copy_retile(tiled_copy: Any, t: Any) -> Tensor:
    plan, tensor = _plan_and_tensor(tiled_copy, t)
    return tensor.with_layout(plan.retile(tensor._plain))
