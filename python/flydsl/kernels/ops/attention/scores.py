"""From the products of queries and keys to weights: the scale, softcap, ALiBi, a mask, and dropout.

A lane has the scores of its own row against a tile of the other side. Nothing here depends on which side the queries
are, but for two strides of the mask and two keys of the random numbers.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import flydsl.expr as fx
from flydsl.extension.random.universal import philox
from flydsl.kernels.blocks.fragments import MatrixUnit
from flydsl.kernels.blocks.lanes import LOG2_E, exp2, intrinsic, opaque
from flydsl.kernels.blocks.window import Window, address, extent, is_given, steps_of
from flydsl.kernels.ops.attention.masking import Band
from flydsl.kernels.ops.attention.rows import Own, Rows

Parts = list[fx.Vector]  # a lane's accumulators for a tile
_ODD_STEPS = (0x9E3779B1, 0xBB67AE85)  # of the counters along the queries and along the keys


class Options(NamedTuple):
    """What only the full kernels take. An empty tensor, or a zero, stands for not given."""

    softcap: fx.Float32
    slopes: fx.Tensor  # (batch, head)
    mask: fx.Tensor  # (batch, head, query, key), as bytes
    mask_bytes: fx.Int32  # of an element: a Boolean, the queries' dtype, or f32
    threshold: fx.Uint32  # a weight is dropped if its random number is less
    boost: fx.Float32  # of those that are kept
    seeds: fx.Tensor  # its one element is added to `seed`
    seed: fx.Int64


def _tanh(x: fx.Numeric) -> fx.Numeric:
    """Near zero the quotient would cancel, so there it is the series."""
    square = x * x
    series = fx.fma(fx.fma(square, 2 / 15, -1 / 3) * square, x, x)
    quotient = fx.fma(intrinsic("rcp", fx.Float32, exp2(x * (2 * LOG2_E)) + 1.0), -2.0, 1.0)
    return (square < 1 / 64).select(series, quotient)


def _scramble(word: fx.Numeric) -> fx.Numeric:
    """The multiplications of MurmurHash3's finaliser, after which each upper bit depends on all of `word`."""
    word = (word ^ (word >> 16)) * fx.Uint32(0x85EBCA6B)
    return (word ^ (word >> 13)) * fx.Uint32(0xC2B2AE35)


class PlainScores:
    """Only a scale, above zero. It costs nothing: levels, such as a row's peak, are kept as scaled powers of two."""

    bits = 1.0  # the powers of two in one unit of a level
    boost: fx.Float32 | float = 1.0
    can_drop = False

    def __init__(self, scale: fx.Float32) -> None:
        self.factor = scale * LOG2_E

    def adjusted(self, products: Parts, at: fx.Int32) -> tuple[Parts, Parts | None]:
        """The scores for the tile that starts at `at`, and the slope of the cap at each, if there is one."""
        return products, None

    def level(self, score: fx.Numeric) -> fx.Numeric:
        return score * self.factor

    def weights(self, scores: fx.Vector, level: fx.Numeric | fx.Vector) -> fx.Vector:
        return exp2(fx.fma(scores, self.factor, -level))

    def dropped(self, tiles: list[Parts], at: fx.Int32) -> list[Parts]:
        """Each of `tiles`, with zeros where dropout takes the weight."""
        return tiles


class FullScores(PlainScores):
    """Levels are the scores themselves, since a mask may hold the lowest f32, which no scaling must overflow."""

    bits = LOG2_E
    can_drop = True

    def __init__(
        self, scale: fx.Float32, options: Options, rows: Rows, own: Own, head: fx.Int32, band: Band, own_axis: int
    ) -> None:
        """`head` is the first of the queries'. `own_axis` is 0 if the block's rows are queries, and 1 for keys."""
        self.scale, self.options, self.rows, self.own, self.own_axis = scale, options, rows, own, own_axis
        self.unit: MatrixUnit = rows.unit
        self.head, self.diagonal, self.boost = head, own.position + band.shift, options.boost
        self.slope = fx.Float32(0.0)
        if is_given(options.slopes):
            self.slope = address(options.slopes, rows.batch, head + own.member).load(fx.Float32)
        self.keys: list[fx.Numeric] = [fx.Uint32(0), fx.Uint32(0)]
        if options.threshold != 0:
            seed = options.seed
            if is_given(options.seeds):
                seed += address(options.seeds, 0).load()
            self.keys = list(philox(seed, rows.batch, head + own.member, 0, 0)[:2])

    def _capped(self, scores: Parts) -> tuple[Parts, Parts]:
        cap, slopes = self.options.softcap, [fx.ones_like(each) for each in scores]
        if cap != 0:
            inverse = intrinsic("rcp", fx.Float32, cap)
            tangents = self.unit.each(scores, lambda _, score: _tanh(score * inverse))
            scores, slopes = [each * cap for each in tangents], [fx.fma(each, -each, 1.0) for each in tangents]
        return scores, slopes

    def _with_alibi(self, scores: Parts, at: fx.Int32) -> Parts:
        distance = fx.Float32(self.diagonal - at - self.unit.first_row)
        return self.unit.each(scores, lambda row, score: fx.fma(abs(distance - row), -self.slope, score))

    def _with_mask(self, scores: Parts, at: fx.Int32) -> Parts:
        """The window ends with the mask's last element. What a lane reads past its own row is hidden afterwards."""
        mask, size, rows = self.options.mask, self.options.mask_bytes, self.rows
        corner = (at, rows.first) if self.own_axis else (rows.first, at)
        _, head_step, *steps = steps_of(mask)
        last = [fx.min(extent(mask, 2 + axis) - corner[axis], rows.reach) - 1 for axis in (0, 1)]
        span = (rows.members - 1) * head_step + last[0] * steps[0] + last[1] * steps[1] + size
        start = address(mask, rows.batch, self.head, *corner)
        step = opaque(steps[1 - self.own_axis])  # or all its multiples would be kept in registers throughout
        first = self.own.member * head_step + self.own.local * steps[self.own_axis] + self.unit.first_row * step

        def element(dtype: type[fx.Numeric], row: int) -> fx.Numeric:
            return Window(start, span, dtype).load(first + row * step, 1)[0]

        if size == 1:
            scores = self.unit.each(scores, lambda row, score: (element(fx.Uint8, row) != 0).select(score, -math.inf))
        elif size == 2:
            scores = self.unit.each(scores, lambda row, score: score + fx.Float32(element(self.unit.dtype, row)))
        else:
            scores = self.unit.each(scores, lambda row, score: score + element(fx.Float32, row))
        return scores

    def adjusted(self, products: Parts, at: fx.Int32) -> tuple[Parts, Parts | None]:
        scores, slopes = self._capped([each * self.scale for each in products])
        if is_given(self.options.slopes):
            scores = self._with_alibi(scores, at)
        if self.options.mask_bytes != 0:
            scores = self._with_mask(scores, at)
        return scores, slopes

    def level(self, score: fx.Numeric) -> fx.Numeric:
        return score

    def weights(self, scores: fx.Vector, level: fx.Numeric | fx.Vector) -> fx.Vector:
        return exp2((scores - level) * LOG2_E)

    def dropped(self, tiles: list[Parts], at: fx.Int32) -> list[Parts]:
        """Philox gives each head two keys, which start a counter along the queries and one along the keys.

        A weight's random number is a hash of both, so that any kernel finds it again, in any order.
        """
        if self.options.threshold != 0:
            own, other = self.own_axis, 1 - self.own_axis
            mine = self.keys[own] + fx.Uint32(self.own.position) * fx.Uint32(_ODD_STEPS[own])
            theirs = self.keys[other] + fx.Uint32(at + self.unit.first_row) * fx.Uint32(_ODD_STEPS[other])

            def kept(row: int, value: fx.Numeric) -> fx.Numeric:
                number = _scramble(mine ^ (theirs + fx.Uint32(row * _ODD_STEPS[other] % 2**32)))
                return (number >= self.options.threshold).select(value, 0.0)

            tiles = [self.unit.each(parts, kept) for parts in tiles]
        return tiles
