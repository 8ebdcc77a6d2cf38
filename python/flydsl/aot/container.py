"""The `.flypack` file: a header, an index in JSON, and compressed blobs. docs/ahead-of-time.md defines it."""

from __future__ import annotations

import hashlib
import json
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

MAGIC, VERSION = b"FLYPACK\0", 1
_HEADER = struct.Struct("<8sII")
_INDEX_START = _HEADER.size + 32
_LARGEST_BLOB = 1 << 30


class PackError(ValueError):
    """A file that is damaged, of another version, or without what was asked of it."""


@dataclass(frozen=True)
class Code:
    """What a launcher is for one target."""

    code_object: bytes = field(repr=False)
    host_program: bytes = field(repr=False)
    origin: str = ""  # a digest of what it was compiled from, by which a rebuild knows it


@dataclass(frozen=True)
class Entry:
    """One launcher, for one signature."""

    arguments: tuple[tuple[str, str], ...]  # the name and the type of each that a call passes
    codes: Mapping[str, Code]  # by architecture
    defaults: Mapping[str, object] = field(default_factory=dict)
    constants: Mapping[str, str] = field(default_factory=dict)  # what was compiled in, for people to read


def encode(entries: Mapping[str, Entry], notes: Mapping[str, object]) -> bytes:
    """A file's bytes. Equal blobs are stored once."""
    body = bytearray()
    places: dict[bytes, tuple[int, int, str]] = {}

    def place(blob: bytes) -> tuple[int, int, str]:
        if blob not in places:
            stored = zlib.compress(blob)
            places[blob] = (len(body), len(stored), hashlib.sha256(stored).hexdigest())
            body.extend(stored)
        return places[blob]

    functions = {
        name: {
            "arguments": entry.arguments,
            "defaults": dict(entry.defaults),
            "constants": dict(entry.constants),
            "targets": {
                arch: {"blobs": [place(code.code_object), place(code.host_program)], "origin": code.origin}
                for arch, code in entry.codes.items()
            },
        }
        for name, entry in entries.items()
    }
    index = json.dumps({"notes": dict(notes), "functions": functions, "size": len(body)}).encode()
    header = _HEADER.pack(MAGIC, VERSION, len(index))
    return header + hashlib.sha256(header + index).digest() + index + body


def listing(entries: Mapping[str, Entry]) -> str:
    """The functions and their targets, for a message."""
    groups: dict[str, list[str]] = {}
    for name, entry in entries.items():
        if entry.codes:
            groups.setdefault(", ".join(entry.codes), []).append(name)
    return "; ".join(f"{', '.join(names)} for {targets}" for targets, names in groups.items()) or "nothing"


def _index(data: bytes, source: str) -> tuple[bytes, bytes]:
    if not data.startswith(MAGIC):
        raise PackError(f"{source} is not a flypack file, or its start is damaged: it begins with {data[:8]!r}.")
    if len(data) < _INDEX_START:
        raise PackError(f"{source} is damaged: it ends after {len(data)} bytes, inside its header. Build it again.")
    _, version, size = _HEADER.unpack_from(data)
    if version != VERSION:
        raise PackError(f"{source} has format {version}, but this flydsl reads format {VERSION}. Build it again.")
    index = data[_INDEX_START : _INDEX_START + size]
    if hashlib.sha256(data[: _HEADER.size] + index).digest() != data[_HEADER.size : _INDEX_START]:
        raise PackError(f"{source} is damaged: its index fails its checksum, so nothing is usable. Build it again.")
    return index, data[_INDEX_START + size :]


def _blob(body: bytes, start: int, size: int, digest: str) -> bytes | None:
    stored = body[start : start + size]
    if hashlib.sha256(stored).hexdigest() != digest:
        return None
    inflater = zlib.decompressobj()
    blob = inflater.decompress(stored, _LARGEST_BLOB)
    return blob if inflater.eof else None


def decode(data: bytes, source: str) -> tuple[dict[str, Entry], dict[str, object]]:
    """The entries and the notes. All of the file is checked. `source` names it in errors."""
    text, body = _index(data, source)
    entries, damaged = {}, []
    try:
        index = json.loads(text)
        for name, function in index["functions"].items():
            codes = {}
            for arch, target in function["targets"].items():
                code_object, host_program = (_blob(body, *place) for place in target["blobs"])
                if code_object is None or host_program is None:
                    damaged.append(f"{name} for {arch}")
                else:
                    codes[arch] = Code(code_object, host_program, str(target["origin"]))
            arguments = tuple((str(key), str(kind)) for key, kind in function["arguments"])
            entries[name] = Entry(arguments, codes, dict(function["defaults"]), dict(function["constants"]))
        notes, size = dict(index["notes"]), int(index["size"])
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, zlib.error) as error:
        raise PackError(f"{source} is damaged: its index makes no sense ({error!r}). Build it again.") from None
    if damaged or size != len(body):
        problems = [f"its code takes {len(body)} bytes, not {size}"] * (size != len(body))
        problems += [f"the checksum fails for {', '.join(damaged)}"] * bool(damaged)
        raise PackError(f"{source} is damaged: {', and '.join(problems)}. Intact: {listing(entries)}. Build it again.")
    return entries, notes
