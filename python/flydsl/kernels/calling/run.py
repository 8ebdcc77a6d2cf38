"""The way of a call to its launches. The work for some layouts and options is done once.

This is the long way. To repeat it on a GPU, `recording.py` runs `results_for` and `plan_for` on traced integers.
"""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

from flydsl import runtime
from flydsl.kernels.calling import lookup, results, torch_calls
from flydsl.kernels.calling.operands import Layout, Operand, require_dtype, require_shape, take
from flydsl.kernels.calling.operation import Array, Operation, Parameter, Result, Variant
from flydsl.kernels.calling.plan import Plan, Step
from flydsl.kernels.calling.results import is_torch
from flydsl.runtime import Device, abi, arrays, devices
from flydsl.runtime.arrays import ArrayView
from flydsl.runtime.handles import stream_handle
from flydsl.runtime.tape import Traced
from flydsl.targets import TARGETS

if TYPE_CHECKING:
    from torch import Tensor

_REMEMBERED = 1024  # sets of layouts
Key = tuple[object, ...]  # for each argument, its value or the fields of its `Layout`


class Template(NamedTuple):
    """The slots of a launch, but for the stream, which is the last."""

    variant: Variant
    slots: list[int]
    addresses: list[tuple[int, int]]  # the slots that get an array's address added, and which array's

    def filled(self, views: Sequence[ArrayView], stream: int) -> list[int]:
        slots = [*self.slots, stream]
        for slot, array in self.addresses:
            slots[slot] += views[array].address
        return slots


def _bits(dtype: abi.DType, value: object, name: str) -> int:
    if isinstance(value, Traced):
        is_its_own_bits = dtype.kind in ("int", "uint") and 0 <= value < 1 << dtype.bits - 1
        return cast("int", value) if is_its_own_bits else dtype.encode(int(value), name)
    return dtype.encode(value, name)


def _template(step: Step, arch: str, names: Sequence[str]) -> Template:
    template = Template(step.variant, [], [])
    for name, parameter in lookup.find(step.variant, arch)[0].types.items():
        if isinstance(parameter, abi.Scalar):
            template.slots.append(_bits(parameter.dtype, step.arguments[name], name))
        elif not isinstance(parameter, (abi.Address, abi.Array)):
            continue
        elif isinstance(operand := step.arguments[name], Operand):
            template.addresses.append((len(template.slots), names.index(operand.name)))
            template.slots.extend(parameter.fill(operand.offset, operand.shape, operand.strides))
        else:
            template.slots.extend([0] * len(parameter.slots))
    return template


def _arguments(operation: Operation, key: Key) -> tuple[object, ...]:
    return operation.arguments(*(take(Layout._make(each)) if isinstance(each, tuple) else each for each in key))


def results_for(operation: Operation, key: Key) -> Sequence[Result]:
    """Check the arguments, and tell what the results are."""
    arguments = _arguments(operation, key)
    operation.check(arguments)
    return operation.results(arguments)


def plan_for(
    operation: Operation, key: Key, written: Key, arch: str, units: int
) -> tuple[list[Layout], list[Template]]:
    """The workspaces and the launches."""
    arguments, plan = _arguments(operation, key), Plan(TARGETS[arch], units)
    inputs = [each for each in arguments if isinstance(each, Operand)]
    outputs = [take(Layout._make(each)) for each in cast("Sequence[Key]", written)]
    require_dtype(outputs[0], [inputs[0].dtype], inputs[0])
    require_shape(outputs[0], operation.results(arguments)[0].shape, "that of the result")
    for each in (outputs[0], *(each for each in inputs if each.name in operation.mutated)):
        if each.overlaps_itself():
            raise each.refuse("its elements must not overlap")
    operation.plan(plan, arguments, *outputs)
    names = [each.name for each in (*inputs, *outputs)] + [each.name for each in plan.workspaces]
    return plan.workspaces, [_template(step, arch, names) for step in plan.steps]


_results, _plan = functools.lru_cache(_REMEMBERED)(results_for), functools.lru_cache(_REMEMBERED)(plan_for)


def compute_units(device: Device) -> int:
    """How many the blocks should keep busy. The emulator wants the least work, unless it stands for a card."""
    if device.emulated:
        card = runtime.timing.current_card()
        return card.compute_units if card else 1
    return device.info.multiprocessors * (2 if device.target.family.radeon else 1)  # HIP counts pairs there


def option(parameter: Parameter, value: object) -> object:
    """An option's value, as the plain type that it is declared with."""
    name, kind = parameter.name, parameter.kind
    if type(value) is kind or (value is None and parameter.is_optional):
        return value
    if kind is str or not (isinstance(value, numbers.Real) or type(value).__name__ in ("bool", "bool_")):
        wanted = "a string" if kind is str else "a Python number or bool"
        raise TypeError(f"argument `{name}` must be {wanted}, not {type(value).__name__}.")
    if kind is bool and value not in (False, True):
        raise ValueError(f"argument `{name}` must be True or False, not {value!r}.")
    if kind is int and not float(cast("float", value)).is_integer():
        raise ValueError(f"argument `{name}` must be a whole number, not {value!r}.")
    return parameter.kind(value)


def fields(view: ArrayView) -> Key:
    """Those of its `Layout`."""
    return view.name, view.dtype, view.shape, view.strides, view.address % 16


class Call:
    """An operation with checked arguments, and the arrays for its results. The first of those may be the caller's."""

    def __init__(self, operation: Operation, arguments: Mapping[str, object], out: object) -> None:
        self.operation, self.views, key = operation, list[ArrayView](), list[object]()
        for parameter in operation.parameters:
            value = arguments.get(parameter.name, parameter.default)
            if parameter.kind is not Operand:
                key.append(option(parameter, value))
            elif value is None and parameter.is_optional:
                key.append(None)
            else:
                self.views.append(arrays.describe(value, parameter.name))
                key.append(fields(self.views[-1]))
                if parameter.name in operation.mutated:
                    results.require_writable(self.views[-1])
        self.key, self.example = tuple(key), arguments[operation.parameters[0].name]
        wanted = _results(operation, self.key)
        self.results = [self._empty(*each) if at or out is None else out for at, each in enumerate(wanted)]
        written = list(map(arrays.describe, self.results, operation.result_names))
        if out is not None and written[0].shape == wanted[0].shape:
            results.check_out(written[0], self.views, operation.in_place)
        self.written = tuple(map(fields, written))
        self.given = self.views + written[: out is not None]  # the caller's arrays
        self.written_names = (*operation.mutated, *["out"] * (out is not None))  # of those
        self.views += written

    def _empty(self, shape: tuple[int, ...], dtype: str) -> object:
        return results.empty(self.example, self.views[0], shape, dtype)

    def templates(self, arch: str, units: int) -> list[Template]:
        """The launches. Their workspaces join `views`."""
        workspaces, templates = _plan(self.operation, self.key, self.written, arch, units)
        self.views += [arrays.describe(self._empty(each.shape, each.dtype), each.name) for each in workspaces]
        return templates


@dataclass
class Witness:
    """Passed as a function's `stream`, it learns of the call that has run, unless that went to an operator."""

    stream: object
    call: Call | None = None
    device: Device | None = None


def run(
    operation: Operation, arguments: Mapping[str, object], out: object = None, stream: object = None
) -> list[object]:
    """Launch the kernels, and return the results."""
    example = arguments[operation.parameters[0].name]
    witness = stream if isinstance(stream, Witness) else Witness(stream)
    stream = witness.stream
    if stream is None and is_torch(example) and example.is_cuda:
        stream = sys.modules["torch"].cuda.current_stream(example.device)
    call = Call(operation, arguments, out)
    device, handle = devices.choose(call.views, stream), stream_handle(stream)
    for template in call.templates(device.arch, compute_units(device)):
        executable = lookup.find(template.variant, device.arch)[0].executable(device.arch)
        executable.run(device, template.filled(call.views, handle), call.views)
    if written := [*filter(is_torch, (out, *(arguments[name] for name in operation.mutated)))]:
        results.marker()(written)
    witness.call, witness.device = call, device
    return [each if each is out else results.same_kind(each, call.example) for each in call.results]


class Request(NamedTuple):
    """Passed as a public function's `stream`, it makes that function say what it would call, by raising `Described`."""

    stream: object


class Described(Exception):
    def __init__(self, call: Call) -> None:
        self.call = call


class Operators:
    """The way to torch's operators. They are built on this module, so `flydsl.kernels` fills it in."""

    call: Callable[[Operation, Mapping[str, object], Tensor | None, object], list[Tensor]]


def call(
    operation: Operation, example: Array, arguments: Mapping[str, object], out: object, stream: object
) -> list[Array]:
    """What a public function does. `example` is its first argument, of whose kind the results are."""
    if isinstance(stream, Request):
        raise Described(Call(operation, arguments, out))
    if is_torch(example):
        arguments = arguments if out is not None else torch_calls.autocast(operation, example, arguments)
        if torch_calls.wants_operator(arguments):
            stream = stream.stream if isinstance(stream, Witness) else stream
            return cast("list[Array]", Operators.call(operation, arguments, cast("Tensor | None", out), stream))
    return cast("list[Array]", run(operation, arguments, out, stream))
