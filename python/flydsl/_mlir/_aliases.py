"""Presents the provider's modules under the name `flydsl._mlir`.

An alias is the provider's module object itself. Running a dialect's file twice would register its operations twice.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from flydsl._mlir import _provider

PREFIX = "flydsl._mlir."

# Modules that exist as files in this package.
OWN_FILES = frozenset({"_aliases", "_provider", "_visual_cpp", "_windows", "dialects"})

# Modules that the provider lacks, and the module of ours that stands in for each.
STAND_INS = {
    "dialects.fly": "flydsl.compat.fly",
    "dialects.fly_rocdl": "flydsl.compat.fly_rocdl",
}

# The bindings import a dialect's Python builders when they first see one of its operations. We have them do that
# through this package, where a dialect is an empty module if it has no builders, or if those are slow to import.
ON_SIGHT = "_on_sight"
ON_REQUEST_ONLY = ("func", "gpu", "llvm", "math", "rocdl", "vector")


@functools.cache
def _load() -> None:
    _provider.load()
    ir = importlib.import_module(f"{_provider.PROVIDER}.ir")
    ir._globals.dialect_search_modules = [PREFIX + ON_SIGHT]
    ir.OpView.OPERATION_NAME = property(lambda view: view.operation.name)  # for a view that has no class of its own


def _exists(name: str) -> bool:
    return name in sys.modules or importlib.util.find_spec(name) is not None


class _AliasFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        tail = name.removeprefix(PREFIX)
        if tail == name or tail in OWN_FILES:
            return None
        _load()
        loader: Any = self
        package, _, dialect = tail.partition(".")
        if package == ON_SIGHT:
            real = f"{_provider.PROVIDER}.dialects.{dialect}"
            wanted = dialect and dialect not in ON_REQUEST_ONLY and _exists(real)
            return ModuleSpec(name, loader, loader_state=real if wanted else None, is_package=not dialect)
        real = STAND_INS.get(tail, f"{_provider.PROVIDER}.{tail}")
        return ModuleSpec(name, loader, loader_state=real) if _exists(real) else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        if real := module.__spec__.loader_state:
            sys.modules[module.__name__] = importlib.import_module(real)


def install_finder() -> None:
    """Go first: below an aliased package, the ordinary finder would find the provider's files and run them again."""
    sys.meta_path.insert(0, _AliasFinder())
