"""Runs under the peer's Python. Compiles LLVM IR with Triton's back end, which is newer than clang's."""

import json
import sys

from triton.backends.amd.compiler import assemble_amdgcn, compile_amdgpu

if __name__ == "__main__":
    source, arch, features = json.load(sys.stdin)
    switches = ("enable_fp_fusion", "disable_optimization", "canonicalize_gep", "dump_ir", "enable_timing")
    options = {"flags": [], "disabled_passes": "", **dict.fromkeys(switches, False)}
    listing = compile_amdgpu(source, "amdgcn-amd-amdhsa", arch, features, **options)
    json.dump({"listing": listing, "object": assemble_amdgcn(listing, arch, features).hex()}, sys.stdout)
