"""What a launcher takes, judged by what its kernel then reads and writes."""

import ctypes
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl.compiler import protocol


@flyc.kernel
def copy_kernel(source: fx.Tensor, target: fx.Tensor):
    i = fx.block_idx.x * 64 + fx.thread_idx.x
    if i < fx.size(source).unpack():
        target[i] = source[i]


def copier():
    @flyc.jit
    def copy(source: fx.Tensor, target: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
        copy_kernel(source, target).launch(grid=(fx.size(source).unpack() + 63) // 64, block=64, stream=stream)

    return copy


copy = copier()


@flyc.kernel
def put(out: fx.Tensor, value):
    out[0] = value


def received(launcher, *arguments, dtype=np.float64):
    out = np.zeros(1, dtype)
    launcher(*arguments, out)
    return out[0]


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    __dlpack__ = None


@pytest.mark.parametrize(
    "dtype", [bool, np.int8, np.uint8, np.uint16, np.int32, np.int64, np.float16, np.float64, ml_dtypes.bfloat16]
)
def test_numpy_dtypes_keep_their_meaning(run, dtype):
    source, target = np.array([0, 1, 240, 100]).astype(dtype), np.zeros(4, np.float32)
    run(copy, source, target)
    np.testing.assert_array_equal(target, source.astype(np.float32))


MATRIX = np.arange(70, dtype=np.float32).reshape(7, 10)
VIEWS = [MATRIX, MATRIX.T, MATRIX[1:5, 2:9], MATRIX[::2, ::3], MATRIX[::-1], np.broadcast_to(MATRIX[0], (3, 10))]


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack, flyc.from_dlpack])
def test_views(wrap):
    for view in VIEWS:
        target = np.zeros(view.shape, np.float32)
        copy(wrap(view), target)
        np.testing.assert_array_equal(target, view)


def test_torch_tensors_and_their_subclasses():
    torch = pytest.importorskip("torch")
    source = torch.arange(12.0).reshape(3, 4)
    for each in (source, source.T, source.bfloat16(), torch.nn.Parameter(source), flyc.from_torch_tensor(source)):
        wanted = getattr(each, "tensor", each).detach().float()
        target = torch.zeros(wanted.shape)
        copy(each, target)
        assert torch.equal(target, wanted)


@pytest.mark.parametrize(
    ("mark", "traces"),
    [
        (np.asarray, 1),
        (flyc.from_dlpack, 3),
        (lambda x: flyc.from_dlpack(x).mark_shape_dynamic(0), 2),
        (lambda x: flyc.from_dlpack(x).mark_shape_dynamic([0, -1]).mark_stride_dynamic(0, 8), 1),
        (lambda x: flyc.from_dlpack(x, use_32bit_stride=True).mark_layout_dynamic(1, divisibility=8), 1),
    ],
)
def test_only_what_is_static_needs_new_code(mark, traces):
    """With the length compiled in, a longer array must not meet the shorter one's code."""
    launcher = copier()
    for shape in ((64, 8), (512, 8), (512, 16), (64, 8)):
        source, target = np.random.default_rng(0).random(shape), np.zeros(shape)
        launcher(mark(source), target)
        np.testing.assert_array_equal(target, source)
    assert launcher.trace_count == traces


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: np.zeros(4, np.complex64), TypeError, "`source` has the unsupported dtype complex64"),
        (lambda: np.array(["a"]), TypeError, "`source` has dtype <U1"),
        (lambda: [1.0, 2.0], TypeError, "`source` is annotated fx.Tensor, but is a list"),
        (lambda: 7, TypeError, "Pass a NumPy array"),
        (lambda: flyc.from_dlpack(MATRIX[0, 1:], assumed_align=8), ValueError, "no multiple of 8"),
        (lambda: flyc.from_dlpack(MATRIX).mark_shape_dynamic(0, 4), ValueError, "axis 0 was marked divisible by 4"),
        (lambda: flyc.from_dlpack(MATRIX).mark_shape_dynamic(2), ValueError, "out of range"),
        (lambda: flyc.from_dlpack(MATRIX).mark_stride_dynamic(0, 3), ValueError, "power of two"),
        (lambda: flyc.from_dlpack(MATRIX).mark_layout_dynamic(0), ValueError, "needs a stride of 1"),
    ],
)
def test_bad_arrays(make, error, words):
    with pytest.raises(error, match=words):
        copy(make(), np.zeros(70, np.float32))


def test_a_read_only_array_may_be_read_but_not_written():
    frozen, free = np.ones(4), np.zeros(4)
    frozen.flags.writeable = False
    copy(frozen, free)
    with pytest.raises(ValueError, match=r"(?s)target\[i\] = source\[i\].*`target` is read-only"):
        copy(free * 2, frozen)
    assert frozen.tolist() == free.tolist() == [1] * 4


def stretched(count, stride=0):
    return np.lib.stride_tricks.as_strided(np.full(1, 7, np.int8), (count,), (stride,))


def test_more_elements_than_32_bits_can_count():
    @flyc.jit
    def length(x: fx.Tensor, out: fx.Tensor):
        put(out, fx.size(x).unpack()).launch(grid=1, block=1)

    assert [received(length, stretched(n), dtype=np.int64) for n in (5, 2_200_000_000)] == [5, 2_200_000_000]
    with pytest.raises(ValueError, match=r"`x` spans 2\^31 elements or more"):
        length.build(flyc.from_dlpack(stretched(2**31, 1), use_32bit_stride=True), np.zeros(1))


def test_a_buffer_that_cannot_span_its_tensor_is_warned_of():
    @flyc.kernel
    def first(x: fx.Tensor, out: fx.Tensor):
        out[0] = fx.rocdl.make_buffer_tensor(x)[0]

    @flyc.jit
    def launch(x: fx.Tensor, out: fx.Tensor):
        first(x, out).launch(grid=1, block=1)

    launch.build(stretched(2**32 - 1, 1), np.zeros(1))
    with pytest.warns(RuntimeWarning, match="`x` spans 4 GiB or more"):
        launch.build(stretched(5 << 30, 1), np.zeros(1))


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
def test_a_launcher_can_make_a_buffer_for_its_kernel(run, arch):
    @flyc.kernel
    def gather(x: fx.Tensor, out: fx.Tensor):
        out[fx.thread_idx.x] = x[fx.thread_idx.x]

    @flyc.jit
    def launch(x: fx.Tensor, out: fx.Tensor, count: fx.Int32):
        buffer = fx.rocdl.make_buffer_tensor(x, max_size=False)
        if count < 5:
            buffer = fx.rocdl.make_buffer_tensor(x, num_records_bytes=fx.Int64(count) * 4)
        gather(buffer, fx.rocdl.make_buffer_tensor(out)).launch(grid=1, block=8)

    for count in (3, 5):
        run(launch, np.arange(1, 6, dtype=np.int32), out := np.full(8, -1, np.int32), count, arch=arch)
        assert out.tolist() == [*range(1, count + 1)] + [0] * (8 - count)


def test_a_launcher_cannot_read_a_buffer():
    @flyc.jit
    def launch(x: fx.Tensor):
        fx.rocdl.make_buffer_tensor(x)[0]

    with pytest.raises(RuntimeError, match="reading or writing a buffer works only inside a @kernel"):
        launch.build(np.zeros(1))


def taking(annotation):
    @flyc.jit
    def launch(value: annotation, out: fx.Tensor):
        put(out, value).launch(grid=1, block=1)

    return launch


@pytest.mark.parametrize(
    ("annotation", "values", "traces"),
    [
        (fx.Int32, [3, -(2**31), np.int64(9), fx.Int32(4)], 1),
        (fx.Uint8, [0, 240], 1),
        (fx.Int64, [1, 2**40], 1),
        (fx.Float16, [0.5, -3], 1),
        (fx.Float64, [0.1, 1e300], 1),
        (fx.Boolean, [True, False], 1),
        (None, [1, 2, 2**40, 0.25, True], 4),
        (fx.Constexpr, [1, 1, 1.0, True, 2], 4),
    ],
)
def test_numbers(annotation, values, traces):
    launch = taking(annotation)
    assert [received(launch, each) for each in values] == [float(getattr(each, "value", each)) for each in values]
    assert launch.trace_count == traces


@pytest.mark.parametrize("value", [2**32, -(2**31) - 1, 0.5, float("nan")])
def test_a_number_that_its_type_cannot_hold(value):
    with pytest.raises(ValueError, match=r"`value` is .*, which is no Int32"):
        received(taking(fx.Int32), value)


def test_pointers():
    @flyc.kernel
    def kernel(source: fx.Pointer, out: fx.Tensor):
        out[0] = source[2]

    @flyc.jit
    def launch(source: fx.Pointer, out: fx.Tensor):
        kernel(source, out).launch(grid=1, block=1)

    source = np.array([5, 6, 7], np.int16)
    with runtime.shared(source=source):
        for address in (source.ctypes.data, ctypes.c_void_p(source.ctypes.data)):
            assert received(launch, flyc.from_c_void_p(fx.Int16, address)) == 7
    assert received(launch, source) == 7
    with pytest.raises(TypeError, match=r"Pass flyc\.from_c_void_p"):
        received(launch, source.ctypes.data)


@fx.struct
class Affine:
    scale: fx.Float32
    shift: fx.Int32
    power: fx.Constexpr[int]


class Pair(NamedTuple):
    first: object
    second: object


def test_structs_and_tuples():
    @flyc.kernel
    def kernel(affine: Affine, pair, out: fx.Tensor):
        out[0] = affine.scale * pair.first[0] + affine.shift + pair.second[1] + 10**affine.power

    @flyc.jit
    def launch(affine: Affine, pair, out: fx.Tensor):
        kernel(affine, pair, out).launch(grid=1, block=1)

    three = np.full(1, 3, np.float32)
    assert received(launch, Affine(2.0, 1, 2), Pair(three, [0, 20])) == 127
    assert received(launch, Affine(3.0, 2, 2), Pair(three, [0, 30])) == 141
    assert received(launch, Affine(3.0, 2, 3), Pair(three, [0, 30])) == 1041
    assert launch.trace_count == 2


class Traced:
    def __init__(self, value):
        self.value = fx.Int32(value)

    def __extract_to_ir_values__(self):
        return [self.value.ir_value()]

    @classmethod
    def __construct_from_ir_values__(cls, values):
        return cls(values[0])


def test_a_registered_type():
    class Celsius(NamedTuple):
        degrees: int

    @flyc.JitArgumentRegistry.register(Celsius, dsl_type=Traced)
    class AsKelvin:
        def __init__(self, celsius):
            self.kelvin = celsius.degrees + 273

        def __get_ir_types__(self):
            return [fx.Int32.ir_type]

        def __c_abi_spec__(self):
            return [(ctypes.c_int32, lambda argument, slot: setattr(slot, "value", argument.kelvin))]

    @flyc.jit
    def launch(temperature, out: fx.Tensor):
        put(out, temperature.value).launch(grid=1, block=1)

    assert [received(launch, Celsius(each)) for each in (-300, 20)] == [-27, 293]
    assert (launch.trace_count, launch.retrace_reason) == (2, "an argument's type has no __cache_signature__")
    AsKelvin.__cache_signature__ = lambda self: "kelvin"
    assert [received(launch, Celsius(each)) for each in (0, 1)] == [273, 274]
    assert (launch.trace_count, protocol.cache_signature(AsKelvin(Celsius(0)))) == (3, "kelvin")
    assert isinstance(AsKelvin(Celsius(0)), protocol.JitArgument) and isinstance(Traced(0), protocol.DslType)
    assert flyc.JitArgumentRegistry.get(Celsius) == (AsKelvin, Traced)
    with pytest.raises(ValueError, match="already registered"):
        flyc.JitArgumentRegistry.register(Celsius, dsl_type=Traced)(AsKelvin)


def test_an_object_of_no_known_kind_and_a_missing_argument():
    with pytest.raises(TypeError, match=r"`value` is a set.*fx\.Constexpr"):
        received(taking(None), {1})
    with pytest.raises(TypeError, match=r"copy\(source, target, stream\): missing a required argument"):
        copy(MATRIX)
