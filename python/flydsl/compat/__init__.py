"""Names that exist only because programs written for upstream FlyDSL use them. Each forwards to the real thing."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# The name under which programs import a module, and the module of this package that answers.
HOMES = {
    "flydsl.compiler.ast_rewriter": "ast_rewriter",
    "flydsl.compiler.diagnostics": "jit_internals",
    "flydsl.compiler.llvm_options": "jit_internals",
    "flydsl.expr._vector": "vector",  # stored pickles of `fx.Vector` and `fx.ReductionOp` name it
    "flydsl.expr.buffer_ops": "buffer_ops",
    "flydsl.expr.ktrace": "deferred",
    "flydsl.expr.meta": "meta",
    "flydsl.expr.rocdl.enum": "universal",
    "flydsl.expr.rocdl.inline_asm": "universal",
    "flydsl.expr.rocdl.universal": "universal",
    "flydsl.expr.tdm_ops": "tdm_ops",
    "flydsl.expr.utils.arith": "arith",
    "flydsl.expr.vector": "vector",
    "flydsl.utils.smem_allocator": "smem_allocator",
}


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in HOMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"{__name__}.{HOMES[module.__name__]}")


sys.meta_path.append(_Finder())


def submodule(package: str, name: str) -> ModuleType:
    """For a package's `__getattr__`: import one of the modules above."""
    if f"{package}.{name}" not in HOMES:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return importlib.import_module(f"{package}.{name}")
