"""The host's part of softmax and the norms."""

from __future__ import annotations

from flydsl.kernels.calling.operation import AnyArray, Array
from flydsl.kernels.calling.run import call
from flydsl.kernels.calling.shortcuts import with_shortcuts
from flydsl.kernels.ops.rows.host import backward  # noqa: F401 (it declares its operations)
from flydsl.kernels.ops.rows.host.forward import LAYER_NORM, RMS_NORM, SOFTMAX


@with_shortcuts()
def softmax(x: Array, *, out: Array | None = None, stream: object = None) -> Array:
    """`exp(x) / sum(exp(x))` over the last axis, in float32, float16 or bfloat16. `out` may be `x` itself."""
    return call(SOFTMAX, x, {"x": x}, out, stream)[0]


@with_shortcuts()
def rms_norm(
    x: Array, weight: AnyArray | None = None, eps: float = 1e-6, *, out: Array | None = None, stream: object = None
) -> Array:
    """`x / sqrt(mean(x * x) + eps) * weight` over the last axis, in float32, float16 or bfloat16.

    `weight` has the dtype of `x`, or float32. `out` may be `x` itself.
    """
    return call(RMS_NORM, x, {"x": x, "weight": weight, "eps": eps}, out, stream)[0]


@with_shortcuts()
def layer_norm(
    x: Array,
    weight: AnyArray | None = None,
    bias: AnyArray | None = None,
    eps: float = 1e-5,
    *,
    out: Array | None = None,
    stream: object = None,
) -> Array:
    """`(x - mean(x)) / sqrt(variance(x) + eps) * weight + bias` over the last axis, in float32, float16 or bfloat16.

    `weight` and `bias` have one dtype: that of `x`, or float32. `out` may be `x` itself.
    """
    return call(LAYER_NORM, x, {"x": x, "weight": weight, "bias": bias, "eps": eps}, out, stream)[0]
