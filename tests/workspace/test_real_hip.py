"""The runtime against AMD's own HIP library, which `pixi run test-hip` provides. No GPU is needed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hip_sdk
from common import ROOT, TaskError

LIBRARY = os.environ.get("FLYDSL_TEST_REAL_HIP")
needs_hip = pytest.mark.skipif(LIBRARY is None, reason="needs AMD's HIP library: run `pixi run test-hip`")
windows_only = pytest.mark.skipif(sys.platform != "win32", reason="the HIP SDK's installer is for Windows")


def evaluate(code, **variables):
    """Run `code` in a process of its own, since HIP cannot be unloaded, and return its `answer`."""
    hidden = {"HIP_VISIBLE_DEVICES": "-1", "FLYDSL_HIP_LIBRARY": ""}  # so that a machine with a GPU has none either
    env = {**os.environ, **hidden, **variables}
    script = f"import json\n{code}\nprint(json.dumps(answer))"
    result = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@needs_hip
def test_hip_has_every_function_that_the_runtime_names():
    names = re.findall(r"ROW\([^,]+, (hip\w+)", (ROOT / "src/runtime/hip.h").read_text(encoding="utf-8"))
    assert "hipModuleLaunchKernel" in names
    code = f"import ctypes\nhip = ctypes.CDLL({LIBRARY!r})\n"
    code += f"answer = [name for name in {[*names, 'hipNoSuchThing']} if not hasattr(hip, name)]"
    assert evaluate(code) == ["hipDrvLaunchKernelEx", "hipNoSuchThing"]  # the first is for clusters, which came later


@needs_hip
def test_the_runtime_opens_hip_and_counts_no_device():
    path, version, count = evaluate(
        f"from flydsl.runtime.hip import HipLibrary\nhip = HipLibrary({LIBRARY!r})\n"
        "answer = str(hip.path), hip.version, hip.device_count()"
    )
    assert Path(path).samefile(LIBRARY)
    assert version.startswith("6.4." if sys.platform == "win32" else "6.3.")
    assert count == 0


@needs_hip
def test_discovery_finds_hip_and_passes_it_over_for_having_no_gpu():
    gpus, verdicts = evaluate(
        "from flydsl.runtime import gpus, selection\n"
        "answer = len(gpus()), [(str(v.candidate.path), v.reason) for v in selection.report().verdicts]",
        **({} if sys.platform == "win32" else {"CONDA_PREFIX": str(Path(LIBRARY).parents[1])}),
    )
    assert gpus == 0
    assert len(reasons := [reason for path, reason in verdicts if Path(path).samefile(LIBRARY)]) == 1
    assert "sees no GPU" in reasons[0]


@windows_only
def test_a_missing_installer_is_named(tmp_path):
    with pytest.raises(TaskError, match=r"has no AMD-Software-.*For-HIP\.exe\. Download HIP SDK 6\.4\.2"):
        hip_sdk.install(str(tmp_path))


@windows_only
def test_an_installer_that_amd_did_not_sign_is_not_run(tmp_path):
    (tmp_path / hip_sdk.installer_name()).write_bytes(b"MZ")
    with pytest.raises(TaskError, match="no valid signature of Advanced Micro Devices, so it was not run"):
        hip_sdk.install(str(tmp_path))
