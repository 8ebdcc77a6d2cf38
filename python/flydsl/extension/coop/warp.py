"""Collectives over a wave, each with the fastest instructions that the target has for it."""

from flydsl.extension.coop._wave import public_names

_NAMES = public_names(only_shuffles=False)
globals().update(_NAMES)
__all__ = list(_NAMES)
