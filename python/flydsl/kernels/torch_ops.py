"""The operations as the operators `torch.ops.flydsl.*`, which torch.compile and autograd see."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch

from flydsl.kernels.autograd import attention, matmul, rope, rows
from flydsl.kernels.calling.operands import Layout, Operand
from flydsl.kernels.calling.operation import OPERATIONS, REQUIRED, Operation, Parameter
from flydsl.kernels.calling.run import run
from flydsl.kernels.calling.shortcuts import Shortcuts

OPERATORS = torch.ops.flydsl
_TYPES = {Operand: "Tensor", bool: "bool", int: "SymInt", float: "float", str: "str"}


def _declaration(parameter: Parameter, is_mutated: bool) -> str:
    kind = _TYPES[parameter.kind] + f"({parameter.name}!)" * is_mutated + "?" * parameter.is_optional
    return f"{kind} {parameter.name}" + ("" if parameter.default is REQUIRED else f"={parameter.default!r}")


def schema(operation: Operation) -> str:
    parameters = ", ".join(_declaration(each, each.name in operation.mutated) for each in operation.parameters)
    results = ", ".join("Tensor" for _ in operation.result_names)
    return f"({parameters}) -> " + (f"({results})" if "," in results else results)


def _operand(name: str, tensor: torch.Tensor) -> Operand:
    shape, strides = tuple(tensor.shape), tensor.stride()
    return Operand(Layout(name, str(tensor.dtype).removeprefix("torch."), shape, strides, 0), 0, shape, strides)


def _register(operation: Operation) -> None:
    names = [each.name for each in operation.parameters]

    def returned(results: Sequence[object]) -> object:
        return results[0] if len(results) == 1 else tuple(results)

    def launch(*values: object, stream: object) -> object:
        return returned(run(operation, dict(zip(names, values, strict=False)), stream=stream))

    shortcuts = Shortcuts(launch, names, {each.name: each.name for each in operation.parameters if each.kind is int})

    def real(*values: object) -> object:
        return shortcuts.call(*values)

    def fake(first: torch.Tensor, *rest: object) -> object:
        pairs = zip(names, (first, *rest), strict=False)
        arguments = operation.arguments(*(_operand(n, v) if isinstance(v, torch.Tensor) else v for n, v in pairs))
        results = operation.results(arguments)
        return returned([first.new_empty(each.shape, dtype=getattr(torch, each.dtype)) for each in results])

    name = f"flydsl::{operation.name}"
    torch.library.custom_op(name, real, mutates_args=operation.mutated, schema=schema(operation)).register_fake(fake)


def _register_as_part(operation: Operation, whole: Operation) -> None:
    """Its gradient needs the other results of an operation that has the same arguments."""
    name, operator = f"flydsl::{operation.name}", getattr(OPERATORS, whole.name)
    torch.library.define(name, schema(operation), tags=(torch.Tag.pt2_compliant_tag,))
    torch.library.impl(name, "CompositeImplicitAutograd", lambda *values: operator(*values)[0])


def call(
    operation: Operation, arguments: Mapping[str, object], out: torch.Tensor | None, stream: object
) -> list[torch.Tensor]:
    if stream is not None:
        raise ValueError(
            "argument `stream` cannot be given under torch.compile, or with tensors that require gradients. "
            "Use `with torch.cuda.stream(stream):`."
        )
    returned = getattr(OPERATORS, operation.name)(**arguments)
    first, *rest = returned if isinstance(returned, tuple) else [returned]
    if out is None:
        return [first, *rest]
    if out.shape != first.shape or out.dtype != first.dtype or out.device != first.device:
        raise ValueError("argument `out` must have the shape, the dtype and the device of the result.")
    return [out.copy_(first), *rest]


for _operation in OPERATIONS.values():
    if _operation.part_of is None:
        _register(_operation)
    else:
        _register_as_part(_operation, _operation.part_of)
for _module in (attention, matmul, rope, rows):
    _module.register()
