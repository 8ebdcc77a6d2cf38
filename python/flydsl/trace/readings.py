"""Two forms of loop can mean two things. Each kernel and launcher gets the first reading with which it compiles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")


class Reading(NamedTuple):
    """What the loops of one function, and of those that it calls, mean."""

    unrolls: bool = True  # a known `range` inside a loop over a sequence is unrolled, as upstream has it
    carries: bool = True  # a loop with `init=` also carries the other variables that it changes, as Python's would
    looks_up: bool = False  # a run-time value may index a list, even where such a loop changes a Python number


USUAL = Reading()
STATE_ONLY = Reading(carries=False)  # upstream's meaning, in which that number stays known
LOOKING_UP = Reading(looks_up=True)
ON_DEVICE = Reading(unrolls=False, looks_up=True)  # for a body that needs its variable to be a number of the language
_ORDER = (USUAL, STATE_ONLY, LOOKING_UP, ON_DEVICE)


class OtherReading(BaseException):
    """Stops a trace that meets what its reading leaves to another."""


def _place(error: Exception) -> tuple[str, int]:
    return getattr(error, "flydsl_place", None) or ("", 0)


def _is_later(error: Exception, other: Exception) -> bool:
    (file, line), (other_file, other_line) = _place(error), _place(other)
    return file == other_file and line > other_line


@dataclass
class Attempt:
    """How far the search for one function's reading has got."""

    reading: Reading = USUAL
    alternatives: set[Reading] = field(default_factory=set)  # under which something that it has met goes otherwise
    changes_number: bool = False  # it has met a loop with `init=` that carries a Python number besides
    furthest: Exception | None = None  # of the errors that its readings gave, the one from the latest line
    cause: BaseException | None = None  # what stopped the reading before this one
    guarded: Exception | None = None  # the last error that arose under a run-time branch or loop

    @property
    def why(self) -> str:
        """What stopped the reading before this one, for a warning to quote."""
        if not isinstance(self.cause, Exception):
            return "a run-time value would index a list."
        words = str(self.cause).rpartition("\n")[2]
        return f"{type(self.cause).__name__} at line {_place(self.cause)[1]}: {words}"

    def look_up(self) -> None:
        """A run-time value is about to index a list."""
        if not self.reading.carries or (self.changes_number and not self.reading.looks_up):
            self.alternatives |= {STATE_ONLY, LOOKING_UP}
            raise OtherReading

    def advance(self, error: BaseException) -> bool:
        """Go on to the next reading that could avoid an error. Tell whether there is one."""
        if isinstance(error, Exception) and (self.furthest is None or _is_later(error, self.furthest)):
            self.furthest = error
        if isinstance(error, LookupError) and error is not self.guarded:
            self.alternatives.discard(ON_DEVICE)  # a run-time index would hide that a known one is out of range
        self.cause = error
        later = [each for each in _ORDER[_ORDER.index(self.reading) + 1 :] if each in self.alternatives]
        self.reading = later[0] if later else self.reading
        return bool(later)


class Readings:
    """The attempts of a launcher and its kernels, which last from one of its traces to the next."""

    def __init__(self) -> None:
        self._attempts: dict[CodeType, Attempt] = defaultdict(Attempt)
        self._failed: list[tuple[BaseException, CodeType]] = []  # each error, with a function that it has left

    @contextmanager
    def of(self, code: CodeType) -> Iterator[Attempt]:
        """Trace a kernel or a launcher."""
        try:
            yield self._attempts[code]
        except (Exception, OtherReading) as error:
            self._failed.append((error, code))
            raise

    def first_that_compiles(self, trace: Callable[[Readings], _T]) -> _T:
        """Trace a launcher until it compiles, or until no function that an error leaves has another reading."""
        verdict: Exception | None = None  # of the functions that ran out of readings, the error that tells most
        while True:
            self._failed = []
            try:
                return trace(self)
            except (Exception, OtherReading) as error:
                left = [code for each, code in self._failed if each is error]
                if not left or isinstance(error, Warning):  # how those are filtered must choose no meaning
                    raise
                for code in left:
                    if self._attempts[code].advance(error):
                        break
                    # A launcher's next reading may give a kernel other arguments, so the kernel starts again.
                    furthest = self._attempts.pop(code).furthest
                    is_kernel = code is not left[-1]
                    if verdict is None or (is_kernel and furthest and _is_later(furthest, verdict)):
                        verdict = furthest
                if code in self._attempts:
                    continue
            assert verdict is not None
            raise verdict
