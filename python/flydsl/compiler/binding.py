"""Finds the parameter for each argument of a call, by its annotation and the language's wrappers around it."""

from __future__ import annotations

import ctypes
import inspect
from dataclasses import is_dataclass
from numbers import Number
from types import FunctionType, MethodType
from typing import TypeGuard, TypeVar, cast

from flydsl.compiler.jit_argument import JitArgumentRegistry, PointerArgument, TensorArgument
from flydsl.compiler.parameters import LANGUAGE_DTYPES, address_of
from flydsl.compiler.scalars import known_argument
from flydsl.expr._annotations import Constexpr, Stream
from flydsl.expr._composite import Composite
from flydsl.expr._pointer import Pointer, PointerType
from flydsl.expr._tensor import Tensor
from flydsl.expr.values.numeric import Numeric, literal_dtype
from flydsl.runtime import abi, arrays, calls
from flydsl.trace.protocol import c_abi_spec

_T = TypeVar("_T")
_C_TYPES: dict[type, abi.DType] = {
    ctypes.c_float: abi.DTYPES["f32"],
    ctypes.c_double: abi.DTYPES["f64"],
    ctypes.c_void_p: abi.POINTER,
}


def is_a(annotation: object, kind: type[_T]) -> TypeGuard[type[_T]]:
    """Whether an annotation is this class, or one derived from it."""
    return isinstance(annotation, type) and issubclass(annotation, kind)


def _speaks_for_itself(value: object) -> bool:
    return hasattr(value, "__c_abi_spec__") and arrays.is_tensor_like(value)


def signature_of(value: object) -> tuple[object, ...]:
    """Equal for two static values only if they are alike in type as well: 1, 1.0 and True differ."""
    if isinstance(value, (tuple, list, int, float, str, bytes)) and getattr(value, "__dict__", None):
        return (type(value), id(value))  # it is more than its value
    if isinstance(value, (tuple, list)):
        return (type(value), *map(signature_of, value))
    if type(value) is set or type(value) is frozenset:
        return (type(value), frozenset(map(signature_of, value)))
    if type(value) is dict:
        return (dict, *map(signature_of, value.items()))
    if isinstance(value, (float, Numeric)) or (isinstance(value, Number) and type(value).__module__ == "numpy"):
        return (type(value), repr(value))
    if isinstance(value, (int, str, bytes)):
        return (type(value), value)
    # These are often made anew for each call.
    if type(value) is FunctionType and not (value.__closure__ or value.__kwdefaults__ or vars(value)):
        return (FunctionType, id(value.__code__), id(value.__globals__), signature_of(value.__defaults__))
    if type(value) is MethodType:
        return (MethodType, id(value.__func__), id(value.__self__))
    if is_dataclass(value) and vars(type(value)).get("__hash__") and hasattr(value, "__dict__"):
        return (type(value), signature_of(vars(value)))
    return (type(value), id(value))


class Call(calls.Call):
    """A call that is taken apart into parameters, which choose the code, and slots, which the code receives."""

    def __init__(self, *, is_run: bool) -> None:
        super().__init__()
        self.is_run = is_run  # if not, it is only compiled for, and its tensors need no memory
        self.parameters: dict[str, abi.Parameter] = {}
        # The objects that a trace is handed, by the argument's name. It may read their attributes.
        self.compiled_in: list[tuple[str, object]] = []
        self.is_described = True  # whether equal parameters mean equal code

    def add(self, name: str, value: object, annotation: object) -> None:
        """Take the next argument."""
        self.parameters[name] = self._bind(name, value, annotation)

    def _bind(self, name: str, value: object, annotation: object) -> abi.Parameter:
        if is_a(annotation, Constexpr):
            return self._static(name, value)
        if entry := JitArgumentRegistry.registered(type(value)):
            value = entry[0](value)
        if is_a(annotation, Stream) or isinstance(value, Stream) or hasattr(value, "cuda_stream"):
            self.add_stream(value.value if isinstance(value, Stream) else value)
            return abi.Queue()
        if isinstance(value, PointerArgument):
            self.slots.append(value.pointer.value or 0)
            return address_of(value.type)
        if isinstance(value, Numeric) or literal_dtype(value) or type(value).__name__ in ("bool", "bool_"):
            if not (is_a(annotation, Tensor) or is_a(annotation, Pointer)):
                return self._scalar(name, cast("float", value), annotation)
        elif isinstance(value, TensorArgument) or (arrays.is_array(value) and not _speaks_for_itself(value)):
            if not is_a(annotation, Numeric):
                return self._array(name, value, annotation)
        elif value is None or not any(is_a(annotation, kind) for kind in (Numeric, Tensor, Pointer)):
            return self._other(name, value)
        cure = "flyc.from_c_void_p(dtype, address)" if is_a(annotation, Pointer) else "a number"
        cure = "a NumPy array, a torch tensor or a DLPack object" if is_a(annotation, Tensor) else cure
        wanted = cast("type", annotation).__name__
        raise TypeError(f"argument `{name}` is annotated fx.{wanted}, but is a {type(value).__name__}. Pass {cure}.")

    def _static(self, name: str, value: object) -> abi.Static:
        self.compiled_in.append((name, value))
        return abi.Static(signature_of(value), value)

    def _scalar(self, name: str, value: float | Numeric, annotation: object) -> abi.Scalar:
        number = known_argument(name, value, annotation)
        kind = type(number)
        if kind.width > 64:
            raise TypeError(f"argument `{name}` is a {kind}, but a launcher takes 64 bits at most. Pass two halves.")
        self.slots.append(number.bits())
        return abi.Scalar(kind._abi, kind)

    def _array(self, name: str, value: object, annotation: object) -> abi.Array | abi.Address:
        marks = value if isinstance(value, TensorArgument) else None
        view = (arrays.describe if self.is_run else arrays.outline)(marks.tensor if marks else value, name)
        parameter: abi.Array | abi.Address
        if is_a(annotation, Pointer):
            dtype, alignment = calls.elements_of(view, marks)
            parameter = address_of(PointerType.get(LANGUAGE_DTYPES[dtype], None, alignment))
        else:
            parameter = calls.array_parameter(view, marks)
        self.add_array(parameter, view)
        return parameter

    def _custom(self, name: str, value: object) -> abi.Custom:
        slots = []
        for c_type, fill in c_abi_spec(value):
            if (size := ctypes.sizeof(storage := c_type())) > 8:
                raise TypeError(f"argument `{name}` has a slot of {size} bytes. Use slots of 8 at most.")
            fill(value, storage)
            self.slots.append(int.from_bytes(bytes(storage), "little"))
            slots.append(abi.Slot("scalar", _C_TYPES.get(c_type) or abi.DType("", "", "uint", 8 * size)))
        dsl_type = JitArgumentRegistry.jit_arg2dsl_type.get(type(value), type(value))
        self.compiled_in.append((name, dsl_type))
        describe = getattr(value, "__cache_signature__", None)
        self.is_described &= describe is not None
        return abi.Custom(dsl_type, describe and (describe(),), value, tuple(slots))

    def _other(self, name: str, value: object) -> abi.Parameter:
        kind = type(value)
        self.compiled_in.append((name, kind))
        if isinstance(value, Composite):
            members = tuple(
                self._bind(f"{name}.{each.name}", getattr(value, each.name), None) for each in value._stored_fields()
            )
            return abi.Group(kind, members, value.__assemble__)
        if isinstance(value, (tuple, list)):
            members = tuple(self._bind(f"{name}[{index}]", each, None) for index, each in enumerate(value))
            return abi.Group(kind, members, getattr(kind, "_make", kind))
        if hasattr(kind, "__c_abi_spec__") and not isinstance(value, type):
            return self._custom(name, value)
        if value is None or isinstance(value, (str, type)) or inspect.isroutine(value) or name == "self":
            return self._static(name, value)
        raise TypeError(
            f"argument `{name}` is a {kind.__name__}, which a launcher cannot take. Annotate it fx.Constexpr to "
            "compile it in, or register its type with flyc.JitArgumentRegistry."
        )
