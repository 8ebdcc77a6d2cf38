"""Turns what the emulator found in a kernel into an exception that names the user's line and tensor."""

from __future__ import annotations

import ctypes
import json
import linecache
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from flydsl.runtime import line_table, native
from flydsl.runtime.arrays import ArrayView
from flydsl.runtime.errors import DeviceError
from flydsl.utils import env

__all__ = ["KernelFault", "sanitize"]

Place = tuple[str, int]

_VARIABLE = "FLYDSL_SANITIZE"
# How a kernel starts the line that it writes when an `assert` fails. The message follows.
FAILED_ASSERT = "{file}:{line}: an `assert` failed in block {block}, thread {thread}: "
_FAILURE = re.compile(
    FAILED_ASSERT.format(file="(.*?)", line=r"(\d+)", block=r"\((.*?)\)", thread=r"\((.*?)\)") + "(.*)"
)
# By kind of finding: what the second line of the report shows, and the cure.
_ADVICE = {
    "global-out-of-bounds": ("", "Guard the access, or pass a tensor that is large enough."),
    "read-only": ("", "Pass an array that is writable."),
    "lds-out-of-bounds": ("", "Guard the access, or allocate more shared memory."),
    "uninitialized-lds": ("", "Write it first. If another wave does, put a barrier between the write and this read."),
    "lds-race": ("The other access", "Put a barrier between the two, or let one thread write, or use an atomic."),
    "global-race": (
        "The other access",
        "Give each element to one thread, or use an atomic such as fx.atomic_add. A barrier orders only its own block.",
    ),
    "index-out-of-range": ("", "Guard the access. To reach past a mode on purpose, index fx.get_iter(tensor)."),
    "negative-offset": (
        "",
        "LLVM may merge this access with its neighbours, which then read 0 too. Guard it, or in its place select an "
        "offset past the buffer's end.",
    ),
    "divergent-collective": (
        "",
        "Move it out of the branch or loop that only some lanes take, and let the others give a neutral value. A "
        "block that is smaller than a wave needs a smaller `width`.",
    ),
    "barrier": ("", "Move the barrier out of the branch or loop that only some threads take."),
    "missing-wait": ("The unfinished access", "Wait for it before using the registers or the memory that it touches."),
    "cluster-mask": (
        "",
        "Bit n of a mask stands for block n of the cluster, counted along x first. Name this block and those that load "
        "the same bytes, or give 0.",
    ),
}


class KernelFault(DeviceError):
    """A kernel that the emulator stopped. What does not apply, or is not known, is None."""

    kind: str
    kernel: str
    block: tuple[int, ...]
    thread: tuple[int, ...]
    place: Place | None = None
    other_place: Place | None = None  # of the other side of a race, or of the load that was not waited for
    tensor: str | None = None
    index: tuple[int, ...] | None = None


@contextmanager
def sanitize(enabled: bool = True) -> Iterator[None]:
    """Turn the emulator's checks on or off for the whole process, as FLYDSL_SANITIZE does."""
    before = os.environ.get(_VARIABLE)
    os.environ[_VARIABLE] = str(int(enabled))
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(_VARIABLE, None)
        else:
            os.environ[_VARIABLE] = before


def checks_asserts() -> bool:
    """Whether run-time asserts are compiled: as FLYDSL_ASSERTS says, or else along with the sanitizer's marks."""
    asked = env.debug.asserts
    return env.runtime.sanitize and env.runtime.sanitize_marks if asked is None else asked


def ask_emulator(function: str, *arguments: object) -> str:
    """Call one of the emulator's own functions that return text."""
    entry = getattr(ctypes.CDLL(str(native.installed_library("emulator"))), function)
    entry.restype = ctypes.c_char_p
    return (entry(*arguments) or b"").decode(errors="replace")


def _index_at(view: ArrayView, address: int) -> tuple[int, ...]:
    """The index that has this address. The axis with the largest stride takes whatever is out of range.

    >>> matrix = ArrayView("m", 1000, "float32", (2, 3), (3, 1), None, False, 24)
    >>> _index_at(matrix, 1028), _index_at(matrix, 996)
    ((2, 1), (-1, 2))
    """
    steps = [abs(stride) for stride in view.strides]
    elements = 1 + sum((size - 1) * step for size, step in zip(view.shape, steps, strict=True))
    rest = (address - view.lowest_address) * elements // view.nbytes_spanned
    index = [0] * len(steps)
    axes = [axis for axis, step in enumerate(steps) if step and view.shape[axis] > 1] or range(len(steps))[-1:]
    for axis in sorted(axes, key=steps.__getitem__, reverse=True):
        position, rest = divmod(rest, steps[axis] or 1)
        index[axis] = view.shape[axis] - 1 - position if view.strides[axis] < 0 else position
    return tuple(index)


def _quote(place: Place, heading: str) -> str:
    source = linecache.getline(*place).strip()
    return f"{heading}\n    {source}" if source else heading


def _describe(fault: KernelFault, finding: dict[str, Any], view: ArrayView | None) -> str:
    other, cure = _ADVICE.get(fault.kind, ("", ""))
    where = f"kernel `{fault.kernel}`, block {fault.block}, thread {fault.thread}"
    problem = finding["problem"]
    lines = [_quote(fault.place, "{}:{}: in ".format(*fault.place) + where) if fault.place else f"In {where}:"]
    lines.append(f"{problem[0].upper()}{problem[1:]}.")
    if view and fault.index:
        lines.append(f"That is `{view.name}[{', '.join(map(str, fault.index))}]`, and the shape is {view.shape}.")
    if fault.other_place:
        lines.append(_quote(fault.other_place, "{} is at {}:{}:".format(other, *fault.other_place)))
    if not fault.place:
        lines.append(f"The instruction is {finding['instruction'] or 'the one'} at {finding['code_address']:#x}.")
    return "\n".join([*lines, cure]).rstrip()


def explain(error: DeviceError, code_object: bytes, lines: Sequence[Place], arrays: Sequence[ArrayView]) -> DeviceError:
    """The exception to raise for an error of the emulator on this thread. `lines` is the code object's table."""
    finding = json.loads(ask_emulator("emuLastFinding") or "{}")
    if not finding or finding["problem"] not in str(error):
        return error

    def place_of(key: str) -> Place | None:
        return line_table.places(code_object, lines)(finding[key]) if key in finding else None

    fault = KernelFault()
    fault.kind, fault.kernel = finding["kind"], finding["kernel"]
    fault.block, fault.thread = tuple(finding["block"]), tuple(finding["thread"])
    fault.place, fault.other_place = place_of("code_address"), place_of("other_code_address")
    if failure := _FAILURE.match(finding.get("complaint", "")):  # which may come from another wave than the trap
        fault.kind, fault.place = "assertion", (failure[1], int(failure[2]))
        fault.block, fault.thread = (tuple(map(int, failure[group].split(","))) for group in (3, 4))
        finding["problem"] = f"the assertion failed: {failure[5].rstrip(' .')}"
    fault.tensor = finding.get("allocation")
    view = None
    if fault.tensor:
        start = finding["address"] - finding["offset"]
        view = next((each for each in arrays if each.lowest_address == start and each.nbytes_spanned), None)
    if whole := next((each for each in arrays if f"{each.name}.base" == fault.tensor and each.nbytes_spanned), None):
        fault.tensor, fault.index, view = whole.name, _index_at(whole, finding["address"]), whole
    elif view:
        end = finding["address"] + finding["bytes"]
        straddles = finding["offset"] < view.nbytes_spanned < end - start
        fault.tensor = view.name
        fault.index = _index_at(view, start + view.nbytes_spanned if straddles else finding["address"])
    hint = (
        ""
        if lines or fault.kind in ("stopped", "assertion")
        else f"\nWith {_VARIABLE}=1 this names the line of Python."
    )
    fault.args = (_describe(fault, finding, view) + hint,)
    fault.flydsl_place = fault.place  # type: ignore[attr-defined]
    return fault
