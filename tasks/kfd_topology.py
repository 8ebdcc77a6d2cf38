"""Describes a machine as AMD's kernel driver does in sysfs, for the stand-in in tests/real_hip/driver."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from flydsl.targets import TARGETS, Target, get_target

MEMORY_BYTES = 8 << 30
_AMD, _UNKNOWN_DEVICE = 0x1002, 0xFFF0  # for a device that ROCr's table lacks, it believes `gfx_target_version`
_DOORBELLS, _SHARED_MEMORY = 2 << 12, 1 << 27  # capabilities. Without the second, host memory gets another address
_LINK_ON, _LINK_WITHOUT_ATOMICS = 1, 12
_DRM_FAMILIES = {9: 141, 10: 143, 11: 145, 12: 152}  # by the major version
_UNITS = 8


def _write(folder: Path, properties: Mapping[str, int], name: str = "properties") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("".join(f"{key} {value}\n" for key, value in properties.items()), encoding="utf-8")


def _node(folder: Path, gpu_id: int, properties: Mapping[str, int], **lists: Sequence[Mapping[str, int]]) -> None:
    _write(folder, {**properties, **{f"{name}_count": len(items) for name, items in lists.items()}})
    (folder / "gpu_id").write_text(f"{gpu_id}\n", encoding="utf-8")
    for name, items in lists.items():
        (folder / name).mkdir()
        for number, item in enumerate(items):
            _write(folder / name / str(number), item)


def _bank(heap_type: int) -> dict[str, int]:
    return {"heap_type": heap_type, "size_in_bytes": MEMORY_BYTES, "flags": 0, "width": 64, "mem_clk_max": 1000}


def _link(source: int, goal: int, atomics: bool) -> dict[str, int]:
    flags = _LINK_ON | (0 if atomics else _LINK_WITHOUT_ATOMICS)
    return {"type": 2, "node_from": source, "node_to": goal, "weight": 20, "flags": flags}


def _version(target: Target) -> tuple[int, int, int]:
    """The numbers in an architecture's name, of which the last two are hexadecimal digits."""
    return int(target.arch[3:-2]), int(target.arch[-2], 16), int(target.arch[-1], 16)


def chip(arch: str) -> Target:
    """A target, or a chip that we do not support, such as gfx902, with the sizes of a target of its generation."""
    if arch not in TARGETS and re.fullmatch(r"gfx\d\d?[0-9a-f]{2}", arch):
        for target in TARGETS.values():
            if target.arch[:-2] == arch[:-2]:
                return replace(target, arch=arch)
    return get_target(arch)


def _gpu(target: Target, node: int) -> dict[str, int]:
    family, (major, minor, stepping) = target.family, _version(target)
    simds = target.resources.simds
    return {
        "gfx_target_version": major * 10000 + minor * 100 + stepping,
        "vendor_id": _AMD,
        "device_id": _UNKNOWN_DEVICE,
        "location_id": node << 8,
        "unique_id": node,
        "drm_render_minor": 127 + node,
        "capability": _DOORBELLS | _SHARED_MEMORY,
        "simd_id_base": node << 16,
        "simd_count": _UNITS * simds,
        "simd_per_cu": simds,
        "max_waves_per_simd": target.resources.wave_slots,
        "wave_front_size": family.wave_size,
        "lds_size_in_kb": family.lds_bytes // 1024,
        "array_count": 2,
        "simd_arrays_per_engine": 2 if simds == 2 else 1,
        "cu_per_simd_array": _UNITS // 2,
        "max_slots_scratch_cu": 32,
        "num_xcc": 1,
        "num_cp_queues": 8,
        "num_sdma_engines": 2,
        "num_sdma_queues_per_engine": 6,
        "fw_version": 150,
        "sdma_fw_version": 20,
        "max_engine_clk_fcompute": 2000,
    }


def describe(folder: Path, targets: Sequence[Target], *, delay_microseconds: int, atomics: bool) -> None:
    """Write the topology of one CPU with these GPUs, an empty file for each device, and the stand-in's own list."""
    top, rows = folder / "topology", [str(delay_microseconds)]
    _write(top, {"platform_oem": 0, "platform_id": 0, "platform_rev": 0}, "system_properties")
    (top / "generation_id").write_text("1\n", encoding="utf-8")
    links = [_link(0, node, atomics) for node in range(1, len(targets) + 1)]
    cpu = {"cpu_cores_count": 1, "simd_count": 0}
    _node(top / "nodes/0", 0, cpu, mem_banks=[_bank(0)], caches=[], io_links=links, p2p_links=[])
    (folder / "kfd").touch()
    for node, target in enumerate(targets, 1):
        gpu, gpu_id = _gpu(target, node), 1000 + node
        cache = {"processor_id_low": gpu["simd_id_base"], "cache_line_size": 128, "type": 9, "sibling_map": 1}
        caches = [{"level": 1, "size": 32, **cache}, {"level": 2, "size": 4096, **cache}]  # ROCr stops at the map
        links = [_link(node, 0, atomics)]
        _node(top / f"nodes/{node}", gpu_id, gpu, mem_banks=[_bank(1)], caches=caches, io_links=links, p2p_links=[])
        (folder / f"renderD{gpu['drm_render_minor']}").touch()
        rows.append(f"{gpu_id} {gpu['drm_render_minor']} {_DRM_FAMILIES[_version(target)[0]]} {target.arch}")
    (folder / "gpus").write_text("\n".join(rows) + "\n", encoding="utf-8")
