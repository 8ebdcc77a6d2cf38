"""Waiting for memory, and telling LLVM's scheduler what may move."""

from __future__ import annotations

from typing import Any

from flydsl.compat.rocdl_attributes import keyword_attribute
from flydsl.expr.rocdl._builders import known
from flydsl.expr.rocdl._targets import require
from flydsl.targets import CDNA5, TARGETS, Family
from flydsl.trace.builder import create
from flydsl.trace.state import current_target

# The bits of s_waitcnt's operand that hold each counter, lowest first.
_GFX9 = {"vmcnt": (*range(4), 14, 15), "lgkmcnt": range(8, 12), "expcnt": range(4, 7)}
_GFX11 = {"vmcnt": range(10, 16), "lgkmcnt": range(4, 10), "expcnt": range(3)}
_ENCODINGS = {"gfx9": _GFX9, "gfx10": {**_GFX9, "lgkmcnt": range(8, 14)}, "gfx11": _GFX11}
_COUNTERS: dict[Family, Any] = {
    each.family: _ENCODINGS[each.family.features.wait_encoding] for each in TARGETS.values() if each.family is not CDNA5
}


def _wait(bitfield: int) -> None:
    create("rocdl.s.waitcnt", bitfield=f"{bitfield} : i32")


def _encode(family: Family, **limits: Any) -> int:
    bitfield = 0
    for name, bits in _COUNTERS[family].items():
        most = 2 ** len(bits) - 1
        limit = most if limits[name] is None else known(limits[name], name)
        if not isinstance(limit, int) or not 0 <= limit <= most:
            raise ValueError(f"{name} must be in [0, {most}] on {family.title}, got {limit!r}.")
        bitfield |= sum((limit >> place & 1) << bit for place, bit in enumerate(bits))
    return bitfield


def s_waitcnt(
    bitfield: Any = None,
    *,
    vmcnt: Any = None,
    lgkmcnt: Any = None,
    expcnt: Any = None,
    loc: object = None,
    ip: object = None,
) -> None:
    """Wait until at most so many accesses of each kind are under way. `bitfield` is the target's own encoding."""
    require("s_waitcnt", _COUNTERS, "Use s_wait_loadcnt, s_wait_dscnt and their kin.")
    if bitfield is None:
        bitfield = _encode(current_target().family, vmcnt=vmcnt, lgkmcnt=lgkmcnt, expcnt=expcnt)
    elif any(each is not None for each in (vmcnt, lgkmcnt, expcnt)):
        raise TypeError("s_waitcnt takes a raw bitfield or named counters, not both.")
    _wait(known(bitfield, "the bitfield of s_waitcnt"))


def waitcnt_of(family: Family) -> Any:
    def s_waitcnt(vmcnt: Any = None, lgkmcnt: Any = None, expcnt: Any = None) -> None:
        """`fx.rocdl.s_waitcnt` in this family's encoding."""
        alike = [each for each, counters in _COUNTERS.items() if counters is _COUNTERS[family]]
        require(f"s_waitcnt in the encoding of {family.title}", alike, "Use fx.rocdl.s_waitcnt.")
        _wait(_encode(family, vmcnt=vmcnt, lgkmcnt=lgkmcnt, expcnt=expcnt))

    return s_waitcnt


def asyncmark(*, loc: object = None, ip: object = None) -> None:
    """Close a group of asynchronous loads into LDS."""
    create("rocdl.asyncmark")


def wait_asyncmark(count: Any = 0, *, loc: object = None, ip: object = None) -> None:
    """Wait for all groups of asynchronous loads but the last `count`."""
    create("rocdl.wait.asyncmark", count=f"{known(count, 'the count of wait_asyncmark')} : i16")


def s_wait_asynccnt(count: Any = 0) -> None:
    create("rocdl.s.wait.asynccnt", count=f"{known(count, 'the count of s_wait_asynccnt')} : i16")


mask_mfma, mask_vmem_rd, mask_dsrd, mask_dswr = 0x8, 0x20, 0x100, 0x200


def _mask(mask: Any) -> Any:
    return keyword_attribute("SchedGroupMask", known(mask, "a scheduling mask"))


def sched_barrier(mask: Any, **where: Any) -> None:
    """Let only the kinds of instruction in `mask` move across this point."""
    create("rocdl.sched.barrier", mask=_mask(mask))


def sched_group_barrier(mask: Any, size: Any, group_id: Any, **where: Any) -> None:
    """Ask for `size` instructions of the kinds in `mask` next, in the sequence numbered `group_id`."""
    numbers = {"size": known(size, "the size of a group"), "groupId": known(group_id, "the number of a group")}
    create(
        "rocdl.sched.group.barrier", (), (), 0, mask=_mask(mask), **{k: f"{int(n)} : i32" for k, n in numbers.items()}
    )


def _group_of(mask: int) -> Any:
    return lambda cnt: sched_group_barrier(mask, cnt, 0)


sched_mfma, sched_vmem, sched_dsrd, sched_dswr = map(_group_of, (mask_mfma, mask_vmem_rd, mask_dsrd, mask_dswr))
