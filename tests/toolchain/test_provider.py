"""Finding MLIR: as an installed package, or in the private folder where the conda package keeps it."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import msgpack
import pytest

import flydsl
from flydsl._mlir import _provider, _windows
from support.modules import build, module, per_thread, run_python

SOURCE = module(per_thread("%r = math.tanh %a : f32", {"a": "f32"}, {"r": "f32"}))  # needs lld and a device library
USERS_IREE = 'OWNER = "user"\n'


def link(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def copy(source, target, *ignored):
    shutil.copytree(source, target, copy_function=link, ignore=shutil.ignore_patterns(*ignored))


def write_iree(site, release):
    (site / "iree" / "compiler").mkdir(parents=True)
    (site / "iree" / "compiler" / "__init__.py").write_text(USERS_IREE, encoding="utf-8")
    (site / "iree" / "compiler" / "version.py").write_text(f'\nVERSION = "{release}"\n', encoding="utf-8")
    (site / "iree" / "runtime.py").write_text(USERS_IREE, encoding="utf-8")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder of packages: flydsl with its private provider, and a stand-in for a user's IREE of another release."""
    folder = tmp_path_factory.mktemp("provider") / "Jürgen's packages"  # which LLVM cannot run from on Windows
    copy(Path(flydsl.__file__).parent, folder / "flydsl", "_vendor", "_native", "*.pyc")
    copy(_provider.package_folder(), folder / "flydsl" / "_mlir" / "_vendor" / "iree" / "compiler", "*.pyc")
    copy(Path(msgpack.__file__).parent, folder / "msgpack", "*.pyc")
    write_iree(folder, "3.1.0")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)  # on another volume than the provider, it holds a whole copy


def run_in(site, folder, *lines):
    """Run lines with `site` as the only folder of packages. Return what they print, or their `ImportError`."""
    script = f"""
        import sys
        sys.path[:] = [{str(site)!a}, *(folder for folder in sys.path if "site-packages" not in folder)]
        try:
            {"; ".join(lines)}
        except ImportError as error:
            print("ImportError:", error)
    """
    return run_python(script, folder, PYTHONIOENCODING="utf-8").strip()


def test_the_private_copy_traces_and_compiles_to_the_same_bytes(site, tmp_path):
    printed = run_in(
        site,
        tmp_path,
        "from flydsl import _mlir, targets, toolchain",
        "from flydsl._mlir import ir",
        "from flydsl._mlir.dialects import arith",
        f"text = str(ir.Module.parse({SOURCE!r}, _mlir.new_context()))",
        "print(toolchain.compile_module(text, targets.TARGETS['gfx1100']).code_object.hex())",
        "import iree.runtime",
        "print('_vendor' in arith.__file__, iree.runtime.OWNER)",
    )
    assert printed.split() == [build(SOURCE, "gfx1100").code_object.hex(), "True", "user"]


def test_a_users_iree_is_untouched_until_mlir_is_wanted(site, tmp_path):
    lines = "import flydsl._mlir, flydsl.layout, flydsl.toolchain, iree.compiler", "print(iree.compiler.OWNER)"
    assert run_in(site, tmp_path, *lines) == "user"


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (("import iree.compiler", "from flydsl._mlir import ir"), "but IREE 3.1.0 is loaded"),
        (("from flydsl._mlir import ir", "import iree.compiler.tools"), "flydsl has loaded its private copy"),
        (("from flydsl._mlir import ir", "from iree.compiler import compile_str"), "has loaded its private copy"),
    ],
)
def test_two_irees_in_one_process_are_a_clear_error(site, tmp_path, lines, words):
    printed = run_in(site, tmp_path, *lines)
    assert printed.startswith("ImportError:")
    assert words in printed
    assert "Use yours in another process" in printed


@pytest.mark.parametrize(("release", "words"), [(None, "they are not installed"), ("3.1.0", "is 3.1.0")])
def test_a_missing_or_wrong_provider_says_what_to_install(tmp_path, release, words):
    copy(Path(flydsl.__file__).parent, tmp_path / "site" / "flydsl", "_vendor", "_native", "*.pyc")
    if release:
        write_iree(tmp_path / "site", release)
    printed = run_in(tmp_path / "site", tmp_path, "import flydsl.toolchain", "from flydsl._mlir import ir")
    assert words in printed
    assert f"flydsl-mlir, or run `pip install iree-base-compiler=={_provider.RELEASE}`" in printed


def test_an_alias_is_the_providers_own_module():
    from flydsl._mlir.extras import types

    from flydsl._mlir.dialects import (
        _arith_ops_gen,
        arith,
    )  # a second run of either would register its operations twice

    for alias in (arith, _arith_ops_gen, types):
        assert alias.__name__.startswith(_provider.PROVIDER)
        assert sys.modules[alias.__name__] is alias
    with pytest.raises(ImportError):
        from flydsl._mlir import execution_engine  # noqa: F401


def test_a_context_knows_the_kernel_dialects_and_passes_foreign_types():
    from flydsl._mlir import ir, new_context
    from flydsl._mlir.dialects import gpu

    with new_context():
        assert isinstance(ir.Module.parse(SOURCE).body.operations[0], gpu.GPUModuleOp)
        assert str(ir.Type.parse("!fly.ptr<f32, global>")) == "!fly.ptr<f32, global>"


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="torch is not installed")
def test_torch_loads_after_the_provider(tmp_path):
    assert run_python("from flydsl._mlir import ir\nimport torch\nprint(int(torch.ones(3).sum()))", tmp_path) == "3\n"


def test_a_volume_without_short_names_gets_a_mirror_that_mends_itself(tmp_path, monkeypatch):
    folder, temporary = tmp_path / "with space", tmp_path / "plain"
    files = {_windows.LIBRARY: b"library", "iree-lld.exe": b"linker", "libs/ocml.bc": b"bitcode"}
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    monkeypatch.setattr(_windows, "short_name", lambda path: path)
    monkeypatch.setattr(_windows, "is_plain", lambda path: temporary in (path, *path.parents))
    monkeypatch.setattr(_windows.tempfile, "gettempdir", lambda: str(temporary))
    mirror = _windows.plain_folder(folder)
    (mirror / "iree-lld.exe").unlink()
    (mirror / "iree-lld.exe").write_bytes(b"cut")
    assert _windows.plain_folder(folder) == mirror != folder
    assert {name: (mirror / name).read_bytes() for name in files} == files
    monkeypatch.setattr(_windows, "is_plain", lambda path: False)
    with pytest.raises(ImportError, match="Set TEMP"):
        _windows.plain_folder(folder)
