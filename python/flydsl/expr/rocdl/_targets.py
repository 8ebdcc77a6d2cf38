"""Refusing an instruction that the target lacks, where it is asked for."""

from __future__ import annotations

import warnings
from collections.abc import Collection

from flydsl.errors import CompileError, user_frame
from flydsl.targets import TARGETS, Family
from flydsl.trace.state import current_target


class UnsupportedInstruction(CompileError, ValueError):
    """An instruction that the target does not have."""


def require(what: object, families: Collection[Family], cure: str) -> None:
    """Raise unless the target is of one of these families. The error names the chips that are, and the cure."""
    target = current_target()
    if target.family not in families:
        having = [arch for arch, each in TARGETS.items() if each.family in families]
        raise UnsupportedInstruction(f"{target.arch} has no {what}, which needs {', '.join(having)}. {cure}")


def warn(message: str) -> None:
    """Warn at the user's line."""
    frame = user_frame()
    place = ("<kernel>", 0) if frame is None else (frame.f_code.co_filename, frame.f_lineno)
    registry = None if frame is None else frame.f_globals.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, RuntimeWarning, *place, registry=registry)
