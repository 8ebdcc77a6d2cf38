"""Softmax and the norms: reduce each row, then scale it."""

import math
import operator

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.kernels.blocks import lanes
from flydsl.kernels.blocks.lanes import Floats, Int
from flydsl.kernels.blocks.window import is_given
from flydsl.kernels.ops.rows.row import Elements, Row, launch_by_rows, own_row
from flydsl.kernels.ops.rows.tiles import FORWARD


def softmax(
    row: Row[Floats], x: Elements[Floats], weight: fx.Tensor, bias: fx.Tensor, out: fx.Tensor, eps: fx.Float32
) -> None:
    (peak,) = row.reduce([x], lanes.larger, -math.inf)

    def power(at: Int) -> Floats:
        return lanes.exp2((x(at) - peak) * lanes.LOG2_E)

    inverse = lanes.intrinsic("rcp", fx.Float32, *row.reduce([power], operator.add, 0.0))
    row.write(out, lambda at: power(at) * inverse)


def write_weighted(
    row: Row[Floats], out: fx.Tensor, normed: Elements[Floats], weight: fx.Tensor, bias: fx.Tensor | None
) -> None:
    """A branch around the whole step costs a call with a weight less than any way to make ones of a missing one."""

    def write(result: Elements[Floats]) -> None:
        offset = None if bias is None else row.read_vector(bias)
        row.write(out, result if offset is None else lambda at: result(at) + offset(at))

    if is_given(weight):
        factor = row.read_vector(weight)
        write(lambda at: normed(at) * factor(at))
    else:
        write(normed)


def rms_norm(
    row: Row[Floats], x: Elements[Floats], weight: fx.Tensor, bias: fx.Tensor, out: fx.Tensor, eps: fx.Float32
) -> None:
    (square,) = row.means(lambda at: x(at) * x(at), keeps_zero=True)
    scale = fx.rsqrt(square + eps)
    write_weighted(row, out, lambda at: x(at) * scale, weight, None)


def layer_norm(
    row: Row[Floats], x: Elements[Floats], weight: fx.Tensor, bias: fx.Tensor, out: fx.Tensor, eps: fx.Float32
) -> None:
    (mean,) = row.means(x, keeps_zero=True)
    (variance,) = row.means(lambda at: (x(at) - mean) * (x(at) - mean))
    scale = fx.rsqrt(variance + eps)
    write_weighted(row, out, lambda at: (x(at) - mean) * scale, weight, bias)


OPERATIONS = {"softmax": softmax, "rms_norm": rms_norm, "layer_norm": layer_norm}


def rows_kernel(
    x: fx.Tensor,
    weight: fx.Tensor,
    bias: fx.Tensor,
    out: fx.Tensor,
    eps: fx.Float32,
    operation: fx.Constexpr[str],
    shift: fx.Int32,
    share: fx.Constexpr[int],
) -> None:
    with fx.fastmath("contract"):
        row = own_row(x, shift, FORWARD, share)
        OPERATIONS[operation](row, row.read(x), weight, bias, out, eps)


@flyc.jit
def rows(
    x: fx.Tensor,
    weight: fx.Tensor,
    bias: fx.Tensor,
    out: fx.Tensor,
    eps: fx.Float32,
    aligned: fx.Int32,
    operation: fx.Constexpr[str],
    stream: fx.Stream,
) -> None:
    launch_by_rows(rows_kernel, operation, x, (weight, bias, out, eps, operation), FORWARD, aligned, stream)
