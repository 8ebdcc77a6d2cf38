"""Random numbers against NumPy's Philox, and against what upstream 0.5.0 gave for the same arguments."""

import math

import numpy as np
import pytest

import flydsl.expr as fx
from support.lanewise import evaluate, traced

THREADS = 1024
# The arguments of randint, and upstream's result.
UPSTREAM = [
    ((1, 2), 1062581232),
    ((-1, -1), 3260445406),
    ((1, 2**40), 1269993380),
    ((1, fx.Int8(-1)), 7932735),
    ((2**63 + 5, 2), 1706402395),
    ((1, 2, 7), 3866927261),
]
UPSTREAM_RAND4X_1_2 = [0.49480292960531247, 0.8869995070580965, 0.5737406370482722, 0.15682333659199488]


def test_the_numbers_are_upstreams_whether_folded_or_run(run):
    def body(zero):
        def unknown(number):
            return fx.as_numeric(number) + fx.as_numeric(number).dtype(zero)

        words = [fx.random.randint(unknown(seed), unknown(offset), *rest) for (seed, offset, *rest), _ in UPSTREAM]
        return {"words": words, "uniform": fx.random.rand4x(zero + 1, zero + 2)}

    got = evaluate(run, body, np.int32([0]))
    assert got["words"][0].tolist() == [word for _, word in UPSTREAM]
    assert [int(fx.random.randint(*arguments)) for arguments, _ in UPSTREAM] == [word for _, word in UPSTREAM]
    np.testing.assert_allclose(got["uniform"][0], UPSTREAM_RAND4X_1_2, rtol=2**-23)
    assert [float(each) for each in fx.random.rand4x(1, 2)] == got["uniform"][0].tolist()


def test_wide_words_are_those_of_numpys_philox(run):
    seeds = np.random.default_rng(1).integers(0, 2**64, 32, np.uint64)
    got = evaluate(run, lambda seed: {"words": fx.random.universal.philox(seed, fx.Uint64(6), 7, 8, 9)}, seeds)
    # NumPy steps its counter before it draws.
    expected = [np.random.Philox(counter=[5, 7, 8, 9], key=int(seed)).random_raw(4) for seed in seeds]
    np.testing.assert_array_equal(got["words"], expected)


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
def test_distributions(run, arch):
    def body(offset):
        single = [fx.random.rand(5, offset), fx.random.randn(5, offset)]
        return {"uniform": fx.random.rand4x(5, offset), "normal": fx.random.randn4x(5, offset), "single": single}

    got = evaluate(run, body, np.arange(THREADS, dtype=np.int32), arch=arch)
    uniform, normal = got["uniform"].astype(np.float64), got["normal"]
    np.testing.assert_array_equal(got["single"], np.stack([uniform[:, 0], normal[:, 0]], axis=1))
    points = np.sqrt(-2 * np.log(uniform[:, ::2])) * np.exp(2j * np.pi * uniform[:, 1::2])
    np.testing.assert_allclose(normal, points.view(np.float64), atol=1e-5)
    # Kolmogorov and Smirnov's test, at the level of 1%.
    for levels in (uniform, (1 + np.vectorize(math.erf)(normal / math.sqrt(2))) / 2):
        assert abs(np.sort(levels.ravel()) - np.linspace(0, 1, levels.size)).max() < 1.63 / math.sqrt(levels.size)


@pytest.mark.parametrize("word", [fx.Uint32, fx.Uint64])
def test_a_uniform_number_is_never_one(word):
    top = 2 ** (word.width - 1)
    ends = [float(fx.random.universal.uint_to_uniform_float(word(each))) for each in (0, top - 1, top, 2 * top - 1)]
    assert ends[0] == ends[3] == 0
    assert 0.999999 < ends[1] == ends[2] < 1


def test_a_float_is_no_seed():
    with pytest.raises(TypeError, match="seed must be an integer"):
        traced(lambda array: fx.random.rand(0.5, array[0]))
