"""Collects and prints what was asked to be known of each emulated launch: its profile, or an estimate."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from flydsl.runtime import timing
from flydsl.runtime.profile import profile
from flydsl.targets.cards import Card
from flydsl.utils import env

_PRINTED: set[str] = set()


def _print(reports: Iterable[object]) -> None:
    """A launch that repeats an earlier one, as in a timing loop, is not printed again."""
    for report in map(str, reports):
        if report not in _PRINTED and sys.stderr is not None:
            _PRINTED.add(report)
            print(report, file=sys.stderr)


@contextmanager
def _printing_profiles() -> Iterator[None]:
    with profile() as launches:
        yield
    _print(launches)


@contextmanager
def _printing_estimates(card: Card, places: timing.Places) -> Iterator[None]:
    with timing.estimating(card, finish=True) as asked:
        yield
        try:
            asked.take(places)
        except timing.EstimateError as refusal:
            _print([f"flydsl: {refusal}"])
    _print(asked.launches)


@contextmanager
def reporting(places: timing.Places) -> Iterator[None]:
    """Goes around the launches of one launcher."""
    with ExitStack() as stack:
        if env.emulate.profile:
            stack.enter_context(_printing_profiles())
        asked = timing.current()
        stack.enter_context(timing.launching_for(asked))
        if not asked and (card := timing.current_card()):
            stack.enter_context(_printing_estimates(card, places))
        yield
        if asked:
            asked.take(places)
