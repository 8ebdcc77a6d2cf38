"""Random C programs give the same bits on the host and on each family. `tasks/isa_programs.py` runs many more."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import isa_coverage
from flydsl.runtime.sanitizer import sanitize
from support import disassembly
from support.emulator import clang, random_programs
from support.families import FAMILIES

TASKS = Path(isa_coverage.__file__).parent


@pytest.mark.parametrize(("seed", "arch"), [*enumerate(FAMILIES), (9, "gfx1100"), (14, "gfx1201")])
def test_the_host_and_the_emulator_agree(seed, arch):
    with sanitize():
        assert len(random_programs.check(seed, arch, random_programs.on_host(seed))) > 50


def test_so_does_the_code_for_a_processor_without_avx2():
    clang.tool("clang", "--version")
    command = [sys.executable, TASKS / "isa_programs.py", "--first=18", "--count=1"]
    done = subprocess.run(command, env=os.environ | {"FLYDSL_EMULATOR_PORTABLE": "1"}, capture_output=True, check=False)
    assert done.stdout.startswith(b"2 runs agreed, 0 differed"), done


def test_every_family_has_nineteen_opcodes_in_twenty():
    families = isa_coverage.coverage()
    assert len(families) == len(FAMILIES)
    for total, missing in families.values():
        assert total > 1000
        assert len(missing) <= total / 20


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("v_add_f32_e32 v1, v2, v3", "v_sub_f32 v[1:1] v[2:2] v[3:3]"),
        ("v_sub_f32_e32 v1, v2, v3", "v_sub_f32 v[1:1] v[3:3] v[2:2]"),
        ("v_add_f32_e64 v1, -v2, v3", "v_add_f32 v[1:1] v[2:2] v[3:3]"),
        ("v_add_f32_e64 v1, v2, v3 clamp", "v_add_f32 v[1:1] v[2:2] v[3:3]"),
        ("v_mov_b32_e32 v1, 2.0", "v_mov_b32 v[1:1] 0x3f800000"),
        ("v_mov_b16_e32 v1.h, v2.l", "v_mov_b16 v[1:1].0:16 v[2:2].0:16"),
        ("ds_read_b32 v1, v2 offset:16", "ds_read_b32 v[1:1] v[2:2] immediate=8"),
        ("ds_read_b64 v[0:1], v2", "ds_read_b64 v[0:0] v[2:2]"),
    ],
)
def test_the_comparison_with_llvm_sees_a_wrong_decoding(theirs, ours):
    assert disassembly._difference(theirs, ours)
