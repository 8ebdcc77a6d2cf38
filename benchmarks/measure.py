"""One side of the benchmark: imports torch, then takes each measurement in a fresh fork of itself.

It reads a JSON request on each line of its input, and answers with one line.
"""

import ctypes
import dataclasses
import importlib
import json
import os
import resource
import sys
import time
import traceback
from pathlib import Path

import torch

DIALECTS = ("arith", "gpu", "llvm", "math", "memref", "rocdl", "scf", "vector")
CALLS, BATCHES = 20_000, 9
SECONDS_OF_SLOW_CALLS = 0.05


def children():
    lists = Path("/proc/self/task").glob("*/children")
    return [Path("/proc", pid) for each in lists for pid in each.read_text(encoding="ascii").split()]


def cpu_seconds():
    """Of this process, and of all that it has started, whether they have ended or not."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    total = time.process_time() + ended.ru_utime + ended.ru_stime
    for child in children():
        total += sum(int(each.read_text(encoding="ascii").split()[0]) for each in child.glob("task/*/schedstat")) / 1e9
        fields = (child / "stat").read_text(encoding="ascii").rpartition(")")[2].split()
        total += (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    return total


def mebibytes(process, field):
    return int((process / "status").read_text(encoding="ascii").partition(field + ":")[2].split()[0]) / 1024


class Clock:
    def __init__(self):
        self.cpu, self.wall = cpu_seconds(), time.perf_counter()

    def read(self):
        return {"seconds": time.perf_counter() - self.wall, "cpu_seconds": cpu_seconds() - self.cpu}


def import_flydsl(request):
    flyc = importlib.import_module("flydsl.compiler")
    importlib.import_module("flydsl.expr")
    if request["side"] == "ours" and "FLYDSL_HIP_LIBRARY" in os.environ:
        # No GPU holds these tensors. Upstream does not ask, and we are told that GPU 0 does.
        importlib.import_module("flydsl.runtime.arrays").decorate_torch_reader(
            lambda read: lambda tensor, name: dataclasses.replace(read(tensor, name), gpu=0)
        )
    return flyc


def prepare(name):
    """Import a source. Return what it prepares, and how long the making of its tensors took."""
    torch.manual_seed(0)
    module = importlib.import_module(name)
    clock = Clock()
    return module.prepare(), clock.read()


def first_call(name, clock):
    (launcher, arguments, *_), aside = prepare(name)
    launcher(*arguments)
    return {key: value - aside[key] for key, value in clock.read().items()}


def import_compiler(request):
    """Each side imports another share of MLIR's builders only when a source asks. That is no part of a compile."""
    import_flydsl(request)
    for name in ("expr.rocdl", *(f"_mlir.dialects.{each}" for each in DIALECTS)):
        importlib.import_module(f"flydsl.{name}")


def compile_first(request):
    before = mebibytes(Path("/proc/self"), "VmRSS")
    import_compiler(request)
    times = first_call(request["source"], Clock())
    peaks = [mebibytes(each, "VmHWM") for each in (Path("/proc/self"), *children())]
    return times | {"mebibytes": sum(peaks) - before}


def compile_later(request):
    import_compiler(request)
    first_call("sources._nothing", Clock())
    return first_call(request["source"], Clock())


def first_result(request):
    """The launches are counted, so that a side cannot be quick by doing nothing."""
    launches = []
    observer = ctypes.CFUNCTYPE(None)(lambda: launches.append(1))
    ctypes.CDLL(os.environ["FLYDSL_HIP_LIBRARY"]).standInObserve(observer)
    clock = Clock()
    import_flydsl(request)
    times = first_call(request["source"], clock)
    assert launches, "nothing was launched"
    return times


def seconds_per_call(function, arguments):
    function(*arguments)
    start = time.process_time()
    function(*arguments)
    count = max(3, min(CALLS, int(SECONDS_OF_SLOW_CALLS / max(time.process_time() - start, 1e-9))))
    batches = []
    for _ in range(BATCHES):
        start = time.process_time()
        for _ in range(count):
            function(*arguments)
        batches.append((time.process_time() - start) / count)
    return sorted(batches)[BATCHES // 2]


def calls(request):
    flyc = import_flydsl(request)
    (launcher, arguments, *_), _ = prepare(request["source"])
    arguments = (*arguments, 0)  # the stream
    compiled = flyc.compile(launcher, *arguments)
    return {"compiled": seconds_per_call(compiled, arguments), "ordinary": seconds_per_call(launcher, arguments)}


def library_calls(request):
    import_flydsl(request)
    return importlib.import_module("library_calls").measure()


def triton_compile(request):
    sources = importlib.import_module("triton_sources")
    clock = Clock()
    sources.build(request["source"].rpartition(".")[2], os.environ["FLYDSL_GPU_ARCH"])
    return clock.read()


def answer(request):
    os.environ.update(request["environment"])
    sys.path[:0] = request["path"]
    module, _, name = request["measure"].rpartition(".")
    try:
        return (getattr(importlib.import_module(module), name) if module else globals()[name])(request)
    except Exception:  # noqa: BLE001 (the other side of the pipe reports it)
        return {"error": traceback.format_exc()}


def main():
    answers = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    torch.set_num_threads(1)
    while line := sys.stdin.readline():
        if (child := os.fork()) == 0:
            print(json.dumps(answer(json.loads(line))), file=answers, flush=True)
            if pool := sys.modules.get("flydsl.toolchain.pool"):
                pool.shared().stop_idle()
            os._exit(0)
        if status := os.waitpid(child, 0)[1]:
            print(json.dumps({"error": f"the process ended with status {status}"}), file=answers, flush=True)


if __name__ == "__main__":
    main()
