"""The instructions of AMD's GPUs. Every builder of MLIR's `rocdl` dialect is here too, and takes literals."""

# To a type checker, only a name that is imported `as` itself is public.
# ruff: noqa: F401

import importlib as _importlib
from typing import TYPE_CHECKING

from flydsl import compat
from flydsl.compat import deferred
from flydsl.expr.enum import TargetAddressSpace as TargetAddressSpace
from flydsl.expr.rocdl import _builders
from flydsl.expr.rocdl import cdna3 as cdna3
from flydsl.expr.rocdl import cdna4 as cdna4
from flydsl.expr.rocdl import cdna5 as cdna5
from flydsl.expr.rocdl import cluster as cluster
from flydsl.expr.rocdl import experimental as experimental
from flydsl.expr.rocdl import rdna3 as rdna3
from flydsl.expr.rocdl import rdna4 as rdna4
from flydsl.expr.rocdl._buffers import get_buffer_rsrc as get_buffer_rsrc
from flydsl.expr.rocdl._buffers import make_buffer_ptr as make_buffer_ptr
from flydsl.expr.rocdl._buffers import make_buffer_tensor as make_buffer_tensor
from flydsl.expr.rocdl._buffers import s_buffer_load as s_buffer_load
from flydsl.expr.rocdl._copies import BufferAtomic as BufferAtomic
from flydsl.expr.rocdl._copies import BufferAtomicAdd as BufferAtomicAdd
from flydsl.expr.rocdl._copies import BufferAtomicMax as BufferAtomicMax
from flydsl.expr.rocdl._copies import BufferAtomicMin as BufferAtomicMin
from flydsl.expr.rocdl._copies import BufferAtomicPkAdd as BufferAtomicPkAdd
from flydsl.expr.rocdl._copies import BufferCopy as BufferCopy
from flydsl.expr.rocdl._copies import BufferCopy8b as BufferCopy8b
from flydsl.expr.rocdl._copies import BufferCopy16b as BufferCopy16b
from flydsl.expr.rocdl._copies import BufferCopy32b as BufferCopy32b
from flydsl.expr.rocdl._copies import BufferCopy64b as BufferCopy64b
from flydsl.expr.rocdl._copies import BufferCopy128b as BufferCopy128b
from flydsl.expr.rocdl._copies import BufferCopyLDS as BufferCopyLDS
from flydsl.expr.rocdl._copies import BufferCopyLDS32b as BufferCopyLDS32b
from flydsl.expr.rocdl._copies import BufferCopyLDS64b as BufferCopyLDS64b
from flydsl.expr.rocdl._copies import BufferCopyLDS128b as BufferCopyLDS128b
from flydsl.expr.rocdl._copies import CopyOpCDNA3BufferAtomicType as CopyOpCDNA3BufferAtomicType
from flydsl.expr.rocdl._copies import CopyOpCDNA3BufferCopyLDSType as CopyOpCDNA3BufferCopyLDSType
from flydsl.expr.rocdl._copies import CopyOpCDNA3BufferCopyType as CopyOpCDNA3BufferCopyType
from flydsl.expr.rocdl._instructions import buffer_load_to_lds as buffer_load_to_lds
from flydsl.expr.rocdl._instructions import cvt_off_f32_i4 as cvt_off_f32_i4
from flydsl.expr.rocdl._instructions import cvt_pk_bf16_f32 as cvt_pk_bf16_f32
from flydsl.expr.rocdl._instructions import disable_xdl_arb_stall as disable_xdl_arb_stall
from flydsl.expr.rocdl._instructions import perm_b32 as perm_b32
from flydsl.expr.rocdl._instructions import wave_id as wave_id
from flydsl.expr.rocdl._matrix import MFMA as MFMA
from flydsl.expr.rocdl._matrix import WMMA as WMMA
from flydsl.expr.rocdl._matrix import WMMAScale as WMMAScale
from flydsl.expr.rocdl._mfma_operands import *  # noqa: F403
from flydsl.expr.rocdl._operation_types import MmaOpCDNA3_MFMAType as MmaOpCDNA3_MFMAType
from flydsl.expr.rocdl._operation_types import MmaOpGFX11_WMMAType as MmaOpGFX11_WMMAType
from flydsl.expr.rocdl._operation_types import MmaOpGFX120X_WMMAType as MmaOpGFX120X_WMMAType
from flydsl.expr.rocdl._operation_types import MmaOpGFX1250_WMMAScaleType as MmaOpGFX1250_WMMAScaleType
from flydsl.expr.rocdl._operation_types import MmaOpGFX1250_WMMAType as MmaOpGFX1250_WMMAType
from flydsl.expr.rocdl._waits import asyncmark as asyncmark
from flydsl.expr.rocdl._waits import mask_dsrd as mask_dsrd
from flydsl.expr.rocdl._waits import mask_dswr as mask_dswr
from flydsl.expr.rocdl._waits import mask_mfma as mask_mfma
from flydsl.expr.rocdl._waits import mask_vmem_rd as mask_vmem_rd
from flydsl.expr.rocdl._waits import s_wait_asynccnt as s_wait_asynccnt
from flydsl.expr.rocdl._waits import s_waitcnt as s_waitcnt
from flydsl.expr.rocdl._waits import sched_barrier as sched_barrier
from flydsl.expr.rocdl._waits import sched_dsrd as sched_dsrd
from flydsl.expr.rocdl._waits import sched_dswr as sched_dswr
from flydsl.expr.rocdl._waits import sched_group_barrier as sched_group_barrier
from flydsl.expr.rocdl._waits import sched_mfma as sched_mfma
from flydsl.expr.rocdl._waits import sched_vmem as sched_vmem
from flydsl.expr.rocdl._waits import wait_asyncmark as wait_asyncmark
from flydsl.expr.rocdl.cdna5 import TDM as TDM
from flydsl.expr.rocdl.cdna5 import lds_transpose_load as lds_transpose_load
from flydsl.expr.rocdl.cdna5 import make_tdm_atom as make_tdm_atom
from flydsl.expr.rocdl.cluster import cluster_barrier as cluster_barrier
from flydsl.expr.rocdl.cluster import cluster_load_async_to_lds as cluster_load_async_to_lds
from flydsl.expr.rocdl.cluster import cluster_signal_once_per_wg as cluster_signal_once_per_wg
from flydsl.expr.rocdl.cluster import cluster_wait as cluster_wait
from flydsl.expr.rocdl.cluster import cluster_workgroup_id_x as cluster_workgroup_id_x
from flydsl.expr.rocdl.cluster import cluster_workgroup_id_y as cluster_workgroup_id_y
from flydsl.expr.rocdl.cluster import cluster_workgroup_id_z as cluster_workgroup_id_z
from flydsl.expr.rocdl.cluster import compute_cluster_position as compute_cluster_position
from flydsl.expr.rocdl.cluster import compute_mcast_masks as compute_mcast_masks
from flydsl.expr.rocdl.cluster import is_wave_leader as is_wave_leader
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
    from flydsl.expr.rocdl import tdm_ops as tdm_ops
    from flydsl.expr.rocdl._dialect import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name == "tdm_ops":  # few kernels use it, so it loads on first use
            return _importlib.import_module("flydsl.expr.rocdl.tdm_ops")
        if name in deferred.REASONS:
            return getattr(deferred, name)
        is_module = f"{__name__}.{name}" in compat.HOMES
        found = None if is_module or name.startswith("_") else _builders.builder(name)
        return compat.submodule(__name__, name) if found is None else found
