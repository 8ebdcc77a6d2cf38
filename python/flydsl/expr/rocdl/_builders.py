"""The builders of MLIR's `rocdl` dialect, made to take literals and the language's values."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from flydsl._mlir import ir
from flydsl.compat.keywords import renamed
from flydsl.expr._pointer import BUFFER, Pointer
from flydsl.expr.values.conversion import as_ir_value
from flydsl.expr.values.handles import behind
from flydsl.expr.values.numeric import Float32, Int32, Numeric, as_dtype, literal_dtype
from flydsl.trace.builder import location

# What some release of upstream calls a parameter, and what MLIR does.
_ALIASES = {"result_type": "res", "src": "src0", "lane": "src1", "scope": "cache_policy"}
# Operands that are words whatever the result is, though the dialect gives them no type. By the start of a name.
_WORDS = {"permlanex16": ("src1", "src2"), "dot4_f32_": ("a", "b")}


def known(value: object, role: str) -> Any:
    """A number that is known at compile time, which may have been made into an MLIR constant."""
    if isinstance(value, Numeric):
        value = value.value
    if not isinstance(value, ir.Value):
        return value
    owner = getattr(value.owner, "operation", None)
    if owner is None or owner.name not in ("arith.constant", "llvm.mlir.constant"):
        raise TypeError(f"{role} is part of the instruction, so it must be known at compile time. Pass a Python int.")
    return owner.attributes["value"].value


def _operand(value: Any, annotation: str, result: ir.Type | None) -> object:
    if isinstance(pointer := behind(value), Pointer):
        return pointer._base if pointer.address_space is BUFFER else pointer.llvm_ptr
    if not literal_dtype(value):
        return as_ir_value(value)
    if "FloatType" in annotation:
        return Float32(value).ir_value()
    if "IntegerType" in annotation:
        return (Int32 if -(2**31) <= value < 2**32 else literal_dtype(value))(value).ir_value()  # type: ignore[misc]
    return (
        as_dtype(result)(value).ir_value() if isinstance(result, (ir.IntegerType, ir.FloatType)) else as_ir_value(value)
    )


def _argument(role: str, value: object, annotation: str, result: ir.Type | None) -> object:
    if "ir.Value" in annotation:
        return _operand(value, annotation, result)
    if isinstance(value, type):
        return value.ir_type  # type: ignore[attr-defined]
    if value is None or isinstance(value, ir.Attribute):
        return value
    return bool(known(value, role)) if "BoolAttr" in annotation else known(value, role)


def _adapted(name: str, raw: Callable[..., object]) -> Callable[..., object]:
    # Older releases of MLIR took `aux` in place, after the operands.
    parameters = [each.replace(kind=each.POSITIONAL_OR_KEYWORD) for each in inspect.signature(raw).parameters.values()]
    signature = inspect.Signature(parameters)
    aliases = {
        old: new for old, new in _ALIASES.items() if new in signature.parameters and old not in signature.parameters
    }
    annotations = {each.name: str(each.annotation) for each in parameters}
    annotations |= {key: "ir.Value[IntegerType]" for stem in _WORDS if name.startswith(stem) for key in _WORDS[stem]}

    def build(*args: object, **kwargs: object) -> object:
        try:
            given = signature.bind(*args, **renamed(name, kwargs, aliases)).arguments
        except TypeError as error:
            wanted = [each.name for each in parameters if each.default is each.empty]
            raise TypeError(f"rocdl.{name}({', '.join(wanted)}): {error}") from None
        adapted: dict[str, object] = {"loc": location()}
        for key, value in given.items():
            adapted[key] = _argument(f"`{key}` of rocdl.{name}", value, annotations[key], adapted.get("res"))
        return raw(**adapted)

    build.__name__ = build.__qualname__ = name
    vars(build).update(__signature__=signature, aliases=aliases)
    return build


def _with_operand_list(build: Callable[..., object]) -> Callable[..., object]:
    """An MFMA also takes `(type, [a, b, c, ...])`, in which what is left out is 0, and then returns its value."""
    count = sum(each.default is each.empty for each in inspect.signature(build).parameters.values()) - 1

    @functools.wraps(build)
    def mfma(*args: Any, **kwargs: Any) -> object:
        if "operands" not in kwargs and not (len(args) == 2 and isinstance(args[1], (list, tuple))):
            return build(*args, **kwargs)
        result = args[0] if args else kwargs.pop("result_type")
        operands = args[1] if len(args) == 2 else kwargs.pop("operands")
        return as_ir_value(build(result, *operands, *[0] * (count - len(operands)), **kwargs))

    return mfma


def _without_result_type(build: Callable[..., object]) -> Callable[..., object]:
    """An atomic returns the type of its data, which may therefore come first."""

    @functools.wraps(build)
    def atomic(*args: object, **kwargs: object) -> object:
        if args and not isinstance(args[0], (ir.Type, type)):
            data = as_ir_value(args[0])
            args = (data.type, data, *args[1:])
        elif not args and "vdata" in kwargs:
            kwargs.setdefault("res", as_ir_value(kwargs["vdata"]).type)
        return build(*args, **kwargs)

    return atomic


def _returning_value(build: Callable[..., object], defaults: Mapping[str, int]) -> Callable[..., object]:
    return functools.wraps(build)(lambda *args, **kwargs: as_ir_value(build(*args, **{**defaults, **kwargs})))


# The WMMAs that return their value rather than their operation, and their own defaults.
_VALUE_WMMAS: dict[str, dict[str, int]] = {
    "wmma_f32_16x16x128_fp8_fp8": {},
    "wmma_scale_f32_16x16x128_f8f6f4": {"fmtA": 4, "fmtB": 4},
    "wmma_scale_f32_32x16x128_f4": {},
}


def is_builder(name: str, raw: object) -> bool:
    """Whether a member of the dialect builds an operation. Some are classes with a function's name."""
    return name[0].islower() and callable(raw) and "loc" in inspect.signature(raw).parameters


@functools.cache
def builder(name: str) -> Any:
    """What the dialect has under a name, or None. Loading the dialect takes a while, so it waits until here."""
    raw = getattr(importlib.import_module("flydsl._mlir.dialects.rocdl"), name, None)
    if not is_builder(name, raw):
        return raw
    build = _adapted(name, raw)  # type: ignore[arg-type]
    if name.startswith("mfma_"):
        return _with_operand_list(build)
    if "buffer_atomic" in name:
        return _without_result_type(build)
    return _returning_value(build, _VALUE_WMMAS[name]) if name in _VALUE_WMMAS else build
