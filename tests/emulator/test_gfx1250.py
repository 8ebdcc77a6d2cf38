"""What only gfx1250 has, mostly as clang compiles it. The judges are NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl._mlir import ir
from flydsl._mlir.dialects import llvm
from flydsl.runtime.sanitizer import sanitize
from support import lanewise
from support.disassembly import assert_decoder_agrees
from support.emulator import clang, hip

ARCH = "gfx1250"
FP8 = {"fp8": ml_dtypes.float8_e4m3fn, "bf8": ml_dtypes.float8_e5m2}
NARROW = {**FP8, "fp6": ml_dtypes.float6_e2m3fn, "bf6": ml_dtypes.float6_e3m2fn, "fp4": ml_dtypes.float4_e2m1fn}


def launch(source, *arguments, uses, **sizes):
    """Run kernel `k` under the sanitizer. Its code must have the instruction that the test is about."""
    image = clang.compile_c(source, ARCH, "-flax-vector-conversions=all")
    assert any(uses in name for name in assert_decoder_agrees(image, ARCH))
    with sanitize():
        hip.run(image, ARCH, *arguments, **sizes)


def evaluate(expression, result, kind, *inputs, uses):
    """A C expression of `a`, `b` and `c`, whose type is `kind`, for each row. It has the bytes of a row of `result`."""
    out = np.zeros_like(result)
    loads = "".join(f"T {name} = {name}_[i];" for name in "abc"[: len(inputs)])
    source = f"""typedef {kind} T;
        KERNEL k(GLOBAL u8* out, {", ".join(f"GLOBAL T* {name}_" for name in "abc"[: len(inputs)])}) {{
          u32 i = BLOCK * 32 + THREAD; {loads}
          __auto_type value = {expression};
          __builtin_memcpy((u8*)out + i * {out[0].nbytes}, &value, {out[0].nbytes});
        }}"""
    launch(source, out, *inputs, uses=uses, grid=len(out) // 32, block=32)
    np.testing.assert_array_equal(out.view(np.uint8), result.view(np.uint8))


def test_a_wave_has_more_than_256_registers():
    source = """
        __attribute__((amdgpu_flat_work_group_size(32, 32))) KERNEL k(GLOBAL u32* x, u32 rounds) {
          u32 own[300];
          _Pragma("unroll") for (u32 i = 0; i < 300; ++i) own[i] = x[32 * i + THREAD];
          _Pragma("nounroll") while (rounds--) {
            _Pragma("unroll") for (u32 i = 0; i < 300; ++i) own[i] += own[(i + 1) % 300] * own[(i + 150) % 300];
          }
          _Pragma("unroll") for (u32 i = 0; i < 300; ++i) x[32 * i + THREAD] = own[i];
        }"""
    x = np.random.default_rng(0).integers(0, 1 << 32, (300, 32), np.uint32)
    expected = x.copy()
    for i in [*range(300)] * 2:
        expected[i] += expected[(i + 1) % 300] * expected[(i + 150) % 300]
    launch(source, x, np.uint32(2), uses="s_set_vgpr_msb", block=32)
    np.testing.assert_array_equal(x, expected)


def test_a_flat_pointer_reaches_scratch_lds_and_global_memory():
    source = """
        SHARED u32 tile[64];
        KERNEL k(GLOBAL u32* out, GLOBAL u32* choices) {
          u32 own[4] = {1, 2, 3, 4 + THREAD}, choice = choices[THREAD];
          tile[THREAD] = 100 + THREAD;
          u32* volatile chosen = choice < 4 ? own + choice : choice == 4 ? (u32*)&tile[THREAD] : (u32*)&out[THREAD];
          *chosen += 1000;
          out[THREAD] += own[0] + own[1] + own[2] + own[3] + tile[THREAD] + *chosen;
        }"""
    thread, out = np.arange(64), np.full(64, 7, np.uint32)
    launch(source, out, np.uint32(thread % 6), uses="flat_store_b32")
    chosen = np.choose(thread % 6, [1, 2, 3, 4 + thread, 100 + thread, 7])
    np.testing.assert_array_equal(out, 7 + 110 + 2 * thread + chosen + 2000)


NAMED = """
    SHARED u32 tile[128];
    SHARED __amdgpu_named_workgroup_barrier_t first, second;
    KERNEL k(GLOBAL u32* out) {
      __auto_type mine = __builtin_amdgcn_readfirstlane(THREAD) < 64 ? &first : &second;
      if (THREAD % 64 < 32) __builtin_amdgcn_s_barrier_init((void*)mine, 2);
      __builtin_amdgcn_s_barrier_join((void*)mine);
      tile[THREAD] = 0;
      BARRIER();
      tile[THREAD] = 3 * THREAD;
      __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
      __builtin_amdgcn_s_barrier_signal_var((void*)mine, MEMBERS);
      __builtin_amdgcn_s_barrier_wait(1);
      __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
      out[THREAD] = tile[THREAD ^ PARTNER];
    }"""


def meet(members, partner):
    out = np.zeros(128, np.uint32)
    source = f"#define MEMBERS {members}\n#define PARTNER {partner}\n{NAMED}"
    launch(source, out, uses="s_barrier_join", block=128)
    return out


def test_a_named_barrier_orders_only_its_members():
    np.testing.assert_array_equal(meet(2, 63), 3 * (np.arange(128) ^ 63))
    for members, partner, kind in [(2, 127, "lds-race"), (3, 63, "barrier")]:
        with pytest.raises(hip.HipError) as caught:
            meet(members, partner)
        assert caught.value.finding["kind"] == kind


def test_integers_of_64_bits_and_bounded_sums():
    a, b, c = np.random.default_rng(0).integers(-(2**63), 2**63, (3, 64))
    expression = "__builtin_elementwise_min(a * b ^ 0x123456789abcdef, c)"
    evaluate(expression, np.minimum(a * b ^ 0x123456789ABCDEF, c), "i64", a, b, c, uses="v_mul_u64")
    a, b, c = (np.int32(x >> 32) for x in (a, b, c))
    expected = np.maximum(np.clip(np.int64(a) + b, -(2**31), 2**31 - 1), c).astype(np.int32)
    expression = "__builtin_elementwise_max(__builtin_elementwise_add_sat(a, b), c)"
    evaluate(expression, expected, "i32", a, b, c, uses="v_add_max_i32")


def test_arithmetic_on_bf16():
    a, b, c = np.random.default_rng(0).standard_normal((3, 64, 2)).astype(ml_dtypes.bfloat16)
    pair = "VECTOR(bf16, 2)"
    fused = (a.astype(np.float64) * b.astype(np.float64) + c.astype(np.float64)).astype(a.dtype)
    evaluate("__builtin_elementwise_fma(a, b, c)", fused, pair, a, b, c, uses="v_pk_fma_bf16")
    evaluate("a + (T){1, 0.3}", a + np.array([1, 0.3], a.dtype), pair, a, uses="v_pk_add_bf16")
    evaluate("__builtin_amdgcn_tanh_bf16(a)", np.tanh(a.ravel()), "bf16", a.ravel(), uses="v_tanh_bf16")


def test_a_constant_is_an_f32_to_an_instruction_on_bf16(run):
    """Our LLVM selects its upper half. Clang 22 does not know that yet, so it cannot be the judge here."""
    x = np.arange(-16, 16, dtype=np.float32)

    def body(x):
        pair = fx.Vector.from_elements([x, x + 1]).to(fx.BFloat16)
        return {"pair": pair * 4, "one": pair[0] * pair[1] + 2}

    results = lanewise.evaluate(run, body, x, arch=ARCH)
    lanewise.assert_same(results, {"pair": 4 * np.stack([x, x + 1], 1), "one": x * (x + 1) + 2})


@pytest.mark.parametrize("name", FP8)
def test_every_byte_becomes_a_half_and_back(name):
    codes = np.arange(256, dtype=np.uint8).view(FP8[name])
    codes = np.where(np.isnan(codes), codes[1], codes).reshape(128, 2)
    halves = codes.astype(np.float16)
    evaluate(f"__builtin_amdgcn_cvt_pk_f16_{name}(a)", halves, "i16", codes, uses=f"v_cvt_pk_f16_{name}")
    halves *= np.float16(0.9)
    call = f"cvt_pk_{name}_f16"
    evaluate(f"__builtin_amdgcn_{call}(a)", halves.astype(codes.dtype), "VECTOR(f16, 2)", halves, uses=call)


@pytest.mark.parametrize("name", NARROW)
def test_scaled_conversions_of_many_values(name):
    bits = ml_dtypes.finfo(NARROW[name]).bits
    count = 16 if bits == 6 else 8
    values = np.random.default_rng(0).uniform(-24, 24, (32, count)).astype(np.float32)
    narrow = (values / 4).astype(NARROW[name])
    each = np.unpackbits(narrow.view(np.uint8)[..., None], axis=-1, count=bits, bitorder="little")
    packed = np.packbits(each.reshape(32, -1), axis=-1, bitorder="little")
    call = f"cvt_scalef32_pk{count}_{name}_f32"
    evaluate(f"__builtin_amdgcn_{call}(a, 4.0f)", packed, f"VECTOR(f32, {count})", values, uses=call)
    words, call = packed.view(np.uint32), f"cvt_scale_pk{count}_f32_{name}"
    kind = "u32" if bits == 4 else f"VECTOR(u32, {words.shape[1]})"
    words = np.pad(words, [(0, 0), (0, bits == 6)])  # a vector of three has the size of four
    evaluate(f"__builtin_amdgcn_{call}(a, 0x82828282, 0)", 8 * narrow.astype(np.float32), kind, words, uses=call)


def test_an_atomic_at_a_uniform_index_that_was_loaded_into_a_vector_register(run):
    @flyc.kernel
    def kernel(bins: fx.Tensor, counts: fx.Tensor):
        chosen = fx.Uint32(fx.rocdl.make_buffer_tensor(bins)[fx.block_idx.x])
        if fx.thread_idx.x % 32 == 0:
            address = fx.Int64(fx.ptrtoint(fx.get_iter(counts))) + 4 * fx.Int64(chosen)
            pointer = llvm.inttoptr(ir.Type.parse("!llvm.ptr<1>"), address.ir_value())
            monotonic = llvm.AtomicOrdering.monotonic
            llvm.AtomicRMWOp(llvm.AtomicBinOp.add, pointer, fx.Int32(1).ir_value(), monotonic, syncscope="agent")

    @flyc.jit
    def count(bins: fx.Tensor, counts: fx.Tensor):
        kernel(bins, counts).launch(grid=6, block=64)

    bins, counts = np.int32([3, 0, 3, 1, 3, 1]), np.zeros(4, np.int32)
    run(count, bins, counts, arch=ARCH)
    np.testing.assert_array_equal(counts, 2 * np.bincount(bins))
