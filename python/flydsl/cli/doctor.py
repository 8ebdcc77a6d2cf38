"""`flydsl doctor`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from flydsl.cli import text
from flydsl.cli.checks import Examination

if TYPE_CHECKING:
    from flydsl.compiler.cache import Summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("--json", action="store_true", help="print JSON")


def _system(facts: dict[str, Any]) -> Iterator[str]:
    rows = [(name, value or "not installed") for name, value in facts.items() if name != "variables"]
    yield from text.table(rows).splitlines()
    yield from (f"{name}={value}" for name, value in facts["variables"].items())


def _toolchain(facts: dict[str, object]) -> Iterator[str]:
    yield "MLIR, LLVM and lld from {provider} {version}, in {folder}".format(**facts)


def _hip(rows: list[dict[str, object]]) -> Iterator[str]:
    for row in rows:
        version = f", HIP {row['version']}" if row["version"] else ""
        yield f"{row['path']} ({row['source']}{version})"
        yield f"  {'taken' if row['taken'] else 'passed over'}: {row['reason']}"


def _devices(rows: list[dict[str, object]]) -> Iterator[str]:
    for row in rows:
        place = "CPU" if row["index"] is None else f"GPU {row['index']}"
        yield f"{place}: {row['name']}, {row['target_id']}{'' if row['supported'] else ' (not supported)'}"


def _cache(facts: Summary) -> Iterator[str]:
    yield text.cache(facts)


def _trials(rows: list[dict[str, object]]) -> Iterator[str]:
    yield from ("on {device}: {outcome}".format(**row) for row in rows)


def _problems(rows: list[dict[str, object]]) -> Iterator[str]:
    for row in rows:
        yield from "{severity}: {text}\n  cure: {cure}".format(**row).splitlines()


# The key in JSON, the heading, the check, and its lines of text.
_SECTIONS: tuple[tuple[str, str, Callable[[Examination], object], Callable[..., Iterator[str]]], ...] = (
    ("system", "System", Examination.system, _system),
    ("toolchain", "Toolchain", Examination.toolchain, _toolchain),
    ("hip", "HIP libraries", Examination.hip, _hip),
    ("devices", "Devices", Examination.devices, _devices),
    ("cache", "Cache", Examination.cache, _cache),
    ("trials", "Trials", Examination.trials, _trials),
    ("problems", "Problems", lambda examination: list(map(asdict, examination.problems)), _problems),
)


def run(options: argparse.Namespace) -> int:
    """Make every check, and say whether flydsl works. Return the exit status."""
    examination, report = Examination(), dict[str, object]()
    for key, heading, check, lines in _SECTIONS:
        if not options.json:
            print(heading, flush=True)  # first, to show how far we came if a driver kills the process
        facts = report[key] = check(examination)
        if not options.json:
            print(*(f"  {line}\n" for line in (lines(facts) if facts else ["none"])), sep="")
    ok = report["ok"] = all(problem.severity != "error" for problem in examination.problems)
    print(json.dumps(report, indent=2) if options.json else "flydsl works." if ok else "flydsl is broken.")
    return 0 if ok else 1
