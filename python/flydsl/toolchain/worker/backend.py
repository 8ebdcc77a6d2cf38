"""Drives the provider: parse, legalise, lower to the LLVM dialect, then LLVM and lld."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from flydsl._mlir import ir
from flydsl._mlir._provider import load_dialects
from flydsl._mlir.api import Invocation, Session, ctypes_dl
from flydsl.toolchain.wire import Chip, Message, Request
from flydsl.toolchain.worker import blame, launch, legalize, linking, locations, memory, symbols, warm_up
from flydsl.toolchain.worker.building import Refusal, body

# Otherwise the first sight of each dialect imports its Python builders, which takes longer than a compile.
ir._globals.dialect_search_modules = []

# The provider compiles only what stands inside its own executable. Of all this it uses `arch` and the wave size.
SHELL = """
hal.executable public @e { hal.executable.variant public @v target(<"rocm", "rocm-hsaco-fb", {
  iree_codegen.target_info = #iree_gpu.target<arch = "%s", features = "", wgp = <
    compute = fp32, storage = b32, subgroup = shuffle, subgroup_size_choices = [%d],
    max_workgroup_sizes = [1024, 1024, 1024], max_thread_count_per_workgroup = 1024,
    max_workgroup_memory_bytes = 65536, max_workgroup_counts = [2147483647, 2147483647, 2147483647]>>
}>) { builtin.module {} } }
"""
LOWERING = "convert-scf-to-cf,iree-convert-to-rocdl,reconcile-unrealized-casts"
# Passes that must run first if the module's text has the pattern.
EXPANSIONS = {
    r"memref\.(?:subview|collapse_shape|expand_shape|extract_strided_metadata)": "expand-strided-metadata,lower-affine",
    r"affine\.": "lower-affine",
}
FLAGS = ("--iree-rocm-container-type=hsaco", "--iree-rocm-llvm-slp-vec")
LISTINGS = {"assembly": "*.rocmasm", "llvm_ir": "*.optimized.ll", "llvm_input": "*.linked.ll"}
BYTECODE_MAGIC = b"ML\xefR"

_TYPE_ALIAS = re.compile(rb"![\w$]+\s*=")
_PREAMBLE = re.compile(r"\A(?:;.*\n)+\n")  # the provider's advice on how to repeat its run
_KERNEL_IN_TEXT = re.compile(rb'gpu\.func @"?([^\s"(]+)')


class _Failed(Exception):
    """A step failed, and has said why in a diagnostic or on standard error."""


@contextlib.contextmanager
def _closing_leak() -> Iterator[None]:
    """The provider never closes the file that it makes for lld's output. That file takes the lowest free descriptor."""
    descriptor = os.open(os.devnull, os.O_RDONLY)
    os.close(descriptor)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # it failed before it came to lld
            os.close(descriptor)


class Backend:
    """The provider's compiler. A worker has one, and `scratch` is its working folder."""

    def __init__(self, scratch: str) -> None:
        self.scratch = Path(scratch)
        self.is_warm = self.has_options = False
        self.session = Session()  # the only one: the provider never frees a session's context
        self.session.set_flags(*FLAGS)
        self.session.context.enable_multithreading(False)
        load_dialects(self.session.context)  # a pass aborts if it needs a dialect that is not loaded

    def warm_up(self) -> None:
        """Compile a small kernel, which pays for what only the first compile does."""
        self.answer(lambda _: None, warm_up.REQUEST)

    def answer(self, report: Callable[[Message], None], request: Request) -> Message:
        """Compile one module. What the parent must know even if this process dies goes to `report` first."""
        if request.llvm_options and not self.is_warm:  # several `amdgpu-*` options exist only after a first compile
            self.warm_up()
        diagnostics: list[locations.Diagnostic] = []

        def collect(diagnostic: ir.Diagnostic) -> bool:
            if diagnostic.severity == ir.DiagnosticSeverity.ERROR:
                diagnostics.append(locations.describe(diagnostic))
            return True

        with self.session.context as context, ir.Location.unknown(), context.attach_diagnostic_handler(collect):
            try:
                return self._compile(report, request, diagnostics)
            except ir.MLIRError as error:
                diagnostics += map(locations.describe, error.error_diagnostics)
            except Refusal as refusal:
                diagnostics = [(locations.place(refusal.location), str(refusal))]
            except _Failed:
                pass
        return {"diagnostics": locations.worth_showing(diagnostics)}

    def _compile(
        self, report: Callable[[Message], None], request: Request, diagnostics: list[locations.Diagnostic]
    ) -> Message:
        source, chip = request.source, Chip(request.arch, request.wave_size, request.fp8, request.half_registers)
        report({"kernels": [name.decode(errors="replace") for name in _KERNEL_IN_TEXT.findall(source)]})
        module = ir.Module.parse(source)
        kernels = symbols.only_gpu_module(module.operation)
        report({"kernels": symbols.kernel_names(kernels)})
        if request.complaint and (suspects := blame.suspects(kernels, request.complaint)):
            return {"suspects": suspects}
        if request.llvm_options and not self.has_options:  # an unknown one ends the process
            ctypes_dl._initializeGlobalCL("llvm", *request.llvm_options)
            self.has_options = True
        hides_types = source.startswith(BYTECODE_MAGIC) or _TYPE_ALIAS.search(source)
        printing = {"assume_verified": True, "use_local_scope": True}  # parsing has verified it
        text = module.operation.get_asm(**printing) if hides_types else source.decode(errors="replace")

        shell = ir.Module.parse(SHELL % (chip.arch, chip.wave_size))
        inner = body(body(body(shell.operation).operations[0]).operations[0]).operations[0].operation
        body(inner).append(kernels)
        symbols.prepare(kernels)
        legalize.legalize(kernels, text, chip)
        self._lower(shell, text)
        launch.correct_lane_range(inner, text)
        if request.hides_addresses:
            memory.hide_addresses(inner)
        symbols.finish(inner, chip, text)
        linking.attach(inner.parent, request.bitcode)
        report({"lines": locations.number_lines(inner) if request.line_table else ()})
        compiled: Message = {}
        with self._listings(compiled, request.listings):
            try:
                self._serialize(shell)
            except _Failed:
                blame.refuse_unresolved(shell.operation, " ".join(said for _, said in diagnostics))
                blame.refuse_unlowered(shell.operation)
                raise
        compiled["code_object"] = bytes(memoryview(body(shell.body.operations[0]).operations[0].attributes["data"]))
        self.is_warm = True
        return {"compiled": compiled}

    @contextlib.contextmanager
    def _invocation(self, shell: ir.Module) -> Iterator[Invocation]:
        """Verify the module once, not after each of some forty passes."""
        with self.session.invocation() as invocation:
            try:
                invocation.import_module(shell.operation)
            except RuntimeError as error:
                raise _Failed from error
            ctypes_dl._dylib.ireeCompilerInvocationSetVerifyIR(ctypes.c_void_p(invocation._inv_p), False)
            yield invocation

    def _lower(self, shell: ir.Module, text: str) -> None:
        passes = [name for pattern, name in EXPANSIONS.items() if re.search(pattern, text)] + [LOWERING]
        pipeline = f"hal.executable(hal.executable.variant(builtin.module({','.join(passes)})))"
        with self._invocation(shell) as invocation:
            if not invocation.execute_text_pass_pipeline(pipeline):
                raise _Failed

    def _serialize(self, shell: ir.Module) -> None:
        """Run LLVM and lld, which leaves the code object in place of the executable's contents."""
        with self._invocation(shell) as invocation, _closing_leak():
            handle = ctypes.c_void_p(invocation._inv_p)
            ctypes_dl._dylib.ireeCompilerInvocationSetCompileFromPhase(handle, b"executable-targets")
            ctypes_dl._dylib.ireeCompilerInvocationSetCompileToPhase(handle, b"hal")
            if not invocation.execute():
                raise _Failed

    @contextlib.contextmanager
    def _listings(self, compiled: Message, wanted: bool) -> Iterator[None]:
        """Have the provider write its listings to the working folder, which is ours alone, and collect them."""
        self.session.set_flags(f"--iree-hal-dump-executable-intermediates-to={os.curdir if wanted else ''}")
        try:
            yield
            for name, pattern in LISTINGS.items() if wanted else ():
                (file,) = self.scratch.glob(pattern)
                compiled[name] = _PREAMBLE.sub("", file.read_text(encoding="utf-8", errors="replace"))
        finally:
            for file in (each for each in self.scratch.iterdir() if each.suffix != ".dll"):  # lld needs those
                with contextlib.suppress(PermissionError):  # on Windows, a virus scanner may have it open
                    file.unlink()
