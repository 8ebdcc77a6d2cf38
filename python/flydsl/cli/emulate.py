"""`flydsl emulate`."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys

from flydsl import emulate
from flydsl.runtime import devices
from flydsl.targets import DEFAULT_ARCH
from flydsl.targets.cards import Card, get_card


def _architectures(names: str) -> list[str]:
    try:
        return emulate.emulated_targets(names)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _card(name: str) -> Card:
    try:
        return get_card(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _chosen_architectures(options: argparse.Namespace) -> list[str]:
    if card := options.estimate:
        if options.arch not in (None, [card.arch]):
            options.refuse(f"the {card.name} is a {card.arch}, not {', '.join(options.arch)}. Leave --arch out.")
        return [card.arch]
    try:
        return options.arch or emulate.emulated_targets(devices.requested_arch() or DEFAULT_ARCH)
    except ValueError as error:
        return options.refuse(str(error))


def _count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 64):
        raise argparse.ArgumentTypeError(f"give a number from 1 to 64, not {text!r}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.usage = "%(prog)s [options] (SCRIPT | -m MODULE | -c CODE) [arguments ...]"
    parser.add_argument(
        "--arch",
        type=_architectures,
        help="an architecture; or several with commas, `families` or `all`, for one run each "
        f"(default: FLYDSL_GPU_ARCH, or {DEFAULT_ARCH})",
    )
    parser.add_argument("--gpus", type=_count, metavar="N", help="how many GPUs torch shows (default: 1)")
    parser.add_argument("--sanitize", action="store_true", help="turn every check of the emulator on")
    parser.add_argument("--profile", action="store_true", help="print what each launch did, as counts")
    parser.add_argument("--estimate", type=_card, metavar="CARD", help="print each launch's estimated time on a card")
    parser.add_argument("-m", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    parser.add_argument("-c", nargs=argparse.REMAINDER, help="run code, as `python -c` does")
    parser.add_argument("script", nargs=argparse.REMAINDER, metavar="SCRIPT", help="a Python file, and its arguments")
    parser.set_defaults(refuse=parser.error)


def _python(words: list[str], variables: dict[str, str]) -> tuple[int, bool]:
    """Run Python to its end, and return its status and whether Ctrl-C was pressed, which is its to handle."""
    presses = []
    previous = signal.signal(signal.SIGINT, lambda number, _: presses.append(number))
    try:
        return subprocess.run([sys.executable, *words], env=variables, check=False).returncode, bool(presses)
    finally:
        signal.signal(signal.SIGINT, previous)


def run(options: argparse.Namespace) -> int:
    """Run the program with emulated GPUs. Return the exit status."""
    words = options.script
    for flag, rest in (("-m", options.m), ("-c", options.c)):
        if rest:
            words = [flag, *rest, *words]
    if not words:
        options.refuse("name a script, or a module after -m")
    runs = {
        arch: emulate.environment(
            arch, sanitize=options.sanitize, profile=options.profile, gpus=options.gpus, card=options.estimate
        )
        for arch in _chosen_architectures(options)
    }
    if len(runs) == 1:
        (variables,) = runs.values()
        if sys.platform != "win32":  # where exec would return to the shell at once
            os.execve(sys.executable, [sys.executable, *words], variables)
        return _python(words, variables)[0]
    failed = []
    for arch, variables in runs.items():
        print(f"flydsl: emulating {arch}", file=sys.stderr, flush=True)
        status, interrupted = _python(words, variables)
        if interrupted:
            return 128 + signal.SIGINT
        failed += [arch] if status else []
    verdict = f"failed on {', '.join(failed)}" if failed else f"passed on {', '.join(runs)}"
    print(f"flydsl: {verdict}", file=sys.stderr)
    return int(bool(failed))
