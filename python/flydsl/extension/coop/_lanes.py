"""Moving values between the lanes of a group: by shuffles, which pass through the LDS unit, or within the VALU."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

from flydsl._mlir import ir
from flydsl.expr._checks import check_group
from flydsl.expr.gpu import lane_id, num_warp_threads, shuffle
from flydsl.expr.numeric import Boolean, Float32, Int32, Numeric
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.elementwise import select
from flydsl.expr.values.skeleton import describe, is_run_time, unify
from flydsl.expr.values.vector import reinterpret
from flydsl.extension.coop._operators import Operator, Prefix
from flydsl.extension.coop._types import Element, Item
from flydsl.trace.builder import i32, intrinsic
from flydsl.trace.state import current_target

Moved = TypeVar("Moved")  # an item, or a tuple of them


def checked_width(width: object) -> int:
    wave = num_warp_threads()
    if width is None:
        return wave
    if not isinstance(width, int) or not 1 <= width <= wave or width & (width - 1):
        raise ValueError(
            f"`width` must be a power of two, up to the {wave} lanes of this target's wave, not {width!r}."
        )
    return width


def _in_parts(value: Moved, move: Callable[[ir.Value], ir.Value]) -> Moved:
    node = describe(value)
    skeleton = unify([node], varies=is_run_time)
    return skeleton.rebuild(map(move, skeleton.flatten(node)))


class Lanes:
    """A group of `width` neighbouring lanes, which exchange values of any type by shuffles."""

    def __init__(self, width: int | None) -> None:
        self.width = checked_width(width)
        check_group(self.width)
        self.index = lane_id() & (self.width - 1)

    def distances(self) -> Iterator[int]:
        return (1 << step for step in range(self.width.bit_length() - 1))

    def moved(self, value: Moved, mode: str, amount: IntLike) -> Moved:
        return _in_parts(value, lambda part: shuffle(part, amount, num_warp_threads(), mode))

    def flipped(self, value: Moved, mask: int) -> Moved:
        """The value of the lane whose index differs in the bits of `mask`."""
        return self.moved(value, "xor", mask)

    def broadcast(self, value: Item, source: IntLike) -> Item:
        return self.moved(value, "idx", (lane_id() & -self.width) + Int32(source))

    def last(self, value: Item) -> Item:
        return self.broadcast(value, self.width - 1)

    def in_order(self, op: Operator, own: Item, other: Item, distance: int) -> Item:
        """Combine this lane's value with that of the lane whose index differs in the bit `distance`."""
        if op.is_built_in:
            return op(own, other)
        is_upper = (self.index & distance) != 0
        return op(select(is_upper, other, own), select(is_upper, own, other))

    def reduce(self, value: Item, op: Operator) -> Item:
        for distance in self.distances():
            value = self.in_order(op, value, self.moved(value, "xor", distance), distance)
        return value

    def scan(self, value: Item, op: Operator) -> Item:
        for distance in self.distances():
            value = op.after(Prefix(self.moved(value, "up", distance), self.index >= distance), value)
        return value

    def before(self, inclusive: Item) -> Prefix:
        """Given a scan, what precedes each lane."""
        return Prefix(self._from_below(inclusive), self.index > 0) if self.width > 1 else Prefix(exists=False)

    def _from_below(self, value: Item) -> Item:
        return self.moved(value, "up", 1)


# Data-parallel primitives (DPP): an operand of a VALU instruction that is read from another lane. A row is 16 lanes.
_ROW = 16
_ROW_SHIFT_UP, _WAVE_SHIFT_UP = 0x110, 0x138
# By the bits of a lane's index that they turn over: swaps within four lanes, mirrors, and a rotation by half a row.
_FLIPS = {1: 0xB1, 2: 0x4E, 3: 0x1B, 7: 0x141, 15: 0x140, 8: 0x128}
# By distance, where DPP crosses rows: the last lane of the rows below, and the rows that receive it.
_CARRIES = {16: (0x142, 0b1010), 32: (0x143, 0b1100)}
_SWIZZLED_LANES = 32  # ds_swizzle reaches this far, and takes the bits to turn over from its tenth bit on


class DataParallelLanes(Lanes):
    """The same results for 32-bit numbers and the built-in operators, with no trip to the LDS unit."""

    def __init__(self, width: int | None) -> None:
        super().__init__(width)
        self._crosses_rows = current_target().family.features.dpp_across_rows

    @staticmethod
    def suits(value: Item, op: Operator) -> bool:
        return op.is_built_in and isinstance(value, Numeric) and value.width == 32

    @staticmethod
    def _call(name: str, like: Numeric, *operands: ir.Value) -> Numeric:
        return like.dtype._holding(intrinsic(f"llvm.amdgcn.{name}", operands, like.dtype.ir_type))

    def _read(self, value: Numeric, control: int, otherwise: Numeric, rows: int = 0b1111) -> Numeric:
        """The value of the lane that `control` names, or `otherwise` where it names none."""
        masks = (i32(rows), i32(0b1111), Boolean(False).ir_value())
        return self._call("update.dpp", value, otherwise.ir_value(), value.ir_value(), i32(control), *masks)

    def flipped(self, value: Moved, mask: int) -> Moved:
        def word(bits: ir.Value) -> ir.Value:
            if mask not in _FLIPS:
                return intrinsic("llvm.amdgcn.ds.swizzle", [bits, i32(mask << 10 | _SWIZZLED_LANES - 1)], bits.type)
            controls = (i32(_FLIPS[mask]), i32(0b1111), i32(0b1111), Boolean(True).ir_value())
            return intrinsic("llvm.amdgcn.update.dpp", [bits, bits, *controls], bits.type)

        def part(raw: ir.Value) -> ir.Value:
            if mask >= _SWIZZLED_LANES or raw.type not in (Int32.ir_type, Float32.ir_type):
                return shuffle(raw, mask, num_warp_threads(), "xor")
            return reinterpret(word(reinterpret(raw, Int32.ir_type)), raw.type)

        return _in_parts(value, part)

    def _other_row(self, value: Numeric) -> Numeric:
        """What the last lane of the other row among 32 lanes holds. Where DPP crosses rows, any of its lanes."""
        if self._crosses_rows:
            return self.flipped(value, _ROW)
        raw, off = value.ir_value(), Boolean(False).ir_value()
        return self._call("permlanex16", value, raw, raw, i32(-1), i32(-1), off, off)

    def other_half(self, value: Numeric, distance: int, otherwise: Numeric) -> Numeric:
        """A step of a reduction: what the other half of `2 * distance` lanes holds, once each half agrees.

        Within a row, a lane that has no thread gives `otherwise`.
        """
        if distance < _ROW:
            return self._read(value, _FLIPS[2 * distance - 1], otherwise)
        return self._other_row(value) if distance == _ROW else self.flipped(value, distance)

    def last(self, value: Element) -> Item:
        if self.width < num_warp_threads():
            return super().last(value)
        return self._call("readlane", value, value.ir_value(), i32(self.width - 1))

    def reduce(self, value: Element, op: Operator) -> Item:
        if self.width > 2 * _ROW:
            return self.last(self.scan(value, op))
        for distance in self.distances():
            value = op(self.other_half(value, distance, op.identity), value)
        return value

    def scan(self, value: Element, op: Operator) -> Item:
        for distance in self.distances():
            if distance < _ROW:
                other = self._read(value, _ROW_SHIFT_UP + distance, op.identity)
                is_inside = self.width >= _ROW or self.index >= distance
            elif self._crosses_rows:
                control, rows = _CARRIES[distance]
                other, is_inside = self._read(value, control, op.identity, rows), True
            else:
                other, is_inside = self._other_row(value), self.index >= distance
            value = op.after(Prefix(other, is_inside), value)
        return value

    def _from_below(self, value: Element) -> Item:
        if self.width <= _ROW or self._crosses_rows:
            return self._read(value, _ROW_SHIFT_UP + 1 if self.width <= _ROW else _WAVE_SHIFT_UP, value)
        return select(self.index == _ROW, self._other_row(value), self._read(value, _ROW_SHIFT_UP + 1, value))
