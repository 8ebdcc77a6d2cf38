"""Two forms of loop can mean two things. A launcher is traced under the first reading with which it compiles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")


class Reading(NamedTuple):
    """What the loops of one trace mean."""

    unrolls: bool = True  # a known `range` inside a loop over a sequence is unrolled, as upstream has it
    carries: bool = True  # a loop with `init=` also carries the other variables that it changes, as Python's would
    looks_up: bool = False  # a run-time value may index a list, even where such a loop changes a Python number


USUAL = Reading()
STATE_ONLY = Reading(carries=False)  # upstream's meaning, in which that number stays known
LOOKING_UP = Reading(looks_up=True)
ON_DEVICE = Reading(unrolls=False, looks_up=True)  # for a body that needs its variable to be a number of the language


class OtherReading(BaseException):
    """Stops a trace that meets what its reading leaves to another."""


@dataclass
class Attempt:
    """One trace of a launcher."""

    reading: Reading = USUAL
    alternatives: set[Reading] = field(default_factory=set)  # under which something that it has met goes otherwise
    changes_number: bool = False  # it has met a loop with `init=` that assigns a variable which holds a Python number

    def look_up(self) -> None:
        """A run-time value is about to index a list."""
        if not self.reading.carries or (self.changes_number and not self.reading.looks_up):
            self.alternatives |= {STATE_ONLY, LOOKING_UP}
            raise OtherReading


def _is_later(error: Exception, other: Exception) -> bool:
    (file, line), (other_file, other_line) = (getattr(each, "flydsl_place", None) or ("", 0) for each in (error, other))
    return file == other_file and line > other_line


def under_first_reading(trace: Callable[[Attempt], _T]) -> _T:
    """If no reading compiles, the error is that of the one that got furthest."""
    worth_trying = {USUAL}
    furthest: Exception | None = None
    for reading in (USUAL, STATE_ONLY, LOOKING_UP, ON_DEVICE):
        if reading in worth_trying:
            attempt = Attempt(reading)
            try:
                return trace(attempt)
            except OtherReading:
                pass
            except LookupError:
                raise  # a known index is out of range, which a run-time one would hide
            except Exception as error:  # noqa: BLE001 (one of them is raised below)
                furthest = error if furthest is None or _is_later(error, furthest) else furthest
            worth_trying |= attempt.alternatives
    assert furthest is not None
    raise furthest
