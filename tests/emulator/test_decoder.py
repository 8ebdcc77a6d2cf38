"""Every opcode of every family, with random bits in its other fields, decodes as LLVM decodes it."""

import random
import subprocess
import sys

import pytest

import isa
from flydsl.targets import get_target
from support import disassembly
from support.emulator import clang
from support.families import FAMILIES

SDWA, DPP = 249, 250  # in the first source of a short vector instruction


@pytest.mark.parametrize("arch", FAMILIES)
def test_random_fields(arch):
    family, rng, decoded = get_target(arch).family, random.Random(0), {}
    for form in (form for form in isa.FORMATS if family.generation in form.generations):
        for _, bits in 2 * list(form.probes(family.generation)):
            bits ^= rng.getrandbits(128) & rng.getrandbits(128) & rng.getrandbits(128) & ~form.bits("01o")
            if form.name in ("Vop1", "Vop2", "Vopc") and rng.random() < 0.5:
                bits = bits & ~511 | rng.choice((SDWA, DPP))
            words, row = next(iter(disassembly.decode(bits.to_bytes(16, "little"), arch, family.wave_size).items()))
            if not row[1]:
                decoded[words] = row
    # Many of these break a rule that we need not know, such as a field that must be zero.
    rows = list(disassembly.compare(decoded, arch, family.wave_size))
    accepted = [row for row in rows if row[0]]
    assert len(accepted) > 2000
    assert [row for row in accepted if row[2]] == []


def test_the_tables_are_those_of_the_pinned_llvm():
    clang.tool("llvm-objdump", "--version")
    subprocess.run([sys.executable, isa.__file__, "--check"], check=True)
