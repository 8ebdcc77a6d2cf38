"""What `@flyc.jit` and `@flyc.kernel` share: a Python function, its annotations, and tracing its body."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from operator import is_
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, NamedTuple, TypeVar, overload

from flydsl._mlir import ir
from flydsl.compiler.control import texts
from flydsl.compiler.control.convert import convert
from flydsl.compiler.control.losses import explained
from flydsl.compiler.control.paths import following
from flydsl.compiler.counted import Counted
from flydsl.expr._annotations import Constexpr, resolve
from flydsl.expr._matrix_atoms import check_refused_atoms
from flydsl.trace.builder import create, place_prologue
from flydsl.trace.state import FUNCTION, Function, current_trace, setting

if TYPE_CHECKING:
    from typing_extensions import Self

_Function = TypeVar("_Function", covariant=True)
_Result = TypeVar("_Result", covariant=True)


class _Header(NamedTuple):
    """A function's parameters, and the objects that they were read from."""

    sources: tuple[object, ...]
    signature: inspect.Signature
    annotations: dict[str, object]


class Decorated(Counted[_Function, _Result]):
    """A Python function that is traced."""

    __name__: str

    def __init__(self, func: Callable[..., object]) -> None:
        if isinstance(func, Decorated):
            func = func.func
        if not isinstance(func, FunctionType):
            raise TypeError(f"@flyc.jit and @flyc.kernel decorate a Python function, not {func!r}.")
        functools.update_wrapper(self, func)
        self.func: FunctionType = func
        """The function as it was written."""
        texts.remember(func)  # an editor may change the file before the first call
        # The text of an annotation captures nothing, so the variables that it names are looked up now.
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_globals is not func.__globals__:
            frame = frame.f_back
        is_text = sys.version_info < (3, 14) and any(isinstance(each, str) for each in func.__annotations__.values())
        self._scope = (
            dict(frame.f_locals) if frame is not None and is_text and frame.f_locals is not frame.f_globals else {}
        )
        self._is_method = False
        self._header: _Header | None = None

    def __set_name__(self, owner: type, name: str) -> None:
        self._is_method = True

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., _Result]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., object]:
        return self if instance is None else functools.partial(self, instance)

    def __traced__(self) -> FunctionType | None:
        """What control flow has to follow to see all that a call may assign."""
        return self.func

    def _current_header(self) -> _Header:
        """A program, or a tool that reloads its module, may give the function other code or defaults."""
        func, header = self.func, self._header
        keywords = func.__kwdefaults__ or {}
        sources = (func, func.__code__, func.__defaults__, len(keywords), *keywords, *keywords.values())
        if header is None or not all(map(is_, sources, header.sources)):
            signature = inspect.signature(func, follow_wrapped=False)
            found = {
                name: resolve(each.annotation, func.__globals__, self._scope)
                for name, each in signature.parameters.items()
            }
            if self._is_method and found:
                found[next(iter(found))] = Constexpr
            header = self._header = _Header(sources, signature, found)
        return header

    @property
    def signature(self) -> inspect.Signature:
        """The function's parameters."""
        return self._current_header().signature

    @property
    def annotations(self) -> dict[str, object]:
        """Each parameter's annotation, evaluated if it was text."""
        return self._current_header().annotations

    @property
    def twin(self) -> Callable[..., object]:
        """The function with its branches and loops rewritten, so that they take run-time values."""
        return convert(self.func)

    def bind(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> inspect.BoundArguments:
        """A call's arguments by name, with the defaults filled in."""
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.func.__name__}({', '.join(self.signature.parameters)}): {error}") from None
        bound.apply_defaults()
        return bound

    def trace_body(self, function: Function, bound: inspect.BoundArguments, terminator: str) -> None:
        """Run the twin, which writes its operations into `function`, and end that with `terminator`."""
        function.outside = frozenset(map(id, self.func.__closure__ or ()))
        reading = current_trace().readings.of(self.func.__code__)
        with reading as function.attempt, setting(FUNCTION, function), ir.InsertionPoint(function.entry):
            try:
                with following(self.func):
                    result = self.twin(*bound.args, **bound.kwargs)
            except NameError as error:
                raise explained(error) or error from None
            if inspect.isgenerator(result):
                raise TypeError(
                    f"{self.func.__name__} is a generator. `yield` belongs in a `range(..., init=...)` loop."
                )
            if result is not None and function.is_kernel:
                raise TypeError(f"the kernel {self.func.__name__} returns {result!r}. Store it in a tensor instead.")
            create(terminator)
            place_prologue(function)
            check_refused_atoms(function)
