"""`flydsl targets`."""

from __future__ import annotations

import argparse
import json
from typing import TypedDict

from flydsl.cli import text
from flydsl.targets import TARGETS, Target
from flydsl.targets.matrix import operand_types


class _Facts(TypedDict):
    arch: str
    family: str
    products: str
    wave_size: int
    lds_bytes: int
    matrix_unit: str | None
    matrix_types: list[str]
    fp8: str | None
    emulated: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("--json", action="store_true", help="print JSON")


def _facts(target: Target) -> _Facts:
    family = target.family
    return {
        "arch": target.arch,
        "family": family.title,
        "products": target.products,
        "wave_size": family.wave_size,
        "lds_bytes": family.lds_bytes,
        "matrix_unit": family.matrix,
        "matrix_types": operand_types(family),
        "fp8": family.fp8,
        "emulated": family.emulated,
    }


def _row(facts: _Facts) -> tuple[object, ...]:
    unit = (facts["matrix_unit"] or "none").partition("-")[0]
    matrix = " ".join([unit, *facts["matrix_types"]]).replace("fp8", f"fp8({facts['fp8']})")
    lds, emulated = text.size(facts["lds_bytes"]), "yes" if facts["emulated"] else "no"
    return facts["arch"], facts["family"], facts["wave_size"], lds, emulated, facts["products"], matrix


def run(options: argparse.Namespace) -> int:
    """List the architectures. Return the exit status."""
    targets = [_facts(target) for target in TARGETS.values()]
    heading = ("arch", "family", "wave", "LDS", "emulated", "products", "matrix")
    print(json.dumps(targets, indent=2) if options.json else text.table([heading, *map(_row, targets)]))
    return 0
