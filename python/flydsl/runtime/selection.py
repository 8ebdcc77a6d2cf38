"""Chooses the one HIP library that this process uses, on first need.

Each copy of HIP has its own streams and allocations. A copy that was loaded stays, and the next would be given its
dependencies. So a candidate that may have to give way is first tried in a child process.
"""

from __future__ import annotations

import functools
import sys
from typing import NamedTuple

from flydsl.runtime import discovery, hip
from flydsl.runtime.discovery import Candidate
from flydsl.runtime.errors import DeviceError
from flydsl.runtime.hip import HipLibrary, Trial
from flydsl.utils import env
from flydsl.utils.forks import ForkSafeLock


class Verdict(NamedTuple):
    """Why a candidate was taken or passed over."""

    candidate: Candidate
    reason: str
    trial: Trial | None = None  # None if it was not tried


class Selection(NamedTuple):
    """The HIP library that was chosen, and what was found of each candidate."""

    verdicts: tuple[Verdict, ...]
    library: HipLibrary | None = None  # None if no library sees a GPU
    device_count: int = 0
    error: str | None = None  # why the library that the user named cannot be used


def _why_no_other(candidate: Candidate) -> str | None:
    """Why no later candidate may stand in for this one."""
    if candidate.source == discovery.OVERRIDE:
        return f"{discovery.OVERRIDE} is set"
    if candidate.source == discovery.LOADED:
        return "another copy is already loaded, and two do not mix"
    if discovery.belongs_to_torch(candidate.path):
        return "PyTorch has its own copy, and could not be imported beside this one"
    return None


def _try(candidate: Candidate, may_give_way: bool) -> tuple[HipLibrary | None, Trial]:
    if candidate.source == discovery.OVERRIDE and not (candidate.path.is_absolute() and candidate.path.is_file()):
        return None, Trial(error=f"{candidate.path} is not the absolute path of a file")
    if may_give_way and (trial := hip.try_apart(candidate.path)) is not None and not trial.device_count:
        return None, trial
    return hip.try_here(candidate.path)


def _select() -> Selection:
    verdicts: list[Verdict] = []
    waiting = discovery.candidates()
    while waiting:
        candidate = waiting.pop(0)
        final = _why_no_other(candidate)
        library, trial = _try(candidate, may_give_way=bool(waiting) and final is None)
        verdicts.append(Verdict(candidate, str(trial), trial))
        if trial.device_count or final:
            reason = f"not tried: {'an earlier one was taken' if trial.device_count else final}"
            verdicts += [Verdict(later, reason) for later in waiting]
            error = trial.error if candidate.source == discovery.OVERRIDE else None
            return Selection(tuple(verdicts), library if trial.device_count else None, trial.device_count, error)
    return Selection(tuple(verdicts))


class _Memory:
    lock = ForkSafeLock()
    selection: Selection | None = None


def report() -> Selection:
    """This process's selection, even if it failed."""
    if (selection := _Memory.selection) is None:
        with _Memory.lock():
            selection = _Memory.selection = _Memory.selection or _select()
    return selection


def is_hip_started() -> bool:
    """Whether we or torch have started HIP in this process. Importing torch only loads it."""
    is_initialized = getattr(sys.modules.get("torch.cuda"), "is_initialized", None)
    return _Memory.selection is not None or bool(is_initialized and is_initialized())


def preview() -> Trial | None:
    """What the library that would be chosen now sees, asked in child processes. None if none can be started."""
    typed = (each.typed() for each in env.hip.options.values())  # to HIP, empty is not unset
    return _preview(env.runtime.hip_library, *typed)


@functools.cache
def _preview(*settings: object) -> Trial | None:
    for candidate in discovery.candidates():
        trial = hip.try_apart(candidate.path)
        if trial is None or trial.device_count or _why_no_other(candidate):
            return trial
    return Trial()


def current() -> Selection:
    """This process's selection. Having no HIP is no error, but naming a library that is of no use is."""
    selection = report()
    if selection.error:
        raise DeviceError(f"{discovery.OVERRIDE} cannot be used: {selection.error}. Correct it, or unset it.")
    return selection


def refreshed() -> Selection:
    """Like `current`, but if that has no GPU, take up a HIP library that somebody has loaded since."""
    selection = current()
    if selection.library is None:
        tried = [verdict.candidate.path for verdict in selection.verdicts if verdict.trial]
        if any(not any(discovery.same_file(path, known) for known in tried) for path in discovery.loaded()):
            with _Memory.lock():
                if _Memory.selection is selection:
                    _Memory.selection = _select()
    return current()


@functools.cache
def require_torchs_copy() -> None:
    """With any other copy than PyTorch's, simple launches would work and those on its streams would not."""
    ours, loaded = refreshed().library, discovery.loaded()
    if ours and loaded and discovery.belongs_to_torch(loaded[0]) and not discovery.same_file(ours.path, loaded[0]):
        raise DeviceError(
            f"PyTorch uses {loaded[0]}, but flydsl has loaded {ours.path}, and two copies of HIP cannot share "
            f"streams or memory. Unset {discovery.OVERRIDE}, or import torch before flydsl first looks for a GPU."
        )
