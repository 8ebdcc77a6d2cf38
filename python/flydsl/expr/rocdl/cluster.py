"""gfx1250's clusters: blocks that run at the same time, share a barrier, and can share their loads."""

from __future__ import annotations

from flydsl.expr._copy import only_if
from flydsl.expr.gpu import barrier
from flydsl.expr.numeric import Boolean, Index, Int32, Uint32
from flydsl.expr.rocdl._builders import builder
from flydsl.expr.rocdl._data_mover import Place
from flydsl.expr.rocdl._instructions import wave_id
from flydsl.expr.rocdl._targets import require
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.arith_value import ArithValue
from flydsl.targets import CDNA5
from flydsl.trace.builder import create, emit
from flydsl.trace.state import current_kernel

__all__ = [
    "CLUSTER_BARRIER_ID", "CLUSTER_WAIT_ALL", "cluster_barrier", "cluster_signal_once_per_wg", "cluster_wait",
    "compute_cluster_position", "compute_mcast_masks", "is_wave_leader",
]  # fmt: skip

CLUSTER_BARRIER_ID = -3
"""The number by which the barrier instructions know the cluster's barrier."""
CLUSTER_WAIT_ALL = CLUSTER_BARRIER_ID
"""Another name for `CLUSTER_BARRIER_ID`."""


def _require_clusters(name: str) -> None:
    current_kernel(name)
    require("clusters of blocks", (CDNA5,), "Launch without `cluster=`, and use fx.barrier.")


def _position(axis: str) -> ArithValue:
    _require_clusters("a position in a cluster")
    return emit(f"rocdl.cluster.workgroup.id.{axis}", (), Int32.ir_type)


def cluster_workgroup_id_x() -> ArithValue:
    """This block's place in its cluster, along x."""
    return _position("x")


def cluster_workgroup_id_y() -> ArithValue:
    """This block's place in its cluster, along y."""
    return _position("y")


def cluster_workgroup_id_z() -> ArithValue:
    """This block's place in its cluster, along z."""
    return _position("z")


def compute_cluster_position() -> tuple[ArithValue, ArithValue]:
    """This block's x and y in its cluster, as indices."""
    return Index(_position("x")).ir_value(), Index(_position("y")).ir_value()


def compute_mcast_masks(
    local_x: IntLike, local_y: IntLike, cluster_m: int, cluster_n: int
) -> tuple[ArithValue, ArithValue]:
    """The masks of the blocks with this x, and of those with this y, in a cluster of `cluster_m` by `cluster_n`."""
    with_first_x = sum(1 << y * cluster_m for y in range(cluster_n))
    with_first_y = (1 << cluster_m) - 1
    same_x, same_y = Int32(with_first_x) << Int32(local_x), Int32(with_first_y) << Int32(local_y) * cluster_m
    return same_x.ir_value(), same_y.ir_value()


def is_wave_leader() -> ArithValue:
    """Whether this is the first wave of its block."""
    return (Uint32(wave_id()) < 1).ir_value()


def cluster_signal_once_per_wg() -> None:
    """Say that this block has come to the cluster's barrier. Its first wave speaks for it."""
    _require_clusters("cluster_signal_once_per_wg")
    with only_if(Boolean(is_wave_leader())):
        create("rocdl.s.barrier.signal", id=f"{CLUSTER_BARRIER_ID} : i32")


def cluster_wait() -> None:
    """Wait until every block of the cluster has signalled."""
    _require_clusters("cluster_wait")
    create("rocdl.s.barrier.wait", id=f"{CLUSTER_BARRIER_ID} : i16")


def cluster_barrier() -> None:
    """Wait for every thread of the cluster. Between blocks it is no fence for global memory."""
    _require_clusters("cluster_barrier")
    barrier()
    cluster_signal_once_per_wg()
    cluster_wait()


def cluster_load_async_to_lds(
    global_ptr: Place, lds_ptr: Place, size_bytes: int, offset: int = 0, cpol: int = 0, mask: IntLike | None = None
) -> None:
    """Each lane starts to copy into LDS what the blocks of `mask` ask for too. `s_wait_asynccnt` waits for it.

    `offset` is a number of bytes that is added to both addresses.
    """
    _require_clusters("cluster_load_async_to_lds")
    if size_bytes not in (1, 4, 8, 16):
        raise ValueError(f"a lane copies 1, 4, 8 or 16 bytes, not {size_bytes}.")
    blocks = Int32(0 if mask is None else mask)
    builder(f"cluster_load_async_to_lds_b{8 * size_bytes}")(global_ptr, lds_ptr, offset, blocks, cpol=cpol)
