"""`flash_attn` on a GPU. test_flash_attn.py runs these under `flydsl emulate`."""

import copy
import sys

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from flash_attn import flash_attn_func, flash_attn_qkvpacked_func, flash_attn_varlen_func, flash_attn_with_kvcache
from flydsl import kernels
from support.attention import assert_near, dense, indices, packed, random

F16 = torch.float16


def on_gpu(*shapes):
    return [each.cuda() for each in random(0, F16, *shapes)]


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_drops_the_same_weights_again(reentrant):
    (qkv,), gradients = on_gpu((1, 9, 3, 2, 64)), []
    for run in (lambda function, *args: function(*args), lambda *args: checkpoint(*args, use_reentrant=reentrant)):
        torch.manual_seed(1)
        leaf = qkv.clone().requires_grad_()
        run(flash_attn_qkvpacked_func, leaf, 0.5).square().sum().backward()
        gradients.append(leaf.grad)
    assert torch.equal(*gradients)


def test_a_captured_step_of_training_follows_new_offsets():
    (q,), offsets, graph = on_gpu((12, 2, 64)), indices(0, 6, 12).cuda(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = flash_attn_varlen_func(q.requires_grad_(), q, q, offsets, offsets, 12, 12)
        result.sum().backward()
    offsets[1] = 2
    graph.replay()
    exact = q.detach().cpu().double().requires_grad_()
    wanted = packed(exact, exact, exact, *[indices(0, 2, 12)] * 2)[0]
    assert_near(result, wanted, F16)
    assert_near(q.grad, torch.autograd.grad(wanted.sum(), exact)[0], F16, 8)


def test_a_captured_step_of_decoding_moves_on():
    (tokens, token, k, v), graph = (
        on_gpu((3, 1, 1, 2, 64), (1, 1, 2, 64), *[(1, 600, 2, 64)] * 2),
        torch.cuda.CUDAGraph(),
    )
    lengths = indices(0).cuda()
    with torch.cuda.graph(graph):
        result = flash_attn_with_kvcache(token, k, v, token, token, cache_seqlens=lengths)
        lengths += 1
    for each in tokens:
        token.copy_(each)
        graph.replay()
    seen = tokens[:, 0].permute(1, 2, 0, 3).cpu()
    assert_near(result.transpose(1, 2), dense(seen[:, :, 2:], seen, seen)[0], F16)


def test_memory_is_allocated_for_the_stream_that_is_given(monkeypatch):
    (q,), stream, seen, new_empty = on_gpu((1, 1, 4, 59)), torch.cuda.Stream(), [], torch.Tensor.new_empty
    monkeypatch.setattr(
        torch.Tensor, "new_empty", lambda *a, **k: seen.append(torch.cuda.current_stream()) or new_empty(*a, **k)
    )
    kernels.attention(q, q, q, stream=stream)
    assert set(seen) == {stream}


def test_casts_and_seeds_are_made_on_the_stream_that_is_given(monkeypatch):
    (q,), stream, seen = on_gpu((1, 1, 4, 64)), torch.cuda.Stream(), {}
    wide = q.float()

    def spy(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *a, **k: seen.update({name: torch.cuda.current_stream()}) or function(*a, **k)
        )

    spy(torch, "randint")
    spy(torch.Tensor, "to")
    with torch.autocast("cuda", F16):
        kernels.attention(wide, wide, wide, dropout=0.5, stream=stream)
    assert seen == {"randint": stream, "to": stream}


class Layer(torch.nn.Linear):
    def forward(self, x):
        x = super().forward(x)
        return flash_attn_func(x, x, x, causal=True)


def test_distributed_data_parallel_under_autocast(monkeypatch):
    if sys.platform == "linux":
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    layer, (x,) = Layer(64, 64).cuda(), on_gpu((1, 9, 2, 64))
    alone = copy.deepcopy(layer)
    for model in (torch.nn.parallel.DistributedDataParallel(layer, device_ids=[0]), alone):
        for _ in range(2):
            with torch.autocast("cuda", F16):
                model(x.float()).square().sum().backward()
    torch.distributed.destroy_process_group()
    assert torch.equal(layer.weight.grad, alone.weight.grad)
    assert layer.weight.grad.abs().min() > 0
