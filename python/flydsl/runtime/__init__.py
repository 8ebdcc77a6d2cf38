"""Runs compiled launchers on a GPU or on the emulator. Needs no compiler, and loads no library until it is used."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from flydsl.runtime.devices import Device, emulate, gpus, synchronize
from flydsl.runtime.errors import DeviceError, LaunchError
from flydsl.runtime.executable import Executable
from flydsl.runtime.handles import stream_handle
from flydsl.runtime.memory import DeviceArray
from flydsl.runtime.sharing import shared
from flydsl.runtime.streams import Event, Stream

if TYPE_CHECKING:
    from flydsl.runtime import device as device
    from flydsl.runtime import timing

__all__ = [
    "Device",
    "DeviceArray",
    "DeviceError",
    "Event",
    "Executable",
    "LaunchError",
    "Stream",
    "emulate",
    "gpus",
    "shared",
    "stream_handle",
    "synchronize",
    "timing",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        """`timing` and its table of cards load when they are first used, and so does upstream's `device`."""
        if name not in ("timing", "device"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(f"{__name__}.{name}")
