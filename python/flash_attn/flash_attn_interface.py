"""The attention functions. Operands are (batch, length, heads, dim), or (tokens, heads, dim) for "varlen".

Causality and windows are aligned so that the last query meets the last key. The gradients are the same each time,
whatever `deterministic` says. `return_attn_probs` gives the result, the log-sum-exp and an empty tensor.
"""

from __future__ import annotations

from typing import Literal, TypeAlias, overload

from torch import Tensor

from flash_attn._calls import CACHE_NAMES, KV_NAMES, NAMES, QKV_NAMES, Window, attend, hint, unpacked
from flash_attn._passes import _flash_attn_backward, _flash_attn_forward

WithLse: TypeAlias = tuple[Tensor, Tensor, Tensor]
"""The result, the log-sum-exp and an empty tensor."""
USE_TRITON_ROCM = False
"""Whether the kernels are Triton's, which they never are here. flash-attention's tests ask."""
_wrapped_flash_attn_forward, _wrapped_flash_attn_backward = _flash_attn_forward, _flash_attn_backward


def _get_block_size_n(device: object, head_dim: int, is_dropout: bool, is_causal: bool) -> int:
    raise NotImplementedError("this size decodes flash-attention's private dropout mask, which we do not return.")


@overload
def flash_attn_func(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ...,
    window_size: Window = ..., softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ...,
    return_attn_probs: Literal[False] = ...,
) -> Tensor: ...  # fmt: skip
@overload
def flash_attn_func(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ...,
    window_size: Window = ..., softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ..., *,
    return_attn_probs: Literal[True],
) -> WithLse: ...  # fmt: skip
@overload
def flash_attn_func(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ...,
    window_size: Window = ..., softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ...,
    return_attn_probs: bool = ...,
) -> Tensor | WithLse: ...  # fmt: skip
def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Tensor | WithLse:
    """Attention on a batch of sequences of one length, in float16 or bfloat16, with gradients.

    The operands and the result are (batch, length, heads, dim). `k` and `v` may have fewer heads than `q`, and another
    length. Positions are counted so that the last query stands at the last key.

    - `dropout_p` is the share of the weights that is dropped.
    - `softmax_scale` multiplies the scores, and is `dim ** -0.5` by default.
    - `causal` hides the keys after a query's position.
    - `window_size` is how many keys a query sees to its left and to its right, with -1 for no limit.
    - `softcap`, unless it is 0, turns a score `s` into `softcap * tanh(s / softcap)`.
    - `alibi_slopes` are float32, (heads,) or (batch, heads). A score loses its slope times the distance.
    - `deterministic` changes nothing, because the gradients are always the same.
    - `return_attn_probs` gives the result, the log-sum-exp of the scores, and an empty tensor.
    """
    out, lse = attend(
        q, k, v, NAMES, window_size, softmax_scale,
        dropout=dropout_p, causal=causal, softcap=softcap, alibi_slopes=alibi_slopes,
    )  # fmt: skip
    return (out, lse, out.new_empty(0)) if return_attn_probs else out


@overload
def flash_attn_kvpacked_func(
    q: Tensor, kv: Tensor, dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ...,
    window_size: Window = ..., softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ...,
    return_attn_probs: Literal[False] = ...,
) -> Tensor: ...  # fmt: skip
@overload
def flash_attn_kvpacked_func(
    q: Tensor, kv: Tensor, dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ...,
    window_size: Window = ..., softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ..., *,
    return_attn_probs: Literal[True],
) -> WithLse: ...  # fmt: skip
@overload
def flash_attn_kvpacked_func(
    q: Tensor, kv: Tensor, dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ...,
    window_size: Window = ..., softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ...,
    return_attn_probs: bool = ...,
) -> Tensor | WithLse: ...  # fmt: skip
def flash_attn_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Tensor | WithLse:
    """`flash_attn_func`, with the keys and the values in one tensor of (batch, length, 2, heads, dim)."""
    k, v = unpacked("kv", kv, ("batch", "length"), 2)
    out, lse = attend(
        q, k, v, KV_NAMES, window_size, softmax_scale,
        dropout=dropout_p, causal=causal, softcap=softcap, alibi_slopes=alibi_slopes,
    )  # fmt: skip
    return (out, lse, out.new_empty(0)) if return_attn_probs else out


@overload
def flash_attn_qkvpacked_func(
    qkv: Tensor, dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ...,
    window_size: Window = ..., softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ...,
    return_attn_probs: Literal[False] = ...,
) -> Tensor: ...  # fmt: skip
@overload
def flash_attn_qkvpacked_func(
    qkv: Tensor, dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ...,
    window_size: Window = ..., softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ..., *,
    return_attn_probs: Literal[True],
) -> WithLse: ...  # fmt: skip
@overload
def flash_attn_qkvpacked_func(
    qkv: Tensor, dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ...,
    window_size: Window = ..., softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ...,
    return_attn_probs: bool = ...,
) -> Tensor | WithLse: ...  # fmt: skip
def flash_attn_qkvpacked_func(
    qkv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Tensor | WithLse:
    """`flash_attn_func`, with all three operands in one tensor of (batch, length, 3, heads, dim)."""
    q, k, v = unpacked("qkv", qkv, ("batch", "length"), 3)
    out, lse = attend(
        q, k, v, QKV_NAMES, window_size, softmax_scale,
        dropout=dropout_p, causal=causal, softcap=softcap, alibi_slopes=alibi_slopes,
    )  # fmt: skip
    return (out, lse, out.new_empty(0)) if return_attn_probs else out


@overload
def flash_attn_varlen_func(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ..., window_size: Window = ...,
    softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ...,
    return_attn_probs: Literal[False] = ..., block_table: Tensor | None = ...,
) -> Tensor: ...  # fmt: skip
@overload
def flash_attn_varlen_func(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ..., window_size: Window = ...,
    softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ..., *,
    return_attn_probs: Literal[True], block_table: Tensor | None = ...,
) -> WithLse: ...  # fmt: skip
@overload
def flash_attn_varlen_func(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ..., window_size: Window = ...,
    softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ..., return_attn_probs: bool = ...,
    block_table: Tensor | None = ...,
) -> Tensor | WithLse: ...  # fmt: skip
def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Tensor | WithLse:
    """`flash_attn_func` for sequences of different lengths, which follow each other in tensors of (tokens, heads, dim).

    Sequence `i` has the tokens from `cu_seqlens[i]` to `cu_seqlens[i + 1]`, which are int32. The `max_seqlen` only tune
    the launch. With `block_table`, `k` and `v` are (pages, page size, heads, dim), and there is no gradient.
    """
    out, lse = attend(
        q, k, v, NAMES, window_size, softmax_scale,
        dropout=dropout_p, causal=causal, softcap=softcap, alibi_slopes=alibi_slopes, pages=block_table,
        offsets_q=cu_seqlens_q, offsets_k=cu_seqlens_k, longest_q=hint(max_seqlen_q), longest_k=hint(max_seqlen_k),
    )  # fmt: skip
    return (out, lse, out.new_empty(0)) if return_attn_probs else out


@overload
def flash_attn_varlen_kvpacked_func(
    q: Tensor, kv: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ..., window_size: Window = ...,
    softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ...,
    return_attn_probs: Literal[False] = ...,
) -> Tensor: ...  # fmt: skip
@overload
def flash_attn_varlen_kvpacked_func(
    q: Tensor, kv: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ..., window_size: Window = ...,
    softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ..., *,
    return_attn_probs: Literal[True],
) -> WithLse: ...  # fmt: skip
@overload
def flash_attn_varlen_kvpacked_func(
    q: Tensor, kv: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    dropout_p: float = ..., softmax_scale: float | None = ..., causal: bool = ..., window_size: Window = ...,
    softcap: float = ..., alibi_slopes: Tensor | None = ..., deterministic: bool = ..., return_attn_probs: bool = ...,
) -> Tensor | WithLse: ...  # fmt: skip
def flash_attn_varlen_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Tensor | WithLse:
    """`flash_attn_varlen_func`, with the keys and the values in one tensor of (tokens, 2, heads, dim)."""
    k, v = unpacked("kv", kv, ("tokens",), 2)
    out, lse = attend(
        q, k, v, KV_NAMES, window_size, softmax_scale,
        dropout=dropout_p, causal=causal, softcap=softcap, alibi_slopes=alibi_slopes,
        offsets_q=cu_seqlens_q, offsets_k=cu_seqlens_k, longest_q=hint(max_seqlen_q), longest_k=hint(max_seqlen_k),
    )  # fmt: skip
    return (out, lse, out.new_empty(0)) if return_attn_probs else out


@overload
def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, dropout_p: float = ..., softmax_scale: float | None = ...,
    causal: bool = ..., window_size: Window = ..., softcap: float = ..., alibi_slopes: Tensor | None = ...,
    deterministic: bool = ..., return_attn_probs: Literal[False] = ...,
) -> Tensor: ...  # fmt: skip
@overload
def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, dropout_p: float = ..., softmax_scale: float | None = ...,
    causal: bool = ..., window_size: Window = ..., softcap: float = ..., alibi_slopes: Tensor | None = ...,
    deterministic: bool = ..., *, return_attn_probs: Literal[True],
) -> WithLse: ...  # fmt: skip
@overload
def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, dropout_p: float = ..., softmax_scale: float | None = ...,
    causal: bool = ..., window_size: Window = ..., softcap: float = ..., alibi_slopes: Tensor | None = ...,
    deterministic: bool = ..., return_attn_probs: bool = ...,
) -> Tensor | WithLse: ...  # fmt: skip
def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor,
    cu_seqlens: Tensor,
    max_seqlen: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Tensor | WithLse:
    """`flash_attn_varlen_func`, with all three operands in one tensor of (tokens, 3, heads, dim)."""
    q, k, v = unpacked("qkv", qkv, ("tokens",), 3)
    out, lse = attend(
        q, k, v, QKV_NAMES, window_size, softmax_scale,
        dropout=dropout_p, causal=causal, softcap=softcap, alibi_slopes=alibi_slopes,
        offsets_q=cu_seqlens, offsets_k=cu_seqlens, longest_q=hint(max_seqlen), longest_k=hint(max_seqlen),
    )  # fmt: skip
    return (out, lse, out.new_empty(0)) if return_attn_probs else out


def _detached(operand: Tensor) -> Tensor:
    return operand.detach() if isinstance(operand, Tensor) and operand.requires_grad else operand


def _in_use(cache: Tensor, q: Tensor) -> Tensor:
    """A cache may have room for more sequences than there are. They take its first places."""
    are_dense = all(isinstance(each, Tensor) and each.ndim == 4 for each in (cache, q))
    return cache[: q.shape[0]] if are_dense and cache.shape[0] > q.shape[0] else cache


@overload
def flash_attn_with_kvcache(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, k: Tensor | None = ..., v: Tensor | None = ...,
    rotary_cos: Tensor | None = ..., rotary_sin: Tensor | None = ..., cache_seqlens: int | Tensor | None = ...,
    cache_batch_idx: Tensor | None = ..., cache_leftpad: Tensor | None = ..., block_table: Tensor | None = ...,
    softmax_scale: float | None = ..., causal: bool = ..., window_size: Window = ..., softcap: float = ...,
    rotary_interleaved: bool = ..., alibi_slopes: Tensor | None = ..., num_splits: int = ...,
    return_softmax_lse: Literal[False] = ...,
) -> Tensor: ...  # fmt: skip
@overload
def flash_attn_with_kvcache(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, k: Tensor | None = ..., v: Tensor | None = ...,
    rotary_cos: Tensor | None = ..., rotary_sin: Tensor | None = ..., cache_seqlens: int | Tensor | None = ...,
    cache_batch_idx: Tensor | None = ..., cache_leftpad: Tensor | None = ..., block_table: Tensor | None = ...,
    softmax_scale: float | None = ..., causal: bool = ..., window_size: Window = ..., softcap: float = ...,
    rotary_interleaved: bool = ..., alibi_slopes: Tensor | None = ..., num_splits: int = ..., *,
    return_softmax_lse: Literal[True],
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@overload
def flash_attn_with_kvcache(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, k: Tensor | None = ..., v: Tensor | None = ...,
    rotary_cos: Tensor | None = ..., rotary_sin: Tensor | None = ..., cache_seqlens: int | Tensor | None = ...,
    cache_batch_idx: Tensor | None = ..., cache_leftpad: Tensor | None = ..., block_table: Tensor | None = ...,
    softmax_scale: float | None = ..., causal: bool = ..., window_size: Window = ..., softcap: float = ...,
    rotary_interleaved: bool = ..., alibi_slopes: Tensor | None = ..., num_splits: int = ...,
    return_softmax_lse: bool = ...,
) -> Tensor | tuple[Tensor, Tensor]: ...  # fmt: skip
def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Write `k` and `v` into the caches from row `cache_seqlens` on, and attend to it all. There is no gradient.

    The caches are (batch, capacity, heads, dim), or with `block_table` (pages, page size, heads, dim).

    - `cache_batch_idx` tells which batch of the caches each sequence is in, and `cache_leftpad` where it starts there.
    - `block_table` is (batch, pages), and lists the pages of each sequence.
    - `rotary_cos` and `rotary_sin` are (positions, pairs), and rotate `q` and `k`.
    - `num_splits` is among how many blocks the keys are split. With 0, the library chooses.
    - `return_softmax_lse` gives the result and the log-sum-exp of the scores.

    The other options are those of `flash_attn_func`.
    """
    q, k_cache, v_cache = map(_detached, (q, k_cache, v_cache))
    k, v, rotary_cos, rotary_sin, alibi_slopes = (
        None if each is None else _detached(each) for each in (k, v, rotary_cos, rotary_sin, alibi_slopes)
    )
    if cache_batch_idx is None and block_table is None:
        k_cache, v_cache = _in_use(k_cache, q), _in_use(v_cache, q)
    out, lse = attend(
        q, k_cache, v_cache, CACHE_NAMES, window_size, softmax_scale,
        causal=causal, softcap=softcap, alibi_slopes=alibi_slopes, splits=num_splits or None,
        new_k=k, new_v=v, cos=rotary_cos, sin=rotary_sin, interleaved=rotary_interleaved,
        lengths=cache_seqlens, slots=cache_batch_idx, starts=cache_leftpad, pages=block_table,
    )  # fmt: skip
    return (out, lse) if return_softmax_lse else out
