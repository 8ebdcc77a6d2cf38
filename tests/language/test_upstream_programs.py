"""Generated programs give upstream's types, bits and float flags, and its names take its parameters."""

import os
import re
from pathlib import Path

import pytest

from support.oracle import signatures, surface
from support.oracle.judge import differences
from support.oracle.programs import TOPICS, program
from support.oracle.sides import Ours, Program, Upstream
from support.peer import run_peer


@pytest.fixture(scope="module")
def upstream():
    with Upstream("gfx942") as side:
        yield side


def _differences(upstream, programs):
    ours, theirs = Ours("gfx942").answers(programs), upstream.answers(programs)
    assert not [answer for answer in theirs.values() if "error" in answer]
    return {each.text: found for each in programs if (found := list(differences(each, ours[each], theirs[each])))}


def test_generated_programs(upstream):
    programs = [program(seed, topic) for topic, share in TOPICS.items() for seed in range(int(2 * share) + 1)]
    assert not _differences(upstream, programs)


# Where we differ on purpose, each with what the judge must say of it.
ON_PURPOSE = {
    "keep(fx.Int32(-7) % fx.Int32(2))": r"\[-1 -1 -1 -1\] here, \[1 1 1 1\] upstream",
    'keep(fx.Vector(given(fx.Uint8, "any", 0, (4,))))': r"Uint8 vector \(4,\) of i8 here, Int8 vector",
    "p = fx.apply_swizzle(memory(fx.Int32), fx.static(fx.SwizzleType.get(3, 2, 3)))\n"
    "fx.atomic_add(p + fx.thread_idx.x, fx.thread_idx.x)": "words of memory",
    'keep(given(fx.Float32, "tame", 0).ir_value().truncf(T.f16, fastmath="nnan"))': r"fptrunc has the flags \['nnan'",
}  # fmt: skip


def test_the_judge_sees_each_kind_of_difference(upstream):
    found = _differences(upstream, list(map(Program, ON_PURPOSE)))
    assert found.keys() == ON_PURPOSE.keys()
    for text, wanted in ON_PURPOSE.items():
        assert re.search(wanted, "\n".join(found[text]))


# Folders into which other releases are installed, such as 0.2.4 and 0.3.4.1.
RELEASES = [None, *filter(None, os.environ.get("FLYDSL_PEER_RELEASES", "").split(os.pathsep))]


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: Path(folder or "0.5.0").name)
def test_names_and_parameters(release):
    theirs = run_peer(surface.__file__, release)
    assert len(theirs) > 1000
    assert not signatures.unexplained(signatures.differences(theirs))
