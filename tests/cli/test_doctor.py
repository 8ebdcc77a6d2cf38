"""`flydsl doctor`."""

import json

import pytest

from flydsl.runtime import native
from support import stand_in
from support.stand_in import NAME, WINDOWS, install

# Only the libraries that a test names are found, whatever this machine has.
DOCTOR = """
import os, sys
from flydsl import cli
from flydsl.runtime import discovery, native
if discovery.is_turned_off():
    del os.environ["FLYDSL_HIP_LIBRARY"]
sources = discovery._sources
discovery._sources = lambda: (each for each in sources() if each[0] in ("FLYDSL_HIP_LIBRARY", "HIP_PATH", "ROCM_PATH"))
{}
sys.exit(cli.main(["doctor", *sys.argv[1:]]))
"""
NO_TRIALS = "from flydsl.cli import checks; checks.Examination.trials = lambda self: []"


def doctor(before="", **variables):
    """Return the exit status, the report, and its problems as lines of text."""
    done = stand_in.python("-c", DOCTOR.format(before), "--json", **variables)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert report["ok"] == (done.returncode == 0)
    assert all(problem["cure"] for problem in report["problems"])
    return done.returncode, report, ["{severity}: {text} {cure}".format(**problem) for problem in report["problems"]]


def sdk(root, *gpus, **options):
    install(root / ("bin" if WINDOWS else "lib") / NAME, gpus, **options)
    return root


def test_no_gpu_is_not_broken_and_any_console_will_do(tmp_path):
    variables = {"FLYDSL_RUNTIME_CACHE_DIR": tmp_path / "缓存", "PYTHONIOENCODING": "cp1252"}
    done = stand_in.python("-c", DOCTOR.format(""), **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    for words in (
        "MLIR, LLVM and lld from",
        "0 entries",
        "\\u7f13\\u5b58",
        "on the emulated gfx942: compiled and ran a kernel; its 1000 results are right",
        "note: There is no HIP library",
        "flydsl works.",
    ):
        assert words in done.stdout


def test_every_gpu_runs_the_kernel():
    status, report, problems = doctor(
        FLYDSL_HIP_LIBRARY=native.library_path("emulator"), FLYDSL_EMULATOR_DEVICES="gfx1036,gfx1201"
    )
    assert status == 0
    assert [(row["index"], row["target_id"][:7]) for row in report["devices"]] == [
        (0, "gfx1036"),
        (1, "gfx1201"),
        (None, "gfx1036"),
    ]
    assert [row["passed"] for row in report["trials"]] == [True] * 3
    assert "The GPUs differ in architecture" in problems[0]


def test_wrong_results_are_broken_and_every_candidate_has_its_reason(tmp_path):
    status, report, problems = doctor(
        HIP_PATH=sdk(tmp_path / "new"), ROCM_PATH=sdk(tmp_path / "old", "gfx1100", "gfx803")
    )
    assert [(row["source"], row["taken"], row["reason"]) for row in report["hip"]] == [
        ("HIP_PATH", False, "it sees no GPU"),
        ("ROCM_PATH", True, "it sees 2 GPUs"),
    ]
    assert status == 1
    assert "warning: GPU 1 (Stand-in, gfx803) is not supported" in problems[0]
    assert "error: The trial on GPU 0 (Stand-in, gfx1100) failed: 1000 of 1000 results are wrong" in problems[-1]


def test_the_only_gpu_is_not_to_be_hidden(tmp_path):
    _, _, (problem, *_) = doctor(NO_TRIALS, ROCM_PATH=sdk(tmp_path, "gfx803"))
    assert "gfx803) is not supported" in problem
    assert "kernels run only on the emulator" in problem
    assert "HIP_VISIBLE_DEVICES" not in problem


@pytest.mark.parametrize(
    ("library", "variables", "status", "words"),
    [
        ({"version": (5, 7)}, {}, 1, "is HIP 5.7, but HIP 6.1 or later is needed"),
        ({}, {"HIP_VISIBLE_DEVICES": "7"}, 0, "Unset HIP_VISIBLE_DEVICES"),
        ({}, {"FLYDSL_HIP_LIBRARY": "nowhere"}, 1, "nowhere is not the absolute path of a file"),
        ({}, {"FLYDSL_GPU_ARCH": "gfx7"}, 1, "Correct FLYDSL_GPU_ARCH"),
    ],
    ids=["old", "masked", "override", "target"],
)
def test_a_problem_comes_with_its_cure(tmp_path, library, variables, status, words):
    outcome, _, problems = doctor(NO_TRIALS, HIP_PATH=sdk(tmp_path, **library), **variables)
    assert outcome == status
    assert any(words in problem for problem in problems), problems


def test_missing_libraries_are_broken(tmp_path):
    status, _, problems = doctor(f"native.FOLDER = type(native.FOLDER)({str(tmp_path)!r})")
    assert status == 1
    assert "is missing. Run `pixi run build`" in problems[0]


def test_a_comgr_that_cannot_load_is_named(tmp_path):
    (library,) = sdk(tmp_path).rglob(NAME)
    comgr = library.with_name("amd_comgr_9.dll" if WINDOWS else "libamd_comgr.so.9")
    with library.open("ab") as file:
        file.write(comgr.name.encode())
    for contents in (None, b"damaged", library.read_bytes()):
        if contents:
            comgr.write_bytes(contents)
        status, _, problems = doctor(NO_TRIALS, HIP_PATH=tmp_path)
        is_broken = contents in (None, b"damaged")
        assert status == is_broken
        assert ("cannot load its compiler, comgr" in problems[0] and comgr.name in problems[0]) == is_broken
