"""Reductions and scans in which the threads of a wave or of a block take part together."""

# ruff: noqa: F403

from flydsl.extension.coop import _deferred, block, warp
from flydsl.extension.coop import universal as universal
from flydsl.extension.coop.block import *
from flydsl.extension.coop.warp import *

__all__ = [*warp.__all__, *block.__all__]  # noqa: PLE0604
__getattr__ = _deferred.missing
