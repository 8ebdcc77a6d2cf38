"""Tiled copies and products, the types that describe them, and the mistakes that people make with them."""

import itertools

import numpy as np
import pytest

import flydsl.expr as fx
from flydsl.expr import rocdl
from support.blocks import build_block, run_block, shared, view

M, N, K = 64, 32, 32


def matrices(dtype=np.float16):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, (rows, K)).astype(dtype) for rows in (M, N))
    return a, b, np.zeros((M, N), np.float32), a.astype(np.float32) @ b.astype(np.float32).T


def fixed(a, b, c, wrap=lambda tensor: tensor):
    pairs = zip((a, b, c), ((M, K), (N, K), (M, N)), strict=True)
    return [wrap(view(tensor, tensor.dtype, shape, (shape[1], 1))) for tensor, shape in pairs]


def two_waves(operation):
    return fx.make_tiled_mma(fx.make_mma_atom(operation), fx.make_layout((2, 1, 1), (1, 0, 0)))


def product_through_buffers(operation, input_bits, wrap=rocdl.make_buffer_tensor):
    def body(thread, a, b, c):
        a, b, c = fixed(a, b, c, wrap)
        mma = two_waves(operation)
        assert isinstance(mma.get_slice(thread), fx.ThrMma)
        loads = fx.make_copy_atom(rocdl.BufferCopy(input_bits), a.dtype)
        stores = fx.make_copy_atom(rocdl.BufferCopy32b(), fx.Float32)
        part_a, part_b, total = mma.make_fragment_A(a), mma.make_fragment_B(b), mma.make_fragment_C(c)
        for make, matrix, part in ((fx.make_tiled_copy_A, a, part_a), (fx.make_tiled_copy_B, b, part_b)):
            copy = make(loads, mma).get_slice(thread)
            assert isinstance(copy, fx.ThrCopy)
            fx.copy(loads, copy.partition_S(matrix), copy.retile(part))
        total.fill(0)
        fx.gemm(mma, total, part_a, part_b, total)
        copy = fx.make_tiled_copy_C(stores, mma).get_slice(thread)
        fx.copy(stores, copy.retile(total), copy.partition_D(c))

    return body


@pytest.mark.parametrize(
    ("arch", "operation", "bits", "threads"),
    [
        ("gfx942", rocdl.MFMA(16, 16, 16, fx.Float16), 64, 128),
        ("gfx950", rocdl.MFMA(32, 32, 16, fx.Float16), 128, 128),
        ("gfx1100", rocdl.WMMA(16, 16, 16, fx.Float16), 128, 64),
        ("gfx1201", rocdl.WMMA(16, 16, 16, fx.Float16), 128, 64),
    ],
)
def test_copies_made_for_an_mma_feed_it_and_stay_in_registers(run, arch, operation, bits, threads):
    *arrays, expected = matrices()
    body = product_through_buffers(operation, bits)
    np.testing.assert_array_equal(run_block(run, body, *arrays, arch=arch, threads=threads), expected)
    (kernel,) = build_block(body, *arrays, arch=arch, threads=threads).kernels.values()
    assert kernel.scratch_bytes == 0


def test_a_buffer_copy_of_a_plain_tensor_says_so_at_the_call():
    body = product_through_buffers(rocdl.MFMA(16, 16, 16, fx.Float16), 64, wrap=lambda tensor: tensor)
    with pytest.raises(TypeError, match=r"(?s)test_tiling.py:\d+.*fx.copy\(loads.*make_buffer_tensor"):
        build_block(body, *matrices()[:3], threads=128)


def test_layouts_cost_no_more_registers_than_offsets_written_by_hand(run):
    """One 16x16x32 fp8 product, in both styles."""

    def operands(a, b, c):
        shapes = ((a, fx.Float8E4M3FNUZ, 32), (b, fx.Float8E4M3FNUZ, 32), (c, fx.Float32, 16))
        return [rocdl.make_buffer_tensor(view(each, dtype, (16, n), (n, 1))) for each, dtype, n in shapes]

    def with_layouts(thread, a, b, c):
        a, b, c = operands(a, b, c)
        atom = fx.make_mma_atom(rocdl.MFMA(16, 16, 32, fx.Float8E4M3FNUZ))
        mma = fx.make_tiled_mma(atom, fx.make_layout((1, 1, 1), (0, 0, 0))).get_slice(thread)
        part_a, part_b, total = mma.make_fragment_A(a), mma.make_fragment_B(b), mma.make_fragment_C(c)
        fx.copy(fx.make_copy_atom(rocdl.BufferCopy64b(), 8), mma.partition_A(a), part_a)
        fx.copy(fx.make_copy_atom(rocdl.BufferCopy64b(), 8), mma.partition_B(b), part_b)
        total.fill(0)
        fx.gemm(mma, total, part_a, part_b, total)
        fx.copy(fx.make_copy_atom(rocdl.BufferCopy32b(), 32), total, mma.partition_C(c))

    def by_hand(thread, a, b, c):
        a, b, c = (rocdl.get_buffer_rsrc(fx.get_iter(each)) for each in operands(a, b, c))
        row, group = thread & 15, thread >> 4
        parts = [rocdl.raw_ptr_buffer_load(fx.T.i64, each, 32 * row + 8 * group, 0) for each in (a, b)]
        total = rocdl.mfma_f32_16x16x32_fp8_fp8(fx.T.f32x4, [*parts, fx.Vector.filled(4, 0, fx.Float32)])
        for i in range(4):
            rocdl.raw_ptr_buffer_store(total[i], c, 4 * row + 256 * group + 64 * i, 0)

    a, b = np.random.default_rng(0).integers(48, 80, (2, 16, 32), dtype=np.uint8)
    results = [
        run_block(run, body, a, b, np.zeros((16, 16), np.float32), arch="gfx942") for body in (with_layouts, by_hand)
    ]
    np.testing.assert_array_equal(*results)
    assert results[0].all()
    (ours,), (theirs,) = (build_block(body, a, b, results[0]).kernels.values() for body in (with_layouts, by_hand))
    assert ours.vgprs <= theirs.vgprs


def test_the_function_forms_of_partitioning_multiply_in_every_order(run):
    *arrays, expected = matrices(np.float32)
    visited = {}

    def body(thread, a, b, c):
        a, b, c = fixed(a, b, c)
        mma = fx.make_tiled_mma(fx.UniversalFMA(fx.Float32), fx.make_layout((32, 16, 1), (1, 32, 0)))
        assert fx.tiled_mma_partition_shape(fx.MmaOperand.C, mma, c.shape).unpack()[1:] == (2, 2)
        ids = (fx.MmaOperand.A, fx.MmaOperand.B, fx.MmaOperand.C)
        mine = [fx.tiled_mma_partition(which, mma, each, thread) for which, each in zip(ids, (a, b, c), strict=True)]
        total = fx.mma_make_fragment(fx.MmaOperand.C, mma, c)
        total.fill(0)
        orders = [{"traversal_order": each} for each in (*fx.GemmTraversalOrder, "kmn_serpentine")]
        orders += [{"traversal_layout": fx.make_layout((2, 2, 2), (4, 1, 2))}, {}, {}]
        for pair, order in enumerate(orders):
            steps = visited[str(order.get("traversal_order", pair))] = []
            part_a, part_b = (fx.logical_divide(each, (None, None, 2))[None, None, (None, pair)] for each in mine[:2])
            fx.gemm(mma, total, part_a, part_b, total, atom_callback=lambda atom, at: steps.append(at) or atom, **order)
        mine[2].store(total.load())

    np.testing.assert_array_equal(run_block(run, body, *arrays, threads=512), expected)
    assert all(sorted(steps) == list(itertools.product(range(2), repeat=3)) for steps in visited.values())
    assert visited["mnk"][:5] == [(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0), (0, 0, 1)]
    assert visited["kmn"][:3] == visited["13"][:3] == [(0, 0, 0), (0, 0, 1), (1, 0, 0)]
    for name in (name for name in visited if name.endswith("serpentine")):
        assert all(np.abs(np.subtract(*pair)).sum() == 1 for pair in itertools.pairwise(visited[name]))


def row_copy(operation):
    tile, layout = fx.make_layout_tv(fx.make_layout((16, 4), (4, 1)), fx.make_layout((1, 4), (1, 1)))
    return fx.make_tiled_copy(fx.make_copy_atom(operation, fx.Float32), layout, tile)


def test_a_wide_load_is_retiled_for_a_scalar_atomic(run):
    source = np.arange(32 * 32, dtype=np.float32).reshape(32, 32)

    def body(thread, source, out):
        source, out = (view(each, fx.Float32, (32, 32), (32, 1)) for each in (source, out))
        wide, atomic = row_copy(fx.UniversalCopy128b()), row_copy(fx.UniversalAtomicAdd(fx.Float32))
        mine = fx.tiled_copy_partition_src(wide, source, thread)
        registers = fx.make_fragment_like(mine)
        fx.copy(wide, mine, registers)
        fx.copy(atomic, fx.tiled_copy_retile(atomic, registers), fx.tiled_copy_partition_dst(atomic, out, thread))

    np.testing.assert_array_equal(run_block(run, body, source, np.ones_like(source), threads=64), source + 1)


def test_a_swizzled_tile_in_lds_transposes(run):
    source = np.arange(256, dtype=np.float32).reshape(16, 16)

    def body(thread, source, out):
        atom = fx.make_copy_atom(fx.UniversalCopy128b(), fx.Float32)
        copy = fx.make_tiled_copy_tv(atom, fx.make_layout((16, 4), (4, 1)), fx.make_layout((1, 4), (1, 1)))
        copy, rows = copy.get_slice(thread), fx.make_layout((16, 16), (16, 1))
        lds = shared(fx.Float32, 256)
        tile = fx.make_view(lds, fx.make_composed_layout(fx.static(fx.SwizzleType.get(2, 2, 2)), rows))
        fx.copy(atom, copy.partition_S(fx.make_view(fx.get_iter(source), rows)), copy.partition_D(tile))
        fx.barrier()
        for i in range(4):
            out[0, thread // 4, thread % 4 * 4 + i] = tile[thread % 4 * 4 + i, thread // 4]
            out[1, thread // 4, thread % 4 * 4 + i] = lds[4 * thread + i]

    transposed, stored = run_block(run, body, source, np.zeros((2, 16, 16), np.float32), threads=64)
    np.testing.assert_array_equal(transposed, source.T)
    np.testing.assert_array_equal(stored.ravel(), [at ^ (at >> 2 & 12) for at in range(256)])


def test_types_describe_their_values():
    def body(thread):
        copy, mma = row_copy(fx.UniversalCopy128b()), two_waves(rocdl.MFMA(16, 16, 16, fx.Float16))
        atom = fx.TiledCopyType(copy.type).copy_atom
        assert atom == fx.CopyAtomType.get(fx.CopyOpUniversalCopyType.get(128), 32)
        assert str(atom) == "!fly.copy_atom<!fly.universal_copy<128>, 32>"
        assert fx.CopyOpUniversalAtomicType.get(fx.AtomicOp.Max, fx.T.i32) == fx.UniversalAtomicMax(fx.Int32)
        assert str(fx.TiledMmaType(mma.type).tile_size_mnk) == "!fly.int_tuple<(32,16,16)>"
        assert str(fx.MmaAtomType(mma.mma_atom.type).tv_layout_a) == "!fly.layout<((16,4),4):((1,64),16)>"
        assert fx.MmaOpUniversalFMAType.get(fx.T.f32) == fx.UniversalFMA(fx.Float32)
        with pytest.raises(ValueError, match="Cannot cast type to MmaAtomType"):
            fx.MmaAtomType(copy.type)
        assert "<svg" in copy._repr_svg_()
        assert copy._repr_svg_().count(">T63<") == 4
        assert mma._repr_svg_().count(">T127<") == 4

    build_block(body)


def mma_of(dtype):
    return fx.make_mma_atom(rocdl.MFMA(16, 16, 16, dtype))


def registers(count, dtype=fx.Float32):
    return fx.make_rmem_tensor(count, dtype)


def atom_of(operation):
    return fx.make_copy_atom(operation, 32)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t: fx.slice(t, (None, 0, 0)), "rank 3.*rank 2"),
        (lambda t: t[0, 0, 0], "rank 3.*rank 2"),
        (lambda t: fx.copy(atom_of(fx.UniversalCopy128b()), registers(6), registers(6)), "a multiple of 128 bits"),
        (lambda t: fx.copy(atom_of(fx.UniversalCopy32b()), registers(2), registers(4)), "Both need the same size"),
        (lambda t: fx.copy(fx.UniversalCopy32b(), t, t), "Make one with fx.make_copy_atom"),
        (lambda t: fx.make_copy_atom(fx.UniversalCopy32b, fx.Float32), "with the parentheses"),
        (lambda t: atom_of(rocdl.BufferCopy32b()).set_value("offset", 1), "Its fields: soffset"),
        (lambda t: fx.gemm(mma_of(fx.Float16), *(registers(4) for _ in "dabc")), "gemm needs a as|4 Float16 values"),
        (lambda t: fx.gemm(mma_of(fx.Float16), *(registers(3) for _ in "dabc")), "Make it with make_fragment_A"),
        (lambda t: registers(4)[4], "outside the registers"),
        (lambda t: t.load(), "known at compile time"),
        (lambda t: rocdl.make_buffer_tensor(t, num_records_bytes=2**32), "at most 4294967295 bytes"),
    ],
)
def test_a_mistake_names_its_line_and_its_cure(mistake, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=rf"(?s)test_tiling.py:\d+.*({message})"):
        build_block(lambda thread, tensor: mistake(tensor), np.zeros((4, 4), np.float32))
