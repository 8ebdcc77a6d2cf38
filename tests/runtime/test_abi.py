"""The one description of a launcher's parameters agrees with NumPy, and with all that is derived from it."""

import ml_dtypes
import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import aot
from flydsl.runtime import abi, dlpack

OF_NUMPY = [each for each in abi.ARRAY_DTYPES.values() if each.name in vars(np) or each.name in vars(ml_dtypes)]


@pytest.mark.parametrize("dtype", OF_NUMPY, ids=lambda each: each.name)
def test_a_dtype_is_what_numpy_says(dtype):
    own = np.dtype(dtype.name)
    assert dtype.size == own.itemsize
    if dtype.kind in ("int", "uint"):
        assert dtype.bounds == (np.iinfo(own).min, np.iinfo(own).max)
    if own.type.__module__ == "numpy":
        capsule = np.zeros(1, own).__dlpack__()
        tensor, _ = dlpack.contents(capsule)
        assert dtype.dlpack == (tensor.code, tensor.bits, tensor.lanes)


@flyc.kernel
def take(a: fx.Int64, b: fx.Int64, c: fx.Int64, d: fx.Int64):
    pass


def test_slots_arrive_where_their_roles_say():
    @flyc.jit
    def launch(x: fx.Tensor, n: fx.Int8):
        shape, strides = x.shape.unpack(), x.stride.unpack()
        take(*map(fx.Int64, (shape[0], shape[2], strides[1], n))).launch(grid=shape[1], block=1)

    function = aot.compile(launch, "f16[?,5,?]:[1,?,64]", arch="gfx942")["launch"]
    x, n = function.types.values()
    roles = [("tensor_data", 0), ("shape", 0), ("shape", 2), ("stride", 1), ("scalar", 0)]
    assert [(slot.role, slot.axis) for slot in (*x.slots, *n.slots)] == roles
    slots = x.fill(4096, (3, 5, 7), (1, -9, 64))
    assert x.gather(slots[1:]) == ([3, 5, 7], [1, 2**64 - 9, 64])
    (planned,) = function.executable("gfx942").plan([*slots, n.dtype.encode(-2, "n")])
    assert (planned.grid[0], planned.arguments) == (5, (3, 7, 2**64 - 9, 2**64 - 2))
