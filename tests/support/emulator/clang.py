"""Builds code objects with clang, a compiler that is not ours."""

import functools
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from flydsl.targets import get_target
from isa_provider import RELATIVES
from support.peer import run_peer

# One chip of each emulated family.

PRELUDE = """
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef _Float16 f16; typedef __bf16 bf16; typedef float f32; typedef double f64;
#define VECTOR(type, count) type __attribute__((ext_vector_type(count)))
#define BITS(type, value) __builtin_bit_cast(type, value)
#ifdef __AMDGPU__
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define GLOBAL __attribute__((address_space(1)))
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BLOCK __builtin_amdgcn_workgroup_id_x()
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \\
                   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#endif
"""


def tool(name, *arguments, source=None):
    """Run a program of LLVM 22 and return its output. Without it, skip the test."""
    path = shutil.which(name)
    if path is None:
        pytest.skip(f"{name} is pinned only for Linux")
    done = subprocess.run(
        [path, *map(str, arguments)], input=source, capture_output=True, encoding="utf-8", check=False
    )
    if done.returncode:
        raise RuntimeError(f"{name} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def _link(unlinked):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.o").write_bytes(unlinked)
        tool("ld.lld", "-shared", "--threads=1", Path(folder, "k.o"), "-o", Path(folder, "k.so"))
        return Path(folder, "k.so").read_bytes()


def _clang(source, *options, language="c"):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "k")
        tool("clang", "--no-default-config", "-w", "-c", *options, "-x", language, "-", "-o", path, source=source)
        return path.read_bytes()


def build(source, *options, language="c"):
    """Return the bytes of the shared object that `source` compiles to."""
    return _link(_clang(source, *options, language=language))


def _target(arch):
    return "--target=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-nogpulib", "-mcode-object-version=5"


def _through_triton(source, arch, *options):
    """For a chip that clang 22 lacks: it writes LLVM IR for a relative, and Triton's back end does the rest."""
    text = _clang(PRELUDE + source, *_target(RELATIVES[arch][-1]), "-O2", *options, "-S", "-emit-llvm").decode()
    features = f"+wavefrontsize{64 if '-mwavefrontsize64' in options else 32}"
    features += ",-real-true16" * ("-real-true16" in options)
    request = re.sub(r' "target-(cpu|features)"="[^"]*"', "", text), arch, features
    return run_peer(Path(__file__).with_name("triton_backend.py"), request)


@functools.lru_cache(maxsize=64)
def compile_c(source, arch, *options):
    if arch in RELATIVES:
        return _link(bytes.fromhex(_through_triton(source, arch, *options)["object"]))
    return build(PRELUDE + source, *_target(arch), "-O2", *options)


def listing(source, arch):
    """The assembly of some C, with LLVM's comments."""
    if arch in RELATIVES:
        return _through_triton(source, arch)["listing"]
    return _clang(PRELUDE + source, *_target(arch), "-O2", "-S").decode()


def assemble(body, arch, *, lds=0, directives=""):
    """Make kernel `k` of some assembly. It takes one pointer, whose address is in s[0:1]; v0 is the thread."""
    family = get_target(arch).family
    if family.features.unified_registers:
        directives += "\n.amdhsa_accum_offset 128"
    source = f"""
        .text
        .globl k
        .p2align 8
        .type k,@function
        k: {body}
        s_endpgm
        .rodata
        .p2align 6
        .amdhsa_kernel k
          .amdhsa_user_sgpr_kernarg_segment_ptr 1
          .amdhsa_group_segment_fixed_size {lds}
          .amdhsa_next_free_vgpr 256
          .amdhsa_next_free_sgpr 64
          .amdhsa_float_denorm_mode_32 3
          {directives}
        .end_amdhsa_kernel
        .amdgpu_metadata
        amdhsa.version: [1, 2]
        amdhsa.kernels: [{{.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8,
          .group_segment_fixed_size: {lds}, .private_segment_fixed_size: 0, .wavefront_size: {family.wave_size},
          .sgpr_count: 64, .vgpr_count: 256, .max_flat_workgroup_size: 1024,
          .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}}]}}]
        .end_amdgpu_metadata
    """
    return build(source, *_target(arch)[:2], language="assembler")
