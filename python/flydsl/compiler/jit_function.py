"""`@flyc.jit` and `flyc.compile`: launchers, which run on the host and start kernels."""

from __future__ import annotations

import contextlib
import copy
import ctypes
import functools
import operator
import os
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar, cast, overload

from flydsl.compiler import dependencies, head_start, hints, shortcuts
from flydsl.compiler.artifact import SETTINGS, Artifact, build
from flydsl.compiler.binding import Call, signature_of
from flydsl.compiler.counted import Counted
from flydsl.compiler.decorated import Decorated
from flydsl.compiler.frontend import Traced, trace_launcher
from flydsl.compiler.guards import Guards, Unguardable
from flydsl.compiler.jit_argument import JitArgumentRegistry, PointerArgument
from flydsl.errors import located
from flydsl.expr._pointer import PointerType
from flydsl.runtime import abi, calls, devices, early_answers
from flydsl.runtime.dispatch import Dispatcher, Pattern
from flydsl.targets import Target, get_target
from flydsl.trace.bitcode import Bitcode
from flydsl.trace.lock import tracing_alone
from flydsl.trace.state import FUNCTION, setting
from flydsl.utils import env
from flydsl.utils.dynamo import outside_torch_compile

MOST_VARIANTS = 1024  # that one launcher keeps in memory
MOST_STATES = 4  # of the globals, for one kind of arguments

_Arguments = tuple[object, ...]
_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Launcher = TypeVar("_Launcher", bound=Callable[..., object])
_Hints = TypeVar("_Hints", bound=Mapping[str, object] | None)


class _Variant(NamedTuple):
    artifact: Artifact
    guards: Guards | None  # None if it may serve only the call that it was traced for


def _keep(known: dict[_Key, _Value], key: _Key, value: _Value) -> _Value:
    known[key] = value
    for oldest in list(known)[:-MOST_VARIANTS] if len(known) > MOST_VARIANTS else ():
        known.pop(oldest, None)
    return value


class _Dispatching:
    """A call goes straight to `_entry`, which is the runtime library's own function once a GPU has run one."""

    _entry: Callable[..., object]
    _dispatcher: Dispatcher | None = None

    if not TYPE_CHECKING:
        __call__ = property(operator.attrgetter("_entry"))

    def _add(self, pattern: Pattern, long_way: Callable[..., object]) -> Callable[..., object]:
        self._dispatcher = self._dispatcher or Dispatcher(long_way)
        self._dispatcher.add(pattern)
        return self._dispatcher.call


class JitFunction(_Dispatching, Decorated[Callable[_Parameters, _Result], _Result], Generic[_Parameters, _Result]):
    """What `@flyc.jit` makes. Called from Python, it compiles and runs. From traced code, it is part of its caller."""

    compile_hints: dict[str, object]
    """Settings that change its code, such as `waves_per_eu`."""
    trace_count: int
    """How often it has been traced."""
    retrace_reason: str | None
    """Why the last trace cannot be reused, if that is so."""

    def __init__(self, func: Callable[_Parameters, _Result]) -> None:
        super().__init__(func)
        self.compile_hints = {}
        self.trace_count = 0
        self.retrace_reason = None
        self._variants: dict[Hashable, tuple[_Variant, ...]] = {}
        self._artifacts: dict[tuple[Traced, Hashable], Artifact] = {}
        self._last_compiled: tuple[Mapping[str, abi.Parameter], Artifact] | None = None
        self._entry, self._dispatcher = self._long_way, None

    def __copy__(self) -> JitFunction[_Parameters, _Result]:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _entry=twin._long_way, _dispatcher=None, compile_hints=dict(self.compile_hints))
        return twin

    @outside_torch_compile
    def _long_way(self, /, *args: object, **kwargs: object) -> object:
        if FUNCTION.get() is not None:
            return self.twin(*args, **kwargs)
        with located(f"launcher {self.func.__name__}"):
            call = self._take(args, kwargs, is_run=not env.compile.compile_only)
            (artifact, guards), device = self._compile_and_run(call)
            if device and not device.emulated and guards is not None and guards.hold():
                with contextlib.suppress(calls.NoShortcut):
                    pattern = shortcuts.describe(self, call, artifact.executable, device, args, kwargs)
                    self._watch_context(pattern)
                    guards.add_to(pattern)
                    self._entry = self._add(pattern, self._long_way)
        return None

    def _watch_context(self, pattern: Pattern) -> None:
        pattern.watch(FUNCTION).method("get").same_object()
        for given in (pattern.watch(self).attribute("compile_hints"), pattern.watch(hints.AMBIENT).method("get")):
            given.example = copy.deepcopy(given.example)
            given.equal()

    @outside_torch_compile
    def build(self, /, *args: object, arch: str | Target | None = None, **kwargs: object) -> Artifact:
        """Compile for arguments like these, and run nothing. No GPU is needed."""
        with located(f"launcher {self.func.__name__}"):
            target = devices.default_target() if arch is None else get_target(arch) if isinstance(arch, str) else arch
        return self.build_for(target, args, kwargs)

    def build_for(self, target: Target, args: _Arguments, kwargs: Mapping[str, object]) -> Artifact:
        """`build`, for a launcher that has a parameter named `arch`."""
        with located(f"launcher {self.func.__name__}"):
            return self._variant(self._take(args, kwargs, is_run=False), target).artifact

    def _take(
        self,
        args: _Arguments,
        kwargs: Mapping[str, object],
        pointers: Mapping[str, PointerType] | None = None,
        *,
        is_run: bool,
    ) -> Call:
        """`pointers` has the types of the parameters that may be given as bare addresses."""
        call, annotations = Call(is_run=is_run), self.annotations
        for name, value in self.bind(args, kwargs).arguments.items():
            kind = pointers.get(name) if pointers and isinstance(value, (int, ctypes.c_void_p)) else None
            call.add(name, value if kind is None else PointerArgument(kind, value), annotations[name])
        return call

    def _guards(self, call: Call) -> Guards | None:
        guards = Guards()
        guards.environment(("COMPILE_ONLY", *SETTINGS))
        guards.test(dict(JitArgumentRegistry.registry).__eq__, JitArgumentRegistry.registry)
        try:
            if not call.is_described:
                raise Unguardable("an argument's type has no __cache_signature__")
            dependencies.guard(self, call.compiled_in, guards)
        except Unguardable as reason:
            self.retrace_reason = str(reason)
            return None
        self.retrace_reason = None
        return guards

    def _variant(self, call: Call, target: Target) -> _Variant:
        given = hints.merged(self.compile_hints, hints.AMBIENT.get())
        key = (target, signature_of(given), *call.parameters.values())
        known = self._variants.get(key, ())
        variant = next((each for each in known if each.guards and each.guards.hold()), None)
        if variant is None:
            if not self._artifacts:
                head_start.for_source(self.func.__code__.co_filename, hints.llvm_options(given))
            with tracing_alone():
                guards = self._guards(call)  # first, since a trace can change what it has read
                self.trace_count += 1
                traced = trace_launcher(self, call.parameters, target, given)
                guards = guards if guards and guards.settle() else None
                for file in traced.bitcode if guards else ():
                    guards.test(Bitcode.is_current, file)  # type: ignore[union-attr]
            built = (traced, tuple(map(os.environ.get, SETTINGS)))
            variant = _Variant(self._artifacts.get(built) or _keep(self._artifacts, built, build(traced)), guards)
            if guards:
                _keep(self._variants, key, (variant, *known[: MOST_STATES - 1]))
        self._last_compiled = (call.parameters, variant.artifact)
        return variant

    def _compile_and_run(self, call: Call) -> tuple[_Variant, devices.Device | None]:
        if not call.is_run:
            return self._variant(call, devices.default_target()), None
        device = devices.choose(call.arrays, call.stream)
        variant = self._variant(call, device.target)
        if not device.emulated:
            early_answers.check(device)
        variant.artifact.executable.run(device, call.slots, call.arrays)
        return variant, device


@overload
def jit(func: Callable[_Parameters, _Result]) -> JitFunction[_Parameters, _Result]: ...
@overload
def jit(func: None = None) -> Callable[[Callable[_Parameters, _Result]], JitFunction[_Parameters, _Result]]: ...
def jit(func: Callable[..., object] | None = None) -> Callable[..., object]:
    """Make a function a launcher, which runs on the host and launches kernels.

    Its first call with some kinds of arguments compiles it. Arrays arrive as `fx.Tensor` and numbers as run-time
    values, unless their parameter is an `fx.Constexpr`. The arrays choose the device: a GPU, or for host memory the
    emulator. Called inside a kernel or another launcher, it is a helper, and gives what it returns.
    """
    return JitFunction if func is None else JitFunction(func)


class CompiledFunction(_Dispatching):
    """A launcher that is bound to its code. A call neither traces nor looks for changes in the source."""

    artifact: Artifact
    """The code of the first call."""

    if TYPE_CHECKING:

        def __call__(self, /, *args: object, **kwargs: object) -> None:
            """Run it, with the launcher's arguments."""

    def __init__(self, launcher: JitFunction, call: Call, artifact: Artifact, leading: _Arguments) -> None:
        self._launcher, self._leading, self.artifact = launcher, leading, artifact
        self._parameters, self._slots = call.parameters, call.slots
        self._device = devices.choose(call.arrays, call.stream)
        self._artifacts = {(artifact.target, *call.parameters.values()): artifact}
        self._pointers = {
            name: cast("PointerType", each.received)
            for name, each in call.parameters.items()
            if isinstance(each, abi.Address)
        }
        self._enter_by(self._long_way)

    def _enter_by(self, entry: Callable[..., object]) -> None:
        self._entry = functools.partial(entry, *self._leading) if self._leading else entry

    @outside_torch_compile
    def _long_way(self, /, *args: object, **kwargs: object) -> None:
        launcher = self._launcher
        with located(f"launcher {launcher.func.__name__}"):
            call = launcher._take(args, kwargs, self._pointers, is_run=True)
            device = devices.choose(call.arrays, call.stream)
            key = (device.target, *call.parameters.values())
            if (artifact := self._artifacts.get(key)) is None:  # arguments of another kind need other code
                with setting(hints.AMBIENT, {}):
                    artifact = _keep(self._artifacts, key, launcher._variant(call, device.target).artifact)
            artifact.executable.run(device, call.slots, call.arrays)
            if not device.emulated:
                early_answers.check(device)
                with contextlib.suppress(calls.NoShortcut):
                    pattern = shortcuts.describe(launcher, call, artifact.executable, device, args, kwargs)
                    self._enter_by(self._add(pattern, self._long_way))

    def export_to_c(self, file_path: str | os.PathLike[str], file_name: str, function_prefix: str = "") -> None:
        """Write a C header and an object file that launch this code through HIP alone."""
        from flydsl.compiler import c_export

        with located(f"launcher {self._launcher.func.__name__}"):
            self.artifact.require_standalone()
            c_export.export(self.artifact, self._parameters, Path(file_path), file_name, function_prefix or file_name)

    def max_blocks_per_cu(self) -> int:
        """How many blocks a compute unit holds at once, for the first call's launch. Of several, the least counts."""
        with located(f"launcher {self._launcher.func.__name__}"):
            return self.artifact.executable.resident_blocks(self._device, self._slots)


def _suffice(launcher: JitFunction, args: _Arguments) -> bool:
    try:
        launcher.signature.bind(*args)
    except TypeError:
        return False
    return True


class _Compile(Generic[_Hints]):
    """`flyc.compile(launcher, *arguments)`, and with hints `flyc.compile[hints](launcher, *arguments)`."""

    def __init__(self, compile_hints: _Hints) -> None:
        self._compile_hints = compile_hints

    def __getitem__(self, compile_hints: Mapping[str, object]) -> _Compile[Mapping[str, object]]:
        if not isinstance(compile_hints, Mapping):
            raise TypeError(f"flyc.compile[...] expects a dict of compile hints, not {compile_hints!r}.")
        return _Compile(compile_hints)

    @overload
    def __call__(self: _Compile[None], func: Counted[Callable[[], object], object], /) -> CompiledFunction: ...
    @overload
    def __call__(self, func: _Launcher, /) -> _Launcher: ...  # pyright: ignore[reportOverlappingOverload]
    @overload
    def __call__(self, func: Callable[..., object], /, *args: object, **kwargs: object) -> CompiledFunction: ...
    @outside_torch_compile
    def __call__(self, func: Any, /, *args: object, **kwargs: object) -> object:
        leading = getattr(func, "args", ()) if isinstance(getattr(func, "func", None), JitFunction) else ()
        launcher = func.func if leading else func
        if not isinstance(launcher, JitFunction):
            raise TypeError(f"flyc.compile expects a @flyc.jit function, not {func!r}.")
        if self._compile_hints is not None:
            launcher.compile_hints = {**launcher.compile_hints, **self._compile_hints}
        if not args and not kwargs and (self._compile_hints is not None or not _suffice(launcher, leading)):
            return func
        with located(f"launcher {launcher.func.__name__}"):
            call = launcher._take(leading + args, kwargs, is_run=not env.compile.compile_only)
            artifact = launcher._compile_and_run(call)[0].artifact
        pinned = copy.copy(launcher)
        pinned.compile_hints = hints.merged(launcher.compile_hints, hints.AMBIENT.get())
        return None if env.compile.compile_only else CompiledFunction(pinned, call, artifact, leading)


compile = _Compile(None)
"""`flyc.compile(launcher, *arguments)` compiles, runs once, and returns a `CompiledFunction`.

`flyc.compile[hints]` does the same with compile hints. With no arguments it returns the launcher, with the hints.
So does `flyc.compile(launcher)`, unless the launcher needs none.
Under `COMPILE_ONLY=1` nothing runs, and the result is None.
"""
