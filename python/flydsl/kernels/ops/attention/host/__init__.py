"""The host's part of `attention`."""

from __future__ import annotations

import dataclasses
import numbers
import secrets
import sys
from collections.abc import Sequence
from typing import Literal, overload

from flydsl.kernels.calling.operation import AnyArray, Array, Operation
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


@overload
def attention(
    q: Array, k: AnyArray, v: AnyArray, causal: bool = ..., scale: float | None = ..., *,
    layout: Literal["bhld", "blhd"] = ..., align: Literal["top_left", "bottom_right"] = ...,
    window: Sequence[int | None] | None = ..., softcap: float | None = ..., alibi_slopes: AnyArray | None = ...,
    mask: AnyArray | None = ..., dropout: float = ..., seed: int | AnyArray | None = ...,
    offsets_q: AnyArray | None = ..., offsets_k: AnyArray | None = ..., longest_q: int | None = ...,
    longest_k: int | None = ..., lengths: int | AnyArray | None = ..., starts: AnyArray | None = ...,
    slots: AnyArray | None = ..., pages: AnyArray | None = ..., new_k: AnyArray | None = ...,
    new_v: AnyArray | None = ..., cos: AnyArray | None = ..., sin: AnyArray | None = ..., interleaved: bool = ...,
    splits: int | None = ..., return_lse: Literal[False] = ..., out: Array | None = ..., stream: object = ...,
) -> Array: ...  # fmt: skip
@overload
def attention(
    q: Array, k: AnyArray, v: AnyArray, causal: bool = ..., scale: float | None = ..., *,
    layout: Literal["bhld", "blhd"] = ..., align: Literal["top_left", "bottom_right"] = ...,
    window: Sequence[int | None] | None = ..., softcap: float | None = ..., alibi_slopes: AnyArray | None = ...,
    mask: AnyArray | None = ..., dropout: float = ..., seed: int | AnyArray | None = ...,
    offsets_q: AnyArray | None = ..., offsets_k: AnyArray | None = ..., longest_q: int | None = ...,
    longest_k: int | None = ..., lengths: int | AnyArray | None = ..., starts: AnyArray | None = ...,
    slots: AnyArray | None = ..., pages: AnyArray | None = ..., new_k: AnyArray | None = ...,
    new_v: AnyArray | None = ..., cos: AnyArray | None = ..., sin: AnyArray | None = ..., interleaved: bool = ...,
    splits: int | None = ..., return_lse: Literal[True], out: Array | None = ..., stream: object = ...,
) -> tuple[Array, Array]: ...  # fmt: skip
@overload
def attention(
    q: Array, k: AnyArray, v: AnyArray, causal: bool = ..., scale: float | None = ..., *,
    layout: Literal["bhld", "blhd"] = ..., align: Literal["top_left", "bottom_right"] = ...,
    window: Sequence[int | None] | None = ..., softcap: float | None = ..., alibi_slopes: AnyArray | None = ...,
    mask: AnyArray | None = ..., dropout: float = ..., seed: int | AnyArray | None = ...,
    offsets_q: AnyArray | None = ..., offsets_k: AnyArray | None = ..., longest_q: int | None = ...,
    longest_k: int | None = ..., lengths: int | AnyArray | None = ..., starts: AnyArray | None = ...,
    slots: AnyArray | None = ..., pages: AnyArray | None = ..., new_k: AnyArray | None = ...,
    new_v: AnyArray | None = ..., cos: AnyArray | None = ..., sin: AnyArray | None = ..., interleaved: bool = ...,
    splits: int | None = ..., return_lse: bool, out: Array | None = ..., stream: object = ...,
) -> Array | tuple[Array, Array]: ...  # fmt: skip
@with_shortcuts(lengths="length", longest_q="longest_q", longest_k="longest_k")
def attention(
    q: Array,
    k: AnyArray,
    v: AnyArray,
    causal: bool = False,
    scale: float | None = None,
    *,
    layout: Literal["bhld", "blhd"] = "bhld",
    align: Literal["top_left", "bottom_right"] = "top_left",
    window: Sequence[int | None] | None = None,
    softcap: float | None = None,
    alibi_slopes: AnyArray | None = None,
    mask: AnyArray | None = None,
    dropout: float = 0.0,
    seed: int | AnyArray | None = None,
    offsets_q: AnyArray | None = None,
    offsets_k: AnyArray | None = None,
    longest_q: int | None = None,
    longest_k: int | None = None,
    lengths: int | AnyArray | None = None,
    starts: AnyArray | None = None,
    slots: AnyArray | None = None,
    pages: AnyArray | None = None,
    new_k: AnyArray | None = None,
    new_v: AnyArray | None = None,
    cos: AnyArray | None = None,
    sin: AnyArray | None = None,
    interleaved: bool = False,
    splits: int | None = None,
    return_lse: bool = False,
    out: Array | None = None,
    stream: object = None,
) -> Array | tuple[Array, Array]:
    """`softmax(q @ k.T * scale) @ v` on (batch, heads, length, dim), as torch's `scaled_dot_product_attention`.

    The operands are float16 or bfloat16. `k` and `v` may have fewer heads than `q`, and another length. A query that
    sees no key gives zeros. The manual's page on attention has the details of each option.

    - `causal`, `window` and `align` hide keys by their position. With `causal` alone, query `i` sees the keys 0 to `i`.
    - `scale`, `softcap`, `alibi_slopes` and `mask` change the scores, and `dropout` and `seed` the weights.
    - `layout="blhd"` takes and gives (batch, length, heads, dim).
    - `offsets_q` and `offsets_k` cut operands of (tokens, heads, dim) into sequences. `longest_q`, `longest_k` and
      `splits` tune the launch.
    - `lengths`, `starts`, `slots` and `pages` tell where each sequence lies in a cache. `new_k` and `new_v` are first
      written there, and `cos`, `sin` and `interleaved` rotate the new keys and the queries.
    - `return_lse` gives the result and the log-sum-exp of the scores, in float32, as (batch, heads, length).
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
