"""Seeded tiled copies and tiled MMAs. Each is described as `upstream.py` reads it, and built from that description."""

import flydsl.layout as fl
from flydsl.layout import ComposedLayout, Layout, Swizzle, Tile

BITS = {
    "Float32": 32,
    "Int32": 32,
    "Float16": 16,
    "BFloat16": 16,
    "Int8": 8,
    "Float8E4M3FN": 8,
    "Float8E4M3FNUZ": 8,
    "Float8E5M2": 8,
    "Float6E2M3FN": 6,
    "Float6E3M2FN": 6,
    "Float4E2M1FN": 4,
    "Int4": 4,
}

_MMA_OPS = [
    ["fma", [1, 1, 1], "Float32", "Float32", "Float32"],
    ["mfma", [16, 16, 4], "Float32", "Float32", "Float32"],
    ["mfma", [16, 16, 16], "Float16", "Float16", "Float32"],
    ["mfma", [32, 32, 8], "Float16", "Float16", "Float32"],
    ["mfma", [16, 16, 32], "Int8", "Int8", "Int32"],
    ["wmma-gfx11", [16, 16, 16], "Float16", "Float16", "Float32"],
    ["wmma-gfx12", [16, 16, 16], "BFloat16", "BFloat16", "Float32"],
    ["wmma-gfx1250", [16, 16, 32], "Float16", "Float16", "Float32"],
]


def mma_atom(unit, shape, a, b, accumulator):
    if unit == "fma":
        return fl.UNIVERSAL_FMA
    widths = {"b_bits": BITS[b], "accumulator_bits": BITS[accumulator]}
    return fl.mma_atom_layout(unit.removesuffix("-scaled"), tuple(shape), BITS[a], **widths)


def copy_atom(op, val_bits):
    kind, *sizes = op
    return (fl.transposing_copy_atom_layout if kind == "transpose" else fl.copy_atom_layout)(*sizes, val_bits)


def tiled_mma(op, atom_layout, permutation):
    return fl.TiledMmaLayout(mma_atom(*op), atom_layout, permutation)


def tiled_copy(op, val_bits, how, *args):
    atom = copy_atom(op, val_bits)
    return fl.make_tiled_copy_tv(atom, *args) if how == "tv" else fl.make_tiled_copy_for(how, atom, tiled_mma(*args))


def draw_mma(r):
    op = r.choice(_MMA_OPS)
    atom_layout = r.strided((r.choice((1, 2, 2)), r.choice((1, 2, 4)), r.choice((1, 1, 1, 2))))
    if r.random() < 0.5:  # as most kernels write it
        atom_layout = Layout(atom_layout.shape, tuple(step * (n > 1) for n, step in atom_layout.leaves))

    def tiler(extent, atoms):
        spread = Layout((extent, atoms, 2), (1, 2 * extent, extent))
        return r.choice((None, None, extent * atoms * r.choice((1, 2)), spread, Layout((extent * atoms, 2), (2, 1))))

    return [op, atom_layout, Tile(tuple(map(tiler, op[1], atom_layout.shape))) if r.random() < 0.5 else None]


def draw_copy(r, *, for_mma):
    if for_mma:
        mma, operand = draw_mma(r), r.choice("ABC")
        values = fl.size(mma_atom(*mma[0]).tv_layout(operand).modes[1])
        if values % 4 == 0 and r.random() < 0.2:
            return [["transpose", 16, 64], 16, operand, *mma]
        return [["universal", 16 * r.choice([n for n in (1, 2, 4, 8) if values % n == 0])], 16, operand, *mma]
    threads = r.strided((r.choice((1, 2, 4, 8)), r.choice((2, 3, 4, 8))))
    values = r.strided((r.choice((1, 1, 2, 4)), r.choice((1, 2, 4, 8))))
    run = r.choice([n for n in (1, 2, 4, 8) if fl.size(values) % n == 0])
    return [[r.choice(("universal", "buffer")), 16 * run], 16, "tv", threads, values]


def draw_tensor(r, tile_shape, *, plain=False):
    """Draw the layout of a tensor that is made of whole tiles, perhaps with a further mode."""
    shape = (*(n * r.choice((1, 1, 2, 3)) for n in tile_shape), *r.choice(((), (), (2,))))
    layout, kind = r.strided(shape, gaps=(1, 1, 2)), 1 if plain else r.random()
    if kind < 0.15:
        return fl.make_identity_layout(shape)
    return ComposedLayout(Swizzle(2, 3, 3), 0, layout) if kind < 0.3 else layout
