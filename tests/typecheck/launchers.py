"""What checkers know of kernels, launchers and tuners. Nothing here runs."""

from typing import TYPE_CHECKING

import numpy as np

import flydsl
import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.runtime.device import get_rocm_arch

if TYPE_CHECKING:
    from typing_extensions import assert_type


@flyc.jit
def doubled(n: fx.Int32) -> fx.Int32:
    return n * 2


@flyc.kernel(known_block_size=[64, 1, 1])
def fill(x: fx.Tensor, n: fx.Int32, first: fx.Constexpr[int] = 0):
    assert_type(doubled(3), fx.Int32)
    x[first] = doubled(n) + doubled(n=1)
    x[first] = doubled(n, n) + 1  # mistake: a helper gets too many arguments


@flyc.jit
def launcher(x: fx.Tensor, n: fx.Int32, stream: fx.Stream = fx.Stream(None)) -> None:
    fill(x, n).launch(grid=(n + 63) // 64, block=64, stream=stream)
    fill(x, 5, 1).launch(grid=(x.shape[0], np.int64(2)), block=[64, 1, 1], smem=n)
    fill(x, n=5, value_attrs={"rocdl.waves_per_eu": 2}).launch(grid=x.shape.unpack(), block=64)
    fill(*[x, n]).launch(block=64)
    fill(x).launch(block=64)  # mistake: a kernel gets too few arguments
    fill(x, n, 1, 2).launch(block=64)  # mistake: a kernel gets too many arguments
    fill(x, n).launch(blocks=4)  # mistake: no such keyword
    fill(x, n).launch(4, 64)  # mistake: the sizes are keywords
    fill(x, n).launch(grid=n / 64)  # mistake: a grid of floats
    fill(x, n).launch(stream="default")  # mistake: no stream
    fill.launch(block=64)  # mistake: the arguments are left out


def host():
    x = np.zeros(8, np.int32)
    launcher(x, 8)
    launcher(flyc.from_dlpack(x).mark_layout_dynamic(), n=8, stream=None)
    assert_type(get_rocm_arch(), str)
    assert_type(flyc.compile(launcher, x, 8), flyc.CompiledFunction)
    assert_type(flyc.compile[{"waves_per_eu": 2}](launcher).build(x, 8).assembly, str)
    tuned = flydsl.autotune([flydsl.Config(n=8)], key=["x"])(launcher)
    assert_type(tuned.resolve_config(x), flydsl.Config)
    assert_type(flydsl.autotune.do_bench(lambda: tuned(x)), float)
    flydsl.autotune([flydsl.Config(n=8)], keys=["x"])  # mistake: no such option
    flydsl.autotune([{"n": 8}])  # mistake: a dict is no Config
    flyc.kernel(known_block_size=64)  # mistake: it has three sizes
