"""What calls must have in common to share their cases, and the integers in which they may differ."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from flydsl.kernels.calling import torch_calls
from flydsl.kernels.calling.results import is_torch
from flydsl.kernels.calling.run import Call
from flydsl.runtime import Device, DeviceArray, stream_handle
from flydsl.runtime.arrays import ArrayView
from flydsl.runtime.cases import Fork
from flydsl.runtime.patterns import Value
from flydsl.runtime.tape import LIMIT

STREAM, CURRENT_STREAM = "stream", "torch's current stream"


def _is_plain(value: object) -> bool:
    if isinstance(value, (tuple, list)):
        return type(value) in (tuple, list) and all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


class Input(NamedTuple):
    example: int
    low: int = 0


class Passed:
    """The arguments of a public function, as it got them, with the `call` that it made of them on `device`."""

    def __init__(
        self,
        names: Sequence[str],
        args: Sequence[object],
        kwargs: Mapping[str, object],
        varying: Mapping[str, str],
        call: Call,
        device: Device,
    ) -> None:
        self.args, self.kwargs, self.call, self.device = args, kwargs, call, device
        self.values = {**dict(zip(names, args, strict=False)), **kwargs}
        self.arrays: dict[str, ArrayView] = {view.name: view for view in call.given}
        self.integers = {
            name: varying[name] for name, value in self.values.items() if name in varying and type(value) is int
        }
        self.has_stream = self.values.get(STREAM) is not None
        self.example = call.example if is_torch(call.example) else None

    def number(self, name: str) -> int:
        """Its place among the arguments."""
        return [*self.values].index(name)

    def modes(self) -> list[torch_calls.Question] | None:
        """See `torch_calls.questions`."""
        return (
            []
            if self.example is None
            else torch_calls.questions(self.call.operation, self.example, "out" in self.arrays)
        )

    def inputs(self) -> Iterator[tuple[str, list[Input]]]:
        """The integers that may differ, by the argument that they come from. No array is empty or runs backwards."""
        for name, view in self.arrays.items():
            yield name, [*(Input(each, 1) for each in (view.address, *view.shape)), *map(Input, view.strides)]
        for name in self.integers:
            yield name, [Input(cast("int", self.values[name]), -LIMIT)]
        if self.has_stream:
            yield STREAM, [Input(stream_handle(self.values[STREAM]))]
        if self.example is not None and self.example.is_cuda:
            yield CURRENT_STREAM, [Input(cast("int", torch_calls.current_stream(self.example).ask()))]

    def key(self) -> object:
        """Equal for the calls of one form, and None for one that must always go the long way."""
        modes, parts = self.modes(), list[object]()
        if modes is None or not self.arrays.keys() <= self.values.keys():
            return None
        for name, value in self.values.items():
            if view := self.arrays.get(name):
                is_same_kind = isinstance(value, DeviceArray) if self.example is None else is_torch(value)
                if view.owner is not value or not is_same_kind:
                    return None
                flags = (value.requires_grad,) if is_torch(value) else ()
                parts.append((type(value), view.dtype, len(view.shape), *flags))
            elif name in self.integers or (name == STREAM and self.has_stream):
                parts.append((type(value), getattr(value, "device_index", None)))
            elif _is_plain(value):
                parts.append(repr(value))
            else:
                return None
        if not all(each.low <= each.example <= LIMIT for _, inputs in self.inputs() for each in inputs):
            return None
        # An option that the function has made up, such as a seed, must not be repeated.
        fixed = zip(self.call.operation.parameters, self.call.key, strict=True)
        parts += [value for each, value in fixed if each.name not in {*self.arrays, *self.integers.values()}]
        return self.device, tuple(self.kwargs), tuple(parts), tuple(each.ask() for each in modes)


class Form:
    """Reads the calls whose `key` is that of `passed`. It keeps none of their arrays."""

    def __init__(self, passed: Passed) -> None:
        self.fork, self.misses = Fork(passed.device, passed.args, passed.kwargs), 0
        slots = {name: [self.fork.input(*each) for each in inputs] for name, inputs in passed.inputs()}
        arguments = {name: self.fork[name if name in passed.kwargs else passed.number(name)] for name in passed.values}
        for name, value in arguments.items():
            if name not in slots:
                value.constant()
        for name, view in passed.arrays.items():
            address, *rest = slots[name]
            arguments[name].array(address, rest[: len(view.shape)], rest[len(view.shape) :])
        for name in passed.integers:
            arguments[name].same_type().integer(*slots[name])
        if STREAM in slots:
            arguments[STREAM].stream(slots[STREAM][0].index, LIMIT)
        if passed.example is None:
            return
        self._read_torch(passed, arguments)
        if CURRENT_STREAM in slots:
            self.fork.result_of(*torch_calls.current_stream(passed.example)).integer(*slots[CURRENT_STREAM])

    def _read_torch(self, passed: Passed, arguments: Mapping[str, Value]) -> None:
        for question in passed.modes() or ():
            self.fork.result_of(*question).constant()
        for name in passed.arrays if sys.modules["torch"].is_grad_enabled() else ():
            arguments[name].attribute("requires_grad").same_object()
