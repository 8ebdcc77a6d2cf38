"""Every matrix instruction, through its atom's layouts, against NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.expr.rocdl import MFMA, WMMA, WMMAScale, cdna4
from flydsl.targets import TARGETS
from support.blocks import build_block, pack_bits, run_block, view

F32, F16, BF16, I8, I4 = fx.Float32, fx.Float16, fx.BFloat16, fx.Int8, fx.Int4
FP8, BF8, FP6, BF6, FP4 = fx.Float8E4M3FN, fx.Float8E5M2, fx.Float6E2M3FN, fx.Float6E3M2FN, fx.Float4E2M1FN
NUMPY = {
    F32: np.float32, F16: np.float16, BF16: ml_dtypes.bfloat16, I8: np.int8, I4: np.int8, fx.Int32: np.int32,
    FP8: ml_dtypes.float8_e4m3fn, BF8: ml_dtypes.float8_e5m2, FP6: ml_dtypes.float6_e2m3fn,
    BF6: ml_dtypes.float6_e3m2fn, FP4: ml_dtypes.float4_e2m1fn, fx.Float8E4M3FNUZ: ml_dtypes.float8_e4m3fnuz,
    fx.Float8E5M2FNUZ: ml_dtypes.float8_e5m2fnuz,
}  # fmt: skip


def mfmas(*rows):
    """For each type and each K of its 16x16 instruction, that one and the 32x32 one."""
    return [MFMA(m, m, k * 16 // m, dtype) for dtype, *depths in rows for k in depths for m in (16, 32)]


def wmmas(*integers):
    signs = list(itertools.product((False, True), repeat=2))
    whole = [WMMA(16, 16, k, dtype, sign_a=a, sign_b=b) for dtype, k in integers for a, b in signs]
    return [WMMA(16, 16, 16, F16), WMMA(16, 16, 16, BF16), *whole]


OCP, NARROW = (FP8, BF8), (FP8, BF8, FP6, BF6, FP4)
GFX11 = wmmas((I8, 16), (I4, 16))
# From AMD's instruction set manuals.
ATOMS = {
    "gfx908": mfmas((F32, 4), (F16, 16), (BF16, 8), (I8, 16)),
    "gfx90a": mfmas((F32, 4), (F16, 16), (BF16, 8, 16), (I8, 16)),
    "gfx942": mfmas((F32, 4, 8), (F16, 16), (BF16, 16), (I8, 32), (fx.Float8E4M3FNUZ, 32), (fx.Float8E5M2FNUZ, 32)),
    "gfx950": mfmas((F32, 4), (F16, 16, 32), (BF16, 16, 32), (I8, 32, 64), (FP8, 32), (BF8, 32)),
    "gfx1100": GFX11,
    "gfx1151": GFX11,
    "gfx1201": [
        *wmmas((I8, 16), (I4, 16), (I4, 32)),
        *(WMMA(16, 16, 16, a, elem_ty_b=b) for a, b in itertools.product((FP8, BF8), repeat=2)),
    ],
    "gfx1250": [
        WMMA(16, 16, 4, F32),
        *(WMMA(16, 16, 32, dtype, total) for dtype in (F16, BF16) for total in (F32, dtype)),
        *(WMMA(16, 16, 64, I8, sign_a=a, sign_b=not a) for a in (False, True)),
        *(WMMA(16, 16, k, a, c, elem_ty_b=b) for k in (64, 128) for c in (F32, F16) for a in OCP for b in OCP),
    ],
}
ATOMS["gfx1170"] = ATOMS["gfx1201"]
SLOT = 4096  # bytes for each matrix


def operand(rng, dtype, shape, *, signed=True):
    """Numbers whose products and sums are exact, and their bytes."""
    if dtype.is_integer:
        span = 2 ** min(dtype.width, 8)
        numbers = rng.integers(0, span, shape) - span // 2 * signed
    else:
        numbers = rng.choice([-3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 4], shape)
    stored = numbers.astype(NUMPY[dtype])
    return numbers, pack_bits(stored, dtype.width) if dtype.width < 8 else stored.view(np.uint8).ravel()


def problems(operations):
    """A, B and C of each operation, as numbers and in one array of bytes."""
    rng, numbers = np.random.default_rng(0), []
    memory = np.zeros((len(operations), 3, SLOT), np.uint8)
    for slots, operation in zip(memory, operations, strict=True):
        m, n, k = operation.shape
        signs = (operation.options.get("signA", True), operation.options.get("signB", True), True)
        shapes = ((m, k), (n, k), (m, n))
        made = [operand(rng, *each[:2], signed=each[2]) for each in zip(operation.dtypes, shapes, signs, strict=True)]
        for slot, (_, stored) in zip(slots, made, strict=True):
            slot[: stored.size] = stored
        numbers.append([each[0] for each in made])
    return numbers, memory


def multiply(thread, memory, index, operation, **fields):
    """Add A @ B.T to C, in place."""
    m, n, k = operation.shape
    mma = fx.make_tiled_mma(fx.make_mma_atom(operation), fx.make_layout((1, 1, 1), (0, 0, 0))).get_slice(thread)
    a, b, c = (
        view(memory, dtype, shape, (shape[1], 1), (3 * index + slot) * SLOT)
        for slot, (dtype, shape) in enumerate(zip(operation.dtypes, ((m, k), (n, k), (m, n)), strict=True))
    )
    part_a, part_b, total = mma.make_fragment_A(a), mma.make_fragment_B(b), mma.make_fragment_C(c)
    part_a.store(mma.partition_A(a).load())
    part_b.store(mma.partition_B(b).load())
    total.store(mma.partition_C(c).load())
    fx.gemm(mma, total, part_a, part_b, total, **fields)
    mma.partition_C(c).store(total.load())


def each_of(operations, **fields):
    def body(thread, memory):
        for index, operation in enumerate(operations):
            multiply(thread, memory, index, operation, **fields)

    return body


def assert_products(operations, memory, expected):
    for slots, operation, wanted in zip(memory, operations, expected, strict=True):
        got = slots[2].view(NUMPY[operation.dtypes[2]])[: wanted.size].reshape(wanted.shape)
        np.testing.assert_array_equal(
            got, wanted.astype(got.dtype), err_msg=f"{operation.shape} {operation.dtypes} {operation.options}"
        )


@pytest.mark.parametrize("arch", ATOMS)
def test_every_atom_multiplies(run, arch):
    numbers, memory = problems(ATOMS[arch])
    run_block(run, each_of(ATOMS[arch]), memory, arch=arch)
    assert_products(ATOMS[arch], memory, [a @ b.T + c for a, b, c in numbers])


@pytest.mark.parametrize("arch", ["gfx950", "gfx1100", "gfx1201"])
def test_the_emulator_rounds_after_each_step_of_k(request, run, arch):
    if request.config.getoption("--gpu", default=False):
        pytest.skip("a GPU sums in an order of its own")
    numbers, memory = problems(ATOMS[arch])
    rng, expected = np.random.default_rng(2), {}
    for index, operation in enumerate(ATOMS[arch]):
        if operation.dtypes[0] in (F16, BF16):
            a, b = (rng.standard_normal(each.shape).astype(NUMPY[operation.dtypes[0]]) for each in numbers[index][:2])
            memory[index, :2, : a.nbytes] = [each.view(np.uint8).ravel() for each in (a, b)]
            products = (np.outer(*pair) for pair in zip(a.T.astype(np.float32), b.T.astype(np.float32), strict=True))
            expected[index] = sum(products, start=numbers[index][2].astype(np.float32))
    run_block(run, each_of(ATOMS[arch]), memory, arch=arch)
    assert_products([ATOMS[arch][index] for index in expected], memory[[*expected]], expected.values())


@pytest.mark.parametrize("m", [16, 32])
def test_every_pair_of_scaled_formats_multiplies(run, m):
    pairs = itertools.product(NARROW, repeat=2)
    operations = [cdna4.MFMA_Scale(m, m, 2048 // m, a, b, opsel_a=1, opsel_b=3) for a, b in pairs]
    numbers, memory = problems(operations)
    run_block(run, each_of(operations, scale_a=0x10208030, scale_b=0x7D405060), memory, arch="gfx950")
    assert_products(operations, memory, [a @ b.T * 2.0 ** (1 - 2) + c for a, b, c in numbers])


@pytest.mark.parametrize("m", [16, 32])
def test_a_lanes_scale_covers_32_entries_of_its_row(run, m):
    operations = [cdna4.MFMAScale(m, m, 2048 // m, *pair) for pair in ((FP4,), (FP6, BF6), (FP8, FP4), (FP6, BF8))]
    wide = ((FP8,), (FP8, BF8), (BF8, FP4))
    operations += [cdna4.MFMAScale(m, m, 2048 // m, *pair, hardware_layout=True) for pair in wide]
    numbers, memory = problems(operations)
    exponents = np.random.default_rng(1).integers(-2, 3, (2, 64), dtype=np.int32)

    def body(thread, scales, memory):
        each_of(operations, scale_a=scales[0, thread] + 127, scale_b=scales[1, thread] + 127)(thread, memory)

    run_block(run, body, exponents, memory, arch="gfx950")
    of_a, of_b = (np.repeat(2.0 ** each.reshape(-1, m).T, 32, axis=1) for each in exponents)
    assert_products(operations, memory, [(a * of_a) @ (b * of_b).T + c for a, b, c in numbers])


def test_upstreams_layout_of_two_8_bit_operands_warns_of_run_time_scales_unless_it_was_chosen(run):
    def multiplied(**choice):
        operations = [cdna4.MFMA_Scale(16, 16, 128, FP8, BF8, **choice)]
        ((a, b, c),), memory = problems(operations)

        def body(thread, memory):  # the scale differs from row to row, but not along K
            each_of(operations, scale_a=127 + thread % 2, scale_b=fx.arith.constant(127))(thread, memory)

        run_block(run, body, memory, arch="gfx950")
        assert_products(operations, memory, [a @ b.T * np.resize([1, 2], (16, 1)) + c])
        return operations[0]

    with pytest.warns(RuntimeWarning, match="wrong if the scales differ along K.*hardware_layout=True") as caught:
        default = multiplied()
    assert caught[0].filename == __file__
    assert multiplied(hardware_layout=False) == default != multiplied(hardware_layout=True)


def test_clamp_saturates(run):
    operations = [WMMA(16, 16, 16, I8, sign_a=True, sign_b=True, clamp=clamp) for clamp in (False, True)]
    memory = np.ones((2, 3, SLOT), np.uint8)
    memory[:, 2].view(np.int32)[...] = 2**31 - 4
    run_block(run, each_of(operations), memory, arch="gfx1201")
    assert_products(operations, memory, [np.full((16, 16), each) for each in (-(2**31) + 12, 2**31 - 1)])


@pytest.mark.parametrize("block", [32, 16])
def test_a_scaled_wmma_takes_the_scales_of_a_row_from_one_lane(run, block):
    pairs = [(FP8, BF8), (BF8, FP4), (FP6, FP8), (BF6, FP6), (FP4, FP4)]
    operations = [WMMAScale(16, 16, 128, *pair, opsel_b=1, block_size=block) for pair in pairs]
    operations.append(WMMAScale(32, 16, 128, FP4, opsel_b=1, block_size=block))
    numbers, memory = problems(operations)
    codes = np.random.default_rng(1).integers(126, 129, (2, 32, 128 // block), dtype=np.uint8)

    def body(thread, scales, memory):
        each_of(operations, scale_a=scales[0, thread, 0], scale_b=scales[1, thread, 0])(thread, memory)

    run_block(run, body, codes.view(f"i{128 // block}"), memory, arch="gfx1250")
    of_a, of_b = np.repeat(2.0 ** (codes - 127.0), block, axis=2)
    assert_products(operations, memory, [(a * of_a[: len(a)]) @ (b * of_b[16:]).T + c for a, b, c in numbers])


def make(operation, arch):
    build_block(lambda thread: fx.make_mma_atom(operation), arch=arch)


def test_every_radeon_since_rdna3_knows_its_wmma(run):
    for arch in (arch for arch in TARGETS if arch.startswith(("gfx11", "gfx120")) and arch not in ATOMS):
        operations = GFX11[:1] if arch.startswith("gfx11") else ATOMS["gfx1201"][-1:]
        ((a, b, c),), memory = problems(operations)
        run_block(run, each_of(operations), memory, arch=arch)
        assert_products(operations, memory, [a @ b.T + c])


@pytest.mark.parametrize(
    ("arch", "operation", "offer"),
    [
        ("gfx942", MFMA(32, 32, 16, BF16), "MFMA bf16 -> f32: 16x16x16, 32x32x8\n"),
        ("gfx908", MFMA(16, 16, 16, BF16), "MFMA bf16 -> f32: 16x16x8, 32x32x4\n"),
        ("gfx90a", MFMA(16, 16, 32, FP8), "MFMA i8 -> i32: 16x16x16, 32x32x8$"),
        ("gfx942", WMMA(16, 16, 16, F16), "MFMA f16 -> f32: 16x16x16, 32x32x8\n"),
        ("gfx942", cdna4.MFMA_Scale(16, 16, 128, FP4), "MFMA f8E4M3FNUZ/f8E5M2FNUZ -> f32: 16x16x32, 32x32x16$"),
        ("gfx1100", WMMA(16, 16, 16, FP8), "WMMA i4 -> i32: 16x16x16$"),
        ("gfx1201", MFMA(16, 16, 16, F16), "WMMA f16 -> f32: 16x16x16\n"),
        ("gfx1201", WMMAScale(16, 16, 128, FP8), "WMMA i4 -> i32: 16x16x16, 16x16x32\n"),
        ("gfx1030", WMMA(16, 16, 16, F16), "no matrix instructions. Use fx.UniversalFMA"),
    ],
)
def test_a_missing_atom_is_refused_with_the_targets_own(arch, operation, offer):
    with pytest.raises(ValueError, match=rf"(?s)test_matrix_atoms.py:\d+.*make_mma_atom.*{arch} has no .*{offer}"):
        make(operation, arch)


@pytest.mark.parametrize("is_used", [False, True])
def test_another_chips_atom_may_lie_unused_beside_a_working_one(run, is_used):
    operations = [MFMA(32, 32, 8, BF16)]
    ((a, b, c),), memory = problems(operations)

    def body(thread, memory):
        spare = fx.make_mma_atom(MFMA(32, 32, 16, BF16))
        multiply(thread, memory, 0, operations[0])
        if fx.const_expr(is_used):
            fx.make_tiled_mma(spare, fx.make_layout((1, 1, 1), (0, 0, 0)))

    if is_used:
        with pytest.raises(ValueError, match=r"spare = .*\ngfx942 has no MFMA 32x32x16"):
            run_block(run, body, memory, arch="gfx942")
    else:
        run_block(run, body, memory, arch="gfx942")
        assert_products(operations, memory, [a @ b.T + c])


@pytest.mark.parametrize("has_neighbour", [False, True])
@pytest.mark.parametrize("place", ["idle kernel", "launcher", "working kernel", "working launcher"])
def test_other_kernels_do_not_decide_whether_an_atom_is_forgiven(place, has_neighbour):
    working, missing = MFMA(32, 32, 8, BF16), MFMA(32, 32, 16, BF16)

    @flyc.kernel
    def neighbour(memory):
        multiply(fx.thread_idx.x, memory, 0, working)

    @flyc.kernel
    def kernel(memory):
        if place.endswith("kernel"):
            fx.make_mma_atom(missing)
        fx.known_block_size()  # which ends the first attempt to trace this
        if place == "working kernel":
            multiply(fx.thread_idx.x, memory, 0, working)

    @flyc.jit
    def launch(memory):
        if place.endswith("launcher"):
            fx.make_mma_atom(missing)
        if place == "working launcher":
            fx.make_mma_atom(working)
        for each in [neighbour] * has_neighbour + [kernel]:
            each(memory).launch(grid=1, block=64)

    if place.startswith("working"):
        assert len(launch.build(np.zeros(1, np.uint8), arch="gfx942").kernels) == 1 + has_neighbour
    else:
        with pytest.raises(ValueError, match=r"make_mma_atom\(missing\)\ngfx942 has no MFMA 32x32x16"):
            launch.build(np.zeros(1, np.uint8), arch="gfx942")


def test_the_other_flavour_of_fp8_is_read_as_the_chips_own(run):
    native, named = [MFMA(16, 16, 32, FP8)], [MFMA(16, 16, 32, fx.Float8E4M3FNUZ)]
    ((a, b, c),), memory = problems(native)
    with pytest.warns(RuntimeWarning, match="gfx950 read these bytes as f8E4M3FN, not as f8E4M3FNUZ"):
        run_block(run, each_of(named), memory, arch="gfx950")
    assert_products(native, memory, [a @ b.T + c])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: WMMA(16, 16, 16, F16, sign_a=True), "only to integers"),
        (lambda: WMMA(16, 16, 16, I8, signed=True), "not signed"),
        (lambda: cdna4.MFMA_Scale(16, 16, 128, FP4, opsel_a=4), "from 0 to 3"),
        (lambda: WMMAScale(16, 16, 128, FP4, block_size=8), "16 or 32"),
    ],
)
def test_bad_options(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
