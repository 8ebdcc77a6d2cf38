"""Compiling ahead of time, and running the result with no compiler. Only `compile` and `emit` import one."""

from flydsl.aot.building import compile, emit
from flydsl.aot.container import PackError
from flydsl.aot.library import Function, Library, load
from flydsl.aot.signature import SignatureError

__all__ = ["Function", "Library", "PackError", "SignatureError", "compile", "emit", "load"]
