"""Layout algebra, memory, copies and matrix products."""

from flydsl.expr._algebra import append, apply_swizzle, assume, blocked_product, ceil_div, coalesce, complement, composed_get_inner, composed_get_offset, composed_get_outer, composition, coprofile, coshape, cosize, crd2idx, depth, dice, elem_less, equal, flat_divide, flat_product, get, get_, get_1d_coord, get_flat_coord, get_iter, get_layout, get_leaves, get_scalar, get_shape, get_stride, group, has_none, idx2crd, int_tuple_add, int_tuple_div, int_tuple_mod, int_tuple_mul, int_tuple_product, int_tuple_product_each, int_tuple_product_like, int_tuple_sub, left_inverse, logical_divide, logical_product, make_composed_layout, make_coord, make_fragment_layout_like, make_identity_layout, make_int_tuple, make_layout, make_layout_like, make_ordered_layout, make_shape, make_stride, make_tile, prepend, raked_product, rank, recast_layout, right_inverse, select, shape_div, size, slice, take, tile_to_shape, tiled_divide, tiled_product, zipped_divide, zipped_product
from flydsl.expr._atoms import atom_set_value
from flydsl.expr._compile_time import const_expr, range_constexpr
from flydsl.expr._copy import copy, copy_atom_call
from flydsl.expr._copy_atoms import CopyAtomType, CopyOpUniversalAtomicType, CopyOpUniversalCopyType, TiledCopyType, UniversalAtomic, UniversalAtomicAdd, UniversalAtomicAnd, UniversalAtomicDec, UniversalAtomicInc, UniversalAtomicMax, UniversalAtomicMin, UniversalAtomicOr, UniversalCopy, UniversalCopy128b, UniversalCopy16b, UniversalCopy32b, UniversalCopy64b, UniversalCopy8b, make_copy_atom, make_tiled_copy, tiled_copy_partition_dst, tiled_copy_partition_src, tiled_copy_retile
from flydsl.expr._gemm import gemm, mma_atom_call
from flydsl.expr._layouts import BasisType, ComposedLayoutType, CoordSwizzleType, IntTupleType, LayoutType, SwizzleType, TileType, static
from flydsl.expr._matrix_atoms import MmaAtomType, MmaOpUniversalFMAType, TiledMmaType, UniversalFMA, make_mma_atom, make_tiled_mma, mma_make_fragment, tiled_mma_partition, tiled_mma_partition_shape
from flydsl.expr._memory import make_ptr, memref_load, memref_load_vec, memref_store, memref_store_vec, ptr_load, ptr_store, to_llvm_ptr
from flydsl.expr._pointer import PointerType, inttoptr, ptrtoint, recast_iter
from flydsl.expr._printing import printf
from flydsl.expr._shared_memory import get_dyn_shared
from flydsl.expr._tensor import CoordTensorType, MemRefType, add_offset, make_fragment_like, make_view, memref_alloca
from flydsl.expr.enum import AddressSpace, AtomicOp, CachePolicy, GemmTraversalOrder, MmaOperand

__all__ = [
    "AddressSpace", "AtomicOp", "BasisType", "CachePolicy", "ComposedLayoutType", "CoordSwizzleType", "CoordTensorType",
    "CopyAtomType", "CopyOpUniversalAtomicType", "CopyOpUniversalCopyType", "GemmTraversalOrder", "IntTupleType",
    "LayoutType", "MemRefType", "MmaAtomType", "MmaOpUniversalFMAType", "MmaOperand", "PointerType", "SwizzleType",
    "TileType", "TiledCopyType", "TiledMmaType", "UniversalAtomic", "UniversalAtomicAdd", "UniversalAtomicAnd",
    "UniversalAtomicDec", "UniversalAtomicInc", "UniversalAtomicMax", "UniversalAtomicMin", "UniversalAtomicOr",
    "UniversalCopy", "UniversalCopy128b", "UniversalCopy16b", "UniversalCopy32b", "UniversalCopy64b", "UniversalCopy8b",
    "UniversalFMA", "add_offset", "append", "apply_swizzle", "assume", "atom_set_value", "blocked_product", "ceil_div",
    "coalesce", "complement", "composed_get_inner", "composed_get_offset", "composed_get_outer", "composition",
    "const_expr", "coprofile", "copy", "copy_atom_call", "coshape", "cosize", "crd2idx", "depth", "dice", "elem_less",
    "equal", "flat_divide", "flat_product", "gemm", "get", "get_", "get_1d_coord", "get_dyn_shared", "get_flat_coord",
    "get_iter", "get_layout", "get_leaves", "get_scalar", "get_shape", "get_stride", "group", "has_none", "idx2crd",
    "int_tuple_add", "int_tuple_div", "int_tuple_mod", "int_tuple_mul", "int_tuple_product", "int_tuple_product_each",
    "int_tuple_product_like", "int_tuple_sub", "inttoptr", "left_inverse", "logical_divide", "logical_product",
    "make_composed_layout", "make_coord", "make_copy_atom", "make_fragment_layout_like", "make_fragment_like",
    "make_identity_layout", "make_int_tuple", "make_layout", "make_layout_like", "make_mma_atom", "make_ordered_layout",
    "make_ptr", "make_shape", "make_stride", "make_tile", "make_tiled_copy", "make_tiled_mma", "make_view",
    "memref_alloca", "memref_load", "memref_load_vec", "memref_store", "memref_store_vec", "mma_atom_call",
    "mma_make_fragment", "prepend", "printf", "ptr_load", "ptr_store", "ptrtoint", "raked_product", "range_constexpr",
    "rank", "recast_iter", "recast_layout", "right_inverse", "select", "shape_div", "size", "slice", "static", "take",
    "tile_to_shape", "tiled_copy_partition_dst", "tiled_copy_partition_src", "tiled_copy_retile", "tiled_divide",
    "tiled_mma_partition", "tiled_mma_partition_shape", "tiled_product", "to_llvm_ptr", "zipped_divide",
    "zipped_product",
]  # fmt: skip
