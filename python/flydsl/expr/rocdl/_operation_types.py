"""Upstream's classes for matrix operations. Here only their `get` is left, which gives our own operation."""

from __future__ import annotations

from flydsl.expr.rocdl._matrix import WMMA, Mfma, MFMA_Scale, MfmaScale, Wmma, WMMAScale, operand_types


class MmaOpCDNA3_MFMAType:
    """As `rocdl.MFMA`."""

    @staticmethod
    def get(m: int, n: int, k: int, elem_ty_a: object, elem_ty_b: object, elem_ty_acc: object) -> Mfma:
        return Mfma((m, n, k), operand_types(elem_ty_a, elem_ty_b, elem_ty_acc))


class MmaOpCDNA4_MFMAScaleType:
    """As `rocdl.cdna4.MFMA_Scale`."""

    @staticmethod
    def get(
        m: int,
        n: int,
        k: int,
        elem_ty_a: object,
        elem_ty_b: object,
        elem_ty_acc: object,
        opsel_a: int = 0,
        opsel_b: int = 0,
    ) -> MfmaScale:
        return MFMA_Scale(m, n, k, elem_ty_a, elem_ty_b, elem_ty_acc, opsel_a=opsel_a, opsel_b=opsel_b)


class MmaOpGFX11_WMMAType:
    """As `rocdl.WMMA`, which takes its layouts from the target."""

    @staticmethod
    def get(m: int, n: int, k: int, elem_ty_a: object, elem_ty_b: object, elem_ty_acc: object, **options: bool) -> Wmma:
        return WMMA(m, n, k, elem_ty_a, elem_ty_acc, elem_ty_b=elem_ty_b, **options)


MmaOpGFX120X_WMMAType = MmaOpGFX1250_WMMAType = MmaOpGFX11_WMMAType


class MmaOpGFX1250_WMMAScaleType:
    """As `rocdl.WMMAScale`."""

    get = staticmethod(WMMAScale)
