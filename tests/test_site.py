"""`pixi run docs` finds each kind of problem, on a small project. It needs the environment `docs`, which has Sphinx."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PYTHON = shutil.which("python", path=ROOT / ".pixi" / "envs" / "docs" / ("" if sys.platform == "win32" else "bin"))
BUILD = """
import json, pathlib
from manual import parts, site
here = pathlib.Path.cwd()
groups = {"Readers": ["good", "bad", "reference", "repository/README"]}
print(json.dumps(site.build(here, here / "out", "toy", groups, [parts.Part("toy")])))
"""
FILES = {
    "README.md": "# Read me\n\nSee [the page](docs/good.md#a-flag---fix) and [the code](toy/__init__.py).",
    "docs/index.md": "# Front",
    "docs/reference.md": "# Reference",
    "docs/good.md": "# Good\n\n## A flag: `--fix`\n\n[Up](../README.md#read-me). `toy.scale` takes `f[0](x)`.",
    "docs/bad.md": "# Bad\n\n[a](gone.md)\n\n[b](good.md#gone)\n\n[c](#gone)\n\n![d](gone.svg)",
    "docs/deep/lost.md": "# Lost",
    "toy/__init__.py": '''"""A toy."""
from __future__ import annotations
import dataclasses
from toy._inner import Size, bare
__all__ = ["Box", "Plain", "LIMIT", "BARE", "bare", "scale"]
LIMIT = 3
"""The most."""
BARE = 4
class _Base:
    def inherited(self): ...
    def overridden(self):
        """What it means."""
class Box(_Base):
    """A box."""
    def __new__(cls, height): ...
    def overridden(self): ...
    def method(self): ...
    def _private(self): ...
    @property
    def width(self): ...
@dataclasses.dataclass
class Plain:
    size: int
def scale(box: Box, size: Size = 2) -> Box:
    """Make it **larger**.

    >>> 1 + 1
    2
    """
''',
    "toy/_inner.py": "Size = int | float\ndef bare(): ...",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if not PYTHON:
        pytest.skip("`pixi run docs` installs Sphinx")
    folder = tmp_path_factory.mktemp("site")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    env = os.environ | {"PYTHONPATH": str(ROOT / "tasks")}
    done = subprocess.run([PYTHON, "-c", BUILD], cwd=folder, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), folder / "out"


def test_each_name_without_a_docstring_is_a_problem(built):
    names = {each.split("`")[1] for each in built[0] if "no docstring" in each}
    assert names == {"toy.BARE", "toy.bare", "toy.Plain", "toy.Box.inherited", "toy.Box.method", "toy.Box.width"}


def test_each_broken_link_and_each_lost_page_is_a_problem(built):
    places = {each.split(": ")[0] for each in built[0] if "no docstring" not in each}
    assert places == {"docs/bad.md:3", "docs/bad.md:5", "docs/bad.md:7", "docs/bad.md:9", "docs/deep/lost.md"}


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("good", 'href="reference/toy.html#toy.scale"'),
        ("good", 'href="repository/README.html#read-me"'),
        ("repository/README", 'href="toy/__init__.py.html"'),
        ("reference/toy", "<strong>larger</strong>"),
        ("reference/toy", "highlight-pycon"),
        ("reference/toy", ">height<"),
        ("reference/toy", 'href="#toy.Box" title="toy.Box"'),
        ("reference/toy", 'href="types.html#toy._inner.Size"'),
    ],
)
def test_the_site_has(built, page, text):
    assert text in (built[1] / f"{page}.html").read_text(encoding="utf-8")
