"""Compiles a launcher for many targets at once, into a library or into files for people and other programs."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import flydsl
from flydsl.aot.container import Code
from flydsl.aot.library import Library
from flydsl.targets import TARGETS, Target, get_target

if TYPE_CHECKING:
    from flydsl.aot.specialised import Specialised
    from flydsl.compiler.artifact import Artifact

Item = TypeVar("Item")
Result = TypeVar("Result")
FORMS = {"mlir": "mlir", "llvm": "ll", "asm": "s", "listing": "lst", "object": "hsaco"}  # with their suffixes
_BAR_WIDTH = 30


def select_targets(arch: str | Iterable[str]) -> list[Target]:
    """The targets that some names stand for: architectures, families or `all`.

    >>> [target.arch for target in select_targets("rdna4,gfx942")]
    ['gfx1200', 'gfx1201', 'gfx942']
    """
    found: list[Target] = []
    for name in (word.strip() for each in ([arch] if isinstance(arch, str) else arch) for word in each.split(",")):
        found += [each for each in TARGETS.values() if name in ("all", each.family.name)] or [get_target(name)]
    if not found:
        raise ValueError("no architecture was given. Name one, a family, or `all`.")
    return list(dict.fromkeys(found))


def _show(done: int, count: int) -> None:
    """A terminal's bar is drawn over and over. A log gets a line for each tenth."""
    filled = _BAR_WIDTH * done // count
    line = f"compiling [{'#' * filled}{'-' * (_BAR_WIDTH - filled)}] {done}/{count}"
    if sys.stderr.isatty():
        print(f"\r{line}", end="\n" * (done == count), file=sys.stderr, flush=True)
    elif done and 10 * done // count != 10 * (done - 1) // count:
        print(line, file=sys.stderr, flush=True)


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item], progress: bool) -> list[Result]:
    """Threads suffice, since LLVM runs in the toolchain's processes. The first failure stops the rest."""
    pool = ThreadPoolExecutor((os.cpu_count() or 1) + 1)
    try:
        futures = [pool.submit(work, item) for item in items]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            if progress:
                _show(done, len(items))
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def specialise(launcher: Callable[..., object], signature: str | Mapping[str, object]) -> Specialised:
    """A launcher with its signature. This imports the compiler."""
    from flydsl.aot.specialised import Specialised

    return Specialised(launcher, signature)


def compile(
    launcher: Callable[..., object],
    signature: str | Mapping[str, object] = "",
    *,
    arch: str | Iterable[str] = "all",
    name: str | None = None,
    progress: bool = False,
) -> Library:
    """Compile a `@flyc.jit` function for a signature. It needs no GPU and no tensors."""
    chosen = specialise(launcher, signature)
    artifacts = in_parallel(chosen.build, select_targets(arch), progress)
    for artifact in artifacts:
        artifact.require_standalone()
    codes = {each.target.arch: Code(each.code_object, each.host_program) for each in artifacts}
    return Library({name or chosen.name: chosen.entry(codes)}, {"flydsl": flydsl.__version__})


def _layout(chosen: Specialised, artifact: Artifact) -> str:
    facts = {
        "target": artifact.target.arch,
        "launcher": {"name": chosen.name, "slots": chosen.slot_names},
        "kernels": [dataclasses.asdict(kernel) for kernel in artifact.kernels.values()],
    }
    return json.dumps(facts, indent=2) + "\n"


def emit(
    launcher: Callable[..., object],
    signature: str | Mapping[str, object] = "",
    *,
    form: str,
    output: str | os.PathLike[str],
    arch: str | Iterable[str] = "all",
    progress: bool = False,
) -> list[Path]:
    """Write one of `FORMS` to `output`, and return the files. With several targets, each name gets its architecture.

    A bare code object comes with its argument layout (`.json`) and its launcher's host program (`.host`).
    """
    if form not in FORMS:
        raise ValueError(f"`form` must be one of {', '.join(FORMS)}, not {form!r}.")
    chosen, targets, base = specialise(launcher, signature), select_targets(arch), Path(output)

    def contents(target: Target) -> dict[Path, bytes]:
        path = base if len(targets) == 1 else base.with_name(f"{base.stem}.{target.arch}{base.suffix}")
        if form == "mlir":
            return {path: chosen.trace(target).source_ir.encode()}
        artifact = chosen.build(target)
        if form != "object":
            text = artifact.llvm_ir if form == "llvm" else artifact.assembly if form == "asm" else artifact.listing
            return {path: text.encode()}
        beside = {".json": _layout(chosen, artifact).encode(), ".host": artifact.host_program}
        return {path: artifact.code_object, **{path.with_name(path.name + end): data for end, data in beside.items()}}

    files = {path: data for each in in_parallel(contents, targets, progress) for path, data in each.items()}
    for path, data in files.items():
        path.write_bytes(data)
    return list(files)
