"""The Python code in the docs runs. The blocks of one page run in order, as one script.

A tutorial's `text` blocks are what its code prints, and its pictures are what its code draws.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from page_code import pages, script_of

ROOT = Path(__file__).parents[1]
OUTPUT = re.compile(r"^```text\n(.*?)^```", re.MULTILINE | re.DOTALL)
ROUGH = re.compile(r"(?<=about )\d+")
VARYING = re.compile(rf"{ROUGH.pattern}|(?<=page\.py:)\d+")  # a line's number depends on how the blocks are pasted
PAGES = {page: page.read_text(encoding="utf-8") for page in pages()}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if script_of(page)],
    ids=lambda page: page.relative_to(ROOT).as_posix().removeprefix("docs/"),
)
def test_the_code_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(script_of(page), encoding="utf-8")
    if "import torch" in script.read_text(encoding="utf-8"):
        pytest.importorskip("torch")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    if page.parent.name == "tutorials":
        check_output(page, done.stdout.replace(f"{tmp_path}{os.sep}", ""))
        check_pictures(page, tmp_path)


def check_output(page, printed):
    """A number after "about" is an estimate, which moves by a few percent with where the arrays lie."""
    shown = "".join(OUTPUT.findall(PAGES[page]))
    assert VARYING.sub("N", printed) == VARYING.sub("N", shown)
    assert [*map(int, ROUGH.findall(printed))] == pytest.approx([*map(int, ROUGH.findall(shown))], rel=0.08)


def check_pictures(page, folder):
    drawn = {each.name: each.read_text(encoding="utf-8") for each in folder.glob("*.svg")}
    assert drawn.keys() == set(re.findall(r"(?m)^!\[.*\]\((.*)\)", PAGES[page]))
    stale = [name for name, text in drawn.items() if page.with_name(name).read_text(encoding="utf-8") != text]
    assert not stale, f"Copy {', '.join(stale)} from {folder} to {page.parent}."


def test_links_lead_to_files():
    prose = {page: re.sub(r"(?s)```.*?```|`[^`\n]*`", "", text) for page, text in PAGES.items()}
    links = [(page, link) for page, text in prose.items() for link in re.findall(r"\]\((?!\w+:)([^)#]+)", text)]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
