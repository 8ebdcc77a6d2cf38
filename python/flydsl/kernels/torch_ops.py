"""The kernels as the operators `torch.ops.flydsl.*`. Under `torch.compile` the library's functions go through these."""

from __future__ import annotations

from typing import Any

import torch

from flydsl.kernels import _calls, _matmul

# Each operator's arguments, and the shape of its result.
_TABLE: dict[str, tuple[str, Any]] = {
    "matmul": (
        "Tensor a, Tensor b, Tensor? bias=None",
        lambda a, b, *_: _matmul.result_shape(tuple(a.shape), tuple(b.shape)),
    ),
    "attention": (
        "Tensor q, Tensor k, Tensor v, bool causal=False, float? scale=None",
        lambda q, k, v, *_: (*q.shape[:-1], v.shape[-1]),
    ),
    "softmax": ("Tensor x", lambda x: x.shape),
    "rms_norm": ("Tensor x, Tensor weight, float eps=1e-6", lambda x, *_: x.shape),
    "layer_norm": ("Tensor x, Tensor weight, Tensor bias, float eps=1e-5", lambda x, *_: x.shape),
    "rope": ("Tensor x, Tensor cos, Tensor sin, bool interleaved=False", lambda x, *_: x.shape),
}


def _register(name: str, parameters: str, shape_of: Any) -> None:
    operator = torch.library.custom_op(
        f"flydsl::{name}",
        lambda *args: _calls.run(name, *_calls.split(name, *args)),
        mutates_args=(),
        schema=f"({parameters}) -> Tensor",
        tags=(torch.Tag.needs_fixed_stride_order,),
    )
    operator.register_fake(lambda *args: args[0].new_empty(shape_of(*args)))


def deliver(result: Any, out: Any) -> Any:
    if out.shape != result.shape or out.dtype != result.dtype or out.device != result.device:
        raise ValueError("argument `out` must have the shape, the dtype and the device of the result.")
    return out.copy_(result)


for _name, _row in _TABLE.items():
    _register(_name, *_row)

OPERATORS = torch.ops.flydsl
