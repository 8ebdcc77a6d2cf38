"""Single instructions: on a lane's own values, and between the lanes of a wave."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar, overload

import flydsl.expr as fx
from flydsl._mlir.dialects import llvm
from flydsl.runtime.devices import default_target

Int = fx.Int32 | int
Flag = fx.Boolean | bool
Number = TypeVar("Number", bound=fx.Numeric)
Floats = TypeVar("Floats", fx.Numeric, fx.Vector)

LOG2_E = 1.4426950408889634


def intrinsic(name: str, result: type[Number], *operands: fx.Numeric | fx.Vector) -> Number:
    values = [each.ir_value() for each in operands]
    return result(llvm.call_intrinsic(result.ir_type, f"llvm.amdgcn.{name}", values, [], []))


@overload
def exp2(x: fx.Numeric) -> fx.Float32: ...
@overload
def exp2(x: fx.Vector) -> fx.Vector: ...
def exp2(x: fx.Numeric | fx.Vector) -> fx.Float32 | fx.Vector:
    """One instruction for each lane. Results under 2^-126 are 0."""
    if isinstance(x, fx.Vector):
        return fx.Vector.from_elements([exp2(lane) for lane in x])
    return intrinsic("exp2", fx.Float32, x)


def larger(a: Floats, b: Floats) -> Floats:
    """A NaN is ignored, without the instruction that would first make it quiet."""
    return fx.maxnumf(a, b, fastmath="nnan")


def uniform(x: fx.Numeric) -> fx.Int32:
    """Move a number that all lanes share into a scalar register, so that a branch on it is a plain jump."""
    return intrinsic("readfirstlane", fx.Int32, x)


def opaque(x: Int) -> fx.Int32:
    """A number that all lanes share, of which LLVM knows nothing. What is made from it stays where it is written."""
    operands = [fx.Int32(x).ir_value()]
    return fx.Int32(llvm.inline_asm(fx.Int32.ir_type, operands, "", "=s,0", has_side_effects=True))


def other_half(x: Number) -> Number:
    """The 32 bits that the lane half a wave away holds."""
    if fx.num_warp_threads() == 64:
        return fx.shuffle_xor(x, 32, 64)
    word, same_place = x.bitcast(fx.Int32), (fx.Int32(0x76543210), fx.Int32(0xFEDCBA98))
    moved = intrinsic("permlanex16", fx.Int32, word, word, *same_place, fx.Boolean(True), fx.Boolean(True))
    return moved.bitcast(type(x))


def log2_threads(work: Int, fewest: int, most: int) -> fx.Int32:
    """For a launcher: the power of two of the threads that gives each one piece of work, within limits."""
    return 32 - fx.ctlz(fx.min(fx.max(work, fewest), most) - 1)


def promise_below_32(count: fx.Int32) -> None:
    """Spare the shifts by a run-time count their guard against a count of the width or more."""
    llvm.call_intrinsic(None, "llvm.assume", [(fx.Uint32(count) < 32).ir_value()], [], [])


def lds_barrier() -> None:
    """A barrier that does not wait for global memory, so that loads stay in flight across it."""
    fx.barrier(address_spaces=[fx.gpu.smem_space()])


def joined(parts: Sequence[fx.Vector]) -> fx.Vector:
    """Vectors of one size, a power of two of them, end to end."""
    if len(parts) == 1:
        return parts[0]
    first, second = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
    return first.shuffle(second, range(2 * first.numel))


def on_one_unit(wanted: bool) -> dict[str, object]:
    """A kernel's `value_attrs` for RDNA's CU mode, in which a block stays on one compute unit of a pair.

    LDS and barriers are then quicker, but large blocks share out the registers less well.
    """
    has_modes = default_target().family.radeon
    return {"passthrough": [["target-features", "+cumode"]]} if wanted and has_modes else {}
