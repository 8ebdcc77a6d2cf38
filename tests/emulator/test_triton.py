"""Kernels from Triton, which are right on hardware, against NumPy. They pin the register layouts of the matrices."""

import itertools
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

from flydsl.runtime.sanitizer import sanitize
from flydsl.targets import get_target
from support.disassembly import assert_decoder_agrees
from support.emulator import hip
from support.peer import run_peer

DTYPES = {
    "fp64": np.float64, "fp32": np.float32, "fp16": np.float16, "bf16": ml_dtypes.bfloat16, "i8": np.int8,
    "i32": np.int32, "fp8e4nv": ml_dtypes.float8_e4m3fn, "fp8e5": ml_dtypes.float8_e5m2,
    "fp8e4b8": ml_dtypes.float8_e4m3fnuz, "fp8e5b16": ml_dtypes.float8_e5m2fnuz,
    "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e2m1": ml_dtypes.float4_e2m1fn,
}  # fmt: skip
FNUZ, OCP = ("fp8e4b8", "fp8e5b16"), ("fp8e4nv", "fp8e5")


class Case(NamedTuple):
    kernel: str
    arch: str
    types: tuple
    constants: tuple = ()
    options: tuple = ()
    mnemonic: str = ""  # the start of one that the code must have

    def __str__(self):
        return "-".join(map(str, (self.kernel, self.arch, *self.types[:2], *(value for _, value in self.constants))))


def dot(arch, a, b=None, shape=(16, 16, 64), precision="ieee"):
    result = {"i8": "i32", "fp64": "fp64"}.get(a, "fp32")
    constants = (*zip("MNK", shape, strict=True), ("PRECISION", precision))
    size = shape[0] if shape[0] == shape[1] else 0
    options = (("num_warps", 1), ("matrix_instr_nonkdim", size))
    unit = "v_mfma" if get_target(arch).family.matrix == "mfma" else "v_wmma"
    return Case("dot", arch, (f"*{a}", f"*{b or a}", f"*{result}"), constants, options, f"{unit}_")


def cases():
    for arch, shape in itertools.product(("gfx908", "gfx90a", "gfx942", "gfx950"), ((16, 16, 64), (32, 32, 32))):
        yield from (dot(arch, kind, shape=shape) for kind in ("fp32", "fp16", "bf16", "i8"))
        if arch in ("gfx942", "gfx950"):
            kinds = FNUZ if arch == "gfx942" else OCP
            yield from (dot(arch, a, b, shape[:2] + (32,)) for a, b in itertools.product(kinds, kinds))
        if arch == "gfx942":
            yield dot(arch, "fp32", shape=shape, precision="tf32")
    for arch, shape in (("gfx908", (4, 64, 64)), ("gfx942", (4, 64, 64)), ("gfx942", (64, 4, 64))):
        yield from (dot(arch, kind, shape=shape) for kind in ("fp32", "fp16", "bf16", "i8"))
    yield dot("gfx90a", "bf16", shape=(4, 64, 64))
    yield from (dot("gfx950", *OCP, shape=(size, size, 2048 // size)) for size in (16, 32))
    yield from (dot(arch, "fp64", shape=(16, 16, 16)) for arch in ("gfx90a", "gfx942"))
    for arch in ("gfx1100", "gfx1170", "gfx1201"):
        yield from (dot(arch, kind, shape=(16, 16, 32)) for kind in ("fp16", "bf16", "i8"))
    yield from (dot(*each, (16, 16, 32)) for each in itertools.product(("gfx1170", "gfx1201"), OCP, OCP))
    for size, (a, b) in itertools.product((16, 32), (("e4m3", "e5m2"), ("e2m1", "e2m1"), ("e4m3", "e2m1"))):
        options = (("num_warps", 2), ("matrix_instr_nonkdim", size))
        types, constants = ("*u8", "*u8", "*fp32", "*u8", "*u8"), (("A", a), ("B", b))
        yield Case("scaled_dot", "gfx950", types, constants, options, f"v_mfma_scale_f32_{size}")
    for arch, kind, mnemonic in (
        ("gfx942", "fp16", "v_mfma"),
        ("gfx950", "fp16", "ds_read_b64_tr_b16"),
        ("gfx950", "fp8e4nv", "ds_read_b64_tr_b8"),
        ("gfx1100", "bf16", "v_wmma"),
        ("gfx1201", "fp16", "v_wmma"),
    ):
        yield Case("gemm", arch, (f"*{kind}", f"*{kind}", "*fp32", "i32", "i32", "i32"), mnemonic=mnemonic)
    for arch in ("gfx90a", "gfx950", "gfx1100", "gfx1201"):
        yield Case("rows", arch, ("*fp32", "*fp32", "*fp32", "*i32", "*fp32", "i32"))
    for arch, kinds in (("gfx942", FNUZ), ("gfx950", (*OCP, "bf16")), ("gfx1170", OCP), ("gfx1201", OCP)):
        yield from (Case("convert", arch, ("*fp32", f"*{kind}", "*fp32"), mnemonic="v_cvt_") for kind in kinds)
    yield from gfx1250_cases()


def gfx1250_cases():
    arch = "gfx1250"
    yield from (dot(arch, kind, shape=(16, 16, 64)) for kind in ("fp32", "fp16", "bf16", "i8"))
    yield from (dot(arch, *pair, (16, 16, k)) for pair, k in ((OCP, 64), (OCP[::-1], 128)))
    for a, b in (("e4m3", "e5m2"), ("e2m1", "e2m1"), ("e4m3", "e2m1")):
        types, constants = ("*u8", "*u8", "*fp32", "*u8", "*u8"), (("A", a), ("B", b))
        yield Case("scaled_dot", arch, types, constants, (("num_warps", 1),), "v_wmma_scale_f32")
    for kind, mnemonic in (("fp16", "ds_load_tr16_b128"), ("fp8e4nv", "ds_load_tr8_b64")):
        yield Case("gemm", arch, (f"*{kind}", f"*{kind}", "*fp32", "i32", "i32", "i32"), mnemonic=mnemonic)
    yield Case("rows", arch, ("*fp32", "*fp32", "*fp32", "*i32", "*fp32", "i32"))
    yield from (Case("convert", arch, ("*fp32", f"*{kind}", "*fp32"), mnemonic="v_cvt_") for kind in OCP)


CASES = list(cases())


@pytest.fixture(scope="module")
def compiled(pytestconfig):
    requests = [
        (case.kernel, case.arch, get_target(case.arch).family.wave_size, case.types, *map(dict, case[3:5]))
        for case in CASES
    ]
    script = Path(hip.__file__).with_name("triton_kernels.py")
    answers = run_peer(script, requests, env={"TRITON_CACHE_DIR": str(pytestconfig.rootpath / "build" / "triton")})
    return dict(zip(CASES, answers, strict=True))


def small_numbers(rng, shape, kind):
    """Whole numbers that every format holds, so that every sum is exact."""
    return rng.integers(-4, 5, shape).astype(np.float32).astype(DTYPES[kind.lstrip("*")])


def check_dot(case, rng, launch):
    m, n, k, _ = (value for _, value in case.constants)
    a, b, c = map(small_numbers, [rng] * 3, ((m, k), (k, n), (m, n)), case.types)
    expected = a.astype(np.float64) @ b.astype(np.float64) + c
    launch(a, b, c)
    np.testing.assert_array_equal(c, expected)


def check_scaled_dot(case, rng, launch):
    operands, values, scales = [], [], rng.integers(125, 130, (2, 32, 4), dtype=np.uint8)
    for (_, kind), scale in zip(case.constants, scales, strict=True):
        matrix = small_numbers(rng, (32, 128), kind)
        values.append(matrix.astype(np.float64) * np.repeat(2.0 ** (scale - 127.0), 32, axis=1))
        codes = matrix.view(np.uint8)
        operands.append(codes[:, ::2] | codes[:, 1::2] << 4 if kind == "e2m1" else codes)
    c = np.empty((32, 32), np.float32)
    launch(operands[0], operands[1].T.copy(), c, *scales)
    np.testing.assert_array_equal(c, values[0] @ values[1].T)


def check_gemm(case, rng, launch):
    m, n, k = 80, 112, 192
    a, b = (small_numbers(rng, shape, case.types[0]) for shape in ((m, k), (k, n)))
    c = np.empty((m, n), np.float32)
    launch(a, b, c, *np.int32([m, n, k]), grid=(2, 2))
    np.testing.assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64))


def check_rows(case, rng, launch):
    x = rng.standard_normal((5, 424), np.float32) * 3
    softmax, sums, largest, counts = np.empty_like(x), np.empty_like(x), np.empty(5, np.int32), np.zeros(8, np.float32)
    launch(x, softmax, sums, largest, counts, np.int32(424), grid=5)
    exact = x.astype(np.float64)
    np.testing.assert_allclose(softmax, np.exp(exact) / np.exp(exact).sum(1, keepdims=True), rtol=1e-5)
    np.testing.assert_allclose(sums, np.cumsum(np.sin(exact) + np.log(abs(exact)), 1), atol=2e-4)
    np.testing.assert_array_equal(largest, x.argmax(1))
    np.testing.assert_array_equal(counts, (x > 0).reshape(-1, 8).sum(0))


def check_convert(case, rng, launch):
    x = (rng.integers(-64, 64, 1024) * 2.0 ** rng.integers(-22, 2, 1024)).astype(np.float32)  # with many ties
    narrow, wide = np.empty(1024, DTYPES[case.types[1][1:]]), np.empty_like(x)
    launch(x, narrow, wide)
    np.testing.assert_array_equal(narrow.view(np.uint8), x.astype(narrow.dtype).view(np.uint8))
    np.testing.assert_array_equal(wide, narrow.astype(np.float32))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_agrees_with_numpy(case, compiled):
    code = compiled[case]
    image = bytes.fromhex(code["image"])

    def launch(*arguments, grid=1):
        scratch = np.uint64(0), np.uint64(0)  # two pointers that Triton appends
        with sanitize():
            hip.run(
                image,
                case.arch,
                *arguments,
                *scratch,
                kernel=case.kernel,
                grid=grid,
                block=code["block"],
                lds=code["lds"],
            )

    globals()[f"check_{case.kernel}"](case, np.random.default_rng(0), launch)
    assert any(name.startswith(case.mnemonic) for name in assert_decoder_agrees(image, case.arch))
