"""Upstream's classes for matrix operations. Here only their `get` is left, which gives our own operation."""

from __future__ import annotations

from typing import Any

from flydsl.expr.rocdl._matrix import WMMA, Mfma, MFMA_Scale, MfmaScale, Wmma, WMMAScale, operand_types
from flydsl.expr.values.aliases import DType


class MmaOpCDNA3_MFMAType:
    """Upstream's class for `MFMA`."""

    @staticmethod
    def get(m: int, n: int, k: int, elem_ty_a: DType, elem_ty_b: DType, elem_ty_acc: DType) -> Mfma:
        """Like `MFMA`, with a type for each operand."""
        return Mfma((m, n, k), operand_types(elem_ty_a, elem_ty_b, elem_ty_acc))


class MmaOpCDNA4_MFMAScaleType:
    """Upstream's class for `cdna4.MFMA_Scale`."""

    @staticmethod
    def get(
        m: int,
        n: int,
        k: int,
        elem_ty_a: DType,
        elem_ty_b: DType,
        elem_ty_acc: DType,
        opsel_a: int = 0,
        opsel_b: int = 0,
    ) -> MfmaScale:
        """Like `cdna4.MFMA_Scale`, with a type for each operand."""
        return MFMA_Scale(m, n, k, elem_ty_a, elem_ty_b, elem_ty_acc, opsel_a=opsel_a, opsel_b=opsel_b)


class MmaOpGFX11_WMMAType:
    """Upstream's class for `WMMA`. The layouts come from the target, whichever of these classes is named."""

    @staticmethod
    def get(m: int, n: int, k: int, elem_ty_a: DType, elem_ty_b: DType, elem_ty_acc: DType, **options: Any) -> Wmma:
        """Like `WMMA`, with a type for each operand."""
        return WMMA(m, n, k, elem_ty_a, elem_ty_acc, elem_ty_b=elem_ty_b, **options)


MmaOpGFX120X_WMMAType = MmaOpGFX1250_WMMAType = MmaOpGFX11_WMMAType


class MmaOpGFX1250_WMMAScaleType:
    """Upstream's class for `WMMAScale`, which its `get` stands for."""

    get = staticmethod(WMMAScale)
