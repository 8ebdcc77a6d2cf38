"""Linux and Windows compile a kernel to the same bytes."""

import os
from pathlib import Path

import pytest

SAVED = os.environ.get("FLYDSL_TEST_CODE_OBJECTS")


@pytest.mark.skipif(SAVED is None, reason="needs both systems' code objects, which `pixi run test-windows` makes")
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "gfx1201"])
def test_the_demo_has_the_same_code_object_on_both_systems(arch):
    linux, windows = (Path(SAVED, platform, f"{arch}.hsaco").read_bytes() for platform in ("linux-64", "win-64"))
    assert linux.startswith(b"\x7fELF")
    assert arch.encode() in linux
    assert windows == linux
