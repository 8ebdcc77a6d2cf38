"""DLPack capsules: reading anybody's, and making our own."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object
from types import SimpleNamespace
from typing import TYPE_CHECKING, Protocol

from flydsl.runtime import abi

if TYPE_CHECKING:
    from typing_extensions import CapsuleType

CPU, CUDA, ROCM, ROCM_HOST = 1, 2, 10, 11
VERSION = (1, 0)
NO_SYNCHRONISATION = -1  # as a consumer's stream
_READ_ONLY = 1
_LIKE_THE_NULL_STREAM = (1, 2)  # DLPack refuses the legacy and per-thread streams, which wait for the null one

CODES = {name: dtype.dlpack for name, dtype in abi.ARRAY_DTYPES.items() if dtype.dlpack}
DTYPES = {code: name for name, code in CODES.items()}


class Producer(Protocol):
    """An array of any library that speaks DLPack."""

    __dlpack__: Callable[..., object]


class Tensor(ctypes.Structure):
    """DLPack's `DLTensor`."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


# Prototypes of our own, since other packages set the types of the functions in `ctypes.pythonapi`.
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def request(producer: Producer, stream: int = NO_SYNCHRONISATION) -> object:
    """Ask for a capsule. It is never marked as consumed, so it frees the tensor when it goes.

    Given a stream's handle, a producer on a GPU holds that stream back until its own work on the array is done.
    """
    on_gpu = getattr(producer, "__dlpack_device__", lambda: (CPU, 0))()[0] == ROCM
    options = {"stream": 0 if stream in _LIKE_THE_NULL_STREAM else stream} if on_gpu else {}
    try:
        return producer.__dlpack__(max_version=VERSION, **options)
    except TypeError:  # a producer from before DLPack 1.0
        return producer.__dlpack__(**options)


def contents(capsule: object) -> tuple[Tensor, bool]:
    """The tensor in a capsule, valid while that lives, and whether it is read-only."""
    if _is_named(capsule, b"dltensor"):
        return Tensor.from_address(_pointer(capsule, b"dltensor")), False
    if not _is_named(capsule, b"dltensor_versioned"):
        raise BufferError(f"__dlpack__ returned {capsule!r}, which is not an unused DLPack capsule")
    managed = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
    if managed.major != VERSION[0]:
        raise BufferError(f"__dlpack__ returned version {managed.major}.{managed.minor}, but 1.x was asked for")
    return managed.tensor, bool(managed.flags & _READ_ONLY)


def export(
    owner: object, address: int, shape: tuple[int, ...], dtype: str, device: tuple[int, int], versioned: bool
) -> CapsuleType:
    """A capsule for contiguous memory, which keeps `owner` alive.

    NumPy makes it without touching the memory, and we relabel it. A deleter written in Python would not be safe while
    an exception unwinds or the interpreter exits.
    """
    import numpy as np

    code, bits, lanes = CODES[dtype]
    stand_in = "c16" if bits == 128 else f"u{bits * lanes // 8}"
    interface = {"version": 3, "data": (address, False), "shape": shape, "typestr": f"<{stand_in}"}
    array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    knows_versions = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    capsule = array.__dlpack__(max_version=VERSION) if versioned and knows_versions else array.__dlpack__()
    tensor, _ = contents(capsule)
    tensor.device_type, tensor.device_id = device
    tensor.code, tensor.bits, tensor.lanes = code, bits, lanes
    return capsule
