"""The short way from a Python call to a GPU launch, all of it in the runtime library."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import NoReturn

from flydsl.runtime import native
from flydsl.runtime.patterns import Pattern, Slot

__all__ = ["Dispatcher", "Pattern", "Slot"]

MAX_PATTERNS = 64  # they are tried in turn


@functools.cache
def _constructor() -> Callable[[tuple[object, ...]], Callable[..., object]]:
    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
    def find(name: bytes) -> int | None:
        return ctypes.cast(ctypes.pythonapi[name.decode()], ctypes.c_void_p).value

    library = native.library()
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("flydsl_python_connect", library))(find)
    return ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(("flydsl_python_dispatcher", library))


def _raise(status: int) -> NoReturn:
    raise native.failure(status)


class Dispatcher:
    """`call(...)` launches by the first pattern that matches, and returns None, or what a `cases.Case` gives.

    Any other call goes to `fallback`, with nothing launched. So does one that breaks a limit of the device, which lets
    the fallback raise the error in its own terms.
    """

    def __init__(self, fallback: Callable[..., object]) -> None:
        self._patterns: list[tuple[object, ...]] = []
        self.call = self.falling_back_on(fallback)

    def falling_back_on(self, fallback: Callable[..., object]) -> Callable[..., object]:
        """Like `call`, and with the same patterns."""
        return _constructor()((self._patterns, fallback, _raise, Exception, None))

    def add(self, pattern: Pattern) -> None:
        """Try `pattern` first from now on.

        It is dropped if its calls must lend their arrays to the emulator, or wait for the producer of a DLPack array.
        """
        if not (pattern.device.emulated or pattern.has_producer):
            self._patterns.insert(0, pattern.finish())
            del self._patterns[MAX_PATTERNS:]

    def clear(self) -> None:
        """Forget all patterns."""
        self._patterns.clear()
