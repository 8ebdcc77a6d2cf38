"""Rotary position embedding for queries and keys. `cos` and `sin` have a row for a position and a column for a pair.

A function whose name ends in an underscore overwrites its first argument. For gradients, use what it returns.
"""

from __future__ import annotations

from typing import TypeAlias, overload

import torch
from torch import Tensor

from flash_attn.ops.triton.rotary import apply_rotary

Device: TypeAlias = torch.device | str | None
"""A device as torch takes it. None is its default device."""


def rotate_half(x: Tensor, interleaved: bool = False) -> Tensor:
    """Turn each pair by a right angle: (a, b) becomes (-b, a)."""
    axis = -1 if interleaved else -2
    a, b = x.unflatten(-1, (-1, 2) if interleaved else (2, -1)).unbind(axis)
    return torch.stack([-b, a], axis).flatten(-2)


def apply_rotary_emb_torch(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    """Rotate `x` with torch's operators, on any device. `cos` and `sin` have just its rows, and may have its batch."""
    width = 2 * cos.shape[-1]
    cos, sin = (torch.stack([each, each], -1 if interleaved else -2).flatten(-2).unsqueeze(-2) for each in (cos, sin))
    part, rest = x.split([width, x.shape[-1] - width], -1)
    return torch.cat([part * cos + rotate_half(part, interleaved) * sin, rest], -1)


def apply_rotary_emb(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool = False,
    inplace: bool = False,
    seqlen_offsets: int | Tensor = 0,
    cu_seqlens: Tensor | None = None,
    max_seqlen: int | None = None,
) -> Tensor:
    """Turn the first pairs of each head by the angles of its token's position, which starts at `seqlen_offsets`.

    `x` is (batch, length, heads, dim), or with `cu_seqlens` (tokens, heads, dim).
    """
    return apply_rotary(x, cos, sin, seqlen_offsets, cu_seqlens, max_seqlen, interleaved, inplace)


apply_rotary_emb_func = apply_rotary_emb
"""Another name of `apply_rotary_emb`."""


def apply_rotary_emb_qkv_(
    qkv: Tensor,
    cos: Tensor,
    sin: Tensor,
    cos_k: Tensor | None = None,
    sin_k: Tensor | None = None,
    interleaved: bool = False,
    seqlen_offsets: int | Tensor = 0,
    num_heads_q: int | None = None,
) -> Tensor:
    """Rotate the queries and the keys in place. The keys take `cos_k` and `sin_k`, if those are given.

    `qkv` is (batch, length, 3, heads, dim), or has all heads in one axis, starting with `num_heads_q` queries.
    """
    if qkv.ndim == 5 and qkv.shape[2] == 3 and num_heads_q in (None, qkv.shape[3]):
        (q, k, v), join = qkv.unbind(2), torch.stack
    elif qkv.ndim == 4 and num_heads_q and 0 < num_heads_q < qkv.shape[2] and (qkv.shape[2] - num_heads_q) % 2 == 0:
        (q, k, v), join = qkv.split([num_heads_q, *[(qkv.shape[2] - num_heads_q) // 2] * 2], 2), torch.cat
    else:
        raise ValueError(
            f"argument `qkv` has the shape {tuple(qkv.shape)}, but must be (batch, length, 3, heads, dim), or "
            f"(batch, length, num_heads_q + 2 * key heads, dim), where `num_heads_q` is {num_heads_q}."
        )
    cos_k, sin_k = cos if cos_k is None else cos_k, sin if sin_k is None else sin_k
    q = apply_rotary_emb(q, cos, sin, interleaved, True, seqlen_offsets)
    k = apply_rotary_emb(k, cos_k, sin_k, interleaved, True, seqlen_offsets)
    return join([q, k, v], 2) if qkv.requires_grad and torch.is_grad_enabled() else qkv


def apply_rotary_emb_kv_(
    kv: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False, seqlen_offsets: int | Tensor = 0
) -> Tensor:
    """Rotate the keys in place. `kv` is (batch, length, 2, heads, dim)."""
    if kv.ndim != 5 or kv.shape[2] != 2:
        raise ValueError(f"argument `kv` has the shape {tuple(kv.shape)}, not (batch, length, 2, heads, dim).")
    k = apply_rotary_emb(kv[:, :, 0], cos, sin, interleaved, True, seqlen_offsets)
    return torch.stack([k, kv[:, :, 1]], 2) if kv.requires_grad and torch.is_grad_enabled() else kv


class RotaryEmbedding(torch.nn.Module):
    """A layer that rotates the first `dim` elements of each head of queries and keys. With `scale_base`, it is XPos.

    It keeps its tables, and makes them again when they are too short. Subclasses in other libraries read `_cos_cached`
    and `_sin_cached`, and call `_update_cos_sin_cache`.
    """

    inv_freq: Tensor
    """Each pair's angle for one position."""

    def __init__(
        self,
        dim: int,
        base: float = 10000.0,
        interleaved: bool = False,
        scale_base: float | None = None,
        device: Device = None,
    ) -> None:
        super().__init__()
        self.dim, self.base, self.interleaved, self.scale_base = dim, float(base), interleaved, scale_base
        self.register_buffer("inv_freq", self._compute_inv_freq(device), persistent=False)
        self._seq_len_cached = 0
        self._cos_cached = self._sin_cached = self._cos_k_cached = self._sin_k_cached = None

    def _shares(self, device: Device) -> Tensor:
        return torch.arange(0, self.dim, 2, device=device, dtype=torch.float32) / self.dim

    def _compute_inv_freq(self, device: Device = None) -> Tensor:
        return self.base ** -self._shares(device)

    def _update_cos_sin_cache(self, seqlen: int, device: Device = None, dtype: torch.dtype | None = None) -> None:
        kept = self._cos_cached
        if kept is not None and seqlen <= self._seq_len_cached and (kept.device, kept.dtype) == (device, dtype):
            return
        with torch.inference_mode(False):  # or a later backward pass could not save the tables
            positions = torch.arange(seqlen, device=device, dtype=torch.float32)[:, None]
            is_exact = self.inv_freq.dtype == torch.float32  # `half()` rounds the buffer with the weights
            angles = positions * (self.inv_freq.to(device) if is_exact else self._compute_inv_freq(device))
            cos, sin = angles.cos(), angles.sin()
            if self.scale_base is not None:
                decay = ((self._shares(device) + 0.4) / 1.4) ** ((positions - seqlen // 2) / self.scale_base)
                self._cos_k_cached, self._sin_k_cached = (cos / decay).to(dtype), (sin / decay).to(dtype)
                cos, sin = cos * decay, sin * decay
            self._seq_len_cached, self._cos_cached, self._sin_cached = seqlen, cos.to(dtype), sin.to(dtype)

    @overload
    def forward(
        self, qkv: Tensor, kv: None = ..., seqlen_offset: int | Tensor = ..., max_seqlen: int | None = ...,
        num_heads_q: int | None = ...,
    ) -> Tensor: ...  # fmt: skip
    @overload
    def forward(
        self, qkv: Tensor, kv: Tensor, seqlen_offset: int | Tensor = ..., max_seqlen: int | None = ...,
        num_heads_q: int | None = ...,
    ) -> tuple[Tensor, Tensor]: ...  # fmt: skip
    def forward(
        self,
        qkv: Tensor,
        kv: Tensor | None = None,
        seqlen_offset: int | Tensor = 0,
        max_seqlen: int | None = None,
        num_heads_q: int | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Rotate in place. With `kv`, the first argument is the queries alone, and both are returned."""
        if max_seqlen is None and not isinstance(seqlen_offset, Tensor):
            max_seqlen = seqlen_offset + max(qkv.shape[1], 0 if kv is None else kv.shape[1])
        if max_seqlen is not None:
            self._update_cos_sin_cache(max_seqlen, qkv.device, qkv.dtype)
        cos, sin, cos_k, sin_k = self._cos_cached, self._sin_cached, self._cos_k_cached, self._sin_k_cached
        if cos is None or sin is None:
            raise ValueError("argument `seqlen_offset` is a tensor, so `max_seqlen` must say how long the tables are.")
        tables = cos, sin
        of_keys = tables if self.scale_base is None or cos_k is None or sin_k is None else (cos_k, sin_k)
        if kv is None:
            return apply_rotary_emb_qkv_(qkv, *tables, *of_keys, self.interleaved, seqlen_offset, num_heads_q)
        q = apply_rotary_emb(qkv, *tables, self.interleaved, True, seqlen_offset)
        return q, apply_rotary_emb_kv_(kv, *of_keys, self.interleaved, seqlen_offset)
