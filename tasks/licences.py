"""The licences of other people's code in our packages.

The MLIR wheel and the static libraries come without them, so each is read from a pinned conda package of the same
project.
"""

import asyncio
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import rattler
from rattler.package_streaming import download_and_extract

import pin
from common import BUILD

# Each table maps a project to the conda package that has its licence.
IN_MLIR = {"llvm-and-iree": "lld", "nanobind": "nanobind", "rocm-device-libs": "rocm-device-libs"}
IN_LIBRARIES = {
    "linux-64": {},  # the GCC Runtime Library Exception asks for no notice
    "win-64": {"mingw-w64": "mingw-w64-ucrt-x86_64-winpthreads-git"},
}


def _fetch(package: pin.Package) -> Path:
    kept = BUILD / "licences" / package.sha256
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
            asyncio.run(download_and_extract(rattler.Client(), package.url, folder, bytes.fromhex(package.sha256)))
            Path(folder, "info", "licenses").rename(kept)
    return kept


def collect(projects: Mapping[str, str], destination: Path) -> None:
    """Write each project's licence files into a folder of its name below `destination`."""
    packages = {package.name: package for packages in pin.pinned().values() for package in packages}
    for project, name in projects.items():
        shutil.copytree(_fetch(packages[name]), destination / project)
