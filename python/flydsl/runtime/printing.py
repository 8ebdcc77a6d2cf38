"""Lets what a kernel prints on a GPU be seen at once.

HIP writes it to the C library's `stdout` and never flushes. A pipe or a file would get it only at a clean exit.
Flushing after a wait is not enough, since most programs wait through torch.
"""

from __future__ import annotations

import ctypes
import functools
import sys


@functools.cache
def unbuffer_c_output() -> None:
    """Do to C's `stdout` what `python -u` does. Python's own `sys.stdout` does not pass through it."""
    if sys.platform == "win32":
        library, unbuffered = ctypes.CDLL("ucrtbase"), 4
        stream = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_uint)(("__acrt_iob_func", library))(1)
    else:
        library, unbuffered = ctypes.CDLL(None), 2
        stream = ctypes.c_void_p.in_dll(library, "stdout").value
    library.fflush(ctypes.c_void_p(stream))
    library.setvbuf(ctypes.c_void_p(stream), None, unbuffered, ctypes.c_size_t(0))
