"""Package this commit again in another folder, from nothing, and compare the result with dist/."""

import argparse
import filecmp
import tempfile
from pathlib import Path

from rattler.package_streaming import extract

import package
import release
from common import DIST, ROOT, TaskError, commit, pixi, run, run_task, without_outer_pixi

# conda-build writes the time, its own folders and unordered sets into these. None of them is installed.
NOTES_OF_THE_BUILD = (
    "info/index.json",
    "info/about.json",
    "info/recipe/meta.yaml",
    "info/recipe/conda_build_config.yaml",
)


def different_files(first: Path, second: Path) -> list[str]:
    names = {file.relative_to(root) for root in (first, second) for file in root.rglob("*") if file.is_file()}
    _, unequal, unmatched = filecmp.cmpfiles(first, second, [name.as_posix() for name in names], shallow=False)
    return sorted(unequal + unmatched)


def compare(other: Path, scratch: Path) -> list[str]:
    """Return what differs between dist/ and `other`, leaving out conda-build's notes."""
    faults = different_files(release.WHEELS, other / "wheels")
    for built in release.read(DIST).packages:
        twins = [scratch / side / built.file.name for side in ("first", "second")]
        for dist, twin in zip((DIST, other), twins, strict=True):
            extract(dist / "channel" / built.place, twin)
        names = different_files(*twins)
        print(f"{built.place} differs in: {', '.join(names) or 'no file'}")
        faults += [f"{built.place}: {name}" for name in names if name not in NOTES_OF_THE_BUILD]
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="put few kernels into the packs")
    quick = parser.parse_args().quick
    if commit().endswith("-dirty"):
        raise TaskError("The second build is of a clone, so commit your changes first.")
    package.package_unless_current(quick=quick)
    with tempfile.TemporaryDirectory(prefix="flydsl-again-") as folder:
        clone = Path(folder, "another checkout")
        run("git", "clone", "--quiet", "--config", "advice.detachedHead=false", ROOT, clone)
        is_quick = release.COMMIT.read_text(encoding="utf-8").endswith(release.QUICK)
        task = ["package", "--quick"] if is_quick else ["package"]
        run(pixi(), "run", "--manifest-path", clone / "pixi.toml", *task, env=without_outer_pixi(), cwd=clone)
        if faults := compare(clone / "dist", Path(folder)):
            raise TaskError("\n  ".join(["The two builds differ:", *faults]))
    print("The wheels, and every file that the conda packages install, are the same bytes in both builds.")


if __name__ == "__main__":
    run_task(main)
