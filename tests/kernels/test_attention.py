"""Attention's options and gradients, against torch in float64, with the sanitizer on."""

import functools
import os

import pytest

from flydsl import kernels, runtime
from flydsl.kernels.ops.attention.tiles import FORMS
from flydsl.runtime.profile import profile
from support.references import TESTED_TARGETS

torch = pytest.importorskip("torch")
from support.attention import assert_near, assert_same_function, dense, indices, packed, random  # noqa: E402

F16, BF16 = torch.float16, torch.bfloat16
attention = functools.partial(kernels.attention, return_lse=True)


def check(q, k, v, **options):
    assert_same_function(functools.partial(attention, **options), functools.partial(dense, **options), q, k, v)


def operands(queries, keys, dim=64, heads=2, groups=1, batch=1, dtype=F16):
    return random(queries, dtype, (batch, heads, queries, dim), *[(batch, groups, keys, dim)] * 2)


def turns_at_gradients():
    """Each family has its own tiles. They take turns at the forms, unless FLYDSL_TEST_ALL_VARIANTS=1."""
    forms = [(dtype, form.dim, form.is_full) for dtype in (F16, BF16) for form in FORMS if form.kernel == "dkv"]
    if os.environ.get("FLYDSL_TEST_ALL_VARIANTS") == "1":
        return [(arch, *form) for arch in TESTED_TARGETS for form in forms]
    return [(TESTED_TARGETS[at % len(TESTED_TARGETS)], *form) for at, form in enumerate(forms)]


@pytest.mark.parametrize(("arch", "dtype", "dim", "is_full"), turns_at_gradients(), ids=str)
def test_gradients_on_each_family(arch, dtype, dim, is_full):
    options = {"softcap": 3.0, "mask": random(1, dtype, (75, 139))[0]} if is_full else {}
    with runtime.emulate(arch), profile() as launches:
        check(*operands(75, 139, dim - 8, dtype=dtype), causal=True, align="bottom_right", **options)
    assert not any(each.lds_bank_conflicts for each in launches)


@pytest.mark.parametrize("align", ["top_left", "bottom_right"])
@pytest.mark.parametrize(("queries", "keys"), [(150, 70), (70, 150), (1, 67)])
@pytest.mark.parametrize(
    "band",
    [{}, {"causal": True}, {"window": (5, 0)}, {"window": (0, 40)}, {"window": (33, -1), "causal": True}],
    ids=str,
)
def test_causality_and_windows(queries, keys, align, band):
    check(*operands(queries, keys), align=align, **band)


@pytest.mark.parametrize("band", [{"causal": True}, {"window": (64, 64)}], ids=str)
def test_hidden_tiles_are_skipped(band):
    q, work = operands(768, 768, heads=1)[0].requires_grad_(), []
    for options in ({}, band):
        with profile() as launches:
            kernels.attention(q, q, q, **options).sum().backward()
        work.append([each.instructions["matrix"] for each in launches if each.instructions["matrix"]])
    assert len(work[0]) == 3
    assert all(some < (0.56 if "causal" in band else 0.3) * whole for whole, some in zip(*work, strict=True))


@pytest.mark.parametrize(
    "options",
    [
        {"softcap": 0.5}, {"softcap": 50.0, "scale": 1.0}, {"scale": 0.0}, {"scale": -0.3},
        {"alibi_slopes": torch.tensor([0.5, 0.01, 0.1, 0.0])},
        {"alibi_slopes": torch.tensor([[0.3], [0.02]]), "align": "bottom_right", "causal": True, "softcap": 2.0},
    ],
    ids=" ".join,
)  # fmt: skip
def test_scores(options):
    check(*operands(37, 70, heads=4, groups=2, batch=2), **options)


@pytest.mark.parametrize("shape", [(2, 4, 37, 70), (2, 1, 1, 70), (37, 70), (4, 37, 1), (70,), ()], ids=str)
@pytest.mark.parametrize("dtype", [torch.bool, F16, torch.float32], ids=str)
def test_masks_broadcast(shape, dtype):
    inputs, (mask,) = operands(37, 70, heads=4, groups=2, batch=2), random(2, F16, shape)
    if dtype == torch.bool:
        check(*inputs, mask=mask > -0.5)
    else:
        functions = (lambda q, k, v, mask, f=f: f(q, k, v, causal=True, mask=mask) for f in (attention, dense))
        assert_same_function(*functions, *inputs, mask.to(dtype))


@pytest.mark.parametrize("dtype", [BF16, torch.float32], ids=str)
def test_masks_with_the_lowest_number(dtype):
    """It is finite, so a row that has nothing else is the mean of the values, as in torch."""
    (q, k, v), mask = operands(6, 40, dtype=BF16), torch.zeros(6, 40, dtype=dtype).mT.contiguous().mT
    mask[1], mask[2], mask[3, :35], mask[4, 3:] = -torch.inf, *[torch.finfo(dtype).min] * 3
    assert_near(kernels.attention(q, k, v, mask=mask), dense(q, k, v, mask=mask)[0], BF16)
    mask[2, 0] = 0
    check(q, k, v, mask=mask)


@pytest.mark.parametrize(("dim", "dim_v"), [(1, 1), (59, 59), (40, 111), (160, 24), (256, 256)])
def test_any_head_size(dim, dim_v):
    check(*random(3, F16, (1, 2, 19, dim), (1, 2, 35, dim), (1, 2, 35, dim_v)), causal=True)


def test_heads_of_512_go_forward_only():
    q, k, v = operands(19, 35, 512)
    result = kernels.attention(q.requires_grad_(), k, v)
    assert_near(result, dense(q, k, v)[0], F16)
    with pytest.raises(ValueError, match="`q` has the head size 512, but gradients are supported only up to 256"):
        result.sum().backward()


@pytest.mark.parametrize(("queries", "keys"), [(0, 5), (5, 0)])
def test_nothing_to_attend_to_or_with(queries, keys):
    check(*operands(queries, keys))


def test_operands_with_any_strides():
    q, k, v = random(4, F16, (2, 21, 2, 48), (2, 1, 24, 33), (1, 1, 33, 24))

    def viewed(function):
        return lambda q, k, v: function(q.transpose(1, 2)[..., ::2], k.mT, v.expand(2, -1, -1, -1))

    assert_same_function(viewed(attention), viewed(dense), q, k, v)


def test_tokens_before_heads():
    q, k, v = operands(21, 33, heads=4, groups=2, batch=2)
    out, lse = attention(*(each.transpose(1, 2) for each in (q, k, v)), layout="blhd")
    assert out.is_contiguous()
    assert all(map(torch.equal, (out.transpose(1, 2), lse), attention(q, k, v)))


def test_a_nan_stays_in_its_rows():
    q, k, v = operands(40, 40)
    q[0, 0, 3, 0] = k[0, 0, 30, 0] = torch.nan
    spoilt = kernels.attention(q, k, v, causal=True).isnan().any(-1)[0]
    assert [each.nonzero().flatten().tolist() for each in spoilt] == [[3, *range(30, 40)], [*range(30, 40)]]


def kept_by(dropout, seed, batch, heads, queries, keys):
    """With equal scores, and the identity for values, the result is the weights."""
    q, k = torch.zeros(batch, heads, queries, 8, dtype=F16), torch.zeros(batch, 1, keys, 8, dtype=F16)
    return kernels.attention(q, k, torch.eye(keys, dtype=F16).expand(batch, 1, -1, -1), dropout=dropout, seed=seed) > 0


@pytest.mark.parametrize("seed", [7, torch.tensor([-(2**62)])], ids=["a number", "a tensor"])
def test_all_kernels_drop_the_same_weights(seed):
    kept, options = kept_by(0.3, seed, 2, 4, 150, 56).double() / 0.7, {"causal": True, "align": "bottom_right"}
    ours, theirs = functools.partial(attention, dropout=0.3, seed=seed), functools.partial(dense, kept=kept)
    inputs = operands(150, 56, 96, heads=4, groups=2, batch=2)
    assert_same_function(functools.partial(ours, **options), functools.partial(theirs, **options), *inputs)


def test_dropout_is_even_and_independent():
    kept = torch.stack([kept_by(0.25, seed, 2, 2, 128, 64) for seed in (0, 1)]).double()
    noise = (kept - 0.75) / (0.75 * 0.25) ** 0.5
    neighbours = [noise * noise.roll(1, axis) for axis in range(5)]
    squares = noise * noise.roll(1, 3) * noise.roll(1, 4) * noise.roll((1, 1), (3, 4))
    for each in (noise, *neighbours, squares):
        assert abs(each.mean()) < 4 * (2 / each.numel()) ** 0.5
    assert all(0.7 < (noise.sum(axis) / noise.shape[axis] ** 0.5).var() < 1.3 for axis in (3, 4))
    assert not kept_by(1.0, 0, 1, 1, 4, 8).any()


def test_gradients_are_the_same_each_time():
    inputs = [each.requires_grad_() for each in operands(140, 140, heads=4)]
    first, second = (torch.autograd.grad(kernels.attention(*inputs).square().sum(), inputs) for _ in range(2))
    assert all(map(torch.equal, first, second))


def test_memory_grows_with_the_length(monkeypatch):
    sizes, new_empty = [], torch.Tensor.new_empty
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda *a, **k: sizes.append((t := new_empty(*a, **k)).nbytes) or t)
    q = operands(2048, 1, 8, heads=1)[0].requires_grad_()
    kernels.attention(q, q, q, window=(1, 1), softcap=9.0).sum().backward()
    assert 4 * q.nbytes <= sum(sizes) <= 6 * q.nbytes


OFFSETS = {"offsets_q": indices(0, 3, 3, 140, 141, 150), "offsets_k": indices(0, 70, 75, 120, 120, 160)}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"causal": True, "align": "bottom_right"},
        {"window": (9, 2), "alibi_slopes": torch.arange(20).view(5, 4) / 40},
    ],
    ids=" ".join,
)
def test_sequences_of_different_lengths(options):
    inputs = random(5, F16, (150, 4, 40), *[(160, 2, 40)] * 2)
    assert_same_function(*(functools.partial(each, **OFFSETS, **options) for each in (attention, packed)), *inputs)


def test_tokens_outside_every_sequence_get_zeros():
    inputs, offsets = random(6, F16, *[(20, 1, 8)] * 3), indices(2, 9, 15)
    for each in inputs:
        each[:2] = each[15:] = torch.nan
        each.requires_grad_()
    result = kernels.attention(*inputs, offsets_q=offsets, offsets_k=offsets)
    for each in (result, *torch.autograd.grad(result.sum(), inputs)):
        assert each[2:15].isfinite().all()
        assert not torch.cat([each[:2], each[15:]]).any()


@pytest.mark.parametrize("offsets", [(5, -3, 9), (0, 2**31 - 1, -(2**31)), (0, 999, 2000), (20, 10, 0)], ids=str)
def test_wrong_offsets_reach_nothing_outside(offsets, monkeypatch):
    """The sanitizer is the judge. Sequences that overlap write the same rows, which is only a wrong result."""
    monkeypatch.setenv("FLYDSL_SANITIZE_RACES", "0")
    inputs, good = [each.requires_grad_() for each in random(7, F16, *[(20, 2, 8)] * 3)], indices(0, 9, 20)
    for offsets_q, offsets_k in ((indices(*offsets), good), (good, indices(*offsets))):
        result = kernels.attention(*inputs, offsets_q=offsets_q, offsets_k=offsets_k, causal=True)
        assert [each.shape for each in torch.autograd.grad(result.sum(), inputs)] == [result.shape] * 3
