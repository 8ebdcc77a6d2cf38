"""Every name of upstream's algebra has its function here, with upstream's parameters, and is compared with it."""

import inspect
from pathlib import Path

import pytest

import flydsl.layout as fl
from support.layouts.generate import OPERANDS
from support.peer import run_peer

# Upstream's functions that work on memory or on the tracer, and so belong to the language.
LANGUAGE = """add_offset assume atom_set_value const_expr copy copy_atom_call gemm get_dyn_shared get_iter get_layout
    inttoptr make_fragment_like make_ptr make_view memref_alloca memref_load memref_load_vec memref_store
    memref_store_vec mma_atom_call printf ptr_load ptr_store ptrtoint range_constexpr recast_iter static to_llvm_ptr"""

# Those whose algebra has another name here. test_upstream_tiling.py compares them.
TILING = {
    "make_copy_atom": fl.copy_atom_layout,
    "make_mma_atom": fl.mma_atom_layout,
    "make_tiled_copy": fl.TiledCopyLayout,
    "make_tiled_mma": fl.TiledMmaLayout,
    "mma_make_fragment": fl.TiledMmaLayout.fragment_layout,
    "tiled_copy_partition_dst": fl.TiledCopyLayout.partition_dst,
    "tiled_copy_partition_src": fl.TiledCopyLayout.partition_src,
    "tiled_copy_retile": fl.TiledCopyLayout.retile,
    "tiled_mma_partition": fl.TiledMmaLayout.partition,
    "tiled_mma_partition_shape": fl.TiledMmaLayout.partition_shape,
}

# Upstream's `get` returns a run-time index, and its `apply_swizzle` takes a pointer. Ours do as these do.
COMPARED_AS = {"get": "get_", "apply_swizzle": "crd2idx"}


@pytest.fixture(scope="module")
def upstream():
    """Return the named parameters of each function in upstream's `expr.primitive`."""
    return run_peer(Path(__file__).parents[1] / "support" / "layouts" / "signatures.py", None)


def test_no_function_is_left_out(upstream):
    algebra = upstream.keys() - LANGUAGE.split() - TILING.keys()
    assert len(algebra) > 60
    assert algebra - set(fl.__all__) == set()
    assert {COMPARED_AS.get(name, name) for name in algebra} - OPERANDS.keys() == set()


def test_the_parameters_have_upstreams_names_and_defaults(upstream):
    for name in upstream.keys() & fl.__all__:
        if upstream[name]:
            ours = inspect.signature(getattr(fl, name)).parameters.values()
            assert [[p.name, p.kind.name, p.default is p.empty or repr(p.default)] for p in ours] == upstream[name]
