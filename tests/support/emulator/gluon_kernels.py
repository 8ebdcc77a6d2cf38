"""Runs under the peer's Python. Compiles kernels for gfx1250 in Gluon, Triton's explicit dialect, and prints them."""

import json
import sys

import triton
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.amd import cdna5
from triton.experimental.gluon.language.amd.cdna5 import async_copy, cluster, mbarrier, tdm

SPREAD = gl.constexpr(gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0]))
PLAIN = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
PADDED = gl.constexpr(gl.PaddedSharedLayout.with_identity_for([[32, 8]], [16, 32], [1, 0]))
WMMA = gl.constexpr(gl.amd.AMDWMMALayout(3, True, [[0, 1], [1, 0]], [], [16, 16, 128]))
PACKED_WMMA = gl.constexpr(gl.amd.AMDWMMALayout(3, True, [[0, 1], [1, 0]], [], [16, 16, 64]))
TALL_WMMA = gl.constexpr(gl.amd.AMDWMMALayout(3, False, [[0, 1], [1, 0]], [], [32, 16, 128]))
PACKED_TALL_WMMA = gl.constexpr(gl.amd.AMDWMMALayout(3, False, [[0, 1], [1, 0]], [], [32, 16, 64]))


@gluon.jit
def tile(pointer, rows: gl.constexpr, columns: gl.constexpr, layout: gl.constexpr):
    row = gl.arange(0, rows, gl.SliceLayout(1, layout))[:, None]
    return pointer + row * columns + gl.arange(0, columns, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def load_corner(x, out):
    """The tile at (8, 16) of a matrix of 20 x 40, which ends before the tile does."""
    source = tdm.make_tensor_descriptor(x, (20, 40), (40, 1), (16, 32), PADDED)
    staged = gl.allocate_shared_memory(x.dtype.element_ty, (16, 32), PADDED)
    tdm.async_load(source, [8, 16], staged)
    tdm.async_wait(0)
    gl.store(tile(out, 16, 32, SPREAD), staged.load(SPREAD))


@gluon.jit
def store_corner(x, out):
    goal = tdm.make_tensor_descriptor(out, (20, 40), (40, 1), (16, 32), PADDED)
    staged = gl.allocate_shared_memory(x.dtype.element_ty, (16, 32), PADDED, gl.load(tile(x, 16, 32, SPREAD)))
    tdm.async_store(goal, [8, 16], staged)
    tdm.async_wait(0)


@gluon.jit
def five_axes(x, out):
    layout: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [4, 3, 2, 1, 0])
    source = tdm.make_tensor_descriptor(x, (6, 3, 4, 5, 24), (1440, 480, 120, 24, 1), (8, 2, 4, 4, 16), layout)
    goal = tdm.make_tensor_descriptor(out, (8, 2, 4, 4, 16), (512, 256, 64, 16, 1), (8, 2, 4, 4, 16), layout)
    staged = gl.allocate_shared_memory(x.dtype.element_ty, (8, 2, 4, 4, 16), layout)
    tdm.async_load(source, [1, 2, 1, 2, 16], staged)
    tdm.async_wait(0)
    tdm.async_store(goal, [0, 0, 0, 0, 0], staged)
    tdm.async_wait(0)


@gluon.jit
def listed_rows(x, out, rows):
    numbers: gl.constexpr = gl.SliceLayout(0, gl.BlockedLayout([1, 16], [32, 1], [1, 4], [1, 0]))
    staged = gl.allocate_shared_memory(x.dtype.element_ty, (16, 32), PLAIN)
    index = gl.arange(0, 16, numbers)
    tdm.async_gather(tdm.make_tensor_descriptor(x, (20, 32), (32, 1), (16, 32), PLAIN), gl.load(rows + index), staged)
    tdm.async_wait(0)
    goal = tdm.make_tensor_descriptor(out, (20, 32), (32, 1), (16, 32), PLAIN)
    tdm.async_scatter(goal, gl.load(rows + 16 + index), staged)
    tdm.async_wait(0)


@gluon.jit
def barriers_in_lds(x, out):
    """Sums four tiles, of which the data mover and the lanes bring two each. Only barriers in LDS wait for them."""
    arrived = gl.allocate_shared_memory(gl.int64, (2, 1), mbarrier.MBarrierLayout())
    mbarrier.init(arrived.index(0), 4)
    mbarrier.init(arrived.index(1), 128)
    source = tdm.make_tensor_descriptor(x, (64, 32), (32, 1), (16, 32), PLAIN)
    staged = gl.allocate_shared_memory(x.dtype.element_ty, (4, 16, 32), PLAIN)
    total = gl.zeros((16, 32), x.dtype.element_ty, SPREAD)
    for step in gl.static_range(2):
        tdm.async_load(source, [16 * step, 0], staged.index(step), mbarrier=arrived.index(0))
        async_copy.global_to_shared(staged.index(2 + step), tile(x + 512 * (2 + step), 16, 32, SPREAD))
        async_copy.mbarrier_arrive(arrived.index(1))
        mbarrier.wait(arrived.index(0), step)
        mbarrier.wait(arrived.index(1), step)
        total += staged.index(step).load(SPREAD) + staged.index(2 + step).load(SPREAD)
    gl.store(tile(out, 16, 32, SPREAD), total)


@gluon.jit
def masked_copies(x, out):
    staged = gl.allocate_shared_memory(x.dtype.element_ty, (16, 32), PLAIN)
    row = gl.arange(0, 16, gl.SliceLayout(1, SPREAD))[:, None]
    async_copy.global_to_shared(staged, tile(x, 16, 32, SPREAD), row < 11, 7)
    async_copy.commit_group()
    async_copy.wait_group(0)
    async_copy.shared_to_global(tile(out, 16, 32, SPREAD), staged, row < 14)
    async_copy.commit_group()
    async_copy.wait_group(0)


@gluon.jit
def shared_rows(x, out):
    """Four blocks are one program. Pairs of them load the same rows, in each of three ways."""
    spread: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0], [[1, 0], [0, 0]])
    layout: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0], [[1, 0], [0, 0]])
    start = gl.program_id(0) * 1024
    staged = gl.allocate_shared_memory(x.dtype.element_ty, (32, 32), layout)
    again = gl.allocate_shared_memory(x.dtype.element_ty, (32, 32), layout)
    tdm.async_load(tdm.make_tensor_descriptor(x + start, (32, 32), (32, 1), (32, 32), layout), [0, 0], staged)
    async_copy.global_to_shared(again, tile(x + start, 32, 32, spread))
    async_copy.commit_group()
    async_copy.wait_group(0)
    tdm.async_wait(0)
    cluster.arrive()
    cluster.wait()
    total = staged.load(spread) + again.load(spread) + gl.load(tile(x + start, 32, 32, spread))
    gl.store(tile(out + start, 32, 32, spread), total)


@gluon.jit
def transposed_fp4(a, b, out):
    """A is packed along its rows, so that LDS has to transpose four bits at a time."""
    left: gl.constexpr = gl.DotOperandLayout(0, PACKED_WMMA, 16)
    right: gl.constexpr = gl.DotOperandLayout(1, WMMA, 16)
    layout: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0, 1])
    staged = gl.allocate_shared_memory(gl.uint8, (16, 128), layout, gl.load(tile(a, 16, 128, SPREAD)))
    first, second = cdna5.load_shared_fp4_repacked(staged, left), gl.load(tile(b, 128, 32, right))
    total = cdna5.wmma_scaled(first, None, "e2m1", second, None, "e4m3", gl.zeros((32, 32), gl.float32, WMMA))
    gl.store(tile(out, 32, 32, WMMA), total)


@gluon.jit
def scaled_product(a, b, out, a_scales, b_scales, count: gl.constexpr, result: gl.constexpr, packed: gl.constexpr):
    """A row has `count` scales, in the format of their pointer."""
    left: gl.constexpr = gl.DotOperandLayout(0, packed, 16)
    right: gl.constexpr = gl.DotOperandLayout(1, packed, 16)
    of_a = gl.load(tile(a_scales, 64, count, cdna5.get_wmma_scale_layout(left, [64, count], 128 // count)))
    of_b = gl.load(tile(b_scales, 64, count, cdna5.get_wmma_scale_layout(right, [64, count], 128 // count)))
    first, second = gl.load(tile(a, 64, 64, left)), gl.load(tile(b, 64, 64, right))
    total = cdna5.wmma_scaled(first, of_a, "e2m1", second, of_b, "e2m1", gl.zeros((64, 64), gl.float32, result))
    gl.store(tile(out, 64, 64, result), total)


@gluon.jit
def fine_scales(a, b, out, a_scales, b_scales):
    scaled_product(a, b, out, a_scales, b_scales, 8, WMMA, PACKED_WMMA)


@gluon.jit
def tall_product(a, b, out, a_scales, b_scales):
    scaled_product(a, b, out, a_scales, b_scales, 4, TALL_WMMA, PACKED_TALL_WMMA)


@gluon.jit
def scaled_widening(x, out, scales):
    layout: gl.constexpr = gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0])
    values = gl.load(tile(x, 32, 32, layout))
    wide = cdna5.scaled_upcast(values, gl.load(tile(scales, 32, 32, layout)), gl.bfloat16)
    gl.store(tile(out, 32, 32, layout), wide)


def build(kernel, types, blocks):
    function = globals()[kernel]
    signature = dict(zip(function.arg_names, types, strict=True))
    source = GluonASTSource(function, signature, {}, {(i,): [["tt.divisibility", 16]] for i in range(len(types))})
    compiled = triton.compile(source, GPUTarget("hip", "gfx1250", 32), {"num_warps": 4, "num_ctas": blocks})
    return {"image": compiled.asm["hsaco"].hex(), "lds": compiled.metadata.shared}


if __name__ == "__main__":
    json.dump([build(*request) for request in json.load(sys.stdin)], sys.stdout)
