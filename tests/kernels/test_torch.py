"""With torch's own operators as the judges, and under torch.compile."""

import pytest

from flydsl import kernels

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def tensors(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).half() for shape in shapes]


@pytest.mark.parametrize(("queries", "keys"), [(21, 70), (70, 21)])
@pytest.mark.parametrize("causal", [False, True])
def test_attention_means_torchs(queries, keys, causal):
    q, k, v = tensors((2, 4, queries, 64), *[(2, 2, keys, 64)] * 2)
    wanted = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=causal, enable_gqa=True)
    torch.testing.assert_close(kernels.attention(q, k, v, causal), wanted.half(), atol=2e-3, rtol=2e-3)


def test_the_norms_mean_torchs():
    x, weight, bias = tensors((5, 72), 72, 72)
    torch.testing.assert_close(kernels.rms_norm(x, weight), F.rms_norm(x.float(), (72,), weight.float(), 1e-6).half())
    torch.testing.assert_close(kernels.layer_norm(x, weight, bias), F.layer_norm(x, (72,), weight, bias))


def layer(x, weight, matrix, cos, out):
    projected = kernels.matmul(kernels.rms_norm(x, weight), matrix.T, weight)
    q = kernels.rope(projected.unflatten(-1, (2, 32)).transpose(1, 2), cos, cos)
    mixed = kernels.attention(q, q, q, causal=True).transpose(1, 2).flatten(2)
    return kernels.softmax(kernels.layer_norm(mixed, weight, weight), out=out)


def test_one_graph_of_operators_under_torch_compile():
    graphs = []

    def backend(graph, examples):
        graphs.append({str(node.target).removesuffix(".default") for node in graph.graph.nodes})
        return torch._dynamo.lookup_backend("aot_eager")(graph, examples)

    compiled = torch.compile(layer, backend=backend, fullgraph=True, dynamic=True)
    for length in (5, 9):
        *inputs, out = tensors((1, length, 64), 64, (64, 64), (length, 16), (1, length, 64))
        compiled(*inputs, out)
        assert torch.equal(out, layer(*inputs, None))
    (names,) = graphs
    assert names >= {f"flydsl.{name}" for name in ("matmul", "attention", "softmax", "rms_norm", "layer_norm", "rope")}


def test_a_gradient_is_refused_and_not_dropped():
    (x,) = tensors((2, 8))
    result = kernels.softmax(x.requires_grad_())
    with pytest.raises(RuntimeError, match="no autograd formula"):
        result.sum().backward()


def test_autograd_notices_a_write_to_out():
    x, saved = tensors((2, 8), (2, 8))
    loss = (x.clone().requires_grad_() * saved).sum()
    kernels.softmax(x, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
