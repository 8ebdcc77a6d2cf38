"""Every row of the table of targets, judged by what LLVM makes for it."""

import re

import pytest

from flydsl.targets import TARGETS, UnknownTargetError, get_target
from flydsl.toolchain import ToolchainError
from support.families import FAMILIES
from support.modules import build, info, lds_kernel, mnemonics, module, per_thread

E_FLAGS, ABI_VERSION, CODE_OBJECT_V5 = 48, 8, 3


@pytest.mark.parametrize("arch", TARGETS)
def test_a_target_compiles(arch):
    target = TARGETS[arch]
    compiled = build(module(per_thread("%r = arith.addf %a, %a : f32", {"a": "f32"}, {"r": "f32"})), arch)
    assert re.search(rf'\.amdgcn_target "\S+-{arch}"', compiled.assembly)
    assert "v_add_f32" in mnemonics(compiled)
    assert (compiled.code_object[E_FLAGS], compiled.code_object[ABI_VERSION]) == (target.elf_machine, CODE_OBJECT_V5)
    assert (info(compiled).wave_size, info(compiled).scratch_bytes) == (target.family.wave_size, 0)
    assert compiled.log == ""


@pytest.mark.parametrize("arch", FAMILIES)
def test_the_size_of_lds_is_llvms_limit(arch):
    limit = TARGETS[arch].family.lds_bytes
    assert info(build(module(lds_kernel(limit)), arch, listings=False)).lds_bytes == limit
    with pytest.raises(ToolchainError, match=rf"(?s)exceeds limit \({limit}\).*{arch} has {limit} bytes of LDS"):
        build(module(lds_kernel(limit + 4)), arch, listings=False)


def test_the_features_of_a_target_id_are_ignored():
    assert get_target(" GFX90A:sramecc+:xnack-") is TARGETS["gfx90a"]


@pytest.mark.parametrize("name", ["gfx803", "gfx940", "gfx1251", "gfx11-generic", "", "64"])
def test_an_unknown_target_lists_the_known_ones(name):
    with pytest.raises(UnknownTargetError, match=repr(name)) as caught:
        get_target(name)
    assert re.findall(r"gfx\w+", str(caught.value).partition("Use one of")[2]) == [*TARGETS]
