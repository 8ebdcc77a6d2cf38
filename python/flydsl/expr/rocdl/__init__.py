"""The instructions of AMD's GPUs. Every builder of MLIR's `rocdl` dialect is here too, and takes literals."""

# ruff: noqa: F401

from typing import TYPE_CHECKING

from flydsl import compat
from flydsl.compat import deferred
from flydsl.expr.enum import TargetAddressSpace
from flydsl.expr.rocdl import _builders, cdna3, cdna4, cdna5, cluster, experimental, rdna3, rdna4, tdm_ops
from flydsl.expr.rocdl._buffers import get_buffer_rsrc, make_buffer_ptr, make_buffer_tensor, s_buffer_load
from flydsl.expr.rocdl._copies import (
    BufferAtomic,
    BufferAtomicAdd,
    BufferAtomicMax,
    BufferAtomicMin,
    BufferAtomicPkAdd,
    BufferCopy,
    BufferCopy8b,
    BufferCopy16b,
    BufferCopy32b,
    BufferCopy64b,
    BufferCopy128b,
    BufferCopyLDS,
    BufferCopyLDS32b,
    BufferCopyLDS64b,
    BufferCopyLDS128b,
    CopyOpCDNA3BufferAtomicType,
    CopyOpCDNA3BufferCopyLDSType,
    CopyOpCDNA3BufferCopyType,
)
from flydsl.expr.rocdl._instructions import (
    buffer_load_to_lds,
    cvt_off_f32_i4,
    cvt_pk_bf16_f32,
    disable_xdl_arb_stall,
    perm_b32,
    wave_id,
)
from flydsl.expr.rocdl._matrix import MFMA, WMMA, WMMAScale
from flydsl.expr.rocdl._mfma_operands import *  # noqa: F403
from flydsl.expr.rocdl._operation_types import (
    MmaOpCDNA3_MFMAType,
    MmaOpGFX11_WMMAType,
    MmaOpGFX120X_WMMAType,
    MmaOpGFX1250_WMMAScaleType,
    MmaOpGFX1250_WMMAType,
)
from flydsl.expr.rocdl._waits import (
    asyncmark,
    mask_dsrd,
    mask_dswr,
    mask_mfma,
    mask_vmem_rd,
    s_wait_asynccnt,
    s_waitcnt,
    sched_barrier,
    sched_dsrd,
    sched_dswr,
    sched_group_barrier,
    sched_mfma,
    sched_vmem,
    wait_asyncmark,
)
from flydsl.expr.rocdl.cdna5 import TDM, lds_transpose_load, make_tdm_atom
from flydsl.expr.rocdl.cluster import (
    cluster_barrier,
    cluster_load_async_to_lds,
    cluster_signal_once_per_wg,
    cluster_wait,
    cluster_workgroup_id_x,
    cluster_workgroup_id_y,
    cluster_workgroup_id_z,
    compute_cluster_position,
    compute_mcast_masks,
    is_wave_leader,
)
from flydsl.expr.values.conversion import as_ir_value as _to_ir

__all__ = [
    "MFMA",
    "TDM",
    "WMMA",
    "BufferAtomic",
    "BufferAtomicAdd",
    "BufferAtomicMax",
    "BufferAtomicMin",
    "BufferAtomicPkAdd",
    "BufferCopy",
    "BufferCopy8b",
    "BufferCopy16b",
    "BufferCopy32b",
    "BufferCopy64b",
    "BufferCopy128b",
    "BufferCopyLDS",
    "BufferCopyLDS32b",
    "BufferCopyLDS64b",
    "BufferCopyLDS128b",
    "CopyOpCDNA3BufferAtomicType",
    "CopyOpCDNA3BufferCopyLDSType",
    "CopyOpCDNA3BufferCopyType",
    "MmaOpCDNA3_MFMAType",
    "MmaOpGFX11_WMMAType",
    "MmaOpGFX120X_WMMAType",
    "MmaOpGFX1250_WMMAScaleType",
    "MmaOpGFX1250_WMMAType",
    "SyncScope",
    "TargetAddressSpace",
    "WMMAScale",
    "asyncmark",
    "buffer_load_to_lds",
    "cdna3",
    "cdna4",
    "cdna5",
    "cluster",
    "cluster_barrier",
    "cluster_load_async_to_lds",
    "cluster_signal_once_per_wg",
    "cluster_wait",
    "cluster_workgroup_id_x",
    "cluster_workgroup_id_y",
    "cluster_workgroup_id_z",
    "compute_cluster_position",
    "compute_mcast_masks",
    "cvt_off_f32_i4",
    "cvt_pk_bf16_f32",
    "disable_xdl_arb_stall",
    "experimental",
    "get_buffer_rsrc",
    "is_wave_leader",
    "lds_transpose_load",
    "make_buffer_ptr",
    "make_buffer_tensor",
    "make_tdm_atom",
    "mask_dsrd",
    "mask_dswr",
    "mask_mfma",
    "mask_vmem_rd",
    "perm_b32",
    "rdna3",
    "rdna4",
    "s_buffer_load",
    "s_wait_asynccnt",
    "s_waitcnt",
    "sched_barrier",
    "sched_dsrd",
    "sched_dswr",
    "sched_group_barrier",
    "sched_mfma",
    "sched_vmem",
    "tdm_ops",
    "wait_asyncmark",
    "wave_id",
]  # fmt: skip


class SyncScope:
    """Who must see an atomic or a fence. A scope that ends in `OneAs` orders only the address space that is touched."""

    Agent, Workgroup, Wavefront, OneAs = "agent", "workgroup", "wavefront", "one-as"
    AgentOneAs, WorkgroupOneAs = f"{Agent}-{OneAs}", f"{Workgroup}-{OneAs}"
    WavefrontOneAs, SingleThreadOneAs = f"{Wavefront}-{OneAs}", f"singlethread-{OneAs}"


if TYPE_CHECKING:
    from flydsl.expr.rocdl._dialect import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name in deferred.REASONS:
            return getattr(deferred, name)
        is_module = f"{__name__}.{name}" in compat.HOMES
        found = None if is_module or name.startswith("_") else _builders.builder(name)
        return compat.submodule(__name__, name) if found is None else found
