"""Tensors, layouts, atoms, structs and `fx.rocdl`, as a type checker must see them. Nothing here is run."""

from typing_extensions import assert_type

import flydsl.expr as fx
from flydsl.expr import rocdl

ROWS = 32


@fx.struct
class Scale:
    factor: fx.Float32
    count: fx.Int32


@fx.struct
class Shared:
    tile: fx.Array[fx.Float16, ROWS * 8, 16]
    flag: fx.Align[fx.Int32, 16]


@fx.union
class Either:
    floats: fx.Array[fx.Float32, ROWS]
    words: fx.Array[fx.Int32, ROWS]


def subscripts(x: fx.Tensor, places: fx.Tensor, i: fx.Int32) -> None:
    assert_type(fx.thread_idx.x, fx.Int32)
    assert_type(x[i, 0], fx.Numeric)
    assert_type(x[places[i], (1, 2)], fx.Numeric)
    assert_type(x[i, None], fx.Tensor)
    assert_type(x[(0, None), :], fx.Tensor)
    assert_type(x[None, i].load(), fx.Vector)
    assert_type(x.shape[0], fx.IntTuple)
    assert_type(i < x.shape[0], fx.Boolean)
    assert_type(x.shape[0] // 4, fx.Integer)
    assert_type(x.dtype.width, int)
    x[i] = 0.5
    x[i, None] = x[0, None].load() * 2

    where = fx.make_view((0, 0), fx.make_identity_layout(x.shape))
    assert_type(fx.flat_divide(where, (4, 4))[None, None, 0, 0][i][1], fx.IntTuple)

    print(fx.thread_idx.w)  # mistake: no such axis
    print(x.shap)  # mistake: misspelled
    print(x.shape.unpak())  # mistake: misspelled
    print(x[0.5])  # mistake: a float as an index
    print(x["row"])  # mistake: a string as an index
    x[i, 0].load()  # mistake: an element is no tensor
    print(x[i, None] * 2)  # mistake: a tensor is no number


def layouts(x: fx.Tensor, n: fx.Int32, shape: list[int]) -> None:
    rows = fx.make_layout((n, 8), (8, 1))
    swizzled = fx.make_composed_layout(fx.static(fx.SwizzleType.get(3, 3, 3)), rows)
    assert_type(fx.make_ordered_layout(shape, 0).stride, fx.IntTuple)
    assert_type(rows(1, 2), fx.IntTuple)
    assert_type(rows(1, None), fx.Layout)
    assert_type(fx.zipped_divide(rows, (4, None)), fx.Layout)
    assert_type(fx.zipped_divide(swizzled, fx.make_tile(4, 8)), fx.ComposedLayout)
    assert_type(fx.zipped_divide(x, rows), fx.Tensor)
    assert_type(fx.select(x, [1, 0]), fx.Tensor)
    assert_type(fx.select((4, 8), [1, 0]), fx.IntTuple)
    assert_type(fx.slice(x, (None, n)), fx.Tensor)
    assert_type(fx.idx2crd(n, x.layout), fx.IntTuple)
    assert_type(fx.elem_less((n, 0), x.shape), fx.Boolean)

    fx.make_layout((4, 8))  # mistake: no stride
    fx.make_layout("4", 1)  # mistake: a string as a shape
    fx.make_layout(x, 1)  # mistake: a tensor as a shape
    fx.make_view(x, rows)  # mistake: a tensor as a pointer
    fx.flat_divide((4, 8), x)  # mistake: the arguments are swapped
    fx.flat_divide(rows, (4, 8)).load()  # mistake: a layout has no elements


def pointers(p: fx.Pointer, n: fx.Int32) -> None:
    assert_type((p + n).load(), fx.Numeric)
    assert_type(p.load(fx.Float32), fx.Float32)
    assert_type(p.load(fx.Vector[p.dtype, 4]), fx.Vector)
    assert_type(fx.recast_iter(fx.Uint8, p).view(fx.make_layout(4, 1)), fx.Tensor)
    assert_type(fx.atomic_add(p, n, syncscope=rocdl.SyncScope.Agent), fx.Int32)
    assert_type(fx.atomic_add(p, 1), fx.Numeric)
    assert_type(fx.generic_load(p, count=4, nontemporal=True), fx.Vector)
    assert_type(fx.shuffle_xor(n, 1, 32), fx.Int32)
    assert_type(fx.shuffle_idx(1.0, 0, 32), fx.Numeric)

    print(p + p)  # mistake: the sum of two pointers
    fx.atomic_add(n, p)  # mistake: the arguments are swapped
    fx.shuffle_xor(n, 1)  # mistake: no width


def atoms(x: fx.Tensor, tiled_copy: fx.TiledCopy) -> None:
    part = tiled_copy.get_slice(fx.thread_idx.x)
    atom = fx.make_copy_atom(rocdl.BufferCopy128b(), x.dtype).set_value("soffset", 4)
    mma = fx.make_tiled_mma(fx.make_mma_atom(rocdl.MFMA(16, 16, 16, fx.Float16)), fx.make_layout((2, 2, 1), (2, 1, 0)))
    total = mma.make_fragment_C(x)
    assert_type(atom, fx.CopyAtom)
    assert_type(part.partition_S(x), fx.Tensor)
    assert_type(mma.get_slice(0).partition_A(x), fx.Tensor)
    assert_type(mma.tile_size_mnk, fx.IntTuple)
    fx.copy(atom, part.partition_S(x), total, pred=fx.thread_idx.x < 4)
    fx.gemm(mma, total, [x, x], x, total)

    tiled_copy.partition_S(x)  # mistake: only a thread's slice partitions
    fx.make_copy_atom(fx.UniversalCopy128b, fx.Float16)  # mistake: the operation is not called
    fx.copy(x, total)  # mistake: no atom
    fx.copy(mma, x, total)  # mistake: a matrix atom in a copy
    fx.gemm(mma, total, x, x)  # mistake: no addend


def structs(x: fx.Tensor, scale: Scale) -> None:
    lds = fx.SharedAllocator()
    shared = lds.allocate(Shared).peek()
    shared.tile.view(fx.make_layout((ROWS, 8), (8, 1))).fill(0)
    lds.allocate(fx.Array[x.dtype, 2 * ROWS]).peek()[0] = 1
    lds.allocate(Either).words.peek()[0] = 1
    lds.allocate(Scale).poke(Scale(fx.Float32(2), count=scale.count))
    x[0] = shared.flag + 1  # an Int32 to pyright, and Any to mypy
    print(lds.allocate(fx.Struct["a" : fx.Int32, "b" : fx.Int32]).peek().a)

    print(shared.tiles)  # mistake: no such field
    print(scale.factr)  # mistake: no such field
    Scale(fx.Float32(2))  # mistake: a field is missing
    scale.count = fx.Int32(1)  # mistake: a struct is frozen
    lds.alocate(Shared)  # mistake: misspelled


def instructions(x: fx.Tensor, a: fx.Vector, c: fx.Vector, n: fx.Int32) -> None:
    assert_type(rocdl.make_buffer_tensor(x, max_size=False), fx.Tensor)
    rocdl.mfma_f32_16x16x16f16(fx.T.f32x4, [a, a, c])
    rocdl.mfma_f32_16x16x16f16(fx.T.f32x4, a, a, c, 0, 0, 0)
    rocdl.readfirstlane(fx.Int32, n)
    rocdl.s_waitcnt(vmcnt=0)
    rocdl.cdna4.MFMA_Scale(16, 16, 128, fx.Float8E4M3FN)
    fx.rocdl.tdm_ops.tensor_wait(0)

    rocdl.readfirstlan(fx.Int32, n)  # mistake: misspelled
    rocdl.readfirstlane(n)  # mistake: no result type
    rocdl.s_waitcnt(vmcount=0)  # mistake: misspelled
    rocdl.WMMA(16, 16, 16, fx.Int8, signed_a=True)  # mistake: no such option
    rocdl.cdna5.make_tdm_atm(x)  # mistake: misspelled
