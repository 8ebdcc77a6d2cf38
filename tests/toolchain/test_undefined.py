"""A kernel that does something undefined on every path, of which LLVM leaves no end."""

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl._mlir.dialects import llvm
from flydsl.runtime.sanitizer import KernelFault
from support.blocks import build_block
from support.emulator import clang, hip


@flyc.kernel
def divide(out):
    out[5 // (0 * fx.thread_idx.x)] = 1


@flyc.kernel
def neighbour(out):
    out[0] = 2


@flyc.jit
def either(out: fx.Tensor, divides: fx.Boolean):
    if divides:
        divide(out).launch(grid=1, block=1)
    else:
        neighbour(out).launch(grid=1, block=1)


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "gfx1250"])
def test_it_warns_and_traps_and_does_not_run_into_its_neighbour(arch):
    out = np.zeros(1, np.int32)
    with runtime.emulate(arch):
        with (
            pytest.warns(UserWarning, match=r"`divide\w*` never reaches its end") as caught,
            pytest.raises(KernelFault, match=r"trapped.*division"),
        ):
            either(out, True)
        assert ([each.filename for each in caught], out[0]) == ([__file__], 0)
        either(out, False)
    assert out[0] == 2


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_kernel_that_means_to_trap_is_not_taken_for_one():
    def body(i):
        llvm.intr_trap()

    assert "s_endpgm" not in build_block(body).assembly


def test_the_emulator_explains_another_compilers_empty_kernel():
    image = clang.compile_c("KERNEL k(void) { __builtin_unreachable(); }", "gfx942")
    with pytest.raises(hip.HipError, match="`k` has no instructions"):
        hip.run(image, "gfx942")
