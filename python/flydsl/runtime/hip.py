"""Opening HIP libraries, and choosing the one that this process uses."""

from __future__ import annotations

import ctypes
import os
import threading
from dataclasses import dataclass
from pathlib import Path

from flydsl.runtime import discovery, native
from flydsl.runtime.discovery import Candidate
from flydsl.runtime.errors import DeviceError


class HipLibrary:
    """A loaded HIP library. Opening one checks its version and resolves every function that the runtime calls."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        handle, info = ctypes.c_void_p(), native.DriverInfo()
        native.call("driver_open", os.fsencode(path), ctypes.byref(handle), ctypes.byref(info))
        self.handle = handle.value
        self.path = Path(os.fsdecode(info.path))  # the file that the system really loaded
        major, rest = divmod(info.version, 10**7)
        self.version = "{}.{}.{}".format(major, *divmod(rest, 10**5)) if info.version else None

    def __repr__(self) -> str:
        return f"HipLibrary({str(self.path)!r})"

    def device_count(self) -> int:
        """Start HIP. A machine without a GPU gives 0."""
        return native.query(ctypes.c_int, "driver_device_count", self.handle)

    def current_device(self) -> int:
        return native.query(ctypes.c_int, "driver_current_device", self.handle)

    def stream_device(self, stream: int) -> int:
        return native.query(ctypes.c_int, "driver_stream_device", self.handle, stream)


@dataclass(frozen=True)
class Verdict:
    """Why a candidate was taken or passed over."""

    candidate: Candidate
    reason: str
    taken: bool = False
    broken: bool = False
    version: str | None = None


@dataclass(frozen=True)
class Search:
    library: HipLibrary | None
    device_count: int
    verdicts: tuple[Verdict, ...]


def _try(candidate: Candidate) -> tuple[HipLibrary | None, int, Verdict]:
    try:
        library = HipLibrary(candidate.path.absolute())
        count = library.device_count()
    except DeviceError as error:
        return None, 0, Verdict(candidate, str(error), broken=True)
    reason = f"it sees {count} GPU{'s' * (count > 1)}" if count else "it sees no GPU"
    return library, count, Verdict(candidate, reason, taken=count > 0, version=library.version)


def _search() -> Search:
    library, count, verdicts, settled = None, 0, [], ""
    for candidate in discovery.candidates():
        if settled:
            verdicts.append(Verdict(candidate, f"not tried, since {settled}"))
            continue
        library, count, verdict = _try(candidate)
        verdicts.append(verdict)
        if count:
            settled = "an earlier one was taken"
        elif candidate.source in (discovery.OVERRIDE, discovery.LOADED):
            settled = "an earlier one is binding"
    return Search(library if count else None, count, tuple(verdicts))


_lock = threading.Lock()
_found: Search | None = None


def search() -> Search:
    """Find this process's HIP library, once."""
    global _found  # noqa: PLW0603
    with _lock:
        if _found is None:
            _found = _search()
        return _found
