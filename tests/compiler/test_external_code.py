"""Kernels that call functions which clang has compiled to bitcode."""

import ctypes
import os
import re

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import aot, runtime
from flydsl.compiler import extern_link
from flydsl.compiler.backends import get_backend
from flydsl.compiler.bitstream import definitions
from flydsl.compiler.extern_link import link_extern
from flydsl.errors import CompileError
from flydsl.expr.extern import ffi
from flydsl.runtime import native
from flydsl.toolchain import ToolchainError
from support.emulator import clang

SOURCE = """
#define DEVICE extern "C" __attribute__((device))
__attribute__((device, visibility("default"))) int bias;
DEVICE int scaled(int x) { return FACTOR * x + bias; }
DEVICE __attribute__((noinline)) double mixed(float a, long b, unsigned long c) { return a + b + (double)c; }
DEVICE void poke(unsigned long address, int value) { *(int*)address = value; }
struct Pair { int first; float second; };
DEVICE bool is_set(const int* flag, short shift) { return *flag >> shift & 1; }
DEVICE Pair paired(int x) { return {x, 1}; }
"""


def bitcode(path, factor=3, version=6, arch="gfx942"):
    options = f"--cuda-device-only --offload-arch={arch} -mcode-object-version={version} -DFACTOR={factor}"
    common = "--no-default-config -x hip -c -emit-llvm -fgpu-rdc -nogpulib -nogpuinc -O2 - -o"
    clang.tool("clang", *options.split(), *common.split(), path, source=SOURCE)
    return path


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return bitcode(tmp_path_factory.mktemp("bitcode") / 'naïve "lib".bc')


def storing(compute):
    @flyc.kernel
    def store_kernel(out: fx.Tensor):
        out[fx.thread_idx.x] = out.dtype(compute(fx.thread_idx.x, out))

    @flyc.jit
    def store(out: fx.Tensor):
        store_kernel(out).launch(grid=1, block=4)

    return store


def results(run, launcher, dtype=np.int32):
    out = np.zeros(4, dtype)
    run(launcher, out, arch="gfx942")
    return out.tolist()


def scaling(path, symbol="scaled", **options):
    function = link_extern(ffi(symbol, ["int32"], "int32"), bitcode_path=path, **options)
    return storing(lambda i, out: function(i))


def test_the_device_library_needs_no_file(run):
    count_bits = fx.extern.ffi("__ockl_popcount_u32", ["uint32"], "uint32", is_pure=True)
    assert results(run, storing(lambda i, out: count_bits(i + 5))) == [2, 2, 3, 1]


@pytest.mark.parametrize("version", [5, 6])
def test_a_kernel_calls_bitcode_of_either_abi(run, tmp_path, version):
    assert results(run, scaling(bitcode(tmp_path / "library", version=version))) == [0, 3, 6, 9]


def test_arguments_take_the_types_of_the_prototype(run, library):
    mixed = link_extern(ffi("mixed", ["float32", "int64", "uint64"], "float64"), bitcode_path=library)
    launcher = storing(lambda i, out: mixed(0.5, i - 2, i - 1))
    assert results(run, launcher, np.float64) == [2**32 - 2.5, -0.5, 1.5, 3.5]


def test_a_function_without_a_result_writes_through_an_address(run, library):
    poke = extern_link.ExternFunction("poke", ["uint64", "int32"], "void", bitcode_path=library)

    def compute(i, out):
        if i > 1:
            assert poke(fx.ptrtoint(fx.get_iter(out) + i), 7) is None
        return out[i] + 1

    assert results(run, storing(compute)) == [1, 1, 8, 8]


def test_a_call_in_a_loop_that_is_traced_twice(run):
    count_bits = ffi("__ockl_popcount_u32", ["uint32"], "uint32")

    def compute(i, out):
        state = {"total": 0}

        def add(step):
            state["total"] += fx.Int32(count_bits(step))

        for step in range(i + 1):
            add(step)
        return state["total"]

    assert results(run, storing(compute)) == [0, 1, 2, 4]


def test_one_symbol_cannot_come_from_two_files(run, library, tmp_path):
    (tmp_path / "copy.bc").write_bytes(library.read_bytes())
    paths = library, tmp_path / "copy.bc", bitcode(tmp_path / "other.bc", factor=5)
    first, copy, other = (link_extern(ffi("scaled", ["int32"], "int32"), bitcode_path=path) for path in paths)
    assert results(run, storing(lambda i, out: first(i) + copy(i))) == [0, 6, 12, 18]
    with pytest.raises(ValueError, match=r"`scaled` is taken from .*other\.bc here, but from .*lib.* before"):
        results(run, storing(lambda i, out: first(i) + other(i)))


def test_a_changed_file_is_linked_anew_and_an_unchanged_one_is_not(run, tmp_path):
    launcher = scaling(path := bitcode(tmp_path / "library.bc"))
    assert results(run, launcher) == results(run, launcher) == [0, 3, 6, 9]
    assert launcher.trace_count == 1, launcher.retrace_reason
    os.utime(bitcode(path, factor=5), ns=(1, 1))
    assert results(run, launcher) == results(run, scaling(path)) == [0, 5, 10, 15]


def test_the_hook_fills_a_global_of_the_module_once_before_it_runs(library):
    driver, calls = ctypes.CDLL(str(native.installed_library("emulator"))), []

    def set_bias(module):
        calls.append(module)
        if len(calls) == 1:
            raise KeyError("not ready")
        address, size = ctypes.c_void_p(), ctypes.c_size_t()
        assert not driver.hipModuleGetGlobal(*map(ctypes.byref, (address, size)), ctypes.c_void_p(module), b"bias")
        assert not driver.hipMemcpy(address, ctypes.byref(ctypes.c_int(100)), size, 1)

    launcher, out = scaling(library, module_init_fn=set_bias), np.zeros(4, np.int32)
    with runtime.emulate("gfx942"):
        with pytest.raises(KeyError, match="not ready"):
            launcher(out)
        assert not out.any()
        launcher(out)
        launcher(out)
    assert (out.tolist(), len(calls)) == ([100, 103, 106, 109], 2)
    with pytest.raises(CompileError, match="must first be given to `set_bias`"):
        aot.compile(launcher, "out: i32[4]", arch="gfx942")


def test_a_resolver_supplies_the_file(run, library, monkeypatch):
    monkeypatch.setattr(extern_link, "_RESOLVERS", [])
    extern_link.register_extern_resolver(lambda symbol, path, hook: (path or library, hook))
    scaled = extern_link.BoundExternFunction("scaled", ["int32"], "int32")
    assert results(run, storing(lambda i, out: scaled(i))) == [0, 3, 6, 9]


def test_a_missing_symbol_is_named_with_its_line(run, library):
    with pytest.raises(ToolchainError, match=r"(?s)test_external_code.py:\d+: `scale` is called here.*link_extern"):
        results(run, scaling(library, "scale"))


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (lambda path: path.unlink(), FileNotFoundError, r"cannot read the bitcode .*copy\.bc"),
        (lambda path: path.write_bytes(b"; ModuleID"), ValueError, r"copy\.bc is not LLVM bitcode"),
        (lambda path: path.write_bytes(path.read_bytes()[:1000]), ToolchainError, r"(?s)copy\.bc.*damaged"),
        (lambda path: bitcode(path, arch="gfx1100"), ToolchainError, r"(?s)gfx1100.*for gfx942"),
    ],
)
def test_a_bad_file_is_named(run, library, tmp_path, damage, error, message):
    (path := tmp_path / "copy.bc").write_bytes(library.read_bytes())
    damage(path)
    with pytest.raises(error, match=message):
        results(run, scaling(path))


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda i, out: ffi("f", ["int32"], "int32")(), "`f` takes 1 arguments"),
        (lambda i, out: ffi("f", ["int32"], "int32")(1.5), "argument 1 of `f` is a int32, not 1.5"),
        (lambda i, out: ffi("f", ["float32"], "int32")(i), "Convert it with fx.Float32"),
        (lambda i, out: ffi("f", ["uint64"], "int32")(fx.get_iter(out)), "Convert it with fx.ptrtoint"),
        (lambda i, out: ffi("f", ["int"], "int32"), "unknown type 'int'"),
        (lambda i, out: ffi("f", "int32", "int32"), "needs a list"),
        (lambda i, out: ffi("f", [], "int32")() + ffi("f", [], "int64")(), "Declare it once"),
    ],
)
def test_a_wrong_call_is_refused(run, compute, message):
    with pytest.raises((TypeError, ValueError), match=message):
        results(run, storing(compute))


@pytest.mark.parametrize(
    ("symbol", "arguments", "result", "message"),
    [
        ("bias", [], "int32", r"`bias` is called here, but in .*lib.* it is a variable"),
        ("scaled", [], "int32", r"declared as \(\) -> i32, .* as \(i32\) -> i32. .*\('scaled', \['int32'\], 'int32'\)"),
        ("scaled", ["int32"], "int64", r"Declare it as ffi\('scaled', \['int32'\], 'int32'\)"),
        ("mixed", ["float32", "int32", "int32"], "float64", r"\['float32', 'int64', 'int64'\], 'float64'"),
        ("poke", ["uint64", "int32"], "int32", r"\['int64', 'int32'\], 'void'"),
        ("__ockl_popcount_u64", ["uint32"], "uint64", r"ockl\.bc defines it as \(i64\) -> i64"),
    ],
)
def test_a_prototype_that_cannot_be_right_is_refused(run, library, symbol, arguments, result, message):
    function = link_extern(ffi(symbol, arguments, result), bitcode_path=library)
    with pytest.raises(TypeError, match=rf"(?s)test_external_code.py:\d+:.*function\(\*.*{message}"):
        results(run, storing(lambda i, out: function(*[1] * len(arguments))))


@pytest.mark.parametrize(
    ("symbol", "arguments", "result", "message", "expected"),
    [
        ("scaled", ["int32", "int32"], "int32", r"Declare it as ffi\('scaled', \['int32'\], 'int32'\)", 3),
        ("__ocml_fabs_f32", ["int32"], "int32", r"\['float32'\], 'float32'", 1),
        ("paired", ["int32"], "int32", "`ffi` has no such types", 1),
    ],
)
def test_another_prototype_that_differs_warns(run, library, symbol, arguments, result, message, expected):
    function = link_extern(ffi(symbol, arguments, result), bitcode_path=library)
    with pytest.warns(UserWarning, match=message) as caught:
        assert results(run, storing(lambda i, out: function(*[1] * len(arguments)))) == [expected] * 4
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error::UserWarning")
def test_pointers_and_narrow_integers_are_passed_as_words(run, library):
    is_set = link_extern(ffi("is_set", ["uint64", "int32"], "int32"), bitcode_path=library)
    flag = np.full(4, 0b0101, np.int32)
    run(storing(lambda i, out: is_set(fx.ptrtoint(fx.get_iter(out) + i), i)), flag, arch="gfx942")
    assert flag.tolist() == [1, 0, 1, 0]


def test_the_reader_of_bitcode_agrees_with_clang(library):
    options = "--no-default-config --target=amdgcn-amd-amdhsa -nogpulib -S -emit-llvm -o - -x ir"
    text = clang.tool("clang", *options.split(), library)
    found = definitions(library.read_bytes())
    counts = {name: len(found[name].arguments) for name in found if found[name]}
    listed = re.findall(r"^define .*@(\w+)\((.*)\) .*\{$", text, re.MULTILINE)
    assert len(listed) == 5
    assert counts == {name: parameters.count("%") for name, parameters in listed}
    assert found["mixed"] == (("f32", "i64", "i64"), "f64")


def test_a_library_can_ask_for_the_abi():
    assert get_backend(arch="gfx950").pipeline_fragments(compile_hints={}) == [
        "rocdl-attach-target{chip=gfx950 abi=600}"
    ]
