"""`torch.autocast("cuda")`, with a GPU's rules.

Its state is torch's own. But torch's kernels for that dispatch key cast only real GPU tensors, so these replace them.
"""

from __future__ import annotations

import functools
import warnings

import torch
from torch._library.utils import lookup_op
from torch.utils._pytree import tree_map_only

from flydsl.emulate import operators
from flydsl.emulate.tensors import Tensor, adopt, call, gpu_of, tensors_in, unpretended

_KEY = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCUDA)

# Of the operators that torch autocasts on a GPU, these run in the region's dtype,
_NARROWED = """
    _convolution _scaled_dot_product_flash_attention _thnn_fused_gru_cell _thnn_fused_lstm_cell addbmm addmm addmv addr
    baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d
    convolution cudnn_convolution cudnn_convolution_transpose einsum gru_cell linalg_multi_dot linalg_vecdot linear
    lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell scaled_dot_product_attention
""".split()  # noqa: SIM905
# these in that of their widest operand, and the rest in f32.
_PROMOTED = "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot".split()  # noqa: SIM905


def _cast(dtype: torch.dtype, gpu: torch.device, tensor: Tensor) -> Tensor:
    if not tensor.is_floating_point() or tensor.dtype in (dtype, torch.float64):
        return tensor
    copy = tensor.to(dtype)
    adopt(copy, gpu)
    return copy


def _cast_and_run(qualified: str, keys: torch._C.DispatchKeySet, /, *args: object, **kwargs: object) -> object:
    operator = lookup_op(qualified)
    name = operator._opname
    with unpretended(), torch._C._ExcludeDispatchKeyGuard(_KEY):
        if gpu := gpu_of((args, kwargs)) or call.gpu:
            has_f32 = any(each.dtype == torch.float32 for each in tensors_in((args, kwargs)))
            is_narrow = name in _NARROWED or (name in _PROMOTED and not has_f32)
            dtype = torch.get_autocast_dtype("cuda") if is_narrow else torch.float32
            args, kwargs = tree_map_only(Tensor, functools.partial(_cast, dtype, gpu), (args, kwargs))
        return operator(*args, **kwargs)


def install() -> None:
    """Apply CUDA's autocast rules to marked tensors."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for qualified in torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA"):
            if qualified.startswith("aten::"):
                operators.register_ours(qualified, "AutocastCUDA", _cast_and_run)
