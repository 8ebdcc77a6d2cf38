"""What compilers rarely emit from plain C, or reach only with rare values. The judges are NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

from flydsl.targets import get_target
from support.disassembly import assert_decoder_agrees
from support.emulator import clang, hip

CHIPS = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"]
C_TYPES = {"uint8": "u8", "uint16": "u16", "uint32": "u32", "uint64": "u64", "int32": "i32"}
C_TYPES |= {f"float{bits}": f"f{bits}" for bits in (16, 32, 64)}


def evaluate(arch, expression, dtype, *inputs, options=(), before=""):
    """Compute a C expression of `a`, `b`, `c` and the index `i`, in one thread for each element."""
    out = np.zeros(len(inputs[0]), dtype)
    names = [(C_TYPES[array.dtype.name], name) for array, name in zip(inputs, "abc", strict=False)]
    source = f"""{before}
        KERNEL k(GLOBAL {C_TYPES[out.dtype.name]}* out, {", ".join(f"GLOBAL {kind}* {x}_" for kind, x in names)}) {{
          u32 i = BLOCK * 64 + THREAD;
          {"".join(f"{kind} {name} = {name}_[i];" for kind, name in names)}
          out[i] = {expression};
        }}"""
    image = clang.compile_c(source, arch, *options)
    hip.run(image, arch, out, *inputs, grid=len(out) // 64)
    assert_decoder_agrees(image, arch)
    return out


def any_floats(dtype, count, seed):
    """Numbers of every exponent, many of them at the ends of the range or with few bits."""
    rng, facts = np.random.default_rng(seed), np.finfo(dtype)
    low, high = facts.minexp - facts.nmant - 1, facts.maxexp + 1
    choices = [
        rng.integers(*bounds, count) for bounds in ((low, high), (low, facts.minexp + 3), (high - 5, high), (-3, 3))
    ]
    mantissas = np.where(rng.random(count) < 0.3, rng.integers(-8, 9, count) / 8, rng.uniform(-1, 1, count))
    with np.errstate(all="ignore"):
        return np.ldexp(mantissas, np.choose(rng.integers(0, 4, count), choices)).astype(dtype)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_division_and_roots_round_correctly_everywhere(arch, dtype):
    a, b = any_floats(dtype, 1 << 16, 0), any_floats(dtype, 1 << 16, 1)
    with np.errstate(all="ignore"):
        assert_same(evaluate(arch, "a / b", dtype, a, b), a / b)
        assert_same(evaluate(arch, "__builtin_elementwise_sqrt(a)", dtype, a, options=("-fno-math-errno",)), np.sqrt(a))


def test_a_fused_half_rounds_once():
    a, b, c = (any_floats(np.float16, 1 << 16, seed) for seed in range(3))
    with np.errstate(all="ignore"):
        expected = (a.astype(np.float64) * b + c).astype(np.float16)
    assert_same(evaluate("gfx1100", "__builtin_fmaf16(a, b, c)", np.float16, a, b, c), expected)


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
@pytest.mark.parametrize("mode", [1, 2, 3])
def test_rounding_modes(arch, mode):
    a, b = np.random.default_rng(0).standard_normal((2, 256), np.float32)
    exact = a.astype(np.float64) * b
    nearest = exact.astype(np.float32)
    goal = [np.inf, -np.inf, 0][mode - 1]
    wrong_side = abs(nearest) > abs(exact) if goal == 0 else np.sign(exact - nearest) == np.sign(goal)
    code = f'"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), {mode}\\n v_mul_f32 %0, %0, %1" : "+v"(a) : "v"(b)'
    product = evaluate(arch, f"({{ __asm__({code}); a; }})", np.float32, a, b)
    assert_same(product, np.where(wrong_side, np.nextafter(nearest, np.float32(goal)), nearest))


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
def test_a_kernel_can_flush_denormals(arch):
    def flushed(x):
        return np.where(abs(x) < np.finfo(np.float32).tiny, np.copysign(np.float32(0), x), x)

    a, b = any_floats(np.float32, 4096, 0), any_floats(np.float32, 4096, 1)
    with np.errstate(all="ignore"):
        expected = flushed(flushed(a) * flushed(b))
    assert_same(evaluate(arch, "a * b", np.float32, a, b, options=("-fdenormal-fp-math=preserve-sign",)), expected)


@pytest.mark.parametrize(
    ("arch", "name", "dtype"),
    [
        ("gfx942", "fp8", ml_dtypes.float8_e4m3fnuz),
        ("gfx942", "bf8", ml_dtypes.float8_e5m2fnuz),
        ("gfx950", "fp8", ml_dtypes.float8_e4m3fn),
        ("gfx1201", "bf8", ml_dtypes.float8_e5m2),
    ],
)
def test_eight_bit_floats(arch, name, dtype):
    codes = np.arange(256, dtype=np.uint32)
    for byte in (1, 2):
        widened = evaluate(arch, f"__builtin_amdgcn_cvt_f32_{name}(a, {byte})", np.float32, codes << 8 * byte)
        assert_same(widened, codes.astype(np.uint8).view(dtype).astype(np.float32))
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
    packed = evaluate(arch, f"__builtin_amdgcn_cvt_pk_{name}_f32(1, a, 0x1234, 1)", np.uint32, x)
    assert (packed & 0xFFFF == 0x1234).all()
    with np.errstate(all="ignore"):
        assert_same((packed >> 24).astype(np.uint8).view(dtype).astype(np.float32), x.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("byte", range(4))
def test_scaled_conversions(byte):
    rng, prefix = np.random.default_rng(byte), "__builtin_amdgcn_cvt_scalef32_"
    words, scales = rng.integers(0, 2**32, 256, np.uint32), np.exp2(rng.integers(-3, 4, 256)).astype(np.float32)
    codes = (words >> 8 * byte).astype(np.uint8)
    widened = evaluate("gfx950", f"{prefix}f32_fp8(a, b, {byte})", np.float32, words, scales)
    assert_same(widened, codes.view(ml_dtypes.float8_e4m3fn).astype(np.float32) * scales)
    widened = evaluate("gfx950", f"{prefix}pk_f32_fp4(a, b, {byte})[1]", np.float32, words, scales)
    assert_same(widened, (codes >> 4).view(ml_dtypes.float4_e2m1fn).astype(np.float32) * scales)
    x = rng.integers(-40, 40, 256).astype(np.float32) / 4
    packed = evaluate("gfx950", f"{prefix}pk_fp4_f32(c, 0, a, b, {byte})", np.uint32, x, scales, words)
    nibbles = (x / scales).astype(ml_dtypes.float4_e2m1fn).view(np.uint8).astype(np.uint32)
    np.testing.assert_array_equal(packed, words & ~np.uint32(255 << 8 * byte) | nibbles << 8 * byte + 4)


@pytest.mark.parametrize(("arch", "options"), [*((arch, ()) for arch in CHIPS), ("gfx1100", ("-mwavefrontsize64",))])
def test_the_scan_that_llvm_builds_from_lane_operations(arch, options):
    a = np.random.default_rng(0).integers(1, 1000, 64, np.uint32)
    expression = "a % 3 ? __atomic_fetch_add(b_, a, __ATOMIC_RELAXED) : 0"
    options = (*options, "-mllvm", "-amdgpu-atomic-optimizer-strategy=DPP")
    total, taken = np.zeros(64, np.uint32), np.where(a % 3, a, 0)
    before = evaluate(arch, expression, np.uint32, a, total, options=options)
    np.testing.assert_array_equal(before, np.where(a % 3, np.cumsum(taken) - taken, 0))
    assert total[0] == taken.sum()


@pytest.mark.parametrize("arch", CHIPS)
def test_a_buffer_checks_each_word(arch):
    data, flags = np.arange(1, 257, dtype=np.uint32), get_target(arch).family.buffer_flags
    buffer = f"__builtin_amdgcn_make_buffer_rsrc((void*)a_, 0, 4 * 42, {flags})"
    load = f"__builtin_reduce_add(__builtin_amdgcn_raw_buffer_load_b128({buffer}, 16 * i, 0, 0))"
    expected = np.where(data <= 42, data, 0).reshape(64, 4).sum(1)
    np.testing.assert_array_equal(evaluate(arch, load, np.uint32, data[:64].copy()), expected)
    target = np.zeros(64, np.uint32)
    evaluate(
        arch,
        f"(__builtin_amdgcn_raw_buffer_store_b128((VECTOR(u32, 4))7, {buffer}, 16 * i, 0, 0), 0)",
        np.uint32,
        target,
    )
    np.testing.assert_array_equal(target, np.where(np.arange(64) < 42, 7, 0))


def test_rdna_does_not_clip_when_the_descriptor_says_not_to():
    data = np.arange(64, dtype=np.uint32)
    buffer = "__builtin_amdgcn_make_buffer_rsrc((void*)a_, 0, 4, 0x21027000)"
    load = f"__builtin_amdgcn_raw_buffer_load_b32({buffer}, 4 * i, 0, 0)"
    np.testing.assert_array_equal(evaluate("gfx1100", load, np.uint32, data), data)


@pytest.mark.parametrize("arch", CHIPS)
def test_calls_tables_and_hidden_arguments(arch):
    before = """
        static u32 triangle(u32 n) { volatile u32 own = n; return n ? triangle(n - 1) + own : 0; }
        static u32 square(u32 n) { return n * n; }
        static u32 (*const volatile functions[])(u32) = {triangle, square};"""
    a = np.arange(192, dtype=np.uint32) % 11
    sizes = "1000 * __builtin_amdgcn_grid_size_x() + 1000000 * __builtin_amdgcn_workgroup_size_x()"
    out = evaluate(arch, f"functions[i % 2](a) + {sizes}", np.uint32, a, before=before)
    np.testing.assert_array_equal(out, np.where(np.arange(192) % 2, a * a, a * (a + 1) // 2) + 64_192_000)


def test_preloaded_arguments():
    a = np.arange(64, dtype=np.uint32)
    out = evaluate("gfx942", "a * b", np.uint32, a, a + 1, options=("-mllvm", "-amdgpu-kernarg-preload-count=3"))
    np.testing.assert_array_equal(out, a * (a + 1))


@pytest.mark.parametrize("arch", ["gfx908", *CHIPS])
def test_the_ids_of_three_dimensions(arch):
    ids = ", ".join(f"__builtin_amdgcn_{kind}_id_{axis}()" for kind in ("workgroup", "workitem") for axis in "zyx")
    source = f"""KERNEL k(GLOBAL u32 (*out)[3][4][5][6][7]) {{
        u32 id[] = {{{ids}}};
        out[id[0]][id[1]][id[2]][id[3]][id[4]][id[5]] += 1; }}"""
    out = np.zeros((2, 3, 4, 5, 6, 7), np.uint32)
    hip.run(clang.compile_c(source, arch), arch, out, grid=(4, 3, 2), block=(7, 6, 5))
    assert (out == 1).all()


@pytest.mark.parametrize(
    ("arch", "expression", "kind", "signs"),
    [
        ("gfx942", "sdot4(a, b, 5, 0)", np.int8, (1, 1)),
        ("gfx1030", "udot4(a, b, 5, 0)", np.int8, (0, 0)),
        ("gfx1100", "sudot4(1, a, 0, b, 5, 0)", np.int8, (1, 0)),
        ("gfx90a", "sdot2(BITS(VECTOR(i16, 2), a), BITS(VECTOR(i16, 2), b), 5, 0)", np.int16, (1, 1)),
    ],
)
def test_integer_dot_products(arch, expression, kind, signs):
    words = np.random.default_rng(0).integers(0, 2**32, (2, 64), np.uint32)
    a, b = (word.view(kind if sign else np.uint8).reshape(64, -1) for word, sign in zip(words, signs, strict=True))
    expected = (a.astype(np.int64) * b).sum(1) + 5
    np.testing.assert_array_equal(
        evaluate(arch, f"__builtin_amdgcn_{expression}", np.int32, *words), expected.astype(np.int32)
    )


@pytest.mark.parametrize(
    ("call", "dtype"),
    [
        ("sr_pk_fp4_f32(0, (VECTOR(f32, 2))a, b, 2, 1) >> 12", ml_dtypes.float4_e2m1fn),
        ("sr_pk_fp4_bf16(0, (VECTOR(bf16, 2))(bf16)a, b, 2, 3) >> 24 & 15", ml_dtypes.float4_e2m1fn),
        ("sr_pk32_fp6_f16((VECTOR(f16, 32))(f16)a, b, 2)[5] >> 26", ml_dtypes.float6_e2m3fn),
        ("sr_pk32_bf6_f32((VECTOR(f32, 32))a, b, 2)[0] >> 6 & 63", ml_dtypes.float6_e3m2fn),
    ],
)
def test_stochastic_rounding_picks_a_neighbour_without_bias(call, dtype):
    values = np.float32([-3, 0.15625, 1.0625, -4.625, 7.125, 11.5, 0, 8])
    seeds = np.random.default_rng(0).integers(0, 2**32, 8 * 1024, np.uint32)
    codes = evaluate("gfx950", f"__builtin_amdgcn_cvt_scalef32_{call}", np.uint8, values.repeat(1024), seeds)
    grid = np.unique(np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype).astype(float))
    for value, rounded in zip(values / 2, codes.view(dtype).astype(float).reshape(8, -1), strict=True):
        low, high = grid[grid <= value].max(), grid[grid >= value].min()
        assert set(rounded) == {low, high}
        assert abs(rounded.mean() - value) <= (high - low) / 16  # four standard deviations, at most


@pytest.mark.parametrize(("dtype", "load"), [(np.uint16, "b128_v8i16"), (np.uint8, "b64_v2i32")])
def test_transposing_loads_give_wmma_its_columns(dtype, load):
    """Lanes point to runs of 8 along a row. For bytes, neighbouring fours of lanes share their rows."""
    matrix, lane = np.arange(256, dtype=dtype).reshape(16, 16), np.arange(32)
    rows, halves = (lane % 8, lane // 8 % 2) if dtype is np.uint16 else (lane // 8 % 2 * 4 + lane % 4, lane // 4 % 2)
    starts, out = np.uint32(16 * (lane // 16 * 8 + rows) + 8 * halves), np.zeros((32, 8), dtype)
    kind = C_TYPES[matrix.dtype.name]
    source = f"""typedef VECTOR({kind}, 8) Run;
        KERNEL k(GLOBAL Run* out, GLOBAL {kind}* matrix, GLOBAL u32* starts) {{
        GLOBAL void* start = matrix + starts[THREAD];
        out[THREAD] = BITS(Run, __builtin_amdgcn_global_load_tr_{load}(start)); }}"""
    image = clang.compile_c(source, "gfx1201")
    hip.run(image, "gfx1201", out, matrix, starts, block=32)
    np.testing.assert_array_equal(out, np.vstack(np.split(matrix.T, 2, axis=1)))
    assert_decoder_agrees(image, "gfx1201")
