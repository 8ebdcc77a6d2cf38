"""Upstream FlyDSL 0.5.0 runs with the emulator as its HIP library, and its matrix atoms agree with NumPy."""

from pathlib import Path

import numpy as np
import pytest

from flydsl.runtime import native
from flydsl.targets import get_target
from support.emulator import hip
from support.peer import peer_python, run_peer

# (size, k, element, result)
HALVES = ("Float16", "BFloat16")
ATOMS = {
    "gfx942": [
        (16, 4, "Float32", "Float32"), (32, 2, "Float32", "Float32"),
        (16, 32, "Int8", "Int32"), (32, 16, "Int8", "Int32"),
        (16, 32, "Float8E4M3FNUZ", "Float32"), (32, 16, "Float8E4M3FNUZ", "Float32"),
        *((size, 256 // size, kind, "Float32") for size in (16, 32) for kind in HALVES),
    ],
    "gfx950": [(size, 512 // size, kind, "Float32") for size in (16, 32) for kind in (*HALVES, "Float8E4M3FN")],
    "gfx1100": [(16, 16, "Int8", "Int32"), *((16, 16, kind, "Float32") for kind in HALVES)],
    "gfx1201": [(16, 16, "Int8", "Int32"), *((16, 16, kind, "Float32") for kind in (*HALVES, "Float8E4M3FN"))],
}  # fmt: skip


@pytest.mark.parametrize("arch", ATOMS)
def test_matrix_atoms(arch, tmp_path):
    peer_python()
    for name in ("libamdhip64.so.7", "libamdhip64.so"):
        (tmp_path / name).symlink_to(native.installed_library("emulator"))
    rng, unit = np.random.default_rng(0), "WMMA" if get_target(arch).family.radeon else "MFMA"
    inputs = [[rng.integers(-4, 5, (size, width)) for width in (k, k, size)] for size, k, *_ in ATOMS[arch]]
    requests = [(unit, *atom, [each.tolist() for each in abc]) for atom, abc in zip(ATOMS[arch], inputs, strict=True)]
    settings = {"ARCH": arch, "FLYDSL_GPU_ARCH": arch, "FLYDSL_RUNTIME_ENABLE_CACHE": "0", "FLYDSL_SANITIZE": "1"}
    script = Path(hip.__file__).with_name("upstream_products.py")
    results = run_peer(script, requests, env={"LD_LIBRARY_PATH": str(tmp_path), **settings})
    for atom, (a, b, c), result in zip(ATOMS[arch], inputs, results, strict=True):
        np.testing.assert_array_equal(result, a @ b.T + c, err_msg=str(atom))
