"""Gives a function a twin whose control flow also takes run-time values, and does so for whatever that twin calls."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType
from typing import TypeVar, cast

from flydsl.compiler.control import source, texts
from flydsl.compiler.control.advice import advised, library_of
from flydsl.compiler.control.flow import Callee, Flow, look_up
from flydsl.compiler.control.kinds import is_global_class, is_ours
from flydsl.compiler.control.losses import needs_known_value
from flydsl.compiler.control.paths import PATHS
from flydsl.compiler.control.questions import class_question, contains, negate, same
from flydsl.compiler.control.regions import close_regions
from flydsl.compiler.control.rewrite import rewrite_function
from flydsl.compiler.control.singletons import asking_member, asks_singleton, warning_of
from flydsl.compiler.control.syntax import at, define, without_type_parameters
from flydsl.compiler.control.writes import guarded, memoised
from flydsl.errors import CompileError, is_user_file
from flydsl.expr.values.objects import is_kernel_file, is_user_class
from flydsl.trace.builder import location
from flydsl.trace.hashing import OURS
from flydsl.trace.state import FUNCTION

_FUTURE_FLAGS = 0x1000000  # `from __future__ import annotations`
_OPERATORS: dict[object, Callable[..., object]] = {
    operator.is_: same,
    operator.is_not: lambda a, b: negate(same(a, b)),
    operator.contains: lambda collection, item: contains(item, collection),
}
_ASKING_BUILTINS = frozenset(("isinstance", "hasattr", "getattr", "is_", "is_not", "contains"))

_Result = TypeVar("_Result")

# By the id of a code object: that object, which keeps the id taken, and its twin, or None if it needs or has none.
_TWINS: dict[int, tuple[CodeType, CodeType | None]] = {}
_OWN: dict[int, object] = {}  # by id, the language's classes and the code of its functions: most calls go to these
_EDITED: set[int] = set()  # the ids of those that have none because their text is gone
_ASKING: set[int] = set()  # and of those that have none, though they ask whether something `is True`


def _enclosing_class(function: FunctionType) -> str | None:
    """Its name decides how Python spells `self.__private`."""
    *scopes, _ = getattr(function.__code__, "co_qualname", function.__qualname__).split(".")
    pairs = zip(scopes, [*scopes[1:], ""], strict=False)
    return next((name for name, after in reversed(list(pairs)) if "<locals>" not in (name, after)), None)


def _compile_twin(function: FunctionType, *, is_helper: bool = True) -> CodeType | None:
    code = function.__code__
    if code.co_name == "<lambda>" and not asks_singleton(code):  # finding one takes a parse of its whole file
        return None
    try:
        node = source.parse_function(code, texts.loaded_lines(function))
    except texts.Edited:
        _EDITED.add(id(code))
        return None
    if node is not None and not is_helper:
        close_regions(node, code)
    if node is None or not rewrite_function(node):
        if asks_singleton(code):
            _ASKING.add(id(code))
        return None
    node.name, node.decorator_list = "$twin", []
    wrapper: ast.stmt = define(node, "$factory", [without_type_parameters(node)], "$flow", *code.co_freevars)
    if owner := _enclosing_class(function):
        wrapper = at(node, ast.ClassDef(name=owner, bases=[], keywords=[], body=[wrapper], decorator_list=[]))
        without_type_parameters(wrapper)
    flags = code.co_flags & _FUTURE_FLAGS
    module = compile(ast.Module([wrapper], []), code.co_filename, "exec", flags, dont_inherit=True)
    twin = next(each for each in source.nested_code(module) if each.co_name == "$twin").replace(co_name=code.co_name)
    for each in source.nested_code(twin):
        _TWINS[id(each)] = (each, None)
    return twin


def _with_code(function: FunctionType, code: CodeType, flow: CellType) -> FunctionType:
    cells = {**dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)), "$flow": flow}
    closure = tuple(cells[name] for name in code.co_freevars)
    twin = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
    return twin


def _without_text(function: FunctionType, /, *args: object, **kwargs: object) -> object:
    try:
        return function(*args, **kwargs)
    except RuntimeError as error:
        if not needs_known_value(error):
            raise
        raise CompileError(
            f"control flow on a run-time value needs the text of `{function.__name__}`, but its file was edited after "
            "Python loaded it. Reload the module, or start Python again."
        ).with_traceback(error.__traceback__) from None


def convert(function: Callee) -> Callee:
    """The twin of a kernel or a launcher."""
    if not isinstance(function, FunctionType):
        return function
    code = function.__code__
    if id(code) not in _TWINS:
        _TWINS[id(code)] = (code, _compile_twin(function, is_helper=False))
    if id(code) in _EDITED:
        return functools.partial(_without_text, function)
    return _with_code(function, _TWINS[id(code)][1] or code, _EAGER)


def _helper(function: FunctionType) -> Callee:
    code = function.__code__
    known = _TWINS.get(id(code))
    if known is None:
        is_users = is_kernel_file(code.co_filename, function.__globals__.get("__name__"))
        known = _TWINS[id(code)] = (code, _compile_twin(function) if is_users else None)
    if known[1] is not None:
        return _with_code(function, known[1], _LAZY)
    if id(code) in _ASKING:
        return functools.partial(warning_of, function.__name__, function)
    return functools.partial(_without_text, function) if id(code) in _EDITED else function


def _construct(kind: type[object], /, *args: object, **kwargs: object) -> object:
    instance = object.__new__(kind)
    _helper(cast("FunctionType", kind.__init__))(instance, *args, **kwargs)
    return instance


def _at_users_line(builder: Callee, /, *args: object, **kwargs: object) -> object:
    with location():
        return builder(*args, **kwargs)


def _is_foreign(function: FunctionType) -> bool:
    """Whether it is Python's or another library's."""
    module = function.__module__ or ""
    return not module.startswith(OURS) and not is_user_file(function.__code__.co_filename)


def _answering(function: Callable[..., object]) -> Callable[..., object] | None:
    """What stands for a function of Python's that asks what an operator asks."""
    if function in (isinstance, hasattr, getattr):
        is_doubtful = (paths := PATHS.get()) and paths.aliases.joined.has_mixed
        return functools.partial(class_question, guarded(function)) if is_doubtful else None
    return _OPERATORS.get(function)


def callee(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """What to call in place of `function`."""
    subject: object = function.__func__ if type(function) is MethodType else function
    subject = subject.__code__ if type(subject) is FunctionType else subject
    if id(subject) in _OWN:
        return function
    chosen = cast("Callable[..., _Result]", _stand_in(function))
    if chosen is function and _is_own(function):
        _OWN[id(subject)] = subject
    elif library := library_of(function):
        return functools.partial(advised, library, getattr(function, "__name__", type(function).__name__), chosen)
    return chosen


def _is_own(function: object) -> bool:
    """Whether it is a function, a method or a class of the language, which is always called as it is."""
    function = function.__func__ if type(function) is MethodType else function
    if not isinstance(function, FunctionType):
        return isinstance(function, type) and is_ours(function) and is_global_class(function) and _is_language(function)
    return _is_language(function) and not is_user_file(function.__code__.co_filename)


def _is_language(function: FunctionType | type) -> bool:
    return (function.__module__ or "").startswith(("flydsl.expr.", "flydsl.layout."))


def _has_plain_constructor(kind: type[object]) -> bool:
    return kind.__new__ is object.__new__ and type(kind.__init__) is FunctionType


def _stand_in(function: Callee) -> Callee:
    kind: type = type(function)
    if type(function) is MethodType:
        inner = function.__func__
        if type(inner) is FunctionType and _is_foreign(inner):
            return guarded(function)
        return function if (twin := callee(inner)) is inner else MethodType(twin, function.__self__)
    if isinstance(function, (FunctionType, type)):
        if ".dialects." in (function.__module__ or "") and FUNCTION.get() is not None:
            return functools.partial(_at_users_line, function)
        if not isinstance(function, type):
            return guarded(function) if _is_foreign(function) else _helper(function)
        if not is_user_class(function):
            return function if is_ours(function) else guarded(function)
        is_plain = kind is type and _has_plain_constructor(function)
        make: Callee = functools.partial(_construct, function) if is_plain else function
        return functools.partial(warning_of, member, make) if (member := asking_member(function)) else make
    if type(function) is BuiltinMethodType:
        if function.__name__ in _ASKING_BUILTINS and (answer := _answering(function)):
            return answer
        if function.__name__ == "get" and isinstance(function.__self__, dict):
            return functools.partial(look_up, function.__self__)
    if type(function) is functools.partial:
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    if type(function) is functools._lru_cache_wrapper:
        return functools.partial(memoised, function)
    if is_user_class(kind) and callable(function) and type(kind.__call__) is FunctionType:
        return MethodType(_helper(kind.__call__), function)
    return guarded(function) if kind.__module__ in ("builtins", "numpy") and callable(function) else function


_EAGER, _LAZY = CellType(Flow(True, callee)), CellType(Flow(False, callee))
