"""MLIR's own Python bindings: `ir`, `passmanager`, `dialects.*` and `extras.*`. Nothing loads until it is imported."""

from flydsl._mlir import _aliases
from flydsl._mlir._provider import new_context

__all__ = ["new_context"]

_aliases.install_finder()
