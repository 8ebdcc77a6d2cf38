"""Shows emulated work to torch's profiler as the device's, since timing helpers divide by the device's time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

import torch
from torch.autograd import profiler
from torch.autograd.profiler_util import FunctionEvent

from flydsl.runtime import executable

_PREFIX = "emulated "
_NOTHING = contextlib.nullcontext()


def operation(function: Callable[..., object], on_gpu: bool) -> contextlib.AbstractContextManager[object]:
    """A context for running a torch function."""
    if not (on_gpu and profiler._is_profiler_enabled) or (name := getattr(function, "__name__", "")) == "__get__":
        return _NOTHING
    return profiler.record_function(_PREFIX + name)


def _launching(program: executable.Executable, slots: Sequence[int], run: Callable[[], None]) -> None:
    if not profiler._is_profiler_enabled:
        return run()
    kernels = ", ".join(dict.fromkeys(launch.kernel for launch in program.plan(slots)))
    with profiler.record_function(_PREFIX + kernels), profiler.record_function("hipModuleLaunchKernel"):
        return run()


def install() -> None:
    """Make the profiler record on the CPU, and report emulated work as the device's."""
    create, parse = profiler.profile.__init__, profiler.profile._parse_kineto_results

    def create_for_cpu(self: profiler.profile, *args: object, **kwargs: object) -> None:
        kwargs.pop("use_cuda", None)
        create(self, *args, **{**kwargs, "use_device": None, "use_cpu": True})

    def parse_and_relabel(self: profiler.profile, *args: object, **kwargs: object) -> list[FunctionEvent]:
        events = parse(self, *args, **kwargs)
        for event, following in zip(events, [*events[1:], None], strict=True):
            # A function such as `numel` runs no operator, and so would give a GPU no work.
            has_work = following is not None and following.time_range.start < event.time_range.end
            if event.name.startswith(_PREFIX) and has_work:
                event.device_type, event.use_device, event.device_index = torch.autograd.DeviceType.CUDA, "cuda", 0
                event.is_user_annotation = False
        return events

    profiler.profile.__init__, profiler.profile._parse_kineto_results = create_for_cpu, parse_and_relabel
    executable.EMULATION_WRAPPERS.append(_launching)
