"""`Float32x4` and its kin: the classes of vectors from one lane or one byte, up to 256 bits."""

from typing import TYPE_CHECKING

from flydsl.expr.values.numeric import DTYPES, Index
from flydsl.expr.values.vector import Vector, VectorAlias

if TYPE_CHECKING:  # Operations give plain vectors, which must fit where one of these is declared.
    Int4x2 = Vector
    Int4x4 = Vector
    Int4x8 = Vector
    Int4x16 = Vector
    Int4x32 = Vector
    Int8x1 = Vector
    Int8x2 = Vector
    Int8x4 = Vector
    Int8x8 = Vector
    Int8x16 = Vector
    Int8x32 = Vector
    Int16x1 = Vector
    Int16x2 = Vector
    Int16x4 = Vector
    Int16x8 = Vector
    Int16x16 = Vector
    Int32x1 = Vector
    Int32x2 = Vector
    Int32x4 = Vector
    Int32x8 = Vector
    Int64x1 = Vector
    Int64x2 = Vector
    Int64x4 = Vector
    Int128x1 = Vector
    Int128x2 = Vector
    Uint8x1 = Vector
    Uint8x2 = Vector
    Uint8x4 = Vector
    Uint8x8 = Vector
    Uint8x16 = Vector
    Uint8x32 = Vector
    Uint16x1 = Vector
    Uint16x2 = Vector
    Uint16x4 = Vector
    Uint16x8 = Vector
    Uint16x16 = Vector
    Uint32x1 = Vector
    Uint32x2 = Vector
    Uint32x4 = Vector
    Uint32x8 = Vector
    Uint64x1 = Vector
    Uint64x2 = Vector
    Uint64x4 = Vector
    Uint128x1 = Vector
    Uint128x2 = Vector
    Float16x1 = Vector
    Float16x2 = Vector
    Float16x4 = Vector
    Float16x8 = Vector
    Float16x16 = Vector
    BFloat16x1 = Vector
    BFloat16x2 = Vector
    BFloat16x4 = Vector
    BFloat16x8 = Vector
    BFloat16x16 = Vector
    Float32x1 = Vector
    Float32x2 = Vector
    Float32x4 = Vector
    Float32x8 = Vector
    Float64x1 = Vector
    Float64x2 = Vector
    Float64x4 = Vector
    Float8E5M2x1 = Vector
    Float8E5M2x2 = Vector
    Float8E5M2x4 = Vector
    Float8E5M2x8 = Vector
    Float8E5M2x16 = Vector
    Float8E5M2x32 = Vector
    Float8E5M2FNUZx1 = Vector
    Float8E5M2FNUZx2 = Vector
    Float8E5M2FNUZx4 = Vector
    Float8E5M2FNUZx8 = Vector
    Float8E5M2FNUZx16 = Vector
    Float8E5M2FNUZx32 = Vector
    Float8E4M3x1 = Vector
    Float8E4M3x2 = Vector
    Float8E4M3x4 = Vector
    Float8E4M3x8 = Vector
    Float8E4M3x16 = Vector
    Float8E4M3x32 = Vector
    Float8E4M3FNx1 = Vector
    Float8E4M3FNx2 = Vector
    Float8E4M3FNx4 = Vector
    Float8E4M3FNx8 = Vector
    Float8E4M3FNx16 = Vector
    Float8E4M3FNx32 = Vector
    Float8E4M3FNUZx1 = Vector
    Float8E4M3FNUZx2 = Vector
    Float8E4M3FNUZx4 = Vector
    Float8E4M3FNUZx8 = Vector
    Float8E4M3FNUZx16 = Vector
    Float8E4M3FNUZx32 = Vector
    Float8E4M3B11FNUZx1 = Vector
    Float8E4M3B11FNUZx2 = Vector
    Float8E4M3B11FNUZx4 = Vector
    Float8E4M3B11FNUZx8 = Vector
    Float8E4M3B11FNUZx16 = Vector
    Float8E4M3B11FNUZx32 = Vector
    Float8E8M0FNUx1 = Vector
    Float8E8M0FNUx2 = Vector
    Float8E8M0FNUx4 = Vector
    Float8E8M0FNUx8 = Vector
    Float8E8M0FNUx16 = Vector
    Float8E8M0FNUx32 = Vector
    Float4E2M1FNx2 = Vector
    Float4E2M1FNx4 = Vector
    Float4E2M1FNx8 = Vector
    Float4E2M1FNx16 = Vector
    Float4E2M1FNx32 = Vector
else:
    _ALIASES = {
        f"{dtype}x{lanes}": VectorAlias(dtype, lanes)
        for dtype in DTYPES
        for lanes in (1, 2, 4, 8, 16, 32)
        if dtype is not Index and dtype.width in (4, 8, 16, 32, 64, 128) and 8 <= lanes * dtype.width <= 256
    }
    globals().update(_ALIASES)

__all__ = [
    "BFloat16x1",
    "BFloat16x2",
    "BFloat16x4",
    "BFloat16x8",
    "BFloat16x16",
    "Float4E2M1FNx2",
    "Float4E2M1FNx4",
    "Float4E2M1FNx8",
    "Float4E2M1FNx16",
    "Float4E2M1FNx32",
    "Float8E4M3B11FNUZx1",
    "Float8E4M3B11FNUZx2",
    "Float8E4M3B11FNUZx4",
    "Float8E4M3B11FNUZx8",
    "Float8E4M3B11FNUZx16",
    "Float8E4M3B11FNUZx32",
    "Float8E4M3FNUZx1",
    "Float8E4M3FNUZx2",
    "Float8E4M3FNUZx4",
    "Float8E4M3FNUZx8",
    "Float8E4M3FNUZx16",
    "Float8E4M3FNUZx32",
    "Float8E4M3FNx1",
    "Float8E4M3FNx2",
    "Float8E4M3FNx4",
    "Float8E4M3FNx8",
    "Float8E4M3FNx16",
    "Float8E4M3FNx32",
    "Float8E4M3x1",
    "Float8E4M3x2",
    "Float8E4M3x4",
    "Float8E4M3x8",
    "Float8E4M3x16",
    "Float8E4M3x32",
    "Float8E5M2FNUZx1",
    "Float8E5M2FNUZx2",
    "Float8E5M2FNUZx4",
    "Float8E5M2FNUZx8",
    "Float8E5M2FNUZx16",
    "Float8E5M2FNUZx32",
    "Float8E5M2x1",
    "Float8E5M2x2",
    "Float8E5M2x4",
    "Float8E5M2x8",
    "Float8E5M2x16",
    "Float8E5M2x32",
    "Float8E8M0FNUx1",
    "Float8E8M0FNUx2",
    "Float8E8M0FNUx4",
    "Float8E8M0FNUx8",
    "Float8E8M0FNUx16",
    "Float8E8M0FNUx32",
    "Float16x1",
    "Float16x2",
    "Float16x4",
    "Float16x8",
    "Float16x16",
    "Float32x1",
    "Float32x2",
    "Float32x4",
    "Float32x8",
    "Float64x1",
    "Float64x2",
    "Float64x4",
    "Int4x2",
    "Int4x4",
    "Int4x8",
    "Int4x16",
    "Int4x32",
    "Int8x1",
    "Int8x2",
    "Int8x4",
    "Int8x8",
    "Int8x16",
    "Int8x32",
    "Int16x1",
    "Int16x2",
    "Int16x4",
    "Int16x8",
    "Int16x16",
    "Int32x1",
    "Int32x2",
    "Int32x4",
    "Int32x8",
    "Int64x1",
    "Int64x2",
    "Int64x4",
    "Int128x1",
    "Int128x2",
    "Uint8x1",
    "Uint8x2",
    "Uint8x4",
    "Uint8x8",
    "Uint8x16",
    "Uint8x32",
    "Uint16x1",
    "Uint16x2",
    "Uint16x4",
    "Uint16x8",
    "Uint16x16",
    "Uint32x1",
    "Uint32x2",
    "Uint32x4",
    "Uint32x8",
    "Uint64x1",
    "Uint64x2",
    "Uint64x4",
    "Uint128x1",
    "Uint128x2",
]  # fmt: skip
