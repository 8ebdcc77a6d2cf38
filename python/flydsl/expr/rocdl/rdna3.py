"""What is particular to RDNA 3 (gfx11)."""

from __future__ import annotations

from flydsl.expr.rocdl._waits import wait_as
from flydsl.expr.values.aliases import IntLike
from flydsl.targets import RDNA3


def s_waitcnt(vmcnt: IntLike | None = None, lgkmcnt: IntLike | None = None, expcnt: IntLike | None = None) -> None:
    """`fx.rocdl.s_waitcnt` in the encoding of RDNA 3. A target with another encoding is refused."""
    wait_as(RDNA3, vmcnt=vmcnt, lgkmcnt=lgkmcnt, expcnt=expcnt)
