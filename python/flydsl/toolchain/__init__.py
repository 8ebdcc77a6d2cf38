"""Turns a `gpu.module` into an AMDGPU code object. MLIR's passes, LLVM and lld all run in worker processes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from flydsl.targets import Target
from flydsl.toolchain import pool
from flydsl.toolchain.errors import ToolchainError, explain, reports_error
from flydsl.toolchain.wire import MISSCALED, Request

__all__ = ["Compiled", "ToolchainError", "compile_module", "prestart"]

# LLVM moves what does not change out of a loop, such as a separate copy of a vector of zeros for each store of it, and
# may then spill that. With this option it moves some of it back. That costs instructions, so it is only a second try.
SINKING = "--sink-insts-to-avoid-spills"
# LLVM leaves out all that must lead to something undefined, even a kernel's end, so that a wave would run on into
# whatever follows. With this option it traps there.
TRAPPING = "--trap-unreachable"
_ENDS = (b"\x00\x00\x81\xbf", b"\x00\x00\xb0\xbf")  # the two encodings of `s_endpgm`
# Kernels do without LLVM's halves of registers, and it would not inline the device libraries, which ask for them.
ALWAYS_INLINING = "--ignore-tti-inline-compatible"


@dataclass(frozen=True)
class Compiled:
    """A code object, and what was asked for beside it."""

    code_object: bytes = field(repr=False)
    assembly: str | None = field(default=None, repr=False)
    llvm_ir: str | None = field(default=None, repr=False)  # after optimisation
    lines: tuple[tuple[str, int], ...] = ()  # (file, line) by DWARF line number; number 0 is ("", 0), for no line
    log: str = ""  # warnings, and whatever an LLVM option printed
    llvm_input: str | None = field(default=None, repr=False)  # LLVM's IR before optimisation
    trapping: tuple[str, ...] = ()  # the kernels that do something undefined on every path, and trap there


def _pool_key(llvm_options: Sequence[str]) -> tuple[str, ...]:
    if isinstance(llvm_options, str) or not all(isinstance(option, str) for option in llvm_options):
        raise TypeError(f"llvm_options must be strings, as in ['--enable-post-misched=0'], not {llvm_options!r}")
    return tuple("--" + option.lstrip("-") for option in llvm_options)


def prestart(llvm_options: Sequence[str] = ()) -> None:
    """Start a worker, unless one is there, and return at once. It warms up while the caller traces."""
    pool.shared().prestart(_pool_key(llvm_options))


def compile_module(
    mlir: str | bytes,
    target: Target,
    *,
    llvm_options: Sequence[str] = (),
    bitcode: Mapping[str, bytes] | None = None,
    listings: bool = False,
    line_table: bool = False,
) -> Compiled:
    """Compile the text or bytecode of a `builtin.module` that holds one `gpu.module`. Any thread may call this.

    `bitcode` has the contents of LLVM modules to link in, each under the name that errors give it.
    `listings` also returns the assembly and the LLVM IR. `line_table` adds DWARF line numbers that index
    `Compiled.lines`. Every failure, a crash of LLVM included, raises `ToolchainError`.
    """
    if not isinstance(mlir, (str, bytes)):
        raise TypeError(f"mlir must be a module's text or bytecode, not {type(mlir).__name__}")
    if not isinstance(target, Target):
        raise TypeError(f"target must be a Target, as from flydsl.targets.get_target('gfx942'), not {target!r}")
    source = mlir.encode(errors="backslashreplace") if isinstance(mlir, str) else mlir
    options = _pool_key(llvm_options) + (ALWAYS_INLINING,) * target.family.features.half_registers
    request = Request(source, target.arch, target.family.wave_size, target.family.fp8, listings, line_table, options)
    request = request._replace(
        bitcode=tuple((bitcode or {}).items()), half_registers=target.family.features.half_registers
    )
    compiled = _compile(request, target)
    from flydsl.codeobject import read_code, read_kernels  # which would delay the start of the first worker

    by_name = read_kernels(compiled.code_object)
    kernels, code = by_name.values(), read_code(compiled.code_object)
    endless = [name for name, words in code.items() if name in by_name and not any(end in words for end in _ENDS)]
    if endless and TRAPPING not in options:
        second = _compile(request._replace(llvm_options=(*options, TRAPPING)), target)
        longer = read_code(second.code_object)
        if trapping := tuple(name for name in endless if len(longer[name]) > len(code[name])):  # the rest mean to trap
            return replace(second, trapping=trapping)
    if any(each.spills and each.scratch_bytes for each in kernels) and not any(SINKING in each for each in options):
        second = _compile(request._replace(llvm_options=(*options, SINKING)), target)
        others = read_kernels(second.code_object)
        savings = [each.scratch_bytes - others[each.name].scratch_bytes for each in kernels]
        if min(savings) >= 0 and max(savings) > 0:
            return second
    return compiled


def _compile(request: Request, target: Target) -> Compiled:
    outcome = pool.shared().run(request)
    if MISSCALED in outcome.log:
        outcome = pool.shared().run(request := request._replace(hides_addresses=True))
    # LLVM can report an error, in its log alone, and still hand over an object.
    if "compiled" in outcome.reply and not reports_error(outcome.log):
        return Compiled(**outcome.reply["compiled"], lines=outcome.reply["lines"], log=outcome.log)
    if not outcome.log:
        raise explain(outcome, target)
    # LLVM names no line, so ask again.
    inquiry = request._replace(listings=False, line_table=True, complaint=outcome.log)
    raise explain(outcome, target, pool.shared().run(inquiry))
