"""What a type checker can say of a call of a kernel or a launcher.

An annotation tells what the function receives, not what it is given: an `fx.Tensor` may be passed as a NumPy array, and
an `fx.Int32` as an int. Python's types cannot map one to the other, so the arguments are only counted.
"""

# The overloads overlap on purpose: the first that fits decides.
# mypy: disable-error-code="overload-overlap"
# pyright: reportOverlappingOverload=false

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, NoReturn, ParamSpec, TypeVar, overload

if TYPE_CHECKING:
    from typing_extensions import deprecated

_Function = TypeVar("_Function", covariant=True)
_Result = TypeVar("_Result", covariant=True)
_P = ParamSpec("_P")
_R = TypeVar("_R")
_X = object  # any argument
_N = NoReturn  # any parameter: a function with two, of whatever types, is a `Callable[[_N, _N], _X]`


class WrongNumberOfArguments:
    """What a type checker takes such a call to give, so that it refuses any use of the result, such as `.launch`."""


class Counted(Generic[_Function, _Result]):
    """Stands for a `_Function`. A call with no keywords and at most 12 arguments must have a number that it takes."""

    if TYPE_CHECKING:
        # fmt: off
        @overload  # the function's own parameters, which an editor shows
        def __call__(self: Counted[Callable[_P, _X], _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[], _X], _R], /) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[_N], _X], _R], a: _X, /) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[_N, _N], _X], _R], a: _X, b: _X, /) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[_N, _N, _N], _X], _R], a: _X, b: _X, c: _X, /) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[_N, _N, _N, _N], _X], _R], a: _X, b: _X, c: _X, d: _X, /) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[_N, _N, _N, _N, _N], _X], _R],
            a: _X, b: _X, c: _X, d: _X, e: _X, /) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[_N, _N, _N, _N, _N, _N], _X], _R],
            a: _X, b: _X, c: _X, d: _X, e: _X, f: _X, /) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[_N, _N, _N, _N, _N, _N, _N], _X], _R],
            a: _X, b: _X, c: _X, d: _X, e: _X, f: _X, g: _X, /) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[_N, _N, _N, _N, _N, _N, _N, _N], _X], _R],
            a: _X, b: _X, c: _X, d: _X, e: _X, f: _X, g: _X, h: _X, /) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[_N, _N, _N, _N, _N, _N, _N, _N, _N], _X], _R],
            a: _X, b: _X, c: _X, d: _X, e: _X, f: _X, g: _X, h: _X, i: _X, /) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[_N, _N, _N, _N, _N, _N, _N, _N, _N, _N], _X], _R],
            a: _X, b: _X, c: _X, d: _X, e: _X, f: _X, g: _X, h: _X, i: _X, j: _X, /) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[_N, _N, _N, _N, _N, _N, _N, _N, _N, _N, _N], _X], _R],
            a: _X, b: _X, c: _X, d: _X, e: _X, f: _X, g: _X, h: _X, i: _X, j: _X, k: _X, /) -> _R: ...
        @overload
        def __call__(self: Counted[Callable[[_N, _N, _N, _N, _N, _N, _N, _N, _N, _N, _N, _N], _X], _R],
            a: _X, b: _X, c: _X, d: _X, e: _X, f: _X, g: _X, h: _X, i: _X, j: _X, k: _X, l: _X, /) -> _R: ...
        @overload
        def __call__(self,
            a: _X, b: _X, c: _X, d: _X, e: _X, f: _X, g: _X, h: _X, i: _X, j: _X, k: _X, l: _X, m: _X, /,
            *args: _X) -> _Result: ...
        @overload
        @deprecated("the function takes another number of arguments")
        def __call__(self, /, *args: _X) -> WrongNumberOfArguments: ...
        @overload
        def __call__(self, /, *args: _X, **kwargs: _X) -> _Result: ...
        # fmt: on

        def __call__(self, /, *args: _X, **kwargs: _X) -> _X: ...
