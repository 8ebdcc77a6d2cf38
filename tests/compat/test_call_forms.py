"""Calls as each release of upstream takes them."""

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.expr import buffer_ops, vector
from support.lanewise import assert_same, evaluate, traced


def test_parameters_have_the_names_of_each_release(run):
    def body(x):
        raw, ones, rocdl, kinds = x.ir_value(), fx.Float32x4(1.0), fx.rocdl, fx.T
        real = fx.arith.sitofp(target_type=kinds.f32, value=x)
        operands = rocdl._split_mfma_operands([fx.Float32(2), fx.Float32(3), ones])
        return {
            "sitofp": real,
            "maximumf": fx.arith.maximumf(
                lhs=real, rhs=fx.arith.int_to_fp(src=-raw, signed=True, res_elem_type=kinds.f32)
            ),
            "shrui": fx.arith.shrui(lhs=fx.arith.unwrap(val=x + 64), rhs=2),
            "readlane": rocdl.readlane(kinds.i32, src=x, lane=5),
            "reduction": vector.reduction(
                dest=kinds.f32, kind="add", vector=vector.broadcast(vector=ones.type, source=real)
            ),
            "split": rocdl.mfma_f32_16x16x4f32(ones.type, *operands).result[0],
            "listed": rocdl.mfma_f32_16x16x4f32(result_type=ones.type, operands=[*operands[:5], rocdl._blgp_attr(0)])[
                0
            ],
        }

    x = np.arange(64, dtype=np.int32) - 9
    real, product = np.float32(x), np.float32(25)
    expected = {"sitofp": real, "maximumf": abs(real), "shrui": (x + 64) >> 2, "readlane": x[5], "reduction": 4 * real}
    assert_same(evaluate(run, body, x), expected | {"split": product, "listed": product})
    with pytest.raises(TypeError, match="both `lhs` and `a`"):
        fx.arith.maximumf(a=1.0, lhs=2.0, b=3.0)

    @flyc.kernel
    def kernel(total: fx.Tensor):
        rsrc = buffer_ops.BufferResourceDescriptor.from_memref(total, max_size=False).rsrc
        fx.rocdl.raw_ptr_buffer_atomic_fadd(vdata=fx.Float32(0.5), rsrc=rsrc, offset=4, soffset=0, aux=0)

    @flyc.jit
    def launch(total: fx.Tensor):
        kernel(total).launch(grid=1, block=8)

    run(launch, total := np.zeros(2, np.float32))
    assert total.tolist() == [0, 4]


def test_operations_can_be_made_by_their_classes():
    def kernel(array: fx.Tensor):
        rocdl, cdna4, half, fp8 = fx.rocdl, fx.rocdl.cdna4, fx.T.f16, fx.T.f8
        pairs = [
            (rocdl.MmaOpCDNA3_MFMAType.get(16, 16, 16, half, half, fx.T.f32), rocdl.MFMA(16, 16, 16, fx.Float16)),
            (rocdl.MmaOpGFX11_WMMAType.get(16, 16, 16, half, half, half), rocdl.WMMA(16, 16, 16, half, half)),
            (cdna4.MmaOpCDNA4_MFMAScaleType.get(16, 16, 128, fp8, fp8, fx.T.f32), cdna4.MFMA_Scale(16, 16, 128, fp8)),
            (rocdl.CopyOpCDNA3BufferAtomicType.get(0, fx.T.f32), rocdl.BufferAtomicAdd(fx.Float32)),
            (rocdl.CopyOpCDNA3BufferCopyLDSType.get(32), rocdl.BufferCopyLDS32b()),
            (cdna4.CopyOpCDNA4LdsReadTransposeType.get(16, 64), cdna4.LDSReadTrans16_64b()),
            (cdna4.CopyOpCDNA4BufferLoadAsyncLDSType.get(96), cdna4.BufferLoadAsyncLDS96b()),
            (cdna4.CopyOpCDNA4GlobalLoadAsyncLDSType.get(32), cdna4.GlobalLoadAsyncLDS32b()),
        ]
        assert [vars(made) for made, _ in pairs] == [vars(usual) for _, usual in pairs]

    traced(kernel, arch="gfx950")
