"""Tells the native call path which calls have the same parameters as one that has run, as `binding` would find."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Mapping, Sequence

from flydsl.compiler.binding import Call, signature_of
from flydsl.compiler.decorated import Decorated
from flydsl.compiler.jit_argument import JitArgumentRegistry, PointerArgument, TensorArgument
from flydsl.expr._annotations import Stream
from flydsl.expr._composite import Composite
from flydsl.runtime import abi
from flydsl.runtime.calls import Marks, NoShortcut, Recogniser
from flydsl.runtime.devices import Device
from flydsl.runtime.executable import Executable
from flydsl.runtime.patterns import Pattern, Value


def _is_plain(value: object) -> bool:
    if type(value) is tuple or type(value) is list:
        return all(map(_is_plain, value))
    return type(value) in (int, float, str, bool)


def _members(value: Value | tuple[Value, ...]) -> Sequence[Value]:
    if isinstance(value, tuple):  # *arguments
        return value
    if isinstance(value.same_type().example, Composite):
        return [value.attribute(each.name) for each in value.example._stored_fields()]
    return value.items()


def _unmarked(value: Value) -> Value:
    for name in Marks.__annotations__:
        mark = value.same_type().attribute(name)
        mark.example = dict(mark.example) if isinstance(mark.example, dict) else mark.example
        mark.equal()
    return value.attribute("tensor")


def _take(to: Recogniser, value: Value | tuple[Value, ...], parameter: abi.Parameter, annotation: object) -> None:
    """Read through the language's wrappers, and leave what is in them to the runtime."""
    is_registered = isinstance(value, Value) and JitArgumentRegistry.registered(type(value.example))
    if isinstance(parameter, abi.Group) and not is_registered:
        for part, member in zip(_members(value), parameter.members, strict=True):
            _take(to, part, member, None)
    elif not isinstance(value, Value):
        raise NoShortcut
    elif isinstance(parameter, abi.Static):
        is_simple = _is_plain(value.example) or parameter.signature == (type(value.example), id(value.example))
        value.constant() if is_simple else value.apply(signature_of).equal()
    elif is_registered:
        raise NoShortcut
    elif isinstance(parameter, abi.Scalar):
        is_wrapped = type(value.example) is parameter.received
        number = value.same_type().attribute("value") if is_wrapped else value
        to.scalar(number, parameter.dtype, is_wrapped or annotation is parameter.received)
    elif isinstance(parameter, abi.Queue):
        to.stream(value.same_type().attribute("value") if isinstance(value.example, Stream) else value)
    elif isinstance(value.example, PointerArgument):
        kind = value.same_type().attribute("type")
        for name in ("dtype", "address_space", "alignment"):
            kind.attribute(name).equal()
        to.address(value.attribute("pointer").attribute("value"))
    elif isinstance(parameter, abi.Address) and type(value.example) is int:
        to.address(value)
    elif isinstance(parameter, (abi.Array, abi.Address)) and not isinstance(value.example, (int, ctypes.c_void_p)):
        is_marked = isinstance(value.example, TensorArgument)
        to.array(_unmarked(value) if is_marked else value, parameter, is_marked)
    else:
        raise NoShortcut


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
    launcher: Decorated,
    call: Call,
    program: Executable,
    device: Device,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> Pattern:
    """The pattern of a call that has just run, or `NoShortcut`."""
    pattern = Pattern(program, device, call.slots, args, kwargs)
    signature, recogniser = launcher.signature, Recogniser(call)
    given = signature.bind(
        *(pattern[i] for i in range(len(args))), **{name: pattern[name] for name in kwargs}
    ).arguments
    for name, parameter in call.parameters.items():
        value = given[name] if name in given else _default(launcher, signature.parameters[name], pattern)
        try:
            _take(recogniser, value, parameter, launcher.annotations[name])
        except ValueError:  # a rarity that only `binding` allows, as a misaligned array without elements
            raise NoShortcut from None
    return pattern
