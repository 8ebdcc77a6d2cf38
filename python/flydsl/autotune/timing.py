"""What one call costs: its time on a GPU, or on the emulator its count or an estimate."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Sequence
from typing import overload

from flydsl.runtime import Device, Event, devices
from flydsl.runtime.handles import LAST_SPECIAL_STREAM, stream_handle
from flydsl.runtime.profile import profile
from flydsl.runtime.timing import current, estimate
from flydsl.targets.cards import Card


def _torchs_stream(device: Device) -> object:
    torch = sys.modules.get("torch")
    is_used = torch is not None and not device.emulated and torch.cuda.is_initialized()
    return torch.cuda.current_stream(device.index) if torch and is_used else None


def as_torchs_stream(device: Device, stream: object) -> contextlib.AbstractContextManager[object]:
    """Make `stream` torch's current one, which is where tensors are cleared and a user's timer records its events."""
    torch = sys.modules.get("torch")
    is_on_host = device.emulated and not devices.emulating()
    if torch is None or stream is ... or is_on_host or not torch.cuda.is_available():
        return contextlib.nullcontext()
    handle, cuda = stream_handle(stream), torch.cuda
    is_own = handle > LAST_SPECIAL_STREAM  # torch cannot name the others, which keep in order with the null stream
    return cuda.stream(cuda.ExternalStream(handle, device.index) if is_own else cuda.default_stream(device.index))


def _quantile(ordered: Sequence[float], fraction: float) -> float:
    """
    >>> _quantile([1, 2, 4, 8], 0.5), _quantile([1, 2, 4, 8], 1)
    (3.0, 8)
    """
    if not 0 <= fraction <= 1:
        raise ValueError(f"a quantile is from 0 to 1, not {fraction}.")
    place = fraction * (len(ordered) - 1)
    below = int(place)
    return ordered[below] + (place - below) * (ordered[min(below + 1, len(ordered) - 1)] - ordered[below])


@overload
def do_bench(
    fn: Callable[[], object], warmup: int = 5, rep: int = 25, quantiles: None = None, *,
    device: Device | int | None = None, stream: object = ..., prepare: Callable[[], object] = ...,
) -> float: ...  # fmt: skip
@overload
def do_bench(
    fn: Callable[[], object], warmup: int, rep: int, quantiles: Sequence[float], *,
    device: Device | int | None = None, stream: object = ..., prepare: Callable[[], object] = ...,
) -> list[float]: ...  # fmt: skip
@overload
def do_bench(
    fn: Callable[[], object], warmup: int = 5, rep: int = 25, *, quantiles: Sequence[float],
    device: Device | int | None = None, stream: object = ..., prepare: Callable[[], object] = ...,
) -> list[float]: ...  # fmt: skip
def do_bench(
    fn: Callable[[], object],
    warmup: int = 5,
    rep: int = 25,
    quantiles: Sequence[float] | None = None,
    *,
    device: Device | int | None = None,
    stream: object = ...,
    prepare: Callable[[], object] = lambda: None,
) -> float | list[float]:
    """The median milliseconds between two device events around `fn()`, or a list of the `quantiles`.

    The events go to `stream`, by default torch's current one or else the null stream. `prepare()` is not timed.
    """
    if rep < 1:
        raise ValueError(f"rep is the number of timed calls, and must be at least 1, not {rep}.")
    device = devices.resolve(device)
    stream = _torchs_stream(device) if stream is ... else stream
    for _ in range(warmup):
        prepare()
        fn()
    pairs = [(Event(device), Event(device)) for _ in range(rep)]
    for start, end in pairs:
        prepare()
        start.record(stream)
        fn()
        end.record(stream)
    times = sorted(start.elapsed_time(end) for start, end in pairs)
    return _quantile(times, 0.5) if quantiles is None else [_quantile(times, each) for each in quantiles]


def counted_cost(fn: Callable[[], object]) -> int:
    """The instructions that all waves execute on the emulator, and one more for each pass lost to an LDS conflict."""
    with profile() as launches:
        fn()
    return sum(sum(launch.instructions.values()) + launch.lds_bank_conflicts for launch in launches)


def estimated_time(fn: Callable[[], object], card: Card) -> float:
    """In milliseconds, for all of its launches. They run whole if the caller's do, since one may steer the next."""
    asked = current()
    with estimate(card, finish=asked is None or asked.finish) as launches:
        fn()
    return sum(launch.microseconds for launch in launches) / 1000
