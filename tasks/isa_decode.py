"""Compare the emulator's decoder with llvm-objdump on every code object in some folders of the compile cache.

pixi run test --basetemp=build/tests
pixi run isa-decode build/tests
"""

import argparse
import importlib
import io
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from common import ROOT
from flydsl.codeobject import read_kernels
from flydsl.targets import TARGETS

ARCHS = {target.elf_machine: arch for arch, target in TARGETS.items() if target.family.emulated}


def code_objects(folders: list[Path]) -> Iterator[tuple[str, int, bytes]]:
    """Yield the architecture, the wave size and the code of each different one that the emulator could run."""
    entries = (path.read_bytes() for folder in folders for path in folder.rglob("*.entry") if path.is_file())
    for image in {entry[entry.index(b"\x7fELF") :] for entry in entries if b"\x7fELF" in entry}:
        try:
            kernels = read_kernels(image)
        except ValueError:  # the tests of the cache damage some
            continue
        elf = ELFFile(io.BytesIO(image))
        if kernels and (arch := ARCHS.get(elf["e_flags"] & 0xFF)):
            code = elf.get_section_by_name(".text")
            assert code is not None
            yield arch, next(iter(kernels.values())).wave_size, code.data()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    options = parser.parse_args()
    sys.path.insert(0, str(ROOT / "tests"))
    disassembly = importlib.import_module("support.disassembly")
    decoded: dict[tuple[str, int], dict[object, object]] = defaultdict(dict)
    count = differed = 0
    for arch, lanes, code in code_objects(options.folders):
        decoded[arch, lanes] |= disassembly.decode(code, arch, lanes)
        count += 1
    for (arch, lanes), instructions in decoded.items():
        for theirs, ours, problem in disassembly.compare(instructions, arch, lanes):
            if problem:
                print(f"{arch}: {problem}: LLVM reads `{theirs}`, we read `{ours}`")
                differed += not (theirs and problem == f"the instruction `{theirs.split()[0]}` is not emulated")
    total = sum(map(len, decoded.values()))
    print(f"{count} code objects hold {total} different instructions, and {differed} are decoded wrongly.")
    sys.exit(differed > 0 or count == 0)


if __name__ == "__main__":
    main()
