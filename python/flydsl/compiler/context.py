"""A program's view of the compilation that is under way."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from flydsl._mlir import ir
from flydsl.compiler.hints import AMBIENT
from flydsl.runtime.executable import ModuleHook
from flydsl.trace.bitcode import Bitcode
from flydsl.trace.state import TRACE, Trace, setting


class CompilationContext:
    """The launcher that is being traced, for programs that edit its MLIR or link it with other code."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    @classmethod
    def get_current(cls) -> CompilationContext | None:
        """That of the trace on this thread, if there is one."""
        trace = TRACE.get()
        return None if trace is None else cls(trace)

    @property
    def gpu_module_op(self) -> ir.Operation:
        """The `gpu.module` that the kernels go into."""
        importlib.import_module("flydsl._mlir.dialects.gpu")  # so that its operations come with their own classes
        return self._trace.gpu_module

    @property
    def gpu_module_body(self) -> ir.Block:
        """The block that holds the kernels traced so far, and the globals."""
        return self.gpu_module_op.regions[0].blocks[0]

    @staticmethod
    @contextmanager
    def compile_hints(hints: Mapping[str, object]) -> Iterator[None]:
        """Give these hints to every launcher that is called in the block, on this thread."""
        with setting(AMBIENT, {**AMBIENT.get(), **{name: value for name, value in hints.items() if value is not None}}):
            yield

    @staticmethod
    def get_compile_hints() -> dict[str, object]:
        """The hints of the trace, or outside one those of the enclosing `compile_hints` blocks."""
        trace = TRACE.get()
        return dict(AMBIENT.get() if trace is None else trace.hints)

    def add_link_lib(self, path: str | os.PathLike[str]) -> None:
        """Link the launcher's kernels with a file of LLVM bitcode."""
        if (name := str(Path(path).absolute())) not in self._trace.bitcode:
            self._trace.bitcode[name] = Bitcode.read(name)

    @property
    def link_libs(self) -> tuple[str, ...]:
        """The files that `add_link_lib` was given."""
        return tuple(self._trace.bitcode)

    @property
    def post_load_processors(self) -> list[ModuleHook]:
        """Each function in this list gets the kernels' `hipModule_t` once for each device, before they run there."""
        return self._trace.module_hooks
