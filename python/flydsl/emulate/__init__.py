"""Runs programs that were written for a GPU on the emulator, unchanged. docs/emulating-scripts.md is the manual."""

from __future__ import annotations

import os
from pathlib import Path

from flydsl.targets import TARGETS, get_target
from flydsl.targets.cards import Card
from flydsl.utils import env

_STARTUP = Path(__file__).absolute().with_name("startup")


def emulated_targets(names: str) -> list[str]:
    """The architectures in a list with commas. `all` is every one that is emulated, `families` the first of each."""
    emulated = [target for target in TARGETS.values() if target.family.emulated]
    groups = {
        "all": emulated,
        "families": [t for t in emulated if t is next(u for u in emulated if u.family is t.family)],
    }
    chosen = [target for name in names.split(",") for target in groups.get(name.strip()) or [get_target(name)]]
    for target in chosen:
        if not target.family.emulated:
            raise ValueError(
                f"the emulator cannot run {target.arch}. Use one of: {', '.join(t.arch for t in emulated)}."
            )
    return list(dict.fromkeys(target.arch for target in chosen))


def environment(
    arch: str, *, sanitize: bool = False, profile: bool = False, gpus: int | None = None, card: Card | None = None
) -> dict[str, str]:
    """The variables under which Python, and every Python that it starts, has only emulated GPUs of `arch`."""
    inherited = [entry for entry in env.system.python_path if entry != str(_STARTUP)]
    variables = {
        **os.environ,
        "FLYDSL_EMULATE": "1",
        "FLYDSL_GPU_ARCH": arch,
        "PYTHONPATH": os.pathsep.join([str(_STARTUP), *inherited]),
        "TORCHDYNAMO_DISABLE": "1",  # torch.compile would generate code for a real GPU
    }
    if "gfx" in env.compile.arch.lower():
        variables["ARCH"] = arch
    if gpus:
        variables["FLYDSL_EMULATE_GPUS"] = str(gpus)
    if sanitize:
        variables["FLYDSL_SANITIZE"] = "1"
    if profile:
        variables["FLYDSL_PROFILE"] = "1"
    if card:
        variables["FLYDSL_ESTIMATE"] = card.name
    return variables
