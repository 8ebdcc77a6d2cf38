"""Between a padded batch, (batch, length, ...), and its tokens one after the other. All of it has gradients."""

from __future__ import annotations

from typing import cast

import torch
from torch import Tensor

from flash_attn._calls import require_tensor


def index_first_axis(input: Tensor, indices: Tensor) -> Tensor:
    """The rows `indices` of a tensor."""
    return input.index_select(0, indices)


def index_first_axis_residual(input: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """The rows `indices` of a tensor, and the tensor itself."""
    return index_first_axis(input, indices), input


def _require_an_index_for_each(name: str, rows: Tensor, indices: Tensor) -> None:
    if indices.shape != rows.shape[:1]:
        raise ValueError(
            f"argument `indices` has the shape {tuple(indices.shape)}, but `{name}` has {rows.shape[0]} rows."
        )


def index_put_first_axis(values: Tensor, indices: Tensor, first_axis_dim: int) -> Tensor:
    """Zeros, but for `values` in the rows `indices`."""
    _require_an_index_for_each("values", values, indices)
    return values.new_zeros(first_axis_dim, *values.shape[1:]).index_put_((indices,), values)


def pad_input(hidden_states: Tensor, indices: Tensor, batch: int, seqlen: int) -> Tensor:
    """Undo `unpad_input`, with zeros for the padding."""
    _require_an_index_for_each("hidden_states", hidden_states, indices)
    return index_put_first_axis(hidden_states, indices, batch * seqlen).unflatten(0, (batch, seqlen))


def _check_mask(hidden_states: Tensor, name: str, mask: Tensor) -> None:
    require_tensor(name, mask)
    if mask.shape != hidden_states.shape[:2]:
        raise ValueError(
            f"argument `{name}` has the shape {tuple(mask.shape)}, but must be {tuple(hidden_states.shape[:2])}, "
            "the batch and the length of `hidden_states`."
        )


def _packed(hidden_states: Tensor, is_kept: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor, int]:
    (indices,) = is_kept.flatten().nonzero(as_tuple=True)
    lengths = torch.cat([lengths.new_zeros(1), lengths])
    offsets = lengths.cumsum(0, dtype=torch.int32)
    return index_first_axis(hidden_states.flatten(0, 1), indices), indices, offsets, cast(int, lengths.max().item())


def unpad_input(
    hidden_states: Tensor, attention_mask: Tensor, unused_mask: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor, int, Tensor]:
    """The tokens that either mask marks, their indices, `cu_seqlens`, `max_seqlen`, and how many are attended to."""
    _check_mask(hidden_states, "attention_mask", attention_mask)
    if unused_mask is not None:
        _check_mask(hidden_states, "unused_mask", unused_mask)
    is_used = attention_mask != 0
    is_kept = is_used if unused_mask is None else is_used | (unused_mask != 0)
    return *_packed(hidden_states, is_kept, is_kept.sum(-1)), is_used.sum(-1, dtype=torch.int32)


def unpad_input_for_concatenated_sequences(
    hidden_states: Tensor, attention_mask_in_length: Tensor
) -> tuple[Tensor, Tensor, Tensor, int]:
    """The tokens of a batch whose rows each start with several sequences; their indices, `cu_seqlens` and `max_seqlen`.

    The lengths of a row's sequences are its entries in `attention_mask_in_length` that are not zero.
    """
    _check_mask(hidden_states, "attention_mask_in_length", attention_mask_in_length)
    lengths = attention_mask_in_length
    is_kept = torch.arange(lengths.shape[-1], device=lengths.device) < lengths.sum(-1, keepdim=True)
    return _packed(hidden_states, is_kept, lengths[lengths != 0])
