"""Compares flydsl.kernels with Triton: by counts on the emulator, and by time if there is a GPU. Linux only.

Triton gets, for each case and target, the setting that executes the fewest instructions. Every result of either side is
checked against NumPy. Exits with 1 if a goal is missed.
"""

import argparse
import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flydsl import codeobject, kernels, runtime
from flydsl.cli.text import table
from flydsl.runtime import arrays, bytecode, devices
from flydsl.runtime.abi import DTYPES
from flydsl.runtime.profile import profile

HERE = Path(__file__).resolve().parent
PEER = Path(os.environ.get("FLYDSL_PEER_PYTHON") or HERE.parent / ".pixi/envs/peer/bin/python")
ARCHS = ("gfx942", "gfx1100", "gfx1201")
# The tile and then the waves.
SQUARE = [(64, 64, 64, 4), (128, 128, 32, 4), (128, 128, 64, 4), (128, 128, 64, 8), (256, 128, 32, 8),
          (256, 128, 64, 8), (256, 256, 32, 8), (256, 256, 64, 8)]  # fmt: skip
THIN = [(16, 32, 128, 2), (16, 64, 64, 4), (16, 64, 128, 4), (16, 128, 64, 4), (16, 128, 128, 4), (16, 256, 64, 4),
        (32, 128, 64, 4)]  # fmt: skip
FLASH = [(64, 32, 4), (64, 64, 4), (128, 32, 4), (128, 64, 4), (128, 32, 8), (128, 64, 8), (256, 64, 8)]
ROWS = [(1, 1), (1, 2), (1, 4), (1, 8), (2, 1), (2, 4)]  # rows for each program


class Case(NamedTuple):
    title: str
    operation: str
    inputs: list[np.ndarray]
    options: dict
    reference: np.ndarray
    scalars: list  # Triton's arguments after the arrays
    settings: list[tuple[int, ...]]
    launch: Callable[..., tuple[dict, tuple[int, int]]]  # from a setting to Triton's constants and grid


def _random(*shapes):
    generator = np.random.default_rng(0)
    inputs = [generator.standard_normal(shape).astype(np.float16) for shape in shapes]
    return inputs, [each.astype(np.float64) for each in inputs]


def _softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def matmul_case(m, n, k, settings):
    def launch(rows, columns, depth):
        return {"M": rows, "N": columns, "K": depth, "B_ALONG_K": False}, (-(-m // rows) * -(-n // columns), 1)

    inputs, (a, b) = _random((m, k), (k, n))
    return Case(f"matmul {m}x{n}x{k}", "matmul", inputs, {}, a @ b, [m, n, k, k, n, n], settings, launch)


def attention_case(shape, causal):
    def launch(queries, keys):
        return {"QUERIES": queries, "KEYS": keys, "DIM": dim, "CAUSAL": causal}, (length // queries, batch * heads)

    (batch, heads, length, dim), (inputs, (q, k, v)) = shape, _random(shape, shape, shape)
    scores = np.where(np.tri(length, dtype=bool) | (not causal), q @ k.swapaxes(2, 3) / math.sqrt(dim), -np.inf)
    title, scalars = f"attention {'causal ' * causal}{shape}", [length, length * dim, dim, math.log2(math.e) / dim**0.5]
    return Case(title, "attention", inputs, {"causal": causal}, _softmax(scores) @ v, scalars, FLASH, launch)


def row_cases(rows, size):
    def launch(count):
        return {"ROWS": count, "SIZE": size}, (rows // count, 1)

    inputs, (x, weight) = _random((rows, size), size)
    normed = x / np.sqrt(np.mean(x * x, 1, keepdims=True) + 1e-6) * weight
    yield Case(f"softmax {rows}x{size}", "softmax", inputs[:1], {}, _softmax(x), [size, size], ROWS, launch)
    yield Case(f"rms_norm {rows}x{size}", "rms_norm", inputs, {}, normed, [size, size, 1e-6], ROWS, launch)


def all_cases():
    products = [matmul_case(512, 512, 512, SQUARE), matmul_case(16, 1024, 1024, THIN)]
    attentions = [attention_case((1, 4, 512, 64), False), attention_case((1, 2, 512, 128), True)]
    return [*products, *attentions, *row_cases(64, 4096)]


@contextlib.contextmanager
def triton_compiler():
    """Gives a function from a request to its answer. Triton keeps what it has compiled under build/."""
    variables = {"TRITON_CACHE_DIR": str(HERE.parent / "build" / "triton"), **os.environ}
    command, pipe = [PEER, "-E", HERE / "kernels_triton.py"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=variables, encoding="utf-8") as process:

        def ask(request):
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline() or sys.exit(f"error: Triton could not compile {request}"))

        yield ask


def triton_runner(ask, case, setting, device):
    """A function of the inputs and the output. None if the setting needs more LDS than there is."""
    (constants, grid), family = case.launch(*setting[:-1]), device.target.family
    request = {"kernel": case.operation, "arguments": [None] * (len(case.inputs) + 1) + case.scalars}
    request |= {"constants": constants, "arch": device.arch, "wave_size": family.wave_size}
    answer = ask(request | {"options": {"num_warps": setting[-1]}})
    if answer["lds_bytes"] > family.lds_bytes:
        return None
    code_object = bytes.fromhex(answer["code_object"])
    (kernel,) = codeobject.read_kernels(code_object).values()
    widths = [8 * each.size for each in kernel.args if not each.kind.startswith("hidden_")]
    program = bytecode.Assembler(len(widths))
    sizes = (*grid, 1, setting[-1] * family.wave_size, 1, 1, answer["lds_bytes"], 0)
    program.launch(kernel.name, [(64, program.constant(n)) for n in sizes], [(w, [at]) for at, w in enumerate(widths)])
    executable = runtime.Executable(code_object, program.to_bytes(), device.target)
    scalars = [DTYPES["f32" if isinstance(each, float) else "i32"].encode(each, "") for each in case.scalars]

    def run(*operands):
        views = [arrays.describe(each, f"operand {at}") for at, each in enumerate(operands)]
        slots = [view.address for view in views] + scalars
        executable.run(device, slots + [0] * (len(widths) - len(slots)), views)  # it has no use for scratch

    return run


def runners(ask, case, device):
    def ours(*operands):
        getattr(kernels, case.operation)(*operands[:-1], **case.options, out=operands[-1])

    theirs = {setting: triton_runner(ask, case, setting, device) for setting in case.settings}
    return ours, {setting: run for setting, run in theirs.items() if run}


def check(case, out):
    bound = 4e-3 * (np.abs(case.reference) + np.abs(case.reference).mean(-1, keepdims=True)) + 1e-7
    if not (np.abs(out - case.reference) <= bound).all():
        sys.exit(f"error: a wrong result for {case.title}")


def count(case, run):
    out = np.full(case.reference.shape, np.nan, np.float16)
    with profile() as launches:
        run(*case.inputs, out)
    check(case, out)
    return {
        "instructions": sum(sum(each.instructions.values()) for each in launches),
        "bytes": sum(each.global_bytes_read + each.global_bytes_written for each in launches),
        "conflicts": sum(each.lds_bank_conflicts for each in launches),
    }


def compare_counts(ask, case, arch):
    with runtime.emulate(arch) as device:
        ours, theirs = runners(ask, case, device)
        counts = {setting: count(case, run) for setting, run in theirs.items()}
        best = min(counts, key=lambda setting: counts[setting]["instructions"])
        tried = {" ".join(map(str, setting)): each for setting, each in counts.items()}
        return {
            "case": case.title,
            "arch": arch,
            "ours": count(case, ours),
            "triton": counts[best],
            "best": best,
            "tried": tried,
        }


def microseconds(case, run, gpu, calls=50):
    """The median of 5 rounds. It includes the host's share of a call, where that is the longer."""
    operands = [runtime.DeviceArray.from_numpy(each, gpu) for each in case.inputs]
    operands.append(runtime.DeviceArray(case.reference.shape, np.float16, gpu))
    run(*operands)
    check(case, operands[-1].numpy())
    rounds = []
    for _ in range(5):
        start = runtime.Event(gpu).record()
        for _ in range(calls):
            run(*operands)
        rounds.append(start.elapsed_time(runtime.Event(gpu).record()) * 1000 / calls)
    return statistics.median(rounds)


def compare_times(ask, case, gpu, calls):
    ours, theirs = runners(ask, case, gpu)
    fastest = min(microseconds(case, run, gpu, calls) for run in theirs.values())
    return {"case": case.title, "gpu": str(gpu), "ours": microseconds(case, ours, gpu, calls), "triton": fastest}


def summarise(counts):
    ratios = {
        name: statistics.geometric_mean(each["ours"][name] / each["triton"][name] for each in counts)
        for name in ("instructions", "bytes")
    }
    conflicts = sum(each["ours"]["conflicts"] for each in counts)
    fewest = [each["ours"]["bytes"] / min(tried["bytes"] for tried in each["tried"].values()) for each in counts]
    others = {"conflicts": conflicts, "bytes_against_fewest": statistics.geometric_mean(fewest)}
    return {**ratios, **others, "holds": max(ratios.values()) <= 1 and not conflicts}


def text(counts, summary, times):
    rows = [
        (
            "On the emulator",
            "",
            "instructions",
            "Triton",
            "ratio",
            "KiB",
            "Triton",
            "ratio",
            "conflicts",
            "Triton",
            "its setting",
        )
    ]
    for each in counts:
        (a, b), (c, d), conflicts = ((each["ours"][name], each["triton"][name]) for name in each["ours"])
        figures = (a, b, f"{a / b:.2f}", c // 1024, d // 1024, f"{c / d:.2f}", *conflicts)
        rows.append((each["case"], each["arch"], *figures, each["best"]))
    means = (f"{summary['instructions']:.3f}", "", "", f"{summary['bytes']:.3f}", summary["conflicts"], "")
    rows.append(("Geometric mean", "", "", "", *means, "holds" if summary["holds"] else "FALLS SHORT"))
    timed = [(each["case"], each["gpu"], f"{each['ours']:.1f}", f"{each['triton']:.1f}") for each in times]
    note = f"Against the settings that move the fewest bytes, our bytes are {summary['bytes_against_fewest']:.3f}."
    clock = table([("Microseconds", "", "ours", "Triton"), *timed]) if timed else "No GPU, so no times."
    return f"{table(rows)}\n{note}\n\n{clock}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the cases with one of these in their title")
    parser.add_argument("--arch", action="append", help=f"may be repeated; default: {', '.join(ARCHS)}")
    parser.add_argument("--calls", type=int, default=50, help="in each timed round on a GPU; default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print JSON, with every setting that was tried")
    options = parser.parse_args()
    cases = [case for case in all_cases() if any(word in case.title for word in options.words or [""])]
    if not cases:
        parser.error("no case has such a title")
    if not PEER.is_file():
        parser.error("Triton is not installed. Run `pixi install -e peer`, or set FLYDSL_PEER_PYTHON.")
    with triton_compiler() as ask:
        counts = [compare_counts(ask, case, arch) for case in cases for arch in options.arch or ARCHS]
        times = [compare_times(ask, case, gpu, options.calls) for gpu in devices.gpus()[:1] for case in cases]
    summary = summarise(counts)
    print(
        json.dumps({"summary": summary, "counts": counts, "times": times})
        if options.json
        else text(counts, summary, times)
    )
    return 0 if summary["holds"] else 1


if __name__ == "__main__":
    sys.exit(main())
