"""Files of LLVM bitcode that a launcher's kernels are linked with."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

_MAGIC = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")  # bare, and in LLVM's wrapper
_RECIPE = "clang -c -emit-llvm --target=amdgcn-amd-amdhsa -mcpu=ARCH"


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (each call of a launcher asks, and this is faster)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


@dataclass(frozen=True)
class Bitcode:
    """A file as it was read. Two are equal if their bytes are."""

    path: str = field(compare=False)
    stamp: tuple[int, int] | None = field(compare=False)
    data: bytes = field(repr=False)

    @classmethod
    def read(cls, path: str) -> Bitcode:
        """Read a file, or say why it cannot be linked."""
        stamp = _stamp(path)
        try:
            data = Path(path).read_bytes()
        except OSError as error:
            raise type(error)(f"cannot read the bitcode {path}: {error.strerror}. Check `bitcode_path`.") from None
        if not data.startswith(_MAGIC):
            raise ValueError(f"{path} is not LLVM bitcode: it starts with {data[:8]!r}. Make it with `{_RECIPE}`.")
        return cls(path, stamp, data)

    def is_current(self) -> bool:
        """Whether the file is still the one that was read."""
        return _stamp(self.path) == self.stamp
