"""Runs a plain function as the kernel of one block."""

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx


def block_of(body, threads=None):
    """A launcher that calls `body(thread, *tensors)` in each thread of one block, by default of one wave."""

    @flyc.kernel
    def kernel(a, b, c):
        body(fx.thread_idx.x, *(a, b, c)[: body.__code__.co_argcount - 1])

    @flyc.jit
    def launch(a: fx.Tensor, b: fx.Tensor, c: fx.Tensor):
        kernel(a, b, c).launch(grid=1, block=threads or fx.num_warp_threads())

    return launch


def _three(arrays):
    return (*arrays, *(np.zeros(1, np.int32) for _ in range(3 - len(arrays))))


def run_block(run, body, *arrays, arch=None, threads=None):
    """Run it on up to three arrays, and return the last."""
    run(block_of(body, threads), *_three(arrays), arch=arch)
    return arrays[-1]


def build_block(body, *arrays, arch="gfx942", threads=None):
    return block_of(body, threads).build(*_three(arrays), arch=arch)


def view(tensor, dtype, shape, stride, byte_offset=0):
    """A tensor's memory with another element type and layout."""
    start = fx.recast_iter(fx.Uint8, fx.get_iter(tensor)) + byte_offset
    return fx.make_view(fx.recast_iter(dtype, start), fx.make_layout(shape, stride))


def shared(dtype, count):
    """A pointer to new LDS."""
    return fx.SharedAllocator().allocate(fx.Array[dtype, count, 16]).peek().ptr


def pack_bits(codes, width):
    """Bytes in which numbers of `width` bits lie side by side, lowest bit first."""
    bits = np.unpackbits(np.ascontiguousarray(codes).view(np.uint8).reshape(-1, 1), axis=1, bitorder="little")
    return np.packbits(bits[:, :width], bitorder="little")
