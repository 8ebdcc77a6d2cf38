"""AMD's matrix instructions: MFMA on CDNA, WMMA on RDNA and gfx1250."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, TypedDict

from flydsl._mlir import ir
from flydsl.compat.rocdl_attributes import keyword_attribute
from flydsl.expr._matrix_atoms import MatrixOperation, MmaAtom
from flydsl.expr.rocdl._targets import UnsupportedInstruction, warn
from flydsl.expr.values.aliases import DType
from flydsl.expr.values.numeric import Float32, Int32, Int64, Numeric, as_dtype
from flydsl.expr.values.vector import Vector, bits_type, reinterpret, width_of
from flydsl.layout import Layout, MmaAtomLayout, mma_atom_layout
from flydsl.targets import CDNA4, Family
from flydsl.targets.matrix import FNUZ, OCP, SCALED_FORMATS, TABLES, Row, Shape
from flydsl.trace.builder import emit, i32, int_type, intrinsic, vector_type
from flydsl.trace.state import current_target

if TYPE_CHECKING:
    from typing_extensions import Unpack

    class WmmaOptions(TypedDict, total=False):
        """The keywords of `WMMA`."""

        sign_a: bool
        sign_b: bool
        clamp: bool
        elem_ty_b: DType | None


Dtypes = tuple[type[Numeric], type[Numeric], type[Numeric]]


def _as_read(name: str, family: Family) -> str:
    """A chip has one flavour of 8-bit floats. Existing kernels name either, and count on getting the chip's own."""
    if family.fp8 is None or name not in FNUZ + OCP:
        return name
    return (FNUZ if family.fp8 == "fnuz" else OCP)["E5M2" in name]


def _format_number(dtype: type[Numeric]) -> int:
    return SCALED_FORMATS.index(_as_read(dtype.mlir_name, CDNA4))


def _text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _offer(family: Family) -> str:
    rows = [(unit, row) for unit, table in TABLES.items() for row in table if family in row.families]
    if not rows:
        return "It has no matrix instructions. Use fx.UniversalFMA."
    lines = []
    for (unit, inputs, accumulator), group in itertools.groupby(rows, lambda each: (each[0], *each[1][1:3])):
        shapes = ", ".join(_text(shape) for _, row in group for shape in row.shapes)
        lines.append(f"  {unit} {'/'.join(inputs)} -> {accumulator}: {shapes}")
    return "It has:\n" + "\n".join(lines)


@dataclass(frozen=True, eq=False, repr=False)
class Instruction(MatrixOperation):
    """A row of the tables above, with one shape, the operands' types, and what else the instruction is built with."""

    unit: ClassVar[str]
    shape: Shape
    dtypes: Dtypes
    options: Mapping[str, int] = field(default_factory=dict)

    @property
    def row(self) -> Row:
        """The row of the target that has this instruction. This raises if there is none."""
        target, (a, b, c) = current_target(), (dtype.mlir_name for dtype in self.dtypes)
        inputs = {_as_read(each, target.family) for each in (a, b)}
        for row in TABLES[self.unit]:
            if (
                target.family in row.families
                and self.shape in row.shapes
                and inputs <= {*row.inputs}
                and c == row.accumulator
            ):
                return row
        wanted = f"{self.unit} {_text(self.shape)} ({a}, {b}) -> {c}"
        raise UnsupportedInstruction(f"{target.arch} has no {wanted}. {_offer(target.family)}")

    def require(self) -> None:
        """Raise unless the target has this instruction, and warn if it reads 8-bit floats in another format."""
        self.row  # noqa: B018 (it raises)
        target = current_target()
        for name in {dtype.mlir_name for dtype in self.dtypes}:
            if (native := _as_read(name, target.family)) != name:
                warn(
                    f"the matrix instructions of {target.arch} read these bytes as {native}, not as {name}, which has "
                    "another exponent bias. Give them data in that format; T.f8 names it."
                )

    def plan(self) -> MmaAtomLayout:
        """Which lane of the target holds which element of each operand."""
        a, b, c = (dtype.width for dtype in self.dtypes)
        return mma_atom_layout(str(current_target().family.matrix), self.shape, a, b_bits=b, accumulator_bits=c)

    @property
    def name(self) -> str:
        """The end of LLVM's name for the instruction."""
        a, b = ("bf8" if "E5M2" in dtype.mlir_name else "fp8" for dtype in self.dtypes[:2])
        return self.row.name.format(_text(self.shape), a=a, b=b)

    def carried(self, operand: Vector) -> ir.Value:
        """The bits of A or B, in the type in which LLVM takes them."""
        lane = ir.Type.parse(self.row.carrier) if self.row.carrier else operand.type.element_type
        count = width_of(operand.type) // width_of(lane)
        return reinterpret(operand, lane if count == 1 else vector_type(count, lane))

    def _describe(self, name: str) -> str:
        a, b, c = (dtype.mlir_name for dtype in self.dtypes)
        options = "".join(f", {key} = {str(value).lower()}" for key, value in self.options.items())
        return f"!fly_rocdl.{name}<{_text(self.shape)}, ({a}, {b}) -> {c}{options}>"


class Mfma(Instruction):
    """The operation that `MFMA` gives."""

    unit = "MFMA"

    def issue(self, atom: MmaAtom, a: Vector, b: Vector, c: Vector) -> Vector:
        """Return `a @ b + c`, by one instruction."""
        return intrinsic(f"llvm.amdgcn.mfma.{self.name}", [self.carried(a), self.carried(b), c, *[i32(0)] * 3], c.type)

    def __str__(self) -> str:
        return self._describe("cdna3.mfma")


@dataclass(frozen=True, eq=False, repr=False)
class MfmaScale(Instruction):
    """The operation that `cdna4.MFMA_Scale` gives."""

    unit = "cdna4.MFMA_Scale"
    fields: ClassVar[Mapping[str, int]] = {"scale_a": 0, "scale_b": 0}
    hardware_layout: bool | None = None  # None if the user has not chosen

    @property
    def _is_all_wide(self) -> bool:
        return all(dtype.width == 8 for dtype in self.dtypes[:2])

    def plan(self) -> MmaAtomLayout:
        """The hardware takes a lane's 8-bit values as two runs of 16, and narrower ones as one run of 32.

        If both operands have 8 bits, only the scales can tell, and existing kernels count on upstream's one run.
        """
        plan, (m, _, k) = super().plan(), self.shape
        two_runs = Layout(((m, 64 // m), (16, 2)), ((1, 16 * m), (m, m * k // 2)))
        if self._is_all_wide and not self.hardware_layout:
            return plan
        a, b = (
            two_runs if dtype.width == 8 else one_run
            for dtype, one_run in zip(self.dtypes, (plan.tv_layout_a, plan.tv_layout_b), strict=False)
        )
        return replace(plan, tv_layout_a=a, tv_layout_b=b)

    def issue(self, atom: MmaAtom, a: Vector, b: Vector, c: Vector) -> Vector:
        """Return `a @ b + c`, with the atom's scales applied to `a` and `b`."""
        if self._is_all_wide and self.hardware_layout is None and not all(map(_is_constant, atom.values.values())):
            warn(
                "this MFMA_Scale of two 8-bit operands has upstream's layout, in which a lane's scale does not cover "
                "the lane's own 32 values. The product is wrong if the scales differ along K. Build it with "
                "hardware_layout=True; or with hardware_layout=False if they do not, or you place the values yourself."
            )
        operands = [self.carried(a), self.carried(b), c]
        operands += [i32(_format_number(dtype)) for dtype in self.dtypes[:2]]
        for selector, scale in zip(self.options.values(), atom.values.values(), strict=True):
            operands += [i32(selector), scale_word(scale)]
        return intrinsic(f"llvm.amdgcn.mfma.{self.name}", operands, c.type)

    def __str__(self) -> str:
        text = self._describe("cdna4.mfma_scale")
        return f"{text[:-1]}, hardwareLayout = true>" if self._is_all_wide and self.hardware_layout else text


def _is_constant(scale: Numeric) -> bool:
    """Such a scale is the same in every lane, and so all along K."""
    return scale.is_static() or getattr(scale.value.owner, "name", None) == "arith.constant"


def scale_word(scale: Numeric, word: type[Numeric] = Int32) -> ir.Value:
    """Scales are bytes, side by side in a word."""
    bits = reinterpret(scale.ir_value(), bits_type(scale.width) if scale.width <= 32 else int_type(scale.width))
    return word(bits.with_signedness(False)).ir_value()


class Wmma(Instruction):
    """The operation that `WMMA` gives."""

    unit = "WMMA"

    def issue(self, atom: MmaAtom, a: Vector, b: Vector, c: Vector) -> Vector:
        """Return `a @ b + c`, by one instruction."""
        options = {key: str(value).lower() for key, value in self.options.items()} if c.dtype.is_integer else {}
        return emit(f"rocdl.wmma.{self.name}", (self.carried(a), self.carried(b), c), c.type, **options)

    def __str__(self) -> str:
        names = {"wmma-gfx12": "gfx120x.wmma", "wmma-gfx1250": "gfx1250.wmma"}
        return self._describe(names.get(str(current_target().family.matrix), "gfx11.wmma"))


class WmmaScale(Instruction):
    """The operation that `WMMAScale` gives."""

    unit = "WMMAScale"
    fields: ClassVar[Mapping[str, int]] = {"scale_a": 0, "scale_b": 0}

    def plan(self) -> MmaAtomLayout:
        """The hardware takes a lane's 8-bit values in runs of 16, and upstream's layout has runs of 8.

        That is kept where it gives the same product: between two such operands, with a scale for every 32 of K.
        """
        plan, widths = super().plan(), [dtype.width for dtype in self.dtypes[:2]]
        if widths == [8, 8] and self.options["blockSize"] == 32:
            return plan
        runs = Layout(((16, 2), (16, 4)), ((1, 16 * 16), (16, 32 * 16)))
        a, b = (
            runs if width == 8 else own for width, own in zip(widths, (plan.tv_layout_a, plan.tv_layout_b), strict=True)
        )
        return replace(plan, tv_layout_a=a, tv_layout_b=b)

    def issue(self, atom: MmaAtom, a: Vector, b: Vector, c: Vector) -> Vector:
        """Return `a @ b + c`, with the atom's scales applied to `a` and `b`."""
        options, is_fine = self.options, self.options["blockSize"] == 16
        scales = [scale_word(scale, Int64 if is_fine else Int32) for scale in atom.values.values()]
        facts = {
            "modC": keyword_attribute("WMMACModifier", options["modC"]),
            **{f"scale{side}Type": keyword_attribute("WMMAMatrixScale", options[f"opsel{side}"]) for side in "AB"},
            **{name: str(options[name]).lower() for name in ("reuseA", "reuseB")},
        }
        if self.shape[0] == 16:
            for name, dtype in zip(("fmtA", "fmtB"), self.dtypes, strict=False):
                facts[name] = keyword_attribute("MatrixFormat", _format_number(dtype))
        name = f"rocdl.wmma.scale{'16' if is_fine else ''}.{self.name}"
        return emit(name, (self.carried(a), self.carried(b), c, *scales), c.type, **facts)

    def __str__(self) -> str:
        return self._describe("gfx1250.wmma_scale")


def operand_types(a: DType, b: DType | None, accumulator: DType | None) -> Dtypes:
    """The types of A, B and C. By default B's is A's, and C's is `Float32`, or `Int32` for integers."""
    first = as_dtype(a)
    default = Int32 if first.is_integer else Float32
    return first, first if b is None else as_dtype(b), default if accumulator is None else as_dtype(accumulator)


def MFMA(m: int, n: int, k: int, elem_ty_ab: DType, elem_ty_acc: DType | None = None) -> Mfma:
    """A matrix instruction of CDNA, in which one wave adds the product of (m, k) and (k, n) to (m, n).

    It accumulates in `Float32`, or in `Int32` for integers. `fx.make_mma_atom` makes an atom of it, and lists the
    target's own instructions if this is none of them.
    """
    return Mfma((m, n, k), operand_types(elem_ty_ab, None, elem_ty_acc))


def MFMA_Scale(
    m: int,
    n: int,
    k: int,
    elem_ty_a: DType,
    elem_ty_b: DType | None = None,
    elem_ty_acc: DType | None = None,
    *,
    opsel_a: int = 0,
    opsel_b: int = 0,
    hardware_layout: bool | None = None,
) -> MfmaScale:
    """CDNA 4's MFMA on narrow floats. `opsel` picks the byte of the fields `scale_a` and `scale_b` to use.

    Two 8-bit operands need `hardware_layout=True` for lane `g * m + row` to scale entries `32 * g` to `32 * g + 31`
    of that row, as with any other pair. False keeps upstream's layout; so does None, which warns of run-time scales.
    """
    if not {opsel_a, opsel_b} <= {0, 1, 2, 3}:
        raise ValueError(f"opsel_a and opsel_b pick a byte, from 0 to 3, but are {opsel_a} and {opsel_b}.")
    options = {"opselA": opsel_a, "opselB": opsel_b}
    return MfmaScale((m, n, k), operand_types(elem_ty_a, elem_ty_b, elem_ty_acc), options, hardware_layout)


def WMMA(
    m: int, n: int, k: int, elem_ty_ab: DType, elem_ty_acc: DType | None = None, **kwargs: Unpack[WmmaOptions]
) -> Wmma:
    """A matrix instruction of RDNA or gfx1250, in which one wave adds the product of (m, k) and (k, n) to (m, n).

    Integers count as unsigned unless `sign_a` and `sign_b` are true, and `clamp` saturates their sums. `elem_ty_b`
    gives B another type than A.
    """
    dtypes = operand_types(elem_ty_ab, kwargs.pop("elem_ty_b", None), elem_ty_acc)
    options = {
        "signA": bool(kwargs.pop("sign_a", False)),
        "signB": bool(kwargs.pop("sign_b", False)),
        "clamp": bool(kwargs.pop("clamp", False)),
    }
    if kwargs:
        raise TypeError(f"WMMA takes the options sign_a, sign_b, clamp and elem_ty_b, not {', '.join(kwargs)}.")
    if dtypes[2].is_float and any(options.values()):
        raise ValueError(f"sign_a, sign_b and clamp apply only to integers, not to {dtypes[0]}.")
    return Wmma((m, n, k), dtypes, options)


def WMMAScale(
    m: int,
    n: int,
    k: int,
    elem_ty_a: DType,
    elem_ty_b: DType | None = None,
    elem_ty_acc: DType | None = None,
    *,
    opsel_a: int = 0,
    opsel_b: int = 0,
    mod_c: int = 0,
    reuse_a: bool = False,
    reuse_b: bool = False,
    block_size: int = 32,
) -> WmmaScale:
    """gfx1250's WMMA on narrow floats. The fields `scale_a` and `scale_b` hold a byte for each `block_size` of K."""
    if block_size not in (16, 32) or not {opsel_a, opsel_b} <= {0, 1}:
        raise ValueError(f"block_size is 16 or 32, and each opsel 0 or 1; got {block_size}, {opsel_a} and {opsel_b}.")
    options = {"opselA": opsel_a, "opselB": opsel_b, "modC": mod_c, "reuseA": bool(reuse_a), "reuseB": bool(reuse_b)}
    return WmmaScale((m, n, k), operand_types(elem_ty_a, elem_ty_b, elem_ty_acc), {**options, "blockSize": block_size})
