"""Counts the instructions that fx.coop executes on the emulator, beside upstream FlyDSL's. Linux only.

Each side compiles the kernels of tests/support/collectives.py, and NumPy judges its results. A count is of a whole
kernel, with its loads and stores, and says nothing about how long a GPU would take.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PEER = Path(os.environ.get("FLYDSL_PEER_PYTHON") or ROOT / ".pixi/envs/peer/bin/python")
WAVES = {"gfx942": 64, "gfx1201": 32}


def ours(case, arch):
    from flydsl import runtime
    from flydsl.runtime.profile import profile

    with runtime.emulate(arch), profile() as launches:
        case.check(WAVES[arch], lambda launcher, *arguments: launcher(*arguments))
    (launch,) = launches
    return sum(launch.instructions.values()), launch.lds_bytes


def upstreams(case, arch):
    """In upstream's process, whose HIP library is the emulator."""
    import torch

    import flydsl.compiler as flyc

    hip = ctypes.CDLL("libamdhip64.so.7")
    hip.emuTakeProfiles.restype = ctypes.c_char_p

    def run(launcher, *arguments):
        *arrays, number = arguments
        addresses = [ctypes.c_void_p(each.ctypes.data) for each in arrays]
        for address, array in zip(addresses, arrays, strict=True):
            assert hip.hipHostRegister(address, ctypes.c_size_t(array.nbytes), 0) == 0
        tensors = (*map(torch.from_numpy, arrays), number)
        compiled = flyc.compile(launcher, *tensors)
        hip.emuTakeProfiles(1)
        compiled(*tensors)
        assert hip.hipDeviceSynchronize() == 0
        for address in addresses:
            hip.hipHostUnregister(address)

    case.check(WAVES[arch], run)
    (launch,) = map(json.loads, hip.emuTakeProfiles(0).splitlines())
    return sum(launch["instructions"].values()), launch["lds_bytes"]


def ask_upstream(arch, pattern):
    from flydsl.runtime import native

    with tempfile.TemporaryDirectory() as folder:
        for name in ("libamdhip64.so.7", "libamdhip64.so"):
            Path(folder, name).symlink_to(native.installed_library("emulator"))
        settings = {"ARCH": arch, "FLYDSL_GPU_ARCH": arch, "LD_LIBRARY_PATH": folder}
        environment = {"ROCM_PATH": str(PEER.parents[1] / "rocm"), **os.environ, **settings}
        command = [PEER, "-I", __file__, "--as-upstream", "--arch", arch, "--only", pattern]
        return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def show(rows, is_detailed):
    """A row is a collective, a case, an architecture, and each side's instructions and LDS bytes."""

    def mean(some):
        return statistics.geometric_mean(row["ours"][0] / row["upstream"][0] for row in some)

    archs = list(dict.fromkeys(row["arch"] for row in rows))
    for row in rows if is_detailed else ():
        (count, lds), (their_count, their_lds) = row["ours"], row["upstream"]
        print(f"{row['case']:72}{row['arch']:8}{count:8} / {their_count:<8}{mean([row]):5.2f}  LDS {lds} / {their_lds}")
    print(f"\n{'Instructions, ours / upstream':32}" + "".join(f"{arch:>9}" for arch in archs))
    groups = {name: [row for row in rows if row["name"] == name] for name in (row["name"] for row in rows)}
    for name, group in (groups | {f"Geometric mean of {len(rows) // len(archs)} kernels": rows}).items():
        print(f"{name:32}" + "".join(f"{mean(row for row in group if row['arch'] == arch):9.2f}" for arch in archs))
    return mean(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=WAVES, action="append", help="by default, both")
    parser.add_argument("--only", default="", metavar="TEXT", help="the collectives whose names contain this")
    parser.add_argument("--each", action="store_true", help="print every kernel's counts too")
    parser.add_argument("--json", action="store_true", help="print the counts as JSON")
    parser.add_argument("--as-upstream", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ |= {"FLYDSL_RUNTIME_ENABLE_CACHE": "0", "FLYDSL_SANITIZE": "0"}
    sys.path.insert(0, str(ROOT / "tests"))
    from support.collectives import USUAL

    cases = [(name, case) for name, some in USUAL.items() if options.only in name for case in some]
    if not cases:
        parser.error(f"no collective has {options.only!r} in its name. They are: {'; '.join(USUAL)}.")
    if options.as_upstream:
        print(json.dumps([upstreams(case, options.arch[0]) for _, case in cases]))
        return
    rows = [
        {"name": name, "case": case.name, "arch": arch, "ours": ours(case, arch), "upstream": theirs}
        for arch in options.arch or WAVES
        for (name, case), theirs in zip(cases, ask_upstream(arch, options.only), strict=True)
    ]
    if options.json:
        print(json.dumps(rows))
    elif show(rows, options.each) > 1 and not options.only:
        sys.exit("error: by geometric mean, fx.coop executes more instructions than upstream's.")


if __name__ == "__main__":
    main()
