"""What is being traced on this thread."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from flydsl._mlir import ir
from flydsl.runtime import early_answers
from flydsl.targets import Target, get_target
from flydsl.trace.bitcode import Bitcode
from flydsl.trace.readings import Attempt, Readings

_T = TypeVar("_T")


@dataclass(eq=False, repr=False)
class Trace:
    """One launcher on its way to MLIR, with all its kernels."""

    target: Target
    hints: Mapping[str, object]
    module: ir.Module
    gpu_module: ir.Operation
    readings: Readings = field(default_factory=Readings)
    symbols: set[str] = field(default_factory=set)
    kernel_calls: list[Any] = field(default_factory=list)
    # Operations of attempts that were given up. Python values may still point into them, so they go last.
    abandoned: list[ir.Operation] = field(default_factory=list)
    detached: list[ir.Operation] = field(default_factory=list)  # those among them that are in no module
    # Why control flow left a variable without a value, for the error if it is read.
    unbound: dict[str, Exception] = field(default_factory=dict)
    lost: dict[int, Any] = field(default_factory=dict)  # the cells of those variables, by id
    # What each handle that was given out, and its `!fly.*` type, stands for.
    handles: dict[ir.Value, Any] = field(default_factory=dict)
    opaque_types: dict[str, Any] = field(default_factory=dict)
    locations: dict[int, dict[int, ir.Location]] = field(default_factory=dict)  # by a code object's id, and offset
    piece_bits: dict[ir.Value, int] = field(default_factory=dict)  # for registers that are used in wide pieces
    numeric_types: dict[type, ir.Type] = field(default_factory=dict)
    widths: dict[ir.Type, int] = field(default_factory=dict)
    vector_types: dict[Hashable, ir.Type] = field(default_factory=dict)
    attributes: dict[str, ir.Attribute] = field(default_factory=dict)
    unroll_factor: int = 1
    nesting: int = 0
    escaped: Exception | None = None  # one that left a run-time branch or loop
    refusal: Exception | None = None  # one that holds even if the program catches it
    memo_keys: set[int] = field(default_factory=set)  # the hashes of the run-time values that may be hashed
    placeholders: set[str] = field(default_factory=set)  # the texts that have stood for run-time values
    externals: dict[str, str] = field(default_factory=dict)  # the signature of each external function, by its symbol
    bitcode: dict[str, Bitcode] = field(default_factory=dict)  # what defines them, by its path
    definers: dict[str, Bitcode] = field(default_factory=dict)  # the file that `link_extern` gave each, by its symbol
    module_hooks: list[Callable[[int], object]] = field(default_factory=list)

    @property
    def gpu_module_body(self) -> ir.Block:
        """The block that holds the kernels and the globals."""
        return self.gpu_module.regions[0].blocks[0]

    def new_symbol(self, wanted: str) -> str:
        """A name for a kernel or global that the module does not have yet."""
        name, count = wanted, 0
        while name in self.symbols:
            count += 1
            name = f"{wanted}_{count}"
        self.symbols.add(name)
        return name


@dataclass(eq=False, repr=False)
class Function:
    """The launcher or kernel whose body is being written."""

    entry: ir.Block
    is_kernel: bool
    block_size: tuple[int, ...] | None = None
    block_size_may_come: bool = False
    fewest_waves: int = 1  # that its block needs, since they share out a tile of the tensor data mover
    attempt: Attempt = field(default_factory=Attempt)  # what its loops mean
    shared_values: dict[Hashable, tuple[Any, ir.InsertionPoint]] = field(default_factory=dict)
    shared_allocator: Any = None
    refused_atoms: list[Exception] = field(default_factory=list)  # built here, but missing on the target
    has_matrix_atom: bool = False  # whether it has built one that the target has
    registers: list[ir.Value] = field(default_factory=list)  # the storage of its register tensors
    prologue: ir.Block | None = None  # what goes to the top of `entry` in the end; inserting there is slow
    # The ids of the variables that it found in enclosing scopes. They belong to compile time.
    outside: frozenset[int] = frozenset()


class BlockSizeNeeded(BaseException):
    """Stops the trace of a kernel that needs its block size, which only `.launch` will tell."""


TRACE: ContextVar[Trace | None] = ContextVar("trace", default=None)
FUNCTION: ContextVar[Function | None] = ContextVar("function", default=None)
# The modules of the trace. A value does not keep its module alive, so each number and vector holds this list.
MODULES: ContextVar[list[ir.Module] | None] = ContextVar("modules", default=None)
FASTMATH: ContextVar[str | None] = ContextVar("fastmath", default=None)


@contextmanager
def setting(variable: ContextVar[_T], value: _T) -> Iterator[None]:
    """A block in which a context variable has this value."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def refusal(error: Exception) -> Exception:
    """Mark an error that ends the trace even if the program catches it."""
    if (trace := TRACE.get()) is not None and trace.refusal is None:
        trace.refusal = error
    return error


def current_trace(what: str = "this") -> Trace:
    """The trace on this thread. Without one, the error says that `what` needs it."""
    trace = TRACE.get()
    if trace is None:
        raise RuntimeError(f"{what} works only while a @flyc.jit function is traced. Move it into one.")
    return trace


def current_function(what: str) -> Function:
    """The launcher or kernel that is being traced. Without one, the error says that `what` needs it."""
    function = FUNCTION.get()
    if function is None:
        raise RuntimeError(f"{what} exists only inside @flyc.jit and @flyc.kernel functions. Move it into one.")
    return function


def current_kernel(what: str) -> Function:
    """The kernel that is being traced. Without one, the error says that `what` needs it."""
    function = FUNCTION.get()
    if function is None or not function.is_kernel:
        raise RuntimeError(f"{what} works only inside a @kernel function. Move it into the @flyc.kernel.")
    return function


def current_target() -> Target:
    """The trace's target, or outside one the default."""
    trace = TRACE.get()
    return get_target(early_answers.default_arch()) if trace is None else trace.target
