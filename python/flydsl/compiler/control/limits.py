"""Stops a trace that would run out of memory or of stack, or that an exception has led astray."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from flydsl.errors import CompileError, locate
from flydsl.expr._compile_time import MOST_UNROLLED
from flydsl.trace.state import TRACE, current_function, current_trace, refusal

DEEPEST_NESTING = 100
MOST_IN_SEQUENCE = 1024  # passes up to which a known range() inside a loop over a sequence is unrolled
MOST_GUARDED = 1024  # passes that a loop over an iterator makes after a run-time `break`


def check_unrolled(times: int) -> None:
    trace = TRACE.get()
    if trace is not None and times * trace.unroll_factor > MOST_UNROLLED:
        raise CompileError(
            f"this would unroll its body {times * trace.unroll_factor} times, counting the loops around it; the limit "
            f"is {MOST_UNROLLED}. Make one of them a run-time loop: range() in a kernel or a @flyc.jit function."
        )


def unrolled(steps: Iterable[object]) -> Iterator[object]:
    """Go through a compile-time loop, whose length multiplies that of the loops in it."""
    trace = TRACE.get()
    if trace is None or not isinstance(steps, range):
        yield from steps
        return
    check_unrolled(len(steps))
    outer = trace.unroll_factor
    try:
        for step in steps:
            trace.unroll_factor = outer * len(steps)
            yield step
    finally:
        trace.unroll_factor = min(outer, trace.unroll_factor)


def check_guarded(passes: int) -> None:
    if passes > MOST_GUARDED:
        raise CompileError(
            f"this loop is unrolled, and its iterator has given {MOST_GUARDED} more items since a run-time `break` or "
            "`return`, so it may never end. Use `while` or range(), or make a list of the items."
        )


def refuse_caught_exception() -> None:
    """The handler has run for every thread, though only some would have raised."""
    if (error := current_trace().refusal) is not None:
        raise error
    if (cause := current_trace().escaped) is not None:
        locate(cause)
        error = CompileError(
            f"this {type(cause).__name__} leaves a run-time branch or loop and is caught outside it, but exceptions "
            "exist only at compile time. Set a variable instead, or return early."
        )
        locate(error, getattr(cause, "flydsl_place", None))
        raise error from cause


@contextmanager
def refusing() -> Iterator[None]:
    """What stops a branch or a loop halfway, and is not the program's own exception, must stop the trace."""
    try:
        yield
    except Exception as error:
        if error is not current_trace().escaped:
            refusal(error)
        raise


@contextmanager
def nested() -> Iterator[None]:
    trace = current_trace()
    if trace.nesting >= DEEPEST_NESTING:
        raise CompileError(
            f"run-time branches and loops are nested more than {DEEPEST_NESTING} deep here. A function that calls "
            "itself under a run-time condition never ends while it is traced: write it as a loop."
        )
    trace.nesting += 1
    try:
        yield
    except Exception as error:
        trace.escaped = current_function("run-time control flow").attempt.guarded = error
        raise
    finally:
        trace.nesting -= 1
