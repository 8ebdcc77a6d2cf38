"""The softmax of each row of a matrix, with one wave for each row."""

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx


def across_the_wave(value, combine):
    """Combine the values of all lanes, and give each lane the result. This loop runs at compile time."""
    lanes = distance = fx.num_warp_threads()
    while distance := distance // 2:
        value = combine(value, fx.shuffle_xor(value, distance, lanes))
    return value


@flyc.kernel
def softmax_kernel(x: fx.Tensor, out: fx.Tensor):
    row, result = x[fx.block_idx.x, None], out[fx.block_idx.x, None]
    lane, length, lanes = fx.thread_idx.x, x.shape[1].unpack(), fx.num_warp_threads()

    # These loops run on the device, since the length is known only there.
    largest = -float("inf")
    for i in range(lane, length, lanes):
        largest = fx.max(largest, row[i])
    largest = across_the_wave(largest, fx.max)

    total = 0.0
    for i in range(lane, length, lanes):
        total += fx.exp(row[i] - largest)
    total = across_the_wave(total, lambda a, b: a + b)

    for i in range(lane, length, lanes):
        result[i] = fx.exp(row[i] - largest) / total


@flyc.jit
def softmax(x: fx.Tensor, out: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
    softmax_kernel(x, out).launch(grid=x.shape[0].unpack(), block=fx.num_warp_threads(), stream=stream)


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((5, 300), np.float32)
    out = np.empty_like(x)
    softmax(x, out)
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)
    print("right")
