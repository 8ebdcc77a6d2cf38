"""What is particular to RDNA 4 (gfx120x)."""

from flydsl.expr.rocdl._waits import waitcnt_of
from flydsl.targets import RDNA4

s_waitcnt = waitcnt_of(RDNA4)
