"""Streams and events, for users without torch."""

from __future__ import annotations

import ctypes
import weakref
from typing import NoReturn

from flydsl.runtime import devices, native
from flydsl.runtime.devices import Device
from flydsl.runtime.handles import stream_handle


class Resource:
    """Owns something on a device, and gives it back when it is collected."""

    device: Device

    def _own(self, handle: int, release: str) -> None:
        # A failure is not raised: it repeats a kernel's fault, which the next wait reports. At exit HIP cleans up.
        function = getattr(native.library(), f"flydsl_{release}")
        weakref.finalize(self, function, self.device.handle, handle).atexit = False

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} belongs to its device and process, and cannot be copied or pickled")


class Stream(Resource):
    """A queue of work on one device. It does not wait for the null stream."""

    def __init__(self, device: Device | int | None = None) -> None:
        self.device = devices.resolve(device)
        self.handle: int = native.query(ctypes.c_void_p, "stream_create", self.device.handle)
        self._own(self.handle, "stream_destroy")
        # The names that torch's streams have.
        self.cuda_stream, self.device_index = self.handle, self.device.index

    def __repr__(self) -> str:
        return f"<Stream {self.handle:#x} of {self.device}>"

    def synchronize(self) -> None:
        """Wait for the work that is queued here."""
        native.call("stream_synchronize", self.device.handle, self.handle)

    def wait(self, event: Event) -> None:
        """Hold later work on this stream back until `event` has happened."""
        native.call("stream_wait", self.device.handle, self.handle, _checked(event, self.device).handle)


class Event(Resource):
    """A point in a stream's work."""

    def __init__(self, device: Device | int | None = None) -> None:
        self.device = devices.resolve(device)
        self.handle: int = native.query(ctypes.c_void_p, "event_create", self.device.handle)
        self._own(self.handle, "event_destroy")

    def record(self, stream: object = None) -> Event:
        """Mark the end of what is now queued on `stream`, and return this event."""
        if isinstance(stream, Stream) and stream.device is not self.device:
            raise ValueError(f"this event belongs to {self.device}, but the stream to {stream.device}")
        native.call("event_record", self.device.handle, self.handle, stream_handle(stream))
        return self

    def synchronize(self) -> None:
        """Wait for the work that was queued before it was recorded."""
        native.call("event_synchronize", self.device.handle, self.handle)

    def elapsed_time(self, end: Event) -> float:
        """Wait for this event and `end`, and return the milliseconds between them."""
        self.synchronize()
        _checked(end, self.device).synchronize()
        return float(native.query(ctypes.c_float, "event_elapsed", self.device.handle, self.handle, end.handle))


def _checked(event: Event, user: Device) -> Event:
    """HIP crashes on a handle that is not one of its own."""
    if not isinstance(event, Event):
        raise TypeError(f"expected a flydsl.runtime.Event, not {type(event).__name__}")
    if event.device.emulated != user.emulated:
        raise ValueError(f"an event of {event.device} cannot be used on {user}")
    return event
