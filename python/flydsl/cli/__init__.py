"""The `flydsl` command.

Each subcommand is the module of that name here, imported only when it is asked for. It has
`add_arguments(parser: ArgumentParser) -> None` and `run(options: Namespace) -> int`, which returns the exit status.
"""

from __future__ import annotations

import argparse
import importlib
import io
import sys
from collections.abc import Sequence

from flydsl import __version__

COMMANDS = {
    "doctor": "check the installation, and tell how to cure what is wrong",
    "targets": "list the GPU architectures",
    "compile": "compile a launcher ahead of time, with no GPU and no tensors",
    "emulate": "run a Python script or module with the emulator as its GPU",
    "cache": "show or clear the cache of compiled kernels",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the `flydsl` command, by default on the process's arguments. Return the exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.errors in ("strict", "surrogateescape"):
            stream.reconfigure(errors="backslashreplace")  # a path may hold letters that a code page lacks

    words = list(sys.argv[1:] if arguments is None else arguments)
    parser = argparse.ArgumentParser(prog="flydsl", description="FlyDSL, a Python language for AMD GPU kernels.")
    parser.add_argument("--version", action="version", version=f"flydsl {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if words[:1] == [name]:
            importlib.import_module(f"{__name__}.{name}").add_arguments(subparser)
    options = parser.parse_args(words)
    return importlib.import_module(f"{__name__}.{words[0]}").run(options)
