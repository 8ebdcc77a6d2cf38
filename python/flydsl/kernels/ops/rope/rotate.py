"""Rotary position embedding: turn each pair of a row's elements by an angle of its own."""

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.kernels.blocks.lanes import Int, joined, log2_threads, promise_below_32
from flydsl.kernels.blocks.window import address, own_batch
from flydsl.kernels.ops.rope.tiles import BLOCK


def rope_kernel(
    x: fx.Tensor,
    cos: fx.Tensor,
    sin: fx.Tensor,
    out: fx.Tensor,
    interleaved: fx.Int32,
    shift: fx.Int32,
    width: fx.Constexpr[int],
) -> None:
    x, cos, sin, out = (own_batch(each) for each in (x, cos, sin, out))
    (rows, pairs), thread = cos.shape.unpack(), fx.thread_idx.x
    promise_below_32(shift)
    row = fx.block_idx.x * (BLOCK >> shift) + (thread >> shift)

    def load(tensor: fx.Tensor, at: Int) -> fx.Vector:
        return address(tensor, row, at).load(fx.Vector[tensor.dtype, width]).to(fx.Float32)

    # A thread takes `width` pairs at a time, from two runs: next to each other, or half a row apart.
    for pair in range((thread & ((1 << shift) - 1)) * width, (row < rows).select(pairs, 0), width << shift):
        places = (2 * pair, 2 * pair + width) if interleaved != 0 else (pair, pair + pairs)
        a, b, c, s = load(x, places[0]), load(x, places[1]), load(cos, pair), load(sin, pair)
        if interleaved != 0:
            both = joined([a, b])
            a, b = both[0::2], both[1::2]
        a, b = fx.fma(a, c, -b * s), fx.fma(b, c, a * s)
        if interleaved != 0:
            both = a.shuffle(b, [lane // 2 + lane % 2 * width for lane in range(2 * width)])
            a, b = both[:width], both[width:]
        address(out, row, places[0]).store(a.to(out.dtype))
        address(out, row, places[1]).store(b.to(out.dtype))


@flyc.jit
def rope(
    x: fx.Tensor,
    cos: fx.Tensor,
    sin: fx.Tensor,
    out: fx.Tensor,
    interleaved: fx.Int32,
    aligned: fx.Int32,
    stream: fx.Stream,
) -> None:
    """Each tensor has two batch modes, then rows. With `aligned`, 128-bit loads can read every operand."""
    outer, inner, rows, pairs = cos.shape.unpack()

    def launch(width: int) -> None:
        shift = log2_threads(pairs // width, 1, BLOCK)
        kernel = flyc.kernel(rope_kernel, name=f"rope_by_{width}")
        kernel(x, cos, sin, out, interleaved, shift, width).launch(
            grid=(fx.ceildiv(rows, BLOCK >> shift), inner, outer), block=BLOCK, stream=stream
        )

    if aligned != 0:
        launch(128 // x.dtype.width)
    else:
        launch(1)
