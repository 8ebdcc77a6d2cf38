"""A HIP library, opened here or tried in another process."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from flydsl.runtime import native
from flydsl.runtime.errors import DeviceError

PROBE_SECONDS = 60
_PROBE = "import sys; sys.path.append(sys.argv[1]); from flydsl.runtime.hip import _answer_probe; _answer_probe()"
_ANSWER = b"flydsl-probe:"  # HIP's own logging shares the child's output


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
        """The number of this thread's current GPU."""
        return native.query(ctypes.c_int, "driver_current_device", self.handle)

    def stream_device(self, stream: int) -> int:
        """The number of the GPU that a stream belongs to."""
        return native.query(ctypes.c_int, "driver_stream_device", self.handle, stream)


@dataclass(frozen=True)
class Trial:
    """What came of opening a library and starting HIP."""

    version: str | None = None
    device_count: int = 0
    error: str | None = None
    first_arch: str | None = None  # of device 0; only a trial in another process asks

    def __str__(self) -> str:
        return self.error or f"it sees {self.device_count or 'no'} GPU{'s' * (self.device_count > 1)}"


def try_here(path: Path) -> tuple[HipLibrary | None, Trial]:
    """Load a library into this process, and count its GPUs."""
    try:
        library = HipLibrary(path)
        return library, Trial(library.version, library.device_count())
    except DeviceError as error:
        return None, Trial(error=str(error))


def try_apart(path: Path, env: Mapping[str, str] | None = None) -> Trial | None:
    """Try a library in a child process, which leaves nothing loaded in ours. None if no Python can be started."""
    import subprocess

    if not sys.executable or getattr(sys, "frozen", False):
        return None
    command = [sys.executable, "-I", "-S", "-c", _PROBE, str(native.FOLDER.parents[1]), str(path)]
    try:
        child = subprocess.run(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PROBE_SECONDS,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Trial(error=f"{path} did not start within {PROBE_SECONDS} seconds")
    except OSError:
        return None
    _, answered, answer = child.stdout.partition(_ANSWER)
    if answered:
        return Trial(**json.loads(answer.splitlines()[0]))
    last_words = "".join(child.stderr.decode(errors="replace").strip().splitlines()[-1:])
    return Trial(error=f"{path} ended the process that tried it, with status {child.returncode}. {last_words}".strip())


def _answer_probe() -> None:
    library, trial = try_here(Path(sys.argv[2]))
    if library and trial.device_count:
        with contextlib.suppress(DeviceError):  # raised again when the device is used
            info, device = native.DeviceInfo(), native.query(ctypes.c_void_p, "device_open", library.handle, 0)
            native.library().flydsl_device_get_info(device, ctypes.byref(info))
            trial = replace(trial, first_arch=info.target_id.decode(errors="replace").partition(":")[0])
    os.write(sys.stdout.fileno(), _ANSWER + json.dumps(asdict(trial)).encode() + b"\n")
