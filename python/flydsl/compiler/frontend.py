"""Runs a launcher on symbolic arguments, and gives its host program and its kernels' MLIR."""

from __future__ import annotations

import functools
import inspect
import io
import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from flydsl._mlir import ir, new_context, passmanager
from flydsl.compiler import effects, hints, host_program, parameters
from flydsl.compiler.decorated import Decorated
from flydsl.compiler.host_printing import move_prints_to_kernels
from flydsl.compiler.prototypes import check_prototypes
from flydsl.errors import CompileError, locate, located
from flydsl.expr._checks import mark_kernels
from flydsl.expr.values.handles import remove_handles
from flydsl.runtime import abi
from flydsl.runtime.devices import compiling_for
from flydsl.runtime.executable import ModuleHook
from flydsl.targets import Target
from flydsl.trace.bitcode import Bitcode
from flydsl.trace.builder import create, place_of
from flydsl.trace.readings import Readings
from flydsl.trace.remains import drop_operands, set_aside
from flydsl.trace.state import FASTMATH, MODULES, TRACE, Function, Trace, setting

# Making a context takes longer than a small trace, but a context frees no type, attribute or location.
TRACES_PER_CONTEXT = 32
_SPARE_CONTEXTS: list[tuple[ir.Context, int]] = []  # each with the number of traces that it has served

# A pointer does not keep its module alive. If a program keeps one and uses it again, it gets an error, not a crash.
_RECENT_MODULES: deque[list[ir.Module]] = deque(maxlen=8)

# What MLIR's verifier says, and what it means for someone who writes Python.
_MEANINGS = {
    "does not dominate": (
        "this uses a value that was computed inside a run-time `if` or loop, and left it by a way that is not "
        "followed: a global, or a variable of a function that encloses the kernel. Assign it to a local variable."
    ),
    "defined outside the region": (
        "this uses a run-time value of the launcher, of another kernel, or of an earlier call. Pass it to the kernel "
        "as an argument, and keep none in a global or a cache."
    ),
}


@dataclass(frozen=True)
class Traced:
    """What a trace gives. Equal ones compile to the same code."""

    name: str
    target: Target
    llvm_options: tuple[str, ...]
    kernels: bytes | None  # MLIR bytecode; None if nothing is launched
    host_program: bytes
    host_text: str
    bitcode: tuple[Bitcode, ...] = ()
    module_hooks: tuple[ModuleHook, ...] = ()

    @property
    def source_ir(self) -> str:
        """The launcher's MLIR, and that of its kernels."""
        if self.kernels is None:
            return self.host_text
        with new_context():
            return self.host_text + "\n" + str(ir.Module.parse(self.kernels))


@contextmanager
def _context() -> Iterator[None]:
    try:
        context, served = _SPARE_CONTEXTS.pop()
    except IndexError:
        context, served = new_context(), 0
    with context:
        yield
    if served + 1 < TRACES_PER_CONTEXT:
        _SPARE_CONTEXTS.append((context, served + 1))


@contextmanager
def _untangled_on_failure(trace: Trace, host: ir.Module) -> Iterator[None]:
    """A failed trace may use values across modules. Freeing the second of them would then write into the first."""
    try:
        yield
    except BaseException:
        for root in (trace.module.operation, host.operation, *trace.detached):
            drop_operands(root)
        raise


def _verify(operation: ir.Operation) -> None:
    try:
        operation.verify()
    except ir.MLIRError as invalid:
        first = invalid.error_diagnostics[0]
        meaning = next((text for clue, text in _MEANINGS.items() if clue in first.message), None)
        error = CompileError(meaning or f"this gives invalid MLIR: {first.message}")
        locate(error, place_of(first.location))
        raise error from None


def _clean(trace: Trace, host: ir.Module, remains: ir.Module) -> None:
    """Remove what only served the trace. An operation that is still used must stay, so verify first."""
    for call in trace.kernel_calls:
        if (forgotten := call.unlaunched()) and (place := place_of(forgotten[1])):
            message = f"the kernel {forgotten[0]} is called but never launched. Add .launch(grid=..., block=...)."
            warnings.warn_explicit(message, UserWarning, *place)
    remove_handles(trace)
    _verify(host.operation)
    _verify(trace.module.operation)
    set_aside(trace, remains)


def _translate(launcher: ir.Operation) -> bytes:
    launcher = launcher.clone(ip=False).operation  # the passes free values that the program may still hold
    passmanager.PassManager.parse("func.func(canonicalize,cse)").run(launcher)
    try:
        return host_program.translate(launcher)
    except host_program.UnsupportedHostOperation as error:
        locate(error, place_of(error.location))
        raise


def trace_launcher(
    launcher: Decorated, given: Mapping[str, abi.Parameter], target: Target, compile_hints: Mapping[str, object]
) -> Traced:
    """Trace a launcher for these parameters."""
    return Readings().first_that_compiles(functools.partial(_trace, launcher, given, target, compile_hints))


def _trace(
    launcher: Decorated,
    given: Mapping[str, abi.Parameter],
    target: Target,
    compile_hints: Mapping[str, object],
    readings: Readings,
) -> Traced:
    name = launcher.func.__name__
    with _context(), ir.Location.unknown(), compiling_for(target), located(f"launcher {name}"):
        module, host = ir.Module.parse("gpu.module @kernels {}"), ir.Module.create()
        trace = Trace(target, compile_hints, module, module.body.operations[0].operation, readings)
        modules = [module, host, remains := ir.Module.create()]
        _RECENT_MODULES.append(modules)
        with (
            setting(TRACE, trace),
            setting(MODULES, modules),
            setting(FASTMATH, hints.fastmath(compile_hints)),
            _untangled_on_failure(trace, host),
        ):
            with ir.InsertionPoint(host.body):
                function = create("func.func", regions=1, sym_name=ir.StringAttr.get(name))
            entry = ir.Block.create_at_start(function.regions[0])
            starts, values = {}, {}
            with ir.InsertionPoint(entry):
                for key, parameter in given.items():
                    starts[key] = len(entry.arguments)
                    values[key] = parameters.receive(
                        parameter, lambda kind: entry.add_argument(kind, function.location).maybe_downcast()
                    )
            types = [argument.type for argument in entry.arguments]
            function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, []))
            bound = inspect.BoundArguments(launcher.signature, values)
            launcher.trace_body(Function(entry, is_kernel=False), bound, "func.return")
            _clean(trace, host, remains)
            move_prints_to_kernels(function, trace)
            mark_kernels(trace)
            check_prototypes(trace)
        for key, parameter in given.items():
            if isinstance(parameter, abi.Array):
                effects.check(key, parameter, entry.arguments[starts[key]], trace)
        kernels = io.BytesIO()
        is_launching = any(each.name == "gpu.func" for each in (op.operation for op in trace.gpu_module_body))
        if is_launching:
            module.operation.write_bytecode(kernels)
        text = str(function)
        program = _translate(function)
        options = hints.llvm_options(compile_hints)
        linked = tuple(dict.fromkeys(trace.bitcode.values())), tuple(dict.fromkeys(trace.module_hooks))
        return Traced(name, target, options, kernels.getvalue() or None, program, text, *linked)
