"""Lets the builders of MLIR's `rocdl` dialect take the hardware's numbers where they now want keywords."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from flydsl._mlir import ir

# By the class of an attribute: its mnemonic, and its keywords in the order of their numbers.
_CHOICES = {
    "MFMAPermB": (
        "mfma_perm_b",
        "none bcast_first_32 bcast_second_32 rotate_16_right bcast_first_16 bcast_second_16 bcast_third_16 "
        "bcast_fourth_16",
    ),
    "MatrixFormat": ("matrix_format", "fp8_e4m3 fp8_e5m2 fp6_e2m3 fp6_e3m2 fp4_e2m1"),
    "WMMACModifier": ("wmma_c_modifier", "none neg abs neg_abs"),
    "WMMAMatrixScale": ("wmma_matrix_scale", "row0 row1"),
    "WMMAMatrixScaleFormat": ("wmma_matrix_scale_format", "e8 e5m3 e4m3"),
}
# Likewise, in the order of their bits.
_MASKS = {
    "MFMANegModifier": ("mfma_neg_modifier", "neg_a neg_b neg_c"),
    "SchedGroupMask": (
        "sched_group_mask",
        "non_mem_non_sideeffect valu salu mfma_wmma all_vmem vmem_read vmem_write all_ds ds_read ds_write "
        "transcendental ldsdma",
    ),
}
_CACHE_POLICIES = ("AtomicBuffer", "Gfx12NonAtomic", "NonAtomicBuffer", "PreGfx12")


def _keywords(mnemonic: str, names: Sequence[str], number: int, *, is_mask: bool) -> str:
    limit = 1 << len(names) if is_mask else len(names)
    if not 0 <= number < limit:
        raise ValueError(f"a {mnemonic} is a number from 0 to {limit - 1}, not {number}.")
    return "|".join(name for bit, name in enumerate(names) if number >> bit & 1) or "none" if is_mask else names[number]


def keyword_attribute(kind: str, value: Any, context: Any = None) -> ir.Attribute:
    """The attribute of a class above, from its number or its keywords."""
    if isinstance(value, ir.Attribute):
        return value
    mnemonic, names = _MASKS.get(kind) or _CHOICES[kind]
    if not isinstance(value, str):
        value = _keywords(mnemonic, names.split(), operator.index(value), is_mask=kind in _MASKS)
    return ir.Attribute.parse(f"#rocdl.{mnemonic}<{value}>", context)


def _cache_policy(bits: Any, context: Any) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(32, context), operator.index(bits))


for _kind in (*_CHOICES, *_MASKS):
    ir.AttrBuilder.insert(f"rocdl.ROCDL_{_kind}Attr", functools.partial(keyword_attribute, _kind), replace=True)
for _kind in _CACHE_POLICIES:
    ir.AttrBuilder.insert(f"ROCDL_{_kind}CachePolicyCompatAttr", _cache_policy, replace=True)
