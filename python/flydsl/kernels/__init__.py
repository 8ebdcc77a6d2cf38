"""Kernels that are ready to use. With a kernel pack for the device they need no compiler.

Each takes NumPy arrays, torch tensors or DLPack objects, and returns the same kind.
"""

from flydsl.kernels._attention import attention
from flydsl.kernels._calls import Facts, describe
from flydsl.kernels._matmul import matmul
from flydsl.kernels._rows import layer_norm, rms_norm, rope, softmax

__all__ = ["Facts", "attention", "describe", "layer_norm", "matmul", "rms_norm", "rope", "softmax"]
