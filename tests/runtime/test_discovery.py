"""Finding HIP, on folder trees that imitate each kind of installation and hold loadable libraries."""

import os

import pytest

from support import path_limit, stand_in
from support.stand_in import CRASH, NAME, WINDOWS, install

LIB = "bin" if WINDOWS else "lib"
windows_only = pytest.mark.skipif(not WINDOWS, reason="a habit of Windows")
linux_only = pytest.mark.skipif(WINDOWS, reason="a habit of Linux")

REPORT = """
    try:
        gpus, error = [gpu.target_id for gpu in runtime.gpus()], None
    except runtime.DeviceError as problem:
        gpus, error = None, str(problem)
    found = selection.report()
    answer = {
        "gpus": gpus,
        "error": error,
        "taken": found.library and found.library.path,
        "version": found.library and found.library.version,
        "paths": [verdict.candidate.path for verdict in found.verdicts],
        "sources": [verdict.candidate.source for verdict in found.verdicts],
        "reasons": [verdict.reason for verdict in found.verdicts],
        "loaded": discovery.loaded(),
    }
"""


def named(major):
    return f"amdhip64_{major}.dll" if WINDOWS else f"libamdhip64.so.{major}"


class Machine:
    """A folder that takes the place of every root that discovery knows."""

    def __init__(self, root):
        self.root = root
        self.packages = root / "python" / "site-packages"
        self.prefix = root / "python"
        self.system = root / ("Windows/System32" if WINDOWS else "usr/lib/x86_64-linux-gnu")

    def sdk(self, release, name=NAME):
        return self.root / (f"Programs/AMD/ROCm/{release}" if WINDOWS else f"opt/rocm-{release}") / LIB / name

    def run(self, *code, cwd=None, **variables):
        # Python itself needs the real roots to start, so they are replaced only afterwards.
        setup = f"""
            import ctypes, os, pathlib, subprocess
            from flydsl import runtime
            from flydsl.runtime import discovery, selection
            root = discovery.SYSTEM_ROOT = pathlib.Path({str(self.root)!r})
            os.environ.update(PROGRAMFILES=str(root / "Programs"), SYSTEMROOT=str(root / "Windows"))
            sys.prefix = {str(self.prefix)!r}
            sys.path[:] = [entry for entry in sys.path if not entry.endswith("-packages")] + [{str(self.packages)!r}]
        """
        return stand_in.evaluate(
            setup, *code, cwd=cwd, **{"LD_LIBRARY_PATH": "", "FLYDSL_HIP_LIBRARY": "", **variables}
        )

    def report(self, before="", **options):
        return self.run(before, REPORT, **options)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve() / "Zoë's 机器")


def texts(*paths):
    return list(map(str, paths))


def test_no_hip_is_no_error(machine):
    found = machine.report()
    assert (found["gpus"], found["error"], found["paths"]) == ([], None, [])


def test_importing_loads_no_library(machine):
    install(machine.system / NAME, init=CRASH)
    code = """
        import flydsl.runtime.device
        from flydsl.runtime import native
        answer = native.library.cache_info().currsize, selection._Memory.selection
    """
    assert machine.run(code) == [0, None]


def test_the_order_of_all_places(machine):
    root = machine.root
    places = {
        "FLYDSL_HIP_LIBRARY": root / "mine" / ("any name.dll" if WINDOWS else "any name.so"),
        "already loaded": root / "loaded" / NAME,
        "the rocm_sdk wheels": machine.packages / "_rocm_sdk_core" / LIB / NAME,
        "PyTorch's folder": machine.packages / "torch/lib" / ("amdhip64.dll" if WINDOWS else "libamdhip64.so"),
        "the conda prefix": root / "conda" / ("Library/bin" if WINDOWS else "lib") / NAME,
        **{name: root / name / LIB / NAME for name in ("HIP_PATH", "HIP_PATH_100", "HIP_PATH_64", "ROCM_PATH")},
        "an installed HIP SDK" if WINDOWS else "an installed ROCm": machine.sdk("7.1"),
        "the display driver" if WINDOWS else "the system's libraries": machine.system / NAME,
    }
    for path in places.values():
        install(path)
    found = machine.report(
        f"ctypes.CDLL({str(places['already loaded'])!r})",
        FLYDSL_HIP_LIBRARY=places["FLYDSL_HIP_LIBRARY"],
        CONDA_PREFIX=root / "conda",
        **{name: f"{root / name}{os.sep}" for name in places if "_PATH" in name},
    )
    assert list(zip(found["sources"], found["paths"], strict=True)) == [(s, str(p)) for s, p in places.items()]
    assert found["taken"] == str(places["FLYDSL_HIP_LIBRARY"])
    assert set(found["reasons"][1:]) == {"not tried: an earlier one was taken"}


INSTALLS = {
    "wheels": f"python/site-packages/_rocm_sdk_core_gfx110X/{LIB}/{NAME}",
    "torch": f"python/site-packages/torch/lib/{NAME}",
    **(
        {
            "conda": f"python/Library/bin/{NAME}",
            "sdk": "Programs/AMD/ROCm/6.4/bin/amdhip64_6.dll",
            "driver in capitals": "Windows/System32/AMDHIP64_7.DLL",
            "a later major version": "Windows/System32/amdhip64_12.dll",
        }
        if WINDOWS
        else {
            "conda": f"python/lib/{NAME}",
            "selected": f"opt/rocm/lib/{NAME}",
            "core": f"opt/rocm/core-7.10/lib/{NAME}",
            "a later major version": "usr/lib64/libamdhip64.so.12",
        }
    ),
}


@pytest.mark.parametrize("place", INSTALLS.values(), ids=INSTALLS)
def test_each_kind_of_installation_is_loaded(machine, place):
    path = install(machine.root / place, ["gfx1201"], version=(6, 4))
    found = machine.report()
    assert (found["gpus"], found["version"]) == (["gfx1201"], "6.4.0")
    assert found["loaded"] == [found["taken"]] == [str(path)]


def test_versions_compare_as_numbers(machine):
    paths = [machine.sdk(release) for release in ("10.0", "7.10", "7.2")]
    paths += [machine.system / named(major) for major in (10, 7)]
    for path in paths:
        install(path)
    assert machine.report()["paths"] == texts(*paths)


def test_the_working_directory_is_never_searched(machine):
    here = machine.root / "here"
    for folder in (".", LIB, f"sdk/{LIB}", "torch/lib", f"_rocm_sdk_core/{LIB}"):
        install(here / folder / NAME)
    relative = {"HIP_PATH": "sdk", "ROCM_PATH": ".", "CONDA_PREFIX": "sdk", "LD_LIBRARY_PATH": f".{os.pathsep}"}
    found = machine.report("sys.path.insert(0, os.getcwd())", cwd=here, **relative)
    assert found["paths"] == found["loaded"] == []


def test_unusable_candidates_give_way_and_are_never_loaded_here(machine):
    install(machine.sdk("7.6"), [])
    install(machine.sdk("7.5"), init=CRASH)
    install(machine.sdk("7.4"), init=35)
    install(machine.sdk("7.3"), version=(5, 7))
    install(machine.sdk("7.2"), without="hipEventRecord")
    install(machine.sdk("7.1")).write_bytes(b"not a library")
    good = install(machine.sdk("6.4"), ["gfx1030"])
    found = machine.report()
    expected = [
        "it sees no GPU",
        "ended the process that tried it, with status 77",
        "starting HIP failed with hipErrorOfTheStandIn (35)",
        "is HIP 5.7, but HIP 6.1 or later is needed",
        "lacks functions of HIP: hipEventRecord",
        "cannot load",
        "it sees 1 GPU",
    ]
    for words, reason in zip(expected, found["reasons"], strict=True):
        assert words in reason
    assert (found["gpus"], found["loaded"]) == (["gfx1030"], [str(good)])


def test_a_loaded_copy_never_gives_way(machine):
    blind = install(machine.root / "loaded" / NAME, [])
    install(machine.system / NAME)
    found = machine.report(f"ctypes.CDLL({str(blind)!r})")
    assert (found["gpus"], found["loaded"]) == ([], [str(blind)])
    assert "two do not mix" in found["reasons"][1]


def test_torchs_copy_never_gives_way(machine):
    install(machine.packages / "torch/lib" / NAME, [])
    install(machine.system / NAME)
    found = machine.report()
    assert found["gpus"] == []
    assert "PyTorch has its own copy" in found["reasons"][1]


def test_a_copy_that_is_loaded_later_is_taken_up(machine):
    late = install(machine.root / "late" / NAME)
    found = machine.report(f"assert runtime.gpus() == []; ctypes.CDLL({str(late)!r})")
    assert (found["gpus"], found["taken"]) == (["gfx1100"], str(late))


def test_a_second_copy_beside_torchs_is_refused(machine):
    torchs, other = install(machine.packages / "torch/lib" / NAME), install(machine.root / "other" / NAME)
    code = f"""
        ctypes.CDLL({str(torchs)!r})
        try:
            selection.require_torchs_copy()
        except runtime.DeviceError as error:
            answer = str(error)
    """
    assert f"PyTorch uses {torchs}, but flydsl has loaded {other}" in machine.run(code, FLYDSL_HIP_LIBRARY=other)


@pytest.mark.parametrize("kind", ["missing", "relative", "not HIP"])
def test_a_bad_override_is_an_error_and_nothing_stands_in(machine, kind):
    install(machine.system / NAME)
    impostor = install(machine.root / "impostor" / NAME, without="hipRuntimeGetVersion")
    value = {"missing": machine.root / NAME, "relative": NAME, "not HIP": impostor}[kind]
    found = machine.report(cwd=machine.system, FLYDSL_HIP_LIBRARY=value)
    assert found["error"].startswith(f"FLYDSL_HIP_LIBRARY cannot be used: {value} is not")
    assert found["taken"] is None


def test_none_hides_every_library(machine):
    install(machine.system / NAME)
    found = machine.report(FLYDSL_HIP_LIBRARY="None")
    assert (found["gpus"], found["paths"], found["loaded"]) == ([], [], [])


def test_one_file_with_two_names_is_one_candidate(machine):
    first = install(machine.sdk("7.1"), [])
    machine.system.mkdir(parents=True)
    os.link(first, machine.system / NAME)
    assert machine.report()["paths"] == [str(first)]


def test_the_selection_is_made_once_among_threads(machine):
    install(machine.system / NAME)
    code = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(8) as pool:
            answer = len({(id(selection.report()), id(gpu)) for gpu, in pool.map(lambda _: runtime.gpus(), range(8))})
    """
    assert machine.run(code) == 1


def test_a_path_past_260_characters(machine):
    path = install(path_limit.deep_folder(machine.root) / LIB / NAME)
    assert machine.report(HIP_PATH=path.parents[1])["taken"] == str(path)


@windows_only
def test_a_quoted_variable_with_forward_slashes(machine):
    path = install(machine.root / "sdk" / LIB / NAME)
    assert machine.report(HIP_PATH=f'"{path.parents[1].as_posix()}/"')["taken"] == str(path)


@linux_only
def test_the_file_that_was_really_loaded_is_reported(machine):
    real = install(machine.root / "real" / "libamdhip64.so.7.1.70100")
    link = machine.root / NAME
    link.symlink_to(real)
    assert machine.report(f"ctypes.CDLL({str(real)!r})", FLYDSL_HIP_LIBRARY=link)["taken"] == str(real)
