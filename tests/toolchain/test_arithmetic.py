"""Operations that the provider gets wrong or leaves unlowered, judged by NumPy on what LLVM folds them to."""

import ml_dtypes
import numpy as np
import pytest

from flydsl.toolchain import ToolchainError
from support.families import FAMILIES
from support.modules import (
    HERE,
    assert_same_floats,
    build,
    floats_of,
    folded,
    info,
    kernel,
    mnemonics,
    module,
    per_thread,
)

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("name", FLOATS)
def test_extrema_keep_nan_and_order_the_zeros(name):
    kind, dtype = f"vector<5x{name}>", FLOATS[name]
    a, b = np.array([NAN, 1, -0.0, 0.0, 2], dtype), np.array([1, NAN, 0.0, -0.0, -INF], dtype)
    expected = {
        "maximumf": [NAN, NAN, 0.0, 0.0, 2],
        "minimumf": [NAN, NAN, -0.0, -0.0, -INF],
    }
    body = "\n".join(f"%{each} = arith.{each} %a, %b : {kind}" for each in expected)
    results = folded(body, {"a": (kind, a), "b": (kind, b)}, dict.fromkeys(expected, kind))
    for each, values in expected.items():
        assert_same_floats(floats_of(results[each], dtype), values)


@pytest.mark.parametrize("kind", ["maximumf", "minimumf"])
def test_a_reduction_keeps_nan(kind):
    inputs, outputs = {"a": "vector<4xf32>", "b": "f32"}, {"r": "f32"}
    text = module(per_thread(f"%r = vector.reduction <{kind}>, %a, %b : vector<4xf32> into f32", inputs, outputs))
    # LLVM folds no float reduction. The manual of gfx12 has `v_maximum` return a NaN operand, and `v_max_num` drop it.
    used = {name for name in mnemonics(build(text, "gfx1201")) if name.startswith(("v_max", "v_min"))}
    assert used and all(name.startswith(f"v_{kind[:-1]}") for name in used)
    dropping = build(text.replace(kind, kind[:3] + "numf"), "gfx1201")
    assert f"v_{kind[:3]}3_num_f32" in mnemonics(dropping)


@pytest.mark.parametrize(("flags", "tests_for_nan"), [("", True), ("fastmath<nnan>", False)])
def test_only_a_promise_of_no_nan_drops_the_test_for_one(flags, tests_for_nan):
    text = module(per_thread(f"%r = arith.maximumf %a, %b {flags} : f32", {"a": "f32", "b": "f32"}, {"r": "f32"}))
    assert ("v_cmp_o_f32" in mnemonics(build(text))) == tests_for_nan


def test_bf16_exp_and_log():
    kind, values = "vector<4xbf16>", np.array([0.5, 1, 3, 20], ml_dtypes.bfloat16)
    body = f"%e = math.exp %a : {kind}\n%l = math.log %a : {kind}"
    results = folded(body, {"a": (kind, values)}, {"e": kind, "l": kind})
    assert_same_floats(floats_of(results["e"], values.dtype), np.exp(values))
    assert_same_floats(floats_of(results["l"], values.dtype), np.log(values))


def test_functions_that_need_no_device_library():
    kind, values = "vector<4xf32>", np.array([0.25, 1, 4, 64], np.float32)
    expected = {"exp2": np.exp2, "log2": np.log2, "floor": np.floor, "ceil": np.ceil}
    body = "\n".join(f"%{name} = math.{name} %a : {kind}" for name in expected)
    results = folded(body, {"a": (kind, values)}, dict.fromkeys(expected, kind))
    for name, function in expected.items():
        np.testing.assert_allclose(floats_of(results[name], np.float32), function(values), rtol=1e-7)


def test_rsqrt_is_the_device_librarys():
    def code(line, *symbols):
        return build(module(*symbols, per_thread(line, {"a": "f32"}, {"r": "f32"}))).assembly.partition("s_endpgm")[0]

    library = code("%r = llvm.call @__ocml_rsqrt_f32(%a) : (f32) -> f32", "llvm.func @__ocml_rsqrt_f32(f32) -> f32")
    assert code("%r = math.rsqrt %a : f32") == library
    assert "v_rsq_f32" in library


@pytest.mark.parametrize(("name", "instruction"), [("exp2", "v_exp_f32"), ("rsqrt", "v_rsq_f32")])
@pytest.mark.parametrize(("flags", "is_bare"), [("fast", True), ("afn", True), ("contract", False)])
def test_an_approximation_is_one_instruction(name, instruction, flags, is_bare):
    text = module(per_thread(f"%r = math.{name} %a fastmath<{flags}> : f32", {"a": "f32"}, {"r": "f32"}))
    assert ([each for each in mnemonics(build(text)) if each.endswith("f32")] == [instruction]) == is_bare


@pytest.mark.parametrize("name", FLOATS)
def test_clamp(name):
    kind, dtype = f"vector<5x{name}>", FLOATS[name]
    inputs = {"a": [-INF, -0.5, 7, 2, NAN], "low": [-1] * 5, "high": [2] * 5}
    inputs = {key: (kind, np.array(values, dtype)) for key, values in inputs.items()}
    result = folded(f"%r = math.clampf %a to [%low, %high] : {kind}", inputs, {"r": kind})["r"]
    assert_same_floats(floats_of(result, dtype), [-1, -0.5, 2, 2, -1])


@pytest.mark.parametrize("width", [8, 32, 64])
def test_integer_power(width):
    pairs = [(0, 0), (0, 3), (2, 6), (-3, 3), (3, 127), (7, 0), (2, -1), (1, -5), (-1, -5), (-1, -4), (-2, -3)]
    kind = f"vector<{len(pairs)}xi{width}>"
    bases, exponents = np.array(pairs, f"i{width // 8}").T.copy()
    result = folded(f"%r = math.ipowi %a, %b : {kind}", {"a": (kind, bases), "b": (kind, exponents)}, {"r": kind})
    assert result["r"].tolist() == [int(base**exponent) % 2**width for base, exponent in pairs]


def test_classes_of_numbers():
    kind, flags, values = "vector<7xf32>", "vector<7xi1>", np.array([0, 1e-40, -2, 3, INF, -INF, NAN], np.float32)
    body = f"%inf = math.isinf %a : {kind}\n%normal = math.isnormal %a : {kind}"
    results = folded(body, {"a": (kind, values)}, {"inf": flags, "normal": flags})
    assert results["inf"].tolist() == np.isinf(values).tolist()
    assert results["normal"].tolist() == [0, 0, 1, 1, 0, 0, 0]


def test_sincos_is_sin_and_cos():
    def code(body):
        return build(module(per_thread(body, {"a": "f64"}, {"s": "f64", "c": "f64"}))).code_object

    assert code("%s, %c = math.sincos %a : f64") == code("%s = math.sin %a : f64\n%c = math.cos %a : f64")


@pytest.mark.parametrize("arch", FAMILIES)
def test_what_the_rules_build_has_instructions_on_every_family(arch):
    lines = ["arith.maximumf %a, %b", "arith.minimumf %a, %b", "math.clampf %a to [%b, %c]"]
    kernels = []
    for name in FLOATS:
        kind = f"vector<3x{name}>"
        body = "".join(f"%r{number} = {line} : {kind}\n" for number, line in enumerate(lines))
        body += f"%most = vector.reduction <maximumf>, %a : {kind} into {name}\n%inf = math.isinf %a : {kind}\n"
        body += f"%e = math.{'exp' if name == 'bf16' else 'floor'} %a : {kind}"
        outputs = {**dict.fromkeys(("r0", "r1", "r2", "e"), kind), "most": name, "inf": "vector<3xi1>"}
        kernels.append(per_thread(body, dict.fromkeys("abc", kind), outputs, name=name))
    compiled = build(module(*kernels), arch, listings=False)
    assert [info(compiled, name).scratch_bytes for name in FLOATS] == [0] * len(FLOATS)


def test_multiply_and_add_fuse_only_when_allowed_and_take_f16_directly_on_gfx9():
    body = "%w = arith.extf %h : f16 to f32\n%m = arith.mulf %w, %a FLAGS : f32\n%r = arith.addf %m, %b FLAGS : f32"
    text = module(per_thread(body, {"h": "f16", "a": "f32", "b": "f32"}, {"r": "f32"}))
    assert "v_fma_mix_f32" in mnemonics(build(text.replace("FLAGS", "fastmath<contract>")))
    assert "v_add_f32" in mnemonics(build(text.replace("FLAGS", "")))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("%r = gpu.subgroup_reduce add %a : (f32) -> f32", "`gpu.subgroup_reduce` is not supported. .*gpu.shuffle"),
        ("%r, %valid = gpu.rotate %a, 1, 64 : f32", "`gpu.rotate` is not supported"),
        ("%r = gpu.all_reduce maximumf %a uniform {} : (f32) -> f32", "would drop a NaN"),
        ("%r = arith.flush_denormals %a : f32", "`arith.flush_denormals` is not supported"),
        ('cf.assert %c, "no"', "`cf.assert` is not supported"),
        ("%i = gpu.cluster_id x", "rocdl.cluster"),
        ("%m = memref.alloc() : memref<4xf32>", "no heap"),
    ],
)
def test_an_unsupported_operation_is_refused_at_its_line(line, words):
    store = "llvm.store %r, %p : f32, !llvm.ptr<1>" * line.startswith("%r")
    with pytest.raises(ToolchainError, match=f"user.py:7: .*{words}") as caught:
        build(module(kernel(f"{line} {HERE}\n{store}", args="%p: !llvm.ptr<1>, %a: f32, %c: i1")))
    assert caught.value.locations == (("user.py", 7),)
