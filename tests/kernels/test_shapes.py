"""Odd sizes, views, extreme values and far addresses, on the emulator."""

import mmap

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from flydsl import kernels, runtime
from flydsl.kernels.calling import lookup, operands
from flydsl.runtime.profile import profile
from support.references import (
    F16,
    F32,
    check_attention,
    check_layer_norm,
    check_matmul,
    check_rms_norm,
    check_rope,
    check_softmax,
    random,
)  # fmt: skip


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((1, 1), (1, 1)), ((0, 8), (8, 8)), ((8, 8), (8, 0)), ((8, 0), (0, 8)), ((3, 0), (0, 5)), ((1, 251), (251, 1)),
        ((16,), (16, 24)), ((24, 16), (16,)), ((7,), (7,)), ((2, 3, 5), (5,)), ((5,), (2, 5, 3)), ((0, 4, 8), (8, 8)),
        ((3, 5, 16), (16, 8)), ((3, 1, 16), (16, 8)), ((5, 16), (3, 16, 8)), ((2, 1, 5, 16), (3, 16, 8)),
        ((2, 1, 3, 1, 4, 8), (1, 2, 1, 2, 8, 8)),
    ],
)  # fmt: skip
def test_matmul_means_the_operator(a, b):
    a, b = random(0, F16, a, b)
    check_matmul(kernels.matmul(a, b), a, b)


def test_an_empty_sum_leaves_the_bias():
    a, b, bias = random(0, F16, (3, 0), (0, 8), 8)
    assert (kernels.matmul(a, b, bias) == bias).all()


def test_matrices_that_share_b_are_one_product():
    a, b = random(0, F16, (4, 3, 1, 16), (16, 8))
    assert kernels.describe(kernels.matmul, a, b).grid == (1, 1, 1)


def test_k_is_shared_out_in_the_last_launch_of_too_many_batches(monkeypatch):
    monkeypatch.setattr("flydsl.kernels.ops.matmul.host.GRID_LIMIT", 2)
    monkeypatch.setattr("flydsl.kernels.calling.run.compute_units", lambda device: 64)
    a, b = random(0, F16, (3, 1, 2, 2048), (2, 2048, 8))
    with profile() as launches:
        check_matmul(kernels.matmul(a, b), a, b)
    assert [each.grid[2] for each in launches] == [2, 8, 2]


VIEWS = {
    "padded": lambda x: x[:, :24, :24],
    "offset": lambda x: x[:, 1:25, 3:27],
    "stepped": lambda x: x[:, ::2, ::2],
    "transposed": lambda x: x[:, :24, :24].swapaxes(1, 2),
    "repeated": lambda x: as_strided(x, (2, 24, 24), (x.strides[0], 0, 2)),
    "backward batches": lambda x: x[::-1, :24, :24],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_are_read_and_nothing_around_them(view):
    a, b = (view(np.full((2, 48, 48), np.nan, F16)) for _ in range(2))
    for each, values in zip((a, b), random(1, F16, a.shape, a.shape), strict=True):
        each[...] = values
    check_matmul(kernels.matmul(a, b, b[0, 0]), a, b, b[0, 0])
    check_softmax(kernels.softmax(a), a)
    check_layer_norm(kernels.layer_norm(a, b[0, 0], b[1, 0]), a, b[0, 0], b[1, 0])
    check_rope(kernels.rope(a, b[0, :, :12], b[1, :, :12]), a, b[0, :, :12], b[1, :, :12])


@pytest.mark.parametrize("name", [name for name in VIEWS if name != "repeated"])
def test_views_are_written_and_nothing_around_them(name):
    a, b, weight = random(2, F16, (2, 24, 24), (24, 24), 24)
    calls = [(kernels.matmul, check_matmul, (a, b)), (kernels.rms_norm, check_rms_norm, (a, weight))]
    for operation, check, inputs in [*calls, (kernels.rope, check_rope, (a, b[:, :12], b[:, 12:]))]:
        whole = np.full((2, 48, 48), np.nan, F16)
        out = VIEWS[name](whole)
        assert operation(*inputs, out=out) is out
        check(out, *inputs)
        assert np.count_nonzero(~np.isnan(whole)) == out.size


@pytest.mark.parametrize("shape", [(1,), (1, 1), (0, 8), (4, 0), (2, 0, 8), (97, 8), (2, 3, 4, 5, 16), (1, 40000)])
def test_rows_of_any_shape(shape):
    x, weight, bias = random(3, F16, shape, shape[-1], shape[-1])
    results = kernels.softmax(x), kernels.rms_norm(x, weight, 0.25), kernels.layer_norm(x, weight, bias, 0.25)
    assert {(each.shape, each.dtype) for each in results} == {(shape, F16)}
    if x.size:
        check_softmax(results[0], x)
        check_rms_norm(results[1], x, weight, 0.25)
        check_layer_norm(results[2], x, weight, bias, 0.25)


@pytest.mark.parametrize("size", [24, 2056, 23])
@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
def test_a_layer_norm_with_only_a_weight_or_only_a_bias(size, dtype):
    (x,), (vector,) = random(3, F16, (5, size)), random(4, dtype, size)
    check_layer_norm(kernels.layer_norm(x, vector), x, vector)
    check_layer_norm(kernels.layer_norm(x, bias=vector), x, bias=vector)


def test_rows_may_run_backwards_and_be_permuted():
    (x,) = random(4, F16, (2, 3, 4, 5, 16))
    for view in (x[..., ::-1], x[:, :, :, ::-1], x.transpose(3, 1, 0, 2, 4), x.transpose(4, 3, 2, 1, 0)):
        check_softmax(kernels.softmax(view), view)


@pytest.mark.parametrize("size", [64, 4104, 61])
def test_rows_in_place(size):
    x, weight, cos, sin = random(5, F16, (5, 2 * size), 2 * size, size, size)
    for operation, check, others in (
        (kernels.softmax, check_softmax, ()),
        (kernels.layer_norm, check_layer_norm, (weight, weight)),
        (kernels.rope, check_rope, (cos, sin)),
    ):
        own = x.copy()
        check(operation(own, *others, out=own), x, *others)


@pytest.mark.parametrize("size", [24, 23])
def test_extreme_rows(size):
    (x,) = random(6, F32, (6, size))
    x[0] += 1e4
    x[1] = np.finfo(F32).min
    x[2, ::2] = -np.inf
    x[3], x[4, 5], x[5, 7] = -np.inf, np.nan, np.inf
    got = kernels.softmax(x)
    check_softmax(got[:3], x[:3])
    assert np.isnan(got[3:]).all()
    ones = np.ones(size, F32)
    check_layer_norm(kernels.layer_norm(x[:1], ones, ones), x[:1], ones, ones)  # E[x * x] - E[x] ** 2 would fail


@pytest.mark.parametrize(
    ("heads", "groups", "queries", "keys", "dims"),
    [(1, 1, 1, 1, (64, 64)), (6, 2, 1, 211, (64, 64)), (2, 2, 67, 1, (40, 40)), (2, 1, 5, 70, (8, 56)),
     (2, 2, 0, 3, (64, 64)), (2, 2, 3, 0, (64, 64)), (1, 1, 17, 19, (80, 96))],
)  # fmt: skip
@pytest.mark.parametrize("causal", [False, True])
def test_attention_of_any_size(heads, groups, queries, keys, dims, causal):
    q, k, v = random(7, F16, (2, heads, queries, dims[0]), *((2, groups, keys, dim) for dim in dims))
    check_attention(kernels.attention(q, k, v, causal), q, k, v, causal)


@pytest.mark.parametrize("scale", [0.0, -0.3, 4.0, 1e-9])
def test_attention_with_any_scale(scale):
    q, k, v = random(8, F16, *[(1, 1, 83, 64)] * 3)
    check_attention(kernels.attention(q, k, v, True, scale), q, k, v, True, scale)


def test_attention_on_a_fused_projection_and_part_of_a_cache():
    (fused,) = random(9, F16, (2, 40, 8, 64))
    fused[:, 29:] = np.nan
    q, k, v = (each.swapaxes(1, 2) for each in np.split(fused[:, :29], [4, 6], axis=2))
    out = np.empty((2, 29, 4, 64), F16).swapaxes(1, 2)
    check_attention(kernels.attention(q, k, v, out=out), q, k, v)


def test_axes_longer_than_the_grid_are_cut(monkeypatch):
    monkeypatch.setattr("flydsl.kernels.ops.attention.host.planning.GRID_LIMIT", 2)
    q, k, v = random(10, F16, *[(1, 5, 3, 64)] * 3)
    assert kernels.describe(kernels.attention, q, k, v).launches == 3
    check_attention(kernels.attention(q, k, v), q, k, v)


def test_a_new_shape_compiles_nothing(monkeypatch):
    kernels.attention(*random(0, F16, *[(1, 1, 8, 64)] * 3))
    monkeypatch.setattr(lookup, "_compiled", lambda *_: pytest.fail("it compiled"))
    q, k, v = random(0, F16, (2, 2, 3, 32), *[(2, 1, 77, 32)] * 2)
    check_attention(kernels.attention(q, k, v, True), q, k, v, True)


def test_a_repeated_call_follows_its_own_addresses_and_options():
    (memory,) = random(15, F16, 200)
    for start, eps in ((0, 0.5), (64, 0.5), (67, 0.5), (64, 2.0)):
        x, weight = memory[start : start + 48].reshape(2, 24), memory[start + 48 : start + 72]
        check_rms_norm(kernels.rms_norm(x, weight, eps), x, weight, eps)
        assert ("held" in kernels.describe(kernels.rms_norm, x, weight).kernel.name) == (start % 8 == 0)
    kernels.softmax(memory[:24], out=memory[24:48])
    with pytest.raises(ValueError, match="lies in the memory"):
        kernels.softmax(memory[:24], out=memory[16:40])


@pytest.fixture
def spread():
    """Copies an array so that one axis runs on past 2^31 elements and 4 GiB. Pages that stay untouched cost nothing."""

    def make(array, axis):
        step = -(-(2**31) // (array.shape[axis] - 1) // 8) * 8 + array.size * 8
        try:
            pages = mmap.mmap(-1, (step * (array.shape[axis] - 1) + array.size) * array.itemsize)
        except OSError:
            pytest.skip("there is no 4 GiB of address space")
        strides = list(array.strides)
        strides[axis] = step * array.itemsize
        view = as_strided(np.frombuffer(pages, array.dtype), array.shape, strides)
        view[...] = array
        return view

    return make


def test_batches_past_4_gib(spread):
    q, k, v = random(11, F16, *[(2, 1, 8, 64)] * 3)
    far, out = spread(q, 0), spread(q, 0)
    check_attention(kernels.attention(far, far, far, out=out), q, q, q)
    check_matmul(kernels.matmul(far, k.swapaxes(2, 3), out=out[..., :8]), q, k.swapaxes(2, 3))
    check_rope(kernels.rope(far, k[..., :32], v[..., :32], out=out), q, k[..., :32], v[..., :32])
    check_softmax(kernels.softmax(far, out=out), q)


def test_rows_past_4_gib(spread):
    x, b, q = random(12, F16, (1100, 8), (8, 8), (1, 1, 3, 8))
    far = spread(x, 0)
    check_matmul(kernels.matmul(far, b), x, b)
    check_matmul(kernels.matmul(far.T, x), x.T, x)
    check_softmax(kernels.softmax(far), x)
    check_softmax(kernels.softmax(far.T), x.T)
    check_attention(kernels.attention(q, far[None, None], far[None, None]), q, x[None, None], x[None, None])


def test_a_tile_out_of_reach_is_refused(spread):
    (x,) = random(13, F16, (8, 8))
    far = spread(x, 0)
    with pytest.raises(ValueError, match=r"argument `b` .* under 2 GiB"):
        kernels.matmul(x, far)
    check_attention(kernels.attention(x[None, None], x[None, None], far[None, None]), *[x[None, None]] * 3)  # by a copy
    with pytest.raises(ValueError, match=f"argument `x` .* {operands.LONGEST_AXIS} at most"):
        kernels.softmax(np.broadcast_to(x[0, 0], 2**31))


class Foreign:
    """An array of a library that we know only through DLPack."""

    def __init__(self, array):
        self.array = np.from_dlpack(array)
        self.__dlpack__, self.__dlpack_device__ = self.array.__dlpack__, self.array.__dlpack_device__

    __dlpack__ = None

    def __array_namespace__(self):
        return type("library", (), {"from_dlpack": Foreign})


def test_the_result_is_of_the_same_kind():
    (x,) = random(14, F16, (3, 8))
    own = runtime.DeviceArray.from_numpy(x)
    result = kernels.softmax(own, stream=runtime.Stream(own.device))
    assert isinstance(result, runtime.DeviceArray)
    check_softmax(result.numpy(), x)
    check_softmax(kernels.softmax(Foreign(x)).array, x)
