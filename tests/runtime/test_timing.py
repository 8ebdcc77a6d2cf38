"""The timing model, judged by arithmetic on the cards' published rates. docs/timing.md has its real error."""

import asyncio
import contextvars
import inspect
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import kernels, runtime
from flydsl.autotune import Config, autotune
from flydsl.runtime import native
from flydsl.runtime.timing import EstimateError, estimate
from flydsl.targets.cards import CARDS, get_card
from support import stand_in

XTX, XT = "RX 7900 XTX", "RX 9070 XT"
BLOCK = 256


@flyc.kernel
def gather_kernel(x: fx.Tensor, y: fx.Tensor, step: fx.Constexpr):
    at = fx.block_idx.x * BLOCK + fx.thread_idx.x
    value = x[at * step]
    y[at] = value + 1


@flyc.jit
def gather(x: fx.Tensor, y: fx.Tensor, step: fx.Constexpr = 1):
    gather_kernel(x, y, step).launch(grid=y.shape.unpack() // BLOCK, block=BLOCK)


def gathering(card, size, step=1):
    with estimate(card) as launches:
        gather(np.zeros(size * step, np.float32), np.zeros(size, np.float32), step)
    (launch,) = launches
    return launch


@pytest.mark.parametrize(("card", "gigabytes"), [(XTX, 960), (XT, 640), ("Radeon 8060S", 256), ("RX 6800 XT", 512)])
def test_a_large_copy_takes_about_what_its_bytes_do(card, gigabytes):
    launch = gathering(card, 2**25)
    assert (launch.bottleneck, launch.bytes_from) == ("VRAM", "VRAM")
    assert launch.bytes == pytest.approx(2**28, rel=0.02)
    assert 1 < launch.microseconds / (2**28 / gigabytes / 1000) < 1.5
    assert 0.7 < launch.roofline_share <= 1


def test_a_whole_line_is_fetched_for_one_element():
    launch = gathering(XT, 2**20, step=32)
    assert launch.bytes == pytest.approx((128 + 4) * 2**20, rel=0.02)
    assert launch.microseconds > 10 * gathering(XT, 2**20).microseconds


@pytest.mark.parametrize("card", CARDS)
def test_a_tiny_launch_costs_its_launch(card):
    launch = gathering(card, BLOCK)
    assert launch.bottleneck == "launch"
    assert 2 < launch.microseconds < 8
    assert ("unvalidated" in str(launch)) == (not CARDS[card].is_validated)


@pytest.mark.parametrize(("card", "teraflops"), [(XTX, 122.9), (XT, 194.6), ("MI300X", 1307.4)])
def test_a_large_product_counts_its_flops_and_stays_under_the_peak(card, teraflops):
    a, out = np.zeros((4096, 1024), np.float16), np.zeros((4096, 4096), np.float16)
    with estimate(card) as launches:
        kernels.matmul(a, a.T, out=out)
    (launch,) = launches
    assert launch.flops == pytest.approx(2 * 4096 * 4096 * 1024, rel=0.01)
    assert launch.peak_flops == pytest.approx(teraflops * 1e12, rel=0.01)
    assert 0.3 < launch.roofline_share < 1


@pytest.mark.parametrize(("card", "kind"), [(XTX, "small"), ("Radeon 780M", "wide")])
def test_a_product_is_tiled_for_the_size_of_the_card(card, kind):
    a = np.zeros((768, 768), np.float16)
    with estimate(card):
        assert kernels.describe(kernels.matmul, a, a).variant == f"matmul_f16_{kind}_nn"


@pytest.mark.parametrize("card", ["RX 6800 XT", XTX])
def test_a_deep_product_of_few_tiles_is_split(card):
    """On RDNA 2 the small tile is no smaller than the wide one."""
    a = np.zeros((128, 4096), np.float16)
    with estimate(card):
        assert kernels.describe(kernels.matmul, a, a.T).launches == 2


def test_causal_attention_is_about_half_the_work():
    """Its blocks differ, so the sample must be a fair one."""
    q = np.zeros((1, 16, 4096, 64), np.float16)
    with estimate(XT) as launches:
        for causal in (False, True):
            kernels.attention(q, q, q, causal)
    assert 0.48 < launches[1].flops / launches[0].flops < 0.55
    assert 0.48 < launches[1].microseconds / launches[0].microseconds < 0.65


@flyc.kernel
def rereading_kernel(x: fx.Tensor, y: fx.Tensor, period: fx.Int32, repeats: fx.Int32):
    part, total = fx.block_idx.x // repeats % period, fx.Float32(0)
    for row in range(8):
        total += x[(part * 8 + row) * BLOCK + fx.thread_idx.x]
    y[fx.thread_idx.x] = total


@flyc.jit
def rereading(x: fx.Tensor, y: fx.Tensor, parts: fx.Int32, repeats: fx.Int32):
    rereading_kernel(x, y, parts, repeats).launch(grid=4 * parts, block=BLOCK)


def test_the_order_of_blocks_decides_what_the_caches_keep():
    """Four blocks read each part of 256 MiB: one after the other, or a whole array apart."""
    x, y = np.zeros(2**26, np.float32), np.zeros(BLOCK, np.float32)
    with estimate(XT) as launches:
        rereading(x, y, 2**15, 4)
        rereading(x, y, 2**15, 1)
    assert 2.5 < launches[1].microseconds / launches[0].microseconds < 4.5


@flyc.kernel
def banks_kernel(y: fx.Tensor, step: fx.Int32):
    lds = fx.SharedAllocator().allocate(fx.Array[fx.Int32, 2048, 16]).peek().ptr
    total = y[fx.thread_idx.x]
    (lds + fx.thread_idx.x).store(total)
    fx.gpu.barrier()
    for turn in range(y[0], 512):
        total += (lds + (fx.thread_idx.x * step + turn) % 2048).load()
    y[fx.thread_idx.x] = total


@flyc.jit
def banks(y: fx.Tensor, step: fx.Int32):
    banks_kernel(y, step).launch(grid=1024, block=BLOCK)


def test_bank_conflicts_make_lds_the_bottleneck():
    with estimate(XTX) as launches:
        for step in (1, 32):
            banks(np.zeros(BLOCK, np.int32), step)
    assert launches[1].bottleneck == "LDS"
    assert launches[1].busy["LDS"] * launches[1].microseconds == pytest.approx(
        32 * launches[0].busy["LDS"] * launches[0].microseconds, rel=0.1
    )


@pytest.mark.parametrize("finish", [False, True])
def test_a_launch_leaves_memory_alone_unless_it_is_finished(finish):
    x = np.arange(64 * BLOCK, dtype=np.float32)
    with estimate(XT, finish=finish) as launches:
        gather(x, x)
        assert len(launches) == 1
    assert np.array_equal(x, np.arange(x.size) + finish)
    gather(x, x)
    assert (x[0], len(launches)) == (1 + finish, 1)


def test_an_inner_block_keeps_its_own_launches():
    x = np.zeros(BLOCK, np.float32)
    with estimate(XT) as outer:
        with estimate(XTX) as inner:
            gather(x, x)
        gather(x, x)
    assert [[each.card.name for each in launches] for launches in (outer, inner)] == [[XT], [XTX]]
    assert not x.any()


def is_computed():
    x = np.zeros(BLOCK, np.float32)
    gather(x, x)
    return bool(x.all())


def test_a_worker_estimates_only_the_job_that_got_the_context():
    with ThreadPoolExecutor(1) as pool:
        with estimate(XT) as launches:
            assert not pool.submit(contextvars.copy_context().run, is_computed).result()  # as asyncio.to_thread does
            assert pool.submit(is_computed).result()
        assert pool.submit(is_computed).result()
    assert len(launches) == 1


def test_a_context_that_outlives_its_block_is_not_in_it():
    with estimate(XT) as launches:
        context = contextvars.copy_context()
    assert (context.run(is_computed), is_computed(), launches) == (True, True, [])


def test_tasks_on_one_thread_keep_apart():
    async def inside(card):
        with estimate(card) as launches:
            await asyncio.sleep(0)
            return is_computed(), [each.card.name for each in launches]

    async def outside():
        return is_computed()

    async def together():
        return await asyncio.gather(inside(XT), inside(XTX), outside())

    assert asyncio.run(together()) == [(False, [XT]), (False, [XTX]), True]
    assert is_computed()


def test_a_fault_is_not_blamed_on_the_next_launch():
    with estimate(XT, finish=True) as launches:
        with pytest.raises(runtime.DeviceError):
            banks(np.zeros(1, np.int32), 1)
        assert is_computed()
    assert len(launches) == 1


def test_the_worst_stall_is_the_line_that_loads():
    launch = gathering(XT, 2**20, step=32)
    file, line = launch.stalls[0].place
    assert (file, inspect.getsource(inspect.getmodule(gathering)).splitlines()[line - 1]) == (
        __file__,
        "    value = x[at * step]",
    )
    assert sum(stall.share for stall in launch.stalls) == pytest.approx(1)
    assert re.search(rf"estimate +[\d.]+ us\n.*stalls +\d+% at .*test_timing.py:{line}", str(launch), re.DOTALL)


def test_an_estimate_can_be_pickled_with_its_lines():
    launch = gathering(XT, 2**20, step=32)
    copied = pickle.loads(pickle.dumps(launch))
    assert copied.stalls[0].place[0] == __file__
    assert (copied, copied.stalls, str(copied), copied.svg()) == (launch, launch.stalls, str(launch), launch.svg())


def test_the_picture_has_the_launch_under_the_roof():
    picture = ElementTree.fromstring(gathering(XT, 2**25)._repr_svg_())
    dot, roof = picture.find("{*}circle"), picture.find("{*}path[@stroke-width]")
    left, bottom, ridge, top, _ = map(float, re.findall(r"[\d.]+", roof.get("d")))
    x, y = float(dot.get("cx")), float(dot.get("cy"))
    assert left < x < ridge
    assert 0 <= y - np.interp(x, (left, ridge), (bottom, top)) < 10
    assert "an estimate for the RX 9070 XT" in "".join(picture.itertext())


@flyc.kernel
def chained_kernel(flags: fx.Tensor):
    if fx.thread_idx.x == 0:
        while fx.atomic_add(fx.get_iter(flags) + fx.block_idx.x, 0) == 0:
            pass
        fx.atomic_add(fx.get_iter(flags) + fx.block_idx.x + 1, 1)


@flyc.jit
def chained(flags: fx.Tensor, blocks: fx.Int32):
    chained_kernel(flags).launch(grid=blocks, block=64)


@pytest.mark.parametrize("blocks", [4, 1000])
def test_blocks_that_wait_for_each_other_have_no_estimate(blocks):
    flags = np.eye(1, blocks + 1, dtype=np.int32)[0]
    with estimate(XT) as launches, pytest.raises(EstimateError, match=r"chained_kernel.*cannot be sampled.* wait"):
        chained(flags, blocks)
    assert (launches, flags.sum()) == ([], 1)


def test_code_for_another_chip_has_no_estimate():
    x = np.zeros(BLOCK, np.float32)
    with estimate(XT), runtime.emulate("gfx942"), pytest.raises(EstimateError, match=r"for gfx942.* is a gfx1201"):
        gather(x, x)


@pytest.mark.parametrize("name", ["rx9070xt", " AMD Radeon RX 9070 XT", "9070-XT", "AMD Radeon™ RX 9070 XT"])
def test_a_card_is_known_however_it_is_typed(name):
    assert get_card(name).name == XT


@pytest.mark.parametrize("name", ["RX 9070", "gfx1201", "", None])
def test_an_unknown_card_lists_the_known_ones(name):
    with pytest.raises(ValueError, match=r"unknown card .*RX 7900 XTX.*MI300X"), estimate(name):
        pass


def test_the_autotuner_ranks_by_estimate_and_keeps_that_apart(tmp_path, monkeypatch, capsys):
    """The two execute the same instructions."""
    monkeypatch.setenv("FLYDSL_AUTOTUNE_CACHE_DIR", str(tmp_path))
    tuned = autotune([Config(step=32), Config(step=2)], key=["y"])(gather)
    x, y = np.zeros(2**19, np.float32), np.zeros(2**14, np.float32)
    with estimate(XT) as launches:
        assert tuned.resolve_config(x, y).kwargs == {"step": 2}
    assert not launches
    assert "ms, an estimate" in capsys.readouterr().err
    assert "estimate for RX 9070 XT" in next(tmp_path.iterdir()).read_text(encoding="utf-8")
    with runtime.emulate("gfx1201"):
        tuned.resolve_config(x, y)
    assert "counted cost" in capsys.readouterr().err


def test_a_candidates_launches_run_whole_if_the_callers_do(tmp_path, monkeypatch):
    monkeypatch.setenv("FLYDSL_AUTOTUNE_CACHE_DIR", str(tmp_path))
    computed = []

    def candidate(x, step):
        computed.append(is_computed())

    def search():
        autotune([Config(step=len(computed)), Config(step=-1)], key=["x"])(candidate).resolve_config(np.zeros(1))

    for finish in (False, True):
        with estimate(XT, finish=finish):
            search()
    monkeypatch.setenv("FLYDSL_ESTIMATE", XT)
    search()
    assert computed == [False] * 2 + [True] * 4


def test_the_variable_alone_chooses_the_cards_chip(monkeypatch, capsys):
    monkeypatch.setenv("FLYDSL_ESTIMATE", "9060 xt")
    assert is_computed()
    assert re.search(r"on the RX 9060 XT.*\n +estimate", capsys.readouterr().err)


PROGRAM = """
import numpy as np
from runtime.test_timing import chained, gather
x = np.zeros(512, np.float32)
gather(x, x)
flags = np.eye(1, 5, dtype=np.int32)[0]
chained(flags, 4)
print(x.sum(), flags.sum())
"""


def test_the_command_runs_a_program_whole(pytestconfig):
    command = ("-m", "flydsl", "emulate", "--estimate", "7900 xtx")
    done = stand_in.python(*command, "-c", PROGRAM, cwd=pytestconfig.rootpath / "tests")
    assert done.stdout.split() == ["512.0", "5"], done.stderr
    assert re.search(r"gather_kernel\w* on the RX 7900 XTX.*\n +estimate +[\d.]+ us", done.stderr)
    assert "there is no estimate for `chained_kernel" in done.stderr
    assert "is a gfx1100, not gfx942" in stand_in.python(*command, "--arch", "gfx942", "-c", "").stderr


def test_an_owner_gets_times_beside_estimates(pytestconfig):
    """The emulator stands in for the GPU."""
    gpu = {"FLYDSL_HIP_LIBRARY": native.library_path("emulator"), "FLYDSL_EMULATOR_DEVICES": "gfx1201"}
    done = stand_in.python(pytestconfig.rootpath / "tasks/gpu_times.py", "--size", "16", "--card", XT, **gpu)
    rows = re.findall(r"^(\w+) .*\) +([\d,.]+) +([\d.]+) +[\d.]+ +\w", done.stdout, re.MULTILINE)
    assert [name for name, _, _ in rows] == ["matmul"] * 3 + ["attention"] * 3 + ["softmax"], done.stderr
    assert all(3 < float(estimated) < 30 for _, _, estimated in rows)


def test_importing_flydsl_loads_neither_the_model_nor_the_cards():
    code = """
        import flydsl.compiler, flydsl.kernels, flydsl.runtime
        answer = [name for name in sys.modules if name in ("flydsl.runtime.timing", "flydsl.targets.cards")]
        answer.append(flydsl.runtime.timing.estimate.__name__)
    """
    assert stand_in.evaluate(code, FLYDSL_RUNTIME_RUN_ONLY=1) == ["estimate"]
