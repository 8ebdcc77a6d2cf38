"""Private helpers of upstream's `rocdl`, with which kernels prepare the operands of MLIR's own matrix builders."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from flydsl.compat.rocdl_attributes import keyword_attribute
from flydsl.expr.rocdl._builders import known
from flydsl.expr.values.conversion import as_ir_value

__all__ = [
    "_blgp_attr", "_mask_to_attr", "_split_mfma_operands", "_unwrap_mfma_operand", "_wmma_fmt", "_wmma_modc",
    "_wmma_scale_fmt", "_wmma_scale_type",
]  # fmt: skip

_unwrap_mfma_operand = as_ir_value
_blgp_attr = partial(keyword_attribute, "MFMAPermB")
_mask_to_attr = partial(keyword_attribute, "SchedGroupMask")
_wmma_fmt = partial(keyword_attribute, "MatrixFormat")
_wmma_modc = partial(keyword_attribute, "WMMACModifier")
_wmma_scale_fmt = partial(keyword_attribute, "WMMAMatrixScaleFormat")
_wmma_scale_type = partial(keyword_attribute, "WMMAMatrixScale")


def _split_mfma_operands(operands: Sequence[object]) -> tuple[object, ...]:
    """A, B and C as MLIR values, then `cbsz`, `abid` and `blgp`, each of which is 0 if it is left out."""
    cbsz, abid, blgp = (known(each, "a modifier of an MFMA") for each in (*operands[3:], 0, 0, 0)[:3])
    return *map(as_ir_value, operands[:3]), cbsz, abid, _blgp_attr(blgp)
