"""Keeps the tests away from the user's cache and settings, and lets them choose where kernels run."""

import os
from pathlib import Path

import pytest

from flydsl import runtime
from flydsl.utils import env

SETTINGS = ("ARCH", "COMPILE_ONLY", "FLYDSL_GPU_ARCH", "FLYDSL_DUMP_IR", "FLYDSL_RUNTIME_ENABLE_CACHE")
MODELS = Path(__file__).resolve().with_name("models")
OF_THE_MACHINE = ("ARCH", "FLYDSL_GPU_ARCH", "FLYDSL_EMULATOR_DEVICES")


collect_ignore = ["support", "cli/autocast_rules.py", "cli/data_parallel.py"]
collect_ignore_glob = ["*/*_cases.py"]  # these too import torch or Triton, and other tests run them
collect_ignore += ["models"]  # they download models, so they run only if named, as `pixi run test-models` does


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the tests that take `run` on this machine's GPUs")


def pytest_configure(config):
    """Hide the machine's GPUs before any test is imported, from child processes too."""
    if config.getoption("--gpu") or models_only(config):
        return
    for name in (*(option.env_var for option in env.hip.options.values()), *OF_THE_MACHINE):
        os.environ.pop(name, None)
    env.runtime.hip_library = "none"


def models_only(config):
    """Those tests run on the GPU that torch has, which may be that of `flydsl emulate`."""
    return all(Path(each.partition("::")[0]).resolve().is_relative_to(MODELS) for each in config.args)


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in SETTINGS:
            patch.delenv(name, raising=False)
        patch.setitem(os.environ, "FLYDSL_RUNTIME_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
        patch.setitem(os.environ, "FLYDSL_AUTOTUNE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "winners"))
        yield


@pytest.fixture
def run(request):
    """`run(launcher, *arguments, arch="gfx942")`: call a launcher with NumPy arrays, on the emulator.

    With `--gpu` it runs on a GPU of that architecture, or on any if the test names none, and copies the arrays back.
    """

    def on_emulator(launcher, *arguments, arch=None):
        with runtime.emulate(arch or "gfx942"):
            launcher(*arguments)

    def on_gpu(launcher, *arguments, arch=None):
        gpu = next((each for each in runtime.gpus() if each.is_supported and arch in (None, each.arch)), None)
        if gpu is None:
            pytest.skip(f"no {arch or 'AMD'} GPU")
        copies = {id(each): runtime.DeviceArray.from_numpy(each, gpu) for each in arguments if hasattr(each, "flags")}
        launcher(*(copies.get(id(each), each) for each in arguments))
        for each in arguments:
            if id(each) in copies and each.flags.writeable:
                each[...] = copies[id(each)].numpy()

    return on_gpu if request.config.getoption("--gpu") else on_emulator
