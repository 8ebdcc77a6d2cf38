"""Reads what an AMDGPU code object says about its kernels. Needs neither MLIR nor the toolchain."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgpack

__all__ = ["CodeObjectError", "KernelArg", "KernelInfo", "read_code", "read_kernels"]

_ELF_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_EM_AMDGPU = 224
_SHT_NOTE, _SHT_DYNSYM = 7, 11
_STT_FUNC = 2
_METADATA_NOTE = (b"AMDGPU\0", 32)  # owner and NT_AMDGPU_METADATA

_HEADER = struct.Struct("<18xH20xQ10xHH2x")  # machine; offset, entry size and count of the section headers
_SECTION = struct.Struct("<4xI8xQQQI20x")  # type, address, offset, size, the section that it refers to
_SYMBOL = struct.Struct("<IBxHQQ")  # name, type and binding, section, address, size
_NOTE = struct.Struct("<III")  # owner's size, contents' size, type


class CodeObjectError(ValueError):
    """Bytes that are not a whole AMDGPU code object."""


@dataclass(frozen=True)
class KernelArg:
    offset: int
    size: int
    kind: str  # "by_value", "global_buffer", or one that the driver fills, as "hidden_block_count_x"


@dataclass(frozen=True)
class KernelInfo:
    name: str
    vgprs: int  # where both kinds share one file (gfx90a and later), this includes `agprs`
    agprs: int
    sgprs: int
    lds_bytes: int  # static LDS; a launch may add dynamic LDS
    scratch_bytes: int  # for each thread
    dynamic_stack: bool  # scratch grows at run time, beyond `scratch_bytes`
    spills: int  # scalar and vector registers together
    max_block_size: int
    wave_size: int
    kernarg_bytes: int
    args: tuple[KernelArg, ...]
    required_block: tuple[int, ...] = ()  # the only block that the code is right for, if there is one


def _slice(data: bytes, offset: int, size: int, what: str) -> bytes:
    if offset + size > len(data):
        raise CodeObjectError(f"damaged code object: {what} ends at byte {offset + size} of {len(data)}")
    return data[offset : offset + size]


def _unpack(layout: struct.Struct, data: bytes, offset: int, what: str) -> tuple[int, ...]:
    return layout.unpack(_slice(data, offset, layout.size, what))


def _sections(image: bytes) -> list[tuple[int, ...]]:
    if not image.startswith(_ELF_MAGIC):
        raise CodeObjectError(f"not a code object: it starts with {image[:6]!r}, not as a 64-bit ELF file does")
    machine, table, entry_size, count = _unpack(_HEADER, image, 0, "the ELF header")
    if machine != _EM_AMDGPU:
        raise CodeObjectError(f"not a code object: an ELF file for machine {machine}, where AMDGPU is {_EM_AMDGPU}")
    _slice(image, table, entry_size * count, "the table of sections")
    return [_unpack(_SECTION, image, table + index * entry_size, "a section header") for index in range(count)]


def _note_sections(image: bytes) -> Iterator[bytes]:
    for kind, _, offset, size, _ in _sections(image):
        if kind == _SHT_NOTE:
            yield _slice(image, offset, size, "a note section")


def _metadata_notes(section: bytes) -> Iterator[bytes]:
    offset = 0
    while offset < len(section):
        owner_size, size, kind = _unpack(_NOTE, section, offset, "a note's header")
        owner = _slice(section, offset + _NOTE.size, owner_size, "a note's owner")
        start = offset + _NOTE.size + (owner_size + 3 & ~3)
        if (owner, kind) == _METADATA_NOTE:
            yield _slice(section, start, size, "the metadata note")
        offset = start + (size + 3 & ~3)


def _field(record: object, key: str, kind: type = int, default: object = None) -> Any:
    value = record.get(key, default) if isinstance(record, dict) else None
    if type(value) is not kind or (isinstance(value, int) and value < 0):
        raise CodeObjectError(f"damaged code object: its metadata has no valid {key!r}")
    return value


def _kernel(record: object) -> KernelInfo:
    return KernelInfo(
        name=_field(record, ".name", str),
        vgprs=_field(record, ".vgpr_count"),
        agprs=_field(record, ".agpr_count", default=0),
        sgprs=_field(record, ".sgpr_count"),
        lds_bytes=_field(record, ".group_segment_fixed_size"),
        scratch_bytes=_field(record, ".private_segment_fixed_size"),
        dynamic_stack=_field(record, ".uses_dynamic_stack", bool, default=False),
        spills=_field(record, ".sgpr_spill_count", default=0) + _field(record, ".vgpr_spill_count", default=0),
        max_block_size=_field(record, ".max_flat_workgroup_size"),
        wave_size=_field(record, ".wavefront_size"),
        kernarg_bytes=_field(record, ".kernarg_segment_size"),
        args=tuple(
            KernelArg(_field(arg, ".offset"), _field(arg, ".size"), _field(arg, ".value_kind", str))
            for arg in _field(record, ".args", list, default=[])
        ),
        required_block=tuple(_field(record, ".reqd_workgroup_size", list, default=[])),
    )


def read_kernels(code_object: bytes) -> dict[str, KernelInfo]:
    """Return each kernel's resources and arguments, by name. Raises `CodeObjectError` for anything unreadable."""
    notes = [note for section in _note_sections(bytes(code_object)) for note in _metadata_notes(section)]
    if not notes:
        raise CodeObjectError("damaged code object: it has no AMDGPU metadata note")
    try:
        documents = [msgpack.unpackb(note) for note in notes]
    except (ValueError, msgpack.UnpackException) as error:
        raise CodeObjectError(f"damaged code object: its metadata is not MessagePack ({error!r})") from error
    kernels = [_kernel(record) for document in documents for record in _field(document, "amdhsa.kernels", list)]
    return {kernel.name: kernel for kernel in kernels}


def read_code(code_object: bytes) -> dict[str, bytes]:
    """Return the machine code of each function that a sound code object exports, as it does its kernels, by name."""
    sections, code = _sections(code_object), {}
    for _, _, offset, size, link in (each for each in sections if each[0] == _SHT_DYNSYM):
        names = _slice(code_object, sections[link][2], sections[link][3], "the symbols' names")
        for name, facts, home, address, length in _SYMBOL.iter_unpack(_slice(code_object, offset, size, "the symbols")):
            if facts & 15 == _STT_FUNC and 0 < home < len(sections):
                start = sections[home][2] + address - sections[home][1]
                code[names[name:].partition(b"\0")[0].decode()] = _slice(code_object, start, length, "a function")
    return code
