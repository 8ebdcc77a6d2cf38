"""Waiting for memory, and telling LLVM's scheduler what may move."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from flydsl._mlir import ir
from flydsl.compat.rocdl_attributes import keyword_attribute
from flydsl.expr.rocdl._builders import known
from flydsl.expr.rocdl._targets import require
from flydsl.expr.values.aliases import IntLike
from flydsl.targets import CDNA5, TARGETS, Family
from flydsl.trace.builder import create
from flydsl.trace.state import current_target

# The bits of s_waitcnt's operand that hold each counter, lowest first.
_GFX9: dict[str, Sequence[int]] = {"vmcnt": (*range(4), 14, 15), "lgkmcnt": range(8, 12), "expcnt": range(4, 7)}
_GFX11 = {"vmcnt": range(10, 16), "lgkmcnt": range(4, 10), "expcnt": range(3)}
_ENCODINGS: dict[str, Mapping[str, Sequence[int]]] = {
    "gfx9": _GFX9,
    "gfx10": {**_GFX9, "lgkmcnt": range(8, 14)},
    "gfx11": _GFX11,
}
_COUNTERS: dict[Family, Mapping[str, Sequence[int]]] = {
    each.family: _ENCODINGS[each.family.features.wait_encoding] for each in TARGETS.values() if each.family is not CDNA5
}


def _wait(bitfield: int) -> None:
    create("rocdl.s.waitcnt", bitfield=f"{bitfield} : i32")


def _encode(family: Family, **limits: IntLike | None) -> int:
    bitfield = 0
    for name, bits in _COUNTERS[family].items():
        most = 2 ** len(bits) - 1
        limit = most if limits[name] is None else known(limits[name], name)
        if not isinstance(limit, int) or not 0 <= limit <= most:
            raise ValueError(f"{name} must be in [0, {most}] on {family.title}, got {limit!r}.")
        bitfield |= sum((limit >> place & 1) << bit for place, bit in enumerate(bits))
    return bitfield


def s_waitcnt(
    bitfield: IntLike | None = None,
    *,
    vmcnt: IntLike | None = None,
    lgkmcnt: IntLike | None = None,
    expcnt: IntLike | None = None,
    loc: object = None,
    ip: object = None,
) -> None:
    """Wait until at most so many accesses of each kind are under way. A kind that is left out is not waited for.

    `vmcnt` counts those of global memory, and `lgkmcnt` those of LDS and scalar loads. The numbers must be known at
    compile time. `bitfield` gives them all at once, in the target's own encoding.
    """
    require("s_waitcnt", _COUNTERS, "Use s_wait_loadcnt, s_wait_dscnt and their kin.")
    if bitfield is None:
        bitfield = _encode(current_target().family, vmcnt=vmcnt, lgkmcnt=lgkmcnt, expcnt=expcnt)
    elif any(each is not None for each in (vmcnt, lgkmcnt, expcnt)):
        raise TypeError("s_waitcnt takes a raw bitfield or named counters, not both.")
    _wait(known(bitfield, "the bitfield of s_waitcnt"))


def wait_as(family: Family, **limits: IntLike | None) -> None:
    """`s_waitcnt` in a family's encoding, which the target must share."""
    alike = [each for each, counters in _COUNTERS.items() if counters is _COUNTERS[family]]
    require(f"s_waitcnt in the encoding of {family.title}", alike, "Use fx.rocdl.s_waitcnt.")
    _wait(_encode(family, **limits))


def asyncmark(*, loc: object = None, ip: object = None) -> None:
    """Close a group of asynchronous loads into LDS."""
    create("rocdl.asyncmark")


def unfinished(count: IntLike, wait: str) -> str:
    """The attribute for how many transfers a wait leaves under way. A negative number would wait for none."""
    number = known(count, f"the count of {wait}")
    if not 0 <= number < 2**16:
        raise ValueError(f"the count of {wait} is how many may stay unfinished, from 0 to 65535, not {number}.")
    return f"{number} : i16"


def wait_asyncmark(count: IntLike = 0, *, loc: object = None, ip: object = None) -> None:
    """Wait for all groups of asynchronous loads but the last `count`."""
    create("rocdl.wait.asyncmark", count=unfinished(count, "wait_asyncmark"))


def s_wait_asynccnt(count: IntLike = 0) -> None:
    """On gfx1250, wait until at most `count` asynchronous copies to or from LDS are under way."""
    create("rocdl.s.wait.asynccnt", count=unfinished(count, "s_wait_asynccnt"))


mask_mfma = 0x8
"""In a mask for the scheduler, the matrix instructions."""
mask_vmem_rd = 0x20
"""In a mask for the scheduler, the loads from global memory."""
mask_dsrd = 0x100
"""In a mask for the scheduler, the reads of LDS."""
mask_dswr = 0x200
"""In a mask for the scheduler, the writes to LDS."""


def _mask(mask: IntLike | str) -> ir.Attribute:
    return keyword_attribute("SchedGroupMask", known(mask, "a scheduling mask"))


def sched_barrier(mask: IntLike | str, **where: object) -> None:
    """Let only the kinds of instruction in `mask` move across this point."""
    create("rocdl.sched.barrier", mask=_mask(mask))


def sched_group_barrier(mask: IntLike | str, size: IntLike, group_id: IntLike, **where: object) -> None:
    """Ask for `size` instructions of the kinds in `mask` next, in the sequence numbered `group_id`."""
    numbers = {"size": known(size, "the size of a group"), "groupId": known(group_id, "the number of a group")}
    create(
        "rocdl.sched.group.barrier", (), (), 0, mask=_mask(mask), **{k: f"{int(n)} : i32" for k, n in numbers.items()}
    )


def sched_mfma(cnt: IntLike) -> None:
    """Ask the scheduler for `cnt` matrix instructions next."""
    sched_group_barrier(mask_mfma, cnt, 0)


def sched_vmem(cnt: IntLike) -> None:
    """Ask the scheduler for `cnt` loads from global memory next."""
    sched_group_barrier(mask_vmem_rd, cnt, 0)


def sched_dsrd(cnt: IntLike) -> None:
    """Ask the scheduler for `cnt` reads of LDS next."""
    sched_group_barrier(mask_dsrd, cnt, 0)


def sched_dswr(cnt: IntLike) -> None:
    """Ask the scheduler for `cnt` writes to LDS next."""
    sched_group_barrier(mask_dswr, cnt, 0)
