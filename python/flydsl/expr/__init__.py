"""The kernel language. By convention it is imported as `fx`."""

# ruff: noqa: F401, F403

import importlib as _importlib
from typing import Any as _Any

from flydsl import compat as _compat
from flydsl.compat import moved as _moved
from flydsl.utils.collector import collector_paused as _collector_paused

with _collector_paused():
    from flydsl.compat import rocdl_attributes as _rocdl_attributes
    from flydsl.expr import arith, derived, enum, gpu, llvm, math, numeric, primitive, typing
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
    from flydsl.expr.values.arith_value import ArithValue

_moved.offer_in(__name__)

# Modules that load when they are first used.
_ON_DEMAND = {
    "coop": "flydsl.extension.coop",
    "extern": "flydsl.expr.extern",
    "random": "flydsl.extension.random",
    "rocdl": "flydsl.expr.rocdl",
    "utils": "flydsl.expr.utils",
}


def __getattr__(name: str) -> _Any:
    if name not in _ON_DEMAND:
        is_module = f"{__name__}.{name}" in _compat.HOMES
        return _compat.submodule(__name__, name) if is_module else _moved.find(__name__, name)
    globals()[name] = module = _importlib.import_module(_ON_DEMAND[name])
    return module
