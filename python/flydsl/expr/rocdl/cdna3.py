"""What is particular to CDNA 3 (gfx942)."""

from flydsl.expr.rocdl._waits import waitcnt_of
from flydsl.targets import CDNA3

s_waitcnt = waitcnt_of(CDNA3)
