"""Every copy instruction, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import flydsl.expr as fx
from flydsl.expr import rocdl
from flydsl.expr.rocdl import cdna4
from flydsl.targets import get_target
from support.blocks import build_block, pack_bits, run_block, shared, view

FAMILIES = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx900", "gfx1010", "gfx1030", "gfx1100", "gfx1170", "gfx1201"]
UNIVERSAL = [
    fx.UniversalCopy8b(), fx.UniversalCopy16b(), fx.UniversalCopy32b(), fx.UniversalCopy64b(), fx.UniversalCopy128b(),
    fx.UniversalCopy(256),
]  # fmt: skip
BUFFER = [
    rocdl.BufferCopy8b(), rocdl.BufferCopy16b(), rocdl.BufferCopy32b(), rocdl.BufferCopy64b(), rocdl.BufferCopy(96),
    rocdl.BufferCopy128b(cache_modifier=2),
]  # fmt: skip


def random_bytes(*shape):
    return np.random.default_rng(0).integers(1, 256, shape, dtype=np.uint8)


def piece(pointer, index, count):
    return fx.make_view(pointer + index * count, fx.make_layout(count, 1))


def copy_in_reverse(thread, operation, source, destination):
    """Thread t moves piece t to piece 31 - t, through registers."""
    atom, count = fx.make_copy_atom(operation, fx.Uint8), operation.bit_size // 8
    registers = fx.make_rmem_tensor(count, fx.Uint8)
    fx.copy(atom, piece(source, thread, count), registers)
    fx.copy_atom_call(atom, registers, piece(destination, 31 - thread, count))


@pytest.mark.parametrize("arch", FAMILIES)
def test_every_width_moves_its_bytes_and_no_more(run, arch):
    source = random_bytes(2048)

    def body(thread, source, out):
        for row, operation in enumerate(UNIVERSAL + BUFFER):
            wrap = rocdl.make_buffer_ptr if operation in BUFFER else fx.Pointer
            copy_in_reverse(thread, operation, wrap(fx.get_iter(source)), wrap(fx.get_iter(out[row, None])))

    out = run_block(run, body, source, np.zeros((12, 2048), np.uint8), arch=arch, threads=32)
    for row, count in zip(out, (1, 2, 4, 8, 16, 32, 1, 2, 4, 8, 12, 16), strict=True):
        np.testing.assert_array_equal(row[: 32 * count].reshape(32, count), source[: 32 * count].reshape(32, -1)[::-1])
        assert not row[32 * count :].any()


@pytest.mark.parametrize("arch", FAMILIES)
def test_a_sized_buffer_reads_zeros_and_drops_writes_past_its_end(run, arch):
    source, memory = np.arange(1, 33, dtype=np.int32), np.full((3, 32), -1, np.int32)

    def body(thread, source, out):
        out[0, thread] = rocdl.make_buffer_tensor(source, max_size=False)[thread]
        rocdl.make_buffer_tensor(out[1, None], num_records_bytes=40)[thread] = thread
        atom, registers = fx.make_copy_atom(rocdl.BufferCopy32b(), fx.Int32), fx.make_rmem_tensor(1, fx.Int32)
        whole = rocdl.make_buffer_ptr(fx.get_iter(source))
        fx.copy(fx.atom_set_value(atom, "soffset", 3), piece(whole, thread % 8, 1), registers)
        out[2, thread] = registers[0]

    run_block(run, body, source[:20], memory, arch=arch, threads=32)
    lanes = np.arange(32)
    np.testing.assert_array_equal(memory, [source * (lanes < 20), np.where(lanes < 10, lanes, -1), lanes % 8 + 4])


def wrapping(step):
    def reduce(start, values):
        for value in values:
            start = step(start, value)
        return start

    return reduce


ADD, MAX, MIN = (wrapping(step) for step in (np.add, np.maximum, np.minimum))
INC = wrapping(lambda old, limit: np.where(old >= limit, 0, old + 1))
DEC = wrapping(lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1))
ATOMICS = [
    *((fx.UniversalAtomicAdd, dtype, ADD) for dtype in (fx.Int32, fx.Int64, fx.Float32, fx.Float16, fx.Float64)),
    *((fx.UniversalAtomicMax, dtype, MAX) for dtype in (fx.Int32, fx.Uint32, fx.Float32)),
    *((fx.UniversalAtomicMin, dtype, MIN) for dtype in (fx.Int32, fx.Uint32, fx.Float32)),
    (fx.UniversalAtomicAnd, fx.Int32, wrapping(np.bitwise_and)),
    (fx.UniversalAtomicOr, fx.Int32, wrapping(np.bitwise_or)),
    (fx.UniversalAtomicInc, fx.Uint32, INC),
    (fx.UniversalAtomicDec, fx.Uint32, DEC),
    (lambda dtype: fx.UniversalAtomic(fx.AtomicOp.Add, dtype, rocdl.SyncScope.Agent), fx.Float32, ADD),
    *((rocdl.BufferAtomicAdd, dtype, ADD) for dtype in (fx.Int32, fx.Int64, fx.Float32, fx.Float64)),
    *((rocdl.BufferAtomicMax, dtype, MAX) for dtype in (fx.Int32, fx.Uint32, fx.Float32, fx.Float64)),
    *((rocdl.BufferAtomicMin, dtype, MIN) for dtype in (fx.Int32, fx.Uint32, fx.Float32)),
    *((rocdl.BufferAtomicPkAdd, dtype, ADD) for dtype in (fx.Float16, fx.BFloat16)),
    (lambda dtype: rocdl.BufferAtomic(fx.AtomicOp.Or, dtype), fx.Int32, wrapping(np.bitwise_or)),
    (lambda dtype: rocdl.BufferAtomic(fx.AtomicOp.Inc, dtype), fx.Uint32, INC),
]
# The buffer atomics that LLVM cannot select.
LACKING = {
    "gfx908": "add f64, add bf16, max f32, min f32, max f64",
    "gfx90a": "add bf16, max f32, min f32",
    "gfx942": "add bf16, max f32, min f32",
    "gfx950": "max f32, min f32",
    "gfx900": "add f32, add f64, add f16, add bf16, max f32, min f32, max f64",
    "gfx1010": "add f32, add f64, add f16, add bf16",
    "gfx1030": "add f32, add f64, add f16, add bf16",
    "gfx1100": "add f64, add f16, add bf16, max f64",
    "gfx1170": "add f64, add f16, add bf16, max f64",
    "gfx1201": "add f64, max f64",
}


def is_lacking(operation, arch):
    name = f"{operation.atomic_op} {operation.dtype.mlir_name}"
    return isinstance(operation, rocdl.CopyOpCDNA3BufferAtomicType) and name in LACKING[arch].split(", ")


@pytest.mark.parametrize("arch", FAMILIES)
def test_every_atomic_combines_all_threads_or_is_refused(run, arch):
    every = {make(dtype): reduce for make, dtype, reduce in ATOMICS}
    operations = [each for each in every if not is_lacking(each, arch)]
    for operation in every.keys() - operations:
        with pytest.raises(ValueError, match=f"{arch} has no buffer atomic .* Use fx.UniversalAtomic"):
            build_block(lambda thread: fx.make_copy_atom(operation, 32), arch=arch)
    rng, memory, expected = np.random.default_rng(0), np.zeros((len(operations), 2, 256), np.uint8), []
    for (values, totals), operation in zip(memory, operations, strict=True):
        dtype, reduce = operation.dtype, every[operation]
        kind, width = np.dtype(dtype.numpy_dtype or ml_dtypes.bfloat16), 4 * operation.lanes
        # The order of the threads must not matter, so those that count all have one limit.
        given = np.full((8, width), 5) if reduce in (INC, DEC) else rng.integers(-9, 9, (8, width))
        given, start = given.astype(kind), rng.integers(0, 5, width).astype(kind)
        values[: given.nbytes], totals[: start.nbytes] = given.view(np.uint8).ravel(), start.view(np.uint8)
        expected.append(reduce(start, given).astype(kind))

    def body(thread, memory):
        for row, operation in enumerate(operations):
            dtype, lanes = operation.dtype, operation.lanes
            values, totals = (fx.recast_iter(dtype, fx.get_iter(memory[row, side, None])) for side in (0, 1))
            if isinstance(operation, rocdl.CopyOpCDNA3BufferAtomicType):
                totals = rocdl.make_buffer_ptr(totals)
            registers = fx.make_rmem_tensor(lanes, dtype)
            registers.store(piece(values, thread, lanes).load())
            fx.copy(fx.make_copy_atom(operation, dtype), registers, piece(totals, thread % 4, lanes))

    run_block(run, body, memory, arch=arch, threads=32)
    for (_, totals), operation, wanted in zip(memory, operations, expected, strict=True):
        np.testing.assert_array_equal(totals.view(wanted.dtype)[: wanted.size], wanted, err_msg=str(operation))


INTO_LDS = {
    **{arch: [rocdl.BufferCopyLDS32b()] for arch in ("gfx908", "gfx90a", "gfx942", "gfx900", "gfx1010", "gfx1030")},
    "gfx950": [
        rocdl.BufferCopyLDS32b(), rocdl.BufferCopyLDS(96), rocdl.BufferCopyLDS128b(),
        cdna4.BufferLoadAsyncLDS32b(), cdna4.BufferLoadAsyncLDS96b(), cdna4.BufferLoadAsyncLDS128b(),
        cdna4.GlobalLoadAsyncLDS32b(), cdna4.GlobalLoadAsyncLDS96b(), cdna4.GlobalLoadAsyncLDS128b(),
        cdna4.BufferLoadAsyncLDS(128), cdna4.GlobalLoadAsyncLDS(32),
    ],
}  # fmt: skip


@pytest.mark.parametrize("arch", INTO_LDS)
def test_loads_into_lds_put_the_lanes_side_by_side(run, arch):
    operations, lanes = INTO_LDS[arch], get_target(arch).family.wave_size
    source = random_bytes(lanes, 16).view(np.int32)

    def body(thread, source, out):
        lds = shared(fx.Int32, 4 * lanes * len(operations))
        for row, operation in enumerate(operations):
            words, start, landing = operation.bit_size // 32, fx.get_iter(source), lds + 4 * lanes * row
            start = start if "global" in str(operation) else rocdl.make_buffer_ptr(start)
            theirs = piece(start + 4 * (thread ^ 5), 0, words)
            fx.copy(fx.make_copy_atom(operation, fx.Int32), theirs, piece(landing, 0, words))
            if "async" in str(operation):
                rocdl.asyncmark()
                rocdl.wait_asyncmark(0)
            else:
                rocdl.s_waitcnt(vmcnt=0)
            fx.barrier()
            step = 4 if words == 3 else words  # three words take the room of four
            piece(fx.get_iter(out[row, thread, None]), 0, words).store(piece(landing + step * thread, 0, words).load())

    out = run_block(run, body, source, np.zeros((len(operations), lanes, 4), np.int32), arch=arch)
    for got, operation in zip(out, operations, strict=True):
        words = operation.bit_size // 32
        np.testing.assert_array_equal(got[:, :words], source[np.arange(lanes) ^ 5, :words], err_msg=str(operation))


@pytest.mark.parametrize(("unit", "bits"), [(16, 64), (8, 64), (6, 96), (4, 64)])
def test_a_transposing_read_moves_elements_as_its_layouts_say(run, unit, bits):
    source, words, count = random_bytes(64, 16), bits // 32, bits // unit
    planned = []

    def body(thread, source, out):
        lds, registers = shared(fx.Int32, 256), fx.make_rmem_tensor(words, fx.Int32)
        piece(lds, thread, 4).store(view(source, fx.Int32, 4, 1, 16 * thread).load())
        fx.barrier()
        operation = cdna4.LDSReadTrans(unit, bits)
        fx.copy(fx.make_copy_atom(operation, unit), piece(lds + 4 * thread, 0, words), registers)
        piece(fx.get_iter(out), thread, words).store(registers.load())
        atom = fx.make_copy_atom(operation, unit)
        for layout in (atom.layout_src_tv, atom.layout_dst_tv):
            planned.append([int(layout(lane, value)) for lane in range(16) for value in range(count)])

    out = run_block(run, body, source, np.zeros(64 * words, np.int32), arch="gfx950")
    held = np.unpackbits(source[:, : 4 * words], axis=1, bitorder="little").reshape(4, 16 * count, unit)
    elements = np.empty_like(held)
    elements[:, planned[0]] = held
    np.testing.assert_array_equal(out.view(np.uint8), pack_bits(elements[:, planned[1]].ravel(), 1))
    assert planned[0] != planned[1]


def test_a_scalar_load_reads_words_past_a_buffer_pointer(run):
    source = np.arange(100, 164, dtype=np.int32)

    def body(thread, source, out):
        buffer = rocdl.make_buffer_ptr(fx.get_iter(source)) + 4
        out[0] = rocdl.s_buffer_load(buffer, 3)
        piece(fx.get_iter(out) + 1, 0, 8).store(rocdl.s_buffer_load(buffer, 8, count=8))

    for arch in ("gfx942", "gfx1100", "gfx1201"):
        out = run_block(run, body, source, np.zeros(9, np.int32), arch=arch)
        np.testing.assert_array_equal(out, source[[7, *range(12, 20)]])


def test_gather_and_scatter_follow_their_offsets_and_predicate(run):
    rng = np.random.default_rng(0)
    source, rows = rng.random((128, 4), np.float32), rng.permutation(128).astype(np.int32)

    def body(thread, source, rows, out):
        atom = fx.make_copy_atom(fx.UniversalCopy128b(), fx.Float32)
        here, there = fx.make_rmem_tensor(2, fx.Int32), fx.make_rmem_tensor(2, fx.Int32)
        data, wanted = fx.make_rmem_tensor((4, 2), fx.Float32), fx.make_rmem_tensor(2, fx.Boolean)
        for i in range(2):
            there[i], here[i] = 4 * rows[2 * thread + i], 4 * (2 * thread + i)
            wanted[i] = rows[2 * thread + i] % 3 != 0
        fx.gather(atom, fx.get_iter(source), there, data)
        fx.scatter(atom, data, fx.get_iter(out), here, pred=wanted)

    out = run_block(run, body, source, rows, np.zeros_like(source), threads=64)
    np.testing.assert_array_equal(out, source[rows] * (rows % 3 != 0)[:, None])


@pytest.mark.parametrize(
    ("arch", "operation", "message"),
    [
        ("gfx1250", rocdl.BufferCopyLDS32b(), "gfx1250 has no 32-bit load straight into LDS, which needs gfx908"),
        ("gfx1100", rocdl.BufferCopyLDS32b(), "gfx1100 has no 32-bit load straight into LDS"),
        ("gfx942", rocdl.BufferCopyLDS128b(), "gfx942 has no 128-bit load straight into LDS, which needs gfx950"),
        ("gfx942", cdna4.GlobalLoadAsyncLDS32b(), "gfx942 has no 32-bit .*gfx950"),
        ("gfx950", rocdl.BufferCopyLDS64b(), "no GPU loads 64 bits straight into LDS"),
        ("gfx942", cdna4.LDSReadTrans16_64b(), "gfx942 has no transposing LDS read"),
        ("gfx950", cdna4.LDSReadTrans(16, 96), "Units of 4, 8 and 16 bits go with 64"),
        ("gfx942", rocdl.BufferAtomicAdd(fx.Float16), "BufferAtomicPkAdd adds pairs"),
    ],
)
def test_a_missing_copy_is_refused_where_it_is_built(arch, operation, message):
    with pytest.raises(ValueError, match=rf"(?s)test_copy_atoms.py:\d+.*make_copy_atom.*{message}"):
        build_block(lambda thread: fx.make_copy_atom(operation, 16), arch=arch)
