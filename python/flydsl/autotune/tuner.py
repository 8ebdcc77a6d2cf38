"""Chooses the `Config` for a call: a known winner, a shipped one, the default, or that of a new search."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import json
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar, cast, overload

import flydsl
from flydsl.autotune import buffers, store, timing
from flydsl.autotune.config import Config
from flydsl.autotune.options import Configs, Measured, Named, Options
from flydsl.autotune.search import Search, hinted, stream_among
from flydsl.runtime import Device, arrays, devices
from flydsl.utils import env
from flydsl.utils.dynamo import outside_torch_compile

if TYPE_CHECKING:
    from typing_extensions import Self

_Arguments = tuple[object, ...]
_Result = TypeVar("_Result", covariant=True)


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def _key_value(value: object) -> object:
    array = buffers.unwrapped(value)
    return {"shape": list(array.shape), "dtype": str(array.dtype)} if _is_array(array) else array


def _stride_kinds(array: object) -> str:
    """For each axis, whether its stride is 0, 1, or something else."""
    if arrays.is_array(array):
        strides = arrays.describe(array, "array").strides
    else:
        strides = getattr(array, "stride", tuple)()
    return "".join(str(stride) if stride in (0, 1) else "n" for stride in strides)


def _device_of(named: Named) -> Device:
    found = ((name, buffers.unwrapped(value)) for name, value in named.items())
    views = [arrays.describe(value, name) for name, value in found if arrays.is_array(value)]
    stream = stream_among(named)
    return devices.choose([view for view in views if view.gpu is not None] or views, None if stream is ... else stream)


class Autotuner(Options, Generic[_Result]):
    """What `autotune` makes of a function. It is called like that, without the arguments that a `Config` gives."""

    cache: dict[tuple[str, ...], Config]
    """The winners of searches."""

    def __init__(
        self,
        fn: Callable[..., _Result],
        configs: Configs,
        key: Sequence[str] | None,
        warmup: int,
        rep: int,
        prune_configs_by: Callable[[list[Config], Named], Iterable[Config]] | None = None,
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: Callable[[Named], object] | None = None,
        post_hook: Callable[[Named], object] | None = None,
        do_bench_fn: Callable[..., float] | None = None,
        default: Callable[..., Config] | None = None,
        artifact_name: str | None = None,
        validate_hook: Callable[[Named], AbstractContextManager[object]] | None = None,
        select_config: Callable[[list[Measured]], Measured] | None = None,
    ) -> None:
        functools.update_wrapper(self, fn, updated=())
        name, written = (
            getattr(fn, "__name__", type(fn).__name__),
            (list(reset_to_zero or ()), list(restore_value or ())),
        )
        super().__init__(
            fn, name, warmup, rep, *written, pre_hook, post_hook, validate_hook, select_config, do_bench_fn
        )
        self.configs = configs if callable(configs) else list(configs)
        self.key, self.prune_configs_by = list(key or ()), prune_configs_by
        self.default, self.artifact_name = default, artifact_name
        self._signature = inspect.signature(fn)
        self.arg_names = list(self._signature.parameters)
        self._check()
        self._cache_file = (
            Path(env.autotune.cache_dir) / f"{re.sub(r'[^A-Za-z0-9_]', '_', self.name)}-{self._origin()}.json"
        )
        self._artifact_cache: dict[Path, Config | None] = {}
        self._warned: set[str] = set()
        self.cache = dict(self._stored_winners())

    def _check(self) -> None:
        name = self.artifact_name
        if name is not None and not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name, re.ASCII)):
            raise ValueError(f"artifact_name starts a file's name, so use letters, digits, _, . and -, not {name!r}.")
        for role, names in (
            ("artifact keys" if name else "key", self.key),
            ("reset_to_zero", self.reset_to_zero),
            ("restore_value", self.restore_value),
        ):
            if unknown := self._unknown(names):
                raise ValueError(
                    f"{role}: {self.name} has no parameter {unknown[0]!r}. It has: {', '.join(self.arg_names)}."
                )
        if not callable(self.configs) and not all(isinstance(each, Config) for each in self.configs):
            raise TypeError(f"configs is a list of Config, or a function that returns one, not {self.configs!r}.")

    def _unknown(self, names: Iterable[str]) -> list[str]:
        takes_any = any(each.kind is each.VAR_KEYWORD for each in self._signature.parameters.values())
        return [] if takes_any else [name for name in names if name not in self.arg_names]

    def _origin(self) -> str:
        """Changes with the file that the function is in, and with the list of candidates."""
        digest = hashlib.sha256(f"{getattr(self.fn, '__module__', '')} {self.artifact_name}".encode())
        function = inspect.unwrap(self.fn)
        with contextlib.suppress(AttributeError, OSError, ValueError):
            digest.update(function.__qualname__.encode())
            digest.update(Path(function.__code__.co_filename).read_bytes())
        digest.update(b"" if callable(self.configs) else repr(self.configs).encode())
        return digest.hexdigest()[:16]

    def _stored_winners(self) -> Iterable[tuple[tuple[str, ...], Config]]:
        """A listed candidate is stored by its place in the list, so that it may hold anything."""
        listed = {} if callable(self.configs) else dict(enumerate(self.configs))
        for key, stored in store.read_winners(self._cache_file).items():
            config = listed.get(stored) if type(stored) is int else store.as_config(stored)
            if config and (type(stored) is int or not self._unknown(config.all_kwargs())):
                with contextlib.suppress(ValueError, TypeError):
                    yield tuple(json.loads(key)), config

    def _remember(self, key: tuple[str, ...], config: Config) -> None:
        self.cache[key] = config
        listed = [] if callable(self.configs) else self.configs
        if config in listed or store.is_plain(config):
            stored = listed.index(config) if config in listed else config.to_dict()
            with contextlib.suppress(OSError):  # then the next process searches again
                store.add_winner(self._cache_file, json.dumps(key), stored)

    def _named(self, args: _Arguments, kwargs: Named) -> Named:
        defaults = {name: each.default for name, each in self._signature.parameters.items()}
        named = {name: value for name, value in defaults.items() if value is not inspect.Parameter.empty}
        return named | dict(zip(self.arg_names, args, strict=False)) | kwargs

    def _make_key(self, args: _Arguments, kwargs: Named) -> tuple[str, ...]:
        named = self._named(args, kwargs)
        if missing := [name for name in self.key if name not in named]:
            raise TypeError(f"{self.name} is tuned by `{missing[0]}`, but this call does not pass it.")
        values = ((name, buffers.unwrapped(value)) for name, value in sorted(named.items()))
        hints = sys.modules.get("flydsl.compiler.hints")
        given = hints.merged(getattr(self.fn, "compile_hints", {}), hints.AMBIENT.get()) if hints else {}
        return (
            *(f"{name}={_key_value(named[name])!r}" for name in self.key),
            *(f"{name}:{value.dtype}:{_stride_kinds(value)}" for name, value in values if _is_array(value)),
            f"hints={sorted(given.items())}",
            f"device={list(store.describe(_device_of(named)).values())}",
            f"flydsl={flydsl.__version__}",
        )

    def _artifact_ref(self, args: _Arguments, kwargs: Named, *, required: bool = False) -> store.Shipped | None:
        if not (self.artifact_name and (folder := env.autotune.config_dir)):
            return None
        named = self._named(args, kwargs)
        key = {name: _key_value(named[name]) for name in self.key}
        return store.Shipped.of(folder, self.artifact_name, key, _device_of(named))

    def _load_artifact(self, place: store.Shipped | None, args: _Arguments, kwargs: Named) -> Config | None:
        """A shipped configuration that cannot be used is passed over, with one warning."""
        if place is None:
            return None
        try:
            if place.path not in self._artifact_cache:
                self._artifact_cache[place.path] = None  # so that a damaged file is read once
                self._artifact_cache[place.path] = (loaded := place.load()) and self._fitted(loaded)
            if config := self._artifact_cache[place.path]:
                self._check_against_call(config, args, kwargs)
        except ValueError as cause:
            message = f"{place.path} is not used: {cause}. Correct it, or write it again with FLYDSL_AUTOTUNE=1."
            if message not in self._warned:
                self._warned.add(message)
                warnings.warn_explicit(message, UserWarning, str(place.path), 1)
            return None
        return config

    def _check_against_call(self, config: Config, args: _Arguments, kwargs: Named) -> None:
        """Between them, a shipped configuration and the call must give each argument once."""
        shipped = config.all_kwargs().keys()
        if given := shipped & {*self.arg_names[: len(args)], *kwargs, *self.key}:
            raise ValueError(f'it sets "{min(given)}", which this call passes or is tuned by')
        known = shipped | self._named(args, kwargs).keys()
        for name, each in self._signature.parameters.items():
            if name in known or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                continue
            if callable(self.configs) or any(name in listed.all_kwargs() for listed in self.configs):
                raise ValueError(f'it lacks "{name}", which this call does not pass')

    def _fitted(self, config: Config) -> Config:
        """A shipped configuration, with values of the types that the function takes."""
        if unknown := self._unknown(config.all_kwargs()):
            raise ValueError(f'{self.name} has no parameter "{unknown[0]}". It has: {", ".join(self.arg_names)}')
        annotations = getattr(self.fn, "annotations", None) or getattr(self.fn, "__annotations__", {})
        listed, defaults = [] if callable(self.configs) else self.configs, self._named((), {})
        for name, value in config.kwargs.items():
            annotation = annotations.get(name)
            kinds = {type(each.kwargs[name]) for each in listed if name in each.kwargs}
            declared = getattr(annotation, "value_type", annotation)
            kinds |= {kind for kind in store.KINDS if declared in (kind, kind.__name__)}
            if kinds and kinds <= store.KINDS.keys() and not (value is None and defaults.get(name, ...) is None):
                config.kwargs[name] = store.as_kind(name, value, kinds)
            try:
                getattr(annotation, "__coerce__", id)(config.kwargs[name])
            except (TypeError, ValueError) as error:
                raise ValueError(f'"{name}" is {json.dumps(value)}, which its parameter refuses ({error})') from None
        return config

    def _candidates(self, args: _Arguments, kwargs: Named) -> list[Config]:
        configs = list(self.configs(*args, **kwargs) if callable(self.configs) else self.configs)
        return list(self.prune_configs_by(configs, self._named(args, kwargs))) if self.prune_configs_by else configs

    def resolve_config(self, /, *args: object, **kwargs: object) -> Config:
        """The configuration that a call with these arguments would take. Finding it may need a search."""
        key, is_forced = self._make_key(args, kwargs), env.autotune.force
        if not is_forced:
            known = self.cache.get(key) or self._load_artifact(self._artifact_ref(args, kwargs), args, kwargs)
            if known:
                return known
            if self.default is not None:
                return self.default(*args, **kwargs)
        named = self._named(args, kwargs)
        best = Search(self, _device_of(named), args, kwargs, named).run(self._candidates(args, kwargs), self._bench_one)
        if is_forced and (place := self._artifact_ref(args, kwargs)):
            place.save(best)
            self._artifact_cache.pop(place.path, None)
        self._remember(key, best)
        return best

    def _bench_one(self, search: Search, config: Config) -> float:
        """Test suites replace a method of this name to see whether a search takes place."""
        return search.measure(config)

    def _run_config(self, config: Config, args: _Arguments, kwargs: Named) -> _Result:
        if self.reset_to_zero:
            self._clear(self._named(args, kwargs))
        with hinted(config):
            return cast("_Result", self.fn(*args, **kwargs | config.all_kwargs()))

    def _clear(self, named: Named) -> None:
        """On the call's stream, or the zeros would race with the kernel. Only to a launcher is None the null stream."""
        stream = stream_among(named)
        is_unknown = stream is None and not hasattr(self.fn, "build_for")
        with timing.as_torchs_stream(_device_of(named), ... if is_unknown else stream):
            for name in self.reset_to_zero:
                buffers.clearer(name, named[name])()

    @outside_torch_compile
    def __call__(self, /, *args: object, **kwargs: object) -> _Result:
        """Call the function with the `Config` that `resolve_config` gives."""
        return self._run_config(self.resolve_config(*args, **kwargs), args, kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., _Result]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., _Result]:
        return self if instance is None else functools.partial(self, instance)

    def __set_name__(self, owner: type, name: str) -> None:
        getattr(self.fn, "__set_name__", lambda owner, name: None)(owner, name)
