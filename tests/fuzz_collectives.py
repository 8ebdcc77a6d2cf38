"""Runs seeded collectives of any type, block and target on the emulator, and judges them by NumPy.

python tests/fuzz_collectives.py 1000
"""

import argparse
import contextlib
import os
import random

from flydsl import runtime
from flydsl.runtime.sanitizer import sanitize
from flydsl.targets import TARGETS
from support import collectives as c


def draw(seed, wave):
    rng = random.Random(seed)
    pick = lambda *choices: rng.choice(choices)  # noqa: E731
    flip = lambda: pick(False, True)  # noqa: E731
    threads, count = pick(1, 2, 8, 32, 64, 64, 128, 192, 320, 512), pick(1, 1, 2, 3, 4, 5, 8)
    size, width = threads * count, pick(*(w for w in (1, 2, 4, 8, 16, 32, 64) if w <= min(wave, threads)))
    kind, whole = pick(*c.TYPES), pick(*(each for each in c.TYPES if each[0] != "f"))

    def some(most):
        return pick(None, None, 0, most, rng.randint(0, most), rng.randint(0, most))

    def case(family, *arguments, kind=kind, **options):
        tile = {"threads": threads, "count": count, "kind": kind, "seed": seed}
        return c.Case(family, *arguments, universal=rng.random() < 0.2, **tile, **options)

    def bits(kind, most=64):
        end = rng.randint(0, 8 * int(kind[1]))
        return rng.randint(max(0, end - most), end), end

    valid, prefix, ranking = some(size), flip(), pick("BASIC", "MEMOIZE", "MATCH", "MATCH_EARLY_COUNTS_ATOMIC_OR")
    orders = ("blocked_to_striped", "striped_to_blocked", "scatter_to_striped")
    more = ("blocked_to_warp_striped", "warp_striped_to_blocked", "scatter_to_blocked")
    more += ("scatter_to_striped_guarded", "scatter_to_striped_flagged")
    can_shuffle = count <= width and count in (1, 2, 4, 8)
    sort = {"pairs": flip(), "descending": flip()}
    return pick(
        case(c.transfer, pick(*c.BLOCK_TRANSFERS), valid=valid),
        case(c.transfer, pick(*c.BLOCK_TRANSFERS[:4]), width=width, valid=some(width * count)),
        case(c.exchange, pick(*orders, *more), pick("SHARED_MEMORY", "WARP_TIME_SLICING")),
        case(c.exchange, pick(*orders[: 3 - can_shuffle]), "SHUFFLE" if can_shuffle else "SHARED", width=width),
        case(c.warp_sort, "merge", width=width, pairs=flip(), custom=flip(), valid=some(width * count)),
        case(c.warp_sort, "bitonic", width=width, custom=flip(), valid=some(width * count)),
        case(c.warp_sort, "bitonic", kind=whole, width=width, pairs=True, valid=some(width * count)),
        case(c.merge_sort, valid=valid, fill=pick(None, 3), **sort),
        case(c.merge_sort, kind=whole, custom=True, valid=valid, **sort),
        case(c.radix_sort, bits=pick(None, bits(kind)), striped=flip(), **sort),
        case(
            c.radix_rank, ranking, bits(whole, (8 if threads > 8 else 4) if prefix else 64), flip(), prefix, kind=whole
        ),
        case(c.top_k, pick("MERGE", "AIR"), rng.randint(0, size if valid is None else valid), flip(), flip(), valid),
        case(c.histogram, "ATOMIC", rng.randint(1, 3 * threads), pick("i4", "u1", "i2", "i8", "f4", "f2")),
        case(c.run_length, rng.randint(1, 5), rng.randint(0, size), pick("i4", "u4", "i2", "i8"), flip()),
        case(c.shuffle, pick("up", "down", "offset", "rotate"), rng.randint(-2 * threads, 2 * threads), pick(None, 3)),
        case(c.difference, pick("left", "right"), pick(None, 3), valid, flip(), kind=whole),
        case(c.discontinuity, pick("heads", "tails", "heads_and_tails"), pick(None, 1), flip(), kind=whole),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options, failures = parser.parse_args(), 0
    os.environ["FLYDSL_RUNTIME_ENABLE_CACHE"] = "0"
    targets = list({target.family.name: target for target in TARGETS.values() if target.family.emulated}.values())
    for seed in range(options.first, options.first + options.count):
        target = random.Random(-seed).choice(targets)
        case = draw(seed, target.family.wave_size)
        try:
            # The sanitizer's marks change the code, so a third runs without.
            with runtime.emulate(target.arch), sanitize() if seed % 3 else contextlib.nullcontext():
                case.check(target.family.wave_size, lambda launcher, *arguments: launcher(*arguments))
        except Exception as error:  # noqa: BLE001 (it is counted and shown)
            failures += 1
            print(f"seed {seed}, {target.arch}, {case}:\n{type(error).__name__}: {str(error)[:600]}\n", flush=True)
    print(f"{failures} of {options.count} failed.")
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
