"""Presents the provider's modules under the name `flydsl._mlir`.

An alias is the provider's module object itself. Running a dialect's file twice would register its operations twice.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

DISTRIBUTION = "iree-base-compiler"
PROVIDER = "iree.compiler"
PREFIX = "flydsl._mlir."

# Modules that exist as files in this package.
OWN_FILES = frozenset({"_provider", "_windows", "dialects"})

# Modules that the provider lacks, and the module of ours that stands in for each.
STAND_INS = {
    "dialects.fly": "flydsl.compat.fly",
    "dialects.fly_rocdl": "flydsl.compat.fly_rocdl",
}

DIALECTS = ("arith", "cf", "func", "gpu", "llvm", "math", "memref", "rocdl", "scf", "ub", "vector")


def package_folder() -> Path:
    """Return the provider's folder, without importing it."""
    try:
        spec = importlib.util.find_spec(PROVIDER)
    except ModuleNotFoundError:
        spec = None
    if spec is None or spec.origin is None:
        raise ImportError(f"compiling kernels needs MLIR and LLVM. Install the package {DISTRIBUTION}.")
    return Path(spec.origin).parent


@functools.cache
def load() -> None:
    """Import the provider. Its library must first be loaded through here, whichever module is wanted."""
    folder = package_folder()
    if sys.platform == "win32":
        from flydsl._mlir import _windows

        _windows.preload(folder / "_mlir_libs")
    importlib.import_module(PROVIDER)


class _AliasFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        tail = name.removeprefix(PREFIX)
        if tail == name or tail in OWN_FILES:
            return None
        load()
        real = STAND_INS.get(tail, f"{PROVIDER}.{tail}")
        if real not in sys.modules and importlib.util.find_spec(real) is None:
            return None
        return ModuleSpec(name, self, loader_state=real)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


def install_finder() -> None:
    """Go first: below an aliased package, the ordinary finder would find the provider's files and run them again."""
    sys.meta_path.insert(0, _AliasFinder())


def new_context() -> Any:
    """Return a single-threaded `ir.Context` that has the kernel dialects loaded and allows unregistered ones."""
    from flydsl._mlir._mlir_libs import get_dialect_registry
    from flydsl._mlir.ir import Context

    # `Context.__init__` starts a thread pool and loads every dialect; its base class does neither.
    context = Context.__new__(Context)
    super(Context, context).__init__()
    context.append_dialect_registry(get_dialect_registry())
    for name in DIALECTS:
        context.dialects[name]
    context.allow_unregistered_dialects = True
    return context
