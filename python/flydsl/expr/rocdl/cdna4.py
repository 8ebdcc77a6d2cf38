"""What only CDNA 4 (gfx950) has."""

from __future__ import annotations

from typing import Any

from flydsl.expr.numeric import BFloat16, Boolean, Float32, Int32
from flydsl.expr.rocdl._copies import CopyOpCDNA3BufferCopyLDSType, CopyOpCDNA4LdsReadTransposeType, _one_of, fixed
from flydsl.expr.rocdl._matrix import MFMA_Scale
from flydsl.expr.rocdl._operation_types import MmaOpCDNA4_MFMAScaleType as MmaOpCDNA4_MFMAScaleType
from flydsl.expr.rocdl._targets import require
from flydsl.expr.values.vector import Vector
from flydsl.targets import CDNA4
from flydsl.trace.builder import intrinsic

MFMAScale = MFMA_Scale


def cvt_sr_f32_to_bf16(x: Any, rand: Any) -> BFloat16:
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
    return CopyOpCDNA3BufferCopyLDSType(_one_of("GlobalLoadAsyncLDS", bit_size, 32, 96, 128), "global.load.async.lds")


def LDSReadTrans(trans_granularity: int, bit_size: int) -> CopyOpCDNA4LdsReadTransposeType:
    """A read from LDS that transposes among 16 lanes."""
    return CopyOpCDNA4LdsReadTransposeType(trans_granularity, bit_size)


BufferLoadAsyncLDS32b, BufferLoadAsyncLDS96b, BufferLoadAsyncLDS128b = (
    fixed(BufferLoadAsyncLDS, n) for n in (32, 96, 128)
)
GlobalLoadAsyncLDS32b, GlobalLoadAsyncLDS96b, GlobalLoadAsyncLDS128b = (
    fixed(GlobalLoadAsyncLDS, n) for n in (32, 96, 128)
)
LDSReadTrans4_64b, LDSReadTrans8_64b, LDSReadTrans16_64b = (fixed(LDSReadTrans, unit, 64) for unit in (4, 8, 16))
LDSReadTrans6_96b = fixed(LDSReadTrans, 6, 96)


class CopyOpCDNA4BufferLoadAsyncLDSType:
    """Upstream's class for `BufferLoadAsyncLDS`, which its `get` stands for."""

    get = staticmethod(BufferLoadAsyncLDS)


class CopyOpCDNA4GlobalLoadAsyncLDSType:
    """Upstream's class for `GlobalLoadAsyncLDS`, which its `get` stands for."""

    get = staticmethod(GlobalLoadAsyncLDS)
