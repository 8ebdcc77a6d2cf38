"""Checks and plans a call once more, on traced integers, and makes a case of it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import cast

from flydsl.kernels.calling import lookup, results, torch_calls
from flydsl.kernels.calling.forms import CURRENT_STREAM, STREAM, Form, Passed
from flydsl.kernels.calling.operands import Layout, Shape, bytes_of
from flydsl.kernels.calling.run import compute_units, fields, plan_for, results_for
from flydsl.runtime.arrays import ArrayView, elements_spanned, row_major_strides
from flydsl.runtime.cases import Case

_ALIGNMENT = 16  # of what is allocated: `Layout.skew` is then 0
_WORKSPACE_ALIGNMENT = 256  # the workspaces share one allocation


def _traced_view(view: ArrayView, inputs: Sequence[int]) -> ArrayView:
    address, rank = inputs[0], len(view.shape)
    shape, strides = tuple(inputs[1 : 1 + rank]), tuple(inputs[1 + rank :])
    spanned = elements_spanned(shape, strides) * bytes_of(view.dtype)
    return dataclasses.replace(view, address=address, shape=shape, strides=strides, nbytes_spanned=spanned)


class _Memory:
    """Where each array of a case starts, as a register and an offset. They are in the order of a `Template`'s."""

    def __init__(self, case: Case, passed: Passed) -> None:
        self._case, self._passed = case, passed
        self.starts: list[tuple[int, int]] = []

    def allocate(self, shape: Shape, dtype: str) -> tuple[int, int]:
        """The array, and the register of its address."""
        case, call = self._case, self._passed.call
        allocate, address_of = results.allocator(call.example, dtype)
        array = case.call(allocate, self._passed.number(call.views[0].name), case.integers(shape))
        return array, case.address(array, address_of, _ALIGNMENT)

    def add_workspaces(self, workspaces: Sequence[Layout]) -> None:
        offsets = [0]
        for each in workspaces:
            blocks = -(-math.prod(each.shape) * bytes_of(each.dtype) // _WORKSPACE_ALIGNMENT)
            offsets.append(offsets[-1] + blocks * _WORKSPACE_ALIGNMENT)
        if workspaces:
            _, register = self.allocate((offsets.pop(),), "uint8")
            self.starts += [(register, offset) for offset in offsets]


def _stream(inputs: Mapping[str, Sequence[int]], allocates: bool) -> int | None:
    """None if torch would allocate for another stream than the call's."""
    (given,), (current,) = (inputs.get(name, [None]) for name in (STREAM, CURRENT_STREAM))
    if given is None or current is None:
        return next((each for each in (given, current) if each is not None), 0)
    return None if allocates and torch_calls.allocating_handle(given) != current else given


def record(form: Form, passed: Passed, returned: object) -> None:
    """Add the case of a call that has run. It `returned` one of its results, or a tuple of them."""
    call, device, operation = passed.call, passed.device, passed.call.operation
    examples = dict(passed.inputs())
    case = Case(form.fork, [each.example for inputs in examples.values() for each in inputs])
    numbers = iter(cast("list[int]", case.tape.inputs))
    inputs = {name: [next(numbers) for _ in each] for name, each in examples.items()}

    views = {name: _traced_view(view, inputs[name]) for name, view in passed.arrays.items()}
    out = views.pop("out", None)
    traced = {name: fields(view) for name, view in views.items()}
    options = {**traced, **{option: inputs[name][0] for name, option in passed.integers.items()}}
    key = tuple(options.get(each.name, value) for each, value in zip(operation.parameters, call.key, strict=True))
    wanted = results_for(operation, key)

    memory, objects, written = _Memory(case, passed), list[int](), list[object]()
    memory.starts += [(case.tape.register_of(view.address), 0) for view in views.values()]
    if out:
        results.check_out(out, [*views.values()], operation.in_place)
        memory.starts.append((case.tape.register_of(out.address), 0))
        objects.append(passed.number("out"))
        written.append(fields(out))
    for name, (shape, dtype) in [*zip(operation.result_names, wanted, strict=True)][len(objects) :]:
        array, register = memory.allocate(shape, dtype)
        memory.starts.append((register, 0))
        objects.append(array)
        written.append(Layout(name, dtype, shape, row_major_strides(shape), 0))
    workspaces, templates = plan_for(operation, key, tuple(written), device.arch, compute_units(device))
    memory.add_workspaces(workspaces)

    if (stream := _stream(inputs, allocates=len(memory.starts) > len(passed.arrays))) is None:
        return
    for template in templates:
        slots, bases = [*template.slots, stream], {}
        for slot, array in template.addresses:
            bases[slot], offset = memory.starts[array]
            slots[slot] += offset
        case.launch(lookup.find(template.variant, device.arch)[0].executable(device.arch), slots, bases)
    if call.written_names and passed.example is not None:
        case.call(results.marker(), case.tuple_of([*map(passed.number, call.written_names)]))
    numbers_of = {id(result): number for result, number in zip(call.results, objects, strict=True)}
    is_tuple = isinstance(returned, tuple)
    found = [numbers_of[id(each)] for each in (cast("tuple[object]", returned) if is_tuple else [returned])]
    case.finish(case.tuple_of(found) if is_tuple else found[0])
