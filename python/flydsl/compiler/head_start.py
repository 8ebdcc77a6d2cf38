"""Starts the toolchain's worker ahead of need. It takes as long to start as a small kernel takes to compile."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from flydsl import toolchain
from flydsl.compiler import cache
from flydsl.errors import user_frame
from flydsl.utils import env


def for_source(file: str, llvm_options: Sequence[str] = ()) -> None:
    """Start one, unless the kernels in a file are probably in the disk cache."""
    if not env.runtime.run_only and not cache.is_newer_than(file):
        toolchain.prestart(llvm_options)


def for_importer() -> None:
    """The worker then loads LLVM while this process imports the compiler. A real compile reports what fails here."""
    if (frame := user_frame()) is not None:
        with contextlib.suppress(ImportError, OSError, ValueError):
            for_source(frame.f_code.co_filename)
