"""Finds and loads the provider: the package that holds MLIR, its bindings, LLVM and lld."""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

DISTRIBUTION = "iree-base-compiler"
RELEASE = "3.14.0"  # we use its private names, so no other will do
PROVIDER = "iree.compiler"
VENDOR = Path(__file__).parent / "_vendor"  # where the conda package flydsl-mlir keeps its copy

DIALECTS = ("arith", "cf", "func", "gpu", "llvm", "math", "memref", "rocdl", "scf", "ub", "vector")

CONFLICT = "One process can hold only one IREE compiler. Use yours in another process."
INSTALL = f"Install the conda package flydsl-mlir, or run `pip install {DISTRIBUTION}=={RELEASE}`."


def _installed_folder() -> Path | None:
    try:
        spec = importlib.util.find_spec(PROVIDER)
    except ModuleNotFoundError:
        return None
    return None if spec is None or spec.origin is None else Path(spec.origin).parent


def _release_in(folder: Path) -> str:
    """Read a copy's version without loading its libraries. A release keeps the suffix of its candidate."""
    file = folder / "version.py"
    text = file.read_text(encoding="utf-8") if file.is_file() else ""
    return text.partition('\nVERSION = "')[2].partition('"')[0].partition("rc")[0] or "of unknown version"


def _private_folder() -> Path:
    return VENDOR.joinpath(*PROVIDER.split("."))


def package_folder() -> Path:
    """Return the provider's folder, without importing it."""
    if (_private_folder() / "_mlir_libs").is_dir():
        return _private_folder()
    folder = _installed_folder()
    if folder is None:
        raise ImportError(f"compiling kernels needs MLIR and LLVM, and they are not installed. {INSTALL}")
    if (release := _release_in(folder)) != RELEASE:
        raise ImportError(f"flydsl needs {DISTRIBUTION} {RELEASE}, but {folder} is {release}. {INSTALL}")
    return folder


def device_library(name: str) -> Path:
    """Return the bitcode of one of AMD's device libraries, `ockl` or `ocml`, as the provider links it."""
    return package_folder() / "_mlir_libs" / "iree_platform_libs" / "rocm" / f"{name}.bc"


class _PrivateCopyGuard:
    """The provider's libraries import it by its own name, so a private copy must take that name from the user."""

    TOOLS = tuple(f"{PROVIDER}.{name}" for name in ("tools", "tf", "tflite"))

    def refuse(self, name: str) -> ImportError:
        return ImportError(f"cannot import {name}: flydsl has loaded its private copy of {PROVIDER}. {CONFLICT}")

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self.TOOLS:
            raise self.refuse(name)

    def missing_attribute(self, name: str) -> Any:
        if name.startswith(("compile_", "Compiler", "InputType", "OutputFormat")):  # what it takes from `tools`
            raise self.refuse(f"{PROVIDER}.{name}")
        raise AttributeError(f"module {PROVIDER!r} has no attribute {name!r}")


def _add_package(name: str, *folders: Path) -> Any:
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = list(map(str, folders))
    return sys.modules.setdefault(name, importlib.util.module_from_spec(spec))


def _import_private(folder: Path) -> None:
    """Import the private copy without putting it on `sys.path`, which child processes may inherit."""
    outer, _, inner = PROVIDER.partition(".")
    shared = outer in sys.modules or importlib.util.find_spec(outer)  # as with the user's `iree.runtime`
    parent = importlib.import_module(outer) if shared else _add_package(outer)
    guard = _PrivateCopyGuard()
    package = _add_package(PROVIDER, folder)
    package.__getattr__ = guard.missing_attribute
    setattr(parent, inner, package)
    sys.meta_path.insert(0, guard)


@functools.cache
def load() -> None:
    """Import the provider. Its library must first be loaded through here, whichever module is wanted."""
    if PROVIDER in sys.modules:
        folder = Path(next(iter(sys.modules[PROVIDER].__path__)))
        if (release := _release_in(folder)) != RELEASE:
            raise ImportError(f"flydsl needs IREE {RELEASE}, but IREE {release} is loaded, from {folder}. {CONFLICT}")
        return
    folder = package_folder()
    if sys.platform == "win32":
        from flydsl._mlir import _visual_cpp, _windows

        _visual_cpp.load()
        _windows.preload(folder / "_mlir_libs")
    elif Path(sys.base_prefix, "conda-meta").is_dir() and Path(sys.base_prefix, "lib", "libstdc++.so.6").is_file():
        ctypes.CDLL("libstdc++.so.6")  # conda's; the wheel would load the system's, too old for conda's torch
    if folder == _private_folder():
        _import_private(folder)
    importlib.import_module(f"{PROVIDER}.ir")


def load_dialects(context: Any) -> None:
    for name in DIALECTS:
        context.get_dialect_descriptor(name)  # unlike `context.dialects[name]`, this imports no Python builders


def new_context() -> Any:
    """Return a single-threaded `ir.Context` that has the kernel dialects loaded and allows unregistered ones."""
    from flydsl._mlir._mlir_libs import get_dialect_registry
    from flydsl._mlir.ir import Context

    # `Context.__init__` starts a thread pool and loads every dialect; its base class does neither.
    context = Context.__new__(Context)
    super(Context, context).__init__()
    context.append_dialect_registry(get_dialect_registry())
    load_dialects(context)
    context.allow_unregistered_dialects = True
    return context
