"""Whether HIP can load comgr, its compiler. Without it HIP starts, and says only that there is no GPU."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

from flydsl.runtime.hip import PROBE_SECONDS

_NAME = re.compile(rb"libamd_comgr\.so\.\d+|amd_comgr\w*\.dll")
_LOAD = "import ctypes, sys\ntry: ctypes.CDLL(sys.argv[1])\nexcept OSError as error: sys.exit(str(error))"


def _candidates(library: Path) -> list[str]:
    """The names that HIP holds, and the DLLs beside it, since some releases put theirs together as they run."""
    folder = library.resolve().parent
    names = {name.decode() for name in _NAME.findall(library.read_bytes())}
    names.update(path.name for path in folder.glob("amd_comgr*.dll"))
    return sorted(str(folder / name) if (folder / name).exists() else name for name in names)


def _refusal(name: str) -> str | None:
    """It is tried in a child, because it brings an LLVM of its own."""
    command = [sys.executable, "-I", "-S", "-c", _LOAD, name]
    try:
        child = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=PROBE_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return f"{name}: {child.stderr.strip() or 'it ended the process that tried it'}" if child.returncode else None


def problem(library: Path) -> str | None:
    """What the system says of the comgr that this HIP library wants, if none can be loaded."""
    refusals = [_refusal(name) for name in _candidates(library)]
    return refusals[0] if refusals and all(refusals) else None
