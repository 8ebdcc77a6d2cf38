"""Code objects that were compiled before, by a hash of all that went into them: in memory, then on disk."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tempfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import flydsl
from flydsl.utils import env

_MAGIC = b"flydsl cache 1\n"
_SUFFIX = ".entry"
_MOST_IN_MEMORY = 512
_MEMORY: OrderedDict[str, bytes] = OrderedDict()


@functools.cache
def _toolchain_identity() -> bytes:
    """The provider's version is pinned in the text of `_mlir`, so these sources stand for the whole toolchain."""
    package, digest = Path(flydsl.__file__).parent, hashlib.sha256(flydsl.__version__.encode())
    for path in sorted(
        [*(package / "toolchain").rglob("*.py"), *(package / "_mlir").glob("*.py"), package / "targets.py"]
    ):
        digest.update(path.read_bytes())
    return digest.digest()


def key(*parts: bytes | str) -> str:
    digest = hashlib.sha256(_toolchain_identity())
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()[:40]


def directory() -> Path:
    return Path(env.runtime.cache_dir) / "objects"


def _remember(name: str, content: bytes) -> None:
    _MEMORY[name] = content
    while len(_MEMORY) > _MOST_IN_MEMORY:
        _MEMORY.popitem(last=False)


def load(name: str) -> bytes | None:
    """An entry that is missing, cut short or damaged is a miss."""
    if (content := _MEMORY.get(name)) is not None or not env.runtime.enable_cache:
        return content
    try:
        stored = (directory() / (name + _SUFFIX)).read_bytes()
    except OSError:
        return None
    content = stored[len(_MAGIC) + 32 :]
    if not stored.startswith(_MAGIC + hashlib.sha256(name.encode() + content).digest()):
        return None
    _remember(name, content)
    return content


def store(name: str, content: bytes) -> None:
    """A cache that cannot be written costs time, and nothing else. Readers never see half an entry."""
    _remember(name, content)
    if not env.runtime.enable_cache:
        return
    with contextlib.suppress(OSError):
        directory().mkdir(parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(dir=directory(), suffix=".partial")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_MAGIC + hashlib.sha256(name.encode() + content).digest() + content)
            Path(temporary).replace(directory() / (name + _SUFFIX))
        finally:
            Path(temporary).unlink(missing_ok=True)


def describe() -> dict[str, Any]:
    sizes = []
    for path in directory().glob("*" + _SUFFIX):
        with contextlib.suppress(OSError):
            sizes.append(path.stat().st_size)
    return {
        "directory": str(directory()),
        "enabled": env.runtime.enable_cache,
        "entries": len(sizes),
        "bytes": sum(sizes),
    }


def clear() -> None:
    _MEMORY.clear()
    for suffix in (_SUFFIX, ".partial"):
        for path in directory().glob("*" + suffix):
            with contextlib.suppress(OSError):  # Windows keeps a file that another process is reading
                path.unlink()
