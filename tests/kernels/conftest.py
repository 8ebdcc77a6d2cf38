import pytest

from flydsl import runtime
from flydsl.kernels import variants
from flydsl.runtime.sanitizer import sanitize


@pytest.fixture(autouse=True)
def _sanitized_and_without_packs(monkeypatch):
    monkeypatch.delenv(variants.PACKS_VARIABLE, raising=False)
    with sanitize(), runtime.emulate("gfx1201"):
        yield
