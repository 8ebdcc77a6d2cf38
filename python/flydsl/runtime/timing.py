"""Estimates how long launches would take on a card. docs/timing.md describes the model, and gives its error."""

from __future__ import annotations

import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from flydsl.runtime import devices
from flydsl.runtime.errors import LaunchError
from flydsl.runtime.sanitizer import Place, ask_emulator
from flydsl.targets.cards import Card, description, get_card
from flydsl.utils import env

__all__ = ["EstimateError", "LaunchEstimate", "Stall", "estimate"]

# Gives the line of Python for each address of the code, as far as that is known.
Places = Callable[[], Callable[[int], Place | None]]

_SATURATED = 0.6  # a part that is busy for less of the time is not what holds a launch up
_STALLS_SHOWN = 3


class EstimateError(LaunchError):
    """A launch that cannot be sampled."""


class Stall(NamedTuple):
    """A place at which waves waited."""

    share: float  # of all the time that waves stood still
    instruction: str  # that they waited for longest there
    place: Place | None  # None for code from a pack or from another compiler
    address: int

    def __str__(self) -> str:
        where = "{}:{}".format(*self.place) if self.place else f"address {self.address:#x}"
        return f"{self.share:.0%} at {where} ({self.instruction})"


def _found_places(found: dict[int, Place | None]) -> Callable[[int], Place | None]:
    return found.get


@dataclass(frozen=True)
class LaunchEstimate:
    """One launch, as the model expects it to go. None of this is a measurement."""

    kernel: str
    card: Card = field(repr=False)
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    microseconds: float
    busy: dict[str, float]  # for each part of the card, the share of that time
    flops: int  # a multiply and its add are two
    bytes: int  # of global memory, each counted once
    bytes_from: str  # VRAM, or the Infinity Cache if they fit in it
    peak_flops: float  # in a second, for the launch's mix of instructions
    _waits: list[tuple[int, str, int]] = field(repr=False)  # address, instruction, cycles
    _places: Places = field(repr=False, compare=False)

    def __getstate__(self) -> dict[str, object]:
        """Look the lines up now, since another process lacks the launcher."""
        place_of = self._places()
        found = {address: place_of(address) for address, _, _ in self._waits}
        return {**vars(self), "_places": partial(_found_places, found)}

    @property
    def bottleneck(self) -> str:
        """The busiest part of the card, or else "launch" or "latency"."""
        part = max(self.busy, key=self.busy.__getitem__)
        launch = self.card.launch_microseconds / self.microseconds
        if launch > max(self.busy[part], 1 - launch):
            return "launch"
        return part if self.busy[part] >= _SATURATED * (1 - launch) else "latency"

    @property
    def peak_bytes(self) -> float:
        """In a second, from where the launch finds them."""
        _, infinity, vram = self.card.terabytes_per_second
        return 1e12 * (vram if self.bytes_from == "VRAM" else infinity)

    @property
    def roofline_share(self) -> float:
        """The time that the arithmetic or the bytes would take alone, whichever is longer, over the estimate."""
        return 1e6 * max(self.flops / self.peak_flops, self.bytes / self.peak_bytes) / self.microseconds

    @cached_property
    def stalls(self) -> list[Stall]:
        """Where waves stand still, the worst line first. A wait counts for the load that it waits for."""
        place_of, total = self._places(), sum(cycles for _, _, cycles in self._waits)
        by_line: Counter[Place | int] = Counter()
        worst: dict[Place | int, tuple[str, Place | None, int]] = {}
        for address, instruction, cycles in sorted(self._waits, key=lambda wait: -wait[2]):
            place = place_of(address)
            by_line[place or address] += cycles
            worst.setdefault(place or address, (instruction, place, address))
        return [Stall(cycles / total, *worst[line]) for line, cycles in by_line.most_common()]

    def svg(self) -> str:
        """The launch under the card's roofline."""
        from flydsl.runtime import roofline  # every start of the runtime would pay for it

        title = f"{self.kernel}: an estimate for the {self.card.name}"
        return roofline.draw(title, self.flops, self.bytes, self.microseconds / 1e6, self.peak_flops, self.peak_bytes)

    _repr_svg_ = svg

    def __str__(self) -> str:
        busiest = sorted(self.busy.items(), key=lambda part: -part[1])[:3]
        doubt = "" if self.card.is_validated else ", for an unvalidated card"
        work = f"{self.flops:,} flops, {self.bytes:,} bytes from {self.bytes_from}"
        rows = [
            ("estimate", f"{self.microseconds:,.1f} us{doubt}"),
            ("bottleneck", self.bottleneck),
            ("busy", ", ".join(f"{part} {share:.0%}" for part, share in busiest)),
            ("roofline", f"{self.roofline_share:.0%}: {work}"),
            *(("stalls", str(stall)) for stall in self.stalls[:_STALLS_SHOWN]),
        ]
        heading = f"{self.kernel} on the {self.card.name}, grid {self.grid}, block {self.block}"
        return "\n".join([heading, *(f"  {name:<12}{value}" for name, value in rows)])


@dataclass(eq=False)
class Estimating:
    """An open `estimate` block: its card, and the launches so far."""

    card: Card
    finish: bool
    launches: list[LaunchEstimate]
    is_open: bool = True  # a copy of its context may live longer, as that of a task does

    def take(self, places: Places = lambda: lambda _: None) -> None:
        """Add what the emulator has estimated since the last time. It goes on estimating for this card."""
        refusals = []
        for line in ask_emulator("emuTakeEstimates", description(self.card).encode(), self.finish).splitlines():
            found = json.loads(line)
            if found["arch"] != self.card.arch:
                found["refusal"] = f"its code is for {found['arch']}, and the card is a {self.card.arch}"
            if why := found.get("refusal"):
                refusals.append(f"there is no estimate for `{found['kernel']}`, which cannot be sampled: {why}.")
                continue
            hertz = 1e9 * self.card.ghz
            seconds = found["cycles"] / hertz + self.card.launch_microseconds / 1e6
            launch = LaunchEstimate(
                found["kernel"], self.card, tuple(found["grid"]), tuple(found["block"]), 1e6 * seconds,
                {part: cycles / hertz / seconds for part, cycles in found["busy"].items()},
                found["flops"], found["bytes"], found["home"], found["peak_flops"] * hertz, found["stalls"], places,
            )  # fmt: skip
            self.launches.append(launch)
        if refusals:
            raise EstimateError("\n".join(refusals))


class _Thread(threading.local):
    def __init__(self) -> None:
        self.owners: list[Estimating | None] = []  # the last gets what this thread launches

    def collect(self) -> None:
        if self.owners and (owner := self.owners[-1]):
            owner.take()

    def tell_emulator(self) -> None:
        """This drops the estimates that nobody has taken."""
        owner = self.owners[-1] if self.owners else None
        words = description(owner.card) if owner else ""
        ask_emulator("emuTakeEstimates", words.encode(), bool(owner and owner.finish))


_THREAD = _Thread()
_BLOCKS: ContextVar[tuple[Estimating, ...]] = ContextVar("estimating", default=())


def current() -> Estimating | None:
    """The innermost block that the caller is in."""
    return next((each for each in reversed(_BLOCKS.get()) if each.is_open), None)


def current_card() -> Card | None:
    """The card that `estimate` or FLYDSL_ESTIMATE has the caller's emulated launches estimated for."""
    if asked := current():
        return asked.card
    name = env.emulate.estimate
    return get_card(name) if name else None


@contextmanager
def launching_for(owner: Estimating | None) -> Iterator[None]:
    """Say whose this thread's launches are meanwhile. The emulator knows only threads, which tasks may share."""
    owners = _THREAD.owners
    if not owner and not owners:
        yield
        return
    _THREAD.collect()
    owners.append(owner)
    try:
        _THREAD.tell_emulator()
        yield
        _THREAD.collect()
    finally:
        del owners[max(at for at, each in enumerate(owners) if each is owner)]  # tasks end their blocks in any order
        _THREAD.tell_emulator()


@contextmanager
def estimating(card: str | Card, *, finish: bool) -> Iterator[Estimating]:
    """`estimate`, which gives the block itself and not just its launches."""
    asked = Estimating(get_card(card), finish, [])
    token = _BLOCKS.set((*_BLOCKS.get(), asked))
    try:
        with launching_for(asked):
            yield asked
    finally:
        asked.is_open = False
        _BLOCKS.reset(token)


@contextmanager
def estimate(card: str | Card, *, finish: bool = False) -> Iterator[list[LaunchEstimate]]:
    """Estimate this thread's launches on the emulator, which compiles for `card` meanwhile.

    Only some blocks of each launch run, and their writes are undone. With `finish`, the launch then runs whole.
    """
    with estimating(card, finish=finish) as asked, devices.emulate(asked.card.arch):
        yield asked.launches
