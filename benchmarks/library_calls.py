"""What the host spends on a call of the kernel library, against a HIP library that does nothing. measure.py runs it."""

import ctypes
import os
import statistics
import time
import timeit

import torch
from sources import add

import flydsl.compiler as flyc
from flash_attn import flash_attn_func
from flydsl import kernels

CALLS, BATCHES, SHORTEST = 1000, 9, 1024
COMPILED, ATTENTION = "flyc.compile", "attention"
STATEMENTS = {
    COMPILED: "compiled(a, b, c, 0)",
    "softmax": "kernels.softmax(x, out=y)",
    "rms_norm": "kernels.rms_norm(x, weight, out=y)",
    "layer_norm": "kernels.layer_norm(x, weight, weight, out=y)",
    "rope": "kernels.rope(q, angles, angles, out=out)",
    "matmul": "kernels.matmul(x, w, out=y)",
    "matmul of one row": "kernels.matmul(weight, w, out=row)",
    ATTENTION: "kernels.attention(q, k, v, True, out=out)",
    "decoding": "kernels.attention(token, keys, values, lengths=2000, out=answer)",
}
FLASH = "flash_attn_func"
# Steps of a generation, for the length `n`. Each is timed with one length throughout, and with a new one in each call.
STEPS = {
    "lengths=n": ("kernels.attention(token, keys, values, lengths=each, out=answer)", lambda cache, n: n),
    "a slice of the cache": ("kernels.attention(token, each, each, out=answer)", lambda cache, n: cache[:, :, :n]),
    "a longer copy of it": (
        "kernels.attention(token, each, each, out=answer)",
        lambda cache, n: cache.view(-1)[: 8 * n * 128].view(1, 8, n, 128),
    ),
}


def operands():
    shapes = {
        "x y": (512, 4096),
        "w": (4096, 4096),
        "weight row": (4096,),
        "q k v out": (1, 32, 512, 128),
        "angles": (512, 64),
        "fq fk fv": (1, 512, 32, 128),
        "token answer": (1, 32, 1, 128),
        "keys values": (1, 8, SHORTEST + CALLS * BATCHES, 128),
    }
    found = {name: torch.empty(shape, dtype=torch.half) for names, shape in shapes.items() for name in names.split()}
    launcher, (a, b, c), *_ = add.prepare()
    functions = {"kernels": kernels, FLASH: flash_attn_func, "compiled": flyc.compile(launcher, a, b, c, 0)}
    return {**found, **functions, "a": a, "b": b, "c": c}


def launches_of(timer):
    """Of a call, once it is compiled and has its shortcut."""
    timer.timeit(3)
    library, launches = ctypes.CDLL(os.environ["FLYDSL_HIP_LIBRARY"]), []
    observer = ctypes.CFUNCTYPE(None)(lambda: launches.append(1))
    library.standInObserve(observer)
    timer.timeit(1)
    library.standInObserve(None)
    assert launches, "nothing was launched"
    return len(launches)


def generation(statement, make, names):
    """The mean, not the median, so that what is done only for some of the new lengths counts."""
    timer = timeit.Timer(f"for each in steps: {statement}", timer=time.process_time, globals=names)
    names["steps"], totals = [make(names["keys"], SHORTEST - 1)], {"new": 0, "repeated": 0}
    launches_of(timer)
    for start in range(SHORTEST, SHORTEST + CALLS * BATCHES, CALLS):
        for kind, lengths in (("new", range(start, start + CALLS)), ("repeated", [start] * CALLS)):
            names["steps"] = [make(names["keys"], n) for n in lengths]
            totals[kind] += timer.timeit(1) / (CALLS * BATCHES)
    return totals


@torch.no_grad()
def measure():
    """Seconds of CPU time for each call."""
    names, statements = operands(), {**STATEMENTS, FLASH: "flash_attn_func(fq, fk, fv, causal=True)"}
    timers = {name: timeit.Timer(text, timer=time.process_time, globals=names) for name, text in statements.items()}
    launches = {name: launches_of(timer) for name, timer in timers.items()}
    batches = [{name: timer.timeit(CALLS) / CALLS for name, timer in timers.items()} for _ in range(BATCHES)]
    seconds = {name: statistics.median(batch[name] for batch in batches) for name in timers}
    rows = {}
    for name in [*STATEMENTS][1:]:
        title = f"{name} with out=, against {launches[name]} x {COMPILED}"
        rows[title] = (seconds[name], launches[name] * seconds[COMPILED], 3)
    for name, step in STEPS.items():
        rows[f"a new length as {name}, against a repeated one"] = (*generation(*step, names).values(), 1.5)
    rows[f"{FLASH}, against attention with out="] = (seconds[FLASH], seconds[ATTENTION], 3)
    return {
        title: {"seconds": ours, "against": other, "ratio": ours / other, "goal": goal}
        for title, (ours, other, goal) in rows.items()
    }
