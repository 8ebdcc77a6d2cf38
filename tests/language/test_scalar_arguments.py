"""A number arrives in a launcher and in a kernel as itself, or is refused."""

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.runtime.abi import DTYPES

INTEGERS = {"i8": fx.Int8, "u8": fx.Uint8, "i32": fx.Int32, "u32": fx.Uint32, "i64": fx.Int64, "u64": fx.Uint64}
EDGES = sorted({sign * 2**bits + step for sign in (1, -1) for bits in (0, 7, 8, 31, 32, 63, 64) for step in (-1, 0)})


@flyc.kernel
def tell(out, n):
    out[0], out[1] = fx.Uint64(n), n < 0


def told(out):
    return int(out[0]) - int(out[1]) * 2**64


@pytest.mark.parametrize("name", [*INTEGERS, None])
def test_an_integer_arrives_as_itself_or_is_refused(run, name):
    annotation = INTEGERS.get(name)
    info = annotation and np.iinfo(annotation.numpy_dtype)
    fitting = range(info.min, info.max + 1) if info else range(-(2**63), 2**64)

    @flyc.jit
    def launch(out, n: annotation):
        tell(out, n).launch(grid=1, block=1)

    out = np.zeros(2, np.uint64)
    for number in [*EDGES, np.uint64(2**63), np.uint32(2**31), np.int8(-1), fx.Uint32(2**31), fx.Int64(-1)]:
        if int(number) in fitting:
            run(launch, out, number)
            assert told(out) == int(number)
        else:
            with pytest.raises(ValueError, match=f"`n` is {number}, which is no "):
                run(launch, out, number)
    for number in EDGES if name else ():
        if number in fitting:
            assert DTYPES[name].encode(number, "n") == number % 2**annotation.width
        else:
            with pytest.raises(ValueError, match=f"`n` is {number}, which is no {name}"):
                DTYPES[name].encode(number, "n")


def test_bits_are_passed_as_the_error_says(run):
    @flyc.jit
    def launch(out, mask: fx.Int32):
        tell(out, mask).launch(grid=1, block=1)

    out = np.zeros(2, np.uint64)
    with pytest.raises(ValueError, match=r"write fx.Int32\(4294967295\)"):
        run(launch, out, 0xFFFFFFFF)
    run(launch, out, fx.Int32(4294967295))
    assert told(out) == -1


@pytest.mark.parametrize("number", [2**31, fx.Uint32(2**31), 2.5])
def test_a_struct_for_a_launcher_refuses_a_number_that_its_field_cannot_hold(number):
    @fx.struct
    class Sizes:
        rows: fx.Int32

    with pytest.raises(TypeError, match=rf"Sizes.rows expects Int32: {number} is no Int32"):
        Sizes(number)
    assert int(Sizes(2**31 - 1).rows) == 2**31 - 1


def test_a_kernels_annotation_widens_whatever_it_is_given(run):
    @flyc.kernel
    def kernel(out, a: fx.Int64, b: fx.Int64, c: fx.Int64, d: fx.Int64, real: float, exact: fx.Float64, kept: fx.Int32):
        for at, value in enumerate((a * 2**20, b * 2**20, c * 2**20, d * 2**30, real * real, exact + 1, kept)):
            out[at] = value

    @flyc.jit
    def launch(out, n):
        arguments = (n, n.ir_value(), fx.Int32(-(2**20)), out.shape, n, fx.Float32(n) * 2**10, fx.Int64(n) << 20)
        kernel(out, *arguments).launch(grid=1, block=1)

    out = np.zeros(7, np.int64)
    run(launch, out, -(2**20))
    assert out.tolist() == [-(2**40)] * 3 + [7 * 2**30, 2**40, 1 - 2**30, -(2**40)]


@pytest.mark.parametrize(("annotation", "literal"), [(fx.Int32, 2**31), (fx.Uint8, -1), (fx.Int64, 0.5), (None, 2**64)])
def test_a_literal_that_a_kernels_parameter_cannot_hold_is_refused(annotation, literal):
    @flyc.kernel
    def kernel(n: annotation):
        pass

    @flyc.jit
    def launch():
        kernel(literal).launch(grid=1, block=1)

    with pytest.raises(ValueError, match=rf"(?s)kernel\(literal\).*`n` is {literal}, which is no"):
        launch.build(arch="gfx942")
