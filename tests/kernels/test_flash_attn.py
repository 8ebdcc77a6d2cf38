"""The `flash_attn` package's attention, on host tensors. flash_attn_cases.py has what needs torch to see a GPU."""

import functools
import importlib.metadata
import inspect
from pathlib import Path

import pytest

from support import stand_in

torch = pytest.importorskip("torch")
import flash_attn  # noqa: E402
from flash_attn import bert_padding, flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache  # noqa: E402
from flash_attn.flash_attn_interface import _wrapped_flash_attn_backward, _wrapped_flash_attn_forward  # noqa: E402
from support.attention import assert_near, assert_same_function, dense, indices, packed, random, turned  # noqa: E402

F16 = torch.float16
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
SLOPES = torch.tensor([[0.1, 0.3], [0.2, 0.0]])
# The same options, for the package in its order, and for the reference.
OPTIONS = (0.0, 0.2, True, (9, 4), 5.0, SLOPES, True, True)
MEANT = {"scale": 0.2, "causal": True, "window": (9, 4), "softcap": 5.0, "alibi_slopes": SLOPES}


def reference(q, k, v, **options):
    out, lse = dense(*(each.transpose(1, 2) for each in (q, k, v)), align="bottom_right", **options)
    return out.transpose(1, 2), lse


@pytest.mark.parametrize("packing", ["", "kv", "qkv"])
@pytest.mark.parametrize("is_varlen", [False, True])
def test_the_six_functions(is_varlen, packing):
    function = getattr(flash_attn, f"flash_attn{'_varlen' * is_varlen}{f'_{packing}packed' * bool(packing)}_func")
    keys, groups = (20, 2) if packing == "qkv" else (31, 1)
    inputs, lengths, theirs = random(0, F16, (2, 20, 2, 40), *[(2, keys, groups, 40)] * 2), (), reference
    if is_varlen:
        inputs, offsets = [each.flatten(0, 1) for each in inputs], (indices(0, 7, 40), indices(0, keys - 13, 2 * keys))
        lengths = (offsets[0], 33) if packing == "qkv" else (*offsets, 33, 44)
        theirs = functools.partial(packed, offsets_q=offsets[0], offsets_k=offsets[1], align="bottom_right")

    def ours(*operands):
        apart = 3 - len(packing)
        together = [torch.stack(operands[apart:], -3)] if packing else []
        out, lse, _ = function(*operands[:apart], *together, *lengths, *OPTIONS)
        assert out.is_contiguous()
        return out, lse

    assert_same_function(ours, functools.partial(theirs, **MEANT), *inputs)


def test_libraries_find_the_package_and_its_options():
    assert importlib.metadata.version("flash_attn") == flash_attn.__version__ == "2.8.3+flydsl"
    assert importlib.metadata.requires("flash_attn") is None
    names = (
        "dropout_p softmax_scale causal window_size softcap alibi_slopes deterministic return_attn_probs block_table"
    )
    assert [*inspect.signature(flash_attn_varlen_func).parameters][7:] == names.split()


@pytest.mark.parametrize("source", [None, "__version__ = '0.5.0'"], ids=["none", "another"])
def test_the_import_needs_our_flydsl(tmp_path, source):
    setup = "sys.modules['flydsl'] = None"
    if source:
        (tmp_path / "flydsl.py").write_text(source, encoding="utf-8")
        setup = "sys.path.insert(0, sys.argv[1])"
    done = stand_in.python("-c", f"import sys; {setup}; import flash_attn", tmp_path)
    assert "Install the flydsl wheel that was released with this one" in done.stderr.splitlines()[-1]


def test_numbers_may_be_tensors():
    (q,), offsets = random(1, F16, (1, 20, 2, 40)), indices(0, 20)
    wanted = flash_attn_func(q, q, q, window_size=(3, 2))[0]
    for window in (torch.tensor([3, 2]), (torch.tensor(3), 2)):
        got = flash_attn_varlen_func(*[q[0]] * 3, offsets, offsets, offsets[1], offsets[1], window_size=window)
        assert torch.equal(got, wanted)


def test_autocast_narrows_only_f32():
    (q,) = random(1, F16, (1, 4, 1, 8))
    with torch.autocast("cpu", torch.bfloat16):
        assert flash_attn_func(q, q, q).dtype == F16
    with torch.autocast("cpu", F16):
        assert torch.equal(flash_attn_func(q.float(), q.float(), q), flash_attn_func(q, q, q))


def decode(q, caches, new, angles, lengths):
    rotary = {"rotary_cos": angles.cos(), "rotary_sin": angles.sin()}
    return flash_attn_with_kvcache(q, *caches, new, new, **rotary, cache_seqlens=lengths, causal=True)


@pytest.mark.parametrize("lengths", [9, indices(9)], ids=["a number", "a tensor"])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_decoding_appends_to_the_cache(lengths, is_compiled):
    q, new, angles, *caches = random(2, F16, (1, 2, 2, 40), (1, 2, 1, 40), (16, 8), *[(1, 16, 1, 40)] * 2)
    turn = functools.partial(turned, cos=angles[9:11, None].cos(), sin=angles[9:11, None].sin(), interleaved=True)
    k, v = (torch.cat([each[:, :9], more.half()], 1) for each, more in zip(caches, (turn(new), new), strict=True))
    function = torch.compile(decode, backend="aot_eager", fullgraph=True) if is_compiled else decode
    assert_near(
        function(q.requires_grad_(), caches, new, angles, lengths), reference(turn(q), k, v, causal=True)[0], F16
    )
    torch.testing.assert_close([each[:, :11] for each in caches], [k, v])


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_cache_may_have_room_for_more_sequences(is_compiled):
    q, new, *caches = random(5, F16, (2, 1, 2, 40), (2, 1, 1, 40), *[(3, 8, 1, 40)] * 2)
    wanted = [each.clone() for each in caches]
    for each in wanted:
        each[:2, 5:6] = new
    function = flash_attn_with_kvcache
    function = torch.compile(function, backend="aot_eager", fullgraph=True) if is_compiled else function
    out = function(q, *caches, new, new, cache_seqlens=5, alibi_slopes=torch.zeros(2, requires_grad=True))
    assert_near(out, reference(q, *(each[:2, :6] for each in wanted))[0], F16)
    assert all(map(torch.equal, caches, wanted))
    assert not out.requires_grad


Q, OFFSETS = torch.zeros(1, 4, 2, 8, dtype=F16), indices(0, 4)


def backward(lse, dq):
    _wrapped_flash_attn_backward(Q, Q, Q, Q, Q, lse, dq, None, None, 0.0, 1.0, False, -1, -1, 0.0, None, False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: flash_attn_func(Q.float(), Q, Q), "`q` has the dtype float32, but must be float16 or bfloat16"),
        (lambda: flash_attn_func(Q.numpy(), Q, Q), "`q` must be a torch tensor"),
        (lambda: flash_attn_func(Q, Q, Q, 2.0), "`dropout_p` must be a probability"),
        (lambda: flash_attn_func(Q, Q, Q, window_size=3), "`window_size` must be a pair"),
        (lambda: flash_attn.flash_attn_qkvpacked_func(Q), r"`qkv` .* not \(batch, length, 3, heads, dim\)"),
        (lambda: flash_attn_varlen_func(*[Q[0]] * 3, OFFSETS.long(), OFFSETS, 4, 4), "`cu_seqlens_q` .* int64"),
        (lambda: flash_attn_varlen_func(*[Q[0]] * 3, None, None, 4, 4), "`cu_seqlens_q` must be a torch tensor"),
        (lambda: flash_attn_varlen_func(Q, Q, Q, None, None, None, None), "`cu_seqlens_q` must be a torch tensor"),
        (lambda: flash_attn_func(Q, Q, Q, causal="False"), "`causal` must be a Python number or bool, not str"),
        (lambda: flash_attn_func(Q, Q, Q, causal=torch.ones(4, 4)), "`causal` must be a Python number or bool"),
        (lambda: flash_attn_func(Q, Q, Q, window_size=("a", 1)), "`window_size` must be a pair"),
        (lambda: flash_attn_func(*[Q.to("meta")] * 3), "`q` is on the device 'meta'"),
        (lambda: flash_attn.flash_attn_kvpacked_func(Q, (Q, Q)), "`kv` must be a torch tensor"),
        (lambda: flash_attn.flash_attn_kvpacked_func(Q, torch.zeros(1, 4, 2, 2, 8)), "`kv` has the dtype float32"),
        (lambda: flash_attn.flash_attn_qkvpacked_func(torch.zeros(1, 4, 3, 2, 8)), "`qkv` has the dtype float32"),
        (
            lambda: flash_attn.flash_attn_varlen_qkvpacked_func(Q.new_zeros(4, 3, 2, 8), OFFSETS, -4),
            "`max_seqlen` must",
        ),
        (lambda: flash_attn_with_kvcache(Q, Q, Q, cache_seqlens=2.5), "`cache_seqlens` must be an integer"),
        (lambda: backward(torch.zeros(1, 2, 4), Q.repeat(2, 1, 1, 1)), r"`dq` has the shape \(2, 4, 2, 8\)"),
        (lambda: backward(Q.new_zeros(1, 2, 4), None), "`softmax_lse` has the dtype float16"),
        (lambda: bert_padding.pad_input(Q, torch.arange(3), 1, 4), "`indices` .* `hidden_states` has 1 rows"),
        (lambda: bert_padding.unpad_input(Q, None), "`attention_mask` must be a torch tensor"),
        (lambda: bert_padding.unpad_input(Q, torch.ones(1, 4), torch.ones(4)), "`unused_mask` has the shape"),
        (lambda: flash_attn_with_kvcache(Q, Q, Q, Q, Q), "`k` needs `cache_seqlens`"),
        (lambda: flash_attn_with_kvcache(Q, Q, Q, Q, Q, cache_seqlens=1), "`k_cache` has room for only 4"),
        (lambda: bert_padding.unpad_input(Q, torch.ones(4)), r"`attention_mask` .* must be \(1, 4\)"),
    ],
)
def test_a_refusal_has_the_packages_names(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_one_graph_under_torch_compile():
    def model(qkv, offsets):
        mixed = flash_attn.flash_attn_qkvpacked_func(qkv, 0.25, causal=True, window_size=(5, 0)).flatten(0, 1)
        return flash_attn_varlen_func(mixed, mixed, mixed, offsets, offsets, len(mixed), len(mixed))

    graphs = []
    backend = torch._dynamo.lookup_backend("aot_eager")
    compiled = torch.compile(model, backend=lambda *args: graphs.append(args) or backend(*args), fullgraph=True)
    for length in (9, 14, 21):
        qkv, outcomes = random(3, F16, (2, length, 3, 2, 40))[0].requires_grad_(), []
        for function in (compiled, model):
            torch.manual_seed(0)
            result = function(qkv, indices(0, 5, 2 * length))
            outcomes.append([result, *torch.autograd.grad(result.square().sum(), qkv)])
        torch.testing.assert_close(*outcomes, atol=1e-2, rtol=1e-2)
    assert len(graphs) == 2  # the second has the length as a symbol


@pytest.mark.parametrize("heads", [2, 7])
@pytest.mark.parametrize("view", [lambda lse: lse, lambda lse: lse.mT], ids=["as given", "heads last"])
def test_the_passes_apart(heads, view):
    *inputs, d_out = random(4, F16, *[(1, 7, heads, 40)] * 4)
    options, gradients = (0.5, 0.2, True, 4, -1, 0.0, None, False), [torch.empty_like(each) for each in inputs]
    torch.manual_seed(0)
    out, lse, _, state = _wrapped_flash_attn_forward(*inputs, *options)
    _wrapped_flash_attn_backward(d_out, *inputs, out, view(lse), *gradients, *options, state)
    torch.manual_seed(0)
    whole = flash_attn_func(*(each.requires_grad_() for each in inputs), 0.5, 0.2, True, (4, -1))
    assert all(map(torch.equal, (out, *gradients), (whole, *torch.autograd.grad(whole, inputs, d_out))))


def test_the_backward_pass_alone_compiles():
    *inputs, d_out = random(6, F16, *[(1, 7, 2, 40)] * 4)
    options, gradients = (0.0, 0.2, True, -1, -1, 0.0, None, False), [torch.empty_like(each) for each in inputs]
    out, lse, *_ = _wrapped_flash_attn_forward(*inputs, *options)
    compiled = torch.compile(lambda *given: _wrapped_flash_attn_backward(*given), backend="aot_eager", fullgraph=True)  # noqa: PLW0108
    compiled(d_out, *inputs, out, lse, *gradients, *options)
    wanted, _ = reference(*(each.requires_grad_() for each in inputs), scale=0.2, causal=True)
    torch.testing.assert_close(gradients, torch.autograd.grad(wanted, inputs, d_out.double()), atol=4e-3, rtol=4e-3)


def test_padding_goes_and_comes_back():
    states, mask = torch.arange(16.0).view(2, 4, 2).requires_grad_(), torch.tensor([[0, 1, 1, 0], [1, 0, 0, 0]])
    rows, places, offsets, longest, used = bert_padding.unpad_input(states, mask, torch.tensor([[0] * 4, [0, 1, 1, 0]]))
    assert (places.tolist(), offsets.tolist(), longest, used.tolist()) == ([1, 2, 4, 5, 6], [0, 2, 5], 3, [2, 1])
    assert offsets.dtype == used.dtype == torch.int32
    assert rows[:, 0].tolist() == [2, 4, 8, 10, 12]
    padded = bert_padding.pad_input(*bert_padding.unpad_input(states, mask.bool())[:2], 2, 4)
    assert torch.equal(padded, states * mask[..., None])
    assert torch.equal(torch.autograd.grad(padded.sum(), states)[0][..., 0], mask.float())
    _, *found, longest = bert_padding.unpad_input_for_concatenated_sequences(
        states, indices([1, 2, 0, 0], [4, 0, 0, 0])
    )
    assert ([each.tolist() for each in found], longest) == ([[0, 1, 2, 4, 5, 6, 7], [0, 1, 3, 7]], 4)


def test_on_a_gpu():
    cases = [Path(__file__).with_name(name) for name in ("flash_attn_cases.py", "sdpa_cases.py", "owner_cases.py")]
    emulate = ("-m", "flydsl", "emulate", "--arch", "gfx1201", "--sanitize")
    done = stand_in.python(*emulate, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", *cases)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout
