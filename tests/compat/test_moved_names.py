"""Names that programs take from where upstream happens to have them, and upstream's JIT as programs watch it."""

import importlib
import pickle

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.compat import moved
from flydsl.compiler import jit_argument, jit_function
from flydsl.compiler.context import CompilationContext
from support.blocks import block_of, build_block, run_block


def test_every_moved_name_resolves_and_no_other():
    for module, homes in moved._MOVED.items():
        loaded = importlib.import_module(f"flydsl.{module}")
        for name in " ".join(homes.values()).split():
            assert getattr(loaded, name.partition("=")[0]) is not None
        assert not hasattr(loaded, "no_such_name")
    assert (fx.derived.make_layout, fx.typing.Array, fx.thread_id) == (fx.make_layout, fx.Array, fx.gpu.thread_id)


def test_the_older_conversions(run):
    def body(thread, out):
        byte, large = fx.Int8(thread - 2).ir_value(), fx.Float64(3e9 + thread).ir_value()
        out[0] = fx.Int64(fx.numeric.int_to_int(byte, fx.Int64))
        out[1] = fx.Int64(fx.numeric.int_to_int(byte, fx.Int64, signed=False))
        out[2] = fx.Uint32(fx.typing.fp_to_int(large, False, fx.T.i32))
        out[3] = fx.typing.fp_to_int(fx.typing.fp_to_fp(-large - 1, fx.T.f32), True, fx.T.i64)
        above = fx.typing.fp_to_fp(fx.Float32(thread + 2049).ir_value(), fx.T.f16, rounding_mode=fx.RoundingMode.upward)
        out[4] = fx.Int64(fx.Float32(above))
        assert fx.default_f8_type() == fx.T.f8

    assert run_block(run, body, np.zeros(5, np.int64), threads=1).tolist() == [-2, 254, 3e9, -3e9, 2050]


def test_upstreams_argument_classes(run):
    def body(thread, out):
        out[0] = int(jit_argument.torch_dtype_to_mlir_type("torch.bfloat16") == fx.T.bf16)

    out = np.zeros(1, np.int32)
    assert isinstance(flyc.from_dlpack(out), jit_argument.DLTensorJitArg)
    pointer = flyc.from_c_void_p(fx.Int16, 64)
    assert isinstance(pointer, jit_argument.PointerJitArg)
    assert (pointer.element_type, pointer.pointer.value) == (fx.Int16, 64)
    block_of(body, 1)(jit_argument.TorchTensorJitArg(out), out, out)
    assert out[0] == 1


def test_a_wrapped_compiler_hears_of_each_miss_of_the_cache(monkeypatch, tmp_path):
    heard, original = [], jit_function.MlirCompiler.compile

    def listen(cls, module, **options):
        heard.append((options["func_name"], jit_function._infer_kernel_names_from_asm(str(module))))
        return original(module, **options)

    def body(thread, out):
        out[0] = 1

    monkeypatch.setenv("FLYDSL_RUNTIME_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit_function.MlirCompiler, "compile", classmethod(listen))
    assert build_block(body).code_object == build_block(body).code_object
    assert heard == [("launch", ["kernel_0"])]
    with pytest.raises(TypeError, match=r"flydsl\.toolchain"):
        original("module {}")


def test_blocks_of_llvm_options_add_up():
    from flydsl.compiler.llvm_options import llvm_options

    with llvm_options({"a": 1, "b": 1}), llvm_options({"b": 2}):
        assert CompilationContext.get_compile_hints() == {"llvm_options": {"a": 1, "b": 2}}
    assert CompilationContext.get_compile_hints() == {}


@pytest.mark.parametrize(
    ("stored", "meant"),
    [
        (b"cflydsl.expr.numeric\nFloat32\n.", fx.Float32),
        (b"cflydsl.expr.numeric\nNumeric\n.", fx.Numeric),
        (b"cflydsl.expr._vector\nVector\n.", fx.Vector),
        (b"cflydsl.expr._vector\nReductionOp\n(Vadd\ntR.", fx.ReductionOp.ADD),
    ],
)
def test_stored_pickles_find_their_classes(stored, meant):
    assert pickle.loads(stored) is meant


def test_a_numeric_type_names_its_public_module():
    assert repr(fx.Float32) == "<class 'flydsl.expr.numeric.Float32'>"
    assert pickle.loads(pickle.dumps(fx.Int8(-3))).value == -3
