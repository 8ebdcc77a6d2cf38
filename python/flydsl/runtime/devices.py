"""The GPUs, the emulator's devices, and which of them a call runs on."""

from __future__ import annotations

import ctypes
import functools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from flydsl.runtime import discovery, hip, native, selection
from flydsl.runtime.arrays import ArrayView
from flydsl.runtime.errors import DeviceError, LaunchError
from flydsl.runtime.handles import LAST_SPECIAL_STREAM, stream_handle
from flydsl.targets import DEFAULT_ARCH, TARGETS, Target, get_target
from flydsl.utils import env

_EMULATING: ContextVar[Target | None] = ContextVar("emulating", default=None)
_COMPILING: ContextVar[Target | None] = ContextVar("compiling", default=None)


class Device:
    """A GPU, or the emulator as one architecture. There is one object for each."""

    def __init__(self, name: str, target_id: str, index: int | None) -> None:
        self.name = name
        self.target_id = target_id  # as HIP reports it, such as "gfx942:sramecc+:xnack-"
        self.arch = target_id.partition(":")[0]
        self.index = index  # HIP's ordinal, which is also torch's; None for the emulator
        self.emulated = index is None

    def __str__(self) -> str:
        return f"the emulated {self.arch}" if self.emulated else f"GPU {self.index} ({self.name}, {self.arch})"

    def __repr__(self) -> str:
        return f"<Device: {self}>"

    @property
    def is_supported(self) -> bool:
        """Whether we can compile for it. If not, `target` raises."""
        return self.arch in TARGETS

    @functools.cached_property
    def target(self) -> Target:
        """What to compile for, in order to run on it."""
        if not self.is_supported:
            raise DeviceError(
                f"{self} is not supported. If there is another GPU, select it with HIP_VISIBLE_DEVICES. "
                f"The architectures are: {', '.join(TARGETS)}."
            )
        return TARGETS[self.arch]

    @functools.cached_property
    def handle(self) -> int:
        """The `flydsl_device`. Compiling needs none, so the emulator loads only when something is to run."""
        if not self.target.family.emulated:
            emulated = ", ".join(arch for arch, target in TARGETS.items() if target.family.emulated)
            raise DeviceError(f"the emulator cannot run {self.arch}. Set FLYDSL_GPU_ARCH to one of: {emulated}.")
        return native.query(ctypes.c_void_p, "device_open_emulated", emulator_library().handle, self.arch.encode())

    @functools.cached_property
    def info(self) -> native.DeviceInfo:
        """The limits and sizes that HIP reports."""
        return _info(self.handle)

    def synchronize(self) -> None:
        """Wait for all work on this device."""
        native.call("device_synchronize", self.handle)


def _info(handle: int) -> native.DeviceInfo:
    info = native.DeviceInfo()
    native.library().flydsl_device_get_info(handle, ctypes.byref(info))
    return info


@functools.cache
def emulator_library() -> hip.HipLibrary:
    """The emulator, loaded as a HIP library."""
    env.emulator.to_dict()  # raises for a wrong value, which the library could not tell of while it loads
    return hip.HipLibrary(native.installed_library("emulator"))


_EMULATED = {arch: Device("emulator", arch, None) for arch in TARGETS}
_GPUS: dict[int, Device] = {}


def _open_gpu(library: hip.HipLibrary, index: int) -> Device:
    handle = native.query(ctypes.c_void_p, "device_open", library.handle, index)
    info = _info(handle)
    device = Device(info.name.decode(errors="replace"), info.target_id.decode(errors="replace"), index)
    device.handle = handle
    return _GPUS.setdefault(index, device)


def gpu(index: int) -> Device:
    """The GPU that HIP and torch know by this number."""
    if index in _GPUS:
        return _GPUS[index]
    found = selection.refreshed()
    if found.library is None:
        reasons = "".join(f"\n  {verdict.candidate.path}: {verdict.reason}" for verdict in found.verdicts)
        problem = "no HIP library sees a GPU" if reasons else "no HIP library was found"
        if discovery.is_turned_off():
            problem += f", since {discovery.OVERRIDE} is {discovery.NO_LIBRARY}"
        raise DeviceError(f"there is no GPU {index}: {problem}. `flydsl doctor` tells what to do.{reasons}")
    if not 0 <= index < found.device_count:
        raise DeviceError(
            f"there is no GPU {index}: {found.library.path} sees {found.device_count}. Check HIP_VISIBLE_DEVICES."
        )
    return _open_gpu(found.library, index)


def gpus() -> list[Device]:
    """Every GPU that HIP shows. A machine with no GPU, or with no HIP, has none."""
    return [gpu(index) for index in range(selection.refreshed().device_count)]


def gpu_count() -> int:
    """The GPUs that HIP shows. `flydsl emulate` shows one, or as many as its `--gpus` says."""
    if emulating():
        return env.emulate.gpus
    trial = None if selection.is_hip_started() else selection.preview()
    return trial.device_count if trial and not trial.error else len(gpus())


def current_gpu() -> Device | None:
    """This thread's current GPU, as `torch.cuda.set_device` or `hipSetDevice` chose it."""
    library = selection.current().library
    return None if library is None else gpu(library.current_device())


def emulating() -> bool:
    """Whether `emulate` or `flydsl emulate` is in force."""
    return _EMULATING.get() is not None or env.emulate.enabled


def requested_arch() -> str | None:
    """The architecture that `emulate` or the environment asks for."""
    if target := _EMULATING.get():
        return target.arch
    name = env.compile.gpu_arch or (general if "gfx" in (general := env.compile.arch.lower()) else "")
    return name.partition(":")[0].strip().lower() or None


def _overridden_arch() -> str | None:
    """The architecture in HSA_OVERRIDE_GFX_VERSION. Its numbers are decimal, and a name's last two are hexadecimal."""
    value = env.hip.override_gfx_version.lower()
    parts = value.split(".")
    if len(parts) == 3 and all(part.isdecimal() for part in parts):
        return "gfx{:d}{:x}{:x}".format(*map(int, parts))
    if value and not value.startswith("gfx"):
        message = f"HSA_OVERRIDE_GFX_VERSION is {value!r}, and is passed over. Set it to three numbers, such as 11.0.0."
        warnings.warn(message, stacklevel=1)
        return None
    return value or None


def _gpu_arch() -> str | None:
    """The current GPU's architecture. Once started, HIP ignores HIP_VISIBLE_DEVICES and is lost to a forked child."""
    if emulating():
        return None
    try:
        if not selection.is_hip_started() and (trial := selection.preview()):
            return trial.first_arch
        device = current_gpu()
    except DeviceError:  # raised again by whatever really needs a GPU
        device = next(iter(_GPUS.values()), None)  # after a kernel's fault, HIP 7 does not even tell the current one
    return device.arch if device else None


def _estimated_arch() -> str | None:
    """That of the card in FLYDSL_ESTIMATE."""
    if not (name := env.emulate.estimate):
        return None
    from flydsl.targets.cards import get_card  # every start of the runtime would pay for it

    return get_card(name).arch


def _machine_arch() -> str:
    """A GPU answers for itself: where HSA_OVERRIDE_GFX_VERSION has any effect, HIP has applied it already."""
    return _gpu_arch() or _overridden_arch() or _estimated_arch() or DEFAULT_ARCH


def is_default_a_gpus() -> bool:
    """Whether `default_arch` comes from one of the machine's GPUs."""
    return not (_COMPILING.get() or requested_arch()) and _gpu_arch() is not None


def default_arch() -> str:
    """The name behind `default_target`, which may be one that we do not know."""
    if target := _COMPILING.get():
        return target.arch
    return requested_arch() or _machine_arch()


def default_target() -> Target:
    """What to compile for when no device says: the trace's, `emulate`'s, the environment's, the GPU's, or gfx942."""
    return get_target(default_arch())


def emulator(arch: str | Target | None = None) -> Device:
    """The emulator as `arch`. By default it agrees with `get_rocm_arch`, which modules consult as they are imported."""
    if arch is None and (arch := requested_arch()) is None:
        machine = TARGETS.get(_machine_arch())
        arch = machine if machine and machine.family.emulated else DEFAULT_ARCH
    return _EMULATED[_as_target(arch).arch]


def _as_target(arch: str | Target) -> Target:
    if not isinstance(arch, (str, Target)):
        raise TypeError(f"an architecture must be a name such as 'gfx1100', not {arch!r}")
    return get_target(arch) if isinstance(arch, str) else arch


@contextmanager
def emulate(arch: str | Target | None = None) -> Iterator[Device]:
    """On this thread, make `arch` the emulator's target, and send calls that have no arrays to the emulator."""
    device = emulator(arch)
    token = _EMULATING.set(device.target)
    try:
        yield device
    finally:
        _EMULATING.reset(token)


@contextmanager
def compiling_for(target: str | Target) -> Iterator[None]:
    """On this thread, make `get_rocm_arch` and `default_target` answer `target`."""
    token = _COMPILING.set(_as_target(target))
    try:
        yield
    finally:
        _COMPILING.reset(token)


def _place(view: ArrayView) -> str:
    return "in host memory" if view.gpu is None else f"on GPU {view.gpu}"


def _device_without_arrays(stream: object) -> Device:
    if emulating():
        return emulator()
    if isinstance(owner := getattr(stream, "device", None), Device):
        return emulator() if owner.emulated else owner
    handle, library = stream_handle(stream), selection.current().library
    if library is None:
        return emulator()
    index = getattr(stream, "device_index", None)
    if index is None:
        index = library.stream_device(handle) if handle > LAST_SPECIAL_STREAM else library.current_device()
    return gpu(index)


def choose(arrays: Sequence[ArrayView], stream: object = None) -> Device:
    """The device for a call with these arrays and this stream, which is anything that `stream_handle` takes."""
    if not arrays:
        return _device_without_arrays(stream)
    index = arrays[0].gpu
    for view in arrays:
        if view.gpu != index:
            raise LaunchError(
                f"argument `{arrays[0].name}` is {_place(arrays[0])}, but `{view.name}` is {_place(view)}. "
                f"Put all arrays on one GPU, or all in host memory for the emulator."
            )
    if index is None:
        return emulator()
    device = gpu(index)
    owner = getattr(stream, "device_index", index)
    if owner != index:
        raise LaunchError(
            f"argument `{arrays[0].name}` is on {device}, but the stream belongs to "
            f"{'the emulator' if owner is None else f'GPU {owner}'}. Pass a stream of GPU {index}."
        )
    return device


def resolve(device: Device | int | None) -> Device:
    """The device that a user means by an object, by a GPU's number, or by nothing."""
    if device is None:
        return _device_without_arrays(None)
    if isinstance(device, Device):
        return device
    if type(device) is not int:
        raise TypeError(f"device must be a Device, a GPU's number or None, not {device!r}")
    return gpu(device)


def synchronize(device: Device | int | None = None) -> None:
    """Wait for all work on a device: by default the current GPU, or else the emulator."""
    resolve(device).synchronize()
