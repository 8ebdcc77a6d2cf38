"""Settings, and helpers that programs written for upstream FlyDSL import."""

import functools
from typing import TYPE_CHECKING

from flydsl import compat

if TYPE_CHECKING:
    import logging


def log() -> "logging.Logger":
    """The logger named `flydsl`. Configure it with the `logging` module."""
    import logging

    return logging.getLogger("flydsl")


if not TYPE_CHECKING:
    __getattr__ = functools.partial(compat.submodule, __name__)
