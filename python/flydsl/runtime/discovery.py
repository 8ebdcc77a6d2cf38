"""Where a HIP library may be, best place first. Nothing here loads one."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from flydsl.runtime import native
from flydsl.utils import env

OVERRIDE = "FLYDSL_HIP_LIBRARY"
NO_LIBRARY = "none"  # as its value
LOADED = "already loaded"


_WINDOWS = sys.platform == "win32"
_CASE = re.IGNORECASE if _WINDOWS else 0
# A wheel that bundles the library may add a hash to its name.
_LIBRARY_NAME = r"amdhip64(_\d+)?\.dll" if _WINDOWS else r"libamdhip64(-[0-9a-f]+)?\.so(\.[\w-]+)*"
_LIBRARY_FOLDERS = ("bin",) if _WINDOWS else ("lib", "lib64")

# What the paths of Linux packages are relative to.
SYSTEM_ROOT = Path("/")


class Candidate(NamedTuple):
    """A file that may be a usable HIP library."""

    path: Path
    source: str  # how it was found, in the user's terms


def _numbers(name: str) -> tuple[int, ...]:
    """The version in a name, for comparing.

    >>> _numbers("rocm-10.0") > _numbers("rocm-7.2.1") > _numbers("rocm")
    True
    """
    return tuple(map(int, re.findall(r"\d+", name)))


def _matching(folder: Path, pattern: str) -> list[Path]:
    """The entries of a folder with such a name, highest version first."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (a Path for each of thousands would slow the first launch)
        found = [folder / name for name in filter(re.compile(pattern, _CASE).fullmatch, names)]
    except OSError:
        return []
    return sorted(found, key=lambda path: (_numbers(path.name), path.name), reverse=True)


def _libraries(folders: Iterable[Path]) -> Iterator[Path]:
    for folder in folders:
        if folder.is_absolute():  # anything else would depend on the working directory
            yield from (path for path in _matching(folder, _LIBRARY_NAME) if os.path.isfile(path))  # noqa: PTH113


def _under(roots: Iterable[Path]) -> Iterator[Path]:
    """The libraries of installations. Newer ROCm packages keep theirs one level down."""
    for root in roots:
        parts = [root, root / "core", *_matching(root, r"core-[\d.]+")]
        yield from _libraries(part / folder for part in parts for folder in _LIBRARY_FOLDERS)


def _packages(pattern: str) -> Iterator[Path]:
    """The folders of installed Python packages, found without importing them."""
    for entry in map(Path, sys.path):
        if entry.is_absolute() and (entry.name.endswith("-packages") or not same_file(entry, Path())):
            yield from _matching(entry, pattern)


def _sdk_variables() -> list[str]:
    versioned = [name for name in os.environ if re.fullmatch(r"HIP_PATH_\d+", name)]
    return ["HIP_PATH", *sorted(versioned, key=_numbers, reverse=True), "ROCM_PATH"]


def _installations() -> Iterator[Path]:
    if _WINDOWS:
        for programs in env.installation("PROGRAMFILES"):
            yield from _matching(programs / "AMD" / "ROCm", r".+")
    else:
        yield SYSTEM_ROOT / "opt" / "rocm"  # the one that the administrator has selected
        yield from _matching(SYSTEM_ROOT / "opt", r"rocm-.+")


def _system_folders() -> list[Path]:
    if _WINDOWS:
        return [root / "System32" for root in env.installation("SYSTEMROOT")]
    searched = map(Path, env.system.library_path)
    usual = ("usr/local/lib", "usr/lib/x86_64-linux-gnu", "usr/lib64", "usr/lib")
    return [*searched, *(SYSTEM_ROOT / folder for folder in usual)]


def same_file(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file. Those that lead nowhere must be equal."""
    try:
        return first.samefile(second)
    except OSError:
        return first == second


def _in_wheels() -> Iterator[Path]:
    return _under(_packages(r"_rocm_sdk_core\w*"))


def _in_torch() -> Iterator[Path]:
    return _libraries(package / "lib" for package in _packages("torch"))


def belongs_to_torch(path: Path) -> bool:
    """Whether PyTorch is installed and brings this library with it."""
    return any(_packages("torch")) and any(same_file(path, own) for own in (*_in_wheels(), *_in_torch()))


def loaded() -> list[Path]:
    """The HIP libraries in this process: PyTorch's, and then the others, earliest first."""
    names: list[bytes] = []
    native.call("loaded_libraries", native.PathVisitor(lambda name, _: names.append(name)), None)
    paths = (Path(os.fsdecode(name)) for name in names if b"amdhip64" in name.lower())
    copies = [path for path in paths if re.fullmatch(_LIBRARY_NAME, path.name, _CASE)]
    return sorted(copies, key=lambda path: not belongs_to_torch(path))


def _sources() -> Iterator[tuple[str, Iterable[Path]]]:
    yield OVERRIDE, [Path(named)] if (named := env.runtime.hip_library) else []
    yield LOADED, loaded()
    yield "the rocm_sdk wheels", _in_wheels()
    yield "PyTorch's folder", _in_torch()
    prefixes = [Path(sys.prefix), *env.installation("CONDA_PREFIX")]
    yield "the conda prefix", _under(prefix / "Library" if _WINDOWS else prefix for prefix in prefixes)
    for name in _sdk_variables():
        yield name, _under(env.installation(name))
    yield "an installed HIP SDK" if _WINDOWS else "an installed ROCm", _under(_installations())
    yield "the display driver" if _WINDOWS else "the system's libraries", _libraries(_system_folders())


def is_turned_off() -> bool:
    """Whether the user wants no HIP library, and so no GPU."""
    return env.runtime.hip_library.lower() == NO_LIBRARY


def candidates() -> list[Candidate]:
    """Every HIP library that can be found, in order of preference. A file with several names is listed once."""
    found: list[Candidate] = []
    for source, paths in () if is_turned_off() else _sources():
        for path in paths:
            if not any(same_file(path, earlier.path) for earlier in found):
                found.append(Candidate(path, source))
    return found
