"""Runs a function of the thread index in each lane of one block."""

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx

THREADS = 16


@flyc.kernel
def _each_lane(out, body: fx.Constexpr):
    out[fx.thread_idx.x] = body(fx.thread_idx.x)


@flyc.jit
def launcher(out, body: fx.Constexpr):
    _each_lane(out, body).launch(grid=1, block=THREADS)


def results(run, body, dtype=np.int32):
    out = np.full(THREADS, -1, dtype)
    run(launcher, out, body)
    return out.tolist()


def assert_like_python(run, body, dtype=np.int32):
    """As a plain helper and as a decorated one, which differ in the loops that they unroll."""
    expected = [body(i) for i in range(THREADS)]
    assert results(run, body, dtype) == expected
    assert results(run, flyc.jit(body), dtype) == expected


def trace(body):
    return launcher.build(np.zeros(THREADS, np.int32), body, arch="gfx942")
