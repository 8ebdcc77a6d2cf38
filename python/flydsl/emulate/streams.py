"""torch.cuda's streams and events. Work is done when its call returns, so only a capture gives them an effect."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable
from contextlib import ContextDecorator
from typing import TYPE_CHECKING, Protocol

import torch

from flydsl.emulate.tensors import CPU, GPUS, DeviceLike, call, named_gpu

if TYPE_CHECKING:
    from typing_extensions import Self


class Capture(Protocol):
    """A graph that is being captured."""

    def add(self, node: Callable[[], None]) -> None:
        """Record work, which each replay does."""


# The graph that each stream is being captured into, by the stream's handle.
captures: dict[int, Capture] = {}
_handles = itertools.count(0xE000, 16)


def check_device(device: DeviceLike | None) -> torch.device:
    """Return the GPU that an argument of torch.cuda names. None and a negative number mean the current one."""
    if device is None or (type(device) is int and device < 0):
        return call.current_gpu
    if not (gpu := named_gpu(device)):
        raise ValueError(f"expected a cuda device, not {device}")
    return gpu


def set_device(device: DeviceLike | None) -> None:
    """Choose what "cuda" means on this thread."""
    call.current_gpu = check_device(device)


class DeviceContext:
    """`torch.cuda.device`: a block with another current GPU."""

    def __init__(self, device: torch.device | str | int | None) -> None:
        self.idx, self.prev_idx = check_device(device).index, -1

    def __enter__(self) -> None:
        self.prev_idx = call.current_gpu.index
        set_device(self.idx)

    def __exit__(self, *_: object) -> None:
        set_device(self.prev_idx)


def refuse_in_capture(what: str, capturing: object) -> None:
    """Raise as HIP would, if `capturing` is true."""
    if capturing:
        raise RuntimeError(f"{what} is not permitted while a stream is being captured into a graph")


class Stream(torch.Stream):
    """`torch.cuda.Stream`. As a block, it is the current stream."""

    device, device_index = GPUS[0], 0  # torch's own cannot be assigned

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        return super().__new__(cls, CPU)

    def __init__(self, device: DeviceLike | None = None, priority: int = 0) -> None:
        self.device = check_device(device)
        self.device_index = self.device.index
        self.cuda_stream, self.priority = next(_handles), priority

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and (other.device, other.cuda_stream) == (self.device, self.cuda_stream)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self.cuda_stream

    def __repr__(self) -> str:
        return f"<emulated torch.cuda.Stream {self.cuda_stream:#x}>"

    def __enter__(self) -> Stream:
        _thread.entered.append((current_stream(self.device), current_stream()))
        set_stream(self)
        return self

    def __exit__(self, *_: object) -> None:
        for stream in _thread.entered.pop():
            set_stream(stream)

    def query(self) -> bool:
        """Whether its work is done, which it always is."""
        self.synchronize()
        return True

    def synchronize(self) -> None:
        """There is nothing to wait for, but a capture forbids it."""
        refuse_in_capture("waiting for the stream", self.is_capturing())

    def is_capturing(self) -> bool:
        """Whether it is being captured into a graph."""
        return self.cuda_stream in captures

    def record_event(self, event: Event | None = None) -> Event:
        """Record an event here, by default a new one, and return it."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Join the capture that an event was recorded in, if there is one."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Join another stream's capture, if there is one."""
        self.wait_event(stream.record_event())


class ExternalStream(Stream):
    """A stream with a given handle."""

    def __init__(self, stream_ptr: int, device: DeviceLike | None = None) -> None:
        super().__init__(device)
        self.cuda_stream = stream_ptr


class Event(torch.Event):
    """Its times are this machine's clock."""

    device = GPUS[0]

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        return super().__new__(cls, CPU)

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False, external: bool = False
    ) -> None:
        self._timed = enable_timing
        self._time: float | None = None
        self._graph: Capture | None = None

    def _stamp(self) -> None:
        self._time = time.perf_counter()

    def record(self, stream: Stream | None = None) -> None:
        """Note the time, now or in each replay of the capture."""
        stream = stream or current_stream()
        self.device, self._graph = stream.device, captures.get(stream.cuda_stream)
        if self._graph is None:
            self._stamp()
        else:
            self._graph.add(self._stamp)

    def wait(self, stream: Stream | None = None) -> None:
        """Make a stream wait for it, which matters only in a capture."""
        if self._graph and self._graph in captures.values():  # the waiting stream joins the capture
            captures[(stream or current_stream()).cuda_stream] = self._graph

    def query(self) -> bool:
        """Whether its work is done, which it always is."""
        self.synchronize()
        return True

    def synchronize(self) -> None:
        """There is nothing to wait for, but a capture forbids it."""
        refuse_in_capture("waiting for the event", self._graph in captures.values())

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to another."""
        if not (self._timed and end_event._timed):
            raise ValueError("both events must be created with enable_timing=True")
        if self._time is None or end_event._time is None:
            raise ValueError("both events must be recorded before the time between them is asked for")
        return (end_event._time - self._time) * 1000


_DEFAULTS = [ExternalStream(0, gpu) for gpu in GPUS]


class _Thread(threading.local):
    def __init__(self) -> None:
        self.streams: list[Stream] = [*_DEFAULTS]  # the current one of each GPU
        self.entered: list[tuple[Stream, Stream]] = []  # what each open `with` goes back to


_thread = _Thread()


def default_stream(device: DeviceLike | None = None) -> Stream:
    """A GPU's null stream."""
    return _DEFAULTS[check_device(device).index]


def current_stream(device: DeviceLike | None = None) -> Stream:
    """This thread's current stream on a GPU."""
    return _thread.streams[check_device(device).index]


def set_stream(stream: Stream | None) -> None:
    """Make a stream and its GPU the current ones."""
    if stream is not None:
        call.current_gpu, _thread.streams[stream.device_index] = stream.device, stream


class StreamContext(ContextDecorator):
    """`torch.cuda.stream`: a block with another current stream."""

    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        (self.stream or current_stream()).__enter__()

    def __exit__(self, *_: object) -> None:
        current_stream().__exit__()


def is_current_stream_capturing() -> bool:
    """Whether the current stream is being captured into a graph."""
    return current_stream().is_capturing()


def synchronize(device: DeviceLike | None = None) -> None:
    """There is nothing to wait for, but any capture forbids it."""
    check_device(device)
    refuse_in_capture("waiting for the device", captures)
