"""`flydsl._mlir.dialects.fly_rocdl`. There is no such dialect here; these are the language's own classes."""

from flydsl.expr.enum import TargetAddressSpace
from flydsl.expr.rocdl import (
    CopyOpCDNA3BufferAtomicType,
    CopyOpCDNA3BufferCopyLDSType,
    CopyOpCDNA3BufferCopyType,
    MmaOpCDNA3_MFMAType,
)

__all__ = [
    "CopyOpCDNA3BufferAtomicType", "CopyOpCDNA3BufferCopyLDSType", "CopyOpCDNA3BufferCopyType", "MmaOpCDNA3_MFMAType",
    "TargetAddressSpace",
]  # fmt: skip
