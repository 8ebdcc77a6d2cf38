"""Rules for the `arith`, `math` and reduction operations that the provider gets wrong, or leaves unlowered."""

from __future__ import annotations

import functools
from collections.abc import Container

from flydsl._mlir import ir
from flydsl.toolchain.float_formats import SCALE
from flydsl.toolchain.wire import Chip
from flydsl.toolchain.worker import floats
from flydsl.toolchain.worker.building import (
    Refusal,
    Replacement,
    attribute,
    attributes_of,
    binary,
    by_lane,
    cast,
    compare,
    constant,
    element,
    emit,
    intrinsic,
    like,
    pop_attribute,
    select,
    types_of,
)

CONVERSIONS = ("arith.extf", "arith.truncf", "arith.convertf")
SCALED_CONVERSIONS = ("arith.scaling_extf", "arith.scaling_truncf")
# These only move a value's bits, or have a rule of their own.
NOT_ARITHMETIC = frozenset({"arith.bitcast", "arith.constant", "arith.select", *CONVERSIONS, *SCALED_CONVERSIONS})

NAN_KEEPING = {"maximumf": "maximum", "minimumf": "minimum"}
SIMPLE_FUNCTIONS = ("math.ceil", "math.exp2", "math.floor", "math.log2", "math.rsqrt")
APPROXIMATIONS = {"math.exp2": "rocdl.exp2", "math.rsqrt": "rocdl.rsq"}
ORDERED_LESS = "4 : i64"
FLOAT_CLASSES = {"math.isinf": 0x204, "math.isnormal": 0x108}  # masks of `llvm.is.fpclass`


def _flags(operation: ir.Operation) -> str:
    return str(attribute(operation, "fastmath") or "<none>").partition("<")[2].rstrip(">")


def _llvm_flags(operation: ir.Operation) -> str:
    return f"#llvm.fastmath<{_flags(operation)}>"


def _rounding_mode(operation: ir.Operation) -> str:
    mode = attribute(operation, "roundingmode")
    if mode is None:
        return floats.NEAREST_EVEN
    if isinstance(mode, ir.IntegerAttr):
        return floats.ROUNDING_MODES[mode.value]
    return str(mode).partition("<")[2].rstrip(">")


def _convert(operation: ir.Operation, value: ir.Value, chip: Chip) -> ir.Value:
    source, target = element(value.type), element(operation.result.type)
    if not {source, target} <= floats.KNOWN or (source, target) == ("f64", SCALE):
        raise Refusal(operation, f"{source} cannot be converted to {target} on a GPU. Go through f32.")
    return floats.convert(value, target, chip, _rounding_mode(operation))


def conversion(operation: ir.Operation, chip: Chip) -> Replacement:
    """The provider knows only the target's own fp8 types, and ignores a rounding mode or dies of it."""
    is_narrow = any(element(kind) in floats.NARROW_WIDTHS for kind in types_of(operation))
    if is_narrow or attribute(operation, "roundingmode") is not None:
        return _convert(operation, operation.operands[0], chip)
    return None


def to_integer(operation: ir.Operation, chip: Chip) -> ir.Value:
    """A float that does not fit would give poison, for which LLVM deletes the code that uses it.

    The instructions for 32 bits saturate, so promising that costs nothing. Other widths get some number.
    """
    (value,), kind = operation.operands, operation.result.type
    if element(kind) == "i32":
        return intrinsic(f"llvm.{operation.name.removeprefix('arith.')}.sat", kind, value)
    return emit("llvm.freeze", kind, emit(operation.name, kind, value))


def scaled_conversion(operation: ir.Operation, chip: Chip) -> ir.Value:
    """Multiply or divide by the scale in f32, and convert that."""
    value, scale = operation.operands
    if "f64" in (element(value.type), element(scale.type)):
        raise Refusal(operation, f"`{operation.name}` does not take f64. Go through f32.")
    if element(scale.type) != SCALE:  # only its exponent counts
        magnitude = emit("math.absf", like(scale.type, "f32"), floats.widen(scale, chip))
        scale = floats.convert(magnitude, SCALE, chip, floats.TOWARD_ZERO)
    step = "mulf" if operation.name == "arith.scaling_extf" else "divf"
    return _convert(operation, binary(step, floats.widen(value, chip), floats.widen(scale, chip)), chip)


def rounded_arithmetic(operation: ir.Operation, chip: Chip) -> None:
    """The provider ignores a rounding mode on anything but a conversion."""
    if (mode := _rounding_mode(operation)) != floats.NEAREST_EVEN:
        raise Refusal(operation, f"`{operation.name}` always rounds to nearest even; `{mode}` is for conversions.")
    pop_attribute(operation, "roundingmode")


def _in_f32(operation: ir.Operation, chip: Chip, names: Container[str]) -> list[ir.Value] | None:
    """Repeat an operation with f32 in place of the types in `names`, and round its results."""
    if not any(element(kind) in names for kind in types_of(operation)):
        return None
    operands = [floats.widen(value, chip) if element(value.type) in names else value for value in operation.operands]
    kinds = [like(old.type, "f32") if element(old.type) in names else old.type for old in operation.results]
    wide = ir.Operation.create(operation.name, kinds, operands, attributes_of(operation))
    return [
        new if new.type == old.type else floats.convert(new, element(old.type), chip)
        for old, new in zip(operation.results, wide.results, strict=True)
    ]


def narrow_arithmetic(operation: ir.Operation, chip: Chip) -> Replacement:
    """Compute in f32 with the floats that LLVM lacks."""
    return None if operation.name in NOT_ARITHMETIC else _in_f32(operation, chip, floats.NARROW_WIDTHS)


def bf16_function(operation: ir.Operation, chip: Chip) -> Replacement:
    """Compute a function of bf16 in f32."""
    return _in_f32(operation, chip, ("bf16",))


def _extremum(kind: str, left: ir.Value, right: ir.Value, flags: str) -> ir.Value:
    return emit(f"llvm.intr.{NAN_KEEPING[kind]}", left.type, left, right, fastmathFlags=flags)


def extremum(operation: ir.Operation, chip: Chip) -> ir.Value:
    """The provider would make these `maxnum` and `minnum`, which drop a NaN."""
    left, right = operation.operands
    return _extremum(operation.name.removeprefix("arith."), left, right, _llvm_flags(operation))


def extremum_reduction(operation: ir.Operation, chip: Chip) -> Replacement:
    """As `extremum`, over the lanes of a vector."""
    kind = next((each for each in NAN_KEEPING if each in str(operation.attributes["kind"])), None)
    if kind is None:
        return None
    vector, *start = operation.operands
    flags = _llvm_flags(operation)
    result = emit(f"llvm.intr.vector.reduce.f{NAN_KEEPING[kind]}", operation.result.type, vector, fastmathFlags=flags)
    return _extremum(kind, result, start[0], flags) if start else result


def clamp(operation: ir.Operation, chip: Chip) -> Replacement:
    """Only the scalar f32 form lowers, to one instruction. As there, a NaN gives the lower bound."""
    kind = operation.result.type
    if str(kind) == "f32":
        return None
    if element(kind) == "f32":
        return by_lane(functools.partial(emit, "math.clampf", "f32"), operation.operands)
    value, low, high = operation.operands
    return binary("minnumf", binary("maxnumf", value, low), high)


def integer_power(operation: ir.Operation, chip: Chip) -> ir.Value:
    """Square and multiply, once for each bit. LLVM folds away the steps that a known exponent does not need."""
    base, exponent = operation.operands
    width = int(element(base.type).removeprefix("i"))
    result, square = constant(base.type, 1), base
    for bit in range(width):
        is_set = cast("trunci", binary("shrui", exponent, bit), "i1")
        result = select(is_set, binary("muli", result, square), result)
        square = binary("muli", square, square)
    is_unit = binary("ori", compare("eq", base, 1), compare("eq", base, -1))
    return select(binary("ori", compare("sge", exponent, 0), is_unit), result, 0)


def float_class(operation: ir.Operation, chip: Chip) -> ir.Value:
    """Ask for a float's class with LLVM's own test."""
    mask = f"{FLOAT_CLASSES[operation.name]} : i32"
    return emit("llvm.intr.is.fpclass", operation.result.type, operation.operands[0], bit=mask)


def sine_and_cosine(operation: ir.Operation, chip: Chip) -> list[ir.Value]:
    """The provider would use the hardware's approximations, which do not exist for f64."""
    (angle,) = operation.operands
    return [emit(name, angle.type, angle, **attributes_of(operation)) for name in ("math.sin", "math.cos")]


def _reciprocal_root(value: ir.Value) -> ir.Value:
    """The instruction takes a denormal for zero, so scale one up."""
    is_tiny = emit("arith.cmpf", "i1", value, constant(value.type, 2.0**-126), predicate=ORDERED_LESS)
    root = emit("rocdl.rsq", "f32", select(is_tiny, binary("mulf", value, 2.0**24), value))
    return select(is_tiny, binary("mulf", root, 2.0**12), root)


def simple_function(operation: ir.Operation, chip: Chip) -> Replacement:
    """The provider would link a device library for these, which takes longer than a small kernel does.

    Where approximation is allowed, use the bare instruction, without the steps that rescue denormals.
    """
    name, kind = operation.name, operation.result.type
    if element(kind) != "f32":
        return None
    if name in APPROXIMATIONS and {"fast", "afn"} & set(_flags(operation).split(",")):
        return by_lane(functools.partial(emit, APPROXIMATIONS[name], "f32"), operation.operands)
    if name == "math.rsqrt":
        return by_lane(_reciprocal_root, operation.operands)
    return intrinsic(name.replace("math.", "llvm."), kind, *operation.operands)


ON_SIGN_BITS = ("arith.addi", "arith.andi", "arith.ori", "arith.subi", "arith.xori")
SIGN_MASKS = "2147483647|2147483648"


def pair_of_words(operation: ir.Operation, chip: Chip) -> list[ir.Value] | None:
    """LLVM crashes if a select takes one lane of a pair whose sign bits were set, cleared or turned over."""
    if str(operation.result.type) != "vector<2xi32>":
        return None
    return [by_lane(functools.partial(emit, operation.name, "i32"), list(operation.operands))]
