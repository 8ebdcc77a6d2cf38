"""The counts of kernels that are simple enough to count by hand, and occupancy against LLVM's own figure."""

import re

import numpy as np
import pytest

from flydsl.runtime.profile import profile
from flydsl.targets import get_target
from support.emulator import clang, hip
from support.families import FAMILIES

POINTER = "s_load_dwordx2 s[2:3], s[0:1], 0\n s_waitcnt lgkmcnt(0)\n"


def profile_of(image, arch, **sizes):
    with profile() as launches:
        hip.run(image, arch, np.zeros(4096, np.uint32), **sizes)
    (launch,) = launches
    return launch


def test_instructions_bytes_and_flops():
    body = f"""{POINTER} v_lshlrev_b32 v0, 4, v0
        global_load_dwordx4 v[4:7], v0, s[2:3]
        s_waitcnt vmcnt(0)
        v_mfma_f32_16x16x16_f16 v[8:11], v[4:5], v[6:7], 0
        ds_write_b64 v0, v[8:9]
        s_mov_b64 exec, 15
        global_store_dword v0, v8, s[2:3]"""
    launch = profile_of(clang.assemble(body, "gfx942", lds=2048), "gfx942", grid=5, block=128)
    for_a_wave = {"scalar": 1, "control": 3, "vector": 1, "matrix": 1, "scalar_memory": 1, "lds": 1, "vector_memory": 2}
    assert launch.instructions == {name: 10 * count for name, count in for_a_wave.items()}
    assert launch.matrix_flops == 10 * 2 * 16**3
    assert (launch.global_bytes_read, launch.global_bytes_written) == (10 * (8 + 64 * 16), 10 * 4 * 4)
    assert (launch.lds_bytes_read, launch.lds_bytes_written, launch.lds_bytes) == (0, 10 * 64 * 8, 2048)
    assert "81,920" in str(launch)


@pytest.mark.parametrize(("stride", "conflicts"), [(0, 0), (4, 0), (8, 1), (32, 7), (128, 31), (132, 0)])
def test_bank_conflicts(stride, conflicts):
    image = clang.assemble(f"v_mul_u32_u24 v0, {stride}, v0\n ds_write_b32 v0, v0", "gfx1100", lds=8192)
    assert profile_of(image, "gfx1100", block=32).lds_bank_conflicts == conflicts


@pytest.mark.parametrize("arch", [*FAMILIES, "gfx1102", "gfx1151"])
def test_occupancy_is_what_llvm_reports(arch):
    kernels = "".join(
        f"""SHARED volatile u8 tile{i}[{lds}];
        __attribute__((amdgpu_flat_work_group_size(256, 256))) KERNEL k{i}(GLOBAL u32* out) {{
          __asm__ volatile("" ::: "v{vgprs - 1}"); tile{i}[THREAD] = 1; }}"""
        for i, (vgprs, lds) in enumerate([(8, 256), (70, 256), (130, 256), (250, 256), (8, 20480), (8, 65536)])
    )
    expected = [int(number) for number in re.findall(r"; Occupancy: (\d+)", clang.listing(kernels, arch))]
    launches = [profile_of(clang.compile_c(kernels, arch), arch, kernel=f"k{i}", block=256) for i in range(6)]
    assert [launch.occupancy for launch in launches] == expected
    assert launches[0].wave_size == get_target(arch).family.wave_size


def test_profiles_nest():
    image = clang.assemble("", "gfx942")
    with profile() as outer:
        hip.run(image, "gfx942", np.uint64(0))
        inner = profile_of(image, "gfx942", grid=2)
    hip.run(image, "gfx942", np.uint64(0))
    assert [launch.grid for launch in outer] == [(1, 1, 1), (2, 1, 1)]
    assert outer[1] == inner
