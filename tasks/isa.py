"""Regenerate the emulator's opcode tables by asking the pinned LLVM to disassemble every opcode of every format.

With --check, write nothing and fail if the committed tables differ.
"""

from __future__ import annotations

import argparse
import functools
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import isa_provider
from flydsl.targets import TARGETS, Family

FOLDER = Path(__file__).resolve().parents[1] / "src" / "emulator" / "isa"
LLVM_VERSION = 22

# LLVM refuses an instruction whose unused fields are not zero, so each opcode is tried with several fillings.
V0 = 256  # the code of VGPR 0 in a source field
SOURCES = (0, V0 << 32, V0 << 32 | V0 << 41, V0 << 32 | V0 << 41 | V0 << 50, V0 << 32 | V0 << 50)
PACKED = (*SOURCES, *(fill | 3 << 59 | 1 << 14 for fill in SOURCES))
EXEC_DESTINATION = 126
MOVE = 8  # the opcode of half a dual instruction
RETURNS = {9: 1 << 16, 10: 1 << 16, 11: 1 << 14, 12: 1 << 52}
NO_SCALAR_ADDRESS = {9: 0x7F << 48, 10: 0x7D << 48, 11: 0x7C << 48, 12: 0x7C}


@dataclass(frozen=True)
class Format:
    """How to recognise an encoding. `pattern` is its first word from bit 31 down: `o` is opcode, `.` anything."""

    name: str
    generations: tuple[int, ...]
    words: int
    pattern: str
    fillings: tuple[int, ...] = (0,)

    @functools.cache  # noqa: B019 (the formats live for ever)
    def bits(self, letters: str) -> int:
        return int("".join("1" if letter in letters else "0" for letter in self.pattern.ljust(32, ".")), 2)

    @property
    def opcode_shift(self) -> int:
        return 31 - self.pattern.rindex("o")

    def probes(self, generation: int) -> Iterator[tuple[int, int]]:
        """Yield each opcode with each of the encodings to try for it."""
        fillings = self.fillings
        if self.name in ("Flat", "Scratch", "Global"):
            fillings = tuple(a | b for a in (0, NO_SCALAR_ADDRESS[generation]) for b in (0, RETURNS[generation]))
        for opcode in range(1 << self.pattern.count("o")):
            for filling in fillings:
                yield opcode, self.bits("1") | opcode << self.opcode_shift | filling
                if self.name == "Vopd3":  # some operations can only be the second
                    yield opcode, self.bits("1") | MOVE << self.opcode_shift | opcode << 12 | 4 << 88

    def probed_opcode(self, bits: int) -> int:
        opcode = bits >> self.opcode_shift & (1 << self.pattern.count("o")) - 1
        return bits >> 12 & 63 if self.name == "Vopd3" and opcode == MOVE else opcode


ALL = (9, 10, 11, 12)
RDNA = (10, 11, 12)
# The first match wins.
FORMATS = (
    Format("Sop1", ALL, 1, "101111101.......oooooooo"),
    Format("Sopc", ALL, 1, "101111110ooooooo"),
    Format("Sopp", ALL, 1, "101111111ooooooo"),
    Format("Sopk", ALL, 1, "1011ooooo", (0, 0x7C << 16)),
    Format("Sop2", ALL, 1, "10ooooooo"),
    Format("Smem", (9,), 2, "110000oooooooo"),
    Format("Smem", (10, 11), 2, "111101oooooooo"),
    Format("Smem", (12,), 2, "111101.......oooooo"),
    Format("Vop1", ALL, 1, "0111111........oooooooo", (0, V0)),
    Format("Vopc", ALL, 1, "0111110oooooooo"),
    Format("Vop2", ALL, 1, "0oooooo"),
    Format("Vop3p", (9,), 2, "110100111ooooooo", PACKED),
    Format("Vop3p", (10, 11), 2, "11001100.ooooooo", PACKED),
    Format("Vop3p", (12,), 2, "11001100oooooooo", PACKED),
    Format("Vop3", (9,), 2, "110100oooooooooo", SOURCES),
    Format("Vop3", RDNA, 2, "110101oooooooooo", (*SOURCES, EXEC_DESTINATION)),
    Format("Vopd", (11, 12), 2, "110010....ooooo", (MOVE << 22,)),  # the second operation, beside a move
    Format("Vopd3", (12,), 3, "11001111oooooo", (MOVE << 12 | 4 << 88,)),
    Format("Tensor", (12,), 3, "110100....1100010o", (1 | 1 << 22 | 0x7C << 56 | 0x7C7C0400 << 64,)),
    Format("Ds", (9,), 2, "110110.oooooooo"),
    Format("Ds", RDNA, 2, "110110oooooooo"),
    Format("Flat", (9, 10), 2, "110111.ooooooo..00"),
    Format("Scratch", (9, 10), 2, "110111.ooooooo..01"),
    Format("Global", (9, 10), 2, "110111.ooooooo..10"),
    Format("Flat", (11,), 2, "110111.ooooooo00"),
    Format("Scratch", (11,), 2, "110111.ooooooo01"),
    Format("Global", (11,), 2, "110111.ooooooo10"),
    Format("Flat", (12,), 3, "11101100..oooooooo"),
    Format("Scratch", (12,), 3, "11101101..oooooooo"),
    Format("Global", (12,), 3, "11101110..oooooooo"),
    Format("Buffer", (9,), 2, "111000.ooooooo"),
    Format("Buffer", (10, 11), 2, "111000oooooooo", (0, 1 << 14)),
    Format("Buffer", (9, 11), 2, "111010.......oooo"),  # these two have the element's format in the instruction
    Format("Buffer", (10,), 2, "111010.......ooo"),
    Format("Buffer", (12,), 3, "110001....oooooooo", (1 << 55, 1 << 55 | 1 << 52)),
)


def run_tool(name: str, *arguments: str) -> str:
    path = shutil.which(name)
    if path is None:
        sys.exit(f"{name} is not on PATH. It comes with the Linux environment: use `pixi run`.")
    return subprocess.run([path, *arguments], capture_output=True, encoding="utf-8", check=True).stdout


def disassemble(encodings: list[int], arch: str, halves: bool) -> list[str]:
    """Return LLVM's text for each encoding. A label before each keeps a refused one from disturbing the next."""
    source = "".join(f"p{i}: .quad {bits & (2**64 - 1)}\n.long {bits >> 64}\n" for i, bits in enumerate(encodings))
    with tempfile.TemporaryDirectory() as folder:
        text, binary = Path(folder, "probe.s"), Path(folder, "probe.o")
        text.write_text(source, encoding="utf-8")
        run_tool("llvm-mc", "-triple=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-filetype=obj", str(text), f"-o={binary}")
        listing = run_tool("llvm-objdump", "-dz", "--mattr=+real-true16" if halves else "--mattr=", str(binary))
    lines = re.findall(r"^\w+ <p\d+>:\n\s*(.*)", listing, re.MULTILINE)
    assert len(lines) == len(encodings)
    return lines


def mnemonic(line: str) -> str:
    """Of a dual instruction, the half that is being probed: the other one is a move."""
    name = min((half.split()[0] for half in line.split("::")), key="v_dual_mov_b32".__eq__)
    return re.sub(r"_e(32|64)$", "", name)


def format_of(bits: int, family: Family) -> Format | None:
    formats = (form for form in FORMATS if family.generation in form.generations)
    return next((form for form in formats if bits & form.bits("01") == form.bits("1")), None)


@functools.cache
def readings(arch: str) -> list[tuple[int, str]]:
    """Return each encoding that we try and LLVM accepts, with its text."""
    if arch in isa_provider.RELATIVES:
        texts = (line for relative in isa_provider.RELATIVES[arch] for _, line in readings(relative))
        made = isa_provider.assemble((line for line in texts if "/*" not in line), arch).values()
        return [(int.from_bytes(each.code, "little"), each.listing) for each in made]
    family = TARGETS[arch].family
    forms = [form for form in FORMATS if family.generation in form.generations]
    trials = [bits for form in forms for _, bits in form.probes(family.generation) if format_of(bits, family) is form]
    lines = disassemble(trials, arch, halves=family.features.half_registers)
    return [(bits, line.partition("//")[0]) for bits, line in zip(trials, lines, strict=True) if line[0] != "."]


def probe(family: Family, arch: str) -> dict[tuple[Format, int], str]:
    """Find the mnemonic of each opcode that a family has."""
    names: dict[tuple[Format, int], str] = {}
    for bits, line in readings(arch):
        if form := format_of(bits, family):
            names.setdefault((form, form.probed_opcode(bits)), mnemonic(line))
    return names


def render() -> dict[Path, str]:
    """Return the text of each generation's table."""
    chips = {target.family: target.arch for target in TARGETS.values() if target.family.emulated}
    owners: dict[tuple[int, Format], dict[tuple[int, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for family, arch in chips.items():
        for (form, opcode), name in probe(family, arch).items():
            owners[family.generation, form][opcode, name].append(family.name)
    heading = [
        f"// Generated by tasks/isa.py from the disassembler of LLVM {LLVM_VERSION}. Do not edit.",
        "// {generation, format, words, mask, match, opcode shift, opcode bits, mnemonics}; the first match wins.",
        "// Mnemonics are in opcode order. `@N` moves to opcode N; `/family` marks what only some families have.",
    ]
    tables = {generation: list(heading) for generation in ALL}
    for (generation, form), rows in owners.items():
        lines = tables[generation]
        everyone = [family.name for family in chips if family.generation == generation]
        words, expected = [], 0
        for (opcode, name), families in sorted(rows.items()):
            if opcode != expected:
                words.append(f"@{opcode}")
            words.append(name if families == everyone else "/".join([name, *families]))
            expected = opcode + 1
        lines.append(
            f"{{{generation}, Format::{form.name}, {form.words}, {form.bits('01'):#x}, {form.bits('1'):#x}, "
            f"{form.opcode_shift}, {form.pattern.count('o')},"
        )
        lines += [f' "{line} "' for line in textwrap.wrap(" ".join(words), 115)]
        lines[-1] += "},"
    return {FOLDER / f"opcodes_gfx{generation}.inc": "\n".join(lines) + "\n" for generation, lines in tables.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the committed tables are not current")
    check = parser.parse_args().check
    if f"version {LLVM_VERSION}." not in run_tool("llvm-objdump", "--version"):
        sys.exit(f"The tables come from LLVM {LLVM_VERSION}, but another llvm-objdump is first on PATH.")
    for table, text in render().items():
        if not check:
            table.write_text(text, encoding="utf-8", newline="\n")
        elif table.read_text(encoding="utf-8") != text:
            sys.exit(f"{table.name} is not current. Run `python tasks/isa.py`.")


if __name__ == "__main__":
    main()
