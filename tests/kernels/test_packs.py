"""Building the packs, and running from them."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from flydsl import aot, kernels
from flydsl._mlir import ir
from flydsl.compiler import artifact
from flydsl.kernels import packs
from flydsl.kernels.calling import lookup
from flydsl.kernels.calling.operation import VARIANTS
from flydsl.kernels.ops.attention import tiles
from flydsl.kernels.ops.matmul.tiles import TILES as MATMUL_TILES
from flydsl.runtime import native
from flydsl.runtime.sanitizer import sanitize
from flydsl.targets import TARGETS
from support import no_compiler
from support.references import F16, random

TARGET = TARGETS["gfx1201"]
FEW = ["attention_f16_64", "attention_f16_128"]
SMALL, LARGE = (tiles.Form("forward", dim, False) for dim in (64, 128))


@pytest.fixture
def on_gpu():
    """These tests are about the files of one target, whatever GPU there is."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("packs")
    with sanitize():  # as in the other tests, so that the cache has some of the code
        assert packs.main(["--family", TARGET.arch, *(f"--only={name}" for name in FEW), "--output", str(path)]) == 0
    return path


def test_every_target_gets_a_pack(tmp_path, monkeypatch):
    monkeypatch.setattr(packs, "VARIANTS", {"rope_f32_f32": VARIANTS["rope_f32_f32"]})
    packs.main(["--family", "all", "--output", str(tmp_path)])
    for arch, target in TARGETS.items():
        pack = aot.load(tmp_path / f"{arch}.flypack")
        assert pack["rope_f32_f32"].code(arch).code_object[48] == target.elf_machine
        assert pack.notes["tested"] == "on the emulator only"
        assert target.family.name in MATMUL_TILES.keys() & tiles.TILES.keys()


def test_the_first_call_needs_no_compiler(folder):
    answer = no_compiler.evaluate(
        """
        import numpy as np
        from flydsl import kernels
        from support.references import F16, check_attention, random

        q, k, v = random(0, F16, *[(1, 2, 37, 64)] * 3)
        check_attention(kernels.attention(q, k, v, causal=True), q, k, v, True)
        answer = [kernels.describe(kernels.attention, q, k, v).pack.name]
        try:
            kernels.softmax(q)
        except ImportError as error:
            answer.append(str(error))
        """,
        FLYDSL_KERNEL_PACKS=folder,
        FLYDSL_GPU_ARCH=TARGET.arch,
    )
    assert answer[0] == "gfx1201.flypack"
    assert re.search("no kernel pack has softmax_f16 for gfx1201.*packs for: gfx1201.*flydsl-kernels-rdna4", answer[1])


def test_the_way_to_a_gpu(folder, tmp_path):
    """The HIP library is a copy of the emulator."""
    original = native.library_path("emulator")
    answer = no_compiler.evaluate(
        """
        from flydsl import kernels, runtime
        from support.references import F16, check_attention, random

        gpu, (q,) = runtime.gpus()[1], random(0, F16, (1, 2, 37, 64))
        own, stream = runtime.DeviceArray.from_numpy(q, gpu), runtime.Stream(gpu)
        result = kernels.attention(own, own, own, stream=stream)
        check_attention(result.numpy(), q, q, q)
        answer = [result.device.index, result.device.arch]
        """,
        FLYDSL_KERNEL_PACKS=folder,
        FLYDSL_HIP_LIBRARY=shutil.copy(original, tmp_path / f"hip{original.suffix}"),
        FLYDSL_EMULATOR_DEVICES="gfx1036,gfx1201",
    )
    assert answer == [1, "gfx1201"]


def test_only_what_changed_is_rebuilt(folder, tmp_path, monkeypatch):
    path, built, build = tmp_path / "gfx1201.flypack", [], artifact.build
    path.write_bytes((folder / path.name).read_bytes())
    monkeypatch.setattr(artifact, "build", lambda traced: built.append(traced) or build(traced))
    assert packs.build([TARGET], tmp_path, FEW) == []

    monkeypatch.setattr(packs, "_compiler_digest", lambda: "after an edit")
    monkeypatch.setitem(tiles.TILES["rdna4"], SMALL, tiles.Tile(64, 32, 4, 64))
    assert packs.build([TARGET], tmp_path, FEW) == [path]
    assert (len(built), len(aot.load(path))) == (1, 2)


def test_a_kernel_that_spills_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(packs, "VARIANTS", {"attention_f16_128": VARIANTS["attention_f16_128"]})
    monkeypatch.setitem(tiles.TILES["rdna4"], LARGE, tiles.Tile(192, 16, 4, 128))
    with pytest.raises(RuntimeError, match="attention_f16_128 spills to memory on gfx1201"):
        packs.build([TARGET], tmp_path)


def test_a_pack_of_other_sources_is_not_used(folder, tmp_path, monkeypatch):
    aot.Library(aot.load(folder / "gfx1201.flypack").entries, {"sources": "other"}).save(tmp_path / "gfx1201.flypack")
    monkeypatch.setenv(lookup.PACKS_VARIABLE, str(tmp_path))
    with pytest.warns(UserWarning, match="built from other kernels"):
        assert kernels.describe(kernels.attention, *random(0, F16, *[(1, 1, 8, 64)] * 3)).pack is None


def test_the_digest_covers_every_kernel_and_plan(tmp_path):
    digests = {lookup.sources_digest()}
    for at, file in enumerate(("blocks/staging.py", "ops/rows/forward.py", "ops/matmul/tiles.py", "ops/rope/host.py")):
        copy = Path(shutil.copytree(lookup.LIBRARY, tmp_path / str(at), ignore=shutil.ignore_patterns("_p*", "__p*")))
        assert lookup.sources_digest.__wrapped__(copy) == lookup.sources_digest()
        (copy / file).write_bytes((copy / file).read_bytes() + b"EDITED = 1\n")
        digests.add(lookup.sources_digest(copy))
    assert len(digests) == 5


def test_describe_gives_the_assembly_for_any_target():
    q = np.zeros((2, 3, 1000, 64), F16)
    facts = kernels.describe(kernels.attention, q, q, q, causal=True, arch="gfx1250")
    tile = tiles.TILES["cdna5"][SMALL]
    assert (facts.grid, facts.block) == ((-(-1000 // tile.rows), 3, 2), (32 * tile.waves, 1, 1))
    assert "v_wmma_f32_16x16x32_f16" in facts.artifact.assembly
    assert f".vgpr_count:     {facts.kernel.vgprs}" in facts.artifact.assembly


def test_the_manual_lists_every_variant():
    (page,) = (Path(__file__).parents[2] / "docs").rglob("library.md")
    text = page.read_text(encoding="utf-8")
    names = re.findall(r"`((?!v_)\w+_(?:f16|bf16|u16|f32|T)(?:_\w+)?)`", text)
    assert {name.replace("_T", f"_{dtype}") for name in names for dtype in ("f16", "bf16")} == set(VARIANTS)


def test_a_pack_is_the_same_from_any_checkout(tmp_path, monkeypatch):
    monkeypatch.setattr(packs, "VARIANTS", {"rope_f32_f32": VARIANTS["rope_f32_f32"]})
    (here,) = packs.build([TARGET], tmp_path / "here")
    in_file = ir.Location.file
    monkeypatch.setattr(ir.Location, "file", lambda name, *place: in_file(f"elsewhere/{name}", *place))
    assert b"elsewhere" in VARIANTS["rope_f32_f32"].specialised().trace(TARGET).kernels
    (there,) = packs.build([TARGET], tmp_path / "there")
    assert here.read_bytes() == there.read_bytes()
