"""`Constexpr` and `Stream`, and reading the annotations of a function or a class."""

from __future__ import annotations

import collections.abc
import ctypes
import typing
from collections.abc import Mapping, Sequence
from functools import cache
from types import CodeType, FunctionType
from typing import Any, ClassVar, TypeVar

from flydsl._mlir import ir
from flydsl.expr.numeric import Int64, Numeric
from flydsl.runtime.handles import stream_handle
from flydsl.trace.protocol import Slot

_T = TypeVar("_T")
_SCALARS = (bool, int, float, str)


def _code_signature(code: CodeType) -> tuple[object, ...]:
    constants = tuple(_code_signature(each) if isinstance(each, CodeType) else repr(each) for each in code.co_consts)
    return code.co_code, constants, code.co_names, code.co_argcount


class Constexpr:
    """Marks a parameter or a field whose value is known at compile time, and stays a Python value.

    A parameter `tile: fx.Constexpr[int]` is an `int` inside the function, and to a type checker. Each value that it is
    given compiles the function anew.
    """

    value_type: ClassVar[object] = None
    value: ClassVar[object] = None
    is_specialized: ClassVar[bool] = False

    def __class_getitem__(cls, param: object) -> type[Constexpr]:
        return _constexpr_class(param)

    @staticmethod
    def is_constexpr_annotation(annotation: object) -> bool:
        """Whether an annotation is `Constexpr` or `Constexpr[...]`.

        >>> Constexpr.is_constexpr_annotation(Constexpr[int]), Constexpr.is_constexpr_annotation(int)
        (True, False)
        """
        return isinstance(annotation, type) and issubclass(annotation, Constexpr)

    @staticmethod
    def value_signature(value: object) -> tuple[object, ...]:
        """Something hashable that two values share only if they give the same code."""
        if isinstance(value, tuple):
            return ("tuple", tuple(map(Constexpr.value_signature, value)))
        if isinstance(value, FunctionType):
            if value.__name__ != "<lambda>" or value.__closure__:
                raise TypeError(
                    f"a Constexpr callable must be a lambda that does not capture variables, not {value!r}."
                )
            return ("lambda", _code_signature(value.__code__), Constexpr.value_signature(value.__defaults__ or ()))
        if value is not None and not isinstance(value, _SCALARS):
            raise TypeError(f"a Constexpr holds numbers, strings, tuples of them or a lambda, not {value!r}.")
        return (type(value), repr(value) if isinstance(value, float) else value)

    @classmethod
    def __coerce__(cls, value: _T) -> _T:
        wanted = typing.get_origin(cls.value_type) or cls.value_type
        if isinstance(wanted, type) and (not isinstance(value, wanted) or (wanted is int and type(value) is bool)):
            raise TypeError(f"expects {wanted.__name__}, known at compile time, but got {value!r}")
        cls.value_signature(value)
        return value

    @classmethod
    def __specialize_for_value__(cls, value: Any) -> type[Constexpr]:
        facts = {"value": staticmethod(value), "is_specialized": True, "value_type": cls.value_type}
        return type(f"Constexpr[{cls.__coerce__(value)!r}]", (Constexpr,), facts)

    @classmethod
    def __construct_from_ir_values__(cls, values: Sequence[ir.Value]) -> object:
        if not cls.is_specialized:
            raise TypeError(f"{cls.__name__} has no value yet, so it cannot be rebuilt.")
        return cls.value

    __extract_to_ir_values__ = __get_ir_types__ = __c_abi_spec__ = staticmethod(list[object])


@cache
def _constexpr_class(param: object) -> type[Constexpr]:
    kind = collections.abc.Callable if param is callable else param
    return type(f"Constexpr[{getattr(kind, '__name__', kind)}]", (Constexpr,), {"value_type": kind})


class Stream:
    """The queue that a launch goes to: None, an integer handle, a torch stream or a `flydsl.runtime.Stream`.

    Declare a launcher's parameter as `stream: fx.Stream = fx.Stream(None)`, and pass it on to `launch(stream=stream)`.
    """

    def __init__(self, value: object = None) -> None:
        self.value: Any = value.value if isinstance(value, (Stream, Numeric)) else value

    def ir_value(self) -> ir.Value:
        """The stream's handle, as a 64-bit integer of MLIR."""
        return self.value if isinstance(self.value, ir.Value) else Int64(stream_handle(self.value)).ir_value()

    def __extract_to_ir_values__(self) -> list[ir.Value]:
        return [self.ir_value()]

    @classmethod
    def __construct_from_ir_values__(cls, values: Sequence[ir.Value]) -> Stream:
        return cls(values[0])

    def __get_ir_types__(self) -> list[ir.Type]:
        return [Int64.ir_type]

    def __cache_signature__(self) -> object:
        return (Stream,)

    def __c_abi_spec__(self) -> list[Slot]:
        return [(ctypes.c_void_p, lambda stream, slot: setattr(slot, "value", stream_handle(Stream(stream).value)))]


def resolve(annotation: Any, globals_: dict[str, Any], locals_: Mapping[str, Any], *, strict: bool = False) -> Any:
    """Evaluate an annotation that `from __future__ import annotations` left as text."""
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(annotation, globals_, locals_)
    except (NameError, AttributeError, TypeError):
        if strict:
            raise
        return Constexpr if "Constexpr" in annotation else None
