"""What is particular to RDNA 4 (gfx120x)."""

from __future__ import annotations

from flydsl.expr.rocdl._waits import wait_as
from flydsl.expr.values.aliases import IntLike
from flydsl.targets import RDNA4


def s_waitcnt(vmcnt: IntLike | None = None, lgkmcnt: IntLike | None = None, expcnt: IntLike | None = None) -> None:
    """`fx.rocdl.s_waitcnt` in the encoding of RDNA 4. A target with another encoding is refused."""
    wait_as(RDNA4, vmcnt=vmcnt, lgkmcnt=lgkmcnt, expcnt=expcnt)
