"""`flyc.compile`, hints, back ends and the environment's variables."""

import gc
import importlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl._mlir.dialects import llvm
from flydsl.compiler import backends, protocol
from flydsl.compiler.kernel_function import CompilationContext
from flydsl.errors import CompileError
from flydsl.runtime import LaunchError
from flydsl.runtime.device import get_rocm_arch
from flydsl.runtime.profile import profile
from flydsl.targets import TARGETS
from flydsl.toolchain import ToolchainError
from flydsl.utils import env
from support import stand_in


def mirror(x, n, first):
    values = [x[first + i] for i in fx.range_constexpr(n)]
    fx.gpu.barrier()
    for i in fx.range_constexpr(n):
        x[first + i] = values[i] * values[n - 1 - i] + 1.0


@flyc.kernel
def kernel(x: fx.Tensor, n: fx.Constexpr[int]):
    mirror(x, n, 0)


@pytest.fixture
def launch():
    @flyc.jit
    def launch(x: fx.Tensor, n: fx.Constexpr[int] = 2):
        kernel(x, n).launch(grid=1, block=1)

    return launch


def twos(count=2):
    return np.full(count, 2, np.float32)


def test_compile_runs_once_and_gives_a_function(launch):
    compiled = flyc.compile(launch, x := twos())
    assert isinstance(compiled, flyc.CompiledFunction) and x.tolist() == [5, 5]
    compiled(x)
    compiled(wide := np.full(3, 3.0), 3)  # other code, since the dtype and the constant differ
    assert (x.tolist(), wide.tolist(), launch.trace_count) == ([26, 26], [10, 10, 10], 1)
    assert compiled.artifact.code_object.startswith(b"\x7fELF") and "gpu.func" in compiled.artifact.source_ir


def test_compile_without_arguments_gives_the_launcher_back(launch):
    assert flyc.compile(launch) is launch and launch.trace_count == 0


def test_mistakes_with_compile(launch):
    with pytest.raises(TypeError, match=r"expects a @flyc\.jit function"):
        flyc.compile(kernel, twos())
    with pytest.raises(TypeError, match="expects a dict"):
        flyc.compile["fast"]


def test_max_blocks_per_cu_counts_registers():
    @flyc.kernel
    def hungry():
        llvm.inline_asm(None, [], "", "~{v249}", has_side_effects=True)

    @flyc.jit
    def launcher():
        hungry().launch(grid=1, block=256)

    with runtime.emulate("gfx942"), profile() as launches:
        blocks = flyc.compile(launcher).max_blocks_per_cu()
    assert blocks == launches[0].occupancy == 2


def test_max_blocks_per_cu_is_that_of_the_most_demanding_launch():
    @flyc.kernel
    def idle():
        pass

    @flyc.jit
    def launcher(times: fx.Int32):
        for i in range(times):
            idle().launch(grid=1, block=64, smem=(i + 1) * 8192)

    lds = TARGETS[get_rocm_arch()].family.lds_bytes
    assert [flyc.compile(launcher, n).max_blocks_per_cu() for n in (1, 4)] == [lds // 8192, lds // 32768]
    with pytest.raises(LaunchError, match="launch no kernel"):
        flyc.compile(launcher, 0).max_blocks_per_cu()


def hinted(launch, hints, n=2):
    with CompilationContext.compile_hints(hints):
        return launch.build(twos(n), n, arch="gfx942")


@pytest.mark.parametrize("hints", [{"fast_fp_math": True}, {"fastmath": "contract"}])
def test_fast_math_lets_a_multiply_and_an_add_fuse(launch, hints):
    assert "fma" in hinted(launch, hints).assembly.replace("-fma", "")
    assert "v_fma" not in hinted(launch, {}).assembly and "v_pk_fma" not in hinted(launch, {}).assembly


@pytest.mark.parametrize(
    ("hints", "attribute"),
    [({"waves_per_eu": 3}, '"amdgpu-waves-per-eu"="3'), ({"maxnreg": 40}, '"amdgpu-num-vgpr"="40"')],
)
def test_register_hints_reach_llvm(launch, hints, attribute):
    assert attribute in hinted(launch, hints).llvm_ir and attribute not in hinted(launch, {}).llvm_ir


def test_a_limit_on_registers_shows_in_the_code_object():
    @flyc.kernel
    def hungry(x: fx.Tensor, n: fx.Constexpr[int]):
        mirror(x, n, fx.thread_idx.x * n)

    launch = flyc.jit(lambda x, n: hungry(x, 96).launch(grid=1, block=64))
    (free,), (limited,) = (hinted(launch, hints).kernels.values() for hints in ({}, {"waves_per_eu": 8}))
    assert limited.vgprs <= 64 < free.vgprs


def test_llvm_options(launch):
    changed = hinted(launch, {"llvm_options": {"amdgpu-waitcnt-forcezero": True}})
    assert changed.code_object != hinted(launch, {}).code_object
    with pytest.raises(ToolchainError, match="no-such-option"):
        hinted(launch, {"llvm_options": {"no-such-option": 1}})


def test_hints_given_to_compile_stay_and_those_of_a_block_win(launch):
    assert flyc.compile[{"waves_per_eu": 2}](launch) is launch
    assert 'per-eu"="2' in hinted(launch, {}).llvm_ir and 'per-eu"="4' in hinted(launch, {"waves_per_eu": 4}).llvm_ir


def test_bad_hints(launch):
    with pytest.raises(ValueError, match="waves_per_eu must be"):
        hinted(launch, {"waves_per_eu": "2"})
    with pytest.warns(UserWarning, match="wave_per_eu.*no effect"):
        hinted(launch, {"wave_per_eu": 2})


def test_compile_only_runs_nothing(launch, monkeypatch):
    monkeypatch.setenv("COMPILE_ONLY", "1")
    monkeypatch.setenv("ARCH", "gfx1250")
    assert flyc.compile(launch, x := twos()) is None and x.tolist() == [2, 2]
    assert launch._last_compiled[1].target.arch == "gfx1250"


def test_dumps_come_even_for_code_that_is_cached(launch, monkeypatch, tmp_path, capsys):
    launch(twos())
    for name, value in {"DUMP_IR": 1, "DUMP_DIR": tmp_path, "DEBUG_PRINT_ORIGIN_IR": 1}.items():
        monkeypatch.setenv(f"FLYDSL_{name}", str(value))
    launch(twos())
    texts = [path.read_text(encoding="utf-8") for path in sorted((tmp_path / "launch_gfx942").iterdir())]
    clues = ("gpu.func", "amdgpu_kernel", "s_endpgm", "; test_interface.py:")
    assert all(clue in text for clue, text in zip(clues, texts, strict=True))
    assert "gpu.func" in capsys.readouterr().out


def test_settings_are_attributes_and_are_checked(launch, monkeypatch):
    monkeypatch.setenv("FLYDSL_COMPILE_OPT_LEVEL", "")
    env.compile.opt_level = 0
    with pytest.warns(UserWarning, match="OPT_LEVEL has no effect"):
        launch(twos())
    monkeypatch.setenv("COMPILE_ONLY", "maybe")
    with pytest.raises(ValueError, match=r"COMPILE_ONLY is 'maybe'\. Set it to 1 or 0"):
        launch(twos())


def test_back_ends(launch, monkeypatch):
    class Other(flyc.BaseBackend):
        supports_target = staticmethod(lambda target: target.backend == "other")
        make_target = classmethod(lambda cls, arch: flyc.GPUTarget("other", arch, 16))

    monkeypatch.setattr(backends, "_BACKENDS", dict(backends._BACKENDS))
    flyc.register_backend("Other", Other)
    assert flyc.compile_backend_name() == "rocm"
    assert flyc.get_backend(arch="gfx1100").target == flyc.GPUTarget("rocm", "gfx1100", 32)
    assert flyc.get_backend().llvm_address_space(fx.AddressSpace.Shared) == 3
    with pytest.raises(NotImplementedError, match="pass pipeline"):
        flyc.get_backend().external_binary_pipeline_fragments(compile_hints={})
    assert flyc.get_backend("other", arch="x").target.warp_size == 16
    with pytest.raises(ValueError, match="already registered"):
        flyc.register_backend("rocm", Other)
    monkeypatch.setenv("FLYDSL_COMPILE_BACKEND", "other")
    with pytest.raises(CompileError, match="only 'rocm' can compile"):
        launch(twos())


def test_the_protocols_functions():
    @fx.struct
    class Padded:
        flag: fx.Int8
        value: fx.Float32

    @flyc.kernel
    def kernel(out: fx.Tensor, n: fx.Int32):
        pair = (n, n + 1)
        values = protocol.extract_to_ir_values(pair)
        assert protocol.get_ir_types(pair) == [fx.Int32.ir_type] * 2
        protocol.poke_into_ptr(
            fx.Int32, fx.get_iter(out), protocol.construct_from_ir_values(tuple, pair, values[::-1])[0]
        )
        out[1] = protocol.peek_from_ptr(fx.Int32, fx.get_iter(out)) * 2

    flyc.jit(lambda out, n: kernel(out, n).launch(grid=1, block=1))(out := np.zeros(2, np.int32), 6)
    assert out.tolist() == [7, 14] and isinstance(Padded, protocol.Storable)
    assert (protocol.dsl_size_of(Padded), protocol.dsl_align_of(Padded)) == (8, 4)
    ((slot_type, fill),) = protocol.c_abi_spec(fx.Int16(-2))
    fill(fx.Int16(-2), slot := slot_type())
    assert bytes(slot) == b"\xfe\xff"


def test_threads_share_a_launcher(launch):
    def call(n):
        launch(x := twos(n), n)
        return x.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, [1, 2, 3] * 4)) == [[5] * n for n in [1, 2, 3] * 4]
    assert gc.isenabled()


def test_importing_the_package_loads_nothing_more():
    loaded = stand_in.evaluate("import flydsl; answer = [name for name in sys.modules if name.startswith('flydsl')]")
    assert set(loaded) <= {"flydsl"}
    assert importlib.import_module("flydsl").Config is importlib.import_module("flydsl.autotune").Config


def test_values_and_types_have_the_harmless_members_of_mlirs(capsys):
    @flyc.jit
    def launcher():
        for each in (layout := fx.make_layout(4, 2), layout.type):
            assert each.maybe_downcast() is each and each.context is fx.Int32.ir_type.context
        layout.type.dump()

    launcher.build()
    assert capsys.readouterr().err == "!fly.layout<4:2>\n"


@pytest.mark.parametrize(("is_vgpr_form", "register"), [(True, "v"), (False, "a")])
def test_an_option_chooses_the_accumulators_of_a_kernel_that_reserves_agprs(is_vgpr_form, register):
    @flyc.kernel
    def square_kernel(x: fx.Tensor):
        a, zero = fx.Vector.filled(4, fx.Float16(x[fx.thread_idx.x]), fx.Float16), fx.Vector.filled(4, 0, fx.Float32)
        x[fx.thread_idx.x] = fx.Vector(fx.rocdl.mfma_f32_16x16x16f16(fx.T.f32x4, [a, a, zero]))[0]

    @flyc.jit
    def square(x: fx.Tensor):
        square_kernel(x, value_attrs={"passthrough": [["amdgpu-agpr-alloc", "16,16"]]}).launch(grid=1, block=64)

    square.compile_hints = {"llvm_options": {"amdgpu-mfma-vgpr-form": is_vgpr_form}}
    assert f"v_mfma_f32_16x16x16_f16 {register}[" in square.build(np.zeros(64, np.float32), arch="gfx942").assembly
