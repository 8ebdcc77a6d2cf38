"""The language's enumerations."""

from __future__ import annotations

import enum
import re

__all__ = ["AtomicOp", "AtomicOrdering", "SyncScope"]


class _Keyword(enum.IntEnum):
    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


class AddressSpace(_Keyword):
    """The kind of memory that a pointer leads to. `Shared` is a block's LDS, and `Register` a thread's own."""

    Generic = 0
    Global = 1
    Shared = 2
    Register = 3


class TargetAddressSpace(enum.Enum):
    """The address spaces that only AMD's GPUs have. `BufferDesc` is memory behind a buffer descriptor."""

    BufferDesc = "#fly_rocdl.buffer_desc"

    def __str__(self) -> str:
        return self.value


Space = AddressSpace | TargetAddressSpace


def address_space_from_attr(address_space: object) -> Space:
    """An address space, given as itself, its number, or an attribute that prints as its name."""
    if isinstance(address_space, (AddressSpace, TargetAddressSpace)):
        return address_space
    spaces: tuple[Space, ...] = (*AddressSpace, *TargetAddressSpace)
    for space in spaces:
        if address_space == space.value or str(address_space).rstrip(">").endswith(str(space)):
            return space
    raise ValueError(f"{address_space!r} is not an address space. Use a member of fx.AddressSpace.")


def is_generic_address_space(address_space: Space | int, expected: AddressSpace) -> bool:
    """Whether an address space, given as itself, its number or its attribute, is this one of `fx.AddressSpace`.

    >>> is_generic_address_space(2, AddressSpace.Shared)
    True
    """
    if not isinstance(expected, AddressSpace):
        raise TypeError(f"expected must be a member of fx.AddressSpace, not {expected!r}.")
    return address_space_from_attr(address_space) is expected


def is_target_address_space(address_space: Space | int, expected: TargetAddressSpace) -> bool:
    """Whether an address space is this one of the target's own, such as that of buffers."""
    if not isinstance(address_space_from_attr(expected), TargetAddressSpace):
        raise TypeError(f"{expected!r} is no target's own address space. Use fx.is_generic_address_space.")
    return address_space_from_attr(address_space) is address_space_from_attr(expected)


class AtomicOp(_Keyword):
    """What an atomic copy does to memory. `Inc` and `Dec` count up or down, and wrap around at the operand."""

    Add = 0
    Max = 1
    Min = 2
    And = 3
    Or = 4
    Inc = 5
    Dec = 6


class AtomicOrdering(enum.Enum):
    """How an atomic access is ordered with the thread's others, as in C++. `Monotonic` is its `relaxed`.

    A member's value is its name as LLVM's dialect spells it.

    >>> AtomicOrdering.AcqRel.value
    'acq_rel'
    """

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return re.sub(r"\B(?=[A-Z])", "_", name).lower()

    NotAtomic, Unordered, Monotonic = enum.auto(), enum.auto(), enum.auto()
    Acquire, Release, AcqRel, SeqCst = enum.auto(), enum.auto(), enum.auto(), enum.auto()


class SyncScope:
    """The threads with which an atomic or a fence is ordered. These are on every target; see `fx.rocdl.SyncScope`."""

    System = ""
    SingleThread = "singlethread"


class CachePolicy(_Keyword):
    """Names for caching at the global level only, or at every level. No operation takes one."""

    CacheGlobal = 0
    CacheAlways = 1

    def __str__(self) -> str:
        return "cache_" + self.name.removeprefix("Cache").lower()


class MmaOperand(_Keyword):
    """Names one of the matrices of `D = A @ B + C`."""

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
