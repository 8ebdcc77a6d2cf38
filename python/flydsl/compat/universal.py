"""`flydsl.expr.rocdl.universal`, `enum` and `inline_asm`: other homes of the names of `fx.rocdl`."""

from typing import Any

from flydsl.expr import rocdl


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(rocdl, name)
