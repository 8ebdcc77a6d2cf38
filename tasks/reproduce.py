"""Package this commit again in another folder, from nothing, and compare the result with dist/."""

import argparse
import filecmp
import tempfile
from pathlib import Path

from rattler.package_streaming import extract

import release
from common import DIST, ROOT, TaskError, pixi, run, run_task, without_outer_pixi
from publish import check_origin

# conda-build writes the time and its own folders into these. None of them is installed.
NOTES_OF_THE_BUILD = ("info/index.json", "info/about.json", "info/recipe/meta.yaml")


def different_files(first: Path, second: Path) -> list[str]:
    names = {file.relative_to(root) for root in (first, second) for file in root.rglob("*") if file.is_file()}
    _, unequal, unmatched = filecmp.cmpfiles(first, second, [name.as_posix() for name in names], shallow=False)
    return sorted(unequal + unmatched)


def compare(other: Path, scratch: Path) -> list[str]:
    """Return what differs between dist/ and `other`, leaving out conda-build's notes."""
    faults = different_files(release.WHEELS, other / "wheels")
    for package in release.read(DIST).packages:
        twins = [scratch / side / package.file.name for side in ("first", "second")]
        for dist, twin in zip((DIST, other), twins, strict=True):
            extract(dist / "channel" / package.place, twin)
        names = different_files(*twins)
        print(f"{package.place} differs in: {', '.join(names) or 'no file'}")
        faults += [f"{package.place}: {name}" for name in names if name not in NOTES_OF_THE_BUILD]
    return faults


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    check_origin(ROOT)
    with tempfile.TemporaryDirectory(prefix="flydsl-again-") as folder:
        clone = Path(folder, "another checkout")
        run("git", "clone", "--quiet", "--config", "advice.detachedHead=false", ROOT, clone)
        run(pixi(), "run", "--manifest-path", clone / "pixi.toml", "package", env=without_outer_pixi(), cwd=clone)
        if faults := compare(clone / "dist", Path(folder)):
            raise TaskError("\n  ".join(["The two builds differ:", *faults]))
    print("The wheels, and every file that the conda packages install, are the same bytes in both builds.")


if __name__ == "__main__":
    run_task(main)
