"""`FLYDSL_SDPA=1`. Every `import torch` calls `activate`, through an entry point, so this module loads nothing."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flydsl.kernels.sdpa import Override

VARIABLE = "FLYDSL_SDPA"

handle: Override | None = None  # the override that the variable asked for


def _warn(message: str) -> None:
    """Not by `warnings`, which a program may have made fatal, or have silenced."""
    import logging

    logging.getLogger("flydsl").warning("flydsl: %s Attention stays torch's own.", message)


def _report() -> None:
    print(f"flydsl: {handle}", file=sys.stderr)


def activate() -> None:
    global handle  # noqa: PLW0603
    if not os.environ.get(VARIABLE) or handle is not None:
        return
    from flydsl.utils import env

    try:
        value = env.runtime.sdpa
    except ValueError as error:
        _warn(str(error))
        return
    if value == "0":
        return
    try:
        from flydsl.kernels.sdpa import override_sdpa

        handle = override_sdpa()
    except Exception as error:  # noqa: BLE001 (it would fail the import of torch)
        _warn(f"{VARIABLE} cannot take effect: {type(error).__name__}: {error}")
        return
    if value == "report":
        import atexit

        atexit.register(_report)
