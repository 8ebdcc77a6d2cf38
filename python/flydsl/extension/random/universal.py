"""The Philox generator of Salmon, Moraes, Dror and Shaw, and the distributions that are drawn from it."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias, TypeVar

from flydsl.expr import arith
from flydsl.expr.math import log, sincos, sqrt
from flydsl.expr.numeric import Float32, Int32, Int64, Numeric, Uint32, Uint64, Uint128, as_numeric
from flydsl.expr.values.aliases import IntLike, NumericT, ScalarLike

__all__ = ["rand", "rand4x", "randint", "randint4x", "randn", "randn4x"]

ROUNDS = 10
_T = TypeVar("_T")
Four: TypeAlias = tuple[_T, _T, _T, _T]


class _Variant(NamedTuple):
    word: type[Numeric]
    signed: type[Numeric]
    product: type[Numeric]
    multipliers: tuple[int, int]
    key_steps: tuple[int, int]
    scale: float  # just under the inverse of the power of two that the largest magnitudes round up to


_VARIANTS = {
    32: _Variant(Uint32, Int32, Uint64, (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85), 2**-31 * (1 - 2**-24)),
    64: _Variant(
        Uint64,
        Int64,
        Uint128,
        (0xD2E7470EE14C6C93, 0xCA5A826395121157),
        (0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B),
        2**-63 * (1 - 2**-23),
    ),
}


def _integer(given: IntLike, role: str) -> Numeric:
    number = as_numeric(given)
    if not number.dtype.is_integer:
        raise TypeError(f"{role} must be an integer, not a {number.dtype}.")
    return number


def _variant(word: IntLike) -> _Variant:
    width = _integer(word, "a random word").width
    if width not in _VARIANTS:
        raise TypeError(f"a random word has 32 or 64 bits, not {width}. Convert it to fx.Uint32.")
    return _VARIANTS[width]


def _halves(number: Numeric, word: type[NumericT]) -> tuple[NumericT, NumericT]:
    """The low and the high word of a number that is twice as wide."""
    return word(number), word(number >> word.width)


def philox_impl(
    c0: IntLike, c1: IntLike, c2: IntLike, c3: IntLike, k0: IntLike, k1: IntLike, n_rounds: int = ROUNDS
) -> Four[Numeric]:
    """Encrypt a counter of four words with a key of two. The first word's width, 32 or 64, holds for all."""
    word, _, product, multipliers, key_steps, _ = _variant(c0)
    state = [word(each) for each in (c0, c1, c2, c3)]
    for done in range(n_rounds):
        key = [word(start) + word(done * step) for start, step in zip((k0, k1), key_steps, strict=True)]
        first, second = (
            _halves(product(each) * product(by), word) for each, by in zip(state[::2], multipliers, strict=True)
        )
        state = [second[1] ^ state[1] ^ key[0], second[0], first[1] ^ state[3] ^ key[1], first[0]]
    return state[0], state[1], state[2], state[3]


def philox(seed: IntLike, c0: IntLike, c1: IntLike, c2: IntLike, c3: IntLike, n_rounds: int = ROUNDS) -> Four[Numeric]:
    """Four random words for a counter. The key is the seed, taken as 64 bits."""
    key = _halves(Uint128(Uint64(_integer(seed, "the seed"))), _variant(c0).word)
    return philox_impl(c0, c1, c2, c3, key[0], key[1], n_rounds)


def randint4x(seed: IntLike, offset: IntLike, n_rounds: int = ROUNDS) -> Four[Uint32]:
    """Four random Uint32, for the price of one. The first is that of `randint`."""
    counter = _integer(offset, "the offset")
    low, high = _halves(Uint64(counter if counter.width > 32 else Uint32(counter)), Uint32)
    a, b, c, d = map(Uint32, philox(seed, low, high, 0, 0, n_rounds))
    return a, b, c, d


def randint(seed: IntLike, offset: IntLike, n_rounds: int = ROUNDS) -> Uint32:
    """A random Uint32, which the `seed` and the `offset` decide. Both are integers of up to 64 bits.

    Give each element its own offset, such as its index. `n_rounds` is Philox's: fewer are quicker, and less random.
    """
    return randint4x(seed, offset, n_rounds)[0]


def uint_to_uniform_float(x: IntLike) -> Float32:
    """A Float32 in [0, 1) from a random word."""
    variant = _variant(x)
    bits = variant.signed(x)
    return Float32(bits ^ (bits >> (bits.width - 1))) * variant.scale


def rand4x(seed: IntLike, offset: IntLike, n_rounds: int = ROUNDS) -> Four[Float32]:
    """Four random Float32, uniform in [0, 1). The first is that of `rand`."""
    a, b, c, d = map(uint_to_uniform_float, randint4x(seed, offset, n_rounds))
    return a, b, c, d


def rand(seed: IntLike, offset: IntLike, n_rounds: int = ROUNDS) -> Float32:
    """A random Float32, uniform in [0, 1), which the `seed` and the `offset` decide."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


def pair_uniform_to_normal(u1: ScalarLike, u2: ScalarLike) -> tuple[Float32, Float32]:
    """Two normal numbers from two uniform ones, by the Box-Muller transform."""
    radius = sqrt(log(arith.max(Float32(u1), 1e-7)) * -2.0)
    sine, cosine = sincos(Float32(u2) * math.tau)
    return radius * cosine, radius * sine


def randn4x(seed: IntLike, offset: IntLike, n_rounds: int = ROUNDS) -> Four[Float32]:
    """Four random Float32 from the standard normal distribution. The first is that of `randn`."""
    uniform = rand4x(seed, offset, n_rounds)
    return (*pair_uniform_to_normal(*uniform[:2]), *pair_uniform_to_normal(*uniform[2:]))


def randn(seed: IntLike, offset: IntLike, n_rounds: int = ROUNDS) -> Float32:
    """A random Float32 from the standard normal distribution, which the `seed` and the `offset` decide."""
    return pair_uniform_to_normal(*rand4x(seed, offset, n_rounds)[:2])[0]
