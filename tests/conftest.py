"""Keeps the tests away from the user's cache and settings, and lets them choose where kernels run."""

import os
from pathlib import Path

import pytest

from flydsl.targets import TARGETS
from flydsl.utils import env

pytest_plugins = ["support.gpu"]  # `run`, `on_gpu` and --gpu

SETTINGS = ("ARCH", "COMPILE_ONLY", "FLYDSL_GPU_ARCH", "FLYDSL_DUMP_IR", "FLYDSL_RUNTIME_ENABLE_CACHE")
MODELS = Path(__file__).resolve().with_name("models")
OF_THE_MACHINE = ("ARCH", "FLYDSL_GPU_ARCH", "FLYDSL_EMULATOR_DEVICES")


collect_ignore = ["support", "cli/autocast_rules.py", "cli/data_parallel.py"]
collect_ignore_glob = ["*/*_cases.py"]  # these too import torch or Triton, and other tests run them
collect_ignore += ["typecheck"]  # programs for the type checkers, which `pixi run lint` runs
collect_ignore += ["models"]  # they download models, so they run only if named, as `pixi run test-models` does


def pytest_addoption(parser):
    parser.addoption("--only-archs", metavar="LIST", help="leave out the cases whose `arch` is another target")


def pytest_collection_modifyitems(config, items):
    if wanted := config.getoption("--only-archs"):
        others = [arch for arch in TARGETS if arch not in wanted.split(",")]
        left_out = {each for each in items if hasattr(each, "callspec") and each.callspec.params.get("arch") in others}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [each for each in items if each not in left_out]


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
