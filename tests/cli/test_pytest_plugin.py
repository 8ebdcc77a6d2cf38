"""`pytest --flydsl-targets`."""

import xml.etree.ElementTree as ET

import pytest

from support import stand_in

SUITE = """
import os
import pytest
from flydsl.runtime.device import get_rocm_arch

ARCH = get_rocm_arch()  # asked while the module is imported

def test_environment(flydsl_target):
    assert (flydsl_target.arch, os.environ["FLYDSL_EMULATE"], os.environ.get("FLYDSL_SANITIZE")) == (ARCH, "1", "1")

@pytest.mark.skipif(ARCH != "gfx942", reason="needs MFMA")
def test_mfma():
    pass

def test_wave(flydsl_target):
    print("words of the test")
    assert flydsl_target.family.wave_size == 64
"""


def run(folder, source, *options):
    (folder / "test_suite.py").write_text(source, encoding="utf-8")
    plugins = ("-p", "flydsl.emulate.pytest_plugin", "-p", "no:cacheprovider")
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "FLYDSL_SANITIZE": 0}
    done = stand_in.python("-m", "pytest", *plugins, "--junitxml=out.xml", "-ra", *options, cwd=folder, **variables)
    cases = ET.parse(folder / "out.xml").iter("testcase") if (folder / "out.xml").exists() else ()
    return done, {case.get("name"): next((part.tag for part in case), "passed") for case in cases}


@pytest.mark.parametrize("options", [(), ("-p", "xdist", "-n", "1")], ids=["alone", "xdist"])
def test_every_test_runs_once_for_each_target(tmp_path, options):
    done, outcomes = run(tmp_path, SUITE, "--flydsl-targets=gfx942,gfx1100", *options)
    assert outcomes == {
        "test_environment@gfx942": "passed",
        "test_mfma@gfx942": "passed",
        "test_wave@gfx942": "passed",
        "test_environment@gfx1100": "passed",
        "test_mfma@gfx1100": "skipped",
        "test_wave@gfx1100": "failure",
    }
    assert done.returncode == 1
    for words in ("assert 32 == 64", "words of the test", "needs MFMA", "1 failed, 4 passed, 1 skipped"):
        assert words in done.stdout


def test_selection_reaches_the_targets(tmp_path):
    done, outcomes = run(tmp_path, SUITE, "--flydsl-targets=gfx950", "-k", "wave")
    assert (done.returncode, outcomes) == (0, {"test_wave@gfx950": "passed"})


def test_the_checks_can_be_left_off_and_a_failure_can_stop_the_run(tmp_path):
    done, outcomes = run(tmp_path, SUITE, "--flydsl-targets=gfx942,gfx950", "--flydsl-no-checks", "-x")
    assert (done.returncode, outcomes) == (1, {"test_environment@gfx942": "failure"})


@pytest.mark.parametrize(
    ("source", "words"),
    [("import os\ndef test_dies(): os._exit(9)", "pytest ended with status 9"), ("1 / 0", "ZeroDivisionError")],
    ids=["crash", "import"],
)
def test_a_run_that_breaks_is_a_failure(tmp_path, source, words):
    done, _ = run(tmp_path, source, "--flydsl-targets=gfx942")
    assert done.returncode == 1
    assert words in done.stdout


def test_an_unknown_target_lists_the_known_ones(tmp_path):
    done, _ = run(tmp_path, SUITE, "--flydsl-targets=gfx9000")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "unknown GPU target 'gfx9000'. Use one of: gfx908" in done.stderr
