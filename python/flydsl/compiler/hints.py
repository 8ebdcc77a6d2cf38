"""Compile hints: settings that change the code without being in its source."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextvars import ContextVar

from flydsl._mlir import ir
from flydsl.trace.builder import attribute, fastmath_text

KNOWN = ("fastmath", "fast_fp_math", "unsafe_fp_math", "waves_per_eu", "maxnreg", "llvm_options")

# The hints of the enclosing `CompilationContext.compile_hints` blocks.
AMBIENT: ContextVar[Mapping[str, object]] = ContextVar("hints", default={})  # noqa: B039 (it is replaced, never changed)


def merged(*layers: Mapping[str, object]) -> dict[str, object]:
    """Later layers win. None leaves a hint as it was."""
    hints = {name: value for layer in layers for name, value in layer.items() if value is not None}
    if unknown := sorted(hints.keys() - KNOWN):
        warnings.warn(f"the compile hints {unknown} have no effect. Known hints: {', '.join(KNOWN)}.", stacklevel=4)
    for name in ("waves_per_eu", "maxnreg"):
        if name in hints and not (type(count := hints[name]) is int and count >= 0):
            raise ValueError(f"the hint {name} must be a non-negative int, not {hints[name]!r}.")
    return hints


def fastmath(hints: Mapping[str, object]) -> str | None:
    """The fast-math flags that the hints ask for, if any."""
    return fastmath_text(hints.get("fastmath", "fast" if hints.get("fast_fp_math") else None))


def llvm_options(hints: Mapping[str, object]) -> tuple[str, ...]:
    """The hints' options, as on LLVM's command line."""
    options = hints.get("llvm_options", {})
    if not isinstance(options, Mapping):
        raise TypeError(f"the hint llvm_options is a dict such as {{'enable-post-misched': False}}, not {options!r}.")
    return tuple(
        f"--{name}={int(value) if isinstance(value, bool) else value}" for name, value in sorted(options.items())
    )


def kernel_attributes(hints: Mapping[str, object]) -> dict[str, ir.Attribute]:
    """The attributes that the hints give each kernel's `gpu.func`."""
    texts = {}
    if hints.get("waves_per_eu"):
        texts["rocdl.waves_per_eu"] = f"{hints['waves_per_eu']} : i32"
    if hints.get("maxnreg"):
        texts["amdgpu-num-vgpr"] = f'"{hints["maxnreg"]}"'
    if hints.get("unsafe_fp_math"):
        texts["unsafe-fp-math"] = '"true"'
    return {name: attribute(text) for name, text in texts.items()}
