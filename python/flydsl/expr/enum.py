"""The language's enumerations."""

from __future__ import annotations

import enum
import re
from typing import Any

__all__ = ["AtomicOp", "AtomicOrdering", "SyncScope"]


class _Keyword(enum.IntEnum):
    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


class AddressSpace(_Keyword):
    Generic = 0
    Global = 1
    Shared = 2
    Register = 3


class TargetAddressSpace(enum.Enum):
    """Address spaces that only AMD's GPUs have."""

    BufferDesc = "#fly_rocdl.buffer_desc"

    def __str__(self) -> str:
        return self.value


Space = AddressSpace | TargetAddressSpace


def address_space_from_attr(address_space: Any) -> Space:
    """An address space, given as itself, its number, or an attribute that prints as its name."""
    if isinstance(address_space, (AddressSpace, TargetAddressSpace)):
        return address_space
    spaces: tuple[Space, ...] = (*AddressSpace, *TargetAddressSpace)
    for space in spaces:
        if address_space == space.value or str(address_space).rstrip(">").endswith(str(space)):
            return space
    raise ValueError(f"{address_space!r} is not an address space. Use a member of fx.AddressSpace.")


def is_generic_address_space(address_space: Any, expected: AddressSpace) -> bool:
    if not isinstance(expected, AddressSpace):
        raise TypeError(f"expected must be a member of fx.AddressSpace, not {expected!r}.")
    return address_space_from_attr(address_space) is expected


def is_target_address_space(address_space: Any, expected: Any) -> bool:
    if not isinstance(address_space_from_attr(expected), TargetAddressSpace):
        raise TypeError(f"{expected!r} is no target's own address space. Use fx.is_generic_address_space.")
    return address_space_from_attr(address_space) is address_space_from_attr(expected)


class AtomicOp(_Keyword):
    Add = 0
    Max = 1
    Min = 2
    And = 3
    Or = 4
    Inc = 5
    Dec = 6


class AtomicOrdering(enum.Enum):
    """A member's value is its name as LLVM's dialect spells it, such as `acq_rel`."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[Any]) -> str:
        return re.sub(r"\B(?=[A-Z])", "_", name).lower()

    NotAtomic, Unordered, Monotonic = enum.auto(), enum.auto(), enum.auto()
    Acquire, Release, AcqRel, SeqCst = enum.auto(), enum.auto(), enum.auto(), enum.auto()


class SyncScope:
    """The scopes that every target has. `fx.rocdl.SyncScope` holds AMD's."""

    System = ""
    SingleThread = "singlethread"


class CachePolicy(_Keyword):
    CacheGlobal = 0
    CacheAlways = 1

    def __str__(self) -> str:
        return "cache_" + self.name.removeprefix("Cache").lower()


class MmaOperand(_Keyword):
    A = 0
    B = 1
    C = 2
    D = 3


class GemmTraversalOrder(_Keyword):
    """The order in which `gemm` issues its instructions, fastest axis first."""

    KMN = 0
    KNM = 1
    MKN = 2
    MNK = 3
    NKM = 4
    NMK = 5
    KMN_Serpentine = 6
    KNM_Serpentine = 7
    MKN_Serpentine = 8
    MNK_Serpentine = 9
    NKM_Serpentine = 10
    NMK_Serpentine = 11
