"""Notices a module that took its wave size from one GPU while it was imported, when another GPU runs a kernel."""

from __future__ import annotations

import inspect
import os
import sys
import traceback
import warnings
from pathlib import Path

from flydsl.runtime import devices
from flydsl.targets import TARGETS

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"
_ANSWERS: dict[tuple[str, int], str] = {}  # the architecture, by the file and line that asked


def default_arch() -> str:
    """`devices.default_arch`, for a program that may keep the answer."""
    arch = devices.default_arch()
    if devices.is_default_a_gpus():
        _note(arch)
    return arch


def _note(arch: str) -> None:
    """Remember an answer about the machine's GPU, if it is one that a module may keep."""
    stack = traceback.walk_stack(sys._getframe(1))
    outside = [(frame, line) for frame, line in stack if not frame.f_code.co_filename.startswith(_PACKAGE)]
    is_in_function = False
    for frame, line in outside:
        is_in_function |= bool(frame.f_code.co_flags & inspect.CO_OPTIMIZED)  # which the body of a class is not
        # All of a script's or a worker's functions run below its module's frame, so only its own statements count.
        is_imported = getattr(frame.f_globals.get("__spec__"), "_initializing", False)
        if frame.f_code.co_name == "<module>" and (is_imported or not is_in_function):
            _ANSWERS[frame.f_code.co_filename, line] = arch
            return


def check(device: devices.Device) -> None:
    """Warn, once for each line that asked, if it was told of another wave size than this GPU's."""
    for place, arch in list(_ANSWERS.items()):
        wave_size = TARGETS[arch].family.wave_size if arch in TARGETS else None
        if wave_size != device.target.family.wave_size and _ANSWERS.pop(place, None) is not None:
            fact = f"whose waves have {wave_size} lanes" if wave_size else "which is not supported"
            message = (
                f"this line was told of {arch}, {fact}, but a kernel now runs on {device}, with waves of "
                f"{device.target.family.wave_size}. Ask inside the kernel or its launcher, or set "
                f"HIP_VISIBLE_DEVICES before the import."
            )
            warnings.warn_explicit(message, RuntimeWarning, *place)
