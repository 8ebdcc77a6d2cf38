"""Linux and Windows compile a kernel to the same bytes."""

import os
from pathlib import Path

import pytest

SAVED = os.environ.get("FLYDSL_TEST_CODE_OBJECTS")


@pytest.mark.skipif(SAVED is None, reason="needs both systems' code objects, which `pixi run test-windows` makes")
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "gfx1201"])
@pytest.mark.parametrize("kernel", ["gemm", "attention"])
def test_the_demo_has_the_same_code_object_on_both_systems(kernel, arch):
    name = f"{kernel}-{arch}.hsaco"
    linux, windows = (Path(SAVED, platform, name).read_bytes() for platform in ("linux-64", "win-64"))
    assert linux.startswith(b"\x7fELF")
    assert arch.encode() in linux
    assert windows == linux
