"""Triton's explicit kernels for gfx1250, against NumPy. They pin the data mover, the copies, barriers and clusters."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from flydsl.runtime.sanitizer import sanitize
from support.disassembly import assert_decoder_agrees
from support.emulator import hip
from support.peer import run_peer

FP4, FP8 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn
# Each kernel's types, the blocks of a cluster, and an instruction that it must have.
CASES = [
    ("load_corner", ("*i16", "*i16"), 1, "tensor_load_to_lds"),
    ("store_corner", ("*i32", "*i32"), 1, "tensor_store_from_lds"),
    ("five_axes", ("*i8", "*i8"), 1, "tensor_load_to_lds"),
    ("listed_rows", ("*i64", "*i64", "*i16"), 1, "tensor_store_from_lds"),
    ("listed_rows", ("*i16", "*i16", "*i32"), 1, "tensor_load_to_lds"),
    ("barriers_in_lds", ("*i32", "*i32"), 1, "ds_atomic_async_barrier_arrive_b64"),
    ("masked_copies", ("*i32", "*i32"), 1, "global_store_async_from_lds_b128"),
    ("shared_rows", ("*i32", "*i32"), 4, "cluster_load_async_to_lds_b128"),
    ("transposed_fp4", ("*u8", "*fp8e4nv", "*fp32"), 1, "ds_load_tr4_b64"),
    ("fine_scales", ("*u8", "*u8", "*fp32", "*u8", "*u8"), 1, "v_wmma_scale16_f32_16x16x128_f8f6f4"),
    ("fine_scales", ("*u8", "*u8", "*fp32", "*fp8e4nv", "*fp8e4nv"), 1, "v_wmma_scale16_f32_16x16x128_f8f6f4"),
    ("tall_product", ("*u8", "*u8", "*fp32", "*u8", "*u8"), 1, "v_wmma_scale_f32_32x16x128_f4"),
    ("scaled_widening", ("*fp8e4nv", "*bf16", "*u8"), 1, "v_cvt_scale_pk8_bf16_fp8"),
]


@pytest.fixture(scope="module")
def compiled(pytestconfig):
    script, cache = Path(hip.__file__).with_name("gluon_kernels.py"), pytestconfig.rootpath / "build" / "triton"
    answers = run_peer(script, [case[:3] for case in CASES], env={"TRITON_CACHE_DIR": str(cache)})
    return dict(zip(CASES, answers, strict=True))


def numbers(rng, shape, kind):
    return rng.integers(1, 100, shape, dtype=f"int{kind[2:]}")


def check_load_corner(types, rng, launch):
    x, out = numbers(rng, (20, 40), types[0]), numbers(rng, (16, 32), types[0])
    launch(x, out)
    np.testing.assert_array_equal(out, np.pad(x[8:, 16:], ((0, 4), (0, 8))))


def check_store_corner(types, rng, launch):
    x, out = numbers(rng, (16, 32), types[0]), numbers(rng, (20, 40), types[0])
    expected = out.copy()
    expected[8:, 16:] = x[:12, :24]
    launch(x, out)
    np.testing.assert_array_equal(out, expected)


def check_five_axes(types, rng, launch):
    x, out = numbers(rng, (6, 3, 4, 5, 24), types[0]), numbers(rng, (8, 2, 4, 4, 16), types[0])
    launch(x, out)
    np.testing.assert_array_equal(out, np.pad(x, (0, 8))[1:9, 2:4, 1:5, 2:6, 16:32])


def check_listed_rows(types, rng, launch):
    x, out = numbers(rng, (2, 20, 32), types[0])
    rows = np.array([rng.permutation(24)[:16] for _ in range(2)], f"int{types[2][2:]}")  # some are beyond the end
    rows.sort(axis=1)
    expected = np.pad(out, ((0, 4), (0, 0)))
    expected[rows[1]] = np.pad(x, ((0, 4), (0, 0)))[rows[0]]
    launch(x, out, rows)
    np.testing.assert_array_equal(out, expected[:20])


def check_barriers_in_lds(types, rng, launch):
    x, out = numbers(rng, (4, 16, 32), types[0]), np.zeros((16, 32), np.int32)
    launch(x, out)
    np.testing.assert_array_equal(out, x.sum(0))


def check_masked_copies(types, rng, launch):
    x, out = numbers(rng, (11, 32), types[0]), np.zeros((16, 32), np.int32)
    launch(x, out)
    np.testing.assert_array_equal(out, np.concatenate([x, np.full((3, 32), 7), np.zeros((2, 32))]))


def check_shared_rows(types, rng, launch):
    x, out = numbers(rng, (2, 3, 32, 32), types[0])
    launch(x, out, grid=12)
    np.testing.assert_array_equal(out, 3 * x)


def nibbles(values):
    """Pack pairs of rows."""
    codes = values.view(np.uint8)
    return np.ascontiguousarray(codes[::2] | codes[1::2] << 4)


def check_transposed_fp4(types, rng, launch):
    a, b = rng.integers(-4, 5, (32, 128)).astype(FP4), rng.integers(-4, 5, (128, 32)).astype(FP8)
    out = np.empty((32, 32), np.float32)
    launch(nibbles(a), b, out)
    np.testing.assert_array_equal(out, a.astype(np.float64) @ b.astype(np.float64))


def check_fine_scales(types, rng, launch, block=16):
    a, b = rng.integers(-4, 5, (2, 128, 64)).astype(FP4)  # k first
    scales = rng.choice([0.5, 1, 2, 4] if types[3] == "*u8" else [0.5, 1, 1.5, 3], (2, 64, 128 // block))
    out = np.empty((64, 64), np.float32)
    codes = scales.astype(ml_dtypes.float8_e8m0fnu if types[3] == "*u8" else FP8)
    launch(nibbles(a).T.copy(), nibbles(b), out, *codes)
    left, right = (
        each.astype(np.float64).T * scale.repeat(block, 1) for each, scale in zip((a, b), scales, strict=True)
    )
    np.testing.assert_array_equal(out, left @ right.T)


def check_tall_product(types, rng, launch):
    check_fine_scales(types, rng, launch, block=32)


def check_scaled_widening(types, rng, launch):
    x, out = rng.standard_normal((32, 32)).astype(FP8), np.empty((32, 32), ml_dtypes.bfloat16)
    scales = rng.integers(120, 135, (32, 1), dtype=np.uint8).repeat(32, 1)
    launch(x, out, scales)
    np.testing.assert_array_equal(out.astype(np.float64), x.astype(np.float64) * 2.0 ** (scales - 127.0))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_agrees_with_numpy(case, compiled):
    kernel, types, blocks, mnemonic = case
    image = bytes.fromhex(compiled[case]["image"])

    def launch(*arguments, grid=1):
        scratch = np.uint64(0), np.uint64(0)  # two pointers that Triton appends
        sizes = {"grid": grid, "block": 128, "lds": compiled[case]["lds"], "cluster": blocks}
        with sanitize():
            hip.run(image, "gfx1250", *arguments, *scratch, kernel=kernel, **sizes)

    globals()[f"check_{kernel}"](types, np.random.default_rng(0), launch)
    assert mnemonic in assert_decoder_agrees(image, "gfx1250")
