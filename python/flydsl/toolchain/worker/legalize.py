"""Rewrites the operations that the provider would compile wrongly, or die of, into ones that it compiles well."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from flydsl.targets import Target


def legalize(gpu_module: Any, text: str, target: Target, run: Callable[[str], None]) -> None:
    pass
