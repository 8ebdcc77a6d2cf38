"""Tries a launcher's configurations, and remembers the best for each device. docs/autotuning.md is the manual."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from flydsl.autotune.config import Config
from flydsl.autotune.timing import do_bench
from flydsl.autotune.tuner import Autotuner, Hook

__all__ = ["Autotuner", "Config", "autotune", "do_bench"]


def autotune(
    configs: Sequence[Config] | Hook,
    key: Sequence[str] | None = None,
    warmup: int = 5,
    rep: int = 25,
    prune_configs_by: Hook | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Hook | None = None,
    post_hook: Hook | None = None,
    do_bench: Hook | None = None,
    default: Hook | None = None,
    artifact_name: str | None = None,
    validate_hook: Hook | None = None,
    select_config: Hook | None = None,
) -> Callable[[Hook], Autotuner]:
    """Decorate a launcher, or a function that calls some, so that it takes its tunable arguments from a `Config`."""
    options = (prune_configs_by, reset_to_zero, restore_value, pre_hook, post_hook, do_bench, default, artifact_name)
    return lambda fn: Autotuner(fn, configs, key, warmup, rep, *options, validate_hook, select_config)


class _CallableModule(ModuleType):
    """Programs use `flydsl.autotune` both as the decorator and as the module that holds it."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return autotune(*args, **kwargs)


sys.modules[__name__].__class__ = _CallableModule
