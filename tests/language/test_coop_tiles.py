"""The collectives that move, sort and count items, against NumPy, with the sanitizer on."""

import functools

import pytest

from flydsl.runtime.sanitizer import sanitize
from support.collectives import USUAL

WAVES = {"gfx942": 64, "gfx1201": 32}


@pytest.mark.parametrize("arch", WAVES)
@pytest.mark.parametrize("case", [case for cases in USUAL.values() for case in cases], ids=repr)
def test_usual(run, case, arch):
    with sanitize():
        case.check(WAVES[arch], functools.partial(run, arch=arch))
