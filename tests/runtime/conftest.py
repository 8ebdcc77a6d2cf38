import pytest

from flydsl.runtime import devices, hip, selection
from support import stand_in


@pytest.fixture
def use_hip(monkeypatch):
    """A function that makes a library this process's HIP until the test ends."""

    def use(path):
        library = hip.HipLibrary(path)
        monkeypatch.setattr(selection._Memory, "selection", selection.Selection((), library, library.device_count()))
        monkeypatch.setattr(devices, "_GPUS", {})
        for name in ("FLYDSL_GPU_ARCH", "ARCH", "FLYDSL_EMULATE", "HSA_OVERRIDE_GFX_VERSION", "FLYDSL_HIP_LIBRARY"):
            monkeypatch.delenv(name, raising=False)
        return devices.gpus()

    return use


@pytest.fixture(scope="session")
def idle_hip(tmp_path_factory):
    """A library with three GPUs that run nothing. With its name, discovery in later tests passes it by."""
    path = tmp_path_factory.mktemp("hip") / ("idle.dll" if stand_in.WINDOWS else "idle.so")
    return stand_in.install(path, ["gfx1100", "gfx1100", "gfx803"])
