"""Mistakes that a new author of kernels makes. `pixi run lint` wants mypy and pyright to report each, and no more."""

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx
from flash_attn import flash_attn_func
from flydsl import kernels


@fx.struct
class Pair:
    key: fx.Int32
    weight: fx.Float32


@flyc.kernel
def names(x: fx.Tensor):
    x[fx.threadIdx.x] = 0.0  # mistake: CUDA's spelling
    x[fx.thread_idx.w] = 0.0  # mistake: an axis that does not exist
    x[0] = fx.exp(x[0]).sqrt()  # mistake: torch's method for a function
    x[0] = fx.Float32(1).astype(fx.Float16)  # mistake: NumPy's name for `to`
    x[0] = x.shap[0]  # mistake: a misspelt attribute of a tensor
    x[0] = x.shape.unpak()  # mistake: a misspelt method of a shape
    x[0] = fx.coop.warp_summ(x[0])  # mistake: a misspelt collective
    x[0] = fx.random.uniform(1, 2)  # mistake: Python's name for `rand`
    x[0] = Pair(fx.Int32(1), fx.Float32(2)).wieght  # mistake: a misspelt field
    fx.rocdl.sched_barier(0)  # mistake: a misspelt instruction


@flyc.kernel
def arguments(x: fx.Tensor, scale: fx.Float32, size: fx.Constexpr[int]):
    x[0] = fx.fma(x[0], scale)  # mistake: an operand too few
    x[0] = fx.exp(x)  # mistake: a tensor for its element
    x[0] = x[0].to("float16")  # mistake: a type's name for the type
    x[0] = fx.random.rand(seed=1)  # mistake: no offset
    x[0] = fx.coop.warp_sum(x[0], width=fx.block_dim.x)  # mistake: a run-time value where one must be known
    x[0] = fx.coop.warp_reduce(x[0], "add")  # mistake: a string for a ReductionOp
    fx.make_layout((size, size), strides=(size, 1))  # mistake: the keyword is `stride`
    fx.make_copy_atom(fx.UniversalCopy128b())  # mistake: no type for the elements


@flyc.kernel
def values(x: fx.Tensor, scale: fx.Float32, size: fx.Constexpr[int]):
    x[0] = x * scale  # mistake: arithmetic on a whole tensor
    x[0] = scale << 1  # mistake: a shift of a float
    x[0] = scale[0]  # mistake: a lane of a number
    x[0] = size.to(fx.Float32)  # mistake: a Constexpr is Python's own int
    x[0] = fx.thread_idx.x()  # mistake: calling an index
    x[0] = fx.random.rand4x(1, 0) * scale  # mistake: four numbers for one
    for at in range(scale):  # mistake: a float for a count
        x[at] = 0.0


@flyc.kernel
def collectives(x: fx.Tensor):
    reduce = fx.coop.BlockReduce[fx.Float32, 256]
    storage = fx.SharedAllocator().allocate(reduce.SharedStorage).peek()
    x[0] = reduce.sum(x[0])  # mistake: no storage
    x[0] = reduce.sum(x[0], storage=reduce.SharedStorage)  # mistake: the storage's type, which nobody allocated
    x[0] = fx.coop.BlockReduce[256, fx.Float32].sum(x[0], storage=storage)  # mistake: the brackets in the wrong order
    x[0], x[1], x[2] = fx.coop.warp_scan(x[0], fx.ReductionOp.ADD)  # mistake: it gives two results


@flyc.jit
def launches(x: fx.Tensor):
    names(x).launch(grid=1, threads=64)  # mistake: the keyword is `block`
    names(x).launch(grid=0.5, block=64)  # mistake: `/` where `//` was meant
    names[1, 64](x)  # mistake: Triton's way to launch
    names.launch(grid=1, block=64)  # mistake: launching a kernel that has no arguments yet
    values(x).launch(grid=1, block=64)  # mistake: too few arguments for the kernel


def library(q: np.ndarray, tensor):
    kernels.attention(q, q, q, is_causal=True)  # mistake: torch's keyword
    kernels.attention(q, q, q, layout="bshd")  # mistake: a layout that does not exist
    kernels.attention(q, q, q, return_lse=True).sum()  # mistake: it gives a pair
    kernels.softmax([1.0, 2.0])  # mistake: a list for an array
    flash_attn_func(tensor, tensor, tensor, dropout=0.1)  # mistake: the keyword is `dropout_p`
