"""Runs when the peer environment's Python starts, and lays out the ROCm tree in which upstream expects its tools."""

import contextlib
import sys
import sysconfig
from pathlib import Path

PREFIX = Path(sys.prefix)
LINKS = {
    "llvm/bin/ld.lld": PREFIX / "bin/ld.lld",
    "amdgcn/bitcode": Path(sysconfig.get_path("platlib"), "iree/compiler/_mlir_libs/iree_platform_libs/rocm"),
}

for name, target in LINKS.items():
    link = PREFIX / "rocm" / name
    if not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):  # another Python was quicker
            link.symlink_to(target)
