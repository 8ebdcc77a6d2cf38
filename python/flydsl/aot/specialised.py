"""Traces a launcher from a signature, with no tensors. This is all that `flydsl.aot` knows of the compiler."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Mapping

from flydsl.aot import signature
from flydsl.aot.container import Code, Entry
from flydsl.aot.signature import SignatureError
from flydsl.compiler import hints
from flydsl.compiler.artifact import Artifact, build
from flydsl.compiler.binding import is_a, signature_of
from flydsl.compiler.frontend import Traced, trace_launcher
from flydsl.compiler.jit_function import JitFunction
from flydsl.compiler.parameters import LANGUAGE_DTYPES
from flydsl.expr import Constexpr, Numeric, Pointer, Stream, Tensor
from flydsl.runtime import abi
from flydsl.targets import Target

_DTYPES = {short: LANGUAGE_DTYPES[dtype] for short, dtype in abi.DTYPES.items()}
_ANNOTATED: dict[object, str] = {int: "i32", float: "f32", bool: "bool"}
_ANNOTATED |= {dtype: short for short, dtype in _DTYPES.items()}
_KINDS = {Tensor: abi.Array, Pointer: abi.Address, Stream: abi.Queue, Numeric: abi.Scalar}
_SLOT_NAMES = {"shape": "{}.shape[{}]", "stride": "{}.strides[{}]"}


def _literal(text: str, name: str) -> object:
    try:
        return _DTYPES[text] if text in _DTYPES else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise SignatureError(
            f"`{name}` is a Constexpr, so it takes a Python literal or a dtype, not `{text}`. Put a string in quotes."
        ) from None


def _named(launcher: JitFunction, text: str) -> dict[str, object]:
    """The signature's text as a mapping, in which a constant has its value and anything else its type's text."""
    names, given = list(launcher.annotations), dict[str, object]()
    for position, (name, item) in enumerate(signature.split(text)):
        if name is None and position >= len(names):
            raise SignatureError(f"the signature has more items than the {len(names)} parameters: {', '.join(names)}.")
        name = name or names[position]
        if name in given:
            raise SignatureError(f"the signature gives `{name}` twice.")
        is_constant = is_a(launcher.annotations.get(name), Constexpr) or item == "None"
        given[name] = _literal(item, name) if is_constant else item
    return given


class Specialised:
    """A launcher with a signature. Parameters that it leaves out get their annotated type, or their default."""

    def __init__(self, launcher: object, given: str | Mapping[str, object]) -> None:
        if not isinstance(launcher, JitFunction):
            raise TypeError(f"only a @flyc.jit function can be compiled ahead of time, not {launcher!r}.")
        self.launcher, self.name = launcher, launcher.func.__name__
        self._given = _named(launcher, given) if isinstance(given, str) else given
        if unknown := sorted(self._given.keys() - launcher.annotations.keys()):
            raise SignatureError(f"{self.name} has no `{unknown[0]}`. It takes: {', '.join(launcher.annotations)}.")
        self._hints = hints.merged(launcher.compile_hints, hints.AMBIENT.get())
        self._types: dict[str, str] = {}
        self._defaults: dict[str, object] = {}
        self._constants: dict[str, str] = {}
        self._parameters = {name: self._take(each) for name, each in launcher.signature.parameters.items()}

    def _take(self, declared: inspect.Parameter) -> abi.Parameter:
        name, default = declared.name, declared.default
        annotation = self.launcher.annotations[name]
        implied = "stream" if is_a(annotation, Stream) else _ANNOTATED.get(annotation)
        value = self._given.get(name, implied or default)
        if value is declared.empty:
            example = "128" if is_a(annotation, Constexpr) else "*f32" if is_a(annotation, Pointer) else "f32[?,?]"
            raise SignatureError(f"the signature lacks `{name}` of {self.name}. Add it, as in `{name}={example}`.")
        if is_a(annotation, Constexpr) or value is None:
            self._constants[name] = value.__name__ if inspect.isroutine(value) else repr(value)
            return abi.Static(signature_of(value), value)
        if not isinstance(value, str):
            raise SignatureError(f"`{name}` is no Constexpr, so it needs a type such as `i32`, not {value!r}.")
        text = self._types[name] = signature.compact(value)
        parameter = signature.parse_type(text)
        for base, wanted in _KINDS.items():
            is_other_number = base is Numeric and implied not in (None, text)
            if is_a(annotation, base) and (type(parameter) is not wanted or is_other_number):
                raise SignatureError(f"`{name}` is annotated fx.{annotation.__name__}, so it cannot be `{text}`.")
        default = default.value if isinstance(default, (Numeric, Stream)) else default
        if isinstance(parameter, abi.Queue) or isinstance(default, (int, float)):
            self._defaults[name] = None if isinstance(parameter, abi.Queue) else default
        return parameter

    @property
    def slot_names(self) -> list[str]:
        """What each of the launcher's slots holds."""
        slots = ((name, slot) for name, parameter in self._parameters.items() for slot in parameter.slots)
        return [_SLOT_NAMES.get(slot.role, "{}").format(name, slot.axis) for name, slot in slots]

    def trace(self, target: Target) -> Traced:
        """Its MLIR and its host program, for a target."""
        return trace_launcher(self.launcher, self._parameters, target, self._hints)

    def build(self, target: Target) -> Artifact:
        """Its code for a target."""
        return build(self.trace(target))

    def entry(self, codes: Mapping[str, Code]) -> Entry:
        """What a pack stores, with the code for each architecture."""
        return Entry(tuple(self._types.items()), codes, self._defaults, self._constants)
