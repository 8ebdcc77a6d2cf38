"""The modules that upstream dropped, its `fly` dialect and its internals, used as existing kernels use them."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
from flydsl.compiler.ast_rewriter import ASTRewriter, InsertEmptyYieldForSCFFor, ReplaceIfWithDispatch
from flydsl.utils.smem_allocator import SMEM_CAPACITY_MAP, SmemAllocator, SmemPtr, get_mlir_type_size

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import compat
from flydsl._mlir import ir
from flydsl._mlir.dialects import arith as raw_arith
from flydsl._mlir.dialects import fly, fly_rocdl, llvm
from flydsl.compiler.kernel_function import CompilationContext
from flydsl.compiler.protocol import extract_to_ir_values
from flydsl.expr import T, arith, buffer_ops, meta, rocdl, vector
from flydsl.expr.utils import arith as old_arith
from flydsl.targets import TARGETS
from support.blocks import block_of, build_block, run_block, shared, view

LANES = np.arange(32)


def test_each_old_module_imports_first_in_a_new_process():
    firsts = {name.split(".")[1]: name for name in compat.HOMES}
    for name in firsts.values():
        subprocess.run([sys.executable, "-c", f"import {name}"], check=True)
    for name in compat.HOMES:
        assert importlib.import_module(name).__name__.startswith("flydsl.compat.")


def test_aiters_check_for_a_supported_gpu_knows_every_target():
    assert SMEM_CAPACITY_MAP.keys() == TARGETS.keys()
    assert (SMEM_CAPACITY_MAP["gfx1100"], SMEM_CAPACITY_MAP["gfx950"]) == (65536, 163840)


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "gfx1201"])
def test_buffer_ops(run, arch):
    source = np.arange(1, 129, dtype=np.float32)

    def body(thread, source, out):
        sized = buffer_ops.create_buffer_resource(source, max_size=False)
        moved = buffer_ops.create_buffer_resource(source, num_records_bytes=fx.Int32(40), base_byte_offset=8)
        address = buffer_ops.extract_base_index(source)
        from_address = buffer_ops.create_buffer_resource_from_addr(arith.index_cast(T.i64, address))
        pointer = buffer_ops.get_element_ptr(buffer_ops.create_llvm_ptr(address, 1), 4 * thread, static_byte_offset=12)
        results = [
            vector.extract(buffer_ops.buffer_load(sized, 4 * thread), static_position=[2]),
            buffer_ops.buffer_load(sized, fx.Index(thread + 110), vec_width=1, dtype=T.f32),
            buffer_ops.buffer_load(sized, thread, vec_width=1, mask=thread % 2 == 0),
            buffer_ops.buffer_load(moved, thread, vec_width=1),
            buffer_ops.buffer_load(from_address, thread, vec_width=1, dtype=fx.Float32, soffset_bytes=16),
            buffer_ops.buffer_load(from_address, 9, vec_width=1, is_scalar=True).bitcast(T.f32),
            llvm.load(T.f32, pointer),
        ]
        target = buffer_ops.create_buffer_resource(out, max_size=False)
        for row, value in enumerate(results):
            buffer_ops.buffer_store(value, target, 32 * row + thread)
        pair = vector.from_elements(T.f32x2, [fx.Float32(thread), 0.5])
        buffer_ops.buffer_store(pair, target, 7 * 128 + 8 * thread, mask=thread < 10, offset_is_bytes=True)

    out = run_block(run, body, source, np.zeros((8, 32), np.float32), arch=arch, threads=32)
    expected = [
        4 * LANES + 3,
        (LANES + 111) * (LANES < 18),
        (LANES + 1) * (LANES % 2 == 0),
        (LANES + 3) * (LANES < 10),
        LANES + 5,
        np.full(32, 10),
        LANES + 4,
        np.where(LANES % 2, 0.5, LANES // 2) * (LANES < 20),
    ]
    np.testing.assert_array_equal(out, expected)


def test_the_old_allocator_shares_lds_between_waves(run):
    allocator = SmemAllocator(None, arch="gfx942", global_sym_name="scratch")
    allocator.ptr = 4
    rows_at = allocator._align(allocator.ptr, 16)
    allocator.ptr = rows_at + 128 * 16

    @flyc.kernel
    def kernel(out: fx.Tensor):
        thread, base = fx.thread_idx.x, allocator.get_base()
        single, rows = SmemPtr(base, 0, T.i32), SmemPtr(base, rows_at, T.f32, shape=(512,))
        assert get_mlir_type_size(T.f32x4) == 16
        if thread == 100:
            single.store(1000)
        vector.store(vector.broadcast(T.f32x4, fx.Float32(thread)), rows.get(), [4 * thread])
        fx.barrier()
        theirs = vector.load_op(T.f32x4, rows.get(), [4 * (127 - thread)])
        lane = vector.extract(vector.bitcast(T.i32x4, theirs), dynamic_position=[thread % 4]).bitcast(T.f32)
        out[thread] = lane + rows.load([7]) + fx.Float32(single.load())

    @flyc.jit
    def launch(out: fx.Tensor):
        allocator.finalized = False
        with ir.InsertionPoint(CompilationContext.get_current().gpu_module_body):
            allocator.finalize()
        kernel(out).launch(grid=1, block=128)

    out = np.zeros(128, np.float32)
    run(launch, out)
    np.testing.assert_array_equal(out, 1128 - np.arange(128))
    assert [each.lds_bytes for each in launch.build(out).kernels.values()] == [2176]


def test_the_old_allocator_refuses_more_than_the_target_has():
    allocator = SmemAllocator(None)
    allocator.ptr = 70000
    with pytest.raises(RuntimeError, match="exceed the 65536 of gfx942"):
        build_block(lambda thread: allocator.get_base())


def test_every_way_of_unwrapping_a_tensor_leads_to_its_address(run):
    def body(thread, source, out):
        kind = ir.Type.parse("!llvm.ptr")
        handles = [extract_to_ir_values(source)[0], source.__extract_to_ir_values__()[0], old_arith._to_raw(source)]
        pointer = extract_to_ir_values(fx.get_iter(source) + 1)[0]
        assert [str(each.type).startswith("!fly.ptr") for each in (handles[0], pointer)] == [False, True]
        assert fx.PointerType(pointer.type).alignment == 4
        assert rocdl.make_buffer_tensor(source).address_space is fly_rocdl.TargetAddressSpace.BufferDesc
        with pytest.raises(ValueError, match="Cannot cast"):
            ir.MemRefType(handles[0].type)
        for index, each in enumerate([*handles, source, pointer]):
            out[index] = llvm.load(T.i32, fly.extract_aligned_pointer_as_index(kind, each))

    out = run_block(run, body, np.array([7, 8], np.int32), np.zeros(5, np.int32), threads=1)
    np.testing.assert_array_equal(out, [7, 7, 7, 7, 8])


def test_atoms_are_called_on_vectors(run):
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 16, 16)).astype(np.float16)

    def body(thread, a, b, c):
        load, mma = fx.make_copy_atom(rocdl.BufferCopy64b(), 16), fx.make_mma_atom(rocdl.MFMA(16, 16, 16, T.f16))
        tile = fly.static(fly.TileType.get([1, 4]))
        tiles = (
            fx.zipped_divide(rocdl.make_buffer_tensor(view(each, fx.Float16, (16, 16), (16, 1))), tile)
            for each in (a, b)
        )
        parts = [fly.copy_atom_call_ssa([T.f16x4], load, each[None, (thread % 16, thread // 16)]) for each in tiles]
        total = fly.mma_atom_call_ssa([T.f32x4], mma, *parts, arith.constant_vector(0.5, T.f32x4))
        for i in range(4):
            c[thread // 16 * 4 + i, thread % 16] = total[i]

    product = run_block(run, body, a, b, np.zeros((16, 16), np.float32), arch="gfx942")
    np.testing.assert_array_equal(product, a @ b.T + 0.5)


def test_the_rewriters_entry_points(run):
    @ASTRewriter.transform
    def triangle(n):
        total = fx.Int32(0)
        for step in range(n):
            total += step
        return total

    def body(thread, out):
        choose, repeat = ReplaceIfWithDispatch.scf_if_dispatch, InsertEmptyYieldForSCFFor.scf_for_dispatch
        out[0, thread] = triangle(thread)
        out[1, thread], out[2, thread] = choose(
            thread < 5,
            lambda names, x, y: {"x": x + 100},
            lambda names, x, y: [y, x],
            state_names=("x", "y"),
            state_values=(thread, thread * 2),
        )
        choose(thread > 20, lambda: fx.memref_store(9, out, (3, thread)))
        out[4, thread] = repeat(0, thread, 2, lambda i, names, x: {"x": x + i}, result_names=["x"], result_values=[1])

    out = run_block(run, body, np.zeros((5, 32), np.int32), threads=32)
    expected = [
        LANES * (LANES - 1) // 2,
        np.where(LANES < 5, LANES + 100, 2 * LANES),
        np.where(LANES < 5, 2 * LANES, LANES),
        9 * (LANES > 20),
        [1 + sum(range(0, lane, 2)) for lane in LANES],
    ]
    np.testing.assert_array_equal(out, expected)


def test_an_attribute_that_is_filled_on_first_use_survives_a_branch(run):
    class Row:
        def __init__(self, tensor):
            self.tensor, self.cached = tensor, None

        def put(self, index, value):
            if self.cached is None:
                self.cached = self.tensor[1, None]
            self.cached[index] = value

    def body(thread, out):
        row = Row(out)
        if thread < 3:
            row.put(thread, 5)
        if thread > 29:
            row.put(thread, 6)

    with pytest.warns(UserWarning, match="`cached` is filled on first use"):
        out = run_block(run, body, np.zeros((2, 32), np.int32), threads=32)
    np.testing.assert_array_equal(out[1], 5 * (LANES < 3) + 6 * (LANES > 29))


def test_small_habits_of_existing_kernels(run):
    @meta.dsl_wrap_result
    @meta.dsl_loc_tracing
    def doubled(value):
        return raw_arith.addi(value.ir_value(), value.ir_value())

    @flyc.kernel
    def kernel(out: fx.Tensor):
        class Pair:
            ir_type = T.i32x2

        start = fx.get_iter(out)
        with fx.fastmath("contract"):
            assert old_arith.current_fastmath() == "contract"
        assert type(doubled(start[0])) is fx.Int32
        (fx.Int32(fx.ptr_load(start, result_type=Pair)) * doubled(start[0])).store(start, [2])

    @flyc.jit
    def launch(out: fx.Tensor):
        kernel._func.__name__ = "renamed"
        kernel(out).launch(grid=1, block=1)

    out = np.array([3, 4, 0, 0], np.int32)
    run(launch, out)
    np.testing.assert_array_equal(out, [3, 4, 18, 24])
    assert list(launch.build(out).kernels) == ["renamed_0"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rocdl.make_tiled_tdm_atom(None, [1]), "tiled atoms of the tensor data mover"),
        (lambda: fx.ktrace.mark("here"), "ktrace"),
        (lambda: fx.utils.print_typst(None), "draws SVG"),
        (lambda: rocdl.experimental.sched_agpr(0, 0), "AMD's own build of LLVM"),
        (lambda: rocdl.experimental.sched_bank(0, 0), "AMD's own build of LLVM"),
        (lambda: rocdl.experimental.sched_sgpr(0, 0), "AMD's own build of LLVM"),
        (lambda: rocdl.experimental.sched_vgpr(0, 0), "AMD's own build of LLVM"),
    ],
)
def test_what_is_not_supported_says_so(call, message):
    with pytest.raises(NotImplementedError, match=rf"(?s)test_older_names.py:\d+.*{message}"):
        build_block(lambda thread: call())


def test_a_compiled_launcher_takes_bare_addresses_for_its_pointers():
    @flyc.kernel
    def kernel(out: fx.Pointer):
        out[1] = out[0] + 0.5

    @flyc.jit
    def launch(memory: fx.Tensor, out: fx.Pointer):
        kernel(out).launch(grid=1, block=1)

    memory = np.array([[1, 0], [7, 0]], np.float32)
    compiled = flyc.compile(launch, memory, flyc.from_c_void_p(fx.Float32, memory.ctypes.data))
    compiled(memory, memory[1].ctypes.data)
    np.testing.assert_array_equal(memory, [[1, 1.5], [7, 7.5]])


def test_reads_right_after_a_barrier_come_before_another_waves_write(monkeypatch):
    """It is a race, but the reductions of upstream's softmax and norms have it, and waves that keep step survive it."""

    def body(thread, out):
        slot = shared(fx.Int32, 1)
        for turn in fx.range_constexpr(2):
            if thread == 0:
                slot[0] = 10 + turn
            fx.barrier()
            out[turn, thread] = slot[0]

    monkeypatch.delenv("FLYDSL_SANITIZE", raising=False)
    out = np.zeros((2, 128), np.int32)
    block_of(body, threads=128)(out, out, out)
    np.testing.assert_array_equal(out, [[10] * 128, [11] * 128])
