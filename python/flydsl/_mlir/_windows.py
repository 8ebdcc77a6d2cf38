"""Loads the provider's DLL through a plain path.

The DLL finds lld and the device libraries beside itself, by the name that it was loaded under. It starts lld without
quoting that name and reads it in the ANSI code page, so a space or a non-ASCII letter there breaks every compile.
"""

from __future__ import annotations

import ctypes
import filecmp
import hashlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

from flydsl.utils import env

LIBRARY = "IREECompiler.dll"


def is_plain(path: Path) -> bool:
    return str(path).isascii() and " " not in str(path)


def short_name(path: Path) -> Path:
    """Return the 8.3 spelling of a path, or the path itself on a volume that keeps none."""
    if sys.platform == "win32":
        buffer = ctypes.create_unicode_buffer(32768)
        if ctypes.windll.kernel32.GetShortPathNameW(str(path), buffer, len(buffer)):
            return Path(buffer.value)
    return path


def mirror(folder: Path, parent: Path) -> Path:
    """Mirror `folder` below `parent`, by hard links where the volume allows. Safe in several processes at once."""
    stat = (folder / LIBRARY).stat()
    identity = f"{folder}|{stat.st_size}|{stat.st_mtime_ns}".encode()
    root = parent / f"flydsl-{hashlib.sha256(identity).hexdigest()[:16]}"
    for source in folder.rglob("*"):
        if source.suffix not in (".dll", ".exe", ".bc"):
            continue
        twin = root / source.relative_to(folder)
        if twin.exists() and (twin.samefile(source) or filecmp.cmp(twin, source, shallow=False)):
            continue
        twin.parent.mkdir(parents=True, exist_ok=True)
        draft = twin.with_name(f"{twin.name}.{os.getpid()}")
        try:
            os.link(source, draft)
        except OSError:
            shutil.copyfile(source, draft)
        try:
            draft.replace(twin)
        except PermissionError:  # another process got there first, and has the file loaded
            if not filecmp.cmp(twin, source, shallow=False):
                raise
        finally:
            draft.unlink(missing_ok=True)
    return root


def plain_folder(folder: Path) -> Path:
    """Return a plain path to the files of `folder`."""
    for spelling in (folder, short_name(folder)):
        if is_plain(spelling):
            return spelling
    parents = [Path(tempfile.gettempdir()), *env.installation("LOCALAPPDATA"), *env.installation("PROGRAMDATA")]
    failure = None
    for parent in filter(is_plain, map(short_name, parents)):
        try:
            return mirror(folder, parent)
        except OSError as error:
            failure = error
    raise ImportError(
        f"LLVM cannot run from {folder}, which has a space or a non-ASCII letter, and no plain folder takes a copy. "
        "Set TEMP to a writable folder with a plain name, or install under one."
    ) from failure


def preload(folder: Path) -> None:
    if not is_plain(folder):
        ctypes.CDLL(str(plain_folder(folder) / LIBRARY))
