"""The GPUs that we compile for. Everything that differs by architecture is looked up here."""

from flydsl.targets.families import (
    CDNA1,
    CDNA2,
    CDNA3,
    CDNA4,
    CDNA5,
    DEFAULT_ARCH,
    GCN5,
    GCN5_1,
    RDNA1,
    RDNA1_DOT,
    RDNA2,
    RDNA3,
    RDNA3_5,
    RDNA4,
    RDNA4M,
    TARGETS,
    Family,
    MatrixUnit,
    Target,
    UnknownTargetError,
    get_target,
)  # fmt: skip

__all__ = [
    "CDNA1", "CDNA2", "CDNA3", "CDNA4", "CDNA5", "DEFAULT_ARCH", "GCN5", "GCN5_1", "RDNA1", "RDNA1_DOT", "RDNA2",
    "RDNA3", "RDNA3_5", "RDNA4", "RDNA4M", "TARGETS", "Family", "MatrixUnit", "Target", "UnknownTargetError",
    "get_target",
]  # fmt: skip
