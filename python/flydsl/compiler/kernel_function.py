"""`@flyc.kernel`: a function that is traced into a `gpu.func` when a launcher calls it."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, ParamSpec, SupportsIndex, TypeAlias, TypeVar, cast, overload

from flydsl._mlir import ir
from flydsl.compiler.context import CompilationContext
from flydsl.compiler.decorated import Decorated
from flydsl.compiler.hints import kernel_attributes
from flydsl.compiler.host_program import emit_launch
from flydsl.compiler.scalars import annotated_dtype, known_argument, widened_type
from flydsl.errors import located
from flydsl.expr._annotations import Constexpr, Stream
from flydsl.expr._layouts import IntTuple
from flydsl.expr.values.numeric import Int32, Int64, Numeric, as_numeric, literal_dtype
from flydsl.expr.values.skeleton import Node, Skeleton, describe, is_run_time, unify
from flydsl.runtime.handles import StreamLike
from flydsl.trace.builder import location, new_kernel
from flydsl.trace.state import FUNCTION, BlockSizeNeeded, Function, current_target, current_trace

__all__ = ["CompilationContext", "KernelFunction", "KernelLauncher", "kernel"]

MOST_THREADS = 1024
_UNFIXED_CLUSTERS = ("0,0,0", "1024,1024,1024")  # to LLVM, no clusters and clusters of any size

_P = ParamSpec("_P")
_Function = TypeVar("_Function", covariant=True)
Size: TypeAlias = SupportsIndex | IntTuple
"""An integer that is known, or that the launcher computes."""
Sizes: TypeAlias = Size | Sequence[Size]
"""Those along x, y and z. An axis that is left out has the size 1."""


def _checked_block_size(size: object) -> tuple[int, ...]:
    if not isinstance(size, (tuple, list)):
        raise TypeError(f"known_block_size must be a sequence of 3 positive integers, not {size!r}.")
    if len(size) != 3:
        raise ValueError(f"known_block_size must have exactly 3 elements, not {size!r}.")
    size = [each.value if isinstance(each, Numeric) else each for each in size]
    if not all(isinstance(each, int) for each in size):
        raise TypeError(f"each element of known_block_size must be an int: {size!r}.")
    if min(size) < 1:
        raise ValueError(f"each element of known_block_size must be positive: {size!r}.")
    return tuple(size)


class KernelFunction(Decorated[_Function, "KernelLauncher"]):
    """What `@flyc.kernel` makes. A launcher calls it with its arguments, and calls `launch` on the result.

    That call also takes `value_attrs` and `unit_attrs`, as `KernelLauncher.launch` does.
    """

    def __init__(
        self, func: Callable[..., object], name: str | None = None, known_block_size: Sequence[Size] | None = None
    ) -> None:
        super().__init__(func)
        self._name = name
        self._known_block_size = None if known_block_size is None else _checked_block_size(known_block_size)

    _func = property(lambda self: self.func)  # programs rename a kernel through this

    def __traced__(self) -> None:
        return None

    def _call(
        self,
        /,
        *args: object,
        value_attrs: Mapping[str, object] | None = None,
        unit_attrs: Sequence[str] | None = None,
        **kwargs: object,
    ) -> KernelLauncher:
        caller = FUNCTION.get()
        with located(f"kernel {self.func.__name__}"):
            if caller is None or caller.is_kernel:
                raise RuntimeError(
                    f"the kernel {self.func.__name__} can only be called inside a @flyc.jit function, which launches "
                    "it. For code that kernels share, use a plain function."
                )
            return KernelLauncher(self, self.bind(args, kwargs), _attributes(value_attrs, unit_attrs))

    if not TYPE_CHECKING:  # which see `Counted`
        __call__ = _call


@overload
def kernel(
    func: Callable[_P, object], *, name: str | None = None, known_block_size: Sequence[Size] | None = None
) -> KernelFunction[Callable[_P, object]]: ...
@overload
def kernel(
    func: None = None, *, name: str | None = None, known_block_size: Sequence[Size] | None = None
) -> Callable[[Callable[_P, object]], KernelFunction[Callable[_P, object]]]: ...
def kernel(
    func: Callable[_P, object] | None = None, *, name: str | None = None, known_block_size: Sequence[Size] | None = None
) -> KernelFunction[Callable[_P, object]] | Callable[[Callable[_P, object]], KernelFunction[Callable[_P, object]]]:
    """Make a function a GPU kernel. A `@flyc.jit` function runs it with `kernel(arguments).launch(grid=, block=)`.

    Each thread runs the body once. It returns nothing, and stores its results in tensors. `name` is its symbol, which
    profilers show. `known_block_size` promises the three sizes of every launch's `block`, which matters where the
    launcher computes them at run time.
    """
    if func is None:
        return lambda func: KernelFunction(func, name, known_block_size)
    return KernelFunction(func, name, known_block_size)


def _attribute(value: object) -> ir.Attribute:
    if isinstance(value, ir.Attribute):
        return value
    if isinstance(value, (list, tuple)):
        return ir.ArrayAttr.get(list(map(_attribute, value)))
    if isinstance(value, bool):
        return ir.BoolAttr.get(value)
    if isinstance(value, (int, str)):
        return ir.StringAttr.get(value) if isinstance(value, str) else ir.IntegerAttr.get(Int32.ir_type, value)
    raise TypeError(f"an attribute is an int, a string, a list of those or an ir.Attribute, not {value!r}.")


def _attributes(values: Mapping[str, object] | None, units: Sequence[str] | None) -> dict[str, ir.Attribute]:
    found = {name: _attribute(value) for name, value in (values or {}).items() if value is not None}
    return found | {name: ir.UnitAttr.get() for name in units or ()}


def _passed(name: str, value: object, annotation: object) -> tuple[Skeleton, Node] | None:
    """How an argument reaches the kernel. None if it is compiled in as it is."""
    if Constexpr.is_constexpr_annotation(annotation):
        if isinstance(value, (Numeric, ir.Value, tuple, list)) and describe(value).is_run_time:
            raise TypeError(
                f"`{name}` is a Constexpr, but its argument is known only at run time. Make the launcher's one too."
            )
        return None
    if literal_dtype(value):
        value = known_argument(name, cast("float", value), annotation)
    elif isinstance(value, ir.Value) and hasattr(value, "signed") and not isinstance(value.type, ir.VectorType):
        value = as_numeric(value)
    node = describe(value)
    return unify([node], varies=lambda each: (each is node and isinstance(value, Numeric)) or is_run_time(each)), node


def _received(value: object, annotation: object) -> object:
    """An argument inside the kernel, as wide as its annotation says."""
    if annotated_dtype(annotation) is None:
        return value
    number = value.__scalar__() if isinstance(value, IntTuple) and value.is_leaf else value
    if not (isinstance(number, Numeric) or literal_dtype(number)):
        return value
    given = type(as_numeric(number))
    wanted = widened_type(given, annotation)
    return value if wanted is given else wanted(cast("float | Numeric", number))


def _three(role: str, size: object) -> list[Numeric]:
    given = list(size) if isinstance(size, (tuple, list)) else [size]
    if not 1 <= len(given) <= 3:
        raise ValueError(f"`{role}` has 1 to 3 sizes, not {len(given)}.")
    numbers = [as_numeric(each) for each in given + [1] * (3 - len(given))]
    if not all(type(each).is_integer for each in numbers):
        raise TypeError(f"`{role}` takes integers, not {numbers}. Divide with //.")
    return numbers


def _known(sizes: Sequence[Numeric]) -> list[int | None]:
    return [int(each) if each.is_static() else None for each in sizes]


class KernelLauncher:
    """A kernel with its arguments. It is traced at once, since programs edit its `gpu.func` before the launch."""

    def __init__(
        self, kernel: KernelFunction, bound: inspect.BoundArguments, attributes: dict[str, ir.Attribute]
    ) -> None:
        self._kernel, self._bound, self._attributes = kernel, bound, attributes
        passed = {name: _passed(name, value, kernel.annotations[name]) for name, value in bound.arguments.items()}
        self._passed = {name: each for name, each in passed.items() if each is not None}
        self._operands = [value for skeleton, node in self._passed.values() for value in skeleton.flatten(node)]
        self._trace = current_trace()
        self._name = kernel._name or f"{kernel.func.__name__}_{len(self._trace.kernel_calls)}"
        self._trace.kernel_calls.append(self)
        self._function: Function | None = None
        self._location = location()
        self.is_launched = False
        try:
            self._write(kernel._known_block_size, may_come=True)
        except BlockSizeNeeded:
            self._function = None

    def _write(self, block_size: tuple[int, ...] | None, *, may_come: bool = False) -> None:
        kernel, trace = self._kernel, self._trace
        self._symbol = trace.new_symbol(re.sub(r"[^A-Za-z0-9_.$]", "_", self._name))
        operation, entry = new_kernel(trace, self._symbol, [value.type for value in self._operands])
        self._operation, self._block_size = operation, block_size
        trace.abandoned.append(operation)  # until it is launched
        self._function = Function(entry, True, block_size, may_come)
        for name, value in (kernel_attributes(trace.hints) | self._attributes).items():
            operation.attributes[name] = value
        values = iter(entry.arguments)
        with ir.InsertionPoint(entry):
            inside = {
                name: _received(skeleton.rebuild(values), kernel.annotations[name])
                for name, (skeleton, _) in self._passed.items()
            }
        bound = inspect.BoundArguments(self._bound.signature, {**self._bound.arguments, **inside})
        try:
            kernel.trace_body(self._function, bound, "gpu.return")
        except BlockSizeNeeded:
            operation.detach_from_parent()
            trace.detached.append(operation)
            trace.symbols.discard(self._symbol)
            raise

    def abandon(self) -> None:
        """Forget a launch whose place in the launcher was given up."""
        if self.is_launched and self._operation not in self._trace.abandoned:
            self._trace.abandoned.insert(0, self._operation)
        self.is_launched = True

    def launch(
        self,
        *,
        grid: Sizes = (1, 1, 1),
        block: Sizes = (1, 1, 1),
        smem: Size | None = None,
        stream: Stream | StreamLike = None,
        cluster: Sizes | None = None,
        value_attrs: Mapping[str, object] | None = None,
        unit_attrs: Sequence[str] | None = None,
    ) -> None:
        """Run `grid` blocks of `block` threads on `stream`, which by default is the null stream.

        `smem` is the bytes of dynamic LDS, by default what the kernel's `SharedAllocator` needs. `cluster` groups the
        blocks, on a target that has clusters. `value_attrs` and `unit_attrs` become attributes of the kernel's
        `gpu.func`, such as `{"rocdl.waves_per_eu": 2}`.
        """
        with located(f"kernel {self._kernel.func.__name__}"):
            blocks, threads = _three("grid", grid), _three("block", block)
            self._settle(self._block_size_of(threads))
            for name, value in _attributes(value_attrs, unit_attrs).items():
                self._operation.attributes[name] = value
            groups = (blocks, threads, self._cluster_of(cluster))
            grid_sizes, block_sizes, cluster_sizes = ([Int64(each).ir_value() for each in group] for group in groups)
            queue = None if stream is None else Stream(stream).ir_value()
            dynamic_lds = self._dynamic_lds(smem).ir_value()
            emit_launch(
                self._symbol, grid_sizes, block_sizes, dynamic_lds, queue, self._operands, location(), cluster_sizes
            )

    def _cluster_of(self, given: object) -> list[Numeric]:
        """Its sizes, or none if the launch has no clusters. The driver learns them only from the launch."""
        attributes = self._operation.attributes
        declared = None
        if "rocdl.cluster_dims" in attributes:
            text = str(getattr(attributes["rocdl.cluster_dims"], "value", ""))
            if not re.fullmatch(r"\d+,\d+,\d+", text):
                raise ValueError(f'`rocdl.cluster_dims` is three sizes in a string, such as "2,1,1", not {text!r}.')
            declared = [int(each) for each in text.split(",")] if text not in _UNFIXED_CLUSTERS else None
        sizes = _three("cluster", (declared or 1) if given is None else given)
        if declared is not None and _known(sizes) != declared:
            raise ValueError(f"`cluster` is {tuple(_known(sizes))}, but `rocdl.cluster_dims` is {tuple(declared)}.")
        if _known(sizes) == [1, 1, 1]:
            return []
        if not (target := current_target()).family.features.clusters:
            raise NotImplementedError(f"{target.arch} has no clusters of blocks. Launch without `cluster=`.")
        return sizes

    def _block_size_of(self, block: Sequence[Numeric]) -> tuple[int, ...] | None:
        declared = self._kernel._known_block_size
        given = _known(block)
        if declared is not None and any(
            size not in (None, wanted) for size, wanted in zip(given, declared, strict=True)
        ):
            raise ValueError(f"`block` is {tuple(given)}, which differs from known_block_size={list(declared)}.")
        if None in given:
            return declared
        size = tuple(map(int, block))
        if min(size) < 1 or math.prod(size) > MOST_THREADS:
            raise ValueError(f"`block` is {size}: {math.prod(size)} threads. A block has from 1 to {MOST_THREADS}.")
        return size

    def _settle(self, block_size: tuple[int, ...] | None) -> None:
        """Make sure that there is a `gpu.func` for this block size, and keep it."""
        if self._function is None or (self.is_launched and block_size != self._block_size):
            self._write(block_size)
        if block_size is not None and self._function is not None:
            waves, needed = (
                -(-math.prod(block_size) // self._trace.target.family.wave_size),
                self._function.fewest_waves,
            )
            if waves < needed:
                raise ValueError(
                    f"the kernel shares out a tile among {needed} waves, but a block of {block_size} has {waves}, so "
                    "a part would not be copied. Lower `num_warps`, or launch more threads."
                )
        self._block_size, self.is_launched = block_size, True
        if self._operation in self._trace.abandoned:
            self._trace.abandoned.remove(self._operation)
        if block_size is not None:
            self._operation.attributes["known_block_size"] = ir.DenseI32ArrayAttr.get(list(block_size))

    def _dynamic_lds(self, smem: Size | None) -> Int32:
        allocator = self._function and self._function.shared_allocator
        needed = allocator.allocated_bytes if allocator and not allocator.is_static else 0
        size = Int32(needed if smem is None else smem)
        if size.is_static() and int(size) < needed:
            raise ValueError(f"`smem` is {size}, but the kernel's SharedAllocator needs {needed} bytes. Leave it out.")
        return size

    def unlaunched(self) -> tuple[str, ir.Location] | None:
        """The kernel's name and the place of its call, if `launch` was forgotten."""
        return None if self.is_launched else (self._kernel.func.__name__, self._location)
