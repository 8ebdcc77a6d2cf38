"""The gradients of the rows that softmax and the norms were given."""

import operator

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.kernels.blocks.lanes import Int
from flydsl.kernels.blocks.window import address, is_given
from flydsl.kernels.ops.rows.columns import launch_group_sums
from flydsl.kernels.ops.rows.row import Values, launch_by_rows, own_row
from flydsl.kernels.ops.rows.tiles import BACKWARD


def softmax_kernel(
    result: fx.Tensor, d_result: fx.Tensor, d_x: fx.Tensor, shift: fx.Int32, share: fx.Constexpr[int]
) -> None:
    with fx.fastmath("contract"):
        row = own_row(result, shift, BACKWARD, share)
        y, d_y = row.read(result), row.read(d_result)
        weighted, total = row.reduce([lambda at: y(at) * d_y(at), y], operator.add, None)
        # Once rounded, the results do not quite sum to 1. That would leak the mean of `d_y` into every gradient.
        mean = (total == 0).select(0.0, weighted / total)
        row.write(d_x, lambda at: y(at) * (d_y(at) - mean))


@flyc.jit
def softmax(result: fx.Tensor, d_result: fx.Tensor, d_x: fx.Tensor, aligned: fx.Int32, stream: fx.Stream) -> None:
    launch_by_rows(softmax_kernel, "softmax_backward", result, (d_result, d_x), BACKWARD, aligned, stream)


def norm_kernel(
    x: fx.Tensor, weight: fx.Tensor, d_result: fx.Tensor, d_x: fx.Tensor, moments: fx.Tensor, eps: fx.Float32,
    centred: fx.Int32, shift: fx.Int32, share: fx.Constexpr[int],
) -> None:  # fmt: skip
    with fx.fastmath("contract"):
        row = own_row(x, shift, BACKWARD, share)
        given, d_y, factor = row.read(x), row.read(d_result), row.read_vector(weight)
        instead = is_given(weight).select(fx.Float32(0.0), 1.0)
        rough: fx.Numeric = fx.Float32(0.0)
        if centred != 0:
            (rough,) = row.means(given, keeps_zero=True)

        def near(at: Int) -> Values:
            return given(at) - rough

        def d_normed(at: Int) -> Values:
            return d_y(at) * (factor(at) + instead)

        # One f32 cannot hold a mean that is large beside the deviations. So it has two parts, `rough` and `rest`.
        rest, d_mean, square, product = row.means(
            near, d_normed, lambda at: near(at) * near(at), lambda at: near(at) * d_normed(at)
        )
        rest, d_mean = ((centred != 0).select(each, 0.0) for each in (rest, d_mean))
        scale = fx.rsqrt(fx.max(square - rest * rest, 0.0) + eps)
        slope = (product - rest * d_mean) * scale * scale
        row.write(d_x, lambda at: (d_normed(at) - d_mean - (near(at) - rest) * slope) * scale)
        if is_given(moments) & (row.length > 0) & (row.lane == 0):
            own = address(moments, fx.block_idx.y, row.first + row.own, 0)
            own.store(fx.Vector.from_elements([rough, rest, scale, fx.Float32(0.0)]))


@flyc.jit
def norm(
    x: fx.Tensor, weight: fx.Tensor, d_result: fx.Tensor, d_x: fx.Tensor, moments: fx.Tensor, sums: fx.Tensor,
    eps: fx.Float32, centred: fx.Int32, resumes: fx.Int32, aligned: fx.Int32, stream: fx.Stream,
) -> None:  # fmt: skip
    """The layer norm's if `centred`, and else the RMS norm's. `moments` and `sums` come together, or not at all."""
    others = (weight, d_result, d_x, moments, eps, centred)
    launch_by_rows(norm_kernel, "norm_backward", x, others, BACKWARD, aligned, stream)
    if is_given(sums):
        launch_group_sums(x, d_result, moments, sums, resumes, aligned, stream)
