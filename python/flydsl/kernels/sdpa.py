"""Sends torch's `scaled_dot_product_attention` to `attention`. torch is imported only when that is asked for."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from flydsl.kernels import sdpa_calls

if TYPE_CHECKING:
    from torch import Tensor
    from torch.library import Library
    from torch.utils._python_dispatch import TorchDispatchMode

# Without the first, backward warns. Without the second, inference_mode passes us by. torch's hook for flash attention
# would not do: it comes after a choice of backend that turns away masks, large heads and most Radeons.
_KEYS = ("AutogradCUDA", "CUDA")
_CACHE_TAG = "+flydsl-sdpa"  # torch.compile's caches on disk do not know which kernels were registered

_lock = threading.RLock()
_active: list[Override] = []
_libraries: list[Library] = []  # one, while any handle is active


class Override:
    """What `override_sdpa` returns. It counts the calls with GPU tensors, on any thread, until it is removed."""

    def __init__(self) -> None:
        self.ours: int = 0
        """How many calls ran on our kernels."""
        self.reasons: collections.Counter[str] = collections.Counter()
        """Why calls went to torch's own attention, and how many for each reason."""

    @property
    def torchs(self) -> int:
        """How many calls went to torch's own attention."""
        return sum(self.reasons.values())

    def remove(self) -> None:
        """Stop counting. With the last handle, torch gets its attention back."""
        with _lock:
            if self in _active:
                _active.remove(self)
                if not _active:
                    _unregister()

    def __enter__(self) -> Override:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def __repr__(self) -> str:
        total = (
            f"{self.ours} of {self.ours + self.torchs} calls of scaled_dot_product_attention ran on FlyDSL's kernels"
        )
        return "\n".join([total, *(f"  {count} went to torch: {why}" for why, count in self.reasons.most_common())])


def override_sdpa() -> Override:
    """From now on, in the whole process, run `scaled_dot_product_attention` of GPU tensors on our kernels.

    A call that they cannot take goes to torch's own. The result is a context manager, and has `remove()`.
    """
    with _lock:
        if not _active:
            _register()
        _active.append(Override())
        return _active[-1]


def _register() -> None:
    import torch
    import torch.compiler.config

    if any(f"aten/scaled_dot_product_attention/{key}" in torch.library._impls for key in _KEYS):
        raise RuntimeError(
            "another library has already replaced torch's scaled_dot_product_attention. Turn that one off first."
        )
    library = torch.library.Library("aten", "IMPL")
    for key in _KEYS:
        library.impl("scaled_dot_product_attention", _kernel, key)
    _libraries.append(library)
    _set_tracing_rule(is_on=True)
    torch.compiler.config.cache_key_tag += _CACHE_TAG


def _unregister() -> None:
    import torch.compiler.config

    _libraries.pop()._destroy()
    _set_tracing_rule(is_on=False)
    torch.compiler.config.cache_key_tag = torch.compiler.config.cache_key_tag.replace(_CACHE_TAG, "")


def _set_tracing_rule(is_on: bool) -> None:
    """Under inference_mode, an older torch.compile meets neither of our keys before it takes the call apart."""
    import torch
    from torch._subclasses.functional_tensor import FunctionalTensorMode

    if torch.__version__ >= "2.10":  # it compares as a version
        return
    operator = torch.ops.aten.scaled_dot_product_attention.default

    def trace(mode: TorchDispatchMode, query: Tensor, *args: object, **options: object) -> object:
        if query.device.type.upper() not in _KEYS:
            return mode.__torch_dispatch__(operator, (), (query, *args), options)
        with mode:
            return cast("Callable[..., object]", _kernel)(query, *args, **options)

    if is_on:
        operator.python_key_table[FunctionalTensorMode] = trace
    else:
        del operator.python_key_table[FunctionalTensorMode]
    operator._dispatch_cache.clear()


def _count(reason: str | None) -> None:
    with _lock:
        for handle in _active:
            if reason is None:
                handle.ours += 1
            else:
                handle.reasons[reason] += 1


def _kernel(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    import torch

    try:
        result = sdpa_calls.run(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)
    except (TypeError, ValueError) as refusal:
        _count(str(refusal))
    else:
        _count(None)
        return result
    with torch._C.DisableTorchFunction():  # through a mode, `decompose` would come back here
        return torch.ops.aten.scaled_dot_product_attention.default.decompose(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
