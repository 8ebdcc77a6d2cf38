"""Tries a launcher's configurations, and remembers the best for each device. docs/autotuning.md is the manual."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import TypeVar

from flydsl.autotune.config import Config
from flydsl.autotune.options import Configs, Measured, Named
from flydsl.autotune.timing import do_bench
from flydsl.autotune.tuner import Autotuner

__all__ = ["Autotuner", "Config", "autotune", "do_bench"]

_Result = TypeVar("_Result")


def autotune(
    configs: Configs,
    key: Sequence[str] | None = None,
    warmup: int = 5,
    rep: int = 25,
    prune_configs_by: Callable[[list[Config], Named], Iterable[Config]] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[[Named], object] | None = None,
    post_hook: Callable[[Named], object] | None = None,
    do_bench: Callable[..., float] | None = None,
    default: Callable[..., Config] | None = None,
    artifact_name: str | None = None,
    validate_hook: Callable[[Named], AbstractContextManager[object]] | None = None,
    select_config: Callable[[list[Measured]], Measured] | None = None,
) -> Callable[[Callable[..., _Result]], Autotuner[_Result]]:
    """Decorate a launcher, or a function that calls some, so that it takes its tunable arguments from a `Config`.

    Args:
        configs: The candidates, or a function of the call's arguments that returns them.
        key: The parameters whose values need a search of their own. An array counts by its shape and dtype.
        warmup: The untimed calls for each candidate.
        rep: The timed calls for each candidate.
        prune_configs_by: Given the candidates and the arguments by name, returns those to keep.
        reset_to_zero: Arrays that are zeroed before each trial, and before every real call.
        restore_value: Arrays that get their contents back before each trial, and after the search.
        pre_hook: Called with the keyword arguments before each trial.
        post_hook: Called with the keyword arguments after each trial.
        do_bench: Given a function, `warmup=` and `rep=`, returns a cost, in place of the tuner's own measure.
        default: Given the call's arguments, returns a `Config`. With it, only `FLYDSL_AUTOTUNE=1` searches.
        artifact_name: Names the winners, so that they can be shipped.
        validate_hook: Given the arguments by name, returns a context manager for one untimed trial. If that raises,
            the candidate is skipped.
        select_config: Picks one of the candidates with their costs, in place of the cheapest.
    """
    options = (prune_configs_by, reset_to_zero, restore_value, pre_hook, post_hook, do_bench, default, artifact_name)
    return lambda fn: Autotuner(fn, configs, key, warmup, rep, *options, validate_hook, select_config)


class _CallableModule(ModuleType):
    """Programs use `flydsl.autotune` both as the decorator and as the module that holds it."""

    __call__ = staticmethod(autotune)
    Autotuner, Config, autotune, do_bench = Autotuner, Config, staticmethod(autotune), staticmethod(do_bench)


sys.modules[__name__].__class__ = _CallableModule
