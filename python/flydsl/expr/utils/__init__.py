"""Older homes of names that now live in `flydsl.expr`."""

import functools
from typing import TYPE_CHECKING

from flydsl import compat
from flydsl.compat.deferred import print_typst

__all__ = ["print_typst"]

if not TYPE_CHECKING:
    __getattr__ = functools.partial(compat.submodule, __name__)
