"""`export_to_c`: a C program links the object file, with a HIP library, and nothing else of ours."""

import ctypes
import itertools
import json
import os
import random
import struct
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl.compiler import c_export
from flydsl.errors import CompileError
from flydsl.runtime import Executable, abi, bytecode, native, selection
from flydsl.targets import TARGETS
from support import launchers

STRICT = ("-Wall", "-Wextra", "-Werror")
MAIN = r"""
#include <stdio.h>
#include "mine.h"
int hipMalloc(void **, size_t), hipMemcpy(void *, const void *, size_t, int);

int main(void) {
  float x[3][8] = {{0}};
  void *on_device;
  const fill_x_layout_t layout = {{3, 5}, {8}};
  if (hipMalloc(&on_device, sizeof x) || hipMemcpy(on_device, x, sizeof x, 1)) return 1;
  printf("%d ", fill_call(on_device, &layout, 0.5f, -3, 1, true, 0));
  fill__module_init();
  printf("%d ", fill_call(on_device, &layout, 0.5f, -3, 1, true, 0));
  printf("%d ", fill_call_auto(on_device, &layout, 0.5f, -7, 2, true, 0));
  printf("%d ", fill_call(on_device, &layout, 0.5f, -7, 0, true, 0));
  printf("%d ", fill__module_unload());
  printf("%d\n%s\n", fill__module_load(0), fill__metadata);
  if (hipMemcpy(x, on_device, sizeof x, 2)) return 1;
  for (int i = 0; i < 24; ++i) printf("%g ", x[i / 8][i % 8]);
  return 0;
}
"""
# A HIP library that writes down the one argument of each launch.
RECORDER = """
#include <stdint.h>
uint64_t seen[4096];
int count;
int hipGetDevice(int *device) { return *device = 0; }
int hipSetDevice(int device) { return 0; }
int hipDeviceSynchronize(void) { return 0; }
int hipModuleLoadData(void **module, const void *image) { return 0; }
int hipModuleUnload(void *module) { return 0; }
int hipModuleGetFunction(void **function, void *module, const char *name) { return 0; }
int hipModuleLaunchKernel(void *f, int u, int v, int w, int x, int y, int z, int lds, void *s, uint64_t **a, void *e) {
  return seen[count++] = *a[0], 0;
}
"""


@flyc.kernel
def fill_kernel(x: fx.Tensor, row: fx.Int32, terms: fx.Vector):
    x[row, fx.thread_idx.x] = terms[0] * fx.Float32(fx.thread_idx.x) + terms[1] + terms[2]


@flyc.jit
def fill(x, scale: fx.Float32, pair: tuple, new: fx.Boolean, base: fx.Constexpr, stream: fx.Stream = fx.Stream(None)):
    rows, columns = x.shape.unpack()
    for row in range(rows):
        if new:
            terms = fx.Vector.from_elements([scale * 2, fx.Float32(pair[0] // pair[1]), fx.Float32(base * row)])
            fill_kernel(x, row, terms).launch(grid=1, block=columns, stream=stream)


@pytest.fixture
def compiled():
    return flyc.compile(fill, np.zeros((2, 2), np.float32), 1.0, (fx.Int8(1), fx.Int64(1)), True, 100)


@pytest.fixture
def cc():
    if sys.platform == "win32" or (compiler := c_export._compiler()) is None:
        pytest.skip("a C compiler that links is pinned only for Linux")
    return lambda *arguments: subprocess.run([*compiler, *map(str, arguments)], check=True)


def linked_and_run(cc, folder, arch, on_gpu=False):
    hip = selection.current().library.path if on_gpu else native.installed_library("emulator")
    linked = (folder / "mine.o", hip, f"-Wl,-rpath,{hip.parent},--allow-shlib-undefined", "-lm")
    cc(*STRICT, folder / "main.c", *linked, "-o", folder / "main")
    settings = {**os.environ, "FLYDSL_EMULATOR_DEVICES": arch}
    return subprocess.run([folder / "main"], env=settings, capture_output=True, encoding="utf-8", check=True)


def test_a_c_program_launches_the_kernels(on_gpu, compiled, cc, tmp_path):
    compiled.export_to_c(str(tmp_path), "mine", "fill")
    (tmp_path / "main.c").write_text(MAIN, encoding="utf-8")
    cc(*STRICT, "-fsyntax-only", tmp_path / "mine.c")
    cc(*STRICT, "-fsyntax-only", "-x", "c++", tmp_path / "mine.h")
    done = linked_and_run(cc, tmp_path, compiled.artifact.target.arch, on_gpu)

    statuses, metadata, values = done.stdout.splitlines()
    assert statuses.split() == ["-1", "-2", "0", "1", "0", "-1"]
    assert "the launcher divides by zero" in done.stderr
    described = [(each["arg_name"], each["ctype"], each["size"]) for each in json.loads(metadata)["abi"]]
    assert described[:3] == [("x", "pointer", 8), ("x", "bytes", 16), ("scale", "float", 4)]
    expected = [[(column - 4 + 100 * row) * (column < 5) for column in range(8)] for row in range(3)]
    assert np.array(values.split(), float).reshape(3, 8).tolist() == expected


IN_CLUSTERS = r"""
#include <stdio.h>
#include "mine.h"
int hipMalloc(void **, size_t), hipMemcpy(void *, const void *, size_t, int);

int main(void) {
  int places[6];
  void *on_device;
  if (hipMalloc(&on_device, sizeof places)) return 1;
  for (int size = 0; size < 5; ++size) printf("%d ", places_call_auto(on_device, size) == 0);
  if (hipMemcpy(places, on_device, sizeof places, 2)) return 1;
  for (int i = 0; i < 6; ++i) printf("%d", places[i]);
  return 0;
}
"""


def test_a_c_program_launches_clusters(cc, tmp_path):
    @flyc.kernel
    def kernel(out: fx.Pointer):
        out[fx.block_idx.x] = fx.Int32(fx.rocdl.cluster_workgroup_id_x())

    @flyc.jit
    def places(out: fx.Pointer, size: fx.Int32):
        kernel(out).launch(grid=6, block=1, cluster=size)

    with runtime.emulate("gfx1250"):
        flyc.compile(places, np.zeros(6, np.int32), 1).export_to_c(str(tmp_path), "mine", "places")
    (tmp_path / "main.c").write_text(IN_CLUSTERS, encoding="utf-8")
    cc(*STRICT, "-fsyntax-only", tmp_path / "mine.c")
    assert linked_and_run(cc, tmp_path, "gfx1250").stdout == "0 1 1 1 0 012012"


@pytest.mark.parametrize("function", ["run", "arg", "arg_errno"])
def test_a_parameter_may_have_any_name(cc, tmp_path, function):
    names = "errno stdin NULL EOF I linux int32_t constexpr new new_ flydsl_status flydsl_addresses call _module_init"
    given = dict.fromkeys([*names.split(), function, f"{function}_call"], abi.Scalar(abi.DTYPES["i32"]))
    program = launchers.translate(", ".join(f"%a{at}: i32" for at in range(len(given))), "")
    header, _ = c_export.sources(
        SimpleNamespace(code_object=b"", host_program=program, target=TARGETS["gfx942"]), given, function
    )
    includes = "".join(f"#include <{name}.h>\n" for name in ("errno", "stdio"))
    (tmp_path / "user.c").write_text(f"{includes}#define I 1\n{header}", encoding="utf-8")
    for language in ("c", "c++"):
        cc(*STRICT, "-Wno-unused-function", "-fsyntax-only", "-x", language, tmp_path / "user.c")


def every_instruction(kind):
    """A program of two arguments that launches with the result of each instruction on a type; and their float types."""
    code, results = bytecode.Assembler(2), []
    is_float, floats = kind > 64, [bytecode.FLOAT_TYPES[name] for name in ("f32", "f64")]
    details = {"Compare": range(16), "ToFloat": floats, "Function": range(len(bytecode.FLOAT_FUNCTIONS))}
    details |= {"ToSigned": (8, 64), "ToUnsigned": (8, 64), "CompareSigned": range(8), "CompareUnsigned": range(8)}
    widths = dict(zip(floats, (32, 64), strict=True))
    nonzero = code.compute("Select", 64, code.compute("CompareUnsigned", min(kind, 64), 1, code.constant(0), detail=4),
                           1, code.constant(1))  # fmt: skip
    for opcode in bytecode.OPCODES:
        if opcode.startswith("Float") != is_float or opcode in ("Select", "Jump", "JumpUnless", "Launch"):
            continue
        is_checked = not is_float and any(word in opcode for word in ("Divide", "Remainder", "Require"))
        for detail in next((each for end, each in details.items() if opcode.endswith(end)), [0]):
            operands = (0, nonzero, code.string("zero")) if is_checked else (0, 1, 0)
            result = code.compute(opcode, kind, *operands, detail=detail)
            gives = detail if "To" in opcode else 1 if "Compare" in opcode else kind
            one, zero = ((64, code.constant(value)) for value in (1, 0))
            code.launch(
                "k", [one] * 6 + [zero] * 2, [(64, [code.compute("ZeroExtend", widths.get(gives, gives), result)])]
            )
            results.append((opcode, detail, {32: "<f4x", 64: "<d"}.get(widths.get(gives))))
    return code.to_bytes(), results


def samples(kind):
    if kind <= 64:
        rng, top = random.Random(kind), 1 << kind - 1
        edges = (0, 1, 2, 3, kind - 1, -1, -2, -7, top, top - 1, 2**53 + 2**29 + 1, rng.getrandbits(64))
        return [(value % 2**kind | rng.getrandbits(64) << kind) % 2**64 for value in edges]
    dtype = np.float32 if kind == bytecode.FLOAT_TYPES["f32"] else np.float64
    edges = np.array([0, 0.1, 0.5, 2.5, 200, 1e19, np.inf, np.nan, np.finfo(dtype).smallest_subnormal], dtype)
    return np.concatenate([edges, -edges]).view(f"u{edges.itemsize}").tolist()


@pytest.mark.parametrize("kind", [1, 13, 32, 64, bytecode.FLOAT_TYPES["f32"], bytecode.FLOAT_TYPES["f64"]])
def test_c_computes_what_the_runtime_does(cc, tmp_path, kind):
    program, results = every_instruction(kind)
    image, target = launchers.code_object(launchers.taking("i64")), TARGETS["gfx1100"]
    artifact = SimpleNamespace(code_object=image, host_program=program, target=target)
    c_export.export(artifact, dict.fromkeys("ab", abi.Scalar(abi.DTYPES["u64"])), tmp_path, "all", "all")
    (tmp_path / "hip.c").write_text(RECORDER, encoding="utf-8")
    cc("-shared", "-fPIC", "-Wl,-Bsymbolic", tmp_path / "all.o", tmp_path / "hip.c", "-lm", "-o", tmp_path / "all.so")
    library, judge = ctypes.CDLL(str(tmp_path / "all.so")), Executable(image, program, target)
    assert (library.all__module_init(), library.all__module_load(0)) == (0, 0)

    for pair in itertools.product(samples(kind), repeat=2):
        ctypes.c_int.in_dll(library, "count").value = 0
        assert (
            library.all((ctypes.POINTER(ctypes.c_uint64) * 2)(*(ctypes.pointer(ctypes.c_uint64(x)) for x in pair))) == 0
        )
        seen = (ctypes.c_uint64 * len(results)).in_dll(library, "seen")
        for (*what, form), ours, launch in zip(results, seen, judge.plan(pair), strict=True):
            both = [ours, *launch.arguments]
            shown = [repr(struct.unpack(form, bits.to_bytes(8, "little"))) for bits in both] if form else both
            assert shown[0] == shown[1], (what, pair)


def test_without_a_compiler_the_sources_are_still_written(compiled, tmp_path, monkeypatch):
    for name in ("CC", "HIP_PATH", "PATH"):
        monkeypatch.setenv(name, "")
    with pytest.raises(CompileError, match=r"(?s)test_c_export\.py:\d+.*no C compiler.*Set CC"):
        compiled.export_to_c(str(tmp_path / "new"), "mine")
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["mine.c", "mine.h"]
    monkeypatch.setenv("CC", "no-such-compiler -m64")
    with pytest.raises(CompileError, match="cannot run the C compiler no-such-compiler"):
        compiled.export_to_c(str(tmp_path), "mine")


def test_what_cannot_be_exported(compiled, tmp_path):
    for name in ("my-kernel", "double", "errno"):
        with pytest.raises(ValueError, match=f"'{name}' cannot name a C function"):
            compiled.export_to_c(str(tmp_path), name)

    @flyc.kernel
    def taking(x):
        pass

    @flyc.jit
    def halves(x: fx.Float16):
        taking(x * x).launch(grid=1, block=1)

    with pytest.raises(NotImplementedError, match="16-bit floats"):
        flyc.compile(halves, 2.0).export_to_c(str(tmp_path), "halves")
