"""`flydsl.autotune`, on the emulator and on a GPU that the emulator plays."""

import contextlib
import json
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import flydsl
import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime, toolchain
from flydsl.autotune import Config, autotune, do_bench
from flydsl.compiler.kernel_function import CompilationContext
from flydsl.runtime import devices, native

SLOW, FAST, BROKEN = Config(WIDTH=1), Config(WIDTH=64), Config(WIDTH=4096)


@flyc.kernel
def increment_kernel(x: fx.Tensor, WIDTH: fx.Constexpr[int]):
    i = fx.block_idx.x * WIDTH + fx.thread_idx.x
    x[i] = x[i] + 1


@flyc.jit
def increment(x: fx.Tensor, n: fx.Int32, WIDTH: fx.Constexpr[int]):
    increment_kernel(x, WIDTH).launch(grid=n // WIDTH, block=WIDTH)


@pytest.fixture(autouse=True)
def winners(tmp_path, monkeypatch):
    monkeypatch.setenv("FLYDSL_AUTOTUNE_CACHE_DIR", str(tmp_path / "winners"))
    for name in ("FLYDSL_AUTOTUNE", "FLYDSL_AUTOTUNE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "winners"


@pytest.fixture
def gpu(use_hip):
    return use_hip(native.installed_library("emulator"))[0]


def tuned(configs=(SLOW, FAST), **options):
    return flydsl.autotune(configs, key=["n"], **{"restore_value": ["x"], "warmup": 1, "rep": 3, **options})(increment)


def searches(capsys):
    return capsys.readouterr().err.count("tuning increment")


def test_the_emulator_ranks_by_counted_cost_and_skips_what_fails(capsys):
    tuner, x = tuned([SLOW, BROKEN, FAST]), np.arange(128)
    tuner(x, 128)
    said = capsys.readouterr().err
    assert x.tolist() == list(range(1, 129)) and tuner.resolve_config(x, 128) is FAST
    assert "ranks by counted cost" in said and "compiling [" in said and "3/3" in said
    assert "skipped Config(WIDTH=4096): ValueError" in said and "A block has from 1 to 1024" in said


def test_if_all_fail_each_reason_is_given():
    with pytest.raises(RuntimeError, match=r"(?s)every Config of increment failed.*4096 threads.*unexpected keyword"):
        tuned([BROKEN, Config(WIDTH=1, TYPO=1)])(np.zeros(64), 64)


def test_candidates_compile_side_by_side(monkeypatch, own_cache):
    meeting, compile_module = threading.Barrier(2, timeout=60), toolchain.compile_module
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr(toolchain, "compile_module", lambda *a, **k: (meeting.wait(), compile_module(*a, **k))[1])
    assert tuned([Config(WIDTH=2), Config(WIDTH=4)]).resolve_config(np.zeros(8), 8).kwargs == {"WIDTH": 4}
    assert not meeting.broken


def test_a_winner_is_kept_for_its_key_and_for_later_processes(capsys, winners):
    x = np.zeros(128)
    for array, n, expected in [(x, 64, 1), (x, 64, 0), (x, 128, 1), (x[::2], 64, 1), (np.zeros(64, np.int8), 64, 1)]:
        assert (tuned().resolve_config(array, n), searches(capsys)) == (FAST, expected)
    assert (tuned([FAST, SLOW]).resolve_config(x, 64), searches(capsys)) == (FAST, 1)
    for path in winners.iterdir():
        path.write_text('{"[": 0, "[]": 7, "3": {"A": 1}}', encoding="utf-8")
    assert (tuned().resolve_config(x, 64), searches(capsys)) == (FAST, 1)


@pytest.mark.parametrize("configs", [[SLOW, FAST], lambda x, n: [SLOW, FAST]])
def test_no_flipped_bit_changes_a_stored_winner(winners, configs):
    tuned(configs).resolve_config(np.zeros(64), 64)
    (path,) = winners.iterdir()
    good, expected = path.read_bytes(), repr(tuned(configs).cache)
    assert "WIDTH=64" in expected
    for at in range(len(good)):
        path.write_bytes(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
        assert repr(tuned(configs).cache) in ("{}", expected)


def test_winners_without_a_checksum_still_count(capsys, winners):
    def choice():
        return tuned(lambda x, n: [SLOW, FAST]).resolve_config(np.zeros(64), 64).kwargs, searches(capsys)

    assert choice() == ({"WIDTH": 64}, 1)
    (path,) = winners.iterdir()
    (key,) = json.loads(path.read_text(encoding="utf-8")).keys() - {"checksum"}
    for stored, expected in (({"WIDTH": 2}, ({"WIDTH": 2}, 0)), ({"WIDTI": 2}, ({"WIDTH": 64}, 1))):
        path.write_text(json.dumps({key: stored}), encoding="utf-8")
        assert choice() == expected


def test_a_gpu_is_timed_with_events_and_never_takes_the_emulators_winner(gpu, capsys, monkeypatch):
    with runtime.emulate(gpu.arch):
        assert tuned().resolve_config(np.zeros(64, np.float32), 64) is FAST
    capsys.readouterr()
    times = iter([3, 1, 2, 9, 4, 5])
    monkeypatch.setattr(runtime.Event, "elapsed_time", lambda start, end: next(times))
    x = runtime.DeviceArray.from_numpy(np.full(64, 5, np.float32), gpu)
    tuned()(x, 64)
    assert "chose Config(WIDTH=1), at 2 ms" in capsys.readouterr().err and x.numpy().tolist() == [6] * 64
    assert [tuned().resolve_config(each, 64) for each in (x, x.numpy())] == [SLOW, FAST] and not searches(capsys)


def test_do_bench(gpu):
    x = runtime.DeviceArray(64, np.float32, gpu)
    low, high = do_bench(lambda: increment(x, 64, 64), warmup=2, rep=3, quantiles=[0, 1])
    assert 0 <= low <= high and x.numpy()[0] == 5 and devices.resolve(None) is gpu


@pytest.mark.parametrize("kind", ["numpy", "torch"])
def test_reset_to_zero_comes_before_every_run(kind):
    tuner, x = tuned(reset_to_zero=["x"], restore_value=None), pytest.importorskip(kind).ones(64)
    for _ in range(2):
        tuner(x, 64)
        assert x.tolist() == [1] * 64


def test_hooks_and_hints():
    log = []

    @contextlib.contextmanager
    def validate(named):
        yield
        assert named["size"] != 3, "wrong result"

    def function(n, size):
        log.append((size, CompilationContext.get_compile_hints()))
        return size

    tuner = autotune(
        lambda n: [Config(size=1, waves_per_eu=2, pre_hook=log.append), *(Config(size=n + i) for i in (1, 2, 3))],
        prune_configs_by=lambda configs, named: [each for each in configs if each.kwargs["size"] < 4 * named["n"]],
        pre_hook=lambda kwargs: log.append("before"),
        post_hook=lambda kwargs: log.append("after"),
        validate_hook=validate,
        do_bench=lambda call, warmup, rep: 1.0,
        select_config=lambda results: results[-1],
    )(function)
    assert tuner(1) == 2
    assert log[:4] == [{"size": 1}, "before", (1, {"waves_per_eu": 2}), "after"]
    assert [each[0] for each in log if isinstance(each, tuple)] == [1, 2, 3, 2]


def test_default_forced_search_and_shipping(monkeypatch, tmp_path, capsys):
    def choice():
        tuner = tuned(default=lambda x, n: Config(WIDTH=2), artifact_name="increment")
        return tuner.resolve_config(np.zeros(64), 64).kwargs["WIDTH"], searches(capsys)

    monkeypatch.setenv("FLYDSL_AUTOTUNE_CONFIG_DIR", str(tmp_path / "shipped"))
    assert choice() == (2, 0)
    with monkeypatch.context() as patch:
        patch.setenv("FLYDSL_AUTOTUNE", "1")
        assert choice() == choice() == (64, 1)
        with pytest.raises(ValueError, match="pre_hook"):
            tuned([Config(WIDTH=64, pre_hook=id)], artifact_name="hooked")(np.zeros(64), 64)
        capsys.readouterr()
    monkeypatch.setenv("FLYDSL_AUTOTUNE_CACHE_DIR", str(tmp_path / "another machine"))
    assert choice() == (64, 0)
    (path,) = (tmp_path / "shipped").iterdir()
    good = json.loads(path.read_text(encoding="utf-8"))
    assert good["identity"]["device"]["name"] == "emulator"


def test_a_tensor_is_zeroed_on_the_stream_of_the_call(gpu, monkeypatch):
    current, zeroed = ["the caller's"], []

    @contextlib.contextmanager
    def on_stream(stream):
        current.append(stream)
        yield
        current.pop()

    names = {"ExternalStream": lambda handle, _: handle, "default_stream": lambda _: "the default"}
    cuda = SimpleNamespace(is_available=lambda: True, stream=on_stream, **names)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    total = SimpleNamespace(zero_=lambda: zeroed.append(current[-1]))

    def plain(x, total, stream=None):
        pass

    def launcher(x, total, stream=None):
        pass

    launcher.build_for = increment.build_for
    x, stream = runtime.DeviceArray(1, np.int32, gpu), runtime.Stream(gpu)
    for function in (launcher, plain):
        tuner = autotune([], default=lambda *_, **__: Config(), reset_to_zero=["total"])(function)
        for each in (stream, 2, None):
            tuner(x, total, stream=each)
    assert zeroed == [stream.handle, "the default", "the default", stream.handle, "the default", "the caller's"]


@pytest.fixture
def edited(monkeypatch, tmp_path):
    """`edited(change)` ships WIDTH=64, changes the file's text, and gives what another machine takes, twice."""
    x = np.zeros(64)
    monkeypatch.setenv("FLYDSL_AUTOTUNE_CONFIG_DIR", str(tmp_path / "shipped"))
    with monkeypatch.context() as patch:
        patch.setenv("FLYDSL_AUTOTUNE", "1")
        tuned([FAST], artifact_name="increment").resolve_config(x, 64)
    (path,) = (tmp_path / "shipped").iterdir()
    good = path.read_text(encoding="utf-8")

    def choose(old, new, encoding="utf-8"):
        assert old in good
        path.write_text(good.replace(old, new), encoding=encoding, newline="")
        tuner = tuned(lambda x, n: [], default=lambda x, n: Config(WIDTH=2), artifact_name="increment")
        (choice,) = {repr(tuner.resolve_config(x, 64)) for _ in range(2)}
        return choice

    return choose


def test_an_edited_file_is_used(edited):
    for change in (
        ("\n", "\r\n", "utf-8-sig"),
        ("\n", "\r\n", "utf-16"),
        ("64", "64.0"),
        ('"version"', '"note": "from Zoë", "version"'),
    ):
        assert edited(*change) == "Config(WIDTH=64)"
    assert edited('"WIDTH"', '"maxnreg": 96.0, "WIDTH"') == "Config(WIDTH=64, maxnreg=96)"


def test_an_edited_file_that_cannot_be_used_says_why(edited):
    width = '"WIDTH": 64'
    for old, new, cause in (
        (width, f"{width},", r"cannot be read as JSON: .* line [34]"),
        (width, '"WIDTH": "64"', '"WIDTH" is "64", not a whole number'),
        (width, '"WIDTH": 64.5', '"WIDTH" is 64.5'),
        (width, "", 'it lacks "WIDTH", which this call does not pass'),
        (width, f'{width}, "width": 1', 'no parameter "width". It has: x, n, WIDTH'),
        (width, f'{width}, "n": 1', 'sets "n", which this call passes'),
        (width, f'{width}, "maxnreg": "96"', '"maxnreg" is "96", not a whole number'),
        (width, f'{width}, "pre_hook": 1', 'cannot set "pre_hook"'),
        ('"config"', '"Config"', '"config" is null, not an object'),
        ('"version": 1', '"version": 2', '"version" is 2, not 1'),
        ('"emulator"', '"Radeon"', '"identity" is .*Radeon.*, not .*emulator'),
    ):
        with pytest.warns(UserWarning, match=rf"increment-\w+\.json is not used: .*{cause}") as caught:
            assert edited(old, new) == "Config(WIDTH=2)"
        assert len(caught) == 1


def test_a_plain_functions_numbers_are_checked_too(monkeypatch, tmp_path):
    def choice(text):
        tuner = autotune([Config(scale=0.5)], default=lambda: Config(scale=0.5), artifact_name="f")(lambda scale: scale)
        place = tuner._artifact_ref((), {})
        place.save(Config(scale=2.5))
        place.path.write_text(place.path.read_text(encoding="utf-8").replace("2.5", text), encoding="utf-8")
        return repr(tuner())

    monkeypatch.setenv("FLYDSL_AUTOTUNE_CONFIG_DIR", str(tmp_path))
    assert choice("2") == "2.0"
    with pytest.warns(UserWarning, match='"scale" is null, not a number'):
        assert choice("null") == "0.5"


@pytest.mark.parametrize(
    ("listed", "typed", "outcome"),
    [
        ([True], '"false"', "true or false"),
        ([True], "2", "true or false"),
        ([True], "0", False),
        (["row"], "3", "a string"),
        (["row"], "null", "a string"),
        ([4, None], '"4"', "a whole number or null"),
        ([4, None], "8.0", 8),
        ([4, None], "null", None),
        ([4, 0.5], "0.25", 0.25),
    ],
)
def test_a_shipped_value_has_a_type_of_the_candidates(monkeypatch, tmp_path, listed, typed, outcome):
    monkeypatch.setenv("FLYDSL_AUTOTUNE_CONFIG_DIR", str(tmp_path))
    configs = [Config(mode=each) for each in listed]
    tuner = autotune(configs, default=lambda: Config(mode=...), artifact_name="f")(lambda mode: mode)
    place = tuner._artifact_ref((), {})
    place.save(Config(mode="?"))
    place.path.write_text(place.path.read_text(encoding="utf-8").replace('"?"', typed), encoding="utf-8")
    if isinstance(outcome, str):
        with pytest.warns(UserWarning, match=f'"mode" is {typed}, not {outcome}\\.'):
            assert tuner() is ...
    else:
        assert repr(tuner()) == repr(outcome)


def test_mistakes():
    with pytest.raises(ValueError, match="increment has no parameter 'm'"):
        autotune([FAST], key=["m"])(increment)
    with pytest.raises(ValueError, match="artifact_name"):
        tuned(artifact_name="../up")
    with pytest.raises(TypeError, match="list of Config"):
        tuned([{"WIDTH": 1}])
    with pytest.raises(ValueError, match="no Config to try"):
        tuned([])(np.zeros(64), 64)
    with pytest.raises(TypeError, match="cannot write to `n`"):
        tuned(restore_value=["n"])(np.zeros(64), 64)
