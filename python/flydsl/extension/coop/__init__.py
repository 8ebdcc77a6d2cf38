"""Collectives: work that the threads of a wave or of a block do together.

`warp` and `block` have a module for each kind. `universal` has the same names, without DPP.
"""

# ruff: noqa: F403

from flydsl.extension.coop import block, warp
from flydsl.extension.coop import universal as universal
from flydsl.extension.coop.block import *
from flydsl.extension.coop.warp import *

__all__: list[str] = []
__all__ += warp.__all__
__all__ += block.__all__
