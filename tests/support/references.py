"""What the library's kernels compute, in float64, and how near they have to come."""

import os

import ml_dtypes
import numpy as np

from flydsl.targets import TARGETS
from support.families import FAMILIES

F32, F16, BF16 = np.dtype(np.float32), np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)
PACKS = os.environ.get("FLYDSL_TEST_PACKS")  # a folder of built packs, to test in place of freshly compiled kernels
TESTED_TARGETS = list(TARGETS) if PACKS else FAMILIES


def random(seed, dtype, *shapes):
    generator = np.random.default_rng(seed)
    return [generator.standard_normal(shape).astype(dtype) for shape in shapes]


def wide(*arrays):
    return [np.asarray(each).astype(np.float64) for each in arrays]


def assert_close(got, wanted, dtype, slack=0.0):
    """Within one unit in the last place of `dtype` (16 for f32), plus `slack`, which may be an array."""
    assert (got.shape, got.dtype) == (wanted.shape, dtype)
    facts = ml_dtypes.finfo(dtype)
    bound = float(facts.eps) * (16 if dtype == F32 else 1) * np.abs(wanted) + float(facts.smallest_subnormal) + slack
    error = np.abs(wide(got)[0] - wanted)
    wrong = np.argwhere(~(error <= bound))
    assert not len(wrong), (
        f"{len(wrong)} wrong, first {wrong[0]}: {got[tuple(wrong[0])]}, not {wanted[tuple(wrong[0])]}"
    )


def check_matmul(got, a, b, bias=0.0):
    a64, b64, bias64 = wide(a, b, bias)
    assert_close(got, np.asarray(a64 @ b64 + bias64), a.dtype, 2.0**-20 * (np.abs(a64) @ np.abs(b64)))


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(-1, keepdims=True)


def attention_weights(q, k, causal=False, scale=None):
    k = np.repeat(k, q.shape[1] // k.shape[1], axis=1)
    scores = q @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    return softmax(np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf) if causal else scores)


def check_attention(got, q, k, v, causal=False, scale=None):
    """Each weight is rounded to the dtype before it meets its value, which bounds the error."""
    q64, k64, v64 = wide(q, k, v)
    weights, v64 = attention_weights(q64, k64, causal, scale), np.repeat(v64, q.shape[1] // k.shape[1], axis=1)
    assert_close(got, weights @ v64, q.dtype, float(ml_dtypes.finfo(q.dtype).eps) * 0.6 * (weights @ np.abs(v64)))


def check_softmax(got, x):
    assert_close(got, softmax(*wide(x)), x.dtype, 1e-37)


def check_rms_norm(got, x, weight=1.0, eps=1e-6):
    x64, weight = wide(x, weight)
    assert_close(got, x64 / np.sqrt(np.mean(x64 * x64, -1, keepdims=True) + eps) * weight, x.dtype)


def check_layer_norm(got, x, weight=1.0, bias=0.0, eps=1e-5):
    x64, weight, bias = wide(x, weight, bias)
    scale = weight / np.sqrt(x64.var(-1, keepdims=True) + eps)
    slack = 2.0**-20 * (np.abs(x64).max(-1, keepdims=True) * np.abs(scale) + np.abs(bias))
    assert_close(got, (x64 - x64.mean(-1, keepdims=True)) * scale + bias, x.dtype, slack)


def check_rope(got, x, cos, sin, interleaved=False):
    x64, cos, sin = wide(x, cos, sin)
    half = x.shape[-1] // 2
    first, second = (np.s_[..., 0::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., :half], np.s_[..., half:])
    turned, wanted = (x64[first] + 1j * x64[second]) * (cos + 1j * sin), np.empty_like(x64)
    wanted[first], wanted[second] = turned.real, turned.imag
    assert_close(got, wanted, x.dtype, 2e-6)
