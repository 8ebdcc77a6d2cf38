"""Atoms, tiled copies and tiled MMAs print what those of upstream 0.5.0 print."""

from functools import partial
from itertools import product

import pytest

import flydsl.layout as fl
from support.layouts.compare import ask_upstream, read, refines, show, typed
from support.layouts.generate import Operands, run_time
from support.layouts.tilings import (
    BITS,
    copy_atom,
    draw_copy,
    draw_mma,
    draw_tensor,
    mma_atom,
    tiled_copy,
    tiled_mma,
)

COUNT = 60


def atom_layouts(*op):
    atom = mma_atom(*op)
    return atom.thr_layout, atom.shape_mnk, atom.tv_layout_a, atom.tv_layout_b, atom.tv_layout_c


def copy_atom_layouts(*op):
    atom = copy_atom(*op)
    return atom.thr_layout, atom.tv_layout_src, atom.tv_layout_dst, atom.tv_layout_ref


def copy_layouts(copy):
    copy = tiled_copy(*copy)
    return copy.tile_mn, copy.layout_tv, copy.tiled_tv_layout_src, copy.tiled_tv_layout_dst


def mma_layouts(mma):
    mma = tiled_mma(*mma)
    return mma.tile_size_mnk, mma.thr_layout_vmnk, *map(mma.tiled_tv_layout, "ABC")


def view(layout):
    """Describe a tensor by its layout and its origin."""
    return [layout, fl.coprofile(layout)]


def partition(method, view, thread):
    layout, origin = view
    part, offset = method(layout, thread)
    return part, fl.int_tuple_add(origin, offset)


OURS = {
    "mma_atom": atom_layouts,
    "copy_atom": copy_atom_layouts,
    "copy_layouts": copy_layouts,
    "mma_layouts": mma_layouts,
    "partition_src": lambda copy, *args: partition(tiled_copy(*copy).partition_src, *args),
    "partition_dst": lambda copy, *args: partition(tiled_copy(*copy).partition_dst, *args),
    "retile": lambda copy, layout: (tiled_copy(*copy).retile(layout),),
    "mma_partition": lambda mma, name, *args: partition(partial(tiled_mma(*mma).partition, name), *args),
    "mma_offset": lambda mma, *args: tiled_mma(*mma).partition(*args)[1:],
    "mma_partition_shape": lambda mma, *args: (tiled_mma(*mma).partition_shape(*args),),
    "mma_fragment": lambda mma, *args: (tiled_mma(*mma).fragment_layout(*args),),
}


def matrix_instructions():
    """Yield each row of our table, with every type of that width that one of upstream's atoms might take.

    Accumulators of 16 bits are left out: upstream puts their rows in another order than Triton, and the emulator.
    """
    for unit, widths in fl.MATRIX_SHAPES.items():
        for bits, shapes in widths.items():
            for shape, a in product(shapes, (name for name in BITS if BITS[name] == bits and name != "Int32")):
                wide = "Int32" if a.startswith("Int") else "Float32"
                scaled = unit in ("mfma", "wmma-gfx1250") and shape[2] * shape[1] == 2048 and wide == "Float32"
                if not (scaled and bits < 8):
                    yield [unit, list(shape), a, a, wide]
                if scaled and a != "Float8E4M3FNUZ":
                    others = ("Float8E5M2", "Float6E2M3FN", "Float4E2M1FN") if shape[0] == shape[1] else (a,)
                    yield from ([f"{unit}-scaled", list(shape), a, b, wide] for b in others)


def splits_k(mma):
    """Tell whether atoms lie along K. Upstream's TV layout of C then leaves the tile."""
    return mma[1].shape[2] > 1


def generated():
    r = Operands("tiling", dynamic=True)
    for i in range(COUNT):
        copy = draw_copy(r, for_mma=i % 2)
        while copy[2] == "C" and splits_k(copy[3:]):
            copy = draw_copy(r, for_mma=True)
        built, share = tiled_copy(*copy), r.choice((0, 0.4))
        yield "copy_layouts", [copy]
        tile = tuple(fl.size(mode) for mode in built.tile_mn.modes)
        for side in ("partition_src", "partition_dst"):
            thread = r.randrange(fl.size(built.layout_tv.modes[0]))
            yield side, [copy, *r.hide((view(draw_tensor(r, tile)), thread), share)]
        if i % 2:
            yield "retile", [copy, tiled_mma(*copy[3:]).fragment_layout(copy[2], draw_tensor(r, tile, plain=True))]

        mma, operand = draw_mma(r), r.choice("ABC")
        built = tiled_mma(*mma)
        tile, thread = built.tile_shape(operand), r.randrange(fl.size(built.thr_layout_vmnk))
        yield "mma_layouts", [mma]
        # For a known thread, upstream's type can state another offset than its code computes. So ask for each.
        yield "mma_partition", [mma, operand, r.hide(view(draw_tensor(r, tile)), share), run_time(thread)]
        yield "mma_offset", [mma, operand, draw_tensor(r, tile, plain=True), thread]
        yield "mma_partition_shape", [mma, operand, draw_tensor(r, tile).shape]
        yield "mma_fragment", [mma, operand, draw_tensor(r, tile, plain=True), None]
        yield "mma_fragment", [mma, operand, draw_tensor(r, tile, plain=True), r.randint(1, 3)]


def encode(name, arguments):
    def plain(part):
        if isinstance(part, list):
            return list(map(plain, part))
        return part if part is None or isinstance(part, (int, str)) else typed(part)

    return [name, plain(arguments)]


@pytest.fixture(scope="module")
def answers():
    """Return, for each operation, its arguments with upstream's answer to them."""
    calls = [("mma_atom", op) for op in matrix_instructions()]
    calls += [("copy_atom", [[kind, bits], n]) for kind, bits, n in product(("universal", "buffer"), (8, 128), (4, 32))]
    calls += [("copy_atom", [["transpose", n, 96 if n == 6 else 64], n]) for n in (4, 6, 8, 16)]
    calls += [("copy_atom", [["transpose", n, 64], other]) for n, other in ((16, 8), (4, 8), (8, 32))]
    calls += generated()
    found = {name: [] for name in OURS}
    for (name, arguments), answer in zip(calls, ask_upstream([encode(*each) for each in calls]), strict=True):
        found[name].append((arguments, answer))
    return found


@pytest.mark.parametrize("name", [name for name in OURS if name != "mma_atom"])
def test_operation(answers, name):
    answered = [(arguments, theirs) for arguments, theirs in answers[name] if theirs is not None]
    for arguments, theirs in answered:
        ours, theirs = read(show(*OURS[name](*arguments))), read(theirs)
        if name == "mma_layouts" and splits_k(*arguments):
            ours, theirs = ours[:-1], theirs[:-1]
        # An offset may be narrower here: a 64-bit term that is known to be 0 is left out.
        assert refines(ours, theirs, narrower=True), f"{name}{arguments} is {theirs} upstream, but {ours} here"
    assert len(answered) >= 0.9 * len(answers[name])


def test_atoms_along_k_share_the_accumulator(answers):
    split = [(tiled_mma(*mma), read(theirs)[-1]) for (mma,), theirs in answers["mma_layouts"] if splits_k(mma)]
    assert all(fl.cosize(mma.tiled_tv_layout("C")) == fl.size(mma.tile_shape("C")) for mma, _ in split)
    assert any(fl.cosize(theirs) > fl.size(mma.tile_shape("C")) for mma, theirs in split)


def test_every_matrix_instruction(answers):
    confirmed = set()
    for op, theirs in answers["mma_atom"]:
        unit, shape, a, *_ = op
        if theirs is None:
            continue
        ours, theirs = atom_layouts(*op), read(theirs)
        if shape == [32, 16, 128]:
            # Upstream's accumulator gives some elements to two lanes, and others to none.
            assert fl.cosize(theirs[4]) < 32 * 16 == fl.cosize(ours[4])
            assert ours[3] == theirs[3]
        else:
            assert ours == theirs, op
        confirmed.add((unit.removesuffix("-scaled"), BITS[a], tuple(shape)))
    rows = {(unit, bits, s) for unit, widths in fl.MATRIX_SHAPES.items() for bits in widths for s in widths[bits]}
    assert confirmed == rows
