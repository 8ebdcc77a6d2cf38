"""Copies of tests/runtime/stand_in_hip.cpp's library, and processes that see no other HIP."""

import ctypes
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from flydsl.runtime import hip, native

WINDOWS = sys.platform == "win32"
NAME = "amdhip64_7.dll" if WINDOWS else "libamdhip64.so.7"
CRASH = -1  # as `init`

_TESTS = Path(__file__).resolve().parents[1]
_BUILT = _TESTS.parent / "build" / "test-libraries" / ("stand_in_hip.dll" if WINDOWS else "stand_in_hip.so")
_MARK = b"stand-in settings:"
_AMBIENT = re.compile(
    r"(HIP|HSA|ROCM|ROCR|CUDA)_\w+|FLYDSL_(HIP_LIBRARY|GPU_ARCH|EMULATE)|ARCH|COMPILE_ONLY|CONDA_PREFIX"
)


def install(path, gpus=("gfx1100",), *, version=(7, 1), init=0, without=None):
    """Write a loadable HIP library that sees `gpus`, whose hipInit returns `init`, and that may lack one function."""
    if not _BUILT.is_file():
        pytest.fail(f"{_BUILT} is missing: run `pixi run build`")
    image = bytearray(_BUILT.read_bytes())
    settings = " ".join([str(version[0] * 10**7 + version[1] * 10**5), str(init), *gpus]).encode() + b"\0"
    start = image.index(_MARK) + len(_MARK)
    image[start : start + len(settings)] = settings
    if without:
        image = image.replace(f"{without}\0".encode(), f"{without[:-1]}_\0".encode())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(image)
    return path


def emulator_copy(path, gpus):
    """Copy the emulator to `path`, plus its suffix, and start it as a HIP library that sees `gpus`."""
    original = native.library_path("emulator")
    path = shutil.copy(original, path.with_suffix(original.suffix))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLYDSL_EMULATOR_DEVICES", gpus)
        for mask in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
            patch.delenv(mask, raising=False)
        hip.HipLibrary(path).device_count()
    return path


def environment(**variables):
    """Our environment, less what tells of this machine's GPUs. To have HIP searched for, empty FLYDSL_HIP_LIBRARY."""
    kept = {name: value for name, value in os.environ.items() if not _AMBIENT.fullmatch(name)}
    kept |= {"PYTHONIOENCODING": "utf-8", "FLYDSL_HIP_LIBRARY": "none"}
    return {**kept, **{name: str(value) for name, value in variables.items()}}


def python(*arguments, cwd=None, **variables):
    """Run Python to its end, and return the finished process."""
    platform.uname()  # under Wine this starts a desktop process, which must not be the child's and hold its pipes
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=environment(**variables),
        cwd=cwd,
        input="",
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=300,
        check=False,
    )


def evaluate(*parts, cwd=None, **variables):
    """Run pieces of code in a process of their own, since HIP cannot be unloaded, and return their `answer`."""
    lines = [f"import json, sys; sys.path.append({str(_TESTS)!r})", *map(textwrap.dedent, parts)]
    done = python("-c", "\n".join([*lines, "print(json.dumps(answer, default=str))"]), cwd=cwd, **variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


class Seen(NamedTuple):
    device: int
    grid: tuple
    block: tuple
    lds: int
    stream: int
    arguments: tuple


@contextmanager
def observed(path, argument_count):
    """Collect the launches that reach the library at `path`. Each has so many arguments, all of 64 bits."""
    launches = []
    words = ctypes.POINTER(ctypes.POINTER(ctypes.c_uint64))

    @ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(ctypes.c_uint), ctypes.c_uint64, words)
    def observe(device, sizes, stream, arguments):
        values = tuple(arguments[index][0] for index in range(argument_count))
        launches.append(Seen(device, tuple(sizes[:3]), tuple(sizes[3:6]), sizes[6], stream, values))

    library = ctypes.CDLL(str(path))
    library.standInObserve(observe)
    try:
        yield launches
    finally:
        library.standInObserve(None)
