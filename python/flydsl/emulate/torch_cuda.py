"""Puts emulated GPUs behind `torch.cuda`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import NoReturn

import torch

from flydsl.emulate import (
    accelerator,
    autocast,
    callbacks,
    fakes,
    graphs,
    memory,
    operators,
    profiling,
    streams,
    tensors,
)
from flydsl.emulate.streams import check_device
from flydsl.runtime import devices

NOMINAL_L2 = 4 << 20
HIP_VERSION = "7.1.0"  # programs tell a ROCm build of torch by its having one

_STREAMS = """
    Stream ExternalStream Event StreamContext current_stream default_stream set_stream set_device synchronize
    is_current_stream_capturing
"""
_WITHOUT_EFFECT = "init ipc_collect _sleep"


def get_device_properties(device: tensors.DeviceLike | None = None) -> SimpleNamespace:
    """The emulator's name, architecture and limits, under torch's names."""
    check_device(device)
    emulator = devices.emulator()
    digits, family, info = emulator.arch.removeprefix("gfx"), emulator.target.family, emulator.info
    return SimpleNamespace(
        name=emulator.name,
        gcnArchName=emulator.arch,
        major=int(digits[:-2]),
        minor=int(digits[-2], 16),
        warp_size=family.wave_size,
        multi_processor_count=info.multiprocessors,
        max_threads_per_block=info.max_threads,
        max_threads_per_multi_processor=2 * info.max_threads,
        shared_memory_per_block=info.max_lds_bytes,
        shared_memory_per_multiprocessor=info.max_lds_bytes,
        total_memory=memory.NOMINAL_MEMORY,
        L2_cache_size=NOMINAL_L2,
        is_integrated=0,
        is_multi_gpu_board=0,
    )


class _GeneratorType(type(torch._C.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class Generator(torch._C.Generator, metaclass=_GeneratorType):
    """The CPU's generator, whichever device is asked for."""

    def __new__(cls, device: tensors.DeviceLike = "cpu") -> torch._C.Generator:
        return torch._C.Generator(tensors.CPU if tensors.named_gpu(device) else device)


def _constant(value: object) -> Callable[..., object]:
    return lambda *args, **kwargs: value


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(int(seed))


def _refuse(*args: object, **kwargs: object) -> NoReturn:
    raise NotImplementedError(
        "this part of torch needs a real GPU: `flydsl emulate` does not imitate it. "
        "docs/emulating-scripts.md lists what it does."
    )


def _replacements() -> dict[str, object]:
    return {
        **{name: getattr(streams, name) for name in _STREAMS.split()},
        **{name: getattr(graphs, name) for name in ("CUDAGraph", "graph", "graph_pool_handle")},
        **dict.fromkeys(_WITHOUT_EFFECT.split(), _constant(None)),
        **memory.REPLACEMENTS,
        **dict.fromkeys(("is_available", "is_bf16_supported"), _constant(True)),
        **dict.fromkeys(("manual_seed", "manual_seed_all"), _seed),
        "stream": streams.StreamContext,
        "device": streams.DeviceContext,
        "device_of": lambda tensor: streams.DeviceContext(tensors.gpu_of(tensor)),
        "device_count": _constant(len(tensors.GPUS)),
        "current_device": lambda: tensors.call.current_gpu.index,
        "get_device_properties": get_device_properties,
        "get_device_name": lambda device=None: get_device_properties(device).name,
        "get_device_capability": lambda device=None: ((p := get_device_properties(device)).major, p.minor),
        "get_arch_list": lambda: [devices.emulator().arch],
        "default_generators": (torch.default_generator,) * len(tensors.GPUS),
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
        "initial_seed": torch.initial_seed,
        "_lazy_init": _refuse,  # everything else starts with this
    }


def _keep_an_attention_kernel() -> None:
    """`sdpa_kernel` may leave only kernels that the CPU lacks. So its plain one stays on, and only seems to go off."""
    seems_enabled = torch._C._get_math_sdp_enabled()

    def enable(enabled: bool) -> None:
        nonlocal seems_enabled
        seems_enabled = enabled

    torch._C._set_sdp_use_math, torch._C._get_math_sdp_enabled = enable, lambda: seems_enabled


@functools.cache
def install() -> None:
    """Call this once torch is imported, and before the program uses it. It cannot be undone."""
    for name, replacement in _replacements().items():
        for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.cuda.streams, torch.cuda.graphs):
            if module is torch.cuda or hasattr(module, name):
                setattr(module, name, replacement)
    torch._C._cuda_getCurrentRawStream = lambda index: streams.current_stream(index).cuda_stream
    torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = torch.cuda.nvtx.mark = _constant(0)
    torch.Generator = Generator
    torch.version.hip, torch.version.cuda = HIP_VERSION, None
    _keep_an_attention_kernel()
    accelerator.install()
    operators.install()
    autocast.install()
    callbacks.install()
    fakes.install()
    profiling.install()
    graphs.install()  # after that, so that a replay is profiled and a capture is not
    tensors.install()
