"""The host's part of `attention`."""

from __future__ import annotations

import dataclasses
import numbers
import secrets
import sys
from collections.abc import Sequence
from typing import Literal

from flydsl.kernels.calling.operation import Array, Operation
from flydsl.kernels.calling.results import is_torch
from flydsl.kernels.calling.run import call
from flydsl.kernels.calling.shortcuts import with_shortcuts
from flydsl.kernels.ops.attention.host import variants
from flydsl.kernels.ops.attention.host.arguments import Arguments, check, results
from flydsl.kernels.ops.attention.host.backward import BACKWARD
from flydsl.kernels.ops.attention.host.forward import forward

__all__ = ["APPENDING", "ATTENTION", "BACKWARD", "WITH_LSE", "attention"]


def _check_reading(given: Arguments) -> None:
    check(given)
    if given.new_k:
        raise ValueError("argument `new_k` changes the cache, which only the operator attention_appending may do.")


WITH_LSE = Operation(
    "attention_with_lse", Arguments, _check_reading, results, forward, variants.ALL, ("out", "lse"),
    autocast="lower", tables=("alibi_slopes", "mask"),
)  # fmt: skip
ATTENTION = dataclasses.replace(
    WITH_LSE, name="attention", results=lambda given: results(given)[:1], result_names=("out",), part_of=WITH_LSE
)
APPENDING = Operation("attention_appending", Arguments, check, results, forward, (), ("out", "lse"), ("k", "v"))


def _is_integer(value: object) -> bool:
    return isinstance(value, (int, numbers.Integral)) or type(value).__name__ == "SymInt"


def _window(window: Sequence[int | None] | None) -> dict[str, object]:
    if window is None:
        return {}
    is_pair = isinstance(window, (tuple, list)) and len(window) == 2
    if not (is_pair and all(each is None or _is_integer(each) for each in window)):
        raise TypeError(f"argument `window` must be a pair of integers, (left, right), not {window!r}.")
    left, right = (-1 if each is None else each for each in window)
    return {"window_left": left, "window_right": right}


def _seed(seed: object, q: object) -> dict[str, object]:
    """torch draws it on the device, so that its generator, checkpoints and captured graphs all have their say."""
    if seed is None and is_torch(q):
        return {"seed": sys.modules["torch"].randint(2**62, (1,), device=q.device)}
    seed = secrets.randbits(63) if seed is None else seed
    return {"seed_value": (int(seed) + 2**63) % 2**64 - 2**63} if isinstance(seed, numbers.Integral) else {"seed": seed}


@with_shortcuts(lengths="length", longest_q="longest_q", longest_k="longest_k")
def attention(
    q: Array,
    k: Array,
    v: Array,
    causal: bool = False,
    scale: float | None = None,
    *,
    layout: Literal["bhld", "blhd"] = "bhld",
    align: Literal["top_left", "bottom_right"] = "top_left",
    window: Sequence[int | None] | None = None,
    softcap: float | None = None,
    alibi_slopes: Array | None = None,
    mask: Array | None = None,
    dropout: float = 0.0,
    seed: int | Array | None = None,
    offsets_q: Array | None = None,
    offsets_k: Array | None = None,
    longest_q: int | None = None,
    longest_k: int | None = None,
    lengths: int | Array | None = None,
    starts: Array | None = None,
    slots: Array | None = None,
    pages: Array | None = None,
    new_k: Array | None = None,
    new_v: Array | None = None,
    cos: Array | None = None,
    sin: Array | None = None,
    interleaved: bool = False,
    splits: int | None = None,
    return_lse: bool = False,
    out: Array | None = None,
    stream: object = None,
) -> Array | tuple[Array, Array]:
    """`softmax(q @ k.T * scale) @ v` on (batch, heads, length, dim), as torch's `scaled_dot_product_attention`.

    `k` and `v` may have fewer heads than `q`, and another length. With `causal`, query i sees the keys 0 to i.
    A query that sees no key gives zeros. docs/attention.md describes each option.
    """
    is_number = isinstance(lengths, numbers.Number) or _is_integer(lengths)
    if is_number and not _is_integer(lengths) and not (isinstance(lengths, float) and lengths.is_integer()):
        raise TypeError(f"argument `lengths` must be an integer or an array, not {lengths!r}.")
    arguments = {
        "q": q, "k": k, "v": v, "causal": causal, "scale": scale, "layout": layout, "align": align, **_window(window),
        "softcap": 0.0 if softcap is None else softcap, "alibi_slopes": alibi_slopes, "mask": mask,
        "dropout": dropout, **(_seed(seed, q) if isinstance(dropout, numbers.Real) and dropout > 0 else {}),
        "offsets_q": offsets_q, "offsets_k": offsets_k, "longest_q": longest_q, "longest_k": longest_k,
        "length" if is_number else "lengths": lengths, "starts": starts, "slots": slots, "pages": pages,
        "new_k": new_k, "new_v": new_v, "cos": cos, "sin": sin, "interleaved": interleaved, "splits": splits,
    }  # fmt: skip
    operation = APPENDING if new_k is not None else WITH_LSE if return_lse else ATTENTION
    found = call(operation, q, arguments, out, stream)
    return (found[0], found[1]) if return_lse else found[0]
