"""Ratios, and whether each goal is met. A ratio is our figure over upstream's, so lower is better."""

import statistics
from typing import NamedTuple

from flydsl.cli.text import table


class Row(NamedTuple):
    title: str
    measure: str
    figure: str
    unit: str
    mean_at_most: float | None = None
    each_at_most: float | None = None
    against: str | None = None  # upstream's figure, if it is another


VERDICTS = {True: "holds", False: "FALLS SHORT", None: ""}
SCALES = {"ms": 1e3, "us": 1e6}
ROWS = (
    Row("Cold compile, a process's first", "compile_first", "seconds", "ms", 0.55, 1.1),
    Row("  in CPU time", "compile_first", "cpu_seconds", "ms", 0.55, 1.1),
    Row("Cold compile, a later one", "compile_later", "seconds", "ms", 0.55, 1.1),
    Row("  in CPU time", "compile_later", "cpu_seconds", "ms", 0.55, 1.1),
    Row("First result, cache empty", "start_empty", "seconds", "ms", 1),
    Row("  in CPU time", "start_empty", "cpu_seconds", "ms", 1),
    Row("First result, cache warm", "start_warm", "seconds", "ms", 1 / 2),
    Row("  in CPU time", "start_warm", "cpu_seconds", "ms", 1 / 2),
    Row("Call of a flyc.compile result", "call", "compiled", "us", 1),
    Row("Ordinary call, against upstream's compiled", "call", "ordinary", "us", 2, against="compiled"),
    Row("Ordinary call", "call", "ordinary", "us"),
    Row("Instructions executed", "code", "instructions", "", 1, 1.05),
    Row("Peak memory of a compile", "compile_first", "mebibytes", "MiB"),
)


def _pairs(results, row):
    return {
        label: (sides["ours"][row.figure], sides["upstream"][row.against or row.figure])
        for label, sides in results.get(row.measure, {}).items()
    }


def _worse_resources(results):
    return [
        label
        for label, sides in results["code"].items()
        if sides["ours"]["spills"] > sides["upstream"]["spills"]
        or sides["ours"]["occupancy"] < sides["upstream"]["occupancy"]
    ]


def _resources(results):
    names, worse = ("vgprs", "spills", "occupancy"), _worse_resources(results)
    rows = [
        (label, *(f"{sides['ours'][name]} / {sides['upstream'][name]}" for name in names), "WORSE" * (label in worse))
        for label, sides in results["code"].items()
    ]
    return table([("Resources (ours / upstream)", *names, ""), *rows])


def _library(results):
    lines = [("The kernel library, in CPU time (us)", "call", "against", "ratio", "goal", "")]
    for label, sides in results["library"].items():
        seconds, against, ratio, goal = (sides["ours"][name] for name in ("seconds", "against", "ratio", "goal"))
        times = (_number(seconds, "us"), _number(against, "us"))
        lines.append((label, *times, f"{ratio:.2f}", f"{goal:.2f}", VERDICTS[ratio <= goal]))
    return table(lines)


def summarise(results):
    summary = []
    for row in ROWS:
        if not (pairs := _pairs(results, row)):
            continue
        ratios = {label: ours / theirs for label, (ours, theirs) in pairs.items()}
        mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.get)
        ours, theirs = (statistics.geometric_mean(each) for each in zip(*pairs.values(), strict=True))
        holds = row.mean_at_most and mean <= row.mean_at_most and ratios[worst] <= (row.each_at_most or float("inf"))
        if row.measure == "code":
            holds = holds and not _worse_resources(results)
        figures = {"ours": ours, "upstream": theirs, "ratio": mean, "worst": worst, "worst_ratio": ratios[worst]}
        summary.append({**row._asdict(), **figures, "holds": holds})
    return summary


def _number(value, unit):
    return f"{value * SCALES.get(unit, 1):.{2 if unit == 'us' else 0}f}"


def _details(results, row):
    lines = [(f"{row.title} ({row.unit})" if row.unit else row.title, "ours", "upstream", "ratio", "Triton")]
    for label, (ours, theirs) in _pairs(results, row).items():
        triton = results[row.measure][label].get("triton", {}).get(row.figure)
        numbers = (_number(ours, row.unit), _number(theirs, row.unit), f"{ours / theirs:.2f}")
        lines.append((label, *numbers, _number(triton, row.unit) if triton else ""))
    return table(lines if any(line[-1] for line in lines[1:]) else [line[:-1] for line in lines])


def text(results, summary):
    detailed = [row for row in ROWS if row.measure in results and row.measure != "call" and row.figure != "cpu_seconds"]
    lines = [("Geometric mean", "ours", "upstream", "ratio", "worst", "goal", "")]
    for each in summary:
        limits = [f"{each[name]:.2f}" for name in ("mean_at_most", "each_at_most") if each[name]]
        figures = (f"{_number(each[side], each['unit'])} {each['unit']}" for side in ("ours", "upstream"))
        ratios = (f"{each['ratio']:.3g}", f"{each['worst_ratio']:.3g} {each['worst']}")
        lines.append((each["title"], *figures, *ratios, ", each ".join(limits), VERDICTS[each["holds"]]))
    resources = [_resources(results)] if "code" in results else []
    means = [table(lines)] if summary else []
    library = [_library(results)] if "library" in results else []
    return "\n\n".join([*(_details(results, row) for row in detailed), *resources, *means, *library])
