"""Where a variant's code comes from: a pack, or else the compiler."""

from __future__ import annotations

import functools
import hashlib
import os
import warnings
from collections.abc import Mapping
from pathlib import Path

from flydsl import aot
from flydsl.aot.container import Code
from flydsl.kernels.calling.operation import Variant
from flydsl.targets import TARGETS
from flydsl.utils import env

PACKS_VARIABLE = "FLYDSL_KERNEL_PACKS"
LIBRARY = Path(__file__).parents[1]


@functools.cache
def sources_digest(library: Path = LIBRARY) -> str:
    """A pack suits the sources that it was built from, since the host's plans rely on their tiles and arguments."""
    files = sorted(library.glob("*/**/*.py"), key=lambda file: file.parts)
    return hashlib.sha256(b"\0".join(b"\n".join(file.read_bytes().splitlines()) for file in files)).hexdigest()


def pack_folders() -> tuple[Path, ...]:
    return (*map(Path, env.runtime.kernel_packs), LIBRARY / "_packs")


@functools.cache
def _pack(path: Path) -> Mapping[str, aot.Function]:
    if not path.is_file():
        return {}
    pack = aot.load(path)
    if pack.notes.get("sources") != sources_digest():
        warnings.warn(f"{path} was built from other kernels than these, and is not used. Build it again.", stacklevel=2)
        return {}
    return pack


def _compiled(variant: Variant, arch: str) -> aot.Function:
    chosen = variant.specialised()
    artifact = chosen.build(TARGETS[arch])
    entry = chosen.entry({arch: Code(artifact.code_object, artifact.host_program)})
    return aot.Function(variant.name, entry, executables={arch: artifact.executable})  # which may know the source lines


def find(variant: Variant, arch: str) -> tuple[aot.Function, Path | None]:
    """A variant's code for a target, and the pack that it is from."""
    settings = (PACKS_VARIABLE, "FLYDSL_SANITIZE", "FLYDSL_SANITIZE_MARKS")
    return _find(variant, arch, *map(os.environ.get, settings))


@functools.cache
def _find(variant: Variant, arch: str, *settings: str | None) -> tuple[aot.Function, Path | None]:
    folders = pack_folders()
    for path in (folder / f"{arch}.flypack" for folder in folders):
        if variant.name in _pack(path):
            return _pack(path)[variant.name], path
    try:
        return _compiled(variant, arch), None
    except ImportError as error:
        packs = sorted({path.stem for folder in folders for path in folder.glob("*.flypack")})
        raise ImportError(
            f"no kernel pack has {variant.name} for {arch}, and the compiler cannot be loaded ({error}). There are "
            f"packs for: {', '.join(packs) or 'no target'}. Install flydsl-kernels-{TARGETS[arch].family.name}, "
            "or flydsl."
        ) from error
