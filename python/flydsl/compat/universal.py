"""`flydsl.expr.rocdl.universal`: another home of the names of `fx.rocdl`."""

from typing import Any

from flydsl.expr import rocdl


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(rocdl, name)
