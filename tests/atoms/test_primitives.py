"""The layout algebra and memory as kernels see them. The laws of the algebra are tested in tests/layout."""

import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest

import flydsl.expr as fx
from flydsl._mlir.dialects import fly_rocdl, llvm
from support.blocks import build_block, run_block, view

L = fx.make_layout


def swizzle():
    return fx.static(fx.SwizzleType.get(2, 0, 2))


def composed():
    return fx.make_composed_layout(swizzle(), 3, L((4, 4), (4, 1)))


# Each text is what upstream FlyDSL 0.5.0 prints for the same expression.
PRINTED = [
    (lambda: fx.make_int_tuple((2, (3, 4))), "IntTuple<(2,(3,4))>"),
    (lambda: L(fx.make_shape(2, (3, 4)), fx.make_stride(12, (1, 3))), "Layout<(2,(3,4)):(12,(1,3))>"),
    (lambda: fx.make_coord(1, None), "IntTuple<(1,*)>"),
    (lambda: fx.make_tile(L(2, 1), 4), "Tile<[2:1|4]>"),
    (lambda: fx.make_ordered_layout((2, 3, 4), (2, 0, 1)), "Layout<(2,3,4):(12,1,3)>"),
    (lambda: fx.make_identity_layout((2, 3)), "Layout<(2,3):(1E0,1E1)>"),
    (lambda: fx.make_layout_like(L((2, 3), (30, 5))), "Layout<(2,3):(3,1)>"),
    (lambda: fx.make_fragment_layout_like(L((2, 3), (30, 5))), "Layout<(2,3):(1,2)>"),
    (composed, "ComposedLayout<S<2,0,2> o 3 o (4,4):(4,1)>"),
    (lambda: fx.composed_get_inner(composed()), "Swizzle<S<2,0,2>>"),
    (lambda: fx.composed_get_offset(composed()), "IntTuple<3>"),
    (lambda: fx.composed_get_outer(composed()), "Layout<(4,4):(4,1)>"),
    (lambda: fx.get_shape(L((2, 3), (3, 1))), "IntTuple<(2,3)>"),
    (lambda: fx.get_stride(L((2, 3), (3, 1))), "IntTuple<(3,1)>"),
    (lambda: fx.get_(L((2, 3), (3, 1)), 1), "Layout<3:1>"),
    (lambda: fx.get_scalar(fx.size(L((2, 3), (3, 1)))), "6"),
    (lambda: fx.get_leaves(fx.make_shape(2, (3, 4))), "(2, 3, 4)"),
    (lambda: (fx.E(), fx.E([1, 2]), 3 * fx.E(1) * 2), "(1, 1E1E2, 6E1)"),
    (lambda: fx.get_scalar(fx.make_stride(fx.E(2), 5 * fx.E(1))[1]).modes, "[1]"),
    (lambda: set(fx.make_identity_layout((2, 3)).stride.unpack()) == {fx.E(1), fx.Basis(1, [0])}, "True"),
    (lambda: [leaf.value * 2 for leaf in fx.get_leaves(fx.make_stride(fx.E(0) * 7, fx.E(1)))], "[14, 2]"),
    (lambda: fx.rocdl.TargetAddressSpace is fly_rocdl.TargetAddressSpace, "True"),
    (lambda: fx.rank(L((2, (3, 4)), (1, (2, 6)))), "2"),
    (lambda: fx.depth(L((2, (3, 4)), (1, (2, 6)))), "2"),
    (lambda: fx.has_none(fx.make_coord(1, None)), "True"),
    (lambda: fx.cosize(L((2, 3), (30, 5))), "IntTuple<41>"),
    (lambda: fx.coshape(fx.make_identity_layout((2, 3))), "IntTuple<(2,3)>"),
    (lambda: fx.coprofile(fx.make_identity_layout((2, 3))), "IntTuple<(0,0)>"),
    (lambda: fx.int_tuple_add(fx.make_shape(2, 3), fx.make_shape(10, 20)), "IntTuple<(12,23)>"),
    (lambda: fx.int_tuple_sub(fx.make_shape(12, 23), fx.make_shape(10, 20)), "IntTuple<(2,3)>"),
    (lambda: fx.int_tuple_mul(fx.make_shape(2, 3), fx.make_shape(10, 20)), "IntTuple<(20,60)>"),
    (lambda: fx.int_tuple_div(fx.make_shape(20, 60), fx.make_shape(10, 20)), "IntTuple<(2,3)>"),
    (lambda: fx.int_tuple_mod(fx.make_shape(12, 23), fx.make_shape(10, 20)), "IntTuple<(2,3)>"),
    (lambda: fx.int_tuple_product(fx.make_shape(2, (3, 4))), "IntTuple<24>"),
    (lambda: fx.int_tuple_product_each(fx.make_shape(2, (3, 4))), "IntTuple<(2,12)>"),
    (lambda: fx.int_tuple_product_like(fx.make_shape(2, (3, 4)), fx.make_shape(1, 1)), "IntTuple<(2,12)>"),
    (lambda: fx.shape_div(fx.make_shape(4, 6), 8), "IntTuple<(1,3)>"),
    (lambda: fx.ceil_div(fx.make_shape(5, 9), fx.make_shape(2, 4)), "IntTuple<(3,3)>"),
    (lambda: fx.crd2idx((1, 2), L((2, 3), (30, 5))), "IntTuple<40>"),
    (lambda: fx.idx2crd(4, L((2, 3), (3, 1))), "IntTuple<(1,1)>"),
    (lambda: fx.get_flat_coord(7, L((2, (3, 4)), (12, (1, 3)))), "IntTuple<(0,7)>"),
    (lambda: fx.get_1d_coord(4, L((2, 3), (3, 1))), "IntTuple<3>"),
    (lambda: fx.slice(L((2, 3, 4), (1, 2, 6)), (None, 1, None)), "Layout<(2,4):(1,6)>"),
    (lambda: fx.dice(L((2, 3, 4), (1, 2, 6)), (None, 1, 1)), "Layout<(3,4):(2,6)>"),
    (lambda: fx.select(L((2, 3, 4), (1, 2, 6)), [2, 0]), "Layout<(4,2):(6,1)>"),
    (lambda: fx.take(L((2, 3, 4), (1, 2, 6)), 1, 3), "Layout<(3,4):(2,6)>"),
    (lambda: fx.group(L((2, 3, 4), (1, 2, 6)), 0, 2), "Layout<((2,3),4):((1,2),6)>"),
    (lambda: fx.append(L((2, 3), (1, 2)), L(4, 6)), "Layout<(2,3,4):(1,2,6)>"),
    (lambda: fx.prepend(L((2, 3), (1, 2)), L(4, 6)), "Layout<(4,2,3):(6,1,2)>"),
    (lambda: fx.coalesce(L((2, 3, 4), (1, 2, 12))), "Layout<(6,4):(1,12)>"),
    (lambda: fx.composition(L((6, 2), (8, 2)), L((4, 3), (3, 1))), "Layout<((2,2),3):((24,2),8)>"),
    (lambda: fx.complement(L(4, 2), 24), "Layout<(2,3):(1,8)>"),
    (lambda: fx.right_inverse(L((2, 3), (3, 1))), "Layout<(3,2):(2,1)>"),
    (lambda: fx.left_inverse(L((2, 3), (3, 1))), "Layout<(3,2):(2,1)>"),
    (lambda: fx.logical_divide(L((8, 6), (6, 1)), (4, 2)), "Layout<((4,2),(2,3)):((6,24),(1,2))>"),
    (lambda: fx.zipped_divide(L((8, 6), (6, 1)), (4, 2)), "Layout<((4,2),(2,3)):((6,1),(24,2))>"),
    (lambda: fx.tiled_divide(L((8, 6), (6, 1)), (4, 2)), "Layout<((4,2),2,3):((6,1),24,2)>"),
    (lambda: fx.flat_divide(L((8, 6), (6, 1)), (4, 2)), "Layout<(4,2,2,3):(6,1,24,2)>"),
    (lambda: fx.logical_product(L((2, 2), (1, 2)), L((3, 4), (4, 1))), "Layout<((2,2),(3,4)):((1,2),(16,4))>"),
    (lambda: fx.zipped_product(L((2, 2), (1, 2)), L((3, 4), (4, 1))), "Layout<((2,2),(3,4)):((1,2),(16,4))>"),
    (lambda: fx.tiled_product(L((2, 2), (1, 2)), L((3, 4), (4, 1))), "Layout<((2,2),3,4):((1,2),16,4)>"),
    (lambda: fx.flat_product(L((2, 2), (1, 2)), L((3, 4), (4, 1))), "Layout<(2,2,3,4):(1,2,16,4)>"),
    (lambda: fx.blocked_product(L((2, 2), (1, 2)), L((3, 4), (4, 1))), "Layout<((2,3),(2,4)):((1,16),(2,4))>"),
    (lambda: fx.raked_product(L((2, 2), (1, 2)), L((3, 4), (4, 1))), "Layout<((3,2),(4,2)):((16,1),(4,2))>"),
    (lambda: fx.tile_to_shape(L((2, 2), (1, 2)), (4, 6), (0, 1)), "Layout<((2,2),(2,3)):((1,4),(2,8))>"),
    (lambda: fx.recast_layout(L((4, 8), (8, 1)), 16, 32), "Layout<(4,4):(4,1)>"),
    (lambda: fx.IntTupleType.get((2, (3, 4))), "!fly.int_tuple<(2,(3,4))>"),
    (lambda: fx.LayoutType.get((2, 3), (3, 1)), "!fly.layout<(2,3):(3,1)>"),
    (lambda: fx.ComposedLayoutType(composed().type).outer, "!fly.layout<(4,4):(4,1)>"),
    (lambda: fx.TileType(fx.make_tile(L(2, 1), 4).type), "!fly.tile<[2:1|4]>"),
    (lambda: fx.CoordSwizzleType.get(2, 0, [0], 1, [1]), "!fly.coord_swizzle<CS<2,0,[0],1,[1]>>"),
    (lambda: fx.CoordTensorType(fx.make_view(fx.make_coord(0, 0), fx.make_identity_layout((2, 3))).type),
     "!fly.coord_tensor<(0,0), (2,3):(1E0,1E1)>"),
    (lambda: fx.BasisType(fx.make_identity_layout((2, 3)).type.stride.at(1).get_leaf_as_basis).modes, "[1]"),
    (lambda: fx.PointerType.get(fx.T.f16, fx.AddressSpace.Shared, 16), "!fly.ptr<f16, shared, align<16>>"),
    (lambda: fx.MemRefType.get(fx.T.f32, fx.LayoutType.get(4, 1), fx.AddressSpace.Register),
     "!fly.memref<f32, register, 4:1>"),
    (lambda: fx.make_rmem_tensor((2, 3), fx.Float16), "Tensor<f16, register, (2,3):(1,2)>"),
    (lambda: fx.CachePolicy.CacheAlways, "cache_always"),
]  # fmt: skip


def test_values_print_as_upstream_prints_them():
    printed = []
    build_block(lambda thread: printed.extend(str(make()) for make, _ in PRINTED))
    for got, (_, text) in zip(printed, PRINTED, strict=True):
        assert got == text


def test_run_time_entries_print_as_question_marks():
    printed = []
    build_block(lambda thread, tensor: printed.append(str(L((thread, 4), (4, 1)))), np.zeros(1, np.int32))
    assert printed == ["Layout<(?,4):(4,1)>"]


def test_a_layout_draws_each_offset_in_its_cell():
    root = ElementTree.fromstring(L((2, 3), (30, 50))._repr_svg_())
    cells = [each for each in root.iter() if each.tag.endswith("text") and each.text.isdigit() and int(each.text) > 9]
    cells.sort(key=lambda each: (float(each.get("y")), float(each.get("x"))))
    assert [int(each.text) for each in cells] == [50, 100, 30, 80, 130]


def test_the_algebra_works_on_run_time_shapes_and_coordinates(run):
    source = np.arange(6 * 10, dtype=np.int32).reshape(6, 10)

    def body(thread, source, out):
        layout = fx.get_layout(source)
        row, column = fx.idx2crd(thread, layout).unpack()
        tiles = fx.zipped_divide(source, (2, 5))
        promised = fx.assume(fx.IntTupleType.get((6, 10)), source.shape, source.shape)
        assert promised.is_static
        results = [
            fx.memref_load(source, (row, column)),
            tiles[(row % 2, column % 5), (row // 2, column // 5)],
            fx.crd2idx((row, column), layout),
            fx.get_scalar(fx.apply_swizzle(thread, swizzle())),
            fx.elem_less((row, column), (3, 4)),
            fx.equal(fx.make_coord(row, column), fx.make_coord(2, 3)),
            fx.get(source.shape, 0) * fx.get(fx.make_shape(2, 10), 1),
        ]
        for index in fx.range_constexpr(len(results)):
            value = results[index]
            if fx.const_expr(isinstance(value, fx.IntTuple)):
                value = fx.get_scalar(value)
            fx.memref_store(fx.Int32(value), out, (index, thread))

    out = run_block(run, body, source, np.zeros((7, 60), np.int32), threads=60)
    at = np.arange(60)
    expected = [at, at, at, at ^ (at >> 2 & 3), (at // 10 < 3) & (at % 10 < 4), at == 23, np.full(60, 60)]
    np.testing.assert_array_equal(out, expected)


def test_pointers_reach_the_same_bytes_by_every_route(run):
    source = np.arange(64 * 4, dtype=np.int32) * 0x01020305

    def body(thread, source, out):
        mine = fx.add_offset(fx.get_iter(source), 4 * thread)
        kind = fx.PointerType.get(fx.T.i32, fx.AddressSpace.Global)
        registers = fx.memref_alloca(fx.MemRefType.get(fx.T.i32, fx.LayoutType.get(4, 1)), L(4, 1))
        fx.memref_store_vec(fx.ptr_load(mine, fx.T.i32x4), registers)
        bytes_kind = fx.PointerType.get(fx.T.i32, fx.rocdl.make_buffer_ptr(mine).address_space)
        buffer = fx.make_ptr(bytes_kind, [fx.get_iter(source), 0, 1024, 0x27000])
        results = [
            fx.ptr_load(fx.inttoptr(kind, fx.ptrtoint(mine) + 4)),
            llvm.load(fx.T.i32, fx.to_llvm_ptr(mine + 2)),
            fx.memref_load_vec(registers)[3],
            fx.Int32(fx.recast_iter(fx.Uint8, mine)[5]),
            buffer[4 * thread],
        ]
        for index, value in enumerate(results):
            fx.ptr_store(value, fx.get_iter(out) + 5 * thread + index)

    out = run_block(run, body, source, np.zeros((64, 5), np.int32), arch="gfx942")  # 0x27000 is CDNA's
    words = source.reshape(64, 4)
    np.testing.assert_array_equal(out.T, [*words.T[1:], words.view(np.uint8)[:, 5], words[:, 0]])


def test_four_bit_elements_are_read_one_by_one(run):
    source = np.random.default_rng(0).integers(0, 256, 32, dtype=np.uint8)

    def body(thread, source, out):
        out[thread] = view(source, fx.Int4, 64, 1)[thread]

    nibbles = np.stack([source << 4, source & 0xF0], axis=1).view(np.int8).ravel() >> 4
    np.testing.assert_array_equal(run_block(run, body, source, np.zeros(64, np.int32), threads=64), nibbles)


def test_printf_shows_a_layout_with_its_run_time_entries(run, capfd):
    run_block(run, lambda thread, _: fx.printf("{}", L((thread + 7, 4), (4, 1))), np.zeros(1, np.int32), threads=1)
    assert "(7,4):(4,1)" in capfd.readouterr().out


def test_a_tensor_cannot_reach_mlirs_own_operations():
    def body(thread, tensor):
        llvm.load(fx.T.i32, fx.as_ir_value(tensor))

    with pytest.raises(RuntimeError, match=r"(?s)test_primitives.py:\d+.*llvm.load was given a Tensor"):
        build_block(body, np.zeros(1, np.int32))
