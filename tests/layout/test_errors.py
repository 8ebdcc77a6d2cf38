"""A mistake raises LayoutError, with the values and a cure."""

import subprocess
import sys

import pytest

import flydsl.layout as fl
from flydsl.layout import Layout, LayoutError, Swizzle, parse
from support.layouts.generate import OPERANDS, call, draw, run_time

ROWS = Layout((4, 8), (8, 1))
COPY = fl.copy_atom_layout(128, 16)
MFMA = fl.mma_atom_layout("mfma", (16, 16, 16), 16)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Layout((4, 8), 1), r"\(4,8\) \(rank 2\) and the stride 1 \(rank 1\).*one stride for each"),
        (lambda: Layout(4.0, 1), "cannot hold 4.0, a float"),
        (lambda: Layout(-1, 1), "integers of at least 0"),
        (lambda: Swizzle(2, 0, 0), "S<2,0,0> is not a swizzle"),
        (lambda: bool(run_time(1)), "run-time `if`"),
        (lambda: fl.crd2idx((1, 2, 3), ROWS), r"\(1,2,3\) has rank 3, but \(4,8\) has rank 2"),
        (lambda: fl.get(ROWS, 2), "no mode 2.*from 0 to 1"),
        (lambda: fl.shape_div(6, 4), "neither of 6 and 4.*ceil_div"),
        (lambda: fl.composition(ROWS, Layout(3, 3)), "3 steps of 3 do not divide evenly over the extent 4"),
        (lambda: fl.logical_divide(ROWS, (2, 2, 2)), "rank 3.*only rank 2"),
        (lambda: fl.logical_divide(ROWS, (0, 2)), "cannot tile with 0"),
        (lambda: fl.complement(Layout((2, 2), (run_time(1), 2))), "known only at run time"),
        (lambda: fl.recast_layout(Layout((4, 8), (1, 5)), 16, 32), "stride 5 is not known to be a multiple of 2"),
        (lambda: fl.make_fragment_layout_like(Layout(run_time(4), 1)), "shape must be known"),
        (lambda: fl.make_layout_tv(Layout((2, 2), (1, 4)), ROWS), "does not count from 0 to 3"),
        (lambda: fl.make_tiled_copy_tv(COPY, ROWS, Layout((1, 4), (4, 1))), "4 values for each thread.*takes 8"),
        (lambda: fl.transposing_copy_atom_layout(6, 64, 6), "64 bits does not hold whole units of 6"),
        (lambda: fl.TiledMmaLayout(MFMA, ROWS), "each of M, N and K"),
        (lambda: fl.mma_atom_layout("wmma-gfx11", (32, 32, 8), 16), "no 32x32x8 atom.*one of: 16x16x16"),
        (lambda: fl.mma_atom_layout("wmma-gfx12", (16, 16, 16), 8, b_bits=4), "cannot mix operands of 8 and 4"),
        (lambda: fl.mma_atom_layout("mfma", (16, 16, 16), 16, accumulator_bits=16), "accumulator of 32 bits"),
        (lambda: parse("(4,8):(1"), "expected ',', but found the end"),
    ],
)
def test_message(mistake, message):
    with pytest.raises(LayoutError, match=message):
        mistake()


@pytest.mark.parametrize("name", OPERANDS)
def test_a_wrong_operand_raises_nothing_but_layout_error(name):
    """Each operand in turn is replaced with values of other kinds. `call` lets any other exception through."""
    texts = ["0", "-3", "*", "()", "(2,*)", "((2,2),3,5)", "2E1", "0:1", "():()", "(2,3):(-1,0)", "(2,2):(1E0,1)"]
    texts += ["(?,2):(?,?)", "S<1,1,1>", "[2|*]", "S<1,1,1> o 4 o (4,4):(4,1)", "CS<1,0,[0],0,[1]> o 0 o 4:1"]
    strangers = [parse(text, lambda *facts: run_time(2, *facts)) for text in texts] + [1.5, "text", [2, [2]]]
    outcomes = set()
    for operands in draw(name, 3, dynamic=False):
        outcomes.add(call(name, operands) is None)
        for i in range(len(operands)):
            outcomes |= {call(name, (*operands[:i], other, *operands[i + 1 :])) is None for other in strangers}
    assert outcomes == ({False} if name in ("has_none", "get_leaves") else {True, False})  # these two only walk


def test_the_algebra_needs_no_compiler():
    probe = "import sys, flydsl.layout; print([m for m in sys.modules if 'mlir' in m or m in ('iree', 'numpy')])"
    assert (
        subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.strip() == "[]"
    )
