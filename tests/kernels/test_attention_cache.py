"""Attention on a cache of keys and values, against torch in float64, with the sanitizer on."""

import pytest

from flydsl import kernels, runtime
from flydsl.runtime.profile import profile
from support.references import TESTED_TARGETS

torch = pytest.importorskip("torch")
from support.attention import assert_near, dense, indices, packed, random, turned  # noqa: E402

F16 = torch.float16
DECODING = {"causal": True, "align": "bottom_right"}


def assert_attends(results, q, sequences, **options):
    """`sequences` has the keys and the values of each, as (heads, length, dim)."""
    wanted = [dense(q[at, None], k[None], v[None], **options) for at, (k, v) in enumerate(sequences)]
    for got, parts in zip(results, zip(*wanted, strict=True), strict=True):
        assert_near(got, torch.cat(parts), q.dtype)


def sequences_of(lengths, dim=64, dtype=F16):
    return [random(length, dtype, *[(2, length, dim)] * 2) for length in lengths]


def plain_cache(sequences, slots, starts, room=200):
    caches = torch.full((2, max(slots) + 2, 2, room, sequences[0][0].shape[-1]), torch.nan, dtype=sequences[0][0].dtype)
    for sequence, slot, start in zip(sequences, slots, starts, strict=True):
        caches[:, slot, :, start : start + sequence[0].shape[1]] = torch.stack(sequence)
    return caches


def paged_cache(sequences, size, room=200):
    count = -(-room // size)
    rows = plain_cache(sequences, range(len(sequences)), [0] * len(sequences), count * size)[:, : len(sequences)]
    pages = torch.randperm(len(sequences) * count, generator=torch.Generator().manual_seed(0))
    caches = rows.unflatten(3, (count, size)).transpose(2, 3).flatten(1, 2)[:, pages.argsort()]
    return caches, pages.view(-1, count).int()


@pytest.mark.parametrize("splits", [None, 1, 3, 50])
@pytest.mark.parametrize(
    ("queries", "options"), [(1, DECODING), (5, DECODING | {"window": (40, 0)}), (35, {})], ids=str
)
def test_a_plain_cache(queries, options, splits):
    sequences, (q,) = sequences_of([150, 0, 3]), random(0, F16, (3, 6, queries, 64))
    tables = {"slots": indices(3, 0, 1), "starts": indices(7, 9, 0), "lengths": indices(157, 9, 3)}
    k, v = plain_cache(sequences, [3, 0, 1], [7, 9, 0])
    results = kernels.attention(q, k, v, **tables, **options, splits=splits, return_lse=True)
    assert_attends(results, q, sequences, **options)


@pytest.mark.parametrize("size", [1, 16, 24, 256])
def test_a_paged_cache(size):
    sequences, (q,) = sequences_of([150, 33]), random(0, F16, (2, 4, 3, 64))
    (k, v), pages = paged_cache(sequences, size)
    pages[1, -(-33 // size) :] = -1
    results = kernels.attention(q, k, v, pages=pages, lengths=indices(150, 33), **DECODING, splits=2, return_lse=True)
    assert_attends(results, q, sequences, **DECODING)


def test_packed_queries_on_a_paged_cache():
    sequences, (q,) = sequences_of([150, 33]), random(0, F16, (40, 4, 64))
    (k, v), pages = paged_cache(sequences, 32)
    offsets = {"offsets_q": indices(0, 39, 40), "offsets_k": indices(0, 150, 183)}
    keys, values = (torch.cat(each, 1).transpose(0, 1) for each in zip(*sequences, strict=True))
    result = kernels.attention(q, k, v, pages=pages, **offsets, **DECODING)
    assert_near(result, packed(q, keys, values, **offsets, **DECODING)[0], F16)


def append_and_check(is_paged, dim, pairs, interleaved, causal, dtype=F16, table=F16):
    sequences, options = sequences_of([62, 0], dim, dtype), {"causal": causal, "align": "bottom_right"}
    q, new_k, new_v, angles = random(1, dtype, (2, 4, 3, dim), *[(2, 2, 3, dim)] * 2, (256, pairs))
    cos, sin = angles.cos().to(table), angles.sin().to(table)

    def at(start, x, step=1):
        positions = start + step * torch.arange(3)
        return turned(x, cos[positions], sin[positions], interleaved).to(dtype)

    def cache_of(sequences):
        return paged_cache(sequences, 32) if is_paged else (plain_cache(sequences, [0, 1], [0, 0])[:, :2], None)

    grown = [
        [torch.cat([k, at(k.shape[1], new_k[each])], 1), torch.cat([v, new_v[each]], 1)]
        for each, (k, v) in enumerate(sequences)
    ]
    caches, pages = cache_of(sequences)
    rotary = {"cos": cos, "sin": sin, "interleaved": interleaved} if pairs else {}
    new = {"new_k": new_k, "new_v": new_v, "lengths": indices(62, 0), "pages": pages}
    results = kernels.attention(q, *caches, **new, **rotary, **options, splits=2, return_lse=True)
    torch.testing.assert_close(caches, cache_of(grown)[0], equal_nan=True)
    assert_attends(results, torch.stack([at(62, q[0], causal), at(0, q[1], causal)]), grown, **options)


@pytest.mark.parametrize("is_paged", [False, True])
@pytest.mark.parametrize(
    ("dim", "pairs", "interleaved", "causal"), [(64, 0, False, True), (64, 32, False, True), (59, 8, True, False)]
)
def test_appending(is_paged, dim, pairs, interleaved, causal):
    append_and_check(is_paged, dim, pairs, interleaved, causal)


@pytest.mark.parametrize(("turn", "arch"), [*enumerate(TESTED_TARGETS)])
def test_decoding_on_each_family(turn, arch):
    dtype = (F16, torch.bfloat16)[turn % 2]
    with runtime.emulate(arch):
        append_and_check(True, 59, 16, False, True, dtype, (dtype, torch.float32)[turn // 2 % 2])


def test_a_length_that_the_host_knows():
    sequences, (q, new) = sequences_of([20]), random(0, F16, (1, 2, 1, 64), (1, 2, 1, 64))
    k, v = plain_cache(sequences, [0], [0])[:, :1]
    results = kernels.attention(q, k, v, lengths=20, new_k=new, new_v=new, return_lse=True)
    assert_attends(results, q, [[torch.cat([each, new[0]], 1) for each in sequences[0]]])


def test_a_group_reads_its_cache_once_and_many_blocks_share_it():
    k, work = random(0, F16, (1, 1, 2048, 64))[0], []
    for heads in (1, 8):
        with profile() as launches:
            kernels.attention(k[:, :, :heads].transpose(1, 2), k, k)
        work.append(launches[0])
    assert work[0].instructions["matrix"] == work[1].instructions["matrix"]
    assert work[1].global_bytes_read < 1.1 * 2 * k.nbytes
    assert work[1].grid == (8, 1, 1)


WRONG = [-1, -(2**31), 2**31 - 1, 1000]


@pytest.mark.parametrize("name", ["lengths", "starts", "slots", "pages"])
def test_wrong_tables_reach_nothing_outside(name):
    """The sanitizer judges the accesses. The one sequence whose entries are right must not suffer."""
    q, new, k, v, angles = random(0, F16, *[(5, 1, 2, 64)] * 2, *[(5, 1, 32, 64)] * 2, (32, 8))
    tables = {"lengths": indices(*[9] * 5), name: indices(9 * (name == "lengths"), *WRONG)}
    tables[name] = tables[name][:, None] if name == "pages" else tables[name]
    cos, sin = torch.ones_like(angles), torch.zeros_like(angles)
    results = kernels.attention(q, k, v, new_k=new, new_v=new, cos=cos, sin=sin, **tables, return_lse=True)
    assert_attends([each[:1] for each in results], q[:1], [(k[0, :, :11], v[0, :, :11])])
    assert torch.equal(k[0, :, 9:11], new[0])


def test_a_cache_has_no_gradient():
    (q,) = random(0, F16, (1, 1, 4, 64))
    with pytest.raises(RuntimeError, match="on a cache, as with `lengths`, has no gradient"):
        kernels.attention(q.requires_grad_(), q, q, lengths=indices(3)).sum().backward()
