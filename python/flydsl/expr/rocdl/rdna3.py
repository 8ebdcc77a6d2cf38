"""What is particular to RDNA 3 (gfx11)."""

from flydsl.expr.rocdl._waits import waitcnt_of
from flydsl.targets import RDNA3

s_waitcnt = waitcnt_of(RDNA3)
