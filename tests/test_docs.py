"""The Python code in the docs runs. The blocks of one page run in order, as one script."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {page: page.read_text(encoding="utf-8") for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])}


@pytest.mark.parametrize(
    "page",
    [page for page, text in PAGES.items() if BLOCK.search(text)],
    ids=lambda page: page.relative_to(ROOT).as_posix().removeprefix("docs/"),
)
def test_the_code_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n\n".join(BLOCK.findall(PAGES[page])), encoding="utf-8")
    if "import torch" in script.read_text(encoding="utf-8"):
        pytest.importorskip("torch")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr


def test_links_lead_to_files():
    prose = {page: re.sub(r"(?s)```.*?```|`[^`\n]*`", "", text) for page, text in PAGES.items()}
    links = [(page, link) for page, text in prose.items() for link in re.findall(r"\]\((?!\w+:)([^)#]+)", text)]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
