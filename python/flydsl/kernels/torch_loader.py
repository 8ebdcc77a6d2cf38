"""Loads `torch_ops`, which imports torch and registers the operators, when a call first needs one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from flydsl.kernels.calling.operation import Operation

if TYPE_CHECKING:
    from torch import Tensor


def call_operator(
    operation: Operation, arguments: Mapping[str, object], out: Tensor | None, stream: object
) -> list[Tensor]:
    """`torch_ops.call`."""
    from flydsl.kernels import torch_ops

    return torch_ops.call(operation, arguments, out, stream)
