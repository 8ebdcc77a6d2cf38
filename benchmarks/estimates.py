"""Estimates the library's time on some cards, beside Triton's best setting or beside what the bytes alone take.

Nothing here is measured: docs/timing.md gives the model's error. Linux only. Exits with 1 if a goal is missed.
"""

import argparse
import functools
import itertools
import json
import math
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from flydsl import kernels, runtime
from flydsl.cli.text import table
from flydsl.runtime.timing import EstimateError, LaunchEstimate, estimate
from flydsl.targets.cards import Card, get_card
from kernels import FLASH, PEER, Case, triton_compiler, triton_runner

# With the bandwidth that its maker states, in GB/s.
CARDS = {"RX 7900 XTX": 960, "RX 9070 XT": 640, "Radeon 8060S": 256, "MI300X": 5300}
WITHOUT_GOALS = "MI300X"
# The tile and then the waves.
PRODUCTS = [(64, 64, 64, 4), (128, 64, 64, 4), (128, 128, 32, 4), (128, 128, 64, 4), (128, 128, 64, 8),
            (256, 128, 32, 8), (256, 128, 64, 8), (256, 256, 32, 8)]  # fmt: skip
GRADIENTS = [(64, 16, 4), (64, 32, 4), (128, 16, 8), (128, 32, 8), (128, 32, 4)]
TOKENS = 16384  # of an attention case, in each of 4 heads
ALIGNMENT = 4096  # bytes
# For each group: the geometric mean and the least of our speed over the other side's.
GOALS = {"GEMM": (1.1, 0.95), "attention": (1.2, 1.0), "bytes": (0.8, 0.8)}


class Work(NamedTuple):
    group: str
    title: str
    ours: Callable[[], Callable[[], object]]  # prepares the call
    triton: Sequence[Case] = ()  # its launches, each of which gets its own best setting
    bytes: int = 0  # that must be moved, where Triton is not the measure


def blank(*shape: int) -> np.ndarray:
    """Zeros that start where a GPU's allocator would put them. NumPy's own start in the middle of a cache line."""
    size = 2 * math.prod(shape)
    room = np.zeros(size + ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % ALIGNMENT :][:size].view(np.float16).reshape(shape)


def calling(
    function: Callable[..., object], *inputs: np.ndarray, **options: object
) -> Callable[[], Callable[[], object]]:
    return lambda: functools.partial(function, *inputs, **options)


def product(m: int, n: int, k: int, *, is_linear: bool) -> Work:
    """A linear layer's weight lies along k."""

    def launch(rows: int, columns: int, depth: int) -> tuple[dict[str, int], tuple[int, int]]:
        return {"M": rows, "N": columns, "K": depth, "B_ALONG_K": is_linear}, (-(-m // rows) * -(-n // columns), 1)

    a, b, out = blank(m, k), blank(n, k).T if is_linear else blank(k, n), blank(m, n)
    case = Case("", "matmul", [a, b], {}, out, [m, n, k, k, k if is_linear else n, n], PRODUCTS, launch)
    return Work(
        "GEMM", f"{'linear' if is_linear else 'matmul'} {m}x{n}x{k}", calling(kernels.matmul, a, b, out=out), [case]
    )


def attention(length: int, dim: int, *, causal: bool) -> Iterator[Work]:
    shape, factor = (TOKENS // length, 4, length, dim), math.log2(math.e) / dim**0.5
    heads, title = shape[0] * shape[1], f"{'causal ' * causal}{shape}"

    def forward(queries: int, keys: int) -> tuple[dict[str, int], tuple[int, int]]:
        return {"QUERIES": queries, "KEYS": keys, "DIM": dim, "CAUSAL": causal}, (length // queries, heads)

    def backward(rows: int, step: int, *, of_keys: bool) -> tuple[dict[str, int], tuple[int, int]]:
        return {"ROWS": rows, "STEP": step, "DIM": dim, "CAUSAL": causal, "OF_KEYS": of_keys}, (length // rows, heads)

    def our_backward() -> Callable[[], object]:
        operands = [torch.from_numpy(each).requires_grad_() for each in inputs]
        out = kernels.attention(*operands, causal=causal)
        return functools.partial(torch.autograd.grad, out, operands, torch.from_numpy(blank(*shape)))

    *inputs, out = (blank(*shape) for _ in range(4))
    case = Case("", "attention", inputs, {}, out, [length, length * dim, dim, factor], FLASH, forward)
    yield Work("attention", f"forward {title}", calling(kernels.attention, *inputs, causal=causal, out=out), [case])
    operands = [*inputs, blank(*shape), blank(heads, 2 * length), blank(heads, 2 * length), blank(*shape)]
    cases = [
        Case("", "gradients", operands, {}, out, [length, factor], GRADIENTS, functools.partial(backward, of_keys=each))
        for each in (False, True)
    ]
    yield Work("attention", f"backward {title}", our_backward, cases)


def moving_bytes() -> Iterator[Work]:
    """Each is larger than any Infinity Cache but the MI300X's."""

    def work(title: str, function: Callable[..., object], *inputs: np.ndarray, out: np.ndarray) -> Work:
        size = sum(each.nbytes for each in (*inputs, out))
        return Work("bytes", title, calling(function, *inputs, out=out), bytes=size)

    for batch, length in ((1, 32768), (16, 2048)):
        q, k, v = blank(batch, 32, 1, 128), blank(batch, 8, length, 128), blank(batch, 8, length, 128)
        yield work(f"decoding {batch} x {length} keys", kernels.attention, q, k, v, out=blank(*q.shape))
    for m, n, k in ((1, 14336, 4096), (16, 14336, 4096), (1, 4096, 14336), (16, 4096, 14336)):
        yield work(f"linear {m}x{n}x{k}", kernels.matmul, blank(m, k), blank(n, k).T, out=blank(m, n))
    yield work("matmul 8x4096x14336", kernels.matmul, blank(8, 14336), blank(14336, 4096), out=blank(8, 4096))
    x, out = blank(8192, 4096), blank(8192, 4096)
    yield work("softmax 8192x4096", kernels.softmax, x, out=out)
    yield work("rms_norm 8192x4096", kernels.rms_norm, x, blank(4096), out=out)
    yield work("layer_norm 8192x4096", kernels.layer_norm, x, blank(4096), blank(4096), out=out)
    shape, angles = (1, 32, 8192, 128), (blank(8192, 64), blank(8192, 64))
    yield work(f"rope {shape}", kernels.rope, x.reshape(shape), *angles, out=out.reshape(shape))


def all_work() -> Iterator[Work]:
    yield from (product(size, size, size, is_linear=False) for size in (1024, 2048, 4096, 8192))
    yield from (product(*sizes, is_linear=True) for sizes in ((512, 4096, 4096), (2048, 14336, 4096), (8192,) * 3))
    for length, dim, causal in itertools.product((512, 16384), (64, 128), (False, True)):
        yield from attention(length, dim, causal=causal)
    yield from moving_bytes()


def launches_of(prepare: Callable[[], Callable[[], object]], card: Card) -> list[LaunchEstimate]:
    with estimate(card) as launches:
        call = prepare()
        launches.clear()
        call()
    return launches


def tritons_best(ask: Callable[[dict], dict], case: Case, card: Card) -> float:
    times = []
    with runtime.emulate(card.arch) as device:
        for run in filter(None, (triton_runner(ask, case, setting, device) for setting in case.settings)):
            try:
                times.append(launches_of(calling(run, *case.inputs, case.reference), card)[0].microseconds)
            except EstimateError as error:
                print(f"passing over a setting of Triton's: {error}", file=sys.stderr)
    return min(times)


class Row(NamedTuple):
    group: str
    title: str
    ours: float  # estimated microseconds
    other: float
    bottleneck: str  # of our longest launch


def compare(ask: Callable[[dict], dict], work: Work, card: Card, known: dict[str, list[dict]]) -> Row:
    ours = launches_of(work.ours, card)
    earlier = [row["other"] for row in known.get(card.name, ()) if row["title"] == work.title]
    if work.triton and earlier:
        (other,) = earlier
    elif work.triton:
        other = sum(tritons_best(ask, case, card) for case in work.triton)
    else:
        other = work.bytes / CARDS[card.name] / 1000 + len(ours) * card.launch_microseconds
    longest = max(ours, key=lambda each: each.microseconds)
    return Row(work.group, work.title, sum(each.microseconds for each in ours), other, longest.bottleneck)


def summaries(rows: Sequence[Row]) -> Iterator[tuple[str, float, float, bool]]:
    """For each group: the geometric mean and the least of our speed, and whether they reach the goal."""
    for group, (goal, floor) in GOALS.items():
        if speeds := [row.other / row.ours for row in rows if row.group == group]:
            mean = statistics.geometric_mean(speeds)
            yield group, mean, min(speeds), mean >= goal and min(speeds) >= floor


def text(card: Card, rows: Sequence[Row]) -> str:
    lines = [(f"Estimates for the {card.name}", "ours, us", "Triton, or the bytes", "our speed", "bottleneck")]
    for _, title, ours, other, bottleneck in rows:
        lines.append((title, f"{ours:,.0f}", f"{other:,.0f}", f"{other / ours:.2f}", bottleneck))
    for group, mean, least, holds in summaries(rows):
        verdict = "" if card.name == WITHOUT_GOALS else "holds" if holds else "FALLS SHORT"
        lines.append((f"{group}: mean, and least", "", "", f"{mean:.2f}, {least:.2f}", verdict))
    return table(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the work with one of these in its title or group")
    parser.add_argument("--card", action="append", choices=CARDS, help="may be repeated; default: all")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--reuse", type=Path, metavar="FILE", help="take Triton's times from an earlier run's JSON")
    options = parser.parse_args()
    known = json.loads(options.reuse.read_text(encoding="utf-8")) if options.reuse else {}
    chosen = [each for each in all_work() if any(word in each.group + each.title for word in options.words or [""])]
    if not chosen:
        parser.error("no work has such a title")
    if not PEER.is_file():
        parser.error("Triton is not installed. Run `pixi install -e peer`, or set FLYDSL_PEER_PYTHON.")
    results = {}
    with triton_compiler() as ask:
        for card in map(get_card, options.card or CARDS):
            results[card.name] = rows = [compare(ask, work, card, known) for work in chosen]
            if not options.json:
                print(text(card, rows), end="\n\n", flush=True)
    if options.json:
        print(json.dumps({name: [row._asdict() for row in rows] for name, rows in results.items()}))
    verdicts = [each for name, rows in results.items() if name != WITHOUT_GOALS for *_, each in summaries(rows)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
