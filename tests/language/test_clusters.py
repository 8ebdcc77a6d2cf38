"""Launches in clusters on gfx1250, their barrier, and the loads that they share."""

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl.expr.rocdl import cluster
from flydsl.runtime.sanitizer import KernelFault, sanitize
from support.blocks import shared

ARCH = "gfx1250"


@flyc.kernel
def places_kernel(out: fx.Tensor):
    x, y, z = fx.block_idx
    inside = [fx.rocdl.cluster_workgroup_id_x(), fx.rocdl.cluster_workgroup_id_y(), fx.rocdl.cluster_workgroup_id_z()]
    for field, value in enumerate([*inside, *cluster.compute_mcast_masks(*cluster.compute_cluster_position(), 2, 3)]):
        out[x, y, z, field] = fx.Int32(value)


@flyc.jit
def places(out: fx.Tensor, x: fx.Int32, y: fx.Int32, z: fx.Int32):
    places_kernel(out).launch(grid=(4, 6, 4), block=1, cluster=(x, y, z))


def expected_places(sizes):
    x, y, z = np.indices((4, 6, 4)) % np.reshape(sizes, (3, 1, 1, 1))
    return np.stack([x, y, z, 0b10101 << x, 0b11 << 2 * y], axis=-1)


@pytest.mark.parametrize("sizes", [(2, 3, 2), (4, 1, 1), (1, 1, 1)])
def test_each_block_knows_its_place(run, sizes):
    out = np.full((4, 6, 4, 5), -1, np.int32)
    run(places, out, *sizes, arch=ARCH)
    np.testing.assert_array_equal(out, expected_places(sizes))


def test_the_kernels_attribute_is_enough_and_must_agree(run):
    @flyc.jit
    def launch(out: fx.Tensor, sizes: fx.Constexpr):
        places_kernel(out, value_attrs={"rocdl.cluster_dims": "2,3,1"}).launch(grid=(4, 6, 4), block=1, cluster=sizes)

    out = np.full((4, 6, 4, 5), -1, np.int32)
    run(launch, out, None, arch=ARCH)
    np.testing.assert_array_equal(out, expected_places((2, 3, 1)))
    with pytest.raises(ValueError, match=r"`cluster` is \(2, 1, 1\), but `rocdl.cluster_dims` is \(2, 3, 1\)"):
        launch.build(out, 2, arch=ARCH)


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ((3, 1, 1), r"grid \(4, 6, 4\) is not a whole number of clusters of \(3, 1, 1\)"),
        ((4, 6, 1), "has more than 16 blocks"),
        ((1, 0, 1), "cluster y is 0"),
    ],
)
def test_impossible_clusters_are_refused(run, sizes, words):
    with pytest.raises(runtime.LaunchError, match=words):
        run(places, np.zeros((4, 6, 4, 5), np.int32), *sizes, arch=ARCH)


def exchange(meeting):
    @flyc.kernel
    def kernel(x: fx.Tensor, out: fx.Tensor):
        thread, block, lds = fx.thread_idx.x, fx.block_idx.x, shared(fx.Int32, 64)
        fx.rocdl.cluster_load_async_to_lds(fx.get_iter(x) + thread, lds + thread, 4, mask=0b1111)
        fx.rocdl.s_wait_asynccnt(0)
        out[0, block, thread] = lds[thread] + block
        meeting()
        out[1, block, thread] = out[0, block ^ 3, 63 - thread]

    @flyc.jit
    def launch(x: fx.Tensor, out: fx.Tensor):
        kernel(x, out).launch(grid=8, block=64, cluster=4)

    return launch


X = 100 * np.arange(64, dtype=np.int32)


def test_the_barrier_orders_the_blocks_of_a_cluster():
    out = np.zeros((2, 8, 64), np.int32)
    with sanitize(), runtime.emulate(ARCH):
        exchange(cluster.cluster_barrier)(X, out)
    np.testing.assert_array_equal(out[1], X[::-1] + (np.arange(8) ^ 3)[:, None])


@pytest.mark.parametrize(("meeting", "kind"), [(fx.barrier, "global-race"), (cluster.cluster_wait, "barrier")])
def test_a_missing_barrier_and_a_missing_signal_are_found(meeting, kind):
    with sanitize(), runtime.emulate(ARCH), pytest.raises(KernelFault) as caught:
        exchange(meeting)(X, np.zeros((2, 8, 64), np.int32))
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    ("mover", "size", "mask", "words"),
    [
        (True, 2, 0b111, "0x7 of a shared load names block 2 of a cluster of 2"),
        (False, 2, 0b111, "names block 2 of a cluster of 2"),
        (True, 2, 0b01, "leaves out this block, which is number 1"),
        (False, 4, 0b0011, "leaves out this block, which is number [23]"),
        (True, 1, 0b11, "the launch has no clusters"),
        (True, 2, 0b11, None),
        (False, 1, 0b11, None),
    ],
)
def test_a_mask_must_fit_the_cluster(mover, size, mask, words):
    @flyc.kernel
    def kernel(x: fx.Tensor, mask: fx.Int32):
        thread, lds, row = fx.thread_idx.x, shared(fx.Int32, 32), fx.make_layout(32, 1)
        if mover:
            atom = fx.make_copy_atom(fx.rocdl.TDM(1, 1), fx.Int32).set_value("workgroup_mask", mask)
            fx.copy(atom, fx.make_view(fx.get_iter(x), row), fx.make_view(lds, row))
            fx.rocdl.tdm_ops.tensor_wait(0)
        else:
            fx.rocdl.cluster_load_async_to_lds(fx.get_iter(x) + thread, lds + thread, 4, mask=mask)
            fx.rocdl.s_wait_asynccnt(0)
        x[32 + 32 * fx.block_idx.x + thread] = lds[thread]

    @flyc.jit
    def launch(x: fx.Tensor, mask: fx.Int32, size: fx.Int32):
        kernel(x, mask).launch(grid=4, block=32, cluster=size)

    x = np.arange(160, dtype=np.int32)
    with sanitize(), runtime.emulate(ARCH):
        if words is None:
            launch(x, mask, size)
            np.testing.assert_array_equal(x, np.arange(160) % 32)
        else:
            with pytest.raises(KernelFault, match=words) as caught:
                launch(x, mask, size)
            assert caught.value.kind == "cluster-mask"


def test_other_targets_have_none():
    @flyc.kernel
    def kernel():
        pass

    @flyc.jit
    def launch():
        kernel().launch(grid=2, block=1, cluster=2)

    with pytest.raises(NotImplementedError, match="gfx1201 has no clusters"):
        launch.build(arch="gfx1201")
