"""What a library must look like to load on any supported machine, checked on the file itself."""

import re
from dataclasses import dataclass
from pathlib import Path

import pefile
from elftools.elf.elffile import ELFFile

OLDEST_GLIBC = (2, 28)
C_API = re.compile(r"(flydsl_|hip|emu)\w+")
SYSTEM_LIBRARY = re.compile(
    r"lib(c|m|dl|pthread|rt)\.so\.\d|ld-linux-x86-64\.so\.2|kernel32\.dll|api-ms-win-(crt|core)-[\w-]+\.dll",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Linkage:
    exports: list[str]
    libraries: list[str]
    symbol_versions: list[str]
    search_paths: list[str]


def _read_elf(path: Path) -> Linkage:
    with path.open("rb") as file:
        elf = ELFFile(file)
        symbols = elf.get_section_by_name(".dynsym").iter_symbols()
        needs = elf.get_section_by_name(".gnu.version_r")
        tags = list(elf.get_section_by_name(".dynamic").iter_tags())
        return Linkage(
            exports=[s.name for s in symbols if s["st_shndx"] != "SHN_UNDEF" and s["st_info"]["bind"] != "STB_LOCAL"],
            libraries=[tag.needed for tag in tags if hasattr(tag, "needed")],
            symbol_versions=[v.name for _, versions in needs.iter_versions() for v in versions] if needs else [],
            search_paths=[getattr(tag, kind) for tag in tags for kind in ("rpath", "runpath") if hasattr(tag, kind)],
        )


def _read_pe(path: Path) -> Linkage:
    image = pefile.PE(data=path.read_bytes(), fast_load=True)
    image.parse_data_directories([pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{d}"] for d in ("EXPORT", "IMPORT")])
    return Linkage(
        exports=[symbol.name.decode() for symbol in image.DIRECTORY_ENTRY_EXPORT.symbols if symbol.name],
        libraries=[entry.dll.decode() for entry in image.DIRECTORY_ENTRY_IMPORT],
        symbol_versions=[],
        search_paths=[],
    )


def read_linkage(path: Path) -> Linkage:
    return _read_pe(path) if path.suffix in (".dll", ".pyd") else _read_elf(path)


def faults(linkage: Linkage) -> list[str]:
    """Return each way in which a library needs more than the system, or offers more than its C API."""
    found = [f"exports {name}" for name in linkage.exports if not C_API.fullmatch(name)]
    found += [f"needs {name}" for name in linkage.libraries if not SYSTEM_LIBRARY.fullmatch(name)]
    found += [f"searches {path}" for path in linkage.search_paths]
    for version in linkage.symbol_versions:
        glibc = re.fullmatch(r"GLIBC_([\d.]+)", version)
        if glibc is None or tuple(map(int, glibc[1].split("."))) > OLDEST_GLIBC:
            found.append(f"needs {version}")
    return found if linkage.exports else [*found, "exports nothing"]
