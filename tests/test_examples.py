"""Each example checks its own result against NumPy. The demo runs in a task of its own."""

import re
import runpy
from pathlib import Path

import pytest

from flydsl import runtime

EXAMPLES = Path(__file__).parents[1] / "examples"
LISTED = re.findall(r"^\d\. \[(\w+\.py)", (EXAMPLES / "README.md").read_text(encoding="utf-8"), re.MULTILINE)


def test_the_index_lists_every_example():
    assert {*LISTED, "gemm_demo.py", "models_demo.py"} == {path.name for path in EXAMPLES.glob("*.py")}


@pytest.mark.usefixtures("on_gpu")
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "gfx1201"])
@pytest.mark.parametrize("name", LISTED)
def test_an_example_is_right(name, arch, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    with runtime.emulate(arch):
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert capsys.readouterr().out == "right\n"
