"""Writing a file that other processes may be reading."""

from __future__ import annotations

import os
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that nobody sees half of it. If the writer is killed, a `.partial` file may stay beside it."""
    partial = path.with_suffix(f".{os.urandom(8).hex()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
