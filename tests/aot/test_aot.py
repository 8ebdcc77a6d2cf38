"""Compiling from a signature, the file, and calling what is in it."""

import hashlib
import json
import struct

import ml_dtypes
import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import aot, cli, codeobject, runtime
from flydsl.aot import container
from flydsl.targets import TARGETS
from support import no_compiler

SIGNATURE = "f32[?,?], out=*f32@16, TILE=32"


@flyc.kernel
def scale_kernel(x: fx.Tensor, out: fx.Pointer, factor: fx.Float32, TILE: fx.Constexpr[int]):
    row, column, width = fx.block_idx.y, fx.block_idx.x * TILE + fx.thread_idx.x, x.shape[1].unpack()
    if column < width:
        out[row * width + column] = x[row, column] * factor


@flyc.jit
def scale(
    x: fx.Tensor, out: fx.Pointer, factor: fx.Float32 = 2.0, TILE: fx.Constexpr[int] = 64, stream: fx.Stream = None
):
    rows, width = x.shape.unpack()
    scale_kernel(x, out, factor, TILE).launch(grid=(fx.ceildiv(width, TILE), rows), block=TILE, stream=stream)


def operands():
    return np.arange(300, dtype=np.float32).reshape(3, 100)[:, :37], np.zeros((3, 37), np.float32)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("aot") / "scale.flypack"
    aot.compile(scale, SIGNATURE, arch=["gfx942", "rdna4"]).save(path)
    return path


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
def test_a_loaded_launcher_runs(file, run, arch):
    library, (x, out) = aot.load(file), operands()
    run(library, x, out, arch=arch)
    assert (out == 2 * x).all()
    run(lambda x, out: library["scale"](out=out, x=x, factor=-3, stream=0), x, out, arch=arch)
    assert (out == -3 * x).all()


def test_it_runs_with_no_compiler(file):
    code = f"""
        import numpy as np
        from flydsl import aot

        out = np.zeros(4, np.float32)
        aot.load({str(file)!r})(np.float32([[1, 2, 3, 4]]), out, 0.5)
        answer = out.tolist()
    """
    assert no_compiler.evaluate(code) == [0.5, 1, 1.5, 2]


def test_a_signature_gives_the_code_that_tensors_give(file):
    x, out = operands()
    traced = scale.build(x, flyc.from_c_void_p(fx.Float32, out.ctypes.data, assumed_align=16), TILE=32, arch="gfx942")
    code = aot.load(file)["scale"].code("gfx942")
    assert (code.code_object, code.host_program) == (traced.code_object, traced.host_program)


def test_libraries_are_joined(file):
    fixed = aot.compile(scale, {"x": "f32[3,37]:[100,1]", "out": "*f32"}, arch="gfx942", name="fixed")
    both, (x, out) = aot.load(file) | fixed, operands()
    both["fixed"](x, out)
    assert (out == 2 * x).all()
    with pytest.raises(TypeError, match="Choose one by name: scale, fixed"):
        both(x, out)
    with pytest.raises(KeyError, match="fixed for gfx942"):
        both["other"]
    with pytest.raises(ValueError, match="both libraries have fixed"):
        both | fixed


def test_a_missing_architecture_lists_the_others(file):
    with runtime.emulate("gfx1100"), pytest.raises(aot.PackError, match=r"gfx1100\. It has: gfx942, gfx1200, gfx1201"):
        aot.load(file)(*operands())


def test_any_damage_is_noticed(file):
    data = file.read_bytes()
    flipped = (data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in [*range(64), *range(64, len(data), 7)])
    for damaged in [*flipped, *(data[:at] for at in range(0, len(data), 5)), data + b"\0"]:
        with pytest.raises(aot.PackError):
            container.decode(damaged, "file")
    with pytest.raises(
        aot.PackError, match=r"damaged.*fails for scale for gfx1201\. Intact: scale for gfx942, gfx1200"
    ):
        container.decode(data[:-10], "file")
    with pytest.raises(aot.PackError, match="has format 2, but this flydsl reads format 1"):
        container.decode(data[:8] + b"\2" + data[9:], "file")


@pytest.mark.parametrize("index", [b"[]", b"{", b'{"functions": {"f": {"targets": {"gfx942": {"blobs": [1]}}}}}'])
def test_nonsense_with_a_right_checksum_is_noticed(index):
    header = struct.pack("<8sII", b"FLYPACK", 1, len(index))
    with pytest.raises(aot.PackError, match="makes no sense"):
        container.decode(header + hashlib.sha256(header + index).digest() + index, "file")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, out: (x.astype(np.float16), out), r"`x` was compiled as f32\[\?,\?\], but has the dtype float16"),
        (lambda x, out: (x[0], out), r"`x` .* has the shape \(37,\)"),
        (lambda x, out: (x.T, out), "`x` .* has the strides"),
        (lambda x, out: (np.broadcast_to(x[0], (2**26, 37)), out), r"`x` .* 2\^31 elements"),
        (lambda x, out: (x, out[0, 1:]), "`out` is at .* no multiple of 16"),
        (lambda x, out: (x, out, "2"), "`factor` must be a number"),
        (lambda x, out: (x,), "`out` is missing"),
        (lambda x, out: (x, out, 1, 0, 32), "compiled in: TILE"),
    ],
)
def test_a_call_that_does_not_fit_is_refused(file, change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        aot.load(file)(*change(*operands()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lacks `x` of scale"),
        ("f32[?], *f32, y=i32", "has no `y`"),
        ("f32[?], x=f32[?]", "gives `x` twice"),
        ("f32[?], *f32, f32, 1, stream, i32", "more items than the 5"),
        ("f33[?], *f32", "unknown dtype `f33`"),
        ("f32[n], *f32", "cannot read `n`"),
        ("f32[?,?]:[1], *f32", "one stride for each"),
        ("f32[?], *f32@3", "power of two"),
        ("f32[?, *f32", "cannot read the type"),
        ("*f32, *f32", "annotated fx.Tensor"),
        ("f32[?], *f32, factor=f16", "annotated fx.Float32"),
        ("f32[?], *f32, TILE=big", "takes a Python literal"),
    ],
)
def test_a_wrong_signature_is_refused(text, message):
    with pytest.raises(aot.SignatureError, match=message):
        aot.compile(scale, text)


@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16), ("f32", np.float32)])
def test_scalars_are_rounded_as_numpy_rounds(name, dtype):
    values = np.random.default_rng(0).integers(0, 2**32, 2000, np.uint32).view(np.float32)
    values = np.append(values[~np.isnan(values)], np.float32([0, -0.0, np.inf, 3.4e38, 1.00390625, 65520]))
    with np.errstate(over="ignore"):
        wanted = values.astype(dtype).view(f"u{np.dtype(dtype).itemsize}")
    assert [runtime.abi.DTYPES[name].encode(float(each), "x") for each in values] == wanted.tolist()


def command(*words):
    return cli.main(["compile", f"{__file__}:scale", "--signature", SIGNATURE, *map(str, words)])


def test_the_command_compiles_for_every_target(tmp_path, capsys):
    assert command("--arch", "all", "-o", tmp_path / "all.flypack") == 0
    function = aot.load(tmp_path / "all.flypack")["scale"]
    machines = {arch: function.code(arch).code_object[48] for arch in function.targets}
    assert machines == {arch: target.elf_machine for arch, target in TARGETS.items()}
    assert "] 29/29" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("form", "mark"), [("mlir", "gpu.func"), ("llvm", "amdgpu_kernel"), ("asm", "s_endpgm"), ("listing", ".py:")]
)
def test_the_command_emits_listings(tmp_path, form, mark):
    assert command("--arch", "rdna4", "--emit", form, "-o", tmp_path / "scale.txt") == 0
    for arch in ("gfx1200", "gfx1201"):
        assert mark in (tmp_path / f"scale.{arch}.txt").read_text(encoding="utf-8")


def test_the_bare_object_comes_with_all_that_a_launch_needs(tmp_path):
    assert command("--arch", "gfx942", "--emit", "object", "-o", tmp_path / "k") == 0
    code_object, layout = (tmp_path / "k").read_bytes(), json.loads((tmp_path / "k.json").read_bytes())
    (kernel,) = layout["kernels"]
    assert [each["offset"] for each in kernel["args"]] == [
        each.offset for each in codeobject.read_kernels(code_object)[kernel["name"]].args
    ]
    x, out = operands()
    values = {"x": x.ctypes.data, "x.shape[0]": 3, "x.shape[1]": 37, "x.strides[0]": 100, "out": out.ctypes.data}
    slots = [(values | {"factor": 0x40400000, "stream": 0})[name] for name in layout["launcher"]["slots"]]
    with runtime.emulate("gfx942") as device, runtime.shared(x=x, out=out):
        runtime.Executable(code_object, (tmp_path / "k.host").read_bytes(), "gfx942").run(device, slots)
    assert (out == 3 * x).all()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["scale"], "MODULE:FUNCTION"),
        (["no_such_module:f"], "No module named"),
        (["json:nothing"], "has no attribute 'nothing'"),
        (["json:loads"], "only a @flyc.jit function"),
        ([f"{__file__}:scale", "--arch", "gfx1"], "unknown GPU target"),
        ([f"{__file__}:scale", "--signature", "f32[?], *f32"], "test_aot.py:"),
    ],
)
def test_the_command_explains_a_mistake(tmp_path, capsys, monkeypatch, words, message):
    monkeypatch.syspath_prepend(tmp_path)  # restores the path
    assert cli.main(["compile", *words, "-o", str(tmp_path / "out")]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
