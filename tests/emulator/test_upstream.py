"""Upstream FlyDSL 0.5.0 runs with the emulator as its HIP library, and its matrix atoms agree with NumPy."""

import itertools
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

from flydsl.runtime import native
from support.disassembly import assert_decoder_agrees
from support.emulator import hip
from support.peer import peer_python, run_peer

FLOATS = {
    "Float32": np.float32, "Float16": np.float16, "BFloat16": ml_dtypes.bfloat16,
    "Float8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz, "Float8E4M3FN": ml_dtypes.float8_e4m3fn,
    "Float8E5M2": ml_dtypes.float8_e5m2, "Float6E2M3FN": ml_dtypes.float6_e2m3fn,
    "Float6E3M2FN": ml_dtypes.float6_e3m2fn, "Float4E2M1FN": ml_dtypes.float4_e2m1fn,
}  # fmt: skip
HALVES, BYTES = ("Float16", "BFloat16"), ("Float8E4M3FN", "Float8E5M2")
NARROW = ("Float6E2M3FN", "Float6E3M2FN", "Float4E2M1FN")


class Atom(NamedTuple):
    unit: str
    size: int
    k: int
    left: str
    right: str
    signs: tuple = ()  # of integers


def mfmas(kind, each):
    """Both sizes, with `each` elements in a lane."""
    signs = (True, True) if kind == "Int8" else ()
    return [Atom("MFMA", size, 64 * each // size, kind, kind, signs) for size in (16, 32)]


def integer_wmmas(kind, k):
    return [Atom("WMMA", 16, k, kind, kind, signs) for signs in ((True, False), (False, True))]


WMMAS = [*(Atom("WMMA", 16, 16, kind, kind) for kind in HALVES), *integer_wmmas("Int8", 16), *integer_wmmas("Int4", 16)]
# Upstream's layouts do not pair an operand of 8 bits with a narrower one. test_triton.py has that pair.
SCALED = [BYTES, BYTES[::-1], *zip(NARROW, NARROW[1:] + NARROW[:1], strict=True)]
ATOMS = {
    "gfx90a": mfmas("BFloat16", 2),
    "gfx942": [*mfmas("Float32", 1), *mfmas("Float16", 4), *mfmas("BFloat16", 4), *mfmas("Int8", 8),
               *mfmas("Float8E4M3FNUZ", 8)],
    "gfx950": [*mfmas("Float16", 8), *mfmas("BFloat16", 8), *mfmas("Float8E4M3FN", 8),
               *(Atom("MFMA_Scale", size, 2048 // size, *pair) for size in (16, 32) for pair in SCALED)],
    "gfx1100": WMMAS,
    "gfx1201": [*WMMAS, *integer_wmmas("Int4", 32),
                *(Atom("WMMA", 16, 16, *pair) for pair in itertools.product(BYTES, BYTES))],
    "gfx1250": [Atom("WMMA", 16, 4, "Float32", "Float32"), Atom("WMMA", 16, 32, "BFloat16", "BFloat16"),
                Atom("WMMA", 16, 64, *BYTES[::-1]), Atom("WMMA", 16, 128, *BYTES), integer_wmmas("Int8", 64)[0],
                Atom("WMMAScale", 16, 128, *BYTES), Atom("WMMAScale", 16, 128, *NARROW[:2]),
                Atom("WMMAScale", 16, 128, *NARROW[1:])],
}  # fmt: skip


def operand(rng, atom, side):
    """A matrix's values and their codes. Integers take their whole range; floats are such that every sum is exact."""
    kind, shape = (atom.left, atom.right)[side], (atom.size, atom.k)
    if atom.signs:
        count = 256 if kind == "Int8" else 16
        values = rng.integers(count, size=shape) - count // 2 * atom.signs[side]
        return values, values % count
    values = (rng.integers(-24, 25, shape) / 4).astype(FLOATS[kind])
    return values.astype(np.float64), values.view(f"u{values.itemsize}")


def launch_with_upstream(arch, atoms, folder):
    """Yield what each atom gave, what NumPy gives, and the code object."""
    for name in ("libamdhip64.so.7", "libamdhip64.so"):
        (folder / name).symlink_to(native.installed_library("emulator"))
    rng, requests, expected = np.random.default_rng(0), [], []
    for atom in atoms:
        (a, a_codes), (b, b_codes) = operand(rng, atom, 0), operand(rng, atom, 1)
        c = rng.integers(-4, 5, (atom.size, atom.size))
        requests.append((*atom, [each.tolist() for each in (a_codes, b_codes, c)]))
        expected.append(a @ b.T * (2 if atom.unit.endswith("Scale") else 1) + c)
    settings = {"ARCH": arch, "FLYDSL_GPU_ARCH": arch, "FLYDSL_RUNTIME_ENABLE_CACHE": "0", "FLYDSL_SANITIZE": "1"}
    script = Path(hip.__file__).with_name("upstream_products.py")
    answers = run_peer(script, requests, env={"LD_LIBRARY_PATH": str(folder), **settings})
    for answer, product in zip(answers, expected, strict=True):
        yield answer["result"], product, bytes.fromhex(answer["image"])


@pytest.mark.parametrize("arch", ATOMS)
def test_matrix_atoms(arch, tmp_path):
    peer_python()
    runs = launch_with_upstream(arch, ATOMS[arch], tmp_path)
    for atom, (result, expected, image) in zip(ATOMS[arch], runs, strict=True):
        np.testing.assert_array_equal(result, expected, err_msg=str(atom))
        shape = f"_{atom.size}x{atom.size}x{atom.k}"
        assert any(shape in name for name in assert_decoder_agrees(image, arch)), atom
