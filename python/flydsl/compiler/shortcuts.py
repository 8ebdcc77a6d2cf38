"""Tells the native call path which calls have the same parameters as one that has run, as `binding` would find."""

from __future__ import annotations

import ctypes
import inspect
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from flydsl.compiler import parameters
from flydsl.compiler.binding import Call, extent_classes, signature_of
from flydsl.compiler.decorated import Decorated
from flydsl.compiler.jit_argument import JitArgumentRegistry, PointerArgument, TensorArgument, unit_axis
from flydsl.compiler.parameters import Parameter, Unknown
from flydsl.compiler.scalars import argument_range
from flydsl.expr._annotations import Stream
from flydsl.expr._composite import Composite
from flydsl.expr._pointer import natural_alignment
from flydsl.expr.numeric import Int32, Int64, Numeric
from flydsl.runtime.bytecode import FLOAT_TYPES
from flydsl.runtime.devices import Device
from flydsl.runtime.executable import Executable
from flydsl.runtime.patterns import UNUSED, Pattern, Slot, Value

_ANY = 2**63 - 1
_MARKS = ("assumed_align", "use_32bit_stride", "dynamic_shape", "dynamic_strides")


class NoShortcut(Exception):
    """Calls like this one must take the long way."""


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if type(value) in (tuple, list) else type(value) in (int, float, str, bool)


class _Writer:
    def __init__(self, call: Call) -> None:
        self.slots, self.views = itertools.count(), iter(call.arrays)

    def argument(self, value: Any, parameter: Any, annotation: Any = None) -> None:
        if type(value) is tuple:  # *arguments
            if not isinstance(parameter, parameters.Group):
                raise NoShortcut
            for each, member in zip(value, parameter.members, strict=True):
                self.argument(each, member)
        elif isinstance(parameter, parameters.Static):
            is_simple = _is_plain(value.example) or parameter.signature == (type(value.example), id(value.example))
            value.constant() if is_simple else value.apply(signature_of).equal()
        elif JitArgumentRegistry.registered(type(value.example)):
            raise NoShortcut
        elif isinstance(parameter, parameters.Scalar):
            self.scalar(value, parameter.dtype, annotation)
        elif isinstance(parameter, parameters.Queue):
            inner = value.same_type().attribute("value") if isinstance(value.example, Stream) else value
            inner.stream(next(self.slots))
        elif isinstance(value.example, PointerArgument):
            kind = value.same_type().attribute("type")
            for name in ("dtype", "address_space", "alignment"):
                kind.attribute(name).equal()
            address, index = value.attribute("pointer").attribute("value"), next(self.slots)
            address.same_object() if address.example is None else address.integer(Slot(index))
        elif isinstance(parameter, parameters.Address) and isinstance(value.example, (int, ctypes.c_void_p)):
            if type(value.example) is not int:
                raise NoShortcut
            value.integer(Slot(next(self.slots)))
        elif isinstance(parameter, (parameters.Array, parameters.Address)):
            self.array(value, parameter)
        elif isinstance(parameter, parameters.Group):
            whole = value.same_type()
            is_struct = isinstance(whole.example, Composite)
            parts = (
                [whole.attribute(each.name) for each in whole.example._stored_fields()] if is_struct else whole.items()
            )
            for part, member in zip(parts, parameter.members, strict=True):
                self.argument(part, member)
        else:
            raise NoShortcut

    def scalar(self, value: Value, dtype: type[Numeric], annotation: Any) -> None:
        index, is_typed = next(self.slots), annotation is dtype or type(value.example) is dtype
        number = value.same_type().attribute("value").same_type() if type(value.example) is dtype else value.same_type()
        kind = type(number.example)
        if dtype.mlir_name in FLOAT_TYPES and (kind in (int, float) or kind.__name__.startswith("float")):
            number.real(index, dtype.mlir_name)
        elif dtype.width == 1 and kind is bool:
            number.integer(Slot(index, 0, 1))
        elif not (dtype.is_integer and dtype.width > 1 and (kind is int or "int" in kind.__name__)):
            raise NoShortcut
        elif is_typed:
            number.integer(Slot(index, *argument_range(dtype)))
        elif dtype is Int32:
            number.integer(Slot(index, -(2**31), 2**31 - 1))
        elif dtype is Int64:  # its size chose its type
            number.integer(Slot(index, low=2**31) if number.example > 0 else Slot(index, high=-(2**31) - 1))
        else:
            raise NoShortcut

    def array(self, value: Value, parameter: parameters.Array | parameters.Address) -> None:
        view, is_marked = next(self.views), isinstance(value.example, TensorArgument)
        if is_marked:
            for name in _MARKS:
                mark = value.same_type().attribute(name)
                mark.example = dict(mark.example) if isinstance(mark.example, dict) else mark.example
                mark.equal()
            value = value.attribute("tensor")
        rank = len(view.shape)
        if isinstance(parameter, parameters.Address):
            anything = [Slot(UNUSED)] * rank
            value.array(Slot(next(self.slots), multiple_of=parameter.type.alignment), anything, anything)
            return
        if not parameter.is_reversed and min(view.strides, default=0) < 0:
            raise NoShortcut  # it would be, if that axis grew
        address = Slot(next(self.slots), multiple_of=parameter.alignment)
        size = natural_alignment(parameter.dtype)
        is_long, is_wide, is_huge = extent_classes(view.shape, view.strides, size)

        def use(number: int, entry: int | Unknown, low: int, high: int) -> Slot | int:
            if not isinstance(entry, Unknown):
                return number
            low = number if is_long or is_wide or is_huge else low  # a large array must stay large
            bounds = (low, high) if 0 <= low <= number else (number, number)
            return Slot(next(self.slots), *bounds, entry.divisor)

        # Unless it is marked, the first stride of 1 is compiled in, so the strides before that must not become 1.
        unit = 0 if is_marked else unit_axis(view.shape, view.strides)
        longest = _ANY if is_long else 2**31 - 1
        shape = [use(number, entry, 0, longest) for number, entry in zip(view.shape, parameter.shape, strict=True)]
        strides = [
            use(number, entry, *((0, _ANY) if unit is not None and axis >= unit else (2, _ANY) if number else (0, 0)))
            for axis, (number, entry) in enumerate(zip(view.strides, parameter.strides, strict=True))
        ]
        span = min(_ANY if is_wide else 2**31 - 1, _ANY if is_huge else (2**32 - 1) // size)
        value.array(address, shape, strides, max_elements=longest, max_span=span)


def _default(launcher: Decorated, parameter: inspect.Parameter, pattern: Pattern) -> Value | tuple[()]:
    """Each call reads it from the function, as Python does."""
    if parameter.default is parameter.empty:
        return ()
    function = pattern.watch(launcher.func)
    if parameter.kind is parameter.KEYWORD_ONLY:
        return function.attribute("__kwdefaults__").item(parameter.name)
    code = launcher.func.__code__
    if parameter.name not in code.co_varnames[: code.co_argcount]:  # it has a `__signature__` of its own
        return pattern.watch(parameter.default)
    return function.attribute("__defaults__").item(code.co_varnames.index(parameter.name) - code.co_argcount)


def describe(
    launcher: Decorated, call: Call, program: Executable, device: Device, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Pattern:
    """The pattern of a call that has just run, or `NoShortcut`."""
    pattern = Pattern(program, device, call.slots, args, kwargs)
    signature, writer = launcher.signature, _Writer(call)
    given = signature.bind(
        *(pattern[i] for i in range(len(args))), **{name: pattern[name] for name in kwargs}
    ).arguments
    parameter: Parameter
    for name, parameter in call.parameters.items():
        value = given[name] if name in given else _default(launcher, signature.parameters[name], pattern)
        if type(value) is dict:
            raise NoShortcut
        try:
            writer.argument(value, parameter, launcher.annotations[name])
        except ValueError:  # a rarity that only `binding` allows, as a misaligned array without elements
            raise NoShortcut from None
    return pattern
