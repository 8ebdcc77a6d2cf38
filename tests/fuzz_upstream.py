"""Runs generated programs here and under upstream FlyDSL, both on the emulator, and prints where they differ."""

import argparse
import os
import sys
import warnings
from collections import Counter
from pathlib import Path

from support.oracle.judge import differences
from support.oracle.programs import TOPICS, program
from support.oracle.sides import Ours, Upstream

CHUNK = 500


def main():
    topics = {topic.__name__.removeprefix("of_"): topic for topic in TOPICS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="how many programs")
    parser.add_argument("--first", type=int, default=0, help="the first seed; default: %(default)s")
    parser.add_argument("--topic", choices=topics, help="generate only programs of this kind")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep upstream's answers")
    parser.add_argument("--show", action="store_true", help="print each program that differs, or that upstream refuses")
    options = parser.parse_args()
    os.environ.update(FLYDSL_EMULATOR_TIMEOUT="20", FLYDSL_RUNTIME_ENABLE_CACHE="0")
    warnings.simplefilter("error", UserWarning)  # no program gives cause for one
    tally, seeds = Counter(), range(options.first, options.first + options.count)
    with Upstream("gfx942", options.cache) as upstream:
        for start in range(0, len(seeds), CHUNK):
            programs = {seed: program(seed, topics.get(options.topic)) for seed in seeds[start : start + CHUNK]}
            theirs = upstream.answers(list(programs.values()))
            ours = Ours("gfx942").answers([each for each in programs.values() if "error" not in theirs[each]])
            for seed, each in programs.items():
                refusal, found = theirs[each].get("error"), list(differences(each, ours.get(each), theirs[each]))
                tally["refused by upstream" if refusal else "differ" if found else "agree"] += 1
                for result in theirs[each].get("kept", ()):
                    tally["results that upstream refused" if "error" in result else "results compared"] += 1
                if found or (refusal and options.show):
                    lines = [f"upstream: {refusal}"] if refusal else found
                    print(f"seed {seed}:", *[each.hints, each.text] * options.show, *lines, "", sep="\n", flush=True)
    print(f"{len(seeds)} programs", *(f"{count:7} {name}" for name, count in sorted(tally.items())), sep="\n")
    return 1 if tally["differ"] else 0


if __name__ == "__main__":
    sys.exit(main())
