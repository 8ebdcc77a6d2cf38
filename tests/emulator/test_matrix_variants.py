"""Rare matrix instructions and modifiers give what NumPy does, or a sibling whose layout test_triton.py has pinned."""

import ml_dtypes
import numpy as np
import pytest

from flydsl.targets import get_target
from support.disassembly import assert_decoder_agrees
from support.emulator import clang, hip

FORMAT_CODES = {ml_dtypes.float6_e2m3fn: 2, ml_dtypes.float6_e3m2fn: 3, ml_dtypes.float4_e2m1fn: 4}


def multiply(arch, call, dtype, count, a, b):
    """Run a builtin on `a` and `b`, which have a row for each lane. Return each lane's `count` results."""
    out = np.zeros((len(a), count), dtype)
    a, b = (np.ascontiguousarray(each).view(np.uint32) for each in (a, b))
    operand = "u32" if a.shape[1] == 1 else f"VECTOR(i32, {a.shape[1]})"
    source = f"""
        typedef {operand} Operand;
        typedef VECTOR({out.dtype.kind}{8 * out.itemsize}, {count}) Result;
        KERNEL k(GLOBAL void* out, GLOBAL void* left, GLOBAL void* right) {{
          Operand a, b;
          __builtin_memcpy(&a, left + THREAD * sizeof a, sizeof a);
          __builtin_memcpy(&b, right + THREAD * sizeof b, sizeof b);
          Result c = 0, d = __builtin_amdgcn_{call};
          __builtin_memcpy(out + THREAD * sizeof d, &d, sizeof d);
        }}"""
    image = clang.compile_c(source, arch, "-flax-vector-conversions=all", *["-mwavefrontsize64"] * (len(a) == 64))
    hip.run(image, arch, out, a, b, block=len(a))
    assert_decoder_agrees(image, arch)
    assert out.any()
    return out


def operands(arch, count):
    lanes = get_target(arch).family.wave_size
    return np.random.default_rng(0).integers(-4, 5, (2, lanes, count))


def packed(codes, bits, width=None):
    """Each row's codes side by side, from the lowest bit."""
    planes = (codes[..., None].astype(np.uint8) >> np.arange(bits, dtype=np.uint8)) & 1
    rows = np.packbits(planes.reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little")
    return np.pad(rows, ((0, 0), (0, 0), (0, (width or rows.shape[-1]) - rows.shape[-1])))


@pytest.mark.parametrize(("arch", "count", "suffix"), [("gfx1100", 16, "w32"), ("gfx1201", 8, "w32_gfx12")])
def test_wmma_of_four_bits_and_with_half_results(arch, count, suffix):
    values, integers = operands(arch, count), f"wmma_i32_16x16x16_iu{{}}_{suffix}(1, a, 1, b, c, 0)"
    expected = multiply(arch, integers.format(8), np.int32, 8, *values.astype(np.int8))
    np.testing.assert_array_equal(multiply(arch, integers.format(4), np.int32, 8, *packed(values, 4)), expected)
    call = f"wmma_f16_16x16x16_f16_{suffix}(a, b, c{', 1' * (count == 16)})"
    halves = multiply(arch, call, np.float16, count, *values.astype(np.float16))
    np.testing.assert_array_equal(halves[:, 1::2] if count == 16 else halves, expected)


def test_wmma_of_twice_the_depth():
    values, call = operands("gfx1201", 16), "wmma_i32_16x16x{}_iu4_w32_gfx12(1, a, 1, b, c, 0)"
    halves = [multiply("gfx1201", call.format(16), np.int32, 8, *packed(half, 4)) for half in np.split(values, 2, 2)]
    np.testing.assert_array_equal(multiply("gfx1201", call.format(32), np.int32, 8, *packed(values, 4)), sum(halves))


@pytest.mark.parametrize("size", [16, 32])
@pytest.mark.parametrize(
    ("arch", "dtype", "depth", "ending"),
    [
        ("gfx942", np.float16, 4, "f16(a, b"),
        ("gfx908", ml_dtypes.bfloat16, 2, "bf16(BITS(VECTOR(i16, 2), a), BITS(VECTOR(i16, 2), b)"),
    ],
    ids=["f16", "bf16"],
)
def test_the_blocks_of_an_mfma_sum_to_the_deeper_product(arch, dtype, depth, ending, size):
    values, blocks, count = operands(arch, depth).astype(dtype), 64 // size, size * size // 64
    call = f"mfma_f32_{size}x{size}x{{}}{ending}, c, 0, 0, 0)"
    apart = multiply(arch, call.format(depth), np.float32, blocks * count, *values)
    together = multiply(arch, call.format(depth * blocks), np.float32, count, *values)
    np.testing.assert_array_equal(sum(np.split(apart, blocks, 1)), together)


def test_scaled_mfma_of_six_bits():
    values, results = operands("gfx950", 32).astype(np.float32), []
    for dtype, code in FORMAT_CODES.items():
        call = f"mfma_scale_f32_16x16x128_f8f6f4(a, b, c, {code}, {code}, 0, 126 + THREAD % 3, 0, 127 + THREAD % 2)"
        codes = packed(values.astype(dtype).view(np.uint8), ml_dtypes.finfo(dtype).bits, 32)
        results.append(multiply("gfx950", call, np.float32, 4, *codes))
    np.testing.assert_array_equal(results[0], results[2])
    np.testing.assert_array_equal(results[1], results[2])


@pytest.mark.parametrize("arch", ["gfx1100", "gfx1201"])
def test_wmma_in_a_wave_of_64(arch):
    """The places are those that AMD's matrix instruction calculator gives."""
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 16, 16)).astype(np.float16)
    quarter, position = np.divmod(np.arange(64)[:, None], 16)
    if arch == "gfx1100":
        suffix, depths, rows = "w64", np.arange(16), 4 * np.arange(4) + quarter
    else:
        suffix, depths, rows = "w64_gfx12", 4 * quarter + np.arange(4), np.array([0, 8, 4, 12])[quarter] + np.arange(4)
    call = f"wmma_f32_16x16x16_f16_{suffix}(a, b, c)"
    out = multiply(arch, call, np.float32, 4, a[position, depths], b[depths, position])
    np.testing.assert_array_equal(out, (a @ b)[rows, position])


@pytest.mark.parametrize(
    ("cbsz", "abid", "blgp", "from_a", "from_b"),
    [
        (1, 1, 0, [1, 1, 3, 3], [0, 1, 2, 3]),
        (2, 2, 0, [2, 2, 2, 2], [0, 1, 2, 3]),
        (0, 0, 1, [0, 1, 2, 3], [0, 1, 0, 1]),
        (0, 0, 2, [0, 1, 2, 3], [2, 3, 2, 3]),
        (0, 0, 3, [0, 1, 2, 3], [1, 2, 3, 0]),
        (0, 0, 6, [0, 1, 2, 3], [2, 2, 2, 2]),
    ],
)
def test_an_mfma_takes_each_block_from_where_its_modifiers_say(cbsz, abid, blgp, from_a, from_b):
    """The blocks are those that AMD's matrix instruction calculator gives."""
    a, b = operands("gfx942", 1).astype(np.float32).reshape(2, 4, 16)
    call = f"mfma_f32_16x16x1f32(BITS(f32, a), BITS(f32, b), c, {cbsz}, {abid}, {blgp})"
    out = multiply("gfx942", call, np.float32, 16, a.reshape(64, 1), b.reshape(64, 1))
    blocks = out.reshape(4, 16, 4, 4).transpose(2, 0, 3, 1).reshape(4, 16, 16)
    np.testing.assert_array_equal(blocks, a[from_a, :, None] * b[from_b, None, :])
