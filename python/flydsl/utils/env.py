"""The table of environment variables. Each is read when it is needed, and can be set as an attribute.

A program declares variables of its own in the same way:

>>> class Switches(EnvManager):
...     env_prefix = "EXAMPLE"
...     tile = OptInt(64, min_value=16)
>>> Switches().tile, Switches.tile.env_var
(64, 'FLYDSL_EXAMPLE_TILE')
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar, overload

_T = TypeVar("_T")
_TRUTHS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


def unquoted(text: str) -> str:
    """A value without the spaces and quotes that `set` in cmd.exe, or a file of variables, leaves around it.

    >>> unquoted(' "gfx1100" '), unquoted("'1'"), unquoted("the Smiths'")
    ('gfx1100', '1', "the Smiths'")
    """
    text = text.strip()
    if '"' not in text[1:-1]:  # else they quote its words, as in a command
        text = text.strip('"').strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == "'" and "'" not in text[1:-1] else text


class EnvOption(Generic[_T]):
    """One variable, as an attribute of an `EnvManager`. If it is unset or empty, it has its default."""

    wanted = "a value that the program accepts"  # ends the sentence "Set it to ..."

    def __init__(
        self, default: _T, env_var: str | None = None, description: str = "",
        validator: Callable[[_T], bool] | None = None,
    ) -> None:  # fmt: skip
        self.default, self.description, self.validator = default, description, validator
        self.name, self.env_var = "", env_var or ""

    def __set_name__(self, owner: type, name: str) -> None:
        words = ("FLYDSL", getattr(owner, "env_prefix", ""), re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
        self.name, self.env_var = name, self.env_var or "_".join(filter(None, words)).upper()

    def parse_value(self, raw: str) -> _T:
        """The meaning of a text that is unquoted and not empty. A `ValueError` says that it has none."""
        raise NotImplementedError(f"{type(self).__name__} must define parse_value.")

    def format_value(self, value: _T) -> str:
        """The text that `parse_value` reads as `value`."""
        return str(int(value) if isinstance(value, bool) else value)

    def typed(self) -> str | None:
        """The variable's text as other programs get it, or None if it is unset."""
        return os.environ.get(self.env_var)

    def read(self) -> _T:
        """The variable's value now."""
        typed = self.typed()
        if not typed or not (text := unquoted(typed)):
            return self.default
        try:
            value = self.parse_value(text)
            if self.validator and not self.validator(value):
                raise ValueError(value)
        except ValueError as error:
            raise ValueError(
                f"the environment variable {self.env_var} is {text!r}. Set it to {self.wanted}."
            ) from error
        return value

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> EnvOption[_T]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> _T: ...
    def __get__(self, instance: object, owner: type | None = None) -> _T | EnvOption[_T]:
        return self if instance is None else self.read()

    def __set__(self, instance: object, value: _T) -> None:
        os.environ[self.env_var] = "" if value is None else self.format_value(value)


class OptBool(EnvOption[bool]):
    """A switch: 1, true, yes or on, and 0, false, no or off, in any letter case."""

    wanted = "1 or 0"

    def __init__(self, default: bool = False, env_var: str | None = None, description: str = "") -> None:
        super().__init__(default, env_var, description)

    def parse_value(self, raw: str) -> bool:
        """The truth that a word stands for."""
        if raw.lower() not in _TRUTHS:
            raise ValueError(raw)
        return _TRUTHS[raw.lower()]


class OptInt(EnvOption[int]):
    """A whole number, which may have bounds."""

    def __init__(
        self, default: int = 0, env_var: str | None = None, description: str = "",
        min_value: int | None = None, max_value: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__(default, env_var, description, self._is_within)
        self.min_value, self.max_value = min_value, max_value
        bounds = {"at least": min_value, "at most": max_value}
        self.wanted = ", ".join(["a whole number", *(f"{word} {n}" for word, n in bounds.items() if n is not None)])

    def _is_within(self, value: int) -> bool:
        return (self.min_value is None or value >= self.min_value) and (
            self.max_value is None or value <= self.max_value
        )

    def parse_value(self, raw: str) -> int:
        """The number in a text."""
        return int(raw)


class OptStr(EnvOption[str]):
    """A text. If there are `choices`, it is one of them, in any letter case."""

    def __init__(
        self, default: str = "", env_var: str | None = None, description: str = "", choices: Sequence[str] | None = None
    ) -> None:
        super().__init__(default, env_var, description)
        self.choices = choices
        if choices:
            self.wanted = f"one of: {', '.join(choices)}"

    def parse_value(self, raw: str) -> str:
        """The text, or the choice that it spells."""
        if not self.choices or raw in self.choices:
            return raw
        return self.choices[[choice.lower() for choice in self.choices].index(raw.lower())]


class OptList(EnvOption[list[Any]]):
    """Items between separators, each converted by `element_type`."""

    def __init__(
        self, default: list[object] | None = None, env_var: str | None = None, description: str = "",
        separator: str = ",", element_type: Callable[[str], object] = str,
    ) -> None:  # fmt: skip
        super().__init__(default or [], env_var, description)
        self.separator, self.element_type = separator, element_type
        self.wanted = f"a list of {getattr(element_type, '__name__', 'items')}, with {separator!r} between them"

    def parse_value(self, raw: str) -> list[object]:
        """The items in a text, without their quotes."""
        return [self.element_type(item) for item in map(unquoted, raw.split(self.separator)) if item]

    def format_value(self, value: list[object]) -> str:
        """The text for some items."""
        return self.separator.join(map(str, value))


def path(text: str) -> str:
    """A path, whose leading `~`, `$NAME` or `%NAME%` is expanded here if the shell has left it."""
    if text.startswith(("~", "$", "%")):
        text = os.path.expandvars(text) if text[0] != "~" else os.path.expanduser(text)  # noqa: PTH111 (never raises)
        if text.startswith(("~", "$", "%")):
            raise ValueError(f"the start of {text!r} names no home folder and no variable")
        return str(Path(text))
    return text


class OptPath(OptStr):
    """The path of a file or a folder."""

    wanted = "a full path"

    def parse_value(self, raw: str) -> str:
        """The path in a text."""
        return path(raw)

    def read(self) -> str:
        """Its path. The default is read as if it were typed."""
        value = super().read()
        return path(value) if value is self.default else value


class _Positive(EnvOption[float | None]):
    wanted = "a positive number"

    def __init__(self, description: str) -> None:
        super().__init__(None, None, description, lambda number: number is not None and number > 0)

    def parse_value(self, raw: str) -> float:
        return float(raw)


class _SwitchOrUnset(EnvOption[bool | None]):
    wanted = "1 or 0"

    def parse_value(self, raw: str) -> bool:
        return OptBool().parse_value(raw)


class _SwitchOrReport(OptStr):
    wanted = "1, 0 or report"

    def parse_value(self, raw: str) -> str:
        return "report" if raw.lower() == "report" else str(int(OptBool().parse_value(raw)))


def Setting(variable: str, default: bool | int | str) -> EnvOption[Any]:
    """The option that suits the type of `default`."""
    if isinstance(default, str):
        return (OptPath if default.startswith("~") else OptStr)(default, variable)
    return OptBool(default, variable) if isinstance(default, bool) else OptInt(default, variable, min_value=0)


class EnvManager:
    """A group of variables. One that is given no name is FLYDSL_, `env_prefix` and its attribute's name."""

    env_prefix: ClassVar[str] = ""
    options: ClassVar[dict[str, EnvOption[Any]]] = {}

    def __init_subclass__(cls) -> None:
        members = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
        cls.options = {name: value for name, value in members.items() if isinstance(value, EnvOption)}

    def to_dict(self) -> dict[str, object]:
        """The value of each option now."""
        return {name: getattr(self, name) for name in self.options}

    @classmethod
    def help(cls) -> str:
        """A line for each option: its attribute, its variable, its default and its meaning."""
        return "\n".join(
            f"{name} ({each.env_var}, by default {each.default!r}) {each.description}".rstrip()
            for name, each in cls.options.items()
        )


# The table. Nothing else in the package reads a variable's value.


class CompileEnvManager(EnvManager):
    """What is compiled."""

    env_prefix = "COMPILE"
    gpu_arch = OptStr("", "FLYDSL_GPU_ARCH", "The architecture for the emulator, and for code that names none")
    arch = OptStr("", "ARCH", "The same, if it holds `gfx`; conda-build sets it to 64")
    backend = OptStr("rocm", description="The back end")
    compile_only = OptBool(False, "COMPILE_ONLY", "Calls compile, and launch nothing")
    opt_level = OptInt(2, description="Has no effect", min_value=0)


class DebugEnvManager(EnvManager):
    """What the compiler shows of its work."""

    env_prefix = "DEBUG"
    asserts = _SwitchOrUnset(None, "FLYDSL_ASSERTS", "Compile run-time asserts; if unset, the sanitizer decides")
    ast_diff = OptBool(description="Has no effect")
    dump_asm = OptBool(description="Write the assembly")
    dump_dir = OptPath("~/.flydsl/debug", "FLYDSL_DUMP_DIR", "Where dumps go")
    dump_ir = OptBool(False, "FLYDSL_DUMP_IR", "Write the MLIR, the LLVM IR and the assembly")
    enable_debug_info = OptBool(description="Add line numbers to the code object")
    print_origin_ir = OptBool(description="Print the MLIR")


class RuntimeEnvManager(EnvManager):
    """Where code comes from, and how it runs."""

    env_prefix = "RUNTIME"
    cache_dir = OptPath("~/.flydsl/cache", description="The disk cache's folder")
    cache_limit_mib = OptInt(1024, description="The disk cache's size", min_value=0)
    enable_cache = OptBool(True, description="Read and write the disk cache")
    run_only = OptBool(description="A miss of the cache raises")
    hip_library = OptPath("", "FLYDSL_HIP_LIBRARY", "The HIP library to use, or `none`")
    kernel_packs = OptList([], "FLYDSL_KERNEL_PACKS", "Folders of kernel packs", os.pathsep, path)
    sdpa = _SwitchOrReport("0", "FLYDSL_SDPA", "Send torch's attention to our kernels")
    sanitize = OptBool(False, "FLYDSL_SANITIZE", "Check kernels on the emulator")
    sanitize_marks = OptBool(True, "FLYDSL_SANITIZE_MARKS", "Compile the marks that help the sanitizer")


class AutotuneEnvManager(EnvManager):
    """Searches, and their winners."""

    env_prefix = "AUTOTUNE"
    cache_dir = OptPath("~/.flydsl/autotune", description="Where this machine's winners are kept")
    config_dir = OptPath(description="Where shipped winners are kept")
    force = OptBool(False, "FLYDSL_AUTOTUNE", "Search on every call")


class EmulateEnvManager(EnvManager):
    """What `flydsl emulate` tells the program that it starts."""

    enabled = OptBool(False, "FLYDSL_EMULATE", "Every GPU is emulated")
    gpus = OptInt(1, "FLYDSL_EMULATE_GPUS", "How many there are", min_value=1)
    profile = OptBool(description="Print each launch's counts")
    estimate = OptStr(description="Print each launch's estimated time on this card")


class EmulatorEnvManager(EnvManager):
    """What the emulator's library reads for itself, by the same rules, since it also serves programs in C."""

    env_prefix = "EMULATOR"
    devices = OptList(description="The GPUs that it shows as a HIP library")
    portable = OptBool(description="Run without AVX2")
    threads = _Positive("The most threads for a launch")
    timeout = _Positive("The seconds after which a launch is stopped")
    sanitize_races = OptBool(True, "FLYDSL_SANITIZE_RACES", "The sanitizer looks for races")


class HipEnvManager(EnvManager):
    """HIP's own variables that decide which GPUs it shows."""

    visible_devices = OptStr("", "HIP_VISIBLE_DEVICES", "The GPUs that HIP shows")
    rocr_visible_devices = OptStr("", "ROCR_VISIBLE_DEVICES", "The same, one layer lower, on Linux")
    cuda_visible_devices = OptStr("", "CUDA_VISIBLE_DEVICES", "Stands in for HIP_VISIBLE_DEVICES")
    override_gfx_version = OptStr("", "HSA_OVERRIDE_GFX_VERSION", "The architecture that HIP reports on Linux")


class SystemEnvManager(EnvManager):
    """Where other software is. `installation` reads those that name one folder, since their names vary."""

    c_compiler = OptStr("", "CC", "The compiler for `export_to_c`")
    library_path = OptList([], "LD_LIBRARY_PATH", "Folders that may hold HIP", os.pathsep)
    program_path = OptList([], "PATH", "Folders that may hold a C compiler", os.pathsep)
    python_path = OptList([], "PYTHONPATH", "What `flydsl emulate` adds its start-up code to", os.pathsep)


autotune = AutotuneEnvManager()
compile = CompileEnvManager()
debug = DebugEnvManager()
emulate = EmulateEnvManager()
emulator = EmulatorEnvManager()
hip = HipEnvManager()
runtime = RuntimeEnvManager()
system = SystemEnvManager()


def installation(variable: str) -> list[Path]:
    """The folder that another program's variable names, such as HIP_PATH_64; or none, if it names none."""
    try:
        return [Path(folder)] if (folder := OptPath("", variable).read()) else []
    except ValueError:
        return []


def all_options() -> Iterator[EnvOption[Any]]:
    """Every row of the table."""
    for group in (compile, debug, runtime, autotune, emulate, emulator, hip, system):
        yield from group.options.values()
