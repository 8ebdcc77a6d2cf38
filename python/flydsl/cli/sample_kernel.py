"""The kernel that `flydsl doctor` compiles and runs."""

import os
from unittest import mock

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.runtime import Device, DeviceArray

BLOCK = 64
COUNT = 1000  # no multiple of the block


def check(device: Device) -> str:
    """Compile a kernel and run it on a device. Say what was done, or raise."""

    # Defined afresh and kept from the cache, so that the toolchain really runs.
    @flyc.kernel
    def squares(x: fx.Tensor, y: fx.Tensor) -> None:
        i = fx.block_idx.x * BLOCK + fx.thread_idx.x
        if i < COUNT:
            y[i] = x[i] * x[i] + 1.0

    @flyc.jit
    def launch(x: fx.Tensor, y: fx.Tensor) -> None:
        squares(x, y).launch(grid=(-(-COUNT // BLOCK), 1, 1), block=(BLOCK, 1, 1))

    x = np.arange(COUNT, dtype=np.float32)
    y = DeviceArray(COUNT, np.float32, device)
    with mock.patch.dict(os.environ, FLYDSL_RUNTIME_ENABLE_CACHE="0", COMPILE_ONLY="0"):
        launch(DeviceArray.from_numpy(x, device), y)
    if wrong := np.count_nonzero(y.numpy() != x * x + 1):
        raise ArithmeticError(f"{wrong} of {COUNT} results are wrong")
    return f"compiled and ran a kernel; its {COUNT} results are right"
