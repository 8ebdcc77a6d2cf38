"""Conversions between floating-point types, in integer arithmetic where the target has no instruction for them.

Integer arithmetic also makes them independent of whether the kernel flushes denormals.
"""

from __future__ import annotations

from flydsl._mlir import ir
from flydsl.toolchain.float_formats import FORMATS, SCALE
from flydsl.toolchain.wire import Chip
from flydsl.toolchain.worker.building import binary, cast, compare, constant, element, like, select

# MLIR's rounding modes, in the order of their numbers.
ROUNDING_MODES = NEAREST_EVEN, DOWNWARD, UPWARD, TOWARD_ZERO, NEAREST_AWAY = (
    "to_nearest_even",
    "downward",
    "upward",
    "toward_zero",
    "to_nearest_away",
)


F32 = FORMATS["f32"]
SCALE_SMALLEST = 0x00400000  # code 0 stands for 2**-127, which in f32 is a denormal

# The types that LLVM lacks. Their values travel as integers.
NARROW_WIDTHS = {name: each.width for name, each in FORMATS.items() if each.width <= 8} | {SCALE: 8}
KNOWN = frozenset({*FORMATS, SCALE})


def _bits(value: ir.Value) -> ir.Value:
    name = element(value.type)
    return cast("bitcast", value, "i8" if name == SCALE else FORMATS[name].integer)


def _decode(value: ir.Value) -> ir.Value:
    """Return a narrow value as f32."""
    source = FORMATS[element(value.type)]
    code = cast("extui", _bits(value), "i32")
    magnitude = binary("andi", code, source.sign - 1)
    normal = binary("shli", magnitude, F32.fraction - source.fraction)
    normal = binary("addi", normal, (F32.bias - source.bias) << F32.fraction)
    denormal = binary("mulf", cast("uitofp", magnitude, "f32"), 2.0 ** (1 - source.bias - source.fraction))
    bits = select(compare("ult", magnitude, 1 << source.fraction), _bits(denormal), normal)
    if source.nan == source.sign:
        bits = select(compare("eq", code, source.nan), F32.nan, bits)
    elif source.nan is not None:
        bits = select(compare("ugt", magnitude, source.largest), F32.nan, bits)
    if source.infinity is not None:
        bits = select(compare("eq", magnitude, source.infinity), F32.infinity, bits)
    sign = binary("shli", binary("andi", code, source.sign), F32.width - source.width)
    return cast("bitcast", binary("ori", bits, sign), "f32")


def _shift_rounding(number: ir.Value, shift: ir.Value, mode: str, outward: ir.Value) -> ir.Value:
    """Shift right and round. In the directed modes, `outward` says where to round away from zero."""
    below = binary("subi", binary("shli", 1, shift), 1)  # the bits that are lost
    if mode == NEAREST_EVEN:
        odd = binary("andi", binary("shrui", number, shift), 1)
        number = binary("addi", number, binary("addi", binary("shrui", below, 1), odd))
    elif mode == NEAREST_AWAY:
        number = binary("addi", number, binary("addi", binary("shrui", below, 1), 1))
    elif mode != TOWARD_ZERO:
        number = binary("addi", number, select(outward, below, 0))
    return binary("shrui", number, shift)


def _outward(bits: ir.Value, mode: str) -> ir.Value:
    """Return where the mode can round away from zero."""
    if mode in (DOWNWARD, UPWARD):
        return compare("slt" if mode == DOWNWARD else "sge", bits, 0)
    return constant(like(bits.type, "i1"), int(mode != TOWARD_ZERO))


def _encode(value: ir.Value, name: str, mode: str) -> ir.Value:
    """Round f32 or f64 to a narrower type. What overflows becomes infinity, else NaN, else the largest number."""
    source, target = FORMATS[element(value.type)], FORMATS[name]
    bits = _bits(value)
    magnitude = binary("andi", bits, source.sign - 1)
    outward = _outward(bits, mode)

    # Re-bias the exponent. Below the target's normal range, that leaves the leading 1 explicit, to be shifted further.
    lowest_normal = source.bias - target.bias + 1
    exponent = binary("minui", binary("maxui", binary("shrui", magnitude, source.fraction), 1), lowest_normal)
    rebiased = binary("subi", magnitude, binary("shli", binary("subi", exponent, 1), source.fraction))
    shift = binary("subi", source.fraction - target.fraction + lowest_normal, exponent)
    code = _shift_rounding(rebiased, binary("minui", shift, source.fraction + 2), mode, outward)

    beyond = next(each for each in (target.infinity, target.nan, target.largest) if each is not None)
    overflows = binary("ori", outward, compare("ugt", magnitude, source.largest))
    code = binary("minui", code, select(overflows, constant(code.type, beyond), target.largest))
    code = select(compare("ugt", magnitude, source.infinity), target.nan or 0, code)
    sign = binary("andi", binary("shrui", bits, source.width - target.width), target.sign)
    if target.nan == target.sign:  # there is no negative zero
        sign = select(compare("eq", code, 0), 0, sign)
    return cast("bitcast", cast("trunci", binary("ori", code, sign), target.integer), name)


def _decode_scale(value: ir.Value) -> ir.Value:
    code = cast("extui", _bits(value), "i32")
    bits = binary("maxui", binary("shli", code, F32.fraction), SCALE_SMALLEST)
    return cast("bitcast", select(compare("eq", code, 255), F32.nan, bits), "f32")


def _encode_scale(value: ir.Value, mode: str) -> ir.Value:
    """Round f32 to a power of two, a tie upward. Zero, a negative number and an overflow become NaN."""
    bits = _bits(value)
    one = 1 << F32.fraction
    # What to add before dropping the fraction, and the last denormal that has code 0.
    carry, last = {
        UPWARD: (one - 1, SCALE_SMALLEST),
        DOWNWARD: (0, one - 1),
        TOWARD_ZERO: (0, one - 1),
    }.get(mode, (one // 2, SCALE_SMALLEST * 3 // 2 - 1))
    code = select(compare("ugt", bits, last), binary("shrui", binary("addi", bits, carry), F32.fraction), 0)
    code = select(compare("ult", binary("subi", bits, 1), F32.largest), code, 255)
    return cast("bitcast", cast("trunci", code, "i8"), SCALE)


def _in_hardware(name: str, chip: Chip) -> bool:
    return name not in NARROW_WIDTHS or (chip.fp8 is not None and name != SCALE and FORMATS[name].hardware == chip.fp8)


def widen(value: ir.Value, chip: Chip) -> ir.Value:
    """Return any value of at most 32 bits as f32, which holds it exactly."""
    name = element(value.type)
    if _in_hardware(name, chip):
        return cast("extf", value, "f32")
    return _decode_scale(value) if name == SCALE else _decode(value)


def convert(value: ir.Value, name: str, chip: Chip, mode: str = NEAREST_EVEN) -> ir.Value:
    """Convert between any two known types, rounding once. Only f64 to the scale type is left out."""
    from_f64 = element(value.type) == "f64"
    if not from_f64:
        value = widen(value, chip)
    if name in ("f64", element(value.type)):
        return cast("extf", value, name)
    if name == SCALE:
        return _encode_scale(value, mode)
    if mode == NEAREST_EVEN and _in_hardware(name, chip) and not (from_f64 and name in NARROW_WIDTHS):
        return cast("truncf", value, name)
    return _encode(value, name, mode)
