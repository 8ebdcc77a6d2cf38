"""Build the wheels into dist/wheels and the conda channel into dist/channel; on Linux, for Windows too.

Both hold the libraries of the ordinary build, which are the ones that the tests ran.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rattler.package_streaming import extract

import build
import conda_tools
import licences
import pin
import wine
from common import BUILD, DIST, NO_CACHE, PLATFORM, ROOT, TaskError, commit, remove_folder, run, run_task
from flydsl.targets import TARGETS
from release import CHANNEL, COMMIT, QUICK, WHEELS

WHEEL_TAGS = {"linux-64": "manylinux_2_28_x86_64", "win-64": "win_amd64"}
PLATFORMS = sorted({PLATFORM, "win-64"})
# The recipes know these two paths. The packs are kept, so that only kernels that have changed are compiled.
WORK = BUILD / "package"
PACKS = BUILD / "packs"
WHEEL_SOURCES = ("pyproject.toml", "CMakeLists.txt", "LICENSE", "README.md")
WHEEL_DATE = "315532800"  # 1980, the earliest that a zip file can say
ZSTD_LEVEL = "10"
TRIED_FAMILY = "rdna4"  # `test-package` runs attention from this family's pack
ALL_KERNELS = [["--family", "all"]]
FEW_KERNELS = [["--family", "all", "--only", "rope"], ["--family", TRIED_FAMILY, "--only", "attention"]]
# The build backend takes a tag from an override only.
PREBUILT = """
[[tool.scikit-build.overrides]]
if.state = "wheel"
wheel = {{ cmake = false, platlib = true, tags = ["py3-none-{tag}"] }}
"""


def stage_libraries(platform: str, staged: Path) -> None:
    if platform == PLATFORM:
        folder = BUILD / f"{PLATFORM}-minimal"  # the task depends on `build`
    else:
        folder = wine.CROSS_BUILD
        wine.lay_out_environment()
        build.build(platform, wine.PREFIX, folder)
    run("cmake", "--install", folder, "--prefix", staged / "native")
    licences.collect(licences.IN_MLIR, staged / "licences/mlir")
    licences.collect(licences.IN_LIBRARIES[platform], staged / "licences/flydsl")
    (staged / "licences/flydsl").mkdir(exist_ok=True)
    shutil.copy(ROOT / "LICENSE", staged / "licences/flydsl")


def pack_packages() -> dict[str, dict[str, Any]]:
    """Return the architectures and the summary of each conda package of kernels, by its name. The recipe reads this."""
    packages = {}
    for family in dict.fromkeys(target.family for target in TARGETS.values()):
        archs = [target.arch for target in TARGETS.values() if target.family == family]
        summary = f"flydsl.kernels, precompiled for {family.title} ({', '.join(archs)})"
        caveat = "" if family.emulated else ". This code has never been executed, not even on the emulator"
        packages[f"flydsl-kernels-{family.name}"] = {"archs": archs, "summary": summary + caveat}
    return packages


def build_packs(*, quick: bool) -> None:
    env = {**os.environ, **NO_CACHE}
    for choice in FEW_KERNELS if quick else ALL_KERNELS:
        run(sys.executable, "-m", "flydsl.kernels.packs", *choice, "--output", PACKS, env=env)
    (PACKS / "packs.json").write_text(json.dumps(pack_packages()), encoding="utf-8")


def build_wheel(platform: str, staged: Path) -> None:
    """Make the wheel that `pip install .` makes, but around the staged libraries, which suit other machines."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder)
        skipped = shutil.ignore_patterns("_native", "_packs", "__pycache__")
        shutil.copytree(ROOT / "python/flydsl", source / "python/flydsl", ignore=skipped)
        shutil.copytree(staged / "native/flydsl/_native", source / "python/flydsl/_native")
        for name in WHEEL_SOURCES:
            if (ROOT / name).exists():
                shutil.copy(ROOT / name, source)
        for file in (staged / "licences/flydsl").glob("*/**/*"):
            if file.is_file():
                shutil.copy(file, source / f"LICENSE.{file.parent.name}.txt")
        with (source / "pyproject.toml").open("a", encoding="utf-8") as settings:
            settings.write(PREBUILT.format(tag=WHEEL_TAGS[platform]))
        options = ["--wheel", "--no-create-gitignore", "--python", sys.executable, "--out-dir", str(WHEELS)]
        run("uv", "build", *options, env={**os.environ, "SOURCE_DATE_EPOCH": WHEEL_DATE}, cwd=source)
    with zipfile.ZipFile(wheel_of(platform)) as wheel:
        wheel.extractall(staged / "wheel")


def wheel_of(platform: str) -> Path:
    (wheel,) = WHEELS.glob(f"*-{WHEEL_TAGS[platform]}.whl")
    return wheel


def conda_build(recipe: str, variants: Mapping[str, object], env: Mapping[str, str] | None = None) -> None:
    # conda-build refuses to work in a path with a space, which a checkout may have.
    with tempfile.TemporaryDirectory(prefix="flydsl-") as folder:
        conda_tools.run_quietly(
            "conda-build",
            ROOT / recipe,
            *("--override-channels", "--channel", "conda-forge", "--variants", json.dumps(variants)),
            *("--croot", folder, "--cache-dir", BUILD / "downloads", "--output-folder", CHANNEL),
            *("--package-format", "2", "--zstd-compression-level", ZSTD_LEVEL),
            *("--no-anaconda-upload", "--no-test"),  # `test-package` tests them, on both platforms
            env=env,
        )


def build_conda_packages(platform: str) -> None:
    print(f"Building the conda packages for {platform}", flush=True)
    (mlir,) = (package for package in pin.pinned()["default", platform] if package.name == "iree-base-compiler")
    env = {"FLYDSL_MLIR_URL": mlir.url, "FLYDSL_MLIR_SHA256": mlir.sha256}
    conda_build("recipe/meta.yaml", {"target_platform": platform}, env)


def build_pack_packages() -> None:
    print("Building the conda packages of the kernel packs", flush=True)
    conda_build("recipe/kernels/meta.yaml", {"pack": [f"{name}_" for name in pack_packages()]})
    for name, facts in pack_packages().items():
        (file,) = CHANNEL.glob(f"noarch/{name}-[0-9]*.conda")
        with tempfile.TemporaryDirectory() as folder:
            extract(file, Path(folder))
            held = {pack.stem for pack in Path(folder).glob("site-packages/**/*.flypack")}
        if held != set(facts["archs"]):
            raise TaskError(f"{file.name} should hold packs for {facts['archs']}, but has {sorted(held)}.")


def package(*, quick: bool) -> None:
    start, source = time.monotonic(), commit() + (QUICK if quick else "")
    COMMIT.unlink(missing_ok=True)
    for folder in (WHEELS, CHANNEL, WORK):
        remove_folder(folder)
    build_packs(quick=quick)
    for platform in PLATFORMS:
        staged = WORK / platform / "staged"
        stage_libraries(platform, staged)
        build_wheel(platform, staged)
        build_conda_packages(platform)
    build_pack_packages()
    COMMIT.write_text(source, encoding="utf-8")
    for file in sorted([*WHEELS.glob("*.whl"), *CHANNEL.glob("*/*.conda")]):
        print(f"{file.stat().st_size / 1e6:7.1f} MB  {file.relative_to(DIST.parent).as_posix()}")
    print(f"Packaging took {time.monotonic() - start:.0f} s.")


def package_unless_current(*, quick: bool) -> None:
    """Package, unless dist/ was made from exactly the files that are checked out."""
    head = commit()
    is_clean = head != "unknown" and not head.endswith("-dirty")
    accepted = (head, head + QUICK) if quick else (head,)
    if not (is_clean and COMMIT.exists() and COMMIT.read_text(encoding="utf-8") in accepted):
        package(quick=quick)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="put few kernels into the packs; `publish` refuses these")
    package(quick=parser.parse_args().quick)


if __name__ == "__main__":
    run_task(main)
