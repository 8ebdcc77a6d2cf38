"""The provider's assembler, as the judge of a chip that is newer than the pinned disassembler.

The provider has no disassembler. So the pinned one reads an instruction as if it were for a related chip, and the
provider assembles that text for the new chip and lists what it made of it.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from flydsl.targets import get_target
from flydsl.toolchain import compile_module, pool
from flydsl.toolchain.wire import Request

# For each such chip: a known one whose code it runs, and then any others from which it has instructions.
RELATIVES = {"gfx1170": ("gfx1150", "gfx1200")}

SEPARATOR = 0x5EFA_12A7


class Assembled(NamedTuple):
    listing: str
    code: bytes


def _module(lines: Iterable[str]) -> str:
    text = "".join(f"{line}\\0A.long {SEPARATOR}\\0A" for line in lines)
    body = f'llvm.inline_asm has_side_effects "{text}", "" : () -> ()\ngpu.return'
    return f"module {{ gpu.module @m {{ gpu.func @k() kernel {{ {body} }} }} }}"


def assemble(lines: Iterable[str], arch: str, lanes: int = 32) -> dict[str, Assembled]:
    """Return what the provider makes of each line that it accepts for `arch`."""
    target, given = get_target(arch), list(dict.fromkeys(lines))
    target = replace(target, family=replace(target.family, wave_size=lanes))
    request = Request(_module(given).encode(), arch, lanes, target.family.fp8)
    complaints = re.findall(r"error: <inline asm>:(\d+):", pool.shared().run(request).log)
    refused = {int(number) // 2 for number in complaints}
    accepted = [line for at, line in enumerate(given) if at not in refused]
    compiled = compile_module(_module(accepted), target, listings=True)
    section = ELFFile(io.BytesIO(compiled.code_object)).get_section_by_name(".text")
    assert section is not None
    codes = section.data().split(SEPARATOR.to_bytes(4, "little"))[:-1]
    listings = re.findall(rf"^\t(\S.*?) *\n\t\.long\t{SEPARATOR}$", compiled.assembly or "", re.MULTILINE)
    return {line: Assembled(*made) for line, *made in zip(accepted, listings, codes, strict=True)}
