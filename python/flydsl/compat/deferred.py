"""Features of upstream FlyDSL that are not supported. Their names can be imported; a call says what is missing."""

from __future__ import annotations

from typing import Any, NoReturn

_FEATURES = {
    "gfx1250's tensor data mover (TDM) is not supported. Copy with fx.copy and a buffer or universal atom.": (
        "TDM TDMDescriptor2D TDMGatherDescriptor TensorLoad TensorStore compute_padding_encoding "
        "compute_warp_distribution make_tdm_atom make_tensor_descriptor_2d make_tensor_gather_descriptor "
        "make_tiled_tdm_atom tdm_partition tensor_load_2d tensor_load_gather tensor_store_2d tensor_store_gather "
        "update_tensor_descriptor_2d_addr64"
    ),
    "gfx1250's clusters of blocks are not supported. Launch without `cluster=`.": (
        "cluster_barrier cluster_load_async_to_lds cluster_signal_once_per_wg cluster_wait cluster_workgroup_id_x "
        "cluster_workgroup_id_y cluster_workgroup_id_z compute_cluster_position compute_mcast_masks is_wave_leader"
    ),
    "ktrace is not supported. The emulator's profile counts what a kernel does.": (
        "mark range_end range_pop range_push range_start"
    ),
    "Typst output is not supported. flydsl.layout.drawing draws SVG, and a notebook shows layouts inline.": (
        "print_typst"
    ),
    "pinning registers needs AMD's own build of LLVM. Remove the call: it only steers the register allocator.": (
        "sched_agpr sched_bank sched_sgpr sched_vgpr"
    ),
}
REASONS = {name: reason for reason, names in _FEATURES.items() for name in names.split()}


def tensor_wait(count: int = 0) -> None:
    """Wait until at most `count` of gfx1250's tensor transfers are under way."""
    from flydsl.expr import rocdl

    wait: Any = rocdl.s_wait_tensorcnt
    wait(count)


def __getattr__(name: str) -> Any:
    if name not in REASONS:
        raise AttributeError(f"{name!r} is not supported, like the rest of TDM, clusters and ktrace.")

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{name}: {REASONS[name]}")

    refuse.__name__ = refuse.__qualname__ = name
    return refuse
