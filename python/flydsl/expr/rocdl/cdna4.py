"""What only CDNA 4 (gfx950) has."""

from __future__ import annotations

from flydsl.expr.numeric import BFloat16, Boolean, Float32, Int32
from flydsl.expr.rocdl._copies import CopyOpCDNA3BufferCopyLDSType, CopyOpCDNA4LdsReadTransposeType, _one_of
from flydsl.expr.rocdl._matrix import MFMA_Scale as MFMA_Scale
from flydsl.expr.rocdl._operation_types import MmaOpCDNA4_MFMAScaleType as MmaOpCDNA4_MFMAScaleType
from flydsl.expr.rocdl._targets import require
from flydsl.expr.values.aliases import IntLike, ScalarLike
from flydsl.expr.values.vector import Vector
from flydsl.targets import CDNA4
from flydsl.trace.builder import intrinsic

MFMAScale = MFMA_Scale


def cvt_sr_f32_to_bf16(x: ScalarLike, rand: IntLike) -> BFloat16:
    """Round a Float32 up or down at random, by 32 random bits, so that it is right on average."""
    require("stochastic rounding to bf16", (CDNA4,), "Add 16 random bits to the float's own, and keep its upper half.")
    pair = Vector.filled(2, 0, BFloat16)
    operands = [pair, Float32(x).ir_value(), Int32(rand).ir_value(), Boolean(False).ir_value()]
    return intrinsic("llvm.amdgcn.cvt.sr.bf16.f32", operands, pair.type)[0]


def BufferLoadAsyncLDS(bit_size: int) -> CopyOpCDNA3BufferCopyLDSType:
    """A load from a buffer into LDS that the kernel waits for itself, with `asyncmark` and `wait_asyncmark`."""
    return CopyOpCDNA3BufferCopyLDSType(
        _one_of("BufferLoadAsyncLDS", bit_size, 32, 96, 128), "raw.ptr.buffer.load.async.lds"
    )


def GlobalLoadAsyncLDS(bit_size: int) -> CopyOpCDNA3BufferCopyLDSType:
    """Like `BufferLoadAsyncLDS`, from a plain tensor in global memory."""
    return CopyOpCDNA3BufferCopyLDSType(_one_of("GlobalLoadAsyncLDS", bit_size, 32, 96, 128), "global.load.async.lds")


def LDSReadTrans(trans_granularity: int, bit_size: int) -> CopyOpCDNA4LdsReadTransposeType:
    """A read of `bit_size` bits from LDS in each lane, which 16 lanes transpose in units of `trans_granularity`."""
    return CopyOpCDNA4LdsReadTransposeType(trans_granularity, bit_size)


def BufferLoadAsyncLDS32b() -> CopyOpCDNA3BufferCopyLDSType:
    """A `BufferLoadAsyncLDS` of 32 bits for each lane."""
    return BufferLoadAsyncLDS(32)


def BufferLoadAsyncLDS96b() -> CopyOpCDNA3BufferCopyLDSType:
    """A `BufferLoadAsyncLDS` of 96 bits for each lane."""
    return BufferLoadAsyncLDS(96)


def BufferLoadAsyncLDS128b() -> CopyOpCDNA3BufferCopyLDSType:
    """A `BufferLoadAsyncLDS` of 128 bits for each lane."""
    return BufferLoadAsyncLDS(128)


def GlobalLoadAsyncLDS32b() -> CopyOpCDNA3BufferCopyLDSType:
    """A `GlobalLoadAsyncLDS` of 32 bits for each lane."""
    return GlobalLoadAsyncLDS(32)


def GlobalLoadAsyncLDS96b() -> CopyOpCDNA3BufferCopyLDSType:
    """A `GlobalLoadAsyncLDS` of 96 bits for each lane."""
    return GlobalLoadAsyncLDS(96)


def GlobalLoadAsyncLDS128b() -> CopyOpCDNA3BufferCopyLDSType:
    """A `GlobalLoadAsyncLDS` of 128 bits for each lane."""
    return GlobalLoadAsyncLDS(128)


def LDSReadTrans4_64b() -> CopyOpCDNA4LdsReadTransposeType:
    """An `LDSReadTrans` of 64 bits for each lane, in units of 4 bits."""
    return LDSReadTrans(4, 64)


def LDSReadTrans6_96b() -> CopyOpCDNA4LdsReadTransposeType:
    """An `LDSReadTrans` of 96 bits for each lane, in units of 6 bits."""
    return LDSReadTrans(6, 96)


def LDSReadTrans8_64b() -> CopyOpCDNA4LdsReadTransposeType:
    """An `LDSReadTrans` of 64 bits for each lane, in units of 8 bits."""
    return LDSReadTrans(8, 64)


def LDSReadTrans16_64b() -> CopyOpCDNA4LdsReadTransposeType:
    """An `LDSReadTrans` of 64 bits for each lane, in units of 16 bits."""
    return LDSReadTrans(16, 64)


class CopyOpCDNA4BufferLoadAsyncLDSType:
    """Upstream's class for `BufferLoadAsyncLDS`, which its `get` stands for."""

    get = staticmethod(BufferLoadAsyncLDS)


class CopyOpCDNA4GlobalLoadAsyncLDSType:
    """Upstream's class for `GlobalLoadAsyncLDS`, which its `get` stands for."""

    get = staticmethod(GlobalLoadAsyncLDS)
