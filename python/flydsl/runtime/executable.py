"""A compiled launcher, ready to run."""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
import weakref
from collections.abc import Sequence

from flydsl.runtime import native
from flydsl.runtime.arrays import ArrayView
from flydsl.runtime.devices import Device
from flydsl.targets import Target, get_target


def _kernels(code_object: bytes) -> ctypes.Array[native.Kernel]:
    from flydsl.codeobject import read_kernels

    rows = []
    for kernel in read_kernels(code_object).values() if code_object else ():
        sizes = [argument.size for argument in kernel.args if not argument.kind.startswith("hidden_")]
        limits = (kernel.lds_bytes, kernel.max_block_size, kernel.required_block)
        rows.append(native.Kernel(kernel.name.encode(), (ctypes.c_uint32 * len(sizes))(*sizes), len(sizes), *limits))
    return (native.Kernel * len(rows))(*rows)


@functools.cache
def _announce_emulator() -> None:
    if sys.stderr is not None:
        print("flydsl: running on the emulator, on the CPU. Timings say nothing about a GPU.", file=sys.stderr)


class Executable:
    """A code object with the host program that launches its kernels. Any thread may run it, on any device."""

    def __init__(self, code_object: bytes, host_program: bytes, target: Target | str) -> None:
        if not isinstance(code_object, bytes) or not isinstance(host_program, bytes):
            raise TypeError("the code object and the host program must be bytes")
        self.target = get_target(target) if isinstance(target, str) else target
        kernels = _kernels(code_object)
        contents = (code_object, len(code_object), kernels, len(kernels), host_program, len(host_program))
        self._handle = native.query(ctypes.c_void_p, "executable_create", self.target.arch.encode(), *contents)
        weakref.finalize(self, native.library().flydsl_executable_destroy, self._handle).atexit = False
        self._run = native.library().flydsl_run
        (self._slot_count,) = struct.unpack_from("<I", host_program, 8)
        self._pack = struct.Struct(f"<{self._slot_count}Q").pack

    def __reduce__(self) -> str:
        raise TypeError("an Executable cannot be copied or pickled. Make another from the same bytes.")

    def load(self, device: Device) -> None:
        """Load the code object now and not at the first run, as one should before capturing a graph."""
        native.call("executable_load", self._handle, device.handle)

    def run(self, device: Device, slots: Sequence[int], arrays: Sequence[ArrayView] = ()) -> None:
        """Run the launcher, with the bit pattern of each argument in `slots`.

        A GPU only queues the kernels. The emulator finishes them, and lets them touch `arrays`.
        """
        try:
            packed = self._pack(*slots)
        except struct.error:
            raise ValueError(
                f"the launcher takes {self._slot_count} integers from 0 to 2**64 - 1, not {list(slots)}"
            ) from None
        if device.emulated:
            self._emulate(device, packed, arrays)
        elif status := self._run(self._handle, device.handle, packed, self._slot_count):
            raise native.failure(status)

    def _emulate(self, device: Device, packed: bytes, arrays: Sequence[ArrayView]) -> None:
        rows = [native.HostRange(a.lowest_address, a.nbytes_spanned, a.name.encode(), not a.read_only) for a in arrays]
        ranges = (native.HostRange * len(rows))(*rows)
        handle = device.handle
        _announce_emulator()
        native.call("emulate", self._handle, handle, packed, self._slot_count, ranges, len(rows))
