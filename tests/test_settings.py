"""Environment variables, as people type them."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl.kernels.calling import lookup
from flydsl.runtime import DeviceError, devices, native
from flydsl.utils import env
from support import stand_in

ROOT = Path(__file__).parents[1]
TABLE = {option.env_var: option for option in env.all_options()}
DRESSED = ("{}", " {} ", '"{}"', '"{}" ', "'{}'", "{}\r", '" {}"')
# Files that read a variable for themselves, and why that interprets no value.
READERS = {
    "utils/env.py": "the table",
    "cli/checks.py": "shows values as they were typed",
    "runtime/sanitizer.py": "puts a value back",
    "emulate/startup/sitecustomize.py": "loads nothing unless its variable is set; puts one of torch's back",
    "torch_autoload.py": "loads nothing unless its variable is set",
}


class Switches(env.EnvManager):
    env_prefix = "EXAMPLE"
    fastPath = env.OptBool(description="Be quick")
    tile = env.OptInt(3, min_value=1, max_value=5)
    mode = env.OptStr("Exact", "EXAMPLE_MODE", choices=["Exact", "Rough"])
    sizes = env.OptList([8], element_type=int)


SWITCHES = Switches()


@flyc.kernel
def store_tile(out: fx.Tensor):
    out[0] = SWITCHES.tile


@flyc.jit
def launch(out: fx.Tensor):
    store_tile(out).launch(grid=1, block=1)


def stored():
    out = np.zeros(1, np.int32)
    launch(out)
    return out[0]


def kind(option_class):
    return [name for name, option in TABLE.items() if type(option) is option_class]


def test_only_the_table_reads_variables():
    reading = re.compile(r"getenv\(|environ\.get\(|environ\[[^\]]+\](?! = )")
    files = [path for path in ROOT.glob("python/**/*.py") if reading.search(path.read_text(encoding="utf-8"))]
    found = {path.relative_to(ROOT).as_posix().removeprefix("python/flydsl/") for path in files}
    assert found == READERS.keys()


def test_the_table_has_what_the_libraries_read():
    sources = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.cpp"))
    names = set(re.findall(r'(?:setting|is_on|getenv)\("(\w+)"', sources))
    assert "FLYDSL_EMULATOR_THREADS" in names
    assert names - TABLE.keys() == set()


@pytest.mark.parametrize("name", kind(env.OptBool))
def test_a_switch(name, monkeypatch):
    meanings = {"1": True, "TRUE": True, "Yes": True, "on": True, "0": False, "False": False, "no": False, "OFF": False}
    for word, meaning in (meanings | {"": TABLE[name].default}).items():
        for form in DRESSED:
            monkeypatch.setenv(name, form.format(word))
            assert TABLE[name].read() is meaning
    monkeypatch.setenv(name, "maybe")
    with pytest.raises(ValueError, match=rf"{name} is 'maybe'\. Set it to 1 or 0"):
        TABLE[name].read()


@pytest.mark.parametrize("name", kind(env.OptPath))
def test_a_path(name, monkeypatch, tmp_path):
    for home in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(home, str(tmp_path))
    for start in ("~", "$HOME", "%USERPROFILE%" if stand_in.WINDOWS else "${HOME}", tmp_path):
        for form in DRESSED:
            monkeypatch.setenv(name, form.format(f"{start}/my kernels"))
            assert Path(TABLE[name].read()) == tmp_path / "my kernels"
    monkeypatch.setenv(name, "%NO_SUCH_VARIABLE%/kernels")
    with pytest.raises(ValueError, match=rf"{name} is '%NO_SUCH.*Set it to a full path"):
        TABLE[name].read()


def test_a_list_of_folders(monkeypatch):
    monkeypatch.setenv("FLYDSL_KERNEL_PACKS", os.pathsep.join(['"~/a b"', "", ' "c" ']))
    assert lookup.pack_folders()[:-1] == (Path.home() / "a b", Path("c"))


def test_what_the_command_sets_can_be_typed(monkeypatch, capsys):
    for name, value in {"EMULATE": "true", "EMULATE_GPUS": '"2"', "PROFILE": "On"}.items():
        monkeypatch.setenv(f"FLYDSL_{name}", value)
    monkeypatch.setattr(runtime.reports, "_PRINTED", set())
    assert devices.emulating() and runtime.device.get_rocm_device_count() == 2
    stored()
    assert "store_tile" in capsys.readouterr().err


def test_the_emulator_reads_by_the_same_rules(monkeypatch):
    for name, value in {"EMULATOR_TIMEOUT": '"60"\r', "EMULATOR_THREADS": "'1'", "SANITIZE_RACES": '"Off"'}.items():
        monkeypatch.setenv(f"FLYDSL_{name}", value)
    assert stored() == 3
    monkeypatch.setenv("FLYDSL_SANITIZE_RACES", "maybe")
    with pytest.raises(DeviceError, match="FLYDSL_SANITIZE_RACES must be 1 or 0, not `maybe`"):
        stored()
    shown = stand_in.evaluate(
        "from flydsl import runtime; answer = [gpu.arch for gpu in runtime.gpus()]",
        FLYDSL_HIP_LIBRARY=f'"{native.library_path("emulator")}" ',
        FLYDSL_EMULATOR_DEVICES='"GFX1036, gfx1100"',
    )
    assert shown == ["gfx1036", "gfx1100"]


def test_the_doctor_checks_every_variable():
    typed = {
        "FLYDSL_EMULATE": "y",
        "FLYDSL_EMULATOR_PORTABLE": "2",
        "FLYDSL_SANITISE": "1",
        "HIP_VISIBLE_DEVICES": '"1"',
        "FLYDSL_KERNEL_PACKS": os.pathsep.join([".", "pakcs"]),
        "FLYDSL_AUTOTUNE_CONFIG_DIR": "tuend",
    }
    done = stand_in.python("-m", "flydsl", "doctor", "--json", **typed)
    report = json.loads(done.stdout)
    said = "\n".join("{severity}: {text} {cure}".format(**problem) for problem in report["problems"])
    assert "error: the environment variable FLYDSL_EMULATE is 'y'. Set it to 1 or 0." in said
    assert "error: the environment variable FLYDSL_EMULATOR_PORTABLE is '2'" in said
    assert "FLYDSL_SANITISE is set, but flydsl does not read it. Did you mean FLYDSL_SANITIZE?" in said
    assert "HIP gets it with the quotes or spaces. Set it to just 1." in said
    assert [line for line in said.splitlines() if "not a folder" in line] == [
        f"warning: {each}, which is not a folder. Correct it, or unset it."
        for each in ("FLYDSL_KERNEL_PACKS names pakcs", "FLYDSL_AUTOTUNE_CONFIG_DIR names tuend")
    ]
    assert (done.returncode, report["trials"][-1]["passed"]) == (1, True)


def test_a_programs_own_options(monkeypatch):
    class More(Switches):
        note = env.OptStr()

    names = ["FLYDSL_EXAMPLE_FAST_PATH", "FLYDSL_EXAMPLE_TILE", "EXAMPLE_MODE", "FLYDSL_EXAMPLE_SIZES"]
    assert [option.env_var for option in More.options.values()] == [*names, "FLYDSL_EXAMPLE_NOTE"]
    assert SWITCHES.to_dict() == {"fastPath": False, "tile": 3, "mode": "Exact", "sizes": [8]}
    assert "fastPath (FLYDSL_EXAMPLE_FAST_PATH, by default False) Be quick" in Switches.help()
    for name, value in zip(names, ("On", "5", "rough", "1, 2,"), strict=True):
        monkeypatch.setenv(name, value)
    assert SWITCHES.to_dict() == {"fastPath": True, "tile": 5, "mode": "Rough", "sizes": [1, 2]}
    SWITCHES.sizes = [4, 6]
    assert os.environ["FLYDSL_EXAMPLE_SIZES"] == "4,6"
    for option, value, cure in (
        (Switches.tile, "6", "a whole number, at least 1, at most 5"),
        (Switches.mode, "fast", "one of: Exact, Rough"),
        (Switches.sizes, "1;2", "a list of int, with ',' between them"),
    ):
        monkeypatch.setenv(option.env_var, value)
        with pytest.raises(ValueError, match=rf"{option.env_var} is '{value}'\. Set it to {cure}"):
            option.read()


def test_a_kernel_follows_an_option_that_it_reads(monkeypatch):
    assert stored() == 3
    monkeypatch.setenv("FLYDSL_EXAMPLE_TILE", "4")
    assert stored() == 4
