"""The way of a call: to its launches, to torch, or to a description. The work for some layouts is done once."""

from __future__ import annotations

import functools
import inspect
import numbers
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from flydsl import aot
from flydsl.aot.signature import scalar_bits
from flydsl.codeobject import KernelInfo
from flydsl.kernels import _results, variants
from flydsl.kernels._operands import Layout, Operand, Shape, require_dtype, require_shape, take
from flydsl.kernels._results import is_torch
from flydsl.runtime import arrays, devices
from flydsl.runtime.arrays import ArrayView
from flydsl.runtime.handles import stream_handle
from flydsl.targets import TARGETS, Target, get_target

if TYPE_CHECKING:
    from flydsl.compiler.artifact import Artifact

Launches = tuple[str, list[dict[str, Any]]]  # a variant, and the arguments of each run of it, without the stream
_REMEMBERED = 1024  # sets of layouts


class Operation(NamedTuple):
    """A public function, whose parameters are its arrays, its options, `out` and `stream`."""

    function: Callable[..., Any]
    names: tuple[str, ...]  # of the arrays and the options
    check: Callable[..., Shape]  # takes the operands and options by name, and gives the result's shape
    choose: Callable[..., Launches]  # takes the target, and then those and `out` by name
    in_place: bool


OPERATIONS: dict[str, Operation] = {}


def register(function: Any, check: Callable[..., Shape], choose: Callable[..., Launches], in_place: bool) -> None:
    names = tuple(inspect.signature(function).parameters)[:-2]
    OPERATIONS[function.__name__] = Operation(function, names, check, choose, in_place)


class _Template(NamedTuple):
    """The slots of a launch, but for the stream, which is the last."""

    slots: list[int]
    addresses: list[tuple[int, int]]  # the slots that get an argument's address added, and which argument's

    def filled(self, views: Sequence[ArrayView], stream: int) -> list[int]:
        slots = [*self.slots, stream]
        for slot, argument in self.addresses:
            slots[slot] += views[argument].address
        return slots


def _template(function: aot.Function, arguments: dict[str, Any], layouts: Sequence[Layout]) -> _Template:
    template = _Template([], [])
    for name, kind in function.types.items():
        if kind.kind == "array":
            operand = arguments[name]
            template.addresses.append((len(template.slots), layouts.index(operand.given)))
            template.slots.extend([operand.offset, *kind.layout_slots(operand.shape, operand.strides)])
        elif kind.kind == "scalar":
            template.slots.append(scalar_bits(kind.dtype, arguments[name], name))
    return template


def _arguments(name: str, layouts: Sequence[Layout], options: tuple[Any, ...]) -> dict[str, Any]:
    operands: dict[str, Operand] = {each.name: take(each) for each in layouts}
    return operands | dict(zip(reversed(OPERATIONS[name].names), reversed(options), strict=False))


@functools.lru_cache(_REMEMBERED)
def _result_shape(name: str, plain: tuple[Any, ...], options: tuple[Any, ...]) -> Shape:
    return OPERATIONS[name].check(**_arguments(name, list(map(Layout._make, plain)), options))


@functools.lru_cache(_REMEMBERED)
def _plan(name: str, plain: tuple[Any, ...], options: tuple[Any, ...], arch: str) -> tuple[str, list[_Template]]:
    layouts = list(map(Layout._make, plain))
    first, out = take(layouts[0]), take(layouts[-1])
    require_dtype(out, [first.dtype], first)
    require_shape(out, _result_shape(name, plain[:-1], options), "that of the result")
    if out.overlaps_itself():
        raise out.refuse("its elements must not overlap")
    variant, launches = OPERATIONS[name].choose(TARGETS[arch], **_arguments(name, layouts, options))
    return variant, [_template(variants.find(variant, arch)[0], each, layouts) for each in launches]


def _option(name: str, value: Any) -> Any:
    if value is None or isinstance(value, (bool, int, float)):
        return value
    if isinstance(value, numbers.Real) or type(value).__name__ in ("bool", "bool_"):
        return float(value)
    raise TypeError(f"argument `{name}` must be a Python number or bool, not {type(value).__name__}.")


def _plain(views: Sequence[ArrayView]) -> tuple[Any, ...]:
    """The fields of each `Layout`."""
    return tuple([(each.name, each.dtype, each.shape, each.strides, each.address % 16) for each in views])


def _prepare(
    name: str, inputs: Sequence[Any], given: Sequence[Any], out: Any
) -> tuple[Any, list[ArrayView], tuple[Any, ...]]:
    """The array for the result, the views of the inputs and of that, and the options."""
    operation = OPERATIONS[name]
    views = list(map(arrays.describe, inputs, operation.names))
    options = tuple(map(_option, operation.names[len(operation.names) - len(given) :], given))
    shape = _result_shape(name, _plain(views), options)
    result = _results.empty(inputs[0], views[0], shape) if out is None else out
    own = arrays.describe(result, "out")
    if out is not None and own.shape == shape:
        _results.check_out(own, views, operation.in_place)
    return result, [*views, own], options


def run(name: str, inputs: Sequence[Any], options: Sequence[Any], out: Any = None, stream: Any = None) -> Any:
    result, views, options = _prepare(name, inputs, options, out)
    if stream is None and views[0].gpu is not None and is_torch(inputs[0]):
        stream = sys.modules["torch"].cuda.current_stream(views[0].gpu)
    device, handle = devices.choose(views, stream), stream_handle(stream)
    variant, templates = _plan(name, _plain(views), options, device.target.arch)
    for template in templates:
        executable = variants.find(variant, device.arch)[0].executable(device.arch)
        executable.run(device, template.filled(views, handle), views)
    if out is None:
        return _results.same_kind(result, inputs[0])
    if is_torch(out) and not out.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(out)
    return out


def _wants_operator(inputs: Sequence[Any]) -> bool:
    """Whether torch has to see the call: to compile it, or to refuse a gradient instead of silently dropping it."""
    if not is_torch(inputs[0]):
        return False
    torch = sys.modules["torch"]
    if torch.compiler.is_compiling():
        return True
    return torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in inputs)


def call(name: str, inputs: tuple[Any, ...], options: tuple[Any, ...], out: Any, stream: Any) -> Any:
    if not _wants_operator(inputs):
        return run(name, inputs, options, out, stream)
    from flydsl.kernels import torch_ops

    if stream is not None:
        raise ValueError(
            "argument `stream` cannot be given under torch.compile, or with tensors that require gradients. "
            "Use `with torch.cuda.stream(stream):`."
        )
    result = getattr(torch_ops.OPERATORS, name)(*inputs, *options)
    return result if out is None else torch_ops.deliver(result, out)


def split(name: str, /, *args: Any, **kwargs: Any) -> tuple[list[Any], list[Any], Any, Any]:
    """A public function's arguments, as `run` takes them."""
    signature = inspect.signature(OPERATIONS[name].function)
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    inputs, options = [], []
    for key in OPERATIONS[name].names:
        parameter, value = signature.parameters[key], bound.arguments[key]
        if parameter.annotation != "Any":
            options.append(value)
        elif value is not None or parameter.default is not None:
            inputs.append(value)
    return inputs, options, bound.arguments["out"], bound.arguments["stream"]


@dataclass(frozen=True)
class Facts:
    """What a call runs on one target."""

    variant: str
    target: Target = field(repr=False)
    kernel: KernelInfo  # its registers, LDS and scratch
    grid: tuple[int, ...]
    block: tuple[int, ...]
    launches: int  # more than 1 if the host loops over batch axes; `grid` is that of the first
    pack: Path | None  # None if it was compiled here

    @functools.cached_property
    def artifact(self) -> Artifact:
        """The compiled launcher, with `assembly`, `llvm_ir` and `source_ir`. This needs the compiler."""
        return variants.VARIANTS[self.variant].specialised().build(self.target)


def describe(operation: Callable[..., Any], /, *args: Any, arch: str | None = None, **kwargs: Any) -> Facts:
    """What `operation(*args, **kwargs)` would run on `arch`, by default that of its device. Nothing is launched."""
    name = next((name for name, each in OPERATIONS.items() if each.function is operation), None)
    if name is None:
        raise TypeError(f"describe takes a function of flydsl.kernels and then its arguments, not {operation!r}.")
    inputs, given, out, stream = split(name, *args, **kwargs)
    _, views, options = _prepare(name, inputs, given, out)
    target = devices.choose(views, stream).target if arch is None else get_target(arch)
    variant, templates = _plan(name, _plain(views), options, target.arch)
    if not templates:
        raise ValueError("the result is empty, so this call launches nothing.")
    function, pack = variants.find(variant, target.arch)
    (launch,) = function.executable(target.arch).plan(templates[0].filled(views, 0))
    kernel = function.kernels(target.arch)[launch.kernel]
    return Facts(variant, target, kernel, launch.grid, launch.block, len(templates), pack)
