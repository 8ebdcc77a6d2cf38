"""A run-time integer indexes a list or a tuple. Plain Python judges each."""

from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from support import lanes

Point = namedtuple("Point", "x y")
SQUARES = [k * k for k in range(37)]


def of_every_length(i):
    total = 0
    for count in fx.range_constexpr(1, 10):
        total = total * 3 + SQUARES[5 : 5 + count][i % count]
    return total + SQUARES[2 * i + 6]


def from_the_end(i):
    return (3, 5, 7)[i % 6 - 3] + 100 * (1, 2, 3, 4)[-1 - (i & 3)]


def of_run_time_values(i):
    return [i, 7, i * i, -i][i >> 2] + (10, 20)[i > 8]


def nested(i):
    x, y = (Point(1, 2), Point(i, 4))[i & 1]
    return ((1, 2, 3), (4, 5, 6))[i & 1][i % 3] + 10 * [[1, 2], [3, 4], [5, 6]][i % 3][i >> 3] + 100 * x * y


def in_a_loop(i):
    total = 0
    for k in range(i & 7):
        total = 2 * total + SQUARES[k + i]
    return total


def written(i):
    counts = [0, 0, 0]
    for k in range(i):
        counts[k * k % 3] += k
    counts[i % 3 - 3] = -1
    return counts[0] + 100 * counts[1] + 10000 * counts[2]


def of_objects(i):
    chosen = [SimpleNamespace(a=1, b=i), SimpleNamespace(a=2, b=5), SimpleNamespace(a=3, b=6)][i % 3]
    chosen.a += 10
    return chosen.a * chosen.b


def written_in_rows(i):
    grid = [[0, 0, 0], [0, 0, 0]]
    second = grid[1]
    for k in range(i):
        grid[k & 1][k % 3 - 3] += k
    grid[i >> 3][0] = -1
    return grid[0][0] + 10 * grid[0][2] + 1000 * second[i % 3]


def written_deep(i):
    shared = [1, 2]
    cells = ({"a": [shared, [3, 4]]}, {"a": [[5, 6], shared]})
    try:
        cells[i & 1]["a"][i >> 1 & 1][i >> 2 & 1] *= 3
    except KeyError:
        return -1
    return shared[0] + 10 * shared[1] + 100 * cells[0]["a"][1][0] + 10000 * cells[1]["a"][0][1]


@pytest.mark.parametrize("body", [written_in_rows, written_deep])
def test_a_write_to_a_chosen_row(run, body):
    lanes.assert_like_python(run, body)


def test_a_loops_variable_that_is_sure_to_leave_the_table_warns():
    @flyc.jit
    def body(i):
        for k in range(4):
            if k < 3:
                i += (1, 2, 3)[k]
            i += (1, 2, 3, 4)[k] + (1, 2)[k >> 1]
            i += [1, 2, 3][k]
        return i

    with pytest.warns(UserWarning, match="reaches 3, but the list has 3 elements") as caught:
        lanes.trace(body)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "body", [of_every_length, from_the_end, of_run_time_values, nested, in_a_loop, written, of_objects]
)
def test_like_python(run, body):
    lanes.assert_like_python(run, body)


def test_elements_keep_their_numbers(run):
    def body(i):
        return fx.Float64((1, 0.25)[i & 1]) + (-1, 2**40, 0xFFFFFFFF)[i % 3]

    expected = [(1, 0.25)[i & 1] + (-1, 2**40, 0xFFFFFFFF)[i % 3] for i in range(lanes.THREADS)]
    assert lanes.results(run, body, np.float64) == expected


def test_one_double_keeps_the_others_doubles(run):
    def body(i):
        return (fx.Float64(0.1), 1e300, *np.array([0.3, 2**24 + 1]))[i & 3]

    assert lanes.results(run, body, np.float64) == [0.1, 1e300, 0.3, 2**24 + 1] * 4


def test_vectors_and_tensors(run):
    @flyc.kernel
    def kernel(first: fx.Tensor, second: fx.Tensor):
        i = fx.thread_idx.x
        (first, second)[fx.Index(i & 1)][i] = [fx.Int32x2([1, 2]), fx.Int32x2([3, 4])][fx.Uint8(i >> 1)][1]

    @flyc.jit
    def launch(first: fx.Tensor, second: fx.Tensor, wide: fx.Int32):
        kernel(first, second).launch(grid=1, block=(2, 4)[wide])

    first, second = np.zeros((2, 4), np.int32)
    run(launch, first, second, 1)
    assert (first.tolist(), second.tolist()) == ([2, 0, 4, 0], [0, 2, 0, 4])


def test_a_write_to_a_chosen_row_is_never_lost():
    def body(i):
        rows = [[1, 2], [3, 4]]
        row = rows[i & 1]
        row[0] = 9
        return rows[0][0]

    with pytest.raises(Exception, match=r"has another name on only some paths|is one of several"):
        lanes.trace(body)
