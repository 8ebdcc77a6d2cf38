"""Loops in the forms that kernels written for upstream use beside a plain `range`."""

import contextlib

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl._mlir import ir
from flydsl._mlir.dialects import scf
from flydsl.expr import arith


def results(run, body):
    kernel, out = flyc.kernel(body), np.array([3, 0, 0, 0], np.int32)

    @flyc.jit
    def launch(out: fx.Tensor):
        kernel(out).launch(grid=1, block=1)

    run(launch, out)
    return out.tolist()


def bounds(end):
    return arith.index(1), fx.Index(end).ir_value(), arith.index(1)


def test_yield_ends_a_pass_of_mlirs_loop(run):
    def body(out):
        for i, (total, product), finals in scf.for_(*bounds(out[0] + 2), iter_args=[fx.Int32(1).ir_value()] * 2):  # noqa: B007
            step = fx.Int32(i)
            if step == 2:
                step = step * 10
            returned = yield [total + step, product * fx.Int32(i)]
        out[1], out[2], out[3] = finals[0], finals[1], returned[1]

    assert results(run, body) == [3, 29, 24, 24]


def test_mlirs_loop_ends_by_itself_or_by_a_call(run):
    def body(out):
        def fill():
            for i in scf.for_(*bounds(4)):
                out[fx.Int32(i)] = 5

        fill()
        for i in scf.for_(*bounds(out[0])):
            out[fx.Int32(i)] += 1
            scf.yield_([])

    assert results(run, body) == [3, 6, 6, 5]


def test_yield_ends_an_opened_region_but_not_in_a_context_manager(run):
    def body(out):
        @contextlib.contextmanager
        def only_if(condition):
            with ir.InsertionPoint(scf.IfOp(condition.ir_value()).then_block):
                yield
                scf.yield_([])

        loop = scf.ForOp(*bounds(out[0]), [fx.Int32(7).ir_value()])
        with ir.InsertionPoint(loop.body):
            yield [loop.inner_iter_args[0] * 2]
        with only_if(out[0] == 3):
            out[1] = loop.results[0]
        with only_if(out[0] == 4):
            out[2] = 1

    assert results(run, body) == [3, 28, 0, 0]


def test_other_spellings_of_a_run_time_range(run):
    def body(out):
        for i in range(1, out[0], 1, init=None):
            out[fx.Int32(i)] = 1
        for i in fx.range(2, out[0] + 1, unroll=2):
            out[i] += 10

    assert results(run, body) == [3, 1, 11, 10]
