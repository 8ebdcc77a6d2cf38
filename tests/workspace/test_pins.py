"""The pins name every file that the workspace installs, and nothing but the pins decides a solve."""

import json
import re
import shutil
import subprocess

import pytest
import tomllib

from common import ROOT, TaskError, find_pixi

pytest.importorskip("rattler", reason="py-rattler does not load under Wine 8", exc_type=ImportError)
import pin

needs_pixi = pytest.mark.skipif(find_pixi() is None, reason="solving needs pixi: run this through `pixi run test`")


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(encoding="utf-8"), count=1, flags=re.MULTILINE)
    assert count == 1
    path.write_text(text, encoding="utf-8", newline="\n")


@pytest.fixture
def unsolved(tmp_path):
    pin.copy_workspace(tmp_path)
    return tmp_path


@pytest.fixture
def solved(unsolved):
    shutil.copyfile(ROOT / "pixi.lock", unsolved / "pixi.lock")
    return unsolved


@pytest.mark.parametrize(("package", "project"), [("flydsl", "."), ("flash_attn", "recipe/flash_attn")])
def test_a_package_and_its_metadata_give_one_version(package, project):
    version = tomllib.loads((ROOT / project / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    assert f'__version__ = "{version}"' in (ROOT / "python" / package / "__init__.py").read_text(encoding="utf-8")


def test_the_lock_in_use_equals_the_pins():
    assert pin.differences(ROOT) == []


@needs_pixi
def test_a_fresh_solve_equals_the_pins(unsolved):
    pin.solve(unsolved)
    assert pin.differences(unsolved) == []
    # To learn dynamic metadata, the solves for two platforms would install one Python at once, and collide.
    assert not list(unsolved.glob(".pixi/*envs/*/conda-meta/*.json"))
    solution = pin.read_lock(unsolved)
    for platform, compiler in (("linux-64", "gxx_linux-64"), ("win-64", "ziglang")):
        names = {package.name for package in solution["default", platform]}
        assert {"python", "iree-base-compiler", "cmake", "ninja", "pytest", compiler} <= names


@needs_pixi
def test_a_changed_conda_hash_does_not_solve(unsolved):
    edit(unsolved / "pixi.toml", r'^(ucrt = .*sha256 = ")\w{8}', r"\g<1>00000000")
    # Which environment and package the solver blames varies, and with that where its lines break.
    with pytest.raises(TaskError, match=r"(?s)win-\W*64.*Cannot\W+solve"):
        pin.solve(unsolved)


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "package"),
    [
        ("envs/wheels.sha256", r"^\w{8}(\w+  iree.*win_amd64)", r"00000000\1", "iree_base_compiler"),
        ("envs/wheels.sha256", r"^\w{8}(\w+  iree.*manylinux)", r"00000000\1", "iree_base_compiler"),
        ("pixi.toml", r'^(ucrt = .*sha256 = ")\w{8}', r"\g<1>00000000", "ucrt"),
        ("pixi.toml", r"^gxx_impl_linux-64 = .*\n", "", "gxx_impl_linux-64"),
        ("pixi.toml", r'^msgpack = "==.*', 'msgpack = "==1.0.0"', "msgpack"),
    ],
    ids=["windows wheel hash", "linux wheel hash", "conda hash", "missing pin", "wheel version"],
)
def test_a_changed_pin_is_noticed(solved, file, pattern, replacement, package):
    edit(solved / file, pattern, replacement)
    heading, *lines = pin.differences(solved)
    assert heading == f"{file}:"
    assert lines
    assert all(package in line for line in lines)


def test_no_release_of_pixi_needs_the_online_name_map_or_warns():
    """0.69 refuses a table for a channel. 0.71 warns of an empty map, and looks up each name that a file lacks."""
    manifest = tomllib.loads((ROOT / "pixi.toml").read_text(encoding="utf-8"))
    names = json.loads((ROOT / manifest["workspace"]["conda-pypi-map"]["conda-forge"]).read_text(encoding="utf-8"))
    assert names.keys() == {each.name for packages in pin.read_lock(ROOT).values() for each in packages if each.build}
    assert (names["pytorch"], names["sympy"], names["ucrt"]) == ("torch", "sympy", None)


def test_the_smallest_environment_is_a_part_of_the_default_one():
    solution = pin.read_lock(ROOT)
    for platform in ("linux-64", "win-64"):
        assert set(solution["minimal", platform]) < set(solution["default", platform])
        assert not {"pytorch", "pytest", "clang", "mypy"} & {package.name for package in solution["minimal", platform]}


@pytest.mark.skipif(shutil.which("git") is None or not (ROOT / ".git").exists(), reason="needs git and a clone")
def test_no_committed_file_names_a_download_host():
    urls = {package.url for packages in pin.read_lock(ROOT).values() for package in packages}
    hosts = {url.split("/")[2] for url in urls}
    assert hosts
    patterns = [f"-e//{host}" for host in hosts]
    search = subprocess.run(["git", "grep", "-lF", *patterns], cwd=ROOT, capture_output=True, text=True, check=False)
    assert (search.returncode, search.stdout) == (1, "")
