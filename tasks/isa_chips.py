"""Write the tables of `flydsl.targets` as C++ for the emulator. CMake runs this, before the package is installed."""

import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import get_args, get_type_hints

SCALARS = {bool: "bool", int: "u32"}


def camel_case(name: str | None) -> str:
    return "".join(word.capitalize() for word in str(name).replace("-", "_").split("_"))


def enumeration(name: str, choices: tuple[str | None, ...]) -> str:
    return f"enum class {camel_case(name)} : u8 {{ {', '.join(map(camel_case, choices))} }};"


def declare(record: type) -> Iterator[str]:
    """A named tuple becomes a struct, and each of its `Literal` fields an enumeration named after the field."""
    fields = get_type_hints(record)
    yield from (enumeration(name, get_args(kind)) for name, kind in fields.items() if kind not in SCALARS)
    yield f"struct {record.__name__} {{"
    yield from (f"  {SCALARS.get(kind, camel_case(name))} {name};" for name, kind in fields.items())
    yield "};"


def initializers(values: dict[str, object]) -> str:
    def spell(name: str, value: object) -> str:
        if hasattr(value, "_asdict"):
            return initializers(value._asdict())
        return str(value).lower() if isinstance(value, int) else f"{camel_case(name)}::{camel_case(str(value))}"

    return "{" + ", ".join(f".{name} = {spell(name, value)}" for name, value in values.items()) + "}"


def main(folder: str, output: str) -> None:
    sys.modules["flydsl"] = package = ModuleType("flydsl")  # its own `__init__` needs what is not built yet
    package.__path__ = [str(Path(folder).parent)]
    families = importlib.import_module("flydsl.targets.families")
    types = [
        *declare(families.Features),
        *declare(families.Resources),
        enumeration("matrix_unit", (None, *get_args(families.MatrixUnit))),
    ]
    rows = []
    for target in families.TARGETS.values():
        family = target.family
        facts = {
            "opcode_table": family.generation,
            "wave_size": family.wave_size,
            "lds_bytes": family.lds_bytes,
            "elf_machine": target.elf_machine,
            "fnuz": family.fp8 == "fnuz",
            "emulated": family.emulated,
            "matrix_unit": family.matrix,
            "resources": target.resources,
            "features": family.features,
        }
        rows.append(f'{{.arch = "{target.arch}", .family = "{family.name}", {initializers(facts)[1:]},')
    for name, lines in {"chip_types.inc": types, "chips.inc": rows}.items():
        Path(output, name).write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
