"""Host memory that emulated kernels may reach through raw addresses. An array argument needs none of this."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from flydsl.runtime import arrays, devices, native


class SharedRange:
    """Lets kernels touch some bytes until it is closed or collected. Faults are reported under `name`."""

    def __init__(self, address: int, nbytes: int, name: str, writable: bool = True) -> None:
        self.extent = (address, nbytes)
        emulator, row = devices.emulator_library().handle, native.HostRange(address, nbytes, name.encode(), writable)
        native.call("emulator_share", emulator, ctypes.byref(row))
        self.close = weakref.finalize(self, native.library().flydsl_emulator_unshare, emulator, ctypes.byref(row))
        self.close.atexit = False


@contextmanager
def shared(**named_arrays: object) -> Iterator[None]:
    """In this block, emulated kernels may touch these host arrays although they are given only addresses."""
    views = {name: arrays.describe(array, name) for name, array in named_arrays.items()}
    with ExitStack() as stack:
        for name, view in views.items():
            if view.gpu is not None:
                raise ValueError(f"`{name}` is on GPU {view.gpu}, but the emulator can reach only host memory")
            stack.enter_context(
                closing(SharedRange(view.lowest_address, view.nbytes_spanned, name, not view.read_only))
            )
        yield
