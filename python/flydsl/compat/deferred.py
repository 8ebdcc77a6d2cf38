"""Features of upstream FlyDSL that are not supported. Their names can be imported; a call says what is missing."""

from __future__ import annotations

from typing import Any, NoReturn

_FEATURES = {
    "tiled atoms of the tensor data mover are not supported. Use fx.rocdl.make_tdm_atom instead.": (
        "TensorLoad TensorStore make_tiled_tdm_atom tdm_partition"
    ),
    "ktrace is not supported. The emulator's profile counts what a kernel does.": (
        "mark range_end range_pop range_push range_start"
    ),
    "Typst output is not supported. flydsl.layout.drawing draws SVG, and a notebook shows layouts inline.": (
        "print_typst"
    ),
    "pinning registers needs AMD's own build of LLVM. Remove the call: it only steers the register allocator.": (
        "sched_agpr sched_bank sched_sgpr sched_vgpr"
    ),
}
REASONS = {name: reason for reason, names in _FEATURES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in REASONS:
        raise AttributeError(f"{name!r} is not supported, like the rest of ktrace.")

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{name}: {REASONS[name]}")

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Raises `NotImplementedError`: {REASONS[name]}"
    return refuse
