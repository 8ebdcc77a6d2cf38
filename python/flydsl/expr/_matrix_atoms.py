"""Matrix atoms and tiled MMAs: which instruction multiplies, and which thread holds which elements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from flydsl import layout as algebra
from flydsl._mlir import ir
from flydsl.compat.keywords import DECLARED
from flydsl.errors import CompileError, locate
from flydsl.expr._atoms import Atom, Operation, Tiled, TypeOf, atom_of, planned, planned_type
from flydsl.expr._layouts import lift, lower, type_of
from flydsl.expr._pointer import WIDEST_ACCESS
from flydsl.expr._tensor import Tensor, allocate_registers
from flydsl.expr.enum import MmaOperand
from flydsl.expr.math import fma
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
    dtypes: tuple[type[Numeric], type[Numeric], type[Numeric]]  # of A, B and C

    def plan(self) -> tiling.MmaAtomLayout:
        raise NotImplementedError

    def issue(self, atom: MmaAtom, a: Vector, b: Vector, c: Vector) -> Any:
        """Return `a @ b + c`. Each operand is one thread's part, with the lanes of its own type."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class MmaOpUniversalFMAType(MatrixOperation):
    dtypes: tuple[type[Numeric], type[Numeric], type[Numeric]]

    @staticmethod
    def get(elem_ty: Any, *, context: Any = None) -> MmaOpUniversalFMAType:
        dtype = as_dtype(elem_ty)
        return MmaOpUniversalFMAType((dtype, dtype, dtype))

    elem_ty = property(lambda self: self.dtypes[0].ir_type)

    def plan(self) -> tiling.MmaAtomLayout:
        return UNIVERSAL_FMA

    def issue(self, atom: MmaAtom, a: Vector, b: Vector, c: Vector) -> Any:
        return fma(a, b, c) if c.dtype.is_float else a * b + c

    def __str__(self) -> str:
        return f"!fly.universal_fma<{self.dtypes[0].mlir_name}>"


def UniversalFMA(ty: Any) -> MmaOpUniversalFMAType:
    """The 1x1x1 matrix instruction that every target has."""
    return MmaOpUniversalFMAType.get(ty)


class MmaAtomType(TypeOf):
    mma_op = property(lambda self: self._value.op)
    shape_mnk, thr_layout = planned_type("shape_mnk"), planned_type("thr_layout")
    tv_layout_a, tv_layout_b, tv_layout_c = map(planned_type, ("tv_layout_a", "tv_layout_b", "tv_layout_c"))

    @staticmethod
    def get(mma_op: Any, *, context: Any = None) -> MmaAtomType:
        return make_mma_atom(mma_op).type

    def __str__(self) -> str:
        return f"!fly.mma_atom<{self.mma_op}>"


class MmaAtom(Atom):
    """One matrix instruction."""

    _plan: tiling.MmaAtomLayout | CompileError

    def __init__(self, value: Any) -> None:
        self.__dict__ = dict(expect(value, MmaAtom, "the argument").__dict__)

    @property
    def plan(self) -> tiling.MmaAtomLayout:
        if isinstance(self._plan, CompileError):
            raise self._plan
        return self._plan

    type = property(MmaAtomType.of)
    shape_mnk = planned("shape_mnk")
    thr_layout = thr_id = planned("thr_layout")
    layout_A_tv, layout_B_tv, layout_C_tv = map(planned, ("tv_layout_a", "tv_layout_b", "tv_layout_c"))


def make_mma_atom(mma_op_type: Any) -> MmaAtom:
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


def mma_atom_of(value: Any) -> MmaAtom:
    return atom_of(value, MmaAtom, "the atom of a matrix product", "fx.make_mma_atom")


def _tv_layout(operand: tiling.Operand) -> Any:
    return property(lambda self: lift(self.plan.tiled_tv_layout(operand)))


def _tv_layout_type(operand: tiling.Operand) -> Any:
    return property(lambda self: type_of(self._value.plan.tiled_tv_layout(operand)))


class TiledMmaType(TypeOf):
    mma_atom = property(lambda self: self._value.atom.type)
    atom_layout, permutation = planned_type("atom_layout"), planned_type("permutation")
    thr_layout_vmnk, tile_size_mnk = planned_type("thr_layout_vmnk"), planned_type("tile_size_mnk")
    tiled_tv_layout_a, tiled_tv_layout_b, tiled_tv_layout_c = (
        _tv_layout_type("A"),
        _tv_layout_type("B"),
        _tv_layout_type("C"),
    )

    def __str__(self) -> str:
        return f"!fly.tiled_mma<{self.mma_atom}, {self.atom_layout}, {self.permutation}>"


class TiledMma(Tiled):
    """A matrix atom spread over the waves of a block."""

    plan: tiling.TiledMmaLayout

    def __init__(self, value: Any) -> None:
        self.__dict__ = dict(expect(value, TiledMma, "the argument").__dict__)

    type = property(TiledMmaType.of)
    mma_atom = property(lambda self: self.atom)
    atom_layout, permutation_mnk = planned("atom_layout"), planned("permutation")
    thr_layout_vmnk, tile_size_mnk = planned("thr_layout_vmnk"), planned("tile_size_mnk")
    tv_layout_A_tiled, tv_layout_B_tiled, tv_layout_C_tiled = _tv_layout("A"), _tv_layout("B"), _tv_layout("C")

    def get_slice(self, thr_idx: Any) -> ThrMma:
        return ThrMma(self, thr_idx)

    thr_slice = get_slice

    def make_fragment_A(self, a: Any, *, stages: int | None = None) -> Tensor:
        """Registers for a thread's part of the whole tile `a`."""
        return mma_make_fragment(MmaOperand.A, self, a, stages=stages)

    def make_fragment_B(self, b: Any, *, stages: int | None = None) -> Tensor:
        return mma_make_fragment(MmaOperand.B, self, b, stages=stages)

    def make_fragment_C(self, c: Any, *, stages: int | None = None) -> Tensor:
        return mma_make_fragment(MmaOperand.C, self, c, stages=stages)

    def _repr_svg_(self) -> str:
        from flydsl.layout.drawing import draw_tv

        return draw_tv(self.plan.tiled_tv_layout("C"), self.plan.tile_shape("C"))


class ThrMma(TiledMma):
    """One thread's part in a tiled MMA."""

    thr_idx: object = DECLARED

    def __init__(self, tiled_mma: Any, thr_idx: Any) -> None:
        super().__init__(tiled_mma)
        self.thr_idx = thr_idx

    tiled_mma = property(TiledMma)

    def partition_A(self, a: Any) -> Tensor:
        """This thread's elements of an (M, K) tensor, as (values, repeats along M, repeats along K)."""
        return tiled_mma_partition(MmaOperand.A, self, a, self.thr_idx)

    def partition_B(self, b: Any) -> Tensor:
        return tiled_mma_partition(MmaOperand.B, self, b, self.thr_idx)

    def partition_C(self, c: Any) -> Tensor:
        return tiled_mma_partition(MmaOperand.C, self, c, self.thr_idx)


def make_tiled_mma(mma_atom: Any, atom_layout: Any, permutation: Any = None) -> TiledMma:
    """`atom_layout` numbers the waves along M, N and K."""
    tiled = object.__new__(TiledMma)
    tiled.atom = make_mma_atom(mma_atom) if isinstance(mma_atom, MatrixOperation) else mma_atom_of(mma_atom)
    tiled.plan = tiling.TiledMmaLayout(tiled.atom.plan, lower(atom_layout), lower(permutation))
    return tiled


def _parts(operand_id: Any, tiled_mma: Any) -> tuple[tiling.Operand, TiledMma]:
    return _OPERANDS[MmaOperand(int(operand_id))], expect(tiled_mma, TiledMma, "the tiled MMA")


def tiled_mma_partition(operand_id: Any, tiled_mma: Any, t: Any, coord: Any) -> Tensor:
    (operand, mma), tensor = _parts(operand_id, tiled_mma), expect(t, Tensor, "what a tiled MMA partitions")
    return tensor.with_layout(*mma.plan.partition(operand, tensor._plain, as_entry(coord)))


def tiled_mma_partition_shape(operand_id: Any, tiled_mma: Any, shape: Any) -> Any:
    operand, mma = _parts(operand_id, tiled_mma)
    return lift(mma.plan.partition_shape(operand, lower(shape)))


def mma_make_fragment(operand_id: Any, tiled_mma: Any, input: Any, *, stages: int | None = None) -> Tensor:
    operand, mma = _parts(operand_id, tiled_mma)
    dtype, plain = mma.atom.op.dtypes["ABC".index(operand)], mma.plan.fragment_layout(operand, lower(input), stages)
    fragment = allocate_registers(dtype, plain)
    if operand == "C":  # an instruction's accumulators then move as one value
        count: Any = algebra.size(mma.atom.plan.tv_layout_c.modes[1])
        current_trace().piece_bits[fragment.pointer._base] = max(count * dtype.width, WIDEST_ACCESS)
    return fragment
