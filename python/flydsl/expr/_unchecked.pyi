"""For mypy alone: the names that it must not resolve. `struct.py` says why."""

from typing import Any

def __getattr__(name: str) -> Any: ...
