"""Presses Ctrl-C while its own endless kernel runs, then launches again. On Windows it needs a console of its own."""

import contextlib
import ctypes
import os
import signal
import sys
import threading
import time

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.runtime.sanitizer import KernelFault


@flyc.kernel
def count_kernel(x: fx.Tensor, step: fx.Int32):
    while x[0] < 3:
        x[1] = 1
        fx.barrier()
        x[0] = x[0] + step


@flyc.jit
def count(x: fx.Tensor, step: fx.Int32):
    count_kernel(x, step).launch(grid=1, block=1)


def press_once_running(x, pressed):
    while not x[1]:
        time.sleep(0.001)
    pressed.append(time.perf_counter())
    if sys.platform == "win32":
        assert ctypes.WinDLL("kernel32").GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
    else:
        os.kill(os.getpid(), signal.SIGINT)


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a parent may have left it ignored
    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").SetConsoleCtrlHandler(None, False)
    x, pressed = np.zeros(2, np.int32), []
    threading.Thread(target=press_once_running, args=(x, pressed), daemon=True).start()
    try:
        with contextlib.suppress(KernelFault):
            count(x, 0)
        time.sleep(60)  # on Windows, Python hears of Ctrl-C a moment after the emulator
    except KeyboardInterrupt:
        print(f"interrupted after {time.perf_counter() - pressed[0]:.3f} s")
    count(x, 1)
    print(f"counted to {x[0]}")


if __name__ == "__main__":
    main()
