"""Tiled copies move every element, and tiled MMAs multiply matrices, when each thread does its part."""

from collections import Counter

import numpy as np
import pytest

import flydsl.layout as fl
from flydsl.layout import Layout
from support.layouts.generate import Operands, known, run_time
from support.layouts.laws import leaves
from support.layouts.tilings import draw_copy, draw_mma, draw_tensor, tiled_copy, tiled_mma

ATOMS = [(unit, shape, bits) for unit, widths in fl.MATRIX_SHAPES.items() for bits in widths for shape in widths[bits]]


def indices(layout, offset=0):
    """Return all the indices of a plain layout as an array, with an axis for each mode."""
    flat = np.array([offset])
    for extent, stride in zip(leaves(layout.shape), leaves(layout.stride), strict=True):
        flat = np.add.outer(np.arange(extent) * stride, flat).ravel()
    return flat.reshape([fl.size(mode) for mode in layout.modes], order="F")


def thread_count(copy):
    return fl.size(copy.layout_tv.modes[0])


@pytest.mark.parametrize(("unit", "shape", "bits"), ATOMS)
def test_an_atom_holds_each_element(unit, shape, bits):
    atom, (m, n, k) = fl.mma_atom_layout(unit, shape, bits), shape
    copies = 2 if unit == "wmma-gfx11" else 1
    for operand, count, times in (("A", m * k, copies), ("B", n * k, copies), ("C", m * n, 1)):
        held = indices(atom.tv_layout(operand))
        assert len(held) == fl.size(atom.thr_layout)
        assert Counter(held.ravel().tolist()) == dict.fromkeys(range(count), times)


@pytest.mark.parametrize("seed", range(20))
def test_a_tiled_copy_moves_each_element_to_its_place(seed):
    r = Operands(seed, dynamic=False)
    copy = tiled_copy(*draw_copy(r, for_mma=False))
    source = draw_tensor(r, copy.tile_mn.modes, plain=True)
    target = r.strided(source.shape)
    moves = []
    for thread in range(thread_count(copy)):
        read, written = copy.partition_src(source, thread), copy.partition_dst(target, thread)
        assert known(copy.partition_src(source, run_time(thread))) == read
        moves += zip(indices(*read).ravel(), indices(*written).ravel(), strict=True)
    assert sorted(moves) == sorted(zip(indices(source).ravel(), indices(target).ravel(), strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_a_tiled_mma_multiplies_matrices(seed):
    r, rng = Operands(seed, dynamic=False), np.random.default_rng(seed)
    mma = tiled_mma(*draw_mma(r))
    m, n, k = (extent * r.choice((1, 2)) for extent in mma.tile_size_mnk)
    layouts = {"A": r.strided((m, k)), "B": r.strided((n, k)), "C": r.strided((m, n))}
    a, b, c = rng.integers(-9, 9, m * k), rng.integers(-9, 9, n * k), np.zeros(m * n, int)
    lanes, (rows, columns, depth) = fl.size(mma.atom.thr_layout), mma.atom.shape_mnk

    def atom_tiles(operand, first_thread, shape):
        """Return where each element of each atom lives, as (row, column, repeat, repeat), for one group of lanes."""
        parts = np.array([indices(*mma.partition(operand, layouts[operand], first_thread + i)) for i in range(lanes)])
        tiles = np.empty((shape[0] * shape[1], *parts.shape[2:]), int)
        tiles[indices(mma.atom.tv_layout(operand))] = parts
        return tiles.reshape((*shape, *parts.shape[2:]), order="F")

    for first in range(0, fl.size(mma.thr_layout_vmnk), lanes):
        left, right = a[atom_tiles("A", first, (rows, depth))], b[atom_tiles("B", first, (columns, depth))]
        c[atom_tiles("C", first, (rows, columns))] += np.einsum("ikmq,jknq->ijmn", left, right)
    np.testing.assert_array_equal(c[indices(layouts["C"])], a[indices(layouts["A"])] @ b[indices(layouts["B"])].T)


@pytest.mark.parametrize("seed", range(30))
def test_a_copy_for_an_mma_fills_its_fragment(seed):
    r = Operands(seed, dynamic=False)
    described = draw_copy(r, for_mma=True)
    copy, operand, mma = tiled_copy(*described), described[2], tiled_mma(*described[3:])
    tensor = draw_tensor(r, mma.tile_shape(operand), plain=True)
    fragment = mma.fragment_layout(operand, tensor)
    for thread in r.choices(range(thread_count(copy)), k=4):
        registers = np.full(fl.size(fragment), -1)
        registers[indices(copy.retile(fragment))] = indices(*copy.partition_dst(tensor, thread))
        np.testing.assert_array_equal(registers[indices(fragment)], indices(*mma.partition(operand, tensor, thread)))


def test_a_transposing_read_gives_each_lane_a_column():
    atom = fl.transposing_copy_atom_layout(16, 64, 16)
    loaded = np.arange(64).reshape(16, 4)
    np.testing.assert_array_equal(indices(atom.tv_layout_src), loaded)
    np.testing.assert_array_equal(indices(atom.tv_layout_dst), loaded.reshape(4, 16).T)


def test_stages_replace_the_modes_beyond_the_matrix():
    mma = fl.TiledMmaLayout(fl.mma_atom_layout("mfma", (16, 16, 16), 16), Layout((1, 1, 1), (0, 0, 0)))
    assert mma.fragment_layout("A", Layout((32, 16, 5), (16, 1, 512)), stages=2) == Layout((4, 2, 1, 2), (1, 4, 0, 8))
