"""`flydsl emulate`."""

import importlib.util
import json
import os
import re
from pathlib import Path

import pytest

from support import stand_in

SHOW = """
import json, os, sys
from flydsl.runtime import devices
state = [str(devices.choose([])), os.environ.get("FLYDSL_SANITIZE"), "torch" in sys.modules]
print(json.dumps([__name__, sys.argv[1:], *state]))
sys.exit(3 if devices.default_arch() == "gfx1100" else 0)
"""


def emulate(*words, **options):
    return stand_in.python("-m", "flydsl", "emulate", *words, **{"FLYDSL_SANITIZE": 0, **options})


@pytest.mark.parametrize("program", [["show é.py"], ["-m", "show é"], ["-c", SHOW]], ids=["script", "module", "code"])
def test_a_program_gets_its_arguments_and_gives_its_status(tmp_path, program):
    (tmp_path / "show é.py").write_text(SHOW, encoding="utf-8")
    arguments = ["-m", "a b", "--arch", "--", "-h"]
    done = emulate("--arch", "gfx1100", "--sanitize", *program, *arguments, cwd=tmp_path)
    assert json.loads(done.stdout) == ["__main__", arguments, "the emulated gfx1100", "1", False]
    assert done.returncode == 3


def test_a_real_gpu_is_left_alone(tmp_path):
    library = stand_in.install(tmp_path / stand_in.NAME, init=stand_in.CRASH)
    done = emulate("-c", SHOW, FLYDSL_HIP_LIBRARY=library, FLYDSL_GPU_ARCH="gfx1201")
    assert (done.returncode, json.loads(done.stdout)[2:4]) == (0, ["the emulated gfx1201", "0"])


def test_several_architectures_run_in_turn():
    done = emulate("--arch", "gfx1100,gfx90a", "-c", SHOW)
    assert [json.loads(line)[2] for line in done.stdout.splitlines()] == ["the emulated gfx1100", "the emulated gfx90a"]
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "flydsl: failed on gfx1100")


def test_a_sitecustomize_of_the_users_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = 7", encoding="utf-8")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    assert emulate("-c", "import sitecustomize; print(sitecustomize.MINE)", PYTHONPATH=path).stdout.strip() == "7"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name a script"),
        (["--arch", "gfx1", "x.py"], "unknown GPU target 'gfx1'. Use one of: gfx908"),
        (["--gpus", "0", "x.py"], "give a number from 1 to 64"),
        (["no such file.py"], "no such file.py"),
    ],
)
def test_mistakes(words, message):
    done = emulate(*words)
    assert done.returncode == 2
    assert message in done.stderr


READS = """\
import numpy as np
import flydsl.compiler as flyc
import flydsl.expr as fx

@flyc.kernel
def shift(x: fx.Tensor, y: fx.Tensor):
    y[fx.thread_idx.x] = x[fx.thread_idx.x + 1]

@flyc.jit
def launch(x: fx.Tensor, y: fx.Tensor, n: fx.Int32):
    shift(x, y).launch(grid=(1, 1, 1), block=(n, 1, 1))

def test_shift():
    for n in (10, 10, 64):  # the last reads one element too many
        launch(np.zeros(64, np.float32), np.zeros(64, np.float32), n)
"""


def test_a_profile_is_printed_for_each_distinct_launch(tmp_path):
    (tmp_path / "reads.py").write_text(f"{READS}\ntest_shift()", encoding="utf-8")
    done = emulate("--profile", tmp_path / "reads.py")
    assert done.returncode == 0, done.stderr
    assert re.findall(r"global bytes +\d+ read, (\d+) written", done.stderr) == ["40", "256"]


@pytest.mark.parametrize(
    "command",
    [
        ["-m", "flydsl", "emulate", "--sanitize", "-m", "pytest"],
        ["-m", "pytest", "-p", "flydsl.emulate.pytest_plugin", "--flydsl-targets=gfx1201"],
    ],
    ids=["option", "plugin"],
)
def test_the_checks_find_what_a_gpu_would_hide(tmp_path, command):
    (tmp_path / "test_reads.py").write_text(READS, encoding="utf-8")
    done = stand_in.python(*command, cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert done.returncode == 1
    assert re.search(r"KernelFault: .*test_reads\.py:7: in kernel", done.stdout), done.stdout
    assert "`x[64]`" in done.stdout


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs torch")
def test_programs_that_use_torchs_gpu():
    done = emulate(
        "--arch",
        "gfx1100",
        "--gpus=2",
        "-m",
        "pytest",
        "-q",
        "--noconftest",
        "-p",
        "no:cacheprovider",
        *(Path(__file__).with_name(name) for name in ("torch_cases.py", "training_cases.py")),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout
