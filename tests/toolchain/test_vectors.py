"""Vectors of several dimensions, judged by NumPy."""

import numpy as np
import pytest

from flydsl.toolchain import ToolchainError
from support.modules import HERE, build, folded, kernel, module

A = np.arange(100, 124, dtype=np.int32).reshape(2, 3, 4)
B = np.arange(8, dtype=np.int32).reshape(2, 4)
TYPES = {"A": "vector<2x3x4xi32>", "B": "vector<2x4xi32>"}
CONTRACTION = """{iterator_types = ["reduction", "reduction"],
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>]}"""


def replaced(index, value):
    result = A.copy()
    result[index] = value
    return result


# Each makes %r of %a and %b. $R is its type.
CASES = {
    "elementwise": ("%r = arith.muli %a, %a : $A", A * A),
    "constant": ("%r = arith.constant dense<[[1, 2], [3, 4], [5, 6]]> : $R", np.arange(1, 7).reshape(3, 2)),
    "splat": ("%r = arith.constant dense<9> : $R", np.full((2, 2), 9)),
    "transpose": ("%r = vector.transpose %a, [2, 0, 1] : $A to $R", A.transpose(2, 0, 1)),
    "extract a row": ("%r = vector.extract %a[1] : $R from $A", A[1]),
    "broadcast a scalar": (
        "%x = vector.extract %a[1, 2, 1] : i32 from $A\n%r = vector.broadcast %x : i32 to $R",
        np.full((2, 3), A[1, 2, 1]),
    ),
    "broadcast a vector": (
        "%x = vector.shape_cast %b : $B to vector<2x1x4xi32>\n%r = vector.broadcast %x : vector<2x1x4xi32> to $R",
        np.broadcast_to(B[:, None], (2, 2, 3, 4)),
    ),
    "rank 0": (
        """%x = vector.extract %b[1, 2] : i32 from $B
        %y = vector.broadcast %x : i32 to vector<i32>
        %r = vector.broadcast %y : vector<i32> to $R""",
        np.full((2, 2), B[1, 2]),
    ),
    "insert": (
        """%x = vector.extract %b[1] : vector<4xi32> from $B
        %y = vector.extract %b[0, 3] : i32 from $B
        %z = vector.insert %x, %a[0, 2] : vector<4xi32> into $A
        %r = vector.insert %y, %z[0, 2, 1] : i32 into $A""",
        replaced((0, 2), [4, 3, 6, 7]),
    ),
    "extract a slice": (
        '%r = "vector.extract_strided_slice"(%a) <{offsets = [1, 1], sizes = [1, 2], strides = [1, 1]}> : ($A) -> $R',
        A[1:2, 1:3],
    ),
    "insert a slice": (
        '%r = "vector.insert_strided_slice"(%b, %a) <{offsets = [1, 1, 0], strides = [1, 1]}> : ($B, $A) -> $R',
        replaced((1, slice(1, 3)), B),
    ),
    "reduce": ("%r = vector.multi_reduction <add>, %a, %b [1] : $A to $B", A.sum(1) + B),
    "reduce to a scalar": (
        """%x = arith.constant 5 : i32
        %y = vector.multi_reduction <add>, %b, %x [0, 1] : $B to i32
        %r = vector.from_elements %y, %x : $R""",
        np.array([[B.sum() + 5], [5]]),
    ),
    "loop": (
        """%zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %three = arith.constant 3 : i32
        %r = scf.for %i = %zero to %three step %one iter_args(%x = %b) -> $B : i32 {
          %y = arith.addi %x, %x : $B
          scf.yield %y : $B
        }""",
        B * 8,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_an_operation_means_what_it_does_in_numpy(case):
    lines, expected = CASES[case]
    flat = f"vector<{expected.size}xi32>"
    body = f"""%a = vector.shape_cast %flat_a : vector<24xi32> to $A
        %b = vector.shape_cast %flat_b : vector<8xi32> to $B
        {lines}
        %flat = vector.shape_cast %r : $R to {flat}"""
    for key, kind in {**TYPES, "R": f"vector<{'x'.join(map(str, expected.shape))}xi32>"}.items():
        body = body.replace(f"${key}", kind)
    inputs = {"flat_a": ("vector<24xi32>", A.ravel()), "flat_b": ("vector<8xi32>", B.ravel())}
    assert folded(body, inputs, {"flat": flat})["flat"].tolist() == expected.ravel().tolist()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("vector.extract %v[%i] : vector<4xi32> from vector<2x4xi32>", "needs constant indices"),
        (
            f"vector.contract {CONTRACTION} %v, %v, %n : vector<2x4xi32>, vector<2x4xi32> into i32",
            "`vector.contract`",
        ),
        ("vector.shuffle %v, %v [1, 0] : vector<2x4xi32>, vector<2x4xi32>", "takes only 1-D vectors"),
    ],
)
def test_what_cannot_be_flattened_is_refused(line, words):
    body = f"%v = arith.constant dense<1> : vector<2x4xi32>\n%r = {line} {HERE}"
    with pytest.raises(ToolchainError, match=f"user.py:7: .*{words}"):
        build(module(kernel(body, args="%i: index, %n: i32")))
