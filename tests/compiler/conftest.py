import importlib.util
import itertools
import sys
import textwrap

import pytest

from flydsl.compiler import cache
from flydsl.runtime import Executable
from runtime.conftest import idle_hip, use_hip  # noqa: F401 (fixtures)
from support import stand_in

_NUMBERS = itertools.count()
HEADING = "import numpy as np\nimport flydsl.compiler as flyc\nimport flydsl.expr as fx\n"


@pytest.fixture
def module(tmp_path, monkeypatch):
    """`module(text)` writes a file in a folder of its own, and imports it."""

    def load(*texts, name=None):
        name = name or f"written_{next(_NUMBERS)}"
        path = tmp_path / name / f"{name}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(HEADING + "\n".join(map(textwrap.dedent, texts)), encoding="utf-8")
        loaded = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))
        monkeypatch.setitem(sys.modules, name, loaded)
        exec(compile(path.read_text(encoding="utf-8"), str(path), "exec"), vars(loaded))
        return loaded

    return load


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FLYDSL_RUNTIME_CACHE_DIR", str(tmp_path / "cache"))
    cache.clear()
    return cache.directory()


@pytest.fixture
def idle_gpu(use_hip, idle_hip):  # noqa: F811
    """A GPU that runs nothing. The list collects its launches."""
    use_hip(idle_hip)
    with stand_in.observed(idle_hip, 0) as launches:
        yield launches


@pytest.fixture
def long_calls(monkeypatch):
    """Collects the calls that Python had to run, because the runtime library did not take them."""
    calls, run = [], Executable.run
    monkeypatch.setattr(Executable, "run", lambda *arguments: (calls.append(list(arguments[2])), run(*arguments))[1])
    return calls
