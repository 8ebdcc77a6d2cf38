"""Signatures as a reader wants them: short names of types, and no addresses of objects."""

import ast
import copy
import enum
import inspect
import re
from collections.abc import Callable

from manual.source import source_of

_LONGEST_OVERLOADS = 500  # in characters, together
_VAGUE = re.compile(r"-> (Any|object)$")
_QUALIFIER = re.compile(r"\b(?:flydsl|typing|collections|builtins|pathlib)(?:\.\w+)*\.(?=\w)")


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def _annotation(annotation: object) -> object:
    if annotation is inspect.Parameter.empty:
        return annotation
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return _Text(
        re.sub(r"ForwardRef\((.*?)\)|~", r"\1", _QUALIFIER.sub("", text))
    )  # `~T` is how a type variable prints


def value_text(value: object) -> str:
    """How a default or a constant is typed, or `...` if that is long or cannot be told."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    text = value.__name__ if inspect.isclass(value) or inspect.isroutine(value) else repr(value)
    try:
        ast.parse(text, mode="eval")
    except SyntaxError:
        return "..."
    return text if len(text) <= 60 else "..."


def declared(function: ast.FunctionDef, implementation: inspect.Signature, *, is_method: bool = False) -> str:
    """Where an overload has `...` for a default, the implementation has the value."""
    arguments = copy.deepcopy(function.args)
    pairs = [*zip(reversed(arguments.posonlyargs + arguments.args), reversed(arguments.defaults), strict=False)]
    for argument, default in [*pairs, *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)]:
        real = implementation.parameters.get(argument.arg)
        if isinstance(default, ast.Constant) and default.value is ... and real and real.default is not real.empty:
            default.value = _Text(value_text(real.default))
    if is_method:
        del (arguments.posonlyargs or arguments.args)[0]
    return f"({ast.unparse(arguments)})" + (f" -> {ast.unparse(function.returns)}" if function.returns else "")


def _inspected(signature: inspect.Signature, is_method: bool) -> str:
    parameters = [
        each.replace(
            annotation=_annotation(each.annotation),
            default=each.empty if each.default is each.empty else _Text(value_text(each.default)),
        )
        for each in [*signature.parameters.values()][is_method:]
        if not each.name.startswith("_")
    ]
    return str(signature.replace(parameters=parameters, return_annotation=_annotation(signature.return_annotation)))


def signatures(function: Callable[..., object], *, is_method: bool = False) -> list[str]:
    """Texts such as `(x: int) -> int`, without a method's `self`.

    A function has one. Its overloads are written for checkers, and are shown only where that one says too little.
    """
    overloads = source_of(function.__module__).overloads.get(getattr(function, "__qualname__", ""), [])
    signature = inspect.signature(function)
    single = _inspected(signature, is_method)
    texts = [declared(each, signature, is_method=is_method) for each in overloads]
    return texts if _VAGUE.search(single) and 0 < sum(map(len, texts)) <= _LONGEST_OVERLOADS else [single]
