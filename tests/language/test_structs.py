"""Structs, unions, their storage, and the protocols that a user's own types follow."""

import copy
import ctypes
from dataclasses import FrozenInstanceError

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.compiler import protocol
from support.lanewise import assert_same, evaluate, traced

ROWS = 64
NUMBERS = np.arange(ROWS, dtype=np.int32) * 37 - 900


@fx.struct
class Sample:
    tag: fx.Uint8
    weight: fx.Float64
    count: fx.Int16

    def scaled(self, by):
        return self.replace(weight=self.weight * by)


@fx.union
class Word:
    whole: fx.Uint32
    parts: fx.Array[fx.Uint8, 4]


@fx.struct
class Tiling:
    repeats: fx.Constexpr[int]
    step: fx.Int32


class Fixed:
    """A number of sixteenths: a type of the user's, with all three protocols."""

    def __init__(self, raw):
        self.raw = fx.Int32(raw)

    def __extract_to_ir_values__(self):
        return protocol.extract_to_ir_values(self.raw)

    @classmethod
    def __construct_from_ir_values__(cls, values):
        return cls(values[0])

    def __get_ir_types__(self):
        return [fx.T.i32]

    def __c_abi_spec__(self):
        return [(ctypes.c_int32, lambda fixed, slot: setattr(slot, "value", int(fixed.raw)))]

    __dsl_size_of__ = __dsl_align_of__ = classmethod(lambda cls: 4)
    __peek_from_ptr__ = classmethod(lambda cls, ptr: cls(protocol.peek_from_ptr(fx.Int32, ptr)))
    __poke_into_ptr__ = classmethod(lambda cls, ptr, value: protocol.poke_into_ptr(fx.Int32, ptr, value.raw))


def random_type(rng, depth):
    """One of our types, and the same type in ctypes."""
    choice = rng.integers(4) if depth else 0
    if choice == 0:
        leaves = [(fx.Int8, ctypes.c_int8), (fx.Float16, ctypes.c_int16), (fx.Float64, ctypes.c_double)]
        return [*leaves, (Fixed, ctypes.c_int32)][rng.integers(4)]
    ours, theirs = zip(*(random_type(rng, depth - 1) for _ in range(rng.integers(1, 5))), strict=True)
    if choice == 1:
        return fx.Array[ours[0], len(ours)], theirs[0] * len(ours)
    declare, base = (fx.Struct, ctypes.Structure) if choice == 2 else (fx.Union, ctypes.Union)
    return declare[ours], type("C", (base,), {"_fields_": [(f"_{at}", kind) for at, kind in enumerate(theirs)]})


def test_sizes_and_alignments_are_those_of_c():
    rng = np.random.default_rng(1)
    for ours, theirs in (random_type(rng, 3) for _ in range(200)):
        assert protocol.dsl_size_of(ours) == ctypes.sizeof(theirs), ours
        assert protocol.dsl_align_of(ours) == ctypes.alignment(theirs), ours
    padded = fx.Struct["a" : fx.Int8, "nothing" : fx.Empty, "b" : fx.Align[fx.Int16, 32]]
    assert (protocol.dsl_size_of(padded), protocol.dsl_align_of(padded)) == (64, 32)


def test_an_arena_lays_structs_out_as_numpy_reads_them(run):
    class Bytes(fx.Arena):
        def __init__(self, array):
            super().__init__()
            self.array = array

        @property
        def base_ptr(self):
            return fx.get_iter(self.array)

    @flyc.kernel
    def fill(memory: fx.Tensor):
        arena, at = Bytes(memory), fx.thread_idx.x
        header, samples = arena.allocate(fx.Int16), arena.allocate(fx.Array[Sample, ROWS])
        assert isinstance(header, fx.Storage[fx.Int16])
        samples.peek()[at] = Sample(at + 200, at, -at).scaled(0.25)
        if at == 0:
            header.poke(arena.allocated_bytes)

    @flyc.jit
    def launch(memory: fx.Tensor):
        fill(memory).launch(grid=1, block=ROWS)

    record = np.dtype([("tag", "u1"), ("weight", "f8"), ("count", "i2")], align=True)
    memory, at = np.zeros(1 + 3 * ROWS, np.int64), np.arange(ROWS)
    run(launch, memory)
    assert memory[0] == memory.nbytes
    assert memory[1:].view(record).tolist() == list(zip((at + 200) % 256, at / 4, -at, strict=True))


@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_shared_memory_carries_values_between_threads(run, static, arch):
    @fx.struct
    class Shared:
        flag: fx.Uint8
        unused: fx.Empty
        samples: fx.Array[Sample, ROWS]
        words: fx.Array[Word, ROWS]
        tile: fx.Align[fx.Array[fx.Int32, ROWS], 16]
        fixed: Fixed

    def body(n):
        allocator, at = fx.SharedAllocator(static=static), fx.thread_idx.x
        storage, extra = allocator.allocate(Shared), allocator.allocate(ROWS).peek()
        samples, words, tile = storage.samples.peek(), storage.words.peek(), storage.tile.peek()
        samples[at], tile[at], extra[at] = Sample(n, n, n), n, at
        words[at].whole.poke(n)
        if at == 5:
            storage.flag.poke(250)
            storage.fixed.poke(Fixed(n))
        fx.barrier()
        other, whole = ROWS - 1 - at, storage.peek()
        return {
            "tag": samples[other].tag,
            "weight": samples[other].weight,
            "byte": words[other].parts.peek()[1],
            "transposed": tile.view(fx.make_layout((8, 8), (8, 1)))[at % 8, at // 8],
            "extra": extra[other],
            "single": [fx.Int32(whole.flag), whole.fixed.raw],
        }

    other = NUMBERS[::-1]
    expected = {
        "tag": other.astype(np.uint8),
        "weight": other.astype(np.float64),
        "byte": (other >> 8).astype(np.uint8),
        "transposed": NUMBERS.reshape(8, 8).T.ravel(),
        "extra": np.arange(ROWS, dtype=np.uint8)[::-1],
        "single": np.int32([250, NUMBERS[5]]),
    }
    assert_same(evaluate(run, body, NUMBERS, arch=arch), expected)


def test_dynamic_lds_takes_its_size_from_the_launch(run):
    @flyc.kernel
    def rotate(array: fx.Tensor, gap: fx.Int32):
        shared, at = fx.get_dyn_shared(fx.Int32), fx.thread_idx.x
        own = fx.SharedAllocator().allocate(fx.Array[fx.Int32, ROWS]).peek()
        shared[at * gap], own[at] = array[at], at
        fx.barrier()
        array[at] = shared[(at + 1) % ROWS * gap] + own[at ^ 1]

    @flyc.jit
    def launch(array: fx.Tensor, gap: fx.Int32):
        rotate(array, gap).launch(grid=1, block=ROWS, smem=ROWS * gap * 4)

    for gap in (1, 200):
        array = NUMBERS.copy()
        run(launch, array, gap)
        np.testing.assert_array_equal(array, np.roll(NUMBERS, -1) + (np.arange(ROWS) ^ 1))


def test_structs_and_own_types_cross_every_boundary(run):
    Job = fx.Struct["array" : fx.Tensor, "tiling":Tiling, "bias":Fixed, "nothing" : fx.Empty]

    @flyc.kernel
    def kernel(job: Job, shape: fx.Constexpr):
        at, tiling = fx.thread_idx.x, job.tiling
        if at % 2 == 1:
            tiling = tiling.replace(step=-tiling.step)
        total = job.bias.raw
        for _ in fx.range_constexpr(tiling.repeats):
            total += tiling.step
        job.array[at] = shape(total)

    @flyc.jit
    def launch(array: fx.Tensor, tiling: Tiling, bias: Fixed, shape: fx.Constexpr, stream: fx.Stream):
        kernel(Job(array, tiling, bias, fx.Empty()), shape).launch(grid=1, block=ROWS, stream=stream)

    array, signs = np.zeros(ROWS, np.int32), np.resize([1, -1], ROWS)
    for repeats, step, shape in [(2, 5, lambda x: x), (2, 7, lambda x: x * x), (3, 7, lambda x: x * x)]:
        run(launch, array, Tiling(repeats, step), Fixed(step * 16), shape, fx.Stream(None))
        np.testing.assert_array_equal(array, shape(step * 16 + signs * repeats * step))


def test_select_takes_structs_and_pointers(run):
    def body(n):
        registers = fx.make_rmem_tensor(2, fx.Int32)
        registers[0], registers[1] = n, 7
        start = fx.get_iter(registers)
        chosen = (n < 0).select(Sample(1, n, 2), Sample(3, 0.5, n))
        return {"weight": chosen.weight, "tag": chosen.tag, "loaded": (n < 0).select(start, start + 1).load()}

    negative = NUMBERS < 0
    expected = {"weight": np.where(negative, NUMBERS, 0.5), "tag": np.where(negative, 1, 3).astype(np.uint8)}
    assert_same(evaluate(run, body, NUMBERS), expected | {"loaded": np.where(negative, NUMBERS, 7)})


def test_the_protocols_go_through_a_struct_field_by_field():
    assert isinstance(Fixed(1), protocol.DslType)
    assert isinstance(Fixed(1), protocol.JitArgument)
    assert [issubclass(kind, protocol.Storable) for kind in (Fixed, fx.Float32x4, fx.Tensor)] == [True, True, False]
    sample, slots = Sample(200, 0.1, -3), []
    for kind, fill in protocol.c_abi_spec(sample):
        fill(sample, slot := kind())
        slots.append(slot.value)
    assert slots == [200, 0.1, -3]
    keys = [protocol.cache_signature(each) for each in (Tiling(2, 5), Tiling(2, 6), Tiling(3, 5))]
    assert keys[0] == keys[1] != keys[2]
    assert protocol.cache_signature([Tiling(2, 0), Tiling(3, 0)]) == (keys[0], keys[2])
    kinds = (Sample, Tiling, Word, Fixed)
    assert [fx.is_composite_type(kind) for kind in kinds] == [True, True, True, False]
    assert [fx.is_struct_type(kind) for kind in kinds] == [True, True, False, False]
    assert [fx.is_specializable_struct_type(kind) for kind in kinds] == [False, True, False, False]

    def body(array):
        kind = fx.Struct[Sample, fx.Empty, fx.Align[Tiling, 16]]
        value = kind(Sample(array[0], 1, 2), fx.Empty(), Tiling(4, array[1]))
        assert [str(each) for each in protocol.get_ir_types(value)] == ["i8", "f64", "i16", "i32"]
        again = protocol.construct_from_ir_values(kind, value, protocol.extract_to_ir_values(value))
        assert (again._0.tag.dtype, again._2.repeats) == (fx.Uint8, 4)

    traced(body)


def test_inline_structs_that_are_spelled_alike_stand_in_for_each_other():
    first, second = fx.Struct["x" : fx.Int32], fx.Struct["x" : fx.Int32]
    assert fx.Struct["inner":first](second(3)).inner == first(3)
    assert protocol.cache_signature(first(1)) == protocol.cache_signature(second(2))


@pytest.mark.parametrize(
    ("mistake", "error", "text"),
    [
        (lambda: Sample(1, 2), TypeError, "missing required field count"),
        (lambda: setattr(Sample(1, 2, 3), "tag", 0), FrozenInstanceError, "replace"),
        (lambda: Tiling(fx.thread_idx.x, 1), TypeError, "known at compile time"),
        (lambda: Word(1, 2), TypeError, "no value form"),
        (lambda: fx.Struct["peek" : fx.Int32], ValueError, "reserved"),
        (lambda: fx.Array[fx.Tensor, 2], TypeError, "Storable"),
        (lambda: fx.Align[fx.Int64, 4], ValueError, "smaller than natural"),
        (lambda: fx.SharedAllocator().allocate(Sample).size, AttributeError, "tag, weight, count"),
        (lambda: fx.SharedAllocator().allocate(Tiling).peek(), TypeError, "Tiling.repeats"),
        (lambda: fx.SharedAllocator().allocate(fx.Array[Sample, 2]).peek()[2], IndexError, "2 elements"),
        (lambda: (fx.SharedAllocator(), fx.SharedAllocator()), RuntimeError, "Only one"),
    ],
)
def test_mistakes(mistake, error, text):
    with pytest.raises(error, match=text):
        traced(lambda array: mistake())


def test_layouts_and_atoms_keep_their_types_as_kernel_arguments(run):
    kinds = (fx.IntTuple, fx.Layout, fx.Swizzle, fx.ComposedLayout, fx.Tile, fx.CopyAtom, fx.TiledCopy, fx.TiledMma)

    @flyc.kernel
    def kernel(start: fx.Pointer, values):
        assert [isinstance(*pair) for pair in zip(values, kinds, strict=True)] == [True] * len(kinds)
        assert isinstance(fx.E(0), fx.Basis)
        shape, layout, _, swizzled = values[:4]
        at = fx.thread_idx.x
        for row, value in enumerate([fx.size(shape), fx.crd2idx(at, layout), fx.crd2idx(at, swizzled)]):
            start[row * ROWS + at] = fx.get_scalar(value)

    @flyc.jit
    def launch(array: fx.Tensor, stride: fx.Int32):
        layout, swizzle = fx.make_layout((8, 8), (stride, 1)), fx.static(fx.SwizzleType.get(2, 0, 3))
        atom = fx.make_copy_atom(fx.UniversalCopy32b(), fx.Float32)
        copy = fx.make_tiled_copy_tv(atom, fx.make_layout((8, 8), (8, 1)), fx.make_layout((1, 1), (1, 1)))
        product = fx.make_mma_atom(fx.UniversalFMA(fx.Float32))
        mma = fx.make_tiled_mma(product, fx.make_layout((8, 8, 1), (8, 1, 0)))
        swizzled = fx.make_composed_layout(swizzle, layout)
        values = (fx.make_shape(stride, 3), layout, swizzle, swizzled, fx.make_tile(4, 2), atom, copy, mma)
        kernel(fx.get_iter(array), values).launch(grid=1, block=ROWS)

    array, at = np.zeros((3, ROWS), np.int32), np.arange(ROWS)
    run(launch, array, 11)
    offsets = at % 8 * 11 + at // 8
    np.testing.assert_array_equal(array, [[33] * ROWS, offsets, offsets ^ (offsets >> 3 & 3)])


@pytest.mark.skipif(not hasattr(copy, "replace"), reason="it came with Python 3.13")
def test_copy_replace_changes_a_field():
    pair = fx.Struct["a" : fx.Int32, "b" : fx.Int32]
    assert copy.replace(pair(1, 2), b=3) == pair(1, 3)
