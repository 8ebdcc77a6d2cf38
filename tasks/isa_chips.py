"""Write the table of targets as C++ for the emulator. CMake runs this, before the package is installed."""

import runpy
import sys
from pathlib import Path


def main(table: str, output: str) -> None:
    rows = [
        f'{{"{target.arch}", "{family.name}", {family.generation}, {family.wave_size}, {family.lds_bytes}, '
        f"{target.elf_machine:#x}, {str(family.fp8 == 'fnuz').lower()}, {str(family.emulated).lower()}}},\n"
        for target in runpy.run_path(table)["TARGETS"].values()
        for family in [target.family]
    ]
    Path(output).write_text("".join(rows), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
