"""Compiled launchers that need no compiler: loading, saving and calling them."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from flydsl.aot import container, signature
from flydsl.aot.container import Code, Entry, PackError
from flydsl.codeobject import KernelInfo, read_kernels
from flydsl.runtime import abi, calls, devices
from flydsl.runtime.executable import Executable
from flydsl.utils.dynamo import outside_torch_compile
from flydsl.utils.files import write_whole


class Function:
    """A launcher for one signature. It is called like the original, without the arguments that were compiled in."""

    def __init__(
        self, name: str, entry: Entry, source: str = "the library", executables: Mapping[str, Executable] | None = None
    ) -> None:
        self.name, self.entry, self._source = name, entry, source
        self._executables = dict(executables or {})

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={kind}" for name, kind in self.entry.arguments)
        return f"<{self.name}({arguments}) for {', '.join(self.targets)}>"

    @property
    def targets(self) -> tuple[str, ...]:
        """The architectures that it has code for."""
        return tuple(self.entry.codes)

    @cached_property
    def types(self) -> dict[str, abi.Parameter]:
        """The parameter of each argument that a call passes."""
        return {name: signature.parse_type(text) for name, text in self.entry.arguments}

    @cached_property
    def _parameters(self) -> inspect.Signature:
        return inspect.Signature([inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in self.types])

    def code(self, arch: str) -> Code:
        """The code object and the host program for an architecture."""
        if arch not in self.entry.codes:
            raise PackError(
                f"{self._source} has no {self.name} for {arch}. It has: {', '.join(self.targets)}. "
                f"Compile it again with --arch {arch}, or --arch all."
            )
        return self.entry.codes[arch]

    def kernels(self, arch: str) -> dict[str, KernelInfo]:
        """Each kernel's registers, LDS, scratch and arguments."""
        code_object = self.code(arch).code_object
        return read_kernels(code_object) if code_object else {}

    def executable(self, arch: str) -> Executable:
        """What the runtime runs, for an architecture."""
        if arch not in self._executables:
            code = self.code(arch)
            self._executables.setdefault(arch, Executable(code.code_object, code.host_program, arch))
        return self._executables[arch]

    @outside_torch_compile
    def __call__(self, /, *args: object, **kwargs: object) -> None:
        try:
            given = {**self.entry.defaults, **self._parameters.bind_partial(*args, **kwargs).arguments}
        except TypeError as error:
            fixed = f" These were compiled in: {', '.join(self.entry.constants)}." if self.entry.constants else ""
            raise TypeError(f"{self.name}({', '.join(self.types)}): {error}.{fixed}") from None
        call = calls.Call()
        for name, text in self.entry.arguments:
            if name not in given:
                raise TypeError(f"{self.name}({', '.join(self.types)}): the argument `{name}` is missing.")
            call.add_checked(self.types[name], given[name], name, text)
        device = devices.choose(call.arrays, call.stream)
        self.executable(device.arch).run(device, call.slots, call.arrays)


class Library(Mapping[str, Function]):
    """Functions by name. A library of one function can be called itself."""

    def __init__(
        self, entries: Mapping[str, Entry], notes: Mapping[str, object] | None = None, source: str = "the library"
    ) -> None:
        self.entries, self.notes, self._source = dict(entries), dict(notes or {}), source
        self._functions = {name: Function(name, entry, source) for name, entry in entries.items()}

    def __repr__(self) -> str:
        return f"<Library: {container.listing(self.entries)}>"

    def __getitem__(self, name: str) -> Function:
        if name not in self._functions:
            raise KeyError(f"{self._source} has no function {name!r}. It has: {container.listing(self.entries)}.")
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __or__(self, other: Library) -> Library:
        """The functions of both."""
        if twice := sorted(self.keys() & other.keys()):
            raise ValueError(f"both libraries have {', '.join(twice)}. Compile one under another `name`.")
        return Library(self.entries | other.entries, self.notes | other.notes)

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        if len(self) != 1:
            raise TypeError(f"{self._source} has {len(self)} functions. Choose one by name: {', '.join(self)}.")
        next(iter(self._functions.values()))(*args, **kwargs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file. Nobody sees half of it."""
        write_whole(Path(path), container.encode(self.entries, self.notes))


def load(path: str | os.PathLike[str]) -> Library:
    """Read and check a `.flypack` file. No Python code is in it, but its kernels are native code: trust its source."""
    return Library(*container.decode(Path(path).read_bytes(), str(path)), source=str(path))
