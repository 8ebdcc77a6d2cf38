"""Every way in which the kernels are compiled, and where its code comes from: a pack, or else the compiler."""

from __future__ import annotations

import functools
import hashlib
import importlib
import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flydsl import aot
from flydsl.aot.building import specialise
from flydsl.aot.container import Code
from flydsl.kernels.tiles import HEAD_SIZES
from flydsl.targets import TARGETS

if TYPE_CHECKING:
    from flydsl.aot.tracing import Specialised

HALVES, FLOATS = ("f16", "bf16"), ("f32", "f16", "bf16")
PACKS_VARIABLE = "FLYDSL_KERNEL_PACKS"
_HERE = Path(__file__).parent
_STRIDES = {"k": "[?,?,?,1]@16", "row": "[?,?,1,?]@16", None: "[?,?,?,?]"}
# The kind of tile, and where the elements of `a` and of `b.T` are neighbours. "nt" reads as in BLAS.
MATMUL_FORMS = {
    "wide_nn": ("wide", ("k", "row")),
    "wide_nt": ("wide", ("k", "k")),
    "wide_tn": ("wide", ("row", "row")),
    "wide_tt": ("wide", ("row", "k")),
    "thin_nn": ("thin", ("k", "row")),
    "thin_nt": ("thin", ("k", "k")),
    "any": ("any", (None, None)),
}


@dataclass(frozen=True)
class Variant:
    operation: str
    launcher: str  # also the name of its module in flydsl.kernels.device
    signature: Mapping[str, Any]

    def specialised(self) -> Specialised:
        module = importlib.import_module(f"flydsl.kernels.device.{self.launcher}")
        return specialise(getattr(module, self.launcher), self.signature)


def _variants() -> Iterator[tuple[str, Variant]]:
    signature: dict[str, Any]
    for dtype in HALVES:
        typed = {along: f"{dtype}[?,?,?,?]:{strides}" for along, strides in _STRIDES.items()}
        for form, (kind, along) in MATMUL_FORMS.items():
            operands = {"a": typed[along[0]], "b": typed[along[1]], "out": typed[along[0] and "k"]}
            bias = f"{dtype}[?]@16" if along[0] else f"{dtype}[?]:[?]"
            signature = {**operands, "bias": bias, "kind": kind, "along": along}
            yield f"matmul_{dtype}_{form}", Variant("matmul", "matmul", signature)
        for dim in HEAD_SIZES:
            signature = {**dict.fromkeys(("q", "k", "v", "out"), typed["k"]), "dim": dim}
            yield f"attention_{dtype}_{dim}", Variant("attention", "attention", signature)
    for dtype in FLOATS:
        matrix, vector = f"{dtype}[?,?,?]:[?,?,?]", f"{dtype}[?]:[?]"
        for operation in ("softmax", "rms_norm", "layer_norm"):
            signature = {"x": matrix, "weight": vector, "bias": vector, "out": matrix, "operation": operation}
            yield f"{operation}_{dtype}", Variant(operation, "rows", signature)
        for table in dict.fromkeys((dtype, "f32")):
            own, angles = (f"{each}[?,?,?,?]:{_STRIDES[None]}" for each in (dtype, table))
            signature = {"x": own, "cos": angles, "sin": angles, "out": own}
            yield f"rope_{dtype}_{table}", Variant("rope", "rope", signature)


VARIANTS = dict(_variants())


@functools.cache
def sources_digest() -> str:
    """A pack suits the sources that it was built from, since the checks on the host rely on their tiles."""
    files = [_HERE / "tiles.py", _HERE / "variants.py", *sorted((_HERE / "device").glob("*.py"))]
    return hashlib.sha256(b"\0".join(b"\n".join(file.read_bytes().splitlines()) for file in files)).hexdigest()


def pack_folders() -> tuple[Path, ...]:
    return (*(Path(each) for each in os.environ.get(PACKS_VARIABLE, "").split(os.pathsep) if each), _HERE / "_packs")


@functools.cache
def _pack(path: Path) -> Mapping[str, aot.Function]:
    if not path.is_file():
        return {}
    pack = aot.load(path)
    if pack.notes.get("sources") != sources_digest():
        warnings.warn(f"{path} was built from other kernels than these, and is not used. Build it again.", stacklevel=2)
        return {}
    return pack


def _compiled(name: str, arch: str) -> aot.Function:
    chosen = VARIANTS[name].specialised()
    artifact = chosen.build(TARGETS[arch])
    entry = chosen.entry({arch: Code(artifact.code_object, artifact.host_program)})
    return aot.Function(name, entry, executables={arch: artifact.executable})  # which may know the source lines


def find(name: str, arch: str) -> tuple[aot.Function, Path | None]:
    """A variant's code for a target, and the pack that it is from."""
    return _find(name, arch, os.environ.get(PACKS_VARIABLE), os.environ.get("FLYDSL_SANITIZE"))


@functools.cache
def _find(name: str, arch: str, *settings: str | None) -> tuple[aot.Function, Path | None]:
    folders = pack_folders()
    for path in (folder / f"{arch}.flypack" for folder in folders):
        if name in _pack(path):
            return _pack(path)[name], path
    try:
        return _compiled(name, arch), None
    except ImportError as error:
        packs = sorted({path.stem for folder in folders for path in folder.glob("*.flypack")})
        raise ImportError(
            f"no kernel pack has {name} for {arch}, and the compiler cannot be loaded ({error}). There are packs for: "
            f"{', '.join(packs) or 'no target'}. Install flydsl-kernels-{TARGETS[arch].family.name}, or flydsl."
        ) from error
