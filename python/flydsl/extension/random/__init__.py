"""Counter-based random numbers: the same seed and offset always give the same value, on every target."""

from flydsl.extension.random import universal as universal
from flydsl.extension.random.universal import rand, rand4x, randint, randint4x, randn, randn4x

__all__ = ["randint", "randint4x", "rand", "rand4x", "randn", "randn4x"]  # noqa: RUF022 (upstream's order)
