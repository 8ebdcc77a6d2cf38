"""A GPU sums products of 16-bit numbers in f32. Asked for that outright, the CPU is many times as fast."""

from __future__ import annotations

import torch
from torch.utils._pytree import tree_map_only

from flydsl.emulate.tensors import Tensor, tensors_in

NAMES = ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm", "aten::convolution", "aten::convolution_backward")


def is_narrow(name: str, args: tuple[object, ...]) -> bool:
    """Whether an operator is a matrix product of f16 alone, or of bf16 alone."""
    return name in NAMES and {each.dtype for each in tensors_in(args)} in ({torch.float16}, {torch.bfloat16})


def run_widened(operator: torch._ops.OpOverload, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    """Run an operator in f32, and round its results to the type of its operands."""
    with torch._C._DisableAutocast(), torch._C._DisableTorchDispatch():
        dtype = next(tensors_in(args)).dtype
        result = operator(*tree_map_only(Tensor, Tensor.float, args), **kwargs)
        return tree_map_only(Tensor, lambda each: each.to(dtype), result)
