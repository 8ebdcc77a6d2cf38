"""Code objects that were compiled before, by a hash of all that went into them: in memory, then on disk."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import time
from collections import OrderedDict
from pathlib import Path
from typing import NamedTuple, TypedDict

import flydsl
from flydsl.utils import env
from flydsl.utils.files import write_whole

_MAGIC = b"flydsl cache 1\n"
_SUFFIX = ".entry"
_OURS = re.compile(r"[0-9a-f]{40}\.(?:entry|[0-9a-f]{16}\.partial)")
_ABANDONED_SECONDS = 3600  # a partial file of this age has lost its writer
# This file has one byte for each unit that is stored, so that a writer learns the total without listing the folder.
_TALLY, _UNIT = "flydsl.tally", 1024
_TRIM_TO = 0.8
_MOST_IN_MEMORY = 512
_MEMORY: OrderedDict[str, bytes] = OrderedDict()


class Summary(TypedDict):
    """What `flydsl cache` and `flydsl doctor` show."""

    folder: str
    enabled: bool
    entries: int
    bytes: int
    limit: int


class _File(NamedTuple):
    used: float
    size: int
    path: Path


@functools.cache
def _toolchain_identity() -> bytes:
    """The provider's version is pinned in the text of `_mlir`, so these sources stand for the whole toolchain."""
    package, digest = Path(flydsl.__file__).parent, hashlib.sha256(flydsl.__version__.encode())
    for path in sorted(
        [*(package / "toolchain").rglob("*.py"), *(package / "_mlir").glob("*.py"), package / "targets/families.py"]
    ):
        digest.update(path.read_bytes())
    return digest.digest()


def key(*parts: bytes | str) -> str:
    """The name of the entry for these ingredients, with this toolchain."""
    digest = hashlib.sha256(_toolchain_identity())
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()[:40]


def directory() -> Path:
    """The folder of the entries."""
    return Path(env.runtime.cache_dir) / "objects"


def limit() -> int:
    """The bytes that they may take."""
    return env.runtime.cache_limit_mib << 20


def is_newer_than(source: str) -> bool:
    """Whether something was stored since a file was written, as a sign that its kernels need no compiler."""
    try:
        return env.runtime.enable_cache and (directory() / _TALLY).stat().st_mtime > Path(source).stat().st_mtime
    except (OSError, ValueError):
        return False


def _remember(name: str, content: bytes) -> None:
    """It takes no lock, which a forked child could inherit while it is held."""
    _MEMORY[name] = content
    with contextlib.suppress(KeyError):  # another thread has emptied it
        while len(_MEMORY) > _MOST_IN_MEMORY:
            _MEMORY.popitem(last=False)


def _heading(name: str, content: bytes) -> bytes:
    return _MAGIC + hashlib.sha256(name.encode() + content).digest()


def load(name: str) -> bytes | None:
    """An entry that is missing, cut short or damaged is a miss."""
    if (content := _MEMORY.get(name)) is not None or not env.runtime.enable_cache:
        return content
    path = directory() / (name + _SUFFIX)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[len(_heading("", b"")) :]
    if not stored.startswith(_heading(name, content)):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the longest unused go first
    _remember(name, content)
    return content


def store(name: str, content: bytes) -> None:
    """A cache that cannot be written costs time, and nothing else. Readers never see half an entry."""
    _remember(name, content)
    stored = _heading(name, content) + content
    if not env.runtime.enable_cache or len(stored) > limit():
        return
    folder = directory()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / (name + _SUFFIX), stored)
        with (folder / _TALLY).open("ab") as tally:
            is_new = tally.tell() == 0
            tally.write(bytes(_units(len(stored))))
            if is_new or tally.tell() * _UNIT > limit():
                tally.truncate(_trim())


def _units(size: int) -> int:
    return -(-size // _UNIT)


def _files() -> list[_File]:
    found = []
    with contextlib.suppress(OSError), os.scandir(directory()) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):  # another process has just removed it
                if _OURS.fullmatch(entry.name) and entry.is_file():
                    found.append(_File(entry.stat().st_mtime, entry.stat().st_size, Path(entry.path)))
    return found


def _remove(path: Path) -> bool:
    try:
        path.unlink(missing_ok=True)
    except OSError:  # Windows keeps a file that another process is reading
        return False
    return True


def _trim() -> int:
    """Remove the longest unused entries if there are too many, and return the units that remain."""
    files = sorted(_files())
    total = sum(_units(file.size) for file in files)
    wanted = total if total * _UNIT <= limit() else limit() * _TRIM_TO / _UNIT
    for file in files:
        is_due = total > wanted if file.path.suffix == _SUFFIX else time.time() - file.used > _ABANDONED_SECONDS
        if is_due and _remove(file.path):
            total -= _units(file.size)
    return total


def describe() -> Summary:
    """What the cache holds."""
    files = _files()
    return {
        "folder": str(directory()),
        "enabled": env.runtime.enable_cache,
        "entries": sum(file.path.suffix == _SUFFIX for file in files),
        "bytes": sum(file.size for file in files),
        "limit": limit(),
    }


def clear() -> None:
    """Remove the cache's own files, and no others."""
    _MEMORY.clear()
    for path in [*(file.path for file in _files()), directory() / _TALLY]:
        _remove(path)
