"""Kernels that are ready to use. With a kernel pack for the device they need no compiler.

Each takes NumPy arrays, torch tensors or DLPack objects, and returns the kind of its first argument. With `out`, it
writes the result there. `stream` is by default torch's current stream for torch tensors, and else the null stream.
"""

from flydsl.kernels import torch_loader as _torch_loader
from flydsl.kernels.calling import run as _run
from flydsl.kernels.calling.describe import Facts, describe
from flydsl.kernels.ops.attention.host import attention
from flydsl.kernels.ops.matmul.host import matmul
from flydsl.kernels.ops.rope.host import rope
from flydsl.kernels.ops.rows.host import layer_norm, rms_norm, softmax
from flydsl.kernels.sdpa import override_sdpa

_run.Operators.call = _torch_loader.call_operator

__all__ = ["Facts", "attention", "describe", "layer_norm", "matmul", "override_sdpa", "rms_norm", "rope", "softmax"]
