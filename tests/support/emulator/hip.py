"""A small client of the emulator's HIP API, which shares no code with our runtime."""

import ctypes
import functools
import json
import struct
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

import numpy as np

from flydsl.runtime import native


class HipError(Exception):
    def __init__(self, code):
        super().__init__(f"{library().hipGetErrorName(code).decode()}: {library().emuLastError().decode('latin-1')}")
        self.code = code
        self.finding = json.loads(library().emuLastFinding().decode("latin-1") or "{}")


@functools.cache
def library():
    loaded = ctypes.CDLL(str(native.installed_library("emulator")))
    for name in ("hipGetErrorName", "emuLastError", "emuLastFinding", "emuDisassemble", "emuOpcodes"):
        getattr(loaded, name).restype = c_char_p
    return loaded


def call(name, *arguments):
    if code := getattr(library(), name)(*arguments):
        library().hipGetLastError()
        raise HipError(code)


def query(kind, name, *arguments):
    """Call a function whose first parameter receives its result."""
    result = kind()
    call(name, byref(result), *arguments)
    return result


@functools.cache
def device(arch):
    ordinal = c_int()
    call("emuAddDevice", arch.encode(), byref(ordinal))
    return ordinal.value


@contextmanager
def on(arch):
    ordinal, previous = device(arch), query(c_int, "hipGetDevice")
    call("hipSetDevice", ordinal)
    try:
        yield
    finally:
        call("hipSetDevice", previous)


@contextmanager
def loaded(image):
    module = query(c_void_p, "hipModuleLoadData", image)
    try:
        yield module
    finally:
        call("hipModuleUnload", module)


@contextmanager
def parameters(arguments):
    """The `kernelParams` for NumPy scalars and arrays. Meanwhile a kernel may touch the arrays, as `arg0` and so on."""
    arrays = {f"arg{i}": each for i, each in enumerate(arguments) if isinstance(each, np.ndarray)}
    values = [np.array(np.uint64(each.ctypes.data) if isinstance(each, np.ndarray) else each) for each in arguments]
    for name, array in arrays.items():
        call("emuRegisterMemory", *_extent(array), array.flags.writeable, name.encode())
    try:
        yield (c_void_p * len(values))(*(value.ctypes.data for value in values))
    finally:
        for array in arrays.values():
            call("emuUnregisterMemory", *_extent(array))


def _extent(array):
    return c_void_p(array.ctypes.data), c_size_t(array.nbytes)


def _triple(sizes):
    return (*np.atleast_1d(sizes).tolist(), 1, 1)[:3]


def launch(function, *arguments, grid=1, block=64, lds=0, stream=None, cluster=None):
    with parameters(arguments) as packed:
        if cluster is None:
            return call("hipModuleLaunchKernel", function, *_triple(grid), *_triple(block), lds, stream, packed, None)
        attribute = ctypes.create_string_buffer(struct.pack("i4x3I", 4, *_triple(cluster)), 72)
        config = struct.pack("7IPPI", *_triple(grid), *_triple(block), lds, 0, ctypes.addressof(attribute), 1)
        return call("hipDrvLaunchKernelEx", config, function, packed, None)


def run(image, arch, *arguments, kernel="k", **sizes):
    """Load `image` on an emulated `arch`, launch a kernel of it and wait."""
    with on(arch), loaded(image) as module:
        launch(query(c_void_p, "hipModuleGetFunction", module, kernel.encode()), *arguments, **sizes)
        call("hipDeviceSynchronize")
