"""Assembly with the lines of Python that each run of instructions comes from."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import PurePath

Place = tuple[str, int]

_INSTRUCTION = re.compile(r"\s+([a-z]+_\w+)(?:\s|$)")
_LINE_NUMBER = re.compile(r"\s+\.loc\s+\d+ (\d+)")
_METADATA = "\t.amdgpu_metadata"


def _instructions(assembly: str) -> Iterator[tuple[int, str, int]]:
    """For each instruction, its row in the text, its mnemonic, and the number of the last `.loc` before it."""
    number = 0
    for row, text in enumerate(assembly.partition(_METADATA)[0].split("\n")):
        if found := _LINE_NUMBER.match(text):
            number = int(found[1])
        elif found := _INSTRUCTION.match(text):
            yield row, found[1], number


def _pairs(one: list[str], other: list[str]) -> Iterator[tuple[int, int]]:
    """The positions at which two lists of mnemonics correspond. A line table can change LLVM's choices a little."""
    runs = [(0, 0, len(one))] if one == other else SequenceMatcher(None, one, other, False).get_matching_blocks()
    return ((first + step, second + step) for first, second, count in runs for step in range(count))


def _comment(place: Place) -> str:
    file, line = place
    text = f"{PurePath(file).name}:{line}: {linecache.getline(file, line).strip()}" if line else "no single line"
    return "; " + " ".join(text.splitlines())


def with_source(assembly: str, numbered: str, lines: Sequence[Place]) -> str:
    """Add comments to `assembly`, and change nothing else in it.

    `numbered` is the assembly of the same kernels with a line table, whose numbers are indices of `lines`.
    """
    plain, located = list(_instructions(assembly)), list(_instructions(numbered))
    numbers = {
        plain[at][0]: located[other_at][2]
        for at, other_at in _pairs([each[1] for each in plain], [each[1] for each in located])
    }
    rows, shown = assembly.split("\n"), None
    for row, _, _ in plain:
        number = numbers.get(row, 0)
        if number != shown or rows[row - 1].endswith(":"):  # a reader also arrives at a label
            rows[row] = f"{_comment(lines[number])}\n{rows[row]}"
        shown = number
    return "\n".join(rows)
