"""Times the trace of generated kernels at two lengths, to show that ten times the code takes ten times as long."""

import argparse
import json
import os
import runpy
import statistics
import tempfile
import time
from pathlib import Path

from flydsl import aot
from flydsl.cli.text import table
from flydsl.targets import TARGETS

SHORT, LONG = 200, 2000
PROGRAM = """
import flydsl.compiler as flyc
import flydsl.expr as fx

@flyc.kernel
def kernel(x: fx.Tensor):
    t = fx.thread_idx.x
{body}

@flyc.jit
def launch(x: fx.Tensor):
    kernel(x).launch(grid=1, block=64)
"""
# Statements that are written out for each `i`, and loops that unroll `n` times.
WRITTEN_OUT = {
    "arithmetic": "v{i} = x[{i}] * 3 + t\nx[{i}] = v{i}\n",
    "branches": "v{i} = x[{i}]\nif v{i} > t:\n    v{i} = v{i} * 3\nx[{i}] = v{i}\n",
    "conditional expressions": "x[{i}] = x[{i}] + (1 if t > {i} else 2)\n",
    "loops": "v{i} = x[{i}]\nfor j in range(t):\n    v{i} = v{i} * 3\nx[{i}] = v{i}\n",
}
UNROLLED = {
    "an unrolled branch": "for i in fx.range_constexpr({n}):\n    if x[i] > t:\n        x[i] = t\n",
    "a list through an unrolled branch": (
        "a = [x[i] for i in range({n})]\nfor i in fx.range_constexpr({n}):\n    if a[i] > t:\n        a[i] = a[i] * 3\n"
        "    x[i] = a[i]\n"
    ),
}


def seconds(kind, length):
    written = (WRITTEN_OUT[kind].format(i=i) for i in range(length))
    text = UNROLLED[kind].format(n=length) if kind in UNROLLED else "".join(written)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "generated.py")
        file.write_text(PROGRAM.format(body="".join(f"    {line}\n" for line in text.splitlines())), encoding="utf-8")
        os.utime(file, (0, 0))
        chosen = aot.building.specialise(runpy.run_path(str(file))["launch"], "i32[?]")
        start = time.process_time()
        chosen.trace(TARGETS["gfx942"])
        return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args()
    results = {
        kind: {
            length: statistics.median(seconds(kind, length) for _ in range(options.runs)) for length in (SHORT, LONG)
        }
        for kind in WRITTEN_OUT | UNROLLED
    }
    rows = [
        (kind, f"{times[SHORT] * 1e3:.0f}", f"{times[LONG] * 1e3:.0f}", f"{times[LONG] / times[SHORT]:.1f}")
        for kind, times in results.items()
    ]
    print(json.dumps(results) if options.json else table([("Trace (ms of CPU time)", SHORT, LONG, "ratio"), *rows]))


if __name__ == "__main__":
    main()
