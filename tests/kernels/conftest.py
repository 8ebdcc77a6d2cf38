import contextlib

import pytest

from flydsl import runtime
from flydsl.kernels.calling import lookup
from flydsl.runtime.sanitizer import sanitize
from support.references import PACKS


@pytest.fixture(autouse=True)
def _sanitized_and_without_other_packs(monkeypatch, on_gpu):
    """A GPU gets the code as it ships."""
    monkeypatch.delenv(lookup.PACKS_VARIABLE, raising=False)
    if PACKS:
        monkeypatch.setenv(lookup.PACKS_VARIABLE, PACKS)
        monkeypatch.setattr(lookup, "_compiled", lambda variant, arch: pytest.fail(f"{arch} has no {variant.name}"))
    with contextlib.nullcontext() if on_gpu else sanitize(), runtime.emulate(on_gpu or "gfx1201"):
        yield
