"""What the kernels do not take is refused, by the argument's name."""

import numpy as np
import pytest

from flydsl import kernels
from flydsl.kernels import attention, layer_norm, matmul, rms_norm, rope, softmax
from flydsl.runtime import LaunchError, arrays

M, V, Q = np.zeros((8, 8), np.float16), np.zeros(8, np.float16), np.zeros((1, 4, 8, 64), np.float16)
SINGLE, FIXED = M.astype(np.float32), np.broadcast_to(M.copy(), M.shape)


class OnGpu:
    __dlpack__ = None

    def _describe_array(self, name):
        return arrays.ArrayView(name, 4096, "float16", (8, 8), (8, 1), 0, False, 128)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: matmul([[1.0]], M), TypeError, "`a` must be a NumPy array"),
        (lambda: matmul(SINGLE, SINGLE), TypeError, "`a` has the dtype float32, but must be float16 or bfloat16"),
        (lambda: matmul(M, SINGLE), TypeError, "`b` has the dtype float32, but must be float16, to go with `a`"),
        (lambda: matmul(M, M[:4]), ValueError, "`b` must have 8 rows"),
        (lambda: matmul(Q[0, :, :, :8], np.stack([M] * 3)), ValueError, "leading axes do not broadcast"),
        (lambda: matmul(M, np.zeros((), np.float16)), ValueError, "`b` has no axis"),
        (lambda: matmul(M, M, V[:4]), ValueError, r"`bias` has the shape \(4,\), but must be \(8,\)"),
        (lambda: matmul(M[::-1], M), ValueError, "`a` .* no negative stride"),
        (lambda: matmul(M, OnGpu()), LaunchError, "`a` is in host memory, but `b` is on GPU 0"),
        (lambda: matmul(M, M, out=OnGpu()), LaunchError, "`out` is on GPU 0"),
        (lambda: matmul(M, M, out=M), ValueError, "`out` lies in the memory that `a` spans"),
        (lambda: matmul(M, M, out=SINGLE), TypeError, "`out` has the dtype float32"),
        (lambda: matmul(M, M, out=V), ValueError, r"`out` has the shape \(8,\)"),
        (lambda: matmul(M, M, out=FIXED), ValueError, "`out` is read-only"),
        (lambda: softmax(M, out=np.lib.stride_tricks.as_strided(V, (8, 8), (0, 2))), ValueError, "`out` .* overlap"),
        (lambda: softmax(M, out=M.T), ValueError, "unless it is `x` itself"),
        (lambda: softmax(M, stream="mine"), TypeError, "a stream must be"),
        (lambda: softmax(M.astype(np.float64)), TypeError, "`x` has the dtype float64"),
        (lambda: softmax(np.zeros((), np.float16)), ValueError, "`x` has no axis"),
        (lambda: rms_norm(M, M), ValueError, "`weight` has the shape"),
        (lambda: rms_norm(M, V, -1.0), ValueError, "`eps` must be"),
        (lambda: layer_norm(M, V, None), TypeError, "`bias` must be a NumPy array"),
        (lambda: rope(M[:, :7], M, M), ValueError, "`x` .* must be even"),
        (lambda: rope(M, M, M), ValueError, "`cos` .* must end in 4"),
        (lambda: rope(M, M[:, :4], M[:1, :4]), ValueError, "`sin` has the shape"),
        (lambda: attention(Q[0], Q, Q), ValueError, r"`q` .* not \(batch, heads, length, dim\)"),
        (lambda: attention(Q, Q[:, :3], Q[:, :3]), ValueError, "`k` has 3 heads, which does not divide the 4"),
        (lambda: attention(Q, Q[..., :32], Q), ValueError, "`k` has the shape"),
        (lambda: attention(Q, Q, Q[:, :, :4]), ValueError, "`v` has the shape"),
        (lambda: attention(*[np.zeros((1, 1, 1, 256), np.float16)] * 3), ValueError, "`q` has the head size 256"),
        (lambda: attention(Q, Q, Q[..., ::2]), ValueError, "`v` .* each row must be contiguous"),
        (lambda: attention(Q, Q[:, :, ::-1], Q), ValueError, "`k` .* must not run backwards"),
        (lambda: attention(Q, Q, Q, M), TypeError, "`causal` must be a Python number or bool"),
        (lambda: attention(Q, Q, Q, 0.125), ValueError, "`causal` must be True or False"),
        (lambda: attention(Q, Q, Q, scale=np.nan), ValueError, "`scale` must be a finite number"),
        (lambda: kernels.describe(len, M), TypeError, "a function of flydsl.kernels"),
        (lambda: kernels.describe(softmax, M[:0]), ValueError, "launches nothing"),
    ],
)
def test_refused(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
