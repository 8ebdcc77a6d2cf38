"""`flydsl` itself, `flydsl targets` and `flydsl cache`."""

import json

import pytest

from flydsl import __version__, cli
from flydsl.targets import TARGETS
from support import stand_in


def test_the_version_and_the_help(capsys):
    for words, expected in ((["--version"], [__version__]), (["--help"], cli.COMMANDS)):
        with pytest.raises(SystemExit, match="0"):
            cli.main(words)
        shown = capsys.readouterr().out
        assert all(word in shown for word in expected)


@pytest.mark.parametrize("words", [[], ["nonsense"], ["targets", "--nonsense"], ["cache", "nonsense"]])
def test_a_mistake_shows_the_usage(capsys, words):
    with pytest.raises(SystemExit, match="2"):
        cli.main(words)
    assert "usage: flydsl" in capsys.readouterr().err


def test_targets(capsys):
    assert cli.main(["targets"]) == 0
    rows = {row.split()[0]: " ".join(row.split()) for row in capsys.readouterr().out.splitlines()[1:]}
    assert list(rows) == list(TARGETS)
    assert rows["gfx1201"] == "gfx1201 RDNA 4 32 64 KiB yes Radeon RX 9070, AI PRO R9700 wmma f16 bf16 fp8(ocp) i8 i4"
    assert cli.main(["targets", "--json"]) == 0
    facts = {row["arch"]: row for row in json.loads(capsys.readouterr().out)}
    assert (facts["gfx950"]["lds_bytes"], facts["gfx1030"]["matrix_types"], facts["gfx1250"]["emulated"]) == (
        163840,
        [],
        True,
    )


def test_the_cache_is_shown_and_cleared(tmp_path):
    def flydsl(*words):
        variables = {"FLYDSL_RUNTIME_CACHE_DIR": tmp_path, "FLYDSL_RUNTIME_ENABLE_CACHE": 1}
        done = stand_in.python(*words, **variables)
        assert done.returncode == 0, done.stderr
        return done.stdout

    script = tmp_path / "mine.py"
    script.write_text(
        "import flydsl.compiler as flyc\n"
        "@flyc.kernel\ndef k(): pass\n"
        "@flyc.jit\ndef launch(): k().launch(grid=(1, 1, 1), block=(1, 1, 1))\n"
        "launch.build(arch='gfx942')\n",
        encoding="utf-8",
    )
    flydsl(script)
    assert flydsl("-m", "flydsl", "cache").startswith("1 entry, ")
    facts = json.loads(flydsl("-m", "flydsl", "cache", "clear", "--json"))
    assert (facts["removed"], facts["entries"], facts["bytes"], script.exists()) == (1, 0, 0, True)
