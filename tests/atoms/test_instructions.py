"""`fx.rocdl`'s single instructions, waits and scheduling hints."""

import re

import ml_dtypes
import numpy as np
import pytest

import flydsl.expr as fx
import rocdl_stub
from flydsl._mlir.dialects import rocdl as dialect
from flydsl.expr import T, rocdl
from flydsl.toolchain import ToolchainError
from support.blocks import build_block, run_block

WORDS = np.random.default_rng(0).integers(0, 2**32, 64, dtype=np.uint32)


def lines_of(body, pattern, arch="gfx942"):
    assembly = build_block(body, np.zeros(1, np.int32), arch=arch).assembly
    return [" ".join(line.split()) for line in assembly.splitlines() if re.search(pattern, line)]


@pytest.mark.parametrize(
    ("arch", "own", "lgkm"),
    [
        ("gfx90a", rocdl.cdna3, 9), ("gfx950", rocdl.cdna3, 9), ("gfx1030", None, 41), ("gfx1100", rocdl.rdna3, 41),
        ("gfx1201", rocdl.rdna4, 41),
    ],
)  # fmt: skip
def test_llvm_reads_back_the_counters_of_a_wait(arch, own, lgkm):
    def body(thread):
        rocdl.s_waitcnt(vmcnt=fx.Int32(37), lgkmcnt=lgkm)
        if own:
            own.s_waitcnt(expcnt=3)

    waits = re.findall(r"\w+cnt\(\d+\)", " ".join(lines_of(body, "s_waitcnt", arch)))
    assert sorted(waits) == [*["expcnt(3)"] * bool(own), f"lgkmcnt({lgkm})", "vmcnt(37)"]


def test_scheduling_hints_reach_llvm():
    def body(thread):
        rocdl.sched_barrier(0x7F)
        dialect.sched_barrier(rocdl.mask_dswr)
        for count, hint in enumerate((rocdl.sched_mfma, rocdl.sched_vmem, rocdl.sched_dsrd, rocdl.sched_dswr), 1):
            hint(count)
        rocdl.sched_group_barrier("valu", fx.Int32(5), 7)

    calls = re.findall(r"call void @llvm.amdgcn.sched\S+barrier\((.*?)\)", build_block(body).llvm_ir)
    numbers = [[int(each.split()[-1]) for each in call.split(",")] for call in calls]
    assert numbers == [[0x7F], [0x200], [8, 1, 0], [0x20, 2, 0], [0x100, 3, 0], [0x200, 4, 0], [2, 5, 7]]


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
def test_builders_take_literals_and_values_of_the_language(run, arch):
    def body(thread, words, out):
        word = fx.Int32(words[thread])
        pair = rocdl.cvt_pk_fp8_f32(T.i32, 1.5, fx.Float32(thread % 8), 0, 0)
        results = [
            rocdl.readfirstlane(fx.Int32, word),
            rocdl.readlane(T.i32, word, 5),
            rocdl.ds_bpermute(res=T.i32, index=(thread ^ 3) * 4, src=word),
            rocdl.update_dpp(T.i32, 0, word, 0x111, 0xF, 0xF, 1),
            fx.Int32(rocdl.ballot(T.i64 if fx.num_warp_threads() == 64 else T.i32, thread % 3 == 0)),
            rocdl.perm_b32(word, 0xAABBCCDD, 0x0C000704),
            fx.Int32(rocdl.cvt_off_f32_i4(word, byte_sel=2) * 16),
            fx.Int32(rocdl.exp2(T.f32, fx.Float32(thread % 8)) * rocdl.rcp(T.f32, 0.25)),
            fx.Int32(rocdl.cvt_pk_f32_fp8(T.f32x2, pair, False).reduce("add") * 2),
            rocdl.cvt_pk_bf16_f32(fx.Float32(thread) * 1.01, 3.0),
        ]
        for row, value in enumerate(results):
            out[row, thread] = fx.Uint32(value)

    out = run_block(run, body, WORDS, np.zeros((10, 32), np.uint32), arch=arch, threads=32)
    lane, words = np.arange(32), WORDS[:32].astype(np.int64)
    rounded = (lane.astype(np.float32) * np.float32(1.01)).astype(ml_dtypes.bfloat16).view(np.uint16)
    expected = [
        words[0],
        words[5],
        words[lane ^ 3],
        np.where(lane % 16, words[lane - 1], 0),
        sum(1 << each for each in range(0, 32, 3)),
        0xDD0000 | words >> 24 << 8 | words & 0xFF,
        ((words >> 16 & 15) ^ 8) - 8,
        4 << lane % 8,
        3 + 2 * (lane % 8),
        0x40400000 + rounded.astype(np.int64),
    ]
    for got, wanted in zip(out, expected, strict=True):
        np.testing.assert_array_equal(got, np.asarray(wanted).astype(np.uint32))


def test_raw_buffer_operations_take_their_older_forms(run):
    def body(thread, out):
        descriptor = rocdl.get_buffer_rsrc(rocdl.make_buffer_ptr(fx.get_iter(out)))
        rocdl.raw_ptr_buffer_atomic_fadd(fx.Float32(thread), descriptor, thread % 2 * 4, 0, fx.Int32(0).ir_value())
        rocdl.raw_ptr_buffer_atomic_fadd(T.f32, 1.0, descriptor, 8, 0, aux=0)

    np.testing.assert_array_equal(run_block(run, body, np.zeros(3, np.float32), threads=64), [992, 1024, 64])


def test_stochastic_rounding_goes_up_as_often_as_the_fraction_says(run):
    def body(thread, out):
        evenly_spread = thread * 0x04000400  # in both halves of the word
        out[thread] = fx.Float32(rocdl.cdna4.cvt_sr_f32_to_bf16(1 + 2.0**-9, evenly_spread))

    out = run_block(run, body, np.zeros(64, np.float32), arch="gfx950")
    assert sorted(out) == [1] * 48 + [1 + 2.0**-7] * 16


def test_every_builder_of_the_dialect_is_offered():
    names = [name for name in vars(dialect) if name[0].islower() and not name.endswith("Adaptor")]
    assert len(names) > 300
    assert all(callable(getattr(rocdl, name)) for name in names if callable(getattr(dialect, name)))
    with pytest.raises(AttributeError, match="no_such_instruction"):
        rocdl.no_such_instruction  # noqa: B018


def test_an_instruction_that_the_target_lacks_is_an_error_that_names_it():
    def body(thread, source):
        rocdl.buffer_load_to_lds(rocdl.make_buffer_ptr(fx.get_iter(source)), fx.get_dyn_shared(), 4 * thread)

    assert lines_of(body, "buffer_load_dword .* lds")
    with pytest.raises(ToolchainError, match=r"(?s)gfx1250.*buffer.load.lds|buffer.load.lds.*gfx1250"):
        lines_of(body, "", "gfx1250")


def test_a_load_into_lds_that_is_too_wide_is_an_error_with_its_line():
    def body(thread, source):
        rocdl.buffer_load_to_lds(rocdl.make_buffer_ptr(fx.get_iter(source)), fx.get_dyn_shared(), 16 * thread, 16)

    assert lines_of(body, "buffer_load_dwordx4 .* lds", "gfx950")
    line = body.__code__.co_firstlineno + 1
    with pytest.raises(ToolchainError, match=rf"(?s)\.py:{line}: `rocdl.raw.ptr.buffer.load.lds`.*only on gfx950"):
        lines_of(body, "", "gfx942")


def test_gfx1250s_own_instructions():
    def body(thread, out):
        rocdl.disable_xdl_arb_stall()
        rocdl.s_wait_asynccnt(2)
        rocdl.tdm_ops.tensor_wait(1)
        out[0] = rocdl.wave_id()

    text = "\n".join(lines_of(body, "s_", "gfx1250"))
    assert all(
        each in text for each in ("SCHED_MODE, 2, 1), 1", "s_wait_asynccnt 0x2", "s_wait_tensorcnt 0x1", "ttmp8")
    )


@pytest.mark.parametrize(
    ("arch", "mistake", "message"),
    [
        ("gfx942", lambda t: rocdl.s_waitcnt(lgkmcnt=16), r"lgkmcnt must be in \[0, 15\] on CDNA 3, got 16"),
        ("gfx942", lambda t: rocdl.s_waitcnt(vmcnt=t), "must be known at compile time"),
        ("gfx942", lambda t: rocdl.s_waitcnt(0, vmcnt=0), "not both"),
        ("gfx942", lambda t: rocdl.rdna3.s_waitcnt(0), "gfx942 has no s_waitcnt in the encoding of RDNA 3"),
        ("gfx1250", lambda t: rocdl.s_waitcnt(0), "Use s_wait_loadcnt"),
        ("gfx942", rocdl.s_setprio, "`priority` of rocdl.s_setprio is part of the instruction"),
        ("gfx942", lambda t: rocdl.readlane(T.i32, t), r"rocdl.readlane\(res, src0, src1\): missing"),
        ("gfx942", lambda t: rocdl.sched_barrier(1 << 20), "a number from 0 to 4095"),
        ("gfx942", lambda t: rocdl.cdna4.cvt_sr_f32_to_bf16(1.0, t), "needs gfx950"),
    ],
)
def test_a_mistake_names_its_line(arch, mistake, message):
    with pytest.raises((TypeError, ValueError), match=rf"(?s)test_instructions.py:\d+.*{message}"):
        build_block(lambda thread: mistake(thread + 1), arch=arch)


def test_a_literal_is_a_word_where_the_instruction_takes_one(run):
    def body(thread, x, out):
        out[0, thread] = fx.Float32(fx.rocdl.permlanex16(fx.T.f32, 0, x[thread], 0x76543210, 0xFEDCBA98, False, False))
        out[1, thread] = fx.Float32(fx.rocdl.dot4_f32_fp8_fp8(fx.T.f32, 0x38383838, 0x40404040, x[thread]).result)

    x = np.arange(32, dtype=np.float32)
    out = run_block(run, body, x, np.zeros((2, 32), np.float32), arch="gfx1201")
    np.testing.assert_array_equal(out, [np.roll(x, 16), x + 4 * 1 * 2])


def test_the_stub_of_the_builders_is_current():
    assert rocdl_stub.STUB.read_text(encoding="utf-8") == rocdl_stub.stub(), "Run `pixi run rocdl-stub`."
