"""Has the runtime library repeat a function's calls on a GPU, with no Python between the function and HIP.

Calls that differ only in addresses, sizes, strides and a few integers have one `Form`. When one of them has gone the
long way, its checks and its plan run once more, on integers that write down what is done with them. That gives a case,
which serves every call for which each comparison comes out the same.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import ParamSpec, TypeVar, cast

from flydsl.kernels.calling import torch_calls
from flydsl.kernels.calling.forms import Form, Passed
from flydsl.kernels.calling.recording import record
from flydsl.kernels.calling.results import is_torch
from flydsl.kernels.calling.run import Request, Witness
from flydsl.runtime.dispatch import MAX_PATTERNS, Dispatcher

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

MOST_CASES = 32  # of a form; they are tried in turn
_PATIENCE = 8  # a form that has its most cases replaces one at every so many misses, since recording is slow
_MOST_STRANGERS = 1024


class Shortcuts:
    """For a `function` that makes one call of an operation, and takes `stream` by name.

    `names` are its positional parameters. An array goes to the operation's argument of its own name. `varying` names
    the parameters whose integers go unchanged to an argument of the operation, and that argument.
    """

    def __init__(self, function: Callable[..., object], names: Sequence[str], varying: Mapping[str, str]) -> None:
        self._function, self._names, self._varying = function, names, varying
        self._forms: dict[object, Form] = {}
        self._strangers: set[object] = set()  # the forms that were met once; one with a seed is never met again
        self._dispatcher: Dispatcher | None = None  # no library is loaded until there is a case
        self.call: Callable[..., object] = self._on_its_stream
        self._call_here: Callable[..., object] = self._long_way

    def _on_its_stream(self, *args: object, **kwargs: object) -> object:
        """All that torch does for the call, from allocating to casting and drawing a seed, belongs on its stream."""
        stream, example = kwargs.get("stream"), args[0] if args else kwargs.get(self._names[0])
        if isinstance(stream, Request):
            return self._function(*args, **kwargs)
        if stream is None or not (is_torch(example) and example.is_cuda):
            return self._long_way(*args, **kwargs)
        with torch_calls.allocating_on(stream, example):
            return self._call_here(*args, **kwargs)

    def _long_way(self, *args: object, **kwargs: object) -> object:
        witness = Witness(kwargs.get("stream"))
        returned = self._function(*args, **{**kwargs, "stream": witness})
        if witness.call and witness.device and not witness.device.emulated:
            passed = Passed(self._names, args, kwargs, self._varying, witness.call, witness.device)
            if form := self._form_to_extend(passed):
                record(form, passed, returned)
                del form.fork.cases[MOST_CASES:]
        return returned

    def _form_to_extend(self, passed: Passed) -> Form | None:
        if (key := passed.key()) is None:
            return None
        if form := self._forms.get(key):
            form.misses += 1
            return form if len(form.fork.cases) < MOST_CASES or form.misses % _PATIENCE == 0 else None
        if key not in self._strangers:
            if len(self._strangers) >= _MOST_STRANGERS:
                self._strangers.clear()
            self._strangers.add(key)
            return None
        if self._dispatcher is None:
            self._dispatcher = Dispatcher(self._on_its_stream)
            self.call, self._call_here = self._dispatcher.call, self._dispatcher.falling_back_on(self._long_way)
        if len(self._forms) >= MAX_PATTERNS:
            self._forms.clear()
            self._dispatcher.clear()
        form = self._forms[key] = Form(passed)
        self._dispatcher.add(form.fork)
        return form


def with_shortcuts(**varying: str) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """Decorates a public function. For `varying`, see `Shortcuts`."""

    def decorate(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        code, modules = function.__code__, sys.modules
        shortcuts = Shortcuts(function, code.co_varnames[: code.co_argcount], varying)

        def entry(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> object:
            if "torch" in modules and modules["torch"].compiler.is_compiling():
                return function(*args, **kwargs)
            return shortcuts.call(*args, **kwargs)

        entry.__code__ = entry.__code__.replace(co_name=code.co_name)  # torch.compile keeps its graphs with the code
        return cast("Callable[_Parameters, _Result]", functools.wraps(function)(entry))

    return decorate
