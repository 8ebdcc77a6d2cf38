"""Each kernel on one target of every emulated family, against float64, with the sanitizer on.

The families take turns at the variants. FLYDSL_TEST_ALL_VARIANTS=1 gives each family all of them.
"""

import os
import re

import numpy as np
import pytest

from flydsl import kernels
from flydsl.kernels.calling import run as calling
from flydsl.kernels.calling.operation import VARIANTS
from flydsl.kernels.ops.matmul import host
from flydsl.kernels.ops.matmul.host import FORMS
from flydsl.runtime.profile import profile
from support import references
from support.references import BF16, F16, F32, TESTED_TARGETS, random

DTYPES = {"f16": F16, "bf16": BF16, "f32": F32}


@pytest.fixture(autouse=True)
def _code_as_it_ships(monkeypatch):
    monkeypatch.setenv("FLYDSL_SANITIZE_MARKS", "0")


def variants_of(operation, ending=""):
    """The families take turns, until each variant is somebody's."""
    names = [name for name, variant in VARIANTS.items() if variant.group == operation and re.search(f"{ending}$", name)]
    count = -(-len(names) // (1 if os.environ.get("FLYDSL_TEST_ALL_VARIANTS") == "1" else len(TESTED_TARGETS)))
    picks = [
        (arch, names[(at + turn * len(names) // count) % len(names)])
        for at, arch in enumerate(TESTED_TARGETS)
        for turn in range(count)
    ]
    assert {name for _, name in picks} == set(names)
    return pytest.mark.parametrize(("arch", "variant"), picks)


@pytest.fixture
def compute(run, arch, variant):
    """Call an operation, which must choose the variant under test and meet no bank conflict."""

    def call(operation, shape, *inputs, **options):
        out = np.full(shape, np.nan, inputs[0].dtype)
        facts = kernels.describe(operation, *inputs, **options, arch=arch)
        assert (facts.variant, facts.kernel.scratch_bytes) == (variant, 0)
        assert facts.kernel.spills == 0 or variant.endswith("_full")  # whose options outnumber the scalar registers
        with profile() as launches:
            run(lambda *operands: operation(*operands[:-1], **options, out=operands[-1]), *inputs, out, arch=arch)
        assert not any(each.lds_bank_conflicts for each in launches)
        return out

    return call


PRODUCTS = {
    "wide": [(264, 72, 136), (72, 264, 8)],
    "small": [(264, 72, 136), (1160, 136, 8)],  # more rows of tiles than a band has
    "thin": [(37, 264, 136)],
    "any": [(67, 71, 73)],
}


@variants_of("matmul", "(?<!sum)")
def test_matmul(compute, variant, monkeypatch):
    _, dtype, form = variant.split("_", 2)
    kind, along = FORMS[form]
    monkeypatch.setattr(host, "SMALL_SPEED", dict.fromkeys(host.SMALL_SPEED, 100 if kind == "small" else 0))
    monkeypatch.setattr(calling, "_plan", calling._plan.__wrapped__)  # which would remember the other choice
    for m, n, k in PRODUCTS[kind]:
        a, b, bias = random(m, DTYPES[dtype], (m, k), (k, n), n)
        a, b = np.asfortranarray(a) if along[0] == "row" else a, np.asfortranarray(b) if along[1] == "k" else b
        references.check_matmul(compute(kernels.matmul, (m, n), a, b, bias), a, b, bias)


@pytest.mark.parametrize("arch", TESTED_TARGETS)
def test_a_deep_product_is_shared_out_along_k(run, arch, monkeypatch):
    """The tiles do not divide evenly, so one share is short and the last ones are empty."""
    monkeypatch.setattr(calling, "compute_units", lambda device: 256)
    turn = TESTED_TARGETS.index(arch)
    dtype, (m, n, k) = ((F16, (3, 24, 4104)), (BF16, (65, 8, 2312)))[turn % 2]
    a, b, bias = random(turn, dtype, (2, m, k), (2, k, n), n)
    out = np.full((2, m, n), np.nan, dtype)
    with profile() as launches:
        run(lambda *operands: kernels.matmul(*operands[:-1], out=operands[-1]), a, b, bias, out, arch=arch)
    assert [each.grid[2] for each in launches] == [k // 256, 2]
    references.check_matmul(out, a, b, bias)


@variants_of("attention", r"_\d+(_full)?")
def test_attention(compute, variant):
    """test_attention.py has the variants for gradients, and test_attention_cache.py the small ones."""
    _, dtype, dim, *is_full = variant.split("_")
    scale = -0.1 if is_full else None
    for queries, keys, causal in ((263, 131, True), (37, 193, False)):
        q, k, v = random(keys, DTYPES[dtype], (1, 2, queries, int(dim)), *[(1, 1, keys, int(dim))] * 2)
        k[..., :3, :] *= 6  # these come last, and raise the maximum by enough to rescale the sums
        result = compute(kernels.attention, q.shape, q, k, v, causal=causal, scale=scale)
        references.check_attention(result, q, k, v, causal, scale)


def check_rows(compute, variant, vectors):
    name = VARIANTS[variant].group
    dtypes, check = (
        [DTYPES[each] for each in variant.split("_") if each in DTYPES],
        getattr(references, f"check_{name}"),
    )
    # Several rows to a wave, then one, then several waves to a row; and both ways for rows that are not aligned.
    for rows, size in ((11, 40), (5, 264), (3, 1024), (3, 2056), (2, 16392), (11, 13), (2, 4099)):
        inputs = [*random(size, dtypes[0], (rows, size)), *random(0, dtypes[-1], *[size] * vectors)]
        check(compute(getattr(kernels, name), (rows, size), *inputs), *inputs)
        if vectors and len(dtypes) == 1:
            check(compute(getattr(kernels, name), (rows, size), inputs[0]), inputs[0])


@variants_of("softmax")
def test_softmax(compute, variant):
    check_rows(compute, variant, 0)


@variants_of("rms_norm")
def test_rms_norm(compute, variant):
    check_rows(compute, variant, 1)


@variants_of("layer_norm")
def test_layer_norm(compute, variant):
    check_rows(compute, variant, 2)


@variants_of("rope")
def test_rope(compute, variant):
    _, dtype, table = variant.split("_")
    for dim in (96, 6):
        (x,), (angles,) = random(dim, DTYPES[dtype], (2, 3, 37, dim)), random(0, np.float64, (37, dim // 2))
        cos, sin = (each(angles).astype(DTYPES[table]) for each in (np.cos, np.sin))
        for interleaved in (False, True):
            turned = compute(kernels.rope, x.shape, x, cos, sin, interleaved=interleaved)
            references.check_rope(turned, x, cos, sin, interleaved)
