"""One trace at a time, since kernels keep state in their closures. Compiles, which take longer, run side by side."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from flydsl.utils.collector import collector_paused
from flydsl.utils.forks import ForkSafeLock

_had_collector: list[bool] = []  # for each trace that is under way, whether it has paused the collector


def _forget_traces() -> None:
    """The thread that would have resumed the collector is not in this process."""
    if any(_had_collector):
        gc.enable()
    _had_collector.clear()


_lock = ForkSafeLock(on_break=_forget_traces)


@contextmanager
def tracing_alone() -> Iterator[None]:
    """A block in which no other thread traces, and Python's collector rests."""
    with _lock():
        _had_collector.append(gc.isenabled())
        try:
            with collector_paused():
                yield
        finally:
            _had_collector.pop()
