"""Regenerate the pins: the end of `pixi.toml`, and the wheel hashes in `envs/`.

`pixi.lock` holds download addresses, so it is not committed. The pins name every file by version and hash instead, and
solve to the same files behind any mirror.
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import rattler

from common import ROOT, TaskError, pixi, run_task, without_outer_pixi

MARKER = "# Pins: `pixi run pin` writes everything below this line.\n"
WHEEL_HASHES = Path("envs", "wheels.sha256")
BOOTSTRAP_REQUIREMENTS = Path("envs", "bootstrap.txt")
NAME_MAP = Path("envs", "conda-pypi-map.json")
PYPI_NAMES = {"pytorch": "torch"}  # the other Python packages have conda's name
SHARED = "shared-pins"  # the feature that holds the conda packages on which the environments agree
# The feature that holds each environment's other pins. Environments that share one are in one solve group.
FEATURES = dict.fromkeys(("default", "minimal", "models", "docs"), "pins") | {
    name: f"{name}-pins" for name in ("peer", "hip", "packaging")
}
SOLVE_INPUTS = ("pixi.toml", NAME_MAP.as_posix(), "pyproject.toml", "recipe/flash_attn/pyproject.toml")


@dataclass(frozen=True, order=True)
class Package:
    """One file of a solved environment. A conda package has a build string, and a wheel has none."""

    name: str
    version: str
    build: str | None
    sha256: str
    url: str

    @property
    def file_name(self) -> str:
        return unquote(urlsplit(self.url).path.rpartition("/")[2])


def read_lock(workspace: Path) -> dict[tuple[str, str], list[Package]]:
    """Return the packages of each (environment, platform) in a workspace's lock file, without our own."""
    solution = {}
    for name, environment in rattler.LockFile.from_path(workspace / "pixi.lock").environments():
        for platform in environment.platforms():
            packages = [
                Package(record.name.normalized, str(record.version), str(record.build), record.sha256.hex(), record.url)
                for record in environment.conda_repodata_records_for_platform(platform) or ()
            ]
            for wheel in environment.pypi_packages_for_platform(platform) or ():
                if "//" in wheel.location:  # our own package is a path
                    packages.append(Package(wheel.name, wheel.version, None, wheel.hashes.sha256.hex(), wheel.location))
            solution[name, platform.name] = packages
    return solution


def _declarations(workspace: Path) -> str:
    """Return the hand-written part of the manifest."""
    return (workspace / "pixi.toml").read_text(encoding="utf-8").partition(MARKER)[0] + MARKER


def _table(heading: str, rows: set[tuple[str, str]]) -> str:
    if len(dict(rows)) != len(rows):
        names = [name for name, _ in rows]
        clashes = sorted({name for name in names if names.count(name) > 1})
        raise TaskError(f"[{heading}] would need two pins for {clashes}. Bound them to one version in pixi.toml.")
    keys = {name: name if re.fullmatch(r"[\w-]+", name) else f'"{name}"' for name, _ in rows}
    return f"\n[{heading}]\n" + "".join(f"{keys[name]} = {value}\n" for name, value in sorted(rows))


def _name_map(workspace: Path) -> str:
    """Give every conda package its name as a wheel, or null. pixi 0.71 and later look up online any that is left out.

    Their `mapping-mode = "replace"` would do the same, but earlier releases refuse it.
    """
    names: dict[str, str | None] = {}
    for _, environment in rattler.LockFile.from_path(workspace / "pixi.lock").environments():
        for records in environment.conda_repodata_records().values():
            for record in records:
                name = record.name.normalized
                is_python = any(need.split()[0] == "python" for need in record.depends)
                names[name] = names.get(name) or (PYPI_NAMES.get(name, name) if is_python else None)
    return json.dumps(names, indent=0, sort_keys=True) + "\n"


def render(workspace: Path) -> dict[Path, str]:
    """Return the text of each pin file, as the workspace's lock file would have it."""
    wheels: set[Package] = set()
    tables: dict[str, set[tuple[str, str]]] = defaultdict(set)
    uses: dict[str, set[tuple[str, str, str]]] = defaultdict(set)  # a conda package's (feature, platform, pin)
    for (environment, platform), packages in read_lock(workspace).items():
        if environment not in FEATURES:
            raise TaskError(f"The environment `{environment}` has no pins. Add it to FEATURES in tasks/pin.py.")
        feature = FEATURES[environment]
        for package in packages:
            if package.build is None:
                overrides = tables[f"feature.{feature}.pypi-options.dependency-overrides"]
                overrides.add((package.name, f'"=={package.version}"'))
                wheels.add(package)
            else:
                pin = f'{{ version = "=={package.version}", build = "{package.build}", sha256 = "{package.sha256}" }}'
                uses[package.name].add((feature, platform, pin))
    # A constraint installs nothing, so each pin is written once, in the widest table where it is true.
    for name, found in uses.items():
        for feature, platform, pin in found:
            if all(other == pin for _, _, other in found):
                table = SHARED
            elif all(other == pin for _, where, other in found if where == platform):
                table = f"{SHARED}.target.{platform}"
            else:
                table = f"{feature}.target.{platform}"
            tables[f"feature.{table}.constraints"].add((name, pin))
    for feature in (SHARED, *FEATURES.values()):
        if not any(heading.startswith(f"feature.{feature}.") for heading in tables):
            tables[f"feature.{feature}"] = set()  # an environment names it, so it must exist
    header = "# Written by `pixi run pin`.\n"
    installers = sorted(wheel for wheel in wheels if wheel.name == "py-rattler")
    requirement = [f"py-rattler=={installers[0].version}", *(f"--hash=sha256:{wheel.sha256}" for wheel in installers)]
    return {
        Path("pixi.toml"): _declarations(workspace) + "".join(_table(name, tables[name]) for name in sorted(tables)),
        NAME_MAP: _name_map(workspace),
        WHEEL_HASHES: header + "".join(f"{wheel.sha256}  {wheel.file_name}\n" for wheel in sorted(wheels)),
        BOOTSTRAP_REQUIREMENTS: header + " \\\n    ".join(requirement) + "\n",
    }


def differences(workspace: Path) -> list[str]:
    """Return the lines in which a workspace's pins and its lock file disagree."""
    found = []
    for path, text in render(workspace).items():
        pinned, solved = (workspace / path).read_text(encoding="utf-8").splitlines(), text.splitlines()
        if pinned != solved:
            found.append(f"{path.as_posix()}:")
            found += [f"  pinned: {line}" for line in pinned if line not in solved]
            found += [f"  solved: {line}" for line in solved if line not in pinned]
    return found


def pinned() -> dict[tuple[str, str], list[Package]]:
    """Return this workspace's solution, having made sure that it is the pinned one."""
    if not (ROOT / "pixi.lock").exists():
        solve(ROOT)
    if found := differences(ROOT):
        raise TaskError("\n".join(["pixi.lock differs from the pins. Delete it, or run `pixi run pin`.", *found]))
    return read_lock(ROOT)


def copy_workspace(destination: Path) -> None:
    """Copy the pins and what a solve reads, but no lock file."""
    for name in (*SOLVE_INPUTS, WHEEL_HASHES, BOOTSTRAP_REQUIREMENTS):
        if (ROOT / name).exists():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, destination / name)


def solve(workspace: Path) -> None:
    """Bring the workspace's lock file up to date with its manifest."""
    env = without_outer_pixi()
    command = [pixi(), "lock", "--manifest-path", str(workspace / "pixi.toml")]
    result = subprocess.run(command, env=env, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if result.returncode:
        raise TaskError(f"The workspace does not solve:\n{result.stderr}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--upgrade", action="store_true", help="take the newest versions, instead of keeping these")
    upgrade = parser.parse_args().upgrade
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        copy_workspace(scratch)
        empty_features = "".join(f"\n[feature.{name}]\n" for name in sorted({SHARED, *FEATURES.values()}))
        (scratch / "pixi.toml").write_text(_declarations(ROOT) + empty_features, encoding="utf-8")
        if not upgrade and (ROOT / "pixi.lock").exists():
            shutil.copyfile(ROOT / "pixi.lock", scratch / "pixi.lock")
        solve(scratch)
        for path, text in render(scratch).items():
            (ROOT / path).write_text(text, encoding="utf-8", newline="\n")
        shutil.copyfile(scratch / "pixi.lock", ROOT / "pixi.lock")
    solve(ROOT)
    if found := differences(ROOT):
        raise TaskError("\n".join(["The new pins do not solve to themselves.", *found]))
    print(f"Pinned {len({package for packages in read_lock(ROOT).values() for package in packages})} files.")


if __name__ == "__main__":
    run_task(main)
