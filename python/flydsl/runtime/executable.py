"""A compiled launcher, ready to run."""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flydsl.runtime import line_table, native, printing, sanitizer
from flydsl.runtime.arrays import ArrayView, allocation, wait_for_producer
from flydsl.runtime.devices import Device
from flydsl.runtime.errors import DeviceError
from flydsl.targets import Target, get_target
from flydsl.utils import env
from flydsl.utils.forks import ForkSafeLock

# Each is given every emulated run, as (executable, slots, run), and calls `run` when and as often as it sees fit.
EMULATION_WRAPPERS: list[Callable[[Executable, Sequence[int], Callable[[], None]], None]] = []
ModuleHook = Callable[[int], object]  # it is given a `hipModule_t`
_hooking = ForkSafeLock()
_interrupted_launch = threading.Event()
_emulating = ForkSafeLock(on_break=_interrupted_launch.set)


class Launch(NamedTuple):
    """One launch of a kernel, as a launcher would make it."""

    kernel: str
    """Its symbol."""
    grid: tuple[int, ...]
    """The blocks along x, y and z."""
    block: tuple[int, ...]
    """The threads of a block along x, y and z."""
    shared_bytes: int
    """Of dynamic LDS."""
    stream: int
    """HIP's handle."""
    arguments: tuple[int, ...]
    """As 64-bit words. Each argument starts a new one."""


def _kernels(code_object: bytes) -> ctypes.Array[native.Kernel]:
    from flydsl.codeobject import read_kernels

    rows = []
    for kernel in read_kernels(code_object).values() if code_object else ():
        sizes = [argument.size for argument in kernel.args if not argument.kind.startswith("hidden_")]
        limits = (kernel.lds_bytes, kernel.max_block_size, kernel.required_block)
        rows.append(native.Kernel(kernel.name.encode(), (ctypes.c_uint32 * len(sizes))(*sizes), len(sizes), *limits))
    return (native.Kernel * len(rows))(*rows)


def _reach(view: ArrayView) -> list[native.HostRange]:
    """What an argument opens to a kernel: its own span and, as on a GPU, its allocation, unless the sanitizer is on."""
    names = {} if env.runtime.sanitize else {allocation(view): f"{view.name}.base"}
    names[view.lowest_address, view.nbytes_spanned] = view.name
    return [native.HostRange(*extent, name.encode(), not view.read_only) for extent, name in names.items()]


@functools.cache
def _announce_emulator() -> None:
    if sys.stderr is not None:
        print("flydsl: running on the emulator, on the CPU. Timings say nothing about a GPU.", file=sys.stderr)


class Executable:
    """A code object with the host program that launches its kernels. Any thread may run it, on any device."""

    def __init__(
        self,
        code_object: bytes,
        host_program: bytes,
        target: Target | str,
        lines: Sequence[tuple[str, int]] = (),
        with_lines: Callable[[], tuple[bytes, Sequence[tuple[str, int]]]] | None = None,
        module_hooks: Sequence[ModuleHook] = (),
    ) -> None:
        self._module_hooks, self._hooked = tuple(module_hooks), set[Device]()
        self._source = code_object, lines  # for naming the line of a fault
        self._with_lines = with_lines  # compiles the same code with a line table
        if not isinstance(code_object, bytes) or not isinstance(host_program, bytes):
            raise TypeError("the code object and the host program must be bytes")
        self.target = get_target(target) if isinstance(target, str) else target
        kernels = _kernels(code_object)
        if b"hidden_hostcall_buffer" in code_object:
            printing.unbuffer_c_output()
        contents = (code_object, len(code_object), kernels, len(kernels), host_program, len(host_program))
        self.handle = native.query(ctypes.c_void_p, "executable_create", self.target.arch.encode(), *contents)
        weakref.finalize(self, native.library().flydsl_executable_destroy, self.handle).atexit = False
        self._run = native.library().flydsl_run
        (self.slot_count,) = struct.unpack_from("<I", host_program, 8)
        self._pack = struct.Struct(f"<{self.slot_count}Q").pack

    def __reduce__(self) -> str:
        raise TypeError("an Executable cannot be copied or pickled. Make another from the same bytes.")

    def load(self, device: Device) -> None:
        """Load the code object now and not at the first run, as one should before capturing a graph."""
        native.call("executable_load", self.handle, device.handle)
        self._run_hooks(device)

    def _run_hooks(self, device: Device) -> None:
        """Give the module to each hook, with its device current. If one raises, the next run calls them again."""
        if not self._module_hooks or device in self._hooked:
            return
        raised: list[BaseException] = []

        def visit(module: int, _: object) -> None:
            try:
                for hook in self._module_hooks:
                    hook(module)
            except BaseException as error:  # noqa: BLE001 (it cannot cross the library, and is raised below)
                raised.append(error)

        with _hooking():
            if device not in self._hooked:
                native.call("executable_visit_module", self.handle, device.handle, native.ModuleVisitor(visit), None)
                if raised:
                    raise raised[0]
                self._hooked.add(device)

    def pack(self, slots: Sequence[int]) -> bytes:
        """The slots as the runtime library's bytes."""
        try:
            return self._pack(*slots)
        except struct.error:
            raise ValueError(
                f"the launcher takes {self.slot_count} integers from 0 to 2**64 - 1, not {list(slots)}"
            ) from None

    def plan(self, slots: Sequence[int]) -> list[Launch]:
        """The launches that `run` would make. No device is needed, and no device's limits are checked."""
        launches = []

        def visit(pointer: ctypes._Pointer[native.Launch], _: object) -> None:
            seen = pointer.contents
            sizes = (tuple(seen.grid), tuple(seen.block), seen.shared_bytes)
            words = tuple(seen.arguments[: seen.argument_words])
            launches.append(Launch(seen.kernel.decode(), *sizes, seen.stream, words))

        native.call("executable_plan", self.handle, self.pack(slots), len(slots), native.LaunchVisitor(visit), None)
        return launches

    def resident_blocks(self, device: Device, slots: Sequence[int]) -> int:
        """The blocks that HIP says a multiprocessor can hold, for the launch of `run` that allows the fewest."""
        return native.query(
            ctypes.c_int, "executable_occupancy", self.handle, device.handle, self.pack(slots), len(slots)
        )

    def run(self, device: Device, slots: Sequence[int], arrays: Sequence[ArrayView] = ()) -> None:
        """Run the launcher, with the bit pattern of each argument in `slots`.

        A GPU only queues the kernels, behind the producers of `arrays`. The emulator finishes them, and lets them
        touch `arrays`.
        """
        packed = self.pack(slots)
        self._run_hooks(device)
        if device.emulated:
            call = functools.partial(self._emulate, device, packed, tuple(arrays))
            for wrapper in EMULATION_WRAPPERS:
                call = functools.partial(wrapper, self, tuple(slots), call)
            call()
            return
        if foreign := [view for view in arrays if view.producer is not None]:
            for stream in {launch.stream for launch in self.plan(slots)}:
                for view in foreign:
                    wait_for_producer(view, stream)
        if status := self._run(self.handle, device.handle, packed, self.slot_count):
            raise native.failure(status)

    def _emulate(self, device: Device, packed: bytes, arrays: Sequence[ArrayView]) -> None:
        from flydsl.runtime import reports  # which loads the timing model's cards

        rows = [row for view in arrays for row in _reach(view)]
        ranges = (native.HostRange * len(rows))(*rows)
        handle = device.handle
        if _interrupted_launch.is_set():
            raise DeviceError(
                "this process was forked while another thread ran a kernel, so its emulator cannot be used. "
                'Fork between launches, or start the process with multiprocessing\'s "spawn".'
            )
        _announce_emulator()
        try:
            with reports.reporting(self._places), _emulating():
                native.call("emulate", self.handle, handle, packed, self.slot_count, ranges, len(rows))
        except DeviceError as error:
            raise sanitizer.explain(error, *self._source, arrays) from None

    def _places(self) -> Callable[[int], sanitizer.Place | None]:
        code_object, lines = self._source
        if not lines and self._with_lines:
            other, other_lines = self._with_lines()
            if line_table.has_same_code(code_object, other):
                code_object, lines = other, other_lines
        return line_table.places(code_object, lines)
