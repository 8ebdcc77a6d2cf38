"""Compile random C programs for the host and for each emulated family, and compare their results."""

import argparse
import importlib
import sys

from common import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many programs")
    parser.add_argument("--families", type=int, default=2, help="on how many families, in turn, each one runs")
    parser.add_argument("--arch", action="append", help="run each one on this chip instead; may be repeated")
    options = parser.parse_args()
    sys.path.insert(0, str(ROOT / "tests"))
    programs = importlib.import_module("support.emulator.random_programs")
    archs = options.arch or importlib.import_module("support.families").FAMILIES
    turns = len(archs) if options.arch else options.families
    agreed = differed = uncompiled = 0
    mnemonics: set[str] = set()
    for seed in range(options.first, options.first + options.count):
        expected = programs.on_host(seed)
        for turn in range(turns):
            arch = archs[(seed // len(programs.LEVELS) * turns + turn) % len(archs)]
            try:
                mnemonics |= programs.check(seed, arch, expected)
                agreed += 1
            except (AssertionError, programs.hip.HipError) as error:
                print(f"seed {seed}, {arch}: {error}", flush=True)
                differed += 1
            except RuntimeError as error:
                print(f"seed {seed}, {arch}: {' '.join(str(error).splitlines()[:2])}", flush=True)
                uncompiled += 1
    print(f"{agreed} runs agreed, {differed} differed, and clang failed on {uncompiled}; {len(mnemonics)} mnemonics.")
    sys.exit(differed > 0 or uncompiled > agreed / 10)


if __name__ == "__main__":
    main()
