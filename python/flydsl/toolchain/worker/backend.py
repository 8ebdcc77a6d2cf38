"""Drives the provider: parse, legalise, lower to the LLVM dialect, then LLVM and lld."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from flydsl._mlir import ir
from flydsl._mlir._provider import DIALECTS
from flydsl._mlir.api import Session, ctypes_dl
from flydsl.targets import DEFAULT_ARCH, TARGETS, Target
from flydsl.toolchain.wire import Message
from flydsl.toolchain.worker import legalize, locations, symbols
from flydsl.toolchain.worker.building import Refusal, body

# Otherwise the first sight of each dialect imports its Python builders, which takes longer than a compile.
ir._globals.dialect_search_modules = []

# The provider compiles only what stands inside its own executable. Of this description it uses `arch` and the wave size.
SHELL = """
hal.executable public @e { hal.executable.variant public @v target(<"rocm", "rocm-hsaco-fb", {
  iree_codegen.target_info = #iree_gpu.target<arch = "%s", features = "", wgp = <
    compute = fp32, storage = b32, subgroup = shuffle, subgroup_size_choices = [%d],
    max_workgroup_sizes = [1024, 1024, 1024], max_thread_count_per_workgroup = 1024,
    max_workgroup_memory_bytes = 65536, max_workgroup_counts = [2147483647, 2147483647, 2147483647]>>
}>) { builtin.module {} } }
"""
LOWERING = "convert-scf-to-cf,iree-convert-to-rocdl,reconcile-unrealized-casts"
FLAGS = ("--iree-rocm-container-type=hsaco", "--iree-rocm-llvm-slp-vec")
LISTINGS = {"assembly": "*.rocmasm", "llvm_ir": "*.optimized.ll"}
BYTECODE_MAGIC = b"ML\xefR"
WARM_UP = b"gpu.module @m { gpu.func @k() kernel { gpu.return } }"

# A context never frees an attribute, and each code object becomes one.
COMPILES_PER_SESSION = 64

_KERNEL_IN_TEXT = re.compile(rb'gpu\.func @"?([^\s"(]+)')


class _Failed(Exception):
    """A step failed, and has said why in a diagnostic or on standard error."""


class Backend:
    def __init__(self, scratch: str, options: list[str]) -> None:
        self.scratch = Path(scratch)
        self.pending_options = options
        self.session: Any = None
        self.compiles = 0

    def warm_up(self) -> None:
        options, self.pending_options = self.pending_options, []
        self.answer(lambda _: None, WARM_UP, DEFAULT_ARCH, listings=False, line_table=False)
        self.pending_options = options

    def answer(
        self, report: Callable[[Message], None], source: bytes, arch: str, listings: bool, line_table: bool
    ) -> Message:
        """Compile one module. What the parent must know even if this process dies goes to `report` first."""
        self._renew_session()
        diagnostics: list[locations.Diagnostic] = []

        def collect(diagnostic: Any) -> bool:
            if diagnostic.severity == ir.DiagnosticSeverity.ERROR:
                diagnostics.append(locations.describe(diagnostic))
            return True

        with self.session.context as context, ir.Location.unknown(), context.attach_diagnostic_handler(collect):
            try:
                return {"compiled": self._compile(report, source, TARGETS[arch], listings, line_table)}
            except ir.MLIRError as error:
                diagnostics += map(locations.describe, error.error_diagnostics)
            except Refusal as refusal:
                diagnostics.append((locations.place(refusal.location), str(refusal)))
            except _Failed:
                pass
        return {"diagnostics": locations.worth_showing(diagnostics)}

    def _renew_session(self) -> None:
        if self.compiles % COMPILES_PER_SESSION == 0:
            self.session = Session()
            self.session.set_flags(*FLAGS)
            self.session.context.enable_multithreading(False)
            for name in DIALECTS:  # a pass aborts if it needs a dialect that is not loaded
                self.session.context.dialects[name]
        self.compiles += 1

    def _compile(
        self, report: Callable[[Message], None], source: bytes, target: Target, listings: bool, line_table: bool
    ) -> Message:
        report({"kernels": [name.decode(errors="replace") for name in _KERNEL_IN_TEXT.findall(source)]})
        module = ir.Module.parse(source)
        kernels = symbols.only_gpu_module(module.operation)
        report({"kernels": symbols.kernel_names(kernels)})
        if self.pending_options:  # an unknown one ends the process
            ctypes_dl._initializeGlobalCL("llvm", *self.pending_options)
            self.pending_options = []
        text = str(module) if source.startswith(BYTECODE_MAGIC) else source.decode(errors="replace")

        shell = ir.Module.parse(SHELL % (target.arch, target.family.wave_size))
        executable = shell.body.operations[0]
        inner = body(body(executable).operations[0]).operations[0]
        body(inner).append(kernels)
        with self.session.invocation() as invocation:
            invocation.import_module(shell.operation)

            def run(passes: str) -> None:
                pipeline = f"hal.executable(hal.executable.variant(builtin.module({passes})))"
                if not invocation.execute_text_pass_pipeline(pipeline):
                    raise _Failed

            symbols.prepare(kernels)
            legalize.legalize(kernels, text, target, run)
            run(LOWERING)
            symbols.finish(inner, target)
            compiled: Message = {"lines": locations.number_lines(inner) if line_table else ()}
        with self._listings(compiled, listings):
            self._serialize(shell)
        compiled["code_object"] = bytes(memoryview(body(shell.body.operations[0]).operations[0].attributes["data"]))
        return compiled

    def _serialize(self, shell: Any) -> None:
        """Run LLVM and lld, which leaves the code object in place of the executable's contents."""
        with self.session.invocation() as invocation:
            invocation.import_module(shell.operation)
            handle = ctypes.c_void_p(invocation._inv_p)
            ctypes_dl._dylib.ireeCompilerInvocationSetCompileFromPhase(handle, b"executable-targets")
            ctypes_dl._dylib.ireeCompilerInvocationSetCompileToPhase(handle, b"hal")
            if not invocation.execute():
                raise _Failed

    @contextlib.contextmanager
    def _listings(self, compiled: Message, wanted: bool) -> Iterator[None]:
        """Have the provider write its listings to the working folder, which is ours alone, and collect them."""
        self.session.set_flags(f"--iree-hal-dump-executable-intermediates-to={os.curdir if wanted else ''}")
        yield
        if wanted:
            for name, pattern in LISTINGS.items():
                (file,) = self.scratch.glob(pattern)
                compiled[name] = file.read_text(encoding="utf-8", errors="replace")
                file.unlink()
