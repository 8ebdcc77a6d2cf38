"""What the README promises the owner of a GPU, through nothing but torch's own interface.

`pixi run test-gpu --torch PYTHON` runs these with a ROCm build of torch, and test_flash_attn.py under `flydsl emulate`.
"""

import functools

import torch

from flash_attn import flash_attn_func
from flydsl import kernels
from support.attention import assert_near, assert_same_function, dense, random

F16 = torch.float16


def on_gpu(*shapes):
    return [each.cuda() for each in random(0, F16, *shapes)]


def test_flash_attn_and_its_gradients():
    def ours(*operands):
        out, lse, _ = flash_attn_func(*(each.transpose(1, 2) for each in operands), causal=True, return_attn_probs=True)
        return out.transpose(1, 2), lse

    assert_same_function(ours, functools.partial(dense, causal=True), *on_gpu(*[(1, 2, 70, 64)] * 3))


def test_torchs_attention_comes_to_us():
    (q,) = on_gpu((1, 2, 70, 64))
    with kernels.override_sdpa() as handle:
        result = torch.nn.functional.scaled_dot_product_attention(q, q, q)
    assert (handle.ours, handle.torchs) == (1, 0)
    assert_near(result, dense(*[q.cpu()] * 3)[0], F16)


def test_a_call_on_another_stream_keeps_its_memory():
    """The workspace is freed while the kernels are queued. Were it the current stream's, the fill would get it."""
    (q, k), stream = on_gpu((1, 2, 1, 64), (1, 2, 600, 64)), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    results = []
    for _ in range(8):
        results.append(kernels.attention(q, k, k, splits=4, stream=stream))
        torch.full((1024,), torch.nan, device="cuda")
    torch.cuda.synchronize()
    assert_near(torch.cat(results), dense(q.cpu(), k.cpu(), k.cpu())[0].expand(8, -1, -1, -1), F16)


def test_a_captured_call_follows_its_input():
    (q, later), graph = on_gpu(*[(1, 2, 70, 64)] * 2), torch.cuda.CUDAGraph()
    kernels.attention(q, q, q)  # which loads its code
    with torch.cuda.graph(graph):
        result = kernels.attention(q, q, q)
    q.copy_(later)
    graph.replay()
    assert_near(result, dense(*[later.cpu()] * 3)[0], F16)
