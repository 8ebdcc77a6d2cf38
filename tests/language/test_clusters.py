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


def test_other_targets_have_none():
    @flyc.kernel
    def kernel():
        pass

    @flyc.jit
    def launch():
        kernel().launch(grid=2, block=1, cluster=2)

    with pytest.raises(NotImplementedError, match="gfx1201 has no clusters"):
        launch.build(arch="gfx1201")
