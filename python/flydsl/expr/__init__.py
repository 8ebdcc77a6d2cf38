"""The kernel language. By convention it is imported as `fx`."""

# ruff: noqa: F401, F403

import importlib as _importlib
import typing as _typing

from flydsl import compat as _compat
from flydsl.compat import moved as _moved
from flydsl.utils.collector import collector_paused as _collector_paused

with _collector_paused():
    from flydsl.compat import rocdl_attributes as _rocdl_attributes
    from flydsl.expr import arith as arith
    from flydsl.expr import derived as derived
    from flydsl.expr import enum as enum
    from flydsl.expr import gpu as gpu
    from flydsl.expr import llvm as llvm
    from flydsl.expr import math as math
    from flydsl.expr import numeric as numeric
    from flydsl.expr import primitive as primitive
    from flydsl.expr import typing as typing
    from flydsl.expr._composed import *
    from flydsl.expr.arith import *
    from flydsl.expr.derived import *
    from flydsl.expr.enum import *
    from flydsl.expr.gpu import *
    from flydsl.expr.llvm import *
    from flydsl.expr.math import *
    from flydsl.expr.numeric import *
    from flydsl.expr.primitive import *
    from flydsl.expr.struct import *
    from flydsl.expr.typing import *
    from flydsl.expr.values.arith_value import ArithValue as ArithValue
    from flydsl.expr.values.vector_aliases import *

_moved.offer_in(__name__)

# Modules that load when they are first used.
_ON_DEMAND = {
    "coop": "flydsl.extension.coop",
    "extern": "flydsl.expr.extern",
    "random": "flydsl.extension.random",
    "rocdl": "flydsl.expr.rocdl",
    "utils": "flydsl.expr.utils",
}

if _typing.TYPE_CHECKING:  # A checker sees what is there, and no `__getattr__` that would accept a misspelling.
    from flydsl.expr import extern as extern
    from flydsl.expr import rocdl as rocdl
    from flydsl.expr import utils as utils
    from flydsl.expr.gpu import block_id as block_id
    from flydsl.expr.gpu import thread_id as thread_id
    from flydsl.expr.values.signatures import Range as _Range
    from flydsl.extension import coop as coop
    from flydsl.extension import random as random

    range: _Range
    """Python's `range`. Under this name, a checker knows that a kernel's loop has a run-time variable and `init`."""
else:

    def __getattr__(name: str) -> object:
        if name not in _ON_DEMAND:
            is_module = f"{__name__}.{name}" in _compat.HOMES
            return _compat.submodule(__name__, name) if is_module else _moved.find(__name__, name)
        globals()[name] = module = _importlib.import_module(_ON_DEMAND[name])
        return module
