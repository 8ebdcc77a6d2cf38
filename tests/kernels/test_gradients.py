"""The gradients of the product, softmax, the norms and RoPE, against torch's autograd in float64, on the emulator."""

import functools
import itertools
import os

import pytest

from flydsl import kernels, runtime
from flydsl.runtime.profile import profile
from support.references import TESTED_TARGETS

torch = pytest.importorskip("torch")
torch_ops = pytest.importorskip("flydsl.kernels.torch_ops")
F, OPS = torch.nn.functional, torch_ops.OPERATORS
F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def torchs_rope(x, cos, sin, interleaved=False):
    pairs = x.unflatten(-1, (-1, 2)) if interleaved else x.unflatten(-1, (2, -1)).mT
    turned = torch.view_as_real(torch.view_as_complex(pairs.contiguous()) * torch.complex(cos, sin))
    return (turned if interleaved else turned.mT).flatten(-2)


def torchs_matmul(a, b, bias=None):
    return a @ b if bias is None else a @ b + (bias if b.dim() > 1 else bias[0])


JUDGES = {
    "softmax": lambda x: x.softmax(-1),
    "rms_norm": lambda x, weight=None, eps=1e-6: F.rms_norm(x, x.shape[-1:], weight, eps),
    "layer_norm": lambda x, weight=None, bias=None, eps=1e-5: F.layer_norm(x, x.shape[-1:], weight, bias, eps),
    "rope": torchs_rope,
    "matmul": torchs_matmul,
}
VECTORS = {"softmax": 0, "rms_norm": 1, "layer_norm": 2}


def tensors(dtype, *shapes, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


def leaves(inputs, dtype=None):
    return [each if each is None else each.detach().to(dtype or each.dtype).requires_grad_() for each in inputs]


def gradients(function, inputs, d_result, **options):
    return torch.autograd.grad(function(*inputs, **options), [each for each in inputs if each is not None], d_result)


def assert_near(got, wanted, slack):
    """Within the rounding to its dtype, plus `slack` times the largest of its row."""
    facts = torch.finfo(got.dtype)
    assert got.shape == wanted.shape
    if wanted.numel():
        bound = facts.eps * (wanted.abs() + facts.tiny) + slack * wanted.abs().amax(-1, keepdim=True)
        assert ((got.double() - wanted).abs() / bound).max() <= 1


def judge(name, got, inputs, d_result, **options):
    """All is summed in f32, and rounded once. Only softmax starts from something rounded, which is its result."""
    wanted = gradients(JUDGES[name], leaves(inputs, torch.float64), d_result.double(), **options)
    for pair in zip(got, wanted, strict=True):
        assert_near(*pair, 2.0**-19 + (torch.finfo(d_result.dtype).eps if name == "softmax" else 0))


def check(name, inputs, d_result=None, **options):
    if d_result is None:
        shape = JUDGES[name](*leaves(inputs, torch.float64), **options).shape
        (d_result,) = tensors(inputs[0].dtype, shape, seed=1)
    got = gradients(getattr(kernels, name), leaves(inputs), d_result, **options)
    judge(name, got, inputs, d_result, **options)
    return got


def rows_and_vectors(name, dtype, shape, weights=None):
    return [*tensors(dtype, shape), *tensors(weights or dtype, *[shape[-1:]] * VECTORS[name], seed=2)]


def in_turns(*dtypes):
    if os.environ.get("FLYDSL_TEST_ALL_VARIANTS") == "1":
        return list(itertools.product(TESTED_TARGETS, dtypes))
    return list(zip(TESTED_TARGETS, itertools.cycle(dtypes)))


def backward_alone(name, d_result, x, *vectors):
    if name == "softmax":
        return [OPS.softmax_backward(x.double().softmax(-1).to(x.dtype), d_result)]
    centred = name == "layer_norm"
    return OPS.norm_backward(x, d_result, vectors[0], 1e-5 if centred else 1e-6, centred, True, centred)[: 2 + centred]


@pytest.mark.parametrize(("arch", "dtype"), in_turns(BF16, F16, F32), ids=str)
@pytest.mark.parametrize("name", VECTORS)
def test_the_backward_kernels_on_every_family(name, arch, dtype):
    # Several rows to a wave, in several groups; one row to a wave; the most waves to a row; and rows not aligned.
    with runtime.emulate(arch), profile() as launches:
        for shape in ((75, 40), (5, 264), (2, 8200), (37, 13), (2, 1031)):
            inputs, (d_result,) = rows_and_vectors(name, dtype, shape, F32), tensors(dtype, shape, seed=1)
            judge(name, backward_alone(name, d_result, *inputs), inputs, d_result)
    assert not any(each.lds_bank_conflicts for each in launches)
    assert {each.kernel.rpartition("backward_")[2] for each in launches} >= {"held_16", "streamed"}


@pytest.mark.parametrize("shape", [(8,), (1, 3), (0, 8), (4, 0), (2, 0, 8), (2, 3, 4, 5, 16), (2, 40000)], ids=str)
@pytest.mark.parametrize("name", VECTORS)
def test_rows_of_any_shape(name, shape):
    check(name, rows_and_vectors(name, F32, shape))


@pytest.mark.parametrize("size", [24, 23])
def test_norms_without_a_weight_or_a_bias(size):
    x, vector = tensors(F16, (5, size), size)
    check("rms_norm", [x], eps=0.25)
    for others in ([], [vector], [None, vector], [None, vector.float()]):
        check("layer_norm", [x, *others], eps=0.25)


VIEWS = {
    "padded": lambda x: x[:3, :4, :5, :16],  # its three leading axes need several launches
    "offset": lambda x: x[:3, :4, :5, 3:19],
    "transposed": lambda x: x[:3, :16, :5, :4].transpose(1, 3),
    "few rows in many batches": lambda x: x.flatten(0, 1)[:60, :3, :16],
    "repeated": lambda x: x[0, 0, 0, :16].expand(3, 4, 5, 16),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("name", VECTORS)
def test_views_are_read_and_nothing_around_them(name, view):
    x, d_result = (view(torch.full((4, 16, 6, 24), torch.nan, dtype=F16)) for _ in range(2))
    for each, values in zip((x, d_result), tensors(F16, x.shape, x.shape), strict=True):
        once = tuple(slice(None) if stride else 0 for stride in each.stride())
        each[once] = values[once]
    vectors = [each[::2] for each in tensors(F32, *[32] * VECTORS[name])]
    check(name, [x, *map(torch.Tensor.contiguous, vectors)], d_result)
    check(name, [x.contiguous(), *vectors], d_result)


def test_the_gradient_of_a_sum():
    x, weight, bias, cos, b = tensors(F16, (2, 5, 16), 16, 16, (5, 8), (16, 16))
    ones = torch.ones((), dtype=F16).expand(x.shape)
    for name, others in {"rms_norm": [weight], "layer_norm": [weight, bias], "rope": [cos, cos], "matmul": [b]}.items():
        check(name, [x, *others], ones)
    kernels.softmax(x.requires_grad_()).sum().backward()
    assert x.grad.abs().max() < 1e-6


@pytest.mark.parametrize("size", [4096, 4099])
def test_rows_with_a_large_mean(size):
    x, weight, bias, d_result = tensors(F32, (3, size), size, size, (3, size))
    check("layer_norm", [x + 1e5, weight, bias])
    check("softmax", [x.half()], (d_result + 100).half())


def test_the_sum_of_many_rows_is_kept_in_f32_and_in_one_order():
    x, weight, bias, d_result = tensors(F16, (2100, 8), 8, 8, (2100, 8))
    first, second = (check("layer_norm", [x, weight.float(), bias.float()], d_result + 1) for _ in range(2))
    assert all(map(torch.equal, first, second))


def test_what_is_frozen_costs_nothing():
    x, weight, b = tensors(F16, (5, 16), 16, (16, 8))
    result = kernels.matmul(kernels.layer_norm(x.requires_grad_(), weight, weight), b)
    assert result.grad_fn.saved_tensors[0] is None
    with profile() as launches:
        result.sum().backward()
    assert len(launches) == 2


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("table", "dtype"), [((5, 8), F32), ((2, 1, 5, 8), F16), ((3,), F16)], ids=str)
def test_rope(table, dtype, interleaved):
    check("rope", [*tensors(F16, (2, 3, 5, 2 * table[-1])), *tensors(dtype, table, table)], interleaved=interleaved)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((24, 16), (16, 8)), ((5, 7), (7, 3)), ((16,), (16, 24)), ((24, 16), (16,)), ((7,), (7,)), ((2, 3, 5), (5,)),
        ((5,), (2, 5, 3)), ((3, 5, 16), (16, 8)), ((5, 16), (3, 16, 8)), ((2, 1, 5, 16), (3, 16, 8)),
        ((2, 1, 3, 1, 4, 8), (1, 2, 3, 2, 8, 8)), ((0, 8), (8, 8)), ((8, 0), (0, 8)), ((8, 8), (8, 0)),
        ((0, 4, 8), (1, 8, 8)),
    ],
    ids=str,
)  # fmt: skip
def test_matmul(a, b):
    a, b, bias = tensors(F16, a, b, b[-1] if len(b) > 1 else 1)
    check("matmul", [a, b, bias])
    if b.dim() > 1:
        check("matmul", [a, b.mT.contiguous().mT])


def test_a_linear_layer_takes_three_products_with_wide_loads():
    x, weight = tensors(F16, (3, 24, 16), (8, 16))
    with profile() as launches:
        _, d_b = check("matmul", [x, weight.T])
    assert [each.grid[1:] for each in launches] == [(1, 1)] * 3
    assert d_b.T.is_contiguous()


def second_derivatives(function, inputs):
    """Of whole numbers so small that nothing is rounded."""
    result = function(*inputs)
    first = torch.autograd.grad((result * result).sum(), inputs, create_graph=True)
    return torch.autograd.grad(sum(each.sum() for each in first), inputs)


@pytest.mark.parametrize(
    ("name", "shapes"), [("matmul", [(2, 3, 4), (4, 5), 5]), ("rope", [(2, 3, 4), (3, 2), (3, 2)])]
)
def test_second_derivatives(name, shapes):
    inputs = [each.round() for each in tensors(F16, *shapes)]
    got = second_derivatives(getattr(kernels, name), leaves(inputs))
    wanted = second_derivatives(JUDGES[name], leaves(inputs, torch.float64))
    torch.testing.assert_close(got, wanted, atol=0, rtol=0, check_dtype=False)


@pytest.mark.parametrize("name", VECTORS)
def test_a_second_derivative_of_rows_is_refused_and_not_dropped(name):
    with pytest.raises(RuntimeError, match=r"_backward.*no autograd formula"):
        second_derivatives(getattr(kernels, name), leaves(rows_and_vectors(name, F32, (3, 8))))


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # from opcheck itself, in torch 2.14
def test_the_operators_keep_torchs_rules():
    x, b, bias, cos = leaves(tensors(F16, (2, 3, 16), (16, 8), 8, (3, 8)))
    (weight,) = leaves(tensors(F32, 16))
    for operator, *arguments in (
        (OPS.softmax, x),
        (OPS.rms_norm, x),
        (OPS.layer_norm, x, weight, weight, 0.5),
        (OPS.rope, x, cos, cos, True),
        (OPS.matmul, x, b, bias),
        (OPS.softmax_backward, x.detach(), x.detach()),
        (OPS.norm_backward, x.detach(), x.detach(), None, 0.5, True, False, True),
    ):
        torch.library.opcheck(operator, arguments)


def block(x, weight, matrix, cos):
    projected = kernels.matmul(kernels.rms_norm(x, weight), matrix.T)
    return kernels.softmax(kernels.layer_norm(kernels.rope(projected, cos, cos), None, weight))


def test_one_graph_each_way_under_torch_compile():
    graphs = []

    def backend(graph, examples):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, examples)

    compiled = torch.compile(block, backend=backend, fullgraph=True, dynamic=True)
    for batch, length in ((2, 5), (3, 9)):
        *inputs, d_result = tensors(F16, (batch, length, 16), 16, (16, 16), (length, 8), (batch, length, 16))
        got, wanted = (gradients(each, leaves(inputs), d_result) for each in (compiled, block))
        torch.testing.assert_close(got, wanted, atol=0, rtol=0)
    assert len(graphs) == 1


@pytest.mark.parametrize(
    ("name", "shapes", "given", "used"),
    [
        ("matmul", [(3, 16), (16, 8), 8], [F32, BF16, F32], [F16, F16, F16]),
        ("softmax", [(3, 16)], [F16], [F32]),
        ("layer_norm", [(3, 16), 16, 16], [F16, F32, BF16], [F32, F32, F32]),
        ("rms_norm", [(3, 16), 16], [F16, BF16], [F16, F32]),
        ("rope", [(3, 16), 8, 8], [F16, BF16, BF16], [F16, F32, F32]),
    ],
)
def test_autocast(name, shapes, given, used):
    function = getattr(kernels, name)
    inputs = leaves([each.to(dtype) for each, dtype in zip(tensors(F32, *shapes), given, strict=True)])
    wanted = function(*(each.to(dtype) for each, dtype in zip(inputs, used, strict=True)))
    with torch.autocast("cpu", F16):
        got = function(*inputs)
        with torch.no_grad():
            torch.testing.assert_close(function(*inputs), wanted, atol=0, rtol=0)
    backward = functools.partial(torch.autograd.grad, inputs=inputs, grad_outputs=tensors(used[0], wanted.shape))
    torch.testing.assert_close((got, *backward(got)), (wanted, *backward(wanted)), atol=0, rtol=0)


def test_a_norm_in_place_is_noticed():
    x = leaves(tensors(F16, (2, 8)))[0].clone()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        kernels.rms_norm(x, out=x).sum().backward()


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: OPS.softmax_backward(x, x[:1]), ValueError, r"`d_result` has the shape \(1, 8\)"),
        (lambda x: OPS.softmax_backward(x, x.float()), TypeError, "`d_result` has the dtype float32"),
        (lambda x: OPS.norm_backward(x, x, x[0], 0.1, True, True, True), TypeError, "`weight` .* must be float32"),
        (lambda x: OPS.norm_backward(x, x, x.float(), 0.1, True, True, True), ValueError, "`weight` has the shape"),
    ],
)
def test_refused(call, kind, message):
    with pytest.raises(kind, match=message):
        call(torch.zeros(2, 8, dtype=F16))
