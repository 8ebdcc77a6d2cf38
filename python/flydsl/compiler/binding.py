"""Takes a call's arguments apart: into parameters, which choose the code, and slots, which the code receives."""

from __future__ import annotations

import ctypes
import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, is_dataclass
from numbers import Number
from types import FunctionType, MethodType
from typing import Any

from flydsl.compiler import parameters
from flydsl.compiler.jit_argument import JitArgumentRegistry, PointerArgument, TensorArgument, unit_axis
from flydsl.compiler.parameters import Parameter, Unknown
from flydsl.compiler.scalars import known_argument
from flydsl.expr._annotations import Constexpr, Stream
from flydsl.expr._composite import Composite
from flydsl.expr._pointer import Pointer, PointerType, natural_alignment
from flydsl.expr._tensor import Tensor
from flydsl.expr.values.numeric import DTYPES, Int32, Numeric, Uint8, literal_dtype
from flydsl.runtime import arrays
from flydsl.runtime.handles import stream_handle
from flydsl.trace.protocol import c_abi_spec

ARRAY_DTYPES = {dtype.array_name: dtype for dtype in DTYPES if dtype.array_name} | {"float4_e2m1fn_x2": Uint8}
_SLOT = (1 << 64) - 1


def _is_a(annotation: Any, kind: type) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, kind)


def _speaks_for_itself(value: object) -> bool:
    return hasattr(value, "__c_abi_spec__") and arrays.is_tensor_like(value)


def signature_of(value: Any) -> Any:
    """Equal for two static values only if they are alike in type as well: 1, 1.0 and True differ."""
    if isinstance(value, (tuple, list, int, float, str, bytes)) and getattr(value, "__dict__", None):
        return (type(value), id(value))  # it is more than its value
    if isinstance(value, (tuple, list)):
        return (type(value), *map(signature_of, value))
    if type(value) in (set, frozenset):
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


def extent_classes(shape: Sequence[int], strides: Sequence[int], size: int) -> tuple[bool, bool, bool]:
    """Whether an array of elements of `size` bytes needs 64-bit extents, needs 64-bit strides, and spans 4 GiB."""
    span = 0 if 0 in shape else 1 + sum((extent - 1) * abs(step) for extent, step in zip(shape, strides, strict=True))
    return max(math.prod(shape), *shape, 0) >= 2**31, span >= 2**31, span * size >= 2**32


@dataclass
class Call:
    """One call's arguments, as the runtime takes them."""

    parameters: dict[str, Parameter] = field(default_factory=dict)
    slots: list[int] = field(default_factory=list)
    arrays: list[arrays.ArrayView] = field(default_factory=list)
    stream: Any = None
    # The objects that a trace is handed, by the argument's name. It may read their attributes.
    compiled_in: list[tuple[str, Any]] = field(default_factory=list)
    is_described: bool = True  # whether equal parameters mean equal code
    is_run: bool = True  # if not, it is only compiled for, and its tensors need no memory

    def add(self, name: str, value: Any, annotation: Any) -> None:
        self.parameters[name] = self._bind(name, value, annotation)

    def _bind(self, name: str, value: Any, annotation: Any) -> Parameter:
        if _is_a(annotation, Constexpr):
            return self._static(name, value)
        if entry := JitArgumentRegistry.registered(type(value)):
            value = entry[0](value)
        if _is_a(annotation, Stream) or isinstance(value, Stream) or hasattr(value, "cuda_stream"):
            self.stream = value.value if isinstance(value, Stream) else value
            self.slots.append(stream_handle(self.stream))
            return parameters.Queue()
        if isinstance(value, PointerArgument):
            self.slots.append(value.pointer.value or 0)
            return parameters.Address(value.type)
        if isinstance(value, Numeric) or literal_dtype(value) or type(value).__name__ in ("bool", "bool_"):
            if not (_is_a(annotation, Tensor) or _is_a(annotation, Pointer)):
                return self._scalar(name, value, annotation)
        elif isinstance(value, TensorArgument) or (arrays.is_array(value) and not _speaks_for_itself(value)):
            if not _is_a(annotation, Numeric):
                return self._array(name, value, annotation)
        elif value is None or not any(_is_a(annotation, kind) for kind in (Numeric, Tensor, Pointer)):
            return self._other(name, value)
        cure = "flyc.from_c_void_p(dtype, address)" if _is_a(annotation, Pointer) else "a number"
        cure = "a NumPy array, a torch tensor or a DLPack object" if _is_a(annotation, Tensor) else cure
        raise TypeError(
            f"argument `{name}` is annotated fx.{annotation.__name__}, but is a {type(value).__name__}. Pass {cure}."
        )

    def _static(self, name: str, value: Any) -> Parameter:
        self.compiled_in.append((name, value))
        return parameters.Static(signature_of(value), value)

    def _scalar(self, name: str, value: Any, annotation: Any) -> Parameter:
        number = known_argument(name, value, annotation)
        dtype = type(number)
        if dtype.width > 64:
            raise TypeError(f"argument `{name}` is a {dtype}, but a launcher takes 64 bits at most. Pass two halves.")
        self.slots.append(number.bits())
        return parameters.Scalar(dtype)

    def _array(self, name: str, value: Any, annotation: Any) -> Parameter:
        marked = value if isinstance(value, TensorArgument) else None
        view = (arrays.describe if self.is_run else arrays.outline)(marked.tensor if marked else value, name)
        dtype = ARRAY_DTYPES.get(view.dtype)
        if dtype is None:
            raise TypeError(
                f"argument `{name}` has the unsupported dtype {view.dtype}. Use one of: {', '.join(ARRAY_DTYPES)}."
            )
        alignment = (marked and marked.assumed_align) or natural_alignment(dtype)
        if view.address % alignment and view.nbytes_spanned:
            raise ValueError(
                f"argument `{name}` is at {view.address:#x}, which is no multiple of {alignment}. Pass a copy."
            )
        self.arrays.append(view)
        self.slots.append(view.address)
        if _is_a(annotation, Pointer):
            return parameters.Address(PointerType.get(dtype, None, alignment))
        if marked:
            unknown_shape, unknown_strides = marked.dynamic_shape, marked.dynamic_strides
        else:
            unknown_shape = dict.fromkeys(range(len(view.shape)), 1)
            unknown_strides = {axis: 1 for axis in unknown_shape if axis != unit_axis(view.shape, view.strides)}
        is_long, is_wide, is_huge = extent_classes(view.shape, view.strides, natural_alignment(dtype))
        narrow = bool(marked and marked.use_32bit_stride)
        if narrow and is_wide:
            raise ValueError(f"argument `{name}` spans 2^31 elements or more. Pass use_32bit_stride=False.")
        shape = self._entries(f"`{name}` has the shape", view.shape, unknown_shape, 64 if is_long else Int32.width)
        strides = self._entries(
            f"`{name}` has the strides", view.strides, unknown_strides, 32 if narrow else 64, view.shape
        )
        is_reversed = any(stride < 0 and extent > 1 for extent, stride in zip(view.shape, view.strides, strict=True))
        return parameters.Array(name, dtype, shape, strides, alignment, view.read_only, is_huge, is_reversed)

    def _entries(
        self, what: str, values: tuple[int, ...], unknown: dict[int, int], width: int, extents: tuple[int, ...] = ()
    ) -> tuple[int | Unknown, ...]:
        for axis in sorted(unknown):
            if values[axis] % unknown[axis] and not (extents and extents[axis] <= 1):
                raise ValueError(f"argument {what} {values}, but axis {axis} was marked divisible by {unknown[axis]}.")
            self.slots.append(values[axis] & _SLOT)
        return tuple(Unknown(width, unknown[axis]) if axis in unknown else each for axis, each in enumerate(values))

    def _other(self, name: str, value: Any) -> Parameter:
        kind = type(value)
        self.compiled_in.append((name, kind))
        if isinstance(value, Composite):
            members = tuple(
                self._bind(f"{name}.{each.name}", getattr(value, each.name), None) for each in value._stored_fields()
            )
            return parameters.Group(kind, members, value.__assemble__)
        if isinstance(value, (tuple, list)):
            members = tuple(self._bind(f"{name}[{index}]", each, None) for index, each in enumerate(value))
            return parameters.Group(kind, members, getattr(kind, "_make", kind))
        if hasattr(kind, "__c_abi_spec__") and not isinstance(value, type):
            for slot_type, fill in c_abi_spec(value):
                if ctypes.sizeof(storage := slot_type()) > 8:
                    raise TypeError(
                        f"argument `{name}` has a slot of {ctypes.sizeof(storage)} bytes. Use slots of 8 at most."
                    )
                fill(value, storage)
                self.slots.append(int.from_bytes(bytes(storage), "little"))
            dsl_type = JitArgumentRegistry.jit_arg2dsl_type.get(kind, kind)
            self.compiled_in.append((name, dsl_type))
            signature = (value.__cache_signature__(),) if hasattr(value, "__cache_signature__") else None
            self.is_described &= signature is not None
            return parameters.Custom(dsl_type, signature, value)
        if value is None or isinstance(value, (str, type)) or inspect.isroutine(value) or name == "self":
            return self._static(name, value)
        raise TypeError(
            f"argument `{name}` is a {kind.__name__}, which a launcher cannot take. Annotate it fx.Constexpr to "
            "compile it in, or register its type with flyc.JitArgumentRegistry."
        )
