"""What control flow has to remember while one kernel or launcher is traced."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FunctionType

from flydsl._mlir import ir
from flydsl.compiler.control.aliases import Aliases
from flydsl.compiler.control.limits import refuse_caught_exception
from flydsl.compiler.control.outside import Outside
from flydsl.compiler.control.slots import Damage, Slot
from flydsl.compiler.control.variables import State
from flydsl.errors import user_frame
from flydsl.trace.state import current_function, setting

Place = tuple[str, int]

_CAUGHT = (
    "Python needs a known value here and has a run-time one, and the program catches that error, so its handler runs "
    "for every value. That is harmless if it only asks whether the value is known."
)


def _here() -> Place:
    frame = user_frame()
    return ("<kernel>", 0) if frame is None else (frame.f_code.co_filename, frame.f_lineno)


@dataclass
class Paths:
    outside: Outside
    damage: Damage
    aliases: Aliases
    states: list[State] = field(default_factory=list)  # of the branches and loops that are open, outermost first
    memos: dict[Slot, object] = field(default_factory=dict)  # each with the code that fills it on first use
    tables: dict[int, object] = field(default_factory=dict)  # the memo tables that have run-time keys, by id
    # By id, the iterators and dicts that are right only in part, each with the reason to refuse a look at all of it.
    doubtful: dict[int, tuple[object, str]] = field(default_factory=dict)
    caught: list[Place] = field(default_factory=list)  # where a `try` met an error that plain Python would not raise
    deferred: dict[Place, str] = field(default_factory=dict)  # warnings that hold only if this reading compiles
    # By depth of nesting, the variable of each open loop with known bounds, and the values that it takes.
    counters: dict[int, tuple[ir.Value, range]] = field(default_factory=dict)
    warned: set[Place] = field(default_factory=set)

    @property
    def has_doubts(self) -> bool:
        """Whether some container's contents, or their order, differ between the paths that led here."""
        return bool(self.damage or self.doubtful or self.aliases.joined.unordered)

    def warn(self, message: str, place: Place | None = None) -> None:
        """Warn with the user's line, once for each."""
        place = place or _here()
        if place not in self.warned:
            self.warned.add(place)
            warnings.warn_explicit(message, UserWarning, *place)

    def warn_of_reading(self, message: str) -> None:
        """As `warn`, once the whole function has been traced with this reading."""
        self.deferred[_here()] = message

    @contextmanager
    def inside(self, state: State) -> Iterator[None]:
        """Trace an arm or a body. The caller has set its slots, and will undo what it changes."""
        self.aliases.refresh()
        self.states.append(state)
        try:
            yield
        finally:
            self.states.pop()


PATHS: ContextVar[Paths | None] = ContextVar("paths", default=None)


def current_paths() -> Paths:
    current_function("run-time control flow")
    paths = PATHS.get()
    assert paths is not None
    return paths


@contextmanager
def following(function: FunctionType) -> Iterator[None]:
    """Trace the body of a kernel or a launcher."""
    damage = Damage()
    paths = Paths(Outside(function), damage, Aliases(damage))
    try:
        with setting(PATHS, paths):
            yield
            paths.aliases.check()
            refuse_caught_exception()
            for place in paths.caught:
                paths.warn(_CAUGHT, place)
            for place, message in paths.deferred.items():
                paths.warn(message, place)
    finally:
        damage.repair()
