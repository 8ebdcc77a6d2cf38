"""Puts emulated GPUs behind `torch.cuda`."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from flydsl.emulate import graphs, profiling, streams, tensors
from flydsl.emulate.streams import check_device
from flydsl.runtime import devices

# Tensors live in the host's memory, which is not accounted for. Scripts size their buffers by this figure.
NOMINAL_MEMORY = 8 << 30
NOMINAL_L2 = 4 << 20
HIP_VERSION = "7.1.0"  # programs tell a ROCm build of torch by its having one

_STREAMS = """
    Stream ExternalStream Event StreamContext current_stream default_stream set_stream set_device synchronize
    is_current_stream_capturing
"""
_WITHOUT_EFFECT = """
    init empty_cache ipc_collect reset_peak_memory_stats reset_accumulated_memory_stats reset_max_memory_allocated
    _sleep
"""
_UNCOUNTED = "memory_allocated max_memory_allocated memory_reserved max_memory_reserved"


def get_device_properties(device: Any = None) -> SimpleNamespace:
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
        total_memory=NOMINAL_MEMORY,
        L2_cache_size=NOMINAL_L2,
        is_integrated=0,
        is_multi_gpu_board=0,
    )


class _DeviceContext:
    def __init__(self, device: Any) -> None:
        self.idx, self.prev_idx = check_device(device).index, -1

    def __enter__(self) -> None:
        self.prev_idx = tensors.call.current_gpu.index
        streams.set_device(self.idx)

    def __exit__(self, *_: object) -> None:
        streams.set_device(self.prev_idx)


class _GeneratorType(type(torch._C.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class Generator(torch._C.Generator, metaclass=_GeneratorType):
    """The CPU's generator, whichever device is asked for."""

    def __new__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator(tensors.CPU if tensors.named_gpu(device) else device)


def _constant(value: object) -> Callable[..., object]:
    return lambda *args, **kwargs: value


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(int(seed))


def _refuse() -> NoReturn:
    raise NotImplementedError(
        "this part of torch needs a real GPU: `flydsl emulate` does not imitate it. "
        "docs/emulating-scripts.md lists what it does."
    )


def _replacements() -> dict[str, object]:
    return {
        **{name: getattr(streams, name) for name in _STREAMS.split()},
        **{name: getattr(graphs, name) for name in ("CUDAGraph", "graph", "graph_pool_handle")},
        **dict.fromkeys(_WITHOUT_EFFECT.split(), _constant(None)),
        **dict.fromkeys(_UNCOUNTED.split(), _constant(0)),
        **dict.fromkeys(("is_available", "is_bf16_supported"), _constant(True)),
        **dict.fromkeys(("manual_seed", "manual_seed_all"), _seed),
        "stream": streams.StreamContext,
        "device": _DeviceContext,
        "device_of": lambda tensor: _DeviceContext(tensors.gpu_of(tensor)),
        "device_count": _constant(len(tensors.GPUS)),
        "current_device": lambda: tensors.call.current_gpu.index,
        "get_device_properties": get_device_properties,
        "get_device_name": lambda device=None: get_device_properties(device).name,
        "get_device_capability": lambda device=None: ((p := get_device_properties(device)).major, p.minor),
        "get_arch_list": lambda: [devices.emulator().arch],
        "mem_get_info": _constant((NOMINAL_MEMORY, NOMINAL_MEMORY)),
        "memory_stats": lambda device=None: collections.defaultdict(int),
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
        "initial_seed": torch.initial_seed,
        "_lazy_init": _refuse,  # everything else starts with this
    }


def _autocast_on_cpu() -> None:
    create = torch.autocast.__init__

    def create_for_cpu(self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or torch.float16
        create(self, device_type, dtype, *args, **kwargs)

    torch.autocast.__init__ = create_for_cpu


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
    _autocast_on_cpu()
    profiling.install()
    graphs.install()  # after that, so that a replay is profiled and a capture is not
    tensors.install()
