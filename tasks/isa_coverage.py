"""Print, for each family, how many of the opcodes that LLVM decodes the emulator implements."""

import argparse
import re

from flydsl.runtime.sanitizer import ask_emulator
from flydsl.targets import TARGETS

# Graphics instructions. The image, export and interpolation formats are not in the tables at all.
LEFT_OUT = re.compile(r"v_(interp|cube|mullit|screen)|ds_bvh|s_endpgm_ordered")


def coverage() -> dict[str, tuple[int, list[str]]]:
    """For each family: the number of opcodes that count, and the mnemonic of each one that is missing."""
    families = {}
    for family, arch in {target.family: target.arch for target in TARGETS.values() if target.family.emulated}.items():
        rows = [line.split() for line in ask_emulator("emuOpcodes", arch.encode()).splitlines()]
        counted = [(name, emulated) for name, emulated in rows if not LEFT_OUT.match(name)]
        families[family.title] = len(counted), [name for name, emulated in counted if emulated == "0"]
    return families


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--missing", action="store_true", help="also name the opcodes that are not implemented")
    with_names = parser.parse_args().missing
    for title, (total, missing) in coverage().items():
        print(f"{title:<11}{total - len(missing):>5} of {total:>4}  {1 - len(missing) / total:.1%}")
        if with_names:
            print("   ", *missing)


if __name__ == "__main__":
    main()
