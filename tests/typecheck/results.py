"""The types of the libraries' results, from which an editor completes. `pixi run lint` has both checkers read this."""

import numpy as np
from torch import Tensor
from typing_extensions import assert_type

import flydsl.expr as fx
from flash_attn import flash_attn_func, flash_attn_with_kvcache
from flydsl import kernels, runtime

ADD = fx.ReductionOp.ADD


@fx.struct
class Pair:
    key: fx.Int32
    weight: fx.Float32


def waves(number: fx.Float32, run: fx.Vector, pair: Pair, pairs: tuple[Pair, ...]):
    assert_type(fx.coop.warp_sum(number), fx.Float32)
    assert_type(fx.coop.warp_sum([number, number]), fx.Float32)
    assert_type(fx.coop.warp_sum(run), fx.Numeric)
    assert_type(fx.coop.warp_reduce(pair, lambda a, b: Pair(a.key + b.key, a.weight)), Pair)
    assert_type(fx.coop.warp_scan(number, ADD), tuple[fx.Float32, fx.Float32])
    assert_type(fx.coop.warp_inclusive_sum([number, number]), fx.Vector)
    assert_type(fx.coop.warp_merge_sort(run), fx.Vector)
    assert_type(fx.coop.warp_merge_sort(number, pairs), tuple[fx.Float32, tuple[Pair, ...]])
    assert_type(fx.coop.universal.WarpReduce[fx.Float64, 8].max(number), fx.Float64)


def blocks(x: fx.Tensor, number: fx.Float32, run: fx.Vector):
    tile = (fx.Float32, 128, 4)
    scan = fx.coop.BlockScan[fx.Float32, fx.known_block_size()]
    storage = fx.SharedAllocator().allocate(scan.SharedStorage).peek()
    assert_type(fx.coop.BlockReduce[fx.Float32, 128](x[0], ADD, storage=storage), fx.Float32)
    assert_type(scan.exclusive_sum_with_aggregate(run, storage=storage), tuple[fx.Vector, fx.Float32])
    assert_type(fx.coop.BlockLoad[tile](x), fx.Vector)
    assert_type(fx.coop.BlockLoad[Pair, 128, 4, fx.coop.BlockLoadAlgorithm.STRIPED](x), tuple[Pair, ...])
    assert_type(fx.coop.BlockMergeSort[tile](run, storage=storage), fx.Vector)
    assert_type(fx.coop.BlockMergeSort[tile].sort(run, storage=storage), fx.Vector)
    assert_type(fx.coop.BlockRadixSort[(fx.Int32, Pair), 128, 1](run, number, storage=storage)[1], fx.Float32)
    assert_type(fx.coop.BlockRadixRank.with_radix_bits(4)[tile](run, storage=storage), fx.Vector)
    assert_type(fx.coop.BlockDiscontinuity[fx.Float32, 128].flag_heads(number, storage=storage), fx.Numeric)
    assert_type(fx.coop.BlockRunLengthDecode[tile](run, run, storage=storage), tuple[fx.Vector, fx.Vector, fx.Integer])


def random_numbers(seed: fx.Int64):
    assert_type(fx.random.randint(seed, 0), fx.Uint32)
    assert_type(fx.random.randn4x(seed, fx.thread_idx.x)[3], fx.Float32)


def library(host: np.ndarray, device: runtime.DeviceArray, tensor: Tensor):
    assert_type(kernels.matmul(device, host), runtime.DeviceArray)
    assert_type(kernels.attention(device, device, device, causal=True), runtime.DeviceArray)
    assert_type(kernels.attention(device, device, device, return_lse=True)[1], runtime.DeviceArray)
    assert_type(flash_attn_func(tensor, tensor, tensor, 0.1, causal=True), Tensor)
    assert_type(flash_attn_func(tensor, tensor, tensor, return_attn_probs=True), tuple[Tensor, Tensor, Tensor])
    assert_type(flash_attn_with_kvcache(tensor, tensor, tensor, return_softmax_lse=True), tuple[Tensor, Tensor])
