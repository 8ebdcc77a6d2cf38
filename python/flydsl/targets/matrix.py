"""What the matrix instructions multiply, for each family that has some."""

MATRIX_TYPES = {
    "cdna1": "f32 f16 bf16 i8",
    "cdna2": "f64 f32 f16 bf16 i8",
    "cdna3": "f64 f32 xf32 f16 bf16 fp8 i8",
    "cdna4": "f64 f32 f16 bf16 fp8 fp6 fp4 i8",
    "cdna5": "f32 f16 bf16 fp8 fp6 fp4 i8",
    "rdna3": "f16 bf16 i8 i4",
    "rdna3.5": "f16 bf16 i8 i4",
    "rdna4m": "f16 bf16 fp8 i8 i4",
    "rdna4": "f16 bf16 fp8 i8 i4",
}
