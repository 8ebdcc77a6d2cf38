"""The floating-point formats, by MLIR's names."""

from __future__ import annotations

from typing import NamedTuple


class Format(NamedTuple):
    """A sign, an exponent and a fraction. The special codes are given for a clear sign bit."""

    width: int
    fraction: int
    bias: int
    largest: int  # the code of the largest finite number
    infinity: int | None = None
    nan: int | None = None
    hardware: str | None = None  # the value of `Family.fp8` on the targets that convert it

    @property
    def sign(self) -> int:
        """The mask of the sign bit."""
        return 1 << (self.width - 1)

    @property
    def integer(self) -> str:
        """MLIR's name for the integer type of its width."""
        return f"i{self.width}"


FORMATS = {
    "f64": Format(64, 52, 1023, (0x7FF << 52) - 1, infinity=0x7FF << 52, nan=0xFFF << 51),
    "f32": Format(32, 23, 127, 0x7F7FFFFF, infinity=0x7F800000, nan=0x7FC00000),
    "bf16": Format(16, 7, 127, 0x7F7F, infinity=0x7F80, nan=0x7FC0),
    "f16": Format(16, 10, 15, 0x7BFF, infinity=0x7C00, nan=0x7E00),
    "f8E5M2": Format(8, 2, 15, 0x7B, infinity=0x7C, nan=0x7E, hardware="ocp"),
    "f8E4M3FN": Format(8, 3, 7, 0x7E, nan=0x7F, hardware="ocp"),
    "f8E5M2FNUZ": Format(8, 2, 16, 0x7F, nan=0x80, hardware="fnuz"),
    "f8E4M3FNUZ": Format(8, 3, 8, 0x7F, nan=0x80, hardware="fnuz"),
    "f8E4M3B11FNUZ": Format(8, 3, 11, 0x7F, nan=0x80),
    "f8E4M3": Format(8, 3, 7, 0x77, infinity=0x78, nan=0x7C),
    "f8E3M4": Format(8, 4, 3, 0x6F, infinity=0x70, nan=0x78),
    "f6E3M2FN": Format(6, 2, 3, 0x1F),
    "f6E2M3FN": Format(6, 3, 1, 0x1F),
    "f4E2M1FN": Format(4, 1, 1, 0x7),
}
SCALE = "f8E8M0FNU"  # a bare exponent: no sign, no zero, and 255 for NaN
