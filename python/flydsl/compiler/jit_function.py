"""`@flyc.jit` and `flyc.compile`: launchers, which run on the host and start kernels."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

from flydsl import toolchain
from flydsl.compiler import hints
from flydsl.compiler.artifact import Artifact, build
from flydsl.compiler.binding import Call
from flydsl.compiler.decorated import Decorated
from flydsl.compiler.tracing import Traced, trace_launcher
from flydsl.errors import located
from flydsl.runtime import devices
from flydsl.targets import Target, get_target
from flydsl.trace.state import FUNCTION
from flydsl.utils import env


class JitFunction(Decorated):
    """Called from Python, it compiles and runs. Called from traced code, it is part of its caller."""

    def __init__(self, func: Callable[..., Any]) -> None:
        super().__init__(func)
        self.compile_hints: dict[str, Any] = {}
        self._artifacts: dict[Traced, Artifact] = {}
        self._last_compiled: tuple[Call, Artifact] | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if FUNCTION.get() is not None:
            return self.twin(*args, **kwargs)
        with located(f"launcher {self.func.__name__}"):
            self._compile_and_run(self._take(args, kwargs))
        return None

    def build(self, /, *args: Any, arch: str | Target | None = None, **kwargs: Any) -> Artifact:
        """Compile for arguments like these, and run nothing. No GPU is needed."""
        with located(f"launcher {self.func.__name__}"):
            target = devices.default_target() if arch is None else get_target(arch) if isinstance(arch, str) else arch
            return self._artifact(self._take(args, kwargs), target)

    def _take(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Call:
        call = Call()
        for name, value in self.bind(args, kwargs).arguments.items():
            call.add(name, value, self.annotations[name])
        return call

    def _artifact(self, call: Call, target: Target) -> Artifact:
        given = hints.merged(self.compile_hints, hints.AMBIENT.get())
        if not self._artifacts:
            toolchain.prestart(hints.llvm_options(given))
        traced = trace_launcher(self, call.parameters, target, given)
        if traced not in self._artifacts:
            self._artifacts[traced] = build(traced)
        self._last_compiled = (Call(call.parameters), self._artifacts[traced])
        return self._artifacts[traced]

    def _compile_and_run(self, call: Call) -> Artifact:
        if env.compile.compile_only:
            return self._artifact(call, devices.default_target())
        device = devices.choose(call.arrays, call.stream)
        artifact = self._artifact(call, device.target)
        artifact.executable.run(device, call.slots, call.arrays)
        return artifact


def jit(func: Callable[..., Any] | None = None) -> Any:
    """Make a function a launcher."""
    return JitFunction if func is None else JitFunction(func)


class CompiledFunction:
    """A launcher that is bound to its code. A call neither traces nor looks for changes in the source."""

    def __init__(self, launcher: JitFunction, call: Call, artifact: Artifact, leading: tuple[Any, ...]) -> None:
        self._launcher, self._leading, self.artifact = launcher, leading, artifact
        self._artifacts = {(artifact.target, *call.parameters.values()): artifact}

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        with located(f"launcher {self._launcher.func.__name__}"):
            call = self._launcher._take(self._leading + args, kwargs)
            device = devices.choose(call.arrays, call.stream)
            key = (device.target, *call.parameters.values())
            if key not in self._artifacts:  # arguments of another kind need other code
                self._artifacts[key] = self._launcher._artifact(call, device.target)
            self._artifacts[key].executable.run(device, call.slots, call.arrays)

    def export_to_c(self, file_path: str, file_name: str, function_prefix: str = "") -> None:
        raise NotImplementedError(
            "export_to_c is not supported. Take .artifact.code_object and .artifact.host_program."
        )

    def max_blocks_per_cu(self) -> int:
        raise NotImplementedError("max_blocks_per_cu is not supported. See registers and LDS in .artifact.kernels.")


class _Compile:
    """`flyc.compile(launcher, *arguments)` compiles, runs once, and returns a `CompiledFunction`.

    `flyc.compile[hints]` does the same with compile hints. With no arguments it returns the launcher, with the hints.
    """

    def __init__(self, compile_hints: Mapping[str, Any] | None = None) -> None:
        self._compile_hints = compile_hints

    def __getitem__(self, compile_hints: Mapping[str, Any]) -> _Compile:
        if not isinstance(compile_hints, Mapping):
            raise TypeError(f"flyc.compile[...] expects a dict of compile hints, not {compile_hints!r}.")
        return _Compile(compile_hints)

    def __call__(self, func: Any, /, *args: Any, **kwargs: Any) -> Any:
        leading = getattr(func, "args", ()) if isinstance(getattr(func, "func", None), JitFunction) else ()
        launcher = func.func if leading else func
        if not isinstance(launcher, JitFunction):
            raise TypeError(f"flyc.compile expects a @flyc.jit function, not {func!r}.")
        if self._compile_hints is not None:
            launcher.compile_hints = {**launcher.compile_hints, **self._compile_hints}
            if not args and not kwargs:
                return func
        with located(f"launcher {launcher.func.__name__}"):
            call = launcher._take(leading + args, kwargs)
            artifact = launcher._compile_and_run(call)
        pinned = copy.copy(launcher)
        pinned.compile_hints = hints.merged(launcher.compile_hints, hints.AMBIENT.get())
        return None if env.compile.compile_only else CompiledFunction(pinned, call, artifact, leading)


compile = _Compile()
