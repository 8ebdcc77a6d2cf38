"""What a program has asked of the tuner."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeAlias

from flydsl.autotune.config import Config

Named: TypeAlias = dict[str, Any]
"""A call's arguments, by name."""
Configs: TypeAlias = Sequence[Config] | Callable[..., Sequence[Config]]
"""The candidates, or a function of the call's arguments that gives them."""
Measured: TypeAlias = tuple[Config, float]
"""A candidate with its cost."""


@dataclass(eq=False, repr=False)
class Options:
    """The arguments of `autotune`, which tells what they mean. A search needs no more of its tuner."""

    fn: Callable[..., object]
    name: str
    warmup: int
    rep: int
    reset_to_zero: list[str]
    restore_value: list[str]
    pre_hook: Callable[[Named], object] | None
    post_hook: Callable[[Named], object] | None
    validate_hook: Callable[[Named], AbstractContextManager[object]] | None
    select_config: Callable[[list[Measured]], Measured] | None
    _do_bench: Callable[..., float] | None
