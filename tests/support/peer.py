"""Run a script under upstream FlyDSL 0.5.0, which cannot share a process with our MLIR bindings."""

import json
import os
import subprocess
from pathlib import Path

import pytest

_DEFAULT = Path(__file__).resolve().parents[2] / ".pixi" / "envs" / "peer" / "bin" / "python"


def peer_python():
    """Return the interpreter that has upstream installed. Without one, skip the test."""
    if chosen := os.environ.get("FLYDSL_PEER_PYTHON"):
        if not Path(chosen).is_file():
            pytest.fail(f"FLYDSL_PEER_PYTHON is {chosen}, which is not a file.")
        return Path(chosen)
    if os.name == "nt":
        pytest.skip("upstream FlyDSL runs only on Linux")
    if not _DEFAULT.is_file():
        pytest.skip("upstream FlyDSL is not installed: run `pixi install -e peer`, or set FLYDSL_PEER_PYTHON")
    return _DEFAULT


def run_peer(script, request, *, env=None):
    """Give `script` the JSON of `request` on its standard input, and return the JSON that it prints."""
    python = peer_python()
    done = subprocess.run(
        [python, "-I", script],  # isolated, so that PYTHONPATH cannot put our package in upstream's place
        input=json.dumps(request),
        env={"ROCM_PATH": str(python.parents[1] / "rocm"), **os.environ, **(env or {})},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if done.returncode:
        pytest.fail(f"{script} ended with status {done.returncode} under upstream:\n{done.stderr[-4000:]}")
    return json.loads(done.stdout)
