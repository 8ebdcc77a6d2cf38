"""Sparse matrix instructions against NumPy. docs/contributing/emulator.md names the sources of the operands' places."""

import re

import numpy as np
import pytest

from flydsl.targets import get_target
from support.disassembly import assert_decoder_agrees
from support.emulator import clang, hip


@pytest.mark.parametrize(
    ("arch", "call", "dtype", "runs", "shift"),
    [
        ("gfx942", "smfmac_f32_16x16x32_f16(a, b, c, places, 0, 3)", np.float16, (8, 8), 24),
        ("gfx942", "smfmac_f32_16x16x32_f16(a, b, c, places, 1, 3)", np.float16, (8, 8), 0),
        ("gfx942", "smfmac_i32_16x16x64_i8(a, b, c, places, 0, 1)", np.int8, (16, 16), 16),
        ("gfx950", "smfmac_f32_16x16x64_f16(a, b, c, places, 0, 0)", np.float16, (16, 8), 0),
        ("gfx950", "smfmac_i32_16x16x128_i8(a, b, c, places, 0, 0)", np.int8, (32, 16), 0),
        ("gfx1201", "swmmac_f32_16x16x32_f16_w32(a, b, c, places >> 16)", np.float16, (8, 8), 16),
        ("gfx1170", "swmmac_i32_16x16x32_iu8_w32(1, a, 1, b, c, places, 0)", np.int8, (16, 16), 0),
    ],
)
def test_a_sparse_product(arch, call, dtype, runs, shift):
    """Groups of 16 lanes take turns at `runs` of k: of A and of B."""

    def k_of(index, run):
        return (index // run * (lanes // 16) + group) * run + index % run

    depth = int(re.search(r"16x16x(\d+)", call)[1])
    rng, lanes = np.random.default_rng(0), get_target(arch).family.wave_size
    count, result = 16 * depth // lanes, np.dtype(np.int32 if dtype is np.int8 else np.float32)
    group, row = np.divmod(np.arange(lanes)[:, None], 16)
    a, b = rng.integers(-4, 5, (lanes, count // 2)).astype(dtype), rng.integers(-4, 5, (depth, 16)).astype(dtype)
    pairs = np.sort(rng.permuted(np.tile(np.arange(4), (lanes, 8, 1)), axis=2)[..., :2]).reshape(lanes, 16)
    places = (pairs << 2 * np.arange(16)).sum(1).astype(np.uint32)
    dense, own = np.zeros((16, depth)), np.arange(count // 2) // 2 * 4 + pairs[:, shift // 2 :][:, : count // 2]
    dense[row, k_of(own, runs[0])] = a
    out = rng.integers(-4, 5, (lanes, 256 // lanes)).astype(result)
    expected = out + (dense @ b)[256 // lanes * group + np.arange(256 // lanes), row]
    source = f"""
        typedef VECTOR(i32, {a[0].nbytes // 4}) A;
        typedef VECTOR(i32, {a[0].nbytes // 2}) B;
        typedef VECTOR({result.kind}32, {out.shape[1]}) C;
        KERNEL k(GLOBAL C* out, GLOBAL A* left, GLOBAL B* right, GLOBAL u32* all) {{
          A a = left[THREAD]; B b = right[THREAD]; C c = out[THREAD]; u32 places = all[THREAD];
          out[THREAD] = __builtin_amdgcn_{call};
        }}"""
    image = clang.compile_c(source, arch, "-flax-vector-conversions=all")
    hip.run(image, arch, out, a, b[k_of(np.arange(count), runs[1]), row], places, block=lanes)
    np.testing.assert_array_equal(out, expected)
    assert_decoder_agrees(image, arch)
