"""Ties an external function to the bitcode that defines it. docs/external-code.md is the manual."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flydsl.compiler.context import CompilationContext
from flydsl.expr.extern import ffi
from flydsl.expr.values.aliases import ScalarLike
from flydsl.expr.values.arith_value import ArithValue
from flydsl.runtime.executable import ModuleHook
from flydsl.trace.state import current_kernel, current_trace

__all__ = ["BoundExternFunction", "ExternFunction", "LinkedExternFunction", "link_extern", "register_extern_resolver"]

_Path = str | os.PathLike[str]
Resolver = Callable[[str, _Path | None, ModuleHook | None], tuple[_Path | None, ModuleHook | None]]
_RESOLVERS: list[Resolver] = []


@dataclass(frozen=True)
class LinkedExternFunction:
    """An external function that brings its bitcode, and a hook for the loaded module, to each kernel that calls it."""

    extern: ffi
    bitcode_path: _Path | None = None
    module_init_fn: ModuleHook | None = None

    def __post_init__(self) -> None:
        if not callable(self.extern) or not hasattr(self.extern, "symbol"):
            raise TypeError(f"link_extern takes a prototype from fx.extern.ffi, not {self.extern!r}.")
        if not (self.module_init_fn is None or callable(self.module_init_fn)):
            raise TypeError(f"module_init_fn is a function of the module's handle, not {self.module_init_fn!r}.")
        if self.bitcode_path is not None:
            vars(self).update(bitcode_path=str(Path(self.bitcode_path).absolute()))

    @property
    def symbol(self) -> str:
        """The function's name in the bitcode."""
        return self.extern.symbol

    def __call__(self, *args: ScalarLike) -> ArithValue | Any:  # None for "void", which a checker cannot tell
        """Call it, and have the launcher linked with its bitcode."""
        current_kernel(f"a call of `{self.symbol}`")
        context = CompilationContext(trace := current_trace())
        if self.bitcode_path is not None:
            context.add_link_lib(self.bitcode_path)
            file = trace.bitcode[os.fspath(self.bitcode_path)]
            if (earlier := trace.definers.setdefault(self.symbol, file)) != file:
                raise ValueError(
                    f"`{self.symbol}` is taken from {file.path} here, but from {earlier.path} before. A launcher can "
                    "link only one of them: give the two functions different names."
                )
        if self.module_init_fn is not None:
            context.post_load_processors.append(self.module_init_fn)
        return self.extern(*args)


def link_extern(
    extern: ffi, *, bitcode_path: _Path | None = None, module_init_fn: ModuleHook | None = None
) -> LinkedExternFunction:
    """Have callers of `extern` linked with a file. `module_init_fn` gets their `hipModule_t` before they first run."""
    return LinkedExternFunction(extern, bitcode_path, module_init_fn)


def register_extern_resolver(resolver: Resolver) -> Resolver:
    """Let `resolver(symbol, bitcode_path, module_init_fn)` replace the last two for each new `BoundExternFunction`."""
    _RESOLVERS.append(resolver)
    return resolver


class BoundExternFunction(LinkedExternFunction):
    """`ffi` and `link_extern` in one call."""

    def __init__(
        self,
        symbol: str,
        arg_types: Iterable[str],
        ret_type: str,
        is_pure: bool = False,
        bitcode_path: _Path | None = None,
        module_init_fn: ModuleHook | None = None,
    ) -> None:
        linking = bitcode_path, module_init_fn
        for resolve in _RESOLVERS:
            linking = resolve(symbol, *linking)
        super().__init__(ffi(symbol, arg_types, ret_type, is_pure), *linking)


ExternFunction = BoundExternFunction
