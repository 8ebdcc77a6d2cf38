"""Formatting that the subcommands share. It is all ASCII, for any console."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flydsl.compiler.cache import Summary


def table(rows: Sequence[Sequence[object]]) -> str:
    """Align columns.

    >>> print(table([("arch", "wave"), ("gfx942", 64)]))
    arch    wave
    gfx942  64
    """
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def size(count: float) -> str:
    """A number of bytes.

    >>> size(1000), size(65536), size(5 << 29)
    ('1000 B', '64 KiB', '2.5 GiB')
    """
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{round(count, 1):g} {unit}"
        count /= 1024
    return f"{round(count, 1):g} GiB"


def cache(facts: Summary) -> str:
    """One line for what `flydsl.compiler.cache.describe` returns."""
    entries = f"{facts['entries']} {'entry' if facts['entries'] == 1 else 'entries'}"
    return f"{entries}, {size(facts['bytes'])} of at most {size(facts['limit'])}, in {facts['folder']}"
