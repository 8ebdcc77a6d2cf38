"""Wrappers that tell a launcher more about an argument than the argument does."""

from __future__ import annotations

import ctypes
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, SupportsIndex, TypeAlias, TypeVar, cast

from flydsl.expr._annotations import Stream
from flydsl.expr._pointer import Pointer, PointerType
from flydsl.expr._tensor import Tensor
from flydsl.expr.enum import AddressSpace, Space
from flydsl.expr.numeric import Boolean, Float32, Int32
from flydsl.expr.values.numeric import Numeric
from flydsl.runtime import arrays, calls
from flydsl.trace.protocol import Slot
from flydsl.utils.dynamo import outside_torch_compile

Constructor: TypeAlias = Callable[..., object]
"""A class or a function that wraps an argument."""
_Constructor = TypeVar("_Constructor", bound=Constructor)


class TensorArgument:
    """An array whose shape and strides are compiled in, but for those that are marked dynamic."""

    @outside_torch_compile
    def __init__(self, tensor: object, assumed_align: int | None = None, use_32bit_stride: bool = False) -> None:
        view = arrays.outline(tensor, "tensor")
        self.tensor, self.assumed_align, self.use_32bit_stride = tensor, assumed_align, use_32bit_stride
        self.shape, self.strides, self.rank = view.shape, view.strides, len(view.shape)
        # The axes that are run-time values, each with the number that it is promised to be a multiple of.
        self.dynamic_shape: dict[int, int] = {}
        self.dynamic_strides: dict[int, int] = {}

    def __cache_signature__(self) -> Hashable:
        """Equal for two arguments if the same code serves both."""
        return calls.array_parameter(arrays.outline(self.tensor, "tensor"), self)

    def _axes(self, dims: int | Sequence[int], divisibility: int | Sequence[int]) -> dict[int, int]:
        axes = list(dims) if isinstance(dims, Sequence) else [dims]
        divisors = list(divisibility) if isinstance(divisibility, Sequence) else [divisibility] * len(axes)
        if len(divisors) != len(axes) or any(divisor < 1 or divisor & (divisor - 1) for divisor in divisors):
            raise ValueError(f"divisibility is a power of two, or one for each of the axes {axes}, not {divisibility}.")
        if not all(-self.rank <= axis < self.rank for axis in axes):
            raise ValueError(f"the axes {axes} are out of range for a tensor of shape {self.shape}.")
        return {axis % self.rank: divisor for axis, divisor in zip(axes, divisors, strict=True)}

    def mark_shape_dynamic(self, dims: int | Sequence[int], divisibility: int | Sequence[int] = 1) -> TensorArgument:
        """Let each call give the extents of these axes, which are multiples of `divisibility`. Return it."""
        self.dynamic_shape |= self._axes(dims, divisibility)
        return self

    def mark_stride_dynamic(self, dims: int | Sequence[int], divisibility: int | Sequence[int] = 1) -> TensorArgument:
        """Let each call give the strides of these axes, which are multiples of `divisibility`. Return it."""
        self.dynamic_strides |= self._axes(dims, divisibility)
        return self

    def mark_layout_dynamic(self, leading_dim: int | None = None, divisibility: int = 1) -> TensorArgument:
        """Make all dynamic but `leading_dim`'s stride of 1. The other strides are multiples of `divisibility`."""
        if leading_dim is None or leading_dim == -1:
            leading = calls.unit_axis(self.strides)
        else:
            leading = next(iter(self._axes(leading_dim, 1)))
        if leading is not None and self.strides[leading] != 1 and self.shape[leading] > 1:
            raise ValueError(f"leading_dim={leading_dim} needs a stride of 1, but the strides are {self.strides}.")
        self.dynamic_strides = self._axes([axis for axis in range(self.rank) if axis != leading], divisibility)
        return self.mark_shape_dynamic(range(self.rank))


class DynamicTensorArgument(TensorArgument):
    """What a bare array is to a launcher: unless told otherwise, only its first stride of 1 is compiled in."""

    def __init__(
        self,
        tensor: object,
        assumed_align: int | None = None,
        use_32bit_stride: bool = False,
        dynamic_layout: bool = True,
    ) -> None:
        super().__init__(tensor, assumed_align, use_32bit_stride)
        if dynamic_layout:
            self.mark_layout_dynamic()


def from_dlpack(tensor: object, *, assumed_align: int | None = None, use_32bit_stride: bool = False) -> TensorArgument:
    """Pass an array with its shape and strides known at compile time.

    The result's `mark_` methods leave some of them to each call again. `assumed_align` promises the bytes that its
    address is a multiple of, and with `use_32bit_stride` the strides that are left open have 32 bits.
    """
    return DynamicTensorArgument(tensor, assumed_align, use_32bit_stride, dynamic_layout=False)


def from_torch_tensor(
    tensor: object, *, assumed_align: int | None = None, use_32bit_stride: bool = False
) -> TensorArgument:
    """The same as `from_dlpack`."""
    return DynamicTensorArgument(tensor, assumed_align, use_32bit_stride, dynamic_layout=False)


class PointerArgument:
    """An address, which a launcher receives as an `fx.Pointer` of a given type."""

    def __init__(self, kind: PointerType, pointer: SupportsIndex | ctypes.c_void_p | None) -> None:
        self.type = kind
        self.pointer = (
            pointer if isinstance(pointer, ctypes.c_void_p) else ctypes.c_void_p(operator.index(pointer or 0))
        )

    def __cache_signature__(self) -> Hashable:
        return self.type

    def __get_ir_types__(self) -> list[PointerType]:
        return [self.type]

    def __c_abi_spec__(self) -> list[Slot]:
        return [(ctypes.c_void_p, lambda argument, slot: setattr(slot, "value", argument.pointer.value))]


class TypedPointerArgument(PointerArgument):
    """An address, with the parts of its type."""

    def __init__(
        self,
        element_type: type[Numeric],
        pointer: SupportsIndex | ctypes.c_void_p | None,
        address_space: Space = AddressSpace.Global,
        alignment: int | None = None,
    ) -> None:
        super().__init__(PointerType.get(element_type, address_space, alignment), pointer)

    element_type = property(operator.attrgetter("type.dtype"))
    address_space = property(operator.attrgetter("type.address_space"))
    alignment = property(operator.attrgetter("type.alignment"))


def from_c_void_p(
    element_type: type[Numeric],
    pointer: SupportsIndex | ctypes.c_void_p | None,
    *,
    address_space: Space = AddressSpace.Global,
    assumed_align: int | None = None,
) -> PointerArgument:
    """Pass an address, which arrives as an `fx.Pointer`. It is a multiple of `assumed_align` bytes."""
    return TypedPointerArgument(element_type, pointer, address_space, assumed_align)


# The types that launchers take by themselves, by the names of their module and class.
_BUILT_IN: dict[tuple[str, str], tuple[Constructor, type]] = {
    ("builtins", "bool"): (Boolean, Boolean),
    ("builtins", "int"): (Int32, Int32),
    ("builtins", "float"): (Float32, Float32),
    ("numpy", "ndarray"): (DynamicTensorArgument, Tensor),
    ("torch", "Tensor"): (DynamicTensorArgument, Tensor),
    ("torch.cuda", "Stream"): (Stream, Stream),
}


class JitArgumentRegistry:
    """Teaches launchers to take a Python type: what wraps it on the host, and what it becomes while tracing."""

    registry: ClassVar[dict[type, tuple[Constructor, type]]] = {}
    """For each registered type, what wraps it and what the launcher receives."""
    jit_arg2dsl_type: ClassVar[dict[Constructor, type]] = {}
    """What the launcher receives for each registered wrapper."""

    @classmethod
    def register(cls, py_type: type, *, dsl_type: type | None = None) -> Callable[[_Constructor], _Constructor]:
        """Decorate the class or function that wraps a `py_type` in a `JitArgument`.

        The launcher receives a `dsl_type`, which by default is the decorated class.
        """

        def decorate(constructor: _Constructor) -> _Constructor:
            if py_type in cls.registry:
                raise ValueError(f"{py_type.__name__} is already registered as an argument.")
            result = dsl_type or cast("type", constructor)
            if not hasattr(result, "__construct_from_ir_values__"):
                raise TypeError(f"{result!r} is not a DslType. Pass dsl_type=, the class that the launcher receives.")
            cls.registry[py_type] = (constructor, result)
            cls.jit_arg2dsl_type[constructor] = result
            return constructor

        return decorate

    @classmethod
    def register_jit_arg(cls, jit_arg: type, dsl_type: type) -> None:
        """Say what a launcher receives for a class that is a `JitArgument` already."""
        if jit_arg in cls.jit_arg2dsl_type:
            raise ValueError(f"{jit_arg.__name__} is already registered as an argument.")
        cls.jit_arg2dsl_type[jit_arg] = dsl_type

    @classmethod
    def registered(cls, py_type: type) -> tuple[Constructor, type] | None:
        """What a program has registered for a type or for one of its bases."""
        return next((cls.registry[base] for base in py_type.__mro__ if base in cls.registry), None)

    @classmethod
    def get(cls, py_type: type) -> tuple[Constructor, type] | tuple[None, None]:
        """What wraps a value of this type, and what a launcher receives for it. Both are None for an unknown type."""
        built_in = (
            entry
            for (module, name), entry in _BUILT_IN.items()
            if issubclass(py_type, getattr(sys.modules.get(module), name, ()))
        )
        return cls.registered(py_type) or next(built_in, (None, None))

    @classmethod
    def get_dsl_type(cls, jit_arg_type: type) -> type:
        """What a launcher receives for a wrapper of this class."""
        known: dict[object, type] = {PointerArgument: Pointer, TensorArgument: Tensor}
        known.update([*_BUILT_IN.values(), *cls.jit_arg2dsl_type.items()])
        return known[next((base for base in getattr(jit_arg_type, "__mro__", ()) if base in known), jit_arg_type)]
