"""Compiles the candidates side by side, then measures them one after another."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from flydsl.autotune import buffers, timing
from flydsl.autotune.config import Config
from flydsl.autotune.options import Measured, Named, Options
from flydsl.runtime import Device
from flydsl.runtime.timing import current_card, estimate

_T = TypeVar("_T")
_BAR = 24


def say(text: str, end: str = "\n") -> None:
    """Tell the user, on stderr."""
    if sys.stderr is not None:
        print(f"flydsl.autotune: {text}", end=end, file=sys.stderr, flush=True)


def _with_progress(title: str, items: Iterable[_T], total: int) -> Iterator[_T]:
    """A terminal sees the bar grow. A log gets it once, full."""

    def bar(done: int) -> str:
        return f"{title} [{'#' * (_BAR * done // total):<{_BAR}}] {done}/{total}"

    show = (lambda done: say(bar(done), end="\r")) if sys.stderr and sys.stderr.isatty() else (lambda done: None)
    show(0)
    for done, item in enumerate(items, 1):
        yield item
        show(done)
    say(bar(total))


def hinted(config: Config) -> contextlib.AbstractContextManager[None]:
    """A block in which launchers get a candidate's compile hints."""
    if not (hints := config.compiler_opts()):
        return contextlib.nullcontext()
    # Not a statement: to a type checker `flydsl` imports this module, and so would depend on all of the compiler.
    return importlib.import_module("flydsl.compiler.context").CompilationContext.compile_hints(hints)


def stream_among(named: Mapping[str, object]) -> object:
    """The stream of a call, or `...` if it names none."""
    for name, value in named.items():
        if name == "stream" or hasattr(value, "cuda_stream") or type(value).__name__ == "Stream":
            return getattr(value, "value", value)
    return ...


class Search:
    """One search, for one call's arguments. `named` has all of them."""

    def __init__(self, tuner: Options, device: Device, args: tuple[object, ...], kwargs: Named, named: Named) -> None:
        self.tuner, self.device, self.args, self.kwargs, self.named = tuner, device, args, kwargs, named
        self.restorers = [buffers.restorer(name, self.named[name]) for name in tuner.restore_value]
        self.clearers = [buffers.clearer(name, self.named[name]) for name in tuner.reset_to_zero]
        is_timed = not device.emulated or tuner._do_bench is not None
        self.card = None if is_timed else current_card()
        self.is_counted = not is_timed and self.card is None
        self.failures: dict[Config, Exception] = {}

    def run(self, configs: Sequence[Config], measure: Callable[[Search, Config], float]) -> Config:
        """The winner."""
        if not configs:
            raise ValueError(f"there is no Config to try for {self.tuner.name}.")
        say(f"tuning {self.tuner.name} on {self.device}")
        if self.is_counted:
            say("the emulator ranks by counted cost, which is no time. A GPU is tuned anew.")
        if self.card:
            say(f"ranking by estimated time on the {self.card.name}. A GPU is tuned anew.")
        self._compile(configs)
        results, left = list[Measured](), [config for config in configs if config not in self.failures]
        try:
            for config in _with_progress("measuring", left, len(left)) if left else ():
                with self._failing(config):
                    results.append((config, measure(self, config)))
        finally:
            self._apply(self.restorers)
        failures = {config: self.failures[config] for config in configs if config in self.failures}  # in their order
        reasons = [f"{config}: {type(error).__name__}: {error}" for config, error in failures.items()]
        if not results:
            cause = next(iter(failures.values()))
            raise RuntimeError("\n".join([f"every Config of {self.tuner.name} failed:", *reasons])) from cause
        for reason in reasons:
            say(f"skipped {reason}")
        best, cost = (self.tuner.select_config or functools.partial(min, key=lambda result: result[1]))(results)
        unit = " ms, an estimate" if self.card else " ms, emulated" if self.device.emulated else " ms"
        say(f"chose {best}, " + (f"with a counted cost of {cost:,}" if self.is_counted else f"at {cost:.4g}{unit}"))
        return best

    @contextlib.contextmanager
    def _failing(self, config: Config) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 (a candidate may fail in any way, and the reason is shown)
            self.failures[config] = error

    def _compile(self, configs: Sequence[Config]) -> None:
        """Only a launcher can be compiled without being run. Any other function compiles when it is measured."""
        build = getattr(self.tuner.fn, "build_for", None)
        if build is None:
            return

        def compile_one(config: Config) -> None:
            with self._failing(config), hinted(config):
                build(self.device.target, self.args, self.kwargs | config.all_kwargs())

        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            jobs = [pool.submit(contextvars.copy_context().run, compile_one, config) for config in configs]
            for job in _with_progress("compiling", as_completed(jobs), len(jobs)):
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _apply(self, writers: Sequence[Callable[[], object]]) -> None:
        """The writes and the kernels may be on different streams."""
        if writers and not self.device.emulated:
            self.device.synchronize()
        for write in writers:
            write()
        if writers and not self.device.emulated:
            self.device.synchronize()

    def measure(self, config: Config) -> float:
        """A candidate's cost: milliseconds, or on the emulator a count."""
        tuner, kwargs = self.tuner, self.kwargs | config.all_kwargs()

        def prepare() -> None:
            self._apply([*self.restorers, *self.clearers])
            for hook in filter(None, (config.pre_hook, tuner.pre_hook)):
                hook(kwargs)

        def call() -> None:
            tuner.fn(*self.args, **kwargs)
            if tuner.post_hook is not None:
                tuner.post_hook(kwargs)

        def prepare_and_call() -> None:
            prepare()
            call()

        with hinted(config):
            if tuner.validate_hook is not None:
                prepare()
                whole = estimate(self.card, finish=True) if self.card else contextlib.nullcontext()
                with whole, tuner.validate_hook(self.named | kwargs):
                    call()
            if tuner._do_bench is not None:
                with timing.as_torchs_stream(self.device, stream_among(self.named)):
                    return tuner._do_bench(prepare_and_call, warmup=tuner.warmup, rep=tuner.rep)
            if self.card:
                prepare()
                return timing.estimated_time(call, self.card)
            if self.is_counted:
                prepare()
                return timing.counted_cost(call)
            stream = stream_among(self.named)
            return timing.do_bench(call, tuner.warmup, tuner.rep, prepare=prepare, device=self.device, stream=stream)
