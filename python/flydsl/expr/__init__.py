"""The kernel language. By convention it is imported as `fx`."""

# ruff: noqa: F403

import importlib as _importlib
from typing import Any as _Any

from flydsl.expr import arith, derived, enum, gpu, llvm, math, numeric, primitive, typing
from flydsl.expr._arith_value import ArithValue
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

# Modules that load when they are first used.
_ON_DEMAND = {"rocdl": "flydsl.expr.rocdl"}


def __getattr__(name: str) -> _Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'flydsl.expr' has no attribute {name!r}")
    globals()[name] = module = _importlib.import_module(_ON_DEMAND[name])
    return module
