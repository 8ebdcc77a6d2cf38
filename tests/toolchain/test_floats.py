"""Conversions between floating-point types, judged by ml_dtypes, NumPy and a search among a type's values."""

import ml_dtypes
import numpy as np
import pytest

from flydsl.targets import TARGETS
from flydsl.toolchain import ToolchainError
from support.families import FAMILIES
from support.modules import (
    HERE,
    assert_same_floats,
    build,
    floats_of,
    folded,
    mnemonics,
    module,
    per_thread,
)

NARROW = {
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E4M3B11FNUZ": ml_dtypes.float8_e4m3b11fnuz,
    "f8E4M3": ml_dtypes.float8_e4m3,
    "f8E3M4": ml_dtypes.float8_e3m4,
    "f6E3M2FN": ml_dtypes.float6_e3m2fn,
    "f6E2M3FN": ml_dtypes.float6_e2m3fn,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
}
SCALE = "f8E8M0FNU"
DTYPES = {
    **NARROW,
    SCALE: ml_dtypes.float8_e8m0fnu,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
}
IN_HARDWARE = {"fnuz": ("f8E4M3FNUZ", "f8E5M2FNUZ"), "ocp": ("f8E4M3FN", "f8E5M2"), None: ()}


@pytest.fixture(autouse=True)
def _overflow_is_intended():
    with np.errstate(all="ignore"):
        yield


def all_codes(name):
    return np.arange(2 ** int(name[1]), dtype=np.uint8)


def convert(operation, values, source, target, mode=""):
    before, after = (f"vector<{len(values)}x{name}>" for name in (source, target))
    body = f"%r = arith.{operation} %a {mode} : {before} to {after}"
    return floats_of(folded(body, {"a": (before, values)}, {"r": after})["r"], DTYPES[target])


def hard_cases(name, source):
    """Return values of a type, the midpoints between them, the neighbours of both, and what lies beyond its range."""
    dtype, facts = DTYPES[name], ml_dtypes.finfo(DTYPES[name])
    unsigned = np.dtype(f"u{np.dtype(dtype).itemsize}")
    last = int(np.array(facts.max, dtype).view(unsigned))
    normal = 1 << facts.nmant
    codes = {
        0,
        1,
        2,
        normal - 1,
        normal,
        last // 2,
        last // 2 + 1,
        last - 1,
        *np.random.default_rng(0).integers(last, size=6),
    }
    low, high = ((np.array(sorted(codes)) + step).astype(unsigned).view(dtype).astype(np.float64) for step in (0, 1))
    step = high[-1] - low[-1]
    beyond = [high[-1], high[-1] + step / 2, high[-1] + step, high[-1] * 4, high[0] / 4, high[0] / 2**30]
    points = np.concatenate([low, (low + high) / 2, beyond]).astype(source)
    points = np.concatenate([points, np.nextafter(points, source(np.inf)), np.nextafter(points, source(0))])
    points = np.append(points, np.array([np.inf, np.finfo(source).max], source))
    return np.concatenate([points, -points])


@pytest.mark.parametrize("name", [*NARROW, SCALE])
def test_every_code_extends_to_its_value(name):
    codes = all_codes(name)
    assert_same_floats(convert("extf", codes, name, "f32"), codes.view(DTYPES[name]))


@pytest.mark.parametrize("wide", ["f16", "bf16", "f64"])
def test_narrow_types_convert_to_and_from_the_other_wide_ones(wide):
    codes = all_codes("f8E4M3FN")
    assert_same_floats(convert("extf", codes, "f8E4M3FN", wide), codes.view(NARROW["f8E4M3FN"]))
    values = hard_cases("f8E4M3FN", np.float32).astype(DTYPES[wide])
    expected = values.astype(np.float32).astype(NARROW["f8E4M3FN"])
    assert_same_floats(convert("truncf", values, wide, "f8E4M3FN"), expected)


@pytest.mark.parametrize("name", NARROW)
def test_truncation_rounds_to_nearest_even(name):
    values = hard_cases(name, np.float32)
    if name.startswith("f8"):  # the smaller types have no NaN
        values = np.append(values, np.array([0x7F800001, 0x7FC00000, 0xFFFFFFFF], np.uint32).view(np.float32))
    assert_same_floats(convert("truncf", values, "f32", name), values.astype(NARROW[name]))


def test_f64_is_rounded_once():
    just_above_a_tie = np.array([1.0625 + 2.0**-40, -1.0625 - 2.0**-40, 1.0625])
    assert convert("truncf", just_above_a_tie, "f64", "f8E4M3FN").tolist() == [1.125, -1.125, 1.0]


def rounded(values, dtype, mode):
    """Round as IEEE 754 words it: choose between the two neighbours among the type's values."""
    wide = values.astype(np.float64)
    nearest = wide.astype(dtype)
    down = np.where(nearest > wide, np.nextafter(nearest, dtype(-np.inf)), nearest).astype(np.float64)
    up = np.where(nearest < wide, np.nextafter(nearest, dtype(np.inf)), nearest).astype(np.float64)
    inward, outward = np.where(wide < 0, up, down), np.where(wide < 0, down, up)
    return {
        "to_nearest_even": nearest,
        "downward": down,
        "upward": up,
        "toward_zero": inward,
        "to_nearest_away": np.where(wide - down == up - wide, outward, nearest),
    }[mode]


@pytest.mark.parametrize("mode", ["to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"])
@pytest.mark.parametrize(("source", "target"), [("f32", "f16"), ("f32", "bf16"), ("f64", "f32"), ("f32", "f8E5M2")])
def test_rounding_modes(source, target, mode):
    values = np.append(hard_cases(target, DTYPES[source]), DTYPES[source](np.nan))
    assert_same_floats(convert("truncf", values, source, target, mode), rounded(values, DTYPES[target], mode))


def test_rounding_toward_zero_saturates_a_type_that_has_no_infinity():
    values = np.array([1000, -1000, 447], np.float32)
    assert convert("truncf", values, "f32", "f8E4M3FN", "toward_zero").tolist() == [448, -448, 416]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("", [1, 1, 2, 4, 2.0**-127, 2.0**-126, np.nan]),
        ("toward_zero", [1, 1, 1, 2, 2.0**-127, 2.0**-127, 2.0**127]),
        ("upward", [1, 2, 2, 4, 2.0**-127, 2.0**-126, np.nan]),
    ],
)
def test_a_scale_is_a_power_of_two(mode, expected):
    values = np.array([1, 1.49, 1.5, 3, 2.0**-140, 1.5 * 2.0**-127, 3e38, 0, -1, np.inf, np.nan], np.float32)
    actual = convert("truncf", values, "f32", SCALE, mode)
    assert_same_floats(actual, expected + [np.nan] * 4)
    if not mode:
        assert_same_floats(actual, values.astype(DTYPES[SCALE]))


def test_scaled_conversions():
    codes, scales = all_codes("f4E2M1FN"), np.arange(120, 136, dtype=np.uint8)
    small, scale, wide = (f"vector<16x{name}>" for name in ("f4E2M1FN", SCALE, "f32"))
    body = f"""%wide = arith.scaling_extf %a, %s : {small}, {scale} to {wide}
        %back = arith.scaling_truncf %wide, %s : {wide}, {scale} to {small}"""
    results = folded(body, {"a": (small, codes), "s": (scale, scales)}, {"wide": wide, "back": small})
    expected = codes.view(NARROW["f4E2M1FN"]).astype(np.float64) * 2.0 ** (scales - 127.0)
    assert_same_floats(floats_of(results["wide"], np.float32), expected)
    assert results["back"].tolist() == codes.tolist()


def test_arithmetic_on_a_narrow_type_rounds_each_result():
    dtype, kind = NARROW["f8E4M3FN"], "vector<256xf8E4M3FN>"
    a, b = all_codes("f8").view(dtype), np.random.default_rng(1).permutation(all_codes("f8")).view(dtype)
    body = f"""%sum = arith.addf %a, %b : {kind}
        %most = arith.maximumf %a, %b : {kind}
        %less = arith.cmpf olt, %a, %b : {kind}"""
    results = folded(body, {"a": (kind, a), "b": (kind, b)}, {"sum": kind, "most": kind, "less": "vector<256xi1>"})
    assert_same_floats(floats_of(results["sum"], dtype), a + b)
    np.testing.assert_array_equal(floats_of(results["most"], dtype), np.maximum(a.astype(float), b.astype(float)))
    np.testing.assert_array_equal(results["less"], a < b)


@pytest.mark.parametrize("arch", FAMILIES)
def test_a_target_converts_its_own_fp8_in_hardware_and_every_other_type_without(arch):
    names = [*IN_HARDWARE["fnuz"], *IN_HARDWARE["ocp"], "f4E2M1FN", "f6E2M3FN", SCALE]
    kernels = []
    for name in names:
        body = f"""%r = arith.extf %a : vector<4x{name}> to vector<4xbf16>
            %s = arith.truncf %b : f32 to {name}
            %t = arith.truncf %c : vector<3xf16> to vector<3x{name}>"""
        inputs = {"a": f"vector<4x{name}>", "b": "f32", "c": "vector<3xf16>"}
        kernels.append(
            per_thread(body, inputs, {"r": "vector<4xbf16>", "s": name, "t": f"vector<3x{name}>"}, name=name)
        )
    assembly = build(module(*kernels), arch).assembly
    for name in names:
        code = assembly.partition(f"\n{name}:")[2].partition("s_endpgm")[0]
        flavour = "bf8" if "E5M2" in name else "fp8"
        if name in IN_HARDWARE[TARGETS[arch].family.fp8]:
            assert f"f32_{flavour}" in code
            assert f"v_cvt_pk_{flavour}_f32" in code
        else:
            assert "_store_" in code
            assert "fp8" not in code and "bf8" not in code


def test_the_hardware_is_not_used_for_a_mode_that_it_lacks():
    text = module(per_thread("%r = arith.truncf %a toward_zero : f32 to f8E4M3FNUZ", {"a": "f32"}, {"r": "f8E4M3FNUZ"}))
    assert "v_cvt_pk_fp8_f32" not in mnemonics(build(text))
    assert "v_cvt_pk_fp8_f32" in mnemonics(build(text.replace("toward_zero", "to_nearest_even")))


@pytest.mark.parametrize(
    ("line", "source", "target", "words"),
    [
        ("arith.addf %a, %a toward_zero : f32", "f32", "f32", "always rounds to nearest even"),
        (f"arith.truncf %a : f64 to {SCALE}", "f64", SCALE, "Go through f32"),
    ],
)
def test_what_would_round_wrongly_is_refused(line, source, target, words):
    with pytest.raises(ToolchainError, match=f"user.py:7: .*{words}"):
        build(module(per_thread(f"%r = {line} {HERE}", {"a": source}, {"r": target})))
