"""The C++ runtime library, as src/runtime/include/flydsl_runtime.h declares it."""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from flydsl.runtime.errors import DeviceError, LaunchError

ABI_VERSION = 1
FOLDER = Path(__file__).absolute().parents[1] / "_native"
REBUILD = "Run `pixi run build` in a checkout, or else install flydsl again."


class DriverInfo(ctypes.Structure):
    """Which HIP library is loaded."""

    _fields_ = (("path", c_char_p), ("version", c_int32))


class DeviceInfo(ctypes.Structure):
    """A device's name, sizes and limits, as HIP reports them."""

    _fields_ = (
        ("name", c_char_p),
        ("target_id", c_char_p),
        ("max_threads", c_uint32),
        ("max_grid", c_uint32 * 3),
        ("max_lds_bytes", c_uint32),
        ("multiprocessors", c_uint32),
    )


class Kernel(ctypes.Structure):
    """What the runtime library must know of a kernel in order to launch it."""

    _fields_ = (
        ("name", c_char_p),
        ("argument_bytes", ctypes.POINTER(c_uint32)),
        ("argument_count", c_uint32),
        ("static_lds_bytes", c_uint32),
        ("max_threads", c_uint32),
        ("required_block", c_uint32 * 3),
    )


class HostRange(ctypes.Structure):
    """Host memory that an emulated kernel may touch."""

    _fields_ = (("base", c_void_p), ("bytes", c_size_t), ("name", c_char_p), ("writable", c_int))


class Launch(ctypes.Structure):
    """One launch, as the runtime library plans it."""

    _fields_ = (
        ("kernel", c_char_p),
        ("grid", c_int64 * 3),
        ("block", c_int64 * 3),
        ("shared_bytes", c_int64),
        ("stream", c_uint64),
        ("arguments", ctypes.POINTER(c_uint64)),
        ("argument_words", c_size_t),
    )


LaunchVisitor = ctypes.CFUNCTYPE(None, ctypes.POINTER(Launch), c_void_p)
ModuleVisitor = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
PathVisitor = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)

# The parameters of each function: `p` is a pointer, `n` a size and `i` an int.
_PARAMETER_TYPES = {"p": c_void_p, "n": c_size_t, "i": c_int}
PARAMETERS = {
    "loaded_libraries": "pp",
    "driver_open": "ppp",
    "driver_device_count": "pp",
    "driver_current_device": "pp",
    "driver_stream_device": "ppp",
    "device_open": "pip",
    "device_open_emulated": "ppp",
    "device_get_info": "pp",
    "device_synchronize": "p",
    "memory_allocate": "pnp",
    "memory_free": "pp",
    "memory_upload": "pppn",
    "memory_download": "pppn",
    "memory_zero": "ppn",
    "stream_create": "pp",
    "stream_destroy": "pp",
    "stream_synchronize": "pp",
    "stream_wait": "ppp",
    "event_create": "pp",
    "event_destroy": "pp",
    "event_record": "ppp",
    "event_synchronize": "pp",
    "event_elapsed": "pppp",
    "emulator_share": "pp",
    "emulator_unshare": "pp",
    "executable_create": "ppnpnpnp",
    "executable_destroy": "p",
    "executable_load": "pp",
    "executable_visit_module": "pppp",
    "executable_plan": "ppnpp",
    "executable_occupancy": "pppnp",
    "run": "pppn",
    "emulate": "pppnpn",
}
_EXCEPTIONS = {1: ValueError, 2: LaunchError, 3: DeviceError, 4: MemoryError}


def library_path(part: str) -> Path:
    """Where our library `part`, "runtime" or "emulator", belongs."""
    name = f"flydsl_{part}.dll" if sys.platform == "win32" else f"libflydsl_{part}.so"
    from_conda = Path(sys.base_prefix, "Library/bin" if sys.platform == "win32" else "lib", name)  # package libflydsl
    return from_conda if not FOLDER.is_dir() and from_conda.is_file() else FOLDER / name


def installed_library(part: str) -> Path:
    """The file of the `runtime` or the `emulator`, or a `DeviceError` that says how to get it."""
    path = library_path(part)
    if not path.is_file():
        raise DeviceError(f"the {part} library {path} is missing. {REBUILD}")
    return path


@functools.cache
def library() -> ctypes.CDLL:
    """The runtime library, which is loaded at the first call."""
    path = installed_library("runtime")
    try:
        loaded = ctypes.CDLL(str(path))
        version = loaded.flydsl_abi_version()
        if version != ABI_VERSION:
            raise DeviceError(f"{path} has ABI version {version}, but this package needs {ABI_VERSION}. {REBUILD}")
        for name, parameters in PARAMETERS.items():
            getattr(loaded, f"flydsl_{name}").argtypes = [_PARAMETER_TYPES[letter] for letter in parameters]
    except (OSError, AttributeError) as error:
        raise DeviceError(f"cannot use the runtime library {path}: {error}. {REBUILD}") from None
    loaded.flydsl_last_error.restype = c_char_p
    return loaded


def failure(status: int) -> Exception:
    """The exception for the status that a call on this thread has just returned."""
    return _EXCEPTIONS[status](library().flydsl_last_error().decode(errors="replace"))


def call(name: str, *arguments: object) -> None:
    """Call a function of the runtime library, and raise if it fails."""
    if status := getattr(library(), f"flydsl_{name}")(*arguments):
        raise failure(status)


def query(kind: type, name: str, *arguments: object) -> Any:
    """Call a function whose last parameter receives a value of the C type `kind`, and return that value."""
    result = kind()
    call(name, *arguments, ctypes.byref(result))
    return result.value or 0  # ctypes gives None for a null pointer
