"""Describing NumPy arrays, torch tensors and DLPack objects."""

import ctypes
import gc
import weakref

import ml_dtypes
import numpy as np
import pytest

from flydsl.runtime import dlpack
from flydsl.runtime.arrays import describe, is_array
from flydsl.runtime.handles import stream_handle

BASE = np.arange(120, dtype=np.int16).reshape(4, 5, 6)
VIEWS = {
    "whole": BASE,
    "transposed": BASE.T,
    "sliced": BASE[1:3, ::2, 4],
    "reversed": BASE[::-1, 1, ::-2],
    "broadcast": np.broadcast_to(BASE[0, 0], (3, 6)),
    "scalar": BASE[1, 2, 3, ...],
}


class Producer:
    """Hides an array behind DLPack. `change` may alter the exported tensor."""

    def __init__(self, array, change=lambda tensor: None):
        self.array, self.change = array, change

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        self.change(dlpack.contents(capsule)[0])
        return capsule


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("wrap", [np.asarray, Producer])
@pytest.mark.parametrize("array", VIEWS.values(), ids=VIEWS)
def test_a_description_leads_to_every_element(array, wrap):
    view = describe(wrap(array), "x")
    assert (view.dtype, view.shape, view.gpu, view.read_only) == ("int16", array.shape, None, not array.flags.writeable)
    for index in np.ndindex(array.shape):
        assert ctypes.c_int16.from_address(view.address + 2 * int(np.dot(index, view.strides))).value == array[index]
    low, high = np.lib.array_utils.byte_bounds(array)
    assert (view.lowest_address, view.nbytes_spanned) == (low, high - low)


def test_an_empty_array_spans_nothing():
    assert describe(BASE[:, 5:], "x").nbytes_spanned == 0


def test_a_producer_from_before_dlpack_1():
    assert describe(OldProducer(BASE), "x") == describe(BASE, "x")


def test_a_description_keeps_the_memory():
    class Temporary:
        def __dlpack__(self, **options):
            array = np.ones(3)
            alive.append(weakref.ref(array))
            return array.__dlpack__(**options)

    alive = []
    view = describe(Temporary(), "x")
    gc.collect()
    assert alive[0]() is not None
    del view
    assert alive[0]() is None


def test_narrow_floats_have_torchs_names():
    assert describe(np.zeros(2, ml_dtypes.bfloat16), "x").dtype == "bfloat16"
    assert describe(np.zeros(2, ml_dtypes.float8_e4m3fnuz), "x").dtype == "float8_e4m3fnuz"


def test_a_gpu_array_is_asked_not_to_synchronise():
    class OnGpu(Producer):
        def __dlpack_device__(self):
            return dlpack.ROCM, 3

        def __dlpack__(self, stream, **options):
            assert stream == -1
            return super().__dlpack__(**options)

    def relabel(tensor):
        tensor.device_type, tensor.device_id = dlpack.ROCM, 3

    assert describe(OnGpu(BASE, relabel), "x").gpu == 3


@pytest.mark.parametrize(
    ("argument", "error", "words"),
    [
        ([1.0], TypeError, "must be a NumPy array, a torch tensor or a DLPack object, not list"),
        (np.array(["a"]), TypeError, "has dtype <U1, but a kernel needs numbers"),
        (np.array([None]), TypeError, "has dtype object"),
        (np.zeros(2, ">f4"), TypeError, r"is big-endian .* Pass `weights.astype\('float32'\)`"),
        (np.zeros(2, "i1,f4")["f1"], ValueError, "not whole elements of 4 bytes"),
        (Producer(BASE, lambda t: setattr(t, "device_type", dlpack.CUDA)), ValueError, "DLPack type 2"),
        (Producer(BASE, lambda t: setattr(t, "lanes", 4)), TypeError, "Use one of: bool, int8"),
        (Producer(np.zeros(2, ">f4")), ValueError, "cannot be read through DLPack"),
    ],
)
def test_what_is_refused_is_named(argument, error, words):
    with pytest.raises(error, match=f"argument `weights`.*{words}"):
        describe(argument, "weights")


def test_what_counts_as_an_array():
    assert [is_array(each) for each in (BASE, Producer(BASE), 1, np.float32(1), [1], None)] == [True] * 2 + [False] * 4


def test_torch_tensors_agree_with_their_own_dlpack():
    torch = pytest.importorskip("torch")
    for dtype in (torch.float32, torch.bfloat16, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.bool, torch.uint8):
        tensor = torch.zeros(4, 5, 6, dtype=dtype)[1:, ::2].permute(2, 0, 1)
        assert describe(tensor, "x") == describe(Producer(tensor), "x")
    assert describe(torch.ones(3, requires_grad=True), "x").shape == (3,)
    for refused, words in (
        (torch.ones(2, device="meta"), "is on the device 'meta'"),
        (torch.ones(2).to_sparse(), "is not a plain strided tensor"),
        (torch.ones(2, dtype=torch.complex64).conj().imag, "is a lazily negated view"),
    ):
        with pytest.raises(ValueError, match=f"argument `x` {words}"):
            describe(refused, "x")


@pytest.mark.parametrize(("stream", "error"), [(True, TypeError), ("0", TypeError), (1.0, TypeError), (-1, ValueError)])
def test_what_is_no_stream(stream, error):
    with pytest.raises(error, match="a stream"):
        stream_handle(stream)
