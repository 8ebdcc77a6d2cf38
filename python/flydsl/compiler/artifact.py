"""A compiled launcher: one code object for one target, and the host program that launches its kernels."""

from __future__ import annotations

import functools
import json
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from flydsl import toolchain
from flydsl.codeobject import KernelInfo, read_kernels
from flydsl.compiler import cache
from flydsl.compiler.backends import compile_backend_name
from flydsl.compiler.frontend import Traced
from flydsl.compiler.listing import with_source
from flydsl.errors import CompileError, user_frame
from flydsl.runtime.executable import Executable
from flydsl.targets import Target
from flydsl.utils import env

# The environment variables with which `build` gives other code, or leaves other files.
SETTINGS = (
    "FLYDSL_COMPILE_BACKEND", "FLYDSL_SANITIZE", "FLYDSL_DEBUG_ENABLE_DEBUG_INFO", "FLYDSL_DEBUG_PRINT_ORIGIN_IR",
    "FLYDSL_SANITIZE_MARKS", "FLYDSL_ASSERTS",
    "FLYDSL_DUMP_IR", "FLYDSL_DEBUG_DUMP_ASM", "FLYDSL_DUMP_DIR",
)  # fmt: skip


@dataclass(frozen=True)
class Artifact:
    """A launcher that is compiled for one target and one set of parameters."""

    traced: Traced = field(repr=False)
    code_object: bytes = field(repr=False)
    """The kernels, as the ELF file that HIP loads."""
    lines: tuple[tuple[str, int], ...] = field(default=(), repr=False)  # by the line numbers in the code object

    @property
    def target(self) -> Target:
        """What it was compiled for."""
        return self.traced.target

    @property
    def host_program(self) -> bytes:
        """The bytecode that computes the launches from a call's arguments."""
        return self.traced.host_program

    @property
    def source_ir(self) -> str:
        """The MLIR that the trace gave."""
        return self.traced.source_ir

    @cached_property
    def kernels(self) -> dict[str, KernelInfo]:
        """Each kernel's registers, LDS and scratch, by its name."""
        return read_kernels(self.code_object) if self.code_object else {}

    @cached_property
    def _listings(self) -> toolchain.Compiled:
        return _compile(self.traced, listings=True)

    @property
    def assembly(self) -> str:
        """The kernels' instructions, as text. The first use compiles them again."""
        return self._listings.assembly or ""

    @cached_property
    def listing(self) -> str:
        """The text of `assembly`, with a comment before each run of instructions that quotes its line of Python."""
        numbered = _compile(self.traced, listings=True, line_table=True)
        return with_source(self.assembly, numbered.assembly or "", numbered.lines)

    @property
    def llvm_ir(self) -> str:
        """The kernels' LLVM IR, after optimisation. The first use compiles them again."""
        return self._listings.llvm_ir or ""

    @cached_property
    def executable(self) -> Executable:
        """What the runtime runs."""
        with_lines = functools.cache(functools.partial(_with_lines, self.traced))
        hooks = self.traced.module_hooks
        return Executable(self.code_object, self.host_program, self.target, self.lines, with_lines, hooks)

    def require_standalone(self) -> None:
        """Raise unless the code object and the host program are all that a launch needs."""
        for hook in self.traced.module_hooks:
            raise CompileError(
                f"{self.traced.name} cannot be stored to run elsewhere: its module must first be given to "
                f"`{getattr(hook, '__name__', hook)}`, a `module_init_fn`. Call the launcher itself."
            )


@dataclass(frozen=True)
class PendingModule:
    """A trace that is not in the cache. It prints as its MLIR."""

    traced: Traced
    compile: Callable[[], toolchain.Compiled]

    def __str__(self) -> str:
        return self.traced.source_ir


class MlirCompiler:
    """Each miss of the cache goes through `compile`, which vLLM wraps to report compiles after its warm-up."""

    @classmethod
    def compile(cls, module: PendingModule, *, func_name: str = "") -> toolchain.Compiled:
        """Compile what the launcher `func_name` has traced."""
        if not isinstance(module, PendingModule):
            raise TypeError("MlirCompiler.compile can be wrapped, but for MLIR of your own use flydsl.toolchain.")
        return module.compile()


def _with_lines(traced: Traced) -> tuple[bytes, Sequence[tuple[str, int]]]:
    compiled = _compile(traced, line_table=True)
    return compiled.code_object, compiled.lines


def _compile(traced: Traced, **options: bool) -> toolchain.Compiled:
    if traced.kernels is None:
        return toolchain.Compiled(b"")
    bitcode = {file.path: file.data for file in traced.bitcode}
    return toolchain.compile_module(
        traced.kernels, traced.target, llvm_options=traced.llvm_options, bitcode=bitcode, **options
    )


def _dump(traced: Traced, stage: str, text: str) -> None:
    folder = Path(env.debug.dump_dir) / re.sub(r"\W", "_", f"{traced.name}_{traced.target.arch}")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / stage).write_text(text, encoding="utf-8")


def _warn_of_trap(kernel: str) -> None:
    frame = user_frame()
    message = (
        f"the kernel `{kernel}` never reaches its end: on every path it does something undefined, such as using the "
        "result of a division by zero. It traps there. Look for a divisor that is always zero."
    )
    warnings.warn_explicit(message, UserWarning, *((frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)))


def build(traced: Traced) -> Artifact:
    """Compile a trace, or find its code in the cache."""
    if (backend := compile_backend_name()) != "rocm":
        raise CompileError(f"FLYDSL_COMPILE_BACKEND is {backend!r}, but only 'rocm' can compile. Unset it.")
    if env.compile.opt_level != 2:
        warnings.warn("FLYDSL_COMPILE_OPT_LEVEL has no effect: kernels are always fully optimised.", stacklevel=1)
    if env.debug.print_origin_ir:
        print(traced.source_ir)
    if env.debug.dump_ir:
        _dump(traced, "00_origin.mlir", traced.source_ir)
    with_lines = env.runtime.sanitize or env.debug.enable_debug_info
    linked = (file.data for file in traced.bitcode)
    name = cache.key(traced.kernels or b"", traced.target.arch, str(with_lines), *traced.llvm_options, *linked)
    if (entry := cache.load(name)) is not None:
        lines, _, code_object = entry.partition(b"\n")
        artifact = Artifact(traced, code_object, tuple(map(tuple, json.loads(lines))))
    elif env.runtime.run_only and traced.kernels:
        raise CompileError(f"{traced.name} is not in the cache, and FLYDSL_RUNTIME_RUN_ONLY forbids compiling it.")
    else:
        pending = PendingModule(traced, functools.partial(_compile, traced, line_table=with_lines))
        compiled = MlirCompiler.compile(pending, func_name=traced.name) if traced.kernels else pending.compile()
        for kernel in compiled.trapping:
            _warn_of_trap(kernel)
        artifact = Artifact(traced, compiled.code_object, compiled.lines if with_lines else ())
        if traced.kernels:
            cache.store(name, json.dumps(artifact.lines).encode() + b"\n" + artifact.code_object)
    if env.debug.dump_ir:
        _dump(traced, "01_llvm_ir.ll", artifact.llvm_ir)
    if env.debug.dump_ir or env.debug.dump_asm:
        _dump(traced, "02_final_isa.s", artifact.assembly)
        _dump(traced, "03_listing.txt", artifact.listing)
    return artifact
