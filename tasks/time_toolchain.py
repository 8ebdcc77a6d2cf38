"""Time the toolchain alone, from MLIR text to code object."""

import statistics
import time

from flydsl import toolchain
from flydsl.targets import TARGETS
from flydsl.toolchain import pool

REPEATS = 21
KIND = "vector<4xf32>"


def unrolled(operation: str, steps: int) -> str:
    """Return a kernel whose threads each load `steps` vectors, apply `operation` to each, and store it."""
    body = "".join(
        f"""%at{n} = llvm.getelementptr %row[{256 * n}] : (!llvm.ptr<1>) -> !llvm.ptr<1>, {KIND}
        %in{n} = llvm.load %at{n} : !llvm.ptr<1> -> {KIND}
        %out{n} = {operation.replace("$", f"%in{n}")} : {KIND}
        llvm.store %out{n}, %at{n} : {KIND}, !llvm.ptr<1>
        """
        for n in range(steps)
    )
    return f"""gpu.module @m {{ gpu.func @k(%p: !llvm.ptr<1>) kernel {{
        %thread = rocdl.workitem.id.x : i32
        %row = llvm.getelementptr %p[%thread] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, {KIND}
        {body} gpu.return }} }}"""


def main() -> None:
    small = unrolled("arith.addf $, $", 1)
    cases = {
        "one addition, starting a worker": (small, True),
        "one addition": (small, False),
        "one tanh, from the device library": (unrolled("math.tanh $", 1), False),
        "100 loads, additions and stores": (unrolled("arith.addf $, $", 100), False),
    }
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(REPEATS):
        for name, (text, is_cold) in cases.items():
            if is_cold:
                pool.shared().stop_idle()
            start = time.perf_counter()
            toolchain.compile_module(text, TARGETS["gfx942"])
            times[name].append(1000 * (time.perf_counter() - start))
    for name, each in times.items():
        print(f"{name:36} best {min(each):4.0f} ms, median {statistics.median(each):4.0f} ms")


if __name__ == "__main__":
    main()
