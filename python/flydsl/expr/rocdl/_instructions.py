"""Single instructions for which MLIR's `rocdl` dialect has no builder of the form that kernels use."""

from __future__ import annotations

from flydsl._mlir import ir
from flydsl.expr._pointer import Pointer
from flydsl.expr.numeric import BFloat16, Float32, Int32
from flydsl.expr.rocdl._builders import builder, known
from flydsl.expr.rocdl._targets import require
from flydsl.expr.values.aliases import IntLike, ScalarLike
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.vector import Vector, reinterpret
from flydsl.targets import CDNA5
from flydsl.trace.builder import emit, i32, intrinsic


def _word(value: IntLike) -> ir.Value:
    return Int32(value).ir_value()


def perm_b32(src_hi: IntLike, src_lo: IntLike, sel: IntLike, **where: object) -> ArithValue:
    """Each byte of `sel` picks one of the eight bytes of the two words; 12 gives 0."""
    return intrinsic("llvm.amdgcn.perm", [_word(src_hi), _word(src_lo), _word(sel)], Int32.ir_type)


def cvt_off_f32_i4(src_i32: IntLike, byte_sel: IntLike | None = None) -> ArithValue:
    """The low four bits of a word, or of one of its bytes, as a signed number of sixteenths."""
    byte = known(byte_sel, "byte_sel") or 0
    if byte not in range(4):
        raise ValueError(f"byte_sel picks a byte, from 0 to 3, not {byte}.")
    bits = (Int32(src_i32) >> 8 * byte) & 0xFF if byte else src_i32  # LLVM folds this into the instruction
    return intrinsic("llvm.amdgcn.cvt.off.f32.i4", [_word(bits)], Float32.ir_type)


def cvt_pk_bf16_f32(src_a_f32: ScalarLike, src_b_f32: ScalarLike) -> ArithValue:
    """Two floats, rounded to bf16, in one word. It is one instruction on gfx950."""
    return reinterpret(Vector.from_elements([src_a_f32, src_b_f32], Float32).to(BFloat16), Int32.ir_type)


def wave_id() -> ArithValue:
    """The number of this wave in its block."""
    return emit("rocdl.wave.id", (), Int32.ir_type)


def buffer_load_to_lds(
    rsrc: Pointer,
    lds_ptr: Pointer,
    voffset: IntLike,
    size_bytes: int = 4,
    soffset: IntLike = 0,
    offset: IntLike = 0,
    **options: object,
) -> None:
    """Load from a buffer straight into LDS, where the lanes' results lie side by side. The offsets count bytes.

    `voffset` is each lane's own. `soffset` is the same in all lanes, and `offset` is known at compile time.
    """
    builder("raw_ptr_buffer_load_lds")(rsrc, lds_ptr, size_bytes, voffset, soffset, offset, **options)


def disable_xdl_arb_stall() -> None:
    """Let one wave of gfx1250 issue WMMAs back to back."""
    require("arbitration stall to disable", (CDNA5,), "Remove the call.")
    schedule_mode, bit = 26, 2
    intrinsic("llvm.amdgcn.s.setreg", [i32(schedule_mode | bit << 6), i32(1)])
