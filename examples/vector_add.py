"""out = a + b, with four floats in each instruction."""

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx

THREADS, VECTOR = 256, 4


@flyc.kernel
def add_kernel(a: fx.Tensor, b: fx.Tensor, out: fx.Tensor):
    # Past the end of a buffer, a read gives zero and a write is dropped, so the last block needs no test.
    buffers = (fx.rocdl.make_buffer_tensor(whole, max_size=False) for whole in (a, b, out))
    # Cut each into (VECTOR, pieces), and keep this thread's piece.
    piece = fx.block_idx.x * THREADS + fx.thread_idx.x
    a, b, out = (fx.logical_divide(whole, fx.make_layout(VECTOR, 1))[None, piece] for whole in buffers)

    atom = fx.make_copy_atom(fx.rocdl.BufferCopy128b(), fx.Float32)
    x, y = fx.make_fragment_like(a), fx.make_fragment_like(b)
    fx.copy(atom, a, x)
    fx.copy(atom, b, y)
    x.store(x.load() + y.load())
    fx.copy(atom, x, out)


@flyc.jit
def add(a: fx.Tensor, b: fx.Tensor, out: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
    blocks = fx.ceildiv(out.shape.unpack(), THREADS * VECTOR)
    add_kernel(a, b, out).launch(grid=blocks, block=THREADS, stream=stream)


if __name__ == "__main__":
    a, b = np.random.default_rng(0).standard_normal((2, 3000), np.float32)
    out = np.empty_like(a)
    add(a, b, out)
    np.testing.assert_array_equal(out, a + b)
    print("right")
