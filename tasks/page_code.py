"""The Python code of the manual. The blocks of one page make one script."""

import re
from pathlib import Path

from common import ROOT

_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def pages() -> list[Path]:
    return sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def script_of(page: Path) -> str:
    """Return a page's blocks, each on the lines that it has in the page. It is empty if there is none."""
    text, script = page.read_text(encoding="utf-8"), ""
    for block in _BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script
