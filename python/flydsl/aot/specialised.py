"""Traces a launcher from a signature, with no tensors. This is all that `flydsl.aot` knows of the compiler."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Mapping
from typing import Any

from flydsl.aot import signature
from flydsl.aot.container import Code, Entry
from flydsl.aot.signature import Open, SignatureError
from flydsl.compiler import hints, parameters
from flydsl.compiler.artifact import Artifact, build
from flydsl.compiler.binding import ARRAY_DTYPES, signature_of
from flydsl.compiler.frontend import Traced, trace_launcher
from flydsl.compiler.jit_function import JitFunction
from flydsl.expr import Constexpr, Numeric, Pointer, PointerType, Stream, Tensor
from flydsl.targets import Target

_DTYPES = {short: ARRAY_DTYPES[name] for short, name in signature.DTYPES.items()}
_ANNOTATED = {dtype: short for short, dtype in _DTYPES.items()} | {int: "i32", float: "f32", bool: "bool"}
_KINDS = {Tensor: "array", Pointer: "pointer", Stream: "stream", Numeric: "scalar"}


def _is_a(annotation: Any, kind: type) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, kind)


def _literal(text: str, name: str) -> Any:
    try:
        return _DTYPES[text] if text in _DTYPES else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise SignatureError(
            f"`{name}` is a Constexpr, so it takes a Python literal or a dtype, not `{text}`. Put a string in quotes."
        ) from None


def _named(launcher: JitFunction, text: str) -> dict[str, Any]:
    """The signature's text as a mapping, in which a constant has its value and anything else its type's text."""
    names, given = list(launcher.annotations), dict[str, Any]()
    for position, (name, item) in enumerate(signature.split(text)):
        if name is None and position >= len(names):
            raise SignatureError(f"the signature has more items than the {len(names)} parameters: {', '.join(names)}.")
        name = name or names[position]
        if name in given:
            raise SignatureError(f"the signature gives `{name}` twice.")
        is_constant = _is_a(launcher.annotations.get(name), Constexpr) or item == "None"
        given[name] = _literal(item, name) if is_constant else item
    return given


def _parameter(name: str, kind: signature.Type) -> parameters.Parameter:
    if kind.kind == "stream":
        return parameters.Queue()
    dtype = _DTYPES[kind.dtype]
    if kind.kind == "scalar":
        return parameters.Scalar(dtype)
    if kind.kind == "pointer":
        return parameters.Address(PointerType.get(dtype, None, kind.alignment))
    shape, strides = (
        tuple(parameters.Unknown(width, each.divisor) if isinstance(each, Open) else each for each in entries)
        for entries, width in ((kind.shape, 64 if kind.is_long else 32), (kind.strides, 64))
    )
    return parameters.Array(name, dtype, shape, strides, kind.alignment, False, kind.is_long)


class Specialised:
    """A launcher with a signature. Parameters that it leaves out get their annotated type, or their default."""

    def __init__(self, launcher: Any, given: str | Mapping[str, Any]) -> None:
        if not isinstance(launcher, JitFunction):
            raise TypeError(f"only a @flyc.jit function can be compiled ahead of time, not {launcher!r}.")
        self.launcher, self.name = launcher, launcher.func.__name__
        self._given = _named(launcher, given) if isinstance(given, str) else given
        if unknown := sorted(self._given.keys() - launcher.annotations.keys()):
            raise SignatureError(f"{self.name} has no `{unknown[0]}`. It takes: {', '.join(launcher.annotations)}.")
        self._hints = hints.merged(launcher.compile_hints, hints.AMBIENT.get())
        self._types: dict[str, signature.Type] = {}
        self._defaults: dict[str, Any] = {}
        self._constants: dict[str, str] = {}
        self._parameters = {name: self._take(each) for name, each in launcher.signature.parameters.items()}

    def _take(self, declared: inspect.Parameter) -> parameters.Parameter:
        name, default = declared.name, declared.default
        annotation: Any = self.launcher.annotations[name]
        implied = "stream" if _is_a(annotation, Stream) else _ANNOTATED.get(annotation)
        value = self._given.get(name, implied or default)
        if value is declared.empty:
            example = "128" if _is_a(annotation, Constexpr) else "*f32" if _is_a(annotation, Pointer) else "f32[?,?]"
            raise SignatureError(f"the signature lacks `{name}` of {self.name}. Add it, as in `{name}={example}`.")
        if _is_a(annotation, Constexpr) or value is None:
            self._constants[name] = value.__name__ if inspect.isroutine(value) else repr(value)
            return parameters.Static(signature_of(value), value)
        if not isinstance(value, str):
            raise SignatureError(f"`{name}` is no Constexpr, so it needs a type such as `i32`, not {value!r}.")
        kind = self._types[name] = signature.parse_type(value)
        wanted = next((each for base, each in _KINDS.items() if _is_a(annotation, base)), kind.kind)
        if wanted != kind.kind or (_is_a(annotation, Numeric) and implied not in (None, kind.dtype)):
            raise SignatureError(f"`{name}` is annotated fx.{annotation.__name__}, so it cannot be `{kind.text}`.")
        default = default.value if isinstance(default, (Numeric, Stream)) else default
        if kind.kind == "stream" or isinstance(default, (int, float)):
            self._defaults[name] = None if kind.kind == "stream" else default
        return _parameter(name, kind)

    @property
    def slot_names(self) -> list[str]:
        return [slot for name, kind in self._types.items() for slot in kind.slot_names(name)]

    def trace(self, target: Target) -> Traced:
        return trace_launcher(self.launcher, self._parameters, target, self._hints)

    def build(self, target: Target) -> Artifact:
        return build(self.trace(target))

    def entry(self, codes: Mapping[str, Code]) -> Entry:
        arguments = tuple((name, kind.text) for name, kind in self._types.items())
        return Entry(arguments, codes, self._defaults, self._constants)
