"""What may stand for a stream."""

from __future__ import annotations

import ctypes
import operator
from typing import Protocol, SupportsIndex, TypeAlias, cast

LAST_SPECIAL_STREAM = 2  # the null, legacy and per-thread streams belong to whichever device is current


class HasHandle(Protocol):
    """A torch stream or a `flydsl.runtime.Stream`."""

    @property
    def cuda_stream(self) -> int:
        """HIP's handle."""
        ...


StreamLike: TypeAlias = HasHandle | SupportsIndex | ctypes.c_void_p | None
"""A stream, its handle, or None for the null stream."""


def stream_handle(stream: object) -> int:
    """HIP's handle for `None` (the null stream), an integer, a torch stream or a `flydsl.runtime.Stream`.

    >>> stream_handle(None), stream_handle(0x7F00)
    (0, 32512)
    """
    if stream is None:
        return 0
    handle = getattr(stream, "cuda_stream", stream)
    if type(handle) is not int:
        if isinstance(handle, ctypes.c_void_p):
            return handle.value or 0
        if isinstance(handle, bool) or not hasattr(handle, "__index__"):
            raise TypeError(
                f"a stream must be None, an integer handle, a torch.cuda.Stream or a flydsl.runtime.Stream, "
                f"not {type(stream).__name__}"
            )
        handle = operator.index(cast("SupportsIndex", handle))
    if not 0 <= handle < 1 << 64:
        raise ValueError(f"a stream's handle must be from 0 to 2**64 - 1, not {handle}")
    return handle
