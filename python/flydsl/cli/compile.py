"""`flydsl compile`."""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import operator
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from flydsl import aot
from flydsl.aot.building import FORMS, select_targets
from flydsl.cli import text
from flydsl.errors import CompileError
from flydsl.runtime.devices import compiling_for
from flydsl.toolchain import ToolchainError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("launcher", metavar="MODULE:FUNCTION", help="a @flyc.jit function; the module may be a file")
    parser.add_argument("--signature", default="", help='its arguments, as in "x=f16[?,?], p=*f32, n=i32, TILE=64"')
    parser.add_argument("--arch", action="append", help="architectures or families, with commas (default: all)")
    parser.add_argument("--emit", choices=("pack", *FORMS), default="pack", help="what to write (default: %(default)s)")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: named after the function")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def _import(name: str) -> ModuleType:
    if not name.endswith(".py"):
        sys.path.insert(0, str(Path.cwd()))
        return importlib.import_module(name)
    path = Path(name).resolve(strict=True)
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader, "a .py file has both"
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)
    return module


def _find(reference: str) -> Callable[..., object]:
    module, _, name = reference.rpartition(":")  # a Windows path has a colon of its own
    if not module or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"name the launcher as MODULE:FUNCTION or FILE.py:FUNCTION, not `{reference}`.")
    return operator.attrgetter(name)(_import(module))


def _write(options: argparse.Namespace) -> list[Path]:
    targets = select_targets(options.arch or "all")
    with compiling_for(targets[0]):  # a module may ask for the architecture as it is imported
        launcher = _find(options.launcher)
    output = options.output or Path(f"{options.launcher.rpartition(':')[2]}.{FORMS.get(options.emit, 'flypack')}")
    output.parent.mkdir(parents=True, exist_ok=True)
    archs, progress = [target.arch for target in targets], not options.quiet
    if options.emit != "pack":
        return aot.emit(launcher, options.signature, form=options.emit, output=output, arch=archs, progress=progress)
    aot.compile(launcher, options.signature, arch=archs, progress=progress).save(output)
    return [output]


def run(options: argparse.Namespace) -> int:
    """Compile a launcher, and list the files. Return the exit status."""
    try:
        files = _write(options)
    except (ImportError, AttributeError, OSError, TypeError, ValueError, CompileError, ToolchainError) as error:
        print(f"flydsl compile: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 1
    for path in files:
        print(f"{path} ({text.size(path.stat().st_size)})")
    return 0
