"""Converting known numbers on the host, to the values that the GPU would give them."""

from __future__ import annotations

import math
from functools import cache

from flydsl.toolchain.float_formats import FORMATS, SCALE

_SCALE_EXPONENT = 127  # the scale type holds the powers of two from minus this to this


def with_sticky_bit(number: int) -> int:
    """An integer that a double holds exactly, and that rounds to any shorter float as `number` does.

    >>> with_sticky_bit(2**60 + 2**36 + 1) - (2**60 + 2**36)
    256
    """
    excess = max(number.bit_length() - 53, 0)
    kept, lost = divmod(number, 1 << excess)
    return (kept | bool(lost)) << excess


@cache
def largest_float(name: str) -> float:
    if name == SCALE:
        return 2.0**_SCALE_EXPONENT
    form = FORMATS[name]
    exponent, fraction = divmod(form.largest, 1 << form.fraction)
    return math.ldexp(fraction + (1 << form.fraction), exponent - form.bias - form.fraction)


def _round_scale(number: float) -> float:
    if not 0 < number < 1.5 * largest_float(SCALE):
        return math.nan
    fraction, exponent = math.frexp(number)
    return 2.0 ** max(exponent - (fraction < 0.75), -_SCALE_EXPONENT)


def round_float(number: float, name: str) -> float:
    """The nearest number of a format, ties to even. What overflows becomes infinity, else NaN, else the largest.

    >>> round_float(0.1, "f16"), [round_float(1e6, name) for name in ("f16", "f8E4M3FN", "f4E2M1FN")]
    (0.0999755859375, [inf, nan, 6.0])
    """
    if name == "f64":
        return number
    if name == SCALE:
        return _round_scale(number)
    form, largest = FORMATS[name], largest_float(name)
    if math.isnan(number):
        return math.copysign(0.0, number) if form.nan is None else number
    magnitude = min(abs(number), 2 * largest)
    quantum = max(math.frexp(magnitude)[1] - 1, 1 - form.bias) - form.fraction
    magnitude = math.ldexp(round(math.ldexp(magnitude, -quantum)), quantum)
    if magnitude > largest:
        magnitude = math.inf if form.infinity else math.nan if form.nan else largest
    has_no_sign = magnitude == 0 and form.nan == form.sign
    return 0.0 if has_no_sign else math.copysign(magnitude, number)


def round_integer(number: int, name: str) -> float:
    """An integer as a float of a format. As on the GPU, it reaches the shorter ones by way of f32."""
    if name == "f64":
        return float(number)
    return round_float(round_float(float(with_sticky_bit(number)), "f32"), name)
