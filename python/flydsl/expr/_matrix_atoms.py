"""Matrix atoms and tiled MMAs: which instruction multiplies, and which thread holds which elements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from flydsl import layout as algebra
from flydsl._mlir import ir
from flydsl.compat.keywords import DECLARED
from flydsl.errors import CompileError, locate
from flydsl.expr._atoms import Atom, Operation, Tiled, TypeOf, atom_of
from flydsl.expr._layouts import (
    Entry,
    GivenLayout,
    IntTuple,
    IntTupleLike,
    IntTupleType,
    Layout,
    LayoutType,
    Tile,
    Tiler,
    TileType,
    lift,
    lower,
)
from flydsl.expr._pointer import WIDEST_ACCESS
from flydsl.expr._tensor import AnyTensor, LayoutLike, Tensor, allocate_registers
from flydsl.expr.enum import MmaOperand
from flydsl.expr.math import fma
from flydsl.expr.values.aliases import DType
from flydsl.expr.values.entries import as_entry
from flydsl.expr.values.handles import expect
from flydsl.expr.values.numeric import Numeric, as_dtype, as_numeric
from flydsl.expr.values.vector import Vector
from flydsl.layout import UNIVERSAL_FMA, tiling
from flydsl.trace.builder import location, place_of
from flydsl.trace.state import FUNCTION, Function, current_trace

_OPERANDS: dict[MmaOperand, tiling.Operand] = {
    MmaOperand.A: "A",
    MmaOperand.B: "B",
    MmaOperand.C: "C",
    MmaOperand.D: "C",
}


class MatrixOperation(Operation):
    """A matrix instruction, from which `fx.make_mma_atom` makes an atom."""

    dtypes: tuple[type[Numeric], type[Numeric], type[Numeric]]
    """The element types of A, B and C."""

    def plan(self) -> tiling.MmaAtomLayout:
        """Which thread holds which element of each operand."""
        raise NotImplementedError

    def issue(self, atom: MmaAtom, a: Vector, b: Vector, c: Vector) -> Vector:
        """Return `a @ b + c`. Each operand is one thread's part, with the lanes of its own type."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class MmaOpUniversalFMAType(MatrixOperation):
    """The operation that `UniversalFMA` gives."""

    dtypes: tuple[type[Numeric], type[Numeric], type[Numeric]]

    @staticmethod
    def get(elem_ty: DType, *, context: ir.Context | None = None) -> MmaOpUniversalFMAType:
        """The same as `UniversalFMA`."""
        dtype = as_dtype(elem_ty)
        return MmaOpUniversalFMAType((dtype, dtype, dtype))

    @property
    def elem_ty(self) -> ir.Type:
        """MLIR's type of every operand."""
        return self.dtypes[0].ir_type

    def plan(self) -> tiling.MmaAtomLayout:
        """One thread, which holds one element of each operand."""
        return UNIVERSAL_FMA

    def issue(self, atom: MmaAtom, a: Vector, b: Vector, c: Vector) -> Vector:
        """Return `a * b + c`, which for floats is rounded once."""
        return fma(a, b, c) if c.dtype.is_float else a * b + c

    def __str__(self) -> str:
        return f"!fly.universal_fma<{self.dtypes[0].mlir_name}>"


def UniversalFMA(ty: DType) -> MmaOpUniversalFMAType:
    """The 1x1x1 matrix instruction that every target has."""
    return MmaOpUniversalFMAType.get(ty)


class MmaAtomType(TypeOf["MmaAtom"]):
    """The type of an `MmaAtom`."""

    @property
    def mma_op(self) -> MatrixOperation:
        """The instruction."""
        return self._value.op

    @property
    def shape_mnk(self) -> IntTupleType:
        """The type of `MmaAtom.shape_mnk`."""
        return self._value.shape_mnk.type

    @property
    def thr_layout(self) -> LayoutType:
        """The type of `MmaAtom.thr_layout`."""
        return self._value.thr_layout.type

    @property
    def tv_layout_a(self) -> LayoutType:
        """The type of `MmaAtom.layout_A_tv`."""
        return self._value.layout_A_tv.type

    @property
    def tv_layout_b(self) -> LayoutType:
        """The type of `MmaAtom.layout_B_tv`."""
        return self._value.layout_B_tv.type

    @property
    def tv_layout_c(self) -> LayoutType:
        """The type of `MmaAtom.layout_C_tv`."""
        return self._value.layout_C_tv.type

    @staticmethod
    def get(mma_op: MatrixOperation, *, context: ir.Context | None = None) -> MmaAtomType:
        """The type of the atom that `make_mma_atom` makes from this operation."""
        return make_mma_atom(mma_op).type

    def __str__(self) -> str:
        return f"!fly.mma_atom<{self.mma_op}>"


class MmaAtom(Atom):
    """One matrix instruction, and which of a wave's threads holds which element of its operands."""

    op: MatrixOperation
    _plan: tiling.MmaAtomLayout | CompileError

    def __init__(self, value: MmaAtom) -> None:
        self.__dict__ = dict(expect(value, MmaAtom, "the argument").__dict__)

    @property
    def plan(self) -> tiling.MmaAtomLayout:
        """The layouts, in the terms of `flydsl.layout`. This raises if the target lacks the instruction."""
        if isinstance(self._plan, CompileError):
            raise self._plan
        return self._plan

    @property
    def type(self) -> MmaAtomType:
        """The instruction, without the fields' values."""
        return MmaAtomType.of(self)

    @property
    def shape_mnk(self) -> IntTuple:
        """The extents M, N and K of one instruction."""
        return lift(self.plan.shape_mnk)

    @property
    def thr_layout(self) -> Layout:
        """The threads that take part in one instruction."""
        return lift(self.plan.thr_layout)

    thr_id = thr_layout

    @property
    def layout_A_tv(self) -> Layout:
        """From (thread, value) to a position in A, which is (M, K) and counted column by column."""
        return lift(self.plan.tv_layout_a)

    @property
    def layout_B_tv(self) -> Layout:
        """From (thread, value) to a position in B, which is (N, K) and counted column by column."""
        return lift(self.plan.tv_layout_b)

    @property
    def layout_C_tv(self) -> Layout:
        """From (thread, value) to a position in C, which is (M, N) and counted column by column."""
        return lift(self.plan.tv_layout_c)


def make_mma_atom(mma_op_type: MatrixOperation) -> MmaAtom:
    """The atom of a matrix instruction, such as `fx.rocdl.MFMA(16, 16, 16, fx.Float16)`. The target must have it."""
    if not isinstance(mma_op_type, MatrixOperation):
        raise TypeError(
            f"expected a matrix operation such as fx.rocdl.MFMA(16, 16, 16, fx.Float16), got {mma_op_type!r}."
        )
    atom = object.__new__(MmaAtom)
    atom.op, atom.values = mma_op_type, {name: as_numeric(value) for name, value in mma_op_type.fields.items()}
    function = FUNCTION.get()
    try:
        mma_op_type.require()
    except CompileError as refusal:
        if function is None:
            raise
        # Existing kernels build another chip's atom and leave it aside. The error, with this line, waits for a use.
        locate(refusal, place_of(location()))
        function.refused_atoms.append(refusal)
        atom._plan = refusal
    else:
        atom._plan = mma_op_type.plan()
        if function is not None:
            function.has_matrix_atom = True
    return atom


def _has_matrix_instruction(root: ir.Operation) -> bool:
    found = False

    def visit(operation: ir.Operation) -> ir.WalkResult:
        nonlocal found
        name = operation.attributes["intrin"].value if operation.name == "llvm.call_intrinsic" else operation.name
        found = ".mfma." in name or ".wmma." in name
        return ir.WalkResult.INTERRUPT if found else ir.WalkResult.ADVANCE

    root.walk(visit)
    return found


def check_refused_atoms(function: Function) -> None:
    """An atom that the target lacks is forgiven only beside another that does the work, in the same function."""
    if function.refused_atoms:
        works = (
            _has_matrix_instruction(function.entry.owner.operation) if function.is_kernel else function.has_matrix_atom
        )
        if not works:
            raise function.refused_atoms[0]


def mma_atom_of(value: object) -> MmaAtom:
    """The matrix atom that a value is, or that it tiles."""
    return atom_of(value, MmaAtom, "the atom of a matrix product", "fx.make_mma_atom")


class TiledMmaType(TypeOf["TiledMma"]):
    """The type of a `TiledMma`."""

    @property
    def mma_atom(self) -> MmaAtomType:
        """The type of the atom."""
        return self._value.atom.type

    @property
    def atom_layout(self) -> LayoutType:
        """The type of `TiledMma.atom_layout`."""
        return self._value.atom_layout.type

    @property
    def permutation(self) -> TileType:
        """The type of `TiledMma.permutation_mnk`."""
        return self._value.permutation_mnk.type

    @property
    def thr_layout_vmnk(self) -> LayoutType:
        """The type of `TiledMma.thr_layout_vmnk`."""
        return self._value.thr_layout_vmnk.type

    @property
    def tile_size_mnk(self) -> IntTupleType:
        """The type of `TiledMma.tile_size_mnk`."""
        return self._value.tile_size_mnk.type

    @property
    def tiled_tv_layout_a(self) -> LayoutType:
        """The type of `TiledMma.tv_layout_A_tiled`."""
        return self._value.tv_layout_A_tiled.type

    @property
    def tiled_tv_layout_b(self) -> LayoutType:
        """The type of `TiledMma.tv_layout_B_tiled`."""
        return self._value.tv_layout_B_tiled.type

    @property
    def tiled_tv_layout_c(self) -> LayoutType:
        """The type of `TiledMma.tv_layout_C_tiled`."""
        return self._value.tv_layout_C_tiled.type

    def __str__(self) -> str:
        return f"!fly.tiled_mma<{self.mma_atom}, {self.atom_layout}, {self.permutation}>"


class TiledMma(Tiled):
    """A matrix atom spread over the waves of a block, so that together they multiply one tile.

    A thread takes its part with `get_slice`, loads what that partitions into fragments, and passes them to `fx.gemm`.
    """

    atom: MmaAtom
    plan: tiling.TiledMmaLayout

    def __init__(self, value: TiledMma) -> None:
        self.__dict__ = dict(expect(value, TiledMma, "the argument").__dict__)

    @property
    def type(self) -> TiledMmaType:
        """The atom's type, the layout of the waves and the permutation."""
        return TiledMmaType.of(self)

    @property
    def mma_atom(self) -> MmaAtom:
        """The atom that is repeated."""
        return self.atom

    @property
    def atom_layout(self) -> Layout:
        """From an atom's place along M, N and K to the number of its wave."""
        return lift(self.plan.atom_layout)

    @property
    def permutation_mnk(self) -> Tile:
        """For each of M, N and K, the tiler that enlarges or reorders the tile, if there is one."""
        return lift(self.plan.permutation)

    @property
    def thr_layout_vmnk(self) -> Layout:
        """From (thread in an atom, atom along M, along N, along K) to the thread's number."""
        return lift(self.plan.thr_layout_vmnk)

    @property
    def tile_size_mnk(self) -> IntTuple:
        """The extents M, N and K of the tile."""
        return lift(self.plan.tile_size_mnk)

    @property
    def tv_layout_A_tiled(self) -> Layout:
        """From (thread, value) to a position in the (M, K) tile of A, counted column by column."""
        return lift(self.plan.tiled_tv_layout("A"))

    @property
    def tv_layout_B_tiled(self) -> Layout:
        """From (thread, value) to a position in the (N, K) tile of B, counted column by column."""
        return lift(self.plan.tiled_tv_layout("B"))

    @property
    def tv_layout_C_tiled(self) -> Layout:
        """From (thread, value) to a position in the (M, N) tile of C, counted column by column."""
        return lift(self.plan.tiled_tv_layout("C"))

    def get_slice(self, thr_idx: Entry) -> ThrMma:
        """The part of the thread with this number, which is usually `fx.thread_idx.x`."""
        return ThrMma(self, thr_idx)

    thr_slice = get_slice

    def make_fragment_A(self, a: LayoutLike, *, stages: int | None = None) -> Tensor:
        """New registers for a thread's part of the whole (M, K) tile `a`. `stages` adds a last mode."""
        return mma_make_fragment(MmaOperand.A, self, a, stages=stages)

    def make_fragment_B(self, b: LayoutLike, *, stages: int | None = None) -> Tensor:
        """New registers for a thread's part of the whole (N, K) tile `b`. `stages` adds a last mode."""
        return mma_make_fragment(MmaOperand.B, self, b, stages=stages)

    def make_fragment_C(self, c: LayoutLike, *, stages: int | None = None) -> Tensor:
        """New accumulators for a thread's part of the whole (M, N) tile `c`. Fill them before they are used."""
        return mma_make_fragment(MmaOperand.C, self, c, stages=stages)

    def _repr_svg_(self) -> str:
        from flydsl.layout.drawing import draw_tv

        return draw_tv(self.plan.tiled_tv_layout("C"), self.plan.tile_shape("C"))


class ThrMma(TiledMma):
    """One thread's part in a tiled MMA."""

    thr_idx: Entry = DECLARED
    """The thread's number."""

    def __init__(self, tiled_mma: TiledMma, thr_idx: Entry) -> None:
        super().__init__(tiled_mma)
        self.thr_idx = thr_idx

    @property
    def tiled_mma(self) -> TiledMma:
        """The whole that this is a part of."""
        return TiledMma(self)

    def partition_A(self, a: AnyTensor) -> AnyTensor:
        """This thread's elements of an (M, K) tensor, as (values, repeats along M, repeats along K)."""
        return tiled_mma_partition(MmaOperand.A, self, a, self.thr_idx)

    def partition_B(self, b: AnyTensor) -> AnyTensor:
        """This thread's elements of an (N, K) tensor, as (values, repeats along N, repeats along K)."""
        return tiled_mma_partition(MmaOperand.B, self, b, self.thr_idx)

    def partition_C(self, c: AnyTensor) -> AnyTensor:
        """This thread's elements of an (M, N) tensor, as (values, repeats along M, repeats along N)."""
        return tiled_mma_partition(MmaOperand.C, self, c, self.thr_idx)


def make_tiled_mma(
    mma_atom: MmaAtom | TiledMma | MatrixOperation, atom_layout: GivenLayout, permutation: Tiler = None
) -> TiledMma:
    """Spread a matrix atom over the waves that `atom_layout` numbers along M, N and K.

    `permutation` has a tiler for each of the three, which enlarges the tile or reorders it. None does neither.

    >>> import flydsl.expr as fx
    >>> fx.make_tiled_mma(fx.UniversalFMA(fx.Float32), fx.make_layout((8, 4, 1), (4, 1, 0))).tile_size_mnk
    IntTuple<(8,4,1)>
    """
    tiled = object.__new__(TiledMma)
    tiled.atom = make_mma_atom(mma_atom) if isinstance(mma_atom, MatrixOperation) else mma_atom_of(mma_atom)
    tiled.plan = tiling.TiledMmaLayout(tiled.atom.plan, lower(atom_layout), lower(permutation))
    return tiled


def _parts(operand_id: MmaOperand | int, tiled_mma: TiledMma) -> tuple[tiling.Operand, TiledMma]:
    return _OPERANDS[MmaOperand(int(operand_id))], expect(tiled_mma, TiledMma, "the tiled MMA")


def tiled_mma_partition(operand_id: MmaOperand | int, tiled_mma: TiledMma, t: AnyTensor, coord: Entry) -> AnyTensor:
    """The elements of an operand that the thread `coord` holds, as `ThrMma.partition_A` and its kin give them."""
    (operand, mma), tensor = _parts(operand_id, tiled_mma), expect(t, Tensor, "what a tiled MMA partitions")
    return cast("AnyTensor", tensor.with_layout(*mma.plan.partition(operand, tensor._plain, as_entry(coord))))


def tiled_mma_partition_shape(operand_id: MmaOperand | int, tiled_mma: TiledMma, shape: IntTupleLike) -> IntTuple:
    """The shape of a thread's part of an operand that has `shape`."""
    operand, mma = _parts(operand_id, tiled_mma)
    return lift(mma.plan.partition_shape(operand, lower(shape)))


def mma_make_fragment(
    operand_id: MmaOperand | int, tiled_mma: TiledMma, input: LayoutLike, *, stages: int | None = None
) -> Tensor:
    """New registers for a thread's part of an operand, as `TiledMma.make_fragment_A` and its kin give them."""
    operand, mma = _parts(operand_id, tiled_mma)
    dtype, plain = mma.atom.op.dtypes["ABC".index(operand)], mma.plan.fragment_layout(operand, lower(input), stages)
    fragment = allocate_registers(dtype, plain)
    if operand == "C":  # an instruction's accumulators then move as one value
        count = cast("int", algebra.size(mma.atom.plan.tv_layout_c.modes[1]))
        current_trace().piece_bits[fragment.pointer._base] = max(count * dtype.width, WIDEST_ACCESS)
    return fragment
