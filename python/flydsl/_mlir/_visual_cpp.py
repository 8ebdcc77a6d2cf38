"""Microsoft's C++ runtime, which the provider needs on Windows. conda installs it; Windows and pip do not."""

from __future__ import annotations

import ctypes
import sys
from pathlib import Path

CPP_LIBRARY = "msvcp140.dll"
LIBRARIES = ("vcruntime140.dll", "vcruntime140_1.dll", CPP_LIBRARY)  # Python brings the first two
BUILT_WITH = (14, 44)  # the provider's toolset. Microsoft supports no older runtime under it
INSTALL = (
    "Install the current Microsoft Visual C++ Redistributable for x64: "
    "`winget install Microsoft.VCRedist.2015+.x64`, or vc_redist.x64.exe from Microsoft."
)


def load() -> dict[str, Path]:
    """Load the runtime, and return the file of each library."""
    files: dict[str, Path] = {}
    if sys.platform == "win32":
        for name in LIBRARIES:
            try:
                handle = ctypes.CDLL(name)._handle
            except OSError:
                raise ImportError(f"compiling kernels needs {name}, which this Windows lacks. {INSTALL}") from None
            file = ctypes.create_unicode_buffer(32768)
            ctypes.windll.kernel32.GetModuleFileNameW(ctypes.c_void_p(handle), file, len(file))
            files[name] = Path(file.value)
    return files


def version(file: Path) -> tuple[int, int] | None:
    """The first two numbers of a DLL's version, from its VS_FIXEDFILEINFO."""
    fixed = file.read_bytes().rpartition("VS_VERSION_INFO".encode("utf-16-le"))[2].partition(b"\xbd\x04\xef\xfe")[2]
    minor, major = (int.from_bytes(fixed[start : start + 2], "little") for start in (4, 6))
    return (major, minor) if fixed else None


def copy_into(folder: Path) -> None:
    """Put the runtime's libraries into a folder. Only Windows has any."""
    for name, file in load().items():
        (folder / name).write_bytes(file.read_bytes())  # a link to a loaded file could not be removed


def lend_to_children() -> None:
    """Let lld find the runtime in the working folder: the provider starts it with no PATH, so it would miss conda's.

    Naming the folder puts it before System32, whose copy may be older. Children inherit that, though not in Wine.
    """
    if sys.platform == "win32":
        copy_into(Path.cwd())
        ctypes.windll.kernel32.SetDllDirectoryW(str(Path.cwd()))
